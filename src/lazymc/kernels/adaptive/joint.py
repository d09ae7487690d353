"""Steps of all the continuous choices that every trace has, shaped by their covariance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lazymc.kernels.adaptive.bell import Bells, reading, squared_length
from lazymc.kernels.adaptive.fitting import Fit, best_fit, straight
from lazymc.kernels.adaptive.history import History
from lazymc.kernels.adaptive.sizes import Sizes
from lazymc.kernels.walker import Walker
from lazymc.language.rng import crank
from lazymc.language.trace import CONTINUOUS

TITLES = ("joint step", "joint step, scaled within chains", "joint step about the centre")
ACROSS, WITHIN, ABOUT_CENTRE = range(3)
MOST_AXES = 128
ACCEPTANCE = 0.27


@dataclass
class Joint:
    """Moves the white noise of a bell, and holds the values of all other choices.

    It takes a random walk (Haario, Saksman and Tamminen 2001), with the covariance of all states or
    with that within the chains, which differ when the chains are in different modes; or it takes a
    step that is reversible for the bell, which goes further where the bell fits. A proposal that
    changes the set of addresses is rejected.
    """

    addresses: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)  # where they were last seen
    bells: Bells = field(default_factory=Bells)
    starts: list[int] = field(default_factory=list)  # of the bell for each way
    sizes: Sizes = field(default_factory=lambda: Sizes([-1.0] * 3, [0] * 3))
    log_scale: float = 0.0  # of a typical axis, against its prior
    settled: bool = True  # whether the last fit was much like the one before

    def move(self, walker: Walker, way: int) -> bool:
        if not self.find(walker):
            return False
        bells, bell, rng = self.bells, self.starts[way], walker.rng
        by_value, size = bells.by_value(bell), self.sizes.draw(way, rng)
        if not by_value:
            walker.locate_continuous()
        bells.point.clear()
        for position in self.positions:
            bells.point.append(reading(walker.current, position, by_value))
        log_ratio = -bells.whiten(bell) - self.log_shape(by_value, way)
        noise = bells.noise
        for i in range(len(noise)):
            if way == ABOUT_CENTRE:
                noise[i] = crank(noise[i], min(size, 1.0), rng.normal())
            else:
                noise[i] += size * rng.normal()
        log_ratio += bells.colour(bell) + self.log_shape(by_value, way)
        held = walker.hold_values()
        for i, position in enumerate(self.positions):
            held[position], walker.run.by_value[position] = bells.point[i], by_value
        log_ratio += walker.propose_near()
        accepted = log_ratio > -math.inf and self.keeps_form(walker) and walker.decide(log_ratio)
        self.sizes.tune(way, accepted, ACCEPTANCE, 0.0 if way == ABOUT_CENTRE else 3.0)
        return accepted

    def find(self, walker: Walker) -> bool:
        """Bring the positions up to date, and say whether the trace has all the choices."""
        trace = walker.current
        for i, address in enumerate(self.addresses):
            position = self.positions[i]
            if position >= len(trace.addresses) or trace.addresses[position] != address:
                position = walker.run.find(address)
            if position < 0 or trace.kinds[position] != CONTINUOUS:
                return False
            self.positions[i] = position
        return True

    def keeps_form(self, walker: Walker) -> bool:
        old, new = walker.current, walker.proposed
        return new.addresses == old.addresses and new.kinds == old.kinds

    def log_shape(self, by_value: bool, way: int) -> float:
        """The prior of coordinates, which `propose` leaves out, over what the step preserves."""
        prior = 0.0 if by_value else -0.5 * squared_length(self.bells.point)
        return prior + (0.5 * squared_length(self.bells.noise) if way == ABOUT_CENTRE else 0.0)

    def ready(self) -> bool:
        return bool(self.addresses)

    @staticmethod
    def learn(copies: Sequence["Joint"], history: History) -> None:
        Sizes.pool([each.sizes for each in copies])
        entries = history.core(MOST_AXES)
        entries = entries[:, (history.values[entries] != history.values[entries[0]]).any(axis=0)]
        plain = best_fit(history, entries) if entries.size else None
        if plain is None:
            for each in copies:
                each.settled = True
            return
        first, second = plain.packed(), within(plain, history).packed()
        numbers = [*first, *second, *plain.bent.packed()]
        axes = entries.shape[1]
        log_scale = -plain.merit / axes
        settled = copies[0].ready() and abs(log_scale - copies[0].log_scale) < 0.3
        for each in copies:
            each.log_scale, each.settled = log_scale, settled
            if not settled:  # the best size for a normal (Roberts, Gelman and Gilks 1997)
                each.sizes.logs = [math.log(2.4 / math.sqrt(axes))] * 2 + [-0.5]
            each.addresses = history.addresses[entries[0]].tolist()
            each.positions = [0] * len(each.addresses)
            each.bells, each.starts = Bells(numbers[:]), [0, len(first), len(first) + len(second)]


def within(plain: Fit, history: History) -> Fit:
    """The bell that would fit if the chains' means agreed."""
    points, centre = plain.cloud.points.copy("F"), plain.knots.mean(axis=1)
    for own in np.split(points, np.cumsum(history.chain_sizes[:-1], dtype=int)):
        own += centre - own.mean(axis=0)
    return straight(replace(plain.cloud, points=points)) or plain
