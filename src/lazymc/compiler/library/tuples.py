"""Tuples whose length is known while compiling. Each item has a type of its own."""

from typing import Any

from lazymc.compiler.library.intrinsics import is_fixed
from lazymc.compiler.library.lists import Ordered, extend, new_list, sliced
from lazymc.compiler.library.registry import implements, per_site, replaces


@implements(tuple, fixed=True)
class FixedTuple(Ordered):
    def __has__(self: Any, i: int) -> bool:
        return i < len(self)

    def __at__(self: Any, i: int) -> Any:
        return self[i]

    def __getitem__(self, part: slice) -> Any:
        """Numbers, and slices that are constants, never get here."""
        return sliced(self, part)


@replaces(tuple)
@per_site
def make_tuple(items: Any = ()) -> Any:
    return items[:] if is_fixed(items) else loosened(items)


@per_site
def loosened(items: Any) -> Any:
    """A tuple of some items, with a length that is not known while compiling."""
    made = new_list(tuple, 0)
    extend(made, items)
    return made
