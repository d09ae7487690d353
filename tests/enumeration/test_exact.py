"""`exact`, at top level and as a query inside a model."""

import math
import pickle
import random
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
from checking import assert_matches_reference, assert_means, position, problem
from scipy import stats

import lazymc as lm
from lazymc import Bernoulli, Binomial, Categorical, DiscreteUniform, condition, observe, sample
from lazymc.enumeration import Enumerated, stored

both_speeds = pytest.mark.parametrize("native", [True, False])


def flip(p=0.5):
    return sample(Bernoulli(p))


def agreeing():
    x = flip()
    condition(x == flip(0.4 if x else 0.7))
    return x


def test_probabilities_and_evidence():
    dist = lm.exact(agreeing)
    assert dist.support == [False, True]
    assert dist.prob(True) == pytest.approx(4 / 7)
    assert dist.prob([0, 1, 2]) == pytest.approx([3 / 7, 4 / 7, 0])
    assert dist.log_prob("other") == -math.inf
    assert dist.log_evidence == pytest.approx(math.log(0.35))
    assert repr(dist).splitlines()[1].split() == ["0.571429", "True"]
    assert pickle.loads(pickle.dumps(dist)).prob(True) == dist.prob(True)


def test_every_finite_family_is_enumerated_to_its_ends():
    def model(dist):
        return sample(dist)

    wide = lm.exact(model, Binomial(2000, 0.5))
    assert wide.support == list(range(2001))
    assert wide.log_prob(0) == pytest.approx(stats.binom(2000, 0.5).logpmf(0))
    assert lm.exact(model, Categorical([0, 1, 0, 3, 0], "abcde")).support == ["b", "d"]
    assert lm.exact(model, lm.Truncated(lm.Poisson(2), 1, 3)).prob(3) == pytest.approx(0.25)
    assert lm.exact(model, lm.Multinomial(2, [0.5, 0.5])).prob([1, 1]) == pytest.approx(0.5)
    assert lm.exact(model, Bernoulli([0.5, 0.1])).prob((1, 1)) == pytest.approx(0.05)
    assert lm.exact(model, wide).log_evidence == pytest.approx(0, abs=1e-9)


def test_tiny_weights_do_not_underflow():
    def model():
        x = flip()
        lm.factor(-5000 + x)
        return x

    assert lm.exact(model).prob(True) == pytest.approx(1 / (1 + math.exp(-1)))


@dataclass
class Count:
    heads: int


@pytest.mark.parametrize(
    "wrap",
    [
        lambda n: {"n": [n], "name": "coins"},
        lambda n: [n] * n,
        lambda n: (n, ("x", None)),
        lambda n: np.full((2, 2), n),
        lambda n: {n, 7},
        lambda n: -n,
        lambda n: 2**60 + n,
        lambda n: [Fraction(n, 3)],
        lambda n: {"span": range(n)},
        Count,
    ],
)
def test_values_are_compared_by_what_they_hold(wrap):
    dist = lm.exact(lambda: wrap(flip() + flip()))
    assert [dist.prob(wrap(n)) for n in range(4)] == pytest.approx([0.25, 0.5, 0.25, 0])


def test_from_weights():
    dist = Enumerated.from_weights([{"a": 1, "b": 2}, "x", {"b": 2, "a": 1}, "y"], [1, 1, 2, 0])
    assert dist.support == [{"a": 1, "b": 2}, "x"]
    assert dist.prob("x") == pytest.approx(0.25)
    for weights in ([1], [0, 0], [1, -1], [1, math.nan]):
        with pytest.raises(lm.ModelError, match="weight"):
            Enumerated.from_weights("ab", weights)


def test_delayed_values_inside_a_query_are_enumerated():
    def model():
        coin, coins = lm.mem(lambda name: flip()), lm.stream(flip)
        return coin("a") + coin("a") + coins[9]

    assert lm.exact(model).prob([0, 1, 2, 3]) == pytest.approx([0.25] * 4)


def record(least):
    n = sample(DiscreteUniform(0, 3))
    condition(n >= least)
    return {"n": n, "tags": ["odd" if n % 2 else "even"]}


@both_speeds
def test_a_query_is_sampled_and_observed_without_weighing_the_outer_run(native):
    def model(given):
        least = sample(DiscreteUniform(0, 3))
        observe(lm.exact(record, least), {"n": 2, "tags": ["even"]})
        observe(given, [True, False])
        return {"least": least, "n": sample(lm.exact(record, least))["n"], "x": sample(given)}

    post = lm.infer(model, lm.exact(agreeing), ess=400, seed=1, native=native)
    assert_means(post, least=16 / 13, n=1.5 + 8 / 13, x=4 / 7)


