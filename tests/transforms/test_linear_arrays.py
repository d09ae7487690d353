"""Unknowns that pass through arrays, against the algebra of the same code run on numbers."""

import math

import numpy as np
import pytest
from checking import assert_means
from integrating import marginal_traces, notes_on
from scipy import integrate, special, stats

import lazymc as lm
from lazymc import Normal, Uniform, observe, sample
from lazymc.language.model import Model
from lazymc.transforms.conjugacy.trials import Trials

T = np.linspace(0.1, 3, 24)
GROUP = np.array([0, 2, 1, 1, 0, 2, 2, 0] * 3)
CUTS = np.array([0.9, 2.2])
Y = np.random.default_rng(0).normal(1, 1, 24)
SDS = np.random.default_rng(1).uniform(0.5, 2, 24)


def scattered(w):
    image = np.zeros(24)
    for i in range(4):
        image[5 * (i % 3)] += w[i]
    return image


def masked(w):
    mean = np.empty_like(T)
    mean[:] = w[0]
    mean[T > 1] = w[1]
    mean[T > 2] += w[2]
    mean[T < 0.5] -= w[3] * T[T < 0.5]
    return mean


def accumulated(w):
    signal = 0.5 * T
    for i in range(4):
        signal += w[i] * np.sin((i + 1) * T)
    signal /= 2
    return signal


def through_a_view(w):
    signal = np.zeros_like(T)
    signal += w[0] * T
    late = signal[10:]
    signal += w[1] * T**2
    late += w[2]
    return signal + late[3]


def apart_from_a_copy(w):
    signal = np.full(24, w[0])
    signal += w[1] * T
    before, picked = signal.copy(), signal[GROUP]
    signal += w[2] * T**2
    return 2 * signal - before + picked / 3


def with_a_reused_basis(w):
    basis, total = np.ones(24), np.ones(24)
    for i in range(4):
        basis[i] = 3.0
        total = total + w[i] * basis
    return total


def in_an_image(w):
    image = np.zeros((4, 6))
    image[1:3, 2:] = w[0]
    image += w[1] * T[:6]
    image += w[:, None] * T.reshape(4, 6)
    return image.T.ravel()


SPELLINGS = {
    "segments": lambda w: w[np.searchsorted(CUTS, T)],
    "trends": lambda w: w[GROUP] + w[GROUP + 1] * T - T,
    "crossed": lambda w: w[GROUP] + w[np.searchsorted(CUTS, T)] / 2,
    "list": lambda w: np.array([w[g] if g else 1.0 for g in GROUP]),
    "where": lambda w: np.where(T < 1, w[0], np.where(T < 2, w[1] * T, 3.0)),
    "repeat": lambda w: np.repeat(np.cumsum(w), 6),
    "joined": lambda w: np.concatenate([np.full(20, w[0]), w]),
    "interpolated": lambda w: np.interp(T, np.array([0.5, 1.0, 2.0, 2.5]), w),
    "matrix": lambda w: np.cos(T[:, None] * np.arange(4)) @ w + 1,
    "rows": lambda w: np.sum(w[:, None] * np.cos(np.arange(4)[:, None] * T), axis=0),
    "stacked": lambda w: np.sum([w[i] * T**i for i in range(4)], axis=0),
    "generator": lambda w: sum(a * np.cos(i * T) for i, a in enumerate(w)),
    "columns": lambda w: (w * np.cos(T[:, None] * np.arange(4))).sum(axis=-1),
    "collinear": lambda w: w[0] * T + w[1] * (T / 3) + w[2] * (T > 9) + w[3] * np.exp(-330 - T),
    **{
        f.__name__: f
        for f in (
            scattered,
            masked,
            accumulated,
            through_a_view,
            apart_from_a_copy,
            with_a_reused_basis,
            in_an_image,
        )
    },
}


def linear(mean_of, sds):
    w = sample(Normal(0.3, 1.5), size=4)
    observe(Normal(mean_of(w), sds), Y)


def log_evidence(mean_of, sds):
    offset = mean_of(np.zeros(4))
    design = np.array([mean_of(unit) - offset for unit in np.eye(4)]).T
    covariance = 1.5**2 * design @ design.T + np.eye(24) * sds**2
    return stats.multivariate_normal(mean_of(np.full(4, 0.3)), covariance).logpdf(Y)


def weight_in_trials(function, *args):
    """That of a run in CPython, with every choice integrated out."""
    trials = Trials(Model(function, args))
    labels = frozenset(trials.candidates())
    assert trials.obstacle(labels) is None
    return trials.integrating(labels)[0].new.logw


