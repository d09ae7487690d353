"""What the compiler knows of tables. It imports neither pandas nor Polars."""

from collections import Counter
from collections.abc import Iterable
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

PACKAGES = ("pandas", "polars")
MOST_INDEXES = 8  # of one length, that another is compared with
ROWS = frozenset(("itertuples", "iterrows", "iter_rows", "items"))
# Methods that change nothing, and give the same whenever their arguments are the same.
READERS = ROWS.union(
    ("sum", "prod", "mean", "std", "var", "min", "max", "argmin", "argmax", "cumsum", "cumprod"),
    ("to_numpy", "to_list", "tolist", "astype", "cast", "get_column", "select", "rows", "keys"),
    ("unique", "nunique", "n_unique", "count", "value_counts", "median", "quantile", "factorize"),
    ("isna", "notna", "isnull", "notnull", "is_null", "dropna", "drop_nulls", "fillna", "isin"),
    ("head", "tail", "drop", "shift", "diff", "sort_values", "reset_index", "groupby", "size"),
)


def is_table(value: Any) -> bool:
    """Whether an object is a data frame, a column, some part or view of one, or a record array."""
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    return type(value).__module__.partition(".")[0] in PACKAGES


def has_index(value: Any) -> bool:
    """Whether an object is a column or a frame of pandas."""
    return hasattr(type(value), "reindex") and hasattr(value, "iloc")


def misplaced(first: Any, second: Any) -> int | None:
    """Where two equally long indexes first differ, if they list shared labels in different orders.

    Those that only overlap, as a series and its lag do, are for pairing by position. So is the
    default index beside any other set of labels, since nobody chose it.
    """
    if len(first) != len(second) or first.equals(second):
        return None
    one, other = first.tolist(), second.tolist()
    if Counter(one) != Counter(other):
        if list(range(len(one))) in (one, other):
            return None
        shared = set(one) & set(other)
        orders = [list(dict.fromkeys(x for x in labels if x in shared)) for labels in (one, other)]
        if orders[0] == orders[1]:
            return None
    return next((i for i, (x, y) in enumerate(zip(one, other)) if x != y), None)


def are_in_order(values: Iterable[Any]) -> bool:
    """Whether no two pandas objects among some values have labels that are `misplaced`."""
    distinct: dict[int, list[Any]] = {}  # indexes, by length
    for index in (value.index for value in values if has_index(value)):
        others = distinct.setdefault(len(index), [])
        if not any(map(index.equals, others)):
            if any(misplaced(index, other) is not None for other in others):
                return False
            others[:] = [index, *others[: MOST_INDEXES - 1]]
    return True


def missing_test(function: Any) -> str:
    """The name of `isna` or `notna` of pandas, and "" for any other function."""
    is_pandas = getattr(function, "__module__", "") in ("pandas", "pandas.core.dtypes.missing")
    name = getattr(function, "__name__", "")
    return name if is_pandas and name in ("isna", "notna") else ""


def is_reader(value: Any) -> bool:
    """Whether an object is one of the `READERS` of a table."""
    bound = isinstance(value, (MethodType, BuiltinMethodType))
    return bound and value.__name__ in READERS and is_table(value.__self__)


def reads_variables(method: MethodType) -> bool:
    """Whether a method looks up its caller's variables, as in `df.query("x > @least")`."""
    return getattr(method, "__name__", "") in ("query", "eval") and is_table(method.__self__)
