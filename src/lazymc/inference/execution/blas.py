"""Keeps BLAS to one thread for as long as any call needs that."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_limit = ExitStack()  # the first call to begin sets it, and the last to end lifts it
_users = 0


@cache
def thread_pools() -> Any:
    """NumPy's and SciPy's, which `scipy.special` has loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def single_threaded() -> Iterator[None]:
    """The limit is the whole process's, and calls from several threads may end in any order."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(thread_pools().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
