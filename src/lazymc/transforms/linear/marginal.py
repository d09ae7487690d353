"""A model with some of its normal choices integrated out."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from lazymc.compiler.hashing import NUMBER, mix
from lazymc.compiler.library.registry import per_site
from lazymc.compiler.primitives import attempt, fields_of, folded
from lazymc.distributions import Normal
from lazymc.distributions.base import Distribution
from lazymc.errors import Disagreement
from lazymc.language.addresses import sample_at
from lazymc.language.model import Model
from lazymc.language.rng import normal_at
from lazymc.language.run import Run, as_shape, check_length
from lazymc.language.trace import CONTINUOUS
from lazymc.transforms.linear.forms import (
    SINGLE,
    Affine,
    Form,
    NotAffine,
    Vector,
    element,
    length_of,
    not_affine,
    operand,
)
from lazymc.transforms.linear.system import Factors, System, draw, factorise

OPERATIONS_PER_WORK = 24  # of the factorisation, that take as long as one choice or weight

Chooser = Callable[[str | None], bool]

per_site(sample_at)  # so that the compiler knows each label, and with it the type of each choice


@functools.cache
def chooser(labels: frozenset[str]) -> Chooser:
    """The test for some labels. There is one for each set, as compiled code goes by identity."""
    return lambda label: (label or "") in labels


@dataclass
class Integrating(Run):
    """A run that answers the normal choices with some labels by unknowns."""

    chooses: Any = None
    system: System = field(default_factory=System)
    holes: list[int] = field(default_factory=list)  # their positions in a trace that describes

    @per_site
    def sample(self, address: int, dist: Distribution, size: Any, name: str | None) -> Any:
        if isinstance(dist, Normal) and type(dist) is Normal:
            chosen = folded(self.chooses, name)
            if chosen is None:
                return not_affine()  # the label depends on the run
            if chosen:
                self.name = name or ""
                return self.unknowns(address, operand(dist.mean), operand(dist.sd), size)
        return Run.sample(self, address, dist, size, name)

    def unknowns(self, address: int, mean: Any, sd: Any, size: Any) -> Any:
        """What stands for the value of a `sample`."""
        if size is not None:
            shape = as_shape(size)
            count = shape[0] if len(shape) == 1 else not_affine()
        elif isinstance(mean, (Affine, *NUMBER)) and isinstance(sd, NUMBER):
            return self.unknown(address, mean, sd)
        else:
            count = max(length_of(mean), length_of(sd))
        return Vector(
            [
                self.unknown(mix(address, i), element(mean, i, count), element(sd, i, count))
                for i in range(count)
            ]
        )

    def unknown(self, site: int, mean: Any, sd: Any) -> Affine:
        check_length(len(self.system.degrees))
        value = self.system.unknown()
        self.system.add_density(value - mean, float(sd))
        if self.describing:
            self.site = site
            self.holes.append(len(self.new.values))
            self.note(self.address_of(0, Normal(0.0, 1.0)), 0.0, math.nan, 0.0, CONTINUOUS)
        else:
            self.work += 1
        return value

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        if isinstance(dist, Normal) and type(dist) is Normal:
            mean = dist.mean
            if isinstance(mean, Form):
                self.observe_form(mean, operand(dist.sd), operand(value))
            else:
                Run.observe(self, with_mean(dist, mean), value, name)
        else:
            Run.observe(self, dist, value, name)

    def observe_form(self, mean: Form, sd: Any, value: Any) -> None:
        self.weigh(0.0, "`observe`")
        count = length_of(value)
        if count == SINGLE and max(length_of(mean), length_of(sd)) != SINGLE:
            raise ValueError("the shapes do not match")
        for i in range(abs(count)):
            residual = element(mean, i, count) - element(value, i, count)
            self.system.add_density(residual, float(element(sd, i, count)))

    def integrate(self) -> Factors:
        """Complete the weight, once the model has run."""
        factors = factorise(self.system)
        self.work += (factors.operations + self.system.size()) // OPERATIONS_PER_WORK
        if math.isnan(factors.log_integral):
            raise NotAffine
        self.weigh(factors.log_integral, "`observe`")
        return factors

    def fill_holes(self, factors: Factors) -> None:
        """Draw the unknowns, given all else."""
        trace = self.new
        noise = [normal_at(self.key, trace.addresses[hole]) for hole in self.holes]
        for hole, value in zip(self.holes, draw(factors, noise)):
            trace.values[hole] = value


def with_mean(dist: Normal, mean: Any) -> Normal:
    """The same distribution, with a type that shows its mean to be no form."""
    return dist.with_parameters((mean, dist.sd))  # type: ignore[return-value]


@dataclass(frozen=True)
class Marginal(Model):
    """The posterior of the other choices is unchanged, and the unknowns are drawn for kept draws.

    Which choices a run makes, and their distributions, do not depend on the unknowns. So given the
    others, the unknowns are jointly normal, and the integral over them is the marginal weight.
    """

    weights: Any = None  # a function with the same choices and weights, whatever it returns
    chooses: Any = None
    as_written: Any = None  # compiled apart, since there the same functions give numbers

    partial: ClassVar[bool] = True

    def __call__(self, run: Run) -> None:
        inner = Integrating(*fields_of(run), self.chooses)  # type: ignore[call-arg]
        if run.describing:
            inner.new = run.whole
        try:
            Model(self.weights, self.args).value(inner)
            factors = inner.integrate()
        except Exception as error:
            raise Disagreement from error  # only the model as written can say what happens here
        finally:
            run.work, run.log_prior_ratio = inner.work, inner.log_prior_ratio
        if run.describing:
            inner.fill_holes(factors)
            self.describe(run)

    def describe(self, run: Run) -> None:
        """Run the model as written, holding the values of `run.whole`."""
        current, whole = run.old, run.whole
        run.held[:] = whole.values
        run.by_value[:] = [True] * len(whole.values)
        run.follow(whole)
        try:
            if not attempt(self.as_written, run):
                raise Disagreement
        finally:
            run.follow(current)
