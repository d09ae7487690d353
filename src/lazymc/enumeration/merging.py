"""Enumeration that merges the paths which have reached the same state. Not compiled.

All runs of a function go through its statements together. Those whose live variables are equal have
the same future, so they go on as one, with the sum of their weights: the forward algorithm, for any
program. A call of another function is solved in the same way, once for each set of arguments, and
is then one choice among its results.
"""

import copy
import dataclasses
import enum
import inspect
import itertools
import math
from collections import deque
from collections.abc import Hashable, Iterable
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from lazymc.compiler.reflection import attributes
from lazymc.compiler.source import definition
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.distributions.tails import log_add
from lazymc.enumeration.enumerated import Enumerated, Tally
from lazymc.enumeration.flow import (
    ARM,
    CALLEE,
    ITEMS,
    MORE,
    NEXT,
    RESULT,
    SINGLE,
    Flow,
    Node,
    Unmergeable,
)
from lazymc.enumeration.query import Query
from lazymc.enumeration.search import first_floor, next_floor, refuse_impossible, survey
from lazymc.enumeration.snapshots import Keys, Snapshot, content_of, is_users, names_in
from lazymc.enumeration.values import ATOMS
from lazymc.language.addresses import here, sample_at
from lazymc.language.model import Model
from lazymc.language.run import RUN

MOST_STEPS = 1_000_000  # runs of single statements
OPEN_STEPS = 100_000  # more of those, once a `while` loop shows that it may have no end
MOST_STATES, MANY_STATES = 50_000, 2_000  # at one statement; the second, if hardly any merge
DEEPEST = 3_000  # calls
STATEMENT_WORK = 1_000  # after so much, the size of one statement is estimated
FIXED = (np.generic, range, bytes, enum.Enum, type, ModuleType, BuiltinFunctionType, np.ufunc)


class Exhausted(Unmergeable):
    """There are too many states, however they are found."""


@dataclass(eq=False)
class State:
    variables: dict[str, Any]
    log_prior: float  # of all the paths that lead here
    log_mass: float  # the same, with their weights
    mutable: bool = False  # whether its variables hold anything that a statement could change
    shared: dict[int, Any] = dataclasses.field(default_factory=dict)  # by `id`: never to be copied


@dataclass(frozen=True, eq=False)
class Items:
    """Those of a `for` loop. Equal ones are one object."""

    values: list[Any]
    sources_key: Hashable


class Loop(NamedTuple):
    """How far a `for` loop has got."""

    items: Items
    position: int
    sources: tuple[Any, ...]  # the variables that its items came from

    def next(self) -> tuple[Any, "Loop"]:
        return self.items.values[self.position], Loop(self.items, self.position + 1, self.sources)


def merged(model: Model, tolerance: float, depth: int) -> Enumerated:
    """The distribution of a model's values. Raises `Unmergeable`."""
    merger = Merger(model.reject_on, first_floor(tolerance), depth)
    while True:
        merger.missing = 0.0
        states = merger.results(model.function, model.args, {})
        if merger.missing <= tolerance:
            break
        merger.floor = next_floor(merger.floor, merger.missing, tolerance)
    if not states:
        refuse_impossible(model.function, merger.missing)
    tally = Tally()
    for state in states:
        tally.add(state.variables[RESULT], state.log_mass)
    return tally.distribution(merger.missing)


