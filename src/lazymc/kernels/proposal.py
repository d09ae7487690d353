"""Metropolis-Hastings with a proposal that is written as a probabilistic program."""

import inspect
import math
from collections.abc import Callable
from dataclasses import field
from typing import Any, NoReturn

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.compiler.primitives import attempt, text_code
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.errors import ModelError, fail, quote
from lazymc.kernels.base import Kernel, require
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import normal_at
from lazymc.language.run import Run, kind_of
from lazymc.language.trace import DISCRETE, EDGE, Trace


@dataclass
class Choices:
    """The choices of a state by name, as a proposal sees them. Every value is a float."""

    trace: Trace

    def __contains__(self, name: str) -> bool:
        return name in self.trace.names

    def __getitem__(self, name: str) -> float:
        """The value of the one choice that has a name."""
        names = self.trace.names
        if names.count(name) != 1:
            fail(
                f"the state has {names.count(name)} choices named {name!r}; its names are "
                f"{', '.join(map(repr, dict.fromkeys(filter(None, names))))}",
                "test `name in current` first, or get an array of them with `current.all(name)`.",
            )
        return self.trace.values[names.index(name)]

    def all(self, name: str) -> Any:
        """An array of the values of the choices that have a name, in the order of reading."""
        return np.array([x for x, own in zip(self.trace.values, self.trace.names) if own == name])


