"""Sweeps over the iterations of a model's loops, for a model that has been given that ability."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from lazymc.errors import fail
from lazymc.kernels.adaptive.one_site import shift_coordinate
from lazymc.kernels.adaptive.reseating import reseat
from lazymc.kernels.walker import Walker
from lazymc.language.rng import Rng
from lazymc.language.sweeping import BY_ENUMERATION, NO_SWEEP
from lazymc.language.trace import label, label_of
from lazymc.processes.restaurant import STICK, TABLE

TITLES = ("sweep by enumeration", "sweep by steps")  # in the order of their ways
ACCEPTANCE = 0.4
FIRST_CHANCES, FIRST_TURNS = (0.2, 0.1), 5  # of each way, and of a step, as warm-up starts
GOLDEN = (math.sqrt(5) - 1) / 2
MOST_STRAYS = 4
SELDOM = 0.1  # of the sweeps
PATIENCE = 2  # clustering is given up once it is this far short of being accepted seldom


@dataclass
class Sweeps:
    """The model makes the moves, each of which keeps the posterior, so the result is accepted.

    A stray is a choice that no sweep draws, though it has the label of some that are drawn: the
    state before a loop, say. Other moves would take it for one of those, so it gets a step here.
    """

    able: bool = False
    reach: float = 0.5
    tuning: bool = True
    sweeps: int = 0
    clusterings: int = 0  # that came with them
    listings: int = 0  # sweeps by enumeration
    failures: int = 0  # of those
    incomplete: int = 0  # of those, that left some choice to other moves
    phase: float = 0.0
    labels: dict[int, int] = field(default_factory=dict)  # a set: those that sweeps have drawn
    strays: list[int] = field(default_factory=list)  # addresses

    def move(self, walker: Walker, way: int) -> bool:
        """Sweep, move what goes with the swept choices, and say whether anything changed."""
        changes = walker.changes
        self.sweep(walker, way)
        if (walker.run.sweep.clustered or walker.decide(reseat(walker))) and self.tuning:
            self.labels[label(STICK, False)] = 1
        for address in self.strays:
            position = walker.run.find(address)
            if position >= 0:
                reach = self.reach * math.exp(walker.rng.normal())
                walker.decide(shift_coordinate(walker, position, reach, True))
        return walker.changes != changes

    def sweep(self, walker: Walker, way: int) -> None:
        sweep = walker.run.sweep
        walker.hold_values()
        sweep.way, sweep.beta, sweep.reach = BY_ENUMERATION + way, walker.beta, self.reach
        sweep.proposed, sweep.accepted, sweep.failed, sweep.noting = 0, 0, False, self.tuning
        sweep.clustering, sweep.clustered = (
            self.clusterings + PATIENCE > SELDOM * self.sweeps,
            False,
        )
        alive = walker.evaluate()
        sweep.way, sweep.noting = NO_SWEEP, False
        if not alive:
            fail("a sweep led to a run of weight zero", "pass `transform=False` to `infer`.")
        walker.accept()
        if self.tuning:
            complete = self.note_drawn(walker)
            self.sweeps += 1
            self.clusterings += int(sweep.clustered)
            if way == 0:
                self.listings += 1
                self.failures += int(sweep.failed)
                self.incomplete += int(sweep.failed or not complete)
            surplus = (sweep.accepted - ACCEPTANCE * sweep.proposed) / (sweep.proposed + 50)
            self.reach = min(max(self.reach * math.exp(surplus), 1e-12), 4.0)

    def note_drawn(self, walker: Walker) -> bool:
        """Learn labels and strays from the latest sweep. Says whether no other choice is left."""
        trace, sweep = walker.current, walker.run.sweep
        left, last, complete = [], -1, True
        for i, address in enumerate(trace.addresses):
            if address not in sweep.drawn:
                left.append(i)
            elif (own := label_of(trace, i)) != last:
                self.labels[own], last = 1, own
        sweep.drawn.clear()
        for i in left:
            known = label_of(trace, i) in self.labels
            seated = trace.names[i] == STICK or (sweep.clustered and trace.names[i] == TABLE)
            if not ((known and seated) or trace.addresses[i] in self.strays):
                complete = False
                if known and not sweep.failed and len(self.strays) < MOST_STRAYS:
                    self.strays.append(trace.addresses[i])
        return complete

    @staticmethod
    def suffice(copies: Sequence["Sweeps"]) -> bool:
        """Whether sweeps by enumeration draw every choice, or nearly always do. Not compiled."""
        listings = sum(each.listings for each in copies)
        return sum(each.incomplete for each in copies) < SELDOM * listings

    def spin(self, rng: Rng) -> float:
        """A number in [0, 1) that picks the next move.

        A step without a sweep does little, so with sweeps these are spread evenly, not at random.
        """
        if not self.able:
            return rng.uniform()
        self.phase = (self.phase + GOLDEN) % 1
        return self.phase

    def begin(self, walker: Walker) -> list[float]:
        """See whether the model can sweep. Returns the first chance of each way. Not compiled."""
        self.able = hasattr(getattr(walker.model, "data", walker.model), "sweep")
        return [chance * ready for chance, ready in zip(FIRST_CHANCES, self.ready())]

    def ready(self) -> list[bool]:
        """Whether each way is of use: enumeration leaves nothing for steps. Not compiled."""
        unsure = self.listings < 10 or self.failures > SELDOM * self.listings
        return [self.able, self.able and unsure]
