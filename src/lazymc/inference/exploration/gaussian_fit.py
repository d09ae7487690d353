"""Fits a normal distribution to the posterior around a state, which brackets the mass there.

For any density q, the log mass is at least the mean of log(p / q) under q, and at most its mean
under the posterior. Importance sampling tightens the first. The gap shows how poor the fit is.
"""

import math
import time
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.single_runs import place
from lazymc.inference.exploration.optimiser import ENDLESS, NEAR, MultiStart, keeps_pins
from lazymc.kernels.adaptation.step_size import robbins_monro
from lazymc.kernels.moves.mode_jump import LOG_SQRT_2PI, Approximation, trace_at
from lazymc.kernels.walker import Walker
from lazymc.language.columns import floats
from lazymc.language.trace import DISCRETE, Trace

MOST_DENSE = 200  # axes: with more, a fit leaves their correlations out
FIRST_SWEEPS, POINTS_PER_SWEEP = 32, 8  # of a first round, and independent draws for each
STRIDE, ACCEPTED_SHARE = 2.4, 0.44  # of Metropolis on one normal variable
NODE = math.sqrt(3)  # of three-point Gauss-Hermite quadrature
NEWTON_STEPS = 20  # the most in a round
NEWTON_RUNS, MOST_HESSIAN_WORK = 3000, 30_000_000  # a dearer Hessian is found once, or never
LEAST_CURVATURE = 1e-3  # so that one Newton step stretches an axis at most 30 times
LEAST_SD = 0.05  # of draws that hardly moved, beside that of the fit before
NEGLIGIBLE = math.log(1e-3)  # as a share of the posterior
TIGHT = 1.0  # a gap between the bounds on the log mass
CHUNK = 1 << 20  # numbers in one batch of points
HEAVY_TAILED = 20  # axes: with more, the logistic's misfit would add up

Floats = Any


class Late(Exception):
    """The time for a search is up."""


@dataclass(frozen=True)
class Gaussian:
    centre: Floats
    root: Floats  # lower triangular, of the covariance; or the standard deviations alone

    def colour(self, noise: Floats) -> Floats:
        """Points from standard normal ones, one to a row."""
        return self.centre + (noise @ self.root.T if self.root.ndim == 2 else noise * self.root)

    def whiten(self, points: Floats) -> Floats:
        if self.root.ndim == 1:
            return (points - self.centre) / self.root
        from scipy.linalg import solve_triangular  # slow to import, and seldom needed

        return solve_triangular(self.root, (points - self.centre).T, lower=True).T

    def log_density(self, points: Floats) -> Floats:
        diagonal = self.root if self.root.ndim == 1 else np.diag(self.root)
        return log_standard(self.whiten(points)) - np.log(diagonal).sum()

    def composed(self, shift: Floats, root: Floats) -> "Gaussian":
        """The one that has a mean and any root of a covariance where this one is standard."""
        if root.ndim == 1:
            return Gaussian(self.colour(shift), self.root * root)
        return Gaussian(self.colour(shift), triangular(self.root @ root))

    def matched_along(self, axes: Floats, points: Floats) -> "Gaussian":
        """The one with the means and variances of some points, on the axes that are marked."""
        white = self.whiten(points)
        sds = np.maximum(white.std(axis=0), LEAST_SD)
        return self.composed(white.mean(axis=0) * axes, np.where(axes, sds, 1.0))

    def matched(self, points: Floats) -> "Gaussian":
        """The one with the moments of some points. Few of them change its correlations little."""
        (count, size), white = points.shape, self.whiten(points)
        if self.root.ndim == 1:
            return self.matched_along(np.ones(size, bool), points)
        share, sds = size**2 / (size**2 + count / 4), np.maximum(white.std(axis=0), LEAST_SD)
        rows = (white - white.mean(axis=0)) * math.sqrt((1 - share) / count)
        return self.composed(white.mean(axis=0), np.hstack([rows.T, np.diag(sds) * share**0.5]))


def log_standard(points: Floats) -> Floats:
    return -0.5 * np.sum(points**2, axis=-1) - LOG_SQRT_2PI * points.shape[-1]


def triangular(root: Floats) -> Floats:
    """The lower triangular root of the covariance that has another root."""
    upper: Any = np.linalg.qr(root.T, mode="r")
    return upper.T * np.sign(np.diag(upper))


