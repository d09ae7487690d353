"""What compiled code takes from the Python objects around it: globals, closures, attributes."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from lazymc.compiler.reflection import is_constant
from lazymc.compiler.signatures import Signature, signature, type_from
from lazymc.compiler.types import Type

Getter = Callable[[], Any]
LONGEST_CONSTANT = 16


def is_baked(value: Any, ours: bool) -> bool:
    """Whether a global goes into the machine code itself, rather than being read as data.

    Users' floats are data, so that trying another value costs no compilation.
    """
    if type(value) is tuple:
        return len(value) <= LONGEST_CONSTANT and all(is_baked(item, ours) for item in value)
    if isinstance(value, (float, np.floating)):
        return ours and type(value) is float
    return type(value) in (bool, int, str) or is_constant(value)


@dataclass(frozen=True)
class Datum:
    """A global that compiled code reads from memory."""

    get: Getter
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

    def datum(self, key: Hashable, get: Getter) -> Datum:
        if key not in self.data:
            found = signature(get())
            of = type_from(found, "data", self.mutated_keys)
            name = re.sub(r"[^A-Za-z0-9_]", "", str(key[-1])) if isinstance(key, tuple) else ""
            namesakes = sum(x.name.partition(".")[0] == name for x in self.data.values())
            self.data[key] = Datum(get, found, of, len(self.data), f"{name}.{namesakes}")
        return self.data[key]

    def unchanged(self) -> bool:
        """Whether the program still fits its surroundings."""
        try:
            return all(get() is value for get, value in self.constants.values()) and all(
                signature(datum.get()) == datum.signature for datum in self.data.values()
            )
        except (LookupError, AttributeError, ValueError):  # a name has been deleted
            return False
