"""Threads whose stacks are deep enough for any recursion that a model is allowed."""

import contextvars
import ctypes
import math
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakSet

from lazymc.deadline import OutOfTime, check_time, deadline
from lazymc.deferred import dataclass
from lazymc.errors import is_ours, quote, without_our_frames

T = TypeVar("T")

STACK_BYTES = 255 << 20  # Windows refuses 256 MB; only what is used takes memory
# The hungriest recursion through C that was measured, by a ufunc of objects, takes 3 KB a call.
MOST_C_CALLS = 80_000
# Python 3.11 has one count for frames and calls in C. A level of recursion through `mem` is three.
MOST_FRAMES = 120_000 if sys.version_info >= (3, 12) else MOST_C_CALLS
# Where `PyThreadState.c_recursion_remaining` lies (see CPython's `cpython/pystate.h`).
C_CALLS_OFFSET = {(3, 12): 36, (3, 13): 52}.get(sys.version_info[:2])
SHOWN_FRAMES = 12  # of an endless recursion
GRACE_SECONDS = 0.4  # for work to notice Ctrl-C, before it is interrupted wherever it is
LAST_SECONDS = 0.2  # more, before work that is stuck outside Python is left to end by itself
REPEAT_SECONDS = 2.0  # a Ctrl-C that follows another so soon raises, even in a later call


class Resource(Protocol):
    def release(self) -> None: ...


@dataclass
class Team:
    """The threads that work on one call from the user."""

    threads: set[int] = field(default_factory=set)
    resources: WeakSet[Resource] = field(default_factory=WeakSet)
    storage: dict[Any, Any] = field(default_factory=dict)
    interrupted: bool = False
    repeated: bool = False  # whether Ctrl-C has been pressed twice
    noticed: bool = False
    forced: bool = False  # whether work was stopped at an arbitrary place, or left behind
    salvage: Callable[[], Any] | None = (
        None  # gives the result of work that is left behind, or None
    )


class LeftBehind(Exception):
    """The threads have not answered Ctrl-C, or the deadline."""


_team: contextvars.ContextVar[Team] = contextvars.ContextVar("team")
_lock = threading.Lock()
_users = 0
_usual_limit = 0
_last_absorbed = -math.inf  # when a call last answered Ctrl-C with a result
_thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))


def on_deep_stack(work: Callable[[], T]) -> T:
    """Do some work on a deep stack: this one, if it is one."""
    global _last_absorbed
    if (team := _team.get(None)) and threading.get_ident() in team.threads:
        return work()
    context = contextvars.copy_context()
    context.run(_team.set, team := Team())
    task = Task(work, context.copy(), last=True)
    try:
        supervise(team, task)
        result: Any = task.result()
    except LeftBehind:
        if (result := context.run(team.salvage) if team.salvage else None) is None:
            raise (KeyboardInterrupt if team.interrupted else OutOfTime) from None
    except BaseException as error:
        raise shortened(without_our_frames(error))  # noqa: B904
    if team.repeated:
        stop = KeyboardInterrupt()
        if team.salvage:
            vars(stop)["posterior"] = result
            stop.add_note("The draws so far are in this exception's `posterior`.")
        raise stop
    if team.interrupted:
        _last_absorbed = time.monotonic()
    return result  # type: ignore[no-any-return]


def release_at_end(resource: Resource) -> None:
    """Have something released when the present call from the user ends."""
    _team.get().resources.add(resource)


def call_storage() -> dict[Any, Any] | None:
    """A dict that lasts as long as the present call from the user, if this thread works on one."""
    team = _team.get(None)
    return team.storage if team else None


def if_left_behind(salvage: Callable[[], Any] | None) -> None:
    """Say what the present call is to return, should its work not stop when told to."""
    _team.get().salvage = salvage


def stopped_cleanly(error: BaseException) -> bool:
    """Whether the present work has been stopped by an error, and only where that loses nothing."""
    team = _team.get()
    asked = team.noticed or isinstance(error, OutOfTime)
    return isinstance(error, KeyboardInterrupt) and asked and not team.forced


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
    """Raise `KeyboardInterrupt` here, where it loses nothing, after Ctrl-C or the deadline."""
    if (team := _team.get(None)) is None:
        return
    if team.interrupted and not team.noticed:
        team.noticed = True
        raise KeyboardInterrupt
    check_time()


def with_room_for_frames(work: Callable[[], T]) -> T:
    """`work()`, in one large piece of CPython's stack of frames.

    The usual pieces are of 16 KB, and one is mapped and unmapped whenever a call crosses their
    edge. That took a quarter of the compiler's time. A frame that is too large for them gets a
    piece of up to twice its size, and the frames of its callees have the rest.
    """
    return work()


