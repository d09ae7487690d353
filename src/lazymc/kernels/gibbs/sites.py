"""Runs in which the sites take given values, while all other choices stay as they are.

A *site* is a discrete choice with few values; or, in a model with many *counts*, any discrete
choice. Any other choice is a *parameter*. An outer run answers for each parameter once, and later
runs reuse that value.
"""

import math
from dataclasses import field
from typing import Any

from lazymc.compiler.library.registry import inlined
from lazymc.deferred import dataclass
from lazymc.distributions import Bernoulli, Binomial, Categorical, DiscreteUniform
from lazymc.distributions.base import Distribution
from lazymc.distributions.categorical import LogitCategorical
from lazymc.distributions.finite import LogitBernoulli
from lazymc.distributions.tails import log_or_minus_inf
from lazymc.kernels.gibbs.terms import Termwise
from lazymc.language.model import Model
from lazymc.language.trace import DISCRETE, Trace
from lazymc.transforms.agreement import MisreadGraph

MOST_VALUES = 64  # of a site
WINDOW = 5  # the values of a count that are in play at once


def support_of(dist: Any, most: float = MOST_VALUES) -> tuple[int, int]:
    """The least value of a choice and its number of values, or 0 if they are not few."""
    low, size = 0, 0
    if type(dist) is Bernoulli or type(dist) is LogitBernoulli:
        size = 2
    elif type(dist) is Categorical or type(dist) is LogitCategorical:
        size = len(dist.table())
    elif type(dist) is DiscreteUniform:
        low, size = int(dist.low), int(dist.high - dist.low) + 1
    elif type(dist) is Binomial:
        size = int(dist.n) + 1
    return low, size if size <= most else 0


def is_count(dist: Any) -> bool:
    """A binomial is one however small, as its size may be another count."""
    return bool(dist.discrete) and (type(dist) is Binomial or support_of(dist)[1] == 0)


def widest_step(count: int) -> int:
    """Of a window around a count. A wider one could show the model absurd values."""
    return max(int(math.sqrt(abs(count) / 2)), 1)


def log_step_chance(step: int, count: int) -> float:
    """That a count is given a window of some spacing, but for a term in the spacing alone."""
    widest = widest_step(count)
    return -math.inf if step > widest else 0.0 if widest == 1 else -math.log(math.log2(widest + 1))


def write_log_masses(dist: Any, low: int, step: int, size: int, table: Any, start: int) -> None:
    """Fill a stretch of a table with the log masses of evenly spaced values."""
    if type(dist) is Categorical and low == 0 and step == 1 and size == len(dist.probs):
        scale = 1 / sum(dist.probs)
        for k in range(size):
            table[start + k] = log_or_minus_inf(scale * dist.probs[k])
    else:
        for k in range(size):
            table[start + k] = dist.log_density(low + step * k)


@dataclass(frozen=True)
class Numbering:
    """Sites go by the order of reading: `flip(a) if state else flip(b)` is one, at two addresses.

    If runs differ in their number of sites, each one that they all read leads a group of some
    `width`. A place in a group that a run leaves empty is a site whose only value is 0.

    If parameters decide how many values the sites have, the sites are *resized*. All choices before
    the `first` site are then parameters, discrete or not.
    """

    count: int
    terms: int  # about as many as a run has
    with_counts: bool = False  # whether counts are sites
    width: int = 1
    leaders: dict[int, bool] = field(default_factory=lambda: {-1: True})  # a set of addresses
    first: int = -1  # an address, if the sites are resized
    most_values: int = MOST_VALUES  # of a site

    def is_resized(self) -> bool:
        return self.first >= 0

    def is_site(self, sites_before: int, address: int, dist: Distribution) -> bool:
        if not dist.discrete or (sites_before == 0 and 0 <= self.first != address):
            return False
        return self.with_counts or support_of(dist, self.most_values)[1] > 0

    def leads(self, site: int) -> bool:
        return self.width == 1 or site % self.width == 0


@dataclass(frozen=True)
class Parameter:
    """A choice as the outer run made it."""

    value: float
    log_prior: float
    resolved: bool  # see `Distribution.resolves`


@dataclass
class SiteRun(Termwise):
    """Raises `MisreadGraph` unless the model's sites fit the numbering."""

    outer: Any = None
    values: Any = None
    parameters: dict[int, Parameter] = field(default_factory=dict)  # by address
    numbering: Any = None
    free: bool = False  # whether the outer run chooses the sites too, and so fills `values`
    sites: int = 0  # so far
    miscounted: bool = False
    first_reading: bool = False  # of the latest parameter

    def play(self, model: Model) -> None:
        self.sites = 0
        self.answers, self.answer_starts = self.outer.answers, self.outer.answer_starts
        try:
            model.value(self)
        finally:
            self.outer.work += self.work
            self.work = 0
        self.end_group()
        if self.sites != len(self.values):
            self.miscount()

    def end_group(self) -> None:
        while not self.numbering.leads(self.sites):
            self.values[self.sites] = 0
            self.at_empty_site(self.sites)
            self.sites += 1

    def miscount(self) -> None:
        self.miscounted = True
        raise MisreadGraph

    @inlined
    def choose(self, part: int, dist: Distribution) -> Any:
        self.work += 1
        numbering, address = self.numbering, self.address_of(part, dist)
        if numbering.is_site(self.sites, address, dist):
            if numbering.width > 1 and address in numbering.leaders:
                self.end_group()
            elif numbering.width > 1 and numbering.leads(self.sites):
                self.miscount()
            site = self.sites
            if site == len(self.values):
                self.miscount()
            self.sites = site + 1
            if self.free:
                self.values[site] = int(self.ask_outer(part, dist))
            self.at_site(site, address, dist)
            return dist.from_number(float(self.values[site]))
        return self.parameter_at(part, address, dist)

    def parameter_at(self, part: int, address: int, dist: Distribution) -> Any:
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

    def at_empty_site(self, site: int) -> None:
        """Note that of a site that the run has not read."""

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
        if log_prior == -math.inf or not dist.resolves(self.values[site]):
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
    """A probe, which goes on past weight zero.

    The nth term after the nth group of sites is taken to be the same term in every run.
    """

    def is_probe(self) -> bool:
        return True

    def reject(self) -> None:
        """A `condition` has failed, whose term was the latest."""
        self.repeat_term()
        self.at_term(-math.inf)

    def confine(self, site: int, low: int, size: int) -> None:
        """Give a resized site a value that it has in this run, since the model may index by it."""
        if self.numbering.is_resized() and not low <= self.values[site] < low + size:
            self.values[site] = low + (self.values[site] - low) % size

    def repeat_term(self) -> None:
        """Make the latest term the next."""
