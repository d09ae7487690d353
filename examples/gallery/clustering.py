"""Clustering with a Dirichlet process, which leaves the number of clusters open."""

import numpy as np
from matplotlib.patches import Circle

import lazymc as lm
from lazymc import Normal, observe, plots, sample

SPREAD = 0.6
CENTRES = np.array([[-2.5, -1.0], [2.0, -1.5], [0.0, 2.5], [2.8, 0.2], [-2.8, 2.2], [-0.3, -2.4]])
SIZES = [120, 100, 80, 60, 30, 10]
XS, YS = np.random.default_rng(0).normal(CENTRES.repeat(SIZES, axis=0), SPREAD).T.copy()
DATA = XS, YS


def model(xs, ys):
    next_centre = lm.dirichlet_process(1.0, lambda: (sample(Normal(0, 2)), sample(Normal(0, 2))))
    centres = set()
    for x, y in zip(xs, ys):
        centre = next_centre()
        observe(Normal(centre[0], SPREAD), x)
        observe(Normal(centre[1], SPREAD), y)
        centres.add(centre)
    return {"clusters": len(centres), "centres": centres}


def draw_clusters(ax, value):
    for centre in value["centres"]:
        ax.add_patch(Circle(centre, 2 * SPREAD, fill=False, color=plots.style.BLUE))


def picture(post, path):
    with plots.panels(path, 1, 2, size=(7, 3)) as (left, right):
        plots.plot_overlay(post.values, draw_clusters, most=80, ax=left)
        left.plot(XS, YS, "k.", markersize=2)
        left.set(xlim=(-4.5, 4.5), ylim=(-4.5, 4.5), aspect="equal")
        plots.plot_histogram(post["clusters"], "clusters", ax=right)


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/clustering.png")
