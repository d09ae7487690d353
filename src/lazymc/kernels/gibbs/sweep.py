"""Sweeps over the iterations of a model's loops, for a model that has been given that ability."""

import math
from collections.abc import Sequence
from dataclasses import field

from lazymc.deferred import dataclass
from lazymc.kernels.gibbs.sticks import move_concentration, resample_sticks
from lazymc.kernels.moves.base import Arm, Move
from lazymc.kernels.moves.one_site import shift_coordinate
from lazymc.kernels.moves.site_scan import SiteScan
from lazymc.kernels.walker import Walker, source_of
from lazymc.language.rng import GOLDEN, Rng
from lazymc.language.roles import RESTAURANT
from lazymc.language.sweeping import BY_ENUMERATION, CLUSTERS, NO_SWEEP, SHARES
from lazymc.language.trace import label_of
from lazymc.transforms.agreement import FailedCheck

TITLES = ("sweep by enumeration", "sweep by steps")  # in the order of their ways
ACCEPTANCE = 0.4
FIRST_CHANCES = (0.2, 0.1)
MOST_STRAYS, STRAY_STEPS = 64, 4  # in all, and after one sweep
SELDOM = 0.1  # of the sweeps
PATIENCE = 2  # acceptances that a `Trial` is credited with


@dataclass
class Trial:
    """How often a move that suits only some models has worked in warm-up."""

    tries: int = 0
    successes: int = 0

    def is_worthwhile(self) -> bool:
        return self.successes + PATIENCE > SELDOM * self.tries

    def is_reliable(self) -> bool:
        return self.successes + PATIENCE > (1 - SELDOM) * self.tries

    def count(self, accepted: bool) -> None:
        self.tries += 1
        self.successes += int(accepted)


