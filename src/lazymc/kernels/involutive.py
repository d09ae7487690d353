"""Involutive MCMC: an auxiliary program, and a map that is its own inverse."""

import math
from collections.abc import Callable
from dataclasses import field
from typing import Any, NoReturn

import numpy as np

from lazymc.compiler.hashing import NUMBER, mix
from lazymc.compiler.primitives import text_code
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.errors import brief, fail
from lazymc.kernels.base import Kernel, require
from lazymc.kernels.jacobian import log_jacobian
from lazymc.kernels.proposal import (
    Choices,
    Draft,
    Labelled,
    blame,
    draft,
    impose,
    log_share,
    name_of,
    takes,
)
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.language.trace import CONTINUOUS, DISCRETE, EDGE, Trace

# A round trip may miss by this share of the value, plus this share of the largest value written.
OWN_SHARE, LARGEST_SHARE = 1e-6, 1e-12
FORM = 'return two dicts, as in `return {"x": x + u}, {"u": -u}`.'
ONE_WAY = (
    "of the choices that both states have, the move back does not write the same ones, or one of "
    "them has another place among those of its name"
)


class Deterministic(Run):
    """A run of a transform."""

    def choose(self, part: int, dist: Distribution) -> Any:
        fail("a transform may not `sample`", "sample in the auxiliary function, and read it here.")

    def weigh(self, logw: float, what: str) -> None:
        fail(f"{what} was called in a transform", "a transform only works out new values.")


@dataclass
class Point:
    """A state with its auxiliary choices, and the values that the transform gives for each."""

    state: Labelled
    drawn: Labelled
    state_writes: Labelled
    drawn_writes: Labelled


