"""Whether an error in a run comes from the limits of an ODE solver, and not from the model.

Few models test whether SciPy's solver has given up and returned a short result. And a solution that
decays goes a little below 0, within its tolerance, where its logarithm is NaN.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from lazymc.compiler.primitives import attempt
from lazymc.language.run import Run

SOLVERS, MODULES = ("odeint", "solve_ivp"), ("lazymc.ode.", "scipy.integrate.")
USUAL_ATOL = 1e-6  # the largest of their defaults
SLACK = 100  # times `atol`, which bounds the error of only one step


def is_solvers_doing(model: Callable[[Run], Any], replay: Run, passed: int) -> bool:
    """Whether a solver gives up in a replay, or the error goes once such dips are turned over.

    The run had `passed` some weights before its error.
    """
    gave_up = dipped = False

    def trace(frame: FrameType, event: str, result: Any) -> Any:
        nonlocal gave_up, dipped
        if frame.f_code.co_name not in SOLVERS:
            return None
        if not frame.f_globals.get("__name__", "").startswith(MODULES):
            return None
        gave_up |= event == "return" and not getattr(result, "success", True)
        if event == "return" and isinstance(y := getattr(result, "y", result), np.ndarray):
            atol = frame.f_locals.get("options", frame.f_locals).get("atol")
            dips = (y < 0) & (y > -SLACK * np.max(USUAL_ATOL if atol is None else atol))
            y[dips], dipped = -y[dips], dipped or bool(dips.any())
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        with np.errstate(all="ignore"):
            attempt(model, replay)
    except Exception:
        return gave_up or (dipped and replay.new.passed > passed)
    finally:
        sys.settrace(previous)
    return gave_up or dipped
