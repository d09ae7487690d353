"""Operations that the compiler builds in, each with its meaning in CPython.

Code that must run at both speeds uses these. Importing them does not import LLVM.
"""

import copy
import dataclasses
import hashlib
import math
import struct
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from types import CodeType
from typing import Any, TypeVar

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

# The LLVM attributes of functions, by their code. Those with `noinline` are compiled on their own.
ATTRIBUTES: dict[CodeType, str] = {}
# By package, such as "scipy.stats": what gives the record that stands in for one of its objects.
RECORD_MAKERS: dict[str, Callable[[Any], Any]] = {}
WRAPPING: set[int] = set()  # the identities of the functions that are marked `wrapping`
SAME_MODULE = '"same-module"'  # an attribute that LLVM passes over
RUN_ONCE = '"run-once"'  # likewise
UNCHECKED: set[CodeType] = set()
UNROLLED: set[CodeType] = set()
NOTEPAD_WORDS = 1 << 14
STATE, ARENA, WORKSPACE = 1, 2, 4  # the areas of a thread's memory, as bits
TEXTS: dict[int, str] = {0: ""}
_CODES: dict[str, int] = {"": 0}
# While CPython repeats a step that called `note_overrun`: the user's line at which it did.
OVERRUN: ContextVar[tuple[str, int] | None] = ContextVar("overrun", default=None)
# While CPython repeats an abandoned step: set if no compiler could have taken it.
EXCUSED: ContextVar[bool] = ContextVar("excused", default=False)
# What compiled code keeps in this is forgotten whenever the arena is freed.
SCRATCH: ContextVar[Any] = ContextVar("scratch", default=None)
# Classes whose instances are hashed by identity: their own, or that of the field that is named.
SEALED: dict[Any, str] = {}
STAND_INS: dict[type, Callable[[Any], Any]] = {}  # by the class of a callee: see `stand_in_for`
AWAITED = "?"  # see `attempt_model`


class Signal(BaseException):
    """The one exception that compiled code can raise and catch (with `attempt`)."""


def compiled() -> bool:
    """Whether this code is running as machine code. The other arm of the test is not compiled."""
    return False


def intercepted() -> bool:
    """Whether this is machine code whose floats may be tokens: see `compiler.interception`."""
    return False


def never_compiled(what: str) -> None:
    """Send any program that gets here to CPython, whole. `what` is named as the reason."""


def is_opaque(value: Any) -> bool:
    """Whether compiled code holds a value by a handle on an object that stays in CPython."""
    return False


def outlined(function: F) -> F:
    """Compile a function on its own, so that programs share its machine code through the cache.

    It suits long functions that gain nothing from knowing their caller.
    """
    ATTRIBUTES[function.__code__] = "noinline"
    return function


def seldom(function: F) -> F:
    """Like `outlined`, for a function that is rarely called: it is compiled for size."""
    ATTRIBUTES[function.__code__] = "noinline cold optsize"
    return function


def run_once(function: F) -> F:
    """Mark the entry of a program that takes less time to run than it would to optimise."""
    ATTRIBUTES[function.__code__] = RUN_ONCE
    return function


def never_inlined(function: F) -> F:
    """Keep a slow path out of its caller. Unlike an `outlined` one, it is in the same module."""
    ATTRIBUTES[function.__code__] = f"noinline {SAME_MODULE}"
    return function


def unchecked(function: F) -> F:
    """Mark an inner loop whose integers cannot overflow, and whose indices run from 0 in range.

    Compiled code reads its lists and arrays without a test. CPython still raises an error.
    """
    UNCHECKED.add(function.__code__)
    return function


def unrolled(function: F) -> F:
    """Mark a function whose loops over tuples are compiled once for each item."""
    UNROLLED.add(function.__code__)
    return function


def wrapping(function: F) -> F:
    """Mark a function that wraps a callee, so that it is compiled for each class of those apart.

    Otherwise the instances of one class would be paired with the `__call__` of another.
    """
    WRAPPING.add(id(function))
    return function


def attempt(function: Callable[..., object], *args: Any) -> bool:
    """Call a function, and say whether it returned rather than raised a `Signal`."""
    try:
        function(*args)
    except Signal:
        return False
    return True


def survives(function: Callable[..., object], *args: Any) -> bool:
    """Like `attempt`, but any exception counts, as does all else that abandons compiled code."""
    try:
        return attempt(function, *args)
    except Exception:
        return False


