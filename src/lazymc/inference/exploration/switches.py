"""Finds the switches of a model, and a run in each of their arms, by a few runs in CPython.

A *switch* is a choice between models: it decides which other choices exist, or is one of a few
discrete choices with a few values each. An *arm* is the set of runs in which it has one value.
Counts of parts, the nodes of a tree and the labels of many items are not switches.
"""

import math
import os
import sys
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from lazymc.compiler.primitives import survives
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.errors import is_ours, user_frame
from lazymc.inference.results.replay import Replay
from lazymc.inference.results.rows import Rows
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.language.trace import DISCRETE, Trace

MOST_VALUES = 32  # of a switch
FEW = 8  # runs of one statement; or values of a choice that leaves the other choices as they are
FEW_DISCRETE = 4  # choices in a run, of which each is then a switch
MOST_SWITCHES = 12
LONGEST_SURVEY = 2000  # new choices: that many show an arm well enough
DEEPEST = 60  # frames that tell one statement from another
READ, UNREAD = math.inf, -math.inf  # in place of a value: whether runs have the address at all

Statement = frozenset[tuple[CodeType, Any]]  # the user's calls that lead to a `sample`


@dataclass
class Arm:
    """The runs in which some switches have given values."""

    values: dict[int, float]  # by address
    title: str  # for the user
    start: Trace = field(default_factory=Trace)  # one run, or its beginning, of any weight
    prefix: int = 0  # the number of its first choices that decide the arm
    own: list[int] = field(default_factory=list)  # its addresses that another arm lacks

    @property
    def pins(self) -> dict[int, float]:
        """The values of its discrete switches. There are none if a continuous choice decides."""
        return {address: x for address, x in self.values.items() if math.isfinite(x)}

    def has(self, trace: Trace) -> bool:
        values = dict(zip(trace.addresses, trace.values))
        return all(
            values.get(address, UNREAD) == x or (x == READ and address in values)
            for address, x in self.values.items()
        )


class Survey(Run):
    """A run that has some values forced on it, keeps a trace's coordinates, and observes nothing.

    It notes where each choice was made. A condition or an exception may end it early.
    """

    def __init__(self, model: Model, base: Trace, forced: Mapping[int, float], key: int) -> None:
        held = list(base.coordinates)
        super().__init__(old=base, held=held, by_value=[False] * len(held), key=key)
        self.constraints.longest = len(held) + LONGEST_SURVEY if held else 50 * LONGEST_SURVEY
        self.forced, self.statement, self.line = forced, Statement(), ""
        self.statements: list[Statement] = []  # this and the next have an item for each choice
        self.lines: list[str] = []
        self.discrete: dict[int, Distribution] = {}  # by position
        self.complete = survives(model.value, self)

    def sample(self, address: int, dist: Distribution, size: Any, name: str | None) -> Any:
        self.statement = statement_at(sys._getframe())
        if frame := user_frame():
            self.line = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
        return super().sample(address, dist, size, name)

    def choose(self, part: int, dist: Distribution) -> Any:
        address = self.address_of(part, dist)
        if address in self.forced:
            value = dist.from_number(self.forced[address])
            if not (log_prior := dist.log_density(value)) > -math.inf:
                self.reject()
            self.note(address, value, self.coordinate(address, dist, value), log_prior, DISCRETE)
        else:
            value = super().choose(part, dist)
        if dist.discrete:
            self.discrete[len(self.statements)] = dist
        self.statements.append(self.statement)
        self.lines.append(self.line)
        return value

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        pass

    def repeats(self, position: int) -> bool:
        """Whether a choice's statement is reached again in a recursion."""
        own = self.statements[position]
        return any(own < other for other in set(self.statements))


