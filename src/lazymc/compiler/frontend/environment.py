"""What compiled code takes from the Python objects around it: globals, closures, attributes."""

import enum
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from lazymc.compiler.lookups import MISSES, Lookup, is_same
from lazymc.compiler.reflection import is_constant, is_transparent
from lazymc.compiler.signatures import Signature, signature, type_from
from lazymc.compiler.types import Const, Struct, Type, reachable
from lazymc.deferred import dataclass
from lazymc.errors import is_ours

Getter = Callable[[], Any]


def attribute_key(owner: Any, name: str) -> Hashable:
    """That of a module's attribute is the key of the same global."""
    return id(vars(owner) if isinstance(owner, ModuleType) else owner), name


def function_parts(function: FunctionType) -> tuple[Any, ...]:
    """All that can be assigned to a function to change what a call of it does."""
    return function.__code__, function.__defaults__, *(function.__kwdefaults__ or {}).items()


def class_parts(cls: type) -> tuple[Any, ...]:
    """A class's bases, the names of its members, and those members that are not plain data."""
    members = (
        (name, member if hasattr(member, "__get__") or is_constant(member) else None)
        for name, member in vars(cls).items()
        if name not in ("__slotnames__", "__annotations__")  # which CPython adds when first asked
    )
    return cls.__mro__, *members


@dataclass(frozen=True)
class Datum:
    """A global that compiled code reads from memory."""

    get: Lookup
    signature: Signature
    type: Type
    index: int
    name: str  # unique, and as a rule the same in every program


class Environment:
    """Everything that a program has looked up, so that it can be checked and supplied later."""

    def __init__(self, mutated_keys: set[tuple[str, ...]]) -> None:
        self.mutated_keys = mutated_keys
        self.constants: dict[Hashable, tuple[Getter, Any]] = {}
        self.data: dict[Hashable, Datum] = {}
        self.twins: dict[Hashable, FunctionType | None] = {}
        self.originals: dict[FunctionType, FunctionType] = {}  # of the twins
        self.learned: dict[Hashable, tuple[Signature, ...]] = {}  # see `sites.SEEN`

    def original(self, function: FunctionType) -> FunctionType:
        """The function of which one is a twin, or else itself. They share defaults and cells."""
        return self.originals.get(function, function)

    def rely_on(self, key: Hashable, get: Getter) -> Any:
        """What `get` gives now. The program fits only for as long as it gives the same.

        Other processes repeat each `Lookup`. An `Inventory` must cover what any other getter reads.
        """
        if key not in self.constants:
            self.constants[key] = (get, get())
        return self.constants[key][1]

    def rely_on_function(self, function: FunctionType) -> None:
        if not is_ours(function.__code__.co_filename):
            self.rely_on(function, lambda: function_parts(function))

    def rely_on_class(self, cls: type) -> None:
        for base in cls.__mro__:
            looked_into = is_transparent(base) or issubclass(base, enum.Enum)
            if looked_into and not base.__module__.startswith("lazymc."):
                self.rely_on(base, partial(class_parts, base))

    def rely_on_classes(self, types: Iterable[Type]) -> None:
        """Rely on each class that some types mention, or whose instances they hold."""
        seen: set[Type] = set()
        for part in (part for of in types for part in reachable(of, seen)):
            if isinstance(part, Const):
                cls: Any = part.value if isinstance(part.value, type) else type(part.value)
            else:
                cls = getattr(part, "kind" if isinstance(part, Struct) else "cls", None)
            if isinstance(cls, type):
                self.rely_on_class(cls)

    def datum(self, key: Hashable, get: Lookup) -> Datum:
        if key not in self.data:
            found = signature(get())
            of = type_from(found, "data", self.mutated_keys)
            name = re.sub(r"[^A-Za-z0-9_]", "", str(key[-1])) if isinstance(key, tuple) else ""
            namesakes = sum(x.name.partition(".")[0] == name for x in self.data.values())
            self.data[key] = Datum(get, found, of, len(self.data), f"{name}.{namesakes}")
        return self.data[key]

    def reads(self) -> Iterator[Hashable]:
        """The keys of all that has been looked up, and the identities of the data."""
        yield from (*self.constants, *self.data)
        yield from (id(datum.get()) for datum in self.data.values())

    def unchanged(self) -> bool:
        """Whether the program still fits its surroundings."""
        try:
            return all(is_same(get(), value) for get, value in self.constants.values()) and all(
                signature(datum.get()) == datum.signature for datum in self.data.values()
            )
        except MISSES:
            return False
