"""Small models with an unknown number of parts, in many spellings. Their weights are at most 1."""

import numpy as np

import lazymc as lm
from lazymc import (
    Bernoulli,
    Dirichlet,
    DiscreteUniform,
    Exponential,
    LogNormal,
    Normal,
    Poisson,
    Uniform,
    factor,
    sample,
)


def summary(places, heights, first=0.0):
    """Weighs the run, and gives quantities that see the count, the order and the pairing."""
    total = sum(x * h for x, h in zip(places, heights))
    factor(-0.15 * (total - 1) ** 2)
    gaps = np.diff(np.sort(places)) if len(places) > 1 else [0.5]
    return {
        "count": len(places),
        "total": np.tanh(total),
        "height": np.tanh(sum(heights)),
        "first": np.tanh(first + (heights[0] if len(heights) else 0.0)),
        "closest": min(gaps),
        "spread": sum(np.tanh((x - 0.5) ** 2) + np.tanh(h * h) for x, h in zip(places, heights)),
    }


def loop():
    places, heights = [], []
    for _ in range(sample(DiscreteUniform(0, 5))):
        places.append(sample(Uniform(0, 1)))
        heights.append(sample(LogNormal(-1, 1)))
    return summary(places, heights)


def arrays():
    k = sample(Poisson(2)) + 1
    rows = sample(Normal(0, 1), size=(2, k))
    weights = sample(Dirichlet(np.ones(k)))
    return summary(rows[0], weights * rows[1])


def sorted_cuts():
    k = sample(Poisson(2.5))
    cuts = np.sort(sample(Uniform(0, 1), size=k))
    levels = sample(Normal(0, 1), size=k + 1)
    factor(-0.3 * (levels[0] - 1) ** 2)
    return summary(cuts, levels[1:], levels[0])


def whole_cuts():
    cuts = sorted(sample(DiscreteUniform(0, 6)) for _ in range(sample(DiscreteUniform(0, 4))))
    return summary([x / 6 for x in cuts], [sample(Normal(0, 1)) for _ in cuts])


def gaps():
    ends, levels, end = [], [], 0.0
    while end < 1:
        end += sample(Exponential(2.5))
        ends.append(min(end, 2.0))
        levels.append(sample(Normal(0, 1)))
    return summary(ends, levels)


def recursion():
    def rest(start):
        end = start + sample(Exponential(2.5))
        return [] if end > 1 else [(end, sample(Normal(0, 1))), *rest(end)]

    parts = rest(0.0)
    return summary([x for x, _ in parts], [h for _, h in parts])


def flags():
    places, heights = [], []
    while sample(Bernoulli(0.65)):
        places.append(sample(Uniform(0, 1)))
        heights.append(sample(Normal(0, 1)) if sample(Bernoulli(0.5)) else 0.5)
    return summary(places, heights)


def thicknesses():
    k = sample(DiscreteUniform(1, 5))
    widths = lm.mem(lambda i: sample(Exponential(3)))
    depths = np.cumsum([widths(i) for i in range(k)])
    return summary(depths, sample(Normal(0, 1), size=k))


def spliced():
    def piece():
        level = sample(Normal(0, 1))
        return lambda x: level

    points = lm.poisson_process(sample(Uniform(2.2, 2.8)))
    f, places = lm.splice(points, piece), np.linspace(0, 1, 12)
    return summary(places, [f(x) / 3 for x in places]) | {"closest": min(points[0], 1.0)}


def marked():
    places, heights = [], []
    for x in lm.poisson_process(2.5):
        if x > 1:
            break
        places.append(x)
        heights.append(sample(Normal(0, 1)))
    return summary(places, heights)


MODELS = (
    *(loop, arrays, sorted_cuts, whole_cuts, gaps),
    *(recursion, flags, thicknesses, spliced, marked),
)


def matrix():
    """Its rows and its columns both look like columns of parts, and they share addresses."""
    k = sample(DiscreteUniform(2, 3))
    rows = [[sample(Normal(0, 1)) for _ in range(k)] for _ in range(k)]
    entries = [x for row in rows for x in row]
    return {"count": k, "first": rows[0][0], "equal": len(entries) - len(set(entries))}


def energies():
    """The log prior of every value is below -100."""
    k = sample(DiscreteUniform(0, 4))
    return summary([sample(Uniform(0, 1e52)) / 1e52 for _ in range(k)], np.ones(k))


def spiky():
    """Values are spread over hundreds of powers of ten."""
    k = sample(DiscreteUniform(0, 4))
    return summary([sample(lm.Gamma(0.005, rate=1)) for _ in range(k)], np.ones(k))


def points():
    return {"count": next(i for i, x in enumerate(lm.poisson_process(3.0)) if x > 1)}


def rare():
    heights = []
    while sample(Bernoulli(0.2)):
        heights.append(sample(Normal(0, 1)))
    return summary(heights, heights)