def statement_at(frame: FrameType | None) -> Statement:
    calls = set()
    for _ in range(DEEPEST):
        if frame is None or frame.f_code is Survey.__init__.__code__:
            break
        if not is_ours(frame.f_code.co_filename):
            calls.add((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return in_source(frozenset(calls))


@lru_cache(maxsize=256)
def in_source(calls: frozenset[tuple[CodeType, int]]) -> Statement:
    """Calls by their place in the text, since CPython has two copies of the test of a `while`."""
    return Statement((code, [*code.co_positions()][offset // 2]) for code, offset in calls)


def arms_of(model: Model, state: Trace, others: Iterable[Trace], key: int) -> list[Arm]:
    """The arms of the switches that a state has, and of those within these arms.

    A continuous choice that acts as a switch is found only if one of some `others` runs shows it.
    """
    home = Survey(model, state, {}, key)
    pairs = (by_continuous_choice(model, home, other, key) for other in others)
    arms = list({(*arm.values.items(),): arm for pair in pairs for arm in pair}.values())
    waiting = deque([(home, dict[int, float](), "")])
    waiting += [(Survey(model, arm.start, {}, key), arm.values, "") for arm in arms]
    seen, switches = set[int](), 0
    while waiting and switches < MOST_SWITCHES:
        survey, outer, within = waiting.popleft()
        counts = Counter(survey.statements)
        for position, dist in survey.discrete.items():
            address = survey.new.addresses[position]
            if address in seen or counts[survey.statements[position]] > FEW:
                continue
            seen.add(address)
            if switches == MOST_SWITCHES or not (runs := runs_by_value(model, survey, position)):
                continue
            switches += 1
            shared = set.intersection(*(set(run.new.addresses) for run in runs.values()))
            for value, run in runs.items():
                title = f"{survey.lines[position]} gives {dist.from_number(value)}{within}"
                own = [each for each in run.new.addresses if each not in shared]
                arms.append(Arm({**outer, address: value}, title, run.new, position + 1, own))
                waiting.append((run, arms[-1].values, f" and {title}"))
    return arms


def runs_by_value(model: Model, survey: Survey, position: int) -> dict[float, Survey]:
    """A run for each value of a discrete choice, if it is a switch."""
    trace, dist = survey.new, survey.discrete[position]
    address, values = trace.addresses[position], support_of(dist, trace.values[position])
    if not 1 < len(values) <= MOST_VALUES or survey.repeats(position):
        return {}

    def run_with(value: float) -> Survey:
        return Survey(model, trace, {**survey.forced, address: value}, survey.key)

    runs = {value: run_with(value) for value in values[:3]}
    if is_count(list(runs.values()), values):
        return {}
    runs |= {value: run_with(value) for value in values[3:]}
    if any(len(run.statements) <= position for run in runs.values()):
        return {}
    own = survey.statements[position]
    if any(run.repeats(position) for run in runs.values()):
        return {}
    if len({run.statements.count(own) for run in runs.values() if run.complete}) > 1:
        return {}  # it decides whether a loop goes on
    known = set(trace.addresses)
    differ = any(
        set(run.new.addresses) - known or (run.complete and set(run.new.addresses) != known)
        for run in runs.values()
    )
    return runs if differ or (len(values) <= FEW and len(survey.discrete) <= FEW_DISCRETE) else {}


def support_of(dist: Distribution, value: float) -> list[float]:
    """The possible values that are near enough to one for all to be those of a switch."""
    values: list[float] = []

    def add(x: int) -> None:
        if dist.log_density(x) > -math.inf:
            values.append(float(x))

    for x in range(int(value) - MOST_VALUES, int(value) + MOST_VALUES + 1):
        survives(add, x)
    return values


def is_count(runs: Sequence[Survey], values: Sequence[float]) -> bool:
    """Whether runs with the three least of some values differ only in how many parts they have."""
    if len(runs) < 3:
        fewer, more = (Counter(run.statements) for run in runs)
        added = (more - fewer).items()
        return bool(added) and all(fewer[x] >= values[0] * count > 0 for x, count in added)
    first, second, third = (len(run.statements) for run in runs)
    alike = set(runs[1].statements) == set(runs[2].statements)
    alike |= not (runs[1].complete and runs[2].complete)
    return alike and second != third and (len(values) > FEW / 2 or second - first == third - second)


def by_continuous_choice(model: Model, home: Survey, other: Trace, key: int) -> list[Arm]:
    """The arms of two runs that reach other statements, though their discrete choices agree."""
    if parting_of(home.new, other) is None:
        return []
    away = Survey(model, other, {}, key)  # a transformed model may have left choices out
    if (parting := parting_of(home.new, away.new)) is None or not away.complete:
        return []
    for one, two in ((away, home), (home, away)):
        statements = set(one.statements) - set(two.statements)
        for i in range(parting, len(one.statements)):
            if one.statements[i] in statements and not is_part(one, i):
                sides = ((one, two, READ, "reached"), (two, one, UNREAD, "passed over"))
                return [
                    Arm(
                        {one.new.addresses[i]: value},
                        f"{one.lines[i]} is {word}",
                        run.new,
                        parting,
                        sorted(set(run.new.addresses) - set(rest.new.addresses)),
                    )
                    for run, rest, value, word in sides
                ]
    return []


def is_part(survey: Survey, position: int) -> bool:
    """Whether a choice is made in a recursion, whose depth is a count."""
    own = survey.statements[position]
    return any(other < own or own < other for other in set(survey.statements))


def parting_of(one: Trace, other: Trace) -> int | None:
    """The position at which two runs part, unless they never do or a discrete choice differs."""
    for i, (address, theirs) in enumerate(zip(one.addresses, other.addresses)):
        if address != theirs:
            return i
        if one.kinds[i] == DISCRETE and one.values[i] != other.values[i]:
            return None
    sizes = len(one.addresses), len(other.addresses)
    return min(sizes) if sizes[0] != sizes[1] else None


class Glance(Replay):
    """A replay that ends once it has met some addresses, or made its last choice."""

    def __init__(self, choices: Sequence[float], wanted: Collection[int]) -> None:
        super().__init__(choices)
        self.wanted = set(wanted)

    def choose(self, part: int, dist: Distribution) -> Any:
        value = super().choose(part, dist)
        self.wanted.discard(self.new.addresses[-1])
        if not self.wanted or len(self.new.values) == len(self.choices):
            self.reject()
        return value

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        pass


def visits(model: Model, rows: Rows, arms: Sequence[Arm], most: int) -> Iterator[list[bool]]:
    """For some evenly spaced draws of a chain, whether each is in each arm."""
    wanted, starts = {x for arm in arms for x in arm.values}, rows.starts("choice_counts")
    for state in rows.states[:: len(rows.states) // most + 1]:
        if (choices := rows.choices_of(state, starts)) is not None:
            glance = Glance(choices, wanted)
            survives(model.value, glance)
            yield [arm.has(glance.new) for arm in arms]
