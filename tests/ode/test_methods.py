"""The solvers alone: against closed forms, SciPy and each other."""

import math

import numpy as np
import pandas as pd
import pytest
from both_speeds import check, natively, never_differs
from reference.odes import drug, reactions, solved
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from lazymc import ModelError, odeint

TIMES = np.array([0.5, 0.5, 0.7, 2.0, 6.0])
both_methods = pytest.mark.parametrize("stiff", [False, True])


def spring(t, y, frequency):
    return y[1], -(frequency**2) * y[0]


@both_methods
@pytest.mark.parametrize("times", [TIMES, -TIMES, TIMES[:1]])
@pytest.mark.parametrize("rtol", [1e-4, 1e-9])
def test_the_error_follows_the_tolerance(stiff, times, rtol):
    y = odeint(spring, [1, 0], times, 2.0, rtol=rtol, atol=rtol, stiff=stiff)
    assert y[0].tolist() == [1, 0]
    assert np.abs(y[:, 0] - np.cos(2 * (times - times[0]))).max() < 10 * rtol


@both_methods
def test_the_state_may_have_any_shape(stiff):
    logistic = odeint(lambda t, y: y * (1 - y), 0.5, pd.Series([0, 1, 2], [7, 8, 9]), stiff=stiff)
    np.testing.assert_allclose(logistic, 1 / (1 + np.exp([0, -1, -2])), rtol=1e-5)
    rates = np.array([[-1.0, 1.0], [2.0, -2.0]])
    chances = odeint(lambda t, p: p @ rates, np.eye(2), [0, 1], stiff=stiff)
    np.testing.assert_allclose(chances[1], expm(rates), rtol=1e-5)


def relaxation(t, y, calls):
    """Its solution is cos(t), to which it returns a million times faster than that changes."""
    calls.append(t)
    return -1e6 * (y - math.cos(t)) - math.sin(t)


def test_a_stiff_equation_takes_few_steps():
    y = odeint(relaxation, [1.0], [0, 10], calls := [], stiff=True)
    assert abs(y[1, 0] - math.cos(10)) < 1e-5
    assert len(calls) < 1000


def kinetics(times, k):
    return odeint(reactions, [1, 0, 0], times, k, atol=[1e-8, 1e-12, 1e-8], stiff=True)


def test_stiff_kinetics_at_both_speeds():
    times, k = np.append(0, np.logspace(-3, 5, 9)), np.array([0.04, 3e7, 1e4])
    truth = solved(reactions, [1, 0, 0], times[1:], k)
    np.testing.assert_allclose(kinetics(times, k)[1:], truth, rtol=1e-5)
    check(kinetics, times, k, rtol=1e-9)


def linear(matrix):
    return odeint(lambda t, y: matrix @ y, np.ones(len(matrix)), [0, 1], stiff=True)[1]


def test_a_stiff_system_that_needs_pivoting():
    matrix = np.diag(np.full(5, 300.0), -1) - np.diag([1, 1e4, 2, 1e3, 3, 1e5])
    matrix[0, 5] = -1e-3
    found, _ = natively(linear, matrix)
    np.testing.assert_allclose(found, expm(matrix).sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(found, linear(matrix), rtol=1e-9)


def logged(times):
    """An equation that keeps something, whose memory must not be freed after each call."""
    seen = []

    def decay(t, y):
        seen.append([t, y])
        return -y

    return odeint(decay, 1, times), seen[3], seen[-1]


def test_an_equation_may_keep_what_it_makes():
    check(logged, [0, 1, 2])


def with_options(span, times):
    found = solve_ivp(
        drug, span, [5, 1], "RK45", times, args=(1.0, 2, 3.0), atol=[1e-4, 1e-7], max_step=0.4
    )
    return found.t, found["y"], found.success, found.status, found.nfev


def test_solve_ivp_gives_what_scipy_does():
    check(with_options, (0, 5), np.arange(4), rtol=1e-10)
    check(with_options, (3, 2.9), np.array([3, 2.95]), rtol=1e-10)
    never_differs(with_options, (0, 5), np.array([1, 1]))
    never_differs(with_options, (0, 5), np.array([1, 6]))


def own_steps(end):
    found = solve_ivp(lambda t, y: y * y, [0, end], np.ones(1), first_step=0.01)
    return found.t, found.y[:, :5], found.success, found.status, found.message


@pytest.mark.parametrize("end", [0.9, 2.0])
def test_solve_ivp_lists_its_own_steps_and_fails_as_scipy_does(end):
    check(own_steps, end, rtol=1e-9)


def by_another_method():
    return solve_ivp(lambda t, y: -y, (0, 1), [1.0], method="RK23").y


def test_other_methods_are_left_to_scipy():
    found, called = natively(by_another_method)
    assert "solve_ivp" in called
    assert np.array_equal(found, by_another_method())


def decay(t, y):
    return -y


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        (([1.0], decay, [0, 1]), {}, "needs a function first"),
        ((decay, [], [0, 1]), {}, "`y0` must be one or more finite numbers"),
        ((decay, [math.nan], [0, 1]), {}, "`y0` must be one or more finite numbers"),
        ((decay, ["1"], [0, 1]), {}, "expected a number"),
        ((decay, [1], 5), {}, "`times` must be a sequence"),
        ((decay, [1], [0, math.nan, 2]), {}, "nan at position 1"),
        ((decay, [1], np.ma.masked_equal([0, 1, 2], 1)), {}, "position 1 is masked"),
        ((decay, [1], [0, 2, 1, 3]), {}, "2.0 is followed by 1.0 at position 2"),
        ((decay, [1], [0, 1]), {"rtol": 0}, "`rtol` must be"),
        ((decay, [1], [0, 1]), {"atol": [1, 1]}, "`atol` must be"),
        ((lambda y, t: -y, [1, 2], [0, 1]), {}, r"shape \(\) for a state of shape \(2,\)"),
        ((lambda t, y: None, [1], [0, 1]), {}, "expected a number, but found None"),
        ((lambda t, y: y * y, [1], [0, 2]), {}, "blows up near t = 1,"),
        ((lambda t, y: y * y, [1], [0, 2]), {"stiff": True}, "blows up near t = 1,"),
        ((lambda t, y: np.log(y), [0], [0, 2]), {}, "not finite at its start"),
        (
            (lambda t, y: np.sqrt(1 - t + 0 * y), [1], [0, 2]),
            {},
            "NaN or infinite just after t = 1,",
        ),
        ((relaxation, [1], [0, 1], []), {}, "over 10,000 steps(.|\n)*give `stiff=True`"),
    ],
)
def test_bad_input_names_the_line_and_the_cause(args, options, message):
    with pytest.raises(ModelError, match=rf"^test_methods.py:\d+: .*{message}"):
        odeint(*args, **options)
