"""The random numbers of one try, all from its key.

The tries that are made together share the high bits of their keys, and have their rank in the low
ones. They may take their first few numbers from a Kronecker sequence with a random shift (Cranley
and Patterson 1976). Each try alone is then as random as ever, so estimates stay unbiased. Together
they cover the prior evenly, which makes an estimate vary several times less.
"""

import math
from typing import Any

from lazymc.compiler.hashing import MASK, scramble
from lazymc.compiler.primitives import unchecked
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.distributions.finite import Bernoulli
from lazymc.distributions.positive import Exponential
from lazymc.distributions.tails import HUGE, TINY, clamp, normal_quantile
from lazymc.language.rng import GAMMA, GOLDEN, normal_from, unit

RANK_BITS = 25  # of a key; the lowest says whether its numbers are spread evenly
MOST_TRIES = 1 << (RANK_BITS - 1)
# After the golden ratio, each was chosen in turn for the least mean square discrepancy of 6 to 512
# points (Sloan and Reztsov 2002). Square roots of primes put pairs of dimensions nearly on a line.
FRACTIONS = (
    GOLDEN,
    0.171791,
    0.287916,
    0.259917,
    0.464458,
    0.112526,
    0.418315,
    0.21501,
    0.302828,
    0.195561,
)
STRIDES = [int(fraction * 2**63) for fraction in FRACTIONS]
DIMENSIONS = len(STRIDES)


def first_key(bits: int, evenly: bool) -> int:
    """The key of the first of some tries. Each further one is 2 more."""
    return bits >> RANK_BITS << RANK_BITS | int(evenly)


@dataclass
class Noise:
    key: int = 0
    counter: int = 0
    dimension: int = 0  # of the sequence, for the next number
    z: float = 0.0  # the coordinate of the latest value that needed one

    def start(self, key: int) -> None:
        self.key, self.counter = key, (key * 0x2545F4914F6CDD1D) & MASK
        self.dimension = 0 if key & 1 else DIMENSIONS

    @unchecked
    def draw(self, dist: Distribution) -> Any:
        """Simulations mostly wait and toss, and those need no normal number."""
        j = self.dimension
        if j < DIMENSIONS:
            shift = scramble(((self.key >> RANK_BITS) + j * GAMMA) & MASK)
            bits = (shift + (self.key >> 1 & (MOST_TRIES - 1)) * STRIDES[j]) & MASK
            self.dimension = j + 1
        else:
            self.counter = counter = (self.counter + GAMMA) & MASK
            bits = scramble(counter)
        if type(dist) is Exponential:
            return clamp(-math.log(unit(bits)) / dist.rate, TINY, HUGE)
        if type(dist) is Bernoulli and dist.p is not None:
            return bool(unit(bits) < dist.p)
        self.z = z = normal_quantile(unit(bits)) if j < DIMENSIONS else normal_from(bits)
        return dist.from_normal(z)
