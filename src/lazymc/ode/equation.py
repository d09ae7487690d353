"""The user's right-hand side, in the form that the methods call."""

from typing import Any

import numpy as np

from lazymc.compiler.primitives import compiled, is_self_contained, transient
from lazymc.deferred import dataclass
from lazymc.distributions.shapes import as_numbers
from lazymc.errors import fail
from lazymc.ode.vectors import copy, items


@dataclass(frozen=True)
class Equation:
    f: Any
    args: Any
    shape: Any  # of the state as `f` takes it: () for a number

    def __call__(self, t: float, y: Any, out: Any) -> None:
        if is_self_contained(self):  # so that a long solve does not fill the memory
            transient(self.evaluate, t, y, out)
        else:
            self.evaluate(t, y, out)

    def evaluate(self, t: float, y: Any, out: Any) -> None:
        state = (
            y[0] if len(self.shape) == 0 else y if len(self.shape) == 1 else y.reshape(self.shape)
        )
        found = as_floats(self.f(t, state, *self.args))
        if found.size != len(y) or (found.size > 1 and found.shape != self.shape):
            fail(
                f"the equation gives a slope of shape {found.shape} for a state of shape "
                f"{self.shape}",
                "return one number for each element of `y`, from a function of `(t, y, *args)`.",
            )
        copy(out, items(found.ravel()), len(y))


def as_floats(value: Any) -> Any:
    """A number, or an array or sequence of them, as an array of floats."""
    return np.asarray(value if compiled() else as_numbers(value), dtype=float)
