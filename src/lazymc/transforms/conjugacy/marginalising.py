"""A run that answers some choices by unknowns, and integrates over them at its end."""

import functools
import math
from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np

from lazymc.compiler.hashing import MASK, NUMBER, mix
from lazymc.compiler.library.lists import roomy_list
from lazymc.compiler.library.registry import per_site
from lazymc.compiler.primitives import folded
from lazymc.deferred import dataclass
from lazymc.distributions import (
    Bernoulli,
    Beta,
    Binomial,
    Flat,
    Gamma,
    InverseGamma,
    Normal,
    Poisson,
    Uniform,
)
from lazymc.distributions.base import Distribution
from lazymc.distributions.flat import FlatReference
from lazymc.distributions.observations import Weighted, with_nans
from lazymc.distributions.shapes import size_of
from lazymc.distributions.tails import LOG_SQRT_2PI
from lazymc.language.addresses import sample_at
from lazymc.language.run import Run, as_shape, check_length
from lazymc.transforms.conjugacy.columns import Column, flat
from lazymc.transforms.conjugacy.conjugates import BetaPrior, GammaPrior
from lazymc.transforms.conjugacy.elimination import factorise
from lazymc.transforms.conjugacy.forms import (
    Affine,
    Form,
    NotAffine,
    Vector,
    columns_of,
    element,
    has_columns,
    is_many,
    keys_of,
    not_affine,
    operand,
    shape_of,
)
from lazymc.transforms.conjugacy.grouping import moments_by_group, sorted_by_group
from lazymc.transforms.conjugacy.least_squares import residuals
from lazymc.transforms.conjugacy.pairs import (
    BetaTally,
    Bounded,
    Chance,
    Deviation,
    GammaTally,
    Rate,
    UniformTally,
    Variance,
)
from lazymc.transforms.conjugacy.solution import TALLIED, MarginalisedSite, Solution
from lazymc.transforms.conjugacy.substitutes import substitute_for
from lazymc.transforms.conjugacy.system import KNOWN, System, Variable

OPERATIONS_PER_WORK = 24  # of the factorisation, that take as long as one choice or weight
COLUMNS_COST = 4  # of reducing a few columns, in plain runs that add them up and observe them
REFERENCE = FlatReference(-math.inf, math.inf)  # what a trace holds for a `Flat`

Label = tuple[str, type]  # the name of some choices, and their family; or a site, and `Vector`
Labels = frozenset[Label]

per_site(sample_at)  # so that the compiler knows each name, and with it the type of each choice


@functools.cache
def chooser(labels: Labels) -> Callable[[Any], bool]:
    """The test for some labels, and for their families.

    There is one for each set, as compiled code goes by identity.
    """
    families = {family for _, family in labels}
    return lambda x: x in families if isinstance(x, type) else (x[0] or "", x[1]) in labels


