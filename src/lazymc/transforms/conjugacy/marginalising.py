"""A run that answers some choices by unknowns, and integrates over them at its end."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lazymc.compiler.hashing import MASK, mix, scramble
from lazymc.compiler.library.lists import roomy_list
from lazymc.compiler.library.registry import per_site
from lazymc.compiler.primitives import folded
from lazymc.distributions import Bernoulli, Beta, Binomial, Flat, Gamma, Normal, Poisson
from lazymc.distributions.base import Distribution
from lazymc.distributions.flat import FlatReference
from lazymc.language.addresses import sample_at
from lazymc.language.rng import normal_at
from lazymc.language.run import Run, as_shape, check_length
from lazymc.language.trace import CONTINUOUS, EDGE, Trace
from lazymc.transforms.agreement import is_checked
from lazymc.transforms.conjugacy.conjugates import BetaPrior, GammaPrior
from lazymc.transforms.conjugacy.elimination import draw, factorise, log_density_of_draw
from lazymc.transforms.conjugacy.forms import (
    SINGLE,
    Affine,
    Form,
    NotAffine,
    Vector,
    element,
    is_many,
    length_of,
    not_affine,
    operand,
)
from lazymc.transforms.conjugacy.pairs import Chance, Rate, Tally
from lazymc.transforms.conjugacy.system import System

OPERATIONS_PER_WORK = 24  # of the factorisation, that take as long as one choice or weight
# The family that can be integrated out of each family of observations.
PRIORS: dict[type, type] = {Normal: Normal, Poisson: Gamma, Bernoulli: Beta, Binomial: Beta}
TALLIED = -1
REFERENCE = FlatReference(-math.inf, math.inf)  # what a trace holds for a `Flat`

Label = tuple[str, type]  # the name of some choices, and their family
Labels = frozenset[Label]

per_site(sample_at)  # so that the compiler knows each name, and with it the type of each choice


@functools.cache
def chooser(labels: Labels) -> Callable[[tuple[str | None, type]], bool]:
    """The test for some labels. There is one for each set, as compiled code goes by identity."""
    return lambda label: (label[0] or "", label[1]) in labels


@dataclass(frozen=True, slots=True)
class MarginalisedSite:
    """Where a trace lacks an unknown."""

    position: int  # the number of its choices that come before
    address: int
    variable: int  # in the system; or `TALLIED`, for the next of the tallies


@dataclass
class Marginalising(Run):
    """Which choices are unknown is decided by `chooses`, from their labels."""

    chooses: Any = None
    system: System = field(default_factory=System)
    holes: list[MarginalisedSite] = field(default_factory=roomy_list)
    tallies: list[Any] = field(default_factory=list)  # one for each gamma or beta
    observations: int = 0  # of elements that depend on unknowns
    factors: Any = None  # of the system, once it is integrated

    # --- Choices -------------------------------------------------------------------------------

    @per_site
    def sample(self, address: int, dist: Distribution, size: Any, name: str | None) -> Any:
        if isinstance(dist, Normal):
            return self.sample_of(Normal, address, dist, size, name)
        if isinstance(dist, Flat):
            return self.sample_of(Flat, address, dist, size, name)
        if isinstance(dist, Gamma):
            return self.sample_of(Gamma, address, dist, size, name)
        if isinstance(dist, Beta):
            return self.sample_of(Beta, address, dist, size, name)
        return Run.sample(self, address, dist, size, name)

    @per_site
    def sample_of(self, family: type, address: int, dist: Any, size: Any, name: str | None) -> Any:
        chosen = type(dist) is family and folded(self.chooses, (name, family))
        if chosen is None:
            return not_affine()  # the name depends on the run
        if not chosen:
            return Run.sample(self, address, dist, size, name)
        self.name = name or ""
        return self.unknowns(address, dist, size)

    def unknowns(self, address: int, dist: Any, size: Any) -> Any:
        """What stands for the value of a `sample`."""
        parameters = tuple(operand(value) for value in dist.parameters())
        if size is not None:
            shape = as_shape(size)
            count = shape[0] if len(shape) == 1 else not_affine()
        elif any(is_many(value) for value in parameters):
            count = max(length_of(value) for value in parameters)
        else:
            return self.unknown(address, dist)
        each = range(count)
        return Vector(
            [self.unknown(mix(address, i), part(dist, parameters, i, count)) for i in each]
        )

    def unknown(self, site: int, dist: Any) -> Any:
        check_length(len(self.holes))
        self.site, self.work = site, self.work + 1
        address = self.address_of(0, REFERENCE if isinstance(dist, Flat) else dist)
        variable = len(self.system.singles) if isinstance(dist, (Normal, Flat)) else TALLIED
        self.holes.append(MarginalisedSite(len(self.new.values), address, variable))
        if isinstance(dist, Normal):
            value = self.system.unknown()
            self.system.add_density(value - dist.mean, float(dist.sd))
            return value
        if any(isinstance(value, Form) for value in dist.parameters()):
            return not_affine()
        if isinstance(dist, Flat):
            if dist.low > -math.inf or dist.high < math.inf or self.delayed:
                raise NotAffine
            value = self.system.unknown()
            self.system.flat.append(value.start)
            self.new.improper = (self.new.improper + site) & MASK
            return value
        if isinstance(dist, Gamma):
            self.tallies.append(
                events := Tally(GammaPrior(float(dist.shape), dist.inverse_scale()))
            )
            return Rate(events, 1.0)
        self.tallies.append(outcomes := Tally(BetaPrior(float(dist.a), float(dist.b))))
        return Chance(outcomes)

    # --- Weights -------------------------------------------------------------------------------

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        if isinstance(dist, Normal) and type(dist) is Normal:
            self.observe_of(dist, dist.mean, lambda mean: (mean, dist.sd), value)
        elif isinstance(dist, Poisson) and type(dist) is Poisson:
            self.observe_of(dist, dist.rate, lambda rate: (rate,), value)
        elif isinstance(dist, Bernoulli) and type(dist) is Bernoulli:
            self.observe_of(dist, dist.p, lambda p: (p,), value)
        elif isinstance(dist, Binomial) and type(dist) is Binomial:
            self.observe_of(dist, dist.p, lambda p: (dist.n, p), value)
        else:
            Run.observe(self, dist, value, name)

    def observe_of(self, dist: Any, parameter: Any, parameters_with: Any, value: Any) -> None:
        """The distribution is made again, so that its type shows whether it holds a form."""
        if not isinstance(parameter, Form):
            Run.observe(self, dist.with_parameters(parameters_with(parameter)), value, None)
            return
        parameters = tuple(operand(each) for each in parameters_with(parameter))
        values, logw = operand(value), 0.0
        count = length_of(values)
        if count == SINGLE and any(is_many(each) for each in parameters):
            raise ValueError("the shapes do not match")
        for i in range(abs(count)):
            logw += self.take_in(part(dist, parameters, i, count), element(values, i, count))
            self.observations += 1
        self.add_weight(logw)

    def take_in(self, dist: Any, value: Any) -> Any:
        """Note an observation of an unknown, and give the known part of its log density."""
        if isinstance(dist, Normal):
            mean = dist.mean
            if isinstance(mean, Affine):
                self.system.add_density(mean - value, float(dist.sd))
                return 0.0
            if not isinstance(mean, Form):  # a process may know some of its values
                return Normal(mean, float(dist.sd)).log_likelihood(float(value))
        elif isinstance(dist, Poisson):
            rate = dist.rate
            if isinstance(rate, Rate):
                return rate.observe(float(value))
        else:
            p = dist.p
            if isinstance(p, Chance):
                return p.observe(float(value), float(dist.n) if isinstance(dist, Binomial) else 1.0)
        return not_affine()

    def add_weight(self, logw: float) -> None:
        if not logw < math.inf:
            raise NotAffine  # the model as written will report it
        self.weigh(logw, "`observe`")

    # --- The end of the run --------------------------------------------------------------------

    def integrate(self) -> None:
        """Complete the weight, once the model has run."""
        system = self.system
        self.factors = factors = factorise(system)
        self.work += (factors.operations + system.size()) // OPERATIONS_PER_WORK
        logw = system.log_scale - math.log(system.divisor)
        for tally in self.tallies:
            logw += tally.prior.log_marginal(tally.a, tally.b)
        self.add_weight(logw)

    def normals(self, key: int) -> list[float]:
        """A draw of the system's variables given all else, by rank."""
        values = [0.0] * len(self.factors.ranks)
        for rank in range(len(values)):
            values[rank] = normal_at(key, rank)
        draw(self.factors, values)
        return values

    def log_joint_of_normals(self, key: int) -> float:
        """The log of the marginal weight times the density of the `normals` with some key."""
        return self.new.logw + log_density_of_draw(self.factors, key)

    def complete(self, whole: Trace) -> None:
        """Write down all the choices of this run, with a draw of the unknowns given the others.

        Its `logw` becomes the claim that `on_whole` checks.
        """
        key = scramble(self.key)  # so that the noise is not that of any address
        normals, copied, tallied = self.normals(key), 0, 0
        checked = is_checked(self.key)
        whole.clear()
        whole.logw = self.log_joint_of_normals(key) if checked else math.nan
        for hole in self.holes:
            copy_choices(self.new, copied, hole.position, whole)
            copied, kind, z = hole.position, CONTINUOUS, math.nan
            if hole.variable == TALLIED:
                tally, tallied = self.tallies[tallied], tallied + 1
                posterior = tally.prior.plus(tally.a, tally.b).distribution()
                value = posterior.from_normal(normal_at(key, hole.address))
                if not posterior.resolves(value):
                    kind, z = EDGE, tally.prior.distribution().to_normal(value)
                    whole.logw = math.nan
                elif checked:
                    whole.logw += posterior.log_density(value)
            else:
                value = normals[self.factors.ranks[hole.variable]]
            whole.add(hole.address, value, z, 0.0, kind)
        copy_choices(self.new, copied, len(self.new.values), whole)


def copy_choices(trace: Trace, start: int, stop: int, into: Trace) -> None:
    for i in range(start, stop):
        value, z = trace.values[i], trace.coordinates[i]
        into.add(trace.addresses[i], value, z, trace.log_priors[i], trace.kinds[i])


def part(dist: Any, parameters: Any, index: int, count: int) -> Any:
    """The distribution of one element, given its parameters as operands."""
    return dist.with_parameters(tuple(element(value, index, count) for value in parameters))
