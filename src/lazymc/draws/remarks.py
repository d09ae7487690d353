"""What the draws leave open though the chains mixed: symmetries, tails, angles and rare values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lazymc.draws.diagnostics import Summary, summarise
from lazymc.draws.draws import Draws
from lazymc.draws.standard_error import unseen_chance

FEW_TIMES = 10  # effective draws
RARE_SHARE = 0.1


def is_rarely_otherwise(summary: Summary) -> bool:
    """Whether a quantity left its commonest value, but only a few times."""
    return 0 < summary.unusual < RARE_SHARE and summary.unusual * summary.ess < FEW_TIMES


def allowing_for_unseen(summary: Summary, run_ess: float) -> Summary:
    """Let the MCSE of a quantity that seldom or never changed allow for changes that were missed.

    Its own ESS cannot show how slowly the chains would find those, so that of the run is used.
    Draws cannot tell a true constant from the rest, nor how far off another value would be: that is
    taken to be 1 for a whole number, and otherwise the size of the value.
    """
    if summary.constant and math.isfinite(summary.mean):
        step = 1.0 if summary.discrete else abs(summary.mean)
    elif is_rarely_otherwise(summary):
        step = summary.sd / math.sqrt(summary.unusual)
    else:
        return summary
    least = step * unseen_chance(run_ess * summary.share) / 2
    return replace(summary, mcse=least) if least > summary.mcse else summary


def aligned_summaries(draws: Draws) -> dict[str, Summary]:
    """Shuffled draws look well mixed whatever the chains do, so the verdict judges these too."""
    named = ((f"{name} in one labelling", column) for name, column in draws.aligned.items())
    return {name: summarise(name, column) for name, column in named}


def on_symmetry(draws: Draws) -> Iterator[str]:
    if draws.arbitrary:
        ways = {
            "order": "sort the parts before returning them, as in `np.sort(means)`, or with "
            "`order = np.argsort(means)` for several arrays",
            "sign": "fix the sign in what you return, as in `x * np.sign(x[0])`",
        }
        advice = ", and ".join(way for kind, way in ways.items() if kind in draws.arbitrary)
        yield (
            f"Arbitrary {draws.arbitrary}: {listed(list(draws.aligned))}. The posterior is the "
            f"same in every {draws.arbitrary} of some choices, so each draw has a random one, and "
            f"these rows average over them. To tell them apart, {advice}."
        )


def remarks(
    summaries: Mapping[str, Summary], constants: Sequence[str], run_ess: float
) -> Iterator[str]:
    """A paragraph for each kind of quantity whose row needs one."""
    tails = {name: summary.tail for name, summary in summaries.items() if summary.tail}
    named = {name: f"{name} (Pareto k {tail.pareto_k:.1f})" for name, tail in tails.items()}
    if heavy := [named[name] for name, tail in tails.items() if tail.heavy]:
        yield (
            f"Heavy tail: {listed(heavy)}. A few draws decide the average, so the mean may not "
            "exist, and has no MCSE. Use the quantiles, or return a logarithm or a probability."
        )
    if long := [named[name] for name, tail in tails.items() if not tail.heavy]:
        yield (
            f"Long tail: {listed(long)}. The sd may not exist, and the MCSE has been widened but "
            "is rough. The quantiles are safer than the mean."
        )
    angles = {name: summary.angle for name, summary in summaries.items() if summary.angle}
    if wrapped := [f"{name} ({angle.circle.label})" for name, angle in angles.items()]:
        yield (
            f"Wraps round like an angle: {listed(wrapped)}. If it is one, read the circular "
            'summary in the row "as an angle": the plain mean and sd, and `.mean()`, mislead.'
        )
    if rare := [name for name, summary in summaries.items() if is_rarely_otherwise(summary)]:
        yield (
            f"Rarely changed: {listed(rare)}. Fewer than {FEW_TIMES} effective draws have another "
            "value than the usual one, so the chance of that is only roughly known."
        )
    if constants:
        bound = ""
        if math.isfinite(run_ess):
            chance = unseen_chance(run_ess)
            bound = f" If another value is possible, its chance is likely under {chance:.2g}."
        yield f"Constant: {listed(constants)}.{bound}"


def listed(names: Sequence[str], most: int = 6) -> str:
    """The first few names, and the number of the rest."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
