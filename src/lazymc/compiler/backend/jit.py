"""The processor that machine code is for, and the loading of that code."""

import ctypes
import functools
import itertools
import platform
import sys
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from lazymc.compiler.special import special_address

# JITLink allows short addresses, which make steps up to 6% quicker. It is used where it is well
# tried. Everywhere else, code is compiled and linked with the settings that Numba ships.
JITLINK = sys.platform == "linux" and platform.machine() == "x86_64"

_lock = threading.Lock()
_numbers = itertools.count()


@functools.cache
def host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return (
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    )


def addressing() -> tuple[str, str]:
    """The relocation and code models. On Windows, "jitdefault" also gives the ELF MCJIT needs."""
    return ("pic", "small") if JITLINK else ("default", "jitdefault")


def toolchain() -> str:
    """All that machine code depends on, other than its text."""
    return "\n".join([llvmlite.__version__, *addressing(), *host()])


def new_machine(level: int = 2) -> Any:
    triple, cpu, features = host()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, level, *addressing(), jit=True)


@functools.cache
def lljit() -> Any:
    return llvm.create_lljit_compiler(new_machine(), use_jit_link=True)


def link_with_jitlink(images: Sequence[bytes], symbols: dict[str, int]) -> tuple[Any, int]:
    """What keeps some object files loaded, and the address of their `entry`."""
    builder = llvm.JITLibraryBuilder().add_current_process()
    for each in images:
        builder.add_object_img(each)
    for name, address in symbols.items():
        builder.import_symbol(name, address)
    library = builder.export_symbol("entry").link(lljit(), f"unit{next(_numbers)}")
    return library, library["entry"]


def link_with_mcjit(images: Sequence[bytes], symbols: dict[str, int]) -> tuple[Any, int]:
    """Like `link_with_jitlink`. MCJIT unloads code only with its engine, so each program has one.

    llvmlite's memory manager keeps an object's sections together. LLVM's own may put them over 4 GB
    apart, and on ARM it then aborts the process.
    """
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), new_machine(), use_lmm=True)
    for name, address in symbols.items():
        llvm.add_symbol(name, address)
    for each in images:
        engine.add_object_file(llvm.ObjectFileRef.from_data(each))
    return engine, engine.get_function_address("entry")


class Objects(NamedTuple):
    """A program's object files, and the names of the C functions that they may call."""

    images: tuple[bytes, ...]
    functions: tuple[str, ...]


def symbols_for(names: Sequence[str]) -> dict[str, int]:
    """The addresses of the functions that a search of the process would miss, or get wrong."""
    symbols = {}
    for name in names:
        if name.startswith("special."):
            symbols[name] = special_address(name.removeprefix("special."))
        # On Windows several libraries have a `pow`, and CPython uses this one.
        elif sys.platform == "win32" and (function := getattr(ctypes.cdll.ucrtbase, name, None)):
            symbols[name] = ctypes.cast(function, ctypes.c_void_p).value or 0
    return symbols


class MachineCode:
    """A loaded program. It is unloaded when this object is dropped."""

    def __init__(self, objects: Objects) -> None:
        link = link_with_jitlink if JITLINK else link_with_mcjit
        with _lock:
            self.owner, self.address = link(objects.images, symbols_for(objects.functions))
        self.entry = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 3)(self.address)
