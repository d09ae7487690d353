"""Models with nested queries, beside memo.

python benchmarks/nested.py --python PYTHON_THAT_HAS_MEMO
python benchmarks/nested.py rsa_large growth
"""

import argparse
import json
import math
import sys
import tempfile
import time

from measures.common import Table, Unmeasured, against, child, figure, up_to_target
from reference import nested

import lazymc as lm
from lazymc.enumeration.query import Query

PROBLEMS = ["beauty_contest", "beauty_fit", "rsa_fit", "rsa_large", "inverse_planning"]
FITS = ["rsa_large", "inverse_planning"]
MOST_SECONDS, MOST_ERRORS, LEAST_RATIO, MOST_GROWTH = 20, 4, 2, 2.5
GROWING = {
    "Depth, `beauty_contest`": (16, lambda n: lm.exact(nested.player, n, 100, 0.5)),
    "Depth, `rsa_large`": (6, lambda n: lm.exact(nested.describer, nested.OBJECTS[0], n, 2.0, 1.0)),
    "Horizon, `inverse_planning`": (40, lambda n: lm.exact(nested.act, (5, 3), n, (3.5, 4.0, 2.5))),
    "Steps of a chain": (400, lambda n: lm.exact(chain, n)),
}


def chain(steps):
    state = 0
    for _ in range(steps):
        state = (state + lm.choose([-1, 0, 1])) % 5
    return state


def measure(name, target):
    """Solve a problem in this process, by `infer`; or by `exact`, if the target is 0."""
    (model, args), answers = nested.PROBLEMS[name], nested.ANSWERS[name]
    if not target:
        found = lm.exact(model, *args)
        for quantity, answer in answers.items():
            assert math.isclose(found.expectation(lambda x, q=quantity: x[q]), answer["mean"])
        return {"cpu": time.process_time()}
    post = lm.infer(model, *args, ess=target, seed=1, workers=1, progress=False)
    summaries = {x: post.verdict.summaries[x] for x in answers}
    ess, seconds = up_to_target(post, min(x.ess for x in summaries.values()))
    errors = max(abs(x.mean - answers[q]["mean"]) / x.mcse for q, x in summaries.items())
    return {
        "cpu": time.process_time(),
        "rate": ess / seconds,
        "errors": errors,
        "converged": post.converged,
    }


def ours(name, cache, target=1000):
    command = [sys.executable, "nested.py", name, "--child", str(target)]
    return json.loads(child(command, LAZYMC_CACHE=cache).stdout)


def process_table(names):
    header = "Problem", "Empty cache", "Cached", "Converged", "Worst error, in standard errors"
    table = Table(f"CPU seconds of a new process (target: at most {MOST_SECONDS})", *header)

    def row(name):
        with tempfile.TemporaryDirectory() as empty:
            cold, warm = ours(name, empty), ours(name, empty)
        seconds = (against(x["cpu"], most=MOST_SECONDS) for x in (cold, warm))
        converged = "yes" if cold["converged"] else "**no**"
        return [f"`{name}`", *seconds, converged, against(cold["errors"], most=MOST_ERRORS)]

    return table.lines(map(row, names))


def memo_table(names, cache, python):
    table = Table("Beside memo", "Problem", "Figure", "lazymc", "memo", "Times better", "Target")

    def rows():
        for name in names:
            try:
                peer = json.loads(child([python, "-m", "peers.memo_driver", name]).stdout)
            except Unmeasured as reason:
                table.skipped.append(f"- No figure for memo on {name}: {reason}")
                continue
            if name in FITS:
                for target in (1000, round(peer["ess"])):
                    rate, theirs = ours(name, cache, target)["rate"], peer["ess_per_second"]
                    what, ratio = f"ESS per second, to {target:,}", rate / theirs
                    figures = figure(rate), figure(theirs), against(ratio, least=LEAST_RATIO)
                    yield [f"`{name}`", what, *figures, f"at least {LEAST_RATIO}"]
                continue
            ours(name, cache)  # to fill the cache
            for call, target in (("exact", 0), ("infer", 1000)):
                cpu = ours(name, cache, target)["cpu"]
                figures = figure(cpu), figure(peer["cpu"]), against(peer["cpu"] / cpu, least=1)
                yield [f"`{name}`", f"Seconds of a process, by `{call}`", *figures, "at least 1"]

    return table.lines(rows())


def cost_of(work, size):
    """The CPU seconds of some work, and its runs of queries or of their merged statements."""
    play, runs = Query.play, 0

    def counted(*args):
        nonlocal runs
        runs += 1
        return play(*args)

    Query.play, start = counted, time.process_time()
    try:
        work(size)
    finally:
        Query.play = play
    return time.process_time() - start, runs


def growth_table():
    header = "What grows", "n", "Seconds at n", "At 2n", "Ratio of seconds", "Ratio of runs"
    table = Table(f"Growth (linear is 2; target: at most {MOST_GROWTH})", *header)

    def row(title, size, work):
        costs = [[cost_of(work, k * size) for k in (1, 2)] for _ in range(3)]
        small, large = map(min, zip(*costs))
        ratios = (against(y / x, most=MOST_GROWTH) for x, y in zip(small, large))
        return [title, str(size), figure(small[0]), figure(large[0]), *ratios]

    return table.lines(row(title, *growing) for title, growing in GROWING.items())


def main():
    known = [*PROBLEMS, "growth"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=known, help=f"some of: {', '.join(known)}")
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has memo")
    parser.add_argument("--child", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no such name: {', '.join(sorted(unknown))}")
    if options.child is not None:
        print(json.dumps(measure(options.names[0], options.child)))
        return
    problems = [name for name in options.names if name in PROBLEMS]
    contests = [name for name in problems if name in ("beauty_contest", *FITS)]
    with tempfile.TemporaryDirectory() as cache:
        for wanted, lines in (
            (problems, process_table(problems)),
            (contests, memo_table(contests, cache, options.python)),
            ("growth" in options.names, growth_table()),
        ):
            for line in lines if wanted else ():
                print(line, flush=True)


if __name__ == "__main__":
    main()
