"""Models with many discrete choices, each spelled in several ways. The data are simulated."""

import numpy as np
from scipy.special import expit

import lazymc as lm
from lazymc import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    Gamma,
    Geometric,
    HalfNormal,
    Normal,
    Poisson,
    Uniform,
    condition,
    factor,
    observe,
    sample,
)

rng = np.random.default_rng(11)


def markov_chain(moves, length):
    states = [0]
    for _ in range(length):
        states.append(rng.choice(len(moves), p=moves[states[-1]]))
    return np.array(states[1:])


# --- A mixture of three normals, 1,000 points ---
SIZES = rng.normal(np.array([-2.5, 0.0, 3.0])[rng.choice(3, 1000, p=[0.3, 0.5, 0.2])], 0.9)


def mixture_parameters():
    means = sample(Normal(np.array([-3.0, 0.0, 3.0]), 1))
    condition(means[0] < means[1] < means[2])
    return sample(Dirichlet([2, 2, 2])), means, sample(HalfNormal(2))


def mixture_loop(ys):
    shares, means, sd = mixture_parameters()
    for y in ys:
        observe(Normal(means[sample(Categorical(shares))], sd), y)
    return {"share": shares[0], "mean": means[1], "sd": sd}


def mixture_vector(ys):
    shares, means, sd = mixture_parameters()
    observe(Normal(means[sample(Categorical(shares), size=len(ys))], sd), ys)
    return {"share": shares[0], "mean": means[1], "sd": sd}


def mixture_mem(ys):
    shares, means, sd = mixture_parameters()
    kind = lm.mem(lambda i: sample(Categorical(shares)))
    observe(Normal(np.array([means[kind(i)] for i in range(len(ys))]), sd), ys)
    return {"share": shares[0], "mean": means[1], "sd": sd}


def mixture_generator(ys):
    shares, means, sd = mixture_parameters()

    def components():
        while True:
            yield sample(Categorical(shares, [Normal(mean, sd) for mean in means]))

    for y, component in zip(ys, components()):
        observe(component, y)
    return {"share": shares[0], "mean": means[1], "sd": sd}


# --- Three regimes with unknown transitions, means and noise, 1,000 steps ---
LEVELS = rng.normal(np.array([-2.0, 0.0, 2.0])[markov_chain(0.05 + 0.85 * np.eye(3), 1000)], 0.9)


def regime_parameters():
    moves = [
        sample(Dirichlet([6, 1, 1])),
        sample(Dirichlet([1, 6, 1])),
        sample(Dirichlet([1, 1, 6])),
    ]
    return moves, sample(Normal(np.array([-2.0, 0.0, 2.0]), 0.4)), sample(HalfNormal(2))


def regimes_loop(ys):
    moves, means, sd = regime_parameters()
    state = sample(Categorical([1, 1, 1]))
    for t in range(len(ys)):
        if t:
            state = sample(Categorical(moves[state]))
        observe(Normal(means[state], sd), ys[t])
    return {"stay": moves[1][1], "mean": means[1], "sd": sd}


def regimes_mem(ys):
    moves, means, sd = regime_parameters()
    state = lm.mem(lambda t: sample(Categorical(moves[state(t - 1)] if t else np.ones(3))))
    for t, y in enumerate(ys):
        observe(Normal(means[state(t)], sd), y)
    return {"stay": moves[1][1], "mean": means[1], "sd": sd}


def regimes_generator(ys):
    moves, means, sd = regime_parameters()

    def states():
        state = sample(Categorical([1, 1, 1]))
        for _ in ys[1:]:
            yield state
            state = sample(Categorical(moves[state]))
        yield state

    observe(Normal(means[np.array(list(states()))], sd), ys)
    return {"stay": moves[1][1], "mean": means[1], "sd": sd}


# --- Wet and dry days that depend on the two days before, 500 days ---
_wet = [0, 0]
for _ in range(500):
    _wet.append(int(rng.random() < [0.1, 0.5, 0.9][_wet[-1] + _wet[-2]]))
GAUGE = rng.normal(2.0 * np.array(_wet[2:]), 0.8)


def rain_parameters():
    return sample(Beta(np.array([1, 2, 4]), np.array([4, 2, 1]))), sample(Normal(2, 0.5))


def rain_variables(ys):
    chances, rise = rain_parameters()
    yesterday = before = 0
    for y in ys:
        yesterday, before = int(sample(Bernoulli(chances[yesterday + before]))), yesterday
        observe(Normal(rise * yesterday, 0.8), y)
    return {"after one": chances[1], "rise": rise}


def rain_array(ys):
    chances, rise = rain_parameters()
    wet = np.zeros(len(ys) + 2, dtype=int)
    for t in range(len(ys)):
        wet[t + 2] = sample(Bernoulli(chances[wet[t : t + 2].sum()]))
    observe(Normal(rise * wet[2:], 0.8), ys)
    return {"after one": chances[1], "rise": rise}


