"""The attributes, operators and methods of an array."""

from typing import Any

import numpy as np

from lazymc.compiler.library.arrays import (
    constructors,
    conversion,
    indexing,
    joining,
    linear,
    ordering,
    reductions,
    shapes,
    ufuncs,
)
from lazymc.compiler.library.arrays.assignment import assign, update
from lazymc.compiler.library.arrays.layout import copied, item_at, raveled, size_of, unmarked
from lazymc.compiler.library.intrinsics import dtype_of, ndim_of, require
from lazymc.compiler.library.registry import implements
from lazymc.compiler.primitives import folded, transient


def unary(ufunc: Any) -> Any:
    return lambda self: ufunc(self)


def binary(ufunc: Any) -> Any:
    """An operator, which leaves an operand that is not numbers to that operand's own methods."""
    return lambda self, other: ufunc(self, other) if dtype_of(other) else NotImplemented


def arithmetic(ufunc: Any) -> tuple[Any, Any, Any]:
    """An operator, its reflection and its form in place."""

    def reflected(self: Any, other: Any) -> Any:
        return ufunc(other, self) if dtype_of(other) else NotImplemented

    def in_place(self: Any, other: Any) -> Any:
        if dtype_of(other) is None:
            return NotImplemented
        transient(update, self, ufunc, other)
        return self

    return binary(ufunc), reflected, in_place


@implements(np.ndarray, fixed=True)
class Array:
    """`shape` is a field. An attribute that is not here is looked up in CPython."""

    shape: Any
    _items: Any

    @property
    def ndim(self) -> Any:
        return ndim_of(self)

    @property
    def size(self) -> Any:
        return size_of(self.shape)

    @property
    def dtype(self) -> Any:
        return folded(np.dtype, dtype_of(self))

    @property
    def T(self) -> Any:
        return shapes.transpose(self)

    def __len__(self) -> Any:
        return self.shape[0]

    def __has__(self, i: int) -> Any:
        return i < self.shape[0]

    __at__ = item_at
    __getitem__ = indexing.get_item
    __setitem__ = indexing.set_item

    def __contains__(self, wanted: Any) -> Any:
        return np.any(self == wanted)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        require(ndim_of(self) == 0)
        return float(self._items[0])

    def __int__(self) -> int:
        require(ndim_of(self) == 0)
        return int(self._items[0])

    __neg__, __pos__ = unary(np.negative), unary(np.positive)
    __abs__, __invert__ = unary(np.absolute), unary(np.invert)
    __eq__, __ne__ = binary(np.equal), binary(np.not_equal)
    __lt__, __le__ = binary(np.less), binary(np.less_equal)
    __gt__, __ge__ = binary(np.greater), binary(np.greater_equal)
    __add__, __radd__, __iadd__ = arithmetic(np.add)
    __sub__, __rsub__, __isub__ = arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = arithmetic(np.remainder)
    __and__, __rand__, __iand__ = arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = arithmetic(np.bitwise_xor)
    __matmul__, __rmatmul__, __imatmul__ = arithmetic(np.matmul)
    __rpow__, __ipow__ = arithmetic(np.power)[1:]
    __pow__ = ufuncs.power

    def item(self) -> Any:
        require(size_of(self.shape) == 1)
        return self._items[0]

    def fill(self, value: Any) -> Any:
        return assign(self, value) if isinstance(value, (int, float)) else NotImplemented

    def flatten(self) -> Any:
        return raveled(copied(self, dtype_of(self)))

    def reshape(self, first: Any, /, *rest: Any) -> Any:
        return shapes.reshape(self, (first, *rest) if len(rest) else first)

    def transpose(self, *axes: Any) -> Any:
        return shapes.transpose(self, axes if len(axes) > 1 else axes[0] if len(axes) else None)

    astype, copy, tolist = conversion.astype, conversion.copy, conversion.tolist

    # A column of pandas or Polars is held as an array, so arrays have its ways to its items.
    def to_numpy(self) -> Any:
        return unmarked(self)

    to_list, values, iloc = tolist, property(to_numpy), property(to_numpy)
    ravel, squeeze, swapaxes = raveled, shapes.squeeze, shapes.swapaxes
    nonzero, diagonal, trace = indexing.nonzero, constructors.diagonal, constructors.trace
    clip, round = ufuncs.clip, ufuncs.rounded
    sum, prod, mean = reductions.total, reductions.product, reductions.mean
    var, std = reductions.var, reductions.std
    max, min = reductions.greatest, reductions.least
    argmax, argmin = reductions.argmax, reductions.argmin
    any, all = reductions.any_true, reductions.all_true
    cumsum, cumprod = reductions.cumsum, reductions.cumprod
    sort, argsort, searchsorted = ordering.sort_in_place, ordering.argsort, ordering.searchsorted
    dot, repeat, take = linear.dot, joining.repeat, indexing.take
