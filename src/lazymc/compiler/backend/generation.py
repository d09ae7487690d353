"""From LLVM text to object files. A program's parts are compiled side by side, each just once."""

import ctypes
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from threading import Thread
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from lazymc.compiler.backend.cache import cached
from lazymc.compiler.backend.jit import Objects, host, new_machine, toolchain
from lazymc.compiler.backend.part import SEPARATOR
from lazymc.compiler.cores import usable_cores
from lazymc.compiler.primitives import RUN_ONCE
from lazymc.deadline import OutOfTime, check_compile_time

C_FUNCTION = re.compile(r"declare \S+ @(?:llvm\.)?((?:special\.)?\w+)(?:\.f64)?\(")
IMPLIED = ("fmod", "exp2", "ldexp", "sqrt")  # LLVM may call these for `frem` and `pow`
PIPELINE = "2"  # part of the key in the cache, to be changed whenever `optimise` is
MOST_THREADS = 8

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


def generated(text: str) -> bytes:
    level = 0 if RUN_ONCE in text else 2
    with own_machine(level) as machine, llvm.parse_assembly(text, llvm.create_context()) as module:
        module.triple, module.data_layout = host()[0], str(machine.target_data)
        module.verify()
        if level:
            optimise(module, machine)
        return emit(module, machine)


@functools.lru_cache(maxsize=512)
def image(text: str) -> bytes:
    """The object file for one part of a program."""
    check_compile_time()
    return cached("\n".join([toolchain(), PIPELINE, text]), lambda: generated(text))


def objects_of(text: str) -> Objects:
    """Each thread takes the longest part that is left, and this one takes the first.

    They are plain threads, since an executor refuses work once the main thread has ended.
    """
    parts = text.split(SEPARATOR)
    waiting = iter(sorted(parts, key=len, reverse=True))
    first, images = next(waiting), dict[str, bytes]()

    def assist() -> None:
        with suppress(Exception, OutOfTime):  # the caller will meet it too
            images.update((part, image(part)) for part in waiting)

    host()  # which sets up LLVM, and must not be run by two threads
    count = min(usable_cores(), MOST_THREADS, len(parts)) - 1
    threads = [Thread(target=copy_context().run, args=[assist]) for _ in range(count)]
    try:
        for thread in threads:
            thread.start()
        images.update((part, image(part)) for part in itertools.chain([first], waiting))
    finally:
        list(waiting)  # so that they stop, if this one has been interrupted
        for thread in filter(Thread.is_alive, threads):
            thread.join()
    functions = sorted({*C_FUNCTION.findall(text), *IMPLIED})
    return Objects(tuple(images.get(part) or image(part) for part in parts), tuple(functions))