@dataclass
class Region:
    """The runs that have the addresses of a walker's state, and some of its values.

    A step weighs the next of some `points`; or, if there are `log_steps`, is a Metropolis move
    along the next axis of a fit, which adds a point at the end of each sweep.
    """

    walker: Walker
    pins: dict[int, float]
    wanted: int = 0  # log weights
    position: int = 0
    points: "array[float]" = floats()  # their coordinates, end to end
    logws: "array[float]" = floats()
    axes: "array[float]" = floats()  # end to end; or none, for those of the coordinates
    log_steps: "array[float]" = floats()

    def run(self, engine: Engine, wanted: int, end: float) -> Floats:
        self.wanted, self.logws, finished = wanted, array("d"), False
        while not finished:
            if time.monotonic() > end:
                raise Late
            finished = engine.batch(explore, self, ENDLESS)
        engine.excuse(explore)
        return np.array(self.logws)

    def weights_at(self, engine: Engine, points: Floats, end: float) -> Floats:
        """The log weights of some points, one to a row."""
        self.points, self.log_steps = array("d", points.tobytes()), array("d")
        return self.run(engine, len(points), end)


def explore(region: Region) -> bool:
    """Take a step, and say whether it was the last."""
    walker, i = region.walker, region.position
    held = walker.hold_coordinates()
    size = len(held)
    if len(region.log_steps) == 0:
        for j in range(size):
            held[j] = region.points[len(region.logws) * size + j]
        region.logws.append(weigh(region))
        return len(region.logws) == region.wanted
    length, log_ratio = math.exp(region.log_steps[i]) * walker.rng.normal(), 0.0
    dense = len(region.axes) > 0
    for j in range(i, size if dense else i + 1):
        z = held[j]
        held[j] += length * region.axes[i * size + j] if dense else length
        log_ratio += 0.5 * (z * z - held[j] * held[j])
    accepted = walker.decide(weigh(region) - walker.current.logw + log_ratio)
    gain = 1 / math.sqrt(1 + len(region.logws))
    surplus = float(accepted) - ACCEPTED_SHARE
    region.log_steps[i] = robbins_monro(region.log_steps[i], gain, surplus, NEAR)
    region.position = (i + 1) % size
    if region.position == 0:
        region.points.extend(walker.current.coordinates)
        region.logws.append(walker.current.logw)
    return len(region.logws) == region.wanted


def weigh(region: Region) -> float:
    """The log weight at the held coordinates, which is -inf outside the region."""
    walker = region.walker
    for z, old in zip(walker.run.held, walker.current.coordinates):
        if not abs(z) < max(NEAR, abs(old)) + NEAR:
            return -math.inf
    try:
        alive = walker.evaluate()
    except Exception:  # as in a climb, a model may break where no chain would go
        return -math.inf
    inside = alive and walker.proposed.addresses == walker.current.addresses
    return (
        walker.proposed.logw if inside and keeps_pins(walker.proposed, region.pins) else -math.inf
    )


