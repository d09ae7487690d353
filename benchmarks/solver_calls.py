"""Effective draws per call of an outside solver, beside emcee (fixed size) and Eryn (unknown size).

    python benchmarks/solver_calls.py --python PYTHON_THAT_HAS_ERYN

Eryn 1.2.6 needs NumPy below 2.4, so give it an environment of its own.
Every call is counted, in warm-up too. The figure is the least bulk ESS over the quantities, from
one estimator for all. Each peer is run with two settings.
"""

import argparse
import io
import subprocess
import sys

import numpy as np
from scipy import stats
from scipy.integrate import odeint
from scipy.linalg import lapack

CALLS = [0]
EMCEE_CALLS = 20_000


class Solver:
    """Counts the calls of a function. With `__getattr__`, it is closed to the compiler."""

    def __init__(self, function):
        self.function = function

    def __getattr__(self, name):
        raise AttributeError(name)

    def __call__(self, argument):
        CALLS[0] += 1
        return self.function(argument)


# --- Fixed size: the rates and starting populations of a predator and its prey -----------------

TIMES = np.linspace(0, 12, 25)
LOG_MEDIANS, LOG_SD, LOG_NOISE = np.log([1, 0.05, 1, 0.05, 20, 10]), 0.5, 0.15


@Solver
def log_populations(logs):
    a, b, c, d, *start = np.exp(logs)

    def slopes(state, _):
        return a - b * np.exp(state[1]), d * np.exp(state[0]) - c

    return odeint(slopes, np.log(start), TIMES, rtol=1e-5).ravel()


TRUE_LOGS = np.log([0.8, 0.04, 0.9, 0.035, 30, 6])
COUNTS = log_populations(TRUE_LOGS) + np.random.default_rng(0).normal(0, LOG_NOISE, 2 * len(TIMES))


def predation(counts):
    logs = lm.sample(lm.Normal(LOG_MEDIANS, LOG_SD))
    lm.observe(lm.Normal(log_populations(logs), LOG_NOISE), counts)
    return {"logs": logs}


