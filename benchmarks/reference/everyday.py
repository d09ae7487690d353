"""Eleven posteriors of posteriordb, written as a user would. The answers are in everyday.json.

`PROBLEMS` maps a name to its model, a function that loads the model's arguments and the data of its
Stan program, and the quantities that the model returns. The data come from `LAZYMC_DATA`.
"""

import json
import math

import numpy as np
from scipy.special import expit, logit

from lazymc import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    Flat,
    Gamma,
    HalfCauchy,
    HalfNormal,
    Logistic,
    LogNormal,
    MultivariateNormal,
    Normal,
    StudentT,
    Truncated,
    Uniform,
    condition,
    observe,
    sample,
)
from reference import HERE, fields, odes

ANSWERS = json.loads((HERE / "everyday.json").read_text(encoding="utf-8"))


def blr(X, y):
    beta = sample(Normal(0, 10), size=X.shape[1])
    sigma = sample(HalfNormal(10))
    observe(Normal(X @ beta, sigma), y)
    return {"beta": beta, "sigma": sigma}


def hmm_drive_1(u, v, alpha, tau, rho):
    """The states are sampled."""
    theta = [sample(Dirichlet(row)) for row in alpha]
    phi, lam = sample(Normal([0, 3], 1)), sample(Normal([0, 3], 1))
    condition(phi[0] < phi[1] and lam[0] < lam[1])
    state = sample(Categorical([1, 1]))
    for t in range(len(u)):
        if t:
            state = sample(Categorical(theta[state]))
        observe(Normal(phi[state], tau), u[t])
        observe(Normal(lam[state], rho), v[t])
    return {"theta1": theta[0], "theta2": theta[1], "phi": phi, "lambda": lam}


def uk_drivers(y, x, w, low, high):
    sigma = sample(Truncated(StudentT(4), low=0), size=3)
    condition(sigma[0] < sigma[1] < sigma[2])
    beta, lam = sample(Flat()), sample(Flat())
    mu, seasonal = np.empty(len(y)), np.empty(len(y))
    mu[0] = sample(Uniform(low, high))
    seasonal[:11] = sample(Flat(), size=11)
    for t in range(1, len(y)):
        mu[t] = sample(Normal(mu[t - 1], sigma[1]))
    for t in range(11, len(y)):
        seasonal[t] = sample(Normal(-seasonal[t - 11 : t].sum(), sigma[0]))
    condition(low < mu.min() and mu.max() < high)
    observe(Normal(mu + beta * x + lam * w + seasonal, sigma[2]), y)
    return {"sigma": sigma, "beta": beta, "lambda": lam}


def gp_regr(x, y):
    rho, alpha, sigma = sample(Gamma(25, rate=4)), sample(HalfNormal(2)), sample(HalfNormal(1))
    cov = alpha**2 * np.exp(-0.5 * ((x[:, None] - x) / rho) ** 2) + sigma * np.eye(len(x))
    observe(MultivariateNormal(np.zeros(len(x)), cov), y)
    return {"rho": rho, "alpha": alpha, "sigma": sigma}


def radon(county, floor, log_radon, counties):
    sigma_y, sigma_alpha, sigma_beta = (
        sample(HalfNormal(1)),
        sample(HalfNormal(1)),
        sample(HalfNormal(1)),
    )
    mu_alpha, mu_beta = sample(Normal(0, 10)), sample(Normal(0, 10))
    alpha = sample(Normal(mu_alpha, sigma_alpha), size=counties)
    beta = sample(Normal(mu_beta, sigma_beta), size=counties)
    observe(Normal(alpha[county] + floor * beta[county], sigma_y), log_radon)
    return {
        "sigma_y": sigma_y,
        "sigma_alpha": sigma_alpha,
        "sigma_beta": sigma_beta,
        "mu_alpha": mu_alpha,
        "mu_beta": mu_beta,
        "alpha": alpha,
        "beta": beta,
    }


def seeds(sown, germinated, x1, x2):
    alpha0, alpha1, alpha2, alpha12 = sample(Normal(0, 1000), size=4)
    sigma = 1 / math.sqrt(sample(Gamma(0.001, rate=0.001)))
    b = sample(Normal(0, sigma), size=len(sown))
    observe(
        Binomial(sown, expit(alpha0 + alpha1 * x1 + alpha2 * x2 + alpha12 * x1 * x2 + b)),
        germinated,
    )
    return {
        "alpha0": alpha0,
        "alpha1": alpha1,
        "alpha2": alpha2,
        "alpha12": alpha12,
        "sigma": sigma,
        "b": b,
    }


def lkj_2(eta):
    """The correlation of a 2 by 2 matrix with an LKJ prior."""
    return 2 * sample(Beta(eta, eta)) - 1


def dogs_lkj(shocks, avoids, y):
    mu, sigma = sample(Logistic(0, 1), size=2), sample(HalfNormal(1), size=2)
    rho = lkj_2(2)
    L = np.array([[1, 0], [rho, math.sqrt(1 - rho**2)]])
    z = sample(Normal(0, 1), size=(len(y), 2))
    ab = expit(mu + z @ (sigma[:, None] * L))  # not transposed, as in the Stan code
    a, b = ab[:, 0], ab[:, 1]
    observe(Bernoulli(a[:, None] ** shocks * b[:, None] ** avoids), y)
    return {"mu_logit_ab": mu, "sigma_logit_ab": sigma, "rho": rho, "a": a, "b": b}


