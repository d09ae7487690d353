"""Loops in helpers, and loops that read the end of a list, are swept if nothing else changes."""

import pytest
from checking import assert_means

import lazymc as lm
from lazymc import Bernoulli, Categorical, factor, sample
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.transforms.analysis import analyse
from lazymc.transforms.loops.exposing import with_helpers, with_local_loops
from lazymc.transforms.loops.swept import swept
from lazymc.transforms.slicing import Slice

YS = [1.0, 0.0, 2.0, 1.0]
ROWS = [[0.8, 0.1, 0.1], [0.2, 0.5, 0.3], [0.1, 0.3, 0.6]]
scale = 0.5


def last_item(ys):
    xs = [sample(Categorical([1, 1, 1]))]
    for y in ys:
        xs.append(sample(Categorical(ROWS[xs[-1]])))
        factor(-abs(xs[-1] + xs[-2] - y))
    return {"first": xs[0], "sum": sum(xs)}


def by_index(ys):
    xs, total = [], 0
    for t, y in enumerate(ys):
        if t == 0:
            xs.append(sample(Categorical([1, 2, 3])))
        else:
            xs.append(sample(Categorical(ROWS[xs[t - 1]])))
        factor(-abs(xs[t] - y))
    return total


def from_one(ys):
    xs = []
    xs.append(int(sample(Bernoulli(0.5))))
    factor(-xs[0])
    for t in range(1, len(ys)):
        xs.append(sample(Categorical(ROWS[xs[t - 1]])))
        factor(-abs(xs[t] - ys[t]) * len(xs))


def by_truth(ys):
    xs = []
    for y in ys:
        x = sample(Categorical(ROWS[xs[-1]] if xs else [1, 1, 1]))
        factor(-abs(x - y) * (not xs))
        xs.append(x)


def chain(ys, first, slope=2.0):
    bias = lm.mem(lambda k: sample(Bernoulli(0.3)))
    xs = [first]
    for y in ys:
        xs.append(sample(Categorical(ROWS[xs[-1]])))
        factor(-scale * slope * abs(xs[-1] + bias(xs[-1] > 0) - y))
    forecast = sample(Categorical(ROWS[xs[-1]]))
    return {"sum": sum(xs), "forecast": forecast}


def in_a_helper(ys):
    y, xs = ys[0], [1]
    found = chain(first=int(sample(Bernoulli(0.5))), ys=ys[1:])
    factor(-y * xs[0] * sample(Bernoulli(0.5)))
    return found


def returning_a_helper(ys):
    return chain(ys, 0, 1.0)


def each_sequence(ys):
    state = 0
    for y in ys:
        state = sample(Categorical(ROWS[state]))
        factor(-abs(state - y))


def a_helper_in_a_loop(ys):
    for start in range(2):
        each_sequence(ys[start:])
    return sample(Bernoulli(0.5))


def wrapping_round(ys):
    xs = [0]
    for t, y in enumerate(ys):
        xs.append(sample(Categorical(ROWS[xs[t - 1]])))
        factor(-abs(xs[-1] - y))


def appending_sometimes(ys):
    xs = [0]
    for y in ys:
        if y:
            xs.append(sample(Categorical(ROWS[xs[-1]])))
        factor(-abs(xs[-1] - y) * len(xs))


def through_an_alias(ys):
    xs = [0]
    same = xs
    for y in ys:
        xs.append(sample(Categorical(ROWS[xs[-1]])))
        factor(-abs(same[-1] - y))


def through_a_closure(ys):
    def last():
        return xs[-1]

    xs = [0]
    for y in ys:
        xs.append(sample(Categorical(ROWS[xs[-1]])))
        factor(-abs(last() - y))


def reading_afterwards(ys):
    xs = [0]
    for _ in ys:
        xs.append(sample(Categorical(ROWS[xs[-1]])))
    factor(-xs[2])


def weighing_the_result(ys):
    factor(-chain(ys, 0)["sum"])


def hiding_a_global(ys):
    scale = 3.0
    chain(ys, 0)
    factor(-scale)


def exposed(function):
    model = Model(function, (YS,))
    cut = with_local_loops(model, with_helpers(model, Slice(analyse(model))))
    return model, Model(cut.function(), (YS,)), swept(model, cut)[0]


SWEPT = [last_item, by_index, from_one, by_truth, in_a_helper, returning_a_helper]
SWEPT += [a_helper_in_a_loop]
REFUSED = [
    *(wrapping_round, appending_sometimes, through_an_alias, through_a_closure),
    *(reading_afterwards, weighing_the_result, hiding_a_global),
]


@pytest.mark.parametrize("function", SWEPT + REFUSED)
def test_the_weight_and_the_addresses_stay_the_same(function):
    *models, local = exposed(function)
    assert (local is not None) == (function in SWEPT)
    for key in range(20):
        whole, part = (Walker(each, Rng(key), Run()) for each in models)
        for walker in (whole, part):
            walker.hold_nothing()
            walker.evaluate()
        assert part.proposed.logw == pytest.approx(whole.proposed.logw)
        assert set(part.proposed.addresses) <= set(whole.proposed.addresses)


def test_the_posterior_matches_enumeration(unlisted):
    post = lm.infer(in_a_helper, YS, seed=1, ess=4000)
    assert hasattr(post.origin.chains[0].engine.model, "sweep")
    truth = lm.exact(lambda: tuple(in_a_helper(YS).values()))
    total, forecast = (sum(x[i] * truth.prob(x) for x in truth.support) for i in range(2))
    assert_means(post, sum=total, forecast=forecast)
