"""Over many runs, the default's errors are as large as it says, and no larger."""

import numpy as np
import pytest
import reference
from checking import TOLERANCE, problem, short_run
from scipy import stats

import lazymc as lm
from lazymc import Bernoulli, Exponential, Normal, Poisson, Uniform, observe, sample

pytestmark = [pytest.mark.slow, short_run]


def test_a_hundred_seeds():
    """The stopping rule would shrink the intervals if it stopped on lucky estimates."""
    errors = []
    for name in ("bimodal", "rectangle", "branch_support", "geometric_depth", "grammar"):
        model, args = problem(name)
        posts = (lm.infer(model, *args, seed=seed) for seed in range(100))
        runs = [list(reference.standard_errors_off(name, x).values()) for x in posts if x.converged]
        print(f"{name}: {len(runs)} converged, worst {np.max(runs):.2f}, ", end="")
        print(f"cover {np.mean(np.array(runs) < 1.96):.3f}")
        assert len(runs) >= 95
        assert np.max(runs) < TOLERANCE
        errors.extend(np.ravel(runs))
    assert 0.92 <= np.mean(np.array(errors) < 1.96) <= 0.98


def signal():
    noise = sample(Uniform(0.3, 1))
    count = sample(Poisson(1.5))
    total = sum([sample(Exponential(1)) for _ in range(count)])
    offset = sample(Normal(0, noise)) if sample(Bernoulli(0.5)) else 0.0
    return {"noise": noise, "count": count, "total": total, "mean": total + offset}


def fit(ys, distortion):
    found = signal()
    observe(Normal(found["mean"], distortion * found["noise"]), ys)
    return found


def least_p_value(distortion, runs):
    """Simulation-based calibration (Talts et al. 2018): the rank of the truth is uniform."""
    rng, truths = np.random.default_rng(0), lm.prior(signal, draws=runs, seed=0)
    ranks = {name: [] for name in truths}
    for seed, truth in enumerate(np.ravel(truths.values)[:runs]):
        ys = rng.normal(truth["mean"], truth["noise"], 4)
        post = lm.infer(fit, ys, distortion, ess=400, seed=seed)
        for name, found in ranks.items():
            below, tied = (post[name] < truth[name]).mean(), (post[name] == truth[name]).mean()
            found.append(below + rng.random() * tied)
    return min(stats.kstest(found, "uniform").pvalue for found in ranks.values())


def test_ranks_of_the_truth_are_uniform():
    assert least_p_value(1.0, 300) > 1e-4


def test_ranks_show_a_wrong_likelihood():
    assert least_p_value(0.5, 100) < 1e-4
