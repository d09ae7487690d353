"""`exact`: enumeration, with the checks of every entry point when it is not within a model."""

import contextvars
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from lazymc.compiler.primitives import compiled
from lazymc.compiler.stack import on_deep_stack
from lazymc.enumeration.enumerated import Enumerated
from lazymc.enumeration.queries import nested_query, query_within
from lazymc.enumeration.query import Query
from lazymc.enumeration.search import name_of, search
from lazymc.errors import fail
from lazymc.inference.arguments import options
from lazymc.inference.arguments.data import copy_of, is_intact
from lazymc.inference.arguments.data_errors import naming_flaws
from lazymc.inference.arguments.hints import hinting
from lazymc.inference.arguments.keywords import by_position
from lazymc.inference.execution.engine import Engine
from lazymc.inference.validation.replay_check import close, explain_difference
from lazymc.language.delayed import check_function
from lazymc.language.keys import is_key
from lazymc.language.model import Model
from lazymc.language.results import flatten
from lazymc.language.run import RUN

REPLAYED = (1, 4, 16, 64)  # these runs are made twice


def exact(model: Callable[..., Any], *args: Any, reject_on: Any = (), **data: Any) -> Enumerated:
    """The distribution of `model(*args, **data)`, by trying every way that its choices can fall.

    Inside another model this is a query of its own: its conditions and weights do not touch the
    outer run, and memoised values from outside are given, not inferred. Exceptions in `reject_on`
    count as weight zero.
    """
    check_function("exact", model)
    if not compiled():
        if RUN.get() is None:
            return outermost(*by_position(exact, model, args, data), reject_on)
        if data or not is_key(args):
            return checked_query(model, args, data, reject_on)
    return nested_query(model, args, data, reject_on)


def checked_query(
    function: Callable[..., Any], args: tuple[Any, ...], data: dict[str, Any], reject_on: Any
) -> Enumerated:
    """A query within a model, in CPython, whose arguments it could change but must not."""
    before = copy_of((args, data))
    answer = nested_query(function, args, data, reject_on)
    if not is_intact(copy_of((args, data)), before):
        fail(
            f"{name_of(Model(function, args))} changes its data, so no two runs see the same",
            "have it work on a copy, such as `list(data)` or `data.copy()`.",
        )
    return answer


def outermost(function: Callable[..., Any], args: tuple[Any, ...], reject_on: Any) -> Enumerated:
    def work() -> Enumerated:
        model = options.model_from(function, args, reject_on)
        with naming_flaws(model), hinting():
            query = Checked(originals=args)
            answer = search(model, query, [])
            query.check_data(model, [])
        return answer

    try:
        return contextvars.copy_context().run(work)
    except RecursionError:  # only then, since errors in another thread lose the caller's line
        return on_deep_stack(work)


@dataclass
class Checked(Query):
    """A query that checks the data after runs 1, 2, 4, 8 and so on, and replays the early ones."""

    originals: tuple[Any, ...] = ()
    runs: int = 0
    nested: ClassVar[bool] = False

    def play(self, model: Model, results: list[Any]) -> bool:
        returned = super().play(model, results)
        self.runs += 1
        if self.runs & (self.runs - 1) == 0:
            choices = list(self.taken().values())
            self.check_data(model, choices)
            if returned and self.runs in REPLAYED:
                self.check_replay(model, choices, results[-1])
        return returned

    def check_data(self, model: Model, choices: list[float]) -> None:
        if not is_intact(model.args, self.originals):
            explain_difference(Engine(model, False), self.originals, choices)

    def check_replay(self, model: Model, choices: list[float], value: Any) -> None:
        """Check that the same choices give the same weight and value again."""
        numbers: list[float] = []
        shape, again = flatten(value, numbers), query_within(self)
        again.path += self.path
        results: list[Any] = []
        if again.play(model, results):
            repeated: list[float] = []
            same = flatten(results[0], repeated) == shape
            if same and close([again.new.logw, *repeated], [self.new.logw, *numbers]):
                return
        explain_difference(Engine(model, False), self.originals, choices)
