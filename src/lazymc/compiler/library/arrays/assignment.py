"""Writing to all of an array or view."""

from contextvars import ContextVar
from typing import Any

import numpy as np

from lazymc.compiler.library.arrays.conversion import as_array, built, wider
from lazymc.compiler.library.arrays.layout import (
    copied,
    same_shape,
    select,
    size_of,
    stretched,
    strides_of,
    times,
    transfer,
)
from lazymc.compiler.library.intrinsics import (
    dtype_of,
    fixed_range,
    machine,
    ndim_of,
    new_array,
    offset,
    require,
    writable,
)
from lazymc.compiler.signatures import READ_ONLY

# The lowest and highest address of the arrays that this run may no longer change.
FROZEN: ContextVar[Any] = ContextVar("frozen", default=None)


def freeze(a: Any) -> None:
    """Leave to NumPy any later change to an array, as it may share memory differently there."""
    if writable(a._items):
        low, high = addresses(a)
        first, last = FROZEN.get() or (low, high)
        FROZEN.set((min(first, low), max(last, high)))


def addresses(a: Any) -> Any:
    low, high = extent(a)
    return machine("ptrtoint", int, low), machine("ptrtoint", int, high)


def require_writable(a: Any) -> None:
    """Data must never change, and NumPy refuses to write to some views."""
    require(not hasattr(a, READ_ONLY))
    frozen = FROZEN.get()
    if frozen is not None:
        low, high = addresses(a)
        require(high < frozen[0] or low > frozen[1])
    if a._strides is None:
        require(writable(a._items))
        return
    require(writable(a._items) | (size_of(a.shape) == 0))
    for axis in fixed_range(ndim_of(a)):
        require((a._strides[axis] != 0) | (a.shape[axis] <= 1) | (size_of(a.shape) == 0))


def extent(a: Any) -> Any:
    """The lowest and the highest address of an array's elements."""
    low = high = a._items
    strides = strides_of(a)
    for axis in fixed_range(ndim_of(a)):
        reach = times(a.shape[axis] - 1, strides[axis])
        low = offset(low, select(reach < 0, reach, 0))
        high = offset(high, select(reach < 0, 0, reach))
    return low, high


def apart_from(target: Any, source: Any) -> Any:
    """An array, or a copy of the same type if writing to `target` might change it."""
    if dtype_of(source) is not dtype_of(target):
        return source
    (low, high), (first, last) = extent(target), extent(source)
    if machine("icmp ult", bool, high, first) | machine("icmp ult", bool, last, low):
        return source
    copy = copied(source, dtype_of(source))
    return copy if source._strides is None else new_array(copy._items, copy.shape, strides_of(copy))


def source_for(target: Any, shape: Any, value: Any) -> Any:
    """A value that is assigned to part of `target`, as an array of that part's shape."""
    if not isinstance(value, np.ndarray):
        return stretched(built(value, dtype_of(target)), shape)
    source = apart_from(target, value)
    for _ in fixed_range(ndim_of(source) - len(shape)):
        require(source.shape[0] == 1)
        source = source[0, ...]
    return stretched(source, shape)


def assign(target: Any, value: Any) -> None:
    """`target[...] = value`."""
    require_writable(target)
    transfer(target, source_for(target, target.shape, value))


def update(target: Any, operator: Any, other: Any) -> None:
    """`target[...] = operator(target, other)`, by the stricter rules of `+=` and its like."""
    result = as_array(operator(target, other))
    require(wider(dtype_of(target), dtype_of(result)) is dtype_of(target))
    require(same_shape(result.shape, target.shape))
    require_writable(target)
    transfer(target, result)
