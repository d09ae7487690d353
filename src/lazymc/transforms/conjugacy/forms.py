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
from lazymc.distributions.shapes import pick, size_of, spread
from lazymc.errors import Disagreement
from lazymc.transforms.conjugacy.grouping import number_groups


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
    __rpow__ = __mod__ = __rmod__ = square_root = reciprocal = not_affine
    __add__ = __mul__ = __truediv__ = __floordiv__ = __rfloordiv__ = not_affine

    # A distribution checks that its parameters are finite. No other comparison has an answer.
    @per_site
    def __lt__(self, other: Any) -> Any:
        return equals(other, math.inf) or not_affine()

    @per_site
    def __gt__(self, other: Any) -> Any:
        return equals(other, -math.inf) or not_affine()

    def gather(self, items: list[Any]) -> Any:
        return listed(items)

    @per_site
    def __pow__(self, other: Any) -> Any:
        if equals(other, 0.5):
            return self.square_root()
        return self.square_root().reciprocal() if equals(other, -0.5) else not_affine()

    def __rtruediv__(self, other: Any) -> Any:
        return self.reciprocal() * other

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
    """Stands for the array `items[index]`, whose items are forms or floats.

    Indexing and assignment act on `index` alone, so views and copies are as NumPy's are. Items are
    only ever added, so vectors can share them.
    """

    items: list[Any]
    index: Any

    __contains__ = not_affine

    @property
    def shape(self) -> Any:
        return self.index.shape

    @property
    def ndim(self) -> Any:
        return self.index.ndim

    @property
    def size(self) -> Any:
        return self.index.size

    @property
    def T(self) -> "Vector":
        return Vector(self.items, self.index.T)

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[Any]:
        for i in range(len(self.index)):
            yield self[i]

    def __getitem__(self, key: Any) -> Any:
        picked = self.index[key]
        return Vector(self.items, picked) if isinstance(picked, np.ndarray) else self.items[picked]

    def __setitem__(self, key: Any, value: Any) -> None:
        items, given = self.items, operand(value)
        if not is_many(given):
            self.index[key] = len(items)
            items.append(as_item(given))
        elif isinstance(given, Vector) and given.items is items:
            self.index[key] = given.index
        else:
            self.put(key, vector(given))

    def put(self, key: Any, new: "Vector") -> "Vector":
        """Assign a vector that has no items to spare."""
        self.index[key] = new.index + len(self.items)
        self.items.extend(new.items)
        return self

    def __add__(self, other: Any) -> Any:
        return each(lambda x, y: x + y, self, other)

    def __mul__(self, other: Any) -> Any:
        return each(lambda x, y: x * y, self, other)

    def __truediv__(self, other: Any) -> Any:
        return each(lambda x, y: x / y, self, other)

    def __iadd__(self, other: Any) -> Any:
        return self.put(..., self + other)

    def __isub__(self, other: Any) -> Any:
        return self.put(..., self - other)

    def __imul__(self, other: Any) -> Any:
        return self.put(..., self * other)

    def __itruediv__(self, other: Any) -> Any:
        return self.put(..., self / other)

    def square_root(self) -> Any:
        return each(lambda x, _: x.square_root() if isinstance(x, Form) else math.sqrt(x), self, 0)

    def reciprocal(self) -> Any:
        return each(lambda x, _: 1 / x, self, 0)

    def __matmul__(self, other: Any) -> Any:
        return not_affine() if isinstance(other, Form) else self.__rmatmul__(np.asarray(other).T)

    def __rmatmul__(self, other: Any) -> Any:
        matrix = np.asarray(other)
        if self.index.ndim != 1 or (matrix.ndim != 1 and matrix.ndim != 2):
            return not_affine()
        if matrix.shape[-1] != len(self):
            raise ValueError("the shapes do not match")
        elements = [self.items[i] for i in self.index]
        live = [i for i in range(1, len(elements)) if not is_zero(elements[i])]
        if matrix.ndim == 1:
            return weighted(elements, matrix, live)
        return listed([weighted(elements, row, live) for row in matrix])

    @per_site
    def __array_function__(self, function: Any, types: Any, args: Any, named: Any) -> Any:
        if function is np.dot and len(args) == 2 and not named:
            return args[0] @ args[1]
        if (function is np.sum or function is np.mean) and len(args) == 1 and not named:
            return self.sum() if function is np.sum else self.mean()
        return not_affine()

    def reshape(self, *shape: Any) -> "Vector":
        return Vector(self.items, self.index.reshape(*shape))

    def ravel(self) -> "Vector":
        return Vector(self.items, self.index.ravel())

    def copy(self) -> "Vector":
        return Vector(self.items, self.index.copy())

    def repeat(self, counts: Any) -> "Vector":
        return Vector(self.items, self.index.repeat(counts))

    def dot(self, other: Any) -> Any:
        return self @ other

    def sum(self) -> Any:
        return self.ravel().__rmatmul__(np.ones(self.size))

    def mean(self) -> Any:
        return self.sum() / self.size

    def cumsum(self) -> "Vector":
        totals = list(self.ravel())
        for i in range(1, len(totals)):
            totals[i] = totals[i - 1] + totals[i]
        return listed(totals)


