import math
import re
from contextlib import suppress

import numpy as np
import pytest
from checking import TOLERANCE, assert_matches_reference, assert_means, planted, position, problem
from invariance import duplicate, plant
from loop_programs import program

import lazymc as lm
from lazymc import Bernoulli, Categorical, Gamma, Normal, Uniform, condition, factor, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.execution.engine import Engine
from lazymc.kernels.gibbs.sweep import Sweeps, Trial
from lazymc.kernels.moves.site_scan import SiteScan
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.processes import restaurant
from lazymc.transforms import agreement
from lazymc.transforms.analysis import analyse
from lazymc.transforms.loops import ffbs, iteration, steps
from lazymc.transforms.loops.swept import swept
from lazymc.transforms.slicing import Slice

YS = [1.0, 0.0, 2.0]
ENUMERATION, STEPS = range(2)


def local(function, ys):
    model = Model(function, (ys,))
    return swept(model, Slice(analyse(model)))[0]


def features(walker):
    """What the current state returns, and the squares. Unheld choices are always the same."""
    walker.hold_values()
    walker.run.key = 0
    values = np.array(list(walker.model.value(walker.run).values()), float)
    assert walker.proposed.logw == pytest.approx(walker.current.logw)
    trace = walker.current
    return [*values, *values**2, trace.logw, sum(trace.log_priors), len(trace.values)]


def move(walker, way):
    Sweeps(nested=True, failures=1, outer_listing=Trial(100, 0), tuning=False).sweep(walker, way)


def drift(function, way, beta=1.0, count=700, ys=YS):
    """By how many standard errors two sweeps shift the means of exact draws."""
    walker, shifts = Walker(local(function, ys), Rng(1), Run(), beta), []
    while len(shifts) < count:
        walker.hold_nothing()
        if walker.evaluate() and walker.rng.uniform() < math.exp(beta * walker.proposed.logw):
            walker.accept()
            before = features(walker)
            for _ in range(2):
                move(walker, way)
            shifts.append(np.subtract(features(walker), before))
    shifts = np.array(shifts)
    assert shifts.any(axis=1).mean() > 0.05, "the sweep barely moves"
    return np.max(np.abs(shifts.mean(axis=0)) / (shifts.std(axis=0) + 1e-9)) * count**0.5


def markov(ys):
    """With a rare state, a forbidden one, and a variable that is unset before the loop."""
    rows, states = [[0.9, 0.095, 0.005], [0.1, 0.3, 0.6], [0.5, 0.0, 0.5]], []
    for t, y in enumerate(ys):
        state = sample(Bernoulli(0.3)) + 0 if t == 0 else sample(Categorical(rows[state]))  # noqa: F821
        condition(t != 1 or state != 2)
        factor(-0.7 * abs(state - y))
        states.append(state)
    return {"first": states[0], "middle": states[1], "last": states[2]}


def clusters(ys):
    table, tables = lm.crp(1.0), []
    mean = lm.mem(lambda k: sample(Normal(1, 1)))
    for y in ys:
        k = table()
        factor(-0.3 * (mean(k) - y) ** 2)
        tables.append(k)
    factor(-0.2 * mean(1) ** 2)
    return {"count": len(set(tables)), "first": tables[0], "mean": mean(tables[2])}


def levels(ys):
    """Supports move, choices come and go, and some iterations hand on what they were given."""
    sd, x, xs = sample(Uniform(0.5, 1.5)), 0.5, []
    for y in ys:
        xs.append(x)
        if sample(Bernoulli(0.3)):
            continue
        x = sample(Normal(x, sd)) if y else sample(Uniform(x - 1, x + 1))
        factor(-0.3 * (x - y) ** 2)
    return {"sd": sd, "first": xs[1], "second": xs[2], "last": x}


def two_loops(ys):
    """The first has choices that round to the edge of their support."""
    shared, firsts, seconds = lm.lazy(lambda: sample(Normal(0, 1))), [], []
    for y in ys:
        small = sample(Gamma(0.002, rate=0.01))
        own = lm.mem(lambda k: sample(Normal(k, 1)))
        firsts.append(small == 0)
        factor(-0.1 * (own(0) + own(0) + min(small, 1) - y) ** 2)
    for y in ys:
        on = sample(Bernoulli(0.3))
        seconds.append(on)
        factor(-0.3 * ((shared() if on else 0.0) - y) ** 2)
    return {"zeros": sum(firsts), "on": sum(seconds), "last": seconds[2]}


