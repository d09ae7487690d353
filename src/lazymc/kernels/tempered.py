"""Non-reversible parallel tempering (Syed, Bouchard-Côté, Deligiannidis and Doucet 2022)."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from lazymc.deferred import dataclass
from lazymc.kernels.base import Kernel, Tally, require
from lazymc.kernels.walker import Walker
from lazymc.language.trace import Trace

FIRST_RUNGS, FEWEST_RUNGS, MOST_RUNGS = 8, 3, 100
FIRST_RATIO = 4.0  # between the powers of neighbouring rungs, until they are tuned
REFUSED_SHARE = 0.45  # of swaps; round trips are cheapest at about a half
MILD_RUNGS, MILD_RATIO = 4, 0.8
BLOCKED_SHARE = 0.9  # of swaps refused: the rungs on each side have yet to learn of the other


@dataclass
class Rung:
    """One temperature, with its own kernel and state. The coldest lends its state to the walker."""

    beta: float
    kernel: Kernel
    trace: Trace
    changes: int = 0  # stands in for the walker's
    accepted: int = 0
    from_prior: bool = False  # whether its state has been on the hottest rung since the coldest
    refusals: float = 0.0  # the summed chances of refusing a swap with the next colder rung


class Tempered(Kernel):
    """Run copies of a kernel with the weights raised to powers from 0 to 1, and swap their states.

    Rung `i` targets the prior times the weight to the power `beta[i]`, where a weight of zero stays
    zero. A swap is a Metropolis move on the product of these targets. Even and odd pairs take
    turns, which carries states steadily between the prior and the posterior. Warm-up spaces the
    rungs so that all swaps are refused equally often, and picks their number unless it is given.
    """

    def __init__(self, kernel: Kernel, rungs: int | None = None) -> None:
        require(isinstance(kernel, Kernel), "Tempered", "kernel", kernel, "a kernel")
        valid = rungs is None or (isinstance(rungs, int) and rungs >= 2)
        require(valid, "Tempered", "rungs", rungs, "a whole number, at least 2")
        powers = [0.0, *(FIRST_RATIO**-i for i in reversed(range((rungs or FIRST_RUNGS) - 1)))]
        self.rungs = [Rung(beta, copy.deepcopy(kernel), Trace()) for beta in powers]
        self.resizes = rungs is None
        self.parity = 0
        self.blocked = False  # whether some pair hardly swapped in the last round of warm-up
        self.steps = self.swaps = self.offers = self.arrivals = 0
        self.log_gaps = 0.0  # summed logs of the gap in `logw` between the two hottest rungs

    def __repr__(self) -> str:
        return f"Tempered({self.rungs[-1].kernel!r})"

    def step(self, walker: Walker) -> bool:
        run, cold = walker.run, self.rungs[-1]
        beta, recording, spare = walker.beta, run.recording, cold.trace
        cold.trace, cold.changes = walker.current, walker.changes
        run.recording = False
        for i in range(len(self.rungs) - 1):
            self.step_rung(self.rungs[i], walker, beta)
        run.recording = recording
        before = cold.changes
        self.swap_neighbours(walker, beta)
        swapped = cold.changes != before
        accepted = self.step_rung(cold, walker, beta)  # last, so that its proposal is the walker's
        walker.beta, cold.trace = beta, spare
        self.steps += 1
        return accepted or swapped

    def step_rung(self, rung: Rung, walker: Walker, beta: float) -> bool:
        """Lend the walker to a rung for one step."""
        walker.run.follow(rung.trace)
        walker.beta, walker.changes = beta * rung.beta, rung.changes
        accepted = rung.kernel.step(walker)
        if rung.beta == 0:
            walker.hold_nothing()
            walker.decide(walker.propose())
        rung.trace, rung.changes = walker.current, walker.changes
        rung.accepted += int(accepted)
        return accepted

    def swap_neighbours(self, walker: Walker, beta: float) -> None:
        """Offer a swap to every other pair. All pairs say how likely theirs would have been."""
        rungs = self.rungs
        self.log_gaps += math.log1p(abs(rungs[1].trace.logw - rungs[0].trace.logw))
        for i in range(len(rungs) - 1):
            rungs[i].refusals += 1 - self.swap_chance(rungs[i], rungs[i + 1], beta)
        rungs[0].from_prior = True
        for i in range(self.parity, len(rungs) - 1, 2):
            hot, cold = rungs[i], rungs[i + 1]
            self.offers += 1
            if walker.rng.uniform() < self.swap_chance(hot, cold, beta):
                self.swaps += 1
                hot.trace, cold.trace = cold.trace, hot.trace
                hot.from_prior, cold.from_prior = cold.from_prior, hot.from_prior
                if (
                    hot.trace.values != cold.trace.values
                    or hot.trace.addresses != cold.trace.addresses
                ):
                    hot.changes += 1
                    cold.changes += 1
        self.arrivals += int(rungs[-1].from_prior)
        rungs[-1].from_prior = False
        self.parity = 1 - self.parity

    def swap_chance(self, hot: Rung, cold: Rung, beta: float) -> float:
        log_ratio = beta * (cold.beta - hot.beta) * (hot.trace.logw - cold.trace.logw)
        return math.exp(min(log_ratio, 0.0))

    def begin(self, walker: Walker) -> None:
        for rung in self.rungs:
            rung.trace = copy.deepcopy(walker.current)
            rung.kernel.begin(walker)

    @classmethod
    def adapt(cls, copies: Sequence[Self]) -> None:
        for alike in cls.tuned_together(copies):
            alike[0].kernel.adapt([rung.kernel for rung in alike])
        steps, first = sum(each.steps for each in copies), copies[0]
        if steps == 0:
            return
        refusals = np.sum([[rung.refusals for rung in each.rungs[:-1]] for each in copies], axis=0)
        gap = math.exp(sum(each.log_gaps for each in copies) / steps)
        betas, nearest = first.respaced(refusals / steps, gap)
        for each in copies:
            each.move_rungs(betas, nearest)
            each.blocked = bool(refusals.max() > BLOCKED_SHARE * steps)

    @classmethod
    def tuned_together(cls, copies: Sequence[Self]) -> list[Sequence[Rung]]:
        return list(zip(*(each.rungs for each in copies)))

    def respaced(self, refusals: Any, gap: float) -> tuple[list[float], list[int]]:
        return respace(np.array([rung.beta for rung in self.rungs]), refusals, gap, self.resizes)

    def move_rungs(self, betas: list[float], nearest: list[int]) -> None:
        """Make a new ladder, each of whose rungs goes on from the nearest of the old."""
        old = self.rungs
        self.rungs = [
            copy.deepcopy(old[i]) if i in nearest[:position] else old[i]
            for position, i in enumerate(nearest)
        ]
        for rung, beta in zip(self.rungs, betas):
            rung.beta = beta
        self.forget_counts()

    def settled(self) -> bool:
        return self.rungs[-1].kernel.settled() and not self.blocked

    def freeze(self) -> None:
        for rung in self.rungs:
            rung.kernel.freeze()
        self.forget_counts()

    def forget_counts(self) -> None:
        self.steps = self.swaps = self.offers = self.arrivals = 0
        self.log_gaps = 0.0
        for rung in self.rungs:
            rung.accepted, rung.refusals = 0, 0.0

    def tallies(self, proposed: int, accepted: int) -> list[Tally]:
        cold = self.rungs[-1]
        return [
            *cold.kernel.tallies(self.steps, cold.accepted),
            (f"swap among {len(self.rungs)} temperatures", self.offers, self.swaps),
        ]


class MildlyTempered(Tempered):
    """A few rungs near the posterior. They cross the low barriers between arrangements of parts."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel, MILD_RUNGS)
        for i, rung in enumerate(reversed(self.rungs)):
            rung.beta = MILD_RATIO**i

    @classmethod
    def tuned_together(cls, copies: Sequence[Self]) -> list[Sequence[Rung]]:
        """Its rungs are so alike that one fit, to all their draws, serves each."""
        return [[rung for each in copies for rung in reversed(each.rungs)]]

    def respaced(self, refusals: Any, gap: float) -> tuple[list[float], list[int]]:
        gaps = np.diff(np.log([rung.beta for rung in self.rungs]))
        gaps *= np.clip(REFUSED_SHARE / (refusals + 1e-9), 0.5, 2.0) ** 0.7
        logs = np.cumsum(np.minimum(gaps, math.log(FIRST_RATIO))[::-1])[::-1]
        return [*np.exp(-logs).tolist(), 1.0], list(range(len(self.rungs)))