def listed(items: list[Any]) -> Vector:
    """The vector of some items, in order. It takes over their list."""
    return Vector(items, np.arange(len(items)))


def vector(value: Any) -> Vector:
    """A new vector with the elements of an operand, and no items to spare."""
    if not is_many(value):
        return listed([as_item(value)])
    made: Vector = each(lambda x, _: as_item(x), value, 0)
    return made


def as_item(value: Any) -> Any:
    if isinstance(value, NUMBER):
        return float(value)
    return value if isinstance(value, Form) and not isinstance(value, Vector) else not_affine()


def weighted(elements: list[Any], weights: Any, live: list[int]) -> Any:
    """The sum of the first element and the `live` ones."""
    total = elements[0] * weights[0]
    for i in live:
        total = total + elements[i] * weights[i]
    return total


def is_zero(value: Any) -> bool:
    return isinstance(value, Affine) and value.start == value.stop and value.constant == 0


def operand(value: Any) -> Any:
    """A form or a number as it is, and anything else as an array."""
    if value is None or isinstance(value, (Form, *NUMBER)):
        return value
    return np.asarray(value)


def is_many(value: Any) -> bool:
    """Whether an operand has a shape."""
    return isinstance(value, (Vector, np.ndarray))


def shape_of(value: Any) -> Any:
    """The shape of an operand."""
    return value.shape if isinstance(value, (Vector, np.ndarray)) else ()


def keys_of(value: Any, shape: Any) -> Any:
    """What tells the elements of an operand apart, as it broadcasts to a shape."""
    if isinstance(value, Vector):
        return spread(value.index, shape)
    return spread(value, shape) if isinstance(value, np.ndarray) else 0


def element(value: Any, keys: Any, i: int) -> Any:
    """An element of an operand, given its keys."""
    if isinstance(value, Vector):
        return value.items[pick(keys, i)]
    return pick(keys, i) if isinstance(value, np.ndarray) else value


def each(operation: Callable[[Any, Any], Any], first: Any, other: Any) -> Any:
    """An operation on each pair of elements. It is done once for pairs that are the same."""
    second = operand(other)
    if not (is_many(first) or is_many(second)):
        return not_affine()
    shape = np.broadcast_shapes(shape_of(first), shape_of(second))
    left, right = keys_of(first, shape), keys_of(second, shape)
    index = np.empty(size_of(shape), dtype=int)
    items = [
        operation(element(first, left, i), element(second, right, i))
        for i in number_groups(left, right, index)
    ]
    return Vector(items, index.reshape(shape))