def transient(function: Callable[..., T], *args: Any) -> T:
    """Call a function, then free all that it allocated.

    Only numbers and strings may outlive the call, as its result or stored in older objects.
    """
    return function(*args)


def is_self_contained(value: Any) -> bool:
    """Whether the functions that a value holds can keep nothing, and so may be `transient`."""
    return False


def notepad(cls: type) -> Any:
    """In compiled code only: `NOTEPAD_WORDS` ints or floats, for a cache. They start as zero.

    They are the thread's own, and last from step to step without being copied. A word is to be
    used as one kind only.
    """


def note_overrun() -> None:
    """Say that a step is about to be abandoned at a limit that CPython would take long to reach."""
    if compiled():
        notepad(int)[NOTEPAD_WORDS] = 1


def attempt_model(model: Callable[..., object], state: Any) -> tuple[bool, str]:
    """In compiled code only: like `attempt`, for separately compiled code, in a `transient`.

    A call into CPython may then end it as a `Signal` would, by raising an exception that is in the
    `reject_on` of its data. That does not abandon the step. Its name, or "", is returned too.
    """
    words = notepad(str)
    words[NOTEPAD_WORDS + 1] = AWAITED
    returned: bool = transient(attempt, model, state)
    name, words[NOTEPAD_WORDS + 1] = words[NOTEPAD_WORDS + 1], ""
    return returned, "" if name == AWAITED else name


def workspace(cls: type) -> Any:
    """Like `notepad`, with many more words that are no part of it."""


def workspace_words() -> Any:
    """How many those are just now. They grow as far as 2 ** 28: see `note_small_workspace`."""


def note_small_workspace() -> None:
    """Have this batch of steps taken again with a larger, empty workspace, if there can be one."""
    notepad(int)[NOTEPAD_WORDS + 2] |= WORKSPACE  # `Context.SHORT`


def add_in_any_order(total: float, term: float) -> float:
    """`total + term`, with leave to regroup a chain of such sums into vector instructions."""
    return total + term


def sum_of_logs(numbers: Any) -> float:
    """Of a vector of positive, finite numbers. Compiled code takes few logarithms to find it."""
    return sum(map(math.log, numbers), 0.0)


def sum_of_log_factorials(counts: Any) -> float:
    """Of a vector of whole numbers from 0 to 1,023. Compiled code looks them up, unchecked."""
    return sum((math.lgamma(count + 1) for count in counts), 0.0)


def remembered(work: Callable[[], T], code: int, values: tuple[Any, ...]) -> T:
    """`work()`: a new vector of floats, which compiled code may copy from an earlier call.

    It must depend only on a code, and on some numbers and vectors of its own length.
    """
    return work()


def refill(items: list[T], item: T, count: int) -> None:
    """Make a list hold one item so many times. Compiled code makes no second list for that."""
    items[:] = [item] * count


def in_any_order(items: Iterable[T]) -> Iterable[T]:
    """The items, with leave to go through those of a set in another order than CPython's."""
    return items


def folded(function: Callable[[Any], T], argument: Any) -> T | None:
    """`function(argument)`, worked out while compiling; None if the argument is not known then."""
    return function(argument)


def stand_in_for(callee: Any) -> Any:
    """What a model calls in place of some object, or None."""
    return STAND_INS[type(callee)](callee) if type(callee) in STAND_INS else None


def fields_of(record: Any) -> tuple[Any, ...]:
    """The values of a dataclass's fields, in order."""
    return tuple(getattr(record, field.name) for field in dataclasses.fields(record))


def with_fields(record: T, **changes: Any) -> T:
    """Like `dataclasses.replace`, but without running `__init__` or `__post_init__`."""
    changed = object.__new__(type(record)) if hasattr(record, "__dict__") else copy.copy(record)
    for name, value in (getattr(record, "__dict__", {}) | changes).items():
        object.__setattr__(changed, name, value)
    return changed


def text_code(text: str) -> int:
    """The number that stands for a string: the same in every process, and exact as a float."""
    code = _CODES.get(text)
    if code is None:
        digest = hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=7).digest()
        code = int.from_bytes(digest) >> 3
        if TEXTS.setdefault(code, str(text)) != text:
            raise OverflowError(f"the strings {text!r} and {TEXTS[code]!r} share a 53-bit hash")
        _CODES[text] = code
    return code


def float_bits(number: float) -> int:
    """The bits of a float, as a signed 64-bit integer."""
    bits: int = struct.unpack("q", struct.pack("d", number))[0]
    return bits
