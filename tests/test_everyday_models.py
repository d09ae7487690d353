"""Models in the styles of new users: each compiles, and does what CPython does."""

import functools
import math
import re
from dataclasses import dataclass, field
from enum import Enum

import numpy as np
import pandas as pd
import pytest
from checking import position, short_run
from scipy.integrate import solve_ivp
from scipy.special import expit, log_ndtr

import lazymc as lm
from lazymc import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    DiscreteUniform,
    Distribution,
    Gamma,
    HalfCauchy,
    HalfNormal,
    LogNormal,
    Normal,
    Poisson,
    Seed,
    Uniform,
    condition,
    exact,
    factor,
    mem,
    observe,
    sample,
)
from lazymc.compiler import stack
from lazymc.language import source_pass


def flip(p=0.5):
    return sample(Bernoulli(p))


def uniform_draw(items):
    return items[sample(DiscreteUniform(0, len(items) - 1))]


def tug_of_war(matches):
    strength = mem(lambda person: abs(sample(Normal(1, 1))))

    def pulling(team):
        return sum(strength(p) / 2 if flip(1 / 3) else strength(p) for p in team)

    def winner(a, b):
        return a if pulling(a) > pulling(b) else b

    for won, lost in matches:
        condition(winner(won, lost) == won)
    return {name: strength(name) for name in ("alice", "bob", "sue")}


DISEASES = {"cold": 0.2, "flu": 0.1, "tb": 0.01}
CAUSES = {
    "cough": {"cold": 0.5, "flu": 0.3, "tb": 0.7},
    "fever": {"flu": 0.8, "tb": 0.2},
    "chest pain": {"tb": 0.5},
}


def diagnosis(symptoms):
    has = {disease: flip(p) for disease, p in DISEASES.items()}
    for symptom, present in symptoms.items():
        spared = 0.99 * math.prod(1 - p for d, p in CAUSES[symptom].items() if has[d])
        observe(Bernoulli(1 - spared), present)
    return {**has, "label": ", ".join(sorted(d for d in has if has[d])) or "healthy"}


RULES = {
    "even": lambda n: n % 2 == 0,
    "odd": lambda n: n % 2 == 1,
    "square": lambda n: int(n**0.5) ** 2 == n,
    **{f"multiples of {k}": (lambda n, k=k: n % k == 0) for k in (3, 4)},
}


def number_game(examples):
    if flip():
        name = uniform_draw(list(RULES))
        concept = {n for n in range(1, 21) if RULES[name](n)}
    else:
        low, high = sorted([sample(DiscreteUniform(1, 20)) for _ in range(2)])
        name, concept = f"{low} to {high}", set(range(low, high + 1))
    condition(set(examples) <= concept)
    factor(-len(examples) * np.log(len(concept)))
    return {"name": name, "has 12": 12 in concept}


GRAMMAR = {
    "S": [(["NP", "VP"], 1.0)],
    "NP": [(["the", "N"], 0.7), (["the", "A", "N"], 0.3)],
    "VP": [(["V"], 0.5), (["V", "NP"], 0.4), (["thinks", "S"], 0.1)],
    "N": [(["chef"], 0.5), (["soup"], 0.5)],
    "A": [(["good"], 1)],
    "V": [(["cooks"], 0.6), (["works"], 0.4)],
}


def expand(symbol):
    if symbol not in GRAMMAR:
        return [symbol]
    options, probs = zip(*GRAMMAR[symbol])
    return [word for part in sample(Categorical(probs, options)) for word in expand(part)]


def sentence(prefix):
    text = " ".join(expand("S"))
    condition(text.startswith(prefix))
    return text


class Node:
    def __init__(self, name, *parents, leak=0.1):
        self.name, self.parents, self.leak = name, parents, leak
        self.powers = [sample(Beta(1, 1)) for _ in parents]

    def chance(self, world):
        off = 1 - self.leak
        for parent, power in zip(self.parents, self.powers):
            if world[parent.name]:
                off *= 1 - power
        return 1 - off


