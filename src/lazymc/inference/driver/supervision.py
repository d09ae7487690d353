"""Notices in warm-up that the posterior has modes which the chains do not cross, and acts on it."""

import copy
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.hashing import mix
from lazymc.draws.draws import Draws
from lazymc.inference.driver.default_kernel import default_for, reinforce
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.stopping import LEAST_ROUND, pilot_ess
from lazymc.inference.execution.chains import advance
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.progress import Progress
from lazymc.inference.exploration.optimiser import (
    PATIENCE,
    MultiStart,
    approximation_around,
    climb_from,
    log_mass_tolerance,
    place,
    search_widely,
)
from lazymc.inference.exploration.ridges import Mode, reweighed, ridge_approximation
from lazymc.inference.exploration.symmetric_modes import unseen_symmetric_mode
from lazymc.kernels.base import Kernel
from lazymc.kernels.combinators import Cycle
from lazymc.kernels.moves.mode_jump import Approximation, ModeJump
from lazymc.kernels.tempered import Tempered
from lazymc.language.trace import Trace

SEARCH_SHARE = 0.3  # of the work of warm-up
LEAST_WORK, LEAST_PYTHON_WORK = 400_000, 3_000
USUAL_LOOP_COST = 4  # a model whose loops make its work dearer than this is given less of it
DEEPER = 10  # times as much searching, once it is known that there are several modes
TELLING_ROUND = 256  # steps; chains that are apart in a shorter round may just be slow
OUTLYING = 0.02  # the share of its draws at each end that a chain may have among another's
MIXING_ESS = 20  # chains with fewer effective draws say nothing of where they cannot go
RAM_SEARCHES, MOST_BRANCHES = (
    2,
    3,
)  # times the work of a search, to reweigh so many unvisited branches
FIRST_CLIMBS = 300  # enough to find a mode that draws one climb in fifty, 399 times in 400
MOST_CLIMBED = 50  # choices: with more, a search must be able to afford a climb
MOST_APPROXIMATIONS, APPROXIMATION_SWEEPS, LARGEST_APPROXIMATION = 32, 600, 100
NEIGHBOURS = 0.05  # the share of the draws that set the scale of a gap beside them
FAR = 2.0  # on that scale
WIDE_GAP = 0.1  # of a quantity's range: it parts two clusters of values


class Supervisor:
    """Looks at each round of warm-up. The chains' own random numbers are left untouched."""

    def __init__(self) -> None:
        self.apart: list[str] = []  # the quantities in which the chains were apart last round
        self.acted = self.visited_symmetric = False

    def __call__(self, sampler: Sampler, pilot: Callable[[], Draws], settled: bool) -> bool:
        """Say whether the chains or their kernels were changed, so that warm-up starts again."""
        if reinforce(sampler.engine, sampler.chains):
            sampler.engine.forget(advance)
            return True
        if self.acted or sampler.steps < (LEAST_ROUND if settled else TELLING_ROUND):
            return False
        draws = pilot()
        before, self.apart = set(self.apart), kept_apart(draws)
        if before.intersection(self.apart):
            if rescue_stragglers(sampler):
                self.apart.clear()
                return True
        elif settled and pilot_ess(draws) > MIXING_ESS and (optimiser := search(sampler)):
            # If nothing then crosses to it, the chains will disagree, and the verdict will say so.
            if not (missed := missed_mode(sampler, optimiser, draws)):
                return self.visit_symmetric_mode(sampler, optimiser)
            place(sampler.chains[-1].walker, missed)
        else:
            return False
        temper(sampler)
        self.acted = True
        return True

    def visit_symmetric_mode(self, sampler: Sampler, optimiser: MultiStart) -> bool:
        """Send half of the chains, once, to a mode that only its choices tell from theirs."""
        count = len(sampler.chains)
        if self.visited_symmetric or count == 1:
            return False
        if symmetric := unseen_symmetric_mode(
            optimiser, [state_of(sampler, i) for i in range(count)]
        ):
            for chain in sampler.chains[1::2]:
                place(chain.walker, symmetric)
            self.visited_symmetric = True
        return self.visited_symmetric


def columns(draws: Draws) -> dict[str, NDArray[Any]]:
    """All by which one mode can be told from another."""
    return {"the log weight": draws.logw, "the size": draws.size, **draws.quantities}


def kept_apart(draws: Draws) -> list[str]:
    """The quantities in which two chains, neither of them drifting, have no values in common."""
    apart, half = [], draws.logw.shape[1] // 2
    margin = int(OUTLYING * draws.logw.shape[1])
    for name, column in columns(draws).items():
        if column.dtype == object:
            column = np.unique(column.astype(str), return_inverse=True)[1].reshape(column.shape)
        table = column.astype(float)
        if not np.isfinite(table).all():
            np.nan_to_num(table, False, -1e99, 1e99, -1e99)
        lows, highs = np.sort(table, axis=1)[:, [margin, -1 - margin]].T
        if lows.max() > highs.min():
            drift = np.abs(table[:, :half].mean(axis=1) - table[:, half:].mean(axis=1))
            steady = drift <= table.std(axis=1) + 1e-12 * np.abs(table[:, 0])
            lows, highs = lows[steady], highs[steady]
            if len(lows) > 1 and lows.max() - highs.min() > 1e-9 * abs(lows.max()):
                apart.append(name)
    return apart


