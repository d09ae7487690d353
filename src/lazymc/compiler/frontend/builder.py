"""Emits the blocks of one function, and keeps its variables in single-assignment form."""

import ast
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import field
from typing import TYPE_CHECKING, Any, NoReturn

from lazymc.compiler.ir import NOTHING, Block, Instr, Value
from lazymc.compiler.library import whole  # noqa: F401 (it fills the registry)
from lazymc.compiler.types import (
    BOOL,
    NEVER,
    NONE,
    UNBOUND,
    Box,
    Const,
    Object,
    Slot,
    Struct,
    Type,
    Union,
    const,
    is_object,
    join,
    members_of,
    needs_box,
    positions,
    struct,
    union,
    widened,
)
from lazymc.deferred import dataclass

if TYPE_CHECKING:
    from lazymc.compiler.frontend.program import Instance, Program
    from lazymc.compiler.frontend.provenance import Guard

UNSET = Value(UNBOUND)
UNKNOWN: Any = object()


class Unreachable(Exception):
    """The block has ended: nothing after this point runs, as far as is known so far."""


@dataclass
class Meeting:
    """A point where paths meet. Each brings its last block, its variables and a value."""

    paths: list[tuple[Block, dict[str, Value], Value]] = field(default_factory=list)


@dataclass
class Loop:
    """Where `break` and `continue` go, and the number of `finally` clauses around the loop."""

    breaks: Meeting
    continues: Meeting
    finals: int


def literal(value: Any) -> Value:
    """A value that is known while compiling."""
    return Value(const(value))


def known_type(of: Type) -> Any:
    """The one value that a type has, or `UNKNOWN`."""
    if isinstance(of, Const):
        return of.value
    if isinstance(of, Struct) and of.kind in (tuple, slice):
        items = tuple(map(known_type, of.fields))
        if not any(item is UNKNOWN for item in items):
            return items if of.kind is tuple else slice(*items)
    return UNKNOWN


def known(value: Value) -> Any:
    """The Python object that a value is known to be, or `UNKNOWN`."""
    return known_type(value.type)


