"""Answers to questions about a program, such as its LLVM, kept between processes.

A kept answer spares a process the front end. Its key has the library's files and the `Inventory` of
the user's code. Each lookup that the front end made is also made again, and compared.
"""

import functools
import operator
import os
import pickle
import sys
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from types import FunctionType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import scipy

from lazymc.compiler.backend import cache
from lazymc.compiler.inventory import Inventory
from lazymc.compiler.lookups import MISSES, Lookup
from lazymc.compiler.pickling import dumps, loads
from lazymc.compiler.signatures import Signature
from lazymc.compiler.sites import SEEN
from lazymc.compiler.types import Unbound
from lazymc.deferred import dataclass
from lazymc.errors import IMPORTED_AT, PACKAGE

if TYPE_CHECKING:
    from lazymc.compiler.frontend.program import Program

T = TypeVar("T")
Call = tuple[FunctionType, Signature, Signature]  # `function(data, state)`


@dataclass(frozen=True)
class Searches:
    """Where the front end looked for what it did not find in the code itself."""

    constants: list[Lookup]
    data: list[Lookup]
    sites: list[Hashable]  # keys of `sites.SEEN`

    @staticmethod
    def of(program: "Program") -> "Searches":
        found = program.environment
        constants = [get for get, _ in found.constants.values() if isinstance(get, Lookup)]
        return Searches(constants, [x.get for x in found.data.values()], list(found.learned))

    def repeat(self, inventory: Inventory) -> bytes:
        """Add what they find now to an inventory, and give its new digest."""
        inventory.extend(
            tuple(map(outcome, self.constants)),
            tuple(inventory.signature(outcome(get)) for get in self.data),
            tuple(tuple(SEEN[key]) for key in self.sites),
        )
        return inventory.digest


def outcome(get: Lookup) -> Any:
    try:
        return get()
    except MISSES:
        return Unbound


@dataclass(frozen=True)
class Answer(Generic[T]):
    """`program` is None if the answer is a kept one."""

    value: T
    searches: Searches
    still_fits: Callable[[], bool]  # whether the program's surroundings are as they were
    program: "Program | None" = None

    def globals(self) -> list[Any]:
        """The values that the program reads as data."""
        return [get() for get in self.searches.data]


def answer(question: Callable[..., T], call: Call, *args: Any) -> Answer[T]:
    """`question(program, *args)`, for constant arguments."""
    try:
        inventory, tried = Inventory(question, call, args), list[Searches]()
        key = version() + inventory.digest.hex()
        while content := cache.load(key):
            searches, digest, value = pickle.loads(content)
            tried.append(loads(searches, inventory))
            if tried[-1].repeat(inventory) == digest:
                return kept(loads(value, inventory), inventory, tried)
            key += inventory.digest.hex()  # that one is for other outcomes, and these have a key
    except Exception:  # `Unnameable`, or whatever an object raises when it is looked at
        return afresh(question, call, args)
    made = afresh(question, call, args)
    with suppress(Exception):
        files = len(inventory.files)  # the searches must have named each that they mention
        searches, digest = dumps(made.searches, inventory), made.searches.repeat(inventory)
        if made.program and len(inventory.files) == files and can_keep(made.program, inventory):
            value = dumps(made.value, inventory)
            cache.store(key, pickle.dumps((searches, digest, value)))
            copy = loads(value, inventory)  # whose types do not keep the IR alive
            return kept(copy, inventory, [*tried, made.searches])
    return made


def afresh(question: Callable[..., T], call: Call, args: tuple[Any, ...]) -> Answer[T]:
    from lazymc.compiler.frontend.program import program_of

    program = program_of(*call)
    value = question(program, *args)
    return Answer(value, Searches.of(program), program.environment.unchanged, program)


def kept(value: T, inventory: Inventory, tried: list[Searches]) -> Answer[T]:
    """An answer that fits for as long as the same inventory comes out, of the very same objects."""
    roots, digest, objects = inventory.roots, inventory.digest, inventory.objects

    def still_fits() -> bool:
        try:
            now = Inventory(*roots)
            for searches in tried:
                searches.repeat(now)
        except Exception:
            return False
        return now.digest == digest and all(map(operator.is_, now.objects, objects))

    return Answer(value, tried[-1], still_fits)


def can_keep(program: "Program", inventory: Inventory) -> bool:
    """Whether an inventory has all that went into a program, as it was then.

    Whether a helper may be left to CPython depends on more than an inventory has.
    """
    routines = {instance.routine for instance in program.instances.values()}
    users = (routine.code for routine in routines if not routine.ours)
    current = all(tuple(SEEN[key]) == seen for key, seen in program.environment.learned.items())
    return current and not program.left_out and all(map(inventory.has_read, users))


@functools.cache
def version() -> str:
    """Changes whenever the library, or what it is built on, does.

    A process that has been upgraded while it ran has a mix of two, and so a version of its own.
    """
    files, now = list(stamps(PACKAGE)), time.time_ns()
    mixed = any(IMPORTED_AT < changed <= now for _, changed, *_ in files)
    built_on = [sys.version, sys.flags.optimize, np.__version__, scipy.__version__]
    return repr([*built_on, *files, now if mixed else None])


def stamps(folder: str) -> Iterator[tuple[str, int, int, int]]:
    """The name, times and size of each source file. Reading them all would take far longer.

    An installer may give every file one time of modification, but it cannot set the other time.
    """
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            status = entry.stat()
            yield entry.path, status.st_mtime_ns, status.st_ctime_ns, status.st_size
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from stamps(entry.path)
