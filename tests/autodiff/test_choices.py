"""Comparisons that only choose between numbers are nodes of the tape, and leave no guard."""

import numpy as np
import pytest
from slopes import assert_right_gradient, densities

from lazymc import LogNormal, Normal, factor, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.density.log_density import BEYOND, POSITIVE

X = np.linspace(-1, 1, 21)


def bent(x, risky):
    knot, slope = sample(Normal(0, 1)), sample(LogNormal(0, 0.3))
    mean = np.where(x > knot, slope * (x - knot), 0) + (knot >= x) * (x - knot) ** 2
    mean += slope * (knot < 0.1) + np.where(x <= 0, knot, 2)  # the last has a tie, at 0
    observe(Normal(mean, np.where(x[::-1] <= knot, slope, 2.0)), np.sin(x))
    if risky:  # the side that is not chosen is NaN, or overflows; or the result is whole
        factor(np.where(x > knot, np.sqrt(x - knot) ** 3, 0.0).sum())
        factor(np.where(x > knot, 0.0, np.exp(2000 * (x - knot))).sum() * 1e-6)
        factor(np.where(np.sqrt(x - knot) > 0.5, np.log(x - knot), 0.0).sum())
        factor(knot * ((x < knot) * 2 + np.where(x < knot, 1, 0)).sum() / 50)


def test_choices_have_the_right_gradient():
    with np.errstate(all="ignore"):
        for risky in (False, True):
            assert_right_gradient(bent, X, risky)


def test_one_tape_serves_on_both_sides_of_a_knot():
    def work():
        taped, _ = densities(bent, (X, False))
        for knot in (-0.55, 0.03, 0.71):
            taped.unconstrained.position[:] = [knot, 0.2]
            taped.evaluate()
            assert taped.outcome == POSITIVE
        return taped.tapes

    assert on_deep_stack(work) == 1


def penalised(size):
    x = sample(Normal(3, 0.1))
    factor(np.where(x > 0, 0.0, size).sum() + (x <= 0) * size)
    observe(Normal(x, 1), 2.0)


def test_a_vast_penalty_that_is_not_chosen_costs_no_digits():
    assert_right_gradient(penalised, -1e30)


def confined(spelling):
    x, height = sample(Normal(3, 0.1)), sample(LogNormal(0, 0.1))
    if spelling == 0:
        factor(np.where(x > 2, 0.0, -np.inf).sum())
    elif spelling == 1:
        factor(np.log(np.where(x <= 2, 0.0, 1.0)).sum())
    else:
        factor(np.log(np.where(x >= 2, height, 0.0)).sum())


@pytest.mark.parametrize("spelling", range(3))
def test_a_choice_of_weight_zero_is_a_boundary_with_a_normal(spelling):
    def work():
        taped, _ = densities(confined, (spelling,))
        taped.evaluate()
        taped.reflecting, taped.unconstrained.position[0] = True, 1.5
        taped.evaluate()
        return taped.outcome, taped.normal

    outcome, normal = on_deep_stack(work)
    assert outcome == BEYOND and normal[0] != 0 and normal[1] == 0
    with np.errstate(all="ignore"):
        assert_right_gradient(confined, spelling)
