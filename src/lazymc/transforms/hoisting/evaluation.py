"""Runs the static program of a split, and collects the values of its slots."""

import ast
import random
import warnings
from collections.abc import Iterator, Sized
from contextlib import suppress
from itertools import islice
from types import CodeType
from typing import Any

import numpy as np

from lazymc.compiler.library.rows import held
from lazymc.compiler.reflection import is_constant
from lazymc.compiler.runtime.keeping import size_of
from lazymc.compiler.tables import is_table
from lazymc.deadline import check_time
from lazymc.language.run import RUN
from lazymc.transforms.analysis import parsed
from lazymc.transforms.hoisting.columns import mappable, observable
from lazymc.transforms.hoisting.digests import SCALARS, NotData, Seal, digest
from lazymc.transforms.hoisting.names import names_in
from lazymc.transforms.hoisting.splitting import Slot, Split, nested

MOST_WORDS = 1 << 25  # about the numbers that are kept
SLOT_WORDS = 8  # roughly what CPython spends on a slot's value, apart from its numbers
MOST_TURNS = 1_000_000  # of a loop that the model may leave early, if its length is not known
# What static programs call.
FUNCTIONS = {"__truth": bool, "__mappable": mappable, "__observable": observable}

Record = dict[Slot, Any]


class Unfit(Exception):
    """The expressions in its arguments cannot be hoisted. With no arguments, none can."""


class Evaluation:
    """One run of a static program. It raises `Unfit` for an expression that does any of these:

    - raises, as one does that makes a choice, or that only a branch not taken would keep from it;
    - gives something other than plain data, or data that later code changes;
    - changes a variable, although it is speculative.
    """

    def __init__(self, split: Split) -> None:
        self.split, self.namespace = split, dict[str, Any]()  # of the function in progress
        self.words = 0
        self.records: list[Record] = [{}]  # of the loops and calls in progress
        self.examples: Record = {}
        self.kept: list[tuple[ast.AST, Any, int]] = []  # with each value's source and digest
        self.current: ast.AST | None = None
        self.seen: set[ast.AST] = set()  # the speculative expressions so far
        self.watched: list[Seal] = []  # what the current expression reads
        self.codes: dict[Split, CodeType] = {}
        before, outer = random_states(), RUN.set(None)
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                self.run(split, {})
        except Unfit:
            raise
        except Exception:
            check_time()
            raise Unfit(self.current) from None
        finally:
            RUN.reset(outer)
        if random_states() != before:
            raise Unfit
        self.require_intact()
        self.values = self.fields(self.records[0], split.top.slots)

    def run(self, split: Split, passed: dict[str, Any]) -> None:
        """Run the static program of one function."""
        if split not in self.codes:
            self.codes[split] = code_of(split.top.program)
        caller, known = (self.split, self.namespace), split.known
        hooks = {"__at": self.at, "__keep": self.keep, "__turns": self.turns, "__enter": self.enter}
        outer = {name: value for name, value in known.outer.items() if name not in known.dynamic}
        self.split, self.namespace = split, outer | passed | hooks | FUNCTIONS
        exec(self.codes[split], self.namespace)
        self.end_expression()
        self.split, self.namespace = caller

    def enter(self, number: int, passed: dict[str, Any]) -> None:
        """Make the record of a call of a helper."""
        slot, watched, self.watched = self.split.slots[number], self.watched, []
        assert slot.helper
        self.records.append({})
        self.run(slot.helper, passed)
        record = self.records.pop()
        self.records[-1][slot], self.watched, self.current = [record], watched, slot.source

    def at(self, number: int) -> None:
        self.end_expression()
        node, speculative = self.split.expressions[number]
        self.current = node
        if speculative and node not in self.seen:
            self.seen.add(node)
            values = (self.namespace.get(name) for name in names_in(node))
            self.watched = [Seal(x) for x in values if not (is_constant(x) or is_table(x))]

    def end_expression(self) -> None:
        if not all(seal.intact for seal in self.watched):
            raise Unfit(self.current)
        self.watched = []

    def keep(self, number: int, value: Any, changed: bool = False) -> Any:
        """Fill a slot. If the model is known to change the value in place, it must make its own."""
        slot = self.split.slots[number]
        if isinstance(value, (tuple, np.void)):
            (value,) = held([value])
        self.words += SLOT_WORDS + size_of(value)
        if self.words > MOST_WORDS or (changed and not isinstance(value, SCALARS)):
            raise Unfit(slot.source)
        try:
            self.kept.append((slot.source, value, digest(value)))
        except NotData:
            raise Unfit(slot.source) from None
        self.records[-1][slot] = self.examples[slot] = value
        return value

    def turns(
        self, number: int, iterables: tuple[Any, ...], hidden: tuple[str, ...], ends_early: bool
    ) -> Iterator[Any]:
        """The items of a loop, with a new record for each. It hides some variables meanwhile."""
        slot, records = self.split.slots[number], list[Record]()
        self.records[-1][slot] = records
        outer = {name: self.namespace[name] for name in hidden if name in self.namespace}
        items: Any = zip(*iterables)
        if ends_early and not any(isinstance(each, Sized) for each in iterables):
            items = list(islice(items, MOST_TURNS))
            if len(items) == MOST_TURNS:
                raise Unfit(slot.source)
        for item in items:
            check_time()
            self.words += SLOT_WORDS
            if self.words > MOST_WORDS:
                raise Unfit(slot.source)
            self.records.append({})
            yield item
            self.end_expression()
            records.append(self.records.pop())
            self.current = slot.source
        for name in hidden:
            self.namespace.pop(name, None)
        self.namespace.update(outer)

    def fields(self, record: Record, slots: list[Slot]) -> tuple[Any, ...]:
        """A slot that was not reached is not read, and gets a value of its usual type."""
        values = [
            record.get(slot, self.examples.get(slot))
            if slot.inner is None
            else [self.fields(each, slot.inner) for each in record.get(slot, ())]
            for slot in slots
        ]
        return tuple(nested(values, tuple))

    def require_intact(self) -> None:
        """Refuse the values that have changed since they were kept."""
        changed = set()
        for source, value, before in self.kept:
            after = None
            with suppress(NotData):
                after = before if isinstance(value, SCALARS) else digest(value)
            if after != before:
                changed.add(source)
        if changed:
            raise Unfit(*changed)

    def require_same(self, other: "Evaluation") -> None:
        """Refuse the first value that another run of the program did not repeat."""
        for (source, _, one), (twin, _, another) in zip(self.kept, other.kept):
            if source is not twin or one != another:
                raise Unfit(source)
        if self.words != other.words:
            raise Unfit


def code_of(program: list[ast.stmt]) -> CodeType:
    (once,) = parsed("for __unused in [0]: pass")  # so that `continue` ends it
    once.body += program
    module = ast.Module([once], [])
    for node in ast.walk(module):  # these come from many places, and need not be in order
        for name in node._attributes:
            setattr(node, name, 1)
    return compile(module, "<static program>", "exec")


def random_states() -> Any:
    """Those of the generators that Python and NumPy share between all callers."""
    _, key, *rest = np.random.get_state()
    return random.getstate(), np.asarray(key).tobytes(), rest
