"""The real functions of `scipy.special`, on numbers and arrays."""

import math
from typing import Any

import numpy as np
import scipy.special

from lazymc.compiler.library.arrays import exponentials
from lazymc.compiler.library.arrays.conversion import cast, is_integer, on_arrays
from lazymc.compiler.library.arrays.elementwise import elementwise, ufunc
from lazymc.compiler.library.arrays.layout import select
from lazymc.compiler.library.intrinsics import dtype_of, ndim_of
from lazymc.compiler.library.maths import SPECIAL
from lazymc.compiler.library.registry import replaces

VECTORISED = {
    "expit": lambda x: exponentials.expit(float(x)),
    "log_expit": lambda x: exponentials.log_expit(float(x)),
}

for _name, _function in SPECIAL.items():
    if isinstance(_original := getattr(scipy.special, _name, None), np.ufunc):
        replaces(_original)(ufunc(VECTORISED.get(_name, _function), _original.nin, _function))


def is_axis(a: Any, axis: Any) -> bool:
    return ndim_of(a) > 0 and (axis is None or is_integer(axis))


def finite_max(a: Any, axis: Any) -> Any:
    """What to take from logarithms so that their exponentials do not overflow."""
    top = a.max(axis, keepdims=axis is not None)
    return elementwise(lambda x: select(math.isfinite(x), x, 0.0), top)


def shifted_exp(x: Any, top: Any) -> Any:
    return exponentials.exp(float(x) - top)


@on_arrays(scipy.special.logsumexp)
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    if not (is_axis(a, axis) and (b is None or dtype_of(b))):
        return NotImplemented
    logs = cast(a, float) if b is None else np.where(np.equal(b, 0), -math.inf, a)
    top = finite_max(logs, axis)
    terms = elementwise(shifted_exp, logs, top)
    totals = (terms if b is None else terms * b).sum(axis, keepdims=keepdims)
    return np.log(totals) + (top if keepdims or axis is None else top.squeeze(axis))


@on_arrays(scipy.special.softmax)
def softmax(x: Any, axis: Any = None) -> Any:
    if not is_axis(x, axis):
        return NotImplemented
    terms = elementwise(shifted_exp, x, x.max(axis, keepdims=axis is not None))
    return terms / terms.sum(axis, keepdims=axis is not None)


@on_arrays(scipy.special.log_softmax)
def log_softmax(x: Any, axis: Any = None) -> Any:
    if not is_axis(x, axis):
        return NotImplemented
    shifted = x - finite_max(cast(x, float), axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=axis is not None))