class Newton(ABC):
    """Newton's method, on differences so wide that they average the density over the fit so far."""

    gaussian: Gaussian
    fixed: Floats  # marks the axes that it leaves alone
    rough: Floats  # those axes, and any that have a wall near the centre

    @abstractmethod
    def log_densities(self, points: Floats) -> Floats:
        """Of some points, one to a row."""

    @np.errstate(invalid="ignore")
    def newton_step(self, correlating: bool) -> bool:
        """Take one, and say whether it changed the fit much. It leaves out axes that meet walls."""
        gaussian, size = self.gaussian, len(self.gaussian.centre)
        axes = np.flatnonzero(~self.fixed)
        here, up, down, mixed = self.differences(axes, correlating)
        open_ = np.isfinite(up + down)
        self.rough = ~np.isin(range(size), axes[open_])
        if not open_.any():
            return False
        axes, up, down = axes[open_], up[open_], down[open_]
        slope, curvature, shift = (up - down) / (2 * NODE), -(up + down) / NODE**2, np.zeros(size)
        if correlating:
            precision = np.diag(curvature) - mixed[np.ix_(open_, open_)] / (2 * NODE**2)
            # No axis is to be longer than the prior's, whatever the weight's curvature seems to be.
            prior = gaussian.root[:, axes].T @ gaussian.root[:, axes]
            values, vectors = np.linalg.eigh(precision - prior)
            values, vectors = np.linalg.eigh((vectors * np.abs(values)) @ vectors.T + prior)
            values = np.maximum(values, LEAST_CURVATURE)
            root: Floats = np.eye(size)
            root[np.ix_(axes, axes)] = vectors / np.sqrt(values)
            shift[axes] = (vectors / values) @ (vectors.T @ slope)
        else:
            lengths = np.linalg.norm(np.atleast_2d(gaussian.root), axis=0)[axes]
            values = np.maximum(np.abs(curvature), np.maximum(lengths**2, LEAST_CURVATURE))
            root = np.ones(size)
            root[axes], shift[axes] = values**-0.5, slope / values
        shifts = np.outer([*0.5 ** np.arange(8), 0], shift)
        heights = self.log_densities(gaussian.colour(shifts))
        best = int(
            np.argmax(heights >= heights.max() - 1 - size / 20)
        )  # the mean is below the mode
        self.gaussian = gaussian.composed(shifts[best], root)
        return bool(np.abs(np.log(values)).max() > 0.5 or heights[best] > here + 1)

    def differences(self, axes: Floats, correlating: bool) -> tuple[float, Floats, Floats, Floats]:
        """The log density at the centre, and its changes up and down each of some axes.

        If `correlating`, the last item has the mixed difference of each pair; or 0 at a wall.
        """
        count, half = len(axes), NODE / math.sqrt(2)
        i, j = np.nonzero(np.tri(count * correlating, k=-1))
        # Each point is a step along two axes. All are weighed at once, to spare batches.
        first, second = (np.concatenate([[0], axes, axes, *[axes[x]] * 4]) for x in (i, j))
        lengths = np.repeat(
            [
                (0, 0),
                (NODE, 0),
                (-NODE, 0),
                (half, half),
                (-half, -half),
                (half, -half),
                (-half, half),
            ],
            [1, count, count, *[len(i)] * 4],
            axis=0,
        )
        found, size = [], len(self.gaussian.centre)
        for some in chunks(len(first), size):
            noise, rows = np.zeros((len(some), size)), np.arange(len(some))
            noise[rows, second[some]] = lengths[some, 1]
            noise[rows, first[some]] = lengths[some, 0]
            found.append(self.log_densities(self.gaussian.colour(noise)))
        heights = np.concatenate(found)
        up, down = heights[1 : 1 + 2 * count].reshape(2, count) - heights[0]
        sums = heights[1 + 2 * count :].reshape(2, 2, len(i)).sum(axis=1)
        mixed = np.zeros((count * correlating,) * 2)
        mixed[i, j] = mixed[j, i] = np.where(np.isfinite(sums).all(axis=0), sums[0] - sums[1], 0.0)
        return heights[0], up, down, mixed


