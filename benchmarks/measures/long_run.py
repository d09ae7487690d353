"""A fit on defaults, and then a long one: `python -m measures.long_run PROBLEM SECONDS`.

It prints the CPU time of the process at the first verdict, and the long run's least ESS per second.
"""

import importlib
import json
import sys
import time

import lazymc as lm

FAMILIES = {
    "parts": ("pulses", "voronoi"),
    "sequences": ("epidemic", "ricker"),
    "nested": ("rsa_large", "inverse_planning"),
}


def fit(model, args, **options):
    """The CPU seconds of warm-up and of sampling, and the least ESS."""
    post = lm.infer(model, *args, seed=1, workers=1, max_seconds=600, **options)
    if not post.converged:
        sys.exit(str(post.verdict))
    return post.seconds["warmup"], post.seconds["sampling"], post.verdict.least_ess


def measure(name, length):
    family = next((key for key, names in FAMILIES.items() if name in names), "everyday")
    model, data, *_ = importlib.import_module(f"reference.{family}").PROBLEMS[name]
    args = data()[0] if callable(data) else data
    warmup, sampling, ess = fit(model, args)
    wait = time.process_time()
    if warmup + sampling < length / 2:
        wanted = min((length - warmup) * ess / sampling, 100_000)
        warmup, sampling, ess = fit(model, args, ess=round(wanted))
    return wait, ess / (warmup + sampling)


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], float(sys.argv[2]))))
