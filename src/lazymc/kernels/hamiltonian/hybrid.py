"""The default kernel for a model with many continuous choices."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from lazymc.kernels.adaptive.kernel import Adaptive
from lazymc.kernels.base import Kernel, Tally
from lazymc.kernels.hamiltonian.nuts import NUTS
from lazymc.kernels.hamiltonian.tuning import LONGEST_STEP
from lazymc.kernels.resample import Resample
from lazymc.kernels.single_site import SingleSite
from lazymc.kernels.walker import Walker

PROBES = 1 / 32  # the chance in a step of each blind move, while the others sleep
MOST_TURNS = 16  # of one kernel, in a step
WALLED = 0.02  # the share of trajectories that may meet a wall before the others wake
STUCK, STUCK_SHARE = 0.3, 0.1  # if a smaller share of them gets anywhere, NUTS gets this much work


@dataclass
class Part:
    """How often a kernel moves in a step, and how it has done in this round."""

    rate: float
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
class Hybrid(Kernel):
    """NUTS for the continuous choices, and the other moves for as much as that leaves undone.

    If it leaves nothing they sleep, and rare blind moves keep every state within reach. Otherwise
    the two share the work equally.
    """

    awake: bool
    nuts: NUTS = field(default_factory=NUTS)
    others: Adaptive = field(default_factory=Adaptive)
    smooth: Part = field(default_factory=lambda: Part(1.0))
    rest: Part = field(default_factory=lambda: Part(1.0))
    rounds_awake: int = 0

    def __repr__(self) -> str:
        return "the default kernel"

    def step(self, walker: Walker) -> bool:
        moved, usable = False, self.nuts.density.taped
        if self.awake or not usable:
            moved = self.rest.step(self.others, walker)
        elif (chance := walker.rng.uniform()) < 2 * PROBES:
            moved = SingleSite().step(walker) if chance < PROBES else Resample(1.0).step(walker)
        return (usable and self.smooth.step(self.nuts, walker)) or moved

    def begin(self, walker: Walker) -> None:
        self.nuts.begin(walker)
        self.nuts.density.by_differences = False
        self.others.begin(walker)

    @classmethod
    def adapt(cls, copies: Sequence[Self]) -> None:
        smooth, rest = total([x.smooth for x in copies]), total([x.rest for x in copies])
        usable, first = all(x.nuts.density.taped for x in copies), copies[0]
        stuck = first.nuts.rounds > 0 and smooth.accepted < STUCK * smooth.proposed
        walled = sum(x.nuts.walls for x in copies) > WALLED * smooth.proposed
        capped = first.nuts.sizes.most < LONGEST_STEP
        if not NUTS.leave_out_steps([x.nuts for x in copies]):
            NUTS.adapt([x.nuts for x in copies])
        irregular = not first.nuts.metric.core and first.nuts.rounds > 1
        awake = first.awake or not usable or irregular or (first.nuts.rounds > 1 and walled)
        awake = awake or bool(first.nuts.density.left_out) or (capped and first.nuts.divergent)
        rates = 1.0, 1.0
        if rest.proposed:
            Adaptive.adapt([x.others for x in copies])
        if rest.proposed and smooth.proposed and usable:
            share = STUCK_SHARE if stuck else 0.5
            ratio = (
                share
                / (1 - share)
                * rest.work
                / rest.proposed
                / (smooth.work / smooth.proposed + 1)
            )
            rates = (
                (min(ratio, MOST_TURNS), 1.0)
                if ratio > 1 or stuck
                else (1.0, min(1 / ratio, MOST_TURNS))
            )
        for each in copies:
            each.awake, each.nuts.density.taped = awake or stuck, usable
            each.smooth, each.rest = map(Part, rates)
            each.rounds_awake += bool(rest.proposed)

    def settled(self) -> bool:
        tuned = self.others.settled() and self.rounds_awake > 2
        return (self.nuts.settled() or not self.nuts.density.taped) and (tuned or not self.awake)

    def freeze(self) -> None:
        self.nuts.freeze()
        self.others.freeze()
        self.smooth, self.rest = Part(self.smooth.rate), Part(self.rest.rate)

    def tallies(self, proposed: int, accepted: int) -> list[Tally]:
        smooth, rest = self.smooth, self.rest
        own = self.nuts.tallies(smooth.proposed, smooth.accepted)
        return own + self.others.tallies(rest.proposed, rest.accepted)


def total(parts: list[Part]) -> Part:
    counts = zip(*((part.proposed, part.accepted, part.work) for part in parts))
    return Part(0.0, *map(sum, counts))
