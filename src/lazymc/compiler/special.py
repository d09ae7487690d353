"""The C functions behind `scipy.special`, found in the table that Cython exports."""

import ctypes
import functools
import re
from typing import Any

from scipy.special import cython_special

REAL = re.compile(r"double \(((?:double, )+)int __pyx_skip_dispatch\)")


def capsule_function(name: str, result: Any, *params: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, *params)((name, ctypes.pythonapi))


@functools.cache
def real_functions() -> dict[str, tuple[int, int]]:
    """The address and the number of arguments of each function from floats to a float."""
    signature_of = capsule_function("PyCapsule_GetName", ctypes.c_char_p)
    address_of = capsule_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.c_char_p)
    found = {}
    for name, capsule in cython_special.__pyx_capi__.items():
        signature = signature_of(capsule)
        if real := REAL.fullmatch(signature.decode()):
            plain = re.sub(r"^__pyx_fuse_\d(_\d)*", "", name)
            found[plain] = (address_of(capsule, signature), real[1].count(","))
    return found


def special_address(name: str) -> int:
    return real_functions()[name][0]
