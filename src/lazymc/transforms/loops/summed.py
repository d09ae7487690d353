"""A model that takes only some iterations of its loops, and can sum over the choices of more.

No later weight depends on a local loop, so a model with shorter loops is a model too. A particle
filter goes from such a model to the whole one.
"""

import ast
import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import field
from typing import Any

from lazymc.compiler.primitives import attempt
from lazymc.deferred import dataclass
from lazymc.language.model import Model
from lazymc.language.rng import GOLDEN
from lazymc.language.run import RUN, Run, current_run
from lazymc.language.source_pass import call, constant
from lazymc.transforms.analysis import analyse
from lazymc.transforms.effects import Unknown
from lazymc.transforms.loops.eligibility import Loops
from lazymc.transforms.loops.ffbs import redraw_from
from lazymc.transforms.loops.iteration import turn_within
from lazymc.transforms.loops.loop import Loop, Path
from lazymc.transforms.loops.rewriting import sweeping_function
from lazymc.transforms.slicing import Slice, Sliced


@dataclass
class Growing(Run):
    """A run that goes as far as `stop`, from a trace that went as far as `done`."""

    done: int = 0
    stop: int = 0
    log_surplus: float = 0.0  # the mass of all ways to go on, over the weight of the one taken

    def aim(self, done: float, stop: float) -> None:
        self.done, self.stop, self.log_surplus = int(done), int(stop), 0.0


@dataclass(frozen=True)
class Summed(Sliced):
    """Each loop takes `stop` iterations. The new ones' choices are drawn given their weights.

    The surplus means nothing if the run's sweep has `refused`.
    """

    grow: Callable[..., Any] = field(kw_only=True)

    def __call__(self, run: Any) -> None:
        if run.done < run.stop:
            outer = RUN.get()
            grown = attempt(Model(self.grow, self.args).value, run)
            RUN.set(outer)
            if not grown:
                run.reject()
        Model(self.weights, self.args).value(run)


def summed(model: Model) -> Summed | None:
    """The model with loops that can be cut short, if it has any."""
    try:
        cut = Slice(analyse(model))
    except Unknown:
        return None
    loops = Loops(cut).outer
    if not loops:
        return None
    body = cut.body[:]
    for loop in loops:
        node = body[body.index(loop.node)] = copy.copy(loop.node)
        items = call(leading, node.iter, constant(not loop.carried))
        node.iter = ast.copy_location(items, node.iter)
    weights, growing = cut.analysis.function_of(body), sweeping_function(cut, loops, grow)
    return Summed(model.function, model.args, weights=weights, grow=growing)


def leading(items: Iterable[Any], any_order: bool) -> list[Any]:
    """The items that the run takes: if the order is free, a fair sample even of sorted data."""
    run: Any = current_run()
    listed = [item for item in items]  # noqa: C416 (each loop's list needs a type of its own)
    count = len(listed)
    stride = int(GOLDEN * count) + 1 if any_order else 1
    while math.gcd(stride, count) > 1:
        stride += 1
    return [listed[i * stride % count] for i in range(min(count, run.stop))]


def grow(line: int, iteration: Any, items: Iterable[Any], carried: Any, shared: Any) -> None:
    """Add the choices of a loop's new iterations to the values that the run holds."""
    run: Any = current_run()
    taken = leading(items, len(carried) == 0)
    if len(taken) <= run.done:
        return
    turn = turn_within(run, line)
    loop = Loop(iteration, taken[: run.done], shared, turn, [carried], [carried], [])
    run.sweep.active = True
    log_mass = math.nan
    if loop.load():
        for item in taken[run.done :]:
            loop.items.append(item)
            loop.paths.append(Path(0, 0, 0.0, 0.0))
        log_mass = redraw_from(loop, run.done)
    run.sweep.active = False
    run.work += turn.work
    RUN.set(run)
    if math.isnan(log_mass):
        run.refuse()
    if log_mass == -math.inf:
        run.reject()
    loop.store()
    run.log_surplus += log_mass - run.sweep.beta * sum([x.logw for x in loop.paths[run.done :]])
