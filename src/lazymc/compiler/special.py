"""The C functions of `scipy.special`, BLAS and LAPACK, found in the tables that Cython exports."""

import ctypes
import functools
import re
from typing import Any

from scipy.special import cython_special

REAL = re.compile(r"double \(((?:double, )+)int __pyx_skip_dispatch\)")


def capsule_function(name: str, result: Any, *params: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, *params)((name, ctypes.pythonapi))


signature_of = capsule_function("PyCapsule_GetName", ctypes.c_char_p)
pointer_in = capsule_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.c_char_p)


def address_in(capsule: object) -> int:
    return int(pointer_in(capsule, signature_of(capsule)))


@functools.cache
def real_functions() -> dict[str, tuple[int, int]]:
    """The address and the number of arguments of each function from floats to a float."""
    found = {}
    for name, capsule in cython_special.__pyx_capi__.items():
        if real := REAL.fullmatch(signature_of(capsule).decode()):
            plain = re.sub(r"^__pyx_fuse_\d(_\d)*", "", name)
            found[plain] = (address_in(capsule), real[1].count(","))
    return found


def special_address(name: str) -> int:
    """The address of a real function, or of a routine of BLAS or LAPACK."""
    if name in real_functions():
        return real_functions()[name][0]
    from scipy.linalg import cython_blas, cython_lapack  # slow to import, and seldom needed

    return address_in((cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name])
