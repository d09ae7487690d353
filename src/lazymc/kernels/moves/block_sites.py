"""A block of single-site updates of the choices with one label, in a few runs of the model."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import Self

import numpy as np

from lazymc.deferred import dataclass
from lazymc.distributions.tails import log_or_minus_inf
from lazymc.kernels.adaptation.step_size import RobbinsMonro
from lazymc.kernels.adaptation.warmup_draws import PooledDraws
from lazymc.kernels.moves.base import Arm, Move
from lazymc.kernels.moves.site_scan import SiteScan
from lazymc.kernels.walker import Walker
from lazymc.language.rng import pcn_step
from lazymc.language.trace import Trace, label_of

LABELS, LEAST_GROUP = 3, 12
TITLES = ("many choices, holding values", "many choices, holding coordinates") * LABELS
ACCEPTANCE = 0.5
WIDEST = 1.5  # the most that offers to discrete choices are wider than the prior
EAGERNESS = 0.9  # the chance of taking a better offer; at 1, refusing it could not be undone


@dataclass
class BlockSiteUpdate(Move):
    """Offers a new coordinate to every nth choice with a label, and takes some of the offers.

    One run with all the offers shows what each does to the density between its choice and the next,
    and each is taken or left on that showing. Taking an offer swaps it with the old coordinate, so
    the move back is the same swap, and the ratio has the chances of deciding on it each way. That
    is right for any model. Where a choice matters only to what follows it closely, as a cluster
    label or a hidden state does, the ratio is 1, and four runs do the work of a sweep.
    """

    labels: list[int] = field(default_factory=list)
    shares: RobbinsMonro = field(
        default_factory=lambda: RobbinsMonro([-0.7] * len(TITLES), [0] * len(TITLES))
    )

    def move(self, walker: Walker, arm: int, sites: SiteScan) -> bool:
        label, by_value, rng = self.labels[arm // 2], arm % 2 == 0, walker.rng
        stride = int(min(1 / self.shares.draw(arm, rng), 1e9) + 0.5) or 1
        first = rng.below(stride)
        positions = members(walker.current, label, first, stride)
        if not positions:
            self.shares.tune(arm, True, ACCEPTANCE, 0.0)
            return False
        coordinates = walker.hold_coordinates()
        kept = [coordinates[i] for i in positions]
        offers = [rng.normal() for _ in positions]
        width = 1.0
        if label % 2:  # the rarer values of a discrete choice tend to lie in its tails
            width += WIDEST * rng.uniform()
        for slot, i in enumerate(positions):
            if label % 2:
                offers[slot] *= width
            else:
                offers[slot] = pcn_step(kept[slot], sites.reach(walker.current, i), offers[slot])
        if by_value:
            walker.hold_values()
        log_ratio = propose_block(walker, positions, kept, offers, 0.5 / width**2 - 0.5)
        old, new = walker.current, walker.proposed
        after = [new.addresses[i] for i in members(new, label, first, stride)]
        same = after == [old.addresses[i] for i in positions]
        if by_value:
            same = same and new.addresses == old.addresses
            # An accepted move forgets discrete coordinates, on which its fate may have hung. That
            # is fair only if a rejected one forgets them too.
            old.located = new.located = False
        accepted = same and walker.decide(log_ratio)
        self.shares.tune(arm, accepted, ACCEPTANCE, 0.0)
        return accepted

    def arms(self) -> list[Arm]:
        return [Arm(title, i // 2 < len(self.labels)) for i, title in enumerate(TITLES)]

    def freeze(self) -> None:
        self.shares.tuning = False

    @classmethod
    def learn(cls, copies: Sequence[Self], pooled: PooledDraws) -> None:
        """Take on the commonest labels, while there is room."""
        RobbinsMonro.pool([each.shares for each in copies])
        sites = np.argsort(-pooled.group_sizes, kind="stable")
        frequent = pooled.labels[pooled.firsts[sites[pooled.group_sizes[sites] >= LEAST_GROUP]]]
        labels = list(dict.fromkeys(copies[0].labels + frequent.tolist()))
        for each in copies:
            each.labels = labels[:LABELS]


def members(trace: Trace, label: int, first: int, stride: int) -> list[int]:
    """The positions of every nth choice with a label."""
    return [i for i in range(len(trace.names)) if label_of(trace, i) == label][first::stride]


def propose_block(
    walker: Walker, positions: list[int], kept: list[float], offers: list[float], tilt: float
) -> float:
    """Propose to take some offers, and return the log ratio. All runs share their fresh draws.

    The log of the prior over the density that the offers keep is `tilt * z**2`.
    """
    run = walker.run
    for slot, i in enumerate(positions):
        run.constraints.marks[walker.current.addresses[i]] = slot
    _, own = scores(walker, positions, kept)
    _, offered = scores(walker, positions, offers)
    taken, log_odds = [False] * len(positions), 0.0
    for slot in range(len(positions)):
        bias = tilt * (offers[slot] ** 2 - kept[slot] ** 2)
        forth = chance(offered[slot] - own[slot] + bias)
        taken[slot] = walker.rng.uniform() < forth
        log_odds -= math.log(forth if taken[slot] else 1 - forth)
        if taken[slot]:
            kept[slot], offers[slot] = offers[slot], kept[slot]
            log_odds += bias
    _, offered = scores(walker, positions, offers)
    log_ratio, own = scores(walker, positions, kept)  # last, so that it is the walker's proposal
    run.constraints.marks.clear()
    for slot in range(len(positions)):
        bias = tilt * (offers[slot] ** 2 - kept[slot] ** 2)
        back = chance(offered[slot] - own[slot] + bias)
        log_odds += log_or_minus_inf(back if taken[slot] else 1 - back)
    return log_ratio + log_odds


def scores(walker: Walker, positions: list[int], numbers: list[float]) -> tuple[float, list[float]]:
    """Run with these coordinates. Gives the log ratio, and its part after each of the choices."""
    run, marked = walker.run, walker.run.constraints.marked
    marked.clear()
    for slot, i in enumerate(positions):
        run.held[i], run.by_value[i] = numbers[slot], False
        marked.extend((math.nan, math.nan))
    log_ratio = walker.propose()
    marked.extend((run.new.logw if log_ratio > -math.inf else math.nan, run.log_held))
    return log_ratio, [
        walker.beta * (marked[i + 2] - marked[i]) + marked[i + 3] - marked[i + 1]
        for i in range(0, 2 * len(positions), 2)
    ]


def chance(log_gain: float) -> float:
    """Of taking an offer. Its gain is NaN if a run did not get past its choice."""
    return EAGERNESS * math.exp(min(log_gain, 0.0)) if log_gain == log_gain else 0.0
