"""Classification with a Mondrian: a square cut into blocks, each with its own chance of a yes."""

import numpy as np

import lazymc as lm
from lazymc import Bernoulli, Beta, observe, plots

POINTS = np.random.default_rng(1).uniform(size=(40, 2))
LABELS = (POINTS[:, 0] > 0.4) & (POINTS[:, 1] < 0.65)
DATA = POINTS, LABELS


def model(points, labels):
    chance = lm.mondrian(1.0, [(0, 1), (0, 1)], Beta(0.5, 0.5))
    for point, label in zip(points, labels):
        observe(Bernoulli(chance(point)), label)
    return chance


def picture(post, path):
    grid = np.linspace(0.01, 0.99, 40)
    draws = np.random.default_rng(1).choice(post.values.ravel(), min(60, post.values.size))
    images = [[[chance(x, y) for x in grid] for y in grid] for chance in draws]
    shown = {"one draw": images[0], "another": images[1], "the mean": np.mean(images, axis=0)}
    with plots.panels(path, 1, 3, size=(7.5, 2.8)) as axes:
        for ax, (title, image) in zip(axes, shown.items()):
            ax.imshow(image, cmap="Blues", vmin=0, vmax=1.3, origin="lower", extent=(0, 1, 0, 1))
            ax.scatter(*POINTS.T, c=np.where(LABELS, "black", "white"), edgecolors="black", s=14)
            ax.set(title=title)


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/mondrian.png")
