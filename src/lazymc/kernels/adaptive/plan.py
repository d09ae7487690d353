"""The arms of the default kernel, and the plan by which a step picks among them."""

from dataclasses import dataclass, field

from lazymc.kernels import sweep
from lazymc.kernels.adaptive import flock, joint
from lazymc.kernels.adaptive.atlas import Atlas
from lazymc.kernels.adaptive.blind import Drift, Restart, Scatter
from lazymc.kernels.adaptive.rewrites import Rewrites
from lazymc.kernels.adaptive.sites import EXCHANGE, WAYS

SINGLES = (Atlas.title, Restart.title, Scatter.title, Drift.title, Rewrites.title)
TITLES = (*SINGLES, *joint.TITLES, *flock.TITLES)
SWEEP, TITLES = len(TITLES), (*TITLES, *sweep.TITLES)
ATLAS, RESTART, SCATTER, DRIFT, REWRITE, JOINT = range(6)
FLOCK = JOINT + len(joint.TITLES)
WHOLE = len(TITLES)  # arms that move the whole trace; those of the groups of choices follow
EXCHANGES = slice(WHOLE + EXCHANGE, None, WAYS)


@dataclass
class Plan:
    """How a step goes: so many turns, each given to an arm on the whole trace or to the scan."""

    turns: int = 1
    bounds: list[float] = field(default_factory=list)  # the running sum of the arms' chances
    odds: list[float] = field(default_factory=list)  # for `Sites`
    runs: float = 0.0  # of the model, in a step

    def copy(self) -> "Plan":
        return Plan(self.turns, self.bounds[:], self.odds[:], self.runs)
