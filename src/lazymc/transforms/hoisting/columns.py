"""Hoisted columns in forms that compiled code can use: for `Series.map`, and for `observe`."""

from typing import Any

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.library.intrinsics import dtype_of, ndim_of
from lazymc.compiler.primitives import compiled
from lazymc.compiler.signatures import as_array
from lazymc.compiler.tables import has_index
from lazymc.deferred import dataclass
from lazymc.distributions.observations import is_missing, with_nans
from lazymc.distributions.shapes import axes_of

THREADED = True


@dataclass(frozen=True)
class Mappable:
    """Stands for a pandas column of which only `map` is called."""

    column: Any
    keys: list[Any]
    zeros: Any  # a column with its labels

    def map(self, table: Any) -> Any:
        if callable(table):
            values = [table(key) for key in self.keys]
        elif compiled() and isinstance(table, dict):
            values = [table[key] for key in self.keys]  # CPython gives NaN for a missing one
        else:
            return self.column.map(table)
        if compiled() and dtype_of(values) is float and ndim_of(values) == 1:
            return self.zeros + np.array(values)
        return self.column.__class__(values, index=self.column.index, name=self.column.name)


def observable(value: Any) -> Any:
    """A value; or an array with NaN in its gaps, for numbers that would stay in CPython."""
    if not axes_of(value) or as_array(value) is not None:
        return value
    items = np.asarray(value, object).flat
    numeric = all(isinstance(item, NUMBER) or is_missing(item) for item in items)
    return np.array(with_nans(value)) if numeric else value


def mappable(value: Any) -> Any:
    """A value; or its stand-in, if it is a column whose `map` looks up each item in turn."""
    is_column = has_index(value) and value.ndim == 1
    if not is_column or value.dtype.name == "category" or value.hasnans or not len(value):
        return value
    return Mappable(value, value.tolist(), value.isna() * 0.0)