# --- Seven appliances that share a meter (a factorial hidden Markov model), 150 readings ---
POWER = np.array([1.0, 1.7, 2.6, 3.9, 5.1, 6.8, 8.3])
METER = sum(x * markov_chain([[0.95, 0.05], [0.1, 0.9]], 150) for x in POWER) + rng.normal(
    0, 2, 150
)


def meter_rows(ys, power):
    sd, on, used = sample(HalfNormal(3)), np.zeros(len(power)), 0.0
    for y in ys:
        on = 1.0 * sample(Bernoulli(0.05 + 0.85 * on))
        observe(Normal(on @ power, sd), y)
        used += on[-1]
    return {"sd": sd, "used": used}


def meter_columns(ys, power):
    sd, total = sample(HalfNormal(3)), np.zeros(len(ys))
    for watts in power:
        on, used = False, 0.0
        for t in range(len(ys)):
            on = sample(Bernoulli(0.9)) if on else sample(Bernoulli(0.05))
            total[t] += watts * on
            used += on
    observe(Normal(total, sd), ys)
    return {"sd": sd, "used": used}


# --- A noisy image with an Ising prior, 24 by 24 ---
_x, _y = np.meshgrid(np.arange(24), np.arange(24))
IMAGE = rng.normal(np.where(np.hypot(_x - 11, _y - 13) < 8, 1.0, -1.0), 1.2)


def ising_array(image):
    sd, (height, width) = sample(HalfNormal(2)), image.shape
    spins = 2 * sample(Bernoulli(0.5), size=image.shape) - 1
    for i in range(height):
        for j in range(width):
            if i:
                factor(0.4 * spins[i, j] * spins[i - 1, j])
            if j:
                factor(0.4 * spins[i, j] * spins[i, j - 1])
    observe(Normal(spins, sd), image)
    return {"sd": sd, "mean": spins.mean()}


def ising_mem(image):
    sd, (height, width) = sample(HalfNormal(2)), image.shape
    spin, total = lm.mem(lambda i, j: sample(Categorical([1, 1], [-1, 1]))), 0
    for i in range(height):
        for j in range(width):
            neighbours = (spin(i - 1, j) if i else 0) + (spin(i, j - 1) if j else 0)
            factor(0.4 * spin(i, j) * neighbours)
            observe(Normal(spin(i, j), sd), image[i, j])
            total += spin(i, j)
    return {"sd": sd, "mean": total / image.size}


# --- Two latent classes, 500 people and 8 items ---
_ill = rng.random(500) < 0.35
ANSWERS = 1 * (rng.random((500, 8)) < np.where(_ill[:, None], 0.7, np.linspace(0.15, 0.45, 8)))


def class_parameters():
    return sample(Beta(2, 2)), sample(Beta(2, 5), size=8), sample(Beta(5, 2), size=8)


def classes_loop(answers):
    prevalence, low, high = class_parameters()
    for row in answers:
        observe(Bernoulli(high if sample(Bernoulli(prevalence)) else low), row)
    return {"prevalence": prevalence, "low": low[7], "high": high[7]}


def classes_matrix(answers):
    prevalence, low, high = class_parameters()
    ill = sample(Bernoulli(prevalence), size=len(answers))
    observe(Bernoulli(np.where(ill[:, None], high, low)), answers)
    return {"prevalence": prevalence, "low": low[7], "high": high[7]}


def classes_by_item(answers):
    prevalence, low, high = class_parameters()
    ill = [sample(Bernoulli(prevalence)) for _ in answers]
    for item in range(8):
        for person, answer in enumerate(answers[:, item]):
            observe(Bernoulli(high[item] if ill[person] else low[item]), answer)
    return {"prevalence": prevalence, "low": low[7], "high": high[7]}


# --- Occupancy of 300 ponds, with 4 visits to each ---
COVER = rng.normal(size=300)
SEEN = 1 * ((rng.random(300) < expit(0.3 + COVER))[:, None] & (rng.random((300, 4)) < 0.3))


def occupancy_branch(cover, seen):
    a, b, p = sample(Normal(0, 2)), sample(Normal(0, 2)), sample(Beta(1, 1))
    occupied = 0
    for x, visits in zip(cover, seen):
        if sample(Bernoulli(expit(a + b * x))):
            occupied += 1
            for visit in visits:
                observe(Bernoulli(p), visit)
        else:
            condition(visits.sum() == 0)
    return {"a": a, "b": b, "p": p, "occupied": occupied}


