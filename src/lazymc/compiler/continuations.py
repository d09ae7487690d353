"""Continuations: a function is paused, and any number of copies of it go on from there.

This works only in machine code. Under a `resumable` function, a call that leads to `allow_pause` is
followed by a pause point. A pause unwinds the stack, and writes each function's live variables to a
frame. The innermost frame goes to a slot that the caller gives. The others go to the arena, where
copies share them, so going on costs the same however deep the stack is.

No object is copied. Copies use one arena, and `undo_log` puts back what the others have changed.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from lazymc.compiler import undo_log
from lazymc.compiler.layout import PAUSED, SIGNALLED, WORD
from lazymc.compiler.library.intrinsics import (
    context_word,
    frame_words,
    resume_frame,
    set_context_word,
    words_at,
)
from lazymc.compiler.primitives import ATTRIBUTES, SAME_MODULE, survives
from lazymc.deferred import dataclass

F = TypeVar("F", bound=Callable[..., Any])

RESUMABLE = '"resumable"'  # an attribute that LLVM passes over
SITES = 62  # pause points are told apart by their numbers, modulo this
ALL_SITES = (1 << SITES) - 1
# The first words of a frame. A slot has the version of the arena before its frame.
CODE, POINT, CALLER, HEADER = range(4)
SUSPENDED, RETURNED, RAISED_SIGNAL, FAILED = range(4)
START = 0  # in the place of a slot's address: the function has not been called yet


def resumable(function: F) -> F:
    """Mark the function under which a program may pause."""
    ATTRIBUTES[function.__code__] = f"noinline {SAME_MODULE} {RESUMABLE}"
    return function


def allow_pause(sites: int) -> None:
    """Pause at the next pause point, if the bit of its site is set."""
    set_context_word("PAUSE_SITES", sites)


def slot_words() -> Any:
    """The room that a paused copy takes."""
    return 1 + frame_words()


def site_of(slot: int) -> Any:
    """Where the copy at an address has paused."""
    return words_at(slot)[1 + POINT] % SITES


def begin_copies(spare: int) -> None:
    """Treat all that is allocated from now on as the copies' own. `spare` is an unused slot."""
    set_context_word("RETURNED", spare)
    undo_log.begin()


@dataclass(frozen=True)
class Call:
    """A resumable function with its argument."""

    function: Any
    argument: Any

    def go_on(self, source: int, target: int) -> int:
        """Run a copy of the slot at one address until it pauses into that at another, or ends."""
        undo_log.check_out(words_at(source)[0] if source != START else undo_log.ORIGINAL)
        set_context_word("SLOT", target + WORD)
        set_context_word("PAUSE_SITES", 0)
        frame = source + WORD if source != START else 0
        returned = True if frame else survives(self.function, self.argument)
        while returned and frame:
            caller = words_at(frame)[CALLER]
            returned, frame = resume_frame(frame), caller
        status = context_word("STATUS")
        if returned or status != PAUSED:
            undo_log.roll_back()
            return RETURNED if returned else RAISED_SIGNAL if status == SIGNALLED else FAILED
        words_at(context_word("LINK"))[0] = frame
        words_at(target)[0] = undo_log.commit(target + WORD, frame_words())
        return SUSPENDED
