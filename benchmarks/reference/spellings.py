"""One posterior, spelled in the ways that people write it. A group's models have one answer."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.stats

import lazymc as lm
from lazymc import Beta, Categorical, Gamma, HalfNormal, Normal, Poisson, observe, sample

rng = np.random.default_rng(7)

# --- A two-state hidden Markov model of counts, 400 steps ---
_z = [0]
for _ in range(399):
    _z.append(_z[-1] if rng.random() < 0.93 else 1 - _z[-1])
COUNTS = rng.poisson(np.array([3.0, 8.0])[_z])


def hmm_parameters():
    stay = sample(Beta(8, 2))
    rates = [sample(Gamma(6, rate=2)), sample(Gamma(16, rate=2))]
    return stay, rates, [[stay, 1 - stay], [1 - stay, stay]]


def hmm_one_loop(ys):
    stay, rates, moves = hmm_parameters()
    z = 0
    for y in ys:
        z = sample(Categorical(moves[z]))
        observe(Poisson(rates[z]), y)
    return {"stay": stay, "gap": rates[1] - rates[0]}


def hmm_array(ys):
    stay, rates, moves = hmm_parameters()
    z = np.zeros(len(ys) + 1, dtype=int)
    for t in range(len(ys)):
        z[t + 1] = sample(Categorical(moves[z[t]]))
        observe(Poisson(rates[z[t + 1]]), ys[t])
    return {"stay": stay, "gap": rates[1] - rates[0]}


def hmm_two_passes(ys):
    stay, rates, moves = hmm_parameters()
    zs = [0]
    for _ in ys:
        zs.append(sample(Categorical(moves[zs[-1]])))
    observe(Poisson(np.array(rates)[zs[1:]]), ys)
    return {"stay": stay, "gap": rates[1] - rates[0]}


def hmm_lazy(ys):
    stay, rates, moves = hmm_parameters()
    zs = lm.unfold(lambda z: sample(Categorical(moves[z])), 0)
    for t, y in enumerate(ys):
        observe(Poisson(rates[zs[t + 1]]), y)
    return {"stay": stay, "gap": rates[1] - rates[0]}


def hmm_recursive(ys):
    stay, rates, moves = hmm_parameters()

    def go(t, z):
        if t < len(ys):
            z = sample(Categorical(moves[z]))
            observe(Poisson(rates[z]), ys[t])
            go(t + 1, z)

    go(0, 0)
    return {"stay": stay, "gap": rates[1] - rates[0]}


class Machine:
    def __init__(self, moves):
        self.moves, self.state = moves, 0

    def step(self):
        self.state = sample(Categorical(self.moves[self.state]))
        return self.state


def hmm_object(ys):
    stay, rates, moves = hmm_parameters()
    machine = Machine(moves)
    for y in ys:
        observe(Poisson(rates[machine.step()]), y)
    return {"stay": stay, "gap": rates[1] - rates[0]}


# --- Varying intercepts of counts: 60 groups, 600 rows ---
GROUP = np.arange(600) % 60
VISITS = rng.poisson(np.exp(rng.normal(1, 0.5, 60))[GROUP])
ROWS = [{"clinic": f"c{g}", "visits": int(v)} for g, v in zip(GROUP, VISITS)]


def groups_vector(group, ys):
    mu, tau = sample(Normal(0, 2)), sample(HalfNormal(1))
    level = sample(Normal(mu, tau), size=60)
    observe(Poisson(np.exp(level[group])), ys)
    return {"mu": mu, "tau": tau}


def groups_mem(rows):
    mu, tau = sample(Normal(0, 2)), sample(HalfNormal(1))
    level = lm.mem(lambda clinic: sample(Normal(mu, tau)))
    for row in rows:
        observe(Poisson(np.exp(level(row["clinic"]))), row["visits"])
    return {"mu": mu, "tau": tau}


def groups_scipy(group, ys):
    mu, tau = sample(Normal(0, 2)), sample(HalfNormal(1))
    level = sample(Normal(mu, tau), size=60)
    lm.factor(scipy.stats.poisson.logpmf(ys, np.exp(level[group])).sum())
    return {"mu": mu, "tau": tau}


def groups_frame(df):
    mu, tau = sample(Normal(0, 2)), sample(HalfNormal(1))
    for _, rows in df.groupby("clinic"):
        observe(Poisson(np.exp(sample(Normal(mu, tau)))), rows["visits"])
    return {"mu": mu, "tau": tau}


# --- An unknown number of steps in a level, 300 points ---
XS = np.linspace(0, 10, 301)[1:]
YS = np.select([XS < 2.5, XS < 4, XS < 7.5], [0.0, 1.5, 0.6], -0.8) + rng.normal(0, 0.7, 300)


def steps_splice(xs, ys):
    def piece():
        level = sample(Normal(0, 2))
        return lambda x: level

    points = lm.poisson_process(0.3)
    f = lm.splice(points, piece)
    for x, y in zip(xs, ys):
        observe(Normal(f(x), 0.7), y)
    return {"f(3)": f(3.0), "f(7.5)": f(7.49)}


def steps_count(xs, ys):
    k = sample(Poisson(3))
    cuts = np.sort(sample(lm.Uniform(0, 10), size=k))
    levels = sample(Normal(0, 2), size=k + 1)
    observe(Normal(levels[np.searchsorted(cuts, xs)], 0.7), ys)
    return {
        "f(3)": levels[np.searchsorted(cuts, 3.0)],
        "f(7.5)": levels[np.searchsorted(cuts, 7.49)],
    }


@dataclass
class Segment:
    end: float
    level: float


def steps_while(xs, ys):
    segments, end = [], 0.0
    while end < 10:
        end += sample(lm.Exponential(0.3))
        segments.append(Segment(end, sample(Normal(0, 2))))

    def f(x):
        return next(s.level for s in segments if x < s.end)

    observe(Normal(np.array([f(x) for x in xs]), 0.7), ys)
    return {"f(3)": f(3.0), "f(7.5)": f(7.49)}


def steps_sum(xs, ys):
    cuts = sorted(sample(lm.Uniform(0, 10)) for _ in range(sample(Poisson(3))))
    edges = [0.0, *cuts, 10.1]
    mean = np.zeros(len(xs))
    for low, high in zip(edges, edges[1:]):
        mean[(xs >= low) & (xs < high)] = sample(Normal(0, 2))
    observe(Normal(mean, 0.7), ys)
    return {"f(3)": mean[89], "f(7.5)": mean[224]}


# --- An unknown number of clusters, 90 points ---
POINTS = rng.normal(np.repeat([-4.0, 0.0, 1.5, 6.0], [15, 35, 30, 10]), 0.7)


def clusters_crp(ys, discount=0.0):
    seat, centre, tables = lm.crp(1.0, discount), lm.mem(lambda table: sample(Normal(0, 5))), []
    for y in ys:
        table = seat()
        observe(Normal(centre(table), 0.7), y)
        tables.append(table)
    return {"clusters": len(set(tables)), "first": centre(tables[0])}


def clusters_one_line(ys):
    seat, centre, tables = lm.crp(1.0), lm.mem(lambda table: sample(Normal(0, 5))), []
    for y in ys:
        table = seat(); observe(Normal(centre(table), 0.7), y); tables.append(table)  # fmt: skip
    return {"clusters": len(set(tables)), "first": centre(tables[0])}


def clusters_atoms(ys):
    draw = lm.dirichlet_process(1.0, Normal(0, 5))
    centres = [draw() for _ in ys]
    observe(Normal(np.array(centres), 0.7), ys)
    return {"clusters": len(set(centres)), "first": centres[0]}


def clusters_by_hand(ys):
    counts, centres = [], []
    for y in ys:
        table = sample(Categorical([*counts, 1.0]))
        if table == len(counts):
            counts.append(0)
            centres.append(sample(Normal(0, 5)))
        counts[table] += 1
        observe(Normal(centres[table], 0.7), y)
    return {"clusters": len(counts), "first": centres[0]}


GROUPS = {
    "hmm": {
        f.__name__: (f, (COUNTS,))
        for f in (hmm_one_loop, hmm_array, hmm_two_passes, hmm_lazy, hmm_recursive, hmm_object)
    },
    "groups": {
        "groups_vector": (groups_vector, (GROUP, VISITS)),
        "groups_mem": (groups_mem, (ROWS,)),
        "groups_scipy": (groups_scipy, (GROUP, VISITS)),
        "groups_frame": (groups_frame, (pd.DataFrame(ROWS),)),
    },
    "steps": {
        f.__name__: (f, (XS, YS)) for f in (steps_splice, steps_count, steps_while, steps_sum)
    },
    "clusters": {
        f.__name__: (f, (POINTS,))
        for f in (clusters_crp, clusters_one_line, clusters_atoms, clusters_by_hand)
    }
    | {"clusters_discount": (clusters_crp, (POINTS, 1e-9))},
}
