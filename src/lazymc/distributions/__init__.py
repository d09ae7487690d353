"""Probability distributions, each defined once for sampling, observing and compiling."""

from lazymc.distributions.base import Distribution
from lazymc.distributions.bounded import Uniform
from lazymc.distributions.counts import Poisson
from lazymc.distributions.finite import Bernoulli, Categorical, DiscreteUniform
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
from lazymc.distributions.positive import Exponential
from lazymc.distributions.real import Normal

__all__ = [
    "Bernoulli",
    "Categorical",
    "Count",
    "DiscreteUniform",
    "Distribution",
    "Exponential",
    "Extended",
    "Flat",
    "Integer",
    "NonNegative",
    "Normal",
    "Poisson",
    "Positive",
    "Probability",
    "Real",
    "Uniform",
]
