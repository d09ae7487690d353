"""Fits each arm of a model's switches on its own (Zhou et al. 2020), and brackets its mass."""

import copy
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import field

import numpy as np
from scipy.special import logsumexp, ndtri

from lazymc.compiler.hashing import mix
from lazymc.deferred import dataclass
from lazymc.errors import Disagreement
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.single_runs import located, place
from lazymc.inference.exploration.gaussian_fit import Fit, Floats, Late, Region, chunks
from lazymc.inference.exploration.initialisation import Search, try_start
from lazymc.inference.exploration.optimiser import MultiStart, run_optimiser
from lazymc.inference.exploration.switches import FEW, FEW_DISCRETE, Arm, Survey, arms_of
from lazymc.kernels.moves.mode_jump import Approximation, evaluate_at, trace_at
from lazymc.kernels.walker import Walker
from lazymc.language.trace import DISCRETE, Trace
from lazymc.transforms.agreement import AS_WRITTEN

MOST_ROUNDS = 4  # of a fit
PRIOR_TRIES, START_TRIES = 32, 2000  # for a run with other choices; for one of positive weight
MOST_CLIMBS, CLIMBING_WORK = 8, 2_000_000  # in an arm; no more begin after so much work
FIRST_GRID, FINEST_GRID, MOST_GRID_WORK = 64, 1 << 18, 100_000_000
RUGGED = 6  # peaks along one coordinate


@dataclass(eq=False)
class Branch:
    """What is known of an arm, or of the place where a chain is."""

    arm: Arm
    fit: Fit
    climbs: list[MultiStart]  # best first; the fit is of its end
    ends: list[Trace] = field(default_factory=list)  # those of the others that are nearly as good

    @property
    def lower(self) -> float:
        return self.fit.lower


