"""A closer look at modes that climbs find negligible, though by less than they may be wrong.

Tempering for one of those would make every step many times dearer.
"""

from lazymc.compiler.hashing import mix
from lazymc.deadline import deadline
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.gaussian_fit import NEGLIGIBLE, Fit, Late
from lazymc.inference.exploration.optimiser import Mode, climb_from
from lazymc.language.trace import CONTINUOUS, Trace

MOST_CHOICES = 50


def is_doubtful(mode: Mode, level: float, state: Trace) -> bool:
    """Whether a mode seems negligible beside a state's, and both are smooth enough for a fit."""
    alike = mode.trace.addresses == state.addresses and len(state.addresses) <= MOST_CHOICES
    return alike and set(state.kinds) == {CONTINUOUS} and mode.log_mass < level + NEGLIGIBLE


def refined(engine: Engine, key: int, modes: list[Mode], known: Trace) -> list[Trace]:
    """A draw from a fit at each mode, unless its mass is negligible beside a known state's mode.

    Where a climb has only stalled on a slope, the fit goes on to the top.
    """

    def fit_at(state: Trace, number: int) -> Fit:
        climb = climb_from(engine, mix(key, number), state, sweeps=1)
        fit = Fit(engine, climb, {}, deadline().after(1))
        fit.refine()
        return fit

    try:
        level = fit_at(known, -1).lower
        fits = [fit_at(mode.trace, i) for i, mode in enumerate(modes)]
    except Late:
        return [mode.trace for mode in modes]
    return [fit.state() for fit in fits if fit.may_rival(level)]
