"""The model's own copy of its arguments, so that it cannot spoil the user's."""

from typing import Any

import numpy as np

from lazymc.compiler.tables import is_table

ATOMS = {float, int, bool, str, type(None)}


def copy_of(value: Any) -> Any:
    """A deep copy of the builtin collections, arrays and tables in a value; the rest is shared."""
    kind = type(value)
    if kind in (list, tuple):
        return kind(value if set(map(type, value)) <= ATOMS else map(copy_of, value))
    if kind is dict:
        return {key: copy_of(item) for key, item in value.items()}
    if kind is np.ndarray and value.dtype.kind in "fiu" and value.dtype != np.uint64:
        # Narrow types would round and overflow in CPython, and not in compiled code.
        return value.astype(np.float64 if value.dtype.kind == "f" else np.int64)
    if is_frame_or_column(value):
        return value.copy() if hasattr(value, "copy") else value.clone()
    return value.copy() if kind in (set, np.ndarray) else value


def is_frame_or_column(value: Any) -> bool:
    return is_table(value) and type(value).__name__ in ("DataFrame", "Series")


def is_intact(copy: Any, original: Any) -> bool:
    """Whether a copy still equals its original."""
    kind = type(original)
    if copy is original:
        return True
    if type(copy) is not kind:
        return False
    if kind is np.ndarray:
        return np.array_equal(copy, original, equal_nan=original.dtype.kind == "f") or (
            original.dtype == object and is_intact(copy.tolist(), original.tolist())
        )
    if is_frame_or_column(original):
        return bool(copy.equals(original))
    if kind is dict:
        return is_intact(list(copy.items()), list(original.items()))
    if kind in (list, tuple) and not set(map(type, original)) <= ATOMS:
        return len(copy) == len(original) and all(map(is_intact, copy, original))
    return bool(copy == original)
