"""The dtype of numbers whose classes are known only at run time."""

from typing import Any

import numpy as np

from lazymc.compiler.library.intrinsics import dtype_of, is_fixed, kind_of, may_be_int
from lazymc.compiler.library.registry import per_site

FLOAT_KIND = 2


def widest_kind(value: Any) -> Any:
    """The `kind_of` the elements of the array that a value makes. No items make floats."""
    if isinstance(value, (int, float)):
        return kind_of(value)
    if isinstance(value, np.ndarray):
        return kind_of(dtype_of(value)(0))
    widest = 0 if len(value) else FLOAT_KIND
    for item in value:
        widest = max(widest, widest_kind(item))
        if widest == FLOAT_KIND:
            break
    return widest


@per_site
def recast(value: Any, cls: type) -> Any:
    """A value whose numbers of varying class are all of one."""
    if may_be_int(value):
        return cls(value)
    if is_fixed(value):
        return tuple(recast(item, cls) for item in value)
    return [recast(item, cls) for item in value] if isinstance(value, (list, tuple)) else value
