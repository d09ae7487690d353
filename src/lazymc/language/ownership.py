"""Delayed code draws from the run that made it, whoever forces it and whenever."""

from typing import Any

from lazymc.compiler.hashing import mix
from lazymc.compiler.primitives import SEALED, compiled
from lazymc.deferred import dataclass
from lazymc.errors import fail
from lazymc.language.addresses import at, direct
from lazymc.language.after_fit import AfterFit
from lazymc.language.run import RUN, Run, current_run


@dataclass
class Owner:
    """The run and the place where a delayed value was made."""

    run: Any
    address: int


SEALED[Owner] = ""  # and so is each delayed value, which gives the same throughout its run


def force(owner: Owner, part: int, function: Any, /, *args: Any, **named: Any) -> Any:
    """Call a function at the address of one part of the delayed value."""
    run: Run = owner.run
    address = mix(owner.address, part)
    outer, cursor, site, name = RUN.get(), run.cursor, run.site, run.name
    RUN.set(run)
    run.cursor = address
    run.delayed += 1
    try:
        return direct(at(function, address))(*args, **named)
    except Exception:
        owner.address = mix(owner.address, -2)  # a second try must not meet an address twice
        raise
    finally:
        run.delayed -= 1
        run.cursor, run.site, run.name = cursor, site, name
        RUN.set(outer)


def owned(address: int) -> Owner:
    """The owner of a delayed value that is being made now."""
    return Owner(current_run(), address)


def check_current(owner: Owner) -> None:
    """Refuse a value that was kept from an earlier run, and so would be frozen in this one.

    A query may read the values of the runs around it, and any run those of a finished draw.
    """
    if compiled():
        return  # some runs of every model are repeated in CPython
    run = RUN.get()
    if run is owner.run or run is None:
        return
    if not (getattr(run, "nested", False) or getattr(owner.run, "finished", False)):
        fail(
            "this delayed value (a `mem`, `lazy`, stream or process) was made by an earlier run",
            "make it afresh in each run, and do not keep it in a global or a cache.",
        )


def in_order(address: int, function: Any) -> Any:
    """Mark a function of one point whose answers depend on the order of asking.

    A run that outlives its model notes that order, so that it can be saved with the draw.
    """
    run = current_run()
    if isinstance(run, AfterFit):
        return run.in_order(address, function)
    if compiled() or not hasattr(run, "noting_order"):
        return function
    return RUN.get().noting_order(address, function)


def in_turn() -> None:
    """Call this first in a function that changes what its later calls give.

    A sweep runs iterations out of turn, so it leaves alone any path that gets here.
    """
    run = current_run()
    if run.sweep.active:
        run.refuse()
