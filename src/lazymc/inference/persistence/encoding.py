"""Values as JSON and arrays, under the fixed list of tags in `Decoder.decode`.

Files hold those tags, so none may change its meaning.
"""

import array
import dataclasses
import enum
import hashlib
from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any

import numpy as np

from lazymc.compiler.reflection import attributes, slots_of
from lazymc.draws.storage import Arrays
from lazymc.inference.identity.owners import is_users, package_of
from lazymc.inference.persistence import recipes
from lazymc.inference.persistence.candidates import Candidates, key_of

LONG = 32  # a list of at least this many numbers goes into an array
COLLECTIONS: dict[str, Any] = {cls.__name__: cls for cls in (tuple, list, set, frozenset)}


class Unknown(Exception):
    """Something cannot be written down; or a class, function or field cannot be found again."""


def is_passive(cls: Any) -> bool:
    """Whether an instance is no more than its attributes, and does nothing when it is dropped."""
    plain = isinstance(cls, type) and cls.__new__ is object.__new__  # type: ignore[comparison-overlap]
    return plain and not hasattr(cls, "__del__") and (is_users(cls) or package_of(cls) == "lazymc")


class Encoder:
    """Writes values down. Those in `outside` are only named, for the decoder to supply."""

    def __init__(
        self,
        arrays: Arrays,
        outside: Iterable[tuple[str, Any]] = (),
        given: Mapping[str, Any] | None = None,
        exact: bool = False,
    ) -> None:
        """Unless `exact`, the library's kernels are written as recipes, without their tuning."""
        self.arrays, self.exact = arrays, exact
        self.outside = {id(value): name for name, value in outside}
        self.seen: dict[int, tuple[int, Any]] = {}  # instances, numbered in order
        self.given = dict(given or {})  # the classes and functions met, by key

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
            return {"given": self.key(value)}
        if isinstance(value, enum.Enum):
            return {"member": value.name, "of": self.key(type(value))}
        if isinstance(value, array.array):
            return {"buffer": self.store(value), "typecode": value.typecode}
        if isinstance(value, np.ndarray):
            if not value.dtype.hasobject:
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
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return {"items": self.each(value), "of": self.key(type(value))}
        if type(value) in recipes.TAGS and not self.exact:
            tag, inner, settings = recipes.recipe_for(value)
            return {"kernel": tag, "inner": self.each(inner), "settings": self.by_name(settings)}
        if not is_passive(type(value)):
            raise Unknown(f"a {type(value).__name__}")
        self.seen[id(value)] = (len(self.seen), value)
        return {"fields": self.by_name(attributes(value)), "of": self.key(type(value))}

    def each(self, values: Iterable[Any]) -> list[Any]:
        return [self.encode(value) for value in values]

    def by_name(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in values.items()}

    def key(self, thing: Any) -> str:
        key = key_of(thing)
        while self.given.setdefault(key, thing) is not thing:  # as for two lambdas
            key = f"+{key}"
        return key

    def store(self, numbers: Any) -> str:
        """The name of an array in the file. Equal arrays are stored once."""
        numbers = np.array(numbers, order="C")
        digest = hashlib.sha256(f"{numbers.dtype}{numbers.shape}".encode() + numbers.tobytes())
        name = f"part_{digest.hexdigest()[:24]}"
        self.arrays[name] = numbers
        return name


class Decoder:
    """Reads values back, in the order in which one encoder wrote them."""

    def __init__(
        self,
        arrays: Arrays,
        candidates: Candidates | None = None,
        outside: Mapping[str, Any] | None = None,
    ) -> None:
        self.arrays, self.outside = arrays, outside or {}
        self.candidates = candidates or Candidates()
        self.seen: list[Any] = []

    def decode(self, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        match entry:
            case {"outside": name}:
                return self.outside[name]
            case {"again": number}:
                return self.seen[number]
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
            case {"list": items} | {"tuple": items} | {"set": items} | {"frozenset": items}:
                return COLLECTIONS[next(iter(entry))](map(self.decode, items))
            case {"kernel": tag, "inner": inner, "settings": settings} if tag in recipes.MAKERS:
                return recipes.follow(tag, list(map(self.decode, inner)), self.by_name(settings))
            case {"given": key}:
                return self.find(key)
            case {"member": name, "of": key}:
                if name in (members := getattr(self.find(key), "__members__", {})):
                    return members[name]
            case {"items": items, "of": key}:
                cls = self.find(key)
                if len(getattr(cls, "_fields", ())) == len(items) and not hasattr(cls, "__del__"):
                    return tuple.__new__(cls, map(self.decode, items))
            case {"fields": fields, "of": key} if is_passive(cls := self.find(key)):
                return self.instance(cls, fields)
        raise Unknown("something that cannot be made again")

    def by_name(self, entries: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.decode(entry) for name, entry in entries.items()}

    def find(self, key: str) -> Any:
        if (found := self.candidates.find(key)) is None:
            raise Unknown(
                "a class or function that is not at the top level of this script or of the model's "
                "module, or that rests on another release"
            )
        return found

    def instance(self, cls: Any, fields: Mapping[str, Any]) -> Any:
        """One that has some attributes. No code of its class is run."""
        for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
            usual = field.default is not dataclasses.MISSING and field.name not in slots_of(cls)
            always_set = field.init or field.default_factory is not dataclasses.MISSING
            if always_set and field.name not in fields and not usual:
                raise Unknown(f"a value for `{cls.__name__}.{field.name}`")
        self.seen.append(made := object.__new__(cls))
        for name, value in self.by_name(fields).items():
            if name in slots_of(cls):
                object.__setattr__(made, name, value)
            elif hasattr(made, "__dict__"):
                vars(made)[name] = value
        return made
