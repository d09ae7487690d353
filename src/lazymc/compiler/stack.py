"""Threads whose stacks are deep enough for any recursion that a model is allowed."""

import contextvars
import ctypes
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lazymc.errors import is_ours, quote, without_our_frames

T = TypeVar("T")

STACK_BYTES = 512 << 20  # address space; only what is used takes memory
MOST_FRAMES = 120_000  # a level of recursion through `mem` takes three
SHOWN_FRAMES = 12  # of an endless recursion
GRACE_SECONDS = 0.4  # for work to notice Ctrl-C, before it is interrupted wherever it is
LAST_SECONDS = 0.2  # more, before work that is stuck outside Python is left to end by itself


@dataclass
class Team:
    """The threads that work on one call from the user."""

    threads: set[int] = field(default_factory=set)
    interrupted: bool = False
    noticed: bool = False
    forced: bool = False  # whether work was stopped at an arbitrary place, or left behind
    salvage: Callable[[], Any] | None = (
        None  # gives the result of work that is left behind, or None
    )


class LeftBehind(Exception):
    """The threads have not answered Ctrl-C."""


_team: contextvars.ContextVar[Team] = contextvars.ContextVar("team")
_lock = threading.Lock()
_users = 0
_usual_limit = 0


def on_deep_stack(work: Callable[[], T]) -> T:
    """Do some work on a deep stack: this one, if it is one."""
    if (team := _team.get(None)) and threading.get_ident() in team.threads:
        return work()
    context = contextvars.copy_context()
    context.run(_team.set, team := Team())

    def counted() -> T:
        count_user(+1)
        try:
            return work()
        finally:
            count_user(-1)

    try:
        return context.run(in_parallel, [counted])[0]
    except LeftBehind:
        if (result := context.run(team.salvage) if team.salvage else None) is None:
            raise KeyboardInterrupt from None
        return result  # type: ignore[no-any-return]
    except BaseException as error:
        raise shortened(without_our_frames(error))  # noqa: B904


def if_left_behind(salvage: Callable[[], Any] | None) -> None:
    """Say what the present call is to return, should its work not answer Ctrl-C."""
    _team.get().salvage = salvage


def stopped_cleanly() -> bool:
    """Whether Ctrl-C has stopped the present work, and only at `notice_interrupt`."""
    return _team.get().noticed and not _team.get().forced


def shortened(error: BaseException) -> BaseException:
    """An error; if it is from endless recursion, with few frames and a note of the user's line."""
    frames = list(traceback.walk_tb(error.__traceback__))
    if isinstance(error, RecursionError) and len(frames) > MOST_FRAMES // 4:
        places = [(frame.f_code.co_filename, line) for frame, line in frames]
        counts = Counter(places)
        place = max(counts, key=lambda x: (not is_ours(x[0]), counts[x]))
        entry: Any = error.__traceback__
        for _ in range(SHOWN_FRAMES):
            entry = entry.tb_next
        entry.tb_next = None
        error.add_note(quote(*place, f"this recursion had not ended after {len(frames):,} calls"))
    return error


def notice_interrupt() -> None:
    """Raise `KeyboardInterrupt` here, where it loses nothing, if Ctrl-C has been pressed."""
    if (team := _team.get(None)) and team.interrupted and not team.noticed:
        team.noticed = True
        raise KeyboardInterrupt


def in_parallel(works: Sequence[Callable[[], T]]) -> list[T]:
    """Do each piece of work in a new thread with a deep stack."""
    team = _team.get()
    outcomes: list[Any] = [None] * len(works)
    errors: list[BaseException | None] = [None] * len(works)
    ended = [threading.Event() for _ in works]

    def run(index: int, context: contextvars.Context) -> None:
        team.threads.add(threading.get_ident())
        try:
            outcomes[index] = context.run(works[index])
        except BaseException as error:
            errors[index] = error
        finally:
            team.threads.discard(threading.get_ident())
            ended[index].set()

    with _lock:
        usual_size = threading.stack_size(STACK_BYTES)
        try:
            for index in range(len(works)):
                args = (index, contextvars.copy_context())
                threading.Thread(target=run, args=args, daemon=True).start()
        finally:
            threading.stack_size(usual_size)
    wait(team, ended)
    for error in errors:
        if error is not None:
            raise error
    return outcomes


def wait(team: Team, ended: list[threading.Event]) -> None:
    """Wait for threads, and pass a first Ctrl-C on to them. A second ends the wait."""

    def until(stop: Callable[[], bool]) -> None:
        for event in ended:
            while not (event.wait(0.05) or stop()):
                pass

    try:
        until(lambda: False)
    except KeyboardInterrupt:
        if team.interrupted:  # this is one of the team's threads, waiting for others
            until(lambda: False)
            raise
        team.interrupted, deadline = True, time.monotonic() + GRACE_SECONDS
        until(lambda: time.monotonic() > deadline)
        if not all(event.is_set() for event in ended):
            interrupt(team)
            until(lambda: time.monotonic() > deadline + LAST_SECONDS)
        if not all(event.is_set() for event in ended):
            raise LeftBehind from None
        if not team.noticed:
            raise
    except BaseException:  # from a signal handler, such as a time limit's
        interrupt(team)
        raise


def interrupt(team: Team) -> None:
    team.noticed = team.forced = True
    for ident in list(team.threads):
        error = ctypes.py_object(KeyboardInterrupt)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), error)


def count_user(change: int) -> None:
    """The recursion limit is the whole process's, so it is raised only while it is needed."""
    global _users, _usual_limit
    with _lock:
        if _users == 0:
            _usual_limit = sys.getrecursionlimit()
        _users += change
        sys.setrecursionlimit(max(MOST_FRAMES, _usual_limit) if _users else _usual_limit)