@dataclass
class Sweeps(Move):
    """The model makes the moves, each of which keeps the posterior, so the result is accepted.

    A stray is a choice that no sweep draws, though it has the label of some that are drawn: the
    state before a loop, say. Other moves would take it for one of those, so it gets a step here.
    """

    able: bool = False
    nested: bool = False  # whether it can sweep a loop that has another inside
    looping: bool = True  # whether a sweep itself moves anything
    sharing: bool = False  # whether the model can propose its shares
    mixing: bool = False  # whether it can propose the clusters of a mixture
    reach: float = 0.5
    tuning: bool = True
    listings: int = 0  # sweeps by enumeration
    failures: int = 0  # of those
    incomplete: int = 0  # of those, that left some choice to other moves
    phase: float = 0.0
    clustering: Trial = field(default_factory=Trial)
    outer_listing: Trial = field(default_factory=Trial)
    shares: Trial = field(default_factory=Trial)
    looped: dict[int, bool] = field(default_factory=dict)  # a set: the labels of loops' choices
    redrawn: dict[int, bool] = field(default_factory=dict)  # other labels: whether all were drawn
    strays: list[int] = field(default_factory=list)  # addresses
    next_stray: int = 0

    def move(self, walker: Walker, arm: int, sites: SiteScan) -> bool:
        """Sweep, move what goes with the swept choices, and say whether anything changed."""
        sweep, changes = walker.run.sweep, walker.changes
        sweep.noting = self.tuning
        walker.decide(move_concentration(walker))
        seated = self.mixing and self.try_proposal(walker, CLUSTERS, self.clustering)
        if self.looping:
            self.sweep(walker, arm)
        # A move may be picked by what warm-up has learned, but not by the fate of the last.
        if not (self.mixing and self.clustering.is_reliable()):
            seated = walker.decide(resample_sticks(walker)) or seated
        if self.sharing:
            self.try_proposal(walker, SHARES, self.shares)
        if self.tuning:
            self.take_note(walker, arm, seated)
        sweep.noting = False
        for _ in range(min(len(self.strays), STRAY_STEPS)):
            self.next_stray = (self.next_stray + 1) % len(self.strays)
            position = walker.run.find(self.strays[self.next_stray])
            if position >= 0:
                reach = self.reach * math.exp(2 * walker.rng.normal() - 1)
                walker.decide(shift_coordinate(walker, position, reach, True))
        return walker.changes != changes

    def sweep(self, walker: Walker, way: int) -> None:
        sweep = walker.run.sweep
        walker.hold_values()
        sweep.way, sweep.beta, sweep.reach = BY_ENUMERATION + way, walker.beta, self.reach
        sweep.proposed, sweep.accepted, sweep.failed = 0, 0, False
        sweep.outer = self.nested and self.goes_outside(way, walker.rng)
        alive = walker.evaluate()
        sweep.way = NO_SWEEP
        if not alive:
            raise FailedCheck
        walker.accept()

    def goes_outside(self, way: int, rng: Rng) -> bool:
        """Of nested loops, the outer is enumerated if it can be. Steps go where that fails."""
        if way == 0:
            return self.outer_listing.is_reliable()
        return self.failures == 0 or rng.uniform() < 0.5

    def try_proposal(self, walker: Walker, way: int, trial: Trial) -> bool:
        """Have the model make a proposal, if it is worthwhile, and say whether it is accepted."""
        if not trial.is_worthwhile():
            return False
        sweep = walker.run.sweep
        walker.hold_values()
        sweep.way, sweep.beta, sweep.noting = way, walker.beta, self.tuning and trial.is_reliable()
        accepted = walker.decide(walker.propose())
        sweep.way, sweep.noting = NO_SWEEP, self.tuning
        if self.tuning:
            trial.count(accepted)
        return accepted

    def take_note(self, walker: Walker, way: int, seated: bool) -> None:
        sweep = walker.run.sweep
        complete = self.note_drawn(walker, seated)
        if way == 0 and sweep.outer:
            self.outer_listing.count(not sweep.failed)
        if way == 0 and not (sweep.outer and sweep.failed):
            self.listings += 1
            self.failures += int(sweep.failed)
            self.incomplete += int(sweep.failed or not complete)
        surplus = (sweep.accepted - ACCEPTANCE * sweep.proposed) / (sweep.proposed + 50)
        self.reach = min(max(self.reach * math.exp(surplus), 1e-12), 4.0)

    def note_drawn(self, walker: Walker, seated: bool) -> bool:
        """Learn labels and strays from the latest sweep. Says whether no other choice is left."""
        trace, sweep = walker.current, walker.run.sweep
        left, complete = [], True
        for i, address in enumerate(trace.addresses):
            if address not in sweep.drawn:
                left.append(i)
            elif sweep.drawn[address]:
                self.looped[label_of(trace, i)] = True
            else:
                self.redrawn.setdefault(label_of(trace, i), True)
        sweep.drawn.clear()
        for i in left:
            address, own = trace.addresses[i], label_of(trace, i)
            if trace.names[i] in RESTAURANT and seated:
                self.redrawn[own] = True
            elif address not in self.strays:
                complete = False
                if own in self.redrawn:
                    self.redrawn[own] = False
                if own in self.looped and not sweep.failed and len(self.strays) < MOST_STRAYS:
                    self.strays.append(address)
        return complete

    @property
    def labels(self) -> list[int]:
        """Those whose choices need little else. Not compiled."""
        return [*self.looped, *(own for own, always in self.redrawn.items() if always)]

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

    def begin(self, walker: Walker) -> None:
        """See whether the model can sweep."""
        model = source_of(walker.model)
        self.able = getattr(model, "sweeps", False)
        self.sharing = bool(getattr(model, "shares", None))
        self.mixing = bool(getattr(model, "clusters", None))
        self.looping = any(getattr(model, name, None) for name in ("sweep", "conditional"))
        self.nested = bool(getattr(model, "outer_sweep", None))

    def arms(self) -> list[Arm]:
        """Steps are for what enumeration leaves."""
        unsure = self.listings < 10 or self.failures > SELDOM * self.listings
        ready = [self.able, self.able and (unsure or self.nested)]
        return [Arm(*parts, sweeps=True) for parts in zip(TITLES, ready, FIRST_CHANCES)]

    def freeze(self) -> None:
        self.tuning = False