class Labelled:
    """A trace whose choices are known by label: their name, and how many before them had it."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.labels: list[int] = []
        self.positions: dict[int, int] = {}
        self.latest: dict[str, int] = {}
        for name in trace.names:
            self.add(self.next_label(name))

    def next_label(self, name: str) -> int:
        self.latest[name] = mix(self.latest.get(name, text_code(name)), 1)
        return self.latest[name]

    def add(self, label: int) -> None:
        self.positions[label] = len(self.labels)
        self.labels.append(label)

    def named(self, label: int) -> int:
        """The position of the choice with a label, or -1 if there is none that has a name."""
        i = self.positions.get(label, -1)
        return i if i >= 0 and self.trace.names[i] != "" else -1


@dataclass
class Draft(Run):
    """A run of a proposal. The choices that `given` has are taken from it, and the rest drawn."""

    given: dict[int, float] = field(default_factory=dict)  # by label
    drawn: Labelled = field(init=False)

    def __post_init__(self) -> None:
        self.drawn = Labelled(self.new)

    def choose(self, part: int, dist: Distribution) -> Any:
        label = self.drawn.next_label(self.name)
        if label in self.given:
            value = dist.from_number(self.given[label])
        else:
            value = dist.from_normal(normal_at(self.key, label))
        log_density = dist.log_density(value)
        if not log_density > -math.inf or kind_of(dist, value) == EDGE:
            self.reject()
        self.note(label, value, 0.0, log_density, kind_of(dist, value))
        self.drawn.add(label)
        return value

    def weigh(self, logw: float, what: str) -> None:
        fail(f"{what} was called in a proposal", "a proposal may only `sample`.")


@dataclass(repr=False)
class Proposal(Kernel):
    """Change the choices that `function(current)` samples by name, and keep the other values.

    The function is run a second time, from the proposed state, to find the density of the move
    back (as in Gen's `mh`: Cusumano-Towner et al. 2019). Choices that appear take the function's
    value if it names them, and otherwise come from their priors. Whatever else it samples is
    auxiliary, and the move back shares it.
    """

    function: Callable[[Choices], Any]
    wanted: Trace = field(default_factory=Trace, kw_only=True)  # room for `impose` to work in

    def __post_init__(self) -> None:
        wanted = "a function of one argument, the current choices"
        require(takes(self.function, 1), "Proposal", "function", self.function, wanted)

    def __repr__(self) -> str:
        return f"Proposal({name_of(self.function)})"

    def step(self, walker: Walker) -> bool:
        old, there = Labelled(walker.current), Draft(key=walker.rng.key())
        if not (
            draft(self.function, old.trace, there) and impose(walker, old, there.drawn, self.wanted)
        ):
            return False
        new, back = Labelled(walker.proposed), Draft(key=walker.rng.key())
        self.check_kinds(there.drawn, new)
        for label, value in zip(there.drawn.labels, there.new.values):
            if new.named(label) < 0:
                back.given[label] = value
        for label, value in zip(old.labels, old.trace.values):
            if old.named(label) >= 0:
                back.given[label] = value
        if not draft(self.function, new.trace, back):
            return False
        self.check_kinds(back.drawn, old)
        log_forward = log_share(old, new, there.drawn, back.drawn, walker.beta)
        log_backward = log_share(new, old, back.drawn, there.drawn, walker.beta)
        return walker.decide(log_forward - log_backward if log_backward > -math.inf else -math.inf)

    def check_kinds(self, drawn: Labelled, state: Labelled) -> None:
        """A mass and a density have no ratio."""
        for label, kind in zip(drawn.labels, drawn.trace.kinds):
            i = state.named(label)
            if i >= 0 and (state.trace.kinds[i] == DISCRETE) != (kind == DISCRETE):
                self.refuse_kind(state.trace.names[i], kind)

    def refuse_kind(self, name: str, kind: int) -> NoReturn:
        own, other = ("continuous", "discrete") if kind == DISCRETE else ("discrete", "continuous")
        message = f"the model's choice {name!r} is {own}, but this proposes a {other} value for it"
        blame(self.function, message, f"draw it from a {own} distribution.")


def takes(function: Any, arguments: int) -> bool:
    """Whether something can be called with so many arguments."""
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except TypeError:
        return False
    return True


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", function))


def blame(function: Any, message: str, fix: str) -> NoReturn:
    """Raise a `ModelError` at the first line of a user's function."""
    if code := getattr(function, "__code__", None):
        message = quote(code.co_filename, code.co_firstlineno, message)
    raise ModelError(f"{message}\nFix: {fix}")


def draft(function: Callable[[Choices], Any], state: Trace, run: Draft) -> bool:
    """Run a proposal from a state, and say whether its choices were possible."""
    return attempt(Model(function, (Choices(state),)).value, run)


def impose(walker: Walker, old: Labelled, drawn: Labelled, wanted: Trace) -> bool:
    """Propose the run that has the drawn values, and say whether it is possible.

    The address of a choice that appears is known only once a run has reached it, so the model is
    run again after each, with the same fresh draws for the rest.
    """
    current, run, key = walker.current, walker.run, walker.rng.key()
    wanted.clear()
    for i, label in enumerate(old.labels):
        j = drawn.named(label)
        set_choice(wanted, current, i, current.values[i] if j < 0 else drawn.trace.values[j])
    while True:
        walker.constrain(wanted)
        walker.hold_values()
        run.key = key
        positive = walker.propose() > -math.inf
        new, missed = Labelled(walker.proposed), -1
        for i, label in enumerate(new.labels):
            if drawn.named(label) >= 0 and new.trace.addresses[i] not in wanted.addresses:
                missed = i
                break
        if missed < 0:
            return positive
        set_choice(wanted, new.trace, missed, drawn.trace.values[drawn.named(new.labels[missed])])


def set_choice(wanted: Trace, source: Trace, i: int, value: float) -> None:
    """Add one of a trace's choices to those to be held, with some value."""
    wanted.addresses.append(source.addresses[i])
    wanted.values.append(value)
    wanted.coordinates.append(source.coordinates[i])
    wanted.log_priors.append(source.log_priors[i])
    wanted.kinds.append(source.kinds[i])
    wanted.names.append(source.names[i])


def log_share(
    start: Labelled, end: Labelled, there: Labelled, back: Labelled, beta: float
) -> float:
    """The log density of `end` over that of proposing it from `start`; -inf if it is not allowed.

    What cancels against the other direction is left out: draws from the prior, and draws of the
    function that have no effect.
    """
    trace, total = end.trace, beta * end.trace.logw
    before = {address: i for i, address in enumerate(start.trace.addresses)}
    for i, label in enumerate(end.labels):
        j, k = there.named(label), before.get(trace.addresses[i], -1)
        if j >= 0:
            if trace.kinds[i] == EDGE:
                return -math.inf
            if k >= 0 and (start.labels[k] != label or back.named(label) < 0):
                return -math.inf  # the move back could not restore its value
            total += trace.log_priors[i] - there.trace.log_priors[j]
        elif k >= 0 and trace.kinds[i] != EDGE:
            if there.named(start.labels[k]) >= 0:
                return -math.inf  # it was given the value meant for another
            total += trace.log_priors[i]
    for j, label in enumerate(there.labels):
        if label in back.positions and start.named(label) < 0 and end.named(label) < 0:
            if there.trace.kinds[j] != back.trace.kinds[back.positions[label]]:
                return -math.inf
            total -= there.trace.log_priors[j]
    return total