def summing(ys):
    total = 0
    for y in ys:
        total += sample(Bernoulli(0.4))
        factor(-0.05 * abs(total - 3 * y))
    return {"total": total}


def sequences(ys):
    """Each group has an effect and a chain of its own, and a branch decides whether it counts."""
    firsts, lasts, effects = [], [], []
    for group in range(2):
        effect, state = sample(Normal(0, 1)), sample(Bernoulli(0.4))
        firsts.append(state)
        if group == 0 or effect > -0.5:
            for y in ys[:2]:
                state = sample(Bernoulli(0.8 if state else 0.3))
                factor(-0.6 * abs(state + 0.5 * effect - y))
        lasts.append(state)
        effects.append(effect)
    return {"first": firsts[1], "both": lasts[0] == lasts[1], "effect": effects[1]}


def opening(ys):
    """The first state is drawn before the loop, by a chance that the loop does not read."""
    p = sample(Uniform(0, 1))
    state = first = sample(Bernoulli(p))
    stay = sample(Uniform(0.7, 1))
    for y in ys:
        state = sample(Bernoulli(stay if state else 1 - stay))
        factor(-0.7 * abs(state - y))
    return {"first": first, "last": state, "both": p * first}


def rare(ys):
    states = []
    for _ in ys:
        state = sample(Categorical([0.985, 0.012, 0.003]))
        factor(-3.0 * (state == 0))
        states.append(state)
    return {"state": states[0], "rarest": states[0] == 2}


@pytest.mark.parametrize(
    ("function", "way", "beta"),
    [
        *[(f, way, 1.0) for f in (markov, clusters) for way in (ENUMERATION, STEPS)],
        *[(levels, STEPS, 1.0), (two_loops, STEPS, 1.0), (two_loops, ENUMERATION, 1.0)],
        *[(sequences, ENUMERATION, 1.0), (sequences, STEPS, 1.0)],
        (opening, ENUMERATION, 1.0),
        *[(markov, ENUMERATION, 0.3), (levels, STEPS, 0.0)],
    ],
)
def test_a_sweep_keeps_the_posterior(function, way, beta):
    assert drift(function, way, beta, count=400) < TOLERANCE


def test_a_first_state_gets_a_step_after_each_sweep():
    walker, sweeps = started(Walker(local(opening, YS), Rng(1), Run())), Sweeps()
    sweeps.move(walker, ENUMERATION, SiteScan())
    assert len(sweeps.strays) == 1


def test_rare_paths_keep_their_share():
    assert drift(rare, ENUMERATION, ys=[0.0], count=1500) < TOLERANCE


def test_steps_that_never_settle_keep_the_posterior(monkeypatch):
    monkeypatch.setattr(steps, "MOST_ITERATIONS", 2)
    assert drift(summing, STEPS) < TOLERANCE


def test_a_listing_that_gives_up_keeps_the_posterior(monkeypatch):
    monkeypatch.setattr(ffbs, "MOST_PATHS", 14)
    assert drift(clusters, ENUMERATION, count=400) < TOLERANCE


def test_customers_who_are_seated_in_turn_are_left_alone(monkeypatch):
    monkeypatch.setattr(restaurant, "MOST_BLOCKS", 1)
    monkeypatch.setattr(restaurant, "BLOCK", 2)
    monkeypatch.setattr(restaurant, "MOST_STICKS", 2)
    assert drift(clusters, ENUMERATION, count=400) < TOLERANCE


