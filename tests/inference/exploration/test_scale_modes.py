"""A hierarchy whose precise groups agree, and whose noisy ones do not, has two modes of scale."""

import numpy as np
import pytest
from checking import TOLERANCE, assert_means, short_run
from scipy.special import softmax
from scipy.stats import norm

import lazymc as lm
from lazymc import HalfNormal, Normal, StudentT, observe, sample

MEANS = np.array([0.1, -0.1, 0.15, -0.05, *[22.0, -22.0] * 6])
ERRORS = np.array([0.1] * 4 + [10.0] * 12)
VALLEY = 3.0


def groups():
    scale = sample(HalfNormal(100))
    effects = sample(Normal(0, scale), size=len(MEANS))
    observe(StudentT(1e7, effects, ERRORS), MEANS)
    return {"scale": scale}


def share_wide():
    scales = np.geomspace(1e-5, 1e3, 4000)
    logs = norm.logpdf(MEANS, 0, np.hypot(scales[:, None], ERRORS)).sum(axis=1)
    return softmax(logs + norm.logpdf(scales, 0, 100) + np.log(scales)) @ (scales > VALLEY)


@short_run
@pytest.mark.slow
@pytest.mark.parametrize("seed", [7, 22])
def test_both_modes_of_a_scale_are_weighed(seed):
    post = lm.infer(groups, seed=seed, draws=1000, workers=1)
    share = share_wide()
    error = np.sqrt(share * (1 - share) / post.ess("scale"))
    assert error < 0.04
    assert abs(np.mean(post["scale"] > VALLEY) - share) < TOLERANCE * error


def groups_as_in_bugs():
    scale = sample(lm.Gamma(0.001, rate=0.001)) ** -0.5
    effects = sample(Normal(0, scale), size=len(MEANS))
    observe(StudentT(1e7, effects, ERRORS), 1.125 * MEANS)
    return {"scale": scale}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_large_scale_is_found_though_the_chains_start_near_one(seed):
    scales = np.geomspace(1e-3, 1e4, 4000)
    logs = norm.logpdf(1.125 * MEANS, 0, np.hypot(scales[:, None], ERRORS)).sum(axis=1)
    weights = softmax(logs - 0.001 / scales**2 - 0.002 * np.log(scales))
    assert 0.3 < weights @ (scales > VALLEY) < 0.7
    assert_means(lm.infer(groups_as_in_bugs, seed=seed), scale=weights @ scales)
