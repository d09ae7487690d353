"""The numbers that describe one quantity and how well the chains explored it."""

import math
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lazymc.deferred import dataclass
from lazymc.draws.angles import Angle, as_angle
from lazymc.draws.levels import Floats, Levels, is_text, normal_scores
from lazymc.draws.mixing import RHAT_LIMIT, Halves, lagged_products, stuck_chains
from lazymc.draws.standard_error import standard_error
from lazymc.draws.tails import Tail, long_tail

QUANTILES = (0.05, 0.5, 0.95)
COMMONEST = 5


@dataclass(frozen=True)
class Summary:
    """One quantity, over the draws that have it. A number that is undefined is NaN."""

    name: str
    mean: float = math.nan
    sd: float = math.nan
    quantiles: Mapping[float, float] = field(default_factory=dict)  # by probability
    mcse: float = math.nan  # of the mean
    ess: float = math.nan  # bulk
    ess_tail: float = math.nan
    ess_within: float = math.nan  # the bulk ESS if the chains' means agreed
    rhat: float = math.nan
    share: float = 1.0  # of the draws that have the quantity
    constant: bool = False  # whether it has one value wherever it exists
    discrete: bool = False  # whether every value is a whole number
    stuck_chains: tuple[int, ...] = ()
    commonest: tuple[tuple[str, float], ...] = ()  # for strings: values and their shares
    existence: "Summary | None" = None  # of "this draw has the quantity", unless all or none do
    unusual: float = 0.0  # the share of its draws that do not have its commonest value
    tail: Tail | None = None  # if it has a long one
    angle: Angle | None = None  # if its draws wrap round the ends of a circle


def summarise(name: str, array: ArrayLike, weights_ess: float | None = None) -> Summary:
    """Summarise a quantity, given as chains by draws (or one chain) with NaN where it is absent.

    ESS and R-hat are the rank-normalised, split ones of Vehtari et al. (2021). The mean of a
    quantity that some draws lack is a ratio of two averages. To first order its error is that of
    the average of the deviations from it, taken as 0 where absent, so that series is judged.
    Draws that were resampled from weighted runs look independent, so `weights_ess` caps each ESS
    and adds to the MCSE.

    >>> summarise("coin", np.random.default_rng(0).random((4, 1000)) < 0.5).rhat < 1.01
    True
    """
    draws = np.atleast_2d(np.asarray(array))
    if draws.ndim != 2:
        raise ValueError(f"{name} must be an array of chains by draws, not of shape {draws.shape}")
    levels = Levels.of(draws)
    if not levels.total:
        return Summary(name, share=0.0, constant=True)
    summary = Summary(
        name,
        share=levels.share,
        constant=len(levels.values) == 1,
        stuck_chains=stuck_chains(levels.codes),
        existence=summarise(name, levels.codes >= 0) if levels.share < 1 else None,
        unusual=1 - int(levels.counts.max()) / levels.total,
    )
    if not summary.constant:
        summary = _with_ranks(summary, levels)
    cap = math.inf if weights_ess is None else weights_ess * levels.share
    if is_text(draws):
        summary = _with_strings(summary, levels)
    else:
        summary = _with_numbers(summary, levels, cap)
    if weights_ess is None:
        return summary
    return replace(summary, ess=min(summary.ess, cap), ess_tail=min(summary.ess_tail, cap))


def _ess(levels: Levels, scores: NDArray[Any]) -> float:
    return Halves(levels.centred(scores)).ess * levels.share


def _with_ranks(summary: Summary, levels: Levels) -> Summary:
    """Add what depends only on the order of the values."""
    bulk = levels.centred(normal_scores(levels.counts))
    halves = Halves(bulk)
    rhat = halves.rhat
    ess = tail = within = halves.ess * levels.share
    last = len(levels.values) - 1
    if last > 1 and not is_text(levels.values):
        rhat = float(np.fmax(rhat, Halves(levels.centred(_folded_scores(levels))).rhat))
    if last > 1:  # every function of two values has the same ESS
        # Cut below the greatest value: "at most the greatest" is always true.
        cuts = set(np.minimum(levels.quantile_codes((0.05, 0.95)), last - 1))
        tail = min(_ess(levels, np.arange(last + 1) <= cut) for cut in cuts)
    if rhat > RHAT_LIMIT:
        within = Halves(bulk - bulk.mean(axis=1, keepdims=True)).ess * levels.share
    return replace(summary, ess=ess, ess_tail=tail, ess_within=within, rhat=rhat)


def _folded_scores(levels: Levels) -> Floats:
    """Normal scores of the distance from the median, by which chains differ in spread."""
    values = levels.values.astype(float)
    median = values[levels.quantile_codes((0.5,))[0]]
    with np.errstate(invalid="ignore", over="ignore"):
        distances = np.where(values == median, 0.0, np.abs(values - median))
    order = np.argsort(distances, kind="stable")  # which only has to merge two runs
    ranks, ordered = np.zeros(len(order), np.intp), distances[order]
    ranks[order[1:]] = np.cumsum(ordered[1:] != ordered[:-1])
    return normal_scores(np.bincount(ranks, weights=levels.counts))[ranks]


