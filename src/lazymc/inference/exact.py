"""`exact`: enumeration, with the checks of every entry point when it is not within a model."""

import contextvars
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled
from lazymc.compiler.stack import on_deep_stack
from lazymc.deferred import dataclass
from lazymc.enumeration.enumerated import Enumerated
from lazymc.enumeration.queries import nested_query
from lazymc.enumeration.query import Query, query_within
from lazymc.enumeration.solver import SOLVER, Solver
from lazymc.inference.arguments import options
from lazymc.inference.arguments.data import is_intact
from lazymc.inference.arguments.data_errors import naming_flaws
from lazymc.inference.arguments.hints import hinting
from lazymc.inference.arguments.keywords import by_position
from lazymc.inference.execution.engine import Engine
from lazymc.inference.validation.replay_check import close, explain_difference
from lazymc.language.delayed import check_function
from lazymc.language.model import Model
from lazymc.language.results import flatten
from lazymc.language.run import RUN

REPLAYED = (1, 4, 16, 64)  # these runs are made twice


def exact(
    model: Callable[..., Any],
    *args: Any,
    tolerance: float = 0.0,
    reject_on: Any = (),
    **data: Any,
) -> Enumerated:
    """The distribution of `model(*args, **data)`, by trying every way that its choices can fall.

    With a `tolerance`, the least likely runs are left out, up to that much prior probability.
    Inside another model this is a query of its own: its conditions and weights do not touch the
    outer run, and memoised values from outside are given, not inferred. Exceptions in `reject_on`
    count as weight zero.
    """
    check_function("exact", model)
    if not (isinstance(tolerance, NUMBER) and 0 <= tolerance < 1):
        refuse_tolerance(tolerance)
    if not compiled() and RUN.get() is None:
        return outermost(*by_position(exact, model, args, data), reject_on, float(tolerance))
    errors = tuple(reject_on) if isinstance(reject_on, (list, tuple)) else (reject_on,)
    return nested_query(model, args, data, errors, float(tolerance))


def refuse_tolerance(tolerance: Any) -> NoReturn:
    raise options.refuse("tolerance", tolerance, "a probability below 1, such as 1e-6")


def outermost(
    function: Callable[..., Any], args: tuple[Any, ...], reject_on: Any, tolerance: float
) -> Enumerated:
    def work() -> Enumerated:
        model, query = options.model_from(function, args, reject_on), Checked(originals=args)
        SOLVER.set(solver := Solver())
        key = solver.keys.of((function, args))
        with naming_flaws(model), hinting():
            answer = solver.once(key, model, lambda: solver.solve(model, query, tolerance))
            query.check_data(model, [])
        return answer  # type: ignore[no-any-return]

    try:
        return contextvars.copy_context().run(work)
    except RecursionError:  # only then, since errors in another thread lose the caller's line
        return on_deep_stack(lambda: contextvars.copy_context().run(work))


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
        again.path, again.floor = list(self.path), self.floor
        results: list[Any] = []
        if again.play(model, results):
            repeated: list[float] = []
            same = flatten(results[0], repeated) == shape
            if same and close([again.new.logw, *repeated], [self.new.logw, *numbers]):
                return
        explain_difference(Engine(model, False), self.originals, choices)
