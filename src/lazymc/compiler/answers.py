"""Answers to questions about a program, such as its machine code, kept between processes.

A kept answer spares a process the front end. Its key has the library's files and the `Inventory` of
the user's code. Each lookup that the front end made is also made again, and compared.
"""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import scipy

from lazymc.compiler.backend import cache
from lazymc.compiler.inventory import Inventory, Unnameable
from lazymc.compiler.lookups import MISSES, Lookup, is_baked, is_same
from lazymc.compiler.pickling import Unpickler, dumps
from lazymc.compiler.signatures import Signature
from lazymc.compiler.sites import SEEN
from lazymc.errors import PACKAGE

if TYPE_CHECKING:
    from lazymc.compiler.frontend.program import Program

T = TypeVar("T")
Call = tuple[FunctionType, Signature, Signature]  # `function(data, state)`


@dataclass(frozen=True)
class Findings:
    """What the front end found around a program."""

    constants: list[tuple[Lookup, Any]]
    data: list[tuple[Lookup, Signature]]
    learned: dict[str, tuple[Signature, ...]]  # see `sites.SEEN`

    @staticmethod
    def of(program: "Program") -> "Findings":
        found = program.environment
        constants = [(get, x) for get, x in found.constants.values() if isinstance(get, Lookup)]
        return Findings(
            constants, [(x.get, x.signature) for x in found.data.values()], found.learned
        )

    def hold(self, inventory: Inventory) -> bool:
        try:
            return (
                all(is_same(get(), value) for get, value in self.constants)
                and all(inventory.signature(get()) == of for get, of in self.data)
                and all(tuple(SEEN[key]) == seen for key, seen in self.learned.items())
            )
        except MISSES:
            return False

    def still(self, before: Inventory) -> bool:
        """Whether they hold, and the user's code is as it was when an inventory was made."""
        now = before.again()
        return now is not None and self.hold(now)

    def as_now(self, inventory: Inventory) -> Iterator[Any]:
        """What the same searches would find now."""
        for get, _ in (*self.constants, *self.data):
            with suppress(*MISSES):
                yield value if is_baked(value := get(), False) else inventory.signature(value)
        yield from (tuple(SEEN[key]) for key in self.learned)


@dataclass(frozen=True)
class Answer(Generic[T]):
    """`program` is None if the answer is a kept one."""

    value: T
    findings: Findings
    still_fits: Callable[[], bool]  # whether the program's surroundings are as they were
    program: "Program | None" = None

    def globals(self) -> list[Any]:
        """The values that the program reads as data."""
        return [get() for get, _ in self.findings.data]


def answer(question: Callable[..., T], call: Call, *args: Any, key: str = "") -> Answer[T]:
    """`question(program, *args)`, for constant arguments. `key` has all else that it depends on."""
    try:
        inventory = Inventory(question, call, args)
        key += version() + inventory.digest.hex()
        while content := cache.load(key):
            entry = Unpickler(content, inventory)
            if (findings := entry.load()).hold(inventory):
                return kept(entry.load(), findings, inventory)
            # That one is for other circumstances. Those of now have a key of their own.
            inventory.extend(*findings.as_now(inventory))
            key += inventory.digest.hex()
    except (Unnameable, ImportError, AttributeError):  # an installed package may have changed
        return afresh(question, call, args)
    made = afresh(question, call, args)
    if made.program and is_covered(made.program, inventory) and made.findings.hold(inventory):
        with suppress(Unnameable):
            cache.store(key, content := dumps(inventory, made.findings, made.value))
            entry = Unpickler(content, inventory)  # a copy, whose types do not keep the IR alive
            findings = entry.load()
            return kept(entry.load(), findings, inventory)
    return made


def kept(value: T, findings: Findings, inventory: Inventory) -> Answer[T]:
    inventory.signatures.clear()  # they hold data
    return Answer(value, findings, functools.partial(findings.still, inventory))


def afresh(question: Callable[..., T], call: Call, args: tuple[Any, ...]) -> Answer[T]:
    from lazymc.compiler.frontend.program import program_of

    program = program_of(*call)
    value = question(program, *args)
    return Answer(value, Findings.of(program), program.environment.unchanged, program)


def is_covered(program: "Program", inventory: Inventory) -> bool:
    """Whether an inventory has all of the user's code that went into a program.

    Whether a helper may be left to CPython depends on more than an inventory has.
    """
    routines = {instance.routine for instance in program.instances.values()}
    users = (routine.code for routine in routines if not routine.ours)
    return not program.left_out and all(map(inventory.has_read, users))


@functools.cache
def version() -> str:
    """Changes whenever the library, or what it is built on, does."""
    return repr(
        [sys.version, sys.flags.optimize, np.__version__, scipy.__version__, *stamps(PACKAGE)]
    )


def stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    """The name, time and size of each source file."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.path, entry.stat().st_mtime_ns, entry.stat().st_size
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from stamps(entry.path)
