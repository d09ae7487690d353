"""Sweeps over the iterations of a model's loops, for a model that has been given that ability."""

import math
from dataclasses import dataclass, field

from lazymc.errors import fail
from lazymc.kernels.walker import Walker
from lazymc.language.rng import Rng
from lazymc.language.sweeping import BY_ENUMERATION, NO_SWEEP

TITLES = ("sweep by enumeration", "sweep by steps")  # in the order of their ways
ACCEPTANCE = 0.4
FIRST_CHANCE, FIRST_TURNS = 0.1, 8  # of each way, and of a step, in the first round of warm-up
GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass
class Sweeps:
    """The model makes the moves, each of which keeps the posterior, so the result is accepted."""

    able: bool = False
    reach: float = 0.5
    tuning: bool = True
    listings: int = 0  # sweeps by enumeration
    failures: int = 0  # of those
    phase: float = 0.0
    labels: dict[int, int] = field(default_factory=dict)  # a set: those that sweeps have met

    def move(self, walker: Walker, way: int) -> bool:
        """Sweep, and say whether anything changed."""
        sweep, changes = walker.run.sweep, walker.changes
        walker.hold_values()
        sweep.way, sweep.beta, sweep.reach = BY_ENUMERATION + way, walker.beta, self.reach
        sweep.proposed, sweep.accepted, sweep.failed = 0, 0, False
        alive = walker.evaluate()
        sweep.way = NO_SWEEP
        if not alive:
            fail("a sweep led to a run of weight zero", "pass `transform=False` to `infer`.")
        walker.accept()
        if self.tuning:
            if way == 0:
                self.listings += 1
                self.failures += int(sweep.failed)
            self.labels.update(sweep.labels)
            surplus = (sweep.accepted - ACCEPTANCE * sweep.proposed) / (sweep.proposed + 50)
            self.reach = min(max(self.reach * math.exp(surplus), 1e-12), 4.0)
        return walker.changes != changes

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
        return [FIRST_CHANCE * ready for ready in self.ready()]

    def ready(self) -> list[bool]:
        """Whether each way is of use: enumeration leaves nothing for steps. Not compiled."""
        unsure = self.listings < 10 or self.failures > 0.1 * self.listings
        return [self.able, self.able and unsure]
