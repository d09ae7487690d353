"""The rows of tables, in classes that compiled code can hold by value."""

import dataclasses
import functools
import keyword
from collections import namedtuple
from typing import Any, ClassVar

import numpy as np

from lazymc.compiler.library.registry import per_site
from lazymc.compiler.primitives import fields_of, folded


class Row:
    """A row of an array with named fields. Each dtype has a frozen dataclass that extends this."""

    stands_for: ClassVar[type]
    _dtype: ClassVar[Any]
    _names: ClassVar[tuple[str, ...]]

    def __len__(self) -> int:
        return len(fields_of(self))

    def __iter__(self) -> Any:
        return iter(fields_of(self))

    @per_site
    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return fields_of(self)[key]
        if folded(str, key) is not None:  # then the result has the type of that field alone
            return getattr(self, key)
        return fields_of(self)[self._names.index(key)]

    def __python__(self) -> Any:
        return np.array([fields_of(self)], self._dtype)[0]


@functools.cache
def row_class(dtype: Any, stands_for: type) -> Any:
    """The class for the rows of a dtype; None unless its fields are plain, and plainly named."""
    for name in dtype.names:
        usable = name.isidentifier() and not (keyword.iskeyword(name) or hasattr(Row, name))
        if not usable or name[0] == "_" or dtype[name].kind not in "bifU":
            return None
    if stands_for is np.record and any(hasattr(np.record, name) for name in dtype.names):
        return None  # `row.size` is then not the field
    members = {"stands_for": stands_for, "_dtype": np.dtype((stands_for, dtype))}
    members |= {"_names": dtype.names, "__module__": __name__}
    return dataclasses.make_dataclass(
        "Row", dtype.names, bases=(Row,), namespace=members, frozen=True
    )


@functools.cache
def tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    """One class for all of the like ones that pandas makes, a new one for each `itertuples`."""
    return namedtuple(name, fields, rename=True)


def held(value: Any) -> Any:
    """What was read from a table, with a row or a list of rows put into those classes."""
    first = value[0] if type(value) is list and value else value
    kind: Any = type(first)
    if isinstance(first, np.void) and first.dtype.names and (cls := row_class(first.dtype, kind)):
        return cls(*first.item()) if first is value else [cls(*row.item()) for row in value]
    if first is not value and hasattr(kind, "_fields") and kind.__module__.startswith("pandas"):
        return list(map(tuple_class(kind.__name__, kind._fields)._make, value))
    return value
