import ast
from contextlib import suppress

import numpy as np
import pytest
from checking import assert_means
from loop_programs import program
from scipy import stats

import lazymc as lm
from lazymc import Flat, Normal, condition, factor, observe, sample
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.transforms import effects
from lazymc.transforms.analysis import analyse
from lazymc.transforms.slicing import Slice

YS = [1.0, 0.0, 2.0]


def disagreements(function, *args, runs=40):
    """In how many runs the slice finds another weight, or a choice that the whole model lacks."""
    model = Model(function, args)
    analysis = analyse(model)
    weights = Model(analysis.function_of(Slice(analysis).body), args)
    count = 0
    for key in range(runs):
        whole, part = (Walker(each, Rng(key), Run()) for each in (model, weights))
        for walker in (whole, part):
            walker.hold_nothing()
            walker.evaluate()
        known = set(zip(whole.proposed.addresses, whole.proposed.values))
        same = known >= set(zip(part.proposed.addresses, part.proposed.values))
        count += not (same and whole.proposed.logw == part.proposed.logw)
    return count


def dropped(function, *args):
    """The variables that the slice never mentions."""
    analysis = analyse(Model(function, args))
    before, after = (
        {x.id for node in body for x in ast.walk(node) if isinstance(x, ast.Name)}
        for body in (analysis.twin.body, Slice(analysis).body)
    )
    return before - after


@pytest.mark.parametrize("seed", range(12))
def test_a_slice_of_a_generated_program_has_its_weight(seed):
    function, text = program(seed)
    assert disagreements(function, YS) == 0, text


def through_an_alias(ys):
    seen = [0.0]
    holder = {"list": [seen]}
    for y in ys:
        holder["list"][0].append(sample(Normal(0, 1)))
        observe(Normal(seen[-1], 1), y)


def through_a_view(ys):
    means = np.zeros(4)
    view = means[1:]
    view[0] = sample(Normal(0, 1))
    observe(Normal(means[1], 1), ys)


def through_a_generator(ys):
    def refills():
        box = [0.0]
        while True:
            yield box
            box[0] = sample(Normal(0, 1))

    source = refills()
    box = next(source)
    next(source)
    observe(Normal(box[0], 1), ys)


def through_a_process(ys):
    w = lm.wiener()
    unused = w(2.0)
    observe(Normal(w(1.0), 1), ys)
    return unused


class Noisy:
    def __neg__(self):
        return sample(Normal(0, 1))


def through_counted_addresses(ys):
    unused = -Noisy()
    observe(Normal(-Noisy() + sample(Normal(0, 1)), 1), ys)
    return unused


def through_a_while_loop(ys):
    def step():
        return sample(Normal(1, 1))

    total, steps = 0.0, []
    while total < 2:
        steps.append(step())
        total += abs(steps[-1])
    observe(Normal(total, 1), ys)
    return sample(Normal(0, 1))


def through_an_improper_prior(ys):
    observe(Normal(sample(Normal(0, 1)), 1), ys)
    return sample(Flat())


def through_the_result(ys):
    def weigh(x):
        if x > 1:
            condition(x < 1.5)
        return x

    return weigh(sample(Normal(0, 1)))


def through_the_time_of_forcing(ys):
    centre = 0.0
    mean = lm.mem(lambda k: sample(Normal(centre, 1)))
    early = mean(0)
    centre = 3.0
    observe(Normal(mean(0), 1), ys)
    return early


def through_a_list_that_delayed_code_reads(ys):
    seen, ahead = [0.0], []
    level = lm.stream(lambda: sample(Normal(seen[-1], 1)))
    for t, y in enumerate(ys):
        observe(Normal(level[t], 1), y)
        ahead.append(level[t + 1])
        seen.append(y)
    return ahead


def closing_over(scale, label):
    def through_a_closure(ys):
        observe(Normal(sample(Normal(0, scale)), 1), ys)
        return label

    return through_a_closure


HIDDEN = [f for name, f in list(globals().items()) if name.startswith("through_")]


@pytest.mark.parametrize("function", [*HIDDEN, closing_over(2.0, "x")])
def test_hidden_ways_to_the_weight_are_kept(function):
    assert disagreements(function, YS) == 0


def test_ignoring_writes_is_caught(monkeypatch):
    monkeypatch.setattr(effects.Effects, "changes", lambda self, places: False)
    assert disagreements(through_an_alias, YS) > 0


def with_extras(ys):
    mu = sample(Normal(0, 1))
    copies, count, table = [], 0, np.zeros(len(ys))
    for i, y in enumerate(ys):
        observe(Normal(mu, 1), y)
        copies.append(sample(Normal(mu, 1)))
        table[i] = mu
        count += y > mu
    ahead = sample(Normal(mu, 2))
    return {"copy": copies[0], "count": count, "ahead": ahead, "square": ahead**2, "mu": table[0]}


def test_what_feeds_only_the_result_is_dropped():
    assert dropped(with_extras, np.array(YS)) >= {"copies", "count", "table", "ahead"}


def test_statements_on_one_line_are_told_apart():
    def model(ys):
        xs = []
        for y in ys:
            x = sample(Normal(0, 1)); factor(x * y); xs.append(x)  # noqa: E702  # fmt: skip
        return xs

    assert disagreements(model, YS) == 0
    loop = next(x for x in Slice(analyse(Model(model, (YS,)))).body if isinstance(x, ast.For))
    assert len(loop.body) == 2


def test_choices_that_only_the_result_reads_are_drawn_for_each_draw():
    post = lm.infer(with_extras, YS, seed=1)
    assert post.origin.chains[0].engine.model.partial
    count = stats.norm(0.75, 0.5).cdf(YS).sum()
    assert_means(post, mu=0.75, copy=0.75, ahead=0.75, square=0.75**2 + 4.25, count=count)


def handling():
    x = sample(Normal(0, 1))
    try:
        x = 1 / int(x)
    except ZeroDivisionError:
        factor(-1.0)
    return x + sample(Normal(0, 1))


def suppressing():
    with suppress(ValueError):
        factor(-1.0)
    return sample(Normal(0, 1))


def calling_out():
    if stats.maxwell.cdf(sample(Normal(0, 1))) > 0.5:
        factor(-1.0)
    return sample(Normal(0, 1))


def giving_up():
    x, nothing = sample(Normal(0, 1)), None
    if x > 9:
        x = nothing + 1; factor(-1.0)  # noqa: E702  # fmt: skip
    return x


@pytest.mark.parametrize("function", [handling, suppressing, calling_out, giving_up])
def test_a_model_that_the_ir_does_not_cover_is_left_alone(function):
    with pytest.raises(effects.Unknown, match=r"test_slicing.py:\d+: nothing is sliced"):
        analyse(Model(function, ()))


def test_a_model_whose_errors_count_as_weights_is_left_alone():
    with pytest.raises(effects.Unknown, match="reject_on"):
        analyse(Model(with_extras, (YS,), reject_on=(ValueError,)))
