"""Twenty-five models whose posteriors are known independently; `problem` pairs them with data.

Each returns a dict whose keys are its quantities in answers.json. The models are plain Python, as a
user would write them. None is arranged to suit the compiler.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import lazymc as lm
from lazymc import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    DiscreteUniform,
    Flat,
    Gamma,
    HalfCauchy,
    HalfNormal,
    Normal,
    Poisson,
    Uniform,
    condition,
    factor,
    observe,
    sample,
)

Array = NDArray[np.float64]
Curve = Callable[[float], float]
Quantities = dict[str, float]


# --- First models ----------------------------------------------------------------------


def rectangle(xs: list[float], ys: list[float]) -> Quantities:
    """Guess a rectangle from points scattered inside it."""
    x1, x2 = sample(Uniform(0, 1)), sample(Uniform(0, 1))
    y1, y2 = sample(Uniform(0, 1)), sample(Uniform(0, 1))
    condition(x1 < x2 and y1 < y2)
    observe(Uniform(x1, x2), xs)
    observe(Uniform(y1, y2), ys)
    return {"x1": x1, "x2": x2, "y1": y1, "y2": y2, "area": (x2 - x1) * (y2 - y1)}


def two_booleans() -> tuple[bool, bool]:
    x = sample(Bernoulli(0.5))
    y = sample(Bernoulli(0.4 if x else 0.7))
    return x, y


def booleans_hard() -> Quantities:
    """Two booleans that must agree, so that neither can change alone."""
    x, y = two_booleans()
    condition(x == y)
    return {"x": x}


def booleans_soft() -> Quantities:
    """Two booleans that prefer to agree."""
    x, y = two_booleans()
    factor(math.log(0.9 if x == y else 0.1))
    return {"x": x}


def linreg(xs: list[float], ys: list[float]) -> Quantities:
    """A straight line through points that it fits badly."""
    a = sample(Normal(0, 3))
    b = sample(Normal(0, 3))
    for x, y in zip(xs, ys):
        observe(Normal(a * x + b, 0.5), y)
    return {"a": a, "b": b}


# --- Random functions ------------------------------------------------------------------


def count_up_to(end: float, points: Iterable[float]) -> int:
    """How many of an endless, increasing sequence of points lie at or before `end`."""
    count = 0
    for point in points:
        if point > end:
            break
        count += 1
    return count


def random_line() -> Curve:
    a, b = sample(Normal(0, 3)), sample(Normal(0, 3))
    return lambda x: a * x + b


def piecewise(xs: list[float], ys: list[float]) -> Quantities:
    """Regression with infinitely many straight pieces."""
    changes = lm.poisson_process(rate=0.1)
    f = lm.splice(changes, random_line)
    for x, y in zip(xs, ys):
        observe(Normal(f(x), 0.1), y)
    return {"f(2.5)": f(2.5), "f(3)": f(3), "f(4.5)": f(4.5), "n_changes": count_up_to(6, changes)}


def coal(years: list[int], counts: list[int]) -> Quantities:
    """Yearly mining disasters, at a rate that changes an unknown number of times."""

    def steady_rate() -> Curve:
        level = sample(Gamma(2, rate=1))
        return lambda year: level

    changes = lm.poisson_process(rate=0.03, start=years[0])
    rate = lm.splice(changes, steady_rate)
    for year, count in zip(years, counts):
        observe(Poisson(rate(year)), count)
    return {
        "n_changes": count_up_to(years[-1], changes),
        "rate(1870)": rate(1870),
        "rate(1900)": rate(1900),
        "rate(1950)": rate(1950),
    }


def regress(f: Curve, xs: list[float], ys: list[float]) -> Quantities:
    """Fit any random function to noisy points, and read it between, at and beyond them."""
    for x, y in zip(xs, ys):
        observe(Normal(f(x), 0.3), y)
    return {f"f({x})": f(x) for x in (2.5, 3, 8)}


def wiener(xs: list[float], ys: list[float]) -> Quantities:
    """Regression with Brownian motion from an unknown start."""
    start = sample(Normal(0, 3))
    w = lm.wiener()
    return regress(lambda x: start + 2 * w(x), xs, ys)


def gp(xs: list[float], ys: list[float]) -> Quantities:
    """Regression with a smooth Gaussian process."""
    amplitude, length = 4.0, 1.5

    def covariance(s: float, t: float) -> float:
        return amplitude**2 * math.exp(-((s - t) ** 2) / (2 * length**2))

    return regress(lm.gaussian_process(covariance), xs, ys)


# --- Clusters, features and hidden states ----------------------------------------------


def dp_small(ys: list[float]) -> Quantities:
    """A mixture with unboundedly many components, whose means come from a Dirichlet process."""
    draw_mean = lm.dirichlet_process(1.0, Normal(0, 3))
    means = [draw_mean() for _ in ys]
    for mean, y in zip(means, ys):
        observe(Normal(mean, 1), y)
    return {
        "n_clusters": len(set(means)),
        "mean_1st": means[0],
        "mean_5th": means[4],
        "together_1st_3rd": means[0] == means[2],
    }


def dp_galaxies(velocities: list[float]) -> Quantities:
    """The same kind of mixture, built from a Chinese restaurant and a memoised mean per table."""
    next_table = lm.crp(1.0)

    @lm.mem
    def mean(table: int) -> float:
        return sample(Normal(20, 10))

    tables = []
    for velocity in velocities:
        table = next_table()
        observe(Normal(mean(table), 1), velocity)
        tables.append(table)
    return {
        "n_clusters": len(set(tables)),
        "mean_1st": mean(tables[0]),
        "mean_41st": mean(tables[40]),
    }


def ibp_prior(n_customers: int) -> Quantities:
    """Customers helping themselves at an Indian buffet. There are no data."""
    next_plate = lm.ibp(3.0)
    plates = [next_plate() for _ in range(n_customers)]
    first, last = plates[0], plates[-1]
    return {
        "n_dishes": len({dish for plate in plates for dish in plate}),
        "dishes_of_last": len(last),
        "shared_first_last": len([dish for dish in first if dish in last]),
        "n_servings": sum(len(plate) for plate in plates),
    }


def hmm(ys: list[float]) -> Quantities:
    """A hidden Markov model, with every hidden state a random choice."""
    means = [-1.0, 0.0, 2.0]
    transitions = [
        [0.8, 0.1, 0.1],
        [0.1, 0.8, 0.1],
        [0.1, 0.1, 0.8],
    ]
    states: list[int] = []
    for t, y in enumerate(ys):
        if t == 0:
            state = sample(DiscreteUniform(0, 2))
        else:
            state = sample(Categorical(transitions[state]))
        observe(Normal(means[state], 1), y)
        states.append(state)
    return {
        "state(0)": states[0],
        "state(100)": states[100],
        "state(199)": states[199],
        "count_state_2": states.count(2),
    }


# --- Recursion -------------------------------------------------------------------------


class Expression:
    """An arithmetic expression in one variable."""


@dataclass(frozen=True)
class Variable(Expression):
    pass


@dataclass(frozen=True)
class Constant(Expression):
    value: int


@dataclass(frozen=True)
class Plus(Expression):
    left: Expression
    right: Expression


@dataclass(frozen=True)
class Times(Expression):
    left: Expression
    right: Expression


def random_expression() -> Expression:
    match sample(Categorical([0.3, 0.3, 0.2, 0.2], ["variable", "constant", "plus", "times"])):
        case "variable":
            return Variable()
        case "constant":
            return Constant(sample(DiscreteUniform(1, 3)))
        case "plus":
            return Plus(random_expression(), random_expression())
        case _:
            return Times(random_expression(), random_expression())


def evaluate(expression: Expression, x: float) -> float:
    match expression:
        case Variable():
            return x
        case Constant(value):
            return value
        case Plus(left, right):
            return evaluate(left, x) + evaluate(right, x)
        case Times(left, right):
            return evaluate(left, x) * evaluate(right, x)
    raise TypeError(f"not an expression: {expression!r}")


def count_nodes(expression: Expression) -> int:
    match expression:
        case Plus(left, right) | Times(left, right):
            return 1 + count_nodes(left) + count_nodes(right)
        case _:
            return 1


def grammar(xs: list[float], ys: list[float]) -> Quantities:
    """Find a formula, of any depth, that explains three points."""
    expression = random_expression()
    for x, y in zip(xs, ys):
        observe(Normal(evaluate(expression, x), 1), y)
    return {
        "size": count_nodes(expression),
        "root_is_plus": isinstance(expression, Plus),
        "f(5)": evaluate(expression, 5),
    }


def walk() -> list[float]:
    step = sample(Normal(1, 1))
    if sample(Bernoulli(0.3)):
        return [step]
    return [step] + walk()


def geometric_depth(distance: float) -> Quantities:
    """How many steps did a walk take, given roughly where it ended?"""
    steps = walk()
    total = sum(steps)
    observe(Normal(total, 0.5), distance)
    return {"depth": len(steps), "total": total, "first_step": steps[0]}


# --- Awkward shapes --------------------------------------------------------------------


def branch_support(y: float) -> Quantities:
    """One variable whose support depends on a branch."""
    b = sample(Bernoulli(0.4))
    if b:
        x = sample(Gamma(3, rate=2))
    else:
        x = sample(Uniform(-1, 1))
    observe(Normal(x, 0.5), y)
    return {"b": b, "x": x, "x_negative": x < 0}


def bimodal() -> Quantities:
    """Two narrow modes of unequal mass, far apart."""
    x = sample(Normal(0, 5))
    log_left = math.log(0.3) + Normal(-4, 0.3).log_prob(x)
    log_right = math.log(0.7) + Normal(4, 0.3).log_prob(x)
    factor(np.logaddexp(log_left, log_right))
    return {"x": x, "x_positive": x > 0}


def funnel() -> Quantities:
    """A funnel in its centred form: the scale of nine variables is set by a tenth."""
    v = sample(Normal(0, 3))
    xs = sample(Normal(0, math.exp(v / 2)), size=9)
    return {"v": v, "v_below_minus_3": v < -3, "log_abs_x1": math.log(abs(xs[0])), "x1": xs[0]}


def narrow(y: float) -> Quantities:
    """A very precise measurement, far out in the tail of the prior."""
    x = sample(Normal(0, 1))
    observe(Normal(x, 0.0001), y)
    return {"x": x}


def rare_constraint() -> Quantities:
    """A condition that one prior draw in a million meets."""
    us = [sample(Uniform(0, 1)) for _ in range(6)]
    total = sum(us)
    condition(total < 0.3)
    return {"u1": us[0], "total": total}


# --- Inference about inference ---------------------------------------------------------

MEANINGS: dict[str, Callable[[int], bool]] = {
    "none": lambda state: state == 0,
    "some": lambda state: state >= 1,
    "all": lambda state: state == 3,
}


def random_state() -> int:
    return sample(Binomial(3, 0.6))


def literal_listener(utterance: str) -> int:
    state = random_state()
    condition(MEANINGS[utterance](state))
    return state


def speaker(state: int) -> str:
    utterance = sample(Categorical([1, 1, 1], values=list(MEANINGS)))
    factor(2 * lm.exact(literal_listener, utterance).log_prob(state))
    return utterance


def rsa_scalar(heard: str) -> Quantities:
    """A listener who hears "some" reasons that the speaker could have said "all"."""
    state = random_state()
    observe(lm.exact(speaker, state), heard)
    return {"state": state, "state_is_3": state == 3}


# --- Classics from posteriordb ---------------------------------------------------------


def numbered(name: str, values: Iterable[float]) -> Quantities:
    """Label values as name[1], name[2], ..."""
    return {f"{name}[{i}]": value for i, value in enumerate(values, start=1)}


def eight_schools(effects: Array, standard_errors: Array) -> Quantities:
    """Partial pooling of the effects of coaching in eight schools."""
    mu = sample(Normal(0, 5))
    tau = sample(HalfCauchy(5))
    z = sample(Normal(0, 1), size=len(effects))
    theta = mu + tau * z
    observe(Normal(theta, standard_errors), effects)
    return {"mu": mu, "tau": tau, **numbered("theta", theta)}


def kidscore_momiq(mom_iq: Array, kid_score: Array) -> Quantities:
    """Linear regression with flat priors and an uncentred predictor."""
    intercept, slope = sample(Flat()), sample(Flat())
    sigma = sample(HalfCauchy(2.5))
    observe(Normal(intercept + slope * mom_iq, sigma), kid_score)
    return {"beta[1]": intercept, "beta[2]": slope, "sigma": sigma}


def ar_k(order: int, ys: list[float]) -> Quantities:
    """An autoregression on the last `order` values."""
    alpha = sample(Normal(0, 10))
    beta = [sample(Normal(0, 10)) for _ in range(order)]
    sigma = sample(HalfCauchy(2.5))
    for t in range(order, len(ys)):
        mean = alpha + sum(beta[k] * ys[t - k - 1] for k in range(order))
        observe(Normal(mean, sigma), ys[t])
    return {"alpha": alpha, **numbered("beta", beta), "sigma": sigma}


def garch11(ys: list[float], first_sd: float) -> Quantities:
    """A series whose volatility depends on its last surprise and its last volatility."""
    mu = sample(Flat())
    alpha0 = sample(Flat(low=0))
    alpha1, beta1 = sample(Uniform(0, 1)), sample(Uniform(0, 1))
    condition(alpha1 + beta1 < 1)
    sd = first_sd
    for y in ys:
        observe(Normal(mu, sd), y)
        sd = math.sqrt(alpha0 + alpha1 * (y - mu) ** 2 + beta1 * sd**2)
    return {"mu": mu, "alpha0": alpha0, "alpha1": alpha1, "beta1": beta1}


def low_dim_gauss_mix(ys: Array) -> Quantities:
    """A mixture of two normals, with the component of each value summed out."""
    mu = sample(Normal(0, 2), size=2)
    condition(mu[0] < mu[1])
    sigma = sample(HalfNormal(2), size=2)
    theta = sample(Beta(5, 5))
    log_first = np.log(theta) + Normal(mu[0], sigma[0]).log_prob(ys)
    log_second = np.log1p(-theta) + Normal(mu[1], sigma[1]).log_prob(ys)
    factor(np.logaddexp(log_first, log_second).sum())
    return {**numbered("mu", mu), **numbered("sigma", sigma), "theta": theta}
