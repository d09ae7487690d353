"""Conjugate choices that are redrawn after a sweep."""

import math

import numpy as np
import pytest
from checking import (
    TOLERANCE,
    assert_means,
    short_run,
)
from scipy import special

import lazymc as lm
from lazymc import Bernoulli, Beta, Gamma, Normal, Poisson, observe, sample
from lazymc.kernels.gibbs.dirichlet import Shares
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.transforms.conjugacy import trials

YS = [0.0, 1.0, 4.0, 2.0, 5.0]


def swept_means(monkeypatch, function, *args):
    """The posterior on defaults, where integrating out would not pay."""
    monkeypatch.setattr(
        "lazymc.transforms.conjugacy.trials.Trials.pays", lambda self, labels: False
    )
    return lm.infer(function, *args, seed=1, ess=3000)


@pytest.mark.slow
def test_a_model_that_only_looks_like_a_mixture_keeps_its_posterior(monkeypatch):
    def model(ys):
        next_table, atom, tables = lm.crp(1.0), lm.mem(lambda odd: sample(Normal(1, 2))), []
        for y in ys:
            table = next_table()
            observe(Normal(atom(table % 2), 1), y)
            tables.append(table)
        return {"together": tables[0] == tables[1], "first": tables[0], "atom": atom(0)}

    post = swept_means(monkeypatch, model, YS)
    plain = lm.infer(model, YS, seed=1, ess=3000, transform=False)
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
    post = swept_means(monkeypatch, switching, YS)
    kernel = post.origin.chains[0].chains[0].kernel
    assert kernel.sweeping
    assert_means(post, first=first, last=last, rate=rate)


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


def test_shares_are_counted_through_constants_and_arrays():
    def model():
        shares, chance = sample(lm.Dirichlet([0.02, 1, 2])), sample(Beta(1, 1))
        lm.condition(chance > 0.01)
        observe(lm.Categorical(shares), np.array([1, 1, 2]))
        observe(Bernoulli(0.9 * chance), True)
        lm.factor(math.log(1 - chance) - 3)
        return sample(lm.Categorical(shares))

    shares, run = Shares(model, ()), Run(key=1)
    Model(model, ()).value(run)
    run = Run(old=run.new, held=run.new.values[:], by_value=[True] * 5)
    expected = np.array([0, 2, 1]) + (np.arange(3) == run.held[-1])
    assert shares.counts(run, shares.vectors(run, run.aside)) == [list(expected), [1, 1]]


def ordered_mixture(ys):
    weights = sample(lm.Dirichlet([1.0] * 3))
    means, sd = [sample(Normal(0, 10)) for _ in range(3)], sample(lm.HalfNormal(2))
    lm.condition(means[0] < means[1] < means[2])
    for y in ys:
        observe(Normal(means[sample(lm.Categorical(weights))], sd), y)
    return means


@short_run
def test_chains_on_a_large_sorted_mixture_start_at_its_components():
    """From the prior, most would stay at a local optimum that lacks one."""
    rng, centres = np.random.default_rng(1), [-4.0, 0.0, 4.0]
    ys = np.sort(rng.choice(centres, 900) + rng.normal(size=900))
    post = lm.infer(ordered_mixture, ys, draws=4, warmup=0, chains=3, seed=1)
    for i, centre in enumerate(centres):
        assert np.abs(post[f"value[{i}]"] - centre).max() < 0.5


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
