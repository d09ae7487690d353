"""Runs on the choices of a draw, at either speed: one scores observations, and one simulates them.

A draw has the values of its choices but not their addresses. So a prediction first *recalls* those,
by running the model on the fitted data as far as its last choice.
"""

import math
from collections.abc import Callable
from dataclasses import field
from typing import Any, NoReturn

import numpy as np

from lazymc.compiler.hashing import mix, scramble
from lazymc.compiler.primitives import attempt, compiled, is_opaque
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.distributions.observations import (
    Weighted,
    gives_numbers,
    gives_vectors,
    holds_many,
    is_missing,
    with_nans,
)
from lazymc.distributions.shapes import as_numbers, common_shape, is_sequence, rows, size_of
from lazymc.distributions.simulation import simulate
from lazymc.distributions.zero_sum import ZeroSumNormal
from lazymc.errors import brief, fail, user_frame
from lazymc.inference.predictive.ledger import Block
from lazymc.inference.results.replay import CHANGED
from lazymc.language.after_fit import AfterFit
from lazymc.language.model import Model
from lazymc.language.rng import Rng, normal_at
from lazymc.language.run import Rejected, as_shape
from lazymc.language.trace import CONTINUOUS

MOST_TRIES = 10_000  # to meet the conditions, for one draw
SAME_PRIOR = 1e-6  # log densities as near as this differ by rounding only


@dataclass
class InOrder(AfterFit):
    """A run whose choices are given in order, and which files numbers under names."""

    choices: list[float] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    places: dict[str, int] = field(default_factory=dict)  # in `blocks`, by name
    remarkable: bool = False
    lines: Any = None  # in CPython, a list of the user's lines at which it became so

    def choose(self, part: int, dist: Distribution) -> Any:
        if self.expected == len(self.choices):
            fail(CHANGED)
        self.expected += 1
        return dist.from_number(self.choices[self.expected - 1])

    def cancel(self, dist: Distribution, value: float) -> None:
        """The weight is not needed."""

    def block(self, name: str) -> Block:
        place = self.places.get(name, -1)
        if place < 0:
            place = self.places[name] = len(self.blocks)
            self.blocks.append(Block(name))
        return self.blocks[place]

    def remark(self) -> None:
        self.remarkable = True
        if not compiled() and self.lines is not None and (frame := user_frame()):
            self.lines.append((frame.f_code.co_filename, frame.f_lineno))


@dataclass
class Pointwise(InOrder):
    """Files the log density of each observation, or NaN if it is missing.

    It remarks on a `factor` that has no name.
    """

    def report(
        self, dist: Distribution, value: Any, name: str, weights: Any, skip_missing: bool
    ) -> Any:
        if weights is None and not skip_missing:
            self.block(name).add(dist.log_prob(value), True, False)
        else:
            self.block(name).add(Weighted(dist, weights, False).log_prob(value), True, False)
        return value

    def report_factor(self, logw: Any, name: str | None) -> None:
        if name is None or name == "":
            self.remark()
        elif is_sequence(logw) or is_opaque(logw):
            self.block(name).add(as_numbers(logw), True, False)
        else:
            self.block(name).add(float(logw), True, False)


@dataclass(frozen=True)
class Noise:
    """The site of simulated observations, which are no part of a trace."""

    rng: Rng

    def choose(self, part: int, dist: Distribution) -> Any:
        return dist.from_normal(self.rng.normal())

    def cancel(self, dist: Distribution, value: float) -> None:
        fail("an unbounded `Flat` cannot be simulated", "give it bounds.")


