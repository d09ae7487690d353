"""Small models that change dimension and support, and the means to test a kernel on them.

Their weights are at most 1, so rejection gives exact draws. A kernel is invariant if draws are
still exact after some of its steps, which takes no mixing to check.
"""

import copy
import functools
import inspect
import math
import textwrap
from dataclasses import replace

import numpy as np

import lazymc as lm
from lazymc import Bernoulli, DiscreteUniform, Exponential, Normal, Poisson, Uniform, factor, sample
from lazymc.compiler.reflection import attributes
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.warmup import warm_up
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.progress import Progress
from lazymc.kernels.mixture.allocation import StepSchedule
from lazymc.kernels.moves.site_scan import WAYS
from lazymc.language.model import Model


def shifting():
    """The number of choices and their supports depend on continuous and on discrete choices."""
    limit = sample(Uniform(0.2, 2))
    x = sample(Uniform(0, limit))
    n = sample(Poisson(limit))
    k = sample(DiscreteUniform(0, n))
    total = 0.0
    for _ in range(n):
        y = sample(Normal(x, 1))
        total += y
    extra = sample(Exponential(1)) if x > 0.5 else 0.0
    factor(-0.5 * (total + extra - 1.5) ** 2)
    return {"limit": limit, "x": x, "n": n, "k": k, "total": total, "extra": extra}


def hidden():
    """A Markov chain of random length, whose states index means that exist only when used."""
    mean = lm.mem(lambda state: sample(Normal(0, 1)))
    state, total, ones, length = 0, 0.0, 0, sample(DiscreteUniform(2, 3))
    for _ in range(length):
        state = sample(lm.Categorical([0.7, 0.2, 0.1] if state == 0 else [0.1, 0.3, 0.6]))
        total += mean(state)
        ones += state == 1
        factor(-0.8 * (mean(state) - 0.7) ** 2)
    return {"last": state, "ones": ones, "total": total, "mean": mean(state), "length": length}


def markov():
    """A Markov chain of random length, whose states decide what can follow."""
    state, ones, length = 0, 0, sample(DiscreteUniform(2, 3))
    for _ in range(length):
        state = sample(lm.Categorical([0.9, 0.1, 0.0] if state == 0 else [0.1, 0.3, 0.6]))
        ones += state == 1
        factor(-0.7 * (state != 1))
    return {"last": state, "ones": ones, "length": length}


def level():
    height = sample(Normal(0, 1))
    return lambda x: height


def pieces():
    """Steps at the points of a Poisson process, and a restaurant."""
    points = lm.poisson_process(1.0)
    f = lm.splice(points, level)
    table = lm.crp(1.0)
    mean = lm.mem(lambda table: sample(Normal(0, 1)))
    first, second = table(), table()
    factor(-0.5 * ((f(0.1) - 0.7) ** 2 + (f(1.4) + 0.7) ** 2 + (mean(first) - mean(second)) ** 2))
    return {"point": points[0], "f": f(0.6), "first": first, "together": first == second}


def tree():
    if sample(Bernoulli(0.65)):
        return [sample(Normal(0, 1))]
    return tree() + tree()


def leaves():
    values = tree()
    factor(-0.25 * (sum(values) - 1) ** 2)
    return {"count": min(len(values), 6), "first": values[0], "last": values[-1]}


def expression():
    kind = sample(lm.Categorical([0.4, 0.25, 0.2, 0.15]))
    if kind < 2:
        return (1, sample(DiscreteUniform(0, 1)) if kind else 2)
    (left, a), (right, b) = expression(), expression()
    return (left + right, a + b if kind == 2 else a * b)


def formula():
    count, value = expression()
    factor(-0.3 * min(abs(value - 2), 9) - 1.5 * (count == 1))
    return {"count": min(count, 6), "value": min(value, 6)}


def new_walker(model, key):
    return Engine(Model(model, ()), native=False).walker(key)


def features(walker):
    """What the current state returns, and the squares."""
    walker.hold_values()
    values = np.array(list(walker.model.value(walker.run).values()), float)
    return [*values, *values**2, walker.current.logw]


@functools.cache
def exact_draws(model, count):
    walker, traces, rows = new_walker(model, 1), [], []
    while len(traces) < count:
        walker.hold_nothing()
        if walker.evaluate() and walker.rng.uniform() < math.exp(walker.proposed.logw):
            walker.accept()
            traces.append(duplicate(walker.current))
            rows.append(features(walker))
    return traces, np.array(rows)


def duplicate(trace):
    return replace(trace, **{k: v[:] for k, v in attributes(trace).items() if isinstance(v, list)})


def drift(model, kernel, steps=6, count=1500):
    """By how many standard errors some steps in CPython shift the means of exact draws."""
    (traces, before), walker, after = exact_draws(model, count), new_walker(model, 2), []
    for trace in traces:
        walker.run.follow(duplicate(trace))
        for _ in range(steps):
            kernel.step(walker)
        after.append(features(walker))
    shifts = np.array(after) - before
    assert shifts.any(axis=1).mean() > 0.05, "the kernel barely moves"
    return float(np.max(np.abs(shifts.mean(axis=0)) / (shifts.std(axis=0) + 1e-9)) * count**0.5)


TITLES = [arm.title for arm in lm.Default().arms()]
INDEPENDENCE, RESTART, SCATTER, DRIFT, REWRITE, JOINT, BLOCK = map(
    TITLES.index,
    (
        *("independent proposal", "restart", "redraw some choices", "drift", "rewrite"),
        *("joint step", "many choices, holding values"),
    ),
)
WHOLE = len(TITLES)  # the first arm of the scan


def move_of(kernel, arm):
    return kernel.moves[kernel.owners[arm]]


@functools.cache
def tuned(model):
    """The default kernel after warm-up."""
    sampler = Sampler(Engine(Model(model, ()), native=False), (), lm.Default(), [1, 2, 3], 1)
    sampler.start([None, None])
    warm_up(sampler, 224, math.inf, Progress(False))
    return sampler.chains[0].kernel


def only(model, arm, restarts=0.0, turns=1):
    """The tuned default kernel, cut down to one arm, or to one way of moving single choices."""
    kernel = copy.deepcopy(tuned(model))
    chances = np.zeros(WHOLE + 1)
    chances[min(arm, WHOLE)] = 1 - restarts
    chances[RESTART] += restarts
    odds = [float(i % WAYS == arm - WHOLE) for i in range(len(kernel.plan.odds))]
    kernel.plan = kernel.final_plan = StepSchedule(turns, np.cumsum(chances)[:-1].tolist(), odds)
    return kernel


def plant(monkeypatch, function, right, wrong):
    """Put a bug into a function, for the length of a test."""
    source, scope = textwrap.dedent(inspect.getsource(function)), {}
    assert right in source
    exec(source.replace(right, wrong), function.__globals__, scope)
    monkeypatch.setattr(function, "__code__", scope[function.__name__].__code__)
