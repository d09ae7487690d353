"""Pauses the garbage collector, for work that makes many objects and little garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

HOARDING = 1000  # collections of the middle generation, for each full one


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


@contextmanager
def hoarding() -> Iterator[None]:
    """Put off full garbage collections, each of which goes through all modules and all values."""
    usual = gc.get_threshold()
    if usual[2] >= HOARDING:  # as within another call, perhaps of another thread
        yield
        return
    gc.set_threshold(*usual[:2], HOARDING)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
