"""`scipy.integrate.solve_ivp` with its default method. Only ever compiled.

The registry imports this module only for a program that calls it. Arguments that SciPy would refuse
or warn of abandon the step.
"""

import math
from typing import Any

import numpy as np
from scipy import integrate

from lazymc.compiler.library.intrinsics import dtype_of, is_known, ndim_of, require
from lazymc.compiler.library.registry import per_site, replaces
from lazymc.deferred import dataclass
from lazymc.ode.equation import Equation, as_floats
from lazymc.ode.odeint import reject_unsolved
from lazymc.ode.problem import SOLVED, TOO_MANY_STEPS, Problem
from lazymc.ode.stepping import solve

MOST_STEPS = 100_000  # between two times; SciPy has no limit, and takes seconds for so many
LEAST_RTOL = 100 * 2.0**-52
FINISHED = "The solver successfully reached the end of the integration interval."
FAILED = "Required step size is less than spacing between numbers."


@dataclass(frozen=True)
class Result:
    """The fields of SciPy's."""

    t: Any
    y: Any
    success: bool
    status: int
    message: str
    nfev: int
    njev: int = 0
    nlu: int = 0
    sol: None = None
    t_events: None = None
    y_events: None = None

    @per_site
    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


@replaces(integrate.solve_ivp)
@per_site
def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: float = math.inf,
    first_step: Any = None,
) -> Any:
    if not (is_known(method) and (method is integrate.RK45 or method == "RK45")):
        return NotImplemented
    if dense_output is not False or vectorized is not False or events is not None:
        return NotImplemented
    if not (has_axes(y0, 1) and has_axes(t_span, 1) and has_axes(rtol, 0)):
        return NotImplemented
    if not ((t_eval is None or has_axes(t_eval, 1)) and (has_axes(atol, 0) or has_axes(atol, 1))):
        return NotImplemented
    (start, end), state, tolerance = as_floats(t_span), as_floats(y0).flatten(), as_floats(atol)
    require(len(state) > 0 and np.isfinite(state).all() and start != end)
    require(rtol >= LEAST_RTOL and max_step > 0 and (tolerance >= 0).all())
    require(tolerance.ndim == 0 or tolerance.size == len(state))
    require(first_step is None or 0 < first_step <= abs(end - start))
    times = np.array([end]) if t_eval is None else checked_times(t_eval, start, end)
    problem = Problem(
        start,
        end,
        state,
        times,
        float(rtol),
        np.zeros(len(state)) + tolerance,
        MOST_STEPS,
        float(max_step),
        0.0 if first_step is None else float(first_step),
        t_eval is None,
    )
    solution = solve(Equation(fun, () if args is None else args, state.shape), problem, False)
    if solution.status == TOO_MANY_STEPS:
        reject_unsolved(problem, solution, False)
    success, calls = solution.status == SOLVED, 6 * solution.tries + 1 + int(first_step is None)
    if t_eval is None:
        t, rows = solution.steps[:, 0].copy(), solution.steps[:, 1:]
    else:
        t, rows = np.asarray(t_eval)[: len(solution.rows)].copy(), solution.rows
    return Result(
        t, rows.T.copy(), success, int(success) - 1, FINISHED if success else FAILED, calls
    )


@per_site
def has_axes(value: Any, count: int) -> bool:
    """Whether a value makes an array of numbers with so many axes. A constant."""
    return dtype_of(value) is not None and ndim_of(value) == count


def checked_times(t_eval: Any, start: float, end: float) -> Any:
    times, sign = as_floats(t_eval).flatten(), 1.0 if end > start else -1.0
    require(len(times) > 0 and sign * (times[0] - start) >= 0 and sign * (end - times[-1]) >= 0)
    for i in range(1, len(times)):
        require(sign * (times[i] - times[i - 1]) > 0)
    return times
