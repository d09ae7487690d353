"""Gives a log density its model. Not compiled."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from lazymc.compiler.signatures import Linked
from lazymc.deferred import dataclass
from lazymc.density.unconstrain import Unconstrained, run_unconstrained
from lazymc.language.model import Model

Runner = Callable[[Model, Unconstrained], None]

_steppers: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Interpreted:
    model: Model

    def __call__(self, unconstrained: Unconstrained) -> None:
        run_unconstrained(self.model, unconstrained)

    def __deepcopy__(self, memo: Any) -> "Interpreted":
        return self


def runner_for(model: Any, function: Runner = run_unconstrained) -> Callable[[Unconstrained], None]:
    """A function such as `run_unconstrained` for a walker's model, at the same speed."""
    if isinstance(model, Linked):
        return model.sibling(function, Unconstrained())  # type: ignore[attr-defined, no-any-return]
    return Interpreted(model) if function is run_unconstrained else partial(function, model)


def natively(runner: Any, step: Callable[[Any], None], state: Any) -> tuple[str, int] | None:
    """Take one step as machine code, with a tape of the runner's own.

    If it is abandoned, the state stays as it was, and the result is the user's line, if known.
    """
    from lazymc.compiler.runtime.stepper import Stepper

    steppers, key = _steppers.setdefault(runner, {}), (step, threading.get_ident())
    if key not in steppers:
        steppers[key] = Stepper(step, state)
    _, finished = steppers[key].try_batch(state, 1)
    return steppers[key].position if finished is None else None
