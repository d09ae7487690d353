"""What each statement of a model may do on any path: weigh, choose, and read or change memory.

The facts come from the compiler's typed IR. A place in memory is known by its type and by its
source, which says where the object came from. Within one function a source is the number (above 0)
of the statement that made the object, a parameter (below 0), or `ANYWHERE`.

Only the operations that are listed here are known. Any other might read and write everything.
"""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import field, replace
from types import CodeType
from typing import TYPE_CHECKING, Any

from lazymc.compiler.ir import Instr, Value
from lazymc.compiler.sites import Site, is_flat
from lazymc.compiler.source import as_written
from lazymc.compiler.types import NONE, Box, Const, Object, Pointer, Scalar, Union
from lazymc.deferred import dataclass
from lazymc.enumeration.compiled_cache import keep, table_for
from lazymc.enumeration.stored import Stored
from lazymc.errors import quote
from lazymc.language import delayed
from lazymc.language.addresses import here, sample_at
from lazymc.language.model import Model
from lazymc.language.ownership import force, in_turn
from lazymc.language.run import Run
from lazymc.language.source_pass import refuse_endless_loop

if TYPE_CHECKING:
    from lazymc.compiler.frontend.program import Instance, Program

MOST_SUMMARISED = 8  # programs
ANYWHERE = 0
CONTAINERS = (list, tuple, dict, set, frozenset, Box)  # they own what their fields point to
CACHES = ("memoised", "forced", "item")  # in `delayed`; but see `order_forcing`

# The operations of the IR, by what they do to the memory that a model can see.
READING, WRITING = ("load", "get", "yielded"), ("store", "set")
CALLING = ("call", "attempt", "survives", "resume")
INERT = {"convert", "zero", "struct", "field", "is", "checked", "require", "tick", "count", "new"}
INERT |= {"allocate", "start", "global", "writable", "notepad", "workspace", "mark", "release"}
INERT |= {"progress", "jump", "branch", "yield", "return", "signal", "abandon"}
KNOWN = {*INERT, *READING, *WRITING, *CALLING, "copy", "variable", "machine"}
ON_ADDRESSES = (
    "getelementptr",
    "icmp",
    "select",
    "ptrtoint",
)  # machine operations that follow no pointer
MEMOS = (table_for.__code__, keep.__code__, Stored.keep.__code__)  # they write only to caches

Place = tuple[Hashable, int]
CURSOR: Place = ("cursor", ANYWHERE)  # it numbers the addresses of code that has no twin
FORCED: Place = ("forced", ANYWHERE)  # which delayed values have been forced so far


@dataclass
class Effects:
    """What some code may do."""

    weighs: bool = False
    chooses: bool = False
    forces: bool = False  # whether it makes choices that belong to a delayed value
    reads: set[Place] = field(default_factory=set)
    writes: set[Place] = field(default_factory=set)
    guarded: set[Place] = field(default_factory=set)  # writes that come after `in_turn`
    delayed: set[Place] = field(default_factory=set)  # reads in the forcing of a delayed value

    def add(self, other: Effects) -> None:
        self.weighs |= other.weighs
        self.chooses |= other.chooses
        self.forces |= other.forces
        self.reads |= other.reads
        self.writes |= other.writes
        self.guarded |= other.guarded
        self.delayed |= other.delayed

    def changes(self, places: set[Place]) -> bool:
        """Whether it may write to one of some places."""
        return any(
            kind == other and (source == origin or ANYWHERE in (source, origin))
            for kind, source in self.writes | self.guarded
            for other, origin in places
        )


class Unknown(Exception):
    """The IR does not show all that the model may do. The arguments are sentences on why."""


def unknown(function: Instance, line: int, what: str) -> Unknown:
    note = f"nothing is sliced or swept, as {what} might weigh the run or change anything"
    return Unknown(quote(*function.user_position(line), note))


