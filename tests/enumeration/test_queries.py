"""Each distinct query is solved once, and its answer has what users ask of it."""

import functools
import math
from collections import Counter
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from checking import position
from scipy import stats

import lazymc as lm
from lazymc import choose, condition, factor, flip, observe, sample

RUNS = Counter()
ACTIONS = range(5)


def expected_miss(guess, other):
    return sum(other.prob(g) * abs(guess - 0.7 * g) for g in other.support)


def counted(level):
    RUNS[level] += 1
    guess = choose(ACTIONS)
    if level > 0:
        factor(-expected_miss(guess, lm.exact(counted, level - 1)))
    return guess


def test_reading_the_support_runs_nothing_again():
    RUNS.clear()
    lm.exact(lambda: sample(lm.exact(counted, 5)))
    assert RUNS == dict.fromkeys(range(6), 5)  # noqa: SIM300


# --- One game, as different users would write it. Each would take 5**20 runs with no cache. -----

DEPTH = 20


def by_arguments(care):
    return lm.exact(player, DEPTH, care).expectation()


def player(level, care):
    guess = choose(ACTIONS)
    if level > 0:
        factor(-care * expected_miss(guess, lm.exact(player, level - 1, care)))
    return guess


def by_closures(care):
    losses = [[abs(mine - 0.7 * theirs) for theirs in ACTIONS] for mine in ACTIONS]

    def belief(level):
        return lm.exact(lambda: act(level))

    def act(level):
        guess = choose(ACTIONS)
        if level > 0:
            factor(-care * belief(level - 1).expectation(lambda x: losses[guess][x["guess"]]))
        return {"guess": guess}

    return belief(DEPTH).map(lambda x: x["guess"]).expectation()


@functools.cache
def strategy(level, care):
    def model():
        guess = choose(ACTIONS)
        if level > 0:
            factor(-care * expected_miss(guess, strategy(level - 1, care)))
        return guess

    return lm.exact(model)


def by_cache(care):
    return strategy(DEPTH, care).expectation()


@dataclass
class Player:
    cares: np.ndarray

    def act(self, level):
        guess = choose(ACTIONS)
        if level > 0:
            others = lm.exact(self.act, level=level - 1).items()
            factor(-self.cares[0] * sum(p * abs(guess - 0.7 * g[0]) for g, p in others))
        return [guess]


def by_methods(care):
    return lm.exact(Player(np.array([care])).act, level=DEPTH).expectation()[0]


def mean_guess(care):
    probs, actions = np.full(5, 0.2), np.array(ACTIONS)
    for _ in range(DEPTH):
        probs = np.exp(-care * abs(actions[:, None] - 0.7 * actions) @ probs)
        probs /= probs.sum()
    return probs @ actions


@pytest.mark.parametrize("game", [by_arguments, by_closures, by_cache, by_methods])
def test_deep_reasoning_is_quick_at_both_speeds(game):
    def model():
        care = sample(lm.Uniform(0.5, 2))
        return {"care": care, "mean": game(care)}

    for native in (False, True):
        post = lm.prior(model, draws=8, seed=1, native=native)
        assert post["mean"] == pytest.approx(np.vectorize(mean_guess)(post["care"]))


def changing():
    """Each query is asked again after a change to something that it reads."""
    p, weights, box = 0.25, [1.0, 1.0], Player(np.array([0.5]))
    means = []

    def coin():
        return flip(p) + choose([0, 10], weights) + 100 * flip(box.cares[0])

    for step in range(4):
        means.append(lm.exact(coin).expectation())
        if step == 0:
            p = 0.5
        elif step == 1:
            weights[0] = 3.0
        else:
            box.cares[0] = 0.1
    lists = lm.exact(lambda: [flip()])
    sample(lists).append(True)
    return {"means": means, "length": lists.expectation(len)}


@pytest.mark.parametrize("native", [False, True])
def test_no_answer_goes_out_of_date(native):
    value = lm.prior(changing, draws=4, seed=1, native=native).values[0, 0]
    assert value["means"] == pytest.approx([55.25, 55.5, 53, 13])
    assert value["length"] == pytest.approx(1)


class Thing:
    pass


def test_objects_that_look_alike_ask_different_queries():
    things = [Thing(), Thing()]

    def place(thing):
        return things.index(thing)

    assert lm.exact(lambda: sample(lm.exact(place, choose(things)))).prob(1) == pytest.approx(0.5)


# --- What an answer offers ---------------------------------------------------------------------


def arrivals(rate):
    count = sample(lm.Poisson(rate))
    observe(lm.Binomial(count, 0.5), 2)
    return count - 2


