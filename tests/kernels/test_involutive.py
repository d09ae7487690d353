"""A user's reversible-jump move leaves the posterior as it is, or is refused in clear words."""

import itertools
import math

import numpy as np
import pytest
from checking import TOLERANCE, assert_means, position, short_run
from invariance import drift, plant

import lazymc as lm
from lazymc import Bernoulli, Beta, DiscreteUniform, Exponential, Gamma, Involution, Normal, sample
from lazymc.kernels.jacobian import log_jacobian


def lumps():
    k = sample(DiscreteUniform(1, 3))
    mass = sample(Gamma(2, rate=1), size=k)
    for _ in range(k):
        sample(Normal(0, 1), name="spin")  # which no move mentions
    lm.factor(-0.2 * mass.sum())
    return {"k": k, "first": mass[0], "total": mass.sum()}


def pick(current):
    k = int(current["k"])
    split = sample(Bernoulli(1.0 if k == 1 else 0.4))
    sample(DiscreteUniform(0, k - 1 if split else k - 2), name="j")
    if split:
        sample(Beta(2, 3), name="share")


def split_or_merge(current, drawn):
    mass, j = list(current.all("mass")), int(drawn["j"])
    if drawn["split"]:
        mass[j : j + 1] = [drawn["share"] * mass[j], (1 - drawn["share"]) * mass[j]]
        return {"k": len(mass), "mass": mass}, {"split": False}
    share = mass[j] / (mass[j] + mass[j + 1])
    mass[j : j + 2] = [mass[j] + mass[j + 1]]
    return {"k": len(mass), "mass": np.array(mass)}, {"split": True, "share": share}


def groups():
    mean = lm.mem(lambda key: sample(Normal(0, 1), name=f"mean {key}"))
    apart = sample(Bernoulli(0.5))
    right, left = mean(int(apart)), mean(0)
    lm.factor(-0.5 * (left + 0.5) ** 2 - 0.5 * (right - 1) ** 2)
    return {"apart": apart, "left": left, "right": right}


def spread(current):
    if not current["apart"]:
        sample(Normal(0, 0.7), name="u")


def part_or_join(current, drawn):
    left = current["mean 0"]
    if current["apart"]:
        right = current["mean 1"]
        return {"apart": False, "mean 0": (left + right) / 2}, {"u": (right - left) / 2}
    return {"apart": True, "mean 0": left - drawn["u"], "mean 1": left + drawn["u"]}, {}


def one_and_a_step(current):
    sample(DiscreteUniform(0, int(current["k"]) - 1), name="j")
    sample(Normal(0.2, 0.6), name="u")


def stretch_one(current, drawn):
    j = int(drawn["j"])
    return {("mass", j): current.all("mass")[j] * math.exp(drawn["u"])}, {"u": -drawn["u"]}


def only_undone_when_small(current, drawn):
    j, u = int(drawn["j"]), drawn["u"]
    return {("mass", j): current.all("mass")[j] * math.exp(min(u, 0.5))}, {"u": -u}


@pytest.mark.parametrize(
    "model, kernel",
    [
        (lumps, Involution(pick, split_or_merge, check=True)),
        (groups, Involution(spread, part_or_join, check=True)),
        (lumps, Involution(one_and_a_step, stretch_one, check=True)),
        (lumps, Involution(one_and_a_step, only_undone_when_small)),
    ],
    ids=["split", "mem", "one element", "not always undone"],
)
def test_exact_draws_stay_exact(model, kernel):
    assert drift(model, kernel, steps=3, count=700) < TOLERANCE


def test_a_forgotten_jacobian_is_caught(monkeypatch):
    plant(monkeypatch, Involution.step, " + self.log_jacobian(start, end, run)", "")
    assert drift(lumps, Involution(pick, split_or_merge), steps=3, count=700) > TOLERANCE


def test_forgotten_auxiliary_densities_are_caught(monkeypatch):
    plant(monkeypatch, Involution.step, "sum(back.new.log_priors) - sum(there.new.log_priors)", "0")
    assert drift(lumps, Involution(one_and_a_step, stretch_one), steps=3, count=700) > TOLERANCE


def test_it_compiles_and_is_saved(tmp_path):
    kernel = lm.Cycle(Involution(pick, split_or_merge), Involution(one_and_a_step, stretch_one))
    post = lm.infer(lumps, kernel=kernel, seed=1, native=True, ess=3000, workers=1)
    odds = 1.2 ** (-2.0 * np.arange(1, 4))
    assert_means(post, k=odds @ [1, 2, 3] / odds.sum(), first=2 / 1.2)
    post.save(tmp_path / "post")
    longer = lm.load(tmp_path / "post", lumps).extend(draws=10)
    assert longer.draws.acceptance[0].move == "Involution(pick, split_or_merge)"


def test_both_speeds_take_the_same_steps():
    def steps(native):
        chain = lm.chain(groups, kernel=Involution(spread, part_or_join), seed=2, native=native)
        return [step.value["right"] for step in itertools.islice(chain, 100)]

    assert steps(True) == pytest.approx(steps(False))


