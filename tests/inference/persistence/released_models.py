"""The models of the files in `version1/`, which commit 72c5571 wrote, and of `version2.npz`.

The files have been deflated since. Change neither them nor the models.
"""

import enum
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

import lazymc as lm
from lazymc import Normal, StudentT, observe, sample

YS = [0.5, 1.5, -0.3]
SD = 2.0
PRIOR = {"sd": 1.0}


def centre():
    return 0.0


def located(ys):
    x = sample(Normal(centre(), SD * PRIOR["sd"]))
    observe(StudentT(3, x, 1), ys)
    return {"x": x, "side": "left" if x < 0 else "größer"}


class Side(enum.Enum):
    LEFT = 1
    RIGHT = 2


class Pair(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Fit:
    x: float
    pair: Pair


def recorded(ys):
    x = sample(Normal(0, 1))
    observe(StudentT(3, x, 1), ys)
    return {"x": x, "fit": Fit(x, Pair(x - 1, x + 1)), "by side": {Side.LEFT: -x}}


def as_fit(value):
    return Fit(2 * value["x"], Pair(0.0, value["x"]))


def path(ys):
    x, walk = sample(Normal(0, 1)), lm.wiener()
    for t, y in enumerate(ys, 1):
        observe(StudentT(3, x + walk(t), 1), y)
    return {"x": x, "walk": walk}


class TooFar(Exception):
    __module__ = "long_jobs.released_models"  # where it was when the files were written


def fragile(ys):
    x = sample(Normal(0, 1))
    if x > 1.5:
        raise TooFar
    observe(StudentT(3, math.sqrt(x + 1), 1), ys)
    return {"x": x}


def nudge(current):
    sample(Normal(current["x"], 1), name="x")


@dataclass
class Twice(lm.Kernel):
    inner: lm.Kernel
    outcomes: list[int] = field(default_factory=lambda: [0, 0])

    def step(self, walker):
        self.outcomes[int(self.inner.step(walker))] += 1
        return self.inner.step(walker)


def given_kernel():
    mixture = lm.Mixture(lm.Proposal(nudge), Twice(lm.RandomWalk(0.7)), weights=[1, 3])
    return lm.Tempered(lm.Cycle(mixture, lm.Resample(0.5)), rungs=2)


def regression(xs):
    x, slopes = sample(Normal(0, 1)), sample(Normal(0, 1), 12)
    observe(StudentT(4, x + np.asarray(xs) * slopes, 1), np.cos(xs))
    return {"x": x, "slopes": slopes}


@dataclass(frozen=True)
class Shifted(lm.Distribution):
    shift: float

    def log_prob(self, x):
        return Normal(self.shift, 1).log_prob(x)

    def from_normal(self, z):
        return self.shift + z


PRIORS = {"x": Shifted(0.5), "sd": lm.Truncated(Normal(1, 1), 0.5, 2)}


def with_priors(ys):
    x, sd = sample(PRIORS["x"]), sample(PRIORS["sd"])
    level = lm.mem(lambda i: sample(Normal(x, SD)))
    for i, y in enumerate(ys):
        observe(Normal(level(i), sd), y)
    return {"x": x, "fit": Fit(x, Pair(0.0, sd)), "level": level}
