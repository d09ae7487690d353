"""A run of a model: it answers each choice from an old trace, and writes a new one."""

import math
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lazymc.compiler.hashing import MASK, mix, scramble
from lazymc.compiler.primitives import OVERRUN, Signal, compiled, note_overrun, outlined
from lazymc.distributions.base import FARTHEST, Distribution
from lazymc.distributions.bounded import Uniform
from lazymc.distributions.real import Normal
from lazymc.distributions.shapes import common_shape, pick, size_of
from lazymc.errors import Arithmetic, brief, fail, user_frame
from lazymc.language.cells import cell_of, normal_between, normal_outside
from lazymc.language.constraints import BY_ADDRESS, BY_POSITION, GUESSED, MOST_CHOICES, Constraints
from lazymc.language.inverting import inverted
from lazymc.language.refusals import refuse_distribution, refuse_observation
from lazymc.language.rng import GAMMA, normal_at, pcn_step, unit
from lazymc.language.roles import POISSON_PROCESS
from lazymc.language.sweeping import Sweep
from lazymc.language.trace import CONTINUOUS, DISCRETE, EDGE, Trace, label, label_of

LONG = 20_000  # choices: CPython goes no further where compiled code has met the limit
SHORT = 48  # a trace this short is searched faster than it is indexed
END = 8.5  # the coordinate of a value on the very end of its support


class Rejected(Signal):
    """Unwinds a run of weight zero. A model's `except Exception` cannot swallow it."""


