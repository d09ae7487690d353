"""Regression with Brownian motion, alone and with jumps at random times."""

import numpy as np

import lazymc as lm
from lazymc import Normal, observe, plots, sample

TIMES = [0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0]
PRICES = [0.1, 0.4, 0.2, 0.5, 0.4, 2.9, 3.1, 2.8, 3.0, 3.3]
DATA = TIMES, PRICES


def level():
    height = sample(Normal(0, 2))
    return lambda t: height


def model(times, prices):
    plain, drift = lm.wiener(), lm.wiener()
    levels = lm.splice(lm.poisson_process(rate=0.2), level)
    curves = {
        "Wiener": lambda t: 1.2 * plain(t),
        "jump diffusion": lambda t: levels(t) + 0.3 * drift(t),
    }
    for curve in curves.values():  # two separate fits to the same data
        for t, price in zip(times, prices):
            observe(Normal(curve(t), 0.15), price)
    return curves


def picture(post, path):
    with plots.panels(path, 1, 2, size=(7, 3)) as axes:
        for ax, name in zip(axes, ["Wiener", "jump diffusion"]):
            curves = [value[name] for value in post.values.ravel()]
            plots.plot_curves(curves, np.linspace(0, 7, 200), most=40, ax=ax)
            ax.plot(TIMES, PRICES, "ko", markersize=4)
            ax.set(title=name, xlabel="time", ylim=(-2, 6))


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/jump_diffusion.png")
