"""Independent passes through the stages of a pilot. Their scatter gives the evidence its error."""

import copy
import math
from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp, stdtrit

from lazymc.inference.estimators.importance import Estimate
from lazymc.inference.estimators.particles import MOST_CHOICES, Particles
from lazymc.inference.estimators.pilots import Pilot
from lazymc.inference.estimators.runner import Runner
from lazymc.inference.estimators.smc import Passes, Stage
from lazymc.language.trace import Trace

GROUPS = 8  # of passes, which can run at once
AMPLE_PASSES, TAIL = (
    32,
    0.9995,
)  # fewer have their error widened, as Student's t is at this quantile
FEWEST_PARTICLES = 100
PASS_VARIANCE = 0.1  # of the log evidence, if each stage's particles were independent
WIDEST_SCATTER = 0.5  # of the passes' log evidences; beyond twice that, their mean has a heavy tail
MOST_GROWTH = 8
CONDITIONAL_GAIN = 1.0  # in log evidence, beyond the scatter: more shows that runs are being lost


class Replicates:
    """Passes in some groups. Each of the first `ends` of a group leaves `kept` particles."""

    def __init__(
        self,
        runner: Runner,
        stages: list[Stage],
        ends: int = 0,
        kept: int = 0,
        groups: int = GROUPS,
    ) -> None:
        self.runner, self.stages = runner, stages
        self.groups = [
            Passes(runner.walker(), copy.deepcopy(stages), ends_wanted=ends, kept=kept)
            for _ in range(groups)
        ]

    def take(self, each: int, deadline: float) -> bool:
        """Go on to so many passes in each group, and say whether there was time."""
        for passes in self.groups:
            passes.wanted = each
        self.runner.progress.stage(f"{each * len(self.groups)} passes of particles")
        return self.runner.finish(self.groups, deadline)

    def table(self, name: str) -> np.ndarray:
        return np.concatenate([table_of(passes, name) for passes in self.groups])

    @property
    def logs(self) -> Any:
        """The log evidence of each pass. There are none if a sum has missed a path."""
        missed = any(passes.walker.run.sweep.refused for passes in self.groups)
        return self.table("log_means")[: 0 if missed else None].sum(axis=1)

    @property
    def scatter(self) -> float:
        logs = self.logs
        return float(logs.std()) if len(logs) > 1 and np.isfinite(logs).all() else math.inf

    @property
    def is_sound(self) -> bool:
        """Whether the passes agree well enough for their scatter to give an error."""
        return self.scatter <= 2 * WIDEST_SCATTER

    def variances(self) -> Any:
        """What each stage would add to the variance of a pass, were its particles independent."""
        means, spreads = self.table("log_means"), self.table("spreads")
        reached = np.isfinite(means)
        squares = logsumexp(np.where(reached, spreads, 0.0), axis=0, b=reached / len(means))
        return np.expm1(np.maximum(squares, 0.0)) / [stage.size for stage in self.stages]

    def estimate(self) -> Estimate:
        logs = self.logs
        if not np.isfinite(logs).any():
            return Estimate(math.nan, math.inf)
        count, log_mean = len(logs), float(logsumexp(logs)) - math.log(len(logs))
        if not self.is_sound:
            return Estimate(log_mean, math.inf)
        variance = max(np.exp(logs - log_mean).var(ddof=1), self.variances().sum())
        doubt = max(stdtrit(count - 1, TAIL) / stdtrit(AMPLE_PASSES - 1, TAIL), 1.0)
        # Even equal passes leave room for events too rare to have been seen.
        unseen = 2 / (count * min(stage.size for stage in self.stages))
        return Estimate(log_mean, math.hypot(doubt * math.sqrt(variance / count), unseen))

    def pool(self, least: int, precision: float, deadline: float) -> Estimate:
        """Make at least so many passes, and more until their mean is precise enough."""
        each = max(least // len(self.groups), self.groups[0].wanted)
        while self.take(each, deadline):
            error = self.estimate().standard_error
            if not precision <= error < math.inf:
                break
            each = math.ceil(each * min(1.1 * (error / precision) ** 2, 1.5))
        return self.estimate()

    def lose(self, references: Sequence[Trace], deadline: float) -> bool:
        """Whether a pass with one of some runs among its particles finds far more evidence."""
        conditional = Replicates(self.runner, self.stages, groups=len(references))
        for passes, reference in zip(conditional.groups, references):
            passes.reference.add(reference, 0.0)
        conditional.take(1, deadline)
        most = conditional.logs.max(initial=-math.inf)
        return bool(most > self.logs.mean() + CONDITIONAL_GAIN + 4 * self.scatter)

    def ends(self, part: int, parts: int) -> Particles:
        """The particles that some of the groups left, each weighed by the evidence of its pass."""
        pieces = []
        for passes in self.groups[part::parts]:
            logs = table_of(passes, "log_means").sum(axis=1)
            gains = np.repeat(logs[np.isfinite(logs)], passes.kept)[: len(passes.ends.ends)]
            pieces.append(replace(passes.ends, gains=array("d", gains.tobytes())))
        return Particles.joined(pieces)


def table_of(passes: Passes, name: str) -> np.ndarray:
    """The `log_means` or the `spreads` of the passes that have ended, as passes by stages."""
    width = len(passes.stages)
    return np.array(getattr(passes, name))[: passes.count() * width].reshape(-1, width)


def sized(pilot: Pilot) -> list[Stage]:
    """The pilot's stages, with the sizes that give a pass its variance for the least total."""
    deviations = np.sqrt(np.expm1(pilot.spreads))
    shares = np.maximum(deviations, np.median(deviations))  # too few would thin out the ancestors
    sizes = np.maximum(shares * deviations.sum() / PASS_VARIANCE, FEWEST_PARTICLES)
    return [replace(stage, size=math.ceil(size)) for stage, size in zip(pilot.stages, sizes)]


def grown(stages: list[Stage], growth: float) -> list[Stage]:
    """Stages with more particles. Where those come in chains, these are both more and longer."""
    return [
        replace(
            stage,
            size=math.ceil(growth * stage.size),
            length=stage.length if stage.length == 1 else math.ceil(stage.length * growth**0.5),
        )
        for stage in stages
    ]


def fit_in_memory(pilot: Pilot, stages: list[Stage]) -> bool:
    """Whether the particles that each stage leaves alive would."""
    length = 1 + len(pilot.particles.kinds) / len(pilot.particles.ends)
    alive = max(x.size * math.exp(-max(y - 2, 0)) for x, y in zip(stages, pilot.spreads))
    return alive * length <= MOST_CHOICES


def steady(
    pilot: Pilot, stages: list[Stage], most: float, deadline: float, ends: int = 0, kept: int = 0
) -> Replicates:
    """Passes with ever more particles until they agree, or a stage would have more than `most`."""
    while True:
        found = Replicates(pilot.runner, stages, ends, kept)
        in_time, scatter = found.take(1, deadline), found.scatter
        if scatter < WIDEST_SCATTER or not in_time or len(found.logs) == 0:
            return found
        stages = grown(stages, min(scatter**2 / PASS_VARIANCE, MOST_GROWTH))
        if max(stage.size for stage in stages) > most or not fit_in_memory(pilot, stages):
            return found
