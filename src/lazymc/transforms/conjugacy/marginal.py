"""A model with some of its choices integrated out."""

from dataclasses import field
from typing import Any, ClassVar

from lazymc.compiler.primitives import fields_of, folded
from lazymc.deferred import dataclass
from lazymc.errors import Disagreement
from lazymc.language.addresses import ROOT
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.transforms.agreement import AS_WRITTEN, on_whole
from lazymc.transforms.conjugacy.forms import Vector
from lazymc.transforms.conjugacy.lifting import at_lifted
from lazymc.transforms.conjugacy.marginalising import Marginalising
from lazymc.transforms.conjugacy.solution import Solution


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
            inner = self.integrated(run)
            if run.describing or run.recording:  # a proposal is then likely to be the next draw
                inner.solution().complete(run.whole, run.key)
                run.stock[:], run.stocked[:] = [run.whole.logw], run.new.values
        if run.describing:
            run.whole.logw = run.stock.pop()
            on_whole(self.as_written, run)


@dataclass(frozen=True)
class ClosedForm:
    """The runs of a `Solved` model. None of its code is the user's, so models share it."""

    solution: Solution
    as_written: Any

    def __call__(self, run: Run) -> None:
        if run.sweep.way == AS_WRITTEN:
            self.as_written(run)
        elif run.describing:
            self.solution.complete(run.whole, run.key)
            on_whole(self.as_written, run)
        else:
            run.start()
            new, known = run.new, self.solution.trace
            new.logw, new.passed, new.improper = known.logw, known.passed, known.improper


@dataclass(frozen=True)
class Solved(Model):
    """A model whose choices are all unknowns. Its runs are all alike, so CPython has made one."""

    closed_form: Any = field(kw_only=True)  # compiled apart

    partial: ClassVar[bool] = True
    takes_any_run: ClassVar[bool] = False

    def __call__(self, run: Run) -> None:
        self.closed_form(run)


def redraw(inner: Marginalising) -> None:
    """Draw the unknowns of a swept run, and tell the sweep so."""
    for hole in inner.holes:
        inner.sweep.note(hole.address)
    inner.solution().complete(inner.whole, inner.key)
