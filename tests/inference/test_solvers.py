"""A solver is not called again for the arguments of a recent run, unless that could matter."""

import numpy as np
from checking import assert_means

import lazymc as lm
from lazymc import Normal, observe, sample


class Solver:
    """It uses one array for all its results. With `__getattr__`, it is closed to the compiler."""

    def __init__(self):
        self.calls, self.out = 0, np.zeros(1)

    def __getattr__(self, name):
        raise AttributeError(name)

    def __call__(self, xs):
        self.calls += 1
        self.out[0] = sum(float(np.mean(xs)) for _ in range(4)) / 4
        return self.out

    def last(self):
        return float(self.out[0])


solver = Solver()
SETTINGS = {"kernel": lm.SingleSite(), "draws": 2000, "warmup": 0, "workers": 1, "seed": 1}


def mostly_idle():
    x, _ = sample(Normal(0, 1)), sample(Normal(0, 1), size=3)
    observe(Normal(solver(np.array([x]))[0], 1), 1.0)
    return {"x": x}


def test_a_move_that_leaves_the_arguments_alone_costs_no_call():
    solver.calls = 0
    fast = lm.infer(mostly_idle, native=True, **SETTINGS)
    assert solver.calls < 0.35 * fast["x"].size
    assert np.allclose(fast["x"], lm.infer(mostly_idle, native=False, **SETTINGS)["x"])


def sometimes_asks_again():
    x, rarity = sample(Normal(0, 1)), sample(Normal(0, 1))
    found = solver(np.array([round(x, 0)]))[0]
    observe(Normal(x, 1), 1.0)
    return {"x": x, "error": solver.last() - found if rarity > 2 else 0.0}


def test_a_call_that_leaves_something_for_the_next_is_made():
    for seed in range(8):  # the first run compiles the second call, which forgets all before it
        post = lm.infer(sometimes_asks_again, native=True, **SETTINGS | {"seed": seed})
        assert not post["error"].any()
    assert_means(post, x=0.5)
