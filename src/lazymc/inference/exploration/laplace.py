"""Newton's method, and then draws proposed by the Laplace approximation, for a few smooth choices.

Random walks take many rounds of warm-up to get along a thin ridge and to learn its shape. These
draws show the kernel that shape at once. They decide only where warm-up goes on from, and what the
kernel tries first.
"""

import copy
import math
import time
from array import array
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.kernels.adaptation.warmup_draws import WarmupDraws
from lazymc.kernels.walker import Walker
from lazymc.language.columns import floats
from lazymc.language.trace import Trace

MOST_STEPS = 40  # of Newton's method
SPACING = 0.1  # of the differences, in standard deviations of the fit so far
LEAST_CURVATURE = 1e-4  # so that one step stretches an axis at most 100 times
LENGTHS = np.array([1 / 64, 1 / 16, 1 / 4, 1 / 2, 1, 2, 4])  # that are tried, of Newton's step
DRAWS_PER_AXIS, WIDENING = 24, 1.1
# So many standard deviations out, the fall in log density is to be right within this factor.
FAR, MOST_MISFIT = 5.0, 2.0

Floats = Any


@dataclass
class Scoring:
    """Points, end to end, and their log densities. A point has a value or a coordinate for each
    choice of the walker's state. With `log_proposals` they are proposed to the walker in turn.
    """

    walker: Walker
    by_value: list[bool]
    points: "array[float]"
    log_proposals: "array[float]" = floats()
    log_densities: "array[float]" = floats()
    log_excess: float = -math.inf  # of the present state's density over its proposal's
    draws: WarmupDraws = field(default_factory=WarmupDraws)


def score_next(work: Scoring) -> bool:
    """Run the model on the next point, and say whether that was the last."""
    walker, size, done = work.walker, len(work.by_value), len(work.log_densities)
    held = walker.hold_values()
    for i in range(size):
        held[i], walker.run.by_value[i] = work.points[done * size + i], work.by_value[i]
    work.log_densities.append(log_density(walker, work.by_value))
    if len(work.log_proposals) > 0:
        log_excess = work.log_densities[done] - work.log_proposals[done]
        if walker.decide(log_excess - work.log_excess):
            work.log_excess = log_excess
        work.draws.note(walker)
    return (done + 1) * size == len(work.points)


def log_density(walker: Walker, by_value: list[bool]) -> float:
    """That of the held numbers, which is -inf if the run makes other choices."""
    try:
        alive = walker.evaluate()
    except Exception:  # as in a climb, a model may break where no chain would go
        return -math.inf
    old, new = walker.current, walker.proposed
    if not (alive and new.addresses == old.addresses and new.kinds == old.kinds):
        return -math.inf
    total = new.logw
    for i in range(len(by_value)):
        total += new.log_priors[i] if by_value[i] else -0.5 * new.coordinates[i] ** 2
    return total


