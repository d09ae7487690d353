"""The evidence by a particle filter, which takes a run's weights and conditions a few at a time."""

import math

from lazymc.compiler.ir import CompileError
from lazymc.deferred import dataclass
from lazymc.inference.driver.workers import Pool
from lazymc.inference.estimators.importance import Estimate
from lazymc.inference.estimators.pilots import Pilot, extend
from lazymc.inference.estimators.replicates import AMPLE_PASSES, WIDEST_SCATTER, sized, steady
from lazymc.inference.estimators.runner import Runner, compiled
from lazymc.inference.estimators.sequences import Stopping
from lazymc.inference.estimators.smc import END
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.progress import Progress
from lazymc.language.trace import DISCRETE, Trace
from lazymc.transforms.agreement import run_checked
from lazymc.transforms.loops.summed import Growing, summed

FEWEST_WEIGHTS, MOST_WEIGHTS = 4, 600  # in a run that is not summed; the work goes as their square
MOST_PARTICLES = 20_000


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
            native = model and compiled(self.engine, model, Growing())
        except CompileError:
            return None
        if not (model and native):
            return None
        reference = self.references[0]  # with whole loops, it must be the model as written
        run = Growing(old=reference, by_value=[True] * len(reference.values))
        run.aim(END, END)
        run_checked(model, run, reference.logw)
        pool = Pool(None, self.workers)
        runner = Runner(self.engine, self.key, pool, self.progress, Growing(), native)
        return self.estimate(Pilot(runner, deadline), True, beta, precision)

    def by_draws(self, beta: float, precision: float, deadline: float) -> Estimate | None:
        """Extend runs of the model as written from the prior."""
        if not FEWEST_WEIGHTS <= self.weights <= MOST_WEIGHTS:
            return None
        runner = Runner(self.engine, self.key, Pool(None, self.workers), self.progress, Stopping())
        return self.estimate(Pilot(runner, deadline), False, beta, precision)

    def estimate(
        self, pilot: Pilot, summing: bool, beta: float, precision: float
    ) -> Estimate | None:
        """Only a filter that sums moves its particles."""
        self.progress.stage("filtering")
        if not extend(pilot, self.weights, beta, float(summing), summing):
            return None
        stages, deadline = sized(pilot), pilot.deadline
        if max(stage.size for stage in stages) > MOST_PARTICLES:
            return None
        found = steady(pilot, stages, MOST_PARTICLES, deadline)
        if found.scatter >= WIDEST_SCATTER or found.lose(self.references, deadline):
            return None
        estimate = found.pool(AMPLE_PASSES, precision, deadline)
        return estimate if estimate.standard_error < math.inf else None
