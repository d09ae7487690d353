"""The three ways to weigh a run."""

import math
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled
from lazymc.distributions.base import Distribution
from lazymc.distributions.shapes import DRAW_FROM_IT
from lazymc.errors import brief, fail
from lazymc.language.run import current_run

NUMBER_OR_ARRAY = (*NUMBER, np.ndarray)


def observe(dist: Distribution, value: Any, name: str | None = None) -> None:
    """Weigh the run by the density of `value`.

    An array, list or column is observed element by element. The parameters broadcast to the value,
    never the value to them.
    """
    current_run().observe(dist, value, name)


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


def factor(logw: Any) -> None:
    """Multiply the run's weight by `exp(logw)`."""
    if isinstance(logw, np.ndarray) and logw.ndim == 0:
        logw = logw.item()
    if not isinstance(logw, NUMBER):
        fail(f"`factor` needs one number, not {brief(logw)}", "add up many with `sum(...)`.")
    if not logw < math.inf:
        fail(f"the log weight is {logw}", "a log weight is a finite number, or -inf for weight 0.")
    current_run().weigh(float(logw), "`factor`")
