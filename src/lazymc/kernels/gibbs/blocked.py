"""Blocked Gibbs updates of a model's sites, as proposals that a Metropolis test keeps exact.

A block is all the sites if their graph is narrow, and otherwise those of one colour. Its tables do
not depend on its own present values, so a draw from them is an independence proposal. Where the
graph is right, that is the conditional distribution, and it is always accepted.

A count is confined to a random window of evenly spaced values (Neal, Beal and Roweis 2003,
"Inferring state sequences for non-linear systems with embedded hidden Markov models"). The spacing
suits its size, so it is an auxiliary variable, whose chance is part of the density.
"""

import math
from typing import Any

import numpy as np

from lazymc.compiler.hashing import mix, scramble
from lazymc.compiler.primitives import survives
from lazymc.deferred import dataclass
from lazymc.kernels.gibbs.dependence import FactorGraph
from lazymc.kernels.gibbs.sites import WINDOW, JointRun, log_step_chance, widest_step
from lazymc.kernels.gibbs.tables import (
    FREE,
    HELD,
    Block,
    TableRun,
    block_of,
    colouring,
    narrow_block,
    sizes_by_colour,
)
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run, current_run
from lazymc.language.sweeping import BY_STEPS
from lazymc.transforms.loops.iteration import position_in


@dataclass(frozen=True, eq=False)
class BlockedGibbs:
    """Called with the model's arguments in a run that is asked for a sweep, as `Swept` does.

    It changes the values that the run holds. A sweep by steps frees only a random share of the
    sites, which serves where some term is missing from the graph.
    """

    weights: Any
    blocks: list[Block]

    def __call__(self, *args: Any) -> None:
        run, model = current_run(), Model(self.weights, args)
        rng, count = Rng(scramble(mix(run.key, 1))), len(self.blocks[0].sizes)
        start = JointRun(outer=run, values=np.zeros(count, np.int64), free=True)
        start.numbering = self.blocks[0].numbering
        if not survives(start.play, model):
            run.sweep.failed = True
            return
        state = start
        for block in self.blocks:
            share = count ** -rng.uniform() if run.sweep.way == BY_STEPS else 1.0
            proposed = updated(model, block, start, state, share, rng)
            run.sweep.failed |= proposed is None
            state = state if proposed is None else proposed
        hold(run, start, state)


def updated(
    model: Model, block: Block, start: JointRun, state: JointRun, share: float, rng: Rng
) -> JointRun | None:
    """The run at new values of a block, unless they are refused.

    A proposal must read the same parameters as the `start`, though the tables may draw others.
    """
    run, levels, elimination = start.outer, state.values - block.lows, block.elimination
    tables = TableRun(outer=run, values=levels.copy(), parameters=start.parameters.copy())
    tables.block, tables.beta, tables.numbering = block, run.sweep.beta, start.numbering
    tables.steps = np.ones(len(levels), np.int64)
    for site in range(len(levels)):
        if block.counts[site]:
            levels[site], tables.steps[site] = window_around(state.values[site], rng)
    tables.lows, tables.clamped = state.values - tables.steps * levels, levels.copy()
    for site in range(len(levels)):
        if block.colours[site] != HELD and not 0 <= levels[site] < block.sizes[site]:
            return None
        if share == 1 or rng.uniform() < share:
            tables.clamped[site] = FREE
    if not survives(tables.tabulate, model, state.values):
        return None
    run.work += elimination.work
    if elimination.log_total(tables.table) == -math.inf:
        return None
    log_ratio = elimination.log_chance(tables.table, levels)
    log_ratio -= elimination.draw(tables.table, levels, rng)
    proposed = JointRun(outer=run, values=tables.lows + tables.steps * levels)
    proposed.parameters, proposed.numbering = tables.parameters, start.numbering
    if not survives(proposed.play, model) or proposed.footprint != start.footprint:
        return None
    log_ratio += run.sweep.beta * (proposed.new.logw - state.new.logw)
    log_ratio += proposed.log_prior - state.log_prior
    for site in range(len(levels)):
        if block.counts[site]:
            log_ratio += log_step_chance(tables.steps[site], proposed.values[site])
            log_ratio -= log_step_chance(tables.steps[site], state.values[site])
    return proposed if math.log(rng.uniform()) < log_ratio else None


def window_around(count: int, rng: Rng) -> tuple[int, int]:
    """The place of a count in a random window, and a spacing whose logarithm is about uniform."""
    widest = widest_step(count)
    return rng.below(WINDOW), 1 if widest == 1 else min(int((widest + 1) ** rng.uniform()), widest)


def hold(run: Run, start: JointRun, state: JointRun) -> None:
    """Have a run hold the sites of a state, whose addresses may differ from those at the start."""
    run.expected = 0
    positions = [position_in(run, address) for address in start.chosen.addresses]
    for site, position in enumerate(positions):
        run.old.addresses[position] = state.chosen.addresses[site]
        run.held[position] = state.chosen.values[site]
        run.sweep.note(state.chosen.addresses[site], True)
    run.positions.clear()
    run.aside.logw += state.new.logw + state.log_prior - start.new.logw - start.log_prior


def blocked_gibbs(weights: Any, graph: FactorGraph) -> BlockedGibbs | None:
    """The updates for a graph, unless moving one site at a time would take fewer runs."""
    if graph.numbering.width > 1 or graph.numbering.is_resized():
        return None
    colours = colouring(graph)
    if whole := narrow_block(graph, colours):
        return BlockedGibbs(weights, [whole])
    sizes = sizes_by_colour(graph, colours)
    if sum(sizes) + len(sizes) > len(colours):
        return None
    blocks = [block_of(graph, np.where(colours == own, 0, HELD)) for own in range(len(sizes))]
    found = [block for block in blocks if block]
    return BlockedGibbs(weights, found) if len(found) == len(blocks) else None
