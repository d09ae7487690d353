"""A map that is constant on an unknown number of Voronoi cells, from 120 noisy points."""

import numpy as np

import lazymc as lm
from lazymc import DiscreteUniform, Normal, Uniform, observe, plots, sample

rng = np.random.default_rng(1)
POINTS = rng.uniform(0, 1, (120, 2))
X, Y = POINTS.T
READINGS = rng.normal(np.select([Y > 0.6 + 0.4 * X, X > 0.55 + 0.2 * Y], [1.5, -1.0], 0.2), 0.6)
DATA = POINTS, READINGS


def nearest(points, sites):
    return ((points[:, None, :] - sites[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)


def model(points, readings):
    k = sample(DiscreteUniform(2, 12))
    sites = sample(Uniform(0, 1), size=(k, 2))
    values = sample(Normal(0, 1.5), size=k)
    noise = sample(Uniform(0.1, 2))
    observe(Normal(values[nearest(points, sites)], noise), readings)
    return {
        "cells": k,
        "noise": noise,
        "map": lambda x, y: values[nearest(np.array([[x, y]]), sites)[0]],
    }


def picture(post, path):
    axis, draws = np.linspace(0, 1, 40), post.values.ravel()
    some = draws[:: max(len(draws) // 60, 1)]
    mean = np.mean([[[draw["map"](x, y) for x in axis] for y in axis] for draw in some], axis=0)
    colours = {"cmap": "RdBu_r", "vmin": -2, "vmax": 2}
    with plots.panels(path, 1, 3, size=(9, 3)) as (left, middle, right):
        left.scatter(X, Y, c=READINGS, s=14, **colours)
        left.set(title="readings", aspect="equal")
        middle.imshow(mean, origin="lower", extent=(0, 1, 0, 1), **colours)
        middle.set(title="posterior mean")
        plots.plot_histogram(post["cells"], "cells", ax=right)


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/voronoi.png")
