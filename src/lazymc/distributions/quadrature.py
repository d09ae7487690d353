"""Gauss-Legendre quadrature, for the tails that have no formula."""

from collections.abc import Callable

import numpy as np

NODES, WEIGHTS = (tuple(row.tolist()) for row in np.polynomial.legendre.leggauss(32))
NEGLIGIBLE = 36.0  # a fall in log density after which the rest of a tail is lost in rounding


def integral(function: Callable[[float], float], end: float) -> float:
    """From 0 to `end`, of a smooth function whose logarithm changes by about `NEGLIGIBLE`."""
    total = 0.0
    for i in range(len(NODES)):
        total += WEIGHTS[i] * function(0.5 * end * (1.0 + NODES[i]))
    return 0.5 * end * total