@dataclass(frozen=True)
class Tree:
    left: "Tree | None"
    right: "Tree | None"


def tree(depth):
    return Tree(tree(depth - 1), tree(depth - 1)) if depth > 0 and flip() else None


def test_queries_over_recursive_values_compile():
    def model():
        trees = lm.exact(tree, 2)
        return {"empty": sample(trees) is None, "chance": trees.prob(Tree(Tree(None, None), None))}

    post = lm.prior(model, seed=1, native=True)
    assert_means(post, empty=0.5)
    assert np.allclose(post["chance"], 1 / 8)


def test_the_pragmatic_listener():
    model, args = problem("rsa_scalar")
    assert_matches_reference("rsa_scalar", lm.infer(model, *args, seed=2, native=True))


def test_an_outer_value_stays_the_outer_runs_even_when_it_rejects_it():
    """Holding values, a smaller `limit` can reject the outer run from inside the query."""

    def model():
        limit = sample(lm.Uniform(0.1, 1))
        bias = lm.lazy(lambda: sample(lm.Uniform(0, limit)))

        def after_heads():
            if flip():
                condition(flip(bias()))
            return flip()

        return {"limit": limit, "evidence": math.exp(lm.exact(after_heads).log_evidence)}

    for native in (True, False):
        post = lm.infer(model, kernel=lm.RandomWalk(0.3), ess=400, seed=3, native=native, workers=1)
        assert_means(post, limit=0.55, evidence=0.5 + 0.275 / 2)


def meeting_place(depth):
    place = sample(Categorical([0.55, 0.45], ["pub", "cafe"]))
    if depth > 0:
        observe(lm.exact(meeting_place, depth - 1), place)
    return place


def pub_chance(depth):
    return 1 / (1 + (0.45 / 0.55) ** (depth + 1))


def test_repeated_queries_are_answered_once():
    assert lm.exact(meeting_place, 40).prob("pub") == pytest.approx(pub_chance(40))  # 2**40 runs

    def model():
        depth = sample(DiscreteUniform(0, 40))
        return {"pub": sample(lm.exact(meeting_place, depth)) == "pub"}

    post = lm.infer(model, seed=4, native=True)
    assert_means(post, pub=np.mean([pub_chance(depth) for depth in range(41)]))


def test_a_full_cache_changes_no_answer(monkeypatch):
    monkeypatch.setattr(stored, "MOST_STORED", 10)
    assert lm.exact(meeting_place, 6).prob("pub") == pytest.approx(pub_chance(6))


SETTINGS = {"p": 0.5}


def flip_as_set():
    return flip(SETTINGS["p"])


def test_a_query_that_reads_a_changed_global_is_answered_again():
    def model():
        SETTINGS["p"] = 0.9 if flip() else 0.3
        return sample(lm.exact(flip_as_set))

    assert lm.exact(model).prob(True) == pytest.approx(0.6)


def tails():
    return 0 if flip() else 1 + tails()


def heads():
    return 1 + heads() if flip() else 0


BAD = {
    "Normal.*continuous": lambda: lm.exact(lambda: sample(lm.Normal(0, 1))),
    "Poisson.*infinite": lambda: lm.exact(lambda: sample(lm.Poisson(3))),
    "Seed.*over 1,000,000": lambda: lm.exact(lambda: sample(lm.Seed())),
    "too many runs": lambda: lm.exact(lambda: [flip() for _ in range(40)]),
    "weight zero": lambda: lm.exact(lambda: condition(flip() == 2)),
    "needs a function": lambda: lm.exact(3),
    "read after it": lambda: lm.exact(lambda: lm.lazy(lambda: sample(Bernoulli(1)))).support[0](),
    "cannot tell when": lambda: lm.exact(lambda: bytearray(2)),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_queries_are_reported_at_their_line(message):
    with pytest.raises(lm.ModelError, match=f"{position(BAD[message], 'lambda')}.*{message}"):
        BAD[message]()


@pytest.mark.parametrize("model", [tails, heads])
def test_infinitely_many_runs_are_reported(model):
    with pytest.raises(lm.ModelError, match="infinitely many runs"):
        lm.exact(model)


def test_an_outer_restaurant_is_an_infinite_choice():
    with pytest.raises(lm.ModelError, match="cannot enumerate"):
        lm.prior(lambda: lm.exact(lm.crp(1.0)).prob(0), draws=1, seed=1, native=False)


def test_randomness_from_elsewhere_is_reported():
    generator = random.Random(1)
    with pytest.raises(lm.ModelError, match="different (ways|results)"):
        lm.exact(lambda: [flip() for _ in range(generator.randint(5, 9))])
