"""Numbers and vectors that are affine in choices whose values are not known yet.

They have affine arithmetic and nothing else. Every other use calls `not_affine`, so a program in
which no path reaches that function depends on those choices in no other way.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.library.intrinsics import is_known
from lazymc.compiler.library.lists import roomy_list
from lazymc.compiler.library.registry import per_site
from lazymc.compiler.primitives import compiled
from lazymc.distributions.base import Unknown
from lazymc.errors import Disagreement

SINGLE = -1  # the length of what is one number


class NotAffine(Disagreement):
    """A run used an unknown in a way that needs its value."""


def not_affine(*args: Any, **named: Any) -> Any:
    """Marks such a use. It is not declared `NoReturn`, so that the compiler keeps its calls."""
    raise NotAffine


@dataclass(frozen=True, slots=True)
class Term:
    variable: int
    slope: float


def new_terms() -> list[Term]:
    """For the terms of many forms, end to end. Those of one form increase in variable."""
    terms: list[Term] = roomy_list()
    return terms


class Form(Unknown):
    """What numbers and vectors share. A subclass defines those of `+`, `*` and `/` that it has."""

    __array_ufunc__ = None  # these two make NumPy and pandas leave arithmetic to a form
    __pandas_priority__ = 5000
    __bool__ = __float__ = __int__ = __index__ = __abs__ = __round__ = __array__ = not_affine
    __eq__ = __ne__ = __le__ = __ge__ = __hash__ = __str__ = __format__ = not_affine
    __pow__ = __rpow__ = __rtruediv__ = __mod__ = __rmod__ = not_affine
    __add__ = __mul__ = __truediv__ = __floordiv__ = __rfloordiv__ = not_affine

    # A distribution checks that its parameters are finite. No other comparison has an answer.
    @per_site
    def __lt__(self, other: Any) -> Any:
        return equals(other, math.inf) or not_affine()

    @per_site
    def __gt__(self, other: Any) -> Any:
        return equals(other, -math.inf) or not_affine()

    def gather(self, items: list[Any]) -> Any:
        return Vector(items)

    def __radd__(self: Any, other: Any) -> Any:
        return self + other

    def __rmul__(self: Any, other: Any) -> Any:
        return self * other

    def __pos__(self) -> Any:
        return self * 1.0

    def __neg__(self) -> Any:
        return self * -1.0

    def __sub__(self: Any, other: Any) -> Any:
        return self + other * -1.0

    def __rsub__(self, other: Any) -> Any:
        return -self + other


@per_site
def equals(value: Any, bound: float) -> bool:
    """Whether a value is a certain number, and does not depend on the run."""
    return (not compiled() or is_known(value)) and isinstance(value, NUMBER) and value == bound


@dataclass(frozen=True, eq=False)
class Affine(Form):
    """`constant` plus `scale` times the sum of a stretch of terms."""

    system: Any  # that has its variables
    terms: list[Term]
    start: int
    stop: int
    scale: float
    constant: float

    def placed(self, scale: float, constant: float) -> "Affine":
        return Affine(self.system, self.terms, self.start, self.stop, scale, constant)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Affine):
            return self.system.add(self, other)
        if isinstance(other, Form) and not isinstance(other, Vector):
            return not_affine()
        if isinstance(other, NUMBER):
            return self.placed(self.scale, self.constant + float(other))
        return each(lambda x, y: x + y, self, other)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Form):
            return not_affine()
        if isinstance(other, NUMBER):
            stop = self.stop if other != 0 else self.start  # a switched-off term costs nothing
            scale, constant = self.scale * float(other), self.constant * float(other)
            return Affine(self.system, self.terms, self.start, stop, scale, constant)
        return each(lambda x, y: x * y, self, other)

    def __truediv__(self, other: Any) -> Any:
        if isinstance(other, Form):
            return not_affine()
        if isinstance(other, NUMBER):
            return self.placed(self.scale / float(other), self.constant / float(other))
        return each(lambda x, y: x / y, self, other)


@dataclass(frozen=True, eq=False)
class Vector(Form):
    """Stands for an array with one axis, which is never changed in place."""

    items: list[Any]

    ndim = 1
    __setitem__ = __contains__ = not_affine

    @property
    def shape(self) -> tuple[int]:
        return (len(self.items),)

    @property
    def size(self) -> int:
        return len(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Vector(self.items[index])
        if isinstance(index, NUMBER):
            return self.items[index]  # type: ignore[index]
        positions = np.arange(len(self.items))[index]
        return Vector([self.items[i] for i in positions]) if positions.ndim == 1 else not_affine()

    def __add__(self, other: Any) -> Any:
        return each(lambda x, y: x + y, self, other)

    def __mul__(self, other: Any) -> Any:
        return each(lambda x, y: x * y, self, other)

    def __truediv__(self, other: Any) -> Any:
        return each(lambda x, y: x / y, self, other)

    def __matmul__(self, other: Any) -> Any:
        return not_affine() if isinstance(other, Form) else self.__rmatmul__(np.asarray(other).T)

    def __rmatmul__(self, other: Any) -> Any:
        matrix = np.asarray(other)
        if matrix.ndim != 1 and matrix.ndim != 2:
            return not_affine()
        if matrix.shape[-1] != len(self.items):
            raise ValueError("the shapes do not match")
        live = [i for i in range(1, len(self.items)) if not is_zero(self.items[i])]
        if matrix.ndim == 1:
            return self.weighted(matrix, live)
        return Vector([self.weighted(row, live) for row in matrix])

    def weighted(self, weights: Any, live: list[int]) -> Any:
        """The sum of the first item and the `live` ones."""
        total = self.items[0] * weights[0]
        for i in live:
            total = total + self.items[i] * weights[i]
        return total

    @per_site
    def __array_function__(self, function: Any, types: Any, args: Any, named: Any) -> Any:
        if function is np.dot and len(args) == 2 and not named:
            return args[0] @ args[1]
        if (function is np.sum or function is np.mean) and len(args) == 1 and not named:
            return self.sum() if function is np.sum else self.mean()
        return not_affine()

    def reshape(self, shape: Any) -> Any:
        if shape != self.shape:
            raise NotAffine
        return self

    def dot(self, other: Any) -> Any:
        return self @ other

    def sum(self) -> Any:
        return self.__rmatmul__(np.ones(len(self.items)))

    def mean(self) -> Any:
        return self.sum() / len(self.items)


def is_zero(value: Any) -> bool:
    return isinstance(value, Affine) and value.start == value.stop and value.constant == 0


def operand(value: Any) -> Any:
    """A form or a number as it is, and anything else as an array with one axis."""
    if value is None or isinstance(value, (Form, *NUMBER)):
        return value
    array = np.asarray(value)
    return array if array.ndim == 1 else not_affine()


def is_many(value: Any) -> bool:
    """Whether an operand has an axis."""
    return isinstance(value, (Vector, np.ndarray))


def length_of(value: Any) -> int:
    """The length of an operand."""
    return len(value) if isinstance(value, (Vector, np.ndarray)) else SINGLE


def element(value: Any, index: int, count: int) -> Any:
    """An element of an operand, as it broadcasts to a length."""
    if not isinstance(value, (Vector, np.ndarray)):
        return value
    if len(value) != count and len(value) != 1:
        raise ValueError("the shapes do not match")
    return value[index if len(value) == count else 0]


def each(operation: Callable[[Any, Any], Any], form: Form, other: Any) -> Any:
    """An operation on each pair of elements."""
    values = operand(other)
    if not (is_many(form) or is_many(values)):
        return not_affine()
    count = max(length_of(form), length_of(values))
    return Vector(
        [operation(element(form, i, count), element(values, i, count)) for i in range(count)]
    )
