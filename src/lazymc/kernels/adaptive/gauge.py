"""Measures how far each move carries a chain, and shares out the work accordingly."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lazymc.kernels.adaptive.history import Floats, History
from lazymc.language.trace import DISCRETE, Trace

LOG_WEIGHT, LENGTH, CHARTED, OWN = range(4)  # the first features; those of addresses follow
MOST_WATCHED = 64
COMMON_SHARE = 0.05


@dataclass
class Gauge:
    """Sums the squared jumps that each arm makes in some features of the trace.

    An arm is a move, or a way to move a group of choices. The features are the log weight, the
    length, whether the atlas has the path, and the values at some addresses (0 when absent).
    """

    watched: dict[int, int] = field(default_factory=dict)  # the feature of each address
    centres: list[float] = field(default_factory=lambda: [0.0] * OWN)
    scales: list[float] = field(default_factory=lambda: [1.0] * OWN)
    now: list[float] = field(default_factory=list)
    before: list[float] = field(default_factory=list)
    sums: list[float] = field(default_factory=list)  # of each feature, and then of its square
    readings: int = 0
    jumps: list[float] = field(default_factory=list)  # by arm and feature
    work: list[int] = field(default_factory=list)  # by arm

    def reset(self, arms: int) -> None:
        count = len(self.centres)
        self.now, self.before, self.sums = [0.0] * count, [0.0] * count, [0.0] * 2 * count
        self.jumps, self.work, self.readings = [0.0] * arms * count, [0] * arms, 0

    def read(self, trace: Trace, charted: bool) -> None:
        """Find the features of a trace, keeping those of the one before."""
        now = self.now
        for feature in range(len(now)):
            self.before[feature], now[feature] = now[feature], 0.0
        self.put(LOG_WEIGHT, trace.logw - trace.log_reference)
        self.put(LENGTH, float(len(trace.values)))
        now[CHARTED] = float(charted)
        for i in range(len(trace.values)):
            feature = self.watched.get(trace.addresses[i], -1)
            if feature >= 0:
                self.put(feature, trace.values[i])

    def put(self, feature: int, value: float) -> None:
        score = min(max((value - self.centres[feature]) / self.scales[feature], -1e9), 1e9)
        self.now[feature] = score / (1 + abs(score) / 4)  # or heavy tails would decide

    def add_reading(self) -> None:
        count = len(self.now)
        self.readings += 1
        for feature in range(count):
            self.sums[feature] += self.now[feature]
            self.sums[count + feature] += self.now[feature] ** 2

    def add_jump(self, arm: int) -> None:
        count = len(self.now)
        for feature in range(count):
            self.jumps[arm * count + feature] += (self.now[feature] - self.before[feature]) ** 2

    @staticmethod
    def speeds(copies: Sequence["Gauge"]) -> tuple[Floats, Floats]:
        """Arms by varying features, the effective draws per unit of work; and what each is worth.

        A feature that seldom differs from its usual value is worth little.
        """
        readings = sum(each.readings for each in copies)
        means, squares = np.sum([each.sums for each in copies], axis=0).reshape(2, -1) / readings
        variances = squares - means**2
        work = np.sum([each.work for each in copies], axis=0)
        jumps = np.sum([each.jumps for each in copies], axis=0).reshape(len(work), -1)
        varies = (variances > 1e-9) & jumps.any(axis=0)
        speeds = jumps[:, varies] / (4 * variances[varies]) / np.maximum(work, 1)[:, None]
        return speeds, np.minimum(8 * variances[varies], 1.0)

    @staticmethod
    def watch(copies: Sequence["Gauge"], history: History, arms: int) -> None:
        """Choose the features for the next round."""
        ranked = history.by_rank()
        sites = ranked[history.visits[ranked] >= COMMON_SHARE * history.count][:MOST_WATCHED]
        ordered = history.values[np.lexsort((history.values, history.site_of))]
        starts, counts = (np.cumsum(history.visits) - history.visits)[sites], history.visits[sites]
        low, centres, high = (ordered[starts + (q * counts).astype(int)] for q in (0.16, 0.5, 0.84))
        least = np.where(history.kinds[history.firsts[sites]] == DISCRETE, 0.5, 1e-300)
        scales = np.maximum(high / 2 - low / 2, least)
        own = (history.logw, history.lengths)
        for each in copies:
            each.watched = {x: OWN + i for i, x in enumerate(history.sites[sites].tolist())}
            each.centres = [*(float(x.mean()) for x in own), 0.0, *centres.tolist()]
            each.scales = [*(max(float(x.std()), 0.5) for x in own), 1.0, *scales.tolist()]
            each.reset(arms)


def best_shares(speeds: Floats, worths: Floats, start: Floats) -> Floats:
    """Each arm's share of the work, such that the slowest features are as fast as they can be.

    It minimises the sum of the squares of their autocorrelation times.
    """
    shares = start
    for _ in range(24 if len(worths) else 0):
        rates = shares @ speeds + 1e-30
        gains = speeds @ (worths * (rates.min() / rates) ** 3)
        shares = shares * np.sqrt(gains + 1e-30)
        shares /= shares.sum()
    return shares
