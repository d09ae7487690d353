"""Every entry point takes the same options, and makes the same checks of a model and its data."""

import functools
import itertools
import random
import weakref

import numpy as np
import pytest
from checking import position, short_run

import lazymc as lm
from lazymc import Bernoulli, Categorical, DiscreteUniform, Normal, factor, observe, sample

pytestmark = short_run
QUICK = {"seed": 1, "native": False}
SITE = {"kernel": lm.SingleSite()}
# Each gives the values that the model returned, or their mean.
ENTRIES = {
    "infer": lambda *a, **k: lm.infer(*a, draws=50, workers=1, **SITE, **QUICK, **k).values,
    "prior": lambda *a, **k: lm.prior(*a, draws=200, **QUICK, **k).values,
    "rejection": lambda *a, **k: lm.rejection(*a, draws=200, **QUICK, **k).values,
    "importance": lambda *a, **k: lm.importance(*a, draws=200, **QUICK, **k).values,
    "chain": lambda *a, **k: [
        step.value for step in itertools.islice(lm.chain(*a, **SITE, **QUICK, **k), 200)
    ],
    "exact": lambda *a, **k: lm.exact(*a, **k).support,
}
OTHERS = {
    "compare": lambda model, *a, **k: lm.compare(
        model, lm.SingleSite(), *a, lengths=10, runs=20, variance=1.0, **QUICK, **k
    ),
    "explain": lm.explain,
    "evidence": lambda *a, **k: lm.evidence(*a, workers=1, **QUICK, **k),
}
ALL = ENTRIES | OTHERS


def found(entry, *args, **named):
    return set(np.ravel(ENTRIES[entry](*args, **named)).tolist())


def failing():
    k = sample(DiscreteUniform(0, 2))
    if k == 2:
        raise ArithmeticError("no root")
    return k


@pytest.mark.parametrize("entry", ALL)
def test_reject_on(entry):
    with pytest.raises(ArithmeticError):
        ALL[entry](failing)
    if entry in ENTRIES:
        assert found(entry, failing, reject_on=ArithmeticError) == {0, 1}
    else:
        OTHERS[entry](failing, reject_on=ArithmeticError)


@pytest.mark.parametrize("native", [False, None])
def test_the_prior_counts_its_rejections(native):
    post = lm.prior(failing, draws=400, seed=1, native=native, reject_on=ArithmeticError)
    assert abs(post.rejected["ArithmeticError"] - 200) < 4.5 * 300**0.5  # negative binomial


def shifted(a, b=10, c=100, *, d=1000):
    return a + b + c + d + sample(Bernoulli(0.5))


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args, **named):
        return function(*args, **named)

    return wrapper


class Shifted:
    def __call__(self, a, b=10, c=100, *, d=1000):
        return shifted(a, b, c, d=d)


@pytest.mark.parametrize("entry", ENTRIES)
def test_data_by_keyword(entry):
    assert found(entry, shifted, 1, c=200, d=0) == {211, 212}


@pytest.mark.parametrize(
    "model",
    [shifted, passing_on(shifted), Shifted(), Shifted().__call__, functools.partial(shifted, b=10)],
)
def test_data_by_keyword_for_any_callable(model):
    assert found("exact", model, c=200, a=1) == {1211, 1212}
    assert set(lm.prior(model, 1, d=0, draws=50, seed=1, native=True).values.flat) == {111, 112}


def test_keyword_only_data_are_compiled_and_transformed():
    def model(*, ys):
        mean, spare = sample(Normal(0, 1)), sample(Normal(0, 1))
        observe(Normal(mean, 1), ys)
        return {"mean": mean, "spare": spare}

    for ys in ([3.0, 3.0], [6.0, 6.0]):
        post = lm.infer(model, ys=ys, seed=1, workers=1, native=True)
        assert abs(post.mean("mean") - sum(ys) / 3) < 4.5 * post.mcse("mean") < 0.2
    assert post.origin.chains[0].engine.model.partial


@pytest.mark.parametrize("entry", ALL)
def test_a_misspelt_keyword_is_a_type_error(entry):
    with pytest.raises(TypeError, match=r"'rejecton'.* `<lambda>`. Did you mean 'reject_on'"):
        ALL[entry](lambda **named: 1, rejecton=ValueError)


def test_keywords_that_do_not_fit():
    with pytest.raises(TypeError, match="multiple values for argument 'a'"):
        lm.infer(shifted, 1, a=2)
    with pytest.raises(TypeError, match="`draws=` is an option of `infer`, so give it by position"):
        lm.infer(lambda draws: draws, draws=3)


def polya(urn):
    for _ in range(3):
        colour = sample(Categorical(urn))
        urn[colour] += 1
    return colour


def noisy():
    noise = random.random()
    return sample(Bernoulli(0.5)) + noise


