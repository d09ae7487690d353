"""Importance sampling of the evidence, and of the prior chance of a positive weight."""

import math
import time
from array import array
from collections.abc import Callable, Sequence
from dataclasses import field

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.errors import Disagreement, fail
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.modes import MOST_FITTED_CHOICES
from lazymc.inference.exploration.optimiser import (
    Mode,
    climb_from,
    find_modes,
    mode_of,
)
from lazymc.inference.results.replay import Replay
from lazymc.inference.results.rows import Record
from lazymc.inference.validation.detailed_balance import check_support
from lazymc.kernels.moves.mode_jump import Approximation, evaluate_at, trace_at
from lazymc.kernels.walker import Walker
from lazymc.language.columns import floats
from lazymc.language.trace import Trace

LEAST_ESS = 2000  # with fewer, the weights may not have shown their tail
FIRST_TRIES, LONGEST_BATCH = 2000, 1 << 18
PRIOR_WORK, PYTHON_PRIOR_WORK = 50_000_000, 300_000  # the most that plain sampling is worth
FITTING_SWEEPS, CHECKED_STATES = 1000, 200
HEAVY_CLIMBS = 4  # from the heaviest prior run
GREED = 4.0  # the power of the weight in their first part, lest they step off a narrow ridge
NOTICEABLE = 0.01  # as a share of the evidence
# So many runs of a transformed model are checked, from those that are nearly as heavy as any.
CHECKED_RUNS, UNCHECKED_TRIES, NEARLY = 500, 200, 5.0


@dataclass(frozen=True)
class Estimate:
    """The logarithm of an integral. The standard error is infinite if it cannot be told."""

    log: float
    standard_error: float

    def times(self, other: "Estimate") -> "Estimate":
        return Estimate(self.log + other.log, math.hypot(self.standard_error, other.standard_error))


@dataclass
class DefensiveImportanceSampler:
    """Weighs runs drawn half from an approximation and half from the prior (Hesterberg 1995).

    Addresses that it lacks come from the prior, so an empty one gives plain sampling.
    """

    walker: Walker
    approximation: Approximation
    tries: int = 0
    logs: "array[float]" = floats()  # of the positive importance weights in the present batch
    log_sum: float = -math.inf  # this and the next cover the batches before
    log_squares: float = -math.inf
    heaviest: Trace = field(default_factory=Trace)  # the addresses, coordinates and log weight
    checks: int = 0  # the runs still to be kept as draws, which checks them
    record: Record = field(default_factory=lambda: Record(afresh=True))

    def log_correction(self, coordinates: list[float]) -> float:
        """The log of the prior's density over the proposal's."""
        gain = self.approximation.log_gain(coordinates)
        return math.log(2) - max(gain, 0.0) - math.log1p(math.exp(-abs(gain)))

    def propose(self) -> float:
        """Make a run. Returns its `log_correction`, or -inf if it has no weight."""
        walker, coordinates = self.walker, self.approximation.trace.coordinates
        if walker.rng.uniform() < 0.5:
            self.approximation.draw(walker.rng)
        else:
            for i in range(len(coordinates)):
                coordinates[i] = walker.rng.normal()
        alive = evaluate_at(walker, self.approximation.trace)
        return self.log_correction(coordinates) if alive else -math.inf

    def take(self, engine: Engine, tries: int, deadline: float) -> None:
        """Go on to some number of tries, unless time runs out."""
        while self.tries < tries and (self.tries == 0 or time.monotonic() < deadline):
            if engine.batch(weigh_run, self, min(tries - self.tries, LONGEST_BATCH)):
                refuse_flat(engine, self.walker.proposed)
            engine.review()
        logs, self.logs = np.array(self.logs), array("d")
        self.log_sum = np.logaddexp.reduce(logs, initial=self.log_sum).item()
        self.log_squares = np.logaddexp.reduce(2 * logs, initial=self.log_squares).item()

    def ess(self) -> float:
        return math.exp(2 * self.log_sum - self.log_squares) if self.log_sum > -math.inf else 0.0

    def estimate(self, ess: float) -> Estimate:
        """The mean weight. Even equal weights leave room for events too rare to have been seen."""
        variance = max(1 / ess - 1 / self.tries, 0.0) if ess >= LEAST_ESS / 10 else math.inf
        return Estimate(
            self.log_sum - math.log(self.tries), math.sqrt(variance + 4 / self.tries**2)
        )


class Proper(Replay):
    """A replay that refuses an improper prior."""

    def cancel(self, dist: Distribution, value: float) -> None:
        fail(
            "an unbounded `Flat` has no normalising constant, so the model has no evidence",
            "give it bounds, or a proper prior.",
        )


def refuse_flat(engine: Engine, trace: Trace) -> None:
    """Raise an error at the line of a trace's improper choice."""
    if engine.model is not engine.original:
        raise Disagreement  # only the model as written can replay it
    Proper(trace.values).play_part(engine.model)


