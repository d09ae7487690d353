"""NUTS is reflected where a condition on continuous choices fails."""

import numpy as np
import pytest
import scipy.stats
from checking import assert_means

import lazymc as lm
from lazymc import Normal, condition, factor, sample
from lazymc.kernels.hmc.metropolis_scan import MetropolisScan
from lazymc.kernels.hmc.reflection import Boundaries


def kernels_of(post):
    return [chain.kernel for chain in post.origin.chains[0].chains]


@pytest.mark.parametrize(
    ("stops", "bounces", "goes_on"), [(4, 3, True), (50, 90, True), (90, 5, False), (0, 0, False)]
)
def test_reflection_goes_on_unless_it_is_idle_or_often_fails(stops, bounces, goes_on):
    assert Boundaries(True, False, stops, bounces).call_for_reflection(250) == goes_on


def test_ordered_and_bounded_choices_need_no_other_moves():
    def model():
        xs = sample(Normal(0, 1), size=12)
        condition(xs[0] < xs[1] < xs[2] and xs[3:6].min() > 1)
        return {"least": xs[0], "middle": xs[1] ** 2, "bounded": xs[3], "free": xs[-1] ** 2}

    post = lm.infer(model, transform=False, workers=1, seed=1)
    middle, bounded = 1 - 3**0.5 / np.pi, scipy.stats.truncnorm.mean(1, np.inf)
    assert_means(post, least=-1.5 / np.pi**0.5, middle=middle, bounded=bounded, free=1)
    for kernel in kernels_of(post):
        assert kernel.nuts.reflects and isinstance(kernel.others, MetropolisScan)


def test_a_branch_is_still_crossed_by_a_kernel_that_reflects():
    def model():
        xs = sample(Normal(0, 1), size=12)
        condition(xs[1] < xs[2] < xs[3] < xs[4])
        if xs[0] > 2.5:
            factor(1.0)
        return {"far": xs[0] > 2.5, "gap": xs[3] - xs[2]}

    post = lm.infer(model, kernel=lm.NUTS(), ess=10_000, workers=1, seed=1)
    odds = np.e * scipy.stats.norm.sf(2.5) / scipy.stats.norm.cdf(2.5)
    assert_means(post, far=odds / (1 + odds), gap=2 * 0.297011)
    assert all(kernel.reflects for kernel in kernels_of(post))
