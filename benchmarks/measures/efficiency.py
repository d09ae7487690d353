"""Effective draws per CPU second on defaults, beside the best tuned peer."""

import functools
import gc
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import reference

import lazymc as lm
from lazymc.draws.diagnostics import Summary, summarise
from lazymc.inference.driver.schedule import USUAL_ESS
from measures.common import Settings, Table, Unmeasured, against, figure, up_to_target
from measures.launch import MONITORED, run_peer

CHAINS, PEER_RHAT, MOST_ERRORS = 4, 1.05, 4.0
MOST_SECONDS = 6.0  # for one run of ours
SEEDS, ENOUGH_SECONDS = 5, 0.5  # runs on defaults are pooled until they have taken this long
LONG_SECONDS, MOST_ESS = 2.0, 200_000


@dataclass(frozen=True)
class Peer:
    name: str
    workload: str
    seconds: float  # for each chain
    thin: int = 1


@dataclass(frozen=True)
class Contest:
    """A peer, and how many times its figure we aim for."""

    peer: Peer
    target: float
    lazyppl: float | None = None  # if LazyPPL is the best, its figure over that of `peer`


JAGS_HMM = Peer("jags", "hmm", 1)
CONTESTS = {
    "rectangle": Contest(Peer("nutpie", "rectangle", 1), 3),
    "kidscore_momiq": Contest(Peer("nutpie", "kidscore_momiq", 1), 3),
    "booleans_hard": Contest(Peer("jags", "booleans_hard", 1), 2, lazyppl=1.8),
    "linreg": Contest(Peer("jags", "linreg", 1), 2),
    "eight_schools": Contest(Peer("jags", "eight_schools", 0.5), 3),
    "hmm": Contest(JAGS_HMM, 3),
    "garch11": Contest(Peer("emcee", "garch11", 3, thin=2), 3),
    "grammar": Contest(JAGS_HMM, 3, lazyppl=2.2),
    "coal": Contest(Peer("webppl", "coal", 6, thin=10), 20),
    "dp_galaxies": Contest(Peer("numpyro", "dp_galaxies", 4), 20),
    "piecewise": Contest(Peer("jags", "piecewise", 30, thin=10), 2000),
}


def least_ess(workload: str, summaries: Mapping[str, Summary]) -> float:
    """The least bulk ESS of the monitored quantities, if every one of them has the right mean."""
    for name in MONITORED[workload]:
        summary, answer = summaries[name], reference.ANSWERS[workload][name]
        errors = abs(summary.mean - answer["mean"]) / math.hypot(
            summary.mcse, answer.get("mcse", 1e-6 * answer["sd"])
        )
        if not errors <= MOST_ERRORS:
            raise Unmeasured(f"wrong: the mean of {name} is {errors:.1f} standard errors off")
    return min(summaries[name].ess for name in MONITORED[workload])


def peer_score(peer: Peer, settings: Settings) -> float:
    run = run_peer(peer.name, peer.workload, settings, CHAINS, peer.seconds, peer.thin)
    summaries = {name: summarise(name, draws) for name, draws in run.quantities.items()}
    for name, summary in summaries.items():
        if not summary.rhat <= PEER_RHAT:
            raise Unmeasured(f"not converged: {name} has R-hat {summary.rhat:.3f}")
    return least_ess(peer.workload, summaries) / run.seconds


def our_score(workload: str, settings: Settings, ess: float | None = None) -> float:
    model, args = reference.problem(workload)
    options = {"max_seconds": MOST_SECONDS * max(settings.effort, 1)} | (
        {"ess": ess} if ess else {}
    )
    effective = seconds = 0.0
    for seed in range(1, SEEDS + 1):
        gc.collect()  # or the objects that compiling has made are swept in some later warm-up
        post = lm.infer(model, *args, seed=seed, workers=1, progress=False, **options)  # type: ignore[arg-type]
        if not post.converged:
            raise Unmeasured(f"not converged in {options['max_seconds']:g} s, with seed {seed}")
        counted, taken = up_to_target(post, least_ess(workload, post.verdict.summaries))
        effective, seconds = effective + counted, seconds + taken
        if ess or seconds > ENOUGH_SECONDS * settings.effort:
            break
    return effective / seconds


def long_score(workload: str, settings: Settings, score: float) -> float:
    """From the score on defaults, raise `ess` until a run is about as long as a peer's."""
    ess = float(USUAL_ESS)
    while (more := min(score * LONG_SECONDS * settings.effort, MOST_ESS)) > 2 * ess:
        ess, score = more, our_score(workload, settings, more)
    return score


def ess_table(settings: Settings) -> Iterator[str]:
    header = "Peer", "Its ESS/s", "lazymc", "Ratio", "lazymc, long run", "Ratio", "Target"
    table = Table("Least ESS per CPU second, warm-up counted", "Workload", *header)

    @functools.cache
    def theirs(peer: Peer) -> float:
        return table.attempt(f"{peer.name} on {peer.workload}", lambda: peer_score(peer, settings))

    def row(workload: str) -> list[str]:
        contest, label = CONTESTS[workload], f"lazymc on {workload}"
        peer, short = contest.peer, table.attempt(label, lambda: our_score(workload, settings))
        long = table.attempt(f"{label}, long run", lambda: long_score(workload, settings, short))
        best, name = theirs(peer) * (contest.lazyppl or 1), peer.name
        if contest.lazyppl:
            name = f"LazyPPL, as {contest.lazyppl} x {peer.name} on {peer.workload}"
        cells = [workload, name, figure(best)]
        for ours in short, long:
            scored = 0.0 if math.isnan(ours) else ours
            cells += [figure(ours), against(scored / best, least=contest.target)]
        return [*cells, f"at least {contest.target:,}"]

    return table.lines(map(row, settings.chosen(CONTESTS)))
