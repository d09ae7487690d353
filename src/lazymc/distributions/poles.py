"""Observations on an end of the support, where some parameters make the density infinite."""

import math
from typing import Any, NoReturn

import numpy as np

from lazymc.distributions.base import Distribution
from lazymc.distributions.shapes import pick, shape_of, size_of, spread
from lazymc.errors import Arithmetic, fail


class WithPoles(Distribution):
    """A family whose density can be infinite at an end. `log_density` is -inf there.

    No posterior exists for data on a pole, so observing one is an error. A computed value can
    round to a pole, so the error is put down to rounding.
    """

    def log_likelihood(self, value: Any) -> float:
        total = Distribution.log_likelihood(self, value)
        if total == -math.inf and self.meets_pole(value):
            self.refuse_end(value)
        return total

    def meets_pole(self, value: Any) -> bool:
        """Whether any element of an observation is on a pole."""
        if isinstance(value, list) and not self.batched():  # its rows may differ in length
            met = False
            for item in value:
                met |= self.meets_pole(item)
            return met
        shape = shape_of(value)
        xs, flat = spread(value, shape), self.spread_parameters(shape)
        return any(self.element(flat, i).is_pole(pick(xs, i)) for i in range(size_of(shape)))

    def refuse_end(self, value: Any) -> NoReturn:
        """Name the first element on an end that has no density, whether 0 or infinite."""
        items = np.asarray(value, dtype=object)
        ragged = items.size > 0 and np.ndim(items.flat[0]) > 0
        xs = np.concatenate([np.ravel(row) for row in value]) if ragged else items
        flat = self.spread_parameters(xs.shape)
        position = next(i for i, x in enumerate(xs.flat) if is_open_end(self.element(flat, i), x))
        refuse_at(self, xs, position)


def is_open_end(dist: Distribution, x: float) -> bool:
    """Whether `x` is a finite end of the support that has no density."""
    return math.isfinite(x) and x in (dist.bounds() or ()) and dist.log_density(x) == -math.inf


def refuse_at(dist: Distribution, xs: Any, position: int) -> NoReturn:
    """Report one element of an observation, by its position in the flattened array."""
    where = f" at position {position}" if xs.ndim else ""
    fail(
        f"the observed value{where} is exactly {xs.flat[position]:g}, where the density of "
        f"{type(dist).__name__} is 0 or infinite, depending on its parameters",
        "if such values do occur, give them a point mass, as in "
        "`MixtureOf([DiscreteUniform(0, 0), dist], weights)`. If they were rounded, move them "
        "inside by half the unit of rounding.",
        Arithmetic.ROUNDING,
    )
