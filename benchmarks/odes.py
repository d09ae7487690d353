"""Effective draws per CPU second of models with ODEs, beside Stan's.

python benchmarks/odes.py --python PYTHON_THAT_HAS_CMDSTANPY
"""

import gc

from measures.common import Table, Unmeasured, against, figure, up_to_target
from measures.stan import parser_for, rows_of, run_stan
from reference.odes import PROBLEMS

import lazymc as lm

TARGETS = {"lotka_volterra": 10, "robertson": 1, "patients": 1}


def row(name, options):
    """Stan's runs take minutes, so it gets the first seed only."""
    model, load, variables = PROBLEMS[name]
    args, data = load()
    stan = run_stan(options.python, name, data, variables, options.seeds[0], options.builds)
    ess = seconds = gap = 0.0
    for seed in options.seeds:
        gc.collect()
        post = lm.infer(model, *args, seed=seed, workers=1, max_seconds=600)
        if not post.converged:
            raise Unmeasured(f"seed {seed} did not converge")
        counted, taken = up_to_target(post, post.verdict.least_ess)
        ess, seconds, gap = ess + counted, seconds + taken, max(gap, stan.widest_gap(post))
    theirs, ours = stan.rate, ess / seconds
    ratio = against(ours / theirs, TARGETS[name])
    checks = f"{stan.worst_rhat:.3f}", against(gap, most=4.5)
    return f"`{name}`", figure(theirs), figure(ours), ratio, f"at least {TARGETS[name]}", *checks


if __name__ == "__main__":
    options = parser_for(__doc__, PROBLEMS).parse_args()
    header = "Problem", "Stan", "lazymc", "Ratio", "Target", "Stan's R-hat", "Widest gap"
    table = Table("Differential equations", *header)
    for line in table.lines(rows_of(table, options.names, lambda name: row(name, options))):
        print(line, flush=True)
