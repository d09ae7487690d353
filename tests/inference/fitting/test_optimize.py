"""`optimize` against maxima that are known in closed form, and where there is none."""

import math

import numpy as np
import pytest
from checking import position
from scipy import stats
from scipy.optimize import brentq

import lazymc as lm
from lazymc import (
    Bernoulli,
    Beta,
    Binomial,
    Dirichlet,
    DiscreteUniform,
    Flat,
    Gamma,
    HalfNormal,
    Multinomial,
    Normal,
    Poisson,
    Uniform,
    condition,
    observe,
    sample,
)

XS = np.linspace(1000, 2000, 20)
YS = 3 + 0.01 * XS + np.random.default_rng(1).normal(size=20)
QUICK = {"seed": 1, "native": False, "searches": 3}


def four_supports(counts, xs, ys):
    shares, p, rate = sample(Dirichlet([2, 3, 4])), sample(Beta(2, 2)), sample(Gamma(3, rate=1))
    a, b, sd = sample(Flat()), sample(Flat()), sample(Flat(low=0))
    observe(Multinomial(10, shares), counts)
    observe(Binomial(10, p), 7)
    observe(Poisson(rate), 6)
    observe(Normal(a + b * xs, sd), ys)
    return {"shares": shares, "p": p, "rate": rate, "line": [a, b], "sd": sd}


@pytest.mark.parametrize("native", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_density_has_no_jacobian(native):
    best = lm.optimize(four_supports, [5, 0, 5], XS, ys=YS, seed=1, native=native)
    line = np.polyfit(XS, YS, 1)
    errors = YS - np.polyval(line, XS)
    shares = np.array([6, 2, 8]) / 16
    truth = {"shares": shares, "p": 8 / 12, "rate": 4, "line": line[::-1], "sd": errors.std()}
    assert best.converged
    for name, value in truth.items():
        np.testing.assert_allclose(best.value[name], value, rtol=1e-4)
    log_joint = (
        stats.dirichlet.logpdf(shares, [2, 3, 4])
        + stats.multinomial.logpmf([5, 0, 5], 10, shares)
        + (stats.beta.logpdf(8 / 12, 2, 2) + stats.binom.logpmf(7, 10, 8 / 12))
        + (stats.gamma.logpdf(4, 3) + stats.poisson.logpmf(6, 4))
        + stats.norm.logpdf(errors, 0, errors.std()).sum()
    )
    assert best.log_joint == pytest.approx(log_joint, abs=1e-6)


def two_peaks(offset):
    x = sample(Normal(offset, 3))
    observe(Normal(x * x, 0.5), 4.0)
    return x


def test_the_higher_of_two_peaks():
    best = lm.optimize(two_peaks, -1.0, seed=1, native=False)
    assert best.converged
    assert best.value == pytest.approx(brentq(lambda x: (x + 1) / 9 + 8 * x * (x * x - 4), -3, -1))
    assert "not unique" not in str(best)
    assert "different values of `x`" in str(lm.optimize(two_peaks, 0.0, seed=1, native=False))


def test_a_peak_that_one_search_found_has_not_converged():
    def needle():
        x = sample(Normal(0, 1))
        lm.factor(100 * math.exp(-((x - 10) ** 2) * 1e4))
        return x

    with pytest.warns(lm.ConvergenceWarning, match="Only one of 3 searches"):
        best = lm.optimize(needle, init={"x": 10.001}, **QUICK)
    assert not best.converged
    assert best.value == pytest.approx(10, abs=1e-3)


def change_point(ys):
    day, level = sample(DiscreteUniform(1, len(ys))), sample(Flat())
    observe(Normal(level * (np.arange(len(ys)) >= day), 1), ys)
    return day, level


@pytest.mark.slow
def test_discrete_choices_are_searched_too():
    ys = np.repeat([0.0, 4.0], [13, 7]) + np.sin(np.arange(20))
    best = lm.optimize(change_point, ys, seed=1, native=True)
    assert best.converged
    assert best.value == (13, pytest.approx(ys[13:].mean()))


def interval(xs):
    low, high = sample(Uniform(-5, 5)), sample(Uniform(-5, 5))
    condition(low < high)
    observe(Uniform(low, high), xs)
    return low, high


def all_heads():
    p = sample(Uniform(0, 1))
    observe(Binomial(10, p), 10)
    return p


def test_a_maximum_at_an_edge_or_a_bound():
    edge, bound = lm.optimize(interval, [-1, 0.5, 2], **QUICK), lm.optimize(all_heads, **QUICK)
    assert edge.converged and edge.value == pytest.approx((-1, 2), abs=1e-5)
    assert bound.converged and bound.value == pytest.approx(1)


def through_a_solver():
    k = sample(Uniform(0.5, 8))
    observe(Normal(brentq(lambda h: h**3 - k, 0, 10), 0.1), 1.5)
    return k


@pytest.mark.slow
def test_a_model_with_no_gradient():
    best = lm.optimize(through_a_solver, seed=1, native=True)
    assert best.converged and best.value == pytest.approx(1.5**3, rel=1e-5)


def funnel():
    tau = sample(HalfNormal(1))
    observe(Normal(sample(Normal(0, tau), size=3), 1), [0.1, -0.2, 0.3])


def pole():
    tau = sample(Beta(0.5, 2))
    return tau


def separated():
    b = sample(Flat())
    observe(Bernoulli(logit=b * np.array([-1, 1, 2])), [0, 1, 1])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        pytest.param(funnel, "grows as `tau` goes to its bound", marks=pytest.mark.slow),
        (pole, "grows as `tau` goes to its bound"),
        (separated, "no lower further along `b`"),
    ],
)
def test_a_density_with_no_maximum(model, message):
    with pytest.warns(lm.ConvergenceWarning, match=message):
        assert not lm.optimize(model, **QUICK).converged


def rare_branch():
    x = sample(Normal(0, 1))
    if x > 2.5:
        x += sample(Normal(0, 1))
    observe(Normal(x, 1), 0.0)


def some_terms():
    terms = [sample(Normal(0, 1)) for _ in range(1 + sample(Poisson(2)))]
    observe(Normal(sum(terms), 1), 0.0)


@pytest.mark.parametrize("entry", [lm.optimize, lm.approximate])
def test_runs_that_differ_in_their_choices_are_refused(entry):
    with pytest.raises(lm.ModelError, match="test_optimize.py:.*needs the same choices"):
        entry(rare_branch, **QUICK)
    with pytest.raises(lm.ModelError, match=position(some_terms, "terms =")):
        entry(some_terms, **QUICK)


def no_root():
    x = sample(Normal(-3, 0.5))
    observe(Normal(x, 0.1), 1.0)
    if x > 0:
        raise ArithmeticError("no root")
    return x


def test_an_error_that_stops_the_search_is_raised_unless_it_is_a_rejection():
    with pytest.raises(ArithmeticError, match="no root"):
        lm.optimize(no_root, **QUICK)
    assert lm.optimize(no_root, reject_on=ArithmeticError, **QUICK).value == pytest.approx(
        0, abs=1e-5
    )


def test_a_model_with_no_choices_has_its_one_run():
    assert lm.optimize(lambda: lm.factor(-2.0), **QUICK).log_joint == -2


@pytest.mark.parametrize("options", [{"searches": 1}, {"max_seconds": 0}, {"init": [1, 2]}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}` must be"):
        lm.optimize(all_heads, **options)
