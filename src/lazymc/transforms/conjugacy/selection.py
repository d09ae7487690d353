"""Decides which choices to integrate out. It goes by label, once for all runs."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from lazymc.compiler.answers import answer
from lazymc.compiler.ir import CompileError
from lazymc.compiler.runtime.unit import Native
from lazymc.distributions import Beta, Uniform
from lazymc.distributions.gamma import LogGamma
from lazymc.language.model import Model
from lazymc.language.roles import STICK
from lazymc.language.run import Run
from lazymc.transforms.analysis import ask
from lazymc.transforms.conjugacy import proof
from lazymc.transforms.conjugacy.marginal import ClosedForm, Conditional, Marginal, Solved
from lazymc.transforms.conjugacy.marginalising import Label, Labels
from lazymc.transforms.conjugacy.trials import Trials
from lazymc.transforms.slicing import Slice

MOST_LABELS = 12  # that are tried one by one

C = TypeVar("C", bound=Conditional)


class Selection:
    """The `labels` that trials find no fault with, and what stops the other candidates.

    With a `cut`, what only the result needs is no obstacle.
    """

    def __init__(self, model: Model, cut: Slice | None) -> None:
        self.model, self.weights = model, cut.function() if cut else model.function
        self.analysed = cut.analysis.model if cut else model
        self.labels, self.obstacles = Labels(), dict[Label, str]()
        if model.reject_on:
            return  # what a form raises would count as weight zero
        self.trials = Trials(Model(self.weights, model.args))
        if not (candidates := self.trials.candidates()):
            return
        # No form is made unless it is sure to stay within its run.
        if leak := ask(proof.obstacle, self.analysed):
            self.obstacles = dict.fromkeys(candidates, leak)
        else:
            self.labels, self.obstacles = most_of(candidates, self.trials.obstacle)

    def solved(self) -> Solved | None:
        """The model in closed form, if no choice is left.

        It then has only the path that the trials took, on which any other use of a form would have
        raised. So it needs no proof, unless it may ask for the type of one.
        """
        if not self.leaves_nothing():
            return None
        inspects = ask(proof.may_inspect, self.analysed)
        if inspects and not (self.marginal(always=True) and self.leaves_nothing()):
            return None
        model, run = self.model, self.trials.integrating(self.labels)[0]
        parts = (model.function, model.args, model.reject_on, model.probes)
        solution = replace(run.solution(), factors=run.factors.for_draws())
        form = ClosedForm(solution, Native(Model.__call__, model, Run()))
        return Solved(*parts, closed_form=Native(ClosedForm.__call__, form, Run()))

    def leaves_nothing(self) -> bool:
        return bool(self.labels) and not self.trials.integrating(self.labels)[0].new.values

    def marginal(self, always: bool = False) -> Marginal | None:
        """The model with all integrated out that can be, if that pays or `always`."""
        model = self.model

        def make() -> Marginal:
            parts = (model.function, model.args, model.reject_on, model.probes)
            return Marginal(*parts, self.weights, None, Native(Model.__call__, model, Run()))

        return self.proved(make, lambda labels: always or self.trials.pays(labels))

    def conditional(self, weights: Callable[..., Any]) -> Native | None:
        """What redraws those choices after a sweep, if that costs no more than the sweep.

        The swept model's `weights` may make fewer choices than the trials did.
        """
        if not self.labels:
            return None
        made = Conditional(weights, self.model.args, weights=weights)
        found = self.proved(lambda: made, self.trials.is_cheap)
        return Native(Conditional.__call__, found, Run()) if found else None

    def share_names(self) -> set[str]:
        """Those of the Dirichlet and beta choices that trials met."""
        labels = self.trials.counts
        return {name for name, family in labels if family in (LogGamma, Beta) and name != STICK}

    def proved(self, make: Callable[[], C], worth: Callable[[Labels], bool]) -> C | None:
        """A model with the labels that are safe on every path. The others become obstacles."""
        if not (self.labels and worth(self.labels)):
            return None
        made = make()

        def choosing(some: Labels) -> C:
            return replace(made, chooses=self.trials.chooser(some))

        @functools.cache
        def obstacle(some: Labels) -> str | None:
            return self.trials.obstacle(some) or on_any_path(choosing(some))

        hopeful = [label for label in self.trials.candidates() if label in self.labels]
        self.labels, more = most_of(hopeful, obstacle)
        self.obstacles |= more
        if not (self.labels and worth(self.labels)):
            return None
        return choosing(self.labels)

    def notes(self, outcome: str) -> list[str]:
        """A sentence on what became of the labels, and one on each thing that stopped more.

        Most uniform choices are places, not levels, so it is no news that they stay.
        """
        obstacles = {label: why for label, why in self.obstacles.items() if label[1] is not Uniform}
        lines = [f"{outcome}: {listed(self.labels)}."] if self.labels else []
        for reason in dict.fromkeys(obstacles.values()):
            stopped = frozenset(label for label, own in obstacles.items() if own == reason)
            lines.append(f"Not integrated out: {listed(stopped)}.\n{reason}")
        return lines


def on_any_path(model: Conditional) -> str | None:
    """What stands in the way on some path. If nothing does, the engine finds this code compiled."""
    try:
        unit = Native(type(model).__call__, model, Run()).loaded.unit
    except CompileError as error:
        return str(error)
    return answer(proof.obstacle, unit.call).value


def most_of(
    candidates: list[Label], obstacle: Callable[[Labels], str | None]
) -> tuple[Labels, dict[Label, str]]:
    """All the candidates, or else as many as go together; and what stops each of the rest."""
    if not candidates or (found := obstacle(frozenset(candidates))) is None:
        return frozenset(candidates), {}
    chosen, obstacles = Labels(), dict.fromkeys(candidates, found)
    growing = 1 < len(candidates) <= MOST_LABELS
    while growing:  # a parent can go only once its children have
        growing = False
        for label in list(obstacles):
            if reason := obstacle(chosen | {label}):
                obstacles[label] = reason
            else:
                chosen, growing = chosen | {label}, True
                del obstacles[label]
    return chosen, obstacles


def listed(labels: Labels) -> str:
    names = (f"`{name}`" if name else f"each unnamed `{cls.__name__}`" for name, cls in labels)
    return ", ".join(sorted(names))
