"""What passes to and from compiled code when some draws are replayed."""

from array import array
from dataclasses import field
from typing import Any

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled, outlined, text_code
from lazymc.deferred import dataclass
from lazymc.language.columns import floats, integers
from lazymc.language.results import flatten
from lazymc.language.run import Run


@dataclass(slots=True)
class Block:
    """The numbers of one name in one run, joined along their first axis."""

    name: str
    discrete: bool = True
    parts: int = 0  # that have been joined
    many: bool = False  # whether any of those had that axis itself
    length: int = 0  # of that axis
    inner: list[int] = field(default_factory=list)  # the lengths of the others
    ragged: bool = False  # whether those differ between observations, so that all are flattened
    numbers: list[float] = field(default_factory=list)

    def add(self, value: Any, many: bool, discrete: bool) -> None:
        """Add one observation, or `many` along the first axis of a value."""
        self.discrete, self.many = self.discrete and discrete, self.many or many
        self.parts += 1
        self.join(value, many)

    def join(self, value: Any, many: bool) -> None:
        if isinstance(value, NUMBER):
            self.numbers.append(float(value))
            self.ragged = self.ragged or len(self.inner) > 0
            self.length += 1
        elif isinstance(value, np.ndarray):
            if compiled():
                for number in value.ravel():
                    self.numbers.append(float(number))
            else:
                self.numbers.extend(value.astype(float).ravel().tolist())
            if many and value.ndim > 0:
                self.grow(len(value), value.shape[1:])
            else:
                self.grow(1, value.shape)
        elif many and isinstance(value, list):
            for item in value:
                self.join(item, False)
        else:
            before = len(self.numbers)
            flatten(value, self.numbers)
            self.grow(1, () if isinstance(value, str) else (len(self.numbers) - before,))

    def grow(self, length: int, inner: Any) -> None:
        if self.length == 0:
            self.inner.clear()
            for each in inner:
                self.inner.append(each)
        alike = len(inner) == len(self.inner)
        for axis in range(len(inner)):
            alike = alike and inner[axis] == self.inner[axis]
        self.ragged = self.ragged or (length > 0 and not alike)
        self.length += length


@dataclass
class Ledger:
    """Some draws to replay, and what has come of the first `done`."""

    choices: "array[float]" = floats()  # of each draw, end to end
    starts: "array[int]" = integers()  # of each draw's, and then the end of the last
    keys: "array[int]" = integers()  # of what each leaves to chance
    run: Run = field(default_factory=Run)  # which each run borrows, as that compiles sooner
    done: int = 0
    tries: int = 0  # for the next draw, that a condition has refused

    shapes: "array[int]" = integers()  # of each returned value
    number_counts: "array[int]" = integers()
    numbers: "array[float]" = floats()
    # For each draw, its number of blocks. For each of those, the code of its name, `discrete`,
    # `parts`, `many`, the number of its axes, and the length of each.
    headers: "array[int]" = integers()
    blocks: "array[float]" = floats()
    fresh: dict[str, int] = field(default_factory=dict)  # a set: the names of new choices
    remarkable: int = -1  # a draw whose run has a remark, which CPython can give with its line

    def next_choices(self) -> list[float]:
        return [self.choices[i] for i in range(self.starts[self.done], self.starts[self.done + 1])]

    def write_value(self, value: Any) -> None:
        before = len(self.numbers)
        self.shapes.append(flatten(value, self.numbers))  # type: ignore[arg-type]
        self.number_counts.append(len(self.numbers) - before)

    @outlined
    def write_blocks(self, blocks: list[Block]) -> None:
        headers = self.headers
        headers.append(len(blocks))
        for block in blocks:
            if block.ragged:
                block.length = len(block.numbers)
                block.inner.clear()
            flags = text_code(block.name), int(block.discrete), block.parts, int(block.many)
            for number in (*flags, 1 + len(block.inner), block.length):
                headers.append(number)
            headers.extend(block.inner)
            self.blocks.extend(block.numbers)
