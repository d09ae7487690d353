"""Optimises LLVM text, and loads the machine code."""

import ctypes
import functools
import itertools
import platform
import re
import sys
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from lazymc.compiler.backend.cache import cached
from lazymc.compiler.primitives import RUN_ONCE
from lazymc.compiler.special import special_address
from lazymc.deadline import check_compile_time

# JITLink allows short addresses, which make steps up to 6% quicker. It is used where it is well
# tried. Everywhere else, code is compiled and linked with the settings that Numba ships.
JITLINK = sys.platform == "linux" and platform.machine() == "x86_64"
C_FUNCTION = re.compile(r"declare \S+ @(?:llvm\.)?((?:special\.)?\w+)(?:\.f64)?\(")
IMPLIED = ("fmod", "exp2", "ldexp", "sqrt")  # LLVM may call these for `frem` and `pow`
PIPELINE = "2"  # part of the key in the cache, to be changed whenever `optimised` is

SEPARATOR = "\n; next part\n"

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
    return "\n".join([llvmlite.__version__, PIPELINE, *addressing(), *host()])


def new_machine(level: int = 2) -> Any:
    triple, cpu, features = host()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, level, *addressing(), jit=True)


target_machine = functools.cache(new_machine)  # used under the lock; an engine owns another


def parsed(text: str) -> Any:
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = host()[0], str(target_machine().target_data)
    module.verify()
    return module


def optimised(text: str) -> Any:
    """The parsed module, after LLVM's standard passes."""
    machine, module = target_machine(), parsed(text)
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = False  # it costs far more than it gains; vector loops still interleave
    first = llvm.create_new_module_pass_manager()  # it spares the others many tiny functions
    first.add_always_inliner_pass()
    first.add_simplify_cfg_pass()
    first.run(module, llvm.create_pass_builder(machine, options))
    builder = llvm.create_pass_builder(machine, options)
    standard = builder.getModulePassManager()
    standard.run(module, builder)
    for passes in first, standard:  # llvmlite 0.50's `close` misses this method, and leaks 170 KB
        llvm.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()
    return module


@functools.lru_cache(maxsize=256)
def image(text: str) -> bytes:
    """The object file for one part of a program."""
    check_compile_time()
    key = f"{toolchain()}\n{text}"
    if RUN_ONCE in text:
        return cached(key, lambda: target_machine(0).emit_object(parsed(text)))
    return cached(key, lambda: target_machine().emit_object(optimised(text)))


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


def objects_of(text: str) -> Objects:
    with _lock:
        images = tuple(map(image, text.split(SEPARATOR)))
    return Objects(images, tuple(sorted({*C_FUNCTION.findall(text), *IMPLIED})))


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
