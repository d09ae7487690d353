"""The one deadline of a call from the user, which every phase of it sees.

Warm-up and sampling stop by themselves at their shares of the time. All other work calls
`check_time`, which raises a little later. Work that is stuck in one run of the model is interrupted
later still, by the thread that waits for it (see `lazymc.compiler.stack`).
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from lazymc.deferred import dataclass

LEAST_SECONDS = 3.0  # that getting ready may take, whatever the limit
COMPILE_SHARE = 0.6  # of the time that is left
RAISE_AT, INTERRUPT_AT = 1.03, 1.05  # as shares of the limit
NO_DRAW = (
    "there was no draw after {:g} s: the model had not finished its first runs, or none of them "
    "had positive weight.\nFix: see that its loops and nested queries end, or give a larger "
    "`max_seconds`."
)


class OutOfTime(KeyboardInterrupt):
    """The deadline has passed. Like Ctrl-C, this goes past a model's own handlers."""


class SlowCompilation(OutOfTime):
    """Compiling has used its share of the time, and the rest is better spent in CPython."""


@dataclass
class Deadline:
    """Times are those of `time.monotonic`."""

    start: float
    seconds: float
    compile_by: float = math.inf
    finishing: bool = False  # whether all that is left is to judge the draws

    def after(self, share: float) -> float:
        """When a share of the time will have passed."""
        return self.start + share * self.seconds

    def latest(self, share: float = 1.0) -> float:
        """Like `after`, for work without which there would be no result."""
        return self.start + share * max(self.seconds, LEAST_SECONDS)

    def limit_compiling(self) -> None:
        now = time.monotonic()
        self.compile_by = now + COMPILE_SHARE * (self.latest() - now)

    @property
    def overdue(self) -> bool:
        """Whether the work should be interrupted wherever it is."""
        return not self.finishing and time.monotonic() > self.latest(INTERRUPT_AT)


_deadline: ContextVar[Deadline] = ContextVar("deadline")


def deadline() -> Deadline:
    """That of the present call. One with no limit never comes."""
    return _deadline.get(None) or Deadline(0.0, math.inf)


@contextmanager
def time_limit(seconds: float, start: float | None = None, lack: str = NO_DRAW) -> Iterator[None]:
    """Give some work a deadline, no later than any that it already has.

    `lack` is the error's message if the work does not end by then, with a place for the seconds.
    """
    start = time.monotonic() if start is None else start
    token = _deadline.set(Deadline(start, min(seconds, max(deadline().after(1) - start, 0.0))))
    try:
        try:
            yield
        finally:
            _deadline.reset(token)
    except OutOfTime:
        check_time()  # it may be that of a call around this one
        raise TimeoutError(lack.format(seconds)) from None


def check_time() -> None:
    """Raise `OutOfTime` if the deadline has passed."""
    if time.monotonic() > deadline().latest(RAISE_AT):
        raise OutOfTime


def check_compile_time() -> None:
    """Like `check_time`, within the compiler."""
    if time.monotonic() > deadline().compile_by:
        raise SlowCompilation
    check_time()
