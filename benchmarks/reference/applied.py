"""Models of the kinds in Stan's user guide and the BUGS examples, in several styles.

Each has simulated data, from the function of the same name with `_data` after it.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit, logsumexp, softmax

from lazymc import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    LogNormal,
    MultivariateNormal,
    NegativeBinomial,
    Normal,
    Ordered,
    OrderedLogistic,
    Poisson,
    StudentT,
    Uniform,
    factor,
    observe,
    sample,
)

ANSWERS = json.loads(Path(__file__).with_suffix(".json").read_text())


def latent_gp(x, counts):
    """Counts whose log rate is a Gaussian process."""
    length, height, level = sample(InverseGamma(5, 5)), sample(HalfNormal(1)), sample(Normal(0, 3))
    K = height**2 * np.exp(-0.5 * (x[:, None] - x) ** 2 / length**2) + 1e-6 * np.eye(len(x))
    f = np.linalg.cholesky(K) @ sample(Normal(0, 1), size=len(x))
    observe(Poisson(np.exp(level + f)), counts)
    return {"length": length, "height": height, "level": level, "f": f}


def latent_gp_data(rng):
    x = np.linspace(0, 10, 30)
    return x, rng.poisson(np.exp(1.5 + np.sin(x)))


def relevance_gp(X, y):
    """Regression with a length scale for each input."""
    lengths = sample(LogNormal(0, 1), size=X.shape[1])
    height, noise = sample(HalfNormal(2)), sample(HalfNormal(1))
    Z = X / lengths
    squares = ((Z[:, None, :] - Z[None, :, :]) ** 2).sum(axis=-1)
    cov = height**2 * np.exp(-squares / 2) + noise**2 * np.eye(len(y))
    observe(MultivariateNormal(np.zeros(len(y)), cov), y)
    return {"lengths": lengths, "height": height, "noise": noise}


def relevance_gp_data(rng):
    X = rng.normal(size=(80, 3))
    return X, np.sin(2 * X[:, 0]) + 0.4 * X[:, 1] + rng.normal(0, 0.2, len(X))


def splines(B, y):
    """Penalised splines for both the mean and the log of the noise."""

    def curve():
        roughness, start = sample(HalfNormal(1)), sample(Normal(0, 2))
        steps = sample(Normal(0, roughness), size=B.shape[1])
        return roughness, B @ (start + np.cumsum(steps))

    (wiggle, mean), (drift, log_sd) = curve(), curve()
    observe(Normal(mean, np.exp(log_sd)), y)
    return {"wiggle": wiggle, "drift": drift, "middle": mean[len(y) // 2]}


def splines_data(rng):
    x = np.linspace(0, 1, 200)
    B = np.exp(-0.5 * ((x[:, None] - np.linspace(0, 1, 20)) * 19) ** 2)
    return B / B.sum(axis=1, keepdims=True), rng.normal(np.sin(8 * x), 0.1 + 0.4 * x)


def occupancy(seen, visits):
    """Many species at many sites, as in BUGS: whether each is present is sampled."""
    mu_psi, mu_p = sample(Normal(0, 1.5)), sample(Normal(0, 1.5))
    sd_psi, sd_p = sample(Uniform(0, 5)), sample(Uniform(0, 5))
    present = 0
    for species in seen:
        psi, p = expit(sample(Normal(mu_psi, sd_psi))), expit(sample(Normal(mu_p, sd_p)))
        for count in species:
            z = sample(Bernoulli(psi))
            observe(Binomial(visits, z * p), count)
            present += z
    return {"mu_psi": mu_psi, "mu_p": mu_p, "sd_psi": sd_psi, "sd_p": sd_p, "present": present}


def occupancy_data(rng):
    psi, p = expit(rng.normal(0, 1, (25, 1))), expit(rng.normal(-1, 0.8, (25, 1)))
    return rng.binomial(6, p * (rng.random((25, 20)) < psi)), 6


def survival_marks(histories):
    """Cormack-Jolly-Seber, with the states summed out by hand as in Stan's guide."""
    years = histories.shape[1]
    phi, p = sample(Uniform(0, 1), size=years - 1), sample(Beta(1, 1))
    never_again = np.ones(years)
    for t in range(years - 2, -1, -1):
        never_again[t] = 1 - phi[t] + phi[t] * (1 - p) * never_again[t + 1]
    for history in histories:
        caught = np.nonzero(history)[0]
        for t in range(caught[0] + 1, caught[-1] + 1):
            observe(Bernoulli(phi[t - 1]), 1)
            observe(Bernoulli(p), history[t])
        factor(math.log(never_again[caught[-1]]))
    return {"phi": phi, "p": p}


def survival_marks_data(rng):
    first = rng.integers(0, 7, (600, 1))
    years = np.arange(8)
    alive = (years >= first) & (years < first + rng.geometric(0.3, first.shape))
    return (((years == first) | alive & (rng.random(alive.shape) < 0.6)).astype(int),)


