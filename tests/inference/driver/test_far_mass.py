"""Mass at the far end of a thin ridge gets its due, though the chains seldom walk there."""

import numpy as np
import pytest
from checking import TOLERANCE, assert_means, short_run
from scipy.stats import norm

import lazymc as lm
from lazymc import HalfNormal, Normal, StudentT, flip, observe, sample
from lazymc.inference.driver import far_mass
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.continuation import Conditional
from lazymc.inference.exploration.gaussian_fit import Gaussian
from lazymc.inference.exploration.initialisation import find_start
from lazymc.kernels.moves.ridge_jump import Ridge
from lazymc.language.model import Model

DOSES, NOISE, VAGUE, FAR = np.arange(1.0, 9), 0.17, 1000, 60
RATES = 10 * DOSES / (12 + DOSES) + np.array([0.1, -0.1, 0.05, 0.1, -0.08, 0.02, -0.1, -0.03])


def share_far(signs):
    """By quadrature over the constant, with the top rate integrated out."""
    ks = np.outer(signs, np.geomspace(0.1, 6000, 20_000)).ravel()
    ks = ks[(ks > 0) | (ks < -8.1)]
    shapes = DOSES / (ks[:, None] + DOSES)
    precisions = np.sum(shapes**2, axis=1) / NOISE**2 + VAGUE**-2
    logs = (shapes @ RATES / NOISE**2) ** 2 / precisions / 2 - np.log(precisions) / 2
    logs += norm.logpdf(ks, 0, VAGUE) + np.log(np.abs(ks))
    weights = np.exp(logs - logs.max())
    return weights[np.abs(ks) > FAR].sum() / weights.sum()


def saturation(top, k):
    observe(StudentT(1e6, top * DOSES / (k + DOSES), NOISE), RATES)
    return abs(k) > FAR


def either_sign():
    return {"far": saturation(sample(Normal(0, VAGUE)), sample(Normal(0, VAGUE)))}


def beside_others(count):
    """With a discrete choice, and effects whose scale gives the joint density no finite mode."""
    scale, wide = sample(HalfNormal(1)), flip(0.3)
    effects = sample(Normal(0, scale), size=count)
    observe(StudentT(5, effects, 0.6 if wide else 0.5), np.linspace(-1, 1, count))
    return {"far": saturation(sample(HalfNormal(VAGUE)), sample(HalfNormal(VAGUE)))}


def has_jumps(post):
    return any("ridge" in tally.move for tally in post.draws.acceptance)


@pytest.mark.parametrize(
    "seed", [14, *(pytest.param(x, marks=pytest.mark.slow) for x in (26, 47, 57))]
)
def test_both_ends_of_a_ridge_are_weighed(seed):
    post = lm.infer(either_sign, seed=seed)
    assert has_jumps(post)
    assert_means(post, far=share_far([1, -1]))


@pytest.mark.slow
@pytest.mark.parametrize("count", [3, 40, 400])
@pytest.mark.parametrize("seed", [1, 2])
def test_a_ridge_is_found_among_many_other_choices(count, seed):
    assert_means(lm.infer(beside_others, count, seed=seed), far=share_far([1]))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(14))
def test_a_ridge_is_found_though_the_number_of_choices_varies(seed):
    def model():
        return either_sign() | {"count": sample(lm.Poisson(1.0)) if flip(0.5) else 0}

    assert_means(lm.infer(model, seed=seed), far=share_far([1, -1]), count=0.5)


@pytest.mark.slow
def test_a_ridge_without_far_mass_gets_no_jumps():
    def sharp():
        top, k = sample(HalfNormal(VAGUE)), sample(HalfNormal(VAGUE))
        observe(StudentT(1e6, top * DOSES / (k + DOSES), NOISE / 2), RATES)
        return k

    assert not has_jumps(lm.infer(sharp, seed=1))


@short_run
@pytest.mark.slow
def test_a_jump_that_ignores_its_density_is_caught(monkeypatch):
    class Careless(Ridge):
        def log_gain(self, trace):
            return 0.0

    found = far_mass.ridges_with_mass
    monkeypatch.setattr(
        far_mass, "ridges_with_mass", lambda *x: [Careless(**vars(y)) for y in found(*x)]
    )
    post = lm.infer(either_sign, seed=14, draws=5000)
    assert abs(post.mean("far") - share_far([1, -1])) > 2 * TOLERANCE * post.mcse("far")


def test_a_normal_tail_is_not_followed():
    def model():
        x, y = sample(Normal(0, 1), size=2)
        observe(Normal(x + y, 0.001), 0.0)
        observe(Normal(x - y, 0.1), 0.0)

    engine = Engine(Model(model, ()), native=False)
    find_start(engine, walker := engine.walker(1), None)
    conditional = Conditional(engine, walker, [0, 1], np.inf)
    mode = conditional.laplace(Gaussian(np.zeros(2), 0.01 * np.eye(2)), False)
    covariance = np.linalg.inv(np.eye(2) + 1e6 + 100 * np.array([[1, -1], [-1, 1]]))
    assert mode.gaussian.root @ mode.gaussian.root.T == pytest.approx(covariance)
    near, far = (Gaussian(np.array([x, -x]), mode.gaussian.root) for x in (0.1, 0.6))
    assert conditional.ridge_through(near, mode) and not conditional.ridge_through(far, mode)
