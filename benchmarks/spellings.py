"""Effective draws per CPU second of one posterior, in each of several spellings.

python benchmarks/spellings.py hmm clusters_crp --seconds 15
"""

import argparse
import gc
import warnings

from measures.common import up_to_target
from reference import discrete, mixtures, spellings

import lazymc as lm

GROUPS = spellings.GROUPS | discrete.GROUPS | mixtures.GROUPS


def row(name, model, args, options):
    """Warm-up and sampling up to the target are charged; compiling and diagnostics are not."""
    ess = seconds = compiling = 0.0
    converged = True
    for seed in options.seeds:
        gc.collect()
        post = lm.infer(
            model, *args, seed=seed, ess=options.ess, workers=1, max_seconds=options.seconds
        )
        counted, taken = up_to_target(post, post.verdict.least_ess)
        ess, seconds = ess + counted, seconds + taken
        compiling, converged = compiling + post.seconds["compile"], converged and post.converged
    means = " ".join(f"{post[quantity].mean():.3f}" for quantity in list(post)[:4])
    figures = f"{ess / seconds:,.1f} | {ess:,.0f} | {seconds:.2f} | {compiling:.1f}"
    return f"| `{name}` | {figures} | {'yes' if converged else 'no'} | {means} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"models, or groups: {', '.join(GROUPS)}")
    parser.add_argument("--seconds", type=float, default=15.0, help="the limit for each model")
    parser.add_argument("--ess", type=float, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="their runs are pooled")
    options = parser.parse_args()
    warnings.simplefilter("ignore", lm.ConvergenceWarning)
    print("| Spelling | ESS per second | Least ESS | Seconds | Compiling | Converged | Means |")
    print("|---|--:|--:|--:|--:|---|---|")
    for group, models in GROUPS.items():
        for name, (model, args) in models.items():
            if not options.names or group in options.names or name in options.names:
                print(row(name, model, args, options), flush=True)
