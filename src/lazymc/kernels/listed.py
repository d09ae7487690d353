"""The kernel for a model with so few runs that they can all be listed."""

import math
import time
from array import array
from bisect import bisect_right
from dataclasses import field
from typing import Any, ClassVar

from scipy.special import logsumexp, softmax

from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.enumeration.options import end_of
from lazymc.enumeration.query import Query
from lazymc.kernels.base import Kernel
from lazymc.kernels.walker import Walker
from lazymc.language.columns import floats, integers
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.language.trace import DISCRETE, Trace, log_joint
from lazymc.transforms.agreement import ABSOLUTE, FailedCheck, differ, is_checked

MOST_RUNS = 4096
MOST_WORK = 30_000  # of listing them in CPython, which takes about as long as a warm-up


@dataclass(repr=False)
class Listed(Kernel):
    """Picks a run by its posterior probability, so every draw is exact and independent."""

    independent: ClassVar[bool] = True
    bounds: "array[float]" = floats()  # the running sum of the probabilities, but for the last
    starts: "array[int]" = integers()  # of each run's part of the next two, and then the end
    addresses: "array[int]" = integers()
    values: "array[float]" = floats()
    log_total: float = 0.0  # of the runs' masses
    template: Trace = field(default_factory=Trace)  # stands in for the state during a step

    def __repr__(self) -> str:
        return "exact draws from a list of all runs"

    def step(self, walker: Walker) -> bool:
        share = walker.rng.uniform()
        index = bisect_right(self.bounds, share)
        template, current = self.template, walker.current
        template.clear()
        for i in range(self.starts[index], self.starts[index + 1]):
            template.add(self.addresses[i], self.values[i], 0.0, 0.0, DISCRETE)
        if template.values != current.values or template.addresses != current.addresses:
            walker.constrain(template)
            walker.repeat()
            if walker.proposed.addresses != template.addresses:
                raise FailedCheck
            if is_checked(walker.run.key):
                self.check(walker.proposed, index, share)
            walker.accept()
        return True

    def check(self, trace: Trace, index: int, share: float) -> None:
        """Check that a run was picked by the probability that the model itself gives it."""
        low = self.bounds[index - 1] if index else 0.0
        high = self.bounds[index] if index < len(self.bounds) else 1.0
        rounded = high - low < 1e-9
        if not low <= share <= high or (
            not rounded and differ(log_joint(trace), math.log(high - low) + self.log_total)
        ):
            raise FailedCheck


class Unlistable(BaseException):
    """Ends a listing. A model's `except Exception` cannot swallow it."""


@dataclass
class Listing(Query):
    """Gives up where the numbers of options on a path multiply to more than `most_runs`."""

    most_runs: float = MOST_RUNS

    def choose(self, part: int, dist: Distribution) -> Any:
        if self.made < len(self.options):
            return super().choose(part, dist)
        count = end_of(dist, 1) - end_of(dist, -1) + 1 if dist.discrete else math.inf
        if count * math.prod(len(each.numbers) for each in self.options) > self.most_runs:
            raise Unlistable
        value = super().choose(part, dist)
        if abs(sum(map(math.exp, self.options[-1].log_probs)) - 1) > 1e-9:
            raise Unlistable  # a user's distribution has mass between the integers
        return value


@dataclass(frozen=True)
class Weighing(Model):
    """Its function is another model's `weigh`, so it makes the choices that a move makes."""

    def value(self, run: Run) -> None:
        self.function(run)


def listed(model: Model, run_work: float, errors: dict[str, int], seconds: float) -> Listed | None:
    """The kernel, if a model whose runs take about so much work has few enough of them.

    It gives up after some `seconds`, since a call into CPython may take any time for its work. The
    runs that exceptions have rejected are counted in `errors`.
    """
    query = Listing(most_runs=min(MOST_RUNS, MOST_WORK / run_work))
    weighing = Weighing(model.weigh, ())
    kernel, log_masses = Listed(starts=array("q", [0])), []
    deadline, prior = time.monotonic() + seconds, 0.0
    try:
        while not query.work or query.advance():
            if query.play(weighing, []):
                log_masses.append(query.log_prior + query.new.logw)
                for options, taken in zip(query.options, query.path):
                    kernel.addresses.append(options.address)
                    kernel.values.append(options.numbers[taken])
                kernel.starts.append(len(kernel.values))
            prior += math.exp(query.log_prior)
            if query.work > 2 * MOST_WORK or time.monotonic() > deadline:
                return None
        kernel.bounds = array("d", softmax(log_masses).cumsum()[:-1])
    except (Exception, Unlistable):  # a model may break where no chain would go
        return None
    if abs(prior - 1) > ABSOLUTE**2:
        raise FailedCheck  # some runs are missing, and might have any weight
    kernel.log_total = float(logsumexp(log_masses))
    errors.update(query.errors)
    return kernel
