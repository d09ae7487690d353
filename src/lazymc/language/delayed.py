"""Values that are drawn only when they are read: memoised functions, lazy values and streams."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from lazymc.compiler.primitives import compiled
from lazymc.deferred import dataclass
from lazymc.errors import brief, fail
from lazymc.language.addresses import here
from lazymc.language.keys import binder, call_key
from lazymc.language.ownership import check_current, force, owned
from lazymc.language.run import RUN, check_length

THREADED = True
T = TypeVar("T")


def check_function(name: str, function: Any) -> None:
    """Refuse a value where the code that makes it is needed."""
    if not callable(function):
        fail(
            f"`{name}` needs a function, not {brief(function)}",
            "pass the function without calling it, or write `lambda: ...`.",
        )


def numbered(function: Callable[[int], T]) -> Callable[[int], T]:
    """A quicker `mem`, for a function of one integer that is at least 0."""
    owner = owned(here())
    values: dict[int, T] = {}

    def memoised(number: int) -> T:
        check_current(owner)
        if number not in values:
            values[number] = force(owner, number, function, number)
        return values[number]

    return memoised


def mem(function: Callable[..., T]) -> Callable[..., T]:
    """Memoise a random function: equal arguments give the same value throughout a run.

    Arguments are compared as the keys of a dict are, whether given by position, name or default.
    """
    check_function("mem", function)
    owner, bind = owned(here()), binder(function)
    positions: dict[int, int] = {}  # in `values`, so that one look-up finds any value, even None
    values: list[T] = []

    def memoised(*args: Any, **named: Any) -> T:
        check_current(owner)
        key = call_key(bind, args, named)
        position = positions.get(key, -1)
        if position < 0:
            values.append(force(owner, key, function, *args, **named))
            position = positions[key] = len(values) - 1
        return values[position]

    return memoised


def lasting(draw: Callable[[], T]) -> Callable[[], T]:
    """A random function that can still be called once its run is over, for new draws."""
    later = numbered(lambda call: draw())
    calls = [0]

    def draw_again() -> T:
        if compiled() or RUN.get() is not None:
            return draw()
        calls[0] += 1
        return later(calls[0])

    return draw_again


def lazy(function: Callable[[], T]) -> Callable[[], T]:
    """Delay a random value. Call the result to force it; every call gives the same value."""
    check_function("lazy", function)
    owner = owned(here())
    value: list[T] = []

    def forced() -> T:
        check_current(owner)
        if not value:
            value.append(force(owner, 0, function))
        return value[0]

    return forced


@dataclass(frozen=True, eq=False)
class Stream(Generic[T]):
    """An infinite sequence, whose items are drawn when they are first read."""

    item: Callable[[int], T]

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self.item(position(index))
        start = 0 if index.start is None else position(index.start)
        step = 1 if index.step is None else position(index.step)
        if step == 0:
            fail("the step of a slice cannot be 0")
        if index.stop is None:
            return Stream(lambda i: self.item(start + i * step))
        stop = position(index.stop)
        check_length((stop - start) // step)
        return [self.item(i) for i in range(start, stop, step)]

    def __iter__(self) -> Iterator[T]:
        index = 0
        while True:
            check_length(index)
            yield self.item(index)
            index += 1

    def __repr__(self) -> str:
        return "<infinite stream>"


def position(index: Any) -> int:
    """An index of a stream, checked."""
    if not isinstance(index, (int, np.integer, np.bool_)):
        fail(f"a stream is indexed by whole numbers, not by {brief(index)}")
    if index < 0:
        fail("a stream has no end to count back from")
    return int(index)


def stream(function: Callable[[], T]) -> Stream[T]:
    """The infinite sequence `function(), function(), ...`, of independent draws."""
    check_function("stream", function)
    return Stream(numbered(lambda index: function()))


def unfold(function: Callable[[T], T], start: T) -> Stream[T]:
    """The infinite sequence `start, function(start), function(function(start)), ...`."""
    check_function("unfold", function)
    owner = owned(here())
    items = [start]

    def item(index: int) -> T:
        check_current(owner)
        check_length(index)
        while len(items) <= index:
            items.append(force(owner, len(items), function, items[-1]))
        return items[index]

    return Stream(item)
