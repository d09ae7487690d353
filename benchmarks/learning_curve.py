"""The learning curve of a grammar: the evidence after each of 30 trials, by `update`.

python benchmarks/learning_curve.py 1 2 3
"""

import argparse
import json
import sys
import time

from measures.common import Table, against, child, figure
from reference import nested

import lazymc as lm

MOST_SECONDS = 15


def measure(seed):
    """One curve, and then one fresh fit, in this process."""
    (model, (trials,)), truth = nested.PROBLEMS["rules"], nested.ANSWERS["rules"]["learning_curve"]
    began, totals, ratios = time.process_time(), [], []
    post = lm.smc(model, trials[:1], seed=seed, workers=1, progress=False)
    converged = int(post.converged)
    for n in range(1, len(trials) + 1):
        if n > 1:
            post = post.update(trials[:n], seed=seed, progress=False)
            miss = post.log_evidence_ratio - truth[n - 1] + truth[n - 2]
            ratios.append(abs(miss) / post.log_evidence_ratio_error)
            converged += post.converged
        totals.append(abs(post.evidence.log_evidence - truth[n - 1]) / post.evidence.error)
    seconds = time.process_time() - began
    lm.infer(model, trials, seed=seed, workers=1, progress=False)
    fresh = time.process_time() - began - seconds
    return [seconds, converged, max(totals), max(ratios), post.evidence.error, fresh]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1])
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        print(json.dumps(measure(*given.seeds)))
        return

    def in_new_process(seed):
        return json.loads(child([sys.executable, "learning_curve.py", str(seed), "--child"]).stdout)

    def row(seed):
        seconds, converged, total, ratio, *rest = in_new_process(seed)
        misses = (against(miss, most=1) for miss in (total, ratio))
        cost = against(seconds, most=MOST_SECONDS)
        return [str(seed), cost, str(converged), *misses, *map(figure, rest)]

    in_new_process(0)  # which fills the cache
    header = "Seed", "CPU seconds", "Converged, of 30", "Worst miss of an evidence", "Of a ratio"
    table = Table("A learning curve", *header, "Last error", "One fresh fit")
    for line in table.lines(map(row, given.seeds)):
        print(line, flush=True)


if __name__ == "__main__":
    main()