def occupancy_vector(cover, seen):
    a, b, p = sample(Normal(0, 2)), sample(Normal(0, 2)), sample(Beta(1, 1))
    z = sample(Bernoulli(logit=a + b * cover))
    observe(Binomial(4, z * p), seen.sum(axis=1))
    return {"a": a, "b": b, "p": p, "occupied": z.sum()}


def occupancy_two_passes(cover, seen):
    a, b, p = sample(Normal(0, 2)), sample(Normal(0, 2)), sample(Beta(1, 1))
    z = sample(Bernoulli(logit=a + b * cover))
    for i in range(len(z)):
        if z[i]:
            for visit in seen[i]:
                observe(Bernoulli(p), visit)
        else:
            condition(seen[i].sum() == 0)
    return {"a": a, "b": b, "p": p, "occupied": z.sum()}


# --- Survival of 200 marked birds over 6 years (Cormack-Jolly-Seber) ---
RESIGHTED = 1 * ((rng.random((200, 6)) < 0.75).cumprod(axis=1) * (rng.random((200, 6)) < 0.5))


def survival_matrix(seen):
    phi, p = sample(Beta(1, 1)), sample(Beta(1, 1))
    alive = np.ones((len(seen), 7))
    for year in range(6):
        alive[:, year + 1] = sample(Bernoulli(phi * alive[:, year]))
    observe(Bernoulli(p * alive[:, 1:]), seen)
    return {"phi": phi, "p": p}


def survival_loops(seen):
    phi, p = sample(Beta(1, 1)), sample(Beta(1, 1))
    for history in seen:
        alive = True
        for y in history:
            alive = sample(Bernoulli(phi * alive))
            observe(Bernoulli(p * alive), y)
    return {"phi": phi, "p": p}


# --- The size of a population whose animals differ in how easily they are caught ---
CAUGHT = np.append(rng.binomial(5, expit(rng.normal(-0.5, 0.8, 100))), np.zeros(100, int))


def population_vector(caught):
    omega, mu, sigma = sample(Uniform(0, 1)), sample(Normal(0, 1.5)), sample(HalfNormal(1))
    ease = sample(Normal(mu, sigma), size=len(caught))
    real = sample(Bernoulli(omega), size=len(caught))
    observe(Binomial(5, real * expit(ease)), caught)
    return {"omega": omega, "mu": mu, "sigma": sigma, "size": real.sum()}


def population_loop(caught):
    omega, mu, sigma = sample(Uniform(0, 1)), sample(Normal(0, 1.5)), sample(HalfNormal(1))
    size = 0
    for y in caught:
        if sample(Bernoulli(omega)):
            size += 1
            observe(Binomial(5, logit=sample(Normal(mu, sigma))), y)
        else:
            condition(y == 0)
    return {"omega": omega, "mu": mu, "sigma": sigma, "size": size}


rng = np.random.default_rng(5)

# --- Whether each of 100 pupils has learned a skill, over 10 questions (knowledge tracing) ---
_known = np.maximum.accumulate(rng.random((100, 10)) < 0.2, axis=1)
CORRECT = 1 * (rng.random((100, 10)) < np.where(_known, 0.9, 0.25))


def skill_parameters():
    return sample(Beta(1, 3)), sample(Uniform(0, 0.5)), sample(Uniform(0, 0.5))


def skill_chain(correct):
    learn, guess, slip = skill_parameters()
    for answers in correct:
        known = False
        for y in answers:
            known = sample(Bernoulli(1.0 if known else learn))
            observe(Bernoulli(1 - slip if known else guess), y)
    return {"learn": learn, "guess": guess, "slip": slip}


def skill_or(correct):
    learn, guess, slip = skill_parameters()
    for answers in correct:
        known = False
        for y in answers:
            known = known or sample(Bernoulli(learn))
            observe(Bernoulli(1 - slip if known else guess), y)
    return {"learn": learn, "guess": guess, "slip": slip}


def skill_matrix(correct):
    learn, guess, slip = skill_parameters()
    known = np.zeros(len(correct))
    for t in range(correct.shape[1]):
        known = 1.0 * sample(Bernoulli(known + (1 - known) * learn))
        observe(Bernoulli(guess + known * (1 - slip - guess)), correct[:, t])
    return {"learn": learn, "guess": guess, "slip": slip}


def skill_wait(correct):
    learn, guess, slip = skill_parameters()
    for answers in correct:
        wait = sample(Geometric(learn))
        for t, y in enumerate(answers):
            observe(Bernoulli(1 - slip if t + 1 >= wait else guess), y)
    return {"learn": learn, "guess": guess, "slip": slip}


# --- Birds in 100 woods, each counted 4 times (an N-mixture model) ---
FOREST = rng.normal(size=100)
BIRDS = rng.binomial(rng.poisson(np.exp(1.3 + 0.5 * FOREST))[:, None], 0.55, (100, 4))


