"""A normal fit to each mode that several ascents reach, in the reading that suits the model."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp

from lazymc.inference.execution.engine import Engine
from lazymc.inference.fitting.lbfgs import ascent_from
from lazymc.inference.fitting.surface import Surface, height_at
from lazymc.inference.fitting.variational import Fit, fit_around
from lazymc.kernels.hmc.parameterisation import HALF

NEGLIGIBLE = 20.0  # in log density; a mode may be lower by 1 more for each axis, and still matter
COVERED = 9.0  # a squared distance from a fit, in its standard deviations; and 2 for each axis


def fit_modes(
    engine: Engine, surfaces: Sequence[Surface], rng: np.random.Generator
) -> tuple[Surface, list[Fit]]:
    """The fits, best first, and the surface whose positions they are of.

    Ascents go by coordinate, in which a hierarchy has no spike where its scale is 0.
    """
    ascents = [ascent_from(engine, surface, surface.position) for surface in surfaces]
    ascents.sort(key=lambda ascent: -ascent.height)
    surface, size, fits = surfaces[0], len(ascents[0].position), list[Fit]()
    modes: list[Any] = []
    for ascent in ascents:
        known = any(covers(fit, mode, ascent.position) for fit, mode in zip(fits, modes))
        if not known and ascent.height > ascents[0].height - NEGLIGIBLE - size:
            fits.append(fit_around(engine, surface, ascent.position, rng))
            modes.append(ascent.position)
    fits = sorted((fit for fit in fits if fit.elbo > -math.inf), key=lambda fit: -fit.elbo)
    centred = fits and centred_fits(engine, surface, fits, rng)
    return centred if centred and total_elbo(centred[1]) > total_elbo(fits) else (surface, fits)


def covers(fit: Fit, mode: Any, position: Any) -> bool:
    """Whether a position is near a fit, or near its mode, which may be far from all the mass."""
    white = fit.gaussian.whiten(position)
    offset = white - fit.gaussian.whiten(mode)
    return bool(white @ white < COVERED + 2 * len(white) or offset @ offset < COVERED)


def total_elbo(fits: Sequence[Fit]) -> float:
    return float(logsumexp([fit.elbo for fit in fits]))


def centred_fits(
    engine: Engine, surface: Surface, fits: Sequence[Fit], rng: np.random.Generator
) -> tuple[Surface, list[Fit]] | None:
    """The same fits, with the choices that the data fix read by value; None if there are none."""
    unconstrained, root = surface.density.unconstrained, fits[0].gaussian.root
    variances = root**2 if root.ndim == 1 else np.sum(root**2, axis=1)
    names = np.array(unconstrained.trace.names)[np.logical_not(unconstrained.staying)]
    groups = np.unique(names, return_inverse=True)[1]
    free = (np.bincount(groups, np.minimum(variances, 1.0)) / np.bincount(groups))[groups] > HALF
    if not np.any(~free & unconstrained.by_coordinate & np.isfinite(unconstrained.transformed)):
        return None
    other, found = surface.twin(engine), []
    for fit in fits:
        if not (
            height_at(surface.density, fit.gaussian.centre) > -math.inf and surface.run_model()
        ):
            return None
        other.walker.run.follow(copy.deepcopy(surface.walker.proposed))
        if not other.read(lambda k: bool(free[k])):
            return None
        found.append(fit_around(engine, other, other.position, rng))
    return other, [fit for fit in found if fit.elbo > -math.inf]