def graded_responses(answers):
    people, items = answers.shape
    ability = sample(Normal(0, 1), size=people)
    slopes = []
    for j in range(items):
        slope, cuts = sample(LogNormal(0, 0.5)), sample(Ordered(Normal(0, 3), 3))
        observe(OrderedLogistic(slope * ability, cuts), answers[:, j])
        slopes.append(slope)
    return {"slopes": slopes, "ability": ability}


def graded_responses_data(rng):
    latent = rng.normal(size=(150, 1)) * rng.uniform(0.7, 2, 8) + rng.logistic(size=(150, 8))
    return (np.digitize(latent, [-1.5, 0, 1.5]),)


def topics(documents, count, vocabulary):
    """Latent Dirichlet allocation, with a topic sampled for each word."""
    words = [sample(Dirichlet(np.full(vocabulary, 0.5))) for _ in range(count)]
    for document in documents:
        shares = sample(Dirichlet(np.ones(count)))
        for word in document:
            observe(Categorical(words[sample(Categorical(shares))]), word)
    return {"overlap": np.minimum(words[0], words[1]).sum(), "first": sum(x[0] for x in words)}


def topics_data(rng):
    words = rng.dirichlet(np.full(20, 0.3), 2)
    mixed = rng.dirichlet([0.7, 0.7], 30) @ words
    return [rng.choice(20, rng.integers(25, 45), p=p).tolist() for p in mixed], 2, 20


def trend(y):
    """A local linear trend with a quarterly season."""
    sd_level, sd_slope, sd_y = sample(HalfNormal(1)), sample(HalfNormal(0.1)), sample(HalfNormal(1))
    season = sample(Normal(0, 2), size=3)
    season = np.append(season, -season.sum())
    level, slope = sample(Normal(0, 10)), sample(Normal(0, 1))
    for t, value in enumerate(y):
        observe(Normal(level + season[t % 4], sd_y), value)
        level, slope = sample(Normal(level + slope, sd_level)), sample(Normal(slope, sd_slope))
    return {"sd_level": sd_level, "sd_slope": sd_slope, "sd_y": sd_y, "next": level}


def trend_data(rng):
    level = np.cumsum(np.cumsum(rng.normal(0, 0.03, 120)) + rng.normal(0, 0.3, 120))
    return (level + np.resize([1, -0.5, 0.3, -0.8], 120) + rng.normal(0, 0.5, 120),)


def disease_map(cases, expected, left, right):
    """The model of Besag, York and Mollie, with its field written as a factor over neighbours."""
    level, spatial, local = sample(Normal(0, 1)), sample(HalfNormal(1)), sample(HalfNormal(1))
    field = sample(Normal(0, 10), size=len(cases))
    factor(-0.5 * np.sum((field[left] - field[right]) ** 2))
    observe(Normal(field.mean(), 0.001), 0.0)
    noise = sample(Normal(0, 1), size=len(cases))
    observe(Poisson(expected * np.exp(level + spatial * field + local * noise)), cases)
    return {"level": level, "spatial": spatial, "local": local}


