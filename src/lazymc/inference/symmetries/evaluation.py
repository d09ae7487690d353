"""Runs the model as written on many lists of choices, in one batch."""

import math
from array import array
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.primitives import survives, transient
from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.inference.results.rows import KEEP_ALL_CHOICES, Record
from lazymc.kernels.walker import Walker
from lazymc.language.columns import floats, integers
from lazymc.language.trace import log_joint
from lazymc.transforms.agreement import AS_WRITTEN

ABSOLUTE, RELATIVE = 1e-7, 1e-11  # tolerances of a log density whose terms change places
LITTLE_WORK = 200  # a few milliseconds in CPython


@dataclass
class Evaluation:
    """Lists of choices, end to end, and what came of each."""

    walker: Walker
    values: "array[float]"
    ends: "array[int]"
    describing: bool  # whether to fill `record`, which has a state for each possible run
    detailed: bool  # whether to fill `addresses` and `log_priors`, in step with `values`
    log_joints: "array[float]" = floats()  # NaN for a run that is impossible, or fails
    addresses: "array[int]" = integers()
    log_priors: "array[float]" = floats()
    record: Record = field(default_factory=lambda: Record(choice_count=KEEP_ALL_CHOICES))


def evaluate_next(work: Evaluation) -> bool:
    """Run the model on the next list, and say whether that was the last."""
    walker, done = work.walker, len(work.log_joints)
    run, start, end = walker.run, work.ends[done - 1] if done else 0, work.ends[done]
    walker.hold_in_order(work.values[start:end])
    run.sweep.way, run.describing = AS_WRITTEN, work.describing
    possible = transient(survives, walker.model, run) and len(run.new.values) == end - start
    walker.release()
    work.log_joints.append(log_joint(run.new) if possible else math.nan)
    for i in range(end - start if work.detailed else 0):
        work.addresses.append(run.new.addresses[i] if possible else -1)
        work.log_priors.append(run.new.log_priors[i] if possible else 0.0)
    if possible:
        walker.accept()
        if work.describing:
            work.record.write(walker)
    return done + 1 == len(work.ends)


def evaluate(
    engine: Engine,
    values: NDArray[np.float64],
    sizes: Any,
    describing: bool = False,
    detailed: bool = False,
    run_work: float = math.inf,
) -> Evaluation:
    """Run on lists of some sizes.

    If the work of a run is given and is little, CPython is quicker than loading compiled code.
    """
    work = Evaluation(
        engine.walker(0),
        array("d", values.tobytes()),
        array("q", np.cumsum(sizes, dtype=np.int64).tobytes()),
        describing,
        detailed,
    )
    if len(work.ends) * run_work < LITTLE_WORK and (evaluate_next, 0) not in engine.steppers:
        for _ in work.ends:
            evaluate_next(work)
        return work
    engine.prepare_brief(evaluate_next, work)
    while len(work.log_joints) < len(work.ends):
        engine.batch(evaluate_next, work, len(work.ends) - len(work.log_joints))
    engine.excuse(evaluate_next)
    return work


def same_density(first: Any, second: Any) -> Any:
    """Whether log densities are equal but for rounding. NaN equals nothing."""
    return abs(first - second) <= ABSOLUTE + RELATIVE * abs(first)
