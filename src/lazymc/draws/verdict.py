"""Whether the draws can be trusted, and if not, why not."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lazymc.deferred import dataclass
from lazymc.draws.causes import (
    Cause,
    acceptance_rates,
    likely_cause,
    step_size_fault,
    steps_per_effective_draw,
)
from lazymc.draws.diagnostics import Summary, summarise
from lazymc.draws.draws import Draws
from lazymc.draws.levels import Floats
from lazymc.draws.mixing import FEWEST_DRAWS, RHAT_LIMIT
from lazymc.draws.remarks import (
    aligned_summaries,
    allowing_for_unseen,
    listed,
    on_symmetry,
    remarks,
)
from lazymc.kernels.base import COVERED_DIVERGENCES, DIVERGENCES

TAIL_NEED = 0.4  # of the target ESS
RUN_NEED = 0.25  # of the target ESS, for the log weight and the trace size
# A quantity in a smaller share of the draws than this needs proportionally fewer effective draws.
# Otherwise a list of unbounded length would never converge: longer runs meet ever rarer elements.
COMMON_SHARE = 0.25
ROUGH_ESS = 100
DIVERGENT_SHARE = 0.02  # of trajectories: more may bias NUTS
PARETO_LIMIT = 0.7  # of importance weights (Vehtari et al. 2024)
APPROXIMATION = "The approximation"
LISTED = 3


@dataclass(frozen=True)
class Trouble:
    """Something that has not converged."""

    name: str  # of a quantity, or "the log weight", "the trace size", "the run"
    symptom: str  # continues a sentence that begins with the name
    cause: Cause


@dataclass(frozen=True)
class Verdict:
    """The judgement of some draws. `str` gives it in words."""

    summaries: Mapping[str, Summary]
    troubles: tuple[Trouble, ...]  # the gravest first
    constants: tuple[str, ...]
    # The least ESS of all that is judged, at least 1. Where less than the target is needed, the
    # ESS is scaled up to match, so that target / least_ess is how much longer the run must be.
    least_ess: float
    target: float
    chains: int
    draws: int  # per chain
    notes: tuple[str, ...] = ()  # worth knowing, but no bar to convergence
    remarks: tuple[str, ...] = ()  # on numbers in the table that do not mean what they usually do

    @property
    def converged(self) -> bool:
        return not self.troubles

    @property
    def final(self) -> bool:
        """Whether a longer run would change nothing."""
        causes = {trouble.cause for trouble in self.troubles}
        lasting = {Cause.DIVERGENT, Cause.PARTLY_SYMMETRIC, Cause.UNEXPLORED}
        return Cause.WALL in causes or causes <= lasting

    @property
    def gravest_first(self) -> list[str]:
        """The names of the quantities: those in trouble, those with a remark, then the rest."""
        troubled = [trouble.name for trouble in self.troubles if trouble.name in self.summaries]
        heavy = [name for name, s in self.summaries.items() if s.tail and s.tail.heavy]
        odd = [name for name, s in self.summaries.items() if s.tail or s.angle]
        return list(dict.fromkeys([*troubled, *heavy, *odd, *self.summaries]))

    @property
    def headline(self) -> str:
        run = f"{_count(self.chains, 'chain')} of {_count(self.draws, 'draw')}"
        if not self.converged:
            return f"Not converged after {run}: do not trust these numbers yet."
        if all(summary.constant for summary in self.summaries.values()):
            return f"Converged after {run}."
        return (
            f"Converged after {run}: R-hat is at most {RHAT_LIMIT} "
            f"and the target of {self.target:,.0f} effective draws is met."
        )

    @property
    def paragraphs(self) -> list[list[str]]:
        """The lines that follow the headline: a paragraph for each cause, then the notes."""
        paragraphs = []
        for cause in Cause:
            if troubles := [trouble for trouble in self.troubles if trouble.cause is cause]:
                lines = [f"{trouble.name} {trouble.symptom}." for trouble in troubles[:LISTED]]
                if others := [trouble.name for trouble in troubles[LISTED:]]:
                    lines.append(f"Likewise {listed(others)}.")
                advice = [f"Likely cause: {cause.explanation}.", f"Try {cause.remedy}."]
                paragraphs.append(lines + advice)
        return paragraphs + [[line] for line in (*self.notes, *self.remarks)]

    def __str__(self) -> str:
        return "\n\n".join([self.headline, *map("\n".join, self.paragraphs)])


@dataclass(frozen=True)
class _Check:
    """A series to judge, and the shares of the target ESS that its bulk and its tails need."""

    name: str
    summary: Summary
    bulk: float = 1.0
    tail: float = TAIL_NEED

    @property
    def scaled_ess(self) -> float:
        if self.summary.stuck_chains or math.isnan(self.summary.ess):
            return 0.0
        tail = self.summary.ess_tail / self.tail if self.tail else math.inf
        return min(self.summary.ess / self.bulk, tail)

    def symptom(self, target: float) -> str:
        """What is wrong, if anything."""
        summary = self.summary
        if summary.stuck_chains and math.isnan(summary.ess):
            return "is stuck: it never changed, though other values are possible"
        if summary.stuck_chains:
            chains = "chain" if len(summary.stuck_chains) == 1 else "each of chains"
            numbers = listed([str(chain) for chain in summary.stuck_chains], most=8)
            return f"is stuck: it keeps one value in {chains} {numbers}, and the chains differ"
        faults = []
        if summary.rhat > RHAT_LIMIT:
            faults.append(f"R-hat {format_rhat(summary.rhat)} (at most {RHAT_LIMIT} is needed)")
        for kind, ess, need in (
            ("", summary.ess, self.bulk),
            (" tail", summary.ess_tail, self.tail),
        ):
            if ess < need * target:
                faults.append(f"{int(ess):,} effective{kind} draws of {need * target:,.0f} needed")
                break
        return "has " + " and ".join(faults) if faults else ""


def judge(draws: Draws, ess: float) -> Verdict:
    """Judge the returned quantities, the log weight and the trace size against a target ESS."""
    chains, length = draws.moved.shape
    has_choices = bool(draws.size.any())
    frozen = has_choices and not draws.moved[:, 1:].any()
    frozen &= draws.continuous or bool(draws.suspects)
    summaries = {}
    for name, array in draws.quantities.items():
        summary = summarise(name, array, draws.weights_ess)
        if summary.constant and (frozen or name in draws.suspects):
            stuck = tuple(range(chains))
            summary = replace(summary, constant=False, mcse=math.nan, stuck_chains=stuck)
        summaries[name] = summary

    judged = summaries | aligned_summaries(draws)
    checks = sorted(_checks(judged, draws), key=lambda check: (not check.tail, check.scaled_ess))
    troubles = [
        Trouble(check.name, symptom, likely_cause(check.summary, draws))
        for check in checks
        if (symptom := check.symptom(ess))
    ]
    least = min((check.scaled_ess for check in checks), default=math.inf)
    if has_choices and not troubles and (whole := _trouble_of_run(draws, ess, frozen, least)):
        troubles.append(whole)
    troubles += [Trouble("The posterior", wall, Cause.WALL) for wall in draws.walls]
    if draws.unshuffled:
        symptom = f"has a symmetry that was not applied to {draws.unshuffled:.0%} of the draws"
        troubles.append(Trouble("The posterior", symptom, Cause.PARTLY_SYMMETRIC))
    troubles += [Trouble("The branch", branch, Cause.UNEXPLORED) for branch in draws.unexplored]
    troubles += [Trouble("The particles", symptom, Cause.COLLAPSE) for symptom in draws.collapses]
    notes = [] if troubles else [*_notes(checks, summaries, draws), *draws.caveats]
    if draws.pareto_k is not None:
        symptom = f"has a Pareto k of {draws.pareto_k:.2f} (under {PARETO_LIMIT} is needed)"
        if draws.pareto_k < PARETO_LIMIT:
            notes.append(f"{APPROXIMATION} {symptom}.")
        else:
            troubles.insert(0, Trouble(APPROXIMATION, symptom, Cause.POOR_FIT))
    notes += [draws.worst_step] if troubles and draws.worst_step else []
    for count in draws.acceptance:
        symptom = f"had {count.accepted:,} of its {count.proposed:,} trajectories diverge"
        if count.move == DIVERGENCES and count.accepted > DIVERGENT_SHARE * count.proposed:
            troubles.append(Trouble("NUTS", symptom, Cause.DIVERGENT))
        elif count.move in (DIVERGENCES, COVERED_DIVERGENCES) and count.accepted:
            notes.append(f"NUTS {symptom}.")
    if has_choices and not checks:
        least = 0.0 if frozen else draws.moved.size
    doubtful = has_choices and (length < FEWEST_DRAWS or (draws.weights_ess or math.inf) < 2)
    constants = [n for n, s in summaries.items() if s.constant and not (s.existence or doubtful)]
    run_ess = _ess_of_run(checks, draws) if has_choices else math.inf
    summaries = {name: allowing_for_unseen(s, run_ess) for name, s in summaries.items()}
    return Verdict(
        summaries,
        troubles=tuple(sorted(troubles, key=lambda trouble: list(Cause).index(trouble.cause))),
        constants=tuple(constants),
        least_ess=max(1.0, min(least, draws.weights_ess or math.inf)),
        target=ess,
        chains=chains,
        draws=length,
        notes=tuple(notes),
        remarks=(*on_symmetry(draws), *remarks(summaries, constants, run_ess)),
    )


def _checks(summaries: Mapping[str, Summary], draws: Draws) -> Iterator[_Check]:
    """Every series that varies, or ought to."""
    for name, summary in summaries.items():
        if summary.existence:
            yield _Check(f"whether {name} exists", summary.existence)
        if not summary.constant:
            need = min(1.0, summary.share / COMMON_SHARE) or 1.0
            yield _Check(name, summary, need, need * TAIL_NEED)
    for name, array in (("the log weight", _rounded(draws.logw)), ("the trace size", draws.size)):
        if not (summary := summarise(name, array)).constant:
            yield _Check(name, summary, RUN_NEED, tail=0.0)


def _ess_of_run(checks: Sequence[_Check], draws: Draws) -> float:
    """The chances that the run had to meet something rare: the least ESS of what all draws have."""
    found = [x.summary.ess for x in checks if x.summary.share == 1 and x.summary.ess > 0]
    return min(draws.moved.size, draws.weights_ess or math.inf, *found)


def _trouble_of_run(draws: Draws, target: float, frozen: bool, least: float) -> Trouble | None:
    """What can be wrong though no series shows it, since they are all too short or constant."""
    if draws.weights_ess is not None and draws.weights_ess < target:
        symptom = f"has weights worth {int(draws.weights_ess):,} draws of {target:,.0f} needed"
        return Trouble("the run", symptom, likely_cause(Summary("the run"), draws))
    if draws.moved.shape[1] < FEWEST_DRAWS or (math.isinf(least) and draws.moved.size < target):
        return Trouble("the run", "has too few draws to judge", Cause.TOO_SHORT)
    if frozen:
        return Trouble("the run", "is stuck: no choice ever changed", Cause.NEVER_MOVED)
    return None


def _rounded(logw: Floats) -> Floats:
    """Log weights on a grid too coarse to show rounding errors, which ranks would magnify."""
    finite = logw[np.isfinite(logw)]
    if not finite.size:
        return logw
    top = float(finite.max())
    return np.round((logw - top) / (1e-9 + 1e-12 * abs(top)))


def _notes(
    checks: Sequence[_Check], summaries: Mapping[str, Summary], draws: Draws
) -> Iterator[str]:
    slowest = checks[0] if checks else None
    if slowest and (cause := step_size_fault(slowest.summary, draws)):
        rates = acceptance_rates(draws)
        yield (
            f"Slow: {slowest.name} took {steps_per_effective_draw(slowest.summary, draws):,.0f} "
            f"steps per effective draw, at an acceptance rate of {sum(rates) / len(rates):.0%}. "
            f"Likely cause: {cause.explanation}. Try {cause.remedy}."
        )
    rare = [
        name
        for name, summary in summaries.items()
        if summary.existence
        and summary.share < COMMON_SHARE
        and np.fmin(summary.ess, summary.existence.ess * summary.share) < ROUGH_ESS
    ]
    if rare:
        yield f"Only roughly known, since few draws have them: {listed(rare)}."


def format_rhat(rhat: float) -> str:
    """R-hat rounded up, so that a value over the limit never reads as the limit."""
    return f"{math.ceil(rhat * 1000) / 1000:.3f}" if rhat < 10 else ">10"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)