@dataclass(slots=True)
class Run:
    """The state of the run in progress. One object serves for many runs, one after another.

    A choice that `old` has is replayed from `held`, which has a number for each: its value where
    `by_value` says so, and otherwise its coordinate. Any other choice is drawn from its prior.
    """

    old: Trace = field(default_factory=Trace)
    new: Trace = field(default_factory=Trace)
    aside: Trace = field(default_factory=Trace)
    whole: Trace = field(default_factory=Trace)  # `old`, with the choices that were integrated out
    stock: list[float] = field(default_factory=list)  # its `logw`, while it is a draw still to come
    stocked: list[float] = field(default_factory=list)  # the values of the trace that it is for
    held: list[float] = field(default_factory=list)
    by_value: list[bool] = field(default_factory=list)
    key: int = 0  # decides the coordinates of new addresses
    constraints: Constraints = field(default_factory=Constraints)
    locating: bool = False  # whether to find the coordinates of held values
    recording: bool = False  # whether to describe the returned value in the trace
    describing: bool = False  # the same, in a run that is for a kept draw and is no proposal
    sweep: Sweep = field(default_factory=Sweep)
    weighing: bool = True  # whether anything but a condition can reject the run
    log_prior_ratio: float = 0.0  # of the held values, under their new and old distributions
    log_held: float = 0.0  # their log prior under the new ones alone
    errors: dict[str, int] = field(default_factory=dict)  # the runs that each has rejected
    # One count, shared by copies of the run: of weights of zero that rounding may have caused.
    zeros: list[int] = field(default_factory=lambda: [0])
    work: int = 0  # choices and weights so far, over all runs: the clock of anything adaptive

    site: int = 0  # the address of the `sample` in progress
    name: str = ""  # and its label
    cursor: int = 0  # counts the addresses of code that has not been through the source pass
    delayed: int = 0  # the number of delayed values being forced
    expected: int = 0  # the position in `old` where the next choice most likely is
    positions: dict[int, int] = field(default_factory=dict)  # of `old`'s addresses, once needed
    answers: list[float] = field(default_factory=list)  # the cache of `exact`, end to end
    answer_starts: dict[int, int] = field(default_factory=dict)  # by the hash of the query

    def start(self) -> None:
        """Get ready for another run."""
        self.new.clear()
        self.log_prior_ratio = self.log_held = 0.0
        self.cursor = self.delayed = self.expected = 0
        self.work += 1

    def follow(self, old: Trace) -> None:
        """Replay this trace from now on."""
        self.old = old
        self.positions.clear()

    # --- Choices -------------------------------------------------------------------------------

    def sample(self, address: int, dist: Distribution, size: Any, name: str | None) -> Any:
        """One value, or an array with an address for each element."""
        if not isinstance(dist, Distribution):
            refuse_distribution("sample(dist)", dist)
        self.name = name or ""
        if size is None and not dist.batched():
            self.site = address
            return dist.compose(self)
        shape = common_shape(dist.parameters()) if size is None else as_shape(size)
        flat = dist.spread_parameters(shape)
        values = []
        for i in range(size_of(shape)):
            self.site = mix(address, i)
            values.append(dist.element(flat, i).compose(self))
        array = np.array(values)
        return array.reshape(shape + array.shape[1:])

    def choose(self, part: int, dist: Distribution) -> Any:
        """Make one choice, and add it to the new trace."""
        address = self.address_of(part, dist)
        old, i, asked = self.old, self.expected, self.constraints
        if 0 <= i < len(old.addresses) and old.addresses[i] == address:
            self.expected = i + 1
        else:
            i = (
                self.find(address)
                if asked.match == BY_ADDRESS
                else self.find_in_order(address, dist)
            )
        if i >= 0 and self.by_value[i] and old.kinds[i] != EDGE:
            value = dist.from_number(self.held[i])
            log_prior = dist.log_density(value)
            change = log_prior - old.log_priors[i]
            steepest = asked.steepest
            near = abs(change) < steepest or is_near(log_prior, old.log_priors[i], steepest)
            if not (near and dist.resolves(value)):
                self.reject()  # never redrawn, and never shown to the model
            self.log_prior_ratio += change
            self.log_held += log_prior
            kind = old.kinds[i]
            if self.locating:
                z = self.coordinate(address, dist, value)
            else:
                z = math.nan
                self.new.located = False
        else:
            if i < 0:
                if len(self.new.addresses) > asked.longest:
                    self.reject()
                z = normal_at(self.key, address)
            else:
                z = old.coordinates[i] if self.by_value[i] else self.held[i]
                if asked.marks:
                    self.mark(address)
                if i == asked.focus:
                    z = self.moved(address, dist, z)
                if (abs(z) >= FARTHEST) != (abs(old.coordinates[i]) >= FARTHEST) and abs(z) > END:
                    self.reject()  # only a value can cross that line, in a family that allows it
            value, log_prior = inverted(address, dist, z)
            kind = kind_of(dist, value)
            if i >= 0 and self.by_value[i] and kind != EDGE:
                self.reject()  # the move back, which would hold its value, could not reach the edge
        self.note(address, value, z, log_prior, kind)
        if len(self.new.addresses) == asked.last:
            raise Rejected
        return value

    def address_of(self, part: int, dist: Distribution) -> int:
        """The address of one choice of the `sample` in progress."""
        return self.site ^ dist.family ^ ((part * GAMMA) & MASK)  # near sites differ in low bits

    def note(self, address: int, value: Any, z: float, log_prior: float, kind: int) -> None:
        """Add a choice to the new trace."""
        new = self.new
        new.addresses.append(address)
        new.values.append(float(value))
        new.coordinates.append(z)
        new.log_priors.append(log_prior)
        new.kinds.append(kind)
        new.names.append(self.name)
        self.work += 1

    @outlined
    def find(self, address: int) -> int:
        """The position of an address in the old trace, or -1."""
        check_length(len(self.new.addresses))
        addresses = self.old.addresses
        position = -1
        if compiled() and len(addresses) <= SHORT:
            for i, other in enumerate(addresses):
                position = i if other == address else position
        else:
            if len(self.positions) < len(addresses):
                for i in range(len(addresses)):
                    self.positions[addresses[i]] = i
            position = self.positions.get(address, -1)
        if position >= 0:
            self.expected = position + 1
        return position

    @outlined
    def find_in_order(self, address: int, dist: Distribution) -> int:
        """Like `find`, but match the nth choices with a label, unless they place a point."""
        if self.constraints.match == BY_POSITION:
            i, kinds = len(self.new.addresses), self.old.kinds
            if i < len(kinds) and self.old.addresses[i] == GUESSED and not dist.discrete:
                kinds[i] = CONTINUOUS
            if i == len(kinds) or (kinds[i] == DISCRETE) != dist.discrete:
                self.reject()
        else:
            i = self.next_labelled(address, label(self.name, dist.discrete))
        if i >= 0 and dist.discrete and dist.from_number(self.held[i]) != self.held[i]:
            self.reject()  # it came from another family
        return i

    @outlined
    def next_labelled(self, address: int, own: int) -> int:
        """The position of the next choice in the old trace that has a label, or -1.

        Up to the first address that differs, both ways of matching agree. `cursors[-1]` is there.
        """
        check_length(len(self.new.addresses))
        old, cursors = self.old, self.constraints.cursors
        position = cursors.get(own, cursors.setdefault(-1, self.expected))
        if self.name in POISSON_PROCESS:
            position = self.find(address)
        else:
            while position < len(old.names) and label_of(old, position) != own:
                position += 1
            cursors[own] = position + 1
        self.expected = MOST_CHOICES  # so that all later choices come here too
        return position if position < len(old.names) else -1

    @outlined
    def coordinate(self, address: int, dist: Distribution, value: Any) -> float:
        """The coordinate of a value: for a discrete one, drawn afresh from within its cell."""
        if not dist.discrete:
            z = dist.to_normal(value)
            return z if abs(z) < math.inf else math.copysign(END, z)
        share = unit(scramble(mix(self.key, address)))
        return normal_between(*cell_of(dist, value), share)

    @outlined
    def moved(self, address: int, dist: Distribution, noise: float) -> float:
        """A new coordinate for the choice in focus, whose distribution only the run knows.

        A continuous one takes a step of size `reach`, by normal noise. A discrete one is drawn from
        outside its old cell, by uniform noise.
        """
        focus = self.constraints.focus
        value = dist.from_number(self.old.values[focus])
        if dist.discrete:
            return normal_outside(*cell_of(dist, value), noise)
        if math.isnan(self.old.coordinates[focus]):
            self.old.coordinates[focus] = self.coordinate(address, dist, value)
        return pcn_step(self.old.coordinates[focus], self.constraints.reach, noise)

    @outlined
    def mark(self, address: int) -> None:
        """Note how the run stands at a choice held by coordinate, if a move has asked for that."""
        slot, marked = self.constraints.marks.get(address, -1), self.constraints.marked
        if slot >= 0:
            marked[2 * slot], marked[2 * slot + 1] = self.new.logw, self.log_held

    def cancel(self, dist: Distribution, value: float) -> None:
        """Make the latest choice improper."""
        if not self.weighing:
            fail("an unbounded `Flat` has no prior to draw from", "give it bounds, or use `infer`.")
        noted = type(self).choose is Run.choose  # which has just found the density
        log_density = self.new.log_priors[-1] if noted else dist.log_density(value)
        self.weigh(-log_density, "an unbounded `Flat`")
        self.new.log_reference -= log_density
        self.new.improper = (self.new.improper + self.site) & MASK

    # --- Weights -------------------------------------------------------------------------------

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        """Weigh the run by the density of an observation."""
        logw = dist.log_likelihood(value)
        if not logw < math.inf and (self.weighing or logw == logw):  # the prior needs no data
            refuse_observation(dist, value, logw)
        if isinstance(value, np.ndarray):
            self.work += value.size >> 3
        if logw == -math.inf and not isinstance(dist, Uniform):  # whose zeros are exact
            self.zeros[0] += 1
        if type(dist) is Normal and isinstance(value, np.ndarray) and self.constraints.noting:
            note_residuals(dist, value, self.constraints.noted)
        self.weigh(logw, "`observe`")

    def weigh(self, logw: float, what: str) -> None:
        """Add to the log weight, and stop the run if the weight is zero."""
        if self.delayed:
            fail(
                f"{what} was called inside delayed code (a `mem`, `lazy`, stream or process)",
                "delayed code runs only when it is asked for, so it may not weigh the run. "
                "Return the value, and weigh it in the caller.",
            )
        self.new.passed += 1
        self.new.weighed = len(self.new.addresses)
        self.work += 1
        if logw > -math.inf:
            self.new.logw += logw
        elif self.weighing:
            self.zeros[0] += what != "`observe`"
            self.reject()

    def weigh_elements(self, logws: Any, total: float) -> None:
        """Add the total of an array of log weights. Some runs tell its elements apart."""
        self.weigh(total, "`factor`")

    def reject(self) -> None:
        """Give the run weight zero, and end it."""
        self.new.logw = -math.inf
        raise Rejected

    def refuse(self) -> None:
        """End a path that a sweep cannot follow."""
        self.sweep.refused = True
        self.reject()


