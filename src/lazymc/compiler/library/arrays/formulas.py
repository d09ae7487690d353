"""Several operations on arrays in one loop. `frontend.fusion` finds them.

The `steps` of a formula are in postfix order. None takes the next of its values, and a function
takes as many earlier results as it has parameters.
"""

from typing import Any

from lazymc.compiler.library.arrays.assignment import apart_from, require_writable
from lazymc.compiler.library.arrays.elementwise import apply_at, elementwise, spread
from lazymc.compiler.library.arrays.layout import long_axis, size_of, transfer
from lazymc.compiler.library.arrays.remembering import SLOTS, remembered
from lazymc.compiler.library.arrays.rows import LONG_ROW
from lazymc.compiler.library.intrinsics import ndim_of, new_array, offset, require
from lazymc.compiler.primitives import folded, outlined, transient


def arity(function: Any) -> Any:
    return function.__code__.co_argcount


def function_of(steps: Any) -> Any:
    """A formula, as a function of numbers."""

    def formula(*numbers: Any) -> Any:
        stack: Any = ()
        for step in steps:
            if step is None:
                stack, numbers = (*stack, numbers[0]), numbers[1:]
            elif folded(arity, step) == 1:
                stack = (*stack[:-1], step(stack[-1]))
            else:
                stack = (*stack[:-2], step(stack[-2], stack[-1]))
        return stack[0]

    return formula


def fused(steps: Any, ordered: bool, *values: Any) -> Any:
    """Like `elementwise`, for a formula."""
    return elementwise(function_of(steps), *values, ordered=ordered)


@outlined
def tabulate_in_place(items: Any, size: int, function: Any, sources: Any) -> None:
    for i in range(size):
        items[i] = apply_at(function, (items[i], *sources), i)


def update(steps: Any, target: Any, *values: Any) -> None:
    sources: Any = ()
    for value in values:
        if ndim_of(value):
            require((len(value) == len(target)) | (len(value) == 1))
        sources += (spread(apart_from(target, value), target.shape) if ndim_of(value) else value,)
    require_writable(target)
    tabulate_in_place(target._items, len(target), function_of(steps), sources)


def fused_in_place(steps: Any, target: Any, *values: Any) -> None:
    """Put the results of a formula in its first value, which is a contiguous vector of floats."""
    transient(update, steps, target, *values)


def applied(function: Any, code: int, *arguments: Any) -> Any:
    """A ufunc of formulas on vectors, remembered under a code that stands for it and their steps.

    Each argument is the steps of a formula, and its values.
    """

    def work() -> Any:
        given: Any = ()
        for steps, own in arguments:
            given += (own[0] if len(steps) == 1 else fused(steps, True, *own),)
        return function(*given)

    values: Any = ()
    for argument in arguments:
        values += argument[1]
    return remembered(work, code, values)


def applied_by_rows(steps: Any, function: Any, code: int, *values: Any) -> Any:
    """A ufunc of a formula with several axes, in any order. A few long rows are remembered."""
    made = fused(steps, False, *values)
    axis, size = long_axis(made.shape, LONG_ROW), size_of(made.shape)
    length = made.shape[axis]
    if made._strides[axis] != 1 or length < LONG_ROW or size > length * (SLOTS // 2):
        length = size
    for start in range(0, size, max(length, 1)):
        row = new_array(offset(made._items, start), (length,), None)
        transient(lambda row: transfer(row, applied(function, code, ((None,), (row,)))), row)
    return made
