"""The protocol of a move of the default kernel.

To add a move, subclass `Move` in a module here, and list it in `MOVES` of `mixture/kernel.py`.
`prior_reversible.py` has the shortest examples, and `SingleSite` shows the correction for a move
that picks one of a varying number of choices.
"""

from collections.abc import Sequence
from typing import Self

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.warmup_draws import PooledDraws
from lazymc.kernels.moves.site_scan import SiteScan
from lazymc.kernels.walker import Walker
from lazymc.language.trace import Trace


@dataclass(frozen=True)
class Arm:
    """One way to make a move. The default kernel gives each a share of its work."""

    title: str  # in `post.draws.acceptance`
    ready: bool = True  # whether it has learned enough to be of use
    first_chance: float = 0.0  # of each turn, in the first round of warm-up
    exploration: float = 0.0  # its share of the first later round in which it is ready
    claim: float = 0.0  # the share of the work that it gets, whatever its jumps seem to be worth
    from_prior: bool = False  # whether it draws blindly, so that its runs may be very long
    restarts: bool = False  # whether it is the one arm that proposes whole runs from the prior
    fitted: bool = False  # whether it is the one independence proposal that is fitted to warm-up
    sweeps: bool = False  # whether it is a Gibbs sweep
    dense: bool = False  # whether a proposal costs as much as a choice, for each choice


class Move:
    """A Markov transition that keeps the posterior, and learns from the states of all chains.

    A subclass is a dataclass, of which each chain has a copy. `move`, `notice` and `covers` are
    compiled, and the rest run in CPython between rounds of warm-up.
    """

    def move(self, walker: Walker, arm: int, sites: SiteScan) -> bool:
        """Move by one of its arms, and say whether that was accepted.

        `sites` has the step size that suits each single choice.
        """
        raise NotImplementedError

    def arms(self) -> list[Arm]:
        """Its arms, as it now stands. Their number never changes."""
        raise NotImplementedError

    def begin(self, walker: Walker) -> None:
        """Get ready for a chain that has just found its first state."""

    def notice(self, one: Trace, other: Trace) -> None:
        """In warm-up, see the two states of an accepted blind or single-site move."""

    def covers(self, trace: Trace) -> bool:
        """Whether it could propose a trace from any other."""
        return False

    def renames(self, addresses: set[int]) -> set[int]:
        """Those of some addresses among which it shifts values, whose jumps so mean nothing."""
        return set()

    @classmethod
    def learn(cls, copies: Sequence[Self], pooled: PooledDraws) -> None:
        """Tune every chain's copy after a round of warm-up."""

    def settled(self) -> bool:
        """Whether the last `learn` changed so little that warm-up may end."""
        return True

    def freeze(self) -> None:
        """Stop adapting: warm-up is over."""