@pytest.mark.parametrize("sds", [0.7, SDS], ids=["one sd", "many"])
@pytest.mark.parametrize("name", SPELLINGS)
def test_the_weight_is_the_evidence(name, sds):
    expected = log_evidence(SPELLINGS[name], sds)
    assert weight_in_trials(linear, SPELLINGS[name], sds) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "name",
    [x if x == "masked" else pytest.param(x, marks=pytest.mark.slow) for x in SPELLINGS],
)
def test_each_spelling_is_proved_and_compiles(name):
    for trace in marginal_traces(linear, SPELLINGS[name], SDS):
        assert trace.logw == pytest.approx(log_evidence(SPELLINGS[name], SDS), abs=1e-9)


def edited(w, seed):
    """Random edits of some arrays, among which are views and copies of the others."""
    rng = np.random.default_rng(seed)
    arrays = [np.zeros(24), np.full(24, w[0]), w[GROUP], w[1] * T]
    for _ in range(12):
        target, source = (arrays[i] for i in rng.integers(len(arrays), size=2))
        key = [slice(None), slice(3, 20, 2), rng.uniform(0, 3) < T, GROUP, 5][rng.integers(5)]
        level = w[rng.integers(4)]
        values = [level, 0.5, T, level * (T > 1), level * np.cos(T), source, 2 * source - T]
        value = values[rng.integers(len(values))]
        part = value[key] if getattr(value, "ndim", 0) else value
        match rng.integers(8):
            case 0:
                target[key] = part
            case 1:
                target[key] += part
            case 2:
                target += value
            case 3:
                target -= value
            case 4:
                target *= np.sin(T)
            case 5:
                arrays.append(target[::-1])
            case 6:
                copy = target.copy()
                arrays.append(copy)
            case 7:
                total = target / 2 + value
                arrays.append(total)
    return sum(array * rng.normal() for array in arrays)


@pytest.mark.parametrize("seed", range(20))
def test_views_and_copies_behave_as_those_of_numpy(seed):
    def mean_of(w):
        return edited(w, seed)

    assert weight_in_trials(linear, mean_of, 0.7) == pytest.approx(log_evidence(mean_of, 0.7))


def test_a_write_into_integers_or_data_keeps_the_choice():
    def rounded(w):
        mean = np.zeros(24, dtype=int)
        mean[3] = w[0]
        return mean

    def aliased(w):
        mean = np.asarray(T.copy())
        same = np.asarray(mean)
        same[3] = w[0]
        return mean

    for mean_of in (rounded, aliased):
        assert "Integrated out" not in notes_on(linear, mean_of, 1.0)


def log_student_evidence(ys, design, shape, scale):
    """Of a regression whose coefficients have the variance of its noise, which is inverse gamma."""
    spread = scale / shape * (np.eye(len(ys)) + design @ design.T)
    return stats.multivariate_t(np.zeros(len(ys)), spread, df=2 * shape).logpdf(ys)


def test_a_mean_a_slope_and_a_variance_for_each_group():
    def model():
        sds = np.sqrt(sample(lm.InverseGamma(3, 2), size=3))
        levels, slopes = sample(Normal(0, sds)), sample(Normal(0, 2 * sds))
        observe(Normal(levels[GROUP] + slopes[GROUP] * T, sds[GROUP]), Y)

    design = np.c_[np.ones(24), 2 * T]
    expected = sum(log_student_evidence(Y[g == GROUP], design[g == GROUP], 3, 2) for g in range(3))
    assert weight_in_trials(model) == pytest.approx(expected, abs=1e-9)


def test_a_gamma_precision():
    def model():
        for ys in (Y[:10], Y[10:]):
            sd = 1 / math.sqrt(sample(lm.Gamma(3, rate=2)))
            observe(Normal(sample(Normal(0, sd)), sd), ys)

    expected = sum(log_student_evidence(x, np.ones((len(x), 1)), 3, 2) for x in (Y[:10], Y[10:]))
    assert weight_in_trials(model) == pytest.approx(expected, abs=1e-9)


def test_variances_about_known_means():
    def model():
        observe(Normal(T, sample(lm.InverseGamma(3, 2), size=3)[GROUP] ** 0.5), Y)

    parts = [(Y - T)[g == GROUP] for g in range(3)]
    expected = sum(log_student_evidence(x, np.zeros((len(x), 1)), 3, 2) for x in parts)
    assert weight_in_trials(model) == pytest.approx(expected, abs=1e-9)


