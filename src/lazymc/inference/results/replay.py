"""Runs a model again in CPython, on the choices of a draw, to get what compiled code left out."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any

from lazymc.distributions.base import Distribution
from lazymc.errors import ModelError
from lazymc.language.model import Model
from lazymc.language.reach import mentions
from lazymc.language.rng import normal_at
from lazymc.language.run import Rejected, Run, kind_of

CHANGED = (
    "the model no longer does what it did for this draw, so something that it reads has changed\n"
    "Fix: pass data as arguments, draw all random numbers with `sample`, and loop over "
    "`sorted(names)` in place of a set, whose order differs between processes."
)
MODULE_SETTING = re.compile(r"__[a-z]+__|THREADED")
BY_STRING = frozenset(("globals", "eval", "exec"))  # with these, code may read any global

Queries = dict[int, list[Any]]  # the points asked of each process in turn, by its address


class Replay(Run):
    """A run whose choices are given in order.

    It lives on in the delayed values that the model returns. Choices that are first forced after
    the run come from `key`, so they are the same whenever they are asked for.
    """

    def __init__(
        self, choices: Sequence[float], key: int = 0, queries: dict[int, Queries] | None = None
    ) -> None:
        """`queries` has, by key, what has been asked of the run's processes since it ended."""
        super().__init__(key=key)
        self.queries = {} if queries is None else queries
        self.processes: list[tuple[int, Callable[[Any], Any]]] = []
        self.choices, self.finished, self.late_choices = choices, False, 0
        self.named: dict[str, list[Any]] = {}  # the value of each `sample`, by name
        self.names: dict[int, str] = {}  # of the choices that are a whole `sample`, by address

    def play(self, model: Model) -> Any:
        """The model's value, given that the choices are those of a complete run."""
        try:
            value = model.value(self)
        except Rejected:
            raise ModelError(CHANGED) from None
        if len(self.new.values) != len(self.choices):
            raise ModelError(CHANGED)
        self.finished = True
        for process in list(self.processes):
            self.ask_again(*process)
        return value

    def noting_order(self, address: int, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """A process that notes its later queries, so that another replay can repeat them."""

        def noting(point: Any) -> Any:
            before = self.late_choices
            answer = function(point)
            if self.late_choices > before:
                self.queries.setdefault(self.key, {}).setdefault(address, []).append(point)
            return answer

        self.processes.append((address, function))
        if self.finished:
            self.ask_again(address, function)
        return noting

    def ask_again(self, address: int, function: Callable[[Any], Any]) -> None:
        for point in list(self.queries.get(self.key, {}).get(address, ())):
            function(point)

    def play_part(self, model: Model) -> None:
        """Run the model for as long as the choices last."""
        with suppress(Rejected):
            model.value(self)

    def sample(self, address: int, dist: Distribution, size: Any, name: str | None) -> Any:
        before = len(self.new.addresses)
        value = super().sample(address, dist, size, name)
        if name and not self.finished:
            self.named.setdefault(name, []).append(value)
            if len(self.new.addresses) == before + 1 and isinstance(value, float):
                self.names[self.new.addresses[-1]] = name
        return value

    def choose(self, part: int, dist: Distribution) -> Any:
        address, position = self.address_of(part, dist), len(self.new.values)
        if self.finished:
            self.late_choices += 1
            return dist.from_normal(normal_at(self.key, address))
        if position == len(self.choices):
            self.reject()
        value = dist.from_number(self.choices[position])
        self.note(address, value, math.nan, 0.0, kind_of(dist, value))
        return value


def by_name(named: dict[str, list[Any]]) -> dict[str, Any]:
    """Choices by name: the value itself where a name was used once, and otherwise a list."""
    return {name: values[0] if len(values) == 1 else values for name, values in named.items()}


def as_it_stands(function: Any) -> Any:
    """A function that keeps its present globals and closure, whatever is assigned to them later.

    Draws are replayed when they are first asked for, by which time a notebook may have moved on.
    Only the globals that it can read are kept, or each posterior would keep the one before it.
    """
    if not isinstance(function, FunctionType):
        return function
    home = function.__globals__
    scope = {name: home[name] for name in list(home) if MODULE_SETTING.fullmatch(name)}
    waiting = [function]
    while waiting:
        names = mentions(waiting.pop().__code__)[0]
        for name in list(home) if BY_STRING.intersection(names) else names:
            if name in home and name not in scope:
                scope[name] = value = home[name]
                if isinstance(value, FunctionType) and value.__globals__ is home:
                    scope[name] = with_scope(value, scope, value.__closure__)
                    waiting.append(value)
    return with_scope(function, scope, tuple(map(copy_cell, function.__closure__ or ())))


def with_scope(function: FunctionType, scope: dict[str, Any], cells: Any) -> FunctionType:
    made = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
    made.__kwdefaults__ = function.__kwdefaults__
    vars(made).update(vars(function))
    return made


def copy_cell(cell: CellType) -> CellType:
    try:
        return CellType(cell.cell_contents)
    except ValueError:  # it is empty
        return cell