def weigh_run(importance: DefensiveImportanceSampler) -> bool:
    """Weigh one more run, and say whether it was improper."""
    importance.tries += 1
    walker, correction = importance.walker, importance.propose()
    if correction > -math.inf:
        importance.logs.append(walker.beta * walker.proposed.logw + correction)
        if walker.proposed.logw > importance.heaviest.logw:
            importance.heaviest.addresses[:] = walker.proposed.addresses
            importance.heaviest.coordinates[:] = walker.proposed.coordinates
            importance.heaviest.logw = walker.proposed.logw
        heavy = walker.proposed.logw > importance.heaviest.logw - NEARLY
        if heavy and importance.checks and importance.tries > UNCHECKED_TRIES:
            importance.checks -= 1
            walker.accept()
            importance.record.keep(walker)
    return walker.proposed.improper != 0


def importance_sampler(
    engine: Engine, key: int, beta: float, approximation: Approximation | None = None
) -> DefensiveImportanceSampler:
    walker = engine.walker(key)
    walker.beta = beta
    return DefensiveImportanceSampler(walker, approximation or Approximation(Trace(), [], []))


def fill(
    engine: Engine,
    importance: DefensiveImportanceSampler,
    precision: float,
    work: float,
    deadline: float,
) -> bool:
    """Sample until the standard error is small enough; or say that it would take too much work."""
    tries = max(FIRST_TRIES, importance.tries)
    least_work = 0 if engine.calls_python else PRIOR_WORK / 50
    while True:
        importance.take(engine, tries, deadline)
        ess, spent, late = importance.ess(), importance.walker.run.work, time.monotonic() > deadline
        needed = max(LEAST_ESS, (1 - ess / importance.tries) / precision**2)
        enough = ess > needed - 1 and importance.estimate(ess).standard_error < precision
        if late or (spent >= least_work if enough else spent * needed > work * (ess + 2)):
            return enough
        tries += min(tries, 8 * LONGEST_BATCH)


def prior_work(engine: Engine) -> int:
    return PYTHON_PRIOR_WORK if engine.calls_python else PRIOR_WORK


def mean_prior_weight(
    engine: Engine, key: int, importance: DefensiveImportanceSampler, enough: bool, precision: float
) -> tuple[Estimate | None, list[Mode]]:
    """The evidence from prior runs, if they are `enough` and no climb finds a mode they missed.

    If not, some modes that must be counted. Few climbs may reach those above the heaviest run.
    """
    if importance.record.rows.states:
        check_support(engine, [importance.record.rows], key, importance.walker.run.work)
    heaviest, modes = importance.heaviest, []
    if 0 < len(heaviest.addresses) <= MOST_FITTED_CHOICES:
        start = trace_at(heaviest.addresses, heaviest.coordinates)
        for i in range(1, HEAVY_CLIMBS + 1):
            optimum = mode_of(engine, mix(key, -2 * i), start, beta=GREED).trace
            modes.append(mode_of(engine, mix(key, 1 - 2 * i), optimum))
    if not enough:
        return None, modes
    estimate = importance.estimate(importance.ess())
    modes += find_modes(engine, mix(key, 1), importance.walker.run.work)
    floor = estimate.log + math.log(NOTICEABLE * precision)
    missed = [x for x in modes if x.trace.logw > heaviest.logw + 1 and x.log_mass > floor]
    missed.sort(key=lambda mode: -mode.log_mass)
    return None if missed else estimate, missed[:HEAVY_CLIMBS]


def chance_of_weight(
    engine: Engine,
    key: int,
    starts: Sequence[Trace],
    precision: float,
    deadline: float,
    shortcut: Callable[[], Estimate | None],
) -> Estimate:
    """The prior chance of a positive weight, given some states that have one.

    It is counted in prior runs if it can be, or else weighed in runs from a proposal that is
    fitted to where the weight is positive. If that too is slow, the `shortcut` is tried.
    """
    importance = importance_sampler(engine, key, beta=0.0)
    if (
        fill(engine, importance, precision, prior_work(engine), deadline)
        or time.monotonic() > deadline
    ):
        return importance.estimate(importance.ess())
    optimisers = (
        climb_from(engine, mix(key, i), start, FITTING_SWEEPS, beta=0.0)
        for i, start in enumerate(starts)
    )
    kept = (x.trace for each in optimisers for x in each.modes()[FITTING_SWEEPS // 5 :])
    states = [dict(zip(state.addresses, state.coordinates)) for state in kept]
    shared = [address for address in states[0] if all(address in state for state in states)]
    draws = np.array([[state[address] for address in shared] for state in states])
    importance = importance_sampler(engine, mix(key, -1), 0.0, Approximation.fit(shared, draws))
    if not fill(engine, importance, precision, 2 * prior_work(engine), deadline):
        if found := shortcut():
            return found
        fill(engine, importance, precision, math.inf, deadline)
    # Sampling cannot see weights that are large but rare. The states of the fitting chains can.
    checked = draws[:: len(draws) // CHECKED_STATES].tolist()
    log_typical = np.logaddexp.reduce([importance.log_correction(x) for x in checked])
    seen_ess = math.exp(min(importance.log_sum - log_typical + math.log(len(checked)), 50.0))
    return importance.estimate(min(importance.ess(), seen_ess))
