"""Records a model's queries on a tape, with its continuous choices as the inputs."""

from array import array
from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np

from lazymc.autodiff import recording, storage, substitutes  # noqa: F401
from lazymc.autodiff.tape import HALF, QUARTER, node_of, strike_out
from lazymc.compiler.hashing import mix, stable_hash
from lazymc.compiler.interception import direct, intercept
from lazymc.compiler.primitives import SEALED, attempt, run_once
from lazymc.compiler.runtime.stepper import Stepper
from lazymc.compiler.runtime.unit import Native
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.enumeration.queries import SERVER, Solved
from lazymc.enumeration.stored import write
from lazymc.language.columns import floats, integers
from lazymc.language.model import Model
from lazymc.language.rng import normal_at
from lazymc.language.run import Run
from lazymc.transforms.tabulation.lowering import Tape

TRIES = 32  # for a run of positive weight
# The first tries are this near to the middle of the prior, where most runs take the same branches.
CENTRAL_TRIES, CENTRAL_SPREAD = 4, 0.3


@dataclass
class Recording:
    """The answers to the queries that the model itself asks, and the tape that leads to them."""

    plain: "array[float]" = floats()  # the answers of a run with no tape, written end to end
    nodes: "array[int]" = integers()  # for each number that the run with a tape wrote
    choices: "array[int]" = integers()  # before each query; -1 if it cannot be tabulated
    marks: "array[int]" = integers()  # of each query
    links: "array[int]" = integers()
    values: "array[float]" = floats()
    coefficients: "array[float]" = floats()

    def tape(self) -> Tape:
        head, pair, details = np.array(self.links).reshape(-1, 3).T
        operands = np.column_stack([pair & HALF, pair >> 32, head >> 32]).tolist()
        numbers = self.values.tolist(), self.coefficients.tolist()
        return Tape((head & QUARTER).tolist(), operands, details.tolist(), *numbers)


@dataclass
class Trial(Run):
    """A run from the prior; or, if values are `given`, one with tokens in their place."""

    spread: float = 1.0
    given: list[float] = field(default_factory=list)
    discrete: bool = False  # whether it has made such a choice

    def choose(self, part: int, dist: Distribution) -> Any:
        index, self.discrete = len(self.new.values), self.discrete or dist.discrete
        if len(self.given) == 0:
            value = dist.from_normal(self.spread * normal_at(self.key, self.address_of(part, dist)))
        elif dist.discrete:
            value = dist.from_number(self.given[index])
        else:
            value = recording.new_input(index, self.given[index])
        self.new.values.append(float(value))
        return value

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        """The densities of the data have guards that no query needs."""


@dataclass(eq=False)
class Recorder:
    """Writes down the answers that a run gets, until it makes a discrete choice."""

    run: Trial
    busy: bool = False
    numbers: list[float] = field(default_factory=list)
    choices: list[int] = field(default_factory=list)
    marks: list[int] = field(default_factory=list)
    extent: int = 0  # of the tape, after the last of them
    closed: bool = False

    def answer(self, model: Model, whole: bool, solve: Callable[[], Solved]) -> Any:
        before = len(self.run.new.values)
        answer, paths = solve()
        self.closed = self.closed or self.run.discrete or len(self.run.new.values) != before
        if not self.closed:
            write(answer, paths, self.numbers)
            self.choices.append(before if whole else -1)
            self.marks.append(mark_of(model.args))
            self.extent = storage.counters()[storage.NODES]
        return answer


SEALED[Recorder] = ""


def mark_of(args: Any) -> int:
    """A hash of the plainest discrete arguments of a query, which is the same at both speeds."""
    mark = 0
    for arg in args:
        if isinstance(arg, (str, int, np.integer, np.bool_)):
            mark = mix(mark, stable_hash(arg))
    return mark


def play(model: Model, recorder: Recorder) -> bool:
    SERVER.set(recorder)
    return attempt(model.value, recorder.run)


@run_once
def record(model: Model, made: Recording) -> None:
    """Only ever compiled."""
    intercept(recording.hook)
    for key in range(TRIES):
        recording.begin(False)
        plain = Recorder(Trial(key=key, spread=CENTRAL_SPREAD if key < CENTRAL_TRIES else 1.0))
        if play(model, plain):
            recording.begin(True)
            taped = Recorder(Trial(given=plain.run.new.values))
            if play(model, taped) and (taped.choices, taped.marks) == (plain.choices, plain.marks):
                export(plain, taped, made)
            return


@direct
def export(plain: Recorder, taped: Recorder, made: Recording) -> None:
    made.plain.extend(plain.numbers)
    made.choices.extend(taped.choices)
    made.marks.extend(taped.marks)
    for node in range(taped.extent, storage.counters()[storage.NODES]):
        strike_out(node)  # what follows the last query
    for number in taped.numbers:
        made.nodes.append(node_of(number))
    for node in range(storage.counters()[storage.NODES]):
        made.values.append(storage.node_values()[node])
        for word in range(3 * node, 3 * node + 3):
            made.links.append(storage.links()[word])
    for i in range(storage.counters()[storage.COEFFICIENTS]):
        made.coefficients.append(storage.coefficients()[i])


@dataclass
class Job:
    record: Any
    made: Recording


def carry_out(job: Job) -> None:
    job.record(job.made)


def recorded(model: Model) -> Recording:
    """It is empty if the model can have no tape. Raises `CompileError`."""
    job = Job(Native(record, model, Recording()), Recording())
    stepper = Stepper(carry_out, job)
    while stepper.try_batch(job, 1)[1] is None and stepper.outdated:
        pass  # a call into CPython has shown the type of its result
    stepper.release()
    return job.made
