"""Optimises LLVM text, and loads the machine code."""

import ctypes
import functools
import itertools
import platform
import re
import sys
import threading
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from lazymc.compiler.backend.cache import cached
from lazymc.compiler.backend.part import SEPARATOR
from lazymc.compiler.special import special_address

# LLVM's newer linker keeps an object's sections together, which allows short addresses. The older
# one, which is kept where the newer is untried, may put them gigabytes apart.
NEAR = sys.platform == "linux" and platform.machine() == "x86_64"
RELOCATION, CODE_MODEL = ("pic", "small") if NEAR else ("default", "large")
PIPELINE = "2"  # part of the key in the cache, to be changed whenever `optimised` is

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


def new_machine() -> Any:
    triple, cpu, features = host()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, 2, RELOCATION, CODE_MODEL, jit=True)


target_machine = functools.cache(new_machine)  # used under the lock; the engine owns another


@functools.cache
def engine() -> Any:
    return llvm.create_lljit_compiler(new_machine(), use_jit_link=NEAR)


def optimised(text: str) -> Any:
    """The parsed module, after LLVM's standard passes."""
    machine = target_machine()
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = host()[0], str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = False  # it costs far more than it gains; vector loops still interleave
    first = llvm.create_new_module_pass_manager()  # it spares the others many tiny functions
    first.add_always_inliner_pass()
    first.add_simplify_cfg_pass()
    first.run(module, llvm.create_pass_builder(machine, options))
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


@functools.lru_cache(maxsize=1024)
def image(text: str) -> bytes:
    """The object file for one part of a program."""
    key = "\n".join([llvmlite.__version__, PIPELINE, CODE_MODEL, *host(), text])
    return cached(key, lambda: target_machine().emit_object(optimised(text)))


class MachineCode:
    """A loaded program. It is unloaded when this object is dropped."""

    def __init__(self, text: str) -> None:
        with _lock:
            library = llvm.JITLibraryBuilder().add_current_process()
            for part in text.split(SEPARATOR):
                library.add_object_img(image(part))
            for name in set(re.findall(r"@special\.(\w+)", text)):
                library.import_symbol(f"special.{name}", special_address(name))
            self.library = library.export_symbol("entry").link(engine(), f"unit{next(_numbers)}")
        self.address: int = self.library["entry"]
        self.entry = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 3)(self.address)