def respace(betas: Any, refusals: Any, gap: float, resize: bool) -> tuple[list[float], list[int]]:
    """Powers between which swaps are refused equally often, and the old rung nearest to each.

    Refusals grow with the logarithm of the power, down to where it flattens the typical `gap`
    between log weights. Interpolating on that scale finds even a very narrow posterior at once.
    """
    offset = min(1 / gap, 1.0)
    places = np.log1p(betas / offset)
    # A rate near 1 hides a distance of any length, so it counts for more.
    lengths = np.maximum(refusals, 1e-3) / np.sqrt(1 - np.minimum(refusals, 0.95) ** 2)
    barrier = np.concatenate([[0.0], np.cumsum(lengths)])
    count = len(betas)
    if resize:
        wanted = 1 + math.ceil(barrier[-1] / REFUSED_SHARE)
        count = min(max(wanted, FEWEST_RUNGS), MOST_RUNGS)
    levels = np.linspace(0, barrier[-1], count)
    inner = offset * np.expm1(np.interp(levels[1:-1], barrier, places))
    # The coldest rung's state is the walker's, so no other can go on from it.
    nearest = np.minimum(np.interp(levels, barrier, range(len(betas))).round(), len(betas) - 2)
    return [0.0, *inner.tolist(), 1.0], [*map(int, nearest[:-1]), len(betas) - 1]
