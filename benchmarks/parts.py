"""Problems with an unknown number of parts, beside Eryn, BayesBay and hand-written samplers.

python benchmarks/parts.py --python PYTHON_THAT_HAS_THE_PEERS
python benchmarks/parts.py pulses steps scaling --eryn 20 --by-hand 0
"""

import argparse
import gc
import math
import sys
import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from measures.common import Table, Unmeasured, against, figure, up_to_target
from measures.launch import run_driver
from peers.protocol import Job
from reference import parts, spellings

import lazymc as lm
from lazymc.draws.diagnostics import summarise

CHAINS, MOST_ERRORS = 4, 4.0
DRIVERS = {"eryn": "eryn", "bayesbay": "bayesbay", "by_hand": "reversible_jump"}
TITLES = {"eryn": "Eryn", "bayesbay": "BayesBay", "by_hand": "By hand"}
# For each problem, the peers, their thinning, and how many times their figure we aim for.
CONTESTS = {
    "pulses": [("eryn", 1, 20), ("by_hand", 25, 1)],
    "sinusoids": [("eryn", 1, 20)],
    "voronoi": [("bayesbay", 50, 20), ("by_hand", 25, 1)],
    "mixture": [("by_hand", 100, 1)],
    "layers": [("bayesbay", 50, 3)],
}
MOST_SPREAD, STRETCHES, MOST_GROWTH = 3, 10, 30


@dataclass(frozen=True)
class Score:
    ess: float  # the least over the quantities
    seconds: float
    rate: float
    rhat: float = math.nan
    errors: float = math.nan  # how far the worst mean is from its answer, in standard errors
    converged: bool = False


def infer(model, args, options, seed, **more):
    gc.collect()
    return lm.infer(
        model, *args, seed=seed, workers=1, progress=False, max_seconds=options.seconds, **more
    )


def pooled(posts, quantities):
    """Warm-up and sampling up to the target are charged; compiling and diagnostics are not."""
    least = [min(post.verdict.summaries[name].ess for name in quantities) for post in posts]
    ess, seconds = np.sum([up_to_target(*pair) for pair in zip(posts, least)], axis=0)
    rhat = max(post.verdict.summaries[name].rhat for post in posts for name in quantities)
    return Score(ess, seconds, ess / seconds, rhat, converged=all(x.converged for x in posts))


def errors_in(name, summaries):
    answers = parts.ANSWERS[name]
    return max(
        abs(summaries[x].mean - answers[x]["mean"])
        / math.hypot(summaries[x].mcse, answers[x].get("mcse", 0.0))
        for x in parts.quantities(name)
    )


# --- Beside the peers --------------------------------------------------------------------------


def our_score(name, options):
    """On `layers`, the rate is of all effective draws to 1,000 of all the solver's calls."""
    solver, calls, quantities = parts.dispersion.pyfunc, 0, parts.quantities(name)

    def counted(*args):
        nonlocal calls
        calls += 1
        return solver(*args)

    parts.dispersion.pyfunc = counted
    try:
        more = parts.OPTIONS.get(name, {})
        posts = [infer(*parts.PROBLEMS[name], options, seed, **more) for seed in options.seeds]
    finally:
        parts.dispersion.pyfunc = solver
    summaries = [post.verdict.summaries for post in posts]
    score = replace(pooled(posts, quantities), errors=max(errors_in(name, x) for x in summaries))
    if calls:
        ess = sum(min(each[x].ess for x in quantities) for each in summaries)
        score = replace(score, ess=ess, rate=1000 * ess / calls)
    return score, np.mean([sum(post.seconds.values()) for post in posts])


def ensemble_summary(quantity, draws):
    """Swaps of temperature shuffle an ensemble's walkers, so only its mean is a chain.

    The ESS is that of the means, times the variance of a draw over that of a mean.
    """
    if len(draws) == CHAINS:
        return summarise(quantity, draws)
    means = draws.reshape(CHAINS, -1, draws.shape[-1]).mean(axis=1)
    summary = summarise(quantity, means)
    return replace(summary, ess=summary.ess * draws.var() / means.var())


def peer_score(peer, name, thin, options):
    job = Job(name, {}, list(range(1, CHAINS + 1)), getattr(options, peer) / CHAINS, thin, "")
    command = [options.python, "-m", f"peers.{DRIVERS[peer]}_driver"]
    run = run_driver(command, [job], parts.quantities(name))
    summaries = {x: ensemble_summary(x, draws) for x, draws in run.quantities.items()}
    ess, rhat = min(x.ess for x in summaries.values()), max(x.rhat for x in summaries.values())
    cost = run.seconds * (run.steps_per_second / 1000 if name == "layers" else 1)
    return Score(ess, run.seconds, ess / cost, rhat, errors_in(name, summaries))


def cells(score):
    rhat, errors = f"{score.rhat:.3f}", against(score.errors, most=MOST_ERRORS)
    return [figure(score.rate), figure(score.ess), figure(score.seconds), rhat, errors]


