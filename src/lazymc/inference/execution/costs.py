"""What a run of the model costs in machine code, found by counting and never by the clock."""

import math

from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.single_runs import repeat, run_held
from lazymc.language.results import OPAQUE
from lazymc.language.trace import Trace

TURNS_PER_WORK = 32  # of the library's loops, which take about as long as one choice


@dataclass(frozen=True)
class RunCost:
    """The defaults stand for an unknown cost, as that of a run which needs CPython is."""

    work: int = 1  # its choices and weights
    loop_cost: float = math.inf  # the times that its loops make it dearer than that work suggests
    numbers: int = 0  # in the returned value
    opaque: bool = True  # whether that value can be had only by a replay in CPython

    @staticmethod
    def of(engine: Engine, trace: Trace) -> "RunCost":
        if engine.calls_python:
            return RunCost()
        walker = engine.walker(0)
        walker.run.follow(trace)
        walker.run.describing = True
        if stepper := engine.steppers.get((run_held, 0)):
            stepper.release()  # what it remembers would spare it some loops
        repeat(engine, walker)
        stepper, run = engine.steppers.get((run_held, 0)), walker.run
        if stepper is None:
            return RunCost()
        loop_cost = max(stepper.turns / TURNS_PER_WORK / run.work, 1.0)
        return RunCost(run.work, loop_cost, len(run.new.numbers), bool(run.new.shape & OPAQUE))
