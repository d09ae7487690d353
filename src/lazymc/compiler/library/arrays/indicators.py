"""Comparisons whose answers are the floats 1 and 0. See `frontend.indicators`.

An intercepted program has substitutes for the two functions of numbers.
"""

from typing import Any

import numpy as np

from lazymc.compiler.library.arrays.elementwise import elementwise


def step(x: float, y: float, reverse: bool) -> Any:
    return float(x >= y if reverse else x < y)


def choice(condition: float, x: float, y: float) -> Any:
    return x if condition > 0.5 else y


def below(x: Any, y: Any, reverse: bool) -> Any:
    return elementwise(lambda x, y: step(float(x), float(y), reverse), x, y)


def where(condition: Any, x: Any, y: Any) -> Any:
    return np.asarray(elementwise(lambda c, x, y: choice(c, float(x), float(y)), condition, x, y))
