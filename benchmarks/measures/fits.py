"""Fits of a problem of `reference/everyday.py`: `python -m measures.fits PROBLEM SEED [SEED ...]`.

It prints a `Fit` for each seed, as a JSON list.
"""

import gc
import json
import sys
import time
from dataclasses import asdict, dataclass

from reference import standard_errors_off
from reference.everyday import ANSWERS, PROBLEMS

import lazymc as lm
from measures.common import up_to_target

ALLOWED_SECONDS = 120


@dataclass(frozen=True)
class Fit:
    """One call of `infer` on defaults."""

    converged: bool
    error: float  # the worst, in standard errors
    ess: float  # up to the target
    seconds: float  # of warm-up, and of sampling up to the target
    wait: float  # the CPU time up to the verdict; for the first fit, from the start of the process


def fit(name: str, seed: int, first: bool) -> Fit:
    model, load, _ = PROBLEMS[name]
    start = 0.0 if first else time.process_time()
    post = lm.infer(model, *load()[0], seed=seed, workers=1, max_seconds=ALLOWED_SECONDS)
    str(post)
    wait = time.process_time() - start
    error = max(standard_errors_off(name, post, ANSWERS).values())
    gc.collect()
    return Fit(bool(post.converged), error, *up_to_target(post, post.verdict.least_ess), wait)


if __name__ == "__main__":
    fits = [fit(sys.argv[1], int(seed), i == 0) for i, seed in enumerate(sys.argv[2:])]
    print(json.dumps([asdict(each) for each in fits]))