class Builder:
    """The state of one pass over one function."""

    def __init__(self, program: "Program", instance: "Instance") -> None:
        self.program, self.instance, self.routine = program, instance, instance.routine
        self.blocks: list[Block] = []
        self.block = self.new_block()
        self.variables: dict[str, Value] = {}
        self.wrappers = 0  # methods and partials of several types around the call in progress
        self.loops: list[Loop] = []
        self.guards: list[Guard] = []
        self.products: set[Value] = set()  # of two bools, which for NumPy's is a bool
        self.silenced = False  # whether this is within a `with` that silences warnings
        self.finals: list[Callable[[], object]] = []  # each emits what a jump out must run
        self.node: Hashable = self.routine.args  # identifies the site of what is made or called
        self.line = self.routine.code.co_firstlineno
        self.statement = self.routine.number_of(self.routine.args)

    def at(self, node: ast.AST) -> None:
        """Make a node the current site."""
        self.node, self.line = node, getattr(node, "lineno", self.line)

    # --- Instructions --------------------------------------------------------------------------

    def new_block(self) -> Block:
        self.blocks.append(Block())
        return self.blocks[-1]

    def emit(
        self, op: str, args: Sequence[Value], result: Type = NONE, detail: Any = None
    ) -> Value:
        value = Value(result)
        self.block.instrs.append(Instr(op, tuple(args), detail, value, self.line, self.statement))
        if result is NEVER:
            self.abandon()
        return value

    def end(self, op: str, args: Sequence[Value] = (), detail: Any = None) -> NoReturn:
        self.block.instrs.append(Instr(op, tuple(args), detail, NOTHING, self.line))
        raise Unreachable

    def abandon(self) -> NoReturn:
        """CPython would raise an exception here."""
        self.end("abandon")

    def unsupported(self, what: str, fix: str) -> NoReturn:
        self.end("unsupported", detail=(what, fix))

    def forbidden(self, what: str, fix: str) -> NoReturn:
        """Code that a call into CPython could not stand in for either."""
        self.end("forbidden", detail=(what, fix))

    def read(self, slot: Slot) -> Type:
        """A slot's type. This pass is repeated if it grows."""
        return slot.read(self.instance)

    def convert(self, value: Value, to: Type) -> Value:
        if value.type is to:
            return value
        return Value(to) if isinstance(to, Const) else self.emit("convert", [value], to)

    def machine(self, name: str, result: Type, *args: Value) -> Value:
        return self.emit("machine", args, result, name)

    def require(self, condition: Value) -> None:
        if not isinstance(condition.type, Const):
            self.emit("require", [condition])
        elif not condition.type.value:
            self.abandon()

    def forget(self, variable: ContextVar[Any]) -> None:
        """Empty a context variable, if anything ever fills it."""
        if self.read(slot := self.program.variable(variable)) is not NONE:
            self.emit("variable", [NOTHING], detail=slot)

    # --- Structs and objects -------------------------------------------------------------------

    def object_type(self, cls: type, start: Type = NEVER, part: object = None) -> Object:
        """The type of the objects of a class that are made at the current site."""
        sites, key = self.instance.sites, (self.node, cls, part)
        if key not in sites:
            sites[key] = Object(cls, start)
        return sites[key]

    def struct(self, kind: Any, names: Iterable[str], values: Sequence[Value]) -> Value:
        fields = [value.type for value in values]
        for i, content in enumerate(fields):
            if needs_box(content):
                fields[i] = box = self.object_type(Box, part=(kind, i))
                box.slot("value").grow(widened(content))
        return self.emit("struct", values, struct(kind, tuple(names), tuple(fields)))

    def tuple(self, values: Sequence[Value]) -> Value:
        return self.struct(tuple, positions(len(values)), values)

    def field(self, value: Value, index: int) -> Value:
        assert isinstance(value.type, Struct)
        of = value.type.fields[index]
        if isinstance(of, Const):
            return Value(of)
        content = self.emit("field", [value], of, index)
        return self.load(content, "value") if is_object(of, Box) else content

    def fields(self, value: Value) -> list[Value]:
        assert isinstance(value.type, Struct)
        return [self.field(value, i) for i in range(len(value.type.fields))]

    def load(self, owner: Value, name: str) -> Value:
        assert isinstance(owner.type, Object)
        return self.emit("load", [owner], self.read(owner.type.slot(name)), name)

    def store(self, owner: Value, name: str, value: Value) -> None:
        assert isinstance(owner.type, Object)
        owner.type.slot(name).grow(widened(value.type))
        self.emit("store", [owner, value], detail=name)

    def bound(self, value: Value) -> Value:
        """A variable's value; the step is abandoned if it has none."""
        return self.without(value, UNBOUND)

    def without(self, value: Value, unwanted: Type) -> Value:
        """A value, with the step abandoned if it has one of its types."""
        members = members_of(value.type)
        if unwanted not in members:
            return value
        rest = tuple(member for member in members if member is not unwanted)
        self.require(self.holds(value, rest))
        return self.convert(value, union(rest))

    # --- Control flow --------------------------------------------------------------------------

    def arrive(self, meeting: Meeting, value: Value = NOTHING) -> None:
        """End the current path at a meeting point."""
        meeting.paths.append((self.block, self.variables, value))

    def fork(self, condition: Value, yes: Meeting, no: Meeting) -> None:
        """End the current path at one of two meeting points."""
        if isinstance(condition.type, Const):
            self.arrive(yes if condition.type.value else no)
            return
        arms = (self.new_block(), self.new_block())
        self.block.instrs.append(Instr("branch", (condition,), arms, NOTHING, self.line))
        yes.paths.append((arms[0], self.variables, NOTHING))
        no.paths.append((arms[1], dict(self.variables), NOTHING))

    def resume(self, meeting: Meeting, live: Container[str] | None = None) -> Value:
        """Go on from a meeting point, with the variables that are `live`. Returns its value."""
        paths = meeting.paths
        if not paths:
            raise Unreachable
        if len(paths) == 1:
            self.block, self.variables, value = paths[0]
            return value
        self.block = self.new_block()
        passed: list[list[Value]] = []

        def unite(values: list[Value]) -> Value:
            if all(value is values[0] for value in values):
                return values[0]
            joined: Type = NEVER
            for value in values:
                joined = join(joined, value.type)
            if not isinstance(joined, Const):
                passed.append(values)
                self.block.params.append(Value(joined))
                return self.block.params[-1]
            return Value(joined)

        names = dict.fromkeys(name for _, variables, _ in paths for name in variables)
        self.variables = {
            name: unite([variables.get(name, UNSET) for _, variables, _ in paths])
            for name in names
            if live is None or name in live
        }
        result = unite([value for _, _, value in paths])
        for i, (block, _, _) in enumerate(paths):
            args = tuple(values[i] for values in passed)
            block.instrs.append(Instr("jump", args, (self.block,), NOTHING, self.line))
        return result

    def follow(self, start: Meeting, work: Callable[[], Value | None], end: Meeting) -> None:
        """Do some work on the paths from one meeting point, and bring its value to another."""
        with suppress(Unreachable):
            self.resume(start)
            value = work()
            self.arrive(end, value or NOTHING)

    def choose(self, condition: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        """`yes() if condition else no()`."""
        first, second, done = Meeting(), Meeting(), Meeting()
        self.fork(condition, first, second)
        self.follow(first, yes, done)
        self.follow(second, no, done)
        return self.resume(done)

    def holds(self, value: Value, members: Sequence[Type]) -> Value:
        """Whether a value has one of some of its possible types."""
        if len(members) in (0, len(members_of(value.type))):
            return literal(len(members) > 0)
        return self.emit("is", [value], BOOL, tuple(members))

    def split(self, value: Value, work: Callable[[Value], Value]) -> Value:
        """Do some work on a value, separately for each type that it may have."""
        if not isinstance(value.type, Union):
            return work(value)
        first, *rest = value.type.members
        node = self.node

        def as_first() -> Value:
            self.node = node
            return work(self.convert(value, first))

        def as_rest() -> Value:
            self.node = node
            return self.split(self.convert(value, union(tuple(rest))), work)

        return self.choose(self.holds(value, [first]), as_first, as_rest)
