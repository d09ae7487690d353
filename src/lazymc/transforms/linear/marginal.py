"""A model with some of its choices integrated out."""

from dataclasses import dataclass
from typing import Any, ClassVar

from lazymc.compiler.primitives import attempt, fields_of
from lazymc.errors import Disagreement
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.transforms.linear.integrating import Integrating


@dataclass(frozen=True)
class Marginal(Model):
    """The posterior of the other choices is unchanged, and the unknowns are drawn for kept draws.

    Which choices a run makes, and their distributions, do not depend on the unknowns. So given the
    others, the unknowns are normal, gamma or beta, and their integral is the marginal weight.
    """

    weights: Any = None  # a function with the same choices and weights, whatever it returns
    chooses: Any = None
    as_written: Any = None  # compiled apart, since there the same functions give numbers

    partial: ClassVar[bool] = True

    def __call__(self, run: Run) -> None:
        inner = Integrating(*fields_of(run), self.chooses)  # type: ignore[call-arg]
        if run.describing:
            inner.new = run.whole
        try:
            Model(self.weights, self.args).value(inner)
            factors = inner.integrate()
        except Exception as error:
            raise Disagreement from error  # only the model as written can say what happens here
        finally:
            run.work, run.log_prior_ratio = inner.work, inner.log_prior_ratio
            run.log_held = inner.log_held
        if run.describing:
            inner.fill_holes(factors)
            self.describe(run)

    def describe(self, run: Run) -> None:
        """Run the model as written, holding the values of `run.whole`."""
        current, whole = run.old, run.whole
        run.held[:] = whole.values
        run.by_value[:] = [True] * len(whole.values)
        run.follow(whole)
        try:
            if not attempt(self.as_written, run):
                raise Disagreement
        finally:
            run.follow(current)
