"""A function of numbers, applied to each element of arrays that broadcast together.

Each function gets one flat loop, which vectorises and is quick to compile. Code that all functions
share writes out any operand that is strided or smaller than the result, whole or a row at a time.
"""

from typing import Any

from lazymc.compiler.library.arrays.conversion import are_numeric, as_array, number_in
from lazymc.compiler.library.arrays.layout import (
    blank,
    common_shape,
    contiguous,
    copied,
    is_packed,
    long_axis,
    moved,
    size_of,
    stretched,
    strided,
    times,
    without,
)
from lazymc.compiler.library.arrays.rows import LONG_ROW, SHORTEST_ROW, row_at, rows_of
from lazymc.compiler.library.intrinsics import dtype_of, example, fixed_range, ndim_of, offset
from lazymc.compiler.primitives import intercepted, outlined


def fills(a: Any, shape: Any) -> Any:
    """Whether an array that is known to fit a shape has all of its elements, in C order."""
    return is_packed(a) & (size_of(a.shape) == size_of(shape))


def spread(a: Any, shape: Any) -> Any:
    """The elements of an array, in C order, as it broadcasts to a shape that it is known to fit."""
    if fills(a, shape):
        return a._items
    return copied(stretched(a, shape), dtype_of(a))._items


def apply_at(function: Any, sources: Any, i: int) -> Any:
    """Apply a function to some numbers, and to element `i` of each run of elements among them."""
    args: Any = ()
    for source in sources:
        args += (source if dtype_of(source) else source[i],)
    return function(*args)


@outlined
def tabulate(items: Any, size: int, function: Any, sources: Any) -> None:
    for i in range(size):
        items[i] = apply_at(function, sources, i)


def by_rows(function: Any, dtype: type, operands: Any, shape: Any, axis: int) -> Any:
    """The array of a function's results, made by rows along an axis."""
    tables: Any = ()
    for operand in operands:
        tables += (rows_of(operand, shape, axis) if ndim_of(operand) else None,)
    made, length = blank(dtype, (*without(shape, axis), shape[axis])), shape[axis]
    for row in range(size_of(made.shape[:-1])):
        sources: Any = ()
        for k in fixed_range(len(operands)):
            sources += (operands[k] if tables[k] is None else row_at(tables[k], row),)
        tabulate(offset(made._items, times(row, length)), length, function, sources)
    return moved(made, len(shape) - 1, axis)


def elementwise(function: Any, *values: Any, ordered: bool = True) -> Any:
    """The array of a function's results; or the one result, if no value has a dimension.

    Unless it must be `ordered`, the elements lie without gaps in whichever order is quickest.
    """
    operands: Any = ()
    shape: Any = ()
    sources: Any = ()
    count = 0
    for value in values:
        operands += (as_array(value) if ndim_of(value) else number_in(value),)
        sources += (operands[-1]._items if ndim_of(value) else operands[-1],)
        if ndim_of(value):
            shape = common_shape(shape, operands[-1].shape) if count else operands[-1].shape
            count += 1
    if count == 0:
        return function(*operands)
    dtype = dtype_of(example(apply_at, function, sources, 0))
    if dtype is None:  # the function declines these kinds of number
        return NotImplemented
    if len(shape) > 1 and (count > 1 or not ordered) and not intercepted():
        axis, flat = long_axis(shape, SHORTEST_ROW if ordered else LONG_ROW), True
        for operand in operands:
            flat &= ndim_of(operand) == 0 or fills(operand, shape)
        if not flat and shape[axis] >= SHORTEST_ROW and size_of(shape) > 0:
            turned = by_rows(function, dtype, operands, shape, axis)
            return contiguous(turned) if ordered else turned
    sources = ()
    for operand in operands:
        if ndim_of(operand) == 0:
            sources += (operand,)
        else:
            sources += (contiguous(operand)._items if count == 1 else spread(operand, shape),)
    made = blank(dtype, shape)
    tabulate(made._items, size_of(shape), function, sources)
    return made if ordered else strided(made)


def ufunc(function: Any, count: int, single: Any = None) -> Any:
    """What stands in for a ufunc of `count` arguments. `single` is for when none is an array."""

    def apply(*args: Any) -> Any:
        if len(args) != count or not are_numeric(args):
            return NotImplemented
        if single is not None and all(ndim_of(x) == 0 for x in args):
            return elementwise(single, *args)
        return elementwise(function, *args)

    return apply
