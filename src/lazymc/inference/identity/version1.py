"""The fingerprints of files of version 1. What this computes must never change."""

import ast
import datetime
import enum
import functools
import hashlib
import inspect
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from lazymc.compiler.reflection import ANNOTATORS, attributes, is_transparent
from lazymc.compiler.source import body_of, definition, is_library
from lazymc.errors import is_ours
from lazymc.inference.identity.code import instructions, is_docstring
from lazymc.language.model import Model

DEEPEST = 40
ATOMS = {float, int, bool, str, type(None)}
DETAILS = (datetime.date, datetime.time, datetime.timedelta, Decimal, complex)
LATER_METHODS = ("__replace__", *ANNOTATORS)  # the Python that wrote a file may have made none


def changes_since(saved: Mapping[str, str], model: Model) -> list[str]:
    """The names of what is not as it was when a file was saved."""
    changed = changes_in(saved, Traversal(model, ()))
    return changed and min(changed, changes_in(saved, Traversal(model, LATER_METHODS)), key=len)


def changes_in(saved: Mapping[str, str], traversal: "Traversal") -> list[str]:
    now = traversal.found
    names = [name for name in dict.fromkeys([*saved, *now]) if name not in traversal.versioned]
    return [name for name in names if not now.get(name, "").startswith(saved.get(name, "-"))]


class Traversal:
    """One walk through all that a model can reach."""

    def __init__(self, model: Model, left_out: tuple[str, ...]) -> None:
        self.left_out = left_out  # of the methods of classes
        self.found: dict[str, str] = {}
        self.seen: set[int] = set()
        # For each name being hashed, innermost last, what `pieces` says too little of. That has a
        # hash of its own after the first, which older files lack.
        self.details: dict[str, list[str]] = {}
        self.versioned: set[str] = set()  # names that another release may hash in another way
        self.add("the model", model.function)
        names = getattr(getattr(model.function, "__code__", None), "co_varnames", ())
        for i, argument in enumerate(model.args):
            self.add(f"the data in argument {i + 1}", argument, names[i] if i < len(names) else "")

    def add(self, name: str, value: Any, alias: str = "") -> None:
        name += f" (`{alias}`)" if alias else ""
        if name not in self.found:
            self.found[name] = ""
            self.details[name] = []
            digest = hashlib.sha256()
            for piece in self.pieces(value, 0):
                digest.update(piece if isinstance(piece, bytes) else ascii(piece).encode())
            details = ascii(self.details.pop(name)).encode()
            self.found[name] = digest.hexdigest() + hashlib.sha256(details).hexdigest()[:16]

    def pieces(self, value: Any, depth: int) -> Iterator[Any]:
        """What there is to a value. Equal numbers are equal in any container and of any type."""
        parts: Any = ()
        if type(value) is float:  # as below, but quickly
            yield b"()" + struct.pack("d", value) + b"0"
            return
        if depth < DEEPEST and (row := mixed_row(value)):
            yield row
            return
        self.note(value)
        if value is None or isinstance(value, (str, bytes, enum.Enum)):
            yield str(value)
        elif (numbers := as_floats(value)) is not None:
            yield from (numbers.shape, numbers.tobytes())
        elif isinstance(value, FunctionType):
            yield from self.function_pieces(value, depth)
        elif isinstance(value, (type, ModuleType)):
            yield value.__name__
            if isinstance(value, type) and is_transparent(value) and self.is_new(value):
                ours = value.__module__.startswith("lazymc.")
                members = (
                    () if ours else [x for k, x in vars(value).items() if k not in self.left_out]
                )
                parts = [
                    x for x in members if isinstance(x, FunctionType) and definition(x.__code__)
                ]
                parts += value.__bases__
        elif isinstance(value, Mapping):
            parts = list(value.items())
        elif isinstance(value, (set, frozenset)):
            parts = sorted(value, key=repr)
        elif isinstance(value, (list, tuple)):
            parts = value
        elif hasattr(value, "__array__"):
            parts = [list(map(str, getattr(value, "columns", ()))), np.asarray(value).tolist()]
        elif isinstance(value, MethodType):
            parts = [value.__func__, value.__self__]
        elif isinstance(value, functools.partial):
            parts = [value.func, value.args, value.keywords]
        elif is_transparent(value.__class__):
            parts = [type(value), attributes(value)] if self.is_new(value) else ()
        else:
            yield str(getattr(value, "__name__", type(value).__name__))
        yield len(parts)
        for part in parts if depth < DEEPEST else ():
            yield from self.pieces(part, depth + 1)

    def note(self, value: Any) -> None:
        """Note what there is to a value beside its pieces."""
        name = next(reversed(self.details))
        ours = isinstance(value, (type, FunctionType)) and str(value.__module__)[:7] == "lazymc."
        masked = isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value)
        if ours or masked:
            self.versioned.add(name)
        if masked:
            self.details[name].append(np.ma.getmaskarray(value).tobytes().hex())
        elif isinstance(value, DETAILS):
            self.details[name].append(str(value))

    def is_new(self, value: Any) -> bool:
        new = id(value) not in self.seen
        self.seen.add(id(value))
        return new

    def function_pieces(self, function: FunctionType, depth: int) -> Iterator[Any]:
        code, scope = function.__code__, function.__globals__
        if is_ours(code.co_filename) or is_library(code, scope) or not self.is_new(function):
            yield code.co_name
            return
        if node := definition(code):
            body = [line for line in body_of(node) if not is_docstring(line)]
            yield from (code.co_varnames[: code.co_argcount], *map(ast.unparse, body))
        else:
            yield [x.argrepr for x in instructions(code) if not inspect.iscode(x.argval)]
        yield from self.pieces([function.__defaults__, function.__kwdefaults__], depth + 1)
        for name, value in outer_values(function).items():
            # What a model may write to, such as a count of its calls, is left to the replay check.
            if not isinstance(value, (list, dict, set)):
                self.add(f"`{name}`, which the model uses", value)


def outer_values(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosed variables that a function reads and does not assign."""
    code, scope = function.__code__, function.__globals__
    used = [(x.opname, x.argval) for x in instructions(code)]
    assigned = {name for op, name in used if op in ("STORE_GLOBAL", "STORE_DEREF")}
    outer = {name: scope[name] for op, name in used if op == "LOAD_GLOBAL" and name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):
            outer[name] = cell.cell_contents
    return {name: value for name, value in outer.items() if name not in assigned}


def mixed_row(value: Any) -> bytes | None:
    """The pieces of a flat list or tuple that holds text, at once: a table has millions."""
    if type(value) not in (list, tuple) or not {str} <= set(map(type, value)) <= ATOMS:
        return None
    found = [str(len(value)).encode()]
    for item in value:
        if item is None or type(item) is str:
            found.append(ascii(str(item)).encode() + b"0")
        elif type(item) is float or abs(item) < 2**63:
            found.append(b"()" + struct.pack("d", item) + b"0")
        else:
            return None
    return b"".join(found)


def as_floats(value: Any) -> Any:
    """A number, or a rectangular collection of numbers, as an array of floats; or else None."""
    if isinstance(value, type) or hasattr(value, "columns"):
        return None
    if isinstance(value, (int, float, list, tuple, range)) or hasattr(value, "__array__"):
        with suppress(ValueError, TypeError):
            if (numbers := np.asarray(value)).dtype.kind in "biuf":
                return numbers.astype(float)
    return None
