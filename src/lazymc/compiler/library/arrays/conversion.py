"""Arrays from numbers, lists and tuples, and back."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from lazymc.compiler.library.arrays.layout import (
    blank,
    copied,
    item_at,
    same_shape,
    transfer,
    unmarked,
)
from lazymc.compiler.library.intrinsics import (
    dtype_of,
    index,
    is_fixed,
    ndim_of,
    offer,
    require,
)
from lazymc.compiler.library.registry import F, per_site, replaces
from lazymc.compiler.primitives import folded

CLASSES: dict[Any, type] = {np.dtype(cls): cls for cls in (bool, int, float)}


def class_named(dtype: Any) -> type | None:
    """The class of the elements of a dtype, if compiled code has it. This runs while compiling."""
    return CLASSES.get(np.dtype(dtype))


@per_site
def chosen(dtype: Any, default: Any) -> Any:
    """The class of elements that a `dtype` argument asks for; None if CPython must see to it."""
    return default if dtype is None else folded(class_named, dtype)


def wider(first: type, second: type) -> type:
    """The class of elements that holds those of two others."""
    return first if first is float or second is bool else second


def are_numeric(values: Any) -> bool:
    """Whether each of a fixed tuple of values makes an array. A constant."""
    return all(dtype_of(value) is not None for value in values)


def is_integer(value: Any) -> bool:
    """Whether a value may be an axis, a length or an index. A constant."""
    return isinstance(value, (int, float)) and dtype_of(value) is not bool


def number_in(value: Any) -> Any:
    """A number, or that in an array with no dimensions, as just a bool, an int or a float."""
    return dtype_of(value)(value if isinstance(value, (int, float)) else value.item())


def shape_of(value: Any) -> Any:
    """The shape of the array that a value makes, going by its first items."""
    if isinstance(value, np.ndarray):
        return value.shape
    if ndim_of(value) < 2:
        return (len(value),) if ndim_of(value) else ()
    return (len(value), *shape_of(value[0]))


def pour(target: Any, value: Any) -> None:
    """Set the elements of a new array to a value of just its shape."""
    if isinstance(value, np.ndarray):
        require(same_shape(value.shape, target.shape))
        transfer(target, value)
    elif ndim_of(value) == 0:
        target._items[0] = value
    else:
        require(len(value) == target.shape[0])
        for i, item in enumerate(value):
            if ndim_of(target) == 1:
                target._items[i] = number_in(item)
            else:
                pour(item_at(target, i), item)


def built(value: Any, dtype: type) -> Any:
    """A new array of the numbers in a value."""
    made = blank(dtype, shape_of(value))
    pour(made, value)
    return made


def as_array(value: Any) -> Any:
    return value if isinstance(value, np.ndarray) else built(value, dtype_of(value))


def cast(value: Any, dtype: type) -> Any:
    """A value as an array of this dtype, which is no copy if it is one already."""
    return as_array(value) if dtype_of(value) is dtype else built(value, dtype)


def is_shape(value: Any) -> bool:
    """Whether a value is a shape whose number of axes is known. A constant."""
    return is_integer(value) or (is_fixed(value) and all(is_integer(x) for x in value))


def as_lengths(value: Any) -> Any:
    """A number, or a tuple of them, as a tuple of ints."""
    return tuple(index(length) for length in value) if is_fixed(value) else (index(value),)


def as_shape(value: Any) -> Any:
    shape = as_lengths(value)
    for length in shape:
        require(length >= 0)
    return shape


def on_arrays(*originals: object, count: int = 1) -> Callable[[F], F]:
    """Like `replaces`, for a function whose first `count` arguments must be made into arrays."""

    def register(function: F) -> F:
        @replaces(*originals)
        @per_site
        def converting(*args: Any, **named: Any) -> Any:
            if len(args) < count:
                return NotImplemented
            if not are_numeric(args[:count]):
                return overridden(originals[0], args, named)
            arrays = tuple(as_array(value) for value in args[:count])
            return offer(function, *arrays, *args[count:], **named)

        converting.__dict__["__signature__"] = inspect.signature(function)  # for `*items`
        return function

    return register


@per_site
def overridden(original: Any, args: Any, named: Any) -> Any:
    """What the first or the last argument makes of a call, by NumPy's protocol for other arrays."""
    owner = args[0] if dtype_of(args[0]) is None else args[-1]
    if named or dtype_of(owner) is not None or not hasattr(owner, "__array_function__"):
        return NotImplemented
    return owner.__array_function__(original, (), args, named)


@replaces(np.asarray, np.asanyarray)
@per_site
def asarray(a: Any, dtype: Any = None) -> Any:
    cls = chosen(dtype, dtype_of(a))
    return NotImplemented if cls is None or dtype_of(a) is None else unmarked(cast(a, cls))


@replaces(np.array)
@per_site
def array(a: Any, dtype: Any = None, *, copy: Any = True) -> Any:
    cls = chosen(dtype, dtype_of(a))
    return built(a, cls) if cls and dtype_of(a) and copy is True else NotImplemented


@per_site
def astype(a: Any, dtype: Any, *, copy: bool = True) -> Any:
    cls = chosen(dtype, float)
    if cls is None:
        return NotImplemented
    return copied(a, cls) if copy else cast(a, cls)


@on_arrays(np.copy)
def copy(a: Any) -> Any:
    return copied(a, dtype_of(a))


def converter(cls: type) -> Any:
    def convert(value: Any, /) -> Any:
        if dtype_of(value) is None:
            return NotImplemented
        return cast(value, cls) if ndim_of(value) else cls(number_in(value))

    return convert


for _dtype, _cls in CLASSES.items():
    replaces(_dtype.type)(converter(_cls))


@per_site
def tolist(a: Any) -> Any:
    if ndim_of(a) < 2:
        return list(a) if ndim_of(a) else a._items[0]
    return [tolist(row) for row in a]


@replaces(np.isscalar)
def isscalar(value: Any) -> Any:
    return NotImplemented if dtype_of(value) is None else isinstance(value, (int, float))