def abundance_parameters():
    return sample(Normal(1, 1)), sample(Normal(0, 1)), sample(Beta(2, 2))


def abundance_loop(forest, birds):
    a, b, p = abundance_parameters()
    for x, counts in zip(forest, birds):
        n = sample(Poisson(np.exp(a + b * x)))
        for count in counts:
            observe(Binomial(n, p), count)
    return {"a": a, "b": b, "p": p}


def abundance_vector(forest, birds):
    a, b, p = abundance_parameters()
    n = sample(Poisson(np.exp(a + b * forest)))
    observe(Binomial(n[:, None], p), birds)
    return {"a": a, "b": b, "p": p}


def abundance_mem(forest, birds):
    a, b, p = abundance_parameters()
    n = lm.mem(lambda site: sample(Poisson(np.exp(a + b * forest[site]))))
    for visit in range(4):
        for site in range(len(birds)):
            observe(Binomial(n(site), p), birds[site, visit])
    return {"a": a, "b": b, "p": p}


# --- A trait that changes along a tree with 128 tips ---
_trait = np.zeros(1, int)
for _ in range(7):
    _trait = np.repeat(_trait, 2) ^ (rng.random(2 * len(_trait)) < 0.12)
TIPS = rng.normal(2.0 * _trait, 0.8)


def tree_states(tips):
    change, rise = sample(Beta(1, 4)), sample(Normal(2, 1))

    def descend(state, low, high):
        if high - low == 1:
            observe(Normal(rise * state, 0.8), tips[low])
            return
        middle = (low + high) // 2
        for a, b in ((low, middle), (middle, high)):
            descend(int(sample(Bernoulli(1 - change if state else change))), a, b)

    descend(0, 0, len(tips))
    return {"change": change, "rise": rise}


def tree_flips(tips):
    change, rise = sample(Beta(1, 4)), sample(Normal(2, 1))

    def descend(state, low, high):
        if high - low == 1:
            observe(Normal(rise * state, 0.8), tips[low])
            return
        middle = (low + high) // 2
        for a, b in ((low, middle), (middle, high)):
            descend(1 - state if sample(Bernoulli(change)) else state, a, b)

    descend(0, 0, len(tips))
    return {"change": change, "rise": rise}


# --- A mixture of three normals with outliers, 300 points ---
MIXED = np.where(
    rng.random(300) < 0.08,
    rng.normal(0, 10, 300),
    rng.normal(np.array([-3.0, 0, 3])[rng.choice(3, 300)], 0.7),
)


def nested_loop(ys):
    p, w, means = (
        sample(Beta(1, 9)),
        sample(Dirichlet([2, 2, 2])),
        sample(Normal(np.array([-3.0, 0, 3]), 0.5)),
    )
    for y in ys:
        if sample(Bernoulli(p)):
            observe(Normal(0, 10), y)
        else:
            observe(Normal(means[sample(Categorical(w))], 0.7), y)
    return {"p": p, "w": w[0], "mean": means[1]}


def nested_flags(ys):
    p, w, means = (
        sample(Beta(1, 9)),
        sample(Dirichlet([2, 2, 2])),
        sample(Normal(np.array([-3.0, 0, 3]), 0.5)),
    )
    for y in ys:
        wild, z = sample(Bernoulli(p)), sample(Categorical(w))
        observe(Normal(0, 10) if wild else Normal(means[z], 0.7), y)
    return {"p": p, "w": w[0], "mean": means[1]}


# --- 300 counts that are seen with noise ---
NOISY = rng.normal(rng.poisson(4, 300), 0.8)


def latents_loop(ys):
    rate, sd = sample(Gamma(2, rate=0.5)), sample(HalfNormal(1))
    for y in ys:
        observe(Normal(sample(Poisson(rate)), sd), y)
    return {"rate": rate, "sd": sd}


def latents_vector(ys):
    rate, sd = sample(Gamma(2, rate=0.5)), sample(HalfNormal(1))
    observe(Normal(sample(Poisson(rate), size=len(ys)), sd), ys)
    return {"rate": rate, "sd": sd}


DATA = {
    "mixture": (SIZES,),
    "regimes": (LEVELS,),
    "rain": (GAUGE,),
    "meter": (METER, POWER),
    "ising": (IMAGE,),
    "classes": (ANSWERS,),
    "occupancy": (COVER, SEEN),
    "survival": (RESIGHTED,),
    "population": (CAUGHT,),
    "skill": (CORRECT,),
    "abundance": (FOREST, BIRDS),
    "tree": (TIPS,),
    "nested": (MIXED,),
    "latents": (NOISY,),
}
GROUPS = {
    group: {
        name: (model, args)
        for name, model in globals().items()
        if name.startswith(f"{group}_") and not name.endswith("_parameters")
    }
    for group, args in DATA.items()
}
