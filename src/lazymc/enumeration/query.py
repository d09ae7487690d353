"""A run that makes its choices as it is told, so that all of them can be tried."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn

from lazymc.compiler.hashing import mix
from lazymc.compiler.primitives import attempt
from lazymc.distributions.base import FARTHEST, Distribution
from lazymc.errors import fail
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import RUN, Rejected, Run, check_length

MOST_OPTIONS = 1_000_000  # of one choice
MOST_FORKS = 500  # choices with several options, in one run
USE_INFER = "make the model finite and smaller, or use `infer`, which takes any model."


@dataclass(frozen=True)
class Options:
    """The values that one choice can take."""

    address: int
    numbers: list[int]
    log_probs: list[float]


@dataclass
class Query(Run):
    """A run that takes the options numbered in `path`, and beyond its end the first of each.

    Delayed values that were made outside it keep drawing from their own runs.
    """

    path: list[int] = field(default_factory=list)
    options: list[Options] = field(default_factory=list)  # of each choice on the path, once met
    made: int = -1  # the number of choices so far, or -1 between runs
    forks: int = 0  # and of those that had several options
    log_prior: float = 0.0
    dive: int = 0  # if not 0, the seed with which to go on at random instead, all options alike
    nested: ClassVar[bool] = True

    def choose(self, part: int, dist: Distribution) -> Any:
        index, address = self.made, self.address_of(part, dist)
        if index < 0:
            fail(
                "a delayed value that was made inside `exact` is being read after it",
                "read it inside the query, and return what it gives.",
            )
        if index == len(self.options):
            check_length(index)
            self.options.append(options_of(dist, address))
        if index == len(self.path):
            count = len(self.options[index].numbers)
            self.path.append(Rng(mix(self.dive, index)).below(count) if self.dive else 0)
        options, taken = self.options[index], self.path[index]
        if options.address != address or taken >= len(options.numbers):
            refuse_unsteady()
        self.forks += len(options.numbers) > 1
        if self.forks > MOST_FORKS:
            fail(
                f"`exact` met a run with over {MOST_FORKS} choices, so the model has infinitely "
                "many runs, or too many to enumerate",
                USE_INFER,
            )
        self.made += 1
        self.work += 1
        self.log_prior += options.log_probs[taken]
        return dist.from_number(float(options.numbers[taken]))

    def play(self, model: Model, results: list[Any]) -> bool:
        """Run the model, and say whether its weight is positive; if so, append its value."""
        outer = RUN.get()
        self.made, self.forks, self.log_prior = 0, 0, 0.0
        returned = attempt(append_value, model, self, results)
        RUN.set(outer)  # compiled code skips `finally` blocks as a rejection passes
        if not returned and self.new.logw > -math.inf:
            raise Rejected  # it came from an outer run, through one of its delayed values
        if self.made != len(self.path):
            refuse_unsteady()
        self.made = -1
        return returned

    def taken(self) -> dict[int, float]:
        """The values of the latest run's choices, by address."""
        return {x.address: float(x.numbers[i]) for x, i in zip(self.options, self.path)}

    def advance(self) -> bool:
        """Change the path to the next in depth-first order, and say whether there is one."""
        while self.path and self.path[-1] + 1 == len(self.options[-1].numbers):
            self.path.pop()
            self.options.pop()
        if self.path:
            self.path[-1] += 1
        return len(self.path) > 0


def append_value(model: Model, query: Query, results: list[Any]) -> None:
    results.append(model.value(query))


def options_of(dist: Distribution, address: int) -> Options:
    """All values of positive probability."""
    if not dist.discrete:
        fail(f"`exact` cannot enumerate {dist.describe()}, which is continuous", USE_INFER)
    low, high = end_of(dist, -1), end_of(dist, 1)
    if high - low >= MOST_OPTIONS:
        refuse_many(dist)
    options = Options(address, [], [])
    for number in range(low, high + 1):
        log_prob = dist.log_density(number)
        if log_prob > -math.inf:
            options.numbers.append(number)
            options.log_probs.append(log_prob)
    return options


def end_of(dist: Distribution, direction: int) -> int:
    """The least or greatest value, which may be too improbable to have a coordinate."""
    end = int(dist.from_normal(direction * FARTHEST))
    if dist.log_density(end + direction) > -math.inf:
        if dist.log_density(end + direction * MOST_OPTIONS) > -math.inf:
            refuse_many(dist)
        while dist.log_density(end + direction) > -math.inf:
            end += direction
    return end


def refuse_many(dist: Distribution) -> NoReturn:
    fail(
        f"`exact` cannot enumerate {dist.describe()}, whose support is infinite or has over "
        f"{MOST_OPTIONS:,} values",
        "bound it, as with `Truncated`, or use `infer`.",
    )


def refuse_unsteady() -> NoReturn:
    fail(
        "two runs inside `exact` went different ways after the same choices",
        "draw all random numbers with `sample`, and change nothing that outlives a run.",
    )
