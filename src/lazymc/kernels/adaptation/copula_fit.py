"""Fits copulas to the states of warm-up, which are few and not independent."""

import functools
import math

import numpy as np
from scipy.special import ndtr, ndtri

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.copula import KNOTS
from lazymc.kernels.adaptation.warmup_draws import Floats, Integers, PooledDraws

LEAST_TO_BEND = 60  # effective points
TAIL_WIDTH = 1.3
LEAST_TO_SPLIT = 12  # points on each side
SEPARATE = 0.8  # the share of the variance between two clusters; halves of a uniform have 0.75
WIDE_GAP = 0.2  # of the range of an axis
MOST_SPLITS = 3  # one within another


@dataclass(frozen=True)
class Points:
    """Points by axes, as values or as coordinates, with the log prior density of each.

    The points are stored axis by axis, which makes sums over them several times faster.
    """

    points: Floats
    log_priors: Floats
    by_value: bool

    @functools.cached_property
    def ordered(self) -> Floats:
        """Each axis, sorted."""
        return np.sort(self.points, axis=0)

    def part(self, chosen: Integers) -> "Points":
        return Points(self.points.T.take(chosen, axis=1).T, self.log_priors[chosen], self.by_value)


@dataclass(frozen=True)
class CopulaFit:
    """A copula. Its `merit` is its mean log density over the prior's, less a penalty."""

    sample: Points
    knots: Floats  # axes by knots
    spacing: float
    triangle: Floats
    log_stretch: float
    effective: float
    merit: float

    @functools.cached_property
    def with_marginals(self) -> "CopulaFit":
        """The same copula with its knots at the quantiles of each axis, if that is better."""
        return fit_marginals(self)

    def packed(self) -> list[float]:
        """As `GaussianCopulas` holds it."""
        count = self.knots.shape[1]
        head = [float(self.sample.by_value), count, self.log_stretch]
        axes = np.column_stack([self.knots, (count - 1) / (self.knots[:, -1] - self.knots[:, 0])])
        lower = self.triangle[np.tri(len(self.triangle), dtype=bool)] / self.spacing
        numbers: list[float] = np.concatenate([head, axes.ravel(), lower]).tolist()
        return numbers


def best_fit(pooled: PooledDraws, entries: Integers) -> CopulaFit | None:
    """A normal for a table of entries, over values or coordinates, whichever fits better."""
    by_axis = entries.T.copy()
    if (key := by_axis.tobytes()) not in pooled.fits:
        tables = (x[by_axis].T for x in (pooled.values, pooled.coordinates, pooled.log_priors))
        pooled.fits[key] = better_reading(*tables)
    fit: CopulaFit | None = pooled.fits[key]
    return fit


def better_reading(values: Floats, z: Floats, log_priors: Floats) -> CopulaFit | None:
    clouds = (
        Points(values, log_priors.sum(axis=1), True),
        Points(z, -0.5 * (z * z + math.log(2 * math.pi)).sum(axis=1), False),
    )
    fits = [fit for sample in clouds if (fit := fit_normal(sample))]
    # Values are the cheaper to replay, so they win a tie.
    return max(fits, key=lambda fit: fit.merit + 0.01 * fit.sample.by_value, default=None)


def squares(table: Floats) -> Floats:
    """The sum of the squares down each column."""
    sums: Floats = np.einsum("ij,ij->j", table, table)
    return sums


def fit_normal(sample: Points) -> CopulaFit | None:
    """A plain normal; or nothing, if some axis does not vary."""
    count = len(sample.points)
    with np.errstate(all="ignore"):
        mean = sample.points.sum(axis=0) / count
        scores = sample.points - mean
        sd = np.sqrt(squares(scores) / count)
        if not (np.isfinite(sd) & (sd > 1e-14 * np.abs(mean)) & (sd > 1e-150)).all():
            return None
    scores /= sd
    jumps = squares(scores[1:] - scores[:-1]) / (count - 1)  # twice (1 - autocorrelation)
    effective = max(len(scores) / float((4 / np.minimum(jumps, 2)).mean() - 1), 2.0)
    return correlate(sample, np.array([mean - sd, mean + sd]).T, 2.0, scores, 0.0, effective)


