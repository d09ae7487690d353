"""Conjugate choices beside a sweep: redrawn after it, or integrated out of a restaurant's moves."""

import math

import numpy as np
import pytest
from checking import (
    TOLERANCE,
    assert_matches_reference,
    assert_means,
    partitions,
    problem,
    short_run,
)
from invariance import plant
from scipy import special, stats

import lazymc as lm
from lazymc import Bernoulli, Beta, Binomial, Gamma, Normal, Poisson, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.execution.engine import Engine
from lazymc.kernels.gibbs.sweep import Sweeps
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.transforms.conjugacy import partition, trials
from lazymc.transforms.conjugacy.partition import BETA, GAMMA, NORMAL, Clue, Partition
from lazymc.transforms.loops import discrete_marginal

YS = [0.0, 1.0, 4.0, 2.0, 5.0]
SLOW = pytest.mark.slow


def truth(alpha, log_marginal):
    """The mean number of clusters of `YS`, and the chance that the first two are together."""
    every = list(partitions(YS))
    logw = [
        sum(math.log(alpha) + math.lgamma(len(x)) + log_marginal(np.array(x)) for x in each)
        for each in every
    ]
    together = [any(YS[0] in x and YS[1] in x for x in each) for each in every]
    weights = special.softmax(logw)
    return {"count": weights @ list(map(len, every)), "together": weights @ together}


def of_normal(ys):
    return stats.multivariate_normal(np.ones(len(ys)), 4 + np.eye(len(ys))).logpdf(ys)


def of_gamma(ys):
    return math.lgamma(2 + ys.sum()) - (2 + ys.sum()) * math.log(1 + 2 * len(ys))


def of_beta(ys):
    return special.betaln(1 + ys.sum(), 2 + (5 - ys).sum()) - special.betaln(1, 2)


CLUES = {
    of_normal: (Clue(NORMAL, 0.25, 0.25), [Clue(NORMAL, 1.0, y) for y in YS]),
    of_gamma: (Clue(GAMMA, 2.0, 1.0), [Clue(GAMMA, y, 2.0) for y in YS]),
    of_beta: (Clue(BETA, 1.0, 2.0), [Clue(BETA, y, 5 - y) for y in YS]),
}


def errors_off(log_marginal, move):
    prior, clues = CLUES[log_marginal]
    mixture, rng, seen = Partition(0.7, [prior], clues), Rng(1), []
    mixture.seat([0] * len(YS))
    for _ in range(2000):
        for point in range(len(YS)):
            mixture.place(point, rng) if move == "place" else mixture.split_or_merge(rng)
        seen.append((len(set(mixture.clusters)), mixture.clusters[0] == mixture.clusters[1]))
    batches = np.reshape(seen, (50, -1, 2)).mean(axis=1)
    miss = batches.mean(axis=0) - list(truth(0.7, log_marginal).values())
    return np.max(np.abs(miss) / stats.sem(batches))


@pytest.mark.parametrize("move", ["place", "split"])
@pytest.mark.parametrize("log_marginal", CLUES)
def test_moves_on_a_partition_keep_its_posterior(log_marginal, move):
    assert errors_off(log_marginal, move) < TOLERANCE


def test_a_split_that_forgets_the_prior_is_caught(monkeypatch):
    plant(monkeypatch, partition.Partition.split_or_merge, " + math.log(max(rank, 1))", "")
    assert errors_off(of_normal, "split") > TOLERANCE


def mixture(ys, alpha, base, likelihood):
    next_table, atom, tables = lm.crp(alpha), lm.mem(lambda table: sample(base)), []
    for y in ys:
        table = next_table()
        observe(likelihood(atom(table)), y)
        tables.append(table)
    return {"count": len(set(tables)), "together": tables[0] == tables[1]}


def sweep(walker):
    Sweeps().move(walker, 0)


