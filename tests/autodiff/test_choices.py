"""Comparisons that only choose between numbers are nodes of the tape, and leave no guard."""

import numpy as np
from slopes import assert_right_gradient, densities

from lazymc import LogNormal, Normal, factor, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.density.log_density import POSITIVE

X = np.linspace(-1, 1, 21)


def bent(x, risky):
    knot, slope = sample(Normal(0, 1)), sample(LogNormal(0, 0.3))
    mean = np.where(x > knot, slope * (x - knot), 0) + (knot >= x) * (x - knot) ** 2
    mean += slope * (knot < 0.1) + np.where(x <= 0, knot, 2)  # the last has a tie, at 0
    observe(Normal(mean, np.where(x[::-1] <= knot, slope, 2.0)), np.sin(x))
    if risky:  # the side that is not chosen is NaN, or overflows; or the result is whole
        factor(np.where(x > knot, np.sqrt(x - knot) ** 3, 0.0).sum())
        factor(np.where(x > knot, 0.0, np.exp(2000 * (x - knot))).sum() * 1e-6)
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
