"""`lgamma` and its derivative for positive numbers, in loops that vectorise. Only ever compiled.

They are Stirling's series (DLMF 5.11), after the recurrence has raised a small argument. The error
is about 1e-14, or that share of a large result.
"""

from typing import Any

from lazymc.compiler.library.arrays.exponentials import log, quotient, series
from lazymc.compiler.library.arrays.layout import select
from lazymc.compiler.library.registry import inlined
from lazymc.distributions.tails import LOG_SQRT_2PI

BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730}
BERNOULLI |= {14: 7 / 6, 16: -3617 / 510}
LGAMMA_SERIES = tuple(b / (k * (k - 1)) for k, b in reversed(BERNOULLI.items()))
DIGAMMA_SERIES = tuple(b / k for k, b in reversed(BERNOULLI.items()))


@inlined
def raised(x: float) -> Any:
    """An argument for the series, its gamma function over that of `x`, and that ratio's slope."""
    small, y = x < 8.0, x * (x + 7.0)  # the eight factors from x to x + 7 are taken in pairs
    outer, inner = y * (y + 6.0), (y + 10.0) * (y + 12.0)
    ratio, slope = outer * inner, (4.0 * x + 14.0) * ((y + 3.0) * inner + (y + 11.0) * outer)
    return select(small, x + 8.0, x), select(small, ratio, 1.0), select(small, slope, 0.0)


@inlined
def lgamma(x: float) -> Any:
    z, ratio, _ = raised(x)
    w = quotient(1.0, z)
    return (z - 0.5) * log(z) - z + (LOG_SQRT_2PI + w * series(LGAMMA_SERIES, w * w) - log(ratio))


@inlined
def digamma(x: float) -> Any:
    z, ratio, slope = raised(x)
    w = quotient(1.0, z)
    return log(z) - w * (0.5 + w * series(DIGAMMA_SERIES, w * w)) - quotient(slope, ratio)
