"""Mode jumping: an independence proposal from approximations to known modes."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.kernels.base import Kernel
from lazymc.kernels.walker import Walker
from lazymc.language.rng import Rng
from lazymc.language.trace import CONTINUOUS, Trace

LOGISTIC_SCALE = 0.58  # that of the logistic distribution nearest to a standard normal
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


def trace_at(
    addresses: Sequence[int], coordinates: Sequence[float], logw: float = -math.inf
) -> Trace:
    """A trace that says only which coordinates to replay."""
    count = len(addresses)
    return Trace(
        addresses=list(addresses),
        values=[0.0] * count,
        coordinates=list(coordinates),
        log_priors=[0.0] * count,
        kinds=[CONTINUOUS] * count,
        names=[""] * count,
        logw=logw,
    )


def evaluate_at(walker: Walker, trace: Trace) -> bool:
    """Propose the run that has a trace's coordinates, and say whether its weight is positive."""
    walker.constrain(trace)
    walker.hold_coordinates()
    return walker.evaluate()


@dataclass
class Approximation:
    """A distribution over the coordinates of some addresses, fitted to draws of them.

    It is an affine image of independent logistic variables. Their tails are heavier than those of
    the normal prior, so the prior's density over this one's is bounded. On many axes that misfit
    would add up, so some variables may be `normal` instead.
    """

    trace: Trace  # the addresses, with the coordinates last drawn
    centre: list[float]
    root: list[float]  # the lower triangle of the matrix, row by row; or only its diagonal
    noise: list[float] = field(default_factory=list)
    normal: list[bool] = field(default_factory=list)  # for each variable

    @staticmethod
    def fit(addresses: Sequence[int], draws: Any, shrink: bool = True) -> "Approximation":
        """The one with the mean and covariance of some draws, one to a row.

        Few draws say little about many correlations, so those `shrink`, unless the draws are so
        many that even the thinnest ridge among them is real.
        """
        (count, size), centre = draws.shape, draws.mean(axis=0)
        rows, share = (draws - centre) / math.sqrt(count), shrink * size / (size + count / 4)
        sds = np.maximum(np.linalg.norm(rows, axis=0), 1e-14)
        rows = np.vstack([math.sqrt(1 - share) * rows, math.sqrt(share) * np.diag(sds)])
        upper: Any = np.linalg.qr(rows, mode="r")
        return Approximation.about(addresses, centre, upper.T * np.sign(np.diag(upper)))

    @staticmethod
    def about(
        addresses: Sequence[int], centre: Any, root: Any, normal: Any = False
    ) -> "Approximation":
        """The one with a mean, and a lower triangular root of its covariance or only the sds."""
        size, normal = len(centre), np.broadcast_to(normal, len(centre))
        root = root * np.where(normal, 1.0, LOGISTIC_SCALE)
        lower = root[np.tril_indices(size)] if root.ndim == 2 else root
        trace = trace_at(addresses, centre.tolist())
        return Approximation(trace, centre.tolist(), lower.tolist(), [0.0] * size, normal.tolist())

    def draw(self, rng: Rng) -> None:
        """Give `trace` new coordinates."""
        row, dense = 0, len(self.root) > len(self.centre)
        for i in range(len(self.centre)):
            if self.normal[i]:
                self.noise[i] = rng.normal()
            else:
                share = rng.uniform()
                self.noise[i] = math.log(share / (1 - share))
            z = self.centre[i]
            for j in range(0 if dense else i, i + 1):
                z += self.root[row + j] * self.noise[j]
            self.trace.coordinates[i] = z
            row += (i + 1) * dense

    def log_gain(self, coordinates: list[float]) -> float:
        """The log of this density over the prior's. Leaves the standardised point in `noise`."""
        total, row, dense = 0.0, 0, len(self.root) > len(self.centre)
        for i in range(len(self.centre)):
            z = coordinates[i]
            rest = z - self.centre[i]
            for j in range(i * dense):
                rest -= self.root[row + j] * self.noise[j]
            self.noise[i] = rest / self.root[row + i]
            far = abs(self.noise[i])
            if self.normal[i]:
                total -= 0.5 * far * far + LOG_SQRT_2PI + math.log(self.root[row + i])
            else:
                total -= far + math.log(self.root[row + i] * (1 + math.exp(-far)) ** 2)
            total += 0.5 * z * z + LOG_SQRT_2PI
            row += (i + 1) * dense
        return total

    def covers(self, trace: Trace) -> bool:
        """Whether a trace would pass for a draw."""
        if trace.addresses != self.trace.addresses:
            return False
        self.log_gain(trace.coordinates)
        squares = np.sum((np.where(self.normal, 1.0, LOGISTIC_SCALE) * self.noise) ** 2)
        return bool(squares <= (math.sqrt(len(self.noise)) + 3) ** 2)


@dataclass(repr=False)
class ModeJump(Kernel):
    """Propose a draw from one of some approximations, whatever the current state (Tierney 1994).

    A proposal that reads other addresses than its own is rejected. So the density of proposing a
    trace is the mean over the approximations that have exactly its addresses.
    """

    approximations: list[Approximation]

    def __repr__(self) -> str:
        return f"leap among {len(self.approximations)} modes"

    def step(self, walker: Walker) -> bool:
        walker.hold_coordinates()
        approximation = self.approximations[walker.rng.below(len(self.approximations))]
        approximation.draw(walker.rng)
        if not evaluate_at(walker, approximation.trace):
            return False
        old, new = walker.current, walker.proposed
        if new.addresses != approximation.trace.addresses:
            return False
        gain = self.log_gain(old) - self.log_gain(new)
        return walker.decide(walker.beta * (new.logw - old.logw) + gain)

    def log_gain(self, trace: Trace) -> float:
        """The log of the summed densities of the approximations, over the prior's."""
        total = -math.inf
        for approximation in self.approximations:
            if approximation.trace.addresses == trace.addresses:
                term = approximation.log_gain(trace.coordinates)
                total = max(total, term) + math.log1p(math.exp(-abs(total - term)))
        return total
