"""Bridge sampling of the evidence, between the rungs of a tuned schedule of temperatures.

The rungs are those of the stepping-stone method (Xie et al. 2011).
"""

import math
import time
from array import array
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.special import expit

from lazymc.compiler.hashing import mix
from lazymc.deferred import dataclass
from lazymc.inference.driver.planned_kernel import structure_of
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.estimators.importance import Estimate
from lazymc.inference.execution.chains import advance
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.progress import Progress
from lazymc.inference.exploration.modes import (
    MOST_FITTED_CHOICES,
    approximate_modes,
    with_mode_jumps,
)
from lazymc.inference.exploration.optimiser import Mode, climb_from
from lazymc.kernels.base import Kernel
from lazymc.kernels.combinators import Cycle
from lazymc.kernels.default import default_for
from lazymc.kernels.moves.mode_jump import Approximation, ModeJump
from lazymc.kernels.tempered import Tempered
from lazymc.kernels.walker import Walker
from lazymc.language.columns import floats

BATCHES = 8  # for each chain
FIRST_STRETCH, LEAST_STRETCH, LONGEST_STRETCH = 4, 16, 4096  # steps
LEAST_ARRIVALS = 32  # states that have come all the way from the prior: one for each batch
SPIKE = 2.0  # the log of the factor by which one is narrower than its ground, on each axis
TUNED = 2.5  # tuning ends with a round whose error is within this factor of the aim


@dataclass
class LogWeightRecorder(Kernel):
    """Tempering that writes down the log weight on every rung after every step."""

    ladder: Tempered
    logws: "array[float]" = floats()

    def step(self, walker: Walker) -> bool:
        accepted = self.ladder.step(walker)
        for i in range(len(self.ladder.rungs) - 1):
            self.logws.append(self.ladder.rungs[i].trace.logw)
        self.logws.append(walker.current.logw)
        return accepted

    def begin(self, walker: Walker) -> None:
        self.ladder.begin(walker)

    @classmethod
    def adapt(cls, copies: Sequence[Self]) -> None:
        Tempered.adapt([each.ladder for each in copies])

    def freeze(self) -> None:
        self.ladder.freeze()


def recorders_of(sampler: Sampler) -> list[LogWeightRecorder]:
    """Each chain's: its kernel, or the last part of it."""
    kernels = [chain.kernel for chain in sampler.chains]
    parts = (kernel.kernels[-1] if isinstance(kernel, Cycle) else kernel for kernel in kernels)
    return [part for part in parts if isinstance(part, LogWeightRecorder)]


def approximations_for(
    engine: Engine, key: int, modes: list[Mode], work: int
) -> list[Approximation]:
    """Fits to the modes, and one for each known mode that is a mere spike within them.

    A chain that starts on a spike may fall off it, and so give a fit to the wider mode below.
    """
    fits = approximate_modes(engine, key, modes, work)
    for i, mode in enumerate(modes):
        optimiser = climb_from(engine, mix(key, ~i), mode.trace, sweeps=1)
        optimum = optimiser.modes()[0].trace
        size = len(optimum.addresses)
        if 0 < size <= MOST_FITTED_CHOICES and any(fit.covers(optimum) for fit in fits):
            widths = np.diag(np.exp(optimiser.log_steps[:size]))
            spike = Approximation.about(optimum.addresses, np.array(optimum.coordinates), widths)
            if (
                spike.log_gain(optimum.coordinates)
                > ModeJump(fits).log_gain(optimum) + SPIKE * size
            ):
                fits.append(spike)
    return fits


