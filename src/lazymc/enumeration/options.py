"""Lists the values that one choice can take."""

import math
from typing import NoReturn

from lazymc.deferred import dataclass
from lazymc.distributions.base import FARTHEST, Distribution
from lazymc.distributions.categorical import Categorical
from lazymc.distributions.counts import Binomial, Counting
from lazymc.distributions.finite import Bernoulli, DiscreteUniform
from lazymc.distributions.tails import log_or_minus_inf, normal_cdf, normal_quantile
from lazymc.distributions.truncated import Truncated
from lazymc.distributions.weights import log_total_weight
from lazymc.errors import fail

MOST_OPTIONS = 1_000_000  # of one choice
USE_INFER = "make the model finite and smaller, or use `infer`, which takes any model."


@dataclass(frozen=True)
class Options:
    """The values that one choice can take, as the numbers that a trace would hold."""

    address: int
    numbers: list[int]
    log_probs: list[float]
    left_out: float = 0.0  # the probability of all others

    def above(self, floor: float) -> "Options":
        """Those whose log probability is at least some floor."""
        numbers: list[int] = []
        log_probs: list[float] = []
        left_out = self.left_out
        for number, log_prob in zip(self.numbers, self.log_probs):
            if log_prob >= floor:
                numbers.append(number)
                log_probs.append(log_prob)
            else:
                left_out += math.exp(log_prob)
        return Options(self.address, numbers, log_probs, left_out)


def options_of(dist: Distribution, address: int, floor: float) -> Options:
    """All values of positive probability, but for tails whose log probability is below a floor."""
    if not dist.discrete:
        fail(f"`exact` cannot enumerate {dist.describe()}, which is continuous", USE_INFER)
    if isinstance(dist, Categorical) and type(dist).log_density is Categorical.log_density:
        return possible(address, 0, log_shares(dist), 0.0)
    if floor > -math.inf:
        z = normal_quantile(max(math.exp(floor) / 4, 1e-300))
        low, high = int(dist.from_normal(z)), int(dist.from_normal(-z))
        left_out = normal_cdf(dist.to_normal(low - 1)) + normal_cdf(-dist.to_normal(high))
    else:
        low, high, left_out = end_of(dist, -1), end_of(dist, 1), 0.0
    if high - low >= MOST_OPTIONS:
        refuse_many(dist)
    return possible(address, low, [dist.log_density(x) for x in range(low, high + 1)], left_out)


def possible(address: int, low: int, log_probs: list[float], left_out: float) -> Options:
    """The options among the numbers from `low` on."""
    options = Options(address, [], [], left_out)
    for i, log_prob in enumerate(log_probs):
        if log_prob > -math.inf:
            options.numbers.append(low + i)
            options.log_probs.append(log_prob)
    return options


def log_shares(dist: Categorical) -> list[float]:
    """The log probability of each position, with the total weight found once."""
    if dist.logits is not None:
        log_total = log_total_weight(dist.logits)
        return [float(logit) - log_total for logit in dist.logits]
    log_total = math.log(sum(dist.probs))
    return [log_or_minus_inf(weight) - log_total for weight in dist.probs]


def end_of(dist: Distribution, direction: int) -> int:
    """A bound on the values, on one side. Those near it may be too improbable for a coordinate.

    Where a family's bound is known, a tape need not depend on a search for it.
    """
    if isinstance(dist, Bernoulli):
        return int(direction > 0)
    if isinstance(dist, DiscreteUniform):
        return int(dist.high if direction > 0 else dist.low)
    if isinstance(dist, Binomial) and dist.n < MOST_OPTIONS:
        return int(dist.n) if direction > 0 else 0
    if isinstance(dist, Truncated) and isinstance(dist.dist, Counting) and dist.high < MOST_OPTIONS:
        return math.floor(dist.high) if direction > 0 else math.ceil(max(dist.low, 0))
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
        "give a `tolerance`, bound it with `Truncated`, or use `infer`.",
    )
