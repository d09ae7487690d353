"""Spares the mixture the slow way in along a ridge, by Newton's method."""

from collections.abc import Sequence

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.deadline import deadline
from lazymc.inference.driver.planned_kernel import profile_of
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.exploration.laplace import Laplace
from lazymc.inference.exploration.optimiser import located
from lazymc.inference.planning.plan import suits_newton
from lazymc.inference.planning.tuning import MIXING_ESS, NEWTON_ROUNDS, USUAL_RUNS
from lazymc.kernels.adaptation.warmup_draws import WarmupDraws
from lazymc.kernels.mixture.jump_distance import rough_ess
from lazymc.kernels.mixture.kernel import AdaptiveMixture
from lazymc.language.trace import Trace


def go_to_modes(sampler: Sampler, end: float) -> None:
    """If a round has got nowhere, put each chain at its nearest mode, and have the kernel adapt to
    draws from there in place of the round's. A chain for which that fails stays where it is.
    """
    chains, engine = sampler.chains, sampler.engine
    kernels = [x.kernel for x in chains if isinstance(x.kernel, AdaptiveMixture)]
    if not kernels or kernels[0].rounds >= NEWTON_ROUNDS:
        return
    profile = profile_of(engine, chains)
    if not (suits_newton(profile) and is_slow([kernel.warmup_draws for kernel in kernels])):
        return
    key = mix(sampler.key, -30 - kernels[0].rounds)
    states = [located(engine, key, x.walker.current) for x in chains]
    if not (found := Laplace(engine, key, states).draws(end)):
        return
    for kernel in kernels:
        kernel.warmup_draws = WarmupDraws()
    for i, (draws, state) in found.items():
        kernels[i].warmup_draws = draws
        chains[i].walker.run.follow(state)
    sampler.schedule.usual_work = USUAL_RUNS * profile.choices * sampler.schedule.run.work


def finished(sampler: Sampler, starts: list[Trace]) -> list[Trace]:
    """The ends of some climbs, each taken on to its mode if that is near normal.

    Steps along the axes stall on a ridge, where a chain may stay long enough to seem in a new mode.
    """
    engine, first = sampler.engine, sampler.chains[0].walker.current
    alike = all(start.addresses == first.addresses for start in starts)
    if not (alike and suits_newton(profile_of(engine, sampler.chains))):
        return starts
    found = Laplace(engine, mix(sampler.key, -29), starts).draws(deadline().after(1))
    return [found[i][1] if i in found else start for i, start in enumerate(starts)]


@np.errstate(all="ignore")
def is_slow(rounds: Sequence[WarmupDraws]) -> bool:
    """Whether all the states have the same addresses, and some choice has hardly mixed."""
    if len({layout for x in rounds for layout in x.states[::3]}) != 1:
        return False
    length = min(len(x.logw) for x in rounds)
    values = np.array([np.reshape(x.floats[::3], (len(x.logw), -1))[:length] for x in rounds])
    return not rough_ess(values.transpose(2, 0, 1)).min() > MIXING_ESS
