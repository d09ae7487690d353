"""The expected squared jump distance of each move, for its work (Pasarica and Gelman 2010)."""

from array import array
from collections.abc import Sequence
from dataclasses import field

import numpy as np

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.warmup_draws import Floats, PooledDraws
from lazymc.language.trace import DISCRETE, Trace

LOG_WEIGHT, LENGTH, COVERED, OWN = range(4)  # the first features; those of addresses follow
MOST_WATCHED = 64
COMMON_SHARE = 0.05
BATCHES = 8
SCALING_STATES = 200  # enough to find the scale of a feature
GROUP_POWER = 0.75  # n choices of a sort are worth this power of n of one alone


@dataclass
class JumpDistance:
    """Sums the squared jumps that each arm makes in some features of the trace.

    An arm is a move, or a way to move a group of choices. The features are the log weight, the
    length, whether a proposal has the path, and the values at some addresses (0 when absent).
    """

    watched: dict[int, int] = field(default_factory=dict)  # the feature of each address
    centres: list[float] = field(default_factory=lambda: [0.0] * OWN)
    scales: list[float] = field(default_factory=lambda: [1.0] * OWN)
    now: list[float] = field(default_factory=list)
    before: list[float] = field(default_factory=list)
    series: "array[float]" = field(default_factory=lambda: array("d"))  # by state and feature
    group_sizes: list[float] = field(default_factory=lambda: [1.0] * OWN)  # by feature
    jumps: list[float] = field(default_factory=list)  # by arm and feature
    work: list[int] = field(default_factory=list)  # by arm

    def reset(self, arms: int) -> None:
        count = len(self.centres)
        self.now, self.before, self.series = [0.0] * count, [0.0] * count, array("d")
        self.jumps, self.work = [0.0] * arms * count, [0] * arms

    def read(self, trace: Trace, covered: bool) -> None:
        """Find the features of a trace, keeping those of the one before."""
        now = self.now
        for feature in range(len(now)):
            self.before[feature], now[feature] = now[feature], 0.0
        self.put(LOG_WEIGHT, trace.logw - trace.log_reference)
        self.put(LENGTH, float(len(trace.values)))
        now[COVERED] = float(covered)
        for i in range(len(trace.values)):
            feature = self.watched.get(trace.addresses[i], -1)
            if feature >= 0:
                self.put(feature, trace.values[i])

    def put(self, feature: int, value: float) -> None:
        score = min(max((value - self.centres[feature]) / self.scales[feature], -1e9), 1e9)
        self.now[feature] = score / (1 + abs(score) / 4)  # or heavy tails would decide

    def add_jump(self, arm: int) -> None:
        count = len(self.now)
        for feature in range(count):
            self.jumps[arm * count + feature] += (self.now[feature] - self.before[feature]) ** 2

    @staticmethod
    def efficiency(copies: Sequence["JumpDistance"], renewing: int) -> "MoveEfficiency":
        """What the chains' measurements show. A jump of the `renewing` arm forgets the past.

        Jumps of other arms may undo each other, so they are scaled to the progress actually made.
        """
        count = len(copies[0].centres)
        length = min(len(each.series) for each in copies)
        table = np.array([np.asarray(each.series)[:length] for each in copies])
        table = table.reshape(len(copies), length // count, count).transpose(2, 0, 1).copy()
        work = np.sum([each.work for each in copies], axis=0)
        jumps = np.sum([each.jumps for each in copies], axis=0).reshape(len(work), -1)
        variances = table.var(axis=(1, 2)) if length else np.zeros(count)
        varies = (variances > 1e-9) & jumps.any(axis=0)
        draws = jumps[:, varies] / (4 * variances[varies])
        if varies.any():
            made, hoped = rough_ess(table[varies]) + len(copies), draws.sum(axis=0)
            # Features that are nearly independent show only that progress was at least so much.
            discount = np.where(made < 0.4 * table[0].size, np.minimum(1.2 * made / hoped, 1), 1)
            draws[np.arange(len(work)) != renewing] *= discount
        worths = np.minimum(8 * variances[varies], 1.0)  # little, if it seldom varies
        group_sizes = np.array(copies[0].group_sizes)[varies]
        return MoveEfficiency(draws / np.maximum(work, 1)[:, None], worths, group_sizes)

    @staticmethod
    def watch(
        copies: Sequence["JumpDistance"],
        pooled: PooledDraws,
        arms: int,
        ignored: Sequence[int] = (),
    ) -> None:
        """Choose the features for the next round, leaving out the `ignored` addresses."""
        ranked = pooled.ranked[~np.isin(pooled.sites[pooled.ranked], ignored)]
        sites = ranked[pooled.visits[ranked] >= COMMON_SHARE * pooled.count][:MOST_WATCHED]
        some = np.append(pooled.some_entries(SCALING_STATES), pooled.firsts[sites])
        values, site_of = pooled.values[some], pooled.site_of[some]
        ordered, visits = values[np.lexsort((values, site_of))], np.bincount(site_of)
        starts, counts = (np.cumsum(visits) - visits)[sites], visits[sites]
        low, centres, high = (ordered[starts + (q * counts).astype(int)] for q in (0.16, 0.5, 0.84))
        least = np.where(pooled.kinds[pooled.firsts[sites]] == DISCRETE, 0.5, 1e-300)
        scales = np.maximum(high / 2 - low / 2, least)
        _, label, watched = np.unique(
            pooled.labels[pooled.firsts[sites]], return_inverse=True, return_counts=True
        )
        group_sizes = pooled.group_sizes[sites] ** GROUP_POWER / watched[label]
        own = (pooled.logw, pooled.lengths)
        means, spreads = [float(x.mean()) for x in own], [max(float(x.std()), 0.5) for x in own]
        for each in copies:
            each.watched = {x: OWN + i for i, x in enumerate(pooled.sites[sites].tolist())}
            each.centres = [*means, 0.0, *centres.tolist()]
            each.scales = [*spreads, 1.0, *scales.tolist()]
            each.group_sizes = [1.0] * OWN + group_sizes.tolist()
            each.reset(arms)


@dataclass(frozen=True)
class MoveEfficiency:
    """For each feature that varied."""

    speeds: Floats  # by arm and feature: effective draws for a unit of work
    worths: Floats  # up to 1
    group_sizes: Floats

    def best_shares(self, start: Floats, power: float) -> Floats:
        """The arms' shares of the work that minimise a power mean of the autocorrelation times."""
        shares, weights = start, self.worths * (self.group_sizes if power == 0 else 1.0)
        for _ in range(20 if len(weights) else 0):
            rates = shares @ self.speeds + 1e-30
            gains = self.speeds @ (weights * (rates.min() / rates) ** (1 + power))
            shares = shares * (gains + 1e-30) ** (0.5 if power else 1.0)
            shares /= shares.sum()
        return shares

    def slowest(self, shares: Floats) -> float:
        """The work that an effective draw takes."""
        times = np.sqrt(self.worths) / (shares @ self.speeds + 1e-30)
        return float(times.max()) if len(times) else np.inf


def rough_ess(table: Floats) -> Floats:
    """A quick figure for the ESS of series that vary, as series by chains by draws."""
    count, _, length = table.shape
    size = max(length // BATCHES, 1)
    means = table[:, :, length % size :].reshape(count, -1, size).mean(axis=2)
    batches = means.shape[1]
    effective = (batches - 1) / (means.var(axis=1) / table.var(axis=(1, 2)) + 1e-12)
    # Batches that are too short to be independent give about one each, whatever the truth.
    clipped: Floats = np.clip(effective - batches, 1.0, table[0].size)
    return clipped
