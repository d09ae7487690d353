"""Regression with a smooth random function, whose length scale is inferred too."""

import math

import numpy as np

import lazymc as lm
from lazymc import LogNormal, Normal, observe, plots, sample

XS = [0.4, 1.1, 1.7, 2.6, 3.1, 6.2, 6.9, 7.8]
YS = [0.3, 1.0, 1.1, 0.4, -0.1, -0.3, 0.5, 1.2]
DATA = XS, YS


def model(xs, ys):
    length = sample(LogNormal(0.3, 0.5))
    f = lm.gaussian_process(lambda s, t: math.exp(-0.5 * ((s - t) / length) ** 2))
    observe(Normal(f(xs), 0.15), ys)
    return {"length": length, "f": f}


def picture(post, path):
    curves = [value["f"] for value in post.values.ravel()]
    with plots.panels(path, size=(6, 3)) as ax:
        plots.plot_bands(curves, np.linspace(0, 10, 50), most=400, ax=ax)
        ax.plot(XS, YS, "ko", markersize=4)
        ax.set(xlabel="x", ylabel="f(x)")


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/gaussian_process.png")