def fit_marginals(plain: CopulaFit) -> CopulaFit:
    points, effective = plain.sample.points, plain.effective
    if effective < LEAST_TO_BEND:
        return plain
    count = min(KNOTS, 3 + 2 * int(math.log2(effective / LEAST_TO_BEND) + 1))
    grid = np.linspace(-1, 1, count) * -ndtri(max(6 / effective, 0.002))
    knots = plain.sample.ordered[(ndtr(grid) * len(points)).astype(int)].T
    grid = np.linspace(-1, 1, count + 2) * (2 * grid[-1] - grid[-2])
    knots = np.column_stack([beyond(knots[:, :3]), knots, beyond(knots[:, :-4:-1])])
    widths = np.diff(knots, axis=1)
    ratios = widths / widths.mean(axis=1, keepdims=True).clip(min=1e-300)
    if not (ratios > 1e-6).all() or np.log(ratios.min(axis=1)).sum() < -500:
        return plain
    spacing, scores, log_bend = grid[1] - grid[0], np.empty_like(points), 0.0
    for axis, (own, width, logs) in enumerate(zip(knots, widths, np.log(ratios))):
        x = points[:, axis]
        below = (x >= own[1:-1, None]).sum(axis=0, dtype=np.uint8).astype(int)
        scores[:, axis] = grid[below] + (x - own[below]) * (spacing / width)[below]
        log_bend += logs[below].sum() / len(x)
    fit = correlate(plain.sample, knots, spacing, scores, log_bend, effective)
    return fit if fit.merit > plain.merit else plain


def beyond(ends: Floats) -> Floats:
    """One more knot past the three at an end of each axis, where the tail may be growing."""
    last, previous = ends[:, 0] - ends[:, 1], ends[:, 1] - ends[:, 2]
    growth = np.clip(np.abs(last) / (np.abs(previous) + 1e-300), 1.0, 1.5)
    further: Floats = ends[:, 0] + TAIL_WIDTH * growth * last
    return further


def correlate(
    sample: Points, knots: Floats, spacing: float, scores: Floats, log_bend: float, effective: float
) -> CopulaFit:
    """Complete a fit, given the points' scores and mean log Jacobian from its marginals."""
    count, axes = scores.shape
    variances, vectors = np.linalg.eigh(scores.T @ scores / count)
    logs = np.log(variances.clip(min=1e-13))
    # Noise alone spreads the log variances by about axes / effective: take that much back.
    distinct = 1 + np.count_nonzero((scores[1:] != scores[:-1]).any(axis=1))
    trust = max(1 - (axes - 1) / effective / max(logs.var(), 1e-9), 0.0)
    logs = (trust if distinct > 2 * axes + 2 else 0.0) * logs
    logs += min(2 / effective, 0.5)  # too wide does less harm than too narrow
    triangle = np.linalg.cholesky((vectors * np.exp(logs)) @ vectors.T)
    slopes = (knots[:, -1] - knots[:, 0]) / (spacing * (knots.shape[1] - 1))
    log_stretch = float(np.log(slopes).sum() + logs.sum() / 2)
    log_noise = -0.5 * ((variances / np.exp(logs)).sum() + axes * math.log(2 * math.pi))
    charge = (knots.size + trust * axes * (axes - 1) / 2) / effective
    merit = float(log_noise - log_stretch - log_bend - sample.log_priors.mean() - charge)
    return CopulaFit(sample, knots, spacing, triangle, log_stretch, effective, merit)


def clusters(plain: CopulaFit, depth: int = 0) -> list[CopulaFit]:
    """Fits to the clusters of some points, which are split for as long as that fits better."""
    whole, sample = plain.with_marginals, plain.sample
    sides = halves(sample) if depth < MOST_SPLITS else []
    parts = [fit for side in sides if (fit := fit_normal(sample.part(side)))]
    if len(parts) < 2:
        return [whole]
    fits = [fit for part in parts for fit in clusters(part, depth + 1)]
    shares = np.array([len(fit.sample.points) for fit in fits]) / len(sample.points)
    merit = shares @ (np.log(shares) + [fit.merit for fit in fits])
    return fits if merit > whole.merit else [whole]


def halves(sample: Points) -> list[Integers]:
    """The points on each side of the clearest gap along an axis (Otsu 1979), if there is one."""
    points, count = sample.points, len(sample.points)
    if count < 2 * LEAST_TO_SPLIT:
        return []
    ordered = sample.ordered
    sums = np.cumsum((ordered - ordered.mean(axis=0)) / ordered.std(axis=0), axis=0)[:-1]
    left = np.arange(1, count)[:, None]
    # No one cut explains most of the variance of three clusters in a row, but their gaps show.
    gaps = np.diff(ordered, axis=0) / (ordered[-1] - ordered[0])
    between = sums**2 / (left * (count - left)) + (gaps > WIDE_GAP)
    between = between[LEAST_TO_SPLIT - 1 : count - LEAST_TO_SPLIT]
    cut, axis = np.unravel_index(between.argmax(), between.shape)
    if between[cut, axis] < SEPARATE:
        return []
    low = points[:, axis] <= ordered[cut + LEAST_TO_SPLIT - 1, axis]
    return [] if low.all() else [np.flatnonzero(low), np.flatnonzero(~low)]