class Laplace:
    """Of the modes nearest to some states, whose choices are continuous and the same for all.

    A choice that may have either sign goes by its value, in which a regression is quadratic. Any
    other goes by its coordinate, which has no bounds.
    """

    def __init__(self, engine: Engine, key: int, states: Sequence[Trace]) -> None:
        """The states must have their coordinates."""
        self.engine, self.rng = engine, np.random.default_rng(key)
        self.walker, size = engine.walker(key), len(states[0].values)
        self.walker.run.follow(copy.deepcopy(states[0]))
        self.by_value = np.ones(size, bool)
        self.by_value = np.isfinite(self.at(states[0].values * (1 - 2 * np.eye(size))))
        self.centres = np.array([np.where(self.by_value, x.values, x.coordinates) for x in states])
        widths = 1e-2 * np.where(self.by_value, np.abs(self.centres) + 1e-6, 1.0)
        self.roots = widths[:, None] * np.eye(size)  # of the covariances, with an axis in each row

    def scored(self, points: Floats, log_proposals: Floats = ()) -> Scoring:
        numbers = array("d", points.tobytes())
        work = Scoring(self.walker, self.by_value.tolist(), numbers, array("d", log_proposals))
        self.engine.prepare_brief(score_next, work)
        while not self.engine.batch(score_next, work, len(numbers)):
            pass
        self.engine.excuse(score_next)
        return work

    def at(self, points: Floats) -> Floats:
        """The log densities of points, which lie along the last axis."""
        return np.reshape(self.scored(points).log_densities, points.shape[:-1])

    def find_modes(self, end: float) -> bool:
        """Say whether every state reaches one, before `time.monotonic` is at the `end`."""
        going = np.arange(len(self.centres))
        for _ in range(MOST_STEPS):
            done, hopeful = self.step(going)
            if done.all() or not (done | hopeful).all() or time.monotonic() > end:
                return bool(done.all())
            going = going[~done]
        return False

    def is_accurate(self) -> bool:
        """Whether the density falls as the fits say, far out on both sides of each choice."""
        covariances = self.roots.mT @ self.roots
        shifts = FAR * covariances / np.linalg.norm(self.roots, axis=1)[..., None]
        offsets = np.concatenate([0 * shifts[:, :1], shifts, -shifts], axis=1)
        heights = self.at(self.centres[:, None] + offsets)
        falls = (heights[:, :1] - heights[:, 1:]) / (FAR**2 / 2)
        return bool(np.all((falls > 1 / MOST_MISFIT) & (falls < MOST_MISFIT)))

    @np.errstate(all="ignore")
    def step(self, going: Floats) -> tuple[Floats, Floats]:
        """One for each of some states. Says which are at a mode, and which may yet get to one."""
        centres, roots = self.centres[going], self.roots[going]
        here, slopes, precisions = self.derivatives(centres, roots)
        smooth = np.isfinite(precisions).all(axis=(1, 2))
        slopes[~smooth], precisions[~smooth] = 0.0, np.eye(len(self.by_value))
        curvatures, axes = np.linalg.eigh(precisions)
        whitening = axes.mT / np.sqrt(np.maximum(np.abs(curvatures), LEAST_CURVATURE))[..., None]
        roots, slopes = whitening @ roots, (whitening @ slopes[..., None]).mT
        shifts = slopes @ roots
        # A coordinate moves by at most 1, as further out the model may be slow, or overflow.
        shifts /= np.abs(shifts * ~self.by_value).max(axis=2, keepdims=True).clip(min=1.0)
        points = centres[:, None] + LENGTHS[:, None] * shifts
        heights = self.at(points)
        higher, best = heights.max(axis=1) > here, heights.argmax(axis=1)
        self.centres[going[higher]] = points[higher, best[higher]]
        self.roots[going] = roots
        fitted = (np.abs(np.log(np.abs(curvatures))) < 1).all(axis=1)
        peaked = (curvatures > 0).all(axis=1) & (np.sum(slopes**2, axis=(1, 2)) < 1)
        return smooth & fitted & peaked, smooth & (higher | ~fitted)

    def derivatives(self, centres: Floats, roots: Floats) -> tuple[Floats, Floats, Floats]:
        """The log density, its slopes along the axes of each root, and minus its curvatures."""
        size = len(self.by_value)
        unit, (i, j) = np.eye(size), np.triu_indices(size, 1)
        offsets = SPACING * np.vstack([np.zeros(size), unit, -unit, unit[i] + unit[j]])
        heights = self.at(centres[:, None] + offsets @ roots)
        _, up, down, both = np.split(heights - heights[:, :1], [1, 1 + size, 1 + 2 * size], axis=1)
        precisions = -(up + down)[:, None] * unit
        precisions[:, i, j] = precisions[:, j, i] = up[:, i] + up[:, j] - both
        return heights[:, 0], (up - down) / (2 * SPACING), precisions / SPACING**2

    def draws_at(self, mode: int) -> tuple[WarmupDraws, Trace]:
        """States by independence Metropolis-Hastings, and the last of them."""
        size, walker = len(self.by_value), self.walker
        noise = self.rng.normal(size=(DRAWS_PER_AXIS * size, size))
        noise[0], walker.run.locating = 0.0, True
        points = self.centres[mode] + WIDENING * noise @ self.roots[mode]
        draws = self.scored(points, -0.5 * np.sum(noise**2, axis=1)).draws
        return draws, copy.deepcopy(walker.current)