class Fit(Newton):
    """Of the region in which a climb has ended. Each round of `refine` is twice the last."""

    def __init__(self, engine: Engine, climb: MultiStart, pins: dict[int, float], end: float):
        """Its methods raise `Late` once `time.monotonic` is past the `end`."""
        walker = climb.search.walker
        trace, size = walker.current, len(walker.current.addresses)
        self.engine, self.end, self.region = engine, end, Region(walker, pins)
        self.rng, self.rounds = np.random.default_rng(walker.rng.key()), 0
        self.addresses, self.discrete = list(trace.addresses), np.array(trace.kinds) == DISCRETE
        self.fixed = self.rough = self.discrete
        self.points, self.logws = np.array([trace.coordinates]), np.array([trace.logw])
        widths = np.exp(climb.log_steps[:size])
        self.gaussian = Gaussian(self.points[0], np.diag(widths) if size <= MOST_DENSE else widths)
        self.lower, self.upper = -math.inf, math.inf  # bounds on the log mass
        self.rising = True  # whether the last round still found higher ground

    @property
    def loose(self) -> bool:
        return self.upper > self.lower + TIGHT

    def may_rival(self, level: float) -> bool:
        """Whether its mass may be noticeable beside some log mass. A poor fit gets more room."""
        return self.rising or 2 * self.upper - self.lower > level + NEGLIGIBLE

    def state(self, number: int = 0) -> Trace:
        """One of the draws, counting back from the last in long strides."""
        i = -1 - number * (len(self.points) // 8) % len(self.points)
        return trace_at(self.addresses, self.points[i].tolist(), float(self.logws[i]))

    def approximation(self, addresses: Sequence[int], widening: float = 1.0) -> Approximation:
        """The marginal on some of its addresses, as a proposal."""
        axes = np.flatnonzero(np.isin(self.addresses, addresses))
        centre, root = self.gaussian.centre[axes], self.gaussian.root[axes] * widening
        normal = ~self.rough[axes] & (len(axes) > HEAVY_TAILED)
        root = root if root.ndim == 1 else triangular(root)
        return Approximation.about([self.addresses[i] for i in axes], centre, root, normal)

    def has(self, trace: Trace) -> bool:
        """Whether a state is in the region."""
        return trace.addresses == self.addresses and keeps_pins(trace, self.region.pins)

    def covers(self, trace: Trace) -> bool:
        """Whether a state would pass for one of the draws."""
        if not self.has(trace):
            return False
        white = self.gaussian.whiten(np.vstack([self.points, trace.coordinates]))
        distances = np.linalg.norm(white[:, ~self.discrete], axis=1)
        return bool(distances[-1] < distances[:-1].max() + NEAR)

    def refine(self) -> None:
        """Fit by curvature and by moments, keep the better, and bracket the mass with it."""
        sweeps, size, before = FIRST_SWEEPS << self.rounds, len(self.addresses), self.typical()
        self.rounds += 1
        if not size:
            self.lower, self.upper, self.rising = before, before, False
            return
        fits = [self.gaussian]
        if self.rising or self.loose:
            self.follow_curvature()
        self.sweep(sweeps)
        early, late = np.array_split(self.points, 2)
        makers: list[Callable[[Floats], Gaussian]] = [
            lambda points: fits[0],
            partial(self.gaussian.matched_along, self.rough),
            self.gaussian.matched,
        ]
        scores = [make(early).log_density(late).mean() for make in makers]
        self.gaussian = makers[int(np.argmax(scores))](self.points)
        ratios = []
        for count in chunks(POINTS_PER_SWEEP * sweeps, size):
            points = self.gaussian.colour(self.rng.normal(size=(len(count), size)))
            ratios.append(self.log_densities(points) - self.gaussian.log_density(points))
        self.lower = float(logsumexp(np.concatenate(ratios))) - math.log(POINTS_PER_SWEEP * sweeps)
        self.upper = max(self.typical() - float(max(scores)), self.lower)
        self.rising = self.typical() > before + 3 + 2 * math.sqrt(size)

    def typical(self) -> float:
        """The mean log density of the later draws."""
        return float(np.mean((self.logws + log_standard(self.points))[len(self.logws) // 2 :]))

    def log_densities(self, points: Floats) -> Floats:
        return self.region.weights_at(self.engine, points, self.end) + log_standard(points)

    def sweep(self, sweeps: int) -> None:
        """Replace the draws."""
        region, root = self.region, self.gaussian.root
        widths = np.ones(len(root)) if root.ndim == 2 else root
        region.axes = array("d", root.T.tobytes() if root.ndim == 2 else b"")
        region.points, region.log_steps = array("d"), array("d", np.log(STRIDE * widths))
        self.logws = region.run(self.engine, sweeps, self.end)
        self.points = np.reshape(region.points, (sweeps, -1))

    def follow_curvature(self) -> None:
        """Find the length of a ridge, which steps along the coordinates would never show."""
        walker, size = self.region.walker, int(np.sum(~self.discrete))
        work = 2 * size**2 * (len(self.addresses) + walker.current.passed)
        dense = self.gaussian.root.ndim == 2 and work < MOST_HESSIAN_WORK
        for _ in range(NEWTON_STEPS if size else 0):
            if not self.newton_step(dense and 2 * size**2 < NEWTON_RUNS):
                break
        if dense and 2 * size**2 >= NEWTON_RUNS:
            self.newton_step(True)
        centre = self.gaussian.centre
        if self.log_densities(centre[None])[0] > self.typical() + len(centre) + NEAR:
            place(self.engine, walker, trace_at(self.addresses, centre.tolist()))


def chunks(count: int, size: int) -> Iterator[Floats]:
    """The numbers of some points with `size` coordinates, a batch at a time."""
    length = max(CHUNK // size, 1)
    return (np.arange(start, min(start + length, count)) for start in range(0, count, length))
