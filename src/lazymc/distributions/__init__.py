"""Probability distributions, each defined once for sampling, observing and compiling."""

from lazymc.distributions import scipy_stats  # noqa: F401
from lazymc.distributions.base import Distribution
from lazymc.distributions.bounded import Beta, Uniform
from lazymc.distributions.categorical import Categorical
from lazymc.distributions.circular import VonMises
from lazymc.distributions.counts import Binomial, Geometric, NegativeBinomial, Poisson
from lazymc.distributions.delta import Delta
from lazymc.distributions.derived import MixtureOf, Truncated
from lazymc.distributions.finite import Bernoulli, DiscreteUniform, Seed
from lazymc.distributions.flat import Flat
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
    InverseGamma,
    LogNormal,
    Weibull,
)
from lazymc.distributions.real import Cauchy, Laplace, Logistic, Normal, StudentT
from lazymc.distributions.vectors import Dirichlet, Multinomial, MultivariateNormal

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Count",
    "Delta",
    "Dirichlet",
    "DiscreteUniform",
    "Distribution",
    "Exponential",
    "Extended",
    "Flat",
    "Gamma",
    "Geometric",
    "HalfCauchy",
    "HalfNormal",
    "Integer",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "Logistic",
    "MixtureOf",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "NonNegative",
    "Normal",
    "Poisson",
    "Positive",
    "Probability",
    "Real",
    "Seed",
    "StudentT",
    "Truncated",
    "Uniform",
    "VonMises",
    "Weibull",
]
