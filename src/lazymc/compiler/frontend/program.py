"""Specialises every function that a call reaches, until no type grows any more."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import field
from types import FunctionType
from typing import Any

import numpy as np

from lazymc.compiler.collector import collector_paused
from lazymc.deferred import dataclass

# The parts of the interpreter call each other, and `statements` is where their imports must start.
from lazymc.compiler.frontend import statements  # isort: skip
from lazymc.compiler.frontend import allocation, contents, records  # noqa: F401 (for intrinsics)
from lazymc.compiler.frontend.builder import Builder, Unreachable
from lazymc.compiler.frontend.classes import Restart
from lazymc.compiler.frontend.environment import Environment
from lazymc.compiler.frontend.helpers import assigned_globals, stands_alone
from lazymc.compiler.frontend.provenance import Guard, drop_needless_guards
from lazymc.compiler.frontend.routine import Routine, routine_of
from lazymc.compiler.frontend.sharing import SharedTypes
from lazymc.compiler.ir import FIND_SOURCE, CompileError, Function, verify
from lazymc.compiler.library.registry import FINITE
from lazymc.compiler.primitives import ATTRIBUTES
from lazymc.compiler.signatures import Signature, numpy_parts, type_from
from lazymc.compiler.sites import Site
from lazymc.compiler.source import as_written
from lazymc.compiler.types import Object, Slot, Type, const, join

MOST_WORK = 400_000  # instructions built, over all passes
MOST_KEPT = 8  # programs
CALLS = ("call", "attempt", "survives", "address", "start", "resume", "yielded")


@dataclass(eq=False)
class Instance(Function):
    """A function in the making. Its first parameter is the callee: a closure, or a constant."""

    routine: Routine = field(kw_only=True)
    caller: "Instance | None" = None  # the first one
    call_line: int = 0
    stale: bool = True
    active: bool = False
    callees: list["Instance"] = field(default_factory=list)
    consulted: list["Instance"] = field(default_factory=list)  # for their types alone
    sites: dict[Hashable, Object] = field(default_factory=dict)
    carried: dict[Hashable, Type] = field(default_factory=dict)  # around each loop
    callouts: dict[Hashable, Site] = field(default_factory=dict)
    guards: list[Guard] = field(default_factory=list)
    __name__ = "generator"

    def lineage(self) -> Iterator["Instance"]:
        """This instance, its first caller, and so on."""
        instance: Instance | None = self
        while instance:
            yield instance
            instance = instance.caller

    def helper(self) -> "Instance | None":
        """The innermost function of the user's around this one, if CPython may run it instead."""
        for instance in self.lineage():
            routine = instance.routine
            if not (routine.ours or routine.comprehension or routine.generator):
                alone = instance.caller and stands_alone(routine, instance.params)
                return instance if alone else None
        return None

    def user_position(self, line: int) -> tuple[str, int]:
        """The file and line of the user's code that leads to a line of this function."""
        for instance in self.lineage():
            if not instance.routine.ours:
                return instance.filename, line
            line = instance.call_line
        return "", 0


def build(b: Builder) -> None:
    """One pass over one function."""
    try:
        statements.function(b)
    except Unreachable:
        pass
    except (Restart, CompileError):
        raise
    except Exception as error:  # such as a builtin given arguments that it does not take
        position = b.instance.user_position(b.line)
        fix = "check the arguments on this line, or spell it in another way."
        raise CompileError(f"the compiler failed here with {error!r}", *position, fix) from error