def causal_net(worlds):
    rain = Node("rain", leak=0.3)
    sprinkler = Node("sprinkler", rain) if flip() else Node("sprinkler")
    wet = Node("wet", rain, sprinkler)
    for world in worlds:
        for node in (rain, sprinkler, wet):
            observe(Bernoulli(node.chance(world)), world[node.name])
    return {"linked": bool(sprinkler.parents), "powers": wet.powers}


class Button(Enum):
    A = "a"
    B = "b"


def vending(button):
    return sample(
        Categorical([0.9, 0.1] if button is Button.A else [0.2, 0.8], ["bagel", "cookie"])
    )


def choose_action(goal):
    button = uniform_draw(list(Button))
    condition(vending(button) == goal)
    return button


def mind_reader(pressed):
    goal = sample(Categorical([1, 1], values=["bagel", "cookie"]))
    for button in pressed:
        observe(exact(choose_action, goal), button)
    return goal


def layered_earth(depths, speeds):
    n = 2 + sample(Poisson(2))
    knots = np.sort(sample(Uniform(0, 10), size=n))
    v = 3 + np.cumsum(sample(HalfNormal(1), size=n))
    predicted = np.interp(depths, knots, v)
    noise = 10 ** sample(Uniform(-1, 0))
    observe(Normal(predicted, noise), speeds)
    thickness = np.diff(np.r_[0, knots])
    return {"n": n, "thickest": thickness.max(), "rms": np.sqrt(np.mean((predicted - speeds) ** 2))}


def epidemic(days, cases):
    beta, gamma = sample(LogNormal(0, 0.3)), sample(LogNormal(-1, 0.3))

    def rhs(t, y):
        s, i = y
        return [-beta * s * i, beta * s * i - gamma * i]

    solution = solve_ivp(rhs, (0, days[-1]), [0.99, 0.01], t_eval=days, rtol=1e-2)
    condition(solution.success)
    observe(Poisson(100 * solution.y[1].clip(1e-6)), cases)
    return {"R0": beta / gamma}


def radon(df):
    mu, tau = sample(Normal(0, 2)), sample(HalfCauchy(1))
    a = sample(Normal(mu, tau), size=df["county"].nunique())
    b = sample(Normal(0, 1))
    observe(Normal(a[df.county.values] + b * df["floor"], 0.5), df["y"])
    return {"a": a, "b": b, "effects": b * df["floor"]}


def by_rows(df):
    skill = mem(lambda name: sample(Normal(0, 1)))
    for row in df.itertuples():
        observe(Bernoulli(expit(skill(row.home) - skill(row.away))), row.won)
    return skill("x")


@dataclass(frozen=True)
class Rayleigh(Distribution):
    scale: float

    def from_normal(self, z):
        return self.scale * math.sqrt(-2 * log_ndtr(-z))

    def log_prob(self, x):
        return math.log(x / self.scale**2) - x**2 / (2 * self.scale**2) if x > 0 else -math.inf


def wind(speeds):
    scale = sample(Rayleigh(3))
    observe(Rayleigh(scale), speeds)
    return scale


def simulator(summary):
    rate = sample(Gamma(2, rate=1))
    rng = np.random.default_rng(sample(Seed()))
    fake = rng.poisson(rate, size=20)
    factor(-0.5 * ((fake.mean() - summary) / 0.5) ** 2)
    return rate


def logged(model):
    @functools.wraps(model)
    def wrapper(*args, **kwargs):
        return {"result": model(*args, **kwargs)}

    return wrapper


@logged
def coin(tosses, *, a=1, b=1):
    p = sample(Beta(a=a, b=b), name="p")
    observe(Binomial(n=len(tosses), p=p), value=tosses.count("H"))
    return round(p, 2)


@dataclass
class Growth:
    times: np.ndarray
    sizes: np.ndarray
    priors: dict = field(default_factory=lambda: {"r": LogNormal(0, 1), "K": Uniform(5, 20)})

    def curve(self, r, K):
        return K / (1 + (K - 1) * np.exp(-r * self.times))

    def model(self):
        params = {name: sample(prior, name=name) for name, prior in self.priors.items()}
        observe(Normal(self.curve(**params), 1), self.sizes)
        return params


def expression():
    if flip(0.6):
        return "x" if flip() else sample(DiscreteUniform(0, 3))
    return [uniform_draw("+*"), expression(), expression()]