def disease_map_data(rng):
    cells = np.arange(144).reshape(12, 12)
    left = np.append(cells[:, :-1], cells[:-1])
    right = np.append(cells[:, 1:], cells[1:])
    expected = rng.gamma(4, 5, 144)
    risk = 0.4 * np.sin(cells // 12 / 2) * np.cos(cells % 12 / 3) + rng.normal(0, 0.15, (12, 12))
    return rng.poisson(expected * np.exp(risk.ravel())), expected, left, right


@dataclass
class Patient:
    clinic: int
    dose: float
    time: float
    died: bool


def frailty(patients, clinics):
    """Weibull survival with censoring, and a gamma frailty for each clinic."""
    shape, base, effect = sample(Gamma(2, rate=1)), sample(Normal(0, 5)), sample(Normal(0, 5))
    variance = sample(Exponential(1))
    frail = [sample(Gamma(1 / variance, rate=1 / variance)) for _ in range(clinics)]
    for patient in patients:
        rate = frail[patient.clinic] * math.exp(base + effect * patient.dose)
        if patient.died:
            factor(math.log(rate * shape) + (shape - 1) * math.log(patient.time))
        factor(-rate * patient.time**shape)
    return {"shape": shape, "base": base, "effect": effect, "variance": variance}


def frailty_data(rng):
    clinic, dose = rng.integers(0, 30, 500), rng.normal(size=500)
    rate = rng.gamma(3, 1 / 3, 30)[clinic] * np.exp(-1 - 0.5 * dose)
    time, end = (rng.exponential(size=500) / rate) ** (1 / 1.4), rng.uniform(1, 5, 500)
    columns = clinic, dose, np.minimum(time, end), time < end
    return [Patient(*row) for row in zip(*(x.tolist() for x in columns))], 30


def horseshoe(X, y):
    """Sparse regression with the regularised horseshoe of Piironen and Vehtari (2017)."""
    sigma = sample(HalfNormal(2))
    tau, slab = sample(HalfCauchy(0.02 * sigma)), sample(InverseGamma(2, 8))
    local = sample(HalfCauchy(1), size=X.shape[1])
    beta = sample(Normal(0, tau * local * np.sqrt(slab / (slab + (tau * local) ** 2))))
    observe(Normal(X @ beta, sigma), y)
    return {"sigma": sigma, "tau": tau, "beta": beta}


def horseshoe_data(rng):
    X = rng.normal(size=(100, 40))
    return X, X[:, :4] @ [2, -1.5, 1, 0.5] + rng.normal(size=100)


def brand_choice(X, chosen, brands):
    """Multinomial logit, a row at a time."""
    beta = np.vstack([np.zeros(X.shape[1]), sample(Normal(0, 2), size=(brands - 1, X.shape[1]))])
    for x, brand in zip(X, chosen):
        observe(Categorical(softmax(beta @ x)), brand)
    return {"beta": beta[1:]}


def brand_choice_data(rng):
    X = np.column_stack([np.ones(800), rng.normal(size=(800, 4))])
    return X, np.argmax(X @ rng.normal(0, 0.7, (5, 4)) + rng.gumbel(size=(800, 4)), axis=1), 4


def growth_curves(age, weights):
    """Each animal has its own logistic curve, under the vague priors of BUGS."""
    means = [sample(Normal(0, 100)) for _ in range(3)]
    sds = [sample(Gamma(0.001, rate=0.001)) ** -0.5 for _ in range(3)]
    sigma = sample(Gamma(0.001, rate=0.001)) ** -0.5
    for animal in weights:
        log_top, middle, log_pace = (sample(Normal(m, s)) for m, s in zip(means, sds))
        curve = np.exp(log_top) * expit((age - middle) * np.exp(log_pace))
        observe(Normal(curve, sigma), animal)
    return {"means": means, "sds": sds, "sigma": sigma}


def growth_curves_data(rng):
    age = np.arange(1.0, 13)
    top, middle, pace = rng.normal([3, 6, -0.5], [0.2, 1, 0.2], (20, 3)).T[..., None]
    return age, rng.normal(np.exp(top) * expit((age - middle) * np.exp(pace)), 0.6)


def crossed_counts(counts, site, year, effort):
    """Overdispersed counts with crossed effects."""
    effects, scales = {}, {}
    for name, index in ("site", site), ("year", year):
        scales[name] = sample(HalfNormal(1))
        effects[name] = sample(Normal(0, scales[name]), size=index.max() + 1)[index]
    level, dispersion = sample(StudentT(3, 0, 2.5)), sample(Gamma(2, rate=0.1))
    mean = effort * np.exp(level + effects["site"] + effects["year"])
    observe(NegativeBinomial(dispersion, mean=mean), counts)
    return {"level": level, "dispersion": dispersion, **scales}


def crossed_counts_data(rng):
    site, year = rng.integers(0, 100, 2000), rng.integers(0, 15, 2000)
    effort = rng.uniform(1, 3, 2000)
    mean = effort * np.exp(1 + rng.normal(0, 0.8, 100)[site] + rng.normal(0, 0.3, 15)[year])
    return rng.negative_binomial(4, 4 / (4 + mean)), site, year, effort


def regimes(y):
    """A hidden Markov model with the forward algorithm written out, as in Stan."""
    moves = np.log(np.array([sample(Dirichlet(np.ones(3))) for _ in range(3)]))
    means, sds = sample(Ordered(Normal(0, 5), 3)), sample(LogNormal(0, 1), size=3)
    forward = np.zeros(3)
    for value in y:
        emitted = -0.5 * ((value - means) / sds) ** 2 - np.log(sds)
        forward = logsumexp(forward[:, None] + moves, axis=0) + emitted
    factor(logsumexp(forward))
    return {"means": means, "sds": sds, "stays": np.exp(np.diag(moves))}


def regimes_data(rng):
    states = np.cumsum(rng.choice(3, 400, p=[0.85, 0.1, 0.05])) % 3
    return (rng.normal(np.array([-2.0, 0.5, 3])[states], np.array([0.7, 0.5, 1])[states]),)


MODELS = (
    *(latent_gp, relevance_gp, splines, occupancy, survival_marks, graded_responses, topics, trend),
    *(disease_map, frailty, horseshoe, brand_choice, growth_curves, crossed_counts, regimes),
)
PROBLEMS = {
    model.__name__: (model, globals()[f"{model.__name__}_data"](np.random.default_rng(1)))
    for model in MODELS
}
