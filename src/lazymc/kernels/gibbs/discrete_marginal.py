"""A model with all its sites summed out, as mixtures and hidden Markov models are written for Stan.

The chain moves only the parameters, and each kept draw gets its sites from their conditional
distribution. Both rest on the factor graph, so the model itself is run on every kept draw, and on
some proposals and random neighbours of those. Its density must be the one that the tables gave:
the Metropolis test of the draw must be certain to pass. If it is not, inference starts again with
Gibbs updates.

If a number of components decides how many values the sites have, it stays a parameter. Each run
then takes the least of several blocks that has room for its sites.
"""

import math
from dataclasses import field, replace
from typing import Any

import numpy as np

from lazymc.compiler.hashing import mix, scramble
from lazymc.compiler.primitives import attempt
from lazymc.deferred import dataclass
from lazymc.kernels.gibbs.dependence import FactorGraph
from lazymc.kernels.gibbs.sites import JointRun
from lazymc.kernels.gibbs.tables import Block, TableRun, narrow_blocks
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Rejected, Run
from lazymc.language.trace import Trace
from lazymc.transforms.agreement import AS_WRITTEN, MisreadGraph, differ, on_whole
from lazymc.transforms.conjugacy.solution import copy_choices
from lazymc.transforms.slicing import Sliced

CHECK_EVERY = 8  # runs that are not for a kept draw
RUNS_PER_VALUE = 4  # see `is_cheap`
TRIES = 30  # for a run of positive weight


