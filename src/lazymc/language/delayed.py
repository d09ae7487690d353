"""Values that are drawn only when they are read: memoised functions, lazy values and streams."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from lazymc.errors import brief, fail
from lazymc.language.addresses import here
from lazymc.language.ownership import force, key_hash, owned
from lazymc.language.run import check_length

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
        if number not in values:
            values[number] = force(owner, number, function, (number,))
        return values[number]

    return memoised


def mem(function: Callable[..., T]) -> Callable[..., T]:
    """Memoise a random function: equal arguments give the same value throughout a run."""
    owner = owned(here())
    values: dict[int, T] = {}

    def memoised(*args: Any) -> T:
        key = key_hash(args)
        if key not in values:
            values[key] = force(owner, key, function, args)
        return values[key]

    return memoised


def lazy(function: Callable[[], T]) -> Callable[[], T]:
    """Delay a random value. Call the result to force it; every call gives the same value."""
    return mem(function)


@dataclass(frozen=True, eq=False)
class Stream(Generic[T]):
    """An infinite sequence, whose items are drawn when they are first read."""

    item: Callable[[int], T]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            start = 0 if index.start is None else index.start
            step = 1 if index.step is None else index.step
            if start < 0 or step < 1 or (index.stop is not None and index.stop < 0):
                fail("a stream has no end to count back from")
            if index.stop is None:
                return Stream(lambda i: self.item(start + i * step))
            return [self.item(i) for i in range(start, index.stop, step)]
        if index < 0:
            fail("a stream has no end to count back from")
        return self.item(index)

    def __iter__(self) -> Iterator[T]:
        index = 0
        while True:
            check_length(index)
            yield self.item(index)
            index += 1

    def __repr__(self) -> str:
        return "<infinite stream>"


def stream(function: Callable[[], T]) -> Stream[T]:
    """The infinite sequence `function(), function(), ...`, of independent draws."""
    check_function("stream", function)
    return Stream(numbered(lambda index: function()))


def unfold(function: Callable[[T], T], start: T) -> Stream[T]:
    """The infinite sequence `start, function(start), function(function(start)), ...`."""
    owner = owned(here())
    items = [start]

    def item(index: int) -> T:
        while len(items) <= index:
            check_length(len(items))
            items.append(force(owner, len(items), function, (items[-1],)))
        return items[index]

    return Stream(item)