def swept_means(monkeypatch, function, *args):
    """The posterior on defaults, and the share of sweeps whose clustering was accepted."""
    monkeypatch.setattr(
        "lazymc.transforms.conjugacy.trials.Trials.pays", lambda self, labels: False
    )
    post = lm.infer(function, *args, seed=1, ess=3000)
    sweeps = post.origin.chains[0].chains[0].kernel.sweeps
    return post, sweeps.clustering.successes / sweeps.clustering.tries


@pytest.mark.parametrize(
    ("log_marginal", "alpha", "base", "likelihood"),
    [
        (of_normal, 6.0, Normal(0.25, 1), lambda x: Normal(2 * x + 0.5, 1)),  # several blocks
        pytest.param(of_gamma, 1.0, Gamma(2, rate=1), lambda x: Poisson(2 * x), marks=SLOW),
        pytest.param(of_beta, 1.0, Beta(1, 2), lambda x: Binomial(5, x), marks=SLOW),
    ],
)
def test_a_conjugate_mixture_is_clustered(monkeypatch, log_marginal, alpha, base, likelihood):
    post, share = swept_means(monkeypatch, mixture, YS, alpha, base, likelihood)
    assert share > 0.95
    assert_means(post, **truth(alpha, log_marginal))


def test_a_model_that_only_looks_like_a_mixture_keeps_its_posterior(monkeypatch):
    def model(ys):
        next_table, atom, tables = lm.crp(1.0), lm.mem(lambda odd: sample(Normal(1, 2))), []
        for y in ys:
            table = next_table()
            observe(Normal(atom(table % 2), 1), y)
            tables.append(table)
        return {"together": tables[0] == tables[1], "first": tables[0], "atom": atom(0)}

    post, share = swept_means(monkeypatch, model, YS)
    plain = lm.infer(model, YS, seed=1, ess=3000, transform=False)
    assert 0 < share < 0.9
    for name in ("together", "first", "atom"):
        error = math.hypot(post.mcse(name), plain.mcse(name))
        assert abs(post.mean(name) - plain.mean(name)) < TOLERANCE * error


def switching(ys):
    """A rate may be first forced within a sweep, and a state is drawn before the loop."""
    rate = lm.mem(lambda on: sample(Gamma(1, rate=0.5)))
    on = first = sample(Bernoulli(0.3), name="on")
    for y in ys:
        on = sample(Bernoulli(0.8 if on else 0.1))
        observe(Poisson(rate(on)), y)
    return {"first": first, "last": on, "rate": rate(True)}


def test_rates_are_redrawn_after_the_states(monkeypatch):
    def summed_out():
        states = [sample(Bernoulli(0.3))]
        for _ in YS:
            states.append(sample(Bernoulli(0.8 if states[-1] else 0.1)))
        for on in (False, True):
            own = [y for y, state in zip(YS, states[1:]) if state == on]
            shape, rate = 1 + sum(own), 0.5 + len(own)
            lm.factor(math.lgamma(shape) - shape * math.log(rate))
        return states[0], states[-1], shape / rate

    exact = lm.exact(summed_out)
    first, last, rate = sum(exact.prob(value) * np.array(value) for value in exact.support)
    post, _ = swept_means(monkeypatch, switching, YS)
    kernel = post.origin.chains[0].chains[0].kernel
    assert kernel.sweeping
    assert_means(post, first=first, last=last, rate=rate)


@pytest.mark.slow
def test_compiled_clustering_matches_cpython():
    function, (ys,) = problem("dp_small")

    def trace(native):
        engine = Engine(Model(function, (ys * 5,)), True, transforms=True)
        walker = (engine if native else Engine(engine.model, False)).walker(1)
        walker.hold_nothing()
        walker.evaluate()
        walker.accept()
        for _ in range(5):
            engine.run(sweep, walker, 1) if native else sweep(walker)
        assert not any(stepper.abandoned for stepper in engine.steppers.values())
        assert walker.run.sweep.clustered
        return walker.current.values

    fast, slow = (on_deep_stack(lambda native=native: trace(native)) for native in (True, False))
    assert fast == pytest.approx(slow)


