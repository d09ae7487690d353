"""A run that makes its choices as it is told, so that all of them can be tried."""

import math
from dataclasses import field
from typing import Any, ClassVar, NoReturn

from lazymc.compiler.hashing import mix
from lazymc.compiler.primitives import attempt
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.enumeration.enumerated import Enumerated
from lazymc.enumeration.options import USE_INFER, Options, options_of
from lazymc.errors import ModelError, describe_here, fail
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import RUN, Rejected, Run, check_length

DEEPEST = 5_000  # queries within queries
MOST_FORKS = 500  # choices with several options, in one run with no tolerance


class TooLarge(ModelError):
    """A query has too many runs to try them one by one."""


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
    floor: float = -math.inf  # a run is left out once its log prior falls below this
    missing: float = 0.0  # the prior probability of all that were
    depth: int = 0  # the number of queries around this one
    nested: ClassVar[bool] = True

    def sample(self, address: int, dist: Distribution, size: Any, name: str | None) -> Any:
        if isinstance(dist, Enumerated) and size is None and self.made == len(self.options):
            self.site = address  # its log probabilities are at hand, and have not underflowed
            numbers = list(range(len(dist.log_probs)))
            self.meet(Options(self.address_of(0, dist.position), numbers, dist.log_probs))
        return Run.sample(self, address, dist, size, name)

    def meet(self, options: Options) -> None:
        """Note the options of a choice beyond the end of the path."""
        check_length(self.made)
        if self.floor > -math.inf:
            options = options.above(self.floor - self.log_prior)
            self.missing += math.exp(self.log_prior) * options.left_out
            if len(options.numbers) == 0:
                self.reject()
        self.options.append(options)

    def choose(self, part: int, dist: Distribution) -> Any:
        index, address = self.made, self.address_of(part, dist)
        if index < 0:
            fail(
                "a delayed value that was made inside `exact` is being read after it",
                "read it inside the query, and return what it gives.",
            )
        if index == len(self.options):
            self.meet(options_of(dist, address, self.floor - self.log_prior))
        if index == len(self.path):
            count = len(self.options[index].numbers)
            self.path.append(Rng(mix(self.dive, index)).below(count) if self.dive else 0)
        options, taken = self.options[index], self.path[index]
        if options.address != address or taken >= len(options.numbers):
            refuse_unsteady()
        self.forks += len(options.numbers) > 1
        if self.forks > MOST_FORKS and self.floor == -math.inf:
            refuse_endless()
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


def query_within(outer: Run) -> Query:
    """A query that shares the stored answers of the run around it."""
    depth = outer.depth + 1 if isinstance(outer, Query) else 1
    if depth > DEEPEST:
        fail(
            f"queries are nested over {DEEPEST:,} deep, which is the limit",
            "see that each chain of queries comes to a case that asks nothing.",
        )
    return Query(answers=outer.answers, answer_starts=outer.answer_starts, depth=depth)


def append_value(model: Model, query: Query, results: list[Any]) -> None:
    results.append(model.value(query))


def refuse_endless() -> NoReturn:
    too_large(
        f"`exact` met a run with over {MOST_FORKS} choices, so the model has infinitely many runs, "
        "or too many to enumerate",
        f"give a `tolerance`, {USE_INFER}",
    )


def too_large(message: str, fix: str) -> NoReturn:
    """Like `fail`, for a query that merging may yet solve."""
    raise TooLarge(f"{describe_here(message)}\nFix: {fix}")


def refuse_unsteady() -> NoReturn:
    fail(
        "two runs inside `exact` went different ways after the same choices",
        "draw all random numbers with `sample`, and change nothing that outlives a run.",
    )
