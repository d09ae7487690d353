"""A model whose queries take their answers from a circuit.

For as long as the circuit's guards hold, a run takes the branches that the recorded one took, and
so asks the same queries in the same order. Once one fails, the rest are solved as they are written.
"""

import math
from collections.abc import Callable, Hashable
from contextvars import copy_context
from dataclasses import field, replace
from typing import Any

import numpy as np

from lazymc.compiler.collector import collector_paused
from lazymc.compiler.ir import CompileError
from lazymc.compiler.primitives import SEALED, compiled, fields_of, survives
from lazymc.deferred import dataclass
from lazymc.enumeration.enumerated import Enumerated
from lazymc.enumeration.queries import SERVER, Solved
from lazymc.enumeration.solver import SOLVER, Solver
from lazymc.enumeration.stored import Stored, positions_in, records
from lazymc.language.model import Model
from lazymc.language.run import Rejected, Run
from lazymc.transforms.pilot import Pilot
from lazymc.transforms.tabulation.circuit import Circuit
from lazymc.transforms.tabulation.lowering import Unsupported
from lazymc.transforms.tabulation.recording import Recording, mark_of, recorded
from lazymc.transforms.tabulation.scheduling import scheduled

LEAST_WORK = 2_000  # of a run's queries. With less, the time saved would not pay for compiling.
NOTE = "Tabulated: {:,} queries, as formulas of the continuous choices, with {:,} terms in all."


@dataclass(frozen=True)
class Entry:
    """The answer to one query, but for the numbers that the circuit gives."""

    choices: int  # that the run has made before it
    mark: int  # of its arguments, in case a cache of the user's has changed the order
    steps: int  # of the circuit, that it needs
    slots: list[int]  # of its log evidence and log probabilities; none if it is not tabulated
    positions: dict[int, int]
    numbers: list[float]  # as they were written in the recorded run
    starts: list[int]


@dataclass(frozen=True)
class Tabulated(Model):
    circuit: Circuit = field(kw_only=True)
    entries: list[Entry] = field(kw_only=True)

    def value(self, run: Run) -> Any:
        outer = SERVER.get()
        SERVER.set(Server(run, self.circuit, self.entries, np.empty(self.circuit.size)))
        try:
            return Model.value(self, run)
        finally:
            SERVER.set(outer if not compiled() else None)

    def note(self) -> str:
        terms = sum(step.operands.size for step in self.circuit.steps)
        return NOTE.format(sum(len(entry.slots) > 0 for entry in self.entries), terms)


@dataclass(eq=False)
class Server:
    """Answers the queries of one run."""

    run: Any
    circuit: Circuit
    entries: list[Entry]
    slots: Any
    busy: bool = False
    asked: int = 0  # queries, or all of them once a guard has failed
    inputs: int = 0  # those in the slots so far
    steps: int = 0

    def answer(self, model: Model, whole: bool, solve: Callable[[], Solved]) -> Any:
        self.asked += 1
        if self.asked <= len(self.entries) and (entry := self.entries[self.asked - 1]).slots:
            if mark_of(model.args) == entry.mark and self.advance(entry):
                log_probs = [float(self.slots[slot]) for slot in entry.slots]
                log_evidence = log_probs.pop(0)
                if math.isfinite(sum(log_probs, log_evidence)):
                    values = Stored(model, self.run, entry.numbers, entry.starts)
                    depth = int(entry.numbers[2])
                    return Enumerated.of(values, entry.positions, log_probs, log_evidence, depth)
            self.asked = len(self.entries)
        return solve()[0]

    def advance(self, entry: Entry) -> bool:
        """Run the circuit as far as an answer needs, and say whether it holds."""
        values = self.run.new.values
        if len(values) != entry.choices:
            return False
        for i in range(self.inputs, entry.choices):
            self.slots[i] = values[i]
        first, self.steps, self.inputs = self.steps, entry.steps, entry.choices
        if compiled():
            return self.circuit.run(self.slots, first, entry.steps)
        with np.errstate(all="ignore"):
            return self.circuit.run(self.slots, first, entry.steps)


SEALED[Server] = ""


def tabulated(model: Model) -> Tabulated | None:
    """The model with its queries tabulated, if they are dear and can have a tape."""
    plain = all(
        getattr(type(model), x) is getattr(Model, x) for x in ("value", "weigh", "__call__")
    )
    if not (plain and copy_context().run(has_dear_queries, model)):
        return None
    try:
        made = recorded(model)
        if max(made.choices, default=0) <= 0:
            return None
        with collector_paused():
            circuit, entries = tables_from(made)
    except (CompileError, Unsupported):
        return None
    return Tabulated(*fields_of(model)[:4], circuit=circuit, entries=entries)


class Meter(Solver):
    """Ends a run once its queries have taken some work since its first continuous choice."""

    def __init__(self, pilot: Pilot) -> None:
        super().__init__()
        self.pilot, self.start = pilot, 0

    def key_of(self, run: Run, parts: tuple[Any, ...]) -> Hashable:
        self.work += 1
        self.start = self.start if self.pilot.new.values else self.work
        if self.work - self.start > LEAST_WORK:
            raise Rejected
        return super().key_of(run, parts)


@np.errstate(all="ignore")
def has_dear_queries(model: Model) -> bool:
    pilot = Pilot(until=lambda run: run.discrete)
    SOLVER.set(meter := Meter(pilot))
    survives(model.value, pilot)
    return len(pilot.new.values) > 0 and meter.work - meter.start > LEAST_WORK


def tables_from(made: Recording) -> tuple[Circuit, list[Entry]]:
    tape, known, asked = made.tape(), dict[Hashable, Entry](), list[Hashable]()
    written = split([tape.values[node] for node in made.nodes], made.nodes.tolist())
    plain = split(made.plain.tolist(), made.plain.tolist())
    for choices, mark, (numbers, nodes), (others, _) in zip(
        made.choices, made.marks, written, plain
    ):
        key: Hashable = (choices, mark, *numbers, *nodes)  # rows that ask the same share an entry
        asked.append(key)
        if key not in known:
            starts = records(numbers, 0)
            positions = positions_in(numbers, starts)
            fixed = positions == positions_in(others, records(others, 0))  # no value has a token
            ends = [nodes[1], *(nodes[at + 2] for at in starts)] if fixed and choices >= 0 else []
            known[key] = Entry(choices, mark, 0, ends, positions, numbers, starts)
    if not (outputs := [node for entry in known.values() for node in entry.slots]):
        raise Unsupported
    circuit, slots, steps = scheduled(tape, outputs, sorted(set(made.choices) - {-1}))
    for key, entry in known.items():
        own = [slots[node] for node in entry.slots]
        known[key] = replace(entry, steps=steps.get(entry.choices, 0), slots=own)
    return circuit, [known[key] for key in asked]


def split(numbers: list[float], beside: list[Any]) -> list[tuple[list[float], list[Any]]]:
    """Answers that were written end to end, each with its part of another list."""
    answers, start = [], 0
    while start < len(numbers):
        end = start + int(numbers[start])
        answers.append((numbers[start:end], beside[start:end]))
        start = end
    return answers
