"""Carries draws from a model to the same model on other data.

A draw keeps the values of the choices that both read. A new choice comes from its prior, and one
that is no longer read is dropped. Both cancel, so the log weight of the jump is the change in the
log weight and in the log priors of the kept choices. It is exactly the opposite for the jump back.

Choices after a run's last weight, such as those of a forecast, follow their prior given the rest.
They are left out on both sides, and drawn afresh when a particle is next run.
"""

import math
from array import array
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.deferred import dataclass
from lazymc.errors import Disagreement
from lazymc.inference.estimators.particles import MOST_CHOICES, Particles
from lazymc.inference.estimators.smc import empty
from lazymc.inference.execution.engine import Engine
from lazymc.inference.results.rows import Rows
from lazymc.kernels.walker import Walker
from lazymc.language.constraints import BY_POSITION, GUESSED
from lazymc.language.sweeping import NO_SWEEP
from lazymc.language.trace import CONTINUOUS, DISCRETE, EDGE
from lazymc.transforms.agreement import AS_WRITTEN

UNREPLAYED_SHARE = 0.002  # of draws, as those with a value that has rounded to an edge are


@dataclass
class Replaying:
    """Runs a model as written on the values of some particles. Runs of weight zero are kept."""

    walker: Walker
    old: Particles
    in_order: bool  # whether their addresses are unknown
    new: Particles = field(default_factory=Particles)
    improper: int = 0  # that of the latest run of positive weight


def replay_particle(work: Replaying) -> bool:
    walker, index = work.walker, len(work.new.ends)
    work.old.fetch(index, empty(walker))
    gain = -math.inf
    if walker.current.logw > -math.inf:
        gain = run_in_order(walker) if work.in_order else run_by_address(walker)
    trace = walker.proposed
    if gain > -math.inf:
        work.improper = trace.improper
    else:
        trace.logw, trace.weighed, gain = -math.inf, 0, 0.0
    del trace.addresses[trace.weighed :], trace.kinds[trace.weighed :]
    del trace.log_priors[trace.weighed :]
    work.new.add(trace, gain)
    return index + 1 == len(work.old.ends)


def run_in_order(walker: Walker) -> float:
    """Run on the values of a draw, and give their log prior."""
    walker.constrain(walker.current, BY_POSITION)
    walker.hold_values()
    return walker.run.log_prior_ratio if walker.evaluate() else -math.inf


def run_by_address(walker: Walker) -> float:
    """Run on a trace's values, and give the change in their log prior up to the last weight."""
    walker.hold_values()
    alive, old, new, change = walker.evaluate(), walker.current, walker.proposed, 0.0
    for i in range(new.weighed):
        j = i if i < len(old.addresses) and old.addresses[i] == new.addresses[i] else -1
        j = walker.run.find(new.addresses[i]) if j < 0 else j
        if j >= 0 and old.kinds[j] != EDGE:
            change += new.log_priors[i] - old.log_priors[j]
    if not alive:  # a value outside its support does no harm after the last weight
        passed = new.passed
        walker.accept()
        walker.hold_values()
        alive = walker.evaluate() and walker.proposed.passed == passed
    return change if alive else -math.inf


@dataclass
class Side:
    """A model on one set of data."""

    engine: Engine
    weighing: bool = True  # or else it stands for its prior
    improper: int = 0  # a hash of its improper choices, once it has been run
    errors: dict[str, int] = field(default_factory=dict)  # the runs that each has rejected

    def replay(self, particles: Particles, key: int, in_order: bool = False) -> Particles:
        """The new runs, whose gains are the changes in the log priors of the kept choices."""
        try:
            return self.replay_by(self.engine, particles, key, in_order)
        except Disagreement:
            if not self.engine.model.partial:
                raise
        # Only the model as written can tell a wall from a fault.
        self.engine = Engine(self.engine.original, None if self.engine.native else False)
        return self.replay_by(self.engine, particles, key, in_order)

    def replay_by(
        self, engine: Engine, particles: Particles, key: int, in_order: bool
    ) -> Particles:
        work = Replaying(engine.walker(key), particles, in_order)
        run = work.walker.run
        run.sweep.way = AS_WRITTEN if engine.model.partial else NO_SWEEP
        run.weighing, run.errors = self.weighing, self.errors
        while not engine.batch(replay_particle, work, len(particles.ends)):
            engine.review()
        self.improper, self.errors = work.improper, run.errors
        return work.new

    def particles_of(self, rows: Rows, key: int) -> Particles | None:
        """Some draws, each of which is a state. None if the model no longer gives them."""
        values, ends = rows.column("choices"), rows.column("sizes").cumsum()
        with np.errstate(invalid="ignore"):
            kinds = np.where((values % 1 == 0) & (np.abs(values) < 2**53), DISCRETE, CONTINUOUS)
        zeros, guesses = np.zeros(len(ends)), np.full(len(values), GUESSED)
        given = Particles.of(ends, zeros, zeros, guesses, kinds, values, np.zeros(len(values)))
        found = self.replay(given, key, in_order=True)
        log_joints = np.add(found.logws, found.gains)
        same = np.isclose(log_joints, rows.column("log_joint"), rtol=1e-6, atol=1e-6)
        return found if 1 - same.mean() <= UNREPLAYED_SHARE else None

    def log_weights(self, particles: Particles) -> NDArray[Any]:
        logws = np.array(particles.logws)
        return logws if self.weighing else np.where(logws > -math.inf, 0.0, logws)

    def jump_from(self, source: "Side", particles: Particles, key: int) -> Particles:
        """The particles of another side here, with the log weights of their jumps as gains."""
        found, before = self.replay(particles, key), source.log_weights(particles)
        gains = self.log_weights(found) + found.gains - np.where(before > -math.inf, before, 0.0)
        found.gains = array("d", gains.tobytes())
        return found


def spread_draws(chains: Sequence[Rows], parts: int, most: int) -> Rows | None:
    """Some parts of at most so many draws, in order, that have their choices and fit in memory."""
    pieces = []
    for rows in chains:
        states = np.sort(rows.column("states"))  # resampled draws come in any order
        lacking = (rows.column("choice_counts") != rows.column("sizes"))[states]
        states = states[: lacking.argmax() if lacking.any() else None]
        room = MOST_CHOICES // (int(rows.column("sizes").mean()) + 1)
        count = min(len(states), math.ceil(min(most, room) * parts / len(chains)))
        pieces.append((rows, states[np.arange(count) * len(states) // max(count, 1)]))
    count = min(len(states) for _, states in pieces)
    whole = Rows.joined([rows.of_states(states[:count]) for rows, states in pieces])
    count = len(whole.states) // parts * parts
    return whole.first(count) if count else None
