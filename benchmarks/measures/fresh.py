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


def mixed() -> float:
    x: float = lm.sample(lm.Uniform(0, 1))
    lm.observe(lm.Normal(x, 1 + lm.sample(lm.Bernoulli(0.5))), 0.5)
    return x


def conjugate() -> tuple[float, int]:
    """With a constant, which has to be checked."""
    x: float = lm.sample(lm.Normal(0, 2))
    lm.observe(lm.Normal(x, 1), 0.5)
    return x, 1


def dice() -> int:
    total: int = lm.sample(lm.DiscreteUniform(1, 6)) + lm.sample(lm.DiscreteUniform(1, 6))
    lm.condition(total > 4)
    return total


def ridge() -> tuple[float, float]:
    x, y = lm.sample(lm.Laplace(0, 10)), lm.sample(lm.Laplace(0, 10))
    lm.observe(lm.Normal(x + y, 1e-3), 5.0)
    lm.observe(lm.Normal(x - y, 0.5), 3.0)
    return x, y


def parts() -> int:
    sizes = [lm.sample(lm.Exponential(1)) for _ in range(lm.sample(lm.Poisson(3)))]
    lm.observe(lm.Normal(sum(sizes), 1), 4.0)
    return len(sizes)


def leaves() -> float:
    return leaves() + leaves() if lm.flip(0.4) else float(lm.sample(lm.Exponential(1)))


def tree() -> float:
    lm.observe(lm.Normal(total := leaves(), 1), 3.0)
    return total


def fill_cache(name: str) -> list[float]:
    """Compile the library's own steps, but for NUTS, on models that no table measures."""
    for model in (mixed, conjugate, dice, ridge, parts, tree):
        lm.infer(model, native=True, seed=1)
    return []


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
    "compile": fill_cache,
    "large": large_wait_seconds,
    "walk": walk_rectangle,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", lm.ConvergenceWarning)
    print(json.dumps(on_deep_stack(lambda: TASKS[sys.argv[1]](sys.argv[2]))))