class Program:
    """The typed IR of `function(data, state)`, and of everything that it calls."""

    def __init__(self, function: FunctionType, data: Signature, state: Signature) -> None:
        self.mutated_keys: set[tuple[str, ...]] = set()  # dicts with these keys cannot be structs
        self.left_out: dict[Routine, CompileError] = {}  # the helpers that CPython runs, and why
        self.changed: dict[Hashable, CompileError] = {}  # what those change: see `changes`
        self.changed_objects: dict[int, Any] = {}  # keeps alive those that it knows by identity
        self.quiet = False  # whether the program silences warnings anywhere
        self.catches = False  # whether the user's code, or a nested run, may catch an exception
        self.texts: set[str] = set()  # those whose codes it has taken as numbers
        self.given = data
        self.narrow: dict[range, None] = {}  # the ranges of the narrow dtypes that it is given
        self.reordered = False  # whether NumPy may hold one of its arrays in other than C order
        self.relied_on_order = False
        self.note_given(data)
        routine = routine_of(function.__code__, function.__globals__)
        if routine is None:
            raise CompileError(
                f"the source of `{function.__name__}` cannot be found", fix=FIND_SOURCE
            )
        shared = SharedTypes(self.mutated_keys)
        while True:
            self.work = 0
            self.instances: dict[Hashable, Instance] = {}
            self.environment = Environment(self.mutated_keys)
            self.changing: dict[Instance, set[Hashable]] = {}
            self.hook: Instance | None = None  # see `compiler.interception`
            self.substitutes: dict[FunctionType, FunctionType] = {}
            self.variables: dict[ContextVar[Any], Slot] = {}
            self.kinds: dict[Hashable, int] = {}  # see `contents.number_of`
            self.data = type_from(data, "data", self.mutated_keys)
            self.state = shared.state_type(state)
            with suppress(Restart), collector_paused():
                try:
                    self.main = self.instance(routine, (const(function), self.data, self.state))
                    self.functions = self.settle()
                except CompileError:
                    shared.check()
                    raise
                shared.check()
                self.check()
                drop_needless_guards(self)
                self.environment.rely_on_classes(self.given_types())
                return

    def instance(
        self,
        routine: Routine,
        params: tuple[Type, ...],
        caller: Builder | None = None,
        site: Hashable = None,
    ) -> Instance:
        """The specialisation of a routine that takes these types, as far as it is known."""
        parent = caller.instance if caller else None
        if (routine, params, site) not in self.instances:
            params = tuple(of.root if isinstance(of, Object) else of for of in params)
        if (routine, params, site) not in self.instances and parent:
            # A recursive call may bring new types for ever, so soon they must share one instance.
            alike = [above for above in parent.lineage() if above.routine is routine]
            if len(alike) >= (5 if routine.ours else 2) and routine.code not in FINITE:
                params, site = tuple(map(join, alike[0].params, params)), None
        instance = self.instances.get((routine, params, site))
        if instance is None:
            instance = self.instances[routine, params, site] = Instance(
                routine.__name__,
                routine.code.co_filename,
                params,
                routine.generator,
                "" if routine.comprehension else ATTRIBUTES.get(as_written(routine.code), ""),
                routine=routine,
                caller=parent,
                call_line=caller.line if caller else 0,
            )
        self.refresh(instance)
        return instance

    def refresh(self, instance: Instance) -> None:
        """Build an instance's blocks again, for as long as the types that it read have grown."""
        while instance.stale and not instance.active:
            if self.work > MOST_WORK:
                position = instance.user_position(instance.routine.code.co_firstlineno)
                fix = "keep values of one kind in each variable, or use a dataclass to nest them."
                raise CompileError("the types here keep growing", *position, fix)
            instance.stale, instance.active, instance.consulted = False, True, []
            builder = Builder(self, instance)
            build(builder)
            instance.blocks, instance.guards = builder.blocks, builder.guards
            instance.active = False
            self.work += sum(len(block.instrs) for block in builder.blocks)
            instance.callees = [i.detail for i in instance.instrs() if i.op in CALLS]

    def settle(self) -> list[Instance]:
        """Refresh instances until none that is reached is stale. Returns those, callees first."""
        while True:
            reached: dict[Instance, None] = {}
            self.visit(self.main, set(), reached)
            if not any(instance.stale for instance in reached):
                return list(reached)
            for instance in reached:
                self.refresh(instance)

    def visit(self, instance: Instance, seen: set[Instance], done: dict[Instance, None]) -> None:
        seen.add(instance)
        for callee in instance.callees + instance.consulted:
            if callee not in seen:
                self.visit(callee, seen, done)
        done[instance] = None

    def check(self) -> None:
        """Leave to CPython the helpers that cannot be compiled, or else refuse the program."""
        count = len(self.left_out)
        for function in self.functions:
            verify(function)
            for block in function.blocks:
                if (last := block.instrs[-1]).op in ("unsupported", "forbidden"):
                    position, (what, fix) = function.user_position(last.line), last.detail
                    error = CompileError(f"cannot compile {what}", *position, fix)
                    helper = function.helper() if last.op == "unsupported" else None
                    if helper is None:
                        raise error
                    self.left_out.setdefault(helper.routine, error)
                    self.changed |= dict.fromkeys(self.changed_by(helper), error)
        widened = self.note_given(self.signatures())
        if len(self.left_out) > count or widened or (self.reordered and self.relied_on_order):
            self.relied_on_order = False
            raise Restart
        self.refuse_changed(self.environment.reads())

    def changed_by(self, helper: Instance) -> set[Hashable]:
        """The keys of what a helper, or anything that it calls, may change outside the model."""
        reached: dict[Instance, None] = {}
        self.visit(helper, set(), reached)
        noted = (self.changing.get(instance, ()) for instance in reached)
        return assigned_globals(helper.routine, helper.params).union(*noted)

    def refuse_changed(self, reads: Iterable[Hashable]) -> None:
        """Refuse the program if it reads something that one of its helpers changes."""
        for key in reads if self.changed else ():
            if key in self.changed:
                raise self.changed[key]

    def variable(self, owner: ContextVar[Any]) -> Slot:
        return self.variables.setdefault(owner, Slot(const(None)))

    def signatures(self) -> Signature:
        """Those of the data argument, of the globals and of what calls into CPython return."""
        sites = (site for each in self.instances.values() for site in each.callouts.values())
        others = (datum.signature for datum in self.environment.data.values())
        return (self.given, *others, *(tuple(site.seen) for site in sites))

    def note_given(self, of: Signature) -> bool:
        """Allow for the dtypes and order of some arrays. Says whether a dtype is new."""
        count = len(self.narrow)
        for part in numpy_parts(of):
            if part[-1]:
                self.narrow[part[-1]] = None
            self.reordered |= part[0] is np.ndarray and not part[-2]
        return len(self.narrow) > count

    def given_types(self) -> Iterator[Type]:
        """The types of all that comes from CPython."""
        yield from (self.data, self.state)
        yield from (datum.type for datum in self.environment.data.values())
        for function in self.functions:
            yield from (site.result for site in function.callouts.values())

    def still_fits(self) -> bool:
        """Whether its globals, and what its calls into CPython have returned, are as they were."""
        sites = (site for function in self.functions for site in function.callouts.values())
        return self.environment.unchanged() and not any(site.outdated for site in sites)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.functions))


_latest: dict[Hashable, Program] = {}


def program_of(function: FunctionType, data: Signature, state: Signature) -> Program:
    """A program; a recent one again if that still fits, as when it is analysed and then run."""
    key = (function, data, state)
    program = _latest.pop(key, None)
    if program is None or not program.still_fits():
        program = Program(*key)
    if not all(function.routine.ours for function in program.functions):  # a kernel's is huge
        _latest[key] = program
    for old in list(_latest)[:-MOST_KEPT]:
        _latest.pop(old, None)
    return program
