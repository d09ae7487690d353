"""How values lie in memory and in registers: as runs of 8-byte words.

A word is a bool (`b`), an integer (`q`), a float (`d`) or a pointer (`p`).
"""

import enum
from weakref import WeakKeyDictionary

from lazymc.compiler.primitives import NOTEPAD_WORDS
from lazymc.compiler.types import (
    ADDRESS,
    BOOL,
    FLOAT,
    INT,
    NUM,
    OPAQUE,
    STR,
    Object,
    Pointer,
    Struct,
    Type,
    Union,
    members_of,
)

WORD = 8
KINDS = "bqdp"
SCALAR_WORDS: dict[Type, str] = {
    **{BOOL: "b", INT: "q", STR: "q", OPAQUE: "q"},
    **{FLOAT: "d", NUM: "d", ADDRESS: "p"},
}
REMEMBERED = 1 << 16  # the number of results of pure calls into CPython that a context holds
RESULT_WORDS = 1 << 19  # the size of a thread's table of remembered arrays
VARIABLE_WORDS = 64  # the room for context variables
STACK_BYTES = 128 << 20  # the most that compiled code may use

_words: WeakKeyDictionary[Type, str] = WeakKeyDictionary()


class Context(enum.IntEnum):
    """The words of the block that every compiled function is given.

    The memory of a step is `[BASE, END)`: lasting state up to `SCRATCH`, and then the arena.
    """

    STATUS = 0  # why the last call failed
    TOP = 1  # the next free byte of the arena
    END = 2
    BASE = 3
    SCRATCH = 4
    STATE_TOP = 5  # the next free byte for state
    STACK_LIMIT = 6
    FUEL = 7  # the turns of `while` loops left in this step
    DATA = 8  # the arguments and globals of the unit that is running
    PROGRESS = 9
    CALLBACK = 10
    HANDLES = 11  # the number of live handles on objects in CPython
    TURNS = 12  # of the loops that have ended, as a measure of cost
    WORKSPACE = 13
    WORKSPACE_WORDS = 14
    RESULTS = 15  # the table of `library.arrays.remembering`
    # Of `compiler.continuations`, and then of `compiler.undo_log`:
    PAUSE_SITES = 16
    SLOT = 17  # for the innermost frame
    LINK = 18  # for the address of the next frame
    RETURNED = 19
    VERSION = 20
    LOG_FLOOR = 21  # writes are logged in so many bytes from here
    LOG_SPAN = 22
    LOG_FIRST = 23  # the entry since which the present copy has run
    LOG_TOP = 24
    VARIABLES = 25
    RUNS = VARIABLES + VARIABLE_WORDS  # of linked code; from here on, nothing is ever reset
    MEMO = RUNS + 1  # pairs of a hash and a result
    NOTEPAD = MEMO + 2 * REMEMBERED
    OVERRUN = NOTEPAD + NOTEPAD_WORDS  # see `primitives.note_overrun`
    RAISED = OVERRUN + 1  # see `primitives.attempt_model`
    SHORT = RAISED + 1  # the bits of the areas that have run out of room
    GROWABLE = SHORT + 1  # and of those that can be made larger
    SIZE = GROWABLE + 1


# A status may also be the address of a unit's data, with the number of a user's line above it.
ABANDONED, SIGNALLED, PAUSED = 1, 2, 3
POSITION_SHIFT = 48
FUEL = 1 << 30


def words(of: Type) -> str:
    """The words of a value. A union has its tag, then enough of each kind for any member."""
    if of in SCALAR_WORDS:
        return SCALAR_WORDS[of]
    if isinstance(of, (Object, Pointer)):
        return "p"
    if not isinstance(of, (Struct, Union)):
        return ""
    if of not in _words:
        if isinstance(of, Struct):
            _words[of] = "".join(map(words, of.fields))
        else:
            each = [words(member) for member in of.members]
            _words[of] = "q" + "".join(k * max(w.count(k) for w in each) for k in KINDS)
    return _words[of]


def places(of: Union, member: Type) -> list[int]:
    """Which of a union's words hold those of a member."""
    whole = words(of)
    free = {kind: whole.find(kind, 1) for kind in KINDS}
    found = []
    for kind in words(member):
        found.append(free[kind])
        free[kind] += 1
    return found


def field_range(of: Struct, index: int) -> slice:
    """Which of a struct's words hold a field."""
    start = sum(len(words(field)) for field in of.fields[:index])
    return slice(start, start + len(words(of.fields[index])))


def object_fields(of: Object) -> tuple[dict[str, tuple[int, Type]], int]:
    """The first word and the type of each of an object's fields, and the words in all.

    They go by name, but inherited ones first, so that subclasses share the code of a method.
    """
    bases = [getattr(cls, "__dataclass_fields__", ()) for cls in of.cls.__mro__[1:-1]]
    slots, fields, size = of.root.slots, {}, 0
    for name in sorted(slots, key=lambda name: (-sum(name in base for base in bases), name)):
        fields[name] = (size, slots[name].type)
        size += len(words(slots[name].type))
    return fields, size


def deep_layout(of: Type, within: tuple[Type, ...] = ()) -> str:
    """What must be equal for two programs to share a value."""
    if not isinstance(of, Object) or of.root in within:
        return words(of) + "*" * (NUM in members_of(of))
    fields = object_fields(of)[0].items()
    return "".join(f"{n}({deep_layout(t, (*within, of.root))})" for n, (_, t) in fields if words(t))