def with_emcee(move, walkers, calls):
    """It is given a start at the truth, which spares it the search."""
    import emcee

    def log_joint(logs):
        misfit = np.sum(((log_populations(logs) - COUNTS) / LOG_NOISE) ** 2)
        return -0.5 * (misfit + np.sum(((logs - LOG_MEDIANS) / LOG_SD) ** 2))

    sampler = emcee.EnsembleSampler(walkers, 6, log_joint, moves=getattr(emcee.moves, move)())
    sampler.random_state = np.random.RandomState(1).get_state()
    start = TRUE_LOGS + np.random.default_rng(1).normal(0, 0.02, (walkers, 6))
    sampler.run_mcmc(start, calls // walkers)
    return sampler.get_chain(discard=calls // walkers // 10).transpose(1, 0, 2)


# --- Unknown size: the layers of a heated wall, from its temperatures --------------------------

CELLS = 40
MIDDLES = (np.arange(CELLS) + 0.5) / CELLS
INTERFACES, NOISE, MOST_LEAVES = 2.0, 0.01, 12
HEAT = np.full(CELLS - 1, CELLS**-2)
PLACES = np.array([0.2, 0.5, 0.8])


@Solver
def temperatures(log_conductivities):
    k = np.exp(log_conductivities)
    beside = -k[1:-1]
    return lapack.dgtsv(beside, k[:-1] + k[1:], beside, HEAT)[3][1::2]


TRUE_WALL = np.where(MIDDLES < 0.35, 0.3, -0.8)
READINGS = temperatures(TRUE_WALL) + np.random.default_rng(0).normal(0, NOISE, CELLS // 2 - 1)


def layer():
    log_conductivity = lm.sample(lm.Normal(0, 1))
    return lambda x: log_conductivity


def wall(readings):
    interfaces = lm.poisson_process(INTERFACES)
    profile = lm.splice(interfaces, layer)
    lm.observe(lm.Normal(temperatures(np.array([profile(x) for x in MIDDLES])), NOISE), readings)
    count = 0
    while interfaces[count] < 1:
        count += 1
    return {"at": np.array([profile(x) for x in PLACES]), "interfaces": count}


def with_eryn(step, calls, walkers=8):
    """Reversible jump. Its prior on the number of leaves is flat, so the likelihood has ours."""
    from eryn.ensemble import EnsembleSampler
    from eryn.moves import GaussianMove
    from eryn.prior import ProbDistContainer, uniform_dist
    from eryn.state import State

    def profile(first, leaves, at):
        leaves = leaves[np.argsort(leaves[:, 0])]
        return np.append(first, leaves[:, 1])[np.searchsorted(leaves[:, 0], at)]

    def log_likelihood(branches):
        leaves = np.empty((0, 2)) if branches[1] is None else branches[1]
        misfit = (temperatures(profile(branches[0], leaves, MIDDLES)) - READINGS) / NOISE
        return -0.5 * misfit @ misfit + stats.poisson.logpmf(len(leaves), INTERFACES)

    np.random.seed(1)
    priors = {
        "first": ProbDistContainer({0: stats.norm()}),
        "leaves": ProbDistContainer({0: uniform_dist(0, 1), 1: stats.norm()}),
    }
    most = {"first": 1, "leaves": MOST_LEAVES}
    sampler = EnsembleSampler(
        walkers, {"first": 1, "leaves": 2}, log_likelihood, priors, branch_names=list(most),
        nbranches=2, nleaves_max=most, nleaves_min={"first": 1, "leaves": 0}, rj_moves="together",
        moves=GaussianMove({"first": np.eye(1) * step**2, "leaves": np.diag([0.1, 1]) * step**2}),
    )  # fmt: skip
    coordinates = {name: priors[name].rvs(size=(1, walkers, most[name])) for name in most}
    used = {name: np.tile(np.arange(most[name]) < 2, (1, walkers, 1)) for name in most}
    rows = []
    for state in sampler.sample(State(coordinates, inds=used), iterations=calls, store=False):
        first, leaves = state.branches["first"], state.branches["leaves"]
        parts = zip(first.coords[0], leaves.coords[0], leaves.inds[0])
        rows.append([[*profile(x, all_[on], PLACES), on.sum()] for x, all_, on in parts])
        if CALLS[0] >= calls:
            break
    return np.array(rows[len(rows) // 10 :]).transpose(1, 0, 2)


# --- The comparison ----------------------------------------------------------------------------


def with_lazymc(model, data):
    post = lm.infer(model, data, seed=1, workers=1, max_seconds=600)
    return np.stack([post[name] for name in post], axis=-1)


def counted(run, *args):
    CALLS[0] = 0
    return run(*args), CALLS[0]


def eryn_elsewhere(python, step, calls):
    command = [python, __file__, "--eryn", str(step), "--calls", str(calls)]
    return np.load(
        io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout)
    ), calls


def show(title, draws, calls):
    """Print a row of the table, for draws as chains by steps by quantities."""
    from lazymc.draws.diagnostics import summarise

    summaries = [summarise("", draws[..., i]) for i in range(draws.shape[-1])]
    ess, rhat = min(x.ess for x in summaries), max(x.rhat for x in summaries)
    means = " ".join(f"{x.mean:.2f}" for x in summaries)
    print(f"| {title} | {calls:,} | {ess:,.0f} | {1000 * ess / calls:.1f} | {rhat:.3f} | {means} |")
    sys.stdout.flush()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has Eryn")
    parser.add_argument("--calls", type=int, default=100_000, help="for each run of Eryn")
    parser.add_argument("--eryn", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.eryn:
        np.save(buffer := io.BytesIO(), with_eryn(options.eryn, options.calls))
        sys.stdout.buffer.write(buffer.getvalue())
        sys.exit()
    import lazymc as lm  # here, since Eryn's interpreter need not have it

    print("| run | calls | least ESS | per 1,000 calls | R-hat | means |\n" + "|---" * 6 + "|")
    show("predation: lazymc", *counted(with_lazymc, predation, COUNTS))
    for move in ("StretchMove", "DEMove"):
        show(f"predation: emcee, {move}", *counted(with_emcee, move, 16, EMCEE_CALLS))
    show("wall: lazymc", *counted(with_lazymc, wall, READINGS))
    for step in (0.05, 0.15):
        show(f"wall: Eryn, step {step}", *eryn_elsewhere(options.python, step, options.calls))
