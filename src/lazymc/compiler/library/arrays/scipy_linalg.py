"""Factors and solves of `scipy.linalg`. The registry imports this only for a program that does.

SciPy is left the calls that have other options, such as leave to overwrite an argument.
"""

from typing import Any

import numpy as np
from scipy import linalg

from lazymc.compiler.library.arrays import linear
from lazymc.compiler.library.arrays.conversion import as_array, on_arrays
from lazymc.compiler.library.arrays.layout import contiguous
from lazymc.compiler.library.intrinsics import dtype_of, ndim_of, require
from lazymc.compiler.library.registry import per_site, replaces


def require_finite(a: Any, checked: bool) -> None:
    if checked:
        require(np.isfinite(a).all())


def is_system(a: Any, b: Any) -> Any:
    return ndim_of(a) == 2 and 0 < ndim_of(b) <= 2


def check_system(a: Any, b: Any, check_finite: bool) -> None:
    require(len(b) == len(a) == a.shape[1])
    require_finite(a, check_finite)
    require_finite(b, check_finite)


@on_arrays(linalg.cholesky)
def cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    if ndim_of(a) != 2:
        return NotImplemented
    require_finite(a, check_finite)
    factor = linear.lower_factor(linear.square_copy(a if lower else a.T))
    return factor if lower else contiguous(factor.T)


@on_arrays(linalg.cho_factor)
def cho_factor(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    """SciPy promises nothing of the other triangle. Here it has zeros."""
    if ndim_of(a) != 2:
        return NotImplemented
    return cholesky(a, lower, check_finite=check_finite), lower


@replaces(linalg.cho_solve)
def cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Any:
    if not (isinstance(c_and_lower, tuple) and dtype_of(b) and is_system(c_and_lower[0], b)):
        return NotImplemented
    factor, b = as_array(c_and_lower[0]), as_array(b)
    check_system(factor, b, check_finite)
    lower = contiguous(factor if c_and_lower[1] else factor.T)
    return linear.triangular_solution(lower.T, linear.triangular_solution(lower, b, True), False)


@on_arrays(linalg.solve_triangular, count=2)
def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, *, check_finite: bool = True
) -> Any:
    if not is_system(a, b):
        return NotImplemented
    check_system(a, b, check_finite)
    turned = trans == "T" if isinstance(trans, str) else trans == 1
    require(turned or (trans == "N" if isinstance(trans, str) else trans == 0))
    return linear.triangular_solution(a.T if turned else a, b, bool(lower) != turned)


@on_arrays(linalg.solve, count=2)
@per_site
def solve(a: Any, b: Any, *, check_finite: bool = True, assume_a: Any = None) -> Any:
    if not is_system(a, b):
        return NotImplemented
    check_system(a, b, check_finite)
    if assume_a is not None and (assume_a == "pos" or assume_a == "positive definite"):
        return cho_solve(cho_factor(a, check_finite=False), b, check_finite=False)
    return linear.solution(a, b) if assume_a is None else NotImplemented


@on_arrays(linalg.inv)
def inv(a: Any, *, check_finite: bool = True) -> Any:
    require_finite(a, check_finite)
    return linear.inv(a)


@on_arrays(linalg.det)
def det(a: Any, *, check_finite: bool = True) -> Any:
    require_finite(a, check_finite)
    return linear.det(a)