def are_strange(found: Draws, known: Draws) -> NDArray[np.bool_]:
    """For each draw found, whether some quantity lies well away from all its known values."""
    strange, theirs = np.zeros(found.logw.shape, bool), columns(known)
    for name, column in columns(found).items():
        seen = theirs.get(name, np.array([math.nan])).ravel()
        if object in (column.dtype, seen.dtype):
            strange |= ~np.isin(column.astype(str), seen.astype(str))
            continue
        xs, ordered = column.astype(float), np.sort(seen[np.isfinite(seen)].astype(float))
        near = ~np.isfinite(xs) & (len(ordered) < len(seen))
        if len(ordered):
            above, reach = np.searchsorted(ordered, xs), math.ceil(NEIGHBOURS * len(ordered))
            for nearest, farthest in ((above - 1, above - 1 - reach), (above, above + reach)):
                edge, inner = (ordered.take(i, mode="clip") for i in (nearest, farthest))
                near |= np.abs(xs - edge) <= FAR * np.abs(edge - inner) + 1e-9 * np.abs(edge)
        if column is found.logw:  # a climb that stopped short is nothing new
            near |= xs < seen.max()
        strange |= ~near
    return strange | are_new_combinations(found, known)


def are_new_combinations(found: Draws, known: Draws) -> NDArray[np.bool_]:
    """For each draw found, whether its quantities fall in clusters that were never seen together.

    That means nothing where the known draws themselves keep making new combinations.
    """
    codes = [np.zeros(draws.logw.shape, np.int64) for draws in (found, known)]
    for name, seen in known.quantities.items():
        own = found.quantities.get(name)
        if own is None or object in (own.dtype, seen.dtype) or not np.isfinite(seen).all():
            continue
        ordered = np.unique(seen).astype(float)
        gaps = np.diff(ordered)
        cuts = (ordered[:-1] + gaps / 2)[gaps > WIDE_GAP * np.ptp(ordered)]
        if len(cuts):  # the codes may wrap around
            codes = [31 * code + np.searchsorted(cuts, x) for code, x in zip(codes, (own, seen))]
    combinations, counts = np.unique(codes[1], return_counts=True)
    exhausted = bool(np.sum(counts == 1) < 0.01 * counts.sum())
    return ~np.isin(codes[0], combinations) & exhausted


def own_modes(sampler: Sampler) -> list[Mode]:
    """The peak at which each chain is."""
    optimisers = [
        climb_from(sampler.engine, mix(sampler.key, i), state_of(sampler, i))
        for i in range(len(sampler.chains))
    ]
    return [(optimiser.scores[0], optimiser.kept(0)) for optimiser in optimisers]


def state_of(sampler: Sampler, index: int) -> Trace:
    """A chain's state with its coordinates, found without disturbing the chain."""
    walker = sampler.engine.walker(sampler.key)
    walker.run.follow(copy.deepcopy(sampler.chains[index].walker.current))
    walker.hold_coordinates()
    return walker.current


def search_work(sampler: Sampler) -> int:
    loop_cost = (
        math.inf
        if sampler.engine.calls_python
        else max(sampler.plan.run.loop_cost / USUAL_LOOP_COST, 1)
    )
    return int(max(LEAST_WORK / loop_cost, LEAST_PYTHON_WORK, SEARCH_SHARE * sampler.work))


def search(sampler: Sampler) -> MultiStart | None:
    """Climbs from the prior, unless they could show nothing."""
    if not any(chain.walker.current.passed for chain in sampler.chains):
        return None  # the posterior is the prior
    work, fewest = search_work(sampler), min(len(c.walker.current.values) for c in sampler.chains)
    if work < 2 * PATIENCE * fewest * sampler.plan.run.work and fewest > MOST_CLIMBED:
        return None  # it would not get to the top of one climb
    optimiser = search_widely(sampler.engine, mix(sampler.key, -1), work, FIRST_CLIMBS)
    return optimiser if optimiser.scores else None


