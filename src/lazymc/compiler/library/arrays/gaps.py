"""A column's missing values, which its reductions pass over. They are held as NaN."""

import math
from typing import Any

import numpy as np


def present(column: Any) -> Any:
    return column[~np.isnan(column)]


def filled_with(column: Any, number: float) -> Any:
    return np.where(np.isnan(column), number, column)


def with_gaps_of(column: Any, made: Any) -> Any:
    return np.where(np.isnan(column), math.nan, made)