@dataclass(repr=False)
class Involution(Kernel):
    """Draw `auxiliary(current)`, and move by `transform(current, drawn)`, which undoes itself.

    The transform returns two dicts of values by name: those of the model's choices that change,
    and those that the auxiliary function would have to draw for the move back (Green 1995;
    Cusumano-Towner, Lew and Mansinghka 2020). A move that the transform does not undo is rejected,
    or with `check` is an error.
    """

    auxiliary: Callable[[Choices], Any]
    transform: Callable[[Choices, Choices], Any]
    check: bool = False
    wanted: Trace = field(default_factory=Trace, kw_only=True)  # room for `impose` to work in

    def __post_init__(self) -> None:
        one = "a function of one argument, the current choices"
        two = "a function of two arguments, the current choices and the auxiliary ones"
        require(takes(self.auxiliary, 1), "Involution", "auxiliary", self.auxiliary, one)
        require(takes(self.transform, 2), "Involution", "transform", self.transform, two)
        require(isinstance(self.check, bool), "Involution", "check", self.check, "True or False")

    def __repr__(self) -> str:
        return f"Involution({name_of(self.auxiliary)}, {name_of(self.transform)})"

    def step(self, walker: Walker) -> bool:
        there, run = Draft(key=walker.rng.key()), Deterministic()
        if not draft(self.auxiliary, walker.current, there):
            return False
        start = self.point(walker.current, there.drawn, run)
        if not impose(walker, start.state, start.state_writes, self.wanted):
            return False
        back = Draft(key=walker.rng.key())
        for source in (there.drawn, start.drawn_writes):
            for label, value in zip(source.labels, source.trace.values):
                back.given[label] = value
        self.check_used(start.state_writes, Labelled(walker.proposed), "the model")
        if not draft(self.auxiliary, walker.proposed, back):
            return False
        self.check_used(start.drawn_writes, back.drawn, "the auxiliary function")
        self.check_given(back)
        end = self.point(walker.proposed, back.drawn, run)
        if not self.comes_back(start, end):
            return False
        forward = log_share(
            start.state, end.state, start.state_writes, end.state_writes, walker.beta
        )
        backward = log_share(
            end.state, start.state, end.state_writes, start.state_writes, walker.beta
        )
        if min(forward, backward) == -math.inf:
            if self.check and EDGE not in walker.current.kinds + walker.proposed.kinds:
                self.refuse_round_trip(ONE_WAY)
            return False
        log_ratio = forward - backward + sum(back.new.log_priors) - sum(there.new.log_priors)
        return walker.decide(log_ratio + self.log_jacobian(start, end, run))

    # --- The transform ---------------------------------------------------------------------------

    def point(self, state: Trace, drawn: Labelled, run: Deterministic) -> Point:
        state_writes, drawn_writes = self.writes(state, drawn.trace, run)
        if any(map(math.isnan, state_writes.trace.values + drawn_writes.trace.values)):
            self.refuse("the transform gave NaN", "have the auxiliary function avoid that case.")
        return Point(Labelled(state), drawn, state_writes, drawn_writes)

    def writes(self, state: Trace, drawn: Trace, run: Deterministic) -> tuple[Labelled, Labelled]:
        result = Model(self.transform, (Choices(state), Choices(drawn))).value(run)
        if not (isinstance(result, tuple) and len(result) == 2):
            self.refuse(f"the transform returned {brief(result)}", FORM)
        return self.labelled(result[0]), self.labelled(result[1])

    def labelled(self, values: Any) -> Labelled:
        """One of the transform's dicts, as choices that have density 1."""
        if not isinstance(values, dict):
            self.refuse(f"the transform returned {brief(values)} in place of a dict", FORM)
        written = Labelled(Trace())
        for key, value in values.items():
            if isinstance(key, str):
                self.write(written, key, 0, value)
            elif isinstance(key, tuple) and len(key) == 2 and is_index(key[0], key[1]):
                self.write(written, key[0], int(key[1]), value)
            else:
                self.refuse(
                    f"the transform returned the key {brief(key)}",
                    'use a name, or a name and a place from 0, as in `("mean", 2)`.',
                )
        return written

    def write(self, written: Labelled, name: str, first: int, value: Any) -> None:
        """Give values to the choices with a name, from some place among them on."""
        if not isinstance(value, (*NUMBER, list, tuple, np.ndarray)):
            self.refuse(
                f"the transform gave {brief(value)} for {name!r}",
                "give a number, or a list or an array of them. A `Categorical` takes its index.",
            )
        label = text_code(name)
        for _ in range(first):
            label = mix(label, 1)
        for number in np.ravel(np.asarray(value, dtype=float)):
            label = mix(label, 1)
            if label in written.positions:
                self.refuse(f"the transform gave two values for one {name!r}", "give it one.")
            written.add(label)
            written.trace.add(label, float(number), 0.0, 0.0, CONTINUOUS)
            written.trace.names.append(name)

    def log_jacobian(self, start: Point, end: Point, run: Deterministic) -> float:
        """Of the continuous values that the move writes, by those that the move back writes."""
        sources, targets = continuous(start, end.state_writes), continuous(end, start.state_writes)
        inputs, outputs = values_at(start, sources), values_at(end, targets)
        if len(inputs) != len(outputs):
            self.refuse(
                f"the transform turns {len(inputs)} continuous values into {len(outputs)}, "
                "counting the auxiliary ones, so it has no Jacobian",
                "draw one continuous auxiliary value for each that the move adds, and return one "
                "for each that it removes.",
            )
        state = Trace(values=start.state.trace.values[:], names=start.state.trace.names)
        drawn = Trace(values=start.drawn.trace.values[:], names=start.drawn.trace.names)

        def image(numbers: Any) -> Any:
            for i, number in zip(sources[0], numbers):
                state.values[i] = float(number)
            for i, number in zip(sources[1], numbers[len(sources[0]) :]):
                drawn.values[i] = float(number)
            new, back = self.writes(state, drawn, run)
            found = [value_of(new, end.state.labels[i], math.nan) for i in targets[0]]
            for i in targets[1]:
                j = start.drawn.positions.get(end.drawn.labels[i], -1)
                shared = drawn.values[j] if j >= 0 else math.nan
                found.append(value_of(back, end.drawn.labels[i], shared))
            return np.array(found)

        return log_jacobian(image, inputs, outputs)

    # --- Mistakes --------------------------------------------------------------------------------

    def check_used(self, written: Labelled, made: Labelled, maker: str) -> None:
        """Every value must have become that of a choice."""
        for label, name, value in zip(written.labels, written.trace.names, written.trace.values):
            i = made.named(label)
            if i < 0:
                self.refuse(
                    f"the transform gave a value for {spelling(written, label)}, but after the "
                    f"move {maker} has {made.trace.names.count(name)} choices named {name!r}",
                    "return values only for the choices that it then makes.",
                )
            if made.trace.kinds[i] == DISCRETE and made.trace.values[i] != value:
                self.refuse(
                    f"the choice {name!r} is discrete, but the transform gave it {value}",
                    "give it a whole number.",
                )

    def check_given(self, back: Draft) -> None:
        for label in back.drawn.labels:
            if label not in back.given:
                self.refuse(
                    f"the move back draws {spelling(back.drawn, label)}, but the transform gave "
                    "no value for it",
                    "return, in the second dict, the value that would undo the move.",
                )

    def comes_back(self, start: Point, end: Point) -> bool:
        """Whether the transform takes `end` to `start`, but for rounding."""
        largest = 0.0
        for value in start.state_writes.trace.values + end.state_writes.trace.values:
            largest = max(largest, abs(value))
        for before, written in ((start.state, end.state_writes), (start.drawn, end.drawn_writes)):
            for label, value in zip(written.labels, written.trace.values):
                if not self.is_restored(before, written, label, value, largest):
                    return False
        for label in start.drawn.labels:
            if label not in end.drawn_writes.positions:
                value = value_of(end.drawn, label, math.nan)
                if not self.is_restored(start.drawn, start.drawn, label, value, largest):
                    return False
        return True

    def is_restored(
        self, before: Labelled, source: Labelled, label: int, value: float, largest: float
    ) -> bool:
        old, i = value_of(before, label, math.nan), before.positions.get(label, -1)
        exact = i < 0 or before.trace.kinds[i] == DISCRETE
        if abs(value - old) <= (0.0 if exact else OWN_SHARE * abs(old) + LARGEST_SHARE * largest):
            return True
        if self.check:
            self.refuse_round_trip(
                f"{spelling(source, label)} was {shown(old)}, and comes back {shown(value)}"
            )
        return False

    def refuse_round_trip(self, fault: str) -> NoReturn:
        self.refuse(
            f"the transform is not its own inverse: {fault}",
            "applied to its own result, it must give back every choice that it changed or removed, "
            "and the auxiliary ones.",
        )

    def refuse(self, message: str, fix: str) -> NoReturn:
        blame(self.transform, message, fix)


