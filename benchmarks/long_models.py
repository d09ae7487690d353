"""Compile time against the length of a model: `python benchmarks/long_models.py [SHAPE ...]`.

The models are written out line by line, as a program that generates them would. The figure is all
that `infer` compiles on defaults, once a shorter model of the same shape has compiled the kernels.
"""

import argparse
import linecache
import math
import os
import random
import tempfile
import warnings
from collections.abc import Callable
from typing import Any

import lazymc as lm

Lines = list[str]


def datum() -> str:
    return f"{random.gauss(0, 1):.3f}"


def model(body: Lines, result: str) -> Lines:
    return ["def model():", *(f"    {line}" for line in body), f"    return {result}"]


def chain(lines: int) -> Lines:
    """Each choice depends on the last, and is observed."""
    body = ["x0 = sample(Normal(0, 1))"]
    for i in range(1, lines // 2):
        body += [f"x{i} = sample(Normal(0.5 * x{i - 1}, 1))"]
        body += [f"observe(StudentT(4, x{i}, 1), {datum()})"]
    return model(body, f"x{lines // 2 - 1}")


def variables(lines: int) -> Lines:
    """All the choices come first, so all are live at once."""
    body = [f"x{i} = sample(Normal(0, 1))" for i in range(lines // 2)]
    body += [f"observe(StudentT(4, x{i}, 1), {datum()})" for i in range(lines // 2)]
    return model(body, "x0")


def observations(lines: int) -> Lines:
    """Two parameters, and a line for each datum."""
    body = ["a, b = sample(Normal(0, 1)), sample(HalfNormal(1))"]
    body += [f"observe(Logistic(a * {datum()}, b), {datum()})" for _ in range(lines - 1)]
    return model(body, "a")


def branches(lines: int) -> Lines:
    """A Bayesian network: each node is drawn in one of two ways."""
    body = ["x0 = sample(Bernoulli(0.5))"]
    for i in range(1, lines // 5):
        body += [f"if x{random.randrange(i)}:", f"    x{i} = sample(Bernoulli(0.7))"]
        body += ["else:", f"    x{i} = sample(Bernoulli(0.2))"]
        body += [f"observe(Normal(x{i}, 2), {datum()})"]
    return model(body, "x0")


def helpers(lines: int) -> Lines:
    """Many short functions, each called once."""
    text, body = [], ["x = 0.0"]
    for i in range(lines // 5):
        text += [f"def step{i}(x):", f"    y = sample(Normal({datum()} + 0.5 * x, 1))"]
        text += [f"    observe(StudentT(4, y, 1), {datum()})", "    return y"]
        body += [f"x = step{i}(x)"]
    return text + model(body, "x")


SHAPES = {make.__name__: make for make in (chain, variables, observations, branches, helpers)}


def defined(shape: Callable[[int], Lines], lines: int) -> Any:
    random.seed(lines)
    name = f"<{shape.__name__} {lines}>"
    text = "\n".join(["from lazymc import *", *shape(lines), ""])
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    scope: dict[str, Any] = {"__name__": "__main__"}
    exec(compile(text, name, "exec"), scope)
    return scope["model"]


def compile_seconds(shape: Callable[[int], Lines], lines: int) -> float:
    settings: dict[str, Any] = {"draws": 4, "warmup": 64, "chains": 1, "max_seconds": math.inf}
    return lm.infer(defined(shape, lines), native=True, seed=1, **settings).seconds["compile"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--lines", type=int, nargs="+", default=[30, 300, 3000])
    options = parser.parse_args()
    warnings.simplefilter("ignore", lm.ConvergenceWarning)
    print("| Shape | Lines | CPU seconds | Milliseconds a line |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as os.environ["LAZYMC_CACHE"]:
        for name in options.shapes:
            compile_seconds(SHAPES[name], 100)
            for lines in options.lines:
                seconds = compile_seconds(SHAPES[name], lines)
                figures = f"{lines:,} | {seconds:.2f} | {1000 * seconds / lines:.1f}"
                print(f"| {name} | {figures} |", flush=True)
