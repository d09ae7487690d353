"""One run of the model between batches of steps, as machine code if there is any.

Handing a walker over costs about as much as ten choices do in CPython.
"""

import copy

from lazymc.inference.execution.engine import Engine
from lazymc.kernels.walker import Walker
from lazymc.language.trace import Trace


def run_held(walker: Walker) -> bool:
    return walker.evaluate()


def evaluate(engine: Engine, walker: Walker) -> bool:
    """See `Walker.evaluate`."""
    engine.prepare(run_held, walker)
    native = engine.native
    try:
        alive = engine.run(run_held, walker, 1)
    finally:
        engine.excuse(run_held)
    # Machine code that is given up within the batch has made no run.
    return walker.evaluate() if native and not (alive or engine.native) else alive


def repeat(engine: Engine, walker: Walker) -> None:
    """See `Walker.repeat`."""
    walker.hold_values()
    if not evaluate(engine, walker):
        walker.repeat()  # for its account of why


def locate(engine: Engine, walker: Walker) -> None:
    """See `Walker.locate`."""
    locating, walker.run.locating = walker.run.locating, True
    repeat(engine, walker)
    walker.run.locating = locating
    walker.accept()


def located(engine: Engine, key: int, state: Trace) -> Trace:
    """A copy of a chain's state, with its coordinates."""
    walker = engine.walker(key)
    walker.run.follow(copy.deepcopy(state))
    if not state.located:
        locate(engine, walker)
    return walker.current


def place(engine: Engine, walker: Walker, trace: Trace) -> None:
    """Put a walker in the state that has the coordinates of a trace. The trace is not shared."""
    walker.constrain(trace)
    walker.hold_coordinates()
    if evaluate(engine, walker):
        walker.accept()
