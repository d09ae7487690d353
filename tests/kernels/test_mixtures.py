"""Gibbs moves on infinite mixtures: what is found, and that the posterior stays what it is."""

import math

import numpy as np
import pytest
from checking import TOLERANCE, assert_matches_reference, assert_means, partitions, planted, problem
from invariance import plant
from reference import mixtures, spellings
from scipy import special, stats

import lazymc as lm
from lazymc import Bernoulli, Beta, Binomial, Categorical, Gamma, Normal, Poisson, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.execution.engine import Engine
from lazymc.kernels.gibbs import auxiliary, sticks, urns
from lazymc.kernels.gibbs.collapsed_crp import Partition
from lazymc.kernels.gibbs.mixture_search import find_mixture
from lazymc.kernels.gibbs.mixtures import MixtureGibbs
from lazymc.kernels.gibbs.partitions import PitmanYor
from lazymc.kernels.gibbs.sweep import Sweeps, Trial
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.language.sweeping import CLUSTERS
from lazymc.transforms.conjugacy.conjugates import BetaPrior, GammaPrior, NormalPrior

YS = [0.0, 1.0, 4.0, 2.0, 5.0]
SLOW = pytest.mark.slow


def truth(log_marginal, alpha, discount=0.0):
    """The mean number of clusters of `YS`, and the chance that the first two are together."""
    every = list(partitions(YS))
    logw = [
        sum(math.log(alpha + k * discount) for k in range(1, len(each)))
        + sum(math.log(special.poch(1 - discount, len(x) - 1)) for x in each)
        + sum(log_marginal(np.array(x)) for x in each)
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


def of_laplace(ys):
    means = stats.norm(1, 2).ppf((np.arange(2000) + 0.5) / 2000)
    return math.log(np.exp(-np.abs(ys[:, None] - means).sum(0)).mean())


# --- Moves on a partition ----------------------------------------------------------------------

STATISTICS = {
    of_normal: (NormalPrior(0.25, 0.25), [x for y in YS for x in (1.0, y)]),
    of_gamma: (GammaPrior(2.0, 1.0), [x for y in YS for x in (y, 2.0)]),
    of_beta: (BetaPrior(1.0, 2.0), [x for y in YS for x in (y, 5 - y)]),
}


def errors_off(log_marginal, move, discount):
    prior, statistics = STATISTICS[log_marginal]
    mixture, rng, seen = Partition(PitmanYor(0.7, discount), [prior], statistics), Rng(1), []
    mixture.seat([0] * len(YS))
    for _ in range(2000):
        for point in range(len(YS)):
            mixture.place(point, rng) if move == "place" else mixture.split_or_merge(rng)
        seen.append((len(set(mixture.clusters)), mixture.clusters[0] == mixture.clusters[1]))
    batches = np.reshape(seen, (50, -1, 2)).mean(axis=1)
    miss = batches.mean(axis=0) - list(truth(log_marginal, 0.7, discount).values())
    return np.max(np.abs(miss) / stats.sem(batches))


@pytest.mark.parametrize("move", ["place", "split"])
@pytest.mark.parametrize(("log_marginal", "discount"), [*zip(STATISTICS, (0.4, 0.0, 0.7))])
def test_moves_on_a_partition_keep_its_posterior(log_marginal, discount, move):
    assert errors_off(log_marginal, move, discount) < TOLERANCE


def test_a_split_that_miscounts_the_clusters_is_caught(monkeypatch):
    plant(monkeypatch, Partition.split_or_merge, " - int(not splitting)", " + 1")
    assert errors_off(of_normal, "split", 0.4) > TOLERANCE


# --- What is found -----------------------------------------------------------------------------

SPELLINGS = {
    name: (group != "spreads", *model)
    for group, models in {"clusters": spellings.GROUPS["clusters"], **mixtures.GROUPS}.items()
    for name, model in models.items()
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_is_found_to_be_a_mixture(name):
    conjugate, function, args = SPELLINGS[name]
    found = find_mixture(Model(function, args))
    assert found.suffices
    assert (found.gibbs.families is not None) == conjugate


def by_table_numbers(ys):
    seat = lm.crp(1.0)
    tables = [seat() for _ in ys]
    used = sorted(set(tables))
    means, shifts = sample(Normal(1, 1), size=len(used)), sample(Normal(0, 1), size=len(used))
    lm.factor(-0.5 * ((means + shifts)[[used.index(table) for table in tables]] - ys) ** 2)


def cluster_by_cluster(ys):
    seat = lm.crp(1.0)
    tables = np.array([seat() for _ in ys])
    for table in dict.fromkeys(tables):
        observe(Normal(sample(Normal(1, 2)), 1), ys[tables == table])


@pytest.mark.parametrize("function", [by_table_numbers, cluster_by_cluster])
def test_atoms_and_observations_may_come_in_another_order(function):
    model = Model(function, (np.array(YS * 3),))
    walker = Walker(model, Rng(1), Run())
    walker.hold_nothing()
    walker.evaluate()
    walker.accept()
    walker.model = find_mixture(model).gibbs
    for _ in range(10):
        walker.hold_values()
        assert walker.propose() == pytest.approx(0, abs=1e-9)
        walker.accept()


def relational(ys):
    seat, mean = lm.crp(1.0), lm.mem(lambda one, other: sample(Normal(0, 1)))
    tables = [seat() for _ in ys]
    for i, y in enumerate(ys):
        observe(Normal(mean(tables[i - 1], tables[i]), 1), y)


def by_parity(ys):
    seat, mean = lm.crp(1.0), lm.mem(lambda odd: sample(Normal(1, 2)))
    for y in ys:
        observe(Normal(mean(seat() % 2), 1), y)


def finite(ys):
    means = sample(Normal(0, 1), size=2)
    for y in ys:
        observe(Normal(means[sample(Categorical([1, 1]))], 1), y)


@pytest.mark.parametrize("function", [relational, by_parity, finite])
def test_other_models_are_not(function):
    assert find_mixture(Model(function, (YS * 3,))) is None


def test_a_variable_may_have_the_name_of_a_role():
    def model():
        stick, table = sample(lm.Exponential(1)), sample(Categorical([1, 1]))
        return stick, table, lm.crp(2.0, 0.25)()

    run = Run()
    returned = Model(model, ()).value(run)
    assert run.new.restaurants == [2.0, 0.25]
    assert sticks.other_choices(run.new) == [("stick", 0, returned[0]), ("table", 1, returned[1])]


# --- Invariance, from exact draws --------------------------------------------------------------


def restaurant(alpha, discount):
    return lambda: lm.crp(alpha, discount)


def unknown_process():
    return lm.crp(sample(lm.LogNormal(0, 1.5)), sample(lm.Uniform(0, 0.4)))


def by_counts():
    """Its weights are no Pitman-Yor process's."""
    counts = []

    def seat():
        table = sample(Categorical([*(count**1.5 for count in counts), 1.0]))
        counts.extend([0] * (table == len(counts)))
        counts[table] += 1
        return table

    return seat


def by_customers():
    tables = []

    def seat():
        opens = sample(Bernoulli(1.5 / (1.5 + len(tables))))
        tables.append(len(tables) if opens else tables[sample(Categorical([1] * len(tables)))])
        return tables[-1]

    return seat


def small(make, power, tilt):
    """Its weight is at most 1. The clusters are conjugate if `power` is 2."""
    scale, seat, tables = sample(lm.Uniform(0.5, 1)), make(), []
    mean = lm.mem(lambda table: sample(Normal(1, scale)))
    for y in [0.0, 2.0, 0.5, 1.5]:
        tables.append(seat())
        lm.factor(-0.3 * scale * abs(mean(tables[-1]) - y) ** power)
    lm.factor(-tilt * (len(set(tables)) == 2) - tilt * (tables[1] % 2))
    return len(set(tables)), tables[1] == tables[3], min(tables[1], 30), mean(tables[2])


def drift(make, power, tilt, beta=1.0, move=None, count=500):
    """By how many standard errors two moves shift the means of exact draws."""
    model = Model(small, (make, power, tilt))
    gibbs, sweeps = find_mixture(model).gibbs, Sweeps(tuning=False)
    assert (gibbs.families is not None) == (power == 2)
    walker = Walker(
        lambda run: (gibbs if run.sweep.way == CLUSTERS else model)(run), Rng(1), Run(), beta
    )

    def features():
        walker.hold_values()
        values, trace = np.array(model.value(walker.run), float), walker.current
        assert walker.proposed.logw == pytest.approx(trace.logw)
        joint = math.log(abs(trace.values[1]) + 1e-3) * values[0]
        return [*values, *values**2, trace.logw, np.tanh(trace.values[1]), len(trace.values), joint]

    shifts = []
    while len(shifts) < count:
        walker.hold_nothing()
        if walker.evaluate() and walker.rng.uniform() < math.exp(beta * walker.proposed.logw):
            walker.accept()
            before = features()
            for _ in range(2):
                if move is None:
                    sweeps.try_proposal(walker, CLUSTERS, Trial())
                else:
                    walker.decide(move(walker))
            shifts.append(np.subtract(features(), before))
    shifts = np.array(shifts)
    assert shifts.any(axis=1).mean() > 0.5, "it barely moves"
    return np.max(np.abs(shifts.mean(axis=0)) / (shifts.std(axis=0) + 1e-9)) * count**0.5


@pytest.mark.parametrize(
    "case",
    [
        (restaurant(1.0, 0.0), 2, 1.0),
        (restaurant(-0.2, 0.5), 1, 0.0, 0.5),
        (by_counts, 1, 1.0),
        (by_counts, 2, 0.0, 0.0),
        (by_customers, 2, 0.0),
        (unknown_process, 2, 1.0, 1.0, sticks.move_concentration),
        (restaurant(0.5, 0.3), 2, 1.0, 1.0, sticks.resample_sticks),
        (
            restaurant(8.0, 0.8),
            2,
            1.0,
            1.0,
            sticks.resample_sticks,
            200,
        ),  # most sit beyond the sticks
    ],
)
def test_a_move_keeps_the_posterior(case):
    assert drift(*case) < TOLERANCE


@planted(
    ("case", "where", "right", "wrong"),
    [
        ((by_counts, 2, 0.0, 1.0, None, 1200), MixtureGibbs.propose, " - log_before", " * 0"),
        ((by_counts, 1, 0.0), auxiliary.auxiliary_gibbs, "pool.spare", "2.0"),
        (
            (unknown_process, 2, 0.0, 1.0, sticks.move_concentration),
            PitmanYor.log_mass,
            "-log_rising(",
            "0 * log_rising(",
        ),
        ((by_customers, 2, 0.0), urns.TwoSteps.log_density, " - log_ways", " + log_ways"),
        (
            (restaurant(0.5, 0.3), 2, 0.0, 1.0, sticks.resample_sticks),
            sticks.Sticks.seating,
            " + later",
            "",
        ),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, case, where, right, wrong):
    plant(monkeypatch, where, right, wrong)
    assert drift(*case) > TOLERANCE


def test_seats_beyond_the_sticks_are_uniform_given_their_partition():
    process, rng, seats = PitmanYor(-47.0, 0.5), Rng(1), []  # what remains has an `alpha` of 1
    for _ in range(500):
        seats.append(sticks.overflow_seats([7, 7, 3, 7, 3], process, rng))
    cells = [(0, 1), (0, 0.25), (0.5, 1), (0, 0.375), (0.5, 0.6)]
    for column, (low, high) in zip(np.transpose(seats), cells):
        assert stats.kstest(column, stats.uniform(low, high - low).cdf).pvalue > 1e-4


# --- On defaults -------------------------------------------------------------------------------


def with_crp(ys, alpha, discount, base, likelihood):
    seat, atom, tables = lm.crp(alpha, discount), lm.mem(lambda table: sample(base)), []
    for y in ys:
        table = seat()
        observe(likelihood(atom(table)), y)
        tables.append(table)
    return {"count": len(set(tables)), "together": tables[0] == tables[1]}


def by_hand(ys, alpha, discount, base, likelihood):
    weights, atoms, own = [], [], []
    for _ in ys:
        table = sample(Categorical([*weights, alpha + discount * len(weights)]))
        if table == len(weights):
            weights.append(-discount)
            atoms.append(sample(base))
        weights[table] += 1
        own.append(atoms[table])
    observe(likelihood(np.array(own)), ys)
    return {"count": len(atoms), "together": own[0] == own[1]}


NORMAL = (of_normal, Normal(0.25, 1), lambda x: Normal(2 * x + 0.5, 1))
GAMMA = (of_gamma, Gamma(2, rate=1), lambda x: Poisson(2 * x))
BETA = (of_beta, Beta(1, 2), lambda x: Binomial(5, x))
LAPLACE = (of_laplace, Normal(1, 2), lambda x: lm.Laplace(x, 1))


@pytest.mark.parametrize(
    ("function", "alpha", "discount", "family"),
    [
        (with_crp, 3.0, 0.6, NORMAL),  # with several blocks, and customers beyond them
        (by_hand, 1.0, 0.3, LAPLACE),
        pytest.param(by_hand, 1.0, 0.0, GAMMA, marks=SLOW),
        pytest.param(with_crp, 1.0, 0.0, BETA, marks=SLOW),
        pytest.param(with_crp, 0.05, 0.0, LAPLACE, marks=SLOW),
    ],
)
def test_the_posterior_is_that_of_all_partitions(function, alpha, discount, family):
    post = lm.infer(function, YS, alpha, discount, *family[1:], seed=1, ess=3000)
    tried = post.origin.chains[0].chains[0].kernel.sweeps.clustering
    assert tried.successes == tried.tries > 0
    assert_means(post, **truth(family[0], alpha, discount))


def test_the_small_reference_mixture():
    model, args = problem("dp_small")
    post = lm.infer(model, *args, seed=1)
    assert_matches_reference("dp_small", post)
    assert post.origin.chains[0].chains[0].kernel.sweeping  # its sticks call for no gradients
    assert "Collapsed Gibbs and split-merge" in str(lm.explain(model, *args))


def move(walker):
    Sweeps().try_proposal(walker, CLUSTERS, Trial())


@SLOW
@pytest.mark.parametrize("name", ["clusters_crp", "spreads_by_hand", "rates_urn"])
def test_compiled_moves_match_cpython(name):
    def trace(native):
        engine = Engine(Model(*SPELLINGS[name][1:]), True, transforms=True)
        walker = (engine if native else Engine(engine.model, False)).walker(1)
        walker.hold_nothing()
        walker.evaluate()
        walker.accept()
        for _ in range(5):
            engine.run(move, walker, 1) if native else move(walker)
        assert not any(stepper.abandoned for stepper in engine.steppers.values())
        assert walker.changes == 6
        return walker.current.values

    fast, slow = (on_deep_stack(lambda native=native: trace(native)) for native in (True, False))
    assert fast == pytest.approx(slow)


def test_a_weight_that_reads_a_table_number_is_right():
    """The cluster proposal is often refused here, and no later move may depend on that."""
    ys = [0.1, -0.3, 0.4, 1.0, -0.8]

    def model():
        seat, mean = lm.crp(2.0), lm.mem(lambda table: sample(Normal(0, 1)))
        tables = [seat() for _ in ys]
        for table, y in zip(tables, ys):
            observe(Normal(mean(table), 1), y)
        lm.factor(math.log(6) if tables[0] == 0 else 0.0)
        return tables[0] == 0

    masses = np.zeros(2)
    for each in partitions(ys):
        chance = next(len(x) for x in each if ys[0] in x) / 7
        densities = (stats.multivariate_normal(cov=1 + np.eye(len(x))).pdf(x) for x in each)
        weight = math.prod(2 * math.gamma(len(x)) * p for x, p in zip(each, densities))
        masses += weight * np.array([1 - chance, 6 * chance])
    assert_means(lm.infer(model, seed=3, workers=1, ess=60_000), value=masses[1] / masses.sum())
