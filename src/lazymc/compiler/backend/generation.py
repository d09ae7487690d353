"""From the LLVM text of one part to an object file, either quickly or with optimisation."""

import ctypes
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from lazymc.compiler.backend.jit import host, new_machine

PIPELINE = "3"  # part of the key in the cache, to be changed whenever the objects for a text are

# llvmlite holds one lock through each of its calls. These are its two long ones, without the lock.
# LLVM allows that where each thread has a context and a target machine of its own.
run_passes = ffi.lib.LLVMPY_RunNewModulePassManager._cfn
emit_to_memory = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn

_idle: dict[int, list[Any]] = defaultdict(list)  # target machines, by their level of optimisation


@contextmanager
def own_machine(level: int) -> Iterator[Any]:
    """A target machine that no other thread is using."""
    try:
        machine = _idle[level].pop()
    except IndexError:
        machine = new_machine(level)
    yield machine
    _idle[level].append(machine)


def optimise(module: Any, machine: Any) -> None:
    """Run LLVM's standard passes."""
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = False  # it costs far more than it gains; vector loops still interleave
    first = llvm.create_new_module_pass_manager()  # it spares the others many tiny functions
    first.add_always_inliner_pass()
    first.add_simplify_cfg_pass()
    run_passes(first, module, llvm.create_pass_builder(machine, options))
    builder = llvm.create_pass_builder(machine, options)
    standard = builder.getModulePassManager()
    run_passes(standard, module, builder)
    for passes in first, standard:  # llvmlite 0.50's `close` misses this method, and leaks 170 KB
        llvm.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()


def emit(module: Any, machine: Any) -> bytes:
    """Like `machine.emit_object(module)`."""
    with ffi.OutputString() as error:
        if not (buffer := emit_to_memory(machine, module, 1, error)):
            raise RuntimeError(str(error))
    try:
        start, size = ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
        return ctypes.string_at(start, size)
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


def generated(text: str, optimised: bool) -> bytes:
    """Without optimisation it takes an eighth of the time, and runs 3 to 10 times slower."""
    with (
        own_machine(2 if optimised else 0) as machine,
        llvm.parse_assembly(text, llvm.create_context()) as module,
    ):
        module.triple, module.data_layout = host()[0], str(machine.target_data)
        module.verify()
        if optimised:
            optimise(module, machine)
        return emit(module, machine)
