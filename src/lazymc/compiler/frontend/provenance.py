"""Which numbers CPython may hold as NumPy's, though compiled code holds all numbers alike.

The two kinds differ in few operations: `np.True_ + np.True_` is true, `np.int64(1)` is no `int`,
and narrow integers wrap. Each such operation of the user's gets a guard that abandons the step.
When the types have settled, a search goes back through the IR from its operands, and the guard is
dropped unless that finds NumPy. The same search finds the arrays that NumPy may hold in another
order than compiled code does.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lazymc.compiler.frontend import array_calls
from lazymc.compiler.frontend.builder import Builder, known
from lazymc.compiler.ir import Instr, Value
from lazymc.compiler.layout import words
from lazymc.compiler.library import builtins, iteration, maths
from lazymc.compiler.library.arrays import conversion, indexing, layout
from lazymc.compiler.library.registry import ARRAYS, LIBRARY
from lazymc.compiler.signatures import Signature, numpy_parts
from lazymc.compiler.types import (
    BOOL,
    INT,
    NUM,
    Box,
    Const,
    Object,
    Struct,
    is_object,
    is_struct,
    reachable,
    widened,
)
from lazymc.deferred import dataclass

if TYPE_CHECKING:
    from lazymc.compiler.frontend.program import Instance, Program

PYTHONS = "python's"  # the detail of a conversion that gives Python's own number
WIDENED = "widened"  # and of one that gives a dtype of 64 bits
REORDERED = "reordered"  # of one that gives an array whose axes may not be in C order
OTHER_LAYOUT = "other layout"  # and whose strides may, moreover, differ from NumPy's
# The library's functions that give Python's own numbers, whatever they are given.
PLAIN_NAMES = {"__len__", "__has__", "__contains__", "__int__", "size", "ndim", "item"}
PLAIN_FUNCTIONS: tuple[Any, ...] = (
    *(builtins.make_int, builtins.to_integer, builtins.any_true, builtins.all_true),
    *(iteration.contains, iteration.Range.__at__, conversion.isscalar),
)
PLAIN_CODES = {function.__code__ for function in PLAIN_FUNCTIONS}
SUBSCRIPTS = (indexing.get_item.__code__, layout.item_at.__code__)
BOOKKEEPING = ("_size", "_capacity", "_table", "_gone", "_order", "_largest", "_room")
DEEPEST = 12  # calls and fields that the search keeps apart

# What a search looks for: any NumPy scalar (None), a dtype with a range, or a kind of layout.
Sought = range | str | None
Path = tuple[int, ...]  # of the fields that lead into a struct; all are meant where it ends
Call = tuple["Instance", Instr]
Place = tuple["Instance", Value, Path, tuple[Call, ...]]


@dataclass(frozen=True)
class Guard:
    """An instruction that is needed only if one of some values may be NumPy's."""

    instr: Instr
    values: Sequence[Value]
    sought: Sought


def guard(b: Builder, condition: Value, *values: Value, narrow: range | None = None) -> None:
    """Abandon the step unless a condition holds, if one of some values may be NumPy's."""
    if not (isinstance(condition.type, Const) and condition.type.value):
        b.emit("require", [b.convert(condition, BOOL)])
        make_guard(b, values, narrow)


def make_guard(b: Builder, values: Sequence[Value], sought: Sought) -> None:
    """Make a `Guard` of the last instruction."""
    b.guards.append(Guard(b.block.instrs[-1], values, sought))


def pythons(b: Builder, value: Value) -> Value:
    """A value that is sure not to be a NumPy scalar."""
    if isinstance(value.type, Const) or b.instance.filename.startswith(LIBRARY):
        return value
    return b.emit("convert", [value], value.type, PYTHONS)


def drop_needless_guards(program: "Program") -> None:
    guarded = [function for function in program.functions if function.guards]
    if not guarded:
        return
    flow, needless = Flow(program), set()
    for function in guarded:
        for each in function.guards:
            if not flow.may_be_numpys(function, each.values, each.sought):
                needless.add(each.instr)
    for block in (block for function in guarded for block in function.blocks):
        block.instrs = [instr for instr in block.instrs if instr not in needless]


