"""Inversion for layers of rock from temperatures in a borehole, through a SciPy solver."""

import numpy as np
from scipy.linalg import solve_banded

import lazymc as lm
from lazymc import DiscreteUniform, LogNormal, Normal, Uniform, observe, plots, sample

BOTTOM = 2.0  # km
FLUX = 60.0  # mW/m^2, from below
DEPTHS = np.linspace(0.1, BOTTOM, 20)


def temperatures(interfaces, conductivities):
    """The steady heat equation by finite volumes, with a node at the bottom of each layer."""
    nodes = np.concatenate(([0.0], interfaces, [BOTTOM]))
    above = conductivities / np.maximum(np.diff(nodes), 1e-6)
    below = np.append(above[1:], 0.0)
    sources = np.zeros(len(above))
    sources[-1] = FLUX
    solved = solve_banded((1, 1), np.array([-above, above + below, -below]), sources)
    return np.interp(DEPTHS, nodes, np.append(0.0, solved))


TRUTH = np.array([0.55, 1.2]), np.array([3.2, 1.7, 2.8])
WARMING = np.random.default_rng(0).normal(temperatures(*TRUTH), 0.7)  # K over the surface
DATA = (WARMING,)


def model(warming):
    k = sample(DiscreteUniform(1, 6))
    interfaces = np.sort(sample(Uniform(0, BOTTOM), size=k))
    conductivities = sample(LogNormal(0.9, 0.4), size=k + 1)
    noise = sample(Uniform(0.3, 2))
    observe(Normal(temperatures(interfaces, conductivities), noise), warming)
    return lambda depth: conductivities[np.searchsorted(interfaces, depth)]


def picture(post, path):
    with plots.panels(path, 1, 2, size=(7, 3)) as (left, right):
        left.plot(DEPTHS, WARMING, "ko", markersize=4)
        left.set(xlabel="depth (km)", ylabel="warming (K)")
        plots.plot_bands(post.values, np.linspace(0, BOTTOM, 100), ax=right)
        right.stairs(TRUTH[1], [0, *TRUTH[0], BOTTOM], baseline=None, color="k", linestyle=":")
        right.set(xlabel="depth (km)", ylabel="conductivity (W/m/K)")


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/layered_earth.png")
