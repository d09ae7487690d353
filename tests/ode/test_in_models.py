"""Models with ODEs: their posteriors, their gradients, and solves that fail."""

import math

import numpy as np
import pytest
from checking import TOLERANCE, assert_means, position, short_run
from reference import MissingData, odes
from scipy import integrate, stats
from scipy.integrate import solve_ivp
from slopes import densities

import lazymc as lm
from lazymc import LogNormal, Normal, Uniform, observe, odeint, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.density.log_density import listing_of
from lazymc.inference.exploration import initialisation

TIGHT = {"rtol": 1e-10, "atol": 1e-10}
TIMES, LEVELS = np.arange(4.0), np.array([0.0, -0.4, -1.3, -1.4])
ROTATION = np.linalg.qr(np.random.default_rng(1).normal(size=(5, 5)))[0]


def decay(times, log_levels):
    """The log level is `-rate * t`, so this is a normal regression. Far out, `y` dips below 0."""
    rate = sample(Normal(0, 1))
    y = odeint(lambda t, y: -rate * y, [1.0], times)
    observe(Normal(np.log(y[:, 0]), 0.5), log_levels)
    return {"rate": rate}


def test_a_posterior_known_in_closed_form():
    post = lm.infer(decay, TIMES, LEVELS, seed=1, workers=1, native=True)
    assert_means(post, rate=-4 * TIMES @ LEVELS / (1 + 4 * TIMES @ TIMES))


# --- Gradients ---------------------------------------------------------------------------------


def assert_gradient_of_formula(model, *args):
    """A model's tape gives the gradient that differences of its closed form do, at some points."""

    def work():
        taped, _ = densities(model, (*args, True), coordinates=True)
        _, plain = densities(model, (*args, False), coordinates=True)
        assert taped.unconstrained.trace.addresses == plain.unconstrained.trace.addresses
        for point in np.random.default_rng(1).normal(size=(5, len(plain.gradient))):
            for density in (taped, plain):
                density.unconstrained.position[:] = point.tolist()
                density.evaluate()
            assert taped.taped and taped.log_density == pytest.approx(plain.log_density, rel=1e-7)
            np.testing.assert_allclose(taped.gradient, plain.gradient, rtol=1e-5, atol=1e-6)
        assert listing_of(taped).words  # which verifies them

    on_deep_stack(work)


def everything_varies(stiff, solving):
    """`y0`, an argument, a closure's array and the times: more than one pack of derivatives.

    The elements of `ROTATION @ y` each decay by a power law.
    """
    y0, rates = sample(LogNormal(0, 0.2), size=5), sample(LogNormal(-1, 0.2), size=5)
    power, lag = sample(LogNormal(0.7, 0.1)), sample(Normal(0, 0.1))
    times = np.array([lag, 1.0, 2 + 2 * lag])

    def slope(t, y, power):
        return ROTATION.T @ (-rates * np.exp(t) * (ROTATION @ y) ** power)

    if not solving:
        rise = np.outer(np.exp(times) - np.exp(lag), rates)
        y = (y0 ** (1 - power) + (power - 1) * rise) ** (1 / (1 - power)) @ ROTATION
    else:
        y = odeint(slope, y0 @ ROTATION, times, power, stiff=stiff, **TIGHT)
    observe(Normal(y, 0.3), np.ones((3, 5)))


