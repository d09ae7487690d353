"""The independence proposal for the coordinates of the parameters."""

import math
from dataclasses import field

import numpy as np

from lazymc.deferred import dataclass
from lazymc.distributions.tails import LOG_SQRT_2PI
from lazymc.kernels.adaptation.gaussian_mixture import GaussianMixture, fit, pick
from lazymc.kernels.adaptation.warmup_draws import Floats
from lazymc.language.rng import Rng

# Draws from a wider fit and from the prior keep the weights bounded (Hesterberg 1995).
WIDE_SHARE, WIDENING, PRIOR_SHARE = 0.1, 2.0, 0.02
MOST_COMPONENTS, POINTS_EACH = 4, 20  # effective points, for each dimension and one more
LEAST_SD = 1e-6


@dataclass
class Proposal:
    """A mixture of normals. With no components, it is the prior."""

    close: GaussianMixture = field(default_factory=GaussianMixture)
    wide: GaussianMixture = field(default_factory=GaussianMixture)

    @staticmethod
    def fitted(points: Floats, ess: float) -> "Proposal":
        """To some points of equal weight, that are worth so many independent ones."""
        d, centre = points.shape[1], points.mean(axis=0)
        if d == 0:
            return Proposal()
        most = int(min(max(ess / (POINTS_EACH * (d + 1)), 1), MOST_COMPONENTS))
        least = np.maximum(points.std(axis=0) / math.sqrt(ess), LEAST_SD)
        wide = centre + WIDENING * (points - centre)
        return Proposal(fit(points, most, least)[0], fit(wide, 1, least)[0])

    def draw(self, point: list[float], rng: Rng) -> None:
        share = rng.uniform()
        if share < PRIOR_SHARE or not self.close.weights:
            for i in range(len(point)):
                point[i] = rng.normal()
        else:
            mixture = self.wide if share < PRIOR_SHARE + WIDE_SHARE else self.close
            mixture.step(pick(mixture.weights, 1.0, rng), point, 1.0, 0.0, rng)

    def walk(self, point: list[float], size: float, rng: Rng) -> None:
        """A symmetric step, of the shape of the whole fit."""
        if self.wide.weights:
            self.wide.step(0, point, size / WIDENING, 1.0, rng)

    def log_weight(self, point: list[float]) -> float:
        """The log of the prior density over this one."""
        if not self.close.weights:
            return 0.0
        fitted = (1 - PRIOR_SHARE - WIDE_SHARE) * self.close.density(point)
        fitted += WIDE_SHARE * self.wide.density(point)
        prior = log_prior(point)
        return prior - math.log(fitted + PRIOR_SHARE * math.exp(prior) + 1e-300)


def log_prior(point: list[float]) -> float:
    total = 0.0
    for z in point:
        total -= 0.5 * z * z + LOG_SQRT_2PI
    return total
