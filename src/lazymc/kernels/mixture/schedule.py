"""The arms of the default kernel, and the plan by which a step picks among them."""

from dataclasses import dataclass, field

from lazymc.kernels.gibbs import sweep
from lazymc.kernels.moves import adaptive_metropolis, block_sites
from lazymc.kernels.moves.independence import IndependenceProposal
from lazymc.kernels.moves.prior_reversible import PCN, AdaptiveResample, Restart
from lazymc.kernels.moves.site_scan import EXCHANGE, WAYS
from lazymc.kernels.moves.subtree_rewrite import SubtreeRewrite

SINGLES = (
    IndependenceProposal.title,
    Restart.title,
    AdaptiveResample.title,
    PCN.title,
    SubtreeRewrite.title,
)
TITLES = (*SINGLES, *adaptive_metropolis.TITLES, *block_sites.TITLES)
SWEEP, TITLES = len(TITLES), (*TITLES, *sweep.TITLES)
INDEPENDENCE, RESTART, SCATTER, DRIFT, REWRITE, JOINT = range(6)
BLOCK = JOINT + len(adaptive_metropolis.TITLES)
WHOLE = len(TITLES)  # arms that move the whole trace; those of the groups of choices follow
EXCHANGES = slice(WHOLE + EXCHANGE, None, WAYS)


@dataclass
class StepSchedule:
    """How a step goes: so many turns, each given to an arm on the whole trace or to the scan."""

    turns: int = 1
    bounds: list[float] = field(default_factory=list)  # the running sum of the arms' chances
    odds: list[float] = field(default_factory=list)  # for `Sites`
    runs: float = 0.0  # of the model, in a step

    def copy(self) -> "StepSchedule":
        return StepSchedule(self.turns, self.bounds[:], self.odds[:], self.runs)
