"""A model with some of its choices integrated out."""

from dataclasses import dataclass
from typing import Any, ClassVar

from lazymc.compiler.primitives import attempt, fields_of
from lazymc.errors import Disagreement
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.transforms.linear.integrating import Integrating


@dataclass(frozen=True)
class Conditional(Model):
    """Draws the unknowns given the values that a run holds, and puts them all in `run.whole`.

    Which choices a run makes, and their distributions, do not depend on the unknowns. So given the
    others, the unknowns are normal, gamma or beta, and their integral is the marginal weight.
    """

    weights: Any = None  # a function with the same choices and weights, whatever it returns
    chooses: Any = None

    def __call__(self, run: Run) -> None:
        inner = self.integrated(run, True)
        inner.note_holes()
        inner.fill_holes()

    def integrated(self, run: Run, drawing: bool) -> Integrating:
        inner = Integrating(*fields_of(run), self.chooses)  # type: ignore[call-arg]
        if drawing:
            inner.describing, inner.new = True, run.whole
        self.solve(run, inner)
        return inner

    def solve(self, run: Run, inner: Integrating) -> None:
        """Run the model on unknowns, in a copy of the run."""
        try:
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
    charted: ClassVar[bool] = False

    def __call__(self, run: Run) -> None:
        inner = self.integrated(run, run.describing)
        if run.describing:
            inner.fill_holes()
            on_whole(self.as_written, run)


def on_whole(model: Any, run: Run) -> None:
    """Run a model, holding the values of `run.whole`."""
    current, whole = run.old, run.whole
    run.held[:] = whole.values
    run.by_value[:] = [True] * len(whole.values)
    run.follow(whole)
    try:
        if not attempt(model, run):
            raise Disagreement
    finally:
        run.follow(current)
