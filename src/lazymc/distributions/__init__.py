"""Probability distributions, each defined once for sampling, observing and compiling."""

from lazymc.distributions import scipy_stats  # noqa: F401
from lazymc.distributions.base import Distribution
from lazymc.distributions.beta_binomial import BetaBinomial
from lazymc.distributions.bounded import Beta, Uniform
from lazymc.distributions.categorical import Categorical
from lazymc.distributions.censored import Censored
from lazymc.distributions.circular import VonMises
from lazymc.distributions.counts import Binomial, Geometric, NegativeBinomial, Poisson
from lazymc.distributions.delta import Delta
from lazymc.distributions.diffusion import DriftDiffusion
from lazymc.distributions.extremes import Gumbel, Pareto
from lazymc.distributions.finite import Bernoulli, DiscreteUniform, Seed
from lazymc.distributions.flat import Flat
from lazymc.distributions.matrices import LKJ, Wishart
from lazymc.distributions.mixture import MixtureOf
from lazymc.distributions.multivariate_t import MultivariateStudentT
from lazymc.distributions.ordered import Ordered
from lazymc.distributions.ordinal import OrderedLogistic
from lazymc.distributions.parameters import (
    Count,
    Extended,
    Integer,
    NonNegative,
    Positive,
    Probability,
    Real,
)
from lazymc.distributions.positive import (
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    InverseGamma,
    LogNormal,
    Weibull,
)
from lazymc.distributions.real import Cauchy, Laplace, Logistic, Normal, StudentT
from lazymc.distributions.skewed import ExGaussian, SkewNormal
from lazymc.distributions.truncated import Truncated
from lazymc.distributions.vectors import Dirichlet, Multinomial, MultivariateNormal
from lazymc.distributions.zero_inflated import ZeroInflated
from lazymc.distributions.zero_sum import ZeroSumNormal

__all__ = [
    "LKJ",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Censored",
    "Count",
    "Delta",
    "Dirichlet",
    "DiscreteUniform",
    "Distribution",
    "DriftDiffusion",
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
    "Laplace",
    "LogNormal",
    "Logistic",
    "MixtureOf",
    "Multinomial",
    "MultivariateNormal",
    "MultivariateStudentT",
    "NegativeBinomial",
    "NonNegative",
    "Normal",
    "Ordered",
    "OrderedLogistic",
    "Pareto",
    "Poisson",
    "Positive",
    "Probability",
    "Real",
    "Seed",
    "SkewNormal",
    "StudentT",
    "Truncated",
    "Uniform",
    "VonMises",
    "Weibull",
    "Wishart",
    "ZeroInflated",
    "ZeroSumNormal",
]
