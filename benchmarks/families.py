"""The time to fit censored rows, and a hierarchy with an LKJ correlation beside Stan.

python benchmarks/families.py --python PYTHON_THAT_HAS_CMDSTANPY
"""

import argparse
import functools
import statistics
import sys
import time

from measures.common import Table, Unmeasured, against, figure, up_to_target
from measures.stan import run_stan
from reference import families

import lazymc as lm

CENSORED = {
    "Weibull regression, 600 rows": (families.survival, families.survival_data(600)),
    "Tobit regression, 1,200 rows": (families.tobit, families.tobit_data(1200)),
}
CORRELATED = {
    "12": (families.correlated, 12),
    "12, non-centred by hand": (families.correlated_by_hand, 12),
    "40": (families.correlated, 40),
}
MONITORED = ("mean", "sd", "corr", "noise")


def timed(model, data, seed):
    start = time.process_time()
    post = lm.infer(model, *data, seed=seed, workers=1)
    return post, time.process_time() - start


def censored_rows(seeds):
    for name, (model, data) in CENSORED.items():
        first = timed(model, data, 0)[1]
        posts, seconds = zip(*(timed(model, data, seed) for seed in seeds))
        yield (
            name,
            figure(first),
            against(statistics.median(seconds), most=1),
            figure(min(post.verdict.least_ess for post in posts)),
            "yes" if all(post.converged for post in posts) else "no",
        )


@functools.cache
def by_stan(python, rows_each):
    x, group, y = families.correlated_data(rows_each)
    data = {"N": len(y), "K": x.shape[1], "J": group.max() + 1, "x": x, "group": group + 1, "y": y}
    return run_stan(python, "correlated", data, MONITORED)


def correlated_rows(table, python, seeds):
    for name, (model, rows_each) in CORRELATED.items():
        posts = [timed(model, families.correlated_data(rows_each), seed)[0] for seed in seeds]
        ess, seconds = zip(*(up_to_target(post, post.verdict.least_ess) for post in posts))
        ours = sum(ess) / sum(seconds)
        start = name, f"{sum(post.converged for post in posts)} of {len(posts)}", figure(ours)
        try:
            stan = by_stan(python, rows_each)
        except Unmeasured as reason:
            table.skipped.append(f"- No figure for Stan: {reason}")
            yield (*start, "-", "-", "-", "-")
            continue
        theirs, gap = stan.rate, stan.widest_gap(posts[0])
        figures = figure(theirs), against(ours / theirs, least=2), f"{stan.worst_rhat:.3f}"
        yield (*start, *figures, against(gap, most=4.5))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="one that has cmdstanpy")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    columns = "First call, CPU seconds", "Later calls", "Least ESS", "Converged"
    for line in Table("Censored rows", "Model", *columns).lines(censored_rows(options.seeds)):
        print(line, flush=True)
    columns = "Converged", "Least ESS per CPU second", "Stan", "Ratio", "Its R-hat", "Widest gap"
    table = Table("Correlated effects", "Rows for each group", *columns)
    for line in table.lines(correlated_rows(table, options.python, options.seeds)):
        print(line, flush=True)
