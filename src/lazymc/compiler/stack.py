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


@dataclass
class Team:
    """The threads that work on one call from the user."""

    threads: set[int] = field(default_factory=set)
    interrupted: bool = False
    noticed: bool = False


_team: contextvars.ContextVar[Team] = contextvars.ContextVar("team")
_lock = threading.Lock()
_users = 0
_usual_limit = 0


def on_deep_stack(work: Callable[[], T]) -> T:
    """Do some work on a deep stack: this one, if it is one."""
    if (team := _team.get(None)) and threading.get_ident() in team.threads:
        return work()
    context = contextvars.copy_context()
    context.run(_team.set, Team())
    count_user(+1)
    try:
        return context.run(in_parallel, [work])[0]
    except BaseException as error:
        raise shortened(without_our_frames(error))  # noqa: B904
    finally:
        count_user(-1)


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
        if not team.interrupted:
            team.interrupted, deadline = True, time.monotonic() + GRACE_SECONDS
            until(lambda: time.monotonic() > deadline)
            if all(event.is_set() for event in ended) and not team.noticed:
                raise
            if not team.noticed:
                interrupt(team)
        until(lambda: False)
    except BaseException:  # from a signal handler, such as a time limit's
        interrupt(team)
        raise


def interrupt(team: Team) -> None:
    team.noticed = True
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
