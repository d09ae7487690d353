"""Versions of the arena, for the copies of a paused function. This works only in machine code.

While a copy runs, each write to an object that is older than this run is logged in the workspace,
with the word that it replaces. The entries of one run make a version, and versions make a tree.
Going from one to another swaps the words on the way between them. The cost follows what copies
change, and not the size of what they hold.
"""

from typing import Any

from lazymc.compiler.library.intrinsics import context_word, require, set_context_word, words_at
from lazymc.compiler.primitives import (
    SCRATCH,
    never_inlined,
    note_small_workspace,
    workspace,
    workspace_words,
)

# A version is an index into the workspace. Its entries, each an address and a word, come before it.
PARENT, DEPTH, FIRST_ENTRY, NEXT, VERSION_WORDS = range(5)
ORIGINAL = 0
MOST_STORED = 1 << 12  # words, by one instruction


def begin() -> None:
    """Start a tree of versions. Objects that exist already are left out of it."""
    workspace(int)[ORIGINAL + DEPTH] = 0
    set_context_word("LOG_FLOOR", context_word("TOP"))
    set_context_word("LOG_TOP", VERSION_WORDS)
    set_context_word("VERSION", ORIGINAL)


def check_out(version: int) -> None:
    """Put the arena in a version, and log what is written to it from now on."""
    if version != context_word("VERSION"):
        travel(context_word("VERSION"), version)
        set_context_word("VERSION", version)
    set_context_word("LOG_FIRST", context_word("LOG_TOP"))
    set_context_word("LOG_SPAN", context_word("TOP") - context_word("LOG_FLOOR"))


@never_inlined
def travel(source: int, target: int) -> None:
    """Undo the versions up to the common ancestor, and redo those down from it."""
    log, pending = workspace(int), ORIGINAL
    while source != target:
        if log[source + DEPTH] >= log[target + DEPTH]:
            undo(log[source + FIRST_ENTRY], source)
            source = log[source + PARENT]
        else:
            log[target + NEXT], pending, target = pending, target, log[target + PARENT]
    while pending != ORIGINAL:
        for entry in range(log[pending + FIRST_ENTRY], pending, 2):
            swap(entry)
        pending = log[pending + NEXT]


def undo(first: int, end: int) -> None:
    for entry in range(end - 2, first - 1, -2):
        swap(entry)


def swap(entry: int) -> None:
    log = workspace(int)
    word = words_at(log[entry])
    word[0], log[entry + 1] = log[entry + 1], word[0]


def roll_back() -> None:
    """Undo and free all that has been done since `check_out`."""
    first, end = context_word("LOG_FIRST"), checked_end()
    undo(first, end)
    set_context_word("LOG_TOP", first)
    free_new()


def commit(roots: int, count: int) -> Any:
    """The version that the arena is in now. So many words at an address may point into it."""
    first, end = context_word("LOG_FIRST"), checked_end()
    if context_word("TOP") != first_new() and not keeps_new(roots, count, first, end):
        free_new()
    if end > first:
        log, parent = workspace(int), context_word("VERSION")
        log[end + PARENT], log[end + DEPTH] = parent, log[parent + DEPTH] + 1
        log[end + FIRST_ENTRY] = first
        set_context_word("VERSION", end)
        set_context_word("LOG_TOP", end + VERSION_WORDS)
    return context_word("VERSION")


def checked_end() -> Any:
    """The end of the log. If a write may have found no room in it, the step is given up."""
    end = context_word("LOG_TOP")
    if end + 2 * MOST_STORED > workspace_words():
        note_small_workspace()
        require(False)
    return end


def first_new() -> Any:
    """The address from which the arena has been allocated since `check_out`."""
    return context_word("LOG_FLOOR") + context_word("LOG_SPAN")


def free_new() -> None:
    set_context_word("TOP", first_new())
    SCRATCH.set(None)


@never_inlined
def keeps_new(roots: int, count: int, first: int, end: int) -> bool:
    """Whether some root, or some word that was written, may be the address of a new object."""
    low, high, found = first_new(), context_word("TOP"), False
    for i in range(count):
        found |= low <= words_at(roots)[i] <= high
    for entry in range(first, end, 2):
        found |= low <= words_at(workspace(int)[entry])[0] <= high
    return found
