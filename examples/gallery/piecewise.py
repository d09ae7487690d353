"""Regression with straight pieces, whose number and ends are unknown."""

import numpy as np

import lazymc as lm
from lazymc import Normal, observe, plots, sample

CUTS = [0.8, 1.9, 2.4, 3.7, 4.5, 5.8, 6.2, 7.4, 8.9]
SLOPES = np.array([1.5, -0.5, 0.0, 1.0, 1.0, -1.2, 0.3, 0.3, -0.8, 0.6])
INTERCEPTS = np.array([0.0, 3.0, 0.6, -1.5, -2.0, 7.0, 0.5, -0.2, 6.5, -4.0])
XS = np.linspace(0, 10, 200, endpoint=False)
PIECES = np.searchsorted(CUTS, XS)
YS = np.random.default_rng(0).normal(SLOPES[PIECES] * XS + INTERCEPTS[PIECES], 0.4)
DATA = XS, YS


def line():
    slope, intercept = sample(Normal(0, 1)), sample(Normal(0, 4))
    return lambda x: slope * x + intercept


def model(xs, ys):
    f = lm.splice(lm.poisson_process(rate=0.8), line)
    for x, y in zip(xs, ys):
        observe(Normal(f(x), 0.4), y)
    return f


def picture(post, path):
    with plots.panels(path, size=(6, 3)) as ax:
        ax.plot(XS, YS, ".", color="0.55", markersize=3)
        plots.plot_curves(post.values, np.linspace(0, 11, 500), ax=ax)
        ax.set(xlabel="x", ylabel="f(x)", ylim=(-2, 5))


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/piecewise.png")
