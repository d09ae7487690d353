"""The three ways to weigh a run."""

import math
from typing import Any

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.distributions.base import Distribution
from lazymc.errors import brief, fail
from lazymc.language.run import current_run


def observe(dist: Distribution, value: Any, name: str | None = None) -> None:
    """Weigh the run by the density of `value`.

    An array, list or column is observed element by element. The parameters broadcast to the value,
    never the value to them.
    """
    current_run().observe(dist, value, name)


def condition(ok: Any) -> None:
    """Give the run weight zero, which ends it at once, unless `ok` holds."""
    if isinstance(ok, (list, tuple)) or (isinstance(ok, np.ndarray) and ok.size != 1):
        fail(f"`condition` needs one truth value, not {brief(ok)}", "use `all(...)` or `any(...)`.")
    run = current_run()
    run.weigh(0.0, "`condition`")
    if not ok:
        run.reject()


def factor(logw: Any) -> None:
    """Multiply the run's weight by `exp(logw)`."""
    if isinstance(logw, np.ndarray) and logw.ndim == 0:
        logw = logw.item()
    if not isinstance(logw, NUMBER):
        fail(f"`factor` needs one number, not {brief(logw)}", "add up many with `sum(...)`.")
    if not logw < math.inf:
        fail(f"the log weight is {logw}", "a log weight is a finite number, or -inf for weight 0.")
    current_run().weigh(float(logw), "`factor`")
