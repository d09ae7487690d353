"""Resampling gives each particle its share, at both speeds."""

import math

import numpy as np
import pytest
from both_speeds import check

from lazymc.kernels.resampling import log_mean_weight, systematic_resample, weights_ess

LOGWS = [-math.inf, 1000.0, -math.inf, 1000.0 + math.log(3), -math.inf]


def summaries(logws, uniform):
    parents = [0] * 6
    systematic_resample(logws, uniform, parents)
    return parents, weights_ess(logws), log_mean_weight(logws)


@pytest.mark.parametrize("uniform", [0.0, 0.3, 0.7, 1.0])
def test_each_particle_gets_its_share_and_weight_zero_gets_none(uniform):
    parents, ess, log_mean = summaries(LOGWS, uniform)
    assert parents == ([1, 1, 3, 3, 3, 3] if uniform < 0.5 else [1, 3, 3, 3, 3, 3])
    assert ess == pytest.approx(1.6) and log_mean == pytest.approx(1000 + math.log(0.8))


def test_weights_that_are_all_zero_are_worth_nothing():
    assert weights_ess([-math.inf]) == 0 and log_mean_weight([-math.inf]) == -math.inf


@pytest.mark.parametrize("kind", [list, np.array])
def test_it_compiles(kind):
    check(summaries, kind(LOGWS), 0.3)
