"""Takes the gradients at a round's states again, once the choices are read in a new way."""

from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.density.linking import natively
from lazymc.density.log_density import POSITIVE, LogDensity
from lazymc.density.unconstrain import Unconstrained
from lazymc.kernels.hmc.mass_matrix import Metric
from lazymc.kernels.hmc.warmup_gradients import PooledGradients
from lazymc.language.trace import CONTINUOUS, Trace


@dataclass
class GradientBatch:
    density: LogDensity
    positions: Any  # a row for each state
    gradients: Any  # likewise; a row stays as it is where the density is not positive


def take_gradients(batch: GradientBatch) -> None:
    density, size = batch.density, batch.positions.shape[1]
    gradient, held = np.empty(size), np.empty(size)
    for i in range(len(batch.positions)):
        density.evaluate_into(batch.positions[i].copy(), gradient, held)
        if density.outcome == POSITIVE:
            batch.gradients[i] = gradient


def retake_gradients(density: LogDensity, sample: PooledGradients, metric: Metric) -> None:
    """Of a regular sample in which all the choices move. Not compiled."""
    addresses, size = sample.addresses.tolist(), len(sample.addresses)
    first = Unconstrained(
        trace=Trace(addresses=addresses, kinds=[CONTINUOUS] * size),
        staying=[False] * size,
        transformed=sample.transformed[:size].tolist(),
        coordinates=sample.coordinates[:size].tolist(),
        sds=sample.sds[:size].tolist(),
    )
    density = LogDensity(
        density.runner, unconstrained=first, beta=density.beta, widest=density.widest
    )
    metric.read(density, addresses, sample.labels.tolist())
    batch = GradientBatch(
        density, sample.table(sample.positions), sample.table(sample.gradients).copy()
    )
    natively(density.runner, take_gradients, batch)
    sample.gradients = batch.gradients.ravel()
