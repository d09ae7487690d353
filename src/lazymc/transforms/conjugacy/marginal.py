"""A model with some of its choices integrated out."""

import math
from typing import Any, ClassVar

from lazymc.compiler.hashing import mix, scramble
from lazymc.compiler.primitives import fields_of, folded, outlined
from lazymc.deferred import dataclass
from lazymc.errors import Disagreement
from lazymc.language.addresses import ROOT
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.transforms.agreement import AS_WRITTEN, is_checked, on_whole
from lazymc.transforms.conjugacy.forms import Vector
from lazymc.transforms.conjugacy.lifting import at_lifted
from lazymc.transforms.conjugacy.marginalising import Marginalising

STOCK = 1024  # values


@dataclass(frozen=True)
class Conditional(Model):
    """Draws the unknowns given the values that a run holds, and puts them all in `run.whole`.

    Which choices a run makes, and their distributions, do not depend on the unknowns. So given the
    others, the unknowns have a posterior in closed form, and their integral is the marginal weight.
    """

    weights: Any = None  # a function with the same choices and weights, whatever it returns
    chooses: Any = None

    def __call__(self, run: Run) -> None:
        redraw(self.integrated(run))

    def integrated(self, run: Run) -> Marginalising:
        inner = Marginalising(*fields_of(run), self.chooses)  # type: ignore[call-arg]
        self.solve(run, inner)
        return inner

    def solve(self, run: Run, inner: Marginalising) -> None:
        """Run the model on unknowns, in a copy of the run."""
        try:
            if folded(self.chooses, Vector):
                Model(at_lifted(self.weights, ROOT), self.args).value(inner)
            else:
                Model(self.weights, self.args).value(inner)
            inner.integrate()
        except Exception as error:
            raise Disagreement from error  # only the model as written can say what happens here
        finally:
            run.work, run.log_prior_ratio = inner.work, inner.log_prior_ratio
            run.log_held = inner.log_held


@dataclass(frozen=True)
class Marginal(Conditional):
    """The other choices keep their posterior, and the unknowns are drawn for kept draws."""

    as_written: Any = None  # compiled apart, since there the same functions give numbers

    partial: ClassVar[bool] = True
    takes_any_run: ClassVar[bool] = False

    def __call__(self, run: Run) -> None:
        if run.sweep.way == AS_WRITTEN:
            self.as_written(run)
            return
        if not (run.describing and run.stock and run.stocked == run.old.values):
            earlier, inner = run.work, self.integrated(run)
            if run.describing or run.recording:  # a proposal is then likely to be the next draw
                restock(run, inner, earlier)
        if run.describing:
            values, run.whole.logw = run.whole.values, run.stock.pop()
            for i in range(len(values) - 1, -1, -1):
                values[i] = run.stock.pop()
            on_whole(self.as_written, run)


@outlined
def restock(run: Run, inner: Marginalising, earlier_work: int) -> None:
    """One draw; or if all choices are normal unknowns, ever more from the one factorisation.

    The values of each are followed by its claim: see `on_whole`.
    """
    inner.complete(run.whole)
    run.stock[:], run.stocked[:] = run.whole.values, inner.new.values
    run.stock.append(run.whole.logw)
    if inner.holes and not (inner.new.values or inner.tallies):
        for spare in range(min(earlier_work, STOCK) // len(inner.holes)):
            key = scramble(mix(inner.key, spare))
            normals = inner.normals(key, [1.0])
            for hole in inner.holes:
                run.stock.append(normals[inner.factors.ranks[hole.variable]])
            run.stock.append(inner.log_joint_of_normals(key) if is_checked(key) else math.nan)


def redraw(inner: Marginalising) -> None:
    """Draw the unknowns of a swept run, and tell the sweep so."""
    for hole in inner.holes:
        inner.sweep.note(hole.address)
    inner.complete(inner.whole)