@dataclass(frozen=True)
class DiscreteMarginal(Sliced):
    """Its weight is the sum over the sites of their prior times the weight as written."""

    blocks: list[Block] = field(kw_only=True)  # from the least; one, unless sites are resized
    # With no parameters, the tables and messages never change. Entry 0 then has the whole weight.
    known: Any = field(default=None, kw_only=True)

    @property
    def block(self) -> Block:
        return self.blocks[0]

    def has_exact_updates(self) -> bool:
        return True

    def summed_labels(self, trace: Trace) -> int:
        return len(self.block.sizes)

    def is_cheap(self) -> bool:
        """Whether its tables take so few runs that it beats a sweep of the model's loops."""
        if self.block.numbering.is_resized():
            return True  # under a sweep, the labels hold their count where it is
        return len(self.block.levels) <= RUNS_PER_VALUE * int(self.block.sizes.max())

    def weigh(self, run: Run) -> None:
        self.summed(run)

    def __call__(self, run: Run) -> None:
        if run.sweep.way == AS_WRITTEN:
            self.as_written(run)
            return
        if not (run.describing and run.stock and run.stocked == run.old.values):
            self.evaluate(run)
        if run.describing:
            run.whole.logw = run.stock.pop()
            on_whole(self.as_written, run)

    def evaluate(self, run: Run) -> None:
        """Weigh a run. If it is likely to be the next draw, put that in `run.whole` at once."""
        tables, rng = self.new_tables(run), Rng(scramble(mix(run.key, 1)))
        try:
            alive = attempt(self.fill, tables)
        except Exception as error:
            self.has_weight(tables)  # which raises it again, unless impossible values caused it
            raise MisreadGraph from error
        if not alive:
            run.new.passed += tables.new.passed
            if run.new.logw > -math.inf and self.has_weight(tables):
                raise MisreadGraph
            run.reject()
        if run.describing or run.recording:
            joint = self.checked_draw(tables, rng, 0)
            run.whole.clear()
            copy_choices(run.new, 0, len(run.new.values), run.whole)
            copy_choices(joint.chosen, 0, len(joint.chosen.values), run.whole)
            run.stock[:], run.stocked[:] = [joint.new.logw + run.new.log_reference], run.new.values
        if not run.describing and rng.below(CHECK_EVERY) == 0:
            self.checked_draw(tables, rng, int(len(tables.values) ** rng.uniform() ** 2 + 0.5) - 1)

    def new_tables(self, run: Run) -> TableRun:
        values = np.zeros(len(self.block.sizes), np.int64)
        table = np.zeros(0) if self.known is None else self.known
        tables = TableRun(outer=run, values=values, block=self.block, table=table)
        tables.lows, tables.steps, tables.summing = self.block.lows, values, True
        tables.numbering = self.block.numbering
        return tables

    def summed(self, run: Run) -> TableRun:
        tables = self.new_tables(run)
        self.fill(tables)
        return tables

    def fill(self, tables: TableRun) -> None:
        """Fill the tables, and weigh the outer run."""
        run = tables.outer
        run.start()
        if self.known is None:  # otherwise the model is not even compiled for its tables
            while not attempt(tables.tabulate, Model(self.weights, self.args), tables.values):
                self.make_room(tables)
            elimination = tables.block.elimination
            tables.table[0] += elimination.log_total(tables.table)
            run.work += elimination.work
        if tables.table[0] == -math.inf:
            raise Rejected
        run.new.passed += tables.new.passed + len(tables.values)
        run.weigh(float(tables.table[0]), "`observe`")

    def make_room(self, tables: TableRun) -> None:
        """Give tables whose run has ended early a larger block, if that was the reason."""
        if tables.cramped < 0:
            raise Rejected
        for block in self.blocks:
            if block.sizes[tables.cramped] >= tables.needed:
                tables.block, tables.cramped, tables.delayed = block, -1, 0
                return
        raise MisreadGraph

    def has_weight(self, tables: TableRun) -> bool:
        """Whether the model has some weight at these parameters, with sites from their prior."""
        joint = JointRun(outer=tables.outer, values=tables.values, parameters=tables.parameters)
        joint.numbering, joint.free = tables.numbering, True
        return attempt(joint.play, Model(self.weights, self.args))

    def checked_draw(self, tables: TableRun, rng: Rng, changes: int) -> JointRun:
        """Draw the sites, change some at random, and compare the tables with the model there."""
        block, table, run = tables.block, tables.table, tables.outer
        levels, count = np.zeros(len(block.sizes), np.int64), len(run.new.values)
        log_chance = block.elimination.draw(table, levels, rng)
        for _ in range(changes):
            site = rng.below(len(levels))
            levels[site] = rng.below(block.sizes[site])
        joint = JointRun(outer=run, values=levels + block.lows, parameters=tables.parameters)
        joint.numbering, found = block.numbering, -math.inf
        if attempt(joint.play, Model(self.weights, self.args)):
            found = joint.log_prior + joint.new.logw
        if changes:  # the run has put any empty sites back to 0
            log_chance = block.elimination.log_chance(table, joint.values - block.lows)
        elif block.numbering.width > 1 and (joint.values != levels + block.lows).any():
            raise MisreadGraph  # the tables count one run several times
        claimed = run.new.logw - run.new.log_reference + log_chance
        alike = found == claimed or (min(found, claimed) > -math.inf and not differ(found, claimed))
        if not alike or len(run.new.values) != count:
            raise MisreadGraph
        return joint


@np.errstate(all="ignore")
def discrete_marginal(model: Model, weights: Any, graph: FactorGraph) -> DiscreteMarginal | None:
    """The model so transformed, if its graph allows that. `weights` is the function of that graph.

    A parameter whose prior depends on a site would have no prior of its own.
    """
    if not graph.complete or graph.counts.any() or min(graph.scopes, default=0) < 0:
        return None
    blocks = narrow_blocks(graph)
    if not blocks:
        return None
    parts = (model.function, model.args, model.reject_on, model.probes)
    made = DiscreteMarginal(*parts, weights=weights, blocks=blocks)
    for key in range(TRIES):
        run = Run(key=key)
        try:
            tables = made.summed(run)
            made.checked_draw(tables, Rng(key), 0)
        except MisreadGraph:
            return None
        except (Exception, Rejected):
            if run.work > 10_000:
                break
        else:
            return made if run.new.addresses else replace(made, known=tables.table)
    return made
