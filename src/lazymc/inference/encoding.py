"""Plain data, and instances that hold it, as JSON and arrays.

Decoding imports nothing and calls nothing that a file names: a class or function must be the
library's own, or be offered by the caller.
"""

import array
import dataclasses
import hashlib
import sys
from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any

import numpy as np

from lazymc.compiler.reflection import attributes
from lazymc.draws.storage import Arrays

LONG = 32  # a list of at least this many numbers goes into an array
COLLECTIONS: dict[str, Any] = {cls.__name__: cls for cls in (tuple, list, set, frozenset)}


class Unknown(Exception):
    """Something cannot be written down; or a class, function or field cannot be found again."""


def name_of(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__qualname__}"


def check_fit(blank: Any, saved: Mapping[str, Any]) -> None:
    """Refuse saved fields that would leave an instance of a dataclass without one of its own."""
    for field in dataclasses.fields(blank) if dataclasses.is_dataclass(blank) else ():
        if field.init and field.name not in saved and not hasattr(blank, field.name):
            raise Unknown(f"a value for `{type(blank).__name__}.{field.name}`")


class Encoder:
    """Writes values down. Those in `outside` are only named, for the decoder to supply."""

    def __init__(self, arrays: Arrays, outside: Iterable[tuple[str, Any]] = ()) -> None:
        self.arrays = arrays
        self.outside = {id(value): name for name, value in outside}
        self.seen: dict[int, tuple[int, Any]] = {}  # instances, numbered in order
        self.named: dict[str, Any] = {}  # the classes and functions met

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self.outside:
            return {"outside": self.outside[id(value)]}
        if id(value) in self.seen:
            return {"again": self.seen[id(value)][0]}
        if isinstance(value, (type, FunctionType)):
            self.named[name_of(value)] = value
            return {"named": name_of(value)}
        if isinstance(value, array.array):
            return {"buffer": self.store(value), "typecode": value.typecode}
        if isinstance(value, np.ndarray):
            if value.dtype != object:
                return {"array": self.store(value)}
            return {"objects": self.each(value.flat), "shape": value.shape}
        if isinstance(value, dict):
            return {"keys": self.encode(list(value)), "values": self.encode(list(value.values()))}
        if type(value) is list and len(value) >= LONG:
            kinds = set(map(type, value))
            if kinds in ({float}, {bool}) or (kinds == {int} and max(map(abs, value)) < 2**63):
                return {"numbers": self.store(value)}
        if type(value) in COLLECTIONS.values():
            return {type(value).__name__: self.each(value)}
        if hasattr(value, "_fields"):
            return {"record": self.encode(type(value)), "items": self.each(value)}
        if type(value).__new__ is not object.__new__:  # type: ignore[comparison-overlap]
            raise Unknown(f"a {type(value).__name__}")
        self.seen[id(value)] = (len(self.seen), value)
        fields = {name: self.encode(item) for name, item in attributes(value).items()}
        return {"instance": self.encode(type(value)), "fields": fields}

    def each(self, values: Iterable[Any]) -> list[Any]:
        return [self.encode(value) for value in values]

    def store(self, numbers: Any) -> str:
        """The name of an array in the file. Equal arrays are stored once."""
        numbers = np.array(numbers, order="C")
        digest = hashlib.sha256(f"{numbers.dtype}{numbers.shape}".encode() + numbers.tobytes())
        name = f"part_{digest.hexdigest()[:24]}"
        self.arrays[name] = numbers
        return name


class Decoder:
    """Reads values back, in the order in which one encoder wrote them."""

    def __init__(self, arrays: Arrays, known: Mapping[str, Any], users_too: bool = False) -> None:
        """`known` has what is outside, and classes and functions by name.

        With `users_too`, those of any module that is already imported can be named.
        """
        self.arrays, self.known, self.users_too = arrays, known, users_too
        self.seen: list[Any] = []

    def decode(self, entry: Any) -> Any:
        match entry:
            case {"outside": name}:
                return self.known[name]
            case {"again": number}:
                return self.seen[number]
            case {"named": name}:
                return self.find(name)
            case {"buffer": name, "typecode": typecode}:
                return array.array(typecode, self.arrays[name].tobytes())
            case {"array": name}:
                return self.arrays[name].copy()
            case {"numbers": name}:
                return self.arrays[name].tolist()
            case {"objects": items, "shape": shape}:
                return np.fromiter(map(self.decode, items), object).reshape(shape)
            case {"keys": keys, "values": values}:
                return dict(zip(self.decode(keys), self.decode(values)))
            case {"record": cls, "items": items}:
                return tuple.__new__(self.decode(cls), map(self.decode, items))
            case {"instance": cls, "fields": fields}:
                self.seen.append(made := object.__new__(self.decode(cls)))
                check_fit(made, fields)
                for name, item in fields.items():
                    object.__setattr__(made, name, self.decode(item))
                return made
            case dict():
                ((kind, items),) = entry.items()
                return COLLECTIONS[kind](map(self.decode, items))
        return entry

    def find(self, name: str) -> Any:
        if name in self.known:
            return self.known[name]
        module, _, path = name.partition(":")
        found: Any = (
            sys.modules.get(module) if self.users_too or module.startswith("lazymc.") else None
        )
        for part in path.split("."):
            found = getattr(found, part, None)
        if not (isinstance(found, (type, FunctionType)) and name_of(found) == name):
            raise Unknown(f"`{path}`, which must be defined at the top level of its module")
        return found
