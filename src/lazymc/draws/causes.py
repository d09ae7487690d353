"""Why chains mix badly, as far as their draws can tell, and what to try."""

from enum import Enum

from lazymc.draws.diagnostics import Summary
from lazymc.draws.draws import Draws
from lazymc.draws.mixing import RHAT_LIMIT

HIGH_ACCEPTANCE = 0.55  # a well-tuned random walk accepts 0.23 to 0.44 of its proposals
LOW_ACCEPTANCE = 0.05
SLOW_STEPS = 25  # per effective draw
SETTLED_ESS = 25  # per chain: it has explored the region that it is in


class Cause(Enum):
    """A likely cause and what to try, the gravest first."""

    WALL = (
        "rounding, overflow or a limit of size cuts the posterior off, where the model does not",
        "the fix above. A longer run will not help",
    )
    UNEXPLORED = (
        "a branch of the model that may matter, and that no move leads into",
        "a larger max_seconds; or make each branch a model, and weigh them by evidence()",
    )
    COLLAPSE = (
        "few particles are where the data, or a later step, need them to be",
        "more particles or a larger max_seconds; checking that step's data and noise; or infer()",
    )
    POOR_FIT = (
        "the posterior is too far from normal for the approximation, or has too many dimensions",
        "infer()",
    )
    UNEVEN_WEIGHTS = (
        "a few runs carry most of the weight",
        "more draws, or infer(), which does not need the prior to be near the posterior",
    )
    NEVER_MOVED = (
        "a chain that never moved. Either its steps are too large, or no single move keeps the "
        "conditions true",
        "the default kernel, smaller steps, or a kernel that changes several choices at once, "
        "such as Resample(0.5)",
    )
    STUCK = (
        "the chains move, but no move changes this, so they may be stuck in different modes",
        "the default kernel, Tempered(kernel), or restarts, as in Resample(0.5, restart=0.1)",
    )
    MODES = (
        "the chains are in different modes: each has settled, but not in the same place",
        "Tempered(kernel). If the modes only swap labels, return quantities that ignore the labels",
    )
    PARTLY_SYMMETRIC = (
        "parts or signs that are interchangeable in only some runs, or a run that was stopped. "
        "Either favours one labelling",
        "sorting the parts, or fixing the signs, in what the model returns",
    )
    DIVERGENT = (
        "a region, such as the neck of a funnel, that is too narrow for the steps of NUTS",
        "a longer warm-up, which shortens the steps, or priors that keep scales away from 0",
    )
    SMALL_STEPS = (
        "the steps are too small: most are accepted, yet the chains travel slowly",
        "the default kernel, which tunes itself, or a larger scale in RandomWalk or p in Resample",
    )
    LARGE_STEPS = (
        "the steps are too large: nearly all that change anything are rejected",
        "the default kernel, which tunes itself, or a smaller scale in RandomWalk or p in Resample",
    )
    TOO_SHORT = (
        "the run is too short",
        "a longer run: .extend(), more draws, or a larger max_seconds",
    )

    def __init__(self, explanation: str, remedy: str) -> None:
        self.explanation = explanation
        self.remedy = remedy


def steps_per_effective_draw(summary: Summary, draws: Draws) -> float:
    """The autocorrelation time, in steps of the kernel."""
    return draws.moved.size * draws.thin * summary.share / summary.ess


def acceptance_rates(draws: Draws) -> list[float]:
    """The share of proposals that each move accepted."""
    return [move.accepted / move.proposed for move in draws.moves if move.proposed]


def step_size_fault(summary: Summary, draws: Draws) -> Cause | None:
    """The fault, if a quantity mixes slowly and every move errs on the same side."""
    rates = acceptance_rates(draws)
    if rates and steps_per_effective_draw(summary, draws) > SLOW_STEPS:
        if min(rates) > HIGH_ACCEPTANCE:
            return Cause.SMALL_STEPS
        # A proposal that changes nothing, as `Resample` often makes, counts as accepted.
        if min(max(rates), draws.moved.mean()) < LOW_ACCEPTANCE:
            return Cause.LARGE_STEPS
    return None


def likely_cause(summary: Summary, draws: Draws) -> Cause:
    """Why a quantity failed to converge."""
    if draws.weights_ess is not None:
        uneven = draws.weights_ess < draws.moved.size / 2
        cause = Cause.UNEVEN_WEIGHTS if draws.pareto_k is None else Cause.POOR_FIT
        return cause if uneven else Cause.TOO_SHORT
    if summary.stuck_chains:
        moving = draws.moved[list(summary.stuck_chains), 1:].any(axis=1)
        if not moving.all():
            return Cause.NEVER_MOVED
        too_large = step_size_fault(summary, draws) is Cause.LARGE_STEPS
        return Cause.LARGE_STEPS if too_large else Cause.STUCK
    chains = len(draws.moved)
    # Among 2m half-chains that agree, R-hat squared exceeds 1 by about 2m / ESS.
    excess = (summary.rhat**2 - 1) * summary.ess_within / (2 * chains)
    if summary.rhat > RHAT_LIMIT and summary.ess_within > SETTLED_ESS * chains and excess > 10:
        return Cause.MODES
    return step_size_fault(summary, draws) or Cause.TOO_SHORT
