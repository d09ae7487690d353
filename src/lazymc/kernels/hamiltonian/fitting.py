"""Fits a metric to the positions and gradients of a round. Not compiled.

The fit is the linear map under which the gradients are nearest to those of the standard normal
(Seyboldt, Carlson and Carpenter, in nutpie). For a normal posterior it is exact.
"""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from lazymc.kernels.hamiltonian.metric import Metric
from lazymc.kernels.hamiltonian.tuning import Diary

FEWEST = 6  # states, for an address to be fitted
# A group is read by coordinate if its data leave more than half of the prior's variance.
TO_COORDINATES, TO_VALUES = 0.55, 0.45
MOST_DENSE = 200
MOST_PAGES = 256  # in the search for directions
MOST_ENTRIES = 400_000  # of the directions; beyond, BLAS would start threads


class Sample:
    """The diaries of all chains, as columns. `rows` numbers the addresses."""

    def __init__(self, diaries: Sequence[Diary], share: float) -> None:
        """Only a last `share` of each is used."""
        columns: dict[str, list[Any]] = {part.name: [] for part in fields(Diary)[:-1]}
        chains = []
        for chain, diary in enumerate(diaries):
            skipped = int(len(diary.lengths) * (1 - share))
            start = sum(diary.lengths[:skipped])
            for name, parts in columns.items():
                parts.append(
                    np.array(getattr(diary, name))[skipped if name == "lengths" else start :]
                )
            chains.append(np.full(len(diary.addresses) - start, chain))
        self.lengths, addresses, labels, *numbers = map(np.concatenate, columns.values())
        self.positions, self.gradients, self.stretched, self.coordinates = numbers
        self.chains, size = np.concatenate(chains), self.lengths[0] if len(self.lengths) else 0
        self.regular = bool(size) and (self.lengths == size).all()
        self.regular = self.regular and (addresses.reshape(-1, size) == addresses[:size]).all()
        if self.regular:
            firsts, self.rows = np.arange(size), np.arange(len(addresses)) % size
        else:
            _, firsts, self.rows = np.unique(addresses, return_index=True, return_inverse=True)
        self.addresses, self.labels = addresses[firsts], labels[firsts]
        self.counts = np.bincount(self.rows)
        self.cells = self.rows * len(diaries) + self.chains

    def mean(self, column: Any) -> Any:
        return np.bincount(self.rows, column) / self.counts

    def within(self, column: Any) -> Any:
        """A column, less the mean for its address and chain."""
        means = np.bincount(self.cells, column) / np.maximum(np.bincount(self.cells), 1)
        return column - means[self.cells]

    def variance(self, column: Any) -> Any:
        return self.mean(self.within(column) ** 2)


def readings(sample: Sample, old: dict[int, int]) -> dict[int, int]:
    """The labels of the groups that are best read by coordinate."""
    x, z = sample.within(sample.stretched), sample.within(sample.coordinates)
    xx, zz, xz = sample.mean(x * x), sample.mean(z * z), sample.mean(x * z)
    matters = (sample.counts >= FEWEST) & (xz * xz < (1 - 1e-6) * xx * zz)
    new = dict(old)
    for label in np.unique(sample.labels[matters]).tolist():
        own = matters & (sample.labels == label)
        left = np.average(np.minimum(zz[own], 1.0), weights=sample.counts[own])
        if left > TO_COORDINATES:
            new[label] = 1
        elif left < TO_VALUES:
            new.pop(label, None)
    return new


@np.errstate(all="ignore")
def fit(sample: Sample, old: Metric, tape: int, may_reread: bool) -> Metric:
    """The metric for the next round. A gradient works on the `tape` numbers."""
    labels = readings(sample, old.by_coordinate) if may_reread else old.by_coordinate
    centres = sample.mean(sample.positions)
    variances = sample.variance(sample.positions)
    scales = (variances / sample.variance(sample.gradients)) ** 0.25
    scales = np.where(np.isinf(scales), np.sqrt(variances), scales)
    for label in labels.keys() ^ old.by_coordinate.keys():
        column = sample.coordinates if label in labels else sample.stretched
        own = (sample.labels == label) & np.isfinite(sample.mean(column))
        centres[own], scales[own] = sample.mean(column)[own], np.sqrt(sample.variance(column))[own]
    known = (sample.counts >= FEWEST) & (scales > 0) & np.isfinite(scales)
    entries = {address: (old.centres[row], old.scales[row]) for address, row in old.rows.items()}
    fitted = dict(zip(sample.addresses[known].tolist(), zip(centres[known], scales[known])))
    entries = fitted | {address: x for address, x in entries.items() if address not in fitted}
    metric = Metric({address: row for row, address in enumerate(entries)}, by_coordinate=labels)
    metric.centres, metric.scales = np.reshape(list(entries.values()), (-1, 2)).T.tolist()
    if sample.regular and known.all():
        metric.core = sample.addresses.tolist()
        if labels == old.by_coordinate:
            refine(metric, sample, tape)
    return metric


def refine(metric: Metric, sample: Sample, tape: int) -> None:
    """Add the directions that are worth their cost, and centre the frame."""
    size = len(metric.core)
    scales = np.array(metric.scales[:size])
    x = sample.within(sample.positions).reshape(-1, size) / scales
    g = sample.within(sample.gradients).reshape(-1, size) * scales
    dense = size <= min(MOST_DENSE, len(x) / 2)
    basis = np.eye(size) if dense else np.linalg.qr(np.vstack([outliers(x), outliers(g)]).T)[0]
    variances, axes = np.linalg.eigh(geometric_mean(x @ basis, g @ basis))
    gains = np.abs(np.log(variances))
    most = min(max(tape // size, 8), MOST_ENTRIES // size)
    kept = [i for i in np.argsort(-gains)[:most] if gains[i] > 0.05]
    metric.directions = np.ascontiguousarray((basis @ axes[:, kept]).T)
    metric.stretches = np.sqrt(variances[kept])
    frame = metric.frame(metric.core)
    centres = frame.position(frame.pull(sample.mean(sample.gradients)))
    spread = sample.mean((sample.positions - sample.mean(sample.positions)[sample.rows]) ** 2)
    if (spread < 10 * sample.variance(sample.positions)).all():  # the chains are in one place
        metric.centres[:size], metric.gaussian = centres.tolist(), True


def outliers(rows: Any) -> Any:
    """The directions in which some centred rows vary more than chance would have it."""
    rows = rows[:: (len(rows) - 1) // MOST_PAGES + 1]
    count, size = rows.shape
    squares, axes = np.linalg.eigh(rows @ rows.T)
    edge = (rows**2).mean() * (np.sqrt(count) + np.sqrt(size)) ** 2  # Marchenko and Pastur's
    return axes[:, squares > 1.2 * edge].T @ rows


def geometric_mean(x: Any, g: Any) -> Any:
    """That of the covariance of the rows of `x`, and the inverse of that of `g`."""
    ridge = 1e-8 * np.eye(x.shape[1])
    factor = np.linalg.cholesky(g.T @ g / len(g) + ridge)
    squares, axes = np.linalg.eigh(factor.T @ (x.T @ x / len(x) + ridge) @ factor)
    half = np.linalg.solve(factor.T, axes * np.maximum(squares, 1e-20) ** 0.25)
    return half @ half.T