RUN: ContextVar[Any] = ContextVar("run", default=None)


def current_run() -> Run:
    """The run in progress."""
    run: Run | None = RUN.get()
    if run is None:
        fail(
            "this works only inside a model, while it is being run",
            "move it into a function, and pass that function to `infer` or `prior`.",
        )
    return run


@outlined
def note_residuals(dist: Normal, value: Any, noted: list[float]) -> None:
    means, sds = dist.spread_parameters(value.shape)
    for i, x in enumerate(value.ravel()):
        noted.append(float(x) - pick(means, i))
        noted.append(float(pick(sds, i)))


def kind_of(dist: Distribution, value: Any) -> int:
    """Whether a value is continuous, discrete or at an edge."""
    if dist.discrete:
        if isinstance(value, float) and value % 1 != 0:
            fail(
                f"{dist.describe()} is discrete, but gave {value}, which is no integer",
                "have it give an index, or use `Categorical(probs, values)`.",
            )
        return DISCRETE
    if not compiled() and isinstance(value, bool):
        fail(f"{dist.describe()} gave {value}", "set `discrete = True` in its class.")
    return CONTINUOUS if dist.resolves(value) else EDGE


@outlined
def is_near(log_prior: float, other: float, steepest: float) -> bool:
    """Whether a move may go between values with these log priors, in either direction.

    A bound keeps absurd values, on which it might overflow or never end, from reaching a model.
    It is looser where both are far out, so that a chain can still travel there.
    """
    return abs(log_prior - other) < steepest + min(abs(log_prior), abs(other)) / 2


def check_length(count: int) -> None:
    """Stop a run that would never end."""
    if count >= MOST_CHOICES or (not compiled() and count == LONG and has_overrun_here()):
        note_overrun()
        fail(
            f"the run has made {MOST_CHOICES:,} choices or stream items, which is the limit",
            "an infinite stream or loop needs a `break`, or a slice with an end.",
            Arithmetic.SIZE,
        )


def has_overrun_here() -> bool:
    """Whether compiled code met a limit at the user's present line, in this very step."""
    frame = user_frame()
    return frame is not None and OVERRUN.get() == (frame.f_code.co_filename, frame.f_lineno)


def as_shape(size: Any) -> Any:
    """The `size` of a `sample` as a tuple."""
    shape = size if isinstance(size, tuple) else (size,)
    for length in shape:
        if not (isinstance(length, (int, np.integer)) and length >= 0):
            fail(f"`size` must be a whole number, or a tuple of them, not {brief(size)}")
    return shape
