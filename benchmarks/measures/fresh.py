"""What has to be measured in a process of its own: `python -m measures.fresh TASK ARGUMENT`.

A task prints its figures as a JSON list.
"""

import json
import math
import sys
import time
import warnings
from dataclasses import dataclass
from typing import Any

import reference
from reference import large

import lazymc as lm
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.arguments.options import model_from
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import find_start

MOST_SECONDS = 15


def primer() -> float:
    """Fills the cache with the kernels."""
    x: float = lm.sample(lm.Uniform(0, 1))
    lm.observe(lm.Normal(x, 1 + lm.sample(lm.Bernoulli(0.5))), 0.5)
    return x


def primer_with_a_constant() -> tuple[float, int]:
    """Adds the steps for exact draws, and for checking that a constant is one."""
    x: float = lm.sample(lm.Normal(0, 2))
    lm.observe(lm.Normal(x, 1), 0.5)
    return x, 1


def new_small_model(counts: list[int]) -> dict[str, float]:
    rate = lm.sample(lm.Exponential(0.5))
    drift = lm.sample(lm.Normal(0, 1))
    for day, count in enumerate(counts):
        lm.observe(lm.Poisson(rate + abs(drift) * day), count)
    return {"rate": rate, "drift": drift}


OWN: dict[str, tuple[Any, tuple[Any, ...]]] = {
    "primer": (primer, ()),
    "new small model": (new_small_model, ([2, 3, 5, 4],)),
}


def compile_seconds(name: str) -> list[float]:
    """For all that `infer` compiles or loads on defaults."""
    model, args = OWN.get(name) or reference.problem(name)
    post = lm.infer(model, *args, draws=4, warmup=64, chains=1, native=True, seed=1)
    if model is primer:  # the steps that only some models need
        lm.infer(primer_with_a_constant, draws=4, warmup=64, chains=1, native=True, seed=1)
    return [post.seconds["compile"]]


def wait_seconds(name: str) -> list[float]:
    """From the start of the process to a verdict; and whether that is a good one."""
    model, args = reference.problem(name)
    post = lm.infer(model, *args, seed=1, max_seconds=MOST_SECONDS)
    str(post)
    return [time.process_time(), post.converged]


def many_scales() -> Any:
    """Fills the cache with the kernel that uses gradients."""
    scales = lm.sample(lm.Exponential(1), size=20)
    lm.observe(lm.Normal(0, 1 + scales), [1.0] * 20)
    return scales


def large_wait_seconds(name: str) -> list[float]:
    """From the start of the process to a verdict on a large model."""
    model, simulate = large.PROBLEMS.get(name, (many_scales, dict))
    post = lm.infer(model, *simulate().values(), seed=1)
    str(post)
    return [time.process_time() if post.converged else math.inf]


@dataclass
class Walk:
    walker: lm.Walker
    kernel: lm.Kernel


def step(walk: Walk) -> None:
    walk.kernel.step(walk.walker)


def walk_rectangle(steps: str) -> list[float]:
    """Take steps in one batch, so that the work of CPython is the same for any number."""
    engine = Engine(model_from(*reference.problem("rectangle")), True)
    walk = Walk(engine.walker(1), lm.RandomWalk(0.01))
    find_start(engine, walk.walker, {"x1": 0.3, "x2": 0.6, "y1": 0.3, "y2": 0.8})
    engine.run(step, walk, int(steps))
    return []


TASKS = {
    "compile": compile_seconds,
    "wait": wait_seconds,
    "large": large_wait_seconds,
    "walk": walk_rectangle,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", lm.ConvergenceWarning)
    print(json.dumps(on_deep_stack(lambda: TASKS[sys.argv[1]](sys.argv[2]))))