@planted(
    ("function", "way", "where", "right", "wrong"),
    [
        (markov, STEPS, steps.step, " + turn.log_prior_ratio", ""),
        (markov, STEPS, steps.step, "index < len(loop.items) and", "False and"),
        (markov, ENUMERATION, ffbs.extend, "turn.prior * (1 / COMMON)", "0"),
        (
            levels,
            STEPS,
            iteration.IterationRun.stepped,
            "pcn_step(old, self.reach, z)",
            "old + self.reach * z",
        ),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, function, way, where, right, wrong):
    plant(monkeypatch, where, right, wrong)
    monkeypatch.setattr(agreement, "CHECK_EVERY", 2**64)  # or the run's own checks would catch it
    with suppress(agreement.FailedCheck):  # a sweep led to weight zero
        assert drift(function, way, count=1000) > TOLERANCE


def test_generated_programs_are_refused_or_keep_their_posterior():
    programs = [(seed, *program(seed)) for seed in range(29)]
    accepted = [each for each in programs if local(each[1], YS)]
    assert 5 <= len(accepted) < len(programs)
    for seed, function, text in accepted:
        assert drift(function, seed % 2, count=300) < TOLERANCE, text


def reading_a_list(ys):
    xs = [0]
    for y in ys:
        xs.append(sample(Bernoulli(0.5)))
        factor(-abs(sum(xs) - y))


def weighing_afterwards(ys):
    for y in ys:
        x = sample(Bernoulli(0.5))
        factor(-abs(x - y))
    factor(-x)


def breaking(ys):
    for y in ys:
        if sample(Bernoulli(0.5)):
            break
        factor(-y)


def asking_in_order(ys):
    w = lm.wiener()
    for y in ys:
        factor(-abs(w(sample(Uniform(0, 1))) - y))


def changing_a_cached_list(ys):
    counts = lm.mem(lambda k: [0])
    for y in ys:
        own = counts(sample(Bernoulli(0.5)))
        own[0] += 1
        factor(-abs(own[0] - y))


def carrying_a_list(ys):
    last = [0]
    for y in ys:
        last = [last[0] + sample(Bernoulli(0.5))]
        factor(-abs(last[0] - y))


def capturing(ys):
    x = 0
    noisy = lm.mem(lambda k: sample(Normal(x, 1)))
    for y in ys:
        x = sample(Bernoulli(0.5))
        factor(-abs(noisy(0) - y))


def forcing_before_a_change(ys):
    odds = [1.0, 9.0]
    coin = lm.lazy(lambda: sample(Categorical(odds)))
    for y in ys:
        factor(-abs((coin() if sample(Bernoulli(0.1)) else 0) - y))
    odds[0] = 90.0
    factor(-2.0 * coin())


@pytest.mark.parametrize(
    "function",
    [
        *(reading_a_list, weighing_afterwards, breaking, asking_in_order),
        *(changing_a_cached_list, carrying_a_list, capturing, forcing_before_a_change),
    ],
)
def test_a_loop_that_is_almost_local_is_refused(function):
    assert local(function, YS) is None


def test_explain_names_the_line_that_stands_in_the_way():
    text = repr(lm.explain(reading_a_list, YS))
    assert re.search(position(reading_a_list, "xs.append") + ": this loop is rerun whole", text)


def sweep_both_ways(walker):
    for way in range(2):
        Sweeps().move(walker, way, SiteScan())


def started(walker):
    walker.hold_nothing()
    while not walker.evaluate():
        walker.hold_nothing()
    walker.accept()
    return walker


def test_compiled_sweeps_match_cpython():
    def trace(native):
        engine = Engine(local(clusters, YS), native)
        walker = started(engine.walker(1))
        engine.run(sweep_both_ways, walker, 20)
        assert not any(stepper.abandoned for stepper in engine.steppers.values())
        return duplicate(walker.current)

    fast, slow = (on_deep_stack(lambda native=native: trace(native)) for native in (True, False))
    assert fast.addresses == slow.addresses
    assert fast.values == pytest.approx(slow.values)


@pytest.mark.parametrize("function", [markov, clusters, levels])
def test_the_work_of_a_sweep_grows_as_the_data_do(function):
    def work(repeats):
        walker = started(Walker(local(function, [1.0] * repeats), Rng(1), Run()))
        before = walker.run.work
        sweep_both_ways(walker)
        return walker.run.work - before

    assert work(600) < 15 * work(60)


def test_the_posterior_matches_enumeration(unlisted):
    post, truth = lm.infer(markov, YS, seed=1, ess=4000), lm.exact(lambda: markov(YS)["last"])
    assert hasattr(post.origin.chains[0].engine.model, "sweep")
    assert_means(post, last=sum(value * truth.prob(value) for value in truth.support))


def test_a_long_hidden_markov_model():
    model, args = problem("hmm")
    assert_matches_reference("hmm", lm.infer(model, *args, seed=1, draws=500))


def first_state_apart(ys):
    means = sample(Normal(0, 1), size=2)
    state = sample(Categorical([1, 1]))
    for t in range(len(ys)):
        if t:
            state = sample(Categorical([[2, 1], [1, 2]][state]))
        lm.observe(Normal(means[state], 1), ys[t])
    return means.sum()


def mean_of_either_type(ys):
    x = sample(Normal(0, 1))
    lm.observe(Normal(x if len(ys) else np.array([x, x]), 1), ys[0])
    return x


@pytest.mark.filterwarnings("ignore::lazymc.ConvergenceWarning")
@pytest.mark.parametrize("model", [first_state_apart, mean_of_either_type])
def test_a_parameter_that_might_be_an_array_compiles(model):
    assert lm.infer(model, np.array(YS), seed=1, workers=1, draws=20, warmup=20).native
