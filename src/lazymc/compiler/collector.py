"""Pauses the garbage collector, for work that makes many objects and little garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Importing, or making the IR, would set off collections that take as long as the work."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # this moves them to the oldest generation, unexamined
            gc.freeze()
            gc.unfreeze()
        if enabled:
            gc.enable()
