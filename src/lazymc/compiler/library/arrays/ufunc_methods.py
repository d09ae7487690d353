"""The methods of the commonest ufuncs: `np.subtract.outer`, `np.maximum.accumulate`, ..."""

from typing import Any

import numpy as np

from lazymc.compiler.library.arrays.conversion import are_numeric, as_array, wider
from lazymc.compiler.library.arrays.layout import item_at, stretched
from lazymc.compiler.library.arrays.reductions import accumulated, reduced
from lazymc.compiler.library.intrinsics import dtype_of, example, ndim_of
from lazymc.compiler.library.registry import ORIGINALS, class_method

UFUNCS = (np.add, np.subtract, np.multiply, np.maximum, np.minimum, np.logaddexp)


def outer(ufunc: Any, a: Any, b: Any, /) -> Any:
    if not are_numeric((a, b)):
        return NotImplemented
    return ufunc(as_array(a)[(...,) + (None,) * ndim_of(b)], b)


def is_closed(ufunc: Any, a: Any) -> bool:
    """Whether a ufunc keeps the dtype of an array as it goes along it. A constant."""
    dtype = dtype_of(a)
    if dtype is None or dtype is bool or ndim_of(a) == 0:
        return False
    return dtype_of(example(ufunc, dtype(0), dtype(0))) is dtype


def reduce(ufunc: Any, array: Any, axis: Any = 0, *, keepdims: bool = False) -> Any:
    def of_lane(lane: Any) -> Any:
        total = lane[0]
        for i in range(1, len(lane)):
            total = ufunc(total, item_at(lane, i))
        return total

    if not is_closed(ufunc, array) or ufunc is np.subtract:
        return NotImplemented
    return reduced(of_lane, as_array(array), axis, keepdims)


def accumulate(ufunc: Any, array: Any, axis: Any = 0) -> Any:
    if not is_closed(ufunc, array) or axis is None:
        return NotImplemented
    return accumulated(ufunc, as_array(array), axis)


def at(ufunc: Any, a: Any, indices: Any, b: Any, /) -> Any:
    simple = isinstance(a, np.ndarray) and dtype_of(indices) is int and ndim_of(indices) == 1
    if not (simple and is_closed(ufunc, a) and dtype_of(b)):
        return NotImplemented
    if wider(dtype_of(a), dtype_of(b)) is not dtype_of(a):
        return NotImplemented
    values = stretched(np.array(b), (len(indices), *a.shape[1:]))
    for i, value in zip(np.array(indices), values):
        a[i] = ufunc(a[i], value)
    return None


METHODS: tuple[Any, ...] = (outer, reduce, accumulate, at)
for _method in METHODS:
    class_method(_method.__name__, *UFUNCS)(_method)  # type: ignore[arg-type]
    ORIGINALS[_method] = getattr(np.ufunc, _method.__name__)
