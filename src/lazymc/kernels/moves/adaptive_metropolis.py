"""Adaptive Metropolis, on all the continuous choices that every trace has."""

import math
from collections.abc import Sequence
from dataclasses import field, replace
from typing import Self

import numpy as np

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.copula import GaussianCopulas, number_at, squared_length
from lazymc.kernels.adaptation.copula_fit import CopulaFit, best_fit, fit_normal
from lazymc.kernels.adaptation.step_size import RobbinsMonro
from lazymc.kernels.adaptation.warmup_draws import PooledDraws
from lazymc.kernels.moves.base import Arm, Move
from lazymc.kernels.moves.site_scan import SiteScan
from lazymc.kernels.walker import Walker
from lazymc.language.rng import pcn_step
from lazymc.language.trace import CONTINUOUS

TITLES = ("joint step", "joint step, scaled within chains", "joint step about the centre")
ACROSS, WITHIN, ABOUT_CENTRE = range(3)
MOST_AXES = 128
ACCEPTANCE = 0.27


@dataclass
class AdaptiveMetropolis(Move):
    """Moves the white noise of a copula, and holds the values of all other choices.

    It takes a random walk (Haario, Saksman and Tamminen 2001), with the covariance of all states or
    with that within the chains, which differ when the chains are in different modes; or it takes a
    step that is reversible for the copula, which goes further where the copula fits. A proposal
    that changes the set of addresses is rejected.
    """

    addresses: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)  # where they were last seen
    copulas: GaussianCopulas = field(default_factory=GaussianCopulas)
    starts: list[int] = field(default_factory=list)  # of the copula for each arm
    sizes: RobbinsMonro = field(default_factory=lambda: RobbinsMonro([-1.0] * 3, [0] * 3))
    log_scale: float = 0.0  # of a typical axis, against its prior
    steady: bool = True  # whether the last fit was much like the one before

    def move(self, walker: Walker, arm: int, sites: SiteScan) -> bool:
        if not self.find(walker):
            return False
        copulas, copula, rng = self.copulas, self.starts[arm], walker.rng
        by_value, size = copulas.by_value(copula), self.sizes.draw(arm, rng)
        if not by_value:
            walker.locate_continuous()
        copulas.point.clear()
        for position in self.positions:
            copulas.point.append(number_at(walker.current, position, by_value))
        log_ratio = -copulas.whiten(copula) - self.log_shape(by_value, arm)
        noise = copulas.noise
        for i in range(len(noise)):
            if arm == ABOUT_CENTRE:
                noise[i] = pcn_step(noise[i], min(size, 1.0), rng.normal())
            else:
                noise[i] += size * rng.normal()
        log_ratio += copulas.unwhiten(copula) + self.log_shape(by_value, arm)
        held = walker.hold_values()
        for i, position in enumerate(self.positions):
            held[position], walker.run.by_value[position] = copulas.point[i], by_value
        log_ratio += walker.propose_near()
        accepted = log_ratio > -math.inf and self.keeps_form(walker) and walker.decide(log_ratio)
        self.sizes.tune(arm, accepted, ACCEPTANCE, 0.0 if arm == ABOUT_CENTRE else 3.0)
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

    def log_shape(self, by_value: bool, arm: int) -> float:
        """The prior of coordinates, which `propose` leaves out, over what the step preserves."""
        prior = 0.0 if by_value else -0.5 * squared_length(self.copulas.point)
        return prior + (0.5 * squared_length(self.copulas.noise) if arm == ABOUT_CENTRE else 0.0)

    def arms(self) -> list[Arm]:
        return [Arm(x, bool(self.addresses), exploration=0.08, dense=True) for x in TITLES]

    def settled(self) -> bool:
        return self.steady

    def freeze(self) -> None:
        self.sizes.tuning = False

    @classmethod
    def learn(cls, copies: Sequence[Self], pooled: PooledDraws) -> None:
        RobbinsMonro.pool([each.sizes for each in copies])
        entries = pooled.core(MOST_AXES)
        entries = entries[:, (pooled.values[entries] != pooled.values[entries[0]]).any(axis=0)]
        plain = best_fit(pooled, entries) if entries.size else None
        if plain is None:
            for each in copies:
                each.steady = True
            return
        first, second = plain.packed(), within(plain, pooled).packed()
        numbers = [*first, *second, *plain.with_marginals.packed()]
        axes = entries.shape[1]
        log_scale = -plain.merit / axes
        settled = bool(copies[0].addresses) and abs(log_scale - copies[0].log_scale) < 0.3
        for each in copies:
            each.log_scale, each.steady = log_scale, settled
            if not settled:  # the best size for a normal (Roberts, Gelman and Gilks 1997)
                each.sizes.logs = [math.log(2.4 / math.sqrt(axes))] * 2 + [-0.5]
            each.addresses = pooled.addresses[entries[0]].tolist()
            each.positions = [0] * len(each.addresses)
            each.copulas = GaussianCopulas(numbers[:])
            each.starts = [0, len(first), len(first) + len(second)]


def within(plain: CopulaFit, pooled: PooledDraws) -> CopulaFit:
    """The copula that would fit if the chains' means agreed."""
    points, centre = plain.sample.points.copy("F"), plain.knots.mean(axis=1)
    for own in np.split(points, np.cumsum(pooled.chain_sizes[:-1], dtype=int)):
        own += centre - own.mean(axis=0)
    return fit_normal(replace(plain.sample, points=points)) or plain
