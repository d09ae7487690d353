"""What stands for a function of NumPy where it is given unknowns, or they go into its result."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazymc.compiler.library.intrinsics import dtype_of
from lazymc.compiler.library.registry import per_site
from lazymc.compiler.primitives import compiled
from lazymc.transforms.conjugacy.forms import (
    Form,
    Vector,
    as_item,
    equals,
    is_many,
    listed,
    not_affine,
    operand,
    vector,
)


def has_floats(array: Any) -> bool:
    return dtype_of(array) is float if compiled() else bool(array.dtype == np.float64)


def fresh(value: Any) -> Any:
    """Marks a value that nothing else refers to yet, such as the result of arithmetic."""
    return value


def writable(value: Any) -> Any:
    """A new array of floats as a vector, which can take unknowns. Any other value as it is."""
    return vector(value) if isinstance(value, np.ndarray) and has_floats(value) else value


@per_site
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if not isinstance(fill_value, Form):
        return writable(np.full(shape, fill_value, dtype))
    if dtype is not None and dtype is not float:
        return not_affine()
    return Vector([as_item(fill_value)], np.zeros(shape, dtype=int))


@per_site
def filling(number: float, shape: Any, dtype: Any) -> Any:
    if dtype is not float and dtype is not np.float64 and dtype is not None:
        return not_affine()
    return Vector([number], np.zeros(shape, dtype=int))


@per_site
def zeros(shape: Any, dtype: Any = None) -> Any:
    return filling(0.0, shape, dtype)


@per_site
def ones(shape: Any, dtype: Any = None) -> Any:
    return filling(1.0, shape, dtype)


@per_site
def zeros_like(a: Any, dtype: Any = None) -> Any:
    like = operand(a)
    if dtype is None and not isinstance(like, Vector) and not has_floats(like):
        return not_affine()
    return filling(0.0, like.shape, dtype)


@per_site
def full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return zeros_like(a, dtype) + fill_value


@per_site
def array(a: Any, dtype: Any = None) -> Any:
    if dtype is not None and dtype is not float:
        return not_affine()
    return vector(a) if is_many(a) else listed([as_item(item) for item in a])


@per_site
def asarray(a: Any, dtype: Any = None) -> Any:
    if is_many(a):
        return a if dtype is None or (dtype is float and isinstance(a, Vector)) else not_affine()
    return array(a, dtype)


def as_vector(value: Any) -> Any:
    """A vector as it is, and anything else that makes an array as a new one."""
    if isinstance(value, Vector):
        return value
    return array(value) if isinstance(value, (list, tuple)) else vector(operand(value))


def where(condition: Any, x: Any, y: Any) -> Vector:
    yes, no = as_vector(x), as_vector(y)
    index = np.where(condition, yes.settled(), no.settled() + len(yes.items))
    return Vector([*yes.items, *no.items], index)


def append(arr: Any, values: Any) -> Vector:
    first, second = as_vector(arr), as_vector(values)
    index = np.append(first.settled(), second.settled() + len(first.items))
    return Vector([*first.items, *second.items], index)


def concatenate(arrays: Any) -> Any:
    items: list[Any] = []
    indices = []
    for part in map(as_vector, arrays):
        indices.append(part.settled() + len(items))
        items.extend(part.items)
    return Vector(items, np.concatenate(indices))


def repeat(a: Any, repeats: Any) -> Any:
    return as_vector(a).repeat(repeats)


def take(a: Any, indices: Any) -> Any:
    return as_vector(a).ravel()[indices]


def cumsum(a: Any) -> Any:
    return as_vector(a).cumsum()


@per_site
def total(a: Any, axis: Any = None) -> Any:
    if isinstance(a, (list, tuple)) and axis is not None:
        return sum(a, 0.0) if equals(axis, 0) else not_affine()
    return as_vector(a).sum(axis)


def interp(x: Any, xp: Any, fp: Any) -> Any:
    values = as_vector(fp)
    if len(values) != len(xp):
        raise ValueError("the shapes do not match")
    knots, last = np.asarray(xp), len(values) - 1
    above = np.searchsorted(knots, x, side="right")
    left, right = np.maximum(above - 1, 0), np.minimum(above, last)
    gap = knots[right] - knots[left]
    share = (x - knots[left]) * (gap > 0) / (gap + (gap == 0))
    return values[left] * (1 - share) + values[right] * share


def sqrt(x: Any) -> Any:
    return x.square_root() if isinstance(x, Form) else np.sqrt(x)


def real_sqrt(x: Any) -> Any:
    return x.square_root() if isinstance(x, Form) else math.sqrt(x)


SUBSTITUTES: dict[int, Any] = {
    id(original): substitute
    for original, substitute in {
        fresh: writable,
        np.zeros: zeros,
        np.empty: zeros,
        np.ones: ones,
        np.full: full,
        np.zeros_like: zeros_like,
        np.empty_like: zeros_like,
        np.full_like: full_like,
        np.array: array,
        np.asarray: asarray,
        np.where: where,
        np.append: append,
        np.concatenate: concatenate,
        np.repeat: repeat,
        np.take: take,
        np.cumsum: cumsum,
        np.sum: total,
        np.interp: interp,
        np.sqrt: sqrt,
        math.sqrt: real_sqrt,
    }.items()
}


def substitute_for(function: Any) -> Callable[..., Any] | None:
    return SUBSTITUTES.get(id(function))