@pytest.mark.parametrize("stiff", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_gradient_by_everything(stiff):
    assert_gradient_of_formula(everything_varies, stiff)


def forced(stiff, solving):
    """Each stretch of the forcing is a path, and so is each day."""
    knots, rates = sample(Normal(1, 0.3), size=4), sample(Normal(0, 0.3), size=4)

    def slope(t, y):
        return [np.interp(t, TIMES, knots), rates[int(t)] * y[1]]

    if not solving:
        y = np.array([np.cumsum(knots[1:] + knots[:-1]) / 2, np.exp(np.cumsum(rates[:3]))]).T
    else:
        y = odeint(slope, [0, 1], TIMES, stiff=stiff, **TIGHT)[1:]
    observe(Normal(y, 1), np.ones((3, 2)))


@pytest.mark.slow
@pytest.mark.parametrize("stiff", [False, True])
def test_the_gradient_through_branches(stiff):
    assert_gradient_of_formula(forced, stiff)


def dosed(averaging, solving):
    """Each solve starts where the last ended, and takes its own steps."""
    rate, y = sample(LogNormal(0, 0.3)), np.zeros(1)
    for day in range(3):
        length = sample(LogNormal(0, 0.3))
        if not solving:
            y = 1 / (1 / (y + 1) + rate * length)
        else:
            found = solve_ivp(
                lambda t, y: -rate * y * y, (day, day + length), y + 1, rtol=1e-10, atol=1e-10
            )
            y = found.y.mean(axis=1) if averaging else found.y[:, -1]
        observe(Normal(y[0], 0.2), 0.8)


@pytest.mark.slow
def test_only_the_last_of_its_own_steps_has_a_gradient():
    assert_gradient_of_formula(dosed, False)

    def work():
        taped, plain = densities(dosed, (True, True))
        taped.evaluate()
        plain.evaluate()
        assert not taped.taped
        assert taped.log_density == pytest.approx(plain.log_density)

    on_deep_stack(work)


# --- Failures ----------------------------------------------------------------------------------


def growth(least, sd):
    """The solution, `1 / (1 - rate * t)`, has blown up by the end if the rate is 1 or more."""
    rate = sample(Uniform(least, least + 2))
    y = odeint(lambda t, y: rate * y * y, [1.0], [0, 0.1, 1])
    observe(Normal(y[1, 0], sd), 1 / 0.96)
    return {"rate": rate}


def growth_in_scipy(least, sd):
    rate = sample(Uniform(least, least + 2))
    found = solve_ivp(lambda t, y: rate * y * y, (0, 1), [1.0], t_eval=[0.1, 1])
    observe(Normal(found.y[0, 1] * 0 + found.y[0, 0], sd), 1 / 0.96)
    return {"rate": rate}


def mean_rate(sd):
    def density(rate):
        return stats.norm.pdf(1 / (1 - 0.1 * rate), 1 / 0.96, sd)

    return integrate.quad(lambda x: x * density(x), 0, 1)[0] / integrate.quad(density, 0, 1)[0]


@pytest.mark.parametrize("model", [growth, pytest.param(growth_in_scipy, marks=pytest.mark.slow)])
def test_a_failed_solve_is_a_counted_rejection(model):
    post = lm.infer(model, 0.0, 0.005, seed=1, workers=1, native=True)
    assert post.rejected["failed ODE solve"] > 0
    assert "an ODE that could not be solved" in str(post)
    assert_means(post, rate=mean_rate(0.005))


@short_run
@pytest.mark.slow
def test_a_posterior_that_failures_cut_off_has_not_converged():
    post = lm.infer(growth, 0.0, 1.0, seed=1, workers=1, native=True)
    assert not post.converged
    assert post["rate"].max() < 1
    assert "an ODE cannot be solved" in str(post)
    assert "blows up near" in str(post)


@pytest.mark.parametrize(
    ("model", "line", "cause"),
    [
        (growth, "odeint(", "no run has positive weight.*blows up near t = 0."),
        pytest.param(growth_in_scipy, None, "the solver of an ODE gave up", marks=pytest.mark.slow),
    ],
)
def test_an_ode_that_always_blows_up(model, line, cause, monkeypatch):
    monkeypatch.setattr(initialisation, "MOST_SECONDS", 0.2)
    with pytest.raises(Exception, match=f"{position(model, line)}: {cause}" if line else cause):
        lm.infer(model, 2.0, 1.0, seed=1, workers=1)


def sometimes_stiff():
    rate = 1e3 if sample(Normal(0, 1)) > 1 else 1.0
    return solve_ivp(lambda t, y: -rate * y, (0, 1), [1.0], t_eval=[1.0]).y[0, 0]


@pytest.mark.slow
@short_run
def test_the_limit_on_scipys_steps_is_a_wall(monkeypatch):
    from lazymc.ode import solve_ivp as compiled_form

    monkeypatch.setattr(compiled_form, "MOST_STEPS", 50)
    post = lm.infer(sometimes_stiff, seed=1, workers=1, native=True)
    assert not post.converged
    assert "`solve_ivp` takes too many steps" in str(post)


def through_odepack():
    rate = sample(LogNormal(0, 1))
    observe(Normal(integrate.odeint(lambda y, t: -rate * y, [1.0], [0, 1])[1, 0], 1), 0.5)


@pytest.mark.slow
def test_explain_points_from_scipys_other_solvers_to_ours():
    assert "lazymc.odeint" in lm.explain(through_odepack).calls[0]


# --- Whole problems ----------------------------------------------------------------------------


@pytest.mark.slow
def test_lynx_and_hares():
    """Two of the means of posteriordb's reference draws, with their standard errors."""
    try:
        args, _ = odes.lynx_and_hares()
    except MissingData as missing:
        pytest.skip(str(missing))
    post = lm.infer(odes.lotka_volterra, *args, seed=1, workers=1, native=True)
    assert post.converged
    for name, mean, error in (("theta[0]", 0.54686, 0.00063), ("sigma[1]", 0.25102, 0.00044)):
        assert abs(post.mean(name) - mean) < TOLERANCE * math.hypot(post.mcse(name), error)


def drifts(levels):
    """Each group's level is its drift at time 1, so the posterior is normal."""
    drift = sample(Normal(0, 1), size=len(levels))
    y = odeint(lambda t, y: 2 * t * drift, np.zeros(len(levels)), [0, 1])
    observe(Normal(y[1], 1), levels)
    return {"first": drift[0], "last": drift[-1]}


@pytest.mark.slow
def test_nuts_moves_a_model_with_an_ode():
    post = lm.infer(drifts, np.linspace(-2, 4, 14), seed=1, workers=1, native=True)
    assert post.draws.acceptance[0].move == "NUTS"
    assert_means(post, first=-1.0, last=2.0)
