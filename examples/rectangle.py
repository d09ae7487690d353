"""The rectangle game: which rectangle were these points drawn from?

    python examples/rectangle.py [FOLDER]

A random walk with small steps first, to see what a poor chain looks like; then the defaults.
docs/tutorial-rectangle.md goes through the pictures.
"""

import sys
import warnings
from itertools import islice
from pathlib import Path

from matplotlib.patches import Rectangle

import lazymc as lm
from lazymc import Uniform, condition, observe, plots, sample

XS, YS = [0.40, 0.50, 0.46, 0.43], [0.70, 0.40, 0.63, 0.51]
WHOLE_SQUARE = {"x1": 0.0, "x2": 1.0, "y1": 0.0, "y2": 1.0}


def rectangle(xs, ys):
    x1, x2 = sample(Uniform(0, 1)), sample(Uniform(0, 1))
    y1, y2 = sample(Uniform(0, 1)), sample(Uniform(0, 1))
    condition(x1 < x2 and y1 < y2)
    observe(Uniform(x1, x2), xs)
    observe(Uniform(y1, y2), ys)
    return {"x1": x1, "x2": x2, "y1": y1, "y2": y2}


def draw_rectangle(ax, r):
    ax.add_patch(Rectangle((r["x1"], r["y1"]), r["x2"] - r["x1"], r["y2"] - r["y1"]))


def show(post, out):
    """Print a posterior, and draw its rectangles, its corners and its autocorrelation."""
    print(post, end="\n\n")
    with plots.panels(out / "rectangles.png", size=(4.6, 4.4)) as ax:
        plots.plot_overlay(post.values, draw_rectangle, best=post.best, ax=ax)
        ax.plot(XS, YS, "ko", markersize=4)
        ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="x", ylabel="y")
    with plots.panels(out / "histograms.png", 1, 4, size=(9, 2.4)) as axes:
        for ax, name in zip(axes, post):
            plots.plot_histogram(post[name], name, ax=ax)
    with plots.panels(out / "autocorrelation.png", 2, size=(8, 3.8)) as (upper, lower):
        plots.plot_acf(post["x1"], "x1", lags=100, ax=upper)
        plots.plot_pacf(post["x1"], "x1", lags=100, ax=lower)
    post.report(out / "report.html")


def small_steps(out):
    print("A random walk with steps of 0.01, from the whole square:\n")
    walk = {"kernel": lm.RandomWalk(0.01), "init": WHOLE_SQUARE, "seed": 1}
    with warnings.catch_warnings():  # the verdict is printed below, so once is enough
        warnings.simplefilter("ignore", lm.ConvergenceWarning)
        show(lm.infer(rectangle, XS, YS, chains=1, warmup=10_000, draws=40_000, **walk), out)

    steps = list(islice(lm.chain(rectangle, XS, YS, **walk), 10_000))
    corners = ("x1", "y1"), ("x2", "y2")
    with plots.panels(out / "proposals.png", 1, 2, size=(9, 4.4)) as (left, right):
        plots.plot_proposals(steps, *corners, ax=left)
        plots.plot_path(steps[:1000], *corners, ax=right)
    with plots.panels(out / "traces.png", 2, size=(8, 3.8)) as (upper, lower):
        plots.plot_trace([step.logw for step in steps], "log weight", ax=upper)
        plots.plot_trace([step.value["x1"] for step in steps], "x1", ax=lower)


def defaults(out):
    print("The same model on defaults:\n")
    show(lm.infer(rectangle, XS, YS, seed=1), out)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "output") / "rectangle"
    small_steps(folder / "small-steps")
    defaults(folder / "defaults")
    print(f"Pictures and reports are in {folder}")
