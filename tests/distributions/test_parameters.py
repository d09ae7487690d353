"""Checks on parameters, broadcasting, and distributions that users write."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from both_speeds import Abandoned, check, natively
from scipy import special, stats

from lazymc import distributions as d
from lazymc.errors import ModelError

INVALID = [
    (lambda: d.Normal(0, -1), r"Normal\(mean=0, sd=-1\).*`sd` must be positive"),
    (lambda: d.Normal(math.nan, 1), "`mean` must be a finite number"),
    (lambda: d.Normal(0, np.float32(0)), "`sd` must be positive"),
    (lambda: d.Normal([0, 1], [1, 0]), r"Normal\(mean=1, sd=0\)"),
    (lambda: d.Normal([0, 1], [1, 1, 1]), "do not match"),
    (lambda: d.Normal("0", 1), "expected a number"),
    (lambda: d.Normal(None, 1), "needs numbers"),
    (lambda: d.Uniform(1, 1), "`low` must be below `high`"),
    (lambda: d.Uniform([0, 2], 1), r"Uniform\(low=2, high=1\)"),
    (lambda: d.Flat(low=math.inf), "`low` must be below `high`"),
    (lambda: d.Bernoulli(1.1), "between 0 and 1"),
    (lambda: d.Binomial(2.5, 0.5), "whole number"),
    (lambda: d.DiscreteUniform(3, 2), "must not be above"),
    (lambda: d.DiscreteUniform(0, 2**60), r"2\*\*53"),
    (lambda: d.Poisson(math.inf), "finite"),
    (lambda: d.Geometric(0), "above 0"),
    (lambda: d.NegativeBinomial(1, 0), "above 0"),
    (lambda: d.Gamma(2), "exactly one"),
    (lambda: d.Gamma(2, rate=1, scale=1), "exactly one"),
    (lambda: d.Gamma([2, 3], scale=-1), "`scale` must be positive"),
    (lambda: d.Categorical([]), "one or more"),
    (lambda: d.Categorical(0.5), "expected a sequence"),
    (lambda: d.Categorical([[1, 1], [1]]), "differ in length"),
    (lambda: d.Categorical([[1, 1], [0, 0]]), "not all 0"),
    (lambda: d.Categorical(np.eye(2)).log_likelihood([0, 1, 1]), "does not match"),
    (lambda: d.Categorical(np.eye(2)).log_likelihood(0), "does not match"),
    (lambda: d.Categorical(np.eye(2), "ab").log_likelihood("a"), "does not match"),
    (lambda: d.Categorical(), "exactly one"),
    (lambda: d.Categorical(logits=[]), "one or more"),
    (lambda: d.Categorical(logits=[0, math.inf]), "finite or -inf"),
    (lambda: d.Categorical(logits=[-math.inf]), "not all -inf"),
    (lambda: d.Bernoulli(), "exactly one of `p=` and `logit=`"),
    (lambda: d.Bernoulli(logit=math.nan), "`logit` must be"),
    (lambda: d.Binomial([1, 2], 0.5, logit=0), "exactly one"),
    (lambda: d.Poisson(1, log_rate=0), "exactly one"),
    (lambda: d.NegativeBinomial(2, mean=-1), "at least 0"),
    (lambda: d.MultivariateNormal([0, 0]), "exactly one"),
    (lambda: d.MultivariateNormal([0, 0], chol=[[1, 1], [0, 1]]), "lower triangular"),
    (lambda: d.MultivariateNormal([0, 0], chol=[[1, 0], [0, -1]]), "diagonal"),
    (lambda: d.Categorical([0, 0]), "not all 0"),
    (lambda: d.Categorical([2, -1]), "at least 0"),
    (lambda: d.Categorical([1, math.nan]), "finite"),
    (lambda: d.Categorical([1, 1], ["a"]), "same length"),
    (lambda: d.Categorical([1, 1], {"a", "b"}), "no order"),
    (lambda: d.Categorical([1, 1]).log_prob("a"), "its `values`"),
    (lambda: d.Dirichlet([1, 0]), "positive"),
    (lambda: d.Dirichlet(3), "flat sequence"),
    (lambda: d.Multinomial([1, 2], [1, 1]), "one whole number"),
    (lambda: d.MultivariateNormal([0, 0], np.eye(3)), r"shape \(2, 2\)"),
    (lambda: d.MultivariateNormal([0, math.nan], np.eye(2)), "finite"),
    (lambda: d.MultivariateNormal([0, 0], [[1, 0], [0.5, 1]]), "symmetric"),
    (lambda: d.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
    (lambda: d.Truncated(d.Exponential(1), -2, -1), "no probability"),
    (lambda: d.Truncated(d.Poisson(1), 0.2, 0.8), "no probability"),
    (lambda: d.Truncated(d.Uniform(0, [2, 1]), low=1.5), "no probability"),
    (lambda: d.Truncated(d.Dirichlet([1, 1]), 0, 1), "one number"),
    (lambda: d.Truncated(3, [0, 1], 2), "one number"),
    (lambda: d.Truncated(d.Flat(), 0, 1), "with a `log_cdf`"),
    (lambda: d.Truncated(d.VonMises(0, 1), 0, 4), "within -pi to pi"),
    (lambda: d.Censored(d.Normal(0, 1), 2, 1), "`low` must be below `high`"),
    (lambda: d.Censored(d.Normal([0, 0], 1), [0, 3], 1), r"low=3, high=1\).*must be below"),
    (lambda: d.Censored(d.Normal(0, 1), high=[1, math.nan]), "`high` must be a number"),
    (lambda: d.Censored(d.Normal([0, 0], 1), high=[1, 2, 3]), "do not match"),
    (lambda: d.Censored(d.Poisson(1), high=[3, 4.5]), "whole numbers"),
    (lambda: d.Censored(d.Categorical([1, 1], "ab"), 0), "may not list `values`"),
    (lambda: d.Censored(d.MixtureOf([d.Normal([0, 1], 1)]), 0), "each component"),
    (lambda: d.Censored(d.Beta(0.5, 0.5), 0.1).log_likelihood([0.1, 1]), "position 1 is exactly 1"),
    (lambda: d.ZeroInflated(d.Poisson(1), [0.5, 2]), "between 0 and 1"),
    (lambda: d.ZeroInflated(0.5, d.Poisson(1)), "one number"),
    (lambda: d.Ordered(d.Normal([0, 1], 1), 2), "np.sort"),
    (lambda: d.Ordered(d.Normal(0, 1), 2.5), "`size` must be one whole number"),
    (lambda: d.Ordered(d.Normal(0, 1), 2).decompose([1, 0]), "not in order"),
    (lambda: d.OrderedLogistic(0, [1, 3, 2]), "3 at position 1 is followed by 2(.|\n)*Ordered"),
    (lambda: d.OrderedLogistic([0, 1], [[1, 2], [2, 1]]), "increasing order"),
    (lambda: d.OrderedLogistic([0, 1, 2], [[1, 2], [2, 3]]), "do not match"),
    (lambda: d.OrderedLogistic(0, [1, math.nan]), "`cuts` must be finite"),
    (lambda: d.OrderedLogistic([0, math.inf], [1]), "`eta` must be a finite"),
    (lambda: d.OrderedLogistic(0, 1), "`cuts` must be a sequence"),
    (lambda: d.OrderedLogistic(0, []), "one or more"),
    (lambda: d.LKJ(0), "at least 1"),
    (lambda: d.LKJ(3, 0), "`eta` must be finite and above 0"),
    (lambda: d.LKJ(3, [1, 2]), "`eta` must be one number"),
    (lambda: d.LKJ(3).log_prob(np.eye(2)), r"shape \(3, 3\)"),
    (lambda: d.LKJ(2).log_likelihood([[2, 0], [0, 1]]), r"correlation matrix.*\[0, 0\] is 2"),
    (lambda: d.LKJ(2).log_likelihood([[1, 0], [0.5, 1]]), r"not symmetric: \[0, 1\] is 0"),
    (lambda: d.LKJ(2).log_likelihood([np.eye(2), [[1, 2], [2, 1]]]), "position 1.*value of -1"),
    (lambda: d.LKJ(2).decompose(np.ones((2, 2))), "`init`.*singular"),
    (lambda: d.Wishart(2, np.eye(3)), "`df` must be finite and above 2"),
    (lambda: d.Wishart(3, [1, 2]), "square matrix"),
    (lambda: d.Wishart(3, [[1, 2], [2, 1]]), "`scale` must be positive definite"),
    (lambda: d.Wishart(3, np.eye(2)).log_likelihood(-np.eye(2)), "not the covariance matrix"),
    (lambda: d.MultivariateStudentT(0, [0, 0], np.eye(2)), "`df` must be"),
    (lambda: d.MultivariateStudentT(3, [0, 0], [1, 1]), r"`scale` must have shape \(2, 2\)"),
    (lambda: d.MultivariateNormal(np.eye(2), np.eye(2)).log_likelihood([0, 1]), "does not match"),
    (lambda: d.ZeroSumNormal([1, 2], 2), "`sd` must be one number"),
    (lambda: d.ZeroSumNormal(1, 2).decompose([1, 2]), "sum to 3"),
    (lambda: d.DriftDiffusion(1, 1, 0.2, bias=1), "above 0 and below 1"),
    (lambda: d.MixtureOf([]), "one or more distributions"),
    (lambda: d.MixtureOf([0.5, 0.5], [d.Seed(), d.Seed()]), "one or more distributions"),
    (lambda: d.MixtureOf([d.Seed()], [1, 1]), "same length"),
    (lambda: d.Normal([0, 1], 1).log_likelihood(0.5), "does not match"),
    (lambda: d.Poisson([1, 2]).log_likelihood([[1], [2]]), "does not match"),
    (lambda: d.Normal(0, 1).log_likelihood((1, None)), "position 1"),
    (lambda: d.Normal(0, 1).log_likelihood(np.ma.array([1, 2], mask=[0, 1])), "masked"),
]


@pytest.mark.parametrize("make, message", INVALID)
def test_bad_input_names_the_line(make, message):
    with pytest.raises(ModelError, match=message) as error:
        make()
    assert str(error.value).startswith(f"test_parameters.py:{make.__code__.co_firstlineno}:")


@pytest.mark.parametrize(
    "make, scipy",
    [
        (d.Normal, stats.norm),
        (lambda a, b: d.Gamma(a, scale=b), lambda a, b: stats.gamma(a, scale=b)),
        (
            lambda a, b: d.Truncated(d.Normal(a, 1), high=b),
            lambda a, b: stats.truncnorm(-math.inf, b - a, a),
        ),
    ],
)
def test_parameters_broadcast(make, scipy):
    a, b = np.array([[1.0], [2.0]]), np.array([3, 4, 5])
    xs = np.arange(1, 7).reshape(2, 3) / 3
    assert make(a, b.tolist()).log_prob(0.5) == pytest.approx(scipy(a, b).logpdf(0.5))
    assert make(a, 3).log_likelihood(xs) == pytest.approx(scipy(a, 3).logpdf(xs).sum())
    column = pd.Series(xs[0], index=[9, 8, 7])
    assert make(1, b).log_likelihood(column) == pytest.approx(scipy(1, b).logpdf(xs[0]).sum())


@pytest.mark.parametrize("sd", [2, 0.3, 1e-200, 1e200])
def test_a_normal_sums_its_elements_alike_at_both_speeds(sd):
    def totals(means, sd, xs):
        return [d.Normal(mean, sd).log_likelihood(xs) for mean in (means, 0)]

    means = sd * np.linspace(-1.0, 1.0, 41)
    check(totals, means, sd, 2 * means[::-1])
    for stranger in (math.nan, math.inf):
        check(totals, means, sd, np.append(means[1:], stranger))


def test_an_sd_too_small_to_invert_is_left_to_cpython():
    with pytest.raises(Abandoned):
        natively(lambda xs: d.Normal(0, 1e-310).log_likelihood(xs), np.full(3, 1e-310))


def test_narrow_numpy_types_are_widened():
    expected = d.Normal(3, 2).log_prob(1)
    for kind in (np.uint8, np.float32, np.array):
        dist = d.Normal(kind(3), kind(2))
        assert dist.log_prob(kind(1)) == dist.log_likelihood(kind(1)) == expected
        assert dist.log_prob(kind([1])) == pytest.approx([expected], rel=1e-15)
        assert dist.from_normal(0.1) == 3.2


def test_truncations_of_different_families_do_not_share_choices():
    assert d.Truncated(d.Normal(0, 1), 1).family != d.Truncated(d.Poisson(1), 1).family


@pytest.mark.parametrize("dist", [d.Beta(0.001, 0.001), d.Gamma(0.001, rate=1), d.StudentT(0.001)])
def test_values_that_many_coordinates_round_to_do_not_resolve(dist):
    xs = [dist.from_normal(z) for z in np.linspace(-3, 3, 200).tolist()]
    shared = {x for x in xs if xs.count(x) > 1}
    assert shared
    assert not any(map(dist.resolves, shared))
    assert dist.resolves(0.5)


def test_the_quick_ways_to_a_count_agree_at_the_edges_of_its_cell():
    rng = np.random.default_rng(3)
    for _ in range(1000):
        n, p = int(10 ** rng.uniform(0, 5)), rng.uniform(0.01, 0.99)
        for dist in (d.Poisson(n * p), d.Binomial(n, p), d.NegativeBinomial(n / 7, p)):
            count = dist.from_normal(2 * rng.normal())
            edge = dist.to_normal(count)
            if edge < math.inf:
                assert dist.from_normal(edge - 1e-8) == count
                assert dist.from_normal(edge + 1e-8) == count + 1


@dataclass(frozen=True)
class Die(d.Distribution):
    sides: "d.Count"
    bonus: "d.Integer | None" = None
    discrete: ClassVar[bool] = True

    def log_prob(self, x):
        return -math.log(self.sides) if 1 <= x <= self.sides and x % 1 == 0 else -math.inf

    def from_normal(self, z):
        return max(math.ceil(self.sides * special.ndtr(z)), 1)


def test_a_users_distribution_gets_checks_arrays_and_an_inverse():
    assert Die([2, 4]).log_prob(3).tolist() == [-math.inf, -math.log(4)]
    expected = special.ndtri([0, 0.25, 0.5, 0.75, 1])
    assert [Die(4).to_normal(k) for k in range(5)] == pytest.approx(expected, abs=1e-14)
    assert d.Truncated(Die(6), low=5).log_prob(6) == pytest.approx(math.log(0.5))
    for arguments in [(2.5,), (2, 0.5)]:
        with pytest.raises(ModelError, match="whole number"):
            Die(*arguments)


DOCS = (Path(__file__).parents[2] / "docs" / "distributions.md").read_text(encoding="utf-8")


def test_the_docs_cover_every_name():
    assert [name for name in d.__all__ if f"`{name}" not in DOCS] == []


def test_the_documented_distribution_is_right():
    source = re.search(r"```python\n(import math.*?)```", DOCS, re.DOTALL)[1]
    scope = {"__name__": __name__}
    exec(source.replace("from lazymc import", "from lazymc.distributions import"), scope)
    dist, scipy = scope["Lomax"](3, 2), stats.lomax(3, scale=2)
    assert dist.log_prob([-1, 0, 5]) == pytest.approx(scipy.logpdf([-1, 0, 5]))
    assert dist.from_normal(20.0) == pytest.approx(scipy.isf(special.ndtr(-20)))
    assert dist.to_normal(dist.from_normal(-1.5)) == pytest.approx(-1.5)