class Merger:
    """What the calls of one enumeration share."""

    def __init__(self, reject_on: Any, floor: float, depth: int) -> None:
        self.reject_on, self.floor, self.depth = reject_on, floor, depth
        self.missing = 0.0
        self.steps_left, self.merges, self.nesting = MOST_STEPS, 0, 0
        self.keys = Keys()
        self.flows: dict[CodeType, Flow] = {}
        self.inner: dict[tuple[str, int, str], Any] = {}  # the definitions within those
        self.calls: dict[Hashable, Enumerated | None] = {}  # None if every run is rejected
        self.pending: set[Hashable] = set()
        self.refused: set[CodeType] = set()

    def results(self, callee: Any, args: tuple[Any, ...], named: dict[str, Any]) -> list[State]:
        """The states in which a call ends."""
        if isinstance(callee, partial):
            return self.results(callee.func, callee.args + args, callee.keywords | named)
        if isinstance(callee, MethodType):
            return self.results(callee.__func__, (callee.__self__, *args), named)
        if not (isinstance(callee, FunctionType) and is_users(callee)):
            raise Unmergeable
        try:
            bound = inspect.signature(callee, follow_wrapped=False).bind(*args, **named)
        except TypeError:  # a plain call will report it
            raise Unmergeable from None
        bound.apply_defaults()
        self.nesting += 1
        try:
            if self.nesting > DEEPEST:
                raise Exhausted
            return Call(self, callee, dict(bound.arguments)).run(self.flow_of(callee.__code__))
        finally:
            self.nesting -= 1

    def flow_of(self, code: CodeType) -> Flow:
        if code not in self.flows:
            place = code.co_filename, code.co_firstlineno, code.co_name
            node = self.inner.get(place) or definition(code)
            if node is None or {"__class__", "locals"} & {*code.co_freevars, *code.co_names}:
                raise Unmergeable
            flow = self.flows[code] = Flow(node, code.co_filename)
            self.inner |= {(code.co_filename, *at): inner for at, inner in flow.inner.items()}
        return self.flows[code]

    def call(self, callee: Any, args: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """Make a call as one choice among its results, or else as it is written."""
        given = self.keys.of((args, tuple(named.items())))
        key = self.keys.of(callee), given, *map(type, (*args, *named.values()))
        code = getattr(callee, "__func__", callee).__code__
        if key not in self.calls and key not in self.pending and code not in self.refused:
            self.pending.add(key)
            try:
                self.calls[key] = outcomes(self.results(callee, args, named))
            except Exhausted:
                raise
            except Unmergeable:
                self.refused.add(code)
            finally:
                self.pending.remove(key)
        if key not in self.calls:
            return callee(*args, **named)
        found = self.calls[key]
        RUN.get().weigh(found.log_evidence if found else -math.inf, "a call")
        state = sample_at(here(), found)
        value = state.variables[RESULT]
        return copy.deepcopy(value, dict(state.shared)) if state.mutable else value


def outcomes(states: list[State]) -> Enumerated | None:
    """A choice of one of some states, with the log of their total mass as its evidence."""
    tally = Tally()
    tally.values, tally.log_weights = list(states), [state.log_mass for state in states]
    return tally.distribution() if states else None


def repeated(dist: Any, size: Any) -> Iterable[Any]:
    """The distribution of each element of `sample(dist, size=size)`."""
    single = isinstance(dist, Distribution) and not (dist.whole_values or dist.batched())
    if not (single and isinstance(size, int)):
        raise Unmergeable
    return [dist] * size


class Call:
    """All the runs of one call of a function."""

    def __init__(self, merger: Merger, function: FunctionType, arguments: dict[str, Any]) -> None:
        code, self.merger, self.arguments = function.__code__, merger, arguments
        self.outside = Snapshot((function, *arguments.values()))  # all that no run may change
        self.shared = {id(part): part for part, _ in self.outside.parts}
        own, home = {*code.co_varnames, *code.co_cellvars}, function.__globals__
        names = (*names_in(code), "__builtins__", "__name__", "__package__")
        self.fixed = {name: home[name] for name in names if name in home and name not in own}
        self.fixed |= zip(code.co_freevars, map(content_of, function.__closure__ or ()))
        if "sum" in own or self.fixed.get("sum", sum) is not sum:  # `Flow` takes it for the builtin
            raise Unmergeable
        self.fixed |= {CALLEE: self.callee, SINGLE: repeated}
        self.fixed |= {ITEMS: self.items, MORE: self.more, NEXT: Loop.next}
        self.shared |= {id(value): value for value in self.fixed.values()}
        self.scope: dict[str, Any] = {}  # in which each statement runs
        self.node = Node(None)  # the one that is running
        self.mutable = False  # whether its state is
        self.loops: dict[Hashable, Items] = {}  # by their contents
        self.query = Query(depth=merger.depth)

    def run(self, flow: Flow) -> list[State]:
        waiting: dict[Node, dict[Hashable, State]] = {
            flow.start: {None: State(self.arguments, 0.0, 0.0)}
        }
        while waiting and (node := min(waiting, key=lambda node: node.rank)) is not flow.end:
            states, taken = waiting.pop(node), set[Node]()
            if len(states) > min(MOST_STATES, max(MANY_STATES, self.merger.merges)):
                raise Exhausted
            for state in states.values():
                for variables, log_prior, log_mass in self.step(node, state):
                    taken.add(target := node.targets[variables.pop(ARM, 0)])
                    live = {name: x for name, x in variables.items() if name in target.live}
                    self.add(waiting.setdefault(target, {}), State(live, log_prior, log_mass))
            if not self.outside.holds():
                raise Exhausted  # it is too late to make the call in another way
            if node.endless and len(taken) > 1 and self.merger.floor == -math.inf:
                self.merger.steps_left = min(self.merger.steps_left, OPEN_STEPS)
        results = list(waiting.get(flow.end, {}).values())
        self.scope = {}  # a function that was made here has no key now, so it cannot be returned
        for state in results:
            self.key_of(state.variables[RESULT], {})
            state.shared = self.shared
        return results

    def step(self, node: Node, state: State) -> Iterable[tuple[dict[str, Any], float, float]]:
        """The variables after each run of a statement, with its log prior and log mass."""
        if node.code is None:
            yield state.variables, state.log_prior, state.log_mass
            return
        merger, query = self.merger, self.query
        model = Model(self.execute, (node, state), merger.reject_on)
        query.floor, query.missing, query.work = merger.floor - state.log_prior, 0.0, 0
        results: list[dict[str, Any]] = []
        surveyed = False
        while True:
            merger.steps_left -= 1
            if merger.steps_left < 0:
                raise Exhausted
            if query.play(model, results):
                log_mass = state.log_mass + query.log_prior + query.new.logw
                yield results.pop(), state.log_prior + query.log_prior, log_mass
            if not query.advance():
                break
            if query.work > STATEMENT_WORK and not surveyed:
                surveyed = True
                survey(model, query, MOST_STEPS)
        merger.missing += math.exp(state.log_prior) * query.missing

    def execute(self, node: Node, state: State) -> dict[str, Any]:
        assert node.code
        variables, self.mutable, self.node = state.variables, state.mutable, node
        if state.mutable:
            variables = copy.deepcopy(variables, dict(self.shared))
        self.scope.clear()
        self.scope.update(self.fixed, **variables)
        exec(node.code, self.scope)
        return {name: x for name, x in self.scope.items() if name not in self.fixed}

    def add(self, states: dict[Hashable, State], new: State) -> None:
        mutables: dict[int, int] = {}
        key = frozenset(
            (name, self.key_of(x, mutables)) for name, x in sorted(new.variables.items())
        )
        new.mutable = len(mutables) > 0
        if (old := states.setdefault(key, new)) is not new:
            old.log_prior = log_add(old.log_prior, new.log_prior)
            old.log_mass = log_add(old.log_mass, new.log_mass)
            self.merger.merges += 1

    def key_of(self, value: Any, mutables: dict[int, int]) -> Hashable:
        """What is equal for values that no code can tell apart. It numbers the `mutables` met."""
        kind: Any = type(value)
        if kind in ATOMS or isinstance(value, FIXED):
            return kind, value
        if id(value) in self.shared or isinstance(value, (Items, Enumerated)):
            self.shared[id(value)] = value
            return id(value)
        if kind is np.ndarray and value.base is not None and id(value.base) in self.shared:
            self.shared[id(value)] = value  # a view, such as a row of the data
            return id(value.base), value.ctypes.data, value.shape, value.strides
        if isinstance(value, (tuple, frozenset)):
            return kind, *(self.key_of(item, mutables) for item in value)
        if kind is FunctionType and value.__globals__ is self.scope and not value.__closure__:
            defaults = value.__defaults__, value.__kwdefaults__
            return value.__code__, self.frozen_key(defaults)
        if id(value) in mutables:
            return mutables[id(value)], None
        record = dataclasses.is_dataclass(kind) and kind.__eq__ is not object.__eq__
        if not (record and kind.__dataclass_params__.frozen):
            mutables[id(value)] = len(mutables)
        if kind is np.ndarray and value.dtype != object and value.base is None:  # no view
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, dict):
            parts: Iterable[Any] = value.items()
        elif isinstance(value, (list, set, deque)):
            parts = value
        elif record:
            parts = attributes(value).values()
        else:
            raise Unmergeable
        return kind, *(self.key_of(part, mutables) for part in parts)

    def frozen_key(self, value: Any) -> Hashable:
        """The key of a value that must hold nothing that a run could change."""
        mutables: dict[int, int] = {}
        key = self.key_of(value, mutables)
        if mutables:
            raise Unmergeable
        return key

    def items(self, iterable: Any) -> Loop:
        """Read all the items of a `for` loop, at its start."""
        run, values = RUN.get(), []
        work = run.work
        for value in itertools.islice(iterable, self.merger.steps_left):
            values.append(value)
            if run.work != work:  # it makes its choices as it goes
                raise Unmergeable
        names = sorted(self.node.reads & self.scope.keys() - self.fixed.keys())
        sources = () if type(iterable) is range else tuple(self.scope[name] for name in names)
        key = self.frozen_key(tuple(values)), self.key_of(sources, {})
        return Loop(self.loops.setdefault(key, Items(values, key[1])), 0, sources)

    def more(self, loop: Loop) -> int:
        if loop.sources and self.key_of(loop.sources, {}) != loop.items.sources_key:
            raise Unmergeable  # the loop has changed what it is going through
        return int(loop.position < len(loop.items.values))

    def callee(self, callee: Any) -> Any:
        """What a statement is to call. With a tolerance, a call depends on the path to it."""
        function = getattr(callee, "__func__", callee)
        if not (isinstance(function, FunctionType) and is_users(function)):
            return callee
        if self.merger.floor > -math.inf or (function.__globals__ is self.scope and self.mutable):
            return callee
        return partial(self.call, callee)

    def call(self, callee: Any, /, *args: Any, **named: Any) -> Any:
        owner = getattr(callee, "__self__", None)
        try:
            self.frozen_key((owner, args, *named.values()))
        except Unmergeable:
            return callee(*args, **named)
        return self.merger.call(callee, args, named)
