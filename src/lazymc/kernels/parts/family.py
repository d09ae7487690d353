"""A family of parts: where a trace has their choices, and what decides their number and order.

A part is a *row* of choices, one for each *column*. A row is stored in a numbered *slot*, such as
the turn of a loop. The slots of a Poisson process are numbered within its *cells*; any other family
has one cell.
"""

import math
from dataclasses import field

from lazymc.compiler.hashing import MASK, mix, stable_hash
from lazymc.deferred import dataclass
from lazymc.language.rng import GAMMA

# The steps that make an address. `XOR` and `MIX` take a constant. `REPEAT` takes the number of
# steps after it that make one level of a recursion. The rest put in an index or a cell, as a loop,
# `mem`, a vector-valued distribution, a Poisson process and `splice` do.
XOR, MIX, REPEAT, INDEX, KEY, PART, CELL, PIECE = range(8)
Step = tuple[int, int]
LARGEST_LOG, LARGEST_POINT = 700.0, 1e15


def key_of(index: int) -> int:
    """What `mem` mixes into an address for one integer argument."""
    return mix(0, stable_hash(index))


def after(step: Step, address: int, cell: int, index: int) -> int:
    operation, item = step
    if operation == XOR:
        return address ^ item
    if operation == PART:
        return address ^ ((index * GAMMA) & MASK)
    if operation == INDEX:
        item = index
    elif operation == KEY:
        item = key_of(index)
    elif operation == CELL:
        item = cell
    elif operation == PIECE:
        item = mix(cell + 1, index)
    return mix(address, item)


def address_at(steps: list[Step], cell: int, index: int) -> int:
    """The address that some steps give, starting from 0."""
    address, i = 0, 0
    while i < len(steps):
        operation, length = steps[i]
        if operation == REPEAT:
            for turn in range(index * length):
                address = after(steps[i + 1 + turn % length], address, cell, index)
            i += length
        else:
            address = after(steps[i], address, cell, index)
        i += 1
    return address


@dataclass
class Column:
    """One choice of each part. An array of them has the shape `(axes, parts, stride)`."""

    steps: list[Step]
    first: int = 0  # the index of the first part
    axes: int = 1
    outer: int = 0  # its index along the first of those dimensions
    stride: int = 1
    offset: int = 0  # and along the last
    ranked: bool = False  # whether a part's slot here is the rank of its key
    discrete: bool = False
    constant: float = math.nan  # the value in every part, of a flag that says that one more follows
    logged: bool = False  # whether proposals work on its logarithm
    scale: float = 1.0  # by which proposals divide it, after any logarithm
    log_scale: float = 0.0
    known: list[int] = field(default_factory=list)  # the addresses in cell 0 so far, by index

    def address(self, cell: int, slot: int, count: int) -> int:
        """The address of a slot, among `count` of them."""
        index = (self.outer * count + self.first + slot) * self.stride + self.offset
        if cell:
            return address_at(self.steps, cell, index)
        while len(self.known) <= index:
            self.known.append(address_at(self.steps, 0, len(self.known)))
        return self.known[index]

    def allows(self, number: float) -> bool:
        """Whether proposals may give it this value, or this logarithm if it is `logged`."""
        return abs(number) < (LARGEST_LOG if self.logged else LARGEST_POINT * self.scale)

    def usual_log_prior(self, value: float) -> float:
        """What a value's log prior would be, if that of its point were 0."""
        return -self.log_scale - (math.log(value) if self.logged else 0.0)


@dataclass
class Family:
    """Every part has the first column, which is the key if there is one.

    A key is a position, by whose rank the parts go in the `ranked` columns.
    """

    columns: list[Column]
    smooth: list[int] = field(default_factory=list)  # the columns that proposals give values to
    count: list[Step] = field(default_factory=list)  # of the choice that counts a cell's parts
    keyed: bool = False
    gaps: bool = False  # whether the first column has the differences between successive keys
    sequence: bool = False  # whether it has no key, and the order of its slots matters
    low: float = 0.0  # the keys that the prior gives lie between these
    high: float = 1.0
    # Of a Poisson process. The width of its cells is NaN if its rate is random.
    process: bool = False
    first_cell: int = 0
    origin: float = 0.0
    width: float = math.nan
    examples: list[float] = field(default_factory=list)  # points of parts, for the first proposals

    def addresses_among(self, present: set[int]) -> set[int]:
        """The addresses of its choices, among those of some traces."""
        found, cell = set[int](), self.first_cell
        while not found or (self.process and address_at(self.count, cell, 0) in present):
            found.add(address_at(self.count, cell, 0))
            for column in self.columns:
                own, index = 0 if column.ranked else cell, 0
                while (address := address_at(column.steps, own, index)) in present or index < 2:
                    found.add(address)
                    index += 1
            cell += 1
        return found & present
