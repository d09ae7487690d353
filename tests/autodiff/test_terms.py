"""Terms that are worked out with their last operation, and sums of scattered slots."""

import math

import numpy as np
from scipy.special import expit
from slopes import assert_right_gradient, densities

from lazymc import Bernoulli, Binomial, Normal, factor, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.density.log_density import POSITIVE, listing_of


def each_kind(x, tries, hits):
    a, b = sample(Normal(0, 1), size=2)
    observe(Bernoulli(logit=a + b * x), hits > 1)  # equal factors
    observe(Binomial(tries, expit(2.5 * (b - a * x))), hits)  # unequal ones, on both sides
    observe(Bernoulli(np.exp(-np.exp(a * x))), hits > 2)
    factor((tries * np.log(3 * (1 + (b + x) ** 2))).sum())
    factor(1e7 * math.log1p(1e-9 * a * a) - 2 * (a - 0.5 * (b - 3 * a) + 1) ** 2)


TRIES = 3 + np.arange(1100) % 4
ROWS = np.linspace(-1, 1, 1100), TRIES, np.arange(1100) * 7 % 11 % (TRIES + 1)


def test_each_kind_of_term_has_the_right_value_and_slope():
    assert_right_gradient(each_kind, *ROWS, points=2)


def test_a_logistic_row_is_one_term_which_keeps_its_digits_far_out():
    x, tries, hits = ROWS

    def remainder(taped, b):
        """The weight at `a = 0`, less all that depends on a large `b`."""
        taped.unconstrained.position[:] = [0.0, b]
        taped.evaluate()
        assert taped.outcome == POSITIVE
        rest = (tries * np.log(3 * (1 + (b + x) ** 2))).sum() - 2 * (1 - 0.5 * b) ** 2
        wrong = b * abs(x)[(x > 0) != (hits > 1)].sum() + 2.5 * b * (tries - hits).sum()
        return taped.unconstrained.log_weight - rest + wrong

    def work():
        taped, _ = densities(each_kind, ROWS)
        assert abs(remainder(taped, 1e5) - remainder(taped, 2e5)) < 1e-4
        return listing_of(taped)

    text = str(listing := on_deep_stack(work))
    lines = zip(text.splitlines()[1:], listing.instructions())
    assert sum(it.length for line, it in lines if line.startswith("weight softplus")) == 2 * len(x)
    assert "= softplus" not in text
