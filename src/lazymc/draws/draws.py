"""The arrays that a run of inference leaves behind."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.deferred import dataclass
from lazymc.kernels.base import COVERED_DIVERGENCES, DIVERGENCES


@dataclass(frozen=True)
class Acceptance:
    """How often one move was proposed and accepted after warm-up, over all chains."""

    move: str
    proposed: int
    accepted: int


@dataclass(frozen=True)
class Draws:
    """Kept draws. Every array is chains by draws.

    A quantity is bool, int or float, with NaN where a draw lacks it; or it has dtype object and
    holds strings, with NaN where a draw lacks it. Elements of a returned array are quantities of
    their own, named like `theta[0]`.
    """

    quantities: Mapping[str, NDArray[Any]]
    logw: NDArray[np.float64]  # the log weight of the run
    log_joint: NDArray[np.float64]  # the log weight plus the log prior density of the choices
    size: NDArray[np.int64]  # the number of choices
    moved: NDArray[np.bool_]  # whether any choice has another value than in the draw before
    acceptance: tuple[Acceptance, ...] = ()
    thin: int = 1  # steps per kept draw
    # Quantities that never changed here, though a search from the prior found runs of comparable
    # weight in which they differ: stuck, not constant.
    suspects: frozenset[str] = frozenset()
    weights_ess: float | None = None  # set if the draws were resampled from weighted runs
    pareto_k: float | None = None  # of those weights, if the runs came from an approximation
    continuous: bool = False  # whether a draw has a continuous choice, which must be able to move
    # Where the draws come near a limit of floating point or of size that the model does not have.
    # Each continues a sentence that begins "the posterior".
    walls: tuple[str, ...] = ()
    # If the draws were shuffled by a symmetry: the quantities that it changes, with every draw in
    # one labelling; and what is arbitrary in them, such as "order".
    aligned: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    arbitrary: str = ""
    unshuffled: float = (
        0.0  # the share of draws that a symmetry was not applied to, if it is notable
    )
    # On branches that may have much of the mass and none of the draws. Each continues "the branch".
    unexplored: tuple[str, ...] = ()
    collapses: tuple[str, ...] = ()  # of sequential Monte Carlo. Each continues "the particles".
    worst_step: str = ""  # of particle MCMC: sentences that are shown if anything is in trouble
    caveats: tuple[str, ...] = ()  # sentences on searches that were left unfinished

    @property
    def moves(self) -> list[Acceptance]:
        return [x for x in self.acceptance if x.move not in (DIVERGENCES, COVERED_DIVERGENCES)]
