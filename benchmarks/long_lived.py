"""The memory of a process that fits many models: `python benchmarks/long_lived.py KIND [FITS]`.

It reads Linux's `/proc`. Nothing is collected or cleared by hand, as in a notebook.
"""

import argparse
import linecache
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import lazymc as lm

CELL = """
def model():
    mean, sd = lm.sample(lm.Normal(0, {scale})), lm.sample(lm.HalfNormal(1))
    lm.observe(lm.StudentT(4, mean, sd), ys)
    return mean
"""
NOTEBOOK: dict[str, Any] = {"lm": lm, "__name__": "__main__"}


def data(number: int) -> Any:
    return np.random.default_rng(number).normal(size=30)


def closure(number: int) -> Callable[[], float]:
    """A fresh closure over fresh data."""
    ys, scale = data(number), 1 + number / 100

    def model() -> float:
        mean, sd = lm.sample(lm.Normal(0, scale)), lm.sample(lm.HalfNormal(1))
        lm.observe(lm.StudentT(4, mean, sd), ys)
        return mean

    return model


def hierarchy(number: int) -> Callable[[], float]:
    """The same, for a model that is rewritten and has gradients."""
    ys = data(number)

    def model() -> float:
        sd = lm.sample(lm.HalfNormal(1))
        effects = lm.sample(lm.Normal(0, sd), size=len(ys))
        lm.observe(lm.StudentT(4, effects, 0.3), ys)
        return sd

    return model


def cell(number: int) -> Any:
    """New source each time, as when a notebook's cell is edited. Each needs new machine code."""
    name, text = f"<cell {number}>", CELL.format(scale=1 + number / 100)
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    NOTEBOOK["ys"] = data(number)
    exec(compile(text, name, "exec"), NOTEBOOK)
    return NOTEBOOK["model"]


def megabytes(field: str) -> int:
    status = Path("/proc/self/status").read_text("utf-8")
    return int(status.partition(f"{field}:")[2].split()[0]) >> 10


if __name__ == "__main__":
    kinds = {make.__name__: make for make in (closure, hierarchy, cell)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("fits", type=int, nargs="?", default=500)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", lm.ConvergenceWarning)
    print("| Fits | Resident, MB | Mapped, MB | Most mapped, MB | CPU seconds |")
    print("|---|---|---|---|---|")
    for number in range(options.fits + 1):
        if number:
            model = kinds[options.kind](number)
            post = NOTEBOOK["post"] = lm.infer(model, seed=number, workers=options.workers)
            assert post.native
        if number < 2 or number % max(options.fits // 10, 1) == 0:
            figures = number, *map(megabytes, ("VmRSS", "VmSize", "VmPeak")), time.process_time()
            print("|", " | ".join(str(round(x)) for x in figures), "|", flush=True)
