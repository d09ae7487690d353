"""Makes the kernel that the planner has chosen."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, assert_never

from lazymc.inference.execution.chains import Chain
from lazymc.inference.execution.costs import RunCost
from lazymc.inference.execution.engine import Engine
from lazymc.inference.planning.plan import Method, may_have_parts, plan_kernel, sweeps_serve
from lazymc.inference.planning.profile import StateProfile
from lazymc.kernels.base import Kernel
from lazymc.kernels.default import default_for
from lazymc.kernels.exact import Exact
from lazymc.kernels.parts.family import Family
from lazymc.kernels.walker import Walker
from lazymc.language.rng import Rng
from lazymc.language.run import Run

if TYPE_CHECKING:
    from lazymc.kernels.trees.discovery import Grammar


def profile_of(
    engine: Engine, chains: Sequence[Chain], families: Sequence[Family] = ()
) -> StateProfile:
    traces = [chain.walker.current for chain in chains]
    return StateProfile.of(engine.model, traces, engine.calls_python, families)


def structure_of(engine: Engine, chains: Sequence[Chain]) -> tuple[list[Family], "Grammar | None"]:
    """The families of parts that need moves, and the grammar unless it is only that of a family."""
    if not may_have_parts(profile := profile_of(engine, chains)):
        return [], None
    from lazymc.kernels.parts.discovery import example_traces, families_in
    from lazymc.kernels.trees.discovery import find_grammar

    walker = Walker(engine.model, Rng(0), Run())
    traces = example_traces(walker, [chain.walker.current for chain in chains])
    families = families_in(engine.untransformed, walker, traces)
    grammar = find_grammar(engine.untransformed, traces)
    if grammar and families and len(grammar.wrappers) == 1:
        grammar = None
    return [] if sweeps_serve(profile, len(families)) else families, grammar


def planned_kernel(
    engine: Engine, chains: Sequence[Chain], seconds: float = 0.0, tempering: bool = False
) -> tuple[Method, Kernel]:
    """The first method of the plan that works. Enumeration may take some `seconds`."""
    families, grammar = structure_of(engine, chains)
    methods = plan_kernel(profile_of(engine, chains, families), tempering)
    kernels = (kernel_for(x, engine, chains[0], families, grammar, seconds) for x in methods)
    return next((method, kernel) for method, kernel in zip(methods, kernels) if kernel)


def kernel_for(
    method: Method,
    engine: Engine,
    chain: Chain,
    families: Sequence[Family],
    grammar: "Grammar | None",
    seconds: float,
) -> Kernel | None:
    match method:
        case Method.EXACT:
            return Exact()
        case Method.ENUMERATION:
            from lazymc.kernels.listed import listed

            cost = RunCost.of(engine, chain.walker.current)
            work = cost.work * cost.loop_cost if cost.loop_cost < math.inf else 1.0
            return listed(engine.model, work, chain.walker.run.errors, seconds)
        case Method.NUTS_AND_SCAN:
            from lazymc.kernels.hmc.within_gibbs import NUTSWithinGibbs

            return NUTSWithinGibbs()
        case Method.NUTS_AND_MIXTURE:
            from lazymc.kernels.hmc.within_gibbs import NUTSWithinGibbs

            return NUTSWithinGibbs(default_for(families, grammar=grammar))
        case Method.MIXTURE | Method.REVERSIBLE_JUMP:
            return default_for(families, engine.native and engine.calls_python, grammar)
        case Method.PARTICLE_MARGINAL | Method.PARTICLE_GIBBS:
            raise AssertionError("`ParticleTuner` makes these, as they are found by trial")
        case _:
            assert_never(method)