class Explorer:
    """Finds and fits branches. Its methods raise `Late` once `time.monotonic` is past the `end`."""

    def __init__(
        self, engine: Engine, key: int, state: Trace, end: float, thorough: bool = False
    ) -> None:
        """`state` is any run of the engine's model. With no chains to help, be `thorough`."""
        self.engine, self.key, self.state, self.end = engine, key, state, end
        # A switch that is summed out of the chains' model exists only in the model as written.
        self.as_written = 0 < engine.model.summed_labels(state) <= FEW_DISCRETE
        self.caveats: list[str] = []
        self.fault: Exception | None = None  # the latest that a start has met
        self.walkers, self.thorough = 0, thorough

    def walker(self, as_written: bool = True) -> Walker:
        self.walkers += 1
        walker = self.engine.walker(mix(self.key, self.walkers))
        if as_written and self.as_written:
            walker.run.sweep.way = AS_WRITTEN
        return walker

    def arms(self, varying: bool = True) -> list[Arm]:
        """The model's. Prior runs look for a continuous switch, if choices may be `varying`."""
        others = list(self.unlike_runs()) if varying else []
        if not (others or self.as_written or DISCRETE in self.state.kinds):
            return []
        state = located(self.engine, self.key, self.state)
        return arms_of(self.engine.original, state, others, self.key)

    def unlike_runs(self) -> Iterator[Trace]:
        """A few runs from the prior that have other addresses than the known state."""
        search = Search(self.walker(as_written=False), unlike=list(self.state.addresses))
        with suppress(Exception):  # a model may break where no chain would go
            for _ in range(FEW):
                left = PRIOR_TRIES // (FEW // 2 if self.engine.calls_python else 1) - search.tries
                if left <= 0 or not self.engine.run(try_start, search, left):
                    break
                yield copy.deepcopy(search.walker.current)
        self.engine.excuse(try_start)

    def start_in(self, arm: Arm, start: Trace) -> Walker | None:
        """A walker at a run of an arm, or at one that begins alike and meets the conditions."""
        walker = self.walker()
        search = Search(walker, prefix=start.coordinates[: arm.prefix])
        try:
            found = evaluate_at(walker, start)
            walker.accept()
            tries = START_TRIES // (10 if self.engine.calls_python else 1)
            while not found and search.tries < tries and len(start.addresses) >= arm.prefix:
                if len(walker.current.addresses) <= arm.prefix and search.tries:
                    break  # it fails before any choice that the search could change
                found = self.engine.run(try_start, search, search.tries + 1)
            if found and (arm.has(walker.current) or not arm.pins):
                return walker
        except Exception as error:
            self.fault = error
        finally:
            self.engine.excuse(try_start)
        return None

    def starts_in(self, arm: Arm) -> Iterator[Walker]:
        """One beside the known state, and then some from the prior."""
        for number in range(MOST_CLIMBS):
            kept = len(arm.start.addresses) if number == 0 else 0 if arm.pins else arm.prefix
            start = trace_at(arm.start.addresses[:kept], arm.start.coordinates[:kept])
            if number:
                start = Survey(self.engine.original, start, arm.pins, mix(self.key, ~number)).new
            if walker := self.start_in(arm, start):
                yield walker

    def climb(self, walker: Walker, pins: dict[int, float], free: bool = False) -> MultiStart:
        """It keeps its addresses unless it is `free`."""
        optimiser = MultiStart(Search(walker), 1, sampling=True, lost=False, forgiving=True)
        optimiser.pins, optimiser.keeps_addresses = pins, not free
        run_optimiser(self.engine, optimiser, self.end)
        if not optimiser.scores:
            raise Late
        return optimiser

    def fitted(self, arm: Arm, climbs: list[MultiStart], switches: set[int]) -> Branch:
        """The best of some climbs, after one round of fitting with all switches held."""
        climbs.sort(key=lambda climb: -climb.score)
        best = climbs[0].search.walker.current
        pins = {
            address: value
            for address, value, kind in zip(best.addresses, best.values, best.kinds)
            if address in switches and kind == DISCRETE
        }
        rivals = [x for x in climbs[1:] if x.modes()[0].rivals(climbs[0].score)]
        fit = Fit(self.engine, climbs[0], pins, self.end)
        fit.refine()
        return Branch(arm, fit, climbs, [x.search.walker.current for x in rivals])

    def around(self, state: Trace, switches: set[int]) -> Branch | None:
        """The branch in which a state is."""
        if not (walker := self.start_in(arm := Arm({}, ""), state)):
            return None
        trace = walker.current
        pins = {a: x for a, x in zip(trace.addresses, trace.values) if a in switches}
        return self.fitted(arm, [self.climb(walker, pins)], switches)

    def explore(self, arm: Arm, switches: set[int], only_if_rugged: bool = False) -> Branch | None:
        """An arm's best mode; or none, if no run there is found to have weight."""
        climbs: list[MultiStart] = []
        self.fault = None
        for walker in self.starts_in(arm):
            if len(climbs) < 2 and not self.scan(arm, walker) and only_if_rugged and not climbs:
                return None
            climbs.append(self.climb(walker, arm.pins, free=bool(arm.pins and len(climbs) % 2)))
            work = sum(climb.search.walker.run.work for climb in climbs)
            most = CLIMBING_WORK * 10**self.thorough / (200 if self.engine.calls_python else 1)
            plain = len(climbs) > 1 and not (arm.own or self.thorough)
            if plain or work > most or len(walker.current.addresses) == len(arm.pins):
                break
        if not (climbs or only_if_rugged):
            self.give_up(arm)
        return self.fitted(arm, climbs, switches) if climbs else None

    def give_up(self, arm: Arm) -> None:
        """Say why an arm had no start, unless it is simply impossible."""
        if isinstance(self.fault, Disagreement):
            raise self.fault  # only the model as written can be run there
        if self.fault:
            self.caveats.append(f"The model raised {self.fault!r:.200} where {arm.title}.")
        elif any(address in arm.own for address in arm.start.addresses[arm.prefix :]):
            self.caveats.append(f"No run of positive weight was found where {arm.title}.")

    def scan(self, arm: Arm, walker: Walker) -> bool:
        """Move each of an arm's own choices that has many peaks to the highest; say if any has.

        The grid along it is halved until that shows no more peaks, as for a periodogram.
        """
        trace, rugged = walker.current, False
        own = [i for i, x in enumerate(trace.addresses) if x in arm.own or not arm.own]
        for axis in [i for i in own if trace.kinds[i] != DISCRETE] if len(own) <= FEW else ():
            region, work = Region(walker, arm.pins), walker.run.work
            size, known = FIRST_GRID, 0
            logws = self.along(region, axis, np.arange(1, size) / size)
            while (peaks := count_peaks(logws)) >= max(RUGGED, 1.1 * known):
                most = MOST_GRID_WORK / (10_000 if self.engine.calls_python else 1)
                if size == FINEST_GRID or walker.run.work - work > most / 2:
                    self.caveats.append(f"Not all peaks could be searched where {arm.title}.")
                    break
                between = self.along(region, axis, (np.arange(size) + 0.5) / size)
                logws, size, known = np.insert(between, range(1, size), logws), 2 * size, peaks
            if peaks >= RUGGED:
                rugged, point = True, list(walker.current.coordinates)
                point[axis] = float(ndtri((np.argmax(logws) + 1) / size))
                place(self.engine, walker, trace_at(walker.current.addresses, point))
        return rugged

    def along(self, region: Region, axis: int, quantiles: Floats) -> Floats:
        """The log weights with one coordinate at some quantiles of its prior."""
        here, found = region.walker.current.coordinates, []
        for some in chunks(len(quantiles), len(here)):
            points = np.tile(here, (len(some), 1))
            points[:, axis] = ndtri(quantiles[some])
            found.append(region.weights_at(self.engine, points, self.end))
        return np.concatenate(found)

    def rivals(self, branches: Sequence[Branch], tighten: bool = False) -> list[Branch]:
        """Those that may matter, best first. Loose fits get more rounds, if there is a choice."""
        while True:
            level = max((branch.lower for branch in branches), default=-math.inf)
            rivals = sorted((x for x in branches if x.fit.may_rival(level)), key=lambda x: -x.lower)
            fits = [x.fit for x in rivals if x.fit.rounds < MOST_ROUNDS]
            close = len(distinct(rivals)) > 1
            if not (fits := [x for x in fits if tighten or x.rising or (close and x.loose)]):
                return rivals
            if time.monotonic() > self.end:
                raise Late
            for fit in fits:
                fit.refine()

    def approximation(self, branch: Branch, widening: float = 1.0) -> Approximation:
        """A branch's fit, on the choices that the engine's model makes."""
        fit, made = branch.fit, branch.fit.addresses
        if self.as_written:
            place(self.engine, walker := self.walker(as_written=False), fit.state())
            made = walker.current.addresses
        return fit.approximation(made, widening)


def count_peaks(logws: Floats) -> int:
    """Those that stand out from rounding. A level stretch counts once."""
    steps = np.diff(logws[np.isfinite(logws)])
    rises = steps[np.abs(steps) > 1e-6] > 0
    return int(np.sum(rises[:-1] & ~rises[1:]))


def distinct(branches: Sequence[Branch]) -> list[Branch]:
    """Without those that are in the same place as an earlier one."""
    kept: list[Branch] = []
    for branch in branches:
        if not any(x.fit.covers(branch.fit.region.walker.current) for x in kept):
            kept.append(branch)
    return kept


def log_total(branches: Sequence[Branch]) -> float:
    """A lower bound on the log mass of some branches together."""
    return float(logsumexp([-math.inf, *(branch.lower for branch in distinct(branches))]))


def switches_of(arms: Sequence[Arm]) -> set[int]:
    return {address for arm in arms for address in arm.pins}
