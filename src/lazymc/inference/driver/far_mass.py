"""Finds mass that lies far from the chains' draws, at the end of a ridge, as vague priors can give.

No valley need part it from them, so a chain that is put there comes back. But chains go there too
seldom to weigh it, and a run that ends before they do passes every diagnostic.
"""

import copy
import itertools
import math
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from scipy.special import logsumexp

from lazymc.compiler.hashing import mix
from lazymc.deadline import deadline
from lazymc.inference.driver.branching import is_weighed, states_of
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.execution.chains import advance
from lazymc.inference.exploration.continuation import Conditional, Piece
from lazymc.inference.exploration.gaussian_fit import Gaussian, Late
from lazymc.inference.exploration.optimiser import MultiStart
from lazymc.inference.exploration.ridge_signs import FAR, Choices, Sign
from lazymc.kernels.base import Kernel
from lazymc.kernels.combinators import Cycle
from lazymc.kernels.moves.mode_jump import Approximation, ModeJump, trace_at
from lazymc.kernels.moves.ridge_jump import Ridge, RidgeJump
from lazymc.language.trace import CONTINUOUS, Trace

LEAST_SHARE = 1e-3  # of the mass: a run of the usual length would not meet less anyway
MOST_PIECES = 24
MOST_FAILURES = 2  # signs in a row that prove to lead to no mass
AMPLE_CLIMBS = 5  # for each choice: with fewer, none may have stopped on a ridge that there is
WIDEST = 0.3  # the median deviation of the chains' coordinates: more leaves no room for far mass


def add_ridge_jumps(sampler: Sampler, optimiser: MultiStart | None) -> bool:
    """Give the chains jumps along any more ridges that have far mass, and say whether it did."""
    first = sampler.chains[0]
    if sampler.shuffler.symmetries.groups or first.relabel or not is_weighed(sampler):
        return False
    if not (choices := Choices(sampler.rows())).width:
        return False
    signs = choices.of_climbs(optimiser) if optimiser else iter(())
    if not optimiser or len(optimiser.scores) < AMPLE_CLIMBS * choices.width:
        signs = itertools.chain(signs, choices.of_draws())
    known = jump_in(first.kernel)
    if not (ridges := ridges_with_mass(sampler, signs, known.ridges if known else [])):
        return False
    for chain in sampler.chains:
        if not (jump := jump_in(chain.kernel)):
            chain.kernel = Cycle(jump := RidgeJump([]), chain.kernel)
        jump.ridges += copy.deepcopy(ridges)
    sampler.engine.forget(advance)
    return True


def jump_in(kernel: Kernel) -> RidgeJump | None:
    if isinstance(kernel, Cycle):
        return next(filter(None, map(jump_in, kernel.kernels)), None)
    return kernel if isinstance(kernel, RidgeJump) else None


def ridges_with_mass(sampler: Sampler, signs: Iterable[Sign], known: list[Ridge]) -> list[Ridge]:
    """Follow the ridges that some signs point to, until a few have shown nothing."""
    search, found, failures = None, list[Ridge](), 0
    with suppress(Late):
        for sign in signs:
            search = search or RidgeSearch(sampler, known)
            if pieces := search.follow(sign):
                if ridge := search.ridge_of(*pieces):
                    found, failures = [*found, ridge], 0
                elif (failures := failures + 1) == MOST_FAILURES:
                    break
    return found


class RidgeSearch:
    """All but the choices on a ridge stay as they are in the first chain."""

    def __init__(self, sampler: Sampler, known: list[Ridge]) -> None:
        self.engine, states = sampler.engine, states_of(sampler)
        self.state, self.walker = states[0], sampler.engine.walker(mix(sampler.key, -31))
        self.walker.run.follow(copy.deepcopy(self.state))
        count = min(map(self.shared_with, states))
        alike = np.array([state.coordinates[:count] for state in states])
        self.spreads = np.median(np.abs(alike - np.median(alike, axis=0)), axis=0) + 1e-9
        # Kept draws also have the choices that are integrated out.
        row = sampler.present_draw().choices if self.engine.model.partial else self.state.values
        pairs = enumerate(zip(self.state.values[:count], self.state.kinds))
        places = {value: i for i, (value, kind) in pairs if kind == CONTINUOUS}
        self.positions = [places.get(value, -1) for value in row]
        # Each is a position, and a range of its coordinate.
        self.followed = [(i, -math.inf, math.inf) for ridge in known for i in ridge.positions[:2]]

    def shared_with(self, trace: Trace) -> int:
        """How many choices a trace has in common with the state, before they part."""
        pairs = zip(trace.addresses, self.state.addresses)
        return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))

    def follow(self, sign: Sign) -> tuple[list[int], Piece, list[Piece]] | None:
        """The positions of a new ridge, the mode beside the chains, and the ridge's segments."""
        found = (self.positions[x] for x in sign.columns if x < len(self.positions))
        positions, state = [i for i in dict.fromkeys(found) if i >= 0], sign.end or self.state
        if not positions or max(positions) >= self.shared_with(state):
            return None
        if any(i == positions[0] and a <= state.coordinates[i] <= b for i, a, b in self.followed):
            return None
        if not sign.end and self.spreads[positions[0]] > WIDEST:
            return None
        conditional = Conditional(self.engine, self.walker, positions, deadline().after(1))
        widths = np.diag(np.minimum(self.spreads[positions], WIDEST) / 2)
        mode = conditional.laplace(Gaussian(conditional.state[positions], widths), False)
        start = Gaussian(np.array(state.coordinates)[positions], mode.gaussian.root)
        pieces = conditional.ridge_through(start, mode)
        reached = np.array([start.centre, *(x.gaussian.centre for x in pieces)])
        self.followed += zip(positions, reached.min(axis=0), reached.max(axis=0))
        return positions, mode, pieces

    def ridge_of(self, positions: list[int], mode: Piece, pieces: list[Piece]) -> Ridge | None:
        """The proposal for a ridge, if enough of its mass is far from the mode."""
        centre, sd = mode.gaussian.centre[0], mode.gaussian.root[0, 0]
        far = [x.log_mass for x in pieces if abs(x.gaussian.centre[0] - centre) > FAR * sd]
        if not logsumexp([-math.inf, *far]) > mode.log_mass + math.log(LEAST_SHARE):
            return None
        pieces = sorted([mode, *pieces], key=lambda piece: -piece.log_mass)[:MOST_PIECES]
        least = pieces[0].log_mass + math.log(LEAST_SHARE / MOST_PIECES)
        addresses = [self.state.addresses[i] for i in positions]
        gaussians = [x.gaussian for x in pieces if x.log_mass > least or x is mode]
        fits = [Approximation.about(addresses, x.centre, x.root) for x in gaussians]
        return Ridge(positions, ModeJump(fits), trace_at(addresses, [0.0] * len(positions)))
