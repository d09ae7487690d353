"""Starts the mixture from a Laplace approximation, to spare it the slow way in along a ridge."""

from collections.abc import Sequence

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.inference.driver.planned_kernel import profile_of
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.execution.single_runs import located
from lazymc.inference.exploration.laplace import Laplace
from lazymc.inference.planning.plan import suits_newton
from lazymc.inference.planning.tuning import MIXING_ESS, USUAL_RUNS
from lazymc.kernels.adaptation.warmup_draws import WarmupDraws
from lazymc.kernels.mixture.jump_distance import rough_ess
from lazymc.kernels.mixture.kernel import AdaptiveMixture


def go_to_modes(sampler: Sampler, end: float) -> None:
    """If the first round has got nowhere, put each chain at its nearest mode, and have the kernel
    adapt to draws from there in place of the round's.

    Nothing changes unless all those modes are near normal. Any other may have a long ridge with
    much of the mass, which the kernel learns only from the chains' way in.
    """
    chains, engine = sampler.chains, sampler.engine
    kernels = [x.kernel for x in chains if isinstance(x.kernel, AdaptiveMixture)]
    if not kernels or kernels[0].rounds:
        return
    profile = profile_of(engine, chains)
    if not (suits_newton(profile) and is_slow([kernel.warmup_draws for kernel in kernels])):
        return
    key = mix(sampler.key, -30)
    laplace = Laplace(engine, key, [located(engine, key, x.walker.current) for x in chains])
    if laplace.find_modes(end) and laplace.is_accurate():
        for mode, (chain, kernel) in enumerate(zip(chains, kernels)):
            kernel.warmup_draws, state = laplace.draws_at(mode)
            chain.walker.run.follow(state)
        sampler.schedule.usual_work = USUAL_RUNS * profile.choices * sampler.schedule.run.work


@np.errstate(all="ignore")
def is_slow(rounds: Sequence[WarmupDraws]) -> bool:
    """Whether all the states have the same addresses, and some choice has hardly mixed."""
    if len({layout for x in rounds for layout in x.states[::3]}) != 1:
        return False
    length = min(len(x.logw) for x in rounds)
    values = np.array([np.reshape(x.floats[::3], (len(x.logw), -1))[:length] for x in rounds])
    return not rough_ess(values.transpose(2, 0, 1)).min() > MIXING_ESS
