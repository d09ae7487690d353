"""The ratio of two evidences, by Bennett's (1976) bridge between draws of the two posteriors."""

import math

import numpy as np
from scipy.special import expit, logsumexp

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.warmup_draws import Floats
from lazymc.kernels.resampling import weights_ess

BLOCKS, LONG_BLOCKS = 32, (8, 4)  # of successive draws, over all chains
LEAST_OVERLAP = 50  # effective terms on each side of the bridge
ROUNDS = 5
# Draws whose jumps weigh so much more than any that was made show mass that the jumps missed.
BEYOND, MOST_BEYOND = 0.5, 2


@dataclass(frozen=True)
class Ratio:
    """A log ratio, and each block of draws' effect on it.

    The draws of a block descend mostly from the same block of the posterior before. So the effects
    of successive ratios add up, and give the error of their sum with its correlations.
    """

    log: float
    effects: Floats
    unseen: float  # room for draws too rare to have been seen

    @property
    def standard_error(self) -> float:
        errors = []
        for count in (BLOCKS, *LONG_BLOCKS):  # likeness among distant draws shows only in long ones
            sums = self.effects.reshape(count, -1).sum(axis=1)
            errors.append(float(sums.std(ddof=1)) * math.sqrt(count))
        return math.hypot(max(errors), self.unseen)

    def times(self, other: "Ratio") -> "Ratio":
        unseen = math.hypot(self.unseen, other.unseen)
        return Ratio(self.log + other.log, self.effects + other.effects, unseen)


def bridge(forward: Floats, backward: Floats, ess: float) -> Ratio | None:
    """From the log weights of jumps from old draws, and from new ones. None if few overlap.

    The old draws are worth `ess`, so a region with a few times less mass may have none of them.
    """
    if min(len(forward), len(backward)) < BLOCKS or -math.inf in (forward.max(), backward.max()):
        return None
    log_ratio = (
        logsumexp(forward, b=1 / len(forward)) - logsumexp(backward, b=1 / len(backward))
    ) / 2
    for _ in range(ROUNDS):
        old, new = expit(forward - log_ratio), expit(backward + log_ratio)
        if min(old.max(), new.max()) < 1e-100:
            return None
        log_ratio += math.log(old.mean() / new.mean())
    with np.errstate(divide="ignore"):
        if min(weights_ess(np.log(old)), weights_ess(np.log(new))) < LEAST_OVERLAP:
            return None
    unseen = 2 * float(old.max() / old.mean()) / min(ess, len(old), len(new))
    return Ratio(float(log_ratio), effects_on(old) - effects_on(new), unseen)


def effects_on(terms: Floats) -> Floats:
    """By how much each block moves the logarithm of a mean."""
    deviations = terms / terms.sum() - 1 / len(terms)
    return np.array([block.sum() for block in np.array_split(deviations, BLOCKS)])


def is_covered(forward: Floats, backward: Floats) -> bool:
    """Whether the jumps from old draws could reach everywhere that new draws have moved to."""
    beyond = -backward > forward.max() + BEYOND
    return bool(backward.min() > -math.inf and beyond.sum() <= MOST_BEYOND)
