"""Turns a loop into a function of one iteration, and a call that sweeps over it.

for y in ys:                        def iteration(__item, __carried, __shared):
    x = sample(Normal(x, sd))           y, (x,), (sd,) = __item, __carried, __shared
    observe(Normal(x, 1), y)   ->       ...
                                        return (x,)

                                    sweep(line, iteration, ys, (x,), (sd,))
"""

import ast
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from lazymc.compiler.source import copy_tree
from lazymc.language.run import RUN, current_run
from lazymc.language.source_pass import call, constant
from lazymc.language.sweeping import BY_ENUMERATION
from lazymc.transforms.agreement import is_checked
from lazymc.transforms.analysis import parsed, spelt
from lazymc.transforms.loops.eligibility import LocalLoop
from lazymc.transforms.loops.ffbs import redraw
from lazymc.transforms.loops.iteration import turn_within
from lazymc.transforms.loops.loop import Loop
from lazymc.transforms.loops.steps import step_through
from lazymc.transforms.slicing import Slice


def sweep(line: int, iteration: Any, items: Iterable[Any], carried: Any, shared: Any) -> None:
    """Move the choices of a loop, in the values that the run holds.

    A run that is checked adds the change in the log joint to `run.aside.logw`.
    """
    run = current_run()
    listed = [item for item in items]  # noqa: C416 (each loop's list needs a type of its own)
    loop = Loop(iteration, listed, shared, turn_within(run, line), [carried], [carried], [])
    run.sweep.active = True
    alive, checked = loop.load(), is_checked(run.key)
    before = loop.log_weight() if checked else 0.0
    if alive and (redraw(loop) if run.sweep.way == BY_ENUMERATION else step_through(loop)):
        loop.store()
        if checked:
            run.aside.logw += loop.log_weight() - before + loop.log_prior_ratio()
    else:
        run.sweep.failed = True
    run.sweep.active = False
    run.work += loop.turn.work
    RUN.set(run)
    if not alive:
        run.reject()  # what follows might depend on the iterations that were not run


def sweeping_function(
    cut: Slice, loops: list[LocalLoop], sweeper: Any = sweep, whole: bool = False
) -> FunctionType:
    """The slice, `whole` or as far as its last local loop, with a sweep in place of each."""
    sweeps: dict[ast.AST, ast.stmt] = {loop.node: sweep_of(cut, loop, sweeper) for loop in loops}
    last = max(i for i, node in enumerate(cut.body) if not sweeps.keys().isdisjoint(ast.walk(node)))
    body = copy_tree(cut.body if whole else cut.body[: last + 1], sweeps.get)
    return cut.analysis.function_of(body + cut.ending)


def sweep_of(cut: Slice, loop: LocalLoop, sweeper: Any) -> ast.stmt:
    node, carried, shared = loop.node, spelt(loop.carried), spelt(loop.shared)
    inner = continuing(node.body, f"return {carried}")
    start = parsed(f"{carried} = __carried; {shared} = __shared")
    start.append(ast.Assign([node.target], ast.Name("__item", ast.Load())))
    body = [*start, *inner, *parsed(f"return {carried}")]
    iteration = cut.analysis.function_of(body, "__item, __carried, __shared")
    first = spelt("None" if name in loop.unset else name for name in loop.carried)
    values = (part.value for part in parsed(f"{first}; {shared}"))
    sweeping = call(sweeper, constant(node.lineno), constant(iteration), node.iter, *values)
    return ast.copy_location(ast.Expr(sweeping), node)


def continuing(body: list[ast.stmt], ending: str) -> Any:
    """The body of a loop, with another statement in place of its own `continue`."""

    def swap(node: ast.AST) -> Any:
        if isinstance(node, (ast.For, ast.While)):
            inner = copy_tree(node)
            inner.orelse = continuing(node.orelse, ending)
            return inner
        return parsed(ending)[0] if isinstance(node, ast.Continue) else None

    return copy_tree(body, swap)
