"""The time of `predict` and of the pointwise log likelihood, as shares of the time of the fit.

Usage: python benchmarks/workflow.py [case ...]
"""

import subprocess
import sys
import time

import numpy as np

import lazymc as lm
from lazymc.inference.predictive.observed import log_likelihood


def schools(effects, errors):
    mean, spread = lm.sample(lm.Normal(0, 5)), lm.sample(lm.HalfCauchy(5))
    levels = lm.sample(lm.Normal(mean, spread), size=len(effects))
    lm.observe(lm.Normal(levels, errors), effects)
    return {"mean": mean, "spread": spread}


def linear(x, y):
    slopes, sd = lm.sample(lm.Normal(0, 2), size=x.shape[1]), lm.sample(lm.HalfNormal(2))
    lm.observe(lm.Normal(x @ slopes, sd), y)
    return {"slopes": slopes, "sd": sd}


def logistic(x, y):
    slopes = lm.sample(lm.Normal(0, 2), size=x.shape[1])
    lm.observe(lm.Bernoulli(logit=x @ slopes), y)
    return {"slopes": slopes}


def by_rows(xs, ys):
    level, slope = lm.sample(lm.Normal(0, 2)), lm.sample(lm.Normal(0, 2))
    for x, y in zip(xs, ys):
        lm.observe(lm.Poisson(log_rate=level + slope * x), y)
    return {"level": level, "slope": slope}


def problem(name):
    kind, _, size = name.partition(":")
    rng, rows = np.random.default_rng(1), int(size)
    x = rng.normal(size=(rows, 3))
    signal = x @ [0.5, -1.0, 0.2]
    return {
        "schools": (schools, 3 * signal + 10 * rng.normal(size=rows), np.full(rows, 10.0)),
        "linear": (linear, x, signal + rng.normal(size=rows)),
        "logistic": (logistic, x, (rng.logistic(size=rows) < signal).astype(int)),
        "by_rows": (by_rows, x[:, 0].tolist(), rng.poisson(np.exp(1 + x[:, 0] / 2)).tolist()),
    }[kind]


CASES = ("schools:8", "linear:100", "linear:100000", "logistic:100000", "by_rows:100000")


def timed(function):
    start = time.process_time()
    return function(), time.process_time() - start


def measure(name):
    post, fit = timed(lambda: lm.infer(*problem(name), seed=1, workers=1, max_seconds=600))
    simulated, predicting = timed(lambda: post.predict(seed=1))
    _, scoring = timed(lambda: log_likelihood(post.origin))
    _, loo = timed(post.loo)
    draws = f"{simulated.outcome.replayed.rows.states[-1] + 1:,} of {post.draws.logw.size:,}"
    shares = " | ".join(f"{seconds / fit:.2f}" for seconds in (predicting, scoring, loo))
    print(f"| `{name}` | {fit:.1f} | {draws} | {shares} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        measure(sys.argv[2])
    else:
        print("| Case | Fit, CPU s | Draws replayed | `predict` | Log likelihood | `loo` |")
        print("|---|---|---|---|---|---|", flush=True)
        for case in sys.argv[1:] or CASES:  # each in a new process, as a user's script would be
            subprocess.run([sys.executable, "-W", "ignore", __file__, "--one", case], check=True)