@dataclass
class Simulating(InOrder):
    """Holds the choices of a draw by address, draws any others, and simulates each observation.

    It remarks on a held choice whose distribution is not what it was in the fit. In a draw from
    the prior, which is not `weighing`, such a choice is drawn again.
    """

    noise: Rng = field(default_factory=lambda: Rng(0))
    recalling: bool = False
    finished: bool = False
    tries: int = 0  # before this one
    random: bool = False  # whether another key would have made another run so far
    latest_is_new: bool = False
    fresh: dict[str, int] = field(default_factory=dict)  # a set: the names of new choices
    shapes: dict[int, int] = field(default_factory=dict)  # by address: where in `lengths` it is
    lengths: list[int] = field(default_factory=list)  # of the axes of recalled arrays
    zero_sums: dict[int, int] = field(default_factory=dict)  # by address: the size in the fit
    points: list[Any] = field(default_factory=list)  # that processes were asked, with the address

    def recall(self, fitted: Model) -> None:
        """Find the addresses of the choices. The run that follows is the prediction."""
        self.old.clear()
        self.follow(self.old)
        self.key = scramble(self.key)  # those of a chain's draws differ in few bits
        self.recalling, self.noise.counter = True, mix(self.key, 1)
        if self.choices and attempt(fitted.value, self):
            fail(CHANGED)
        self.recalling = False

    # --- Choices -------------------------------------------------------------------------------

    def sample(self, address: int, dist: Distribution, size: Any, name: str | None) -> Any:
        """An element of an array keeps its address when any of the axes grows."""
        if isinstance(dist, ZeroSumNormal):
            self.keep_size(address, int(dist.size))
        if not isinstance(dist, Distribution) or (size is None and not dist.batched()):
            return AfterFit.sample(self, address, dist, size, name)
        shape = common_shape(dist.parameters()) if size is None else as_shape(size)
        if len(shape) < 2:
            return AfterFit.sample(self, address, dist, size, name)
        if self.recalling:
            self.shapes[address] = len(self.lengths)
            self.lengths.extend([len(shape), *[int(length) for length in shape]])
        self.name, flat, values = name or "", dist.spread_parameters(shape), []
        start = self.shapes.get(address, -1)
        known = start >= 0 and self.lengths[start] == len(shape)
        old = self.lengths[start + 1 : start + 1 + len(shape)] if known else [0] * len(shape)
        for i in range(size_of(shape)):
            self.site = mix(address, same_element(i, shape, old))
            values.append(dist.element(flat, i).compose(self))
        array = np.array(values)
        return array.reshape(shape + array.shape[1:])

    def keep_size(self, address: int, size: int) -> None:
        """At another size, the same choices would give the fitted groups other effects."""
        if self.recalling:
            self.zero_sums[address] = size
        elif self.weighing and self.zero_sums.get(address, size) != size:
            fail(
                f"these effects sum to 0 over the {self.zero_sums[address]} groups of the fit, so "
                f"they cannot be carried over to {size}",
                "keep the fitted size; or, to predict for new groups, fit `Normal(0, sd)` effects.",
            )

    def choose(self, part: int, dist: Distribution) -> Any:
        address, old = self.address_of(part, dist), self.old
        if self.recalling:
            if len(old.values) == len(self.choices):  # the model has swallowed the end of its run
                raise Rejected
            value = dist.from_number(number := self.choices[len(old.values)])
            old.add(address, number, 0.0, dist.log_density(value), CONTINUOUS)
            if len(old.values) == len(self.choices):
                raise Rejected
            return value
        self.new.addresses.append(address)
        i = self.expected
        if i < len(old.addresses) and old.addresses[i] == address:
            self.expected = i + 1
        else:
            i = self.find(address)
        self.latest_is_new = i < 0 or not self.still_holds(i, dist)
        if not self.latest_is_new:
            return dist.from_number(old.values[i])
        self.random, self.fresh[self.name] = True, 1
        return dist.from_normal(normal_at(self.key, address))

    def still_holds(self, i: int, dist: Distribution) -> bool:
        """Whether a choice of the draw keeps its value."""
        value, before = dist.from_number(self.old.values[i]), self.old.log_priors[i]
        log_prior = dist.log_density(value)
        if log_prior == before or abs(log_prior - before) < SAME_PRIOR * (1 + abs(log_prior)):
            return True
        if self.weighing:
            if log_prior == -math.inf:
                refuse_held(value, dist)
            self.remark()
        return self.weighing

    def cancel(self, dist: Distribution, value: float) -> None:
        if self.latest_is_new:
            fail(
                "this choice is not in the draw, and an unbounded `Flat` has no prior to draw from",
                "give it a proper prior.",
            )

    def in_order(self, address: int, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """The process is first asked all that it was in the fit, so new answers are given those."""
        unasked = [True]

        def ask(point: Any) -> Any:
            if self.recalling:
                self.points.append((address, point))
            elif unasked[0]:
                unasked[0] = False
                for owner, earlier in self.points:
                    if owner == address:
                        function(earlier)
            return function(point)

        return ask

    # --- Weights -------------------------------------------------------------------------------

    def report(
        self, dist: Distribution, value: Any, name: str, weights: Any, skip_missing: bool
    ) -> Any:
        if self.recalling:
            return value
        self.random, simulated = True, simulate(dist, value, Noise(self.noise))
        self.block(name).add(simulated.value, simulated.many, dist.discrete)
        return simulated.value

    def reject(self) -> None:
        """The run is made again with another key, if that may help."""
        if self.recalling:
            fail(CHANGED)
        if not self.random:
            fail(
                "with these data, this rules out a draw of the fit",
                "keep conditions on the observed values out of predictions, as with an argument.",
            )
        if self.tries + 1 >= MOST_TRIES:
            fail(
                f"this ruled out all of {MOST_TRIES:,} predictions from one draw",
                "give new choices a distribution that meets it, such as a `Truncated` one.",
            )
        AfterFit.reject(self)


def same_element(index: int, shape: Any, old: list[int]) -> int:
    """The flat index that an element had in an array with other lengths; if none, one below 0."""
    rest, found, stride = index, 0, 1
    for axis in range(len(old) - 1, -1, -1):
        rest, position = divmod(rest, shape[axis])
        if position >= old[axis]:
            return -2 - index
        found, stride = found + position * stride, stride * old[axis]
    return found


def refuse_held(value: Any, dist: Distribution) -> NoReturn:
    fail(
        f"this choice is {brief(value)} in a draw of the fit, which with these data "
        f"{dist.describe()} cannot give",
        "keep its prior as it was in the fit; or, if it belongs to a row of the data, put the new "
        "rows after the fitted ones.",
    )


@dataclass
class Reading(Simulating):
    """Files the observed values as a prediction would file its own, with NaN where one is missing.

    Not compiled.
    """

    def report(
        self, dist: Distribution, value: Any, name: str, weights: Any, skip_missing: bool
    ) -> Any:
        if self.recalling:
            return value
        if is_missing(value):
            simulated = simulate(dist, None, Noise(self.noise))
            blank = np.full(np.shape(simulated.value), math.nan)
            self.block(name).add(blank, simulated.many, dist.discrete)
            return simulated.value
        if gives_numbers(dist):
            self.block(name).add(with_nans(value), is_sequence(value), dist.discrete)
        elif gives_vectors(dist):
            self.block(name).add(with_nans(value), holds_many(dist, value), dist.discrete)
        else:
            many = holds_many(dist, value)
            items = [math.nan if is_missing(x) else x for x in rows(value)] if many else value
            self.block(name).add(items, many, dist.discrete)
        return value
