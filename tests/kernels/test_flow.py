"""The flow is one to one with the right Jacobian, and its fit takes up what is not linear."""

import numpy as np
import pytest

from lazymc.kernels.hmc.flow import Flow
from lazymc.kernels.hmc.flow_adaptation import fit_flow


def random_flow(rng):
    matrices = rng.normal(0, 0.5, (3, 2, 5))
    matrices[:, :, 3] = matrices[:, 1, 0] = 0
    centres, logs, offsets, log_factors = rng.normal(0, 0.3, (4, 5))
    leaders, skews = np.array([3, 0]), np.array([0.8, -0.4])
    return Flow(leaders, skews, centres, np.exp(logs), offsets, log_factors, *matrices)


def differences(function, point):
    return np.array([function(point + h) - function(point - h) for h in 1e-6 * np.eye(5)]) / 2e-6


@pytest.mark.parametrize("distance", [1, 1e4])
def test_backwards_undoes_forwards(distance):
    rng = np.random.default_rng(1)
    flow, free = random_flow(rng), distance * rng.normal(size=5)
    assert flow.backwards(flow.forwards(free)) == pytest.approx(free)


def test_the_jacobian_and_the_gradient_match_differences():
    rng = np.random.default_rng(2)
    flow, (free, slopes) = random_flow(rng), rng.normal(size=(2, 5))
    gradient, log_jacobian = flow.pullback(free, slopes)
    log_jacobian += np.log(flow.scales).sum()
    assert log_jacobian == pytest.approx(np.linalg.slogdet(differences(flow.forwards, free))[1])
    expected = differences(lambda u: slopes @ flow.forwards(u) + flow.pullback(u, slopes)[1], free)
    assert gradient == pytest.approx(expected)


def funnel(rng, count):
    """The logarithm of a gamma variate, which sets the means and scales of 30 normals."""
    s, z = np.log(rng.gamma(2, size=(count, 1))), rng.normal(size=(count, 30))
    sd, mean = np.exp(0.3 * s), 0.1 * s * s
    force = 2 - np.exp(s) + (0.3 * (z * z - 1) + 0.2 * s * z / sd).sum(axis=1, keepdims=True)
    return np.hstack([s, mean + sd * z]), np.hstack([force, -z / sd])


def test_a_fit_removes_most_of_the_misfit_of_fresh_draws():
    rng = np.random.default_rng(3)
    flow = fit_flow(*funnel(rng, 300), np.arange(31) > 0)
    numbers, forces = funnel(rng, 500)
    free = np.array([flow.backwards(row) for row in numbers])
    left = ((free + flow.pullback(free, forces)[0]) ** 2).mean(axis=0).sum()
    linear = 2 * (numbers.std(axis=0) * forces.std(axis=0) - 1).sum()  # with the best scales
    assert flow.leaders[0] == 0 and left < linear / 3


def test_a_normal_gets_no_flow():
    numbers = np.random.default_rng(4).normal(size=(200, 20))
    assert not len(fit_flow(numbers, -numbers, np.zeros(20, int)).leaders)
