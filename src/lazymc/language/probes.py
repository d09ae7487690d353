"""A returned function is judged by the values that the model itself asked of it."""

import math
from typing import Any

from lazymc.compiler.hashing import NUMBER
from lazymc.deferred import dataclass


@dataclass(frozen=True)
class Probe:
    """Some calls of a function that a model returns: whole, or under `key` in a dict or tuple."""

    name: str
    key: str | int | None
    calls: list[tuple[Any, ...]]

    @property
    def names(self) -> list[str]:
        return [f"{self.name}({', '.join(map(repr, args))})" for args in self.calls]

    def ask(self, value: Any, numbers: list[float]) -> None:
        """Append the answer to each call, or NaN where there is no function or no number."""
        function = part_of(value, self.key)
        for args in self.calls:
            answer = function(*args) if callable(function) else None
            numbers.append(float(answer) if isinstance(answer, NUMBER) else math.nan)


def part_of(value: Any, key: str | int | None) -> Any:
    if key is None:
        return value
    if isinstance(value, dict):
        return value.get(key)
    if isinstance(value, (tuple, list)) and isinstance(key, int) and key < len(value):
        return value[key]
    return None
