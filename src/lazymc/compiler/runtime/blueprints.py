"""What the front end makes of a function, in a form that can be kept on disk.

Kernels are the library's own code, the same for every model. Keeping their blueprints spares each
new process from specialising them again.
"""

import functools
import io
import pickle
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import scipy

from lazymc.compiler import types
from lazymc.compiler.backend.cache import cached
from lazymc.compiler.backend.module import Module
from lazymc.compiler.frontend.callouts import Site
from lazymc.compiler.frontend.program import Program, program_of
from lazymc.compiler.layout import deep_layout
from lazymc.compiler.primitives import TEXTS, text_code
from lazymc.compiler.signatures import Signature
from lazymc.compiler.types import Const, Pointer, Scalar, Slot, Struct, Type, Union
from lazymc.errors import PACKAGE

SHARED_MODULES = ("lazymc", "builtins", "numpy", "array")


@dataclass(frozen=True)
class Blueprint:
    """A program's LLVM text, and what it takes to hand values to it."""

    text: str
    state: Type
    data_types: list[Type]  # of the data argument, and then of each global
    linked_layouts: set[Any]  # of what it passes to separately compiled code
    sites: list[Site]
    positions: list[tuple[str, int]]  # the user's lines that can fail
    quiet: bool  # whether its calls into CPython must give no warnings
    catches: bool  # see `Program.catches`
    program: Program | None  # None if it came from disk
    constants: tuple[Any, ...] = ()  # in that case, the values of its globals

    def globals(self) -> list[Any]:
        if self.program is None:
            return list(self.constants)
        return [datum.get() for datum in self.program.environment.data.values()]


def draw_up(function: FunctionType, data: Signature, state: Signature) -> Blueprint:
    program = program_of(function, data, state)
    module = Module(program)
    instrs = (instr for function in program.functions for instr in function.instrs())
    linked = {deep_layout(instr.args[1].type) for instr in instrs if instr.op == "linked"}
    return Blueprint(
        module.text,
        program.state,
        module.data_types,
        linked,
        list(module.sites),
        list(module.positions),
        program.quiet,
        program.catches,
        program,
    )


def blueprint_of(function: FunctionType, data: Signature, state: Signature) -> Blueprint:
    """The blueprint of `function(data, state)`: from disk, if no user's code has a part in it."""
    try:
        key = version() + dumps((function, data, state), shared=False).hex()
    except (pickle.PicklingError, TypeError):
        return draw_up(function, data, state)
    fresh: list[Blueprint] = []

    def make() -> bytes:
        fresh.append(made := draw_up(function, data, state))
        texts = [text for code, text in list(TEXTS.items()) if str(code) in made.text]
        lasting = replace(made, program=None, constants=tuple(made.globals()))
        return b"" if made.sites else dumps((lasting, texts), shared=True)

    content = cached(key, make)
    if fresh or not content:
        return fresh[0] if fresh else draw_up(function, data, state)
    blueprint, texts = pickle.loads(content)
    for text in texts:
        text_code(text)
    return blueprint  # type: ignore[no-any-return]


@functools.cache
def version() -> str:
    """Changes whenever the library, or what it is built on, does."""
    files = ((path, path.stat()) for path in sorted(Path(PACKAGE).rglob("*.py")))
    stamps = [(str(path), stat.st_mtime_ns, stat.st_size) for path, stat in files]
    return repr([sys.version, np.__version__, scipy.__version__, stamps])


def scalar_named(name: str) -> Type:
    return next(x for x in vars(types).values() if isinstance(x, Scalar) and x.name == name)


def pointer_to(item: Scalar) -> Type:
    return next(pointer for pointer in types.POINTERS.values() if pointer.item is item)


class Pickler(pickle.Pickler):
    """Writes types so that they are interned again when read. Refuses users' code."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, (type, FunctionType)):
            package = str(obj.__module__).partition(".")[0]
            if package not in SHARED_MODULES or "<" in obj.__qualname__:
                raise pickle.PicklingError
        match obj:
            case Scalar():
                return scalar_named, (obj.name,)
            case Pointer():
                return pointer_to, (obj.item,)
            case Const():
                return types.const, (obj.value,)
            case Struct():
                return types.struct, (obj.kind, obj.names, obj.fields)
            case Union():
                return types.union, (obj.members,)
            case Slot():
                return Slot, (), {"_type": obj.type}
        return NotImplemented


def dumps(value: Any, shared: bool) -> bytes:
    """A pickle. Unless parts are `shared`, equal values give equal bytes."""
    pickler = Pickler(buffer := io.BytesIO())
    pickler.fast = not shared
    pickler.dump(value)
    return buffer.getvalue()
