"""Every marginal of a symmetric model is right, and shuffling hides nothing."""

import itertools

import numpy as np
import pytest
import symmetric_models as models
from checking import TOLERANCE, assert_means, short_run
from scipy import special, stats

import lazymc as lm
from lazymc import DiscreteUniform, Normal, Uniform, observe, sample
from lazymc.inference.driver import planned_kernel
from lazymc.inference.driver.supervision import Supervisor
from lazymc.inference.results import rows
from lazymc.inference.symmetries import shuffling

YS = np.random.default_rng(0).normal([-2.0] * 20 + [4.0] * 20)


@pytest.fixture(scope="module")
def mixture():
    return lm.infer(models.arrays, YS, 2, init={"means": [-2, 4]}, seed=1, workers=1)


def test_chains_in_one_order_give_the_marginals_of_both(mixture):
    grid, shares = np.linspace(-4, 6, 151), np.linspace(0.02, 0.98, 25)[:, None, None, None]
    densities = stats.norm.pdf(YS, grid[:, None])
    logs = np.log(shares * densities[:, None] + (1 - shares) * densities).sum(axis=3)
    chances = special.softmax(logs - np.add.outer(grid**2, grid**2) / 50).sum(axis=0)
    mean, low = (chances * grid).sum(), (chances * np.minimum.outer(grid, grid)).sum()
    assert_means(mixture, **{"means[0]": mean, "means[1]": mean, "low": low})
    assert "Arbitrary order: means[0], means[1]." in str(mixture) and "np.sort" in str(mixture)
    assert all(np.ptp(column) < 3 for column in mixture.draws.aligned.values())


def test_sorting_afterwards_ends_the_remark(mixture):
    ordered = mixture.map(lambda value: {"means": np.sort(value["means"])})
    assert ordered.converged and "Arbitrary" not in str(ordered)
    assert np.array_equal(ordered["means[0]"], mixture["low"])


def test_a_saved_run_keeps_its_verdict_and_goes_on(mixture, tmp_path):
    mixture.save(tmp_path / "post")
    assert str(lm.load(tmp_path / "post").verdict) == str(mixture.verdict)
    longer = lm.load(tmp_path / "post", models.arrays, YS, 2).extend(draws=50)
    assert np.array_equal(longer["means"], mixture.extend(draws=50)["means"])
    assert np.array_equal(longer["means"][:, :-50], mixture["means"])


def test_chains_with_different_signs_are_aligned_and_not_tempered():
    table, loadings = np.tile(models.TABLE, (4, 1)), np.array([1.0, 0.8, -0.7])
    inits = [{"loadings": sign * loadings, "scores": sign * table[:, 0]} for sign in (1, -1) * 2]
    post = lm.infer(models.one_factor, table, init=inits, seed=2, workers=1)
    sampler = post.origin.chains[0]
    own = sampler.results.draws(sampler.rows(sampler.kept)).quantities["loadings[0]"]
    assert len(np.unique(np.sign(own))) == 1 and not sampler.supervisor.tempered
    assert_means(post, **{"loadings[0]": 0.0})


def test_draws_that_are_too_many_to_keep_their_choices_are_shuffled(monkeypatch):
    monkeypatch.setattr(shuffling, "MOST_KEPT_CHOICES", 1000)
    monkeypatch.setattr(rows.Rows.forget_choices, "__defaults__", (1000,))
    post = lm.infer(models.arrays, YS, 2, seed=3, workers=1).extend(draws=100)
    assert all(len(x.choices) < 1200 for x in post.origin.rows)
    assert post.converged and abs(np.mean(post["means[0]"] > 1) - 0.5) < 0.05


@pytest.mark.parametrize("stop", [1, 4])
def test_a_run_that_is_stopped_while_shuffling_favours_no_labelling_in_silence(stop, monkeypatch):
    calls, append = itertools.count(1), shuffling.append

    def interrupted(*args):
        if next(calls) == stop:
            raise KeyboardInterrupt
        append(*args)

    monkeypatch.setattr(shuffling, "append", interrupted)
    with pytest.warns(lm.ConvergenceWarning, match="stopped early"):
        post = lm.infer(models.arrays, YS, 2, seed=1, workers=1)
    if stop == 1:
        assert not post.converged and "not applied to 100% of the draws" in str(post)
    else:
        assert post.draws.aligned["means[0]"].shape == post["means[0]"].shape


def product(y):
    a, b = sample(Normal(0, 1)), sample(Normal(0, 2))
    observe(Normal(a * b, 0.3), y)
    return {"a": a, "product": a * b}


def test_an_arbitrary_sign_is_flipped():
    post = lm.infer(product, 4.0, init={"a": 2.0, "b": 2.0}, seed=1, workers=1)
    assert_means(post, a=0.0)
    assert "Arbitrary sign: a." in str(post) and post["product"].min() > 2


def sources(y):
    count = sample(DiscreteUniform(1, 3))
    places = [sample(Uniform(0, 1)) for _ in range(count)]
    observe(Normal(max(places), 0.001), y)
    return {"first": places[0], "count": count}


def test_a_varying_count_is_shuffled():
    """One source is at `y`, and the others are anywhere below it."""
    y, counts = 0.8, np.arange(1, 4)
    chances = counts * y ** (counts - 1) / (counts @ y ** (counts - 1))
    post = lm.infer(sources, y, seed=1, workers=1)
    assert_means(post, count=chances @ counts, first=chances @ (y * (counts + 1) / (2 * counts)))
    assert list(post.draws.aligned) == ["first"]


def twin_modes():
    """Two points lie on either diagonal of a rectangle. Both modes have the same marginals."""
    points = sample(Normal(0, 5), size=(2, 2))
    observe(Normal(np.sort(points[:, 0]), 0.1), [0.0, 3.0])
    observe(Normal(np.sort(points[:, 1]), 0.1), [0.0, 4.0])
    return points


@short_run
def test_shuffling_does_not_hide_chains_that_differ(monkeypatch):
    monkeypatch.setattr(Supervisor, "__call__", lambda *_, **__: False)  # nothing is to join them
    monkeypatch.setattr(planned_kernel, "default_for", lambda *_, **__: lm.RandomWalk(0.1))
    inits = [{"points": [[0, 0], [3, 4]]}, {"points": [[0, 4], [3, 0]]}] * 2
    post = lm.infer(twin_modes, init=inits, seed=1, draws=1000, thin=20, workers=1)
    assert not post.converged and all("in one labelling" in x.name for x in post.verdict.troubles)


def one_sided_tail():
    x = sample(Normal(0, 1))
    observe(Normal(x * x, 1), 4.0)
    lm.condition(x > -1.9)
    return x


def test_a_symmetry_of_only_some_runs_is_not_used():
    grid = np.linspace(-1.9, 4, 20_000)
    chances = special.softmax(-(grid**2) / 2 - (grid**2 - 4) ** 2 / 2)
    post = lm.infer(one_sided_tail, seed=1, workers=1)
    assert abs(post.mean() - chances @ grid) < TOLERANCE * post.mcse() and not post.draws.aligned


def test_a_given_kernel_is_left_alone():
    post = lm.infer(product, 4.0, kernel=lm.RandomWalk(0.3), init={"a": 2.0, "b": 2.0}, seed=1)
    assert post["a"].min() > 0
