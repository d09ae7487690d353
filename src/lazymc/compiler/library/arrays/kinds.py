"""What `frontend.array_calls` must find out about numbers and arrays at run time."""

from typing import Any

import numpy as np

from lazymc.compiler.library.intrinsics import dtype_of, is_fixed, kind_of, may_be_int, require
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


def require_within(result: Any, low: int, high: int) -> None:
    """Abandon the step if an integer, or one in an array, would wrap in a narrow dtype."""
    require(np.all((result >= low) & (result < high)))


def is_finite(value: Any) -> Any:
    if is_fixed(value):
        return all(is_finite(item) for item in value)
    return dtype_of(value) is not float or np.all(np.isfinite(value))


def has_nan(value: Any) -> Any:
    if is_fixed(value):
        return any(has_nan(item) for item in value)
    return dtype_of(value) is float and np.any(np.isnan(value))


def require_no_error(result: Any, operands: Any) -> None:
    """Abandon the step if a result has the first infinity or NaN, at which NumPy would warn."""
    if not is_finite(result):
        require(not is_finite(operands) and (has_nan(operands) or not has_nan(result)))