def irt_2pl(y):
    items, people = y.shape
    sigma_theta, sigma_a, sigma_b = (
        sample(HalfCauchy(2)),
        sample(HalfCauchy(2)),
        sample(HalfCauchy(2)),
    )
    mu_b = sample(Normal(0, 5))
    theta = sample(Normal(0, sigma_theta), size=people)
    a = sample(LogNormal(0, sigma_a), size=items)
    b = sample(Normal(mu_b, sigma_b), size=items)
    observe(Bernoulli(expit(a[:, None] * (theta - b[:, None]))), y)
    return {
        "sigma_theta": sigma_theta,
        "sigma_a": sigma_a,
        "mu_b": mu_b,
        "sigma_b": sigma_b,
        "a": a,
        "b": b,
        "theta": theta,
    }


def bones(grade, cuts, delta, grades):
    theta = sample(Normal(0, 36), size=len(grade))
    for i in range(len(grade)):
        for j in range(len(delta)):
            if grade[i, j] != -1:
                above = expit(delta[j] * (theta[i] - cuts[j, : grades[j] - 1]))
                observe(Categorical(np.append(1.0, above) - np.append(above, 0.0)), grade[i, j] - 1)
    return {"theta": theta}


def capture_mh(captures, occasions):
    omega, mean_p, sigma = sample(Uniform(0, 1)), sample(Uniform(0, 1)), sample(Uniform(0, 5))
    eps = sample(Normal(logit(mean_p), sigma), size=len(captures))
    z = sample(Bernoulli(omega), size=len(captures))
    observe(Binomial(occasions, z * expit(eps)), captures)
    return {"omega": omega, "mean_p": mean_p, "sigma": sigma, "N": z.sum()}


def columns(name, *keys):
    """Some fields of a data set, with arrays for lists. Whole numbers stay whole."""
    return tuple(np.array(x) if isinstance(x, list) else x for x in fields(name, *keys))


def simulated_regression():
    X, y = columns("sblrc", "X", "y")
    return (X, y), {"N": len(y), "D": X.shape[1], "X": X, "y": y}


def basketball():
    keys = "u", "v", "alpha", "tau", "rho"
    args = columns("bball_drive_event_1", *keys)
    return args, {"N": len(args[0]), **dict(zip(keys, args))}


def road_casualties():
    y, x, w = columns("uk_drivers", "y", "x", "w")
    middle, spread = y.mean(), 3 * y.std(ddof=1)
    low, high = middle - spread, middle + spread
    return (y, x, w, low, high), {"N": len(y), "y": y, "x": x, "w": w, "low": low, "high": high}


def eleven_points():
    x, y = columns("gp_pois_regr", "x", "y")
    return (x, y), {"N": len(x), "x": x, "y": y}


def minnesota_homes():
    county, floor, level, J = columns("radon_mn", "county_idx", "floor_measure", "log_radon", "J")
    data = {"N": len(level), "J": J, "county": county, "storey": floor, "log_radon": level}
    return (county - 1, floor, level, J), data


def plates():
    args = columns("seeds_data", "N", "n", "x1", "x2")
    return args, {"N": len(args[0]), **dict(zip(("sown", "germinated", "x1", "x2"), args))}


def trials_of_dogs():
    (y,) = columns("dogs", "y")
    shocks, avoids = y.cumsum(axis=1) - y, (1 - y).cumsum(axis=1) - (1 - y)
    data = {"J": len(y), "T": y.shape[1], "shocks": shocks, "avoids": avoids, "y": y}
    return (shocks, avoids, y), data


def responses():
    (y,) = columns("irt_2pl", "y")
    return (y,), {"I": len(y), "J": y.shape[1], "y": y}


def radiographs():
    args = grade, cuts, _, _ = columns("bones_data", "grade", "gamma", "delta", "ncat")
    sizes = {"C": len(grade), "I": len(cuts), "K": cuts.shape[1]}
    return args, sizes | dict(zip(("grade", "cuts", "delta", "grades"), args))


def captured_animals():
    y, T = columns("Mh_data", "y", "T")
    return (y, T), {"seen": np.sum(y > 0), "unseen": np.sum(y == 0), "T": T, "captures": y[y > 0]}


PROBLEMS = {
    "sblrc": (blr, simulated_regression, ("beta", "sigma")),
    "radon": (
        radon,
        minnesota_homes,
        ("sigma_y", "sigma_alpha", "sigma_beta", "mu_alpha", "mu_beta", "alpha", "beta"),
    ),
    "seeds": (seeds, plates, ("alpha0", "alpha1", "alpha2", "alpha12", "sigma", "b")),
    "dogs_lkj": (dogs_lkj, trials_of_dogs, ("mu_logit_ab", "sigma_logit_ab", "rho", "a", "b")),
    "irt_2pl": (
        irt_2pl,
        responses,
        ("sigma_theta", "sigma_a", "mu_b", "sigma_b", "a", "b", "theta"),
    ),
    "bones": (bones, radiographs, ("theta",)),
    "capture_mh": (capture_mh, captured_animals, ("omega", "mean_p", "sigma", "N")),
    "gp_regr": (gp_regr, eleven_points, ("rho", "alpha", "sigma")),
    "hmm_drive_1": (hmm_drive_1, basketball, ("theta1", "theta2", "phi", "lambda")),
    "uk_drivers": (uk_drivers, road_casualties, ("sigma", "beta", "lambda")),
    "lotka_volterra": odes.PROBLEMS["lotka_volterra"],
}
