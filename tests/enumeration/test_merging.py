"""Enumeration that merges the paths which have reached the same state."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from checking import assert_means
from scipy import stats

import lazymc as lm
from lazymc import Bernoulli, Categorical, choose, condition, flip, observe, sample
from lazymc.enumeration.flow import Unmergeable
from lazymc.enumeration.merging import merged
from lazymc.language.model import Model


def by_loop(n):
    total = 0
    for _ in range(n):
        heads = flip(0.3)
        if heads:
            total += 1
    return total


def by_while(n):
    counts = {"heads": 0, "all": 0}
    while counts["all"] < n:
        counts["heads"] += flip(0.3)
        counts["all"] += 1
    return counts["heads"]


def by_list(n):
    coins = [flip(0.3) for _ in range(n)]
    return sum(coins)


def by_recursion(n):
    return 0 if n == 0 else flip(0.3) + by_recursion(n - 1)


def by_inner_function(n):
    def more(total, left):
        return more(total + flip(0.3), left - 1) if left else total

    return more(0, n)


SUMS = [
    *(by_loop, by_while, by_list, by_recursion, by_inner_function),
    lambda n: sum(flip(0.3) for _ in range(n)),
    lambda n: sample(Bernoulli(0.3), size=n).sum(),
    lambda n: by_loop(n // 2) + by_list(n // 2),
]


@pytest.mark.parametrize("model", SUMS)
def test_forty_coins_are_summed_however_that_is_written(model):
    heads = np.arange(41)
    assert lm.exact(model, 40).log_prob(heads) == pytest.approx(stats.binom(40, 0.3).logpmf(heads))


MOVES = np.array([[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.3, 0.3, 0.4]])


def hidden_chain(ys):
    state = 0
    for y in ys:
        row = MOVES[state]
        state = sample(Categorical(row))
        observe(lm.Normal(state, 1), y)
    return state


def test_a_chain_of_200_steps_agrees_with_the_forward_algorithm():
    ys, forward = np.random.default_rng(1).normal(1, 1, 200), np.eye(3)[0]
    for y in ys:
        forward = forward @ MOVES * stats.norm(range(3)).pdf(y)
    found = lm.exact(hidden_chain, ys)
    assert found.log_evidence == pytest.approx(math.log(forward.sum()))
    assert found.prob([0, 1, 2]) == pytest.approx(forward / forward.sum())


def test_a_walk_with_no_end_is_merged_to_a_tolerance():
    def ruin():
        money = 3
        while 0 < money < 10:
            money += choose([-1, 1])
        return money

    found = lm.exact(ruin, tolerance=1e-9)
    assert 0 < found.missing_mass < 1e-9
    assert found.prob(10) == pytest.approx(0.3, abs=1e-8)


@dataclass
class Walker:
    place: int


def jumps():
    total = 0
    for i in range(3):
        for j in range(choose([1, 2])):
            if flip(0.2):
                break
            if flip(0.3):
                continue
            total += i + j
        else:
            total += 10
        if total > 12:
            return "many"
    return total


def aliases():
    one = [0]
    other = one if flip() else [0]
    for _ in range(3):
        one[0] += flip()
    return other[0]


def kinds():
    x = choose([1, 1.0, True, (1,), [1]])
    flip()
    return str(x)


def helpers():
    def advance(walker):
        walker.place += flip(p)
        condition(walker.place < 3)

    walker, p = Walker(0), 0.5
    for _ in range(4):
        advance(walker)
        p = p / 2 if weighed(walker.place) else p
    return walker


def weighed(place):
    lm.factor(-place)
    return flip(0.2)


def matches():
    x = 5
    match choose([(0, 1), (1, 2), "a", None]):
        case (0, y):
            return y
        case (x, _) if flip():
            x += sum(x * flip() for x in range(x + 2) if flip())
        case None:
            pass
    return x


def by_numpy():
    pairs = [np.array([flip(), 2]) for _ in range(3)]
    return np.sum(pairs)


def own_list():
    queue = [1]
    for item in queue:
        if item < 3 and flip():
            queue.append(item + 1)
    return len(queue)


def lazily():
    coin = lm.mem(lambda i: flip())
    return sum(coin(i % 2) for i in range(4))


def late_closure():
    x = flip()
    get = lambda: x  # noqa: E731
    x = x + flip()
    return get()


@pytest.mark.parametrize("model", [jumps, aliases, kinds, helpers, matches, late_closure, by_numpy])
def test_merging_changes_no_answer(model):
    plain, found = lm.exact(model), merged(Model(model, ()), 0.0, 0)
    assert found.log_evidence == pytest.approx(plain.log_evidence)
    assert [found.prob(x) for x in plain.support] == pytest.approx([p for _, p in plain.items()])


@pytest.mark.parametrize("model", [own_list, lazily])
def test_a_state_that_its_variables_do_not_show_is_not_merged(model):
    with pytest.raises(Unmergeable):
        merged(Model(model, ()), 0.0, 0)


def test_a_merged_answer_serves_compiled_code():
    def model():
        return {"heads": sample(lm.exact(by_loop, 40)), "x": sample(lm.Normal(0, 1))}

    assert_means(lm.infer(model, seed=1, workers=1, native=True), heads=12, x=0)


def test_each_path_has_its_own_array_when_none_is_in_reach():
    def heads(n, unused=None):  # a script always has one, in `__package__`
        counts = np.zeros(2)
        for _ in range(n):
            counts[int(flip(0.3))] += 1
        return float(counts[1])

    assert lm.exact(heads, 20).expectation() == pytest.approx(6.0)


def test_a_lambda_in_a_sum_may_reuse_the_name_of_its_variable():
    def total(costs):
        return sum(flip(0.3) * min(range(3), key=lambda i: costs[i]) for i in range(4))

    assert merged(Model(total, ((3, 1, 2),)), 0.0, 0).expectation() == pytest.approx(1.2)


def popped():
    heads, items = sum(lm.flip() for _ in range(30)), [1, 2, 3]
    return 0 * heads + items.pop(lm.choose([0, 1])) * 100 + sum(x for x in items)


def test_a_sum_comes_after_the_calls_before_it():
    assert dict(lm.exact(popped).items()) == pytest.approx({105: 0.5, 204: 0.5})