def test_the_small_reference_mixture():
    model, args = problem("dp_small")
    post = lm.infer(model, *args, seed=1)
    assert_matches_reference("dp_small", post)
    assert post.origin.chains[0].chains[0].kernel.sweeping  # its sticks call for no gradients
    assert "after each sweep: each unnamed `Normal`" in str(lm.explain(model, *args))


def with_shares(ys, tilt):
    """The chances of labels, and of observations. A `tilt` spoils the counts' posterior."""
    rows = [sample(lm.Dirichlet([0.5, 2.0])) for _ in range(2)]
    right, state = sample(Beta(3, 1)), 0
    for y in ys:
        state = sample(lm.Categorical(rows[state]))
        observe(Bernoulli(right if state else 1 - right), y)
    lm.factor(tilt * math.log(right * rows[0][0]))
    return {"stay": rows[0][0], "right": right, "last": state}


@pytest.mark.parametrize("tilt", [0.0, 2.0])
def test_shares_are_redrawn_from_their_counts(tilt):
    ys = [1, 0, 0, 1, 1]

    def summed_out():
        state, moves, hits = 0, np.array([[0.5 + tilt, 2.0], [0.5, 2.0]]), np.array([1, 3 + tilt])
        for y in ys:
            before, state = state, int(sample(Bernoulli(0.5)))
            moves[before, state] += 1
            hits[int(state == y)] += 1
        lm.factor(special.betaln(*moves.T).sum() + special.betaln(*hits))
        return moves[0, 0] / moves[0].sum(), hits[1] / hits.sum(), state

    exact = lm.exact(summed_out)
    stay, right, last = sum(exact.prob(value) * np.array(value) for value in exact.support)
    post = lm.infer(with_shares, ys, tilt, seed=1, ess=4000)
    shares = post.origin.chains[0].chains[0].kernel.sweeps.shares
    assert shares.successes > 0
    assert (shares.successes == shares.tries) == (tilt == 0)
    assert_means(post, stay=stay, right=right, last=last)


def ordered_mixture(ys):
    weights = sample(lm.Dirichlet([1.0] * 3))
    means, sd = [sample(Normal(0, 10)) for _ in range(3)], sample(lm.HalfNormal(2))
    lm.condition(means[0] < means[1] < means[2])
    for y in ys:
        observe(Normal(means[sample(lm.Categorical(weights))], sd), y)
    return means


@short_run
@pytest.mark.parametrize("summed", [False, True])
def test_chains_on_a_large_sorted_mixture_start_at_its_components(summed, monkeypatch):
    """From the prior, most would take thousands of sweeps to find all three."""
    monkeypatch.setattr(discrete_marginal, "FEWEST_LABELS", 100 if summed else math.inf)
    rng, centres = np.random.default_rng(1), [-4.0, 0.0, 4.0]
    ys = np.sort(rng.choice(centres, 900) + rng.normal(size=900))
    post = lm.infer(ordered_mixture, ys, draws=4, warmup=0, chains=3, seed=1)
    for i, centre in enumerate(centres):
        assert np.abs(post[f"value[{i}]"] - centre).max() < 0.5


@short_run
def test_a_model_that_cannot_skip_items_still_starts():
    def model(count):
        sd, last = sample(lm.HalfNormal(1)), -1
        for t in range(count):
            observe(Normal([0.0, 1.0][t - last] * sample(Bernoulli(0.5)), sd), 0.3)
            last = t
        return sd

    assert len(lm.infer(model, 300, draws=4, warmup=0, chains=1, seed=1).values) == 1


def test_the_means_of_very_many_labels_are_candidates(monkeypatch):
    def model(ys):
        means = sample(Normal(0, 10), size=2)
        for y in ys:
            observe(Normal(means[sample(lm.Categorical([1, 1]))], 1), y)

    monkeypatch.setattr(trials, "MOST_OPERATIONS", 2000)
    monkeypatch.setattr(trials, "MOST_CONTINUOUS", 20)
    found = trials.Trials(Model(model, ([0.0] * 100,)))
    assert len(found.runs) == 1
    assert found.obstacle(frozenset(found.candidates())) is None
