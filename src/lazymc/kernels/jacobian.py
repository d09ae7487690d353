"""The Jacobian determinant of a map that can only be evaluated, by central differences."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazymc.compiler.primitives import float_bits, survives

# Steps, as shares of the value. A date needs a small one, and a small number added to it a large.
SHARES = (1e-5, 1e-3, 1e-7, 1e-1, 1e-9, 1e1, 1e-11, 1e3)
PRECISE, USABLE = 1e-7, 1e-3  # relative gaps between the derivatives from two sizes of step

Map = Callable[[Any], Any]  # from an array to another of the same length


def log_jacobian(function: Map, inputs: Any, outputs: Any) -> float:
    """The log absolute determinant at some inputs; -inf if no derivative can be found there.

    An output that is a copy of an input adds a factor of 1, so both are left out.
    """
    places: dict[int, int] = {}
    for i, x in enumerate(inputs):  # of two equal inputs, either might be the one copied
        places[float_bits(x)] = -1 if float_bits(x) in places else i
    rows, copied = [], np.zeros(len(inputs), dtype=bool)
    for row, output in enumerate(outputs):
        i = places.get(float_bits(output), -1)
        if i >= 0 and not copied[i]:
            copied[i] = True
        else:
            rows.append(row)
    if not rows:
        return 0.0
    matrix, wanted = np.zeros((len(rows), len(rows))), np.array(rows)
    for column, i in enumerate(np.nonzero(~copied)[0].tolist()):
        matrix[:, column] = derivatives(function, inputs, i, wanted)
    return float(np.linalg.slogdet(matrix)[1])


def derivatives(function: Map, inputs: Any, i: int, rows: Any) -> Any:
    """Those of some outputs by one input, at the step where they change least with the step."""
    best, least = np.zeros(len(rows)), USABLE
    for share in SHARES:
        step = share * (abs(inputs[i]) or 1.0)
        wide, narrow = np.zeros(len(inputs)), np.zeros(len(inputs))
        found = survives(difference, function, inputs, i, step, wide)
        if found and survives(difference, function, inputs, i, step / 3, narrow):
            size = np.abs(wide[rows]).max()
            gap = np.abs(wide[rows] - narrow[rows]).max() / size if size > 0 else math.inf
            if gap < least:
                best, least = narrow[rows], gap
            if gap < PRECISE:
                break
    return best


def difference(function: Map, inputs: Any, i: int, step: float, slopes: Any) -> None:
    above, below = inputs.copy(), inputs.copy()
    above[i] += step
    below[i] -= step
    slopes[:] = (function(above) - function(below)) / (above[i] - below[i])