with_room_for_frames.__code__ = with_room_for_frames.__code__.replace(co_stacksize=1 << 16)


class Task(Generic[T]):
    """Work for a new thread with a deep stack. The `last` to end releases the team's resources."""

    outcome: T

    def __init__(self, work: Callable[[], T], context: contextvars.Context, last: bool) -> None:
        self.work, self.context, self.team, self.last = work, context, context[_team], last
        self.error: BaseException | None = None
        self.ended = threading.Event()

    def start(self) -> None:
        with _lock:
            usual_size = threading.stack_size(STACK_BYTES)
            try:
                threading.Thread(target=self.run, daemon=True).start()
            except RuntimeError as error:
                need = f"{STACK_BYTES >> 20} MB of address space"
                error.add_note(f"Each thread needs {need}: use fewer `workers`, or allow more.")
                raise
            finally:
                threading.stack_size(usual_size)

    def run(self) -> None:
        team, ident = self.team, threading.get_ident()
        count_user(+1)
        if C_CALLS_OFFSET:  # these Pythons allow for an ordinary stack, and have no setting
            ctypes.c_int.from_address(_thread_state() + C_CALLS_OFFSET).value = MOST_C_CALLS
        try:
            try:
                team.threads.add(ident)
                self.outcome = self.context.run(with_room_for_frames, self.work)
            finally:
                with _lock:  # `interrupt` strikes once, and after this block it cannot
                    team.threads.discard(ident)
        except BaseException as error:
            self.error = error
        team.threads.discard(ident)
        for resource in list(team.resources) if self.last else ():
            resource.release()
        count_user(-1)
        self.ended.set()

    def wait(self, seconds: float = math.inf) -> bool:
        """Say whether the work ends in time. Windows delivers no Ctrl-C during one long wait."""
        end = time.monotonic() + seconds
        while not self.ended.wait(0.05) and time.monotonic() < end:
            pass
        return self.ended.is_set()

    def result(self) -> T:
        if self.error is not None:
            raise self.error
        return self.outcome


def in_parallel(works: Sequence[Callable[[], T]]) -> list[T]:
    """From a deep stack: do the first piece of work here, and each other in a thread of its own."""
    tasks: list[Task[T]] = []
    try:
        for work in works[1:]:
            (task := Task(work, contextvars.copy_context(), last=False)).start()
            tasks.append(task)
        first = [contextvars.copy_context().run(work) for work in works[:1]]
        for task in tasks:
            task.wait()
    except BaseException:  # the others may be using what the caller is about to read
        for task in tasks:
            task.wait()
        raise
    return first + [task.result() for task in tasks]


def supervise(team: Team, task: Task[Any]) -> None:
    """Start a team's first thread, wait for it, and pass Ctrl-C or the deadline on to the team."""
    try:
        task.start()
        while not task.wait(0.0):
            if deadline().overdue:
                interrupt(team, OutOfTime)
                if not task.wait(LAST_SECONDS):
                    raise LeftBehind
    except KeyboardInterrupt:
        team.interrupted = True
        team.repeated = time.monotonic() < _last_absorbed + REPEAT_SECONDS
        try:
            task.wait(GRACE_SECONDS)
        except KeyboardInterrupt:
            team.repeated = True
        if not task.ended.is_set():
            interrupt(team)
            if not task.wait(LAST_SECONDS):
                raise LeftBehind from None
        if not team.noticed:
            raise
    except LeftBehind:
        raise
    except BaseException:  # from a signal handler, such as a time limit's
        interrupt(team)
        raise


def interrupt(team: Team, kind: type[KeyboardInterrupt] = KeyboardInterrupt) -> None:
    """Raise an exception in each of a team's threads, wherever it is."""
    team.noticed = team.forced = True
    with _lock:
        for ident in list(team.threads):
            raise_in(ident, ctypes.py_object(kind))


def raise_in(ident: int, error: "ctypes.py_object[Any]") -> None:
    """Send an exception to a thread, which raises it by the end of its next call.

    None is ever withdrawn: after that, Python 3.11 loops for ever in any profiled or traced call.
    """
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), error)


def count_user(change: int) -> None:
    """The recursion limit is the whole process's, so it is raised only while it is needed."""
    global _users, _usual_limit
    with _lock:
        if _users == 0 or sys.getrecursionlimit() != max(MOST_FRAMES, _usual_limit):
            _usual_limit = sys.getrecursionlimit()  # which the user may set at any time
        _users += change
        sys.setrecursionlimit(max(MOST_FRAMES, _usual_limit) if _users else _usual_limit)
