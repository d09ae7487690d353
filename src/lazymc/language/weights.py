"""The three ways to weigh a run."""

import math
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled, is_opaque
from lazymc.distributions.base import Distribution
from lazymc.distributions.observations import Weighted, gives_numbers, gives_vectors
from lazymc.distributions.shapes import (
    DRAW_FROM_IT,
    UNLABELLED,
    as_numbers,
    check_order,
    is_sequence,
    is_single,
    plain,
)
from lazymc.errors import Arithmetic, brief, fail
from lazymc.language.after_fit import AfterFit
from lazymc.language.refusals import SKIP_THEM, refuse_distribution
from lazymc.language.run import current_run

UNNAMED = "y"  # the name of an observation that has none
MOST_PARTS = 100  # of a mixture: a longer list is taken for numbers
NUMBER_OR_ARRAY = (*NUMBER, np.ndarray)


def observe(
    dist: Distribution,
    value: Any,
    name: str | None = None,
    *,
    weights: Any = None,
    skip_missing: bool = False,
) -> Any:
    """Weigh the run by the density of `value`, and return it; under `predict`, a simulated one.

    An array, list or column is observed element by element. The parameters and the `weights`, which
    multiply the log densities, broadcast to the value, never the value to them. `skip_missing`
    passes over NaN, None and masked values.
    """
    if not isinstance(dist, Distribution):
        refuse_distribution("observe(dist, value)", dist)
    if not compiled() and type(value) not in UNLABELLED and not is_single(value):
        check_order((value, weights, *parameters_within(dist)))
    run = current_run()
    if isinstance(run, AfterFit):
        return run.report(dist, value, name or UNNAMED, weights, skip_missing)
    if value is None and (gives_numbers(dist) or gives_vectors(dist)):
        if run.weighing and not skip_missing:  # the prior needs no data
            fail("expected a number, but found None", SKIP_THEM)
    elif weights is None and not skip_missing:
        run.observe(dist, value, name)
    elif weights is None and is_single(value):  # as it stands, it may be integrated out
        if value is not None and value == value:
            run.observe(dist, value, name)
    else:
        run.observe(Weighted(dist, weights, skip_missing), value, name)
    return value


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
    run = current_run()
    if isinstance(run, AfterFit):
        run.report_factor(logw, name)
        return
    total = sum_of(logw)
    if not total < math.inf:
        fix = "a log weight is a finite number, or -inf for weight 0."
        fail(f"the log weight is {total}", fix, Arithmetic.NAN)
    if isinstance(logw, np.ndarray):
        run.weigh_elements(logw, total)
    else:
        run.weigh(total, "`factor`")


def sum_of(logw: Any) -> float:
    """The log weight that an argument of `factor` stands for."""
    if isinstance(logw, NUMBER):
        return float(logw if compiled() else plain(logw))
    if not (isinstance(logw, np.ndarray) or is_sequence(logw) or is_opaque(logw)):
        fail(f"`factor` needs a number or an array, not {brief(logw)}", "add up many with `sum`.")
    return float(as_numbers(logw).sum())