Places = tuple[list[int], list[int]]  # positions in a state, and among its auxiliary choices


def continuous(point: Point, written: Labelled) -> Places:
    """The continuous choices that a move to some point writes, and all its auxiliary ones."""
    own = [point.state.positions[label] for label in written.labels]
    return (
        [i for i in own if point.state.trace.kinds[i] != DISCRETE],
        [i for i, kind in enumerate(point.drawn.trace.kinds) if kind != DISCRETE],
    )


def values_at(point: Point, places: Places) -> Any:
    own = [point.state.trace.values[i] for i in places[0]]
    return np.array(own + [point.drawn.trace.values[i] for i in places[1]], dtype=float)


def value_of(choices: Labelled, label: int, default: float) -> float:
    i = choices.positions.get(label, -1)
    return choices.trace.values[i] if i >= 0 else default


def is_index(name: Any, index: Any) -> bool:
    return (
        isinstance(name, str) and isinstance(index, NUMBER) and bool(index >= 0 and index % 1 == 0)
    )


def spelling(choices: Labelled, label: int) -> str:
    """A choice as a key of the transform's dicts."""
    name = choices.trace.names[choices.positions[label]]
    index, own = 0, mix(text_code(name), 1)
    while own != label:
        index, own = index + 1, mix(own, 1)
    if not name:
        return "a choice with no name"
    return repr((name, index) if index or choices.trace.names.count(name) > 1 else name)


def shown(value: float) -> str:
    return "absent" if math.isnan(value) else f"{value:.9g}"
