"""Models with several modes, each with the exact means of what it returns."""

import math

import numpy as np

from lazymc import Bernoulli, Normal, Uniform, condition, factor, observe, sample


def two_bells(size, place, left_sd, right_sd):
    """Bells of mass 0.3 and 0.7 at opposite corners of a box."""
    xs = [sample(Uniform(-10, 10)) for _ in range(size)]
    left = math.log(0.3) + Normal(-place, left_sd).log_likelihood(xs)
    right = math.log(0.7) + Normal(place, right_sd).log_likelihood(xs)
    factor(np.logaddexp(left, right))
    return {"x": xs[0], "right": xs[0] > 0}


def lopsided():
    """The left mode has a tenth of the prior behind it, and as much mass as the right."""
    x = sample(Uniform(-10, 10))
    others = [sample(Normal(0, 5)) for _ in range(3)]
    observe(Normal(-9 if x < -8 else 2, 0.01), x)
    observe(Normal(-3 if x < -8 else 3, 0.01), others)
    return {"x": x, "right": x > 0}


def switching_labels(ys):
    """Three means with one prior, so each is as likely as another to be the least."""
    means = [sample(Normal(0, 10)) for _ in range(3)]
    for y in ys:
        factor(np.logaddexp.reduce(np.array([Normal(mean, 0.5).log_prob(y) for mean in means])))
    return {"first": means[0], "first_least": means[0] == min(means), "below": means[1] < means[2]}


def aliased(ys):
    """Seen at whole times, frequencies `f`, `1 - f`, `1 + f` and so on look alike."""
    frequency = sample(Uniform(0, 3))
    for t, y in enumerate(ys):
        observe(Normal(math.cos(2 * math.pi * frequency * t), 0.3), y)
    return {"frequency": frequency, "low": frequency < 1}


def magnet(size):
    """Spins that all point one way, with a field that favours one of the two."""
    total = sum(1 if sample(Bernoulli(0.5)) else -1 for _ in range(size))
    factor(3 * total**2 / size + 0.5 * total / size)
    return {"up": total > 0}


def islands():
    """Two small balls, one of which has 1.2 times the radius of the other."""
    xs = [sample(Uniform(-1, 1)) for _ in range(4)]
    left, right = sum((x + 0.6) ** 2 for x in xs), sum((x - 0.6) ** 2 for x in xs)
    condition(left < 0.1**2 or right < 0.12**2)
    return {"right": xs[0] > 0}


def rival_explanations():
    """Two branches of different sizes, in which each choice is measured closely."""
    large = sample(Bernoulli(0.5))
    if large:
        observe(Normal(0, 0.01), [sample(Normal(0, 1)) for _ in range(5)])
        factor(2 * math.log(2 * math.pi) / 2)
    else:
        observe(Normal(0, 0.01), [sample(Normal(0, 1)) for _ in range(3)])
    return {"large": large}


def chance_of_up(size):
    totals = np.arange(-size, size + 1, 2)
    counts = np.array([math.comb(size, ups) for ups in range(size + 1)], float)
    weights = counts * np.exp(3 * totals**2 / size + 0.5 * totals / size)
    return weights[totals > 0].sum() / weights.sum()


CLUSTERS = [centre + offset for centre in (-6, 0, 6) for offset in np.linspace(-1, 1, 15).tolist()]
WAVE = [math.cos(2 * math.pi * 0.21 * t) for t in range(40)]
BELLS = {"x": 1.6, "right": 0.7}
MULTIMODAL = {
    "unequal_widths": (two_bells, (1, 4.0, 1.0, 0.02), BELLS),
    "eight_dimensions": (two_bells, (8, 4.0, 0.1, 0.1), BELLS),
    "unequal_in_five": (two_bells, (5, 4.0, 0.1, 0.3), BELLS),
    "lopsided": (lopsided, (), {"x": -3.5, "right": 0.5}),
    "switching_labels": (
        switching_labels,
        (CLUSTERS,),
        {"first": 0, "first_least": 1 / 3, "below": 0.5},
    ),
    "aliased": (aliased, (WAVE,), {"frequency": 1.5, "low": 1 / 3}),
    "magnet": (magnet, (21,), {"up": chance_of_up(21)}),
    "islands": (islands, (), {"right": 1.2**4 / (1 + 1.2**4)}),
    "rival_explanations": (rival_explanations, (), {"large": 0.5}),
}