@dataclass
class Summary:
    """What a call does to older memory, and the sources of its result (above 0 if it is new)."""

    effects: Effects = field(default_factory=Effects)
    results: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Facts:
    """What is known of the statements of one function, in plain values that can be kept on disk."""

    numbers: list[int]  # in the order of `statements_in`
    effects: dict[int, Effects]  # by number, without those of the statements within
    flat: set[tuple[int, str]]  # the loops and variables that carry only numbers, strings or tuples


def facts_of(program: Program, code: CodeType) -> Facts | tuple[str, ...]:
    """Those of the code that a model calls; or else the sentences of an `Unknown`."""
    value = (x for x in program.main.callees if x.routine.code is Model.value.__code__)
    found = [each for x in value for each in x.callees if each.routine.code is code]
    if len(found) != 1 or found[0].generator:
        return ()
    (top,), kinds = found, dict[Hashable, int]()
    try:
        effects = effects_by_statement(program, top)
    except Unknown as reasons:
        return reasons.args

    def numbered(places: set[Place]) -> set[Place]:
        return {(kinds.setdefault(kind, len(kinds)), source) for kind, source in places}

    for each in effects.values():
        parts = map(numbered, (each.reads, each.writes, each.guarded, each.delayed))
        each.reads, each.writes, each.guarded, each.delayed = parts
    numbering = {node: top.routine.number_of(node) for node in statements_in(top.routine.body)}
    carried: Any = (key for key, of in top.carried.items() if is_flat(of))
    flat = {(numbering[loop], name) for loop, name in carried if loop in numbering}
    return Facts([numbering[node] for node in statements_in(top.routine.body)], effects, flat)


