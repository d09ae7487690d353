"""How many threads can work at once."""

import os
import sys
from contextvars import ContextVar

# Whether the present call may use more than one core, and so can compile while it runs.
SPARE_CORE: ContextVar[bool] = ContextVar("spare core", default=False)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
