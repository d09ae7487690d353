"""More infinite mixtures, each in several spellings. The models of a group have the same answer."""

import numpy as np

import lazymc as lm
from lazymc import (
    Bernoulli,
    Beta,
    Categorical,
    DiscreteUniform,
    Gamma,
    HalfNormal,
    LogNormal,
    Normal,
    Poisson,
    observe,
    sample,
)

rng = np.random.default_rng(11)

# --- Counts with exposures, gamma rates and an unknown concentration ---
HOURS = rng.uniform(0.5, 3, 120)
FAULTS = rng.poisson(HOURS * rng.choice([1.0, 6.0, 20.0], 120))


def rates_crp(hours, faults):
    alpha = sample(Gamma(2, rate=2))
    seat, rate, tables = lm.crp(alpha), lm.mem(lambda table: sample(Gamma(1, rate=0.1))), []
    for time, count in zip(hours, faults):
        tables.append(table := seat())
        observe(Poisson(time * rate(table)), count)
    return {"clusters": len(set(tables)), "alpha": alpha, "first": rate(tables[0])}


def rates_vector(hours, faults):
    alpha = sample(Gamma(2, rate=2))
    draw = lm.dirichlet_process(alpha, lm.Exponential(0.1))
    rates = np.array([draw() for _ in faults])
    observe(Poisson(hours * rates), faults)
    return {"clusters": len(set(rates)), "alpha": alpha, "first": rates[0]}


def rates_two_passes(hours, faults):
    alpha = sample(Gamma(2, rate=2))
    sizes, labels = [1.0], [0]
    for _ in faults[1:]:
        option = sample(Categorical([alpha, *sizes]))
        if option == 0:
            sizes.append(0.0)
        labels.append(option - 1 if option else len(sizes) - 1)
        sizes[labels[-1]] += 1
    rates = sample(Gamma(1, rate=0.1), size=len(sizes))
    observe(Poisson(hours * rates[labels]), faults)
    return {"clusters": len(sizes), "alpha": alpha, "first": rates[0]}


def rates_coin(hours, faults):
    alpha = sample(Gamma(2, rate=2))
    sizes, rates = [], []
    for i, (time, count) in enumerate(zip(hours, faults)):
        if sample(Bernoulli(alpha / (alpha + i))):
            table = len(sizes)
            sizes.append(0)
            rates.append(sample(Gamma(1, rate=0.1)))
        else:
            table = sample(Categorical(sizes))
        sizes[table] += 1
        observe(Poisson(time * rates[table]), count)
    return {"clusters": len(sizes), "alpha": alpha, "first": rates[0]}


def rates_urn(hours, faults):
    alpha = sample(Gamma(2, rate=2))
    rates = []
    for time, count in zip(hours, faults):
        if rates and sample(Bernoulli(len(rates) / (alpha + len(rates)))):
            rates.append(rates[sample(DiscreteUniform(0, len(rates) - 1))])
        else:
            rates.append(sample(Gamma(1, rate=0.1)))
        observe(Poisson(time * rates[-1]), count)
    return {"clusters": len(set(rates)), "alpha": alpha, "first": rates[0]}


# --- Clusters with their own means and standard deviations, which are not conjugate ---
SIZES = rng.normal(*np.repeat([[-4.0, 0.0, 5.0], [0.4, 1.0, 1.6]], [30, 40, 30], axis=1))


def spreads_crp(ys):
    seat, tables = lm.crp(1.0), []
    mean = lm.mem(lambda table: sample(Normal(0, 5)))
    sd = lm.mem(lambda table: sample(LogNormal(0, 0.7)))
    for y in ys:
        table = seat()
        observe(Normal(mean(table), sd(table)), y)
        tables.append(table)
    return {"clusters": len(set(tables)), "mean": mean(tables[0]), "sd": sd(tables[0])}


def spreads_atoms(ys):
    draw = lm.dirichlet_process(1.0, lambda: (sample(Normal(0, 5)), sample(LogNormal(0, 0.7))))
    atoms = [draw() for _ in ys]
    observe(Normal(np.array([x[0] for x in atoms]), np.array([x[1] for x in atoms])), ys)
    return {"clusters": len(set(atoms)), "mean": atoms[0][0], "sd": atoms[0][1]}


def spreads_by_hand(ys):
    sizes, labels = [], []
    for _ in ys:
        labels.append(sample(Categorical([*sizes, 1.0])))
        if labels[-1] == len(sizes):
            sizes.append(0)
        sizes[labels[-1]] += 1
    means, sds = sample(Normal(0, 5), size=len(sizes)), sample(LogNormal(0, 0.7), size=len(sizes))
    observe(Normal(means[labels], sds[labels]), ys)
    return {"clusters": len(sizes), "mean": means[0], "sd": sds[0]}


# --- Subjects with several rows each, in no order; a discount, and an unknown noise ---
SUBJECT = rng.permutation(np.concatenate([np.arange(40), rng.integers(40, size=110)]))
SCORES = rng.normal(rng.choice([-2.0, 0.0, 3.0], 40)[SUBJECT], 0.8)


def subjects_crp(subject, ys):
    noise, seat = sample(HalfNormal(2)), lm.crp(0.5, 0.5)
    table, level = lm.mem(lambda who: seat()), lm.mem(lambda table: sample(Normal(0, 3)))
    for who, y in zip(subject, ys):
        observe(Normal(level(table(who)), noise), y)
    return {"clusters": len({table(who) for who in range(40)}), "noise": noise}


def subjects_by_hand(subject, ys):
    noise = sample(HalfNormal(2))
    weights, levels, own = [], [], np.zeros(40)
    for who in range(40):
        table = sample(Categorical([*weights, 0.5 + 0.5 * len(weights)]))
        if table == len(weights):
            weights.append(-0.5)
            levels.append(sample(Normal(0, 3)))
        weights[table] += 1
        own[who] = levels[table]
    observe(Normal(own[subject], noise), ys)
    return {"clusters": len(levels), "noise": noise}


# --- Twelve answers of yes or no from each of 60 people ---
ANSWERS = (rng.random((60, 12)) < rng.beta(0.7, 0.7, (3, 12))[np.arange(60) % 3]).astype(int)


def answers_crp(rows):
    seat, chance, tables = lm.crp(1.0), lm.mem(lambda table, question: sample(Beta(1, 1))), []
    for row in rows:
        table = seat()
        for question, answer in enumerate(row):
            observe(Bernoulli(chance(table, question)), answer)
        tables.append(table)
    return {"clusters": len(set(tables)), "first": chance(tables[0], 0)}


def answers_vector(rows):
    draw = lm.dirichlet_process(1.0, lambda: sample(lm.Uniform(0, 1), size=12))
    firsts = []
    for row in rows:
        chances = draw()
        observe(Bernoulli(chances), row)
        firsts.append(chances[0])
    return {"clusters": len(set(firsts)), "first": firsts[0]}


def group(args, *models):
    return {model.__name__: (model, args) for model in models}


GROUPS = {
    "rates": group(
        (HOURS, FAULTS), rates_crp, rates_vector, rates_two_passes, rates_coin, rates_urn
    ),
    "spreads": group((SIZES,), spreads_crp, spreads_atoms, spreads_by_hand),
    "subjects": group((SUBJECT, SCORES), subjects_crp, subjects_by_hand),
    "answers": group((ANSWERS,), answers_crp, answers_vector),
}
