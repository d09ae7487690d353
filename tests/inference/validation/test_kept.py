"""A random choice that outlives its run is an error. Anything else may be kept."""

import collections
import contextvars
import functools
import itertools
import math
import types

import numpy as np
import pytest
from checking import assert_means, position, short_run

import lazymc as lm
from lazymc import Bernoulli, DiscreteUniform, Normal, observe, sample

pytestmark = short_run


def draw():
    return sample(Normal(0, 1))


def coin():
    return sample(Bernoulli(0.5))


# Each makes a function that keeps what `draw` first gives.


def by_cache(draw):
    return functools.cache(lambda: draw())


def by_lru_cache(draw):
    @functools.lru_cache(maxsize=8)
    def skill(player):
        return draw()

    return lambda: skill("a")


def by_dict(draw):
    skills = {}

    def skill():
        if "a" not in skills:
            skills["a"] = math.exp(draw())
        return skills["a"]

    return skill


def by_setdefault(draw):
    skills = {"calls": 0}

    def skill():
        skills["calls"] += 1
        return skills.setdefault("a", 2 * draw())

    return skill


def by_defaultdict(draw):
    skills = collections.defaultdict(draw)
    return lambda: skills["a"]


def by_list(draw):
    items = []

    def item():
        while len(items) < 2:
            items.append(draw())
        return items[0]

    return item


def by_array(draw):
    slots = np.full(3, np.nan)

    def slot():
        if np.isnan(slots[1]):
            slots[1] = draw()
        return slots[1]

    return slot


def by_large_array(draw):
    slots = np.full(5000, np.nan)

    def slot():
        if np.isnan(slots[7]):
            slots[7] = draw()
        return slots[7]

    return slot


def by_large_dict(draw):
    slots = dict.fromkeys(range(5000))

    def slot():
        if slots[7] is None:
            slots[7] = draw()
        return slots[7]

    return slot


def by_operator(draw):
    def item(items=[]):  # noqa: B006
        if not items:
            items += [draw()]
        return items[0]

    return item


def by_function_attribute(draw):
    def skill():
        if not hasattr(skill, "known"):
            skill.known = draw()
        return skill.known

    return skill


def by_default_argument(draw):
    def skill(memo={}):  # noqa: B006
        if not memo:
            memo[0] = draw()
        return memo[0]

    return skill


def by_closure(draw):
    value = None

    def skill():
        nonlocal value
        new = draw()
        value = new if value is None else value
        return value

    return skill


def by_global(draw):
    def skill():
        global KEPT
        if KEPT is None:
            KEPT = draw()
        return KEPT

    return skill


KEPT = None


def by_class_attribute(draw):
    class Player:
        known = None

        def skill(self):
            if Player.known is None:
                Player.known = draw()
            return Player.known

    return lambda: Player().skill()


def by_cached_property(draw):
    class Player:
        @functools.cached_property
        def skill(self):
            return draw()

    players = [Player()]
    return lambda: players[0].skill


def by_module(draw):
    module = types.ModuleType("__main__")
    module.skill = by_cache(draw)
    return lambda: module.skill()


def by_kept_mem(draw):
    state = types.SimpleNamespace(skill=None)

    def skill():
        if state.skill is None:
            state.skill = lm.mem(lambda player: draw())
        return state.skill("a")

    return skill


KEEPERS = [value for name, value in list(globals().items()) if name.startswith("by_")]
REFUSAL = (
    r"(?s)test_kept\.py:\d+: .*"
    r"(from one run to the next.*Fix: .*lm\.mem|`mem`.* made by an earlier run.*Fix)"
)


def always(skill):
    def model():
        value = skill()
        observe(Normal(value, 1), 1.0)
        return value

    return model


def seldom(skill):
    def model():
        x = sample(Normal(0, 1))
        return skill() if x > 3 else 0.0

    return model


@pytest.mark.parametrize("choice", [draw, coin])
@pytest.mark.parametrize("keeper", KEEPERS)
def test_a_kept_choice_is_refused_every_time(keeper, choice):
    model = always(keeper(choice))
    for _ in range(2):
        with pytest.raises(lm.ModelError, match=REFUSAL):
            lm.infer(model, seed=1)


@pytest.mark.parametrize("keeper", [x for x in KEEPERS if "large" not in x.__name__])
def test_in_a_rare_branch(keeper):
    with pytest.raises(lm.ModelError, match=REFUSAL):
        lm.prior(seldom(keeper(draw)), draws=10_000, seed=1)


@pytest.mark.parametrize("keeper", [by_cache, by_setdefault])
def test_in_a_rare_branch_of_a_chain(keeper):
    with pytest.raises(lm.ModelError, match=REFUSAL):
        lm.infer(seldom(keeper(draw)), draws=5000, seed=1, workers=1)