def missed_mode(sampler: Sampler, optimiser: MultiStart, draws: Draws) -> Trace | None:
    """The top of a climb that is new, has some mass, and holds a chain that is put there."""
    scores = np.array(optimiser.scores)
    strange = are_strange(sampler.results.draws([optimiser.record.rows]), draws)[0]
    if not strange.any():
        return None
    own = scores[~strange].tolist() or [score for score, _ in own_modes(sampler)]
    modes = [(scores[i], optimiser.kept(i)) for i in np.argsort(-scores) if strange[i]]
    known = [optimiser.kept(int(i)) for i in np.flatnonzero(~strange)]
    level = float(np.median(own))
    modes = modes[: len(sampler.chains)] + unvisited_branches(sampler, modes, known, level)
    modes.sort(key=lambda mode: -mode[0])
    starts = [top for score, top in modes if score > level - log_mass_tolerance(top)][
        : len(sampler.chains)
    ]
    return first_to_hold(sampler, starts, draws) if starts else None


def unvisited_branches(
    sampler: Sampler, modes: list[Mode], known: list[Trace], level: float
) -> list[Mode]:
    """A second look at the best peak of each new list of addresses, if it seems negligible.

    Climbs misjudge a mode by how correlated it is, and branches differ in that. Peaks come best
    first, and `level` is the log mass of the known modes.
    """
    seen = {tuple(x.addresses) for x in (*known, *(c.walker.current for c in sampler.chains))}
    slighted = []
    for score, top in modes:
        if tuple(top.addresses) not in seen and score <= level - log_mass_tolerance(top):
            slighted.append((score, top))
        seen.add(tuple(top.addresses))
    del slighted[MOST_BRANCHES:]
    work = RAM_SEARCHES * search_work(sampler) // max(len(slighted), 1)
    return [reweighed(sampler.engine, mix(sampler.key, -3), mode, work) for mode in slighted]


def first_to_hold(sampler: Sampler, starts: list[Trace], known: Draws) -> Trace | None:
    """The first of some starts from which a copy of a chain keeps away from the known draws."""
    trial = sampler.fork()
    del trial.chains[len(starts) :]
    for chain, start in zip(trial.chains, starts):
        place(chain.walker, start)
    trial.begin(sampler.thin)
    trial.run_to(max(sampler.steps // 2, sampler.thin), math.inf, Progress(False))
    strange = are_strange(trial.results.draws(trial.rows()), known)
    away = strange[:, strange.shape[1] // 2 :].mean(axis=1) > 0.5
    return next(itertools.compress(starts, away), None)


def rescue_stragglers(sampler: Sampler) -> bool:
    """Move the chains that are caught in negligible modes, and say whether there were any."""
    modes = own_modes(sampler)
    best, top = max(modes, key=lambda mode: mode[0])
    floor, work = best - 2 * log_mass_tolerance(top), RAM_SEARCHES * search_work(sampler)
    caught = [
        chain
        for chain, mode in zip(sampler.chains, modes)
        if mode[0] < floor and reweighed(sampler.engine, sampler.key, mode, work)[0] < floor
    ]
    for chain in caught:
        place(chain.walker, top)
    return bool(caught)


def map_modes(engine: Engine, key: int, modes: list[Mode], work: int) -> list[Approximation]:
    """A patch for each of some peaks, and each mode that matters in a search. Best first."""
    optimiser = search_widely(engine, key, work)
    found = [*modes, *((score, optimiser.kept(i)) for i, score in enumerate(optimiser.scores))]
    found.sort(key=lambda mode: -mode[0])
    approximations: list[Approximation] = []
    for score, top in found:
        spent = sum(
            APPROXIMATION_SWEEPS * len(approximation.centre) ** 2
            for approximation in approximations
        )
        enough = len(approximations) >= MOST_APPROXIMATIONS or (
            len(approximations) > 1 and spent > work
        )
        # A leap leaves only the places that it can reach, and the rungs start at the chains' own.
        if (enough or score < found[0][0] - log_mass_tolerance(top)) and not any(
            top is x for _, x in modes
        ):
            continue
        if len(top.addresses) <= LARGEST_APPROXIMATION and not any(
            each.covers(top) for each in approximations
        ):
            approximations.append(
                approximation_around(
                    engine, mix(key, len(approximations)), top, APPROXIMATION_SWEEPS
                )
            )
    return approximations


def with_mode_jumps(kernel: Kernel, approximations: list[Approximation]) -> Kernel:
    return Cycle(ModeJump(copy.deepcopy(approximations)), kernel) if approximations else kernel


def temper(sampler: Sampler) -> None:
    """Give the chains tempering, and leaps between the modes that a deeper search finds."""
    engine, key = sampler.engine, mix(sampler.key, -2)
    modes, work = own_modes(sampler), search_work(sampler)
    ridges = (
        ridge_approximation(engine, mix(key, ~i), x, RAM_SEARCHES * work)
        for i, x in enumerate(modes)
    )
    approximations = [*map_modes(engine, key, modes, DEEPER * work), *filter(None, ridges)]
    kernel = default_for(engine, sampler.chains, thorough=True)
    for chain in sampler.chains:
        chain.kernel = with_mode_jumps(Tempered(kernel), approximations)
        chain.kernel.begin(chain.walker)
    engine.forget(advance)