def peers_table(names, options):
    table = Table(
        "Effective draws per CPU second (`layers`: per 1,000 solver calls)",
        *("Problem", "Sampler", "Figure", "Least ESS", "Seconds", "R-hat", "Worst error"),
        *("lazymc / peer", "Target", "Remarks"),
    )

    def rows():
        for name in names:
            ours, whole = our_score(name, options)
            verdict = "Converged" if ours.converged else "**Not converged**"
            remarks = f"{verdict} in {figure(whole)} s, with compiling and diagnostics"
            yield [f"`{name}`", "lazymc", *cells(ours), "", "", remarks]
            for peer, thin, target in CONTESTS.get(name, []):
                try:
                    theirs = getattr(options, peer) and peer_score(peer, name, thin, options)
                except Unmeasured as reason:
                    table.skipped.append(f"- No figure for {TITLES[peer]} on {name}: {reason}")
                    continue
                if theirs:
                    ratio = against(ours.rate / theirs.rate, least=target)
                    remarks = "" if theirs.rhat <= 1.05 else "Not converged"
                    yield ["", TITLES[peer], *cells(theirs), ratio, f"at least {target}", remarks]

    return table.lines(rows())


# --- Steps in a level --------------------------------------------------------------------------


def steps_score(model, args, options):
    posts = [infer(model, args, options, seed) for seed in options.seeds]
    return pooled(posts, list(posts[0])), posts


def steps_table(options):
    header = "Spelling", "ESS per second", "Converged", "Means", "Fastest / this"
    table = Table(f"One posterior in four spellings (target: within {MOST_SPREAD} times)", *header)

    def rows():
        models = spellings.GROUPS["steps"]
        found = {name: steps_score(*problem, options) for name, problem in models.items()}
        fastest = max(score.rate for score, _ in found.values())
        for name, (score, (post, *_)) in found.items():
            means = " ".join(f"{post.mean(quantity):.3f}" for quantity in post)
            ratio = against(fastest / score.rate, most=MOST_SPREAD)
            yield [f"`{name}`", figure(score.rate), yes(score), means, ratio]

    return table.lines(rows())


def yes(score):
    return "yes" if score.converged else "**no**"


def by_count(xs, ys, length, at):
    k = lm.sample(lm.Poisson(0.3 * length))
    cuts = np.sort(lm.sample(lm.Uniform(0, length), size=k))
    levels = lm.sample(lm.Normal(0, 2), size=k + 1)
    lm.observe(lm.Normal(levels[np.searchsorted(cuts, xs)], 0.7), ys)
    return {"level": levels[np.searchsorted(cuts, at)]}


def by_splice(xs, ys, length, at):
    def piece():
        level = lm.sample(lm.Normal(0, 2))
        return lambda x: level

    f = lm.splice(lm.poisson_process(0.3), piece)
    for x, y in zip(xs, ys):
        lm.observe(lm.Normal(f(x), 0.7), y)
    return {"level": f(at)}


def stretched(count):
    """The data of `steps`, so many times end to end, and a point of the middle stretch.

    Every other stretch is reversed, so each adds three changes. The point has the same data around
    it whatever the count.
    """
    xs = np.concatenate([spellings.XS + 10 * i for i in range(count)])
    ys = np.concatenate([spellings.YS[:: (-1) ** i] for i in range(count)])
    return xs, ys, 10.0 * count, 3.0 + 20 * (count // 4)


def scaling_table(options):
    title = f"{STRETCHES} times the data and change points (target: at most {MOST_GROWTH} times)"
    header = "Spelling", "Points", "µs per effective draw", "Growth", "Without warm-up", "Growth"
    table = Table(title, *header, "Converged")

    def rows():
        for model in by_count, by_splice:
            first = None
            for args in map(stretched, (1, STRETCHES)):
                score, posts = steps_score(model, args, options)
                sampling = sum(post.seconds["sampling"] for post in posts)
                ess = sum(post.verdict.summaries["level"].ess for post in posts)
                costs = np.array([1 / score.rate, sampling / ess or math.nan])
                growth = ["", ""] if first is None else map(judged, costs / first)
                pairs = [x for cost, more in zip(costs, growth) for x in (figure(1e6 * cost), more)]
                yield [f"`{model.__name__}`", f"{len(args[0]):,}", *pairs, yes(score)]
                first = costs

    judged = partial(against, most=MOST_GROWTH)
    return table.lines(rows())


def main():
    known = [*parts.PROBLEMS, "steps", "scaling"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=known, help=f"some of: {', '.join(known)}")
    parser.add_argument("--python", default=sys.executable, help="an interpreter with the peers")
    parser.add_argument("--seconds", type=float, default=120, help="the limit for a run of lazymc")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="of lazymc, pooled")
    for peer, seconds in {"eryn": 40, "bayesbay": 40, "by-hand": 20}.items():
        parser.add_argument(
            f"--{peer}", type=float, default=seconds, help="CPU seconds for a problem; 0 skips it"
        )
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no such name: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore", lm.ConvergenceWarning)
    problems = [name for name in options.names if name in parts.PROBLEMS]
    for wanted, lines in (
        (problems, peers_table(problems, options)),
        ("steps" in options.names, steps_table(options)),
        ("scaling" in options.names, scaling_table(options)),
    ):
        for line in lines if wanted else ():
            print(line, flush=True)


if __name__ == "__main__":
    main()
