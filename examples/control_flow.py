"""Three ways to write one prior, and what each does to the effective sample size.

    python examples/control_flow.py [FOLDER]

docs/tutorial-control-flow.md goes through the pictures.
"""

import math
import sys
from pathlib import Path

import lazymc as lm
from lazymc import Bernoulli, Normal, Resample, SingleSite, condition, factor, observe, sample
from lazymc.plots import panels


def prior1():
    """One choice for y, whatever x is."""
    x = sample(Bernoulli(0.5))
    return x, sample(Bernoulli(0.4 if x else 0.7))


def prior2():
    """A choice for each case, both drawn beforehand."""
    x = sample(Bernoulli(0.5))
    y_true, y_false = sample(Bernoulli(0.4)), sample(Bernoulli(0.7))
    return x, y_true if x else y_false


def per_branch():
    """A plain `if`. Each arm owns its choice, and only the one that is taken is drawn."""
    x = sample(Bernoulli(0.5))
    if x:
        return x, sample(Bernoulli(0.4))
    return x, sample(Bernoulli(0.7))


def hard(prior):
    x, y = prior()
    condition(x == y)
    return {"x": x}


def soft(prior):
    x, y = prior()
    factor(math.log(0.9 if x == y else 0.1))
    return {"x": x}


def linreg(xs, ys):
    a, b = sample(Normal(0, 3)), sample(Normal(0, 3))
    for x, y in zip(xs, ys):
        observe(Normal(a * x + b, 0.5), y)
    return {"a": a, "b": b}


def coin(p):
    """What `compare` can be told about a quantity that is true with probability p."""
    return {"truth": p, "variance": p * (1 - p)}


def priors(out):
    print("Three priors under the hard constraint:\n")
    common = {"lengths": [1, 10, 100, 300, 1000, 3000, 10_000], "runs": 400, "seed": 1}
    common |= coin(4 / 7)
    result = (
        lm.compare(hard, {"prior1, Resample(0.3)": Resample(0.3)}, prior1, **common)
        + lm.compare(hard, {"prior2, Resample(0.33)": Resample(0.33)}, prior2, **common)
        + lm.compare(hard, {"per_branch, Resample(0.33)": Resample(0.33)}, per_branch, **common)
        + lm.compare(hard, {"all sites": Resample(1), "rejection": "rejection"}, prior1, **common)
    )
    print(result.at(10_000), end="\n\n")
    with panels(out / "priors.png") as ax:
        result.plot("ess", log=True, ax=ax)


def single_site(out):
    print("SingleSite on prior1:\n")
    common = {"lengths": [1, 2, 5, *range(10, 101, 10)], "seed": 1}
    stuck = lm.compare(hard, {"hard constraint": SingleSite()}, prior1, **common, **coin(4 / 7))
    slow = lm.compare(soft, {"soft constraint": SingleSite()}, prior1, **common, **coin(21 / 38))
    print((stuck + slow).at(100), end="\n\n")
    with panels(out / "single-site.png") as ax:
        (stuck + slow).plot("ess", ax=ax)


def regression(out):
    print("The intercept of a regression:\n")
    kernels = {
        "SingleSite()": SingleSite(),
        "Resample(0.5)": Resample(0.5),
        "all sites": Resample(1),
    }
    data, lengths = ([0, 0.1, 0.2], [5, 10, 0]), [1, 100, 200, 400, 700, 1000]
    result = lm.compare(linreg, kernels, *data, quantity="b", truth=5.957, lengths=lengths, seed=1)
    print(result.at(1000), end="\n\n")
    with panels(out / "regression.png", 1, 2, size=(9, 4)) as (left, right):
        result.plot("precision", ax=left)
        result.at(*lengths[1:]).plot("bias", ax=right)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "output") / "control-flow"
    priors(folder)
    single_site(folder)
    regression(folder)
    print(f"Pictures are in {folder}")
