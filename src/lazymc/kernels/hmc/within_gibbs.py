"""NUTS within Gibbs: the default kernel for a model with many continuous choices."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import ClassVar, Self

from lazymc.deferred import dataclass
from lazymc.kernels.base import COVERED_DIVERGENCES, Kernel, Tally
from lazymc.kernels.hmc.metropolis_scan import MetropolisScan
from lazymc.kernels.hmc.nuts import NUTS
from lazymc.kernels.hmc.reflection import WALLED
from lazymc.kernels.mixture.kernel import AdaptiveMixture
from lazymc.kernels.resample import Resample
from lazymc.kernels.single_site import SingleSite
from lazymc.kernels.walker import Walker

PROBES, FEWEST_PROBES = 1 / 32, 1 / 1024  # the chance that a step is a move from the prior
MOST_TURNS = 8  # of one kernel, in a step
STUCK, STUCK_SHARE = 0.3, 0.1  # if a smaller share of them gets anywhere, NUTS gets this much work


@dataclass
class Part:
    """How often a kernel moves in a step, and how it has done in this round."""

    rate: float = 1.0
    proposed: int = 0
    accepted: int = 0
    work: int = 0

    def step(self, kernel: Kernel, walker: Walker) -> bool:
        work, accepted = walker.run.work, self.accepted
        for _ in range(int(self.rate + walker.rng.uniform())):
            self.proposed += 1
            self.accepted += int(kernel.step(walker))
        self.work += walker.run.work - work
        return self.accepted > accepted


@dataclass(repr=False)
class NUTSWithinGibbs(Kernel):
    """NUTS and some other moves, with equal shares of the work.

    The others are a `MetropolisScan`, unless runs differ in their choices or NUTS fares badly.
    Rare moves from the prior keep every state within reach.
    """

    has_gradient: ClassVar[bool] = True

    others: Kernel = field(default_factory=MetropolisScan)
    nuts: NUTS = field(default_factory=NUTS)
    smooth: Part = field(default_factory=Part)
    rest: Part = field(default_factory=Part)
    probes: Part = field(default_factory=Part)
    probe_chance: float = PROBES
    alone: bool = False  # whether the others had nothing to do in the last round
    struggling: bool = False  # whether the last round showed that a `MetropolisScan` is not enough

    def __repr__(self) -> str:
        return "the default kernel"

    def step(self, walker: Walker) -> bool:
        if (
            walker.rng.uniform() < self.probe_chance
        ):  # alone, since CPython must repeat it if it overflows
            if walker.rng.uniform() < 0.5:
                return self.probe(SingleSite(), walker)
            return self.probe(Resample(1.0), walker)
        moved, density = self.rest.step(self.others, walker), self.nuts.density
        if density.taped:
            moved |= self.smooth.step(self.nuts, walker)
            density.taped |= not self.nuts.tuning  # too late to give up: that place is a wall
        return moved

    def probe(self, kernel: Kernel, walker: Walker) -> bool:
        """Under vague priors these moves often overflow, which is dear, so they are made rarer.

        They become common again if few do, as when only a wild start was to blame.
        """
        errors = sum(walker.run.errors.values())
        moved = self.probes.step(kernel, walker)
        if self.nuts.tuning:
            factor = 0.25 if sum(walker.run.errors.values()) > errors else 1.25
            self.probe_chance = min(max(self.probe_chance * factor, FEWEST_PROBES), PROBES)
        return moved

    def show(self, walker: Walker) -> None:
        self.others.show(walker)

    def begin(self, walker: Walker) -> None:
        self.nuts.begin(walker)
        self.nuts.density.by_differences = False
        self.others.begin(walker)

    @classmethod
    def adapt(cls, copies: Sequence[Self]) -> None:
        smooth, rest = total([x.smooth for x in copies]), total([x.rest for x in copies])
        all_nuts, nuts = [x.nuts for x in copies], copies[0].nuts
        taped = all(x.density.taped for x in all_nuts)
        tuned = nuts.rounds > 0
        cautious = nuts.cautious
        stuck = tuned and smooth.accepted < STUCK * smooth.proposed
        walled = tuned and sum(x.boundary_hits for x in all_nuts) > WALLED * smooth.proposed
        if not NUTS.leave_out_steps(all_nuts):
            NUTS.adapt(all_nuts)
        walled &= not all(x.reflects for x in all_nuts)
        irregular = tuned and nuts.rounds > 0 and not nuts.steady
        others, turns = copies[0].others, turns_of(copies[0].others)
        others.adapt([x.others for x in copies])
        rest.work = rest.work * turns_of(others) // turns  # as its steps will be from now on
        probe_chance = math.prod(x.probe_chance ** (1 / len(copies)) for x in copies)
        for each in copies:
            each.probe_chance, each.alone = probe_chance, not rest.work
            each.struggling = (
                not taped or stuck or walled or irregular or (cautious and nuts.divergent)
            )
            each.nuts.density.taped = taped
            each.smooth, each.rest = parts_for(smooth, rest, STUCK_SHARE if stuck else 0.5)
            if isinstance(each.others, MetropolisScan):
                each.others.labels = dict(nuts.density.left_out)

    def settled(self) -> bool:
        return (self.nuts.settled() or not self.nuts.density.taped) and self.others.settled()

    def needs_tuning(self) -> bool:
        return self.nuts.needs_tuning() or not self.alone

    def freeze(self) -> None:
        self.nuts.freeze()
        self.others.freeze()
        self.smooth, self.rest, self.probes = (
            Part(x.rate) for x in (self.smooth, self.rest, self.probes)
        )

    def tallies(self, proposed: int, accepted: int) -> list[Tally]:
        smooth, rest = self.smooth, self.rest
        own, (name, *counts) = self.nuts.tallies(smooth.proposed, smooth.accepted)
        return [
            own,
            (
                name if isinstance(self.others, MetropolisScan) else COVERED_DIVERGENCES,
                counts[0],
                counts[1],
            ),
            *(self.others.tallies(rest.proposed, rest.accepted) if rest.work else ()),
            ("blind move", self.probes.proposed, self.probes.accepted),
        ]


def turns_of(kernel: Kernel) -> int:
    return kernel.plan.turns if isinstance(kernel, AdaptiveMixture) else 1


def total(parts: list[Part]) -> Part:
    counts = zip(*((part.proposed, part.accepted, part.work) for part in parts))
    return Part(0.0, *map(sum, counts))


def parts_for(smooth: Part, rest: Part, share: float) -> tuple[Part, Part]:
    """The rates that give NUTS a share of the work, with the dearer kernel once in a step."""
    if not (smooth.work and rest.work):
        return Part(), Part()
    ratio = share / (1 - share) * (rest.work / rest.proposed) / (smooth.work / smooth.proposed)
    if ratio > 1 or share < 0.5:
        return Part(min(ratio, MOST_TURNS)), Part()
    return Part(), Part(min(1 / ratio, MOST_TURNS))
