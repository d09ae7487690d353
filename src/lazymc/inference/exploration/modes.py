"""Fits approximations to modes, for a kernel that jumps between them."""

import copy
from collections import Counter

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.optimiser import Mode, climb_from, find_modes
from lazymc.kernels.base import Kernel
from lazymc.kernels.combinators import Cycle
from lazymc.kernels.moves.mode_jump import Approximation, ModeJump
from lazymc.language.trace import Trace

MOST_MODES, FITTING_SWEEPS, MOST_FITTED_CHOICES = 32, 600, 100


def approximate_modes(
    engine: Engine, key: int, known: list[Mode], work: int
) -> list[Approximation]:
    """One for each known mode, and for each that matters in a search. Best first."""
    modes = sorted([*known, *find_modes(engine, key, work)], key=lambda mode: -mode.log_mass)
    fits: list[Approximation] = []
    for mode in modes:
        spent = sum(FITTING_SWEEPS * len(fit.centre) ** 2 for fit in fits)
        enough = len(fits) >= MOST_MODES or (len(fits) > 1 and spent > work)
        # A jump leaves only the modes that it can reach, and the chains start at the known ones.
        needed = any(mode is x for x in known) or (not enough and mode.rivals(modes[0].log_mass))
        small = len(mode.trace.addresses) <= MOST_FITTED_CHOICES
        if needed and small and not any(fit.covers(mode.trace) for fit in fits):
            fits.append(approximation_around(engine, mix(key, len(fits)), mode.trace))
    return fits


def approximation_around(engine: Engine, key: int, start: Trace) -> Approximation:
    """A fit to the mode of a state, on the addresses that are most often read there."""
    states = [mode.trace for mode in climb_from(engine, key, start, FITTING_SWEEPS).modes()]
    ((addresses, _),) = Counter(tuple(state.addresses) for state in states).most_common(1)
    draws = [state.coordinates for state in states if tuple(state.addresses) == addresses]
    return Approximation.fit(addresses, np.array(draws))


def with_mode_jumps(kernel: Kernel, fits: list[Approximation]) -> Kernel:
    return Cycle(ModeJump(copy.deepcopy(fits)), kernel) if fits else kernel
