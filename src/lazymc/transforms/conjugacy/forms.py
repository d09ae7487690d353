"""Numbers and vectors that are affine in choices whose values are not known yet.

They have affine arithmetic and nothing else. Every other use calls `not_affine`, so a program in
which no path reaches that function depends on those choices in no other way.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import field
from typing import Any

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.library.intrinsics import is_known
from lazymc.compiler.library.lists import roomy_list
from lazymc.compiler.library.registry import per_site
from lazymc.compiler.primitives import compiled
from lazymc.deferred import dataclass
from lazymc.distributions.base import Unknown
from lazymc.distributions.shapes import pick, size_of, spread
from lazymc.errors import Disagreement
from lazymc.transforms.conjugacy.columns import Column, constant_column, flat, lanes_of
from lazymc.transforms.conjugacy.grouping import number_groups, refine

MOST_COLUMNS = 64  # of a vector. More are likely to be sparse.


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
        return other + self if isinstance(other, Vector) else linear_sum(self, operand(other))

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Form):
            return not_affine()
        if isinstance(other, NUMBER):
            stop = self.stop if other != 0 else self.start  # a switched-off term costs nothing
            scale, constant = self.scale * float(other), self.constant * float(other)
            return Affine(self.system, self.terms, self.start, stop, scale, constant)
        return linear_product(self, operand(other))

    def __truediv__(self, other: Any) -> Any:
        if isinstance(other, Form):
            return not_affine()
        if isinstance(other, NUMBER):
            return self.placed(self.scale / float(other), self.constant / float(other))
        return linear_product(self, 1 / operand(other))


@dataclass(frozen=True, eq=False)
class Vector(Form):
    """Stands for the array `items[positions]` plus some columns. Items are forms or floats.

    Indexing and assignment act on the positions alone, so views and copies are as NumPy's are.
    Items are only ever added, so vectors can share them.

    Arithmetic on normal unknowns gives columns, which are added up element by element only if
    something asks for the elements. An `observe` does not.
    """

    items: list[Any]
    positions: Any
    columns: list[Column] = field(default_factory=list)
    viewed: list[bool] = field(default_factory=list)  # not empty once it may share its positions

    __contains__ = not_affine

    @property
    def shape(self) -> Any:
        return self.positions.shape

    @property
    def ndim(self) -> Any:
        return self.positions.ndim

    @property
    def size(self) -> Any:
        return self.positions.size

    @property
    def T(self) -> "Vector":
        return self.view(self.settled().T)

    def settled(self) -> Any:
        """The positions, once the columns have been added into the items."""
        if self.columns:
            start, before = len(self.items), self.positions.flatten()
            numbers, leaders = before.copy(), [0]
            for column in self.columns:
                if len(column.index):
                    refine(numbers, column.index)
                leaders = refine(numbers, column.weights)
            for i in leaders:
                total = self.items[before[i]]
                for column in self.columns:
                    total = total + column.item(i) * float(column.weights[i])
                self.items.append(total)
            self.positions[...] = (numbers + start).reshape(self.shape)
            self.columns.clear()
        return self.positions

    def view(self, positions: Any) -> "Vector":
        if not self.viewed:
            self.viewed.append(True)
        return Vector(self.items, positions, [], self.viewed)

    def add_columns(self, columns: list[Column]) -> "Vector":
        self.columns.extend(columns)
        if self.viewed or len(self.columns) > min(self.size, MOST_COLUMNS):
            self.settled()
        return self

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[Any]:
        for i in range(len(self)):
            yield self[i]

    def __getitem__(self, key: Any) -> Any:
        picked = self.settled()[key]
        if not isinstance(picked, np.ndarray):
            return self.items[picked]
        copied = isinstance(key, np.ndarray) and key.ndim > 0
        return Vector(self.items, picked) if copied else self.view(picked)

    def __setitem__(self, key: Any, value: Any) -> None:
        items, positions, given = self.items, self.settled(), operand(value)
        if not is_many(given):
            positions[key] = len(items)
            items.append(as_item(given))
        elif isinstance(given, Vector) and given.items is items:
            positions[key] = given.settled()
        else:
            self.put(key, vector(given))

    def put(self, key: Any, new: "Vector") -> "Vector":
        """Assign another vector, whose items are taken over."""
        positions, given = self.settled(), new.settled()
        positions[key] = given + len(self.items)
        self.items.extend(new.items)
        return self

    def __add__(self, other: Any) -> Any:
        given = operand(other)
        if gives_columns(self, given):
            return linear_sum(self, given)
        return each(lambda x, y: x + y, self, given)

    def __mul__(self, other: Any) -> Any:
        given = operand(other)
        if not isinstance(given, Form) and gives_columns(self, given):
            return linear_product(self, given)
        return each(lambda x, y: x * y, self, given)

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / operand(other))

    def __iadd__(self, other: Any) -> Any:
        given = operand(other)
        if gives_columns(self, given):
            return self.add_columns(columns_of(given, self.shape))
        return self.put(..., each(lambda x, y: x + y, self, given))

    def __isub__(self, other: Any) -> Any:
        return self.__iadd__(operand(other) * -1.0)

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
        if self.ndim != 1 or (matrix.ndim != 1 and matrix.ndim != 2):
            return not_affine()
        if matrix.shape[-1] != len(self):
            raise ValueError("the shapes do not match")
        elements = [self.items[i] for i in self.settled()]
        live = [i for i in range(len(elements)) if not is_zero(elements[i])]
        if matrix.ndim == 2:
            columns = [constant_column(elements[i], matrix[:, i]) for i in live]
            return total_of(columns, matrix.shape[:1])
        total: Any = 0.0
        for i in live:
            total = total + elements[i] * matrix[i]
        return total

    @per_site
    def __array_function__(self, function: Any, types: Any, args: Any, named: Any) -> Any:
        if function is np.dot and len(args) == 2 and not named:
            return args[0] @ args[1]
        if (function is np.sum or function is np.mean) and len(args) == 1 and not named:
            return self.sum() if function is np.sum else self.mean()
        return not_affine()

    def reshape(self, *shape: Any) -> "Vector":
        return self.view(self.settled().reshape(*shape))

    def ravel(self) -> "Vector":
        return self.view(self.settled().ravel())

    def copy(self) -> "Vector":
        return Vector(self.items, self.positions.copy(), list(self.columns))

    def repeat(self, counts: Any) -> "Vector":
        return Vector(self.items, self.settled().repeat(counts))

    def dot(self, other: Any) -> Any:
        return self @ other

    @per_site
    def sum(self, axis: Any = None) -> Any:
        if axis is None or self.ndim == 1:
            return Vector(self.items, self.settled().ravel()).__rmatmul__(np.ones(self.size))
        return sum_along(self, axis + 2 if axis < 0 else axis) if self.ndim == 2 else not_affine()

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


def is_zero(value: Any) -> bool:
    if isinstance(value, Affine):
        return value.start == value.stop and value.constant == 0
    return isinstance(value, float) and value == 0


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
        return spread(value.settled(), shape)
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


# --- Columns -------------------------------------------------------------------------------------


def has_columns(value: Any) -> bool:
    """A loop lets the compiler see that vectors of other unknowns than normals never do."""
    if isinstance(value, Vector):
        for _ in value.columns:
            return True
    return False


def gives_columns(first: Vector, other: Any) -> bool:
    """Whether arithmetic on two operands is to give columns."""
    if isinstance(other, np.ndarray):
        for item in first.items:
            if isinstance(item, Affine):
                return True
    return has_columns(first) or has_columns(other)


def columns_of(value: Any, shape: Any) -> list[Column]:
    """The columns whose sum is an operand, as it broadcasts to a shape."""
    if isinstance(value, np.ndarray):
        return [constant_column(1.0, flat(value, shape))]
    if not isinstance(value, Vector):
        item = as_item(value)
        return [] if is_zero(item) else [constant_column(item, np.ones(shape))]
    items, own = value.items, value.shape
    columns = [x if own == shape else x.broadcast(own, shape) for x in value.columns]
    numbers = [item for item in items if isinstance(item, float)]
    if len(items) == 1:
        if not is_zero(items[0]):
            columns.append(constant_column(items[0], np.ones(shape)))
    elif len(numbers) == len(items):
        columns.append(constant_column(1.0, np.array(numbers)[flat(value.positions, shape)]))
    else:
        columns.append(Column(items, flat(value.positions, shape), np.ones(size_of(shape))))
    return columns


def total_of(columns: list[Column], shape: Any) -> Vector:
    return Vector([0.0], np.zeros(shape, dtype=int)).add_columns(columns)


def linear_sum(first: Any, second: Any) -> Vector:
    shape = np.broadcast_shapes(shape_of(first), shape_of(second))
    return total_of(columns_of(first, shape) + columns_of(second, shape), shape)


def linear_product(form: Any, factor: Any) -> Vector:
    """A form times a number or an array of them."""
    shape = np.broadcast_shapes(shape_of(form), shape_of(factor))
    if isinstance(form, Affine):
        return total_of([constant_column(form, factor)], shape)
    weights = flat(factor, shape) if isinstance(factor, np.ndarray) else factor
    columns = [column.times(weights) for column in columns_of(form, shape)]
    return total_of(columns, shape)


def sum_along(matrix: Vector, axis: int) -> Vector:
    """The sum of a matrix's rows, for axis 0, or else of its columns."""
    shape = matrix.shape
    return total_of(lanes_of(columns_of(matrix, shape), shape, axis), (shape[1 - axis],))
