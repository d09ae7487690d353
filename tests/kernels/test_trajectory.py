"""Trajectories keep their density when steps are reflected, or taken in parts."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from checking import TOLERANCE
from invariance import plant

from lazymc.density.log_density import BEYOND, POSITIVE
from lazymc.kernels.hmc.mass_matrix import LearnedCentring, MassMatrix
from lazymc.kernels.hmc.trajectory import Trajectory
from lazymc.language.rng import Rng


class Density:
    """Of two numbers, by formulas, with what a trajectory reads of a `LogDensity`."""

    reflecting, tapes = False, 0

    def __init__(self):
        self.unconstrained = SimpleNamespace(log_weight=0.0, log_prior=0.0, held=[0.0, 0.0])

    def evaluate_into(self, position, gradient, held):
        self.unconstrained.position, self.outcome = position, POSITIVE
        self.log_density, self.gradient = self.formulas(*position)
        gradient[:] = self.gradient


class Lopsided(Density):
    """Standard normals, but for the positive half of the first, which is five times as narrow."""

    step, tolerance = 1.2, 1.5
    mass_matrix = MassMatrix(np.zeros(2), np.ones(2))

    def formulas(self, x, y):
        precision = 25 if x > 0 else 1
        return -(precision * x * x + y * y) / 2, (-precision * x, -y)

    def draw(self, rng):
        x, y = rng.normal(size=2)
        return np.array([abs(x) / 5 if rng.uniform() < 1 / 6 else -abs(x), y])

    def features(self, x, y):
        return x, x * x, float(x > 0), max(x, 0), y * y


class Wedge(Density):
    """Standard normals, where `x < y < 1 - x * x`. The mass matrix has every part."""

    step, tolerance = 0.5, math.inf
    centring = LearnedCentring(np.array([0]), np.array([0.1]), np.array([[0.0, 0.4]]))
    parts = np.array([[0.6, 0.8]]), np.array([1.4]), centring, True
    mass_matrix = MassMatrix(np.array([-0.2, 0.3]), np.array([0.5, 0.4]), *parts)

    def formulas(self, x, y):
        below, above = max(x - y, 0), max(y - 1 + x * x, 0)
        if below or above:
            self.outcome, self.normal = BEYOND, [below + 2 * x * above, above - below]
        return -(x * x + y * y) / 2, (-x, -y)

    def draw(self, rng):
        while True:
            x, y = rng.normal(size=2)
            if x < y < 1 - x * x:
                return np.array([x, y])

    def features(self, x, y):
        return x, y, x * x, y * y, min(y - x, 1 - x * x - y)


def drift(density, count=4000):
    """By how many standard errors a trajectory shifts exact draws; and its steps for each point."""
    rng, shifts, steps, points = np.random.default_rng(1), [], 0, 0
    for key in range(count):
        density.evaluate_into(density.draw(rng), np.empty(2), None)
        trajectory = Trajectory(density, density.mass_matrix, Rng(key), density.tolerance)
        with np.errstate(all="ignore"):
            start, end = trajectory.travel(density.step, 2)
        shifts.append(np.subtract(*(density.features(*x.position) for x in (end, start))))
        steps, points = steps + trajectory.num_steps, points + trajectory.num_points
    shifts = np.array(shifts)
    assert shifts.any(axis=1).mean() > 0.3, "it barely moves"
    return np.max(np.abs(shifts.mean(axis=0)) / shifts.std(axis=0)) * count**0.5, steps / points


@pytest.mark.parametrize("density", [Lopsided, Wedge])
def test_exact_draws_stay_exact(density):
    errors, steps = drift(density())
    assert errors < TOLERANCE
    assert steps > 1.2


@pytest.mark.parametrize(
    ("density", "function", "right", "wrong"),
    [
        (Lopsided, Trajectory.refine, "self.ended = self.integrate", "self.integrate"),
        (Wedge, Trajectory.bounce, "-2 * share", "-1.2 * share"),
    ],
)
def test_a_planted_bug_shows(density, function, right, wrong, monkeypatch):
    plant(monkeypatch, function, right, wrong)
    assert drift(density())[0] > TOLERANCE
