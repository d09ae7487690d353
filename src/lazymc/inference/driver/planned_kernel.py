"""Makes the kernel that the planner has chosen."""

import math
from collections.abc import Sequence

from lazymc.inference.execution.chains import Chain
from lazymc.inference.execution.costs import RunCost
from lazymc.inference.execution.engine import Engine
from lazymc.inference.planning.plan import Method, plan_kernel
from lazymc.inference.planning.profile import StateProfile
from lazymc.kernels.base import Kernel
from lazymc.kernels.default import default_kernel
from lazymc.kernels.exact import Exact
from lazymc.kernels.hmc.metropolis_scan import MetropolisScan
from lazymc.kernels.hmc.within_gibbs import NUTSWithinGibbs
from lazymc.kernels.listed import listed


def profile_of(engine: Engine, chains: Sequence[Chain]) -> StateProfile:
    traces = [chain.walker.current for chain in chains]
    return StateProfile.of(engine.model, traces, engine.calls_python)


def planned_kernel(
    engine: Engine, chains: Sequence[Chain], seconds: float = 0.0, tempering: bool = False
) -> tuple[Method, Kernel]:
    """The first method of the plan that works. Enumeration may take some `seconds`."""
    methods = plan_kernel(profile_of(engine, chains), tempering)
    kernels = (kernel_for(method, engine, chains[0], seconds) for method in methods)
    return next((method, kernel) for method, kernel in zip(methods, kernels) if kernel)


def kernel_for(method: Method, engine: Engine, chain: Chain, seconds: float) -> Kernel | None:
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
            return NUTSWithinGibbs(default_kernel())
        case Method.MIXTURE:
            return default_kernel()
