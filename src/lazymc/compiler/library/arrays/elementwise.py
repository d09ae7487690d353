"""A function of numbers, applied to each element of arrays that broadcast together.

Each function gets one flat loop, which vectorises and is quick to compile. An operand that is
strided or smaller than the result is first written out in full, by code that all functions share.
"""

from typing import Any

from lazymc.compiler.library.arrays.conversion import are_numeric, as_array, number_in
from lazymc.compiler.library.arrays.layout import (
    blank,
    common_shape,
    contiguous,
    copied,
    is_packed,
    size_of,
    stretched,
)
from lazymc.compiler.library.intrinsics import dtype_of, example, ndim_of
from lazymc.compiler.primitives import outlined


def spread(a: Any, shape: Any) -> Any:
    """The elements of an array, in C order, as it broadcasts to a shape that it is known to fit."""
    if is_packed(a) & (size_of(a.shape) == size_of(shape)):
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


def elementwise(function: Any, *values: Any) -> Any:
    """The array of a function's results; or the one result, if no value has a dimension."""
    operands: Any = ()
    shape: Any = ()
    count = 0
    for value in values:
        operands += (as_array(value) if ndim_of(value) else number_in(value),)
        if ndim_of(value):
            shape = common_shape(shape, operands[-1].shape) if count else operands[-1].shape
            count += 1
    if count == 0:
        return function(*operands)
    sources: Any = ()
    for operand in operands:
        if ndim_of(operand) == 0:
            sources += (operand,)
        else:
            sources += (contiguous(operand)._items if count == 1 else spread(operand, shape),)
    dtype = dtype_of(example(apply_at, function, sources, 0))
    if dtype is None:  # the function declines these kinds of number
        return NotImplemented
    made = blank(dtype, shape)
    tabulate(made._items, size_of(shape), function, sources)
    return made


def fused(steps: Any, *values: Any) -> Any:
    """Like `elementwise`, for a formula in postfix order: None takes the next of the values."""

    def formula(*numbers: Any) -> Any:
        stack: Any = ()
        for step in steps:
            if step is None:
                stack, numbers = (*stack, numbers[0]), numbers[1:]
            else:
                stack = (*stack[:-2], step(stack[-2], stack[-1]))
        return stack[0]

    return elementwise(formula, *values)


def ufunc(function: Any, count: int, single: Any = None) -> Any:
    """What stands in for a ufunc of `count` arguments. `single` is for when none is an array."""

    def apply(*args: Any) -> Any:
        if len(args) != count or not are_numeric(args):
            return NotImplemented
        if single is not None and all(ndim_of(x) == 0 for x in args):
            return elementwise(single, *args)
        return elementwise(function, *args)

    return apply
