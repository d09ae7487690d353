"""What the warm-up of NUTS learns, and how soon."""

from types import SimpleNamespace

import numpy as np
import pytest
from checking import assert_means
from invariance import new_walker

import lazymc as lm
from lazymc import HalfNormal, Laplace, Normal, factor, observe, sample
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import find_start
from lazymc.kernels.hmc import batch_gradients, mass_matrix_adaptation, nuts
from lazymc.kernels.hmc.initialisation import leave_tails
from lazymc.kernels.hmc.warmup_gradients import PooledGradients, WarmupGradients
from lazymc.kernels.hmc.within_gibbs import FEWEST_PROBES, PROBES, NUTSWithinGibbs
from lazymc.kernels.resample import Resample


def nuts_of(post):
    return post.origin.chains[0].chains[0].kernel.nuts


def test_wide_and_narrow_directions_are_found_from_fewer_states_than_choices():
    rng, sds = np.random.default_rng(1), np.array([30, 2, 0.5, 0.01])
    directions = np.linalg.qr(rng.normal(size=(500, 4)))[0].T
    z = rng.normal(size=(60, 500))
    x, g = (z + (z @ directions.T) * (by - 1) @ directions for by in (sds, 1 / sds))
    basis = mass_matrix_adaptation.subspace(x, -g, np.zeros(500, int))
    assert basis.shape == (500, 4)
    assert np.linalg.norm(directions @ basis, axis=1) == pytest.approx(1)


def test_a_very_narrow_direction_does_not_spoil_the_scales():
    """Normals of different widths, whose sum is all but fixed."""
    rng, sds = np.random.default_rng(1), np.geomspace(0.3, 3, 300)
    precision = np.diag(sds**-2.0) + 1e3
    x = rng.normal(size=(200, 300)) @ np.linalg.inv(np.linalg.cholesky(precision))
    noted = WarmupGradients()
    for row in x:
        numbers = SimpleNamespace(position=row, transformed=row, coordinates=row, sds=row)
        density = SimpleNamespace(unconstrained=numbers, gradient=-precision @ row)
        noted.note(list(range(300)), [0] * 300, density)
    with np.errstate(all="ignore"):
        fitted = mass_matrix_adaptation.fit_mass_matrix(PooledGradients([noted], 1.0), 3000)
    root = fitted.position(np.eye(300)) - fitted.centres
    low, high = np.quantile(np.linalg.eigvalsh(root @ precision @ root.T), [0.02, 0.98])
    assert high / low < 2


def regression(X, y):
    beta = sample(Laplace(0, 1), size=X.shape[1])
    observe(Normal(X @ beta, 0.01), y)
    return beta


@pytest.mark.parametrize(("columns", "by_coordinate"), [(1.0, False), (0.0, True)])
def test_coefficients_on_a_ridge_move_by_value(columns, by_coordinate):
    post = lm.infer(regression, np.full((1, 12), columns), np.zeros(1), workers=1, seed=1)
    assert post.converged
    assert nuts_of(post).density.unconstrained.by_coordinate == [by_coordinate] * 12


def groups(y):
    tau = sample(HalfNormal(1))
    observe(Normal(sample(Normal(0, tau), size=len(y)), 0.3), y)
    return tau


GROUPS = np.random.default_rng(1).normal(size=200)


def test_warm_up_ends_after_two_rounds_if_the_posterior_is_near_normal():
    post = lm.infer(groups, GROUPS, transform=False, workers=1, seed=1)
    assert post.converged and nuts_of(post).rounds == 2


@pytest.mark.slow
def test_a_skewed_scale_gets_a_flow_and_keeps_its_exact_posterior():
    def model(y):
        tau = groups(y)
        return {"tau": tau, "tiny": tau < 0.005, "large": tau > 0.25}

    y, taus = 0.31 * GROUPS[:40] / GROUPS[:40].std(), np.arange(0.00005, 1, 0.0001)
    weights = np.exp(-(taus**2 + 40 * np.log(taus**2 + 0.09) + y @ y / (taus**2 + 0.09)) / 2)
    tau, tiny, large = np.array([taus, taus < 0.005, taus > 0.25]) @ weights / weights.sum()
    post = lm.infer(model, y, transform=False, ess=100_000, workers=1, seed=1, max_seconds=600)
    assert nuts_of(post).metric.whole.flow.leaders[0] == 0 and not nuts_of(post).cautious
    assert_means(post, tau=tau, tiny=tiny, large=large)


@pytest.mark.slow
def test_gradients_are_taken_again_for_the_new_reading(monkeypatch):
    errors = []

    def retake(density, states, metric):
        batch_gradients.retake_gradients(density, states, metric)
        (precisions, shifts), u = states.parameterisation(metric)[1], states.table(states.positions)
        shares = 1 / (1 + precisions[1:] * np.exp(2 * u[:, :1]))
        sds, taus = shares**0.5 * np.exp(u[:, :1]), np.exp(u[:, :1])
        x = sds * (u[:, 1:] + shifts[1:] * sds)
        expected = sds * ((GROUPS - x) / 0.09 - x / taus**2)
        errors.append(np.abs(states.table(states.gradients)[:, 1:] - expected).max())

    monkeypatch.setattr(nuts, "RETAKING_WORK", 0)
    monkeypatch.setattr(mass_matrix_adaptation, "retake_gradients", retake)
    lm.infer(groups, GROUPS, transform=False, workers=1, seed=1)
    assert errors and max(errors) < 1e-8


def test_a_start_leaves_the_tails_unless_the_data_hold_it_there():
    def model():
        scales, far = sample(lm.LogNormal(0, 4), size=3), sample(Normal(0, 1))
        lm.condition(scales[0] < scales[1] < scales[2])
        observe(Normal(far, 0.01), 9.0)

    walker = new_walker(model, 1)
    find_start(Engine(walker.model, native=False), walker, None)
    walker.hold_coordinates()[:] = [-11.0, -10.0, 16.0, 9.0]
    assert walker.evaluate()
    walker.accept()
    leave_tails(walker)
    *scales, far = walker.current.coordinates
    assert max(map(abs, scales)) <= 4 and far == 9


def test_blind_moves_become_rare_if_they_overflow():
    def model():
        factor(-(np.e ** sample(Normal(0, 1e4))))

    walker, kernel = new_walker(model, 1), NUTSWithinGibbs()
    find_start(Engine(walker.model, native=False), walker, None)
    assert kernel.probe_chance == PROBES
    for _ in range(30):
        kernel.probe(Resample(1.0), walker)
    assert kernel.probe_chance == FEWEST_PROBES


def test_blind_moves_become_common_again_if_they_do_not():
    walker = new_walker(lambda: sample(Normal(0, 1)), 1)
    kernel = NUTSWithinGibbs(probe_chance=FEWEST_PROBES)
    find_start(Engine(walker.model, native=False), walker, None)
    for _ in range(20):
        kernel.probe(Resample(1.0), walker)
    assert kernel.probe_chance == PROBES
