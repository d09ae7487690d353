"""Gives a chart its model. Not compiled."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from lazymc.compiler.signatures import Linked
from lazymc.transforms.gradients.chart import Chart, use_chart

_steppers: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()


def runner_for(model: Any) -> Callable[[Chart], None]:
    """`use_chart` for a walker's model, at the same speed."""
    if isinstance(model, Linked):
        return model.sibling(use_chart, Chart())  # type: ignore[attr-defined, no-any-return]
    return partial(use_chart, model)


def natively(runner: Any, step: Callable[[Any], None], state: Any) -> str:
    """Take one step as machine code, with a tape of the runner's own.

    If that is abandoned, the state stays as it was and the result is "file:line", or "?".
    """
    from lazymc.compiler.runtime.stepper import Stepper

    steppers, key = _steppers.setdefault(runner, {}), (step, threading.get_ident())
    if key not in steppers:
        steppers[key] = Stepper(step, state)
    _, finished = steppers[key].try_batch(state, 1)
    return "" if finished is not None else steppers[key].position or "?"
