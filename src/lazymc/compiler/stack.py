"""Threads whose stacks are deep enough for any recursion that a model is allowed."""

import contextvars
import ctypes
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

STACK_BYTES = 512 << 20  # address space; only what is used takes memory
MOST_FRAMES = 120_000  # a level of recursion through `mem` takes three

_local = threading.local()
_lock = threading.Lock()
_users = 0
_usual_limit = 0


def on_deep_stack(work: Callable[[], T]) -> T:
    """Do some work on a deep stack: this one, if it is one."""
    return work() if getattr(_local, "deep", False) else in_parallel([work])[0]


def in_parallel(works: Sequence[Callable[[], T]]) -> list[T]:
    """Do each piece of work in a thread with a deep stack. Ctrl-C is passed on to them."""
    outcomes: list[Any] = [None] * len(works)
    errors: list[BaseException | None] = [None] * len(works)
    ended = [threading.Event() for _ in works]

    def run(index: int, context: contextvars.Context) -> None:
        _local.deep = True
        try:
            outcomes[index] = context.run(works[index])
        except BaseException as error:
            errors[index] = error
        finally:
            ended[index].set()

    threads = [
        threading.Thread(target=run, args=(index, contextvars.copy_context()), daemon=True)
        for index in range(len(works))
    ]
    count_user(+1)
    try:
        with _lock:
            usual_size = threading.stack_size(STACK_BYTES)
            try:
                for thread in threads:
                    thread.start()
            finally:
                threading.stack_size(usual_size)
        wait(threads, ended)
    finally:
        count_user(-1)
    for error in filter(None, errors):
        raise error
    return outcomes


def wait(threads: list[threading.Thread], ended: list[threading.Event]) -> None:
    """Wait for threads. A first Ctrl-C is raised in them instead; a second ends the wait."""

    def until_ended() -> None:
        for event in ended:
            while not event.wait(0.1):
                pass

    try:
        until_ended()
    except BaseException as error:
        for thread, event in zip(threads, ended):
            if not event.is_set():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
                )
        if not isinstance(error, KeyboardInterrupt):
            raise
        until_ended()


def count_user(change: int) -> None:
    """The recursion limit is the whole process's, so it is raised only while it is needed."""
    global _users, _usual_limit
    with _lock:
        if _users == 0:
            _usual_limit = sys.getrecursionlimit()
        _users += change
        sys.setrecursionlimit(max(MOST_FRAMES, _usual_limit) if _users else _usual_limit)