class BridgeSampler:
    """The ratios of the integrals on neighbouring rungs, by Bennett's (1976) bridge.

    If `u` is the log ratio of two densities, then for any `c` the ratio of their integrals is
    `exp(c)` times the mean of `expit(u - c)` under the one, over that of `expit(c - u)` under the
    other. It is best with `c` near the answer, and its terms are bounded, so its error can be told.
    """

    def __init__(self, sampler: Sampler, stretch: int) -> None:
        self.sampler, self.stretch = sampler, stretch
        self.gaps = np.diff([rung.beta for rung in recorders_of(sampler)[0].ladder.rungs])
        self.guesses: Any = None
        self.means: list[Any] = []  # for each stretch: 2 sides by chains by pairs of rungs

    def extend(self, stretches: int, deadline: float, progress: Progress) -> bool:
        """Go on to some number of stretches, and say whether there was time."""
        while len(self.means) < stretches:
            count = min(stretches - len(self.means), max(LONGEST_STRETCH // self.stretch, 1))
            self.sampler.begin(thin=FIRST_STRETCH)
            for each in recorders_of(self.sampler):
                each.logws = array("d")
            in_time = self.sampler.run_to(count * self.stretch, deadline, progress)
            if self.sampler.steps >= self.stretch:
                self.take(self.sampler.steps // self.stretch)
            if not in_time:
                return False
        return True

    def take(self, count: int) -> None:
        """Sum up the first stretches that the chains have written down."""
        recorders = recorders_of(self.sampler)
        shape = (len(recorders), count, self.stretch, len(self.gaps) + 1)
        logws = np.reshape([each.logws[: math.prod(shape[1:])] for each in recorders], shape)
        hot, cold = self.gaps * logws[..., :-1], self.gaps * logws[..., 1:]
        if self.guesses is None:
            self.guesses = np.median(np.concatenate([hot, cold]), axis=(0, 1, 2))
        sides = expit([hot - self.guesses, self.guesses - cold])
        self.means.extend(np.moveaxis(np.maximum(sides.mean(axis=3), 1e-300), 2, 0))

    def estimate(self) -> Estimate:
        """The log of the coldest rung's integral over the hottest's, with a batch means error."""
        means = np.array(self.means)
        overall = means.mean(axis=(0, 2), keepdims=True)
        hot, cold = overall[0, :, 0]
        log_ratio = float(np.sum(self.guesses + np.log(hot / cold)))
        if sum(each.ladder.arrivals for each in recorders_of(self.sampler)) < LEAST_ARRIVALS:
            return Estimate(log_ratio, math.inf)
        shares = (means / overall).sum(axis=3)
        effects = shares[:, 0] - shares[:, 1]  # of each stretch of each chain on the answer
        errors = []
        for count in (BATCHES, BATCHES // 4):  # slow drifts show only in the longer batches
            batches = np.array([part.mean(axis=0) for part in np.array_split(effects, count)])
            errors.append(batches.std(ddof=1) / math.sqrt(batches.size))
        # Even equal weights leave room for states too rare to have been seen.
        return Estimate(log_ratio, math.hypot(max(errors), 2 / (effects.size * self.stretch)))


class TemperatureSchedule:
    """Has a sampler's chains temper and jump between modes, and holds the best estimate."""

    def __init__(
        self,
        sampler: Sampler,
        approximations: list[Approximation],
        precision: float,
        progress: Progress,
        tuning_seconds: float,
    ) -> None:
        kernel = default_for([], grammar=structure_of(sampler.engine, sampler.chains)[1])
        for chain in sampler.chains:
            chain.kernel = with_mode_jumps(LogWeightRecorder(Tempered(kernel)), approximations)
            chain.kernel.begin(chain.walker)
        self.tuning_seconds = tuning_seconds  # those that are left
        self.sampler, self.precision, self.progress = sampler, precision, progress
        self.stretch, self.tuned = FIRST_STRETCH, False
        self.best = Estimate(math.nan, math.inf)

    def tune(self, deadline: float, work: float = math.inf) -> None:
        """Adapt in rounds of doubling length, until it is tuned or the time or work is spent."""
        sampler, end = self.sampler, min(deadline, time.monotonic() + self.tuning_seconds)
        while not self.tuned and sum(chain.walker.run.work for chain in sampler.chains) < work:
            self.progress.stage(f"tuning {len(recorders_of(sampler)[0].ladder.rungs)} temperatures")
            bridges = BridgeSampler(sampler, self.stretch)
            if not bridges.extend(BATCHES, end, self.progress):
                break
            self.best = bridges.estimate()
            sampler.adapt()
            sampler.engine.paces.pop(advance, None)  # a step may now take a hundred times as long
            near = self.best.standard_error < TUNED * self.precision
            self.tuned = self.stretch >= (LEAST_STRETCH if near else LONGEST_STRETCH)
            self.stretch *= 1 if self.tuned else 2
        self.tuning_seconds = end - time.monotonic()

    def cross(self, deadline: float) -> Estimate:
        """Stop adapting, and run until the error is small enough."""
        self.sampler.freeze()
        self.progress.stage("stepping from the prior to the posterior")
        # Rungs that have just moved take a while to settle.
        BridgeSampler(self.sampler, self.stretch).extend(1, deadline, self.progress)
        bridges, stretches = BridgeSampler(self.sampler, self.stretch), 2 * BATCHES
        while True:
            in_time = bridges.extend(stretches, deadline, self.progress)
            if len(bridges.means) < BATCHES:
                return Estimate(self.best.log, math.inf)
            self.best = bridges.estimate()
            if self.best.standard_error < self.precision or not in_time:
                return self.best
            growth = min(1.2 * (self.best.standard_error / self.precision) ** 2, 2.0)
            stretches = BATCHES * math.ceil(growth * stretches / BATCHES)
