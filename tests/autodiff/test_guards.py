"""A tape has no guard that it can do without, and those that it has are enough."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import expit, log_ndtr, ndtr, softmax
from slopes import assert_right_gradient, densities

from lazymc import Bernoulli, Categorical, LogNormal, Normal, factor, observe, sample
from lazymc.autodiff import ranges, rules
from lazymc.compiler import interception as ops
from lazymc.compiler.stack import on_deep_stack
from lazymc.density.log_density import POSITIVE, listing_of

FUNCTIONS = {
    **{ops.ADD: np.add, ops.SUBTRACT: np.subtract, ops.MULTIPLY: np.multiply},
    **{ops.MAXIMUM: np.maximum, ops.COPYSIGN: np.copysign},
    **{ops.EXP: np.exp, ops.LOG: np.log, ops.LOG1P: np.log1p, ops.SQRT: np.sqrt},
    **{ops.EXPIT: expit, rules.NDTR: ndtr, rules.SOFTPLUS: lambda x: np.logaddexp(0, x)},
    **{rules.SQUARE: np.square, rules.RECIPROCAL: np.reciprocal, rules.LOG_NDTR: log_ndtr},
}
NUMBERS = np.array([-3, -1, -0.4, 0, 0.4, 1, 3])


def allows(known, x):
    sizes = {ranges.ANY: True, ranges.SMALL: abs(x) < 1, ranges.ONE: abs(x) == 1}
    size = sizes.get(known.size, abs(x) > 1)
    return (known.sign * x >= 0) & ((x != 0) | (known.factors == 0)) & size


@pytest.mark.parametrize("op", FUNCTIONS)
def test_a_range_holds_whatever_the_operands_are(op):
    signed = itertools.product((-1, 1), [(0, ranges.ANY), *((1, size) for size in range(4))])
    kinds = [ranges.Range(), *(ranges.Range(sign, *rest) for sign, rest in signed)]
    for a, b in itertools.product(kinds, kinds):
        x, y = NUMBERS[allows(a, NUMBERS)], NUMBERS[allows(b, NUMBERS)]
        with np.errstate(all="ignore"):
            binary = getattr(FUNCTIONS[op], "nin", 1) == 2
            results = FUNCTIONS[op](x[:, None], y) if binary else FUNCTIONS[op](x)
        known = ranges.range_of(op, a, b, math.nan)
        assert ranges.from_bits(known.bits) == known
        assert allows(known, results[np.isfinite(results)]).all(), (a, b, known)


def likelihoods(x, answers):
    """Ordinal by hand, a softmax, a probit, and powers of probabilities."""
    v = sample(Normal(0, 1), size=3)
    cuts = np.cumsum(sample(LogNormal(0, 0.3), size=2))
    for row, answer in zip(x, answers):
        above = expit(v[0] * row - cuts)
        observe(Categorical(np.append(1.0, above) - np.append(above, 0.0)), answer)
        observe(Categorical(softmax(v * row)), answer)
    observe(Bernoulli(ndtr(v[1] * x)), answers > 0)
    observe(Bernoulli(expit(v[1]) ** (answers + 1) * expit(v[2]) ** (x * x)), answers > 1)


ROWS = np.linspace(-2, 2, 60), np.arange(60) % 3


def test_likelihoods_are_simplified_rightly():
    assert_right_gradient(likelihoods, *ROWS, points=3)


def test_probabilities_that_round_to_1_need_no_new_tape():
    def work():
        taped, _ = densities(likelihoods, ROWS)
        for slope in (0.3, -5.0, 5.0):  # a probit of 10 is 1
            taped.unconstrained.position[:] = [slope, slope, 0.2, 0.0, 0.0]
            taped.evaluate()
            assert taped.outcome == POSITIVE and np.isfinite(taped.gradient).all()
        assert taped.recordings == 1
        return list(listing_of(taped).instructions())

    instructions = on_deep_stack(work)
    guards = sum(it.length for it in instructions if it.op in (ops.LESS, ops.EQUAL))
    assert guards <= 22  # the 20 middle answers, and the order of the cuts
    assert not any(it.op == rules.POW for it in instructions)


def test_the_guards_of_a_running_maximum_grow_no_faster_than_it():
    def model():
        peak = 0.0
        for t, x in enumerate(sample(Normal(0, 0.1), size=100)):
            peak = max(peak, x)
            factor(x if peak < 5 + t else 0.0)

    assert assert_right_gradient(model, points=2) < 2000  # a guard for each pair would take 10,000


def test_each_comparison_is_still_guarded():
    def model():
        x, y = sample(Normal(0, 0.1)), sample(Normal(0, 0.1))
        s, kink, tiny = math.exp(y), max(x, 0.0), 1e-150 * math.exp(y)
        answers = [
            *(kink == 0, kink > 0, kink <= 0, kink >= 0, x != y, tiny < 1e-150, 2 * expit(x) < 1),
            *(expit(x - y) - expit(x - 0.1) < 0, expit(1 - x) >= expit(1 - y), s * x < s * y),
            *(x * y < x * s, -s * x < -s * y, 1 - s > 0, s**x < 1, math.log(s + 0.1) > 0),
            *(np.max([x, y, -0.2]) < 0.3, np.min([x, 0.2, y]) > -0.3, max(x, -y) < x * y + 0.3),
        ]
        factor(sum([x * 2**i for i, answer in enumerate(answers) if answer]) / 1000 + y)

    assert_right_gradient(model, points=40)