def statements_in(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Some statements, and all those within them."""
    return (part for node in body for part in ast.walk(node) if isinstance(part, ast.stmt))


def effects_by_statement(program: Program, top: Instance) -> dict[int, Effects]:
    """The effects of each statement of one function, by number, without those of any within it.

    Raises `Unknown` if they cannot be listed.
    """
    effects = Reading(top, summaries_under(program, top)).by_statement()
    order_forcing(effects, top)
    return effects


@functools.lru_cache(MOST_SUMMARISED)
def summaries_under(program: Program, top: Instance) -> dict[Instance, Summary]:
    """The summary of each function that one leads to."""
    summaries: dict[Instance, Summary] = {}
    reached: dict[Instance, None] = {}
    program.visit(top, set(), reached)
    callers = defaultdict(set)
    for function in reached:
        for callee in function.callees:
            callers[callee].add(function)
    stale = set(reached)
    while stale:  # callees come first, so only recursion takes a further pass
        for function in filter(stale.__contains__, reached):
            stale.remove(function)
            summary = Reading(function, summaries).summary()
            if summary != summaries.get(function):
                summaries[function] = summary
                stale |= callers[function]
    return summaries


def order_forcing(effects: dict[int, Effects], function: Instance) -> None:
    """Count forcing as a write, where the delayed code reads something that may change later.

    Such a value depends on when it is first asked for.
    """
    later, weighed = Effects(), False
    for node in reversed(function.routine.body):
        own = [effects[number] for number in numbers_in(function, node) if number in effects]
        weighed = weighed or any(each.weighs for each in own)
        if weighed:
            later.writes.update(*(each.writes for each in own))
        for each in own:
            if each.delayed:
                each.reads.add(FORCED)
            if later.changes(each.delayed):
                each.writes.add(FORCED)


class Reading:
    """One pass over one function, given what is known so far of those that it calls."""

    def __init__(self, function: Instance, summaries: dict[Instance, Summary]) -> None:
        self.function, self.summaries = function, summaries
        self.sources: dict[Value, set[int]] = defaultdict(set)
        for number, param in enumerate(function.blocks[0].params):
            self.sources[param].add(~number)
        while self.spread():
            pass

    def spread(self) -> bool:
        """Pass sources on from value to value, and say whether a loop must be gone round again."""
        again = False
        for instr in self.function.instrs():
            if instr.op == "jump":
                for param, arg in zip(instr.detail[0].params, instr.args):
                    again |= not self.sources[arg] <= self.sources[param]
                    self.sources[param] |= self.sources[arg]
            elif has_memory(instr.result):
                self.sources[instr.result] |= self.sources_of(instr)
        return again

    def sources_of(self, instr: Instr) -> set[int]:
        if instr.op in ("new", "allocate", "start"):
            return {instr.statement}
        if instr.op == "call":
            return self.outside(self.called(instr).results, instr)
        if instr.op == "global":
            return {~len(self.function.params)}  # data, like a parameter
        if instr.op == "notepad":  # a cache that changes no answer
            return set()
        owned = instr.op == "load" and getattr(instr.args[0].type, "cls", None) in CONTAINERS
        if owned or instr.op in ("convert", "struct", "field", "machine", "zero"):
            return {source for arg in instr.args for source in self.sources[arg]}
        return {ANYWHERE}

    def called(self, instr: Instr) -> Summary:
        return self.summaries.get(instr.detail) or Summary()

    def outside(self, sources: Iterable[int], call: Instr) -> set[int]:
        """Some sources within a callee, as its caller knows them."""
        found: set[int] = set()
        for source in sources:
            if source > 0:
                found.add(call.statement)
            elif source == ANYWHERE or call.op == "resume" or ~source == len(call.args):
                found.add(ANYWHERE)
            else:
                found |= self.sources[call.args[~source]]
        return found

    def places(self, instr: Instr, operand: int = 0) -> set[Place]:
        """Where an instruction reads or writes. The run's own bookkeeping does not count."""
        of: Any = instr.args[operand].type
        if isinstance(of, Object):
            if "state" in of.root.origins:
                return set()
            of = (of.root, instr.detail)
        return {(of, source) for source in self.sources[instr.args[operand]]}

    def effects_of(self, instr: Instr) -> Effects:
        if instr.op in READING:
            return Effects(reads=self.places(instr))
        if instr.op in WRITING:
            return Effects(writes=self.places(instr))
        if instr.op == "copy":
            return Effects(reads=self.places(instr, 1), writes=self.places(instr))
        if instr.op == "variable":  # the library's own only says which run is in progress
            held: set[Place] = set() if self.function.routine.ours else {(instr.detail, ANYWHERE)}
            return Effects(writes=held) if instr.args else Effects(reads=held)
        if instr.op == "machine":
            arrays = (i for i, arg in enumerate(instr.args) if has_memory(arg))
            given = {place for i in arrays for place in self.places(instr, i)}
            return Effects(reads=given, writes=set(given))
        inner = self.called(instr).effects
        if not (
            inner.reads or inner.writes or inner.guarded or inner.delayed or instr.op == "resume"
        ):
            return Effects(inner.weighs, inner.chooses, inner.forces)
        frame = self.places(instr) if instr.op == "resume" else set()
        reads, writes, guarded, lazily = (
            {(kind, source) for kind, within in part for source in self.outside([within], instr)}
            for part in (inner.reads, inner.writes, inner.guarded, inner.delayed)
        )
        return replace(
            inner, reads=reads | frame, writes=writes | frame, guarded=guarded, delayed=lazily
        )

    def acting(self) -> Iterator[Instr]:
        return (instr for instr in self.function.instrs() if not is_inert(instr))

    def by_statement(self) -> dict[int, Effects]:
        effects: dict[int, Effects] = defaultdict(Effects)
        for instr in self.acting():
            effects[instr.statement].add(self.effects_of(instr))
        return dict(effects)

    def summary(self) -> Summary:
        function, code = self.function, self.function.routine.code
        check_complete(function)
        total = Effects(code is Run.weigh.__code__, code is Run.choose.__code__)
        cache = code.co_filename == delayed.__file__ and as_written(code).co_name in CACHES
        for instr in self.acting():
            effects = self.effects_of(instr)
            if cache and not calls(instr, force):
                effects.writes.clear()
            total.add(effects)
        if as_written(code) in products() + MEMOS:
            total.writes.clear()
        if code is force.__code__:
            total.chooses, total.forces = False, total.chooses or total.forces
            total.delayed |= total.reads
        if code is here.__code__:
            total.add(Effects(reads={CURSOR}, writes={CURSOR}))
        if any(calls(instr, in_turn) for instr in function.instrs()):
            total.guarded, total.writes = total.guarded | total.writes, set()
        # What a generator makes may have been yielded, so it is not its own to change.
        total.reads, total.writes, total.guarded, total.delayed = (
            {(kind, min(source, 0)) for kind, source in part if source <= 0 or function.generator}
            for part in (total.reads, total.writes, total.guarded, total.delayed)
        )
        if code is sample_at.__code__:  # a distribution that changes may be sampled again
            total.writes = {(kind, ANYWHERE) for kind, _ in total.writes}
        returned = (instr.args[0] for instr in function.instrs() if instr.op == "return")
        return Summary(total, {min(x, 1) for value in returned for x in self.sources[value]})


@functools.cache
def products() -> tuple[CodeType, ...]:
    """BLAS may write to all that it is given, but these have it write only to their result."""
    from lazymc.compiler.library.arrays.linear import matrix_product, matrix_times_vector

    return matrix_product.__code__, matrix_times_vector.__code__


def has_memory(value: Value) -> bool:
    if isinstance(value.type, Union):
        return not all(isinstance(of, (Scalar, Const)) for of in value.type.members)
    return not isinstance(value.type, (Scalar, Const))


def is_inert(instr: Instr) -> bool:
    """Whether an instruction is known to touch no memory."""
    if instr.op == "machine":
        return not any(map(has_memory, instr.args)) or instr.detail.startswith(ON_ADDRESSES)
    return instr.op in INERT or (instr.op == "python" and is_builtin(instr.detail))


def calls(instr: Instr, function: Any) -> bool:
    return instr.op == "call" and instr.detail.routine.code is function.__code__


def check_complete(function: Instance) -> None:
    """Refuse a function that has an unknown operation, or code that only CPython would run."""
    for instr in function.instrs():
        if instr.op == "machine":
            known = all(isinstance(x.type, Pointer) for x in instr.args if has_memory(x))
        else:
            known = instr.op in KNOWN
        if not (known or is_inert(instr)):
            what = "this call into CPython" if instr.op == "python" else "an operation here"
            raise unknown(function, instr.line, what)
    if function.routine.ours:
        return
    nodes = [node for part in function.routine.body for node in ast.walk(part)]
    for node in nodes:
        if isinstance(node, ast.With) or (isinstance(node, ast.Try) and node.handlers):
            raise unknown(function, node.lineno, "the handling of an exception here")
    # Compiled code also gives up where CPython goes on, so it may lack the code that follows.
    number_of = function.routine.number_of
    raising = {number_of(x) for x in nodes if is_raising(x)}
    if any(x.op == "abandon" and x.statement not in raising for x in function.instrs()):
        last = {instr.statement: instr.op for instr in function.instrs()}
        compiled = raising | {number for number, op in last.items() if op != "abandon"}
        for node in function.routine.reads:
            if number_of(node) not in compiled and (call := own_call(node)):
                raise unknown(function, call.lineno, "this call, which is not compiled,")


def is_builtin(site: Site) -> bool:
    """Whether a call into CPython has no effect, and a result whose type was never in doubt."""
    return site.args[0] is NONE or (site.remembered and not site.seen)  # calling None only raises


def is_raising(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Call(ast.Constant(callee))):
            return callee is refuse_endless_loop  # type: ignore[comparison-overlap]
    return isinstance(node, (ast.Raise, ast.Assert))


def own_call(node: ast.AST) -> ast.Call | None:
    """A call that a statement makes, other than in the statements and functions within it."""
    parts = (x for x in ast.iter_child_nodes(node) if not isinstance(x, (ast.stmt, ast.Lambda)))
    return node if isinstance(node, ast.Call) else next(filter(None, map(own_call, parts)), None)


def numbers_in(function: Instance, node: ast.stmt) -> set[int]:
    """The numbers of a statement and of those within it."""
    return set(map(function.routine.number_of, statements_in([node])))