class Flow:
    """Where each value of a program comes from."""

    def __init__(self, program: "Program") -> None:
        self.program = program
        self.sought: Sought = None  # by the search in progress
        self.made_by: dict[Value, Instr] = {}
        self.passed: dict[Value, list[Value]] = defaultdict(list)  # to a block's parameter
        self.callers: dict[Instance, list[Call]] = defaultdict(list)
        self.results: dict[Instance, list[Value]] = defaultdict(list)
        self.stored: dict[Any, list[tuple[Instance, Value]]] = defaultdict(list)
        for function in program.functions:
            for instr in function.instrs():
                self.note(function, instr)

    def note(self, function: "Instance", instr: Instr) -> None:
        self.made_by[instr.result] = instr
        if instr.op == "jump":
            for param, arg in zip(instr.detail[0].params, instr.args):
                self.passed[param].append(arg)
        elif instr.op in ("call", "attempt", "survives", "start"):
            self.callers[instr.detail].append((function, instr))
        elif instr.op in ("return", "yield"):
            self.results[function].append(instr.args[0])
        elif instr.op in ("store", "set") and isinstance(instr.args[0].type, Object):
            slot = (instr.args[0].type.root, instr.detail or "item")
            self.stored[slot].append((function, instr.args[-1]))

    def may_be_numpys(self, function: "Instance", values: Sequence[Value], sought: Sought) -> bool:
        self.sought = sought
        waiting: list[Place] = [(function, value, (), ()) for value in values]
        seen = set(waiting)
        while waiting:
            for source in self.sources(*waiting.pop()):
                if source is None:
                    return True
                if source not in seen:
                    seen.add(source)
                    waiting.append(source)
        return False

    def given(self, of: Signature, path: Path = ()) -> Iterator[None]:
        """None for each part of something from CPython that is what the search looks for."""
        for index in path:
            if type(of) is not tuple or of[0] is not Struct or index >= len(of[3]):
                break
            of = of[3][index]
        for part in numpy_parts(of):
            if isinstance(self.sought, str):
                found = part[0] is np.ndarray and not part[-2]
            else:
                found = part[-1] == self.sought if self.sought else part[0] is np.generic
            if found:
                yield None

    def sources(
        self, function: "Instance", value: Value, path: Path, stack: tuple[Call, ...]
    ) -> Iterator[Place | None]:
        """The places that a value may come from directly. None is NumPy."""
        of, instr, entry = value.type, self.made_by.get(value), function.blocks[0].params
        relevant = holds_matrices if isinstance(self.sought, str) else holds_ints
        if isinstance(of, Const) or (self.sought and not relevant(value)):
            return
        if isinstance(of, Object) and of.cls is not Box:
            for name in of.root.slots:
                if name not in BOOKKEEPING:
                    yield from self.held(of, name, ())
        elif is_struct(of, np.ndarray) and (path or not self.sought):  # its shape, or no scalar
            return
        elif instr:
            yield from self.operands(function, instr, path, stack)
        elif value not in entry:
            yield from ((function, arg, path, stack) for arg in self.passed[value])
        elif function is self.program.main:
            yield from self.given(self.program.given if value is entry[1] else (), path)
        else:
            for caller, call in stack[-1:] or self.callers[function]:
                yield caller, call.args[entry.index(value)], path, stack[:-1]

    def held(self, owner: Object, name: str, path: Path) -> Iterator[Place | None]:
        yield from ((each, value, path, ()) for each, value in self.stored[owner.root, name])
        if "data" in owner.root.origins:
            yield from self.given(self.program.signatures())

    def operands(
        self, function: "Instance", instr: Instr, path: Path, stack: tuple[Call, ...]
    ) -> Iterator[Place | None]:
        op, args = instr.op, instr.args
        owner = args[0].type if args else None
        if op == "field":
            yield function, args[0], (instr.detail, *path)[:DEEPEST], stack
        elif op == "struct":
            fields = args[path[0] : path[0] + 1] if path else args
            yield from ((function, arg, path[1:], stack) for arg in fields)
        elif op == "load" and owner and is_object(owner, Box):
            yield function, args[0], path, stack
        elif op in ("load", "get") and isinstance(owner, Object):
            yield from self.held(owner, instr.detail or "item", path)
        elif isinstance(self.sought, str) and (
            op == "python" or (op == "convert" and instr.detail in (OTHER_LAYOUT, self.sought))
        ):
            yield None
        elif op in ("machine", "checked", "convert") and instr.detail != PYTHONS:
            if not (isinstance(self.sought, range) and instr.detail == WIDENED):
                yield from ((function, arg, path, stack) for arg in args)
        elif op == "global":
            datum = list(self.program.environment.data.values())[instr.detail]
            yield from self.given(datum.signature, path)
        elif op == "python":
            yield from self.given(tuple(instr.detail.seen))
        elif op == "yielded":
            yield from ((instr.detail, value, path, ()) for value in self.results[instr.detail])
        elif op == "call" and not gives_pythons(instr.detail):
            yield from self.returned(function, instr, path, stack)

    def returned(
        self, function: "Instance", call: Instr, path: Path, stack: tuple[Call, ...]
    ) -> Iterator[Place | None]:
        callee = call.detail
        if not callee.filename.startswith(ARRAYS):
            inner = (*stack, (function, call)) if len(stack) < DEEPEST else ()
            inner = () if (function, call) in stack else inner
            yield from ((callee, value, path, inner) for value in self.results[callee])
        elif any(x.routine.code is conversion.tolist.__code__ for x in function.lineage()):
            return
        elif not self.sought:
            yield None
        elif self.sought == OTHER_LAYOUT and known(call.args[0]) not in array_calls.VIEWS:
            found = self.may_be_numpys(function, call.args, REORDERED)  # NumPy would keep that
            self.sought = OTHER_LAYOUT
            if found:
                yield None
        else:
            kept = call.args[1:2] if callee.routine.code in SUBSCRIPTS else call.args[1:]
            yield from ((function, arg, (), stack) for arg in kept)


def holds_ints(value: Value) -> bool:
    """Whether a value may hold an int, or an array of them."""
    if is_struct(value.type, np.ndarray):
        return getattr(value.type.fields[0], "item", None) is INT
    return any(widened(part) in (INT, NUM) for part in reachable(value.type))


def holds_matrices(value: Value) -> bool:
    """Whether a value may hold an array with several axes."""
    arrays = (part for part in reachable(value.type) if is_struct(part, np.ndarray))
    return any(len(words(array.fields[1])) > 1 for array in arrays)


def gives_pythons(function: "Instance") -> bool:
    code = function.routine.code
    return code.co_filename.startswith(LIBRARY) and (
        code in PLAIN_CODES
        or code.co_name in PLAIN_NAMES
        or (code.co_filename == maths.__file__ and code is not maths.product.__code__)
    )
