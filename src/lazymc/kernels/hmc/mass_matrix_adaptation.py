"""Mass matrix adaptation: fits a metric to the positions and gradients of a round. Not compiled.

The fit is the linear map under which the gradients are nearest to those of the standard normal
(Seyboldt, Carlson and Carpenter, in nutpie). For a normal posterior it is exact.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from lazymc.density.log_density import LogDensity
from lazymc.kernels.hmc.batch_gradients import retake_gradients
from lazymc.kernels.hmc.flow_adaptation import allowance, fit_flow
from lazymc.kernels.hmc.mass_matrix import MassMatrix, Metric
from lazymc.kernels.hmc.parameterisation import FEWEST, parameterisation
from lazymc.kernels.hmc.partial_centring import fit_pseudo_observations
from lazymc.kernels.hmc.scale_reparameterisation import centred, fit_centring, hyperparameters
from lazymc.kernels.hmc.warmup_gradients import PooledGradients

REPARAMETERISING_ROUNDS = 5
ALWAYS_DENSE, MOST_DENSE = 50, 200
MOST_STATES = 256  # in the search for directions
MOST_ENTRIES = 400_000  # of the directions; beyond, BLAS would start threads
MOST_SCALE_PARAMETERS = 8
FLOW_STATES = 100  # fewer are not enough for a flow
# A direction is kept if its share of the misfit is `WORTH` times its share of the work. Its gain is
# the size of its log variance: the least that counts, and one that is kept at any cost.
WORTH, LEAST_GAIN, SURE_GAIN = 0.4, 0.03, 0.5
RESCALING, MOST_FITS = 0.25, 4  # the share of the misfit that wrong scales must have, to fit again
LEAST_MISFIT = 0.25  # the variance of position plus gradient: that of a scale 28% out
FEW = 0.1  # of the choices: to read so many anew changes little
APART = 10  # the variance over all chains, as a multiple of that within them


@np.errstate(all="ignore")
def fit(
    sample: PooledGradients, old: Metric, tape: int, rounds: int, density: LogDensity | None
) -> tuple[Metric, bool]:
    """The metric for the next round, and whether it keeps nearly all the parameterisation.

    A gradient works on `tape` numbers. Without a density, those of a new reading are guessed.
    """
    metric = Metric(by_coordinate=old.by_coordinate, precisions=old.precisions, shifts=old.shifts)
    if rounds < REPARAMETERISING_ROUNDS:
        metric.by_coordinate = parameterisation(sample, old)
        found = fit_pseudo_observations(sample, old, rounds < 2)
        metric.precisions = {address: pseudo[0] for address, pseudo in found.items()}
        metric.shifts = {address: pseudo[1] for address, pseudo in found.items()}
    changed = sample.reparameterise(old, metric)
    calm = np.mean(changed) < FEW
    if density and (changed.any() or metric.precisions != old.precisions):
        retake_gradients(density, sample, metric)
    scales = scales_of(sample, sample.positions, sample.gradients)
    known = (sample.counts >= FEWEST) & (scales > 0) & np.isfinite(scales)
    kept = old.scales if rounds else {}  # those that the first round set as it went are rough
    metric.scales = kept | dict(zip(sample.addresses[known].tolist(), scales[known].tolist()))
    for label in np.unique(sample.labels[known]).tolist():  # for the rare, and those yet to come
        metric.scales[~label] = float(np.median(scales[known & (sample.labels == label)]))
    if sample.regular and known.all():
        metric.core = sample.addresses.tolist()
        metric.whole = fit_mass_matrix(sample, tape)
    return metric, bool(calm)


def scales_of(sample: PooledGradients, positions: Any, gradients: Any) -> Any:
    variances = sample.variance(positions)
    scales = (variances / sample.variance(gradients)) ** 0.25
    return np.where(np.isinf(scales), np.sqrt(variances), scales)


def fit_mass_matrix(sample: PooledGradients, tape: int) -> MassMatrix:
    """With learned centring, the directions that are worth their cost, and perhaps a flow."""
    tables = sample.table(sample.positions), sample.table(sample.gradients)
    centring = fit_centring(*tables, sample.labels)
    numbers, forces = centred(centring, *tables) if len(centring.places) else tables
    x, g = (sample.table(sample.within(table.ravel())) for table in (numbers, forces))
    scales = scales_of(sample, numbers.ravel(), forces.ravel())
    if not (np.isfinite(x / scales).all() and (np.abs(g * scales) < 1e100).all()):
        return MassMatrix(np.zeros(len(scales)), scales_of(sample, *(t.ravel() for t in tables)))
    together = bool((numbers.var(axis=0) < APART * x.var(axis=0)).all())
    for _ in range(MOST_FITS):
        linear = fit_linear(x, g, scales, sample.labels, tape)
        # A very narrow direction swamps the gradients of all that it involves, and so their scales.
        free, pulls = linear.free(x), linear.pullback(x, x, g)[0]
        sds, steepness = free.std(axis=0), pulls.std(axis=0)
        scales = scales * np.sqrt(sds / steepness)
        wrong = ((sds - steepness) ** 2).sum() > RESCALING * (free + pulls).var(axis=0).sum() + 1
        if not (wrong and np.isfinite(np.log(scales)).all()):
            break
    pulls = linear.pullback(x, x, forces)[0]
    # The mean gradient says how far the mean position is from the centre.
    linear = replace(linear, centres=numbers.mean(axis=0) + linear.position(pulls.mean(axis=0)))
    if together and len(x) >= FLOW_STATES:
        linear = replace(linear, flow=fit_flow(linear.free(numbers), pulls, sample.labels))
    return replace(linear, centring=centring, gaussian=together)


def fit_linear(x: Any, g: Any, scales: Any, labels: Any, tape: int) -> MassMatrix:
    """The stretches that go with some scales, for centred tables of positions and gradients."""
    x, g, size = x / scales, g * scales, len(scales)
    basis = basis_for(x, g, labels)
    variances, axes = np.linalg.eigh(geometric_mean(x @ basis, g @ basis))
    axes = basis @ axes
    along_x, along_g = x @ axes, g @ axes
    misfit = (x + g - (along_x + along_g) @ axes.T).var(axis=0).sum()
    misfit += ((along_x + variances * along_g).var(axis=0) / variances).sum()
    variances *= allowance(along_x, along_g)
    gains = np.abs(np.log(variances))
    least = np.fmin(np.sqrt(WORTH * misfit * size / max(tape, 1)) + LEAST_GAIN, SURE_GAIN)
    most = min(max(tape // size, 8), MOST_ENTRIES // size)
    kept = [i for i in np.argsort(-gains)[:most] if least < gains[i] < np.inf]
    directions = np.ascontiguousarray(axes[:, kept].T)
    return MassMatrix(np.zeros(size), scales, directions, np.sqrt(variances[kept]))


def basis_for(x: Any, g: Any, labels: Any) -> Any:
    """All the axes, unless there are too many, or few of the directions stand out."""
    count, size = x.shape
    if size <= min(ALWAYS_DENSE, count / 2):
        return np.eye(size)
    basis = subspace(x, g, labels)
    return np.eye(size) if size <= min(MOST_DENSE, count / 2, 3 * basis.shape[1]) else basis


def subspace(x: Any, g: Any, labels: Any) -> Any:
    """Orthonormal columns, for the hyperparameters and for the directions that stand out.

    In a direction that is standard normal already, a position and its gradient cancel. So their
    sums show the others, wide or narrow, with far less noise than either would.
    """
    scale_parameters = (
        np.arange(len(labels)) == hyperparameters(labels)[:MOST_SCALE_PARAMETERS, None]
    )
    return np.linalg.qr(np.vstack([scale_parameters, outliers(x + g)]).T)[0]


def outliers(rows: Any) -> Any:
    """The directions in which some centred rows vary much, and more than chance would have it."""
    rows = rows[:: (len(rows) - 1) // MOST_STATES + 1]
    count, size = rows.shape
    squares, axes = np.linalg.eigh(rows @ rows.T)
    noises = np.cumsum(squares) / (np.arange(1, count + 1) * size)  # from the lesser directions
    edges = noises * (np.sqrt(count) + np.sqrt(size)) ** 2  # Marchenko and Pastur's
    standing = (squares > np.maximum(edges, LEAST_MISFIT * count))[::-1]
    return axes[:, ::-1][:, : min(int(standing.argmin()), count // 3)].T @ rows


def geometric_mean(x: Any, g: Any) -> Any:
    """That of the covariance of the rows of `x`, and the inverse of that of `g`."""
    root = power(g.T @ g / len(g), 0.5)
    inverse = np.linalg.inv(root)
    return inverse @ power(root @ (x.T @ x / len(x)) @ root, 0.5) @ inverse


def power(matrix: Any, exponent: float) -> Any:
    """Of a symmetric matrix, whose eigenvalues are first raised above their rounding errors."""
    values, axes = np.linalg.eigh(matrix)
    return (axes * np.maximum(values, 1e-14 * values.max(initial=1e-100)) ** exponent) @ axes.T
