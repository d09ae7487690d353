"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari et al. 2017)."""

import math
from contextlib import suppress
from dataclasses import field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lazymc.deferred import dataclass
from lazymc.draws.diagnostics import summarise
from lazymc.inference.predictive.observed import LogLikelihood

Floats = NDArray[np.float64]

HIGHEST_K = 0.7
EVEN = 0.25  # log weights that span less than this have no tail worth smoothing
FEWEST_IN_TAIL = 5  # different weights
ENOUGH = 100  # effective draws, of weights whose tail has too many ties to be fitted
CHUNK = 1 << 18  # numbers
MOST_NAMED = 5


@dataclass(frozen=True)
class Difference:
    """How much better one model predicts than another, in log density, with its standard error."""

    elpd: float
    se: float

    def __repr__(self) -> str:
        return f"elpd difference {self.elpd:.1f} +- {self.se:.1f}"


@dataclass(frozen=True, repr=False, eq=False)
class Loo:
    """How well a model predicts each observation from the others. Subtract two to compare them.

    The arrays have an item for each observation that is not missing, name after name.
    """

    pointwise: Floats  # the log predictive density of each
    p_loo: float  # the effective number of parameters
    names: NDArray[np.object_]  # of each one's `observe`
    positions: NDArray[np.intp]  # of each, among all of that name
    notes: tuple[str, ...]
    terms: Floats = field(repr=False)  # the log likelihood, draws by observations
    efficiency: float = field(repr=False)  # effective draws for each draw
    known_k: Floats = field(repr=False)  # NaN where the weights are so even that it was not needed

    @property
    def elpd(self) -> float:
        """The expected log predictive density of as many new observations."""
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        return error_of_sum(self.pointwise)

    @cached_property
    def pareto_k(self) -> Floats:
        """The shape of the tail of each one's weights. Above 0.7 its estimate is unreliable."""
        shapes = self.known_k.copy()
        for i in np.flatnonzero(np.isnan(shapes)):
            shapes[i] = smoothed(self.terms[:, i], self.efficiency)[1]
        return shapes

    def warning(self) -> str:
        """Which estimates are unreliable, if any."""
        limit = min(1 - 1 / math.log10(max(len(self.terms), 10)), HIGHEST_K)
        if not len(bad := np.flatnonzero(self.known_k > limit)):
            return ""
        worst = bad[np.argsort(-self.known_k[bad], kind="stable")][:MOST_NAMED]
        names = ", ".join(f"{self.names[i]}[{self.positions[i]}]" for i in worst)
        return (
            f"Pareto k is above {limit:.2g} for {len(bad):,} of {len(self.pointwise):,} "
            f"observations, so the estimate is unreliable, and likely too high. Worst: {names}.\n"
            "Each sways the fit a lot, as an outlier does, or a row with a random choice of its "
            "own. Fit without them and predict them, or use a family with longer tails."
        )

    def __sub__(self, other: "Loo") -> Difference:
        if not isinstance(other, Loo):
            return NotImplemented
        if not np.array_equal(self.positions, other.positions):
            raise ValueError(
                "models can be compared only on the same observations, in the same order: these "
                f"have {len(self.pointwise):,} and {len(other.pointwise):,}"
            )
        return Difference(self.elpd - other.elpd, error_of_sum(self.pointwise - other.pointwise))

    def __repr__(self) -> str:
        headline = (
            f"elpd {self.elpd:.1f} +- {self.se:.1f} for {len(self.pointwise):,} observations, "
            f"with {self.p_loo:.1f} effective parameters."
        )
        return "\n\n".join(filter(None, [headline, self.warning(), *self.notes]))


def error_of_sum(terms: Floats) -> float:
    return math.sqrt(len(terms) * terms.var())


def log_mean_exp(logs: Floats) -> Floats:
    """Over the first axis."""
    top = logs.max(axis=0)
    result: Floats = top + np.log(np.exp(logs - top).mean(axis=0))
    return result


def smoothed(terms: Floats, efficiency: float) -> tuple[float, float]:
    """The log predictive density of one observation, and its Pareto k, from its log likelihoods.

    A tail of ties, as from discrete choices, cannot be fitted. Its k is infinite, of either sign.
    """
    from arviz_stats.base import array_stats

    tail = min(int(3 * math.sqrt(len(terms))), len(terms) // 5)
    if len(np.unique(np.partition(terms, tail)[:tail])) >= FEWEST_IN_TAIL:
        with np.errstate(all="ignore"), suppress(ValueError):  # as when its weights underflow
            log_weights, k = array_stats.psislw(terms, r_eff=efficiency)  # which negates them
            if math.isfinite(k) and not np.isnan(log_weights).any():
                return float(log_mean_exp(terms + log_weights)) + math.log(len(terms)), float(k)
    weights = np.exp(terms.min() - terms)
    enough = weights.sum() ** 2 >= ENOUGH * (weights @ weights) or np.ptp(terms) == 0
    return -float(log_mean_exp(-terms)), -math.inf if enough else math.inf


def leave_one_out(log_likelihood: LogLikelihood, notes: list[str]) -> Loo:
    flat = {name: x.reshape(*x.shape[:2], -1) for name, x in log_likelihood.arrays.items()}
    present = {name: np.flatnonzero(~np.isnan(x[0, 0])) for name, x in flat.items()}
    if not any(map(len, present.values())):
        raise ValueError("LOO needs observations: an `observe`, or a `factor` with a name")
    parts = [x if len(present[n]) == x.shape[2] else x[..., present[n]] for n, x in flat.items()]
    by_chain = np.concatenate(parts, axis=2) if len(parts) > 1 else parts[0]
    terms = by_chain.reshape(-1, by_chain.shape[2])
    ess = summarise("the log likelihood", by_chain.sum(axis=2)).ess
    efficiency = min(max(ess / len(terms), 0.01), 1.0) if ess > 0 else 1.0

    pointwise, fitted, shapes = np.full((3, terms.shape[1]), math.nan)
    step = CHUNK // len(terms) + 1
    for start in range(0, len(pointwise), step):
        own = terms[:, start : start + step]
        fitted[start : start + step] = log_mean_exp(own)
        pointwise[start : start + step] = -log_mean_exp(-own)
        for i in start + np.flatnonzero(np.ptp(own, axis=0) > EVEN):
            pointwise[i], shapes[i] = smoothed(terms[:, i], efficiency)
    return Loo(
        pointwise,
        float((fitted - pointwise).sum()),
        np.repeat(np.array(list(present), object), [len(x) for x in present.values()]),
        np.concatenate(list(present.values())),
        tuple(filter(None, [log_likelihood.left_out, *notes])),
        terms,
        efficiency,
        shapes,
    )