@dataclass
class Marginalising(Run):
    """Which choices are unknown is decided by `chooses`, from their labels."""

    chooses: Any = None
    system: System = field(default_factory=System)
    holes: list[MarginalisedSite] = field(default_factory=roomy_list)
    tallies: list[Any] = field(default_factory=list)  # one for each unknown that is not normal
    observations: int = 0  # that depend on unknowns; those that are taken in together count once
    factors: Any = None  # of the system, once it is integrated

    @per_site
    def callee(self, site: str, function: Any) -> Any:
        """What to call at a site that may make an array: see `lifting`."""
        if not folded(self.chooses, (site, Vector)):
            return function
        substitute = folded(substitute_for, function)
        return function if substitute is None else substitute

    # --- Choices -------------------------------------------------------------------------------

    @per_site
    def sample(self, address: int, dist: Distribution, size: Any, name: str | None) -> Any:
        if isinstance(dist, Normal):
            return self.sample_of(Normal, address, dist, size, name)
        if isinstance(dist, Flat):
            return self.sample_of(Flat, address, dist, size, name)
        if isinstance(dist, Gamma):
            return self.sample_of(Gamma, address, dist, size, name)
        if isinstance(dist, InverseGamma):
            return self.sample_of(InverseGamma, address, dist, size, name)
        if isinstance(dist, Beta):
            return self.sample_of(Beta, address, dist, size, name)
        if isinstance(dist, Uniform):
            return self.sample_of(Uniform, address, dist, size, name)
        return Run.sample(self, address, dist, size, name)

    @per_site
    def sample_of(self, family: type, address: int, dist: Any, size: Any, name: str | None) -> Any:
        possible = type(dist) is family and folded(self.chooses, family)
        chosen = possible and folded(self.chooses, (name, family))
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
        elif any(is_many(value) for value in parameters):
            shape = np.broadcast_shapes(*tuple(shape_of(value) for value in parameters))
        else:
            return self.unknown(address, dist)
        spread = tuple((value, keys_of(value, shape)) for value in parameters)
        items = [
            self.unknown(mix(address, i), part(dist, spread, i)) for i in range(size_of(shape))
        ]
        return Vector(items, np.arange(len(items)).reshape(shape))

    def unknown(self, site: int, dist: Any) -> Any:
        check_length(len(self.holes))
        self.site, self.work, system = site, self.work + 1, self.system
        address = self.address_of(0, REFERENCE if isinstance(dist, Flat) else dist)
        variable = len(system.singles) if isinstance(dist, (Normal, Flat)) else TALLIED
        self.holes.append(MarginalisedSite(len(self.new.values), address, variable))
        if isinstance(dist, Normal):
            sd, unit = in_units(dist.sd)
            value = system.unknown(unit)
            system.add_density(value - dist.mean, sd, unit)
            return value
        if any(isinstance(value, Form) for value in dist.parameters()):
            return not_affine()
        if isinstance(dist, Flat):
            if dist.low > -math.inf or dist.high < math.inf or self.delayed:
                raise NotAffine
            value = system.unknown(KNOWN)
            system.flat.append(value.start)
            self.new.improper = (self.new.improper + site) & MASK
            return value
        if isinstance(dist, Gamma):
            return Rate(self.gamma(float(dist.shape), dist.inverse_scale(), False), 1.0)
        if isinstance(dist, InverseGamma):
            return Variance(self.gamma(float(dist.shape), float(dist.scale), True), 1.0)
        if isinstance(dist, Uniform):
            self.tallies.append(
                level := UniformTally(float(dist.low), float(dist.high), Variable(KNOWN))
            )
            return Bounded(level, 1.0, 0.0)
        self.tallies.append(outcomes := BetaTally(BetaPrior(float(dist.a), float(dist.b))))
        return Chance(outcomes)

    def gamma(self, shape: float, rate: float, inverted: bool) -> GammaTally:
        """A new gamma variable, with a unit of its own."""
        tally = GammaTally(GammaPrior(shape, rate), len(self.system.squares), inverted)
        self.tallies.append(tally)
        self.system.squares.append(0.0)
        return tally

    # --- Weights -------------------------------------------------------------------------------

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        if isinstance(dist, Normal) and type(dist) is Normal:
            self.observe_normal(dist, dist.mean, dist.sd, value)
        elif isinstance(dist, Poisson) and type(dist) is Poisson:
            self.observe_counts(dist, dist.rate, lambda rate: (rate,), value)
        elif isinstance(dist, Bernoulli) and type(dist) is Bernoulli:
            self.observe_counts(dist, dist.p, lambda p: (p,), value)
        elif isinstance(dist, Binomial) and type(dist) is Binomial:
            self.observe_counts(dist, dist.p, lambda p: (dist.n, p), value)
        elif isinstance(dist, Weighted) and type(dist.dist) is Normal:
            self.observe_weighted_normal(dist, dist.dist.mean, dist.dist.sd, value)
        else:
            Run.observe(self, dist, value, name)

    def observe_normal(self, dist: Any, mean: Any, sd: Any, value: Any) -> None:
        """The distribution is made again, so that its type shows whether it holds a form."""
        if not (isinstance(mean, Form) or isinstance(sd, Form)):
            Run.observe(self, dist.with_parameters((mean, sd)), value, None)
            return
        means, sds, values = operand(mean), operand(sd), operand(value)
        count = size_of(shape_of(values))
        if isinstance(values, np.ndarray) and (isinstance(means, np.ndarray) or has_columns(means)):
            self.observe_columns(columns_of(means, values.shape), sds, values)
        else:
            self.observe_elements(means, sds, values)
        self.work += count >> 3
        self.add_weight(0.0)

    def observe_weighted_normal(self, weighted: Weighted, mean: Any, sd: Any, value: Any) -> None:
        """Weighted least squares, in which a missing value has weight 0."""
        if not (isinstance(mean, Form) or isinstance(sd, Form)):
            dist = weighted.dist.with_parameters((mean, sd))
            Run.observe(self, Weighted(dist, weighted.weights, weighted.skip_missing), value, None)
            return
        if isinstance(value, Form) or isinstance(weighted.weights, Form):
            not_affine()
            return
        values = np.atleast_1d(np.asarray(with_nans(value)))
        missing = np.isnan(values)
        given = 1.0 if weighted.weights is None else with_nans(weighted.weights)
        weights = np.where(missing, 0.0, np.broadcast_to(np.asarray(given), values.shape)).ravel()
        if not (weights >= 0).all() or (missing.any() and not weighted.skip_missing):
            raise NotAffine  # the model as written will report it
        columns = columns_of(operand(mean), values.shape)
        self.observe_columns(columns, operand(sd), np.where(missing, 0.0, values), weights)
        self.work += values.size >> 3
        self.add_weight(0.0)

    def observe_columns(
        self, columns: list[Column], sds: Any, values: Any, weights: Any = None
    ) -> None:
        shape, start = values.shape, 0
        keys = [column.index for column in columns if len(column.index)]
        if isinstance(sds, Vector):
            keys.append(flat(sds.settled(), shape))
        table = [column.weights for column in columns]
        table.append(values.astype(float).ravel())
        if isinstance(sds, np.ndarray):
            scales = 1 / flat(sds, shape)
            logs = np.log(scales) if weights is None else weights * np.log(scales)
            self.system.log_scale += float(logs.sum())
            table = [row * scales for row in table]
        if weights is not None:
            roots = np.sqrt(weights)
            table = [row * roots for row in table]
        order, ends = sorted_by_group(keys, values.size)
        for end in ends:
            leader = order[start]
            own = [row[order[start:end]] if keys else row.copy() for row in table]
            if isinstance(sds, Vector):
                sd = sds.items[keys[-1][leader]]
            else:
                sd = 1.0 if isinstance(sds, np.ndarray) else sds
            for residual, count in residuals(columns, own, leader):
                self.take_in_normals(residual, sd, count, 0.0)
            if weights is not None:
                self.count_more(sd, float(weights[order[start:end]].sum()) - (end - start))
            start = end
        self.work += (values.size >> 3) * (COLUMNS_COST + len(columns) // 8)

    def observe_elements(self, means: Any, sds: Any, values: Any) -> None:
        shape = shape_of(values)
        first, second, keys = keys_of(means, shape), keys_of(sds, shape), keys_of(values, shape)
        count = size_of(shape)
        if isinstance(values, np.ndarray) and has_repeats(means, count):
            for moments in moments_by_group(first, second, keys, count):
                own = element(sds, second, moments.leader)
                residual = element(means, first, moments.leader) - moments.mean()
                self.take_in_normals(residual, own, moments.count, moments.scatter())
        else:
            for i in range(count):
                residual = element(means, first, i) - element(values, keys, i)
                self.take_in_normals(residual, element(sds, second, i), 1, 0.0)

    def take_in_normals(self, residual: Any, deviation: Any, count: int, scatter: float) -> None:
        """Note some observations of one normal, by their mean residual and their scatter."""
        system, (sd, unit) = self.system, in_units(deviation)
        self.observations += 1
        if isinstance(deviation, Deviation):
            deviation.tally.a += count / 2
        if count > 1:
            sd = system.add_scatter(count, scatter, sd, unit)
        if isinstance(residual, Affine):
            system.add_density(residual, sd, unit)
        elif isinstance(residual, Bounded) and not isinstance(deviation, Form):
            system.squares[unit] += residual.observe(system.normalise(sd))
        else:
            z = float(residual) * system.normalise(sd)
            system.squares[unit] += z * z

    def count_more(self, deviation: Any, count: float) -> None:
        """Multiply by the density of a normal at its mean, to some power."""
        if isinstance(deviation, Deviation):
            deviation.tally.a += count / 2
        self.system.log_scale -= count * (math.log(in_units(deviation)[0]) + LOG_SQRT_2PI)

    def observe_counts(self, dist: Any, parameter: Any, parameters_with: Any, value: Any) -> None:
        """Like `observe_normal`, where just one parameter may be a form."""
        if not isinstance(parameter, Form):
            Run.observe(self, dist.with_parameters(parameters_with(parameter)), value, None)
            return
        values, logw = operand(value), 0.0
        shape = shape_of(values)
        parameters = tuple(operand(each) for each in parameters_with(parameter))
        spread = tuple((each, keys_of(each, shape)) for each in parameters)
        keys, count = keys_of(values, shape), size_of(shape)
        for i in range(count):
            logw += take_in_count(part(dist, spread, i), float(element(values, keys, i)))
        self.observations += (count + 7) >> 3
        self.work += count >> 3
        self.add_weight(logw)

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
        logw = system.log_scale - math.log(system.divisor) - system.squares[KNOWN] / 2
        for tally in self.tallies:
            if isinstance(tally, GammaTally):
                tally.b += system.squares[tally.unit] / 2
            logw += tally.log_marginal()
        self.add_weight(logw)

    def solution(self) -> Solution:
        """That of a run which has been integrated."""
        return Solution(self.new, self.holes, self.tallies, self.factors)


def part(dist: Any, spread: Any, index: int) -> Any:
    """The distribution of one element, given each parameter as an operand and its keys."""
    return dist.with_parameters(tuple(element(value, keys, index) for value, keys in spread))


def has_repeats(value: Any, count: int) -> bool:
    """Whether it is worth looking for the elements of an operand that are the same."""
    return count > 2 * (len(value.items) if isinstance(value, Vector) else 1)


def in_units(deviation: Any) -> tuple[float, int]:
    """A standard deviation as a multiple of one of the system's units, and that unit."""
    if isinstance(deviation, Deviation):
        sd, unit = deviation.scale, deviation.tally.unit
    else:
        sd, unit = float(deviation), KNOWN
    if not 0 < sd < math.inf:
        raise NotAffine  # the model as written will report it
    return sd, unit


def take_in_count(dist: Any, count: float) -> Any:
    """Note an observation of an unknown, and give the known part of its log mass."""
    if isinstance(dist, Poisson):
        rate = dist.rate
        if isinstance(rate, NUMBER):
            return Poisson(rate).log_likelihood(count)
        return rate.observe(count) if isinstance(rate, Rate) else not_affine()
    p, tries = dist.p, float(dist.n) if isinstance(dist, Binomial) else 1.0
    if isinstance(p, NUMBER):
        return Binomial(tries, p).log_likelihood(count)
    return p.observe(count, tries) if isinstance(p, Chance) else not_affine()