def summaries():
    two, other = lm.exact(lambda: flip(0.3) + flip(0.3)), lm.Binomial(2, 0.5)
    hidden = lm.exact(arrivals, 3.0, tolerance=1e-10)
    return [
        *(two.expectation(), two.expectation(lambda x: x * x), two.map(bool).prob(True), two.mode),
        *(two.items()[2][1], two.entropy(), two.kl(other), hidden.expectation()),
        float(0 < hidden.missing_mass < 1e-10),
    ]


@pytest.mark.parametrize("native", [False, True])
def test_the_methods_of_an_answer(native):
    probs = stats.binom(2, 0.3).pmf(range(3))
    spread = [stats.entropy(probs), stats.entropy(probs, [0.25, 0.5, 0.25])]
    found = lm.prior(summaries, draws=4, seed=1, native=native).values[0, 0]
    assert found == pytest.approx([0.6, 0.78, 0.51, 0, 0.09, *spread, 1.5, 1])


def tails():
    return 0 if flip(0.1) else 1 + tails()


def test_a_tolerance_leaves_out_the_least_likely_runs_and_says_how_much():
    found = lm.exact(tails, tolerance=1e-6)
    count = len(found.support)
    assert sorted(found.support) == list(range(count))
    assert found.missing_mass == pytest.approx(0.9**count) and found.missing_mass < 1e-6
    assert found.log_evidence == pytest.approx(math.log1p(-found.missing_mass), rel=1e-6)
    pair = lm.exact(lambda: sample(lm.Poisson(50)) + sample(lm.Poisson(2)), tolerance=1e-4)
    assert math.exp(pair.log_evidence) == pytest.approx(1 - pair.missing_mass, abs=1e-10)
    assert pair.prob(52) == pytest.approx(stats.poisson(52).pmf(52), abs=1e-4)
    assert pair.kl(lm.exact(flip)) == math.inf


def test_too_many_runs_within_a_tolerance_are_refused_early():
    calls = [0]

    def coins():
        calls[0] += 1
        return [flip() for _ in range(40)]

    with pytest.raises(lm.ModelError, match="too many runs"):
        lm.exact(coins, tolerance=1e-9)
    assert calls[0] < 20_000


@pytest.mark.parametrize("tolerance", [-0.1, 1, math.nan, "small", None])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises((TypeError, ValueError), match="tolerance"):
        lm.exact(tails, tolerance=tolerance)


# --- Errors ------------------------------------------------------------------------------------


def alice(topic):
    return sample(lm.exact(bob, topic))


def bob(topic):
    if topic == "each other":
        return sample(lm.exact(alice, topic))
    if topic == "impossible":
        condition(flip() > 1)
    if topic == "strings":
        return lm.exact(str).expectation()
    return [flip() for _ in range(40)]


CHAINS = {
    "each other": r"still waiting.*alice\('each other'\) -> bob\('each other'\) -> alice\(",
    "impossible": r"`bob` has weight zero.*alice\('impossible'\) -> bob\('impossible'\)\n",
    "many": r"`bob` has too many runs.*alice\('many'\) -> bob\('many'\)\n",
    "strings": r"needs numbers.*alice\('strings'\) -> bob\('strings'\)\n",
}


@pytest.mark.parametrize("topic", CHAINS)
def test_an_error_names_the_chain_of_queries(topic):
    with pytest.raises(lm.ModelError, match=f"(?s)test_queries.py.*{CHAINS[topic]}"):
        lm.infer(lambda: sample(lm.exact(alice, topic)), seed=1)


def deeper(level):
    return sample(lm.exact(deeper, level + 1))


def test_an_endless_chain_is_shown_without_its_middle():
    with pytest.raises(lm.ModelError, match=r"(?s)5,000 deep.*deeper\(3\) -> \(4,99\d more\)"):
        lm.exact(deeper, 0)


@functools.cache
def cached_draw():
    return sample(lm.exact(flip))


def test_a_cached_function_may_not_draw():
    with pytest.raises(lm.ModelError, match=f"{position(draws, 'return')}.*makes a choice"):
        lm.exact(draws)


def draws():
    return cached_draw()


SETTINGS = SimpleNamespace(p=0.5)


def by_settings():
    return lm.flip(SETTINGS.p)


def biased():
    return lm.flip(biased.p)


@pytest.mark.parametrize(("coin", "holder"), [(by_settings, SETTINGS), (biased, biased)])
def test_a_query_is_solved_again_when_an_attribute_that_it_reads_changes(coin, holder):
    def model():
        found = []
        for p in (0.2, 0.7):
            holder.p = p
            found.append(lm.exact(coin).prob(True))
        return tuple(found)

    assert lm.exact(model).mode == pytest.approx((0.2, 0.7))
