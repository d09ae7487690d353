"""Pickles of types and lookups. They refer to functions and classes, and never copy them."""

import enum
import functools
import io
import operator
import pickle
import sys
from dataclasses import replace
from typing import Any

from lazymc.compiler import types
from lazymc.compiler.inventory import PLAIN, Inventory, Unnameable, found_at, is_users_module
from lazymc.compiler.lookups import Lookup
from lazymc.compiler.reflection import is_constant
from lazymc.compiler.sites import MethodCaller, Site
from lazymc.compiler.types import Const, Pointer, Scalar, Slot, Struct, Union
from lazymc.deferred import dataclass

BY_VALUE = {*PLAIN, tuple, list, dict, set}


@dataclass
class Itself:
    """An object that must be found again, whatever its class."""

    value: Any


def itself(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(itself, value))
    by_value = type(value) in PLAIN or isinstance(value, (enum.Enum, MethodCaller))
    return value if by_value else Itself(value)


def scalar_named(name: str) -> Scalar:
    return next(x for x in vars(types).values() if isinstance(x, Scalar) and x.name == name)


def pointer_to(item: Scalar) -> Pointer:
    return next(pointer for pointer in types.POINTERS.values() if pointer.item is item)


class Pickler(pickle.Pickler):
    """Writes types so that they are interned again when read."""

    def __init__(self, file: io.BytesIO, inventory: Inventory) -> None:
        super().__init__(file)
        self.inventory = inventory

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is Itself:
            obj = obj.value
        elif type(obj) is str:
            return self.inventory.files.get(obj)
        elif type(obj) in BY_VALUE or isinstance(obj, enum.Enum) or not is_constant(obj):
            return None
        if id(obj) in self.inventory.numbers:
            return self.inventory.numbers[id(obj)]
        if type(obj) is dict and (module := sys.modules.get(name := obj.get("__name__", ""))):
            if vars(module) is obj and not is_users_module(name):
                return name, "__dict__"
        elif home := self.inventory.home(obj):
            return home
        raise Unnameable(obj)

    def reducer_override(self, obj: Any) -> Any:
        match obj:
            case Scalar():
                return scalar_named, (obj.name,)
            case Pointer():
                return pointer_to, (obj.item,)
            case Const():
                return types.const, (itself(obj.value),)
            case Struct():
                return types.struct, (itself(obj.kind), obj.names, obj.fields)
            case Union():
                return types.union, (obj.members,)
            case Slot():
                return Slot, (), {"_type": obj.type}
            case Lookup():
                return Lookup, itself((obj.find, *obj.args))
            case enum.Enum() if not isinstance(obj, enum.Flag):  # its value may be data
                return operator.getitem, (type(obj), obj._name_)
            case Site():
                return Site, tuple(vars(replace(obj, kept=None)).values())
        return NotImplemented


class Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, inventory: Inventory) -> None:
        super().__init__(io.BytesIO(content))
        self.inventory, self.found_at = inventory, functools.cache(found_at)

    def persistent_load(self, pid: Any) -> Any:
        return self.inventory.objects[pid] if isinstance(pid, int) else self.found_at(pid)


def dumps(value: Any, inventory: Inventory) -> bytes:
    """Raises `Unnameable` for an object that is neither in the inventory nor a library's."""
    Pickler(file := io.BytesIO(), inventory).dump(value)
    return file.getvalue()


def loads(content: bytes, inventory: Inventory) -> Any:
    return Unpickler(content, inventory).load()