@pytest.mark.parametrize("origin, width", [(0.0, 1.0), (1.7e9, 30.0), (0.0, 1e-12), (1e3, 1e-3)])
def test_the_jacobian_is_found_on_any_scale(origin, width):
    def function(x):
        return np.array([origin + width * math.log((x[0] - origin) / width) + x[1], x[1] ** 3])

    inputs = np.array([origin + 0.5 * width, 0.1 * width])
    found = log_jacobian(function, inputs, function(inputs))
    assert found == pytest.approx(math.log(2 * 3 * inputs[1] ** 2), abs=1e-4)


def test_equal_inputs_are_not_mistaken_for_each_other():
    def function(x):
        return np.array([x[0], 3 * x[1], x[2]])

    inputs = np.array([0.5, 0.5, 2.0])  # as `init` may give
    assert log_jacobian(function, inputs, function(inputs)) == pytest.approx(math.log(3))


def test_the_jacobian_of_a_split_is_that_of_richardson_and_green():
    def split(x):
        w, mean, variance, u1, u2, u3 = x
        w1, w2, sd = w * u1, w * (1 - u1), math.sqrt(variance)
        means = [mean - u2 * sd * math.sqrt(w2 / w1), mean + u2 * sd * math.sqrt(w1 / w2)]
        left = (1 - u2**2) * variance * w
        return np.array([w1, w2, *means, u3 * left / w1, (1 - u3) * left / w2])

    inputs = w, _, variance, _, u2, u3 = np.array([0.4, -3.0, 2.5, 0.3, 0.6, 0.8])
    outputs = _, _, m1, m2, v1, v2 = split(inputs)
    known = w * (m2 - m1) * v1 * v2 / (u2 * (1 - u2**2) * u3 * (1 - u3) * variance)
    assert log_jacobian(split, inputs, outputs) == pytest.approx(math.log(known))


def wait():
    n = sample(DiscreteUniform(1, 3))
    x = sample(Exponential(1))
    return {"n": n, "x": x}


def noise(current):
    sample(Normal(0, 0.1), name="u")


def noise_for_one(current):
    if current["n"] == 1:
        sample(Normal(0, 0.1), name="u")


MISTAKES = {
    "'x' was .* and comes back": lambda now, drawn: ({"x": now["x"] + drawn["u"]}, {}),
    "'u' was .* and comes back": lambda now, drawn: ({}, {"u": 2 * drawn["u"]}),
    "does not write the same": lambda now, drawn: ({"n": 3} if now["n"] < 3 else {}, {}),
    "the model has 0 choices named 'y'": lambda now, drawn: ({"y": 1.0}, {}),
    r"\('x', 1\), but .* has 1 choices": lambda now, drawn: ({"x": [1.0, 2.0]}, {}),
    "function has 0 choices named 'v'": lambda now, drawn: ({}, {"v": 1.0}),
    "'n' is discrete, but .* 1.5": lambda now, drawn: ({"n": 1.5}, {}),
    "gave NaN": lambda now, drawn: ({"x": math.nan}, {}),
    "gave 'a' for 'x'": lambda now, drawn: ({"x": "a"}, {}),
    "two values": lambda now, drawn: ({"x": 1.0, ("x", 0): 1.0}, {}),
    "the key": lambda now, drawn: ({("x", -1): 1.0}, {}),
    "two dicts": lambda now, drawn: {"x": 1.0},
    "in place of a dict": lambda now, drawn: ({}, None),
    "may not `sample`": lambda now, drawn: ({"x": sample(Exponential(1))}, {}),
}


def refusal(auxiliary, transform, words, n=1, native=False):
    kernel = Involution(auxiliary, transform, check=True)
    with pytest.raises(lm.ModelError, match=f"(?s){position(transform, '')}.*{words}"):
        lm.infer(wait, kernel=kernel, init={"n": n}, draws=20, seed=1, native=native, workers=1)


@short_run
@pytest.mark.parametrize("words", MISTAKES)
def test_mistakes_name_their_line(words):
    refusal(noise, MISTAKES[words], words)


def test_compiled_code_reports_a_mistake_too():
    refusal(noise, *reversed(next(iter(MISTAKES.items()))), native=True)


def test_dimensions_must_match():
    def lose(now, drawn):
        return {"n": 3 - now["n"]}, {} if now["n"] == 1 else {"u": 0.05}

    def forget(now, drawn):
        return {"n": 3 - now["n"]}, {}

    refusal(noise_for_one, lose, "turns 0 continuous values into 1", n=2)
    refusal(noise_for_one, forget, "the move back draws 'u'", n=2)


@pytest.mark.parametrize("arguments", [(3, stretch_one), (pick, pick), (pick, stretch_one, "yes")])
def test_senseless_arguments_are_refused(arguments):
    with pytest.raises(ValueError, match=r"Involution: .* must be"):
        Involution(*arguments)
