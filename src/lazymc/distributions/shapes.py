"""Broadcasting: parameters and values of any shape, seen as flat sequences."""

import datetime
import itertools
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled, unchecked
from lazymc.compiler.tables import has_index, misplaced
from lazymc.errors import brief, fail

SEQUENCE = (list, tuple, np.ndarray)
UNLABELLED = frozenset((float, int, list, tuple, np.ndarray))
DRAW_FROM_IT = "draw a value from it with `sample(...)`."


def plain(value: Any) -> Any:
    """A NumPy value with no dimensions as a Python one, and anything else as it is."""
    if not compiled() and isinstance(value, (np.generic, np.ndarray)) and value.ndim == 0:
        if value.dtype.kind in "mM":  # whose `item` may be a count of the storage unit
            return refuse_time(value) if value.dtype.kind == "m" else np.asarray(value)[()]
        return value if value is np.ma.masked else value.item()
    return value


def is_time(value: Any) -> bool:
    """Whether a value is a date or a duration, or an array of them."""
    if isinstance(value, (np.generic, np.ndarray)):
        return value.dtype.kind in "mM"
    return isinstance(value, (datetime.date, datetime.time, datetime.timedelta))


def refuse_time(value: Any) -> NoReturn:
    fail(
        f"expected a number, but found a date or a duration, {brief(np.ravel(value)[0])}, which is "
        "no number until it has a unit",
        "divide durations by a unit, as in `waits / np.timedelta64(1, 'D')`, `.dt.total_seconds()` "
        "or `.total_seconds()`; subtract a start from dates first.",
    )


def is_sequence(value: Any) -> bool:
    """Whether data are a list, tuple, array, range or column."""
    if compiled():
        return isinstance(value, SEQUENCE)
    return isinstance(value, (list, tuple, range)) or axes_of(value) > 0


def axes_of(value: Any) -> int:
    """How many axes an array, a column or a frame has, and 0 for all else. Polars has no `ndim`."""
    shape = getattr(value, "shape", ())
    return len(shape) if isinstance(shape, tuple) else 0


def rows(value: Any) -> Any:
    """A sequence that iterates over its rows, which a data frame does not."""
    if not compiled() and axes_of(value) > 1:
        return np.asanyarray(value)
    return value


def has_nan(value: Any) -> bool:
    """Whether a value is NaN, or is a sequence that holds one at any depth."""
    if isinstance(value, NUMBER):
        return bool(value != value)
    if is_sequence(value):
        for item in rows(value):
            if has_nan(item):
                return True
    return not compiled() and value is np.ma.masked


def as_list(value: Any) -> list[Any]:
    """The items of an ordered collection, as Python values. Compiled code needs no such copy."""
    if isinstance(value, (set, frozenset)):
        fail(f"{brief(value)} has no order", "give a list.")
    if isinstance(value, dict):
        fail(f"expected a sequence, but found {brief(value)}", "list its values and keys apart.")
    if not isinstance(plain(value), Iterable):
        fail(f"expected a sequence, but found {brief(value)}")
    return list(value.tolist() if isinstance(value, np.ndarray) and not is_time(value) else value)


def is_single(value: Any) -> bool:
    """Whether a parameter is one number (or is left out) rather than many."""
    return value is None or isinstance(value, NUMBER)


def as_numbers(value: Any) -> Any:
    """A list, tuple, array or column as an array of numbers."""
    if compiled():
        if isinstance(value, tuple) and len(value) > 0 and isinstance(value[0], str):
            fail("expected numbers")  # by their types, tagged tuples may seem to be leaves' values
        return np.asarray(value)
    if np.ma.is_masked(value):
        where = f" at position {np.argmax(np.ma.getmaskarray(value))}" if np.ndim(value) else ""
        fail(f"the value{where} is masked", "leave out the missing values.")
    try:
        array = np.asarray(value)
    except ValueError:
        fail(f"the rows of {brief(value)} differ in length")
    if array.dtype.kind in "biuf":
        return array
    if is_time(array) and array.size:
        refuse_time(array)
    for position, item in enumerate(array.ravel().tolist() if array.ndim > 1 else items(value)):
        if is_time(item):
            refuse_time(item)
        if not isinstance(item, NUMBER):
            where = f" at position {position}" if array.ndim else ""
            fix = DRAW_FROM_IT if hasattr(item, "log_prob") else ""
            fail(f"expected a number{where}, but found {brief(item)}", fix)
    return array.astype(float)


def items(value: Any) -> list[Any]:
    """The items of a sequence as they were given, or the value alone if it is none."""
    return list(value) if np.ndim(value) else [value]


def shape_of(value: Any) -> Any:
    """The shape of a parameter or a value."""
    return () if is_single(value) else as_numbers(value).shape


def fits(part: Any, whole: Any) -> bool:
    """Whether an array of shape `part` broadcasts to exactly the shape `whole`."""
    if len(part) > len(whole):
        return False
    return all(part[-k] == 1 or part[-k] == whole[-k] for k in range(1, len(part) + 1))


def check_order(values: Any) -> None:
    """Refuse pandas columns that would be paired by position against their labels."""
    indexes = [x.index for x in values if type(x) not in UNLABELLED and has_index(x)]
    for first, second in itertools.combinations(indexes, 2):
        if (position := misplaced(first, second)) is not None:
            fail(
                "two pandas objects have the same labels in different orders, so their items would "
                f"be paired wrongly: position {position} is labelled {brief(first[position])} in "
                f"one and {brief(second[position])} in the other",
                "put them in one order, as with `x = x.loc[y.index]`; or, to pair them by "
                "position, use `x.to_numpy()`.",
            )


def common_shape(values: Any) -> Any:
    """The shape to which all of the values broadcast."""
    if not compiled():
        check_order(values)
    shapes = tuple(shape_of(value) for value in values)
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        fail(f"the shapes {', '.join(map(str, shapes))} do not match")


def broadcast(value: Any, shape: Any) -> Any:
    """A parameter or a value as an array of exactly this shape."""
    array = as_numbers(value)
    if not fits(array.shape, shape):
        fail(
            f"a parameter of shape {array.shape} does not match the shape {shape} of the value",
            "give each parameter one number, or one for each element.",
        )
    if not compiled() and array.shape == shape:
        return array  # `broadcast_to` is slow to find that out
    return np.broadcast_to(array, shape)


def spread(value: Any, shape: Any) -> Any:
    """One number as it is; many as a flat sequence with an item for each element of `shape`."""
    if value is None or isinstance(value, NUMBER):
        return plain(value)
    flat = broadcast(value, shape).ravel()
    if compiled():
        return flat
    return flat.tolist()


@unchecked
def pick(flat: Any, index: int) -> Any:
    """An item of what `spread` returned."""
    if flat is None or isinstance(flat, NUMBER):
        return flat
    return flat[index]


def size_of(shape: Any) -> int:
    """The number of elements in a shape."""
    size = 1
    for length in shape:
        size *= length
    return size
