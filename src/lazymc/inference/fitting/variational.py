"""Fits a normal distribution to a density by raising the evidence lower bound (ELBO).

Each step is one of natural gradient (Khan and Rue 2023): the precision moves towards the mean
negative Hessian, which Stein's lemma gives from gradients alone. From a narrow start at a mode, the
first steps find the Laplace approximation. The noise is fixed, so a step can be tested and halved.
"""

import math
from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.density.log_density import LogDensity
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.gaussian_fit import Gaussian
from lazymc.inference.fitting.surface import Surface, finish, slope_at

MOST_DENSE = 1000  # axes: with more, a fit leaves their correlations out
PAIRS_PER_AXIS, SPARE_PAIRS, SPARE_WITHOUT_TAPE = 2, 64, 4  # of points, opposite each other
FIRST_SD, LEAST_CURVATURE = 1e-4, 1e-3  # so that one step stretches an axis at most 30 times
MOST_STEPS, LEAST_RATE, LEAST_GAIN = 40, 0.05, 0.02


@dataclass
class Slopes:
    """The heights and the gradients at some points, one to a row."""

    density: LogDensity
    points: Any
    gradients: Any
    heights: Any
    done: int = 0


def next_slope(slopes: Slopes) -> bool:
    i = slopes.done
    slopes.heights[i] = slope_at(slopes.density, slopes.points[i], slopes.gradients[i])
    slopes.done += 1
    return slopes.done == len(slopes.heights)


@dataclass(frozen=True)
class Fit:
    gaussian: Gaussian
    elbo: float  # of the part of it where the density is positive
    gradients: Any  # at its points, where it is the standard normal; 0 where the density is


def fit_around(engine: Engine, surface: Surface, centre: Any, rng: np.random.Generator) -> Fit:
    size, dense = len(centre), len(centre) <= MOST_DENSE
    spare = SPARE_PAIRS if surface.density.taped else SPARE_WITHOUT_TAPE
    noise = rng.normal(size=(PAIRS_PER_AXIS * size * dense + spare, size))
    if dense:  # with exactly unit covariance, a step is exact for a normal density
        noise = np.linalg.qr(noise)[0] * math.sqrt(len(noise))
    noise = np.vstack([noise, -noise]) / np.sqrt(np.mean(noise**2, axis=0))
    sds = FIRST_SD * np.maximum(np.abs(centre), 1.0)
    fit = scored(engine, surface, Gaussian(centre, np.diag(sds) if dense else sds), noise)
    rate = 1.0
    for _ in range(MOST_STEPS if fit.elbo > -math.inf else 0):
        other = scored(engine, surface, stepped(fit, noise, rate), noise)
        if (gain := other.elbo - fit.elbo) > 0:
            fit = other
        if (
            abs(gain) < LEAST_GAIN * rate
            or (rate := min(2 * rate, 1.0) if gain > 0 else rate / 3) < LEAST_RATE
        ):
            break
    return fit


def scored(engine: Engine, surface: Surface, gaussian: Gaussian, noise: Any) -> Fit:
    points, root = gaussian.colour(noise), gaussian.root
    slopes = Slopes(surface.density, points, np.zeros(points.shape), np.zeros(len(points)))
    finish(engine, next_slope, slopes)
    alive = slopes.heights > -math.inf
    gradients = np.where(alive[:, None], slopes.gradients, 0.0)
    gradients = gradients @ root if root.ndim == 2 else gradients * root
    if not (alive.any() and np.abs(gradients).max() < 1e100):
        return Fit(gaussian, -math.inf, gradients)
    ratios = slopes.heights[alive] - gaussian.log_density(points[alive])
    return Fit(gaussian, float(ratios.mean() + math.log(alive.mean())), gradients)


def stepped(fit: Fit, noise: Any, rate: float) -> Gaussian:
    """At a rate below 1, each scale changes by that power of what it would have."""
    slope = fit.gradients.mean(axis=0)
    if fit.gaussian.root.ndim == 1:
        curvatures = np.maximum(np.abs(np.mean(fit.gradients * noise, axis=0)), LEAST_CURVATURE)
        shift = rate * slope / np.maximum(curvatures, curvatures**rate)
        return fit.gaussian.composed(shift, curvatures ** (-rate / 2))
    hessian = fit.gradients.T @ noise / len(noise)
    curvatures, axes = np.linalg.eigh(-(hessian + hessian.T) / 2)
    curvatures = np.maximum(np.abs(curvatures), LEAST_CURVATURE)
    shift = rate * axes @ (axes.T @ slope / np.maximum(curvatures, curvatures**rate))
    return fit.gaussian.composed(shift, axes * curvatures ** (-rate / 2))