def evaluate(e, x):
    if isinstance(e, list):
        op, *args = e
        return {"+": lambda a, b: a + b, "*": lambda a, b: a * b}[op](
            *[evaluate(a, x) for a in args]
        )
    return x if e == "x" else e


def induction():
    e = expression()
    observe(Normal(evaluate(e, 2), 1), 4)
    return str(e)


FRAME = pd.DataFrame({"county": [0, 0, 1, 2], "floor": [0.0, 1, 0, 1], "y": [1.0, 0.3, 1.4, 0.2]})
GAMES = pd.DataFrame({"home": ["x", "y"], "away": ["y", "z"], "won": [True, False]})
GROWTH = Growth(np.arange(4.0), np.array([1.0, 2, 5, 8]))
XS = np.array([1.0, 2, 3])
MODELS = {
    "tug_of_war": (tug_of_war, [(["alice", "bob"], ["sue", "tom"]), (["alice"], ["bob"])]),
    "diagnosis": (diagnosis, {"cough": True, "fever": False}),
    "number_game": (number_game, [4, 16]),
    "sentence": (sentence, "the chef"),
    "causal_net": (causal_net, [{"rain": True, "sprinkler": False, "wet": True}]),
    "mind_reader": (mind_reader, [Button.B, Button.B]),
    "layered_earth": (layered_earth, XS, XS + 3),
    "epidemic": (epidemic, XS, [2, 4, 6]),
    "radon": (radon, FRAME),
    "by_rows": (by_rows, GAMES),
    "wind": (wind, XS),
    "simulator": (simulator, 2.0),
    "two_dice": (lambda: sum(sample(DiscreteUniform(low=1, high=6)) for _ in range(2)),),
    "coin": (coin, "HHTH"),
    "method": (GROWTH.model,),
    "induction": (induction,),
}


@short_run
@pytest.mark.parametrize("name", MODELS)
def test_both_speeds_give_the_same_draws(name):
    settings = {"kernel": lm.SingleSite(), "draws": 60, "warmup": 0, "chains": 1, "seed": 1}
    fast, slow = (lm.infer(*MODELS[name], native=speed, **settings) for speed in (True, False))
    pd.testing.assert_frame_equal(fast.to_pandas(), slow.to_pandas(), rtol=1e-9)


def test_a_data_frame_is_read_once():
    assert lm.explain(radon, FRAME).calls == ()


def spelt_out(x):
    with open(__file__):
        return 2 * x


def test_explain_says_why_a_helper_is_left_to_cpython():
    explanation = lm.explain(lambda: spelt_out(sample(Normal(0, 1))))
    assert explanation.native
    assert re.search(rf"`spelt_out`.*{position(spelt_out, 'with open')}", repr(explanation))


def test_locals_is_left_to_cpython():
    def model():
        x = sample(Normal(0, 1))
        return locals()["x"]

    assert "`locals`" in lm.explain(model).reason


@pytest.mark.parametrize("native", [True, False])
def test_an_endless_loop_is_an_error(native, monkeypatch):
    def model():
        x = sample(Uniform(0, 1))
        while x < 2:
            x /= 2

    monkeypatch.setattr(source_pass, "MOST_TURNS", 1000)
    with pytest.raises(lm.ModelError, match=position(model, "while")):
        lm.prior(model, draws=1, native=native)


def test_endless_recursion_has_a_short_traceback_and_names_its_line(monkeypatch):
    def model():
        deeper = mem(lambda n: deeper(n + 1))
        return deeper(0)

    monkeypatch.setattr(stack, "MOST_FRAMES", 3000)
    with pytest.raises(RecursionError, match=position(model, "mem(")) as caught:
        lm.prior(model, draws=1, native=False)
    assert len(caught.traceback) < 30


def test_a_model_may_not_change_a_data_frame():
    def model(df):
        df["y"] = df["y"] + sample(Normal(0, 1))

    frame = FRAME.copy()
    with pytest.raises(lm.ModelError, match="changes its data"):
        lm.prior(model, frame, draws=2)
    assert frame.equals(FRAME)


def test_a_generator_is_no_model():
    def model():
        yield sample(Normal(0, 1))

    with pytest.raises(lm.ModelError, match=position(model, "def model")):
        lm.infer(model)
