"""`odeint`, and what becomes of a run whose solve fails."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazymc.compiler.primitives import compiled
from lazymc.errors import Arithmetic, brief, fail
from lazymc.language.run import RUN
from lazymc.ode.equation import Equation, as_floats
from lazymc.ode.problem import BAD_START, SOLVED, TOO_MANY_STEPS, Problem, Solution
from lazymc.ode.stepping import solve

MOST_STEPS = 10_000  # from one of the times to the next
LEAST_RTOL = 1e-13
UNSOLVED = Arithmetic.UNSOLVED.value
GROWN = 1e6  # times its first size: a solution that stops there is said to blow up


def odeint(
    f: Callable[..., Any],
    y0: Any,
    times: Any,
    *args: Any,
    rtol: float = 1e-6,
    atol: Any = 1e-8,
    stiff: bool = False,
) -> Any:
    """Solve `dy/dt = f(t, y, *args)` from `y0` at `times[0]`. There is a row for each time.

    Each step keeps its error under `atol + rtol * abs(y)`. The method is Dormand and Prince's, or
    Radau IIA if the equation is `stiff`. In a model, a solve that fails gives the run weight zero,
    and is counted in `post.rejected`.

    >>> odeint(lambda t, y, rate: -rate * y, [8.0], [0, 1, 2], math.log(2)).round(4).tolist()
    [[8.0], [4.0], [2.0]]
    """
    if not callable(f):
        fail(f"`odeint` needs a function first, not {brief(f)}", "write `odeint(f, y0, times)`.")
    start, grid = as_floats(y0), as_floats(times)
    check_start(start)
    check_times(grid)
    tolerances = checked_tolerances(rtol, as_floats(atol), start)
    grid, equation = grid.flatten(), Equation(f, args, start.shape)
    problem = Problem(
        float(grid[0]), float(grid[-1]), start.flatten(), grid, float(rtol), tolerances, MOST_STEPS
    )
    solution = solve(equation, problem, stiff) if compiled() else quietly(equation, problem, stiff)
    if solution.status != SOLVED:
        reject_unsolved(problem, solution, stiff)
        return np.ones((len(grid), *start.shape))  # for a run that goes on past any rejection
    return solution.rows.reshape((len(grid), *start.shape))


def quietly(equation: Equation, problem: Problem, stiff: bool) -> Solution:
    """A step that is too long may overflow, and is then only refused."""
    with np.errstate(all="ignore"):
        return solve(equation, problem, stiff)


def check_start(start: Any) -> None:
    if start.size == 0 or not np.isfinite(start).all():
        flaw = Arithmetic.NAN if start.size else None
        fail(f"`y0` must be one or more finite numbers, not {brief(start.tolist())}", "", flaw)


def check_times(times: Any) -> None:
    if times.ndim != 1 or times.size == 0:
        fail(
            f"`times` must be a sequence of numbers, not {brief(times.tolist())}",
            "list the time of `y0`, and then each time at which the solution is wanted.",
        )
    rising = times[-1] >= times[0]
    for i in range(len(times)):
        if not math.isfinite(times[i]):
            fail(f"`times` has {times[i]} at position {i}", "leave out the missing values.")
        if i > 0 and (times[i] < times[i - 1] if rising else times[i] > times[i - 1]):
            fail(
                f"`times` must be in order, but {times[i - 1]} is followed by {times[i]} at "
                f"position {i}",
                "sort them, with the time of `y0` first.",
            )


def checked_tolerances(rtol: float, atol: Any, start: Any) -> Any:
    """`atol` for each element of the state."""
    if not (isinstance(rtol, (int, float, np.floating)) and LEAST_RTOL <= rtol < 1):
        fail(f"`rtol` must be a number from {LEAST_RTOL} to below 1, not {brief(rtol)}")
    if (atol.ndim > 0 and atol.shape != start.shape) or not (atol > 0).all():
        fail(
            "`atol` must be a positive number, or one for each element of `y0`, not "
            + brief(atol.tolist())
        )
    return np.zeros(start.size) + atol.ravel()


def reject_unsolved(problem: Problem, solution: Solution, stiff: bool) -> None:
    """Count the failure and give the run weight zero; or, where that cannot be done, raise.

    Delayed code may not weigh a run, so there the error is a wall, as an overflow is.
    """
    run = RUN.get()
    if run is None or run.delayed or (not compiled() and hasattr(run, "asks_why")):
        fail(*cause_and_fix(problem, solution, stiff), Arithmetic.UNSOLVED)
    run.errors[UNSOLVED] = run.errors.get(UNSOLVED, 0) + 1
    run.weigh(0.0, "`odeint`")  # as `condition` does, so that no transformation leaves it out
    run.reject()


def cause_and_fix(problem: Problem, solution: Solution, stiff: bool) -> tuple[str, str]:
    place, size = f"t = {solution.t:.6g}", np.abs(solution.y).max()
    state = f"y = {brief([float(f'{x:.3g}') for x in solution.y])}"
    priors = "check the equation, and give its parameters priors that keep away from such values."
    if solution.status == BAD_START:
        return f"the slope of the ODE is not finite at its start, where {place} and {state}", priors
    if size > GROWN * max(np.abs(problem.y0).max(), 1.0):
        return f"the solution of the ODE blows up near {place}, where {state}", priors
    if solution.status == TOO_MANY_STEPS:
        fix = "loosen `rtol` or `atol`, or add times between these."
        return (
            f"the ODE takes over {problem.most_steps:,} steps between two of its times, at {place}",
            fix if stiff else f"if it is stiff, give `stiff=True`. Otherwise {fix}",
        )
    return (
        f"the slope of the ODE becomes NaN or infinite just after {place}, where {state}",
        "if a root or logarithm is taken of an element that has gone just below 0, clip it there.",
    )
