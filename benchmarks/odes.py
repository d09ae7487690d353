"""Effective draws per CPU second of models with ODEs, beside Stan's.

python benchmarks/odes.py --python PYTHON_THAT_HAS_CMDSTANPY
"""

import argparse
import gc
import sys

from measures.common import Table, Unmeasured, against, figure, up_to_target
from measures.stan import run_stan
from reference import MissingData
from reference.odes import PROBLEMS

import lazymc as lm

TARGETS = {"lotka_volterra": 10, "robertson": 1, "patients": 1}


def row(name, options):
    """Stan's runs take minutes, so it gets the first seed only."""
    model, load, variables = PROBLEMS[name]
    args, data = load()
    stan = run_stan(options.python, name, data, variables, options.seeds[0])
    ess = seconds = gap = 0.0
    for seed in options.seeds:
        gc.collect()
        post = lm.infer(model, *args, seed=seed, workers=1, max_seconds=600)
        if not post.converged:
            raise Unmeasured(f"seed {seed} did not converge")
        counted, taken = up_to_target(post, post.verdict.least_ess)
        ess, seconds, gap = ess + counted, seconds + taken, max(gap, stan.widest_gap(post))
    theirs, ours = stan.least_ess / stan.seconds, ess / seconds
    ratio = against(ours / theirs, TARGETS[name])
    checks = f"{stan.worst_rhat:.3f}", against(gap, most=4.5)
    return f"`{name}`", figure(theirs), figure(ours), ratio, f"at least {TARGETS[name]}", *checks


def rows(table, options):
    for name in options.names or PROBLEMS:
        try:
            yield row(name, options)
        except (Unmeasured, MissingData) as reason:
            table.skipped.append(f"- No figure for {name}: {reason}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(PROBLEMS))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    header = "Problem", "Stan", "lazymc", "Ratio", "Target", "Stan's R-hat", "Widest gap"
    table = Table("Differential equations", *header)
    for line in table.lines(rows(table, parser.parse_args())):
        print(line, flush=True)
