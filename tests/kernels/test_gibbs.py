"""Factor graphs are found from runs, and what is done with them is right even if they are wrong."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from checking import TOLERANCE, assert_means
from invariance import plant
from scipy import special, stats

import lazymc as lm
from lazymc import Bernoulli, Categorical, Normal, Uniform, condition, factor, observe, sample
from lazymc.kernels.gibbs import blocked, dependence, discrete_marginal, numbering, tables
from lazymc.kernels.gibbs.dependence import PRIOR, SEGMENT, factor_graph
from lazymc.kernels.gibbs.elimination import Elimination, Factor, elimination_of
from lazymc.kernels.gibbs.sites import log_step_chance
from lazymc.kernels.gibbs.sweep import Sweeps
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.transforms.agreement import MisreadGraph
from lazymc.transforms.loops.swept import Swept

COUNT = 16
YS = np.random.default_rng(3).normal(np.repeat([0.0, 1.5, 0.0, 1.5], 4), 1.0)
STATES = np.array(list(itertools.product((0, 1), repeat=COUNT)))


@pytest.fixture
def interpreted(monkeypatch):
    """Search in CPython, and take on graphs of any size."""
    monkeypatch.setattr(dependence.Search, "compile", lambda self: None)
    monkeypatch.setattr(numbering, "FEWEST_SITES", 1)


# --- One chain in several spellings ------------------------------------------------------------


def rows_of(stay):
    return [[stay, 1 - stay], [0.3, 0.7]]


def in_array(ys):
    moves, z = rows_of(sample(Uniform(0, 1))), np.zeros(len(ys) + 1, int)
    for t in range(len(ys)):
        z[t + 1] = sample(Categorical(moves[z[t]]))
    observe(Normal(1.5 * z[1:], 1), ys)
    return {"stay": moves[0][0], "first": z[1], "ones": z.sum()}


def in_branches(ys):
    stay, z = sample(Uniform(0, 1)), False
    for y in ys:
        z = sample(Bernoulli(0.7)) if z else sample(Bernoulli(1 - stay))
        if z:
            observe(Normal(1.5, 1), y)
            condition(y > -9)
        else:
            observe(Normal(0, 1), y)


def in_recursion(ys):
    moves = rows_of(sample(Uniform(0, 1)))

    def last_of(count):
        z = sample(Categorical(moves[last_of(count - 1) if count > 1 else 0]))
        observe(Normal(1.5 * z, 1), ys[count - 1])
        return z

    last_of(len(ys))


def in_mem(ys):
    moves = rows_of(sample(Uniform(0, 1)))
    z = lm.mem(lambda t: sample(Categorical(moves[z(t - 1) if t else 0])))
    for t in reversed(range(len(ys))):
        observe(Normal(1.5 * z(t), 1), ys[t])


def in_stream(ys):
    moves = rows_of(sample(Uniform(0, 1)))
    zs = lm.unfold(lambda z: sample(Categorical(moves[z])), 0)
    observe(Normal([1.5 * z for z in zs[1 : len(ys) + 1]], 1), list(ys))


def in_generator(ys):
    def states(moves, z=0):
        while True:
            z = sample(Categorical(moves[z]))
            yield z

    for y, z in zip(ys, states(rows_of(sample(Uniform(0, 1))))):
        factor(Normal(1.5 * z, 1).log_prob(y))


def in_one_factor(ys):
    moves, zs = rows_of(sample(Uniform(0, 1))), [0]
    for _ in ys:
        zs.append(sample(Categorical(moves[zs[-1]])))
    factor(Normal(1.5 * np.array(zs[1:]), 1).log_prob(ys))


def log_joints(stay):
    """Of the data and each of all the states."""
    before = np.column_stack([np.zeros(len(STATES), int), STATES[:, :-1]])
    log_priors = np.log(rows_of(stay))[before, STATES].sum(1)
    return log_priors + stats.norm.logpdf(YS).sum() + STATES @ (1.5 * YS - 1.125)


def summed(function, *args):
    model = Model(function, args)
    graph = factor_graph(model)
    return graph and discrete_marginal.discrete_marginal(model, function, graph)


@pytest.mark.parametrize(
    "spelling",
    [in_array, in_branches, in_recursion, in_mem, in_stream, in_generator, in_one_factor],
)
def test_each_spelling_of_a_chain_is_summed_out_in_two_runs(interpreted, spelling):
    model, run = summed(spelling, YS), Run(key=5)
    assert len(model.block.levels) == 2
    model(run)
    (stay,) = run.new.values
    assert run.new.logw == pytest.approx(special.logsumexp(log_joints(stay)), abs=1e-9)


@pytest.mark.parametrize(
    ("where", "right", "wrong"),
    [
        (discrete_marginal.DiscreteMarginal.fill, "weigh(float(", "weigh(0.9 * float("),
        (tables.TableRun.at_term, "self.beta * logw", "0.9 * logw"),
        (Elimination.log_sum, "log_add(", "max("),
    ],
)
def test_a_wrong_sum_is_not_used(interpreted, monkeypatch, where, right, wrong):
    plant(monkeypatch, where, right, wrong)
    assert summed(in_array, YS) is None


def test_an_improper_prior_leaves_the_sum_right(interpreted):
    def model(ys):
        shift = sample(lm.Flat())
        observe(Normal(sample(Bernoulli(0.5), size=len(ys)) + 1e-9 * math.tanh(shift), 1), ys)

    collapsed_model = summed(model, YS)
    collapsed_model(Run(key=1, describing=True))
    collapsed_model(run := Run(key=1))
    expected = np.log(stats.norm.pdf(YS[:, None], [0, 1]).mean(1)).sum()
    assert run.new.logw - run.new.log_reference == pytest.approx(expected)


def test_the_draw_made_with_a_proposal_serves_once_and_only_for_that_state(interpreted):
    walker = Walker(summed(in_array, YS), Rng(1), Run(recording=True))

    def described():
        work, walker.run.describing = walker.run.work, True
        walker.repeat()
        walker.run.describing = False
        assert walker.proposed.values[0] == walker.current.values[0]
        return walker.run.work - work

    walker.hold_nothing()
    assert walker.evaluate()
    walker.accept()
    stocked, afresh = described(), described()
    walker.hold_nothing()
    assert walker.evaluate()  # and it is not accepted
    assert 2 * stocked < afresh == described()


def posterior_means(extra=lambda stay: 0.0):
    stays = (np.arange(40) + 0.5) / 40
    chances = special.softmax([log_joints(stay) + extra(stay) for stay in stays])
    states = chances.sum(0) @ STATES
    return {"stay": chances.sum(1) @ stays, "first": states[0], "ones": states.sum()}


def test_the_posterior_of_a_chain_is_that_of_enumeration():
    post = lm.infer(in_array, YS, seed=1)
    assert "Summed out: 16" in str(lm.explain(in_array, YS))
    assert_means(post, **posterior_means())


# --- Finding the graph -------------------------------------------------------------------------


def lattice(side):
    spins = sample(Categorical([1, 1, 1]), size=(side, side))
    for i, j in np.ndindex(side, side - 1):
        factor(0.5 * (spins[i, j] == spins[i, j + 1]))
        factor(0.5 * (spins[j, i] == spins[j + 1, i]))


def test_the_edges_of_a_lattice_are_found(interpreted):
    graph, sites = factor_graph(Model(lattice, (6,))), np.arange(36).reshape(6, 6)
    edges = {tuple(x[i, j : j + 2]) for x in (sites, sites.T) for i, j in np.ndindex(6, 5)}
    assert graph.complete
    assert sorted(graph.scopes.values()) == sorted(edges)
    assert set(tables.colouring(graph)) == {0, 1}


def test_a_term_that_stays_when_all_sites_change_is_found(interpreted):
    def ising(count):
        spins = sample(Bernoulli(0.5), size=count)
        for i in range(1, count):
            factor(0.5 * (spins[i] == spins[i - 1]))

    assert sorted(factor_graph(Model(ising, (20,))).scopes.values()) == [
        *itertools.pairwise(range(20))
    ]


def recruitment(animals):
    """Only an animal that has never been alive is recruited, which random values seldom show."""
    for _ in range(animals):
        alive = ever = False
        for _ in range(5):
            alive = sample(Bernoulli(0.8 if alive else 0.0 if ever else 0.2))
            ever = ever or alive


def test_a_dependence_that_seldom_shows_is_found(interpreted):
    scopes = factor_graph(Model(recruitment, (8,))).scopes
    for site in range(40):
        assert scopes.get(site * SEGMENT + PRIOR, ()) == tuple(range(site - site % 5, site))


def selection(ys):
    included = sample(Bernoulli(0.5), size=len(ys))
    observe(Normal(np.cos(np.outer(ys, ys)) @ included, 1), ys)


def switches(ys):
    z = False
    for y in ys:
        z ^= sample(Bernoulli(0.2))
        observe(Normal(3.0 * z, 1), y)


def stopping(ys):
    alive = True
    for _ in range(40):
        alive = sample(Bernoulli(0.99)) if alive else False


def guarded_index(ys):
    for y in ys:
        z = sample(Categorical([1, 1, 0]))
        observe(Normal([0, 1][z], 1), y)


@pytest.mark.parametrize("model", [selection, switches, stopping, guarded_index])
def test_an_unsuited_model_is_not_even_compiled(monkeypatch, model):
    monkeypatch.setattr(dependence.Search, "compile", lambda self: pytest.fail("compiled"))
    assert factor_graph(Model(model, (YS,))) is None


# --- Elimination -------------------------------------------------------------------------------


def elimination_errors(seed):
    """In the log total, in log chances, and (in standard errors) in the marginals of draws."""
    rng, factors, size = np.random.default_rng(seed), [], 0
    sizes = rng.integers(1, 4, 7)
    for scope in [(site,) for site in range(7)] + [rng.permutation(7)[:k] for k in (2, 2, 2, 3, 3)]:
        shape = sizes[list(scope)]
        strides = tuple(int(shape[i + 1 :].prod()) for i in range(len(shape)))
        factors.append(Factor(size, tuple(map(int, scope)), strides))
        size += int(shape.prod())
    plan, states = elimination_of(factors, sizes, size, math.inf), np.array([*np.ndindex(*sizes)])
    table = np.append(rng.normal(size=size), np.zeros(plan.size - size))
    table[factors[-1].offset] = -math.inf
    logs = sum(table[x.offset + states[:, x.sites] @ x.strides] for x in factors)
    total, chances = plan.log_total(table), special.softmax(logs)
    found = np.exp([plan.log_chance(table, state) for state in states])
    draws, own = np.zeros((400, 7), int), Rng(seed)
    for draw in draws:
        assert plan.draw(table, draw, own) == pytest.approx(plan.log_chance(table, draw))
    shift = np.abs(draws.mean(0) - chances @ states) / (draws.std(0) + 0.05) * len(draws) ** 0.5
    return abs(total - special.logsumexp(logs)), np.abs(found - chances).max(), shift.max()


@pytest.mark.parametrize("seed", range(4))
def test_elimination_agrees_with_enumeration(seed):
    total, chances, draws = elimination_errors(seed)
    assert max(total, chances) < 1e-12
    assert draws < TOLERANCE


def test_a_bug_in_backward_sampling_is_caught(monkeypatch):
    plant(monkeypatch, Elimination.draw, "rng.uniform()", "rng.uniform() ** 2")
    assert elimination_errors(0)[2] > TOLERANCE


# --- Blocked updates ---------------------------------------------------------------------------


def ring():
    """With a loop in its graph, a forbidden pair, and a prior that depends on a site."""
    zs = [sample(Categorical([2, 1, 1])) for _ in range(3)] + [sample(Bernoulli(0.4))]
    x = sample(Normal(zs[0], 1))
    for i in range(4):
        factor(-0.8 * (zs[i] != zs[i - 1]))
    condition(zs[1] + zs[2] != 4)
    factor(-0.2 * (x - zs[2]) ** 2)
    return [*zs, x, x * zs[0], zs[0] == zs[1], zs[2] == zs[3]]


def lazy_means():
    """Sites with two addresses, and parameters that exist only when they are used."""
    mean, z, zs = lm.mem(lambda z: sample(Normal(z, 1))), False, []
    for y in (0.0, 1.5, 1.0):
        z = sample(Bernoulli(0.8)) if z else sample(Bernoulli(0.3))
        extra = sample(Normal(2 * z, 1)) if z or y else 0.0
        factor(-0.4 * (mean(int(z)) - y) ** 2 - 0.1 * extra**2)
        zs.append(z)
    return [*zs, mean(int(z)), zs[0] == zs[1]]


def herd():
    """Counts in a chain: one often near 0, one large, and one that bounds the next."""
    few = sample(lm.Poisson(1.5))
    many = sample(lm.Poisson(30 + 5 * few))
    left, wet = sample(lm.Binomial(many, 0.5)), sample(Bernoulli(0.4))
    factor(-0.3 * abs(few - wet) - 0.1 * abs(left - 22))
    return [few, many, left, wet, few == 0, (many - 37) ** 2, few * left]


def graph_of(monkeypatch, function):
    monkeypatch.setattr(dependence, "WIDE_FLIPS", math.inf)
    return factor_graph(Model(function, ()))


def misread(graph):
    """Each scope has lost its first site, and the last value of the first site is unknown."""
    scopes = {key: scope[1:] for key, scope in graph.scopes.items() if len(scope) > 1}
    return replace(graph, scopes=scopes, sizes=graph.sizes - (np.arange(len(graph.sizes)) == 0))


def drift(function, graph, way=0, beta=1.0, count=600):
    """By how many standard errors some sweeps shift the means of exact draws."""
    colours = tables.colouring(graph)
    blocks = [tables.narrow_block(graph, colours)] + [
        tables.block_of(graph, np.where(colours == own, 0, tables.HELD)) for own in set(colours)
    ]
    model = Swept(function, (), weights=function, sweep=blocked.BlockedGibbs(function, blocks))
    walker, shifts = Walker(model, Rng(1), Run(), beta), []

    def features():
        walker.hold_values()
        return np.array([*model.value(walker.run), walker.current.logw], float)

    while len(shifts) < count:
        walker.hold_nothing()
        if walker.evaluate() and walker.rng.uniform() < math.exp(beta * walker.proposed.logw):
            walker.accept()
            before = features()
            Sweeps(tuning=False).sweep(walker, way)
            shifts.append(features() - before)
    shifts = np.array(shifts)
    assert shifts.any(axis=1).mean() > 0.05, "the sweep barely moves"
    return np.max(np.abs(shifts.mean(axis=0)) / (shifts.std(axis=0) + 1e-9)) * count**0.5


@pytest.mark.parametrize(
    ("function", "change", "way", "beta"),
    [
        (ring, None, 0, 1.0),
        (ring, None, 1, 0.4),
        (ring, misread, 0, 1.0),
        (ring, misread, 1, 1.0),
        (lazy_means, None, 0, 1.0),
        (lazy_means, None, 0, 0.0),
        (herd, None, 0, 1.0),
        (herd, None, 1, 0.5),
    ],
)
def test_blocked_updates_are_invariant(interpreted, monkeypatch, function, change, way, beta):
    graph = graph_of(monkeypatch, function)
    assert drift(function, change(graph) if change else graph, way, beta) < TOLERANCE


@pytest.mark.parametrize("function", [ring, herd])
def test_a_right_graph_is_never_refused(interpreted, monkeypatch, function):
    refusal = "proposed if math.log(rng.uniform()) < log_ratio else None"
    plant(monkeypatch, blocked.updated, refusal, "proposed if abs(log_ratio) < 1e-9 else 1 / 0")
    assert drift(function, graph_of(monkeypatch, function), beta=0.7, count=100) < TOLERANCE


def test_a_window_that_is_not_random_is_caught(interpreted, monkeypatch):
    plant(monkeypatch, blocked.window_around, "rng.below(WINDOW)", "WINDOW // 2 - 1")
    assert drift(herd, graph_of(monkeypatch, herd), count=200) > TOLERANCE


@pytest.mark.parametrize("count", [0, 7, 8, 40, 1000])
def test_the_spacing_of_a_window_has_the_chance_that_the_tables_give_it(count):
    rng, steps = Rng(count), np.arange(1, 30)
    drawn = np.array([blocked.window_around(count, rng)[1] for _ in range(4000)])
    chances = np.log2(1 + 1 / steps) * np.exp([log_step_chance(step, count) for step in steps])
    assert chances.sum() == pytest.approx(1)
    errors = np.abs((drawn[:, None] == steps).mean(0) - chances)
    assert (errors <= TOLERANCE * np.sqrt(chances / len(drawn))).all()


def test_counts_that_are_seen_in_a_second_pass_keep_their_posterior():
    def model(ys):
        rate = sample(Uniform(0, 4))
        counts = sample(lm.Poisson(rate), size=len(ys))
        observe(Normal(counts, 0.7), ys + 1)
        return {"rate": rate, "total": counts.sum()}

    rates, counts = (np.arange(200) + 0.5) / 50, np.arange(30)
    masses = stats.poisson.pmf(counts, rates[:, None, None])
    masses = masses * stats.norm.pdf(YS[:, None] + 1, counts, 0.7)
    chances = special.softmax(np.log(masses.sum(2)).sum(1))
    post = lm.infer(model, YS, seed=1)
    assert "Blocked Gibbs" in str(post.origin.chains[0].engine.notes)
    totals = (masses @ counts / masses.sum(2)).sum(1)
    assert_means(post, rate=chances @ rates, total=chances @ totals)


def test_a_misread_graph_needs_the_metropolis_test(interpreted, monkeypatch):
    plant(monkeypatch, blocked.updated, "math.log(rng.uniform()) < log_ratio", "True")
    assert drift(ring, misread(graph_of(monkeypatch, ring))) > TOLERANCE


# --- Models that fool the search ---------------------------------------------------------------

RARE = 0.997  # no draw of the search has a greater `stay`


def fooling(ys, trick):
    moves, z = rows_of(stay := sample(Uniform(0, 1))), np.zeros(len(ys) + 1, int)
    for t in range(len(ys)):
        z[t + 1] = sample(Categorical(moves[z[t]]))
    observe(Normal(1.5 * z[1:], 1), ys)
    trick(stay > RARE, z[1:])


TRICKS = {
    "a far edge": lambda on, z: factor(2.0 * (on and z[0] == z[-1])),
    "a new term": lambda on, z: factor(-z[5]) if on else None,
    "a zero in each run of the tables": lambda on, z: condition(not on or 0 < z.sum() < len(z)),
    "a new site": lambda on, z: factor(sample(Bernoulli(0.5))) if on else None,
    "a new parameter": lambda on, z: factor(-sample(Uniform(0, 1))) if on and z[0] != z[1] else 0,
    "a prior that reads a site": lambda on, z: sample(Normal(on * z[5], 1)),
    "a wider support": lambda on, z: sample(lm.DiscreteUniform(0, 1 + on)),
    "an error in the tables alone": lambda on, z: on and 1 / (len(z) - int(z.sum())),
}


@pytest.mark.parametrize("name", TRICKS)
def test_a_misread_graph_stops_the_summed_model(interpreted, name):
    model = summed(fooling, YS, TRICKS[name])

    def propose(stay):
        for key in range(400):
            walker = Walker(model, Rng(key), Run(old=first))
            walker.hold_values()[0] = stay
            walker.evaluate()

    model(run := Run())
    first = run.new
    propose(0.5)
    with pytest.raises(MisreadGraph):
        propose(0.998)


def fooled_in_earnest(ys):
    chain = in_array(ys)
    factor(8.0 * (chain["stay"] > 0.975) * (chain["first"] == 1))
    return chain


def fooled_by_a_count(ys):
    chain = in_array(ys)
    condition(chain["ones"] > 7 or chain["first"] == 1)
    return chain


@pytest.mark.slow
def test_the_posterior_is_right_though_the_graph_was_not(monkeypatch):
    graph = lambda model: factor_graph(Model(in_array, (YS,)))  # noqa: E731
    monkeypatch.setattr("lazymc.inference.planning.transformations.factor_graph", graph)
    assert "Summed out" in str(lm.explain(fooled_in_earnest, YS))
    expected = posterior_means(lambda stay: 8.0 * (stay > 0.975) * STATES[:, 0])
    assert_means(lm.infer(fooled_in_earnest, YS, seed=1), **expected)


def test_a_term_that_reads_every_site_is_left_to_the_metropolis_test():
    allowed = (STATES.sum(1) > 7) | (STATES[:, 0] == 1)
    expected = posterior_means(lambda stay: np.where(allowed, 0.0, -np.inf))
    post = lm.infer(fooled_by_a_count, YS, seed=1)
    assert "Blocked Gibbs" in str(post.origin.chains[0].engine.notes)
    assert_means(post, **expected)
