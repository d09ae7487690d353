"""The evidence by a particle filter, which takes a run's weights and conditions a few at a time."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logsumexp

from lazymc.compiler.hashing import mix
from lazymc.compiler.ir import CompileError
from lazymc.compiler.stack import in_parallel
from lazymc.inference.estimators.importance import Estimate
from lazymc.inference.estimators.smc import END, Filter, Rejuvenation, extend_particle
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.progress import Progress
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Rejected, Run
from lazymc.language.trace import DISCRETE, Trace
from lazymc.transforms.agreement import run_checked
from lazymc.transforms.loops.summed import Growing, summed

FEWEST_WEIGHTS, MOST_WEIGHTS = 4, 600  # in a run that is not summed; the work goes as their square
PILOT_PARTICLES, FEWEST_PARTICLES, MOST_PARTICLES = 400, 100, 20_000
PASS_VARIANCE = 0.1  # of the log evidence, if each stage's particles were independent
FILTERS, LEAST_PASSES = 4, 8  # independent passes give the error
CONDITIONAL_GAIN = 1.0  # in log evidence, beyond the scatter: more shows that runs are being lost
WIDEST_SCATTER = 0.5  # of the passes' log evidences; beyond it, their mean has a heavy tail


@dataclass
class Stopping(Growing):
    """A run that ends early, keeping its weight, once it has met `stop` weights."""

    def weigh(self, logw: float, what: str) -> None:
        Run.weigh(self, logw, what)
        if self.new.passed >= self.stop:
            raise Rejected


@dataclass(frozen=True)
class Filtering:
    """Filters on one model, of which `references` are some runs that the answer must count.

    Each method gives the prior mean of the weight to a power; or None if it does not apply, or if
    it loses runs that only the late weights favour.
    """

    engine: Engine
    key: int
    references: list[Trace]
    workers: int
    progress: Progress

    @property
    def weights(self) -> int:
        return max(reference.passed for reference in self.references)

    def by_sums(self, beta: float, precision: float, deadline: float) -> Estimate | None:
        """Add iterations to the model's loops, summing over their discrete choices."""
        discrete = any(DISCRETE in reference.kinds for reference in self.references)
        if not (discrete and self.engine.native and self.engine.transforms):
            return None
        try:
            model = summed(self.engine.original)
            compiled = model and self.compiled(model, Growing())
        except CompileError:
            return None
        if not (model and compiled):
            return None
        reference = self.references[0]  # with whole loops, it must be the model as written
        run = Growing(old=reference, by_value=[True] * len(reference.values), done=END, stop=END)
        run_checked(model, run, reference.logw)
        return self.estimate(compiled, Growing(), beta, precision, deadline)

    def by_draws(self, beta: float, precision: float, deadline: float) -> Estimate | None:
        """Extend runs of the model as written from the prior."""
        if not FEWEST_WEIGHTS <= self.weights <= MOST_WEIGHTS:
            return None
        model = self.compiled(self.engine.original, Stopping())
        return self.estimate(model, Stopping(), beta, precision, deadline)

    def compiled(self, model: Model, run: Run) -> Callable[[Run], None]:
        if not self.engine.native:
            return model
        from lazymc.compiler.runtime.unit import Native

        with self.engine.clock.phase("compile"):
            return Native(type(model).__call__, model, run)

    def estimate(
        self, model: Callable[[Run], None], run: Run, beta: float, precision: float, deadline: float
    ) -> Estimate | None:
        def new_filter(
            index: int, stops: list[int], sizes: list[int], rejuvenation: Rejuvenation
        ) -> Filter:
            walker = Walker(model, Rng(mix(self.key, index)), copy.deepcopy(run), beta)
            rejuvenates = not isinstance(run, Stopping)
            return Filter(walker, stops, sizes, copy.deepcopy(rejuvenation), rejuvenates)

        self.progress.stage("filtering")
        self.engine.forget(extend_particle)
        pilot = new_filter(-1, [1], [PILOT_PARTICLES], Rejuvenation())
        pilot.length = self.weights
        if not np.isfinite(self.passes([pilot], 1, deadline)).any():
            return None
        pilot.rejuvenation.steps.tuning = False
        sizes, key = sizes_for(pilot.spreads), 0
        while max(sizes) <= MOST_PARTICLES:
            filters = [
                new_filter(key + i, pilot.stops, sizes, pilot.rejuvenation) for i in range(FILTERS)
            ]
            logs = self.passes(filters, 2, deadline)
            if len(logs) < 2:
                return None
            scatter = logs.std() if np.isfinite(logs).all() else WIDEST_SCATTER
            if scatter < WIDEST_SCATTER:
                conditional = [
                    new_filter(-2 - i, pilot.stops, sizes, pilot.rejuvenation)
                    for i in range(len(self.references))
                ]
                if self.loses(conditional, logs, deadline):
                    return None
                return self.pool(filters, precision, deadline)
            growth = math.ceil(scatter**2 / PASS_VARIANCE)
            sizes, key = [growth * size for size in sizes], key + FILTERS
        return None

    def loses(self, filters: list[Filter], logs: np.ndarray, deadline: float) -> bool:
        """Whether a pass with a reference finds far more evidence than some without."""
        for each, reference in zip(filters, self.references):
            each.reference.add(reference, 0.0)
        most = self.passes(filters, 1, deadline).max(initial=-math.inf)
        return bool(most > logs.mean() + CONDITIONAL_GAIN + 4 * logs.std())

    def pool(self, filters: list[Filter], precision: float, deadline: float) -> Estimate | None:
        """Make passes until their mean is precise enough."""
        wanted = LEAST_PASSES
        while True:
            logs = self.passes(filters, wanted, deadline)
            if len(logs) < 2 or not (np.isfinite(logs).all() and logs.std() < 2 * WIDEST_SCATTER):
                return None
            log_mean = float(logsumexp(logs)) - math.log(len(logs))
            scatter = float(np.exp(logs - log_mean).std(ddof=1)) / math.sqrt(len(logs))
            # Even equal passes leave room for events too rare to have been seen.
            error = math.hypot(scatter, 2 / (len(logs) * min(filters[0].sizes)))
            enough = len(logs) >= FILTERS * LEAST_PASSES
            if (enough and error < precision) or time.monotonic() > deadline:
                return Estimate(log_mean, error if enough else math.inf)
            wanted = math.ceil(wanted * min(1.1 * (error / precision) ** 2, 1.5))

    def passes(self, filters: list[Filter], wanted: int, deadline: float) -> np.ndarray:
        """The log evidences of so many passes of each filter, unless time runs out.

        There are none if a sum has missed a path.
        """
        engine = self.engine
        lanes = 1 if engine.calls_python else min(self.workers, len(filters))
        for each in filters:
            each.wanted = wanted
        engine.prepare(extend_particle, filters[0], lanes)

        def work(lane: int) -> None:
            while time.monotonic() < deadline:
                state = min(filters[lane::lanes], key=lambda each: len(each.passes))
                if state.finished():
                    return
                engine.batch(extend_particle, state, END, lane)

        in_parallel([partial(work, lane) for lane in range(lanes)])
        missed = any(each.walker.run.sweep.refused for each in filters)
        return np.array([] if missed else [log for each in filters for log in each.passes])


def sizes_for(spreads: list[float]) -> list[int]:
    """The stages' numbers of particles that give a pass its variance for the least total."""
    deviations = np.sqrt(np.expm1(spreads))
    shares = np.maximum(deviations, np.median(deviations))  # too few would thin out the ancestors
    return [max(math.ceil(x), FEWEST_PARTICLES) for x in shares * deviations.sum() / PASS_VARIANCE]
