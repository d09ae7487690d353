"""Makes the kernel that the planner has chosen."""

import math
from collections.abc import Sequence

from lazymc.inference.execution.chains import Chain
from lazymc.inference.execution.costs import RunCost
from lazymc.inference.execution.engine import Engine
from lazymc.inference.planning.plan import Method, may_have_parts, plan_kernel, sweeps_serve
from lazymc.inference.planning.profile import StateProfile
from lazymc.kernels.base import Kernel
from lazymc.kernels.default import default_for
from lazymc.kernels.exact import Exact
from lazymc.kernels.hmc.metropolis_scan import MetropolisScan
from lazymc.kernels.hmc.within_gibbs import NUTSWithinGibbs
from lazymc.kernels.listed import listed
from lazymc.kernels.parts.discovery import find_families
from lazymc.kernels.parts.family import Family


def profile_of(
    engine: Engine, chains: Sequence[Chain], families: Sequence[Family] = ()
) -> StateProfile:
    traces = [chain.walker.current for chain in chains]
    return StateProfile.of(engine.model, traces, engine.calls_python, families)


def families_of(engine: Engine, chains: Sequence[Chain]) -> list[Family]:
    if not may_have_parts(profile := profile_of(engine, chains)):
        return []
    traces = [chain.walker.current for chain in chains]
    families = find_families(engine.untransformed, engine.model, traces)
    return [] if sweeps_serve(profile, len(families)) else families


def planned_kernel(
    engine: Engine, chains: Sequence[Chain], seconds: float = 0.0, tempering: bool = False
) -> tuple[Method, Kernel]:
    """The first method of the plan that works. Enumeration may take some `seconds`."""
    families = families_of(engine, chains)
    methods = plan_kernel(profile_of(engine, chains, families), tempering)
    kernels = (kernel_for(method, engine, chains[0], families, seconds) for method in methods)
    return next((method, kernel) for method, kernel in zip(methods, kernels) if kernel)


def kernel_for(
    method: Method, engine: Engine, chain: Chain, families: Sequence[Family], seconds: float
) -> Kernel | None:
    match method:
        case Method.EXACT:
            return Exact()
        case Method.ENUMERATION:
            cost = RunCost.of(engine, chain.walker.current)
            work = cost.work * cost.loop_cost if cost.loop_cost < math.inf else 1.0
            return listed(engine.model, work, chain.walker.run.errors, seconds)
        case Method.NUTS_AND_SCAN:
            return NUTSWithinGibbs(MetropolisScan())
        case Method.NUTS_AND_MIXTURE:
            return NUTSWithinGibbs(default_for(families))
        case Method.MIXTURE | Method.REVERSIBLE_JUMP:
            return default_for(families, dear=engine.native and engine.calls_python)
