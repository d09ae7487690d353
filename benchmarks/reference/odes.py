"""Models with differential equations. Each problem gives its arguments, and the same for Stan."""

import math

import numpy as np
from scipy.integrate import solve_ivp

import lazymc as lm
from lazymc import HalfNormal, LogNormal, Normal, Truncated, condition, observe, sample
from reference import arrays


def lotka_volterra(times, first, pelts):
    means, sds = np.array([1, 0.05, 1, 0.05]), np.array([0.5, 0.05, 0.5, 0.05])
    theta = sample(Truncated(Normal(means, sds), low=0))
    z_init = sample(LogNormal(math.log(10), 1), size=2)
    sigma = sample(LogNormal(-1, 1), size=2)
    alpha, beta, gamma, delta = theta

    def dz_dt(t, z):
        return np.array([(alpha - beta * z[1]) * z[0], (delta * z[0] - gamma) * z[1]])

    z = solve_ivp(dz_dt, (0, times[-1]), z_init, t_eval=times, rtol=1e-5, atol=1e-3).y.T
    condition(np.all(np.isfinite(z)) and np.all(z > 0))
    observe(LogNormal(np.log(z_init), sigma), first)
    observe(LogNormal(np.log(z), sigma), pelts)
    return {"theta": theta, "z_init": z_init, "sigma": sigma}


def lynx_and_hares():
    times, first, pelts = arrays("hudson_lynx_hare", "ts", "y_init", "y")
    return (times, first, pelts), {"T": len(times), "times": times, "first": first, "pelts": pelts}


def reactions(t, y, k):
    """Robertson's kinetics, whose rates span nine orders of magnitude."""
    slow, fast = k[0] * y[0] - k[2] * y[1] * y[2], k[1] * y[1] ** 2
    return np.array([-slow, slow - fast, fast])


def robertson(times, measured):
    k = sample(LogNormal(np.log([0.1, 1e7, 1e4]), 1))
    sigma = sample(HalfNormal(0.5))
    y = lm.odeint(reactions, [1, 0, 0], times, k, atol=1e-10, stiff=True)
    observe(LogNormal(np.log(y[1:]), sigma), measured)
    return {"k": k, "sigma": sigma}


def solved(f, y0, times, *args):
    """By SciPy, for making data."""
    span = (0, times[-1])
    return solve_ivp(f, span, y0, "LSODA", times, args=args, rtol=1e-10, atol=1e-14).y.T


def concentrations():
    times = np.logspace(-2, 4, 19)
    noise = np.random.default_rng(1).lognormal(0, 0.1, (len(times), 3))
    measured = solved(reactions, [1, 0, 0], times, [0.04, 3e7, 1e4]) * noise
    return (np.append(0, times), measured), {"T": len(times), "times": times, "measured": measured}


def drug(t, y, absorption, capacity, half):
    """Absorption from the gut, and elimination that saturates."""
    absorbed = absorption * y[0]
    return [-absorbed, absorbed - capacity * y[1] / (half + y[1])]


def patients(times, doses, levels):
    mu, tau = sample(Normal(0, 1), size=2), sample(HalfNormal(0.5), size=2)
    half, sigma = sample(LogNormal(1, 0.5)), sample(HalfNormal(0.5))
    for dose, measured in zip(doses, levels):
        absorption, capacity = sample(LogNormal(mu, tau))
        y = lm.odeint(drug, [dose, 0], times, absorption, capacity, half)
        observe(Normal(y[1:, 1], sigma), measured)
    return {"mu": mu, "tau": tau, "half": half, "sigma": sigma}


def trial():
    rng, times = np.random.default_rng(1), np.array([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24])
    doses = np.tile([5.0, 10.0, 20.0], 4)
    own = rng.lognormal([0.2, 0.4], 0.3, (len(doses), 2))
    levels = np.array([solved(drug, [x, 0], times, *k, 3.0)[:, 1] for x, k in zip(doses, own)])
    levels += rng.normal(0, 0.3, levels.shape)
    data = {"T": len(times), "P": len(doses), "times": times, "doses": doses, "levels": levels}
    return (np.append(0, times), doses, levels), data


PROBLEMS = {
    "lotka_volterra": (lotka_volterra, lynx_and_hares, ("theta", "z_init", "sigma")),
    "robertson": (robertson, concentrations, ("k", "sigma")),
    "patients": (patients, trial, ("mu", "tau", "half", "sigma")),
}