def test_a_variance_that_only_some_densities_of_a_mean_share_stays():
    def model():
        variances = sample(lm.InverseGamma(3, 2), size=3)
        means = sample(Normal(0, 1), size=3)
        observe(Normal(means[GROUP], np.sqrt(variances)[GROUP]), Y)

    trials = Trials(Model(model, ()))
    assert trials.obstacle(frozenset(trials.candidates()))
    assert trials.obstacle(frozenset({("means", Normal)})) is None


def test_a_rate_and_a_chance_for_each_group():
    counts = np.random.default_rng(2).integers(0, 5, 24)

    def rates():
        observe(lm.Poisson(sample(lm.Gamma(2, rate=3), size=3)[GROUP] * T), counts)

    def chances():
        p = np.zeros(24)
        for g in range(3):
            p[g == GROUP] = sample(lm.Beta(2, 3))
        observe(lm.Binomial(5, p), counts)

    def by_quadrature(prior, likelihood):
        def joint(x, own):
            return prior.pdf(x) * likelihood(x, own).prod()

        grid = np.linspace(0, prior.isf(1e-12), 400)
        masses = [[joint(x, g == GROUP) for x in grid] for g in range(3)]
        return np.log(integrate.simpson(masses, x=grid)).sum()

    gamma, beta = stats.gamma(2, scale=1 / 3), stats.beta(2, 3)
    expected = by_quadrature(gamma, lambda x, own: stats.poisson.pmf(counts[own], x * T[own]))
    assert weight_in_trials(rates) == pytest.approx(expected, abs=1e-6)
    expected = by_quadrature(beta, lambda x, own: stats.binom.pmf(counts[own], 5, x))
    assert weight_in_trials(chances) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("low, high", [(-3, 3), (1.5, 2), (40, 41), (1, 1 + 1e-9)])
def test_uniform_levels(low, high):
    def model():
        observe(Normal(2 * sample(Uniform(low, high), size=4)[GROUP] - 1, 0.7), Y)

    grid = low + (high - low) * (np.arange(200_000) + 0.5) / 200_000
    logs = stats.norm.logpdf(Y[:, None], 2 * grid - 1, 0.7)
    expected = sum(special.logsumexp(logs[g == GROUP].sum(0), b=1 / len(grid)) for g in range(3))
    assert weight_in_trials(model) == pytest.approx(expected, abs=1e-4)


def test_a_change_of_mean_and_variance_has_its_posterior():
    def model(ys):
        cut = sample(Uniform(0, 3))
        variances = sample(lm.InverseGamma(3, 2), size=2)
        means = sample(Normal(0, np.sqrt(variances)))
        late = (cut < T).astype(int)
        observe(Normal(means[late], np.sqrt(variances)[late]), ys)
        return {"cut": cut, "mean": means[1], "variance": variances[1]}

    ys = np.where(T > 1.7, 2 * Y + 1, Y - 1)
    edges, logs, rows = np.r_[0, T], [], []
    for i in range(24):
        sides = [side for side in (ys[:i], ys[i:]) if len(side)]
        logs.append(sum(log_student_evidence(x, np.ones((len(x), 1)), 3, 2) for x in sides))
        count, total = 24 - i, ys[i:].sum()
        scale = 2 + (ys[i:] @ ys[i:] - total**2 / (count + 1)) / 2
        rows.append([edges[i : i + 2].mean(), total / (count + 1), scale / (2 + count / 2)])
    cut, mean, variance = np.average(rows, 0, special.softmax(logs) * np.diff(edges))
    post = lm.infer(model, ys, seed=1, native=True)
    assert "Integrated out: `means`, `variances`." in post.origin.chains[0].engine.notes
    assert_means(post, cut=cut, mean=mean, variance=variance)


def test_uniform_levels_are_drawn_within_their_bounds():
    def model():
        levels = sample(Uniform(1, 2), size=4)
        observe(Normal(levels[GROUP], 0.7), Y)
        return {"seen": levels[0], "unseen": levels[3]}

    centre, sd = Y[GROUP == 0].mean(), 0.7 / 3
    seen = stats.truncnorm.mean((1 - centre) / sd, (2 - centre) / sd, centre, sd)
    post = lm.infer(model, seed=1, native=True)
    assert "Integrated out: `levels`." in post.origin.chains[0].engine.notes
    assert_means(post, seen=seen, unseen=1.5)