ENTRIES = {
    "prior": lm.prior,
    "rejection": lm.rejection,
    "importance": lm.importance,
    "evidence": lm.evidence,
    "explain": lm.explain,
    "exact": lm.exact,
    "chain": lambda model: list(itertools.islice(lm.chain(model), 20)),
    "compare": lambda model: lm.compare(model, lm.SingleSite(), runs=10, variance=1.0),
}


@pytest.mark.parametrize("keeper", [by_cache, by_setdefault])
@pytest.mark.parametrize("entry", ENTRIES)
def test_in_every_entry_point(entry, keeper):
    with pytest.raises(lm.ModelError, match=REFUSAL):
        ENTRIES[entry](always(keeper(coin)))


def test_the_message_names_the_line_and_the_place():
    with pytest.raises(lm.ModelError, match=position(draw, "sample") + ".*kept in `skills`"):
        lm.infer(always(by_dict(draw)))
    with pytest.raises(lm.ModelError, match=position(by_closure, "value = new") + ".*`value`"):
        lm.infer(always(by_closure(draw)))


@pytest.mark.parametrize("keeper", [by_setdefault, by_closure, by_cache])
def test_one_that_comes_after_an_observation_and_shows_only_in_the_weight(keeper):
    skill = keeper(draw)

    def model():
        x = draw()
        observe(Normal(x, 1), 0.0)
        observe(Normal(x + skill(), 1), 1.0)
        return x

    with pytest.raises(lm.ModelError, match=REFUSAL):
        lm.infer(model, seed=1)


def test_neither_a_model_nor_its_observations_may_be_cached():
    with pytest.raises(lm.ModelError, match=REFUSAL):
        lm.infer(functools.cache(draw), seed=1)

    @functools.cache
    def weigh(k):
        observe(Normal(k, 1), 2.0)

    with pytest.raises(lm.ModelError, match=REFUSAL):
        lm.infer(lambda: weigh(coin()), seed=1)


def test_an_object_among_the_data_may_not_keep_one():
    class Team:
        strength = None

    def model(teams):
        if teams["a"].strength is None:
            teams["a"].strength = draw()
        return teams["a"].strength

    with pytest.raises(lm.ModelError, match=r"kept in `teams\['a'\].strength`"):
        lm.infer(model, {"a": Team()})


def test_a_global_urn_may_not_be_filled_from_run_to_run():
    urn = [1, 1]

    def model():
        colour = sample(lm.Categorical(urn))
        urn[colour] += 1
        return colour

    with pytest.raises(lm.ModelError, match=position(model, "+= 1")):
        lm.prior(model)
    assert urn == [1, 1]


@pytest.mark.parametrize("make", [lm.mem, lm.lazy, lm.stream])
def test_a_delayed_value_cannot_be_made_outside_a_model(make):
    with pytest.raises(lm.ModelError, match=r"(?s)test_kept\.py:\d+: .*inside a model.*Fix"):
        make(draw)


def test_fixed_values_counters_logs_and_scratch_space_may_be_kept():
    worked_out, table, log, scratch, calls = [], {}, [], {}, collections.Counter()

    @functools.cache
    def offset(k):
        worked_out.append(k)
        return 0.0 * k

    def model():
        calls["runs"] += 1
        scratch.clear()
        scratch.setdefault("x", draw())
        k = sample(DiscreteUniform(0, 3))
        if k not in table:
            table[k] = offset(k)
        log.append(scratch["x"])
        observe(Normal(scratch["x"] + table[k], 1), 2.0)
        return {"x": scratch["x"]}

    assert_means(lm.infer(model, seed=1, workers=1, ess=400, native=False), x=1.0)
    assert sorted(worked_out) == sorted(table) == [0, 1, 2, 3]
    assert 0.9 * calls["runs"] < len(log) <= calls["runs"]


def test_a_cache_that_each_run_empties_and_one_of_queries_may_be_kept():
    skill = functools.cache(lambda player: draw())
    query = functools.cache(lambda: lm.exact(coin))

    def model():
        skill.cache_clear()
        observe(Normal(skill("a"), 1), 2.0)
        return {"x": skill("a"), "coin": sample(query())}

    assert_means(lm.infer(model, seed=1, workers=1, ess=400, native=False), x=1.0, coin=0.5)


SETTING, COUNTS = {"mean": 0.0}, {}


def counting_with_a_setting():
    COUNTS["runs"] = COUNTS.get("runs", 0) + 1
    x = sample(Normal(SETTING["mean"], 1))
    return {"x": x, "f": lambda: x}


def test_a_change_by_the_user_between_calls_is_neither_undone_nor_blamed_on_a_run(monkeypatch):
    def work():
        lm.prior(counting_with_a_setting, draws=9, seed=1).best["f"]()  # a run in this thread
        for mean in (50.0, 100.0, 150.0):
            monkeypatch.setitem(SETTING, "mean", mean)
            assert abs(lm.prior(counting_with_a_setting, draws=99, seed=1).mean("x") - mean) < 1
            assert SETTING["mean"] == mean

    contextvars.Context().run(work)
