"""Sweeps over the iterations of a model's loops, for a model that has been given that ability."""

import math
from dataclasses import dataclass

from lazymc.errors import fail
from lazymc.kernels.walker import Walker
from lazymc.language.sweeping import BY_ENUMERATION, NO_SWEEP

TITLES = ("sweep by enumeration", "sweep by steps")  # in the order of their ways
ACCEPTANCE = 0.4
FIRST_CHANCE = 0.02  # of each way, in the first round of warm-up


@dataclass
class Sweeps:
    """The model makes the moves, each of which keeps the posterior, so the result is accepted."""

    able: bool = False
    reach: float = 0.5
    tuning: bool = True

    def move(self, walker: Walker, way: int) -> bool:
        """Sweep, and say whether anything changed."""
        sweep, changes = walker.run.sweep, walker.changes
        walker.hold_values()
        sweep.way, sweep.beta, sweep.reach = BY_ENUMERATION + way, walker.beta, self.reach
        sweep.proposed = sweep.accepted = 0
        alive = walker.evaluate()
        sweep.way = NO_SWEEP
        if not alive:
            fail("a sweep led to a run of weight zero", "pass `transform=False` to `infer`.")
        walker.accept()
        if self.tuning:
            surplus = (sweep.accepted - ACCEPTANCE * sweep.proposed) / (sweep.proposed + 50)
            self.reach = min(max(self.reach * math.exp(surplus), 1e-12), 4.0)
        return walker.changes != changes

    def begin(self, walker: Walker) -> list[float]:
        """See whether the model can sweep. Returns the first chance of each way. Not compiled."""
        self.able = hasattr(getattr(walker.model, "data", walker.model), "sweep")
        return [FIRST_CHANCE * ready for ready in self.ready()]

    def ready(self) -> list[bool]:
        """Whether each way is of use. Not compiled."""
        return [self.able] * len(TITLES)
