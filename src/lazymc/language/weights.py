"""The three ways to weigh a run."""

import math
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled, is_opaque
from lazymc.distributions.base import Distribution
from lazymc.distributions.shapes import (
    DRAW_FROM_IT,
    UNLABELLED,
    as_numbers,
    check_order,
    is_sequence,
    plain,
)
from lazymc.errors import Arithmetic, brief, fail
from lazymc.language.run import current_run

MOST_PARTS = 100  # of a mixture: a longer list is taken for numbers
NUMBER_OR_ARRAY = (*NUMBER, np.ndarray)


def observe(dist: Distribution, value: Any, name: str | None = None) -> None:
    """Weigh the run by the density of `value`.

    An array, list or column is observed element by element. The parameters broadcast to the value,
    never the value to them.
    """
    if not compiled() and type(value) not in UNLABELLED and isinstance(dist, Distribution):
        check_order((value, *parameters_within(dist)))
    current_run().observe(dist, value, name)


def parameters_within(dist: Distribution) -> Iterator[Any]:
    """The parameters of a distribution and of those that it is made from."""
    for part in getattr(dist, "__dict__", {}).values():
        for one in part if isinstance(part, (list, tuple)) and len(part) < MOST_PARTS else (part,):
            yield from parameters_within(one) if isinstance(one, Distribution) else (one,)


def condition(ok: Any) -> None:
    """Give the run weight zero, which ends it at once, unless `ok` holds."""
    if not isinstance(ok, bool):
        check_truth_value(ok)
    run = current_run()
    run.weigh(0.0, "`condition`")
    if not ok:
        run.reject()


def check_truth_value(ok: Any) -> None:
    """Refuse what Python takes for true, though nobody who passes it means that."""
    many = isinstance(ok, (list, tuple)) or (isinstance(ok, np.ndarray) and ok.size != 1)
    if many or (not compiled() and isinstance(ok, Iterator)):
        fail(f"`condition` needs one truth value, not {brief(ok)}", "use `all(...)` or `any(...)`.")
    if isinstance(ok, Distribution):
        fail(f"`condition` needs one truth value, not {ok.describe()}", DRAW_FROM_IT)
    if not compiled() and isinstance(ok, (FunctionType, MethodType)):
        fail("`condition` needs one truth value, not a function", "call it.")
    if isinstance(ok, NUMBER_OR_ARRAY) and ok != ok:
        fail("`condition` was given NaN, which is neither true nor false", "give it a comparison.")


def factor(logw: Any, name: str | None = None) -> None:
    """Multiply the run's weight by `exp(logw)`. An array, list or column is summed.

    With a name, each element counts as the log likelihood of an observation of that name.
    """
    if not (name is None or isinstance(name, str)):
        fail(f"the name of a `factor` is a string, not {brief(name)}", "give it one log weight.")
    total = sum_of(logw)
    if not total < math.inf:
        fix = "a log weight is a finite number, or -inf for weight 0."
        fail(f"the log weight is {total}", fix, Arithmetic.NAN)
    run = current_run()
    if isinstance(logw, np.ndarray):
        run.weigh_elements(logw, total)
    else:
        run.weigh(total, "`factor`")
    if not compiled() and hasattr(run, "note_factor"):
        run.note_factor(logw, name)


def sum_of(logw: Any) -> float:
    """The log weight that an argument of `factor` stands for."""
    if isinstance(logw, NUMBER):
        return float(logw if compiled() else plain(logw))
    if not (isinstance(logw, np.ndarray) or is_sequence(logw) or is_opaque(logw)):
        fail(f"`factor` needs a number or an array, not {brief(logw)}", "add up many with `sum`.")
    return float(as_numbers(logw).sum())
