"""A returned value as a shape and a row of numbers, which compiled code can hand back.

Values of one shape differ only in their numbers and strings, so any one of them serves as a
template for naming and rebuilding the rest.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from lazymc.compiler.hashing import MASK, NUMBER, mix, stable_hash
from lazymc.compiler.primitives import TEXTS, compiled, fields_of, text_code, with_fields
from lazymc.compiler.signatures import as_array

OPAQUE = 1  # this bit of a shape is set if some part of the value is not described
DURATION: Any = np.timedelta64  # which passes for an integer: the count of its storage unit


def is_flat_record(value: Any) -> bool:
    """Whether a value is a dataclass that holds no other: a set of results, not a tree."""
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return False
    return not any(dataclasses.is_dataclass(item) for item in fields_of(value))


def column_as_array(value: Any) -> Any:
    """A value; or an array, if it is a column that compiled code holds as one."""
    if compiled() or type(value).__name__ != "Series":
        return value
    numbers = as_array(value)
    return value if numbers is None else numbers


def extend(shape: int, part: int) -> int:
    """A shape with one more part."""
    return (mix(shape, part) & (MASK - OPAQUE)) | ((shape | part) & OPAQUE)


def flatten(value: Any, numbers: list[float]) -> int:
    """Append a value's numbers, and the codes of its strings. Return a hash of its shape."""
    if isinstance(value, NUMBER):
        if not compiled() and type(value) is DURATION:
            return OPAQUE
        numbers.append(float(value))
        return 2
    if isinstance(value, str):
        numbers.append(float(text_code(value)))
        return 4
    if value is None:
        return 6
    if isinstance(value, dict):
        shape = 8
        for key, item in value.items():
            shape = extend(extend(shape, stable_hash(key) & -2), flatten(item, numbers))
        return shape
    value = column_as_array(value)
    if isinstance(value, np.ndarray):
        if not compiled() and type(value) is np.ndarray and value.dtype.kind in "biuf":
            numbers.extend(value.astype(float).ravel().tolist())
            return shape_of_numbers(value.shape)
        shape = extend(10, stable_hash(value.shape) & -2)
        for item in value.ravel():
            shape = extend(shape, flatten(item, numbers))
        return shape
    if isinstance(value, (list, tuple)):
        shape = 12 if isinstance(value, list) else 14
        for item in value:
            shape = extend(shape, flatten(item, numbers))
        return shape
    if is_flat_record(value):
        return extend(text_code(type(value).__name__) & -2, flatten(fields_of(value), numbers))
    return OPAQUE


@functools.lru_cache(256)
def shape_of_numbers(lengths: tuple[int, ...]) -> int:
    """What `flatten` gives for any array of numbers with these lengths."""
    return flatten(np.zeros(lengths, object), [])


def parts(value: Any) -> list[tuple[Any, Any]]:
    """The parts that `flatten` visits, each with its key, index or field name."""
    value = column_as_array(value)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, np.ndarray):
        return [(list(index), item) for index, item in np.ndenumerate(value)]
    if isinstance(value, (list, tuple)):
        return list(zip(getattr(value, "_fields", [[i] for i in range(len(value))]), value))
    if is_flat_record(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return []


def walk(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """A value and all its parts, in the order of `flatten`, with their names."""
    yield name or "value", value
    for key, item in parts(value):
        if isinstance(key, list):
            yield from walk(item, f"{name or 'value'}{key or ''}")
        else:
            yield from walk(item, f"{name}.{key}" if name else str(key))


def leaves(value: Any) -> Iterator[tuple[str, Any]]:
    """The numbers and strings in a value, with their names."""
    found = ((name, part) for name, part in walk(value) if isinstance(part, (*NUMBER, str)))
    return ((name, part) for name, part in found if type(part) is not DURATION)


def unlisted(value: Any) -> Iterator[tuple[str, Any]]:
    """The parts of a value that give no quantity, other than functions and streams."""
    for name, part in walk(value):
        ours = type(part).__module__.startswith("lazymc.")
        if not (ours or callable(part) or parts(part)) and flatten(part, []) == OPAQUE:
            yield name, part


def rebuild(template: Any, numbers: Iterator[float]) -> Any:
    """The value that has the shape of `template` and the given numbers."""
    if isinstance(template, str):
        return TEXTS[int(next(numbers))]
    if isinstance(template, NUMBER) and type(template) is not DURATION:
        number = next(numbers)
        if isinstance(template, (bool, np.bool_)) and number in (0, 1):
            return bool(number)
        whole = not isinstance(template, (float, np.floating)) and number.is_integer()
        return int(number) if whole else number
    if isinstance(template, dict):
        return {key: rebuild(item, numbers) for key, item in template.items()}
    if type(template) is np.ndarray and template.dtype.kind == "f":
        return np.fromiter(numbers, float, template.size).reshape(template.shape)
    items = [rebuild(item, numbers) for _, item in parts(template)]
    if isinstance(column_as_array(template), np.ndarray):
        return np.array(items).reshape(template.shape)
    if isinstance(template, (list, tuple)):
        return getattr(template, "_make", list if isinstance(template, list) else tuple)(items)
    if is_flat_record(template):
        return with_fields(template, **{key: x for (key, _), x in zip(parts(template), items)})
    return template
