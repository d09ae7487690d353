"""The processor that machine code is for, and the loading of that code."""

import ctypes
import functools
import itertools
import platform
import sys
import threading
from collections.abc import Iterable, Mapping
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from lazymc.compiler.special import special_address

# JITLink allows short addresses, which make steps up to 6% quicker. It is used where it is well
# tried. Everywhere else, code is compiled and linked with the settings that Numba ships.
JITLINK = sys.platform == "linux" and platform.machine() == "x86_64"

Library = tuple[Any, list[int]]  # what keeps some functions loaded, and their addresses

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


def link_with_jitlink(images: Mapping[str, bytes], symbols: Mapping[str, int]) -> Library:
    builder = llvm.JITLibraryBuilder().add_current_process()
    for name, image in images.items():
        builder.add_object_img(image).export_symbol(name)
    for name, address in symbols.items():
        builder.import_symbol(name, address)
    library = builder.link(lljit(), f"unit{next(_numbers)}")
    return library, [library[name] for name in images]


def link_with_mcjit(images: Mapping[str, bytes], symbols: Mapping[str, int]) -> Library:
    """MCJIT unloads code only with its engine, so each library has one.

    llvmlite's memory manager keeps an object's sections together. LLVM's own may put them over 4 GB
    apart, and on ARM it then aborts the process.
    """
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), new_machine(), use_lmm=True)
    for name, address in symbols.items():
        llvm.add_symbol(name, address)
    for image in images.values():
        engine.add_object_file(llvm.ObjectFileRef.from_data(image))
    return engine, [engine.get_function_address(name) for name in images]


def link(images: Mapping[str, bytes], symbols: Mapping[str, int]) -> Library:
    """Load some object files, each of which is given by the name of the function that it has."""
    with _lock:
        return (link_with_jitlink if JITLINK else link_with_mcjit)(images, symbols)


def symbols_for(names: Iterable[str]) -> dict[str, int]:
    """The addresses of the functions that a search of the process would miss, or get wrong."""
    symbols = {}
    for name in names:
        if name.startswith("special."):
            symbols[name] = special_address(name.removeprefix("special."))
        # On Windows several libraries have a `pow`, and CPython uses this one.
        elif sys.platform == "win32" and (function := getattr(ctypes.cdll.ucrtbase, name, None)):
            symbols[name] = ctypes.cast(function, ctypes.c_void_p).value or 0
    return symbols
