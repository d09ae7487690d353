"""Regression with straight pieces, whose number and ends are unknown."""

import numpy as np

import lazymc as lm
from lazymc import Normal, observe, plots, sample

XS = [0.3, 0.9, 1.5, 2.2, 2.8, 3.4, 4.1, 4.7, 5.3, 6.0, 6.6, 7.2]
YS = [0.4, 1.1, 1.4, 2.3, 2.9, 0.6, 0.3, 0.5, 0.2, 3.1, 2.3, 1.8]
DATA = XS, YS


def line():
    slope, intercept = sample(Normal(0, 1)), sample(Normal(0, 4))
    return lambda x: slope * x + intercept


def model(xs, ys):
    f = lm.splice(lm.poisson_process(rate=0.2), line)
    for x, y in zip(xs, ys):
        observe(Normal(f(x), 0.2), y)
    return f


def picture(post, path):
    with plots.panels(path, size=(6, 3)) as ax:
        plots.plot_curves(post.values, np.linspace(0, 9, 300), ax=ax)
        ax.plot(XS, YS, "ko", markersize=4)
        ax.set(xlabel="x", ylabel="f(x)", ylim=(-2, 5))


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/piecewise.png")
