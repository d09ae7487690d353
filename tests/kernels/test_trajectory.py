"""Trajectories keep their density when steps are reflected, taken in parts, or tested in legs."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from checking import TOLERANCE
from invariance import plant

from lazymc.density.log_density import BEYOND, POSITIVE
from lazymc.kernels.hmc.flow import Flow
from lazymc.kernels.hmc.generalised import generalised_hmc, renew_momentum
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
    flow = Flow(
        np.array([1]),
        np.array([0.4]),
        *np.array([[0.1, -0.1], [1.1, 0.9], [-0.2, 0.0], [0.1, -0.1]]),
        *np.array([[[0.2, 0.0]], [[0.3, 0.0]], [[0.3, 0.0]]]),
    )
    mass_matrix = MassMatrix(np.array([-0.2, 0.3]), np.array([0.5, 0.4]), *parts, flow)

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


def by_nuts(trajectory, start, step):
    return trajectory.travel(start, step, 2)


def by_legs(trajectory, start, step):
    return generalised_hmc(trajectory, start, step, 1.2)


def drift(density, move=by_nuts, count=4000):
    """By how many standard errors a trajectory shifts exact draws; and its steps for each point."""
    rng, shifts, steps, points = np.random.default_rng(1), [], 0, 0
    for key in range(count):
        density.evaluate_into(density.draw(rng), np.empty(2), None)
        trajectory = Trajectory(density, density.mass_matrix, Rng(key), density.tolerance)
        with np.errstate(all="ignore"):
            end = move(trajectory, start := trajectory.begin(), density.step)
        shifts.append(np.subtract(*(density.features(*x.position) for x in (end, start))))
        steps, points = steps + trajectory.num_steps, points + trajectory.num_points
    shifts = np.array(shifts)
    assert shifts.any(axis=1).mean() > 0.3, "it barely moves"
    return np.max(np.abs(shifts.mean(axis=0)) / shifts.std(axis=0)) * count**0.5, steps / points


@pytest.mark.parametrize("density", [Lopsided, Wedge])
@pytest.mark.parametrize("move", [by_nuts, pytest.param(by_legs, marks=pytest.mark.slow)])
def test_exact_draws_stay_exact(density, move):
    errors, steps = drift(density(), move)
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


class Skewed(Density):
    """The logarithm of an exponential, and a normal. Many steps are refused."""

    step, tolerance = 1.3, math.inf
    mass_matrix = MassMatrix(np.zeros(2), np.array([1.5, 1.0]), gaussian=True)

    def formulas(self, x, y):
        return x - np.exp(x) - y * y / 2, (1 - np.exp(x), -y)

    def draw(self, rng):
        return np.array([math.log(rng.exponential()), rng.normal()])

    def features(self, x, y):
        return x, x * x, math.exp(x), y * y


def test_legs_keep_exact_draws_exact():
    assert drift(Skewed(), by_legs)[0] < TOLERANCE


@pytest.mark.parametrize(
    ("function", "right", "wrong"),
    [
        (generalised_hmc, "point.energy - end.energy", "(point.energy - end.energy) / 3"),
        (renew_momentum, "PERSISTENCE**2", "PERSISTENCE"),
        pytest.param(generalised_hmc, "-1.0", "1.0", marks=pytest.mark.slow),
    ],
)
def test_a_planted_bug_in_the_legs_shows(function, right, wrong, monkeypatch):
    plant(monkeypatch, function, right, wrong)
    assert drift(Skewed(), by_legs, 40_000 if right == "-1.0" else 6000)[0] > TOLERANCE


def test_a_diverging_step_that_parts_cannot_replace_counts_as_a_divergence():
    density, refused = Lopsided(), 0
    for key in range(300):
        density.evaluate_into(np.array([-1.0, 0.0]), np.empty(2), None)
        whole, in_parts = (
            Trajectory(density, density.mass_matrix, Rng(key), x) for x in (math.inf, 1.5)
        )
        start = whole.begin()
        in_parts.energy = whole.energy
        for trajectory in (whole, in_parts):
            trajectory.extend(start, 1.9, trajectory.blank())
        assert in_parts.diverged == (whole.diverged and in_parts.ended)
        refused += in_parts.diverged
    assert refused
