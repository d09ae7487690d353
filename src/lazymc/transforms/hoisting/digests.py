"""Which values are plain data, and whether they have changed."""

import datetime
import enum
from collections.abc import Iterable
from typing import Any

import numpy as np

from lazymc.compiler.reflection import attributes, is_transparent, struct_fields
from lazymc.compiler.signatures import DICTS
from lazymc.compiler.tables import has_index, is_table

ATOMS: frozenset[type] = frozenset((bool, int, float, str, type(None)))
TIMES = (datetime.date, datetime.timedelta)
SCALARS: tuple[type, ...] = (*ATOMS, *TIMES, bytes, complex, range, enum.Enum, np.generic)


class NotData(Exception):
    """A value may have state or behaviour that its digest would miss."""


def digest(value: Any, objects: bool = False) -> int:
    """A hash of all that plain data hold, for use within one process.

    With `objects`, the mutable instances of users' classes count as data.
    """
    try:
        return hash(contents(value, objects))
    except RecursionError:
        raise NotData from None


def contents(value: Any, objects: bool) -> Any:
    cls: Any = type(value)
    if cls in ATOMS or isinstance(value, SCALARS):
        return cls, repr(value)
    if cls is np.ndarray:
        items = each(value.ravel().tolist(), objects) if value.dtype.hasobject else value.tobytes()
        return value.dtype, value.shape, hash(items)
    if cls is np.ma.MaskedArray:
        return cls, each([value.data, np.ma.getmaskarray(value)], objects)
    if cls in (list, tuple, set, frozenset):
        return cls, each(value, objects)
    if cls in DICTS:
        return cls, each(value, objects), each(value.values(), objects)
    if is_table(value) and hasattr(cls, "__array__"):
        names = list(value.columns) if hasattr(cls, "columns") else None
        arrays = (
            [value]
            if names is None or len(set(names)) < len(names)
            else map(value.__getitem__, names)
        )
        labels = [value.index] if has_index(value) else []
        return cls, repr(names), each(list(map(np.asarray, [*arrays, *labels])), objects)
    if cls.__module__.startswith(("lazymc.compiler.", __package__)) or is_users(cls):
        if (fields := struct_fields(cls)) is not None:
            return cls, each([getattr(value, name) for name in fields], objects)
        if objects:
            return cls, contents(attributes(value), objects)
    raise NotData


def each(values: Iterable[Any], objects: bool) -> Any:
    items = list(values)
    kinds = set(map(type, items))
    if kinds == {float}:
        return np.array(items).tobytes()
    return repr(items) if kinds <= ATOMS else tuple(contents(item, objects) for item in items)


def is_users(cls: Any) -> bool:
    return not cls.__module__.startswith("lazymc.") and is_transparent(cls)


def is_data(value: Any) -> bool:
    """Whether a value holds only data, in containers or in instances of users' classes."""
    try:
        if not is_table(value):
            digest(value, objects=True)
    except NotData:
        return False
    return True


class Seal:
    """Tells whether some data have changed since it was made."""

    def __init__(self, value: Any) -> None:
        self.value, self.digest = value, digest(value, objects=True)

    @property
    def intact(self) -> bool:
        try:
            return digest(self.value, objects=True) == self.digest
        except NotData:
            return False