@pytest.mark.parametrize("entry", ALL)
def test_changed_data_and_iterators_are_refused(entry):
    urn = [1, 1]
    with pytest.raises(lm.ModelError, match=r"test_gate.py:\d+: the model changes its data"):
        ALL[entry](polya, urn=urn)
    assert urn == [1, 1]
    with pytest.raises(lm.ModelError, match="`urn` is or holds an iterator"):
        ALL[entry](polya, iter(urn))
    with pytest.raises(lm.ModelError, match="`d` is or holds an iterator"):
        ALL[entry](shifted, 1, d=iter(urn))


def test_exact_finds_outside_randomness():
    with pytest.raises(lm.ModelError, match=position(noisy, "random()") + ".*different results"):
        lm.exact(noisy)


def test_a_nested_query_may_not_change_its_data():
    def model():
        return sample(lm.exact(polya, [1, 1]))

    for entry in (lm.exact, lm.infer):
        with pytest.raises(lm.ModelError, match=position(model, "exact") + ".*changes its data"):
            entry(model)


def deep(depth):
    if depth == 0:
        return sample(Bernoulli(0.5))
    return sample(Bernoulli(lm.exact(deep, depth=depth - 1).prob(True)))


def test_nested_queries_take_keywords_and_reject_on():
    assert lm.exact(deep, depth=30).prob(True) == pytest.approx(0.5)  # so they are cached

    def by_keyword():
        return sample(lm.exact(shifted, 1, d=0))

    def forgiving():
        return sample(lm.exact(failing, reject_on=ArithmeticError))

    assert set(lm.prior(by_keyword, draws=50, seed=1, native=True).values.flat) == {111, 112}
    assert set(lm.prior(forgiving, draws=50, seed=1).values.flat) == {0, 1}


def test_a_bound_that_is_too_low_names_the_model():
    with pytest.raises(lm.ModelError, match=position(failing, "def ") + ".*exceeds `log_bound`"):
        lm.rejection(failing, log_bound=-5, reject_on=ArithmeticError)


# --- `factor` and pointwise log likelihoods ----------------------------------------------------


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("holder", [np.array, list, tuple, lambda x: np.array([x])])
def test_a_factor_sums_an_array(holder, native):
    def model(terms):
        factor(terms, name="y")
        return sample(Normal(0, 1))

    post = lm.importance(model, holder([-1.0, -2.5]), draws=10, seed=1, native=native)
    assert np.all(post.draws.logw == -3.5)


def censored(ys, name):
    mean = sample(Normal(0, 1))
    observe(Normal(mean, 1), ys, name="y")
    factor(np.array([-1.0, -2.0]) * mean**2, name)
    return mean


def test_a_named_factor_is_pointwise_and_an_unnamed_one_is_reported():
    pytest.importorskip("arviz")
    post = lm.infer(censored, [0.5], "y", draws=20, **SITE, **QUICK, workers=1)
    terms = post.to_arviz(log_likelihood=True).log_likelihood["y"].values
    assert np.allclose(terms[..., 2], -2 * post["value"] ** 2)
    assert np.allclose(terms.sum(axis=-1), post.draws.logw)
    post = lm.infer(censored, [0.5], None, draws=20, **SITE, **QUICK, workers=1)
    with pytest.warns(UserWarning, match=position(censored, "factor(") + ".*no name"):
        post.to_arviz(log_likelihood=True)


# --- What a posterior keeps --------------------------------------------------------------------


def test_a_posterior_keeps_only_the_globals_that_its_model_reads(collect):
    scope = {"__name__": "notebook", "lm": lm}
    exec("def helper(): return scale\ndef model(): return lambda: helper()", scope)
    alive = []
    for scale in (1, 2, 3):
        scope["scale"] = scale
        scope["post"] = scope["_"] = lm.prior(scope["model"], draws=5, **QUICK)
        alive.append(weakref.ref(scope["post"]))
    scope["scale"] = 4
    collect()
    assert [ref() is not None for ref in alive] == [False, False, True]
    assert scope["post"].values[0][0]() == 3


@pytest.mark.parametrize("base", [2**53, 2**60, -(2**62), 2**70])
def test_large_integers_stay_distinct(base):
    post = lm.prior(lambda: {"id": base + sample(DiscreteUniform(0, 2))}, draws=60, seed=1)
    assert set(post["id"].ravel().tolist()) == {base, base + 1, base + 2}


# --- `size` ------------------------------------------------------------------------------------


def test_a_size_may_be_a_list_or_an_array():
    def written():
        return sample(Normal(0, 1), size=[2, 3]) + sample(Normal(0, 1), [3])

    def given(size):
        labels = sample(Bernoulli(0.5), size=size)
        for i in range(3):
            observe(Normal(labels[i], 1), 1.5)
        return labels

    assert lm.prior(written, draws=5, seed=1, native=True)["value"].shape == (1, 5, 2, 3)
    for size in ([3], np.array([3])):
        post = lm.infer(given, size, seed=1, workers=1, ess=200)
        assert abs(post.mean("value[2]") - 1 / (1 + np.exp(-1))) < 4.5 * post.mcse("value[2]") < 0.2
    with pytest.raises(lm.ModelError, match=position(given, "size=") + ".*whole number"):
        lm.prior(given, [2.5])
