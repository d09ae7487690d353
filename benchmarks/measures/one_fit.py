"""One fit of a problem of `reference/everyday.py`: `python -m measures.one_fit PROBLEM SEED`.

It prints a `Fit` as JSON.
"""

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
    """One call of `infer` on defaults, in a process of its own."""

    converged: bool
    error: float  # the worst, in standard errors
    ess: float  # up to the target
    seconds: float  # of warm-up, and of sampling up to the target
    wait: float  # all the CPU time of the process


def fit(name: str, seed: int) -> Fit:
    model, load, _ = PROBLEMS[name]
    post = lm.infer(model, *load()[0], seed=seed, workers=1, max_seconds=ALLOWED_SECONDS)
    str(post)
    wait = time.process_time()
    error = max(standard_errors_off(name, post, ANSWERS).values())
    return Fit(bool(post.converged), error, *up_to_target(post, post.verdict.least_ess), wait)


if __name__ == "__main__":
    print(json.dumps(asdict(fit(sys.argv[1], int(sys.argv[2])))))
