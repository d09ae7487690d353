"""A model with the labels of its loops summed out, as a mixture is often written by hand.

Where no iteration hands anything to the next, the labels are independent given the other choices.
So each iteration weighs the run by the sum over its paths, and a kept draw picks one by its mass.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from lazymc.compiler.primitives import survives
from lazymc.errors import Disagreement
from lazymc.language.model import Model
from lazymc.language.run import RUN, Run, current_run
from lazymc.language.trace import CONTINUOUS, DISCRETE, Trace
from lazymc.transforms.agreement import AS_WRITTEN, is_checked, on_whole, require_equal
from lazymc.transforms.conjugacy.marginalising import copy_choices
from lazymc.transforms.loops.eligibility import Loops
from lazymc.transforms.loops.ffbs import LOWEST_FLOOR, State
from lazymc.transforms.loops.iteration import LISTING, turn_within
from lazymc.transforms.loops.loop import Loop, Path
from lazymc.transforms.loops.rewriting import sweeping_function
from lazymc.transforms.profile import GRADIENT_CHOICES
from lazymc.transforms.slicing import Slice, Sliced

FEWEST_LABELS = 100  # with fewer, sweeps mix quickly
MOST_PATHS = 32  # of one iteration
TRIES = 60  # for a run of positive weight


@dataclass(frozen=True)
class DiscreteMarginal(Sliced):
    """Its `weights` sum over the labels; and in a run that describes, add a draw to `run.whole`."""

    takes_any_run: ClassVar[bool] = False

    def summed_labels(self, trace: Trace) -> int:
        return trace.passed

    def __call__(self, run: Run) -> None:
        if run.sweep.way == AS_WRITTEN:
            self.as_written(run)
            return
        if not run.describing:
            self.weigh(run)
            return
        run.whole.clear()
        run.whole.logw = run.old.logw if is_checked(run.key) else math.nan
        copy_choices(run.old, 0, len(run.old.values), run.whole)
        self.weigh(run)
        on_whole(self.as_written, run)


def sum_out(line: int, iteration: Any, items: Iterable[Any], carried: Any, shared: Any) -> None:
    """Stands in for a loop."""
    run = current_run()
    listed = [item for item in items]  # noqa: C416 (each loop's list needs a type of its own)
    turn, sweep = turn_within(run, line), run.sweep
    loop = Loop(iteration, listed, shared, turn, [carried], [carried], [])
    turn.mode, turn.trail.floor = LISTING, LOWEST_FLOOR
    for index in range(len(listed)):
        sweep.active, sweep.refused = True, False
        log_mass = sum_paths(loop, index, run)
        sweep.active, run.work, turn.work = False, run.work + turn.work, 0
        RUN.set(run)
        if sweep.refused:
            raise Disagreement  # this loop has a path that cannot be listed
        sweep.failed |= turn.trail.clipped
        run.weigh(log_mass, "`observe`")


def sum_paths(loop: Loop, index: int, run: Run) -> float:
    """The log of prior times weight, summed over the paths through an iteration."""
    turn, drawn = loop.turn, State(-math.inf, 0.0, 0, Path(0, 0, 0.0, 0.0))
    turn.kept.clear()
    listed = 0.0  # the prior of the paths so far
    for _ in range(MOST_PATHS):
        if loop.play(index, loop.carried[0]):
            if not run.describing:
                drawn.add(turn.new.logw, turn.prior)
            elif drawn.takes(turn.new.logw, turn.prior, turn.rng):
                drawn.path = loop.keep()
        listed += turn.prior
        if not turn.trail.advance():
            break
    if turn.trail.ends or turn.trail.overflowed:
        run.sweep.refused = True
    if run.describing and is_checked(run.key) and not run.sweep.refused:
        require_equal(listed, 1.0)
        run.whole.logw += math.log(drawn.chance)
    for i in range(drawn.path.first, drawn.path.end):
        run.whole.add(turn.kept[i].address, turn.kept[i].value, math.nan, 0.0, DISCRETE)
    return drawn.top + math.log(drawn.total) if drawn.total > 0 else -math.inf


@np.errstate(all="ignore")
def discrete_marginal(model: Model, cut: Slice) -> DiscreteMarginal | None:
    """The model so transformed, if it has many labels and would keep a few continuous choices."""
    loops = Loops(cut).inner
    if any(loop.carried for loop in loops):
        return None
    weights = sweeping_function(cut, loops, sum_out, whole=True)
    for key in range(TRIES):
        run = Run(key=key, describing=True)
        alive = survives(Model(weights, model.args).value, run)
        # A count whose rate is tiny here, as vague priors make it, has many paths elsewhere.
        wide, kinds = run.sweep.refused or run.sweep.failed, run.new.kinds
        if wide or any(kind != CONTINUOUS for kind in kinds) or len(kinds) >= GRADIENT_CHOICES:
            return None
        if alive and len(run.whole.values) >= FEWEST_LABELS:
            parts = (model.function, model.args, model.reject_on, model.probes)
            return DiscreteMarginal(*parts, weights=weights)
        if alive or run.work > FEWEST_LABELS:
            return None
    return None
