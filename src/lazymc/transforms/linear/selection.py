"""Decides which choices to integrate out. It goes by label, once for all runs."""

import functools
from collections.abc import Callable
from dataclasses import replace

from lazymc.compiler.ir import CompileError
from lazymc.compiler.runtime.unit import Native
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.transforms.analysis import program_of
from lazymc.transforms.linear import proof
from lazymc.transforms.linear.integrating import Label, Labels, chooser
from lazymc.transforms.linear.marginal import Marginal
from lazymc.transforms.linear.trials import Trials
from lazymc.transforms.slicing import Slice

MOST_LABELS = 12  # that are tried one by one


def integrated(
    model: Model, cut: Slice | None, always: bool = False
) -> tuple[Marginal | None, list[str]]:
    """The model with all integrated out that can be, if that pays or `always`; and what was found.

    With a `cut`, what only the result needs is no obstacle.
    """
    if model.reject_on:
        return None, []  # what a form raises would count as weight zero
    weights = cut.function() if cut else model.function
    trials = Trials(Model(weights, model.args))
    if not (candidates := trials.candidates()):
        return None, []
    # No form is made unless it is sure to stay within its run.
    if leak := proof.obstacle(cut.analysis.program if cut else program_of(model)):
        return None, notes(Labels(), dict.fromkeys(candidates, leak))
    labels, obstacles = most_of(candidates, trials.obstacle)
    if labels and not (always or trials.pays(labels)):
        return None, [f"Not integrated out, as it would not pay: {listed(labels)}."]
    if not labels:
        return None, notes(labels, obstacles)
    marginal = Marginal(
        *(model.function, model.args, model.reject_on, model.probes),
        weights=weights,
        as_written=Native(Model.__call__, model, Run()),
    )

    @functools.cache
    def obstacle(some: Labels) -> str | None:
        return trials.obstacle(some) or on_any_path(replace(marginal, chooses=chooser(some)))

    proved, more = most_of([label for label in candidates if label in labels], obstacle)
    worth = proved == labels or (proved and (always or trials.pays(proved)))
    if not worth:
        return None, notes(frozenset(), obstacles | more)
    return replace(marginal, chooses=chooser(proved)), notes(proved, obstacles | more)


def on_any_path(marginal: Marginal) -> str | None:
    """What stands in the way on some path. If nothing does, the engine finds this code compiled."""
    try:
        program = Native(Marginal.__call__, marginal, Run()).loaded.unit.blueprint.program
    except CompileError as error:
        return str(error)
    assert program
    return proof.obstacle(program)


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


def notes(labels: Labels, obstacles: dict[Label, str]) -> list[str]:
    """A sentence on what was integrated out, and one on each thing that stopped more."""
    lines = [f"Integrated out: {listed(labels)}."] if labels else []
    for reason in dict.fromkeys(obstacles.values()):
        stopped = frozenset(label for label in obstacles if obstacles[label] == reason)
        lines.append(f"Not integrated out: {listed(stopped)}.\n{reason}")
    return lines


def listed(labels: Labels) -> str:
    names = (f"`{name}`" if name else f"each unnamed `{cls.__name__}`" for name, cls in labels)
    return ", ".join(sorted(names))
