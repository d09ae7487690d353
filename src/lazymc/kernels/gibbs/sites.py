"""Runs in which the sites take given values, while all other choices stay as they are.

A *site* is a discrete choice with few values. Sites are numbered in the order of reading, so
`flip(a) if state else flip(b)` is one site though it has two addresses. Any other choice is a
*parameter*. An outer run answers for each parameter once, and later runs reuse that value.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from lazymc.distributions import Bernoulli, Binomial, Categorical, DiscreteUniform
from lazymc.distributions.base import Distribution
from lazymc.distributions.categorical import LogitCategorical
from lazymc.distributions.finite import LogitBernoulli
from lazymc.distributions.tails import log_or_minus_inf
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.language.trace import DISCRETE, Trace
from lazymc.transforms.agreement import MisreadGraph

MOST_VALUES = 64  # of a site


def support_of(dist: Any) -> tuple[int, int]:
    """The least value of a site and its number of values. A parameter has 0 of them."""
    low, size = 0, 0
    if type(dist) is Bernoulli or type(dist) is LogitBernoulli:
        size = 2
    elif type(dist) is Categorical or type(dist) is LogitCategorical:
        size = len(dist.table())
    elif type(dist) is DiscreteUniform:
        low, size = int(dist.low), int(dist.high - dist.low) + 1
    elif type(dist) is Binomial:
        size = int(dist.n) + 1
    return low, size if size <= MOST_VALUES else 0


def write_log_masses(dist: Any, low: int, size: int, table: Any, start: int) -> None:
    """Fill a stretch of a table with the log masses of successive values."""
    if type(dist) is Categorical and low == 0 and size == len(dist.probs):
        scale = 1 / sum(dist.probs)
        for k in range(size):
            table[start + k] = log_or_minus_inf(scale * dist.probs[k])
    else:
        for k in range(size):
            table[start + k] = dist.log_density(low + k)


@dataclass(frozen=True)
class Parameter:
    """A choice as the outer run made it."""

    value: float
    log_prior: float
    resolved: bool  # see `Distribution.resolves`


@dataclass
class SiteRun(Run):
    """Raises `MisreadGraph` unless the model reads one site for each of `values`."""

    outer: Any = None
    values: Any = None
    parameters: dict[int, Parameter] = field(default_factory=dict)  # by address
    free: bool = False  # whether the outer run chooses the sites too, and so fills `values`
    sites: int = 0  # so far
    miscounted: bool = False
    first_reading: bool = False  # of the latest parameter

    def play(self, model: Model) -> None:
        self.sites, self.answers, self.answer_starts = (
            0,
            self.outer.answers,
            self.outer.answer_starts,
        )
        try:
            model.value(self)
        finally:
            self.outer.work += self.work
            self.work = 0
        if self.sites != len(self.values):
            self.miscount()

    def miscount(self) -> None:
        self.miscounted = True
        raise MisreadGraph

    def choose(self, part: int, dist: Distribution) -> Any:
        self.work += 1
        if dist.discrete and support_of(dist)[1] > 0:
            site = self.sites
            if site == len(self.values):
                self.miscount()
            self.sites = site + 1
            if self.free:
                self.values[site] = int(self.ask_outer(part, dist))
            self.at_site(site, self.address_of(part, dist), dist)
            return dist.from_number(float(self.values[site]))
        address = self.address_of(part, dist)
        self.first_reading = address not in self.parameters
        if self.first_reading:
            value = self.ask_outer(part, dist)
            made = Parameter(float(value), float(dist.log_density(value)), dist.resolves(value))
            self.parameters[address] = made
        parameter = self.parameters[address]
        self.at_parameter(address, dist, parameter)
        return dist.from_number(parameter.value)

    def ask_outer(self, part: int, dist: Distribution) -> Any:
        self.outer.site, self.outer.name = self.site, self.name
        return self.outer.choose(part, dist)

    def cancel(self, dist: Distribution, value: float) -> None:
        if self.first_reading:
            self.outer.cancel(dist, value)

    def at_site(self, site: int, address: int, dist: Distribution) -> None:
        """Note the prior of a site."""

    def at_parameter(self, address: int, dist: Distribution, parameter: Parameter) -> None:
        """Note the prior of a parameter, which may depend on the sites."""


@dataclass
class JointRun(SiteRun):
    """The true density at some values of the sites. Like any run, it ends at weight zero."""

    chosen: Trace = field(default_factory=Trace)  # the sites
    log_prior: float = 0.0  # of the sites, plus the changes in those of the parameters
    footprint: int = 0  # a hash of the set of parameters that it read
    rescored: bool = False  # whether the prior of the latest parameter has changed

    def at_site(self, site: int, address: int, dist: Distribution) -> None:
        log_prior = dist.log_density(self.values[site])
        if log_prior == -math.inf:
            self.reject()
        self.log_prior += log_prior
        self.chosen.add(address, float(self.values[site]), math.nan, log_prior, DISCRETE)

    def at_parameter(self, address: int, dist: Distribution, parameter: Parameter) -> None:
        value = dist.from_number(parameter.value)
        log_prior = dist.log_density(value)
        self.footprint ^= address
        self.rescored = log_prior != parameter.log_prior
        if self.rescored:
            if not (math.isfinite(log_prior) and parameter.resolved and dist.resolves(value)):
                self.reject()
            self.log_prior += log_prior - parameter.log_prior

    def cancel(self, dist: Distribution, value: float) -> None:
        if self.rescored:
            self.reject()  # its prior is only a reference, so the change means nothing
        SiteRun.cancel(self, dist, value)


@dataclass
class TermRun(SiteRun):
    """Reports each element of each weight as a term of its own, and goes on past weight zero.

    The nth term after the nth site is taken to be the same term in every run.
    """

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        log_densities = dist.log_prob(value)
        if isinstance(log_densities, (int, float)):
            self.weigh(float(log_densities), "`observe`")
        else:
            for log_density in log_densities.ravel():
                self.at_term(float(log_density))
            self.work += 1 + (log_densities.size >> 2)

    def weigh(self, logw: float, what: str) -> None:
        self.work += 1
        self.new.passed += 1
        self.at_term(logw)

    def reject(self) -> None:
        """A `condition` has failed, whose term was the latest."""
        self.repeat_term()
        self.at_term(-math.inf)

    def at_term(self, logw: float) -> None:
        """Add to the next term."""

    def repeat_term(self) -> None:
        """Make the latest term the next."""
