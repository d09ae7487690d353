"""Inversion for layers of rock from temperatures in a borehole, through a SciPy solver."""

import numpy as np
from scipy.linalg import solve_banded

import lazymc as lm
from lazymc import LogNormal, Normal, observe, plots, sample

STEP = 0.05  # km
NODES = STEP * np.arange(1, 41)
FLUX, HEAT = 60.0, 2.0  # mW/m^2 that come from below, and that each km of rock adds
DEPTHS = np.array([0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6, 1.8, 2.0])
WARMING = np.array([4.1, 8.9, 12.5, 21.3, 29.2, 37.8, 40.9, 44.8, 47.9, 51.6])  # K over the surface
DATA = DEPTHS, WARMING


def rock():
    conductivity = sample(LogNormal(0.9, 0.4))
    return lambda depth: conductivity


def temperatures(conductivities):
    """The steady heat equation on the nodes, by finite volumes."""
    above = conductivities / STEP
    below = np.append(above[1:], 0.0)
    sources = np.full(len(NODES), HEAT * STEP)
    sources[-1] += FLUX
    return solve_banded((1, 1), np.array([-above, above + below, -below]), sources)


def model(depths, warming):
    conductivity = lm.splice(lm.poisson_process(rate=1.0), rock)
    solved = temperatures(conductivity(NODES - STEP / 2))
    observe(Normal(np.interp(depths, NODES, solved), 0.7), warming)
    return conductivity


def picture(post, path):
    with plots.panels(path, 1, 2, size=(7, 3)) as (left, right):
        left.plot(DEPTHS, WARMING, "ko", markersize=4)
        left.set(xlabel="depth (km)", ylabel="warming (K)")
        plots.plot_bands(post.values, NODES - STEP / 2, ax=right)
        right.set(xlabel="depth (km)", ylabel="conductivity (W/m/K)")


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/layered_earth.png")
