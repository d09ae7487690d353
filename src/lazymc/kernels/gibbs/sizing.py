"""Finds whether early choices, such as a number of components, decide the sizes of the sites.

Those choices stay in the trace as parameters, with the parts that they count.
"""

import math
from collections.abc import Iterable
from itertools import takewhile

from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.kernels.gibbs.sites import support_of
from lazymc.language.model import Model
from lazymc.transforms.pilot import LOOK_AHEAD, Pilot

KEYS, HEAD = 12, 48  # runs for the first look, and the discrete choices at which each ends
MOST_TRIED = 4  # choices, as the first site


@dataclass(frozen=True)
class Outline:
    """The form of a run, or of its start."""

    key: int
    sizes: dict[int, int]  # by address, in order: the number of values of each discrete choice
    continuous: int  # choices

    def extent(self) -> tuple[int, int]:
        return self.continuous, sum(self.sizes.values())

    def resized(self, other: "Outline") -> list[int]:
        """The choices that have another size in another run."""
        return [x for x, size in self.sizes.items() if other.sizes.get(x, size) != size]


def outline(model: Model, key: int, most: float, turn: tuple[int, int] = (-1, 0)) -> Outline | None:
    """Of a run as far as so many discrete choices, unless it raises an exception.

    `turn` is an address, and the key by which the run draws from there on.
    """
    sizes = dict[int, int]()

    def note(address: int, label: str, dist: Distribution) -> None:
        sizes[address] = support_of(dist, math.inf)[1]
        run.key = turn[1] if address == turn[0] else run.key

    def is_enough(run: Pilot) -> bool:
        return run.discrete >= most or run.calls - run.discrete > LOOK_AHEAD + 4 * run.discrete

    run = Pilot(key=key, until=is_enough, pick=note)
    if not (run.play(model) or is_enough(run)):
        return None
    return Outline(key, sizes, sum(address not in sizes for address in run.new.addresses))


def outlines(model: Model, keys: Iterable[int], most: float) -> list[Outline]:
    """From the least to the greatest."""
    return sorted(filter(None, (outline(model, key, most) for key in keys)), key=Outline.extent)


def first_site(model: Model, fewest: int, most: int) -> tuple[int, Outline] | None:
    """The address from which no choice changes any size, and the outline of a large run.

    None unless over `fewest` choices vary in size, and the continuous ones in number. With a fixed
    set of those, it is better to sum over their count too. Runs end at the `most` discrete choices.
    """
    heads = outlines(model, range(KEYS), HEAD)
    if not heads or heads[0].extent() == heads[-1].extent():
        return None
    ends = outlines(model, (heads[0].key, heads[-1].key), most)
    if len(ends) < 2 or ends[0].continuous == ends[1].continuous:
        return None
    small, large = ends
    resized = {address for other in (small, *heads) for address in large.resized(other)}
    if len(resized) <= fewest:
        return None
    order = list(large.sizes)
    position = next(i for i, address in enumerate(order) if address in resized)
    before = list(takewhile(small.sizes.__contains__, reversed(order[:position])))
    for address in [*reversed(before), order[position]][:MOST_TRIED]:
        turned = (outline(model, large.key, position + HEAD, (address, x.key)) for x in heads)
        if not any(large.resized(other) for other in turned if other):
            return address, large
    return None
