"""The model's own copy of its arguments, so that it cannot spoil the user's."""

import sys
from typing import Any

import numpy as np

from lazymc.compiler.tables import is_table

ATOMS = {float, int, bool, str, type(None)}
ARRAYS = (np.ndarray, np.recarray, np.ma.MaskedArray)


def copy_of(value: Any) -> Any:
    """A deep copy of the builtin collections, arrays and tables in a value; the rest is shared.

    Its numbers have 64 bits. Narrow ones would round and overflow in CPython, and not in compiled
    code, and the answer would depend on how the data were stored.
    """
    kind = type(value)
    if kind in (list, tuple):
        return kind(value if set(map(type, value)) <= ATOMS else map(copy_of, value))
    if kind is dict:
        return {key: copy_of(item) for key, item in value.items()}
    if kind in ARRAYS or isinstance(value, np.number):
        copy = value.astype(wide_dtype(np.asarray(value)))
        if np.ma.is_masked(copy) and copy.dtype.kind in "biuf":
            copy = copy.astype(float)
            copy.data[copy.mask] = np.nan  # `np.asarray` drops a mask, and would bare its filling
        return copy
    if is_frame_or_column(value):
        return wide_polars(value) if hasattr(value, "clone") else wide_pandas(value)
    return value.copy() if kind is set else value


def wide_dtype(values: Any) -> Any:
    if names := values.dtype.names:
        return [(name, wide_dtype(values[name]), values.dtype[name].shape) for name in names]
    if values.dtype.kind == "u" and values.max(initial=0) >= 2**63:
        return values.dtype
    return {"f": np.float64, "i": np.int64, "u": np.int64}.get(values.dtype.kind, values.dtype)


def wide_pandas(table: Any) -> Any:
    def wide(dtype: Any) -> Any:
        if dtype.kind not in "fiu" or getattr(dtype, "itemsize", 8) == 8:
            return dtype
        name = "float64" if dtype.kind == "f" else "int64"
        return name if isinstance(dtype, np.dtype) else name.capitalize()  # which keeps `pd.NA`

    if table.ndim == 1:
        return table.astype(wide(table.dtype))
    return table.astype({name: wide(x) for name, x in table.dtypes.items() if wide(x) is not x})


def wide_polars(table: Any) -> Any:
    pl = sys.modules["polars"]
    narrow = (pl.Int8, pl.Int16, pl.Int32, pl.UInt8, pl.UInt16, pl.UInt32)
    wide = {pl.Float32: pl.Float64} | dict.fromkeys(narrow, pl.Int64)
    if isinstance(table, pl.Series):
        return table.cast(wide.get(table.dtype.base_type(), table.dtype))
    return table.cast(wide)


def is_frame_or_column(value: Any) -> bool:
    return is_table(value) and type(value).__name__ in ("DataFrame", "Series")


def is_intact(copy: Any, original: Any) -> bool:
    """Whether a copy still equals its original."""
    kind = type(original)
    if copy is original:
        return True
    if isinstance(original, np.number):
        return True  # it was widened, and cannot change
    if type(copy) is not kind:
        return False
    if kind in ARRAYS:
        return are_equal(np.asarray(copy), np.asarray(copy_of(original)))
    if is_frame_or_column(original):
        return bool(copy.equals(copy_of(original)))
    if kind is dict:
        return is_intact([*copy, *copy.values()], [*original, *original.values()])
    if kind in (list, tuple) and not set(map(type, original)) <= ATOMS:
        return len(copy) == len(original) and all(map(is_intact, copy, original))
    return bool(copy == original)


def are_equal(first: Any, second: Any) -> bool:
    """Whether two arrays hold the same, missing values included."""
    if names := second.dtype.names:
        return all(are_equal(first[name], second[name]) for name in names)
    if second.dtype == object:
        return is_intact(first.tolist(), second.tolist())
    return np.array_equal(first, second, equal_nan=second.dtype.kind in "fcmM")
