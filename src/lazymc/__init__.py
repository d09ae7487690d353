"""Universal probabilistic programming in plain Python, compiled to machine code."""

import importlib
from typing import TYPE_CHECKING, Any

from lazymc.compiler.collector import collector_paused
from lazymc.compiler.stack import with_room_for_frames

with collector_paused():
    # This imports nearly all the rest, through calls so deep that the room saves time.
    with_room_for_frames(lambda: importlib.import_module("lazymc.inference.infer"))
    from lazymc.distributions import (
        LKJ,
        Bernoulli,
        Beta,
        BetaBinomial,
        Binomial,
        Categorical,
        Cauchy,
        Censored,
        Count,
        Delta,
        Dirichlet,
        DiscreteUniform,
        Distribution,
        DriftDiffusion,
        ExGaussian,
        Exponential,
        Extended,
        Flat,
        Gamma,
        Geometric,
        Gumbel,
        HalfCauchy,
        HalfNormal,
        HalfStudentT,
        Integer,
        InverseGamma,
        Laplace,
        Logistic,
        LogNormal,
        MixtureOf,
        Multinomial,
        MultivariateNormal,
        MultivariateStudentT,
        NegativeBinomial,
        NonNegative,
        Normal,
        Ordered,
        OrderedLogistic,
        Pareto,
        Poisson,
        Positive,
        Probability,
        Real,
        Seed,
        SkewNormal,
        StudentT,
        Truncated,
        Uniform,
        VonMises,
        Weibull,
        Wishart,
        ZeroInflated,
        ZeroSumNormal,
    )
    from lazymc.errors import ConvergenceWarning, ModelError
    from lazymc.inference.exact import exact
    from lazymc.inference.infer import infer
    from lazymc.inference.posterior import Posterior, load
    from lazymc.kernels.base import Kernel
    from lazymc.kernels.combinators import Cycle, Mixture
    from lazymc.kernels.default import default_kernel as Default
    from lazymc.kernels.resample import Resample
    from lazymc.kernels.tempered import Tempered
    from lazymc.kernels.walker import Walker
    from lazymc.language.addresses import sample
    from lazymc.language.delayed import lazy, mem, stream, unfold
    from lazymc.language.shorthands import choose, flip
    from lazymc.language.weights import condition, factor, observe
    from lazymc.ode.odeint import odeint
    from lazymc.processes.buffet import ibp
    from lazymc.processes.gaussian import gaussian_process, wiener
    from lazymc.processes.mondrian import mondrian
    from lazymc.processes.poisson import poisson_process
    from lazymc.processes.restaurant import crp, dirichlet_process
    from lazymc.processes.splicing import splice

if TYPE_CHECKING:
    from lazymc import plots
    from lazymc.inference.approximate import approximate
    from lazymc.inference.chain import chain
    from lazymc.inference.compare import Comparison, compare
    from lazymc.inference.evidence import Evidence, evidence
    from lazymc.inference.explain import explain
    from lazymc.inference.independent import importance, prior, rejection
    from lazymc.inference.optimize import Optimum, optimize
    from lazymc.inference.smc import smc
    from lazymc.kernels.hmc.nuts import NUTS
    from lazymc.kernels.involutive import Involution
    from lazymc.kernels.proposal import Choices, Proposal
    from lazymc.kernels.random_walk import RandomWalk
    from lazymc.kernels.single_site import SingleSite

# What most programs never use is imported when it is first asked for, from these modules.
_LATER = {
    "approximate": "inference.approximate",
    "chain": "inference.chain",
    "Comparison": "inference.compare",
    "compare": "inference.compare",
    "Evidence": "inference.evidence",
    "evidence": "inference.evidence",
    "explain": "inference.explain",
    "importance": "inference.independent",
    "prior": "inference.independent",
    "rejection": "inference.independent",
    "Optimum": "inference.optimize",
    "optimize": "inference.optimize",
    "smc": "inference.smc",
    "NUTS": "kernels.hmc.nuts",
    "Involution": "kernels.involutive",
    "Choices": "kernels.proposal",
    "Proposal": "kernels.proposal",
    "RandomWalk": "kernels.random_walk",
    "SingleSite": "kernels.single_site",
    "plots": "plots",
}

__all__ = [
    "LKJ",
    "NUTS",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Censored",
    "Choices",
    "Comparison",
    "ConvergenceWarning",
    "Count",
    "Cycle",
    "Default",
    "Delta",
    "Dirichlet",
    "DiscreteUniform",
    "Distribution",
    "DriftDiffusion",
    "Evidence",
    "ExGaussian",
    "Exponential",
    "Extended",
    "Flat",
    "Gamma",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Integer",
    "InverseGamma",
    "Involution",
    "Kernel",
    "Laplace",
    "LogNormal",
    "Logistic",
    "Mixture",
    "MixtureOf",
    "ModelError",
    "Multinomial",
    "MultivariateNormal",
    "MultivariateStudentT",
    "NegativeBinomial",
    "NonNegative",
    "Normal",
    "Optimum",
    "Ordered",
    "OrderedLogistic",
    "Pareto",
    "Poisson",
    "Positive",
    "Posterior",
    "Probability",
    "Proposal",
    "RandomWalk",
    "Real",
    "Resample",
    "Seed",
    "SingleSite",
    "SkewNormal",
    "StudentT",
    "Tempered",
    "Truncated",
    "Uniform",
    "VonMises",
    "Walker",
    "Weibull",
    "Wishart",
    "ZeroInflated",
    "ZeroSumNormal",
    "approximate",
    "chain",
    "choose",
    "compare",
    "condition",
    "crp",
    "dirichlet_process",
    "evidence",
    "exact",
    "explain",
    "factor",
    "flip",
    "gaussian_process",
    "ibp",
    "importance",
    "infer",
    "lazy",
    "load",
    "mem",
    "mondrian",
    "observe",
    "odeint",
    "optimize",
    "plots",
    "poisson_process",
    "prior",
    "rejection",
    "sample",
    "smc",
    "splice",
    "stream",
    "unfold",
    "wiener",
]


if not TYPE_CHECKING:  # or else a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in _LATER:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.{_LATER[name]}")
        return globals().setdefault(name, getattr(module, name, module))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