def _with_strings(summary: Summary, levels: Levels) -> Summary:
    """Add the commonest values, and let the worst of their indicators speak for the quantity."""
    top = levels.commonest(COMMONEST)
    shares = tuple((str(levels.values[i]), float(levels.counts[i] / levels.total)) for i in top)
    ess, rhat = summary.ess, summary.rhat
    for code in top if len(levels.values) > 2 else ():
        halves = Halves(levels.centred(np.arange(len(levels.values)) == code))
        ess, rhat = min(ess, halves.ess * levels.share), max(rhat, halves.rhat)
    return replace(summary, commonest=shares, ess=ess, rhat=rhat)


def _with_numbers(summary: Summary, levels: Levels, cap: float) -> Summary:
    """Add the quantiles, the moments and the error of the mean."""
    values = levels.values.astype(float)
    summary = replace(
        summary,
        quantiles=dict(zip(QUANTILES, values[levels.quantile_codes(QUANTILES)].tolist())),
        discrete=bool((values == np.round(values)).all()),
    )
    if summary.constant:
        visits = np.diff(levels.codes, axis=1, prepend=-1).clip(min=0).sum()
        error = math.nan if summary.existence and visits == 1 else 0.0  # once is not always
        return replace(summary, mean=float(values[0]), sd=error, mcse=error)
    if np.isinf(values[[0, -1]]).any():
        return replace(summary, mean=float(values[0]) + float(values[-1]))
    return _with_moments(summary, levels, cap)


def _with_moments(summary: Summary, levels: Levels, cap: float) -> Summary:
    """Add the mean, the sd and the MCSE of finite numbers, and any reason to doubt them."""

    def capped(ess: float) -> float:
        return ess / (1 + ess / cap)  # the errors of the weights and of resampling add up

    origin, unit, scaled = _rescaled(levels)
    centre = levels.mean(scaled)
    spread = math.sqrt(levels.mean((scaled - centre) ** 2) * levels.total / (levels.total - 1))
    sd, scores = unit * spread, (scaled - centre) / spread
    series = levels.centred(scores)
    ess = capped(summary.ess if len(scores) == 2 else Halves(series).ess * levels.share)
    cubes = scores * scores * scores
    mcse = sd * standard_error(series, levels.total, ess, skewness=levels.mean(cubes))
    angle = as_angle(levels, sd, QUANTILES, lambda scores: capped(_ess(levels, scores)))
    tail = None if angle else long_tail(levels, scaled, ess, kurtosis=levels.mean(cubes * scores))
    if tail:
        mcse = math.nan if tail.heavy else math.hypot(mcse, unit * tail.unseen)
    mean = float(origin + unit * centre)
    return replace(summary, mean=mean, sd=sd, mcse=mcse, tail=tail, angle=angle)


def _rescaled(levels: Levels) -> tuple[float, float, Floats]:
    """The values as origin + unit * scaled, where squares neither overflow nor lose digits."""
    if levels.values.dtype.kind != "f":  # subtract first: floats cannot tell large integers apart
        wrapped = levels.values.astype(np.uint64)
        return float(levels.values[0]), 1.0, (wrapped - wrapped[0]).astype(float)
    values = levels.values.astype(float)
    unit = math.ldexp(0.5, math.frexp(np.abs(values).max())[1])  # a power of 2 divides exactly
    origin = float(values[levels.quantile_codes((0.5,))[0]])
    return origin, unit, values / unit - origin / unit


def acf(array: ArrayLike, lags: int) -> Floats:
    """Autocorrelations at lags 0 to `lags`, or as far as the chains reach, pooled over chains.

    Each chain is taken about its own mean, and draws that are absent or infinite add nothing.
    If no chain varies the result is NaN.
    """
    draws = np.atleast_2d(np.asarray(array, dtype=float))
    deviations = np.zeros(draws.shape)
    for row, chain in zip(deviations, draws):
        finite = np.isfinite(chain)
        if finite.any():
            shifted = chain[finite] - chain[finite][0]
            row[finite] = shifted - shifted.mean()
    if not deviations.any():
        return np.full(min(lags + 1, draws.shape[1]), math.nan)
    pooled = lagged_products(deviations / np.abs(deviations).max(), min(lags + 1, draws.shape[1]))
    return pooled / float(pooled[0])


def pacf(array: ArrayLike, lags: int) -> Floats:
    """Partial autocorrelations, from the Yule-Walker equations of `acf`."""
    from scipy.linalg import solve_toeplitz

    rho = acf(array, lags)
    if np.isnan(rho[0]):
        return rho
    last = [solve_toeplitz(rho[:k], rho[1 : k + 1])[-1] for k in range(1, len(rho))]
    return np.array([1.0, *last])
