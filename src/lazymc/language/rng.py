"""Random numbers from a counter, so that any step can be repeated, at either speed."""

import math
from dataclasses import dataclass

from lazymc.compiler.hashing import MASK, mix, scramble
from lazymc.compiler.primitives import outlined, seldom

GAMMA = 0x1E3779B97F4A7C15  # odd, so the counter visits every value
GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples, modulo 1, spread evenly
LAYERS = 256
TAIL = 3.6541528853610088  # where the lowest of the ziggurat's layers meets the curve


def ziggurat() -> list[float]:
    """The half-widths of layers of equal area that cover exp(-x^2 / 2), from the bottom up."""
    height = math.exp(-TAIL * TAIL / 2)
    area = TAIL * height + math.sqrt(math.pi / 2) * math.erfc(TAIL / math.sqrt(2))
    widths = [area / height, TAIL]
    while len(widths) < LAYERS:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return [*widths, 0.0]


WIDTHS = ziggurat()


def unit(bits: int) -> float:
    """63 random bits as a float strictly between 0 and 1."""
    return ((bits >> 11) + 0.5) * 2.220446049250313e-16


def normal_from(bits: int) -> float:
    """63 random bits as a standard normal, by the ziggurat of Marsaglia and Tsang (2000)."""
    layer = bits & 255
    x = ((bits >> 11) * 4.440892098500626e-16 - 0.9999999999999998) * WIDTHS[layer]
    return x if abs(x) < WIDTHS[layer + 1] else normal_at_edge(bits, layer, x)


@seldom
def normal_at_edge(bits: int, layer: int, x: float) -> float:
    """The one draw in a hundred that falls where its layer may stick out of the curve."""
    more = Rng(bits)
    while layer == 0:
        beyond = -math.log(more.uniform()) / TAIL
        if -2 * math.log(more.uniform()) > beyond * beyond:
            return math.copysign(TAIL + beyond, x)
    low, high = math.exp(-(WIDTHS[layer] ** 2) / 2), math.exp(-(WIDTHS[layer + 1] ** 2) / 2)
    return x if low + more.uniform() * (high - low) < math.exp(-x * x / 2) else more.normal()


@outlined
def normal_at(key: int, address: int) -> float:
    """The standard normal that a key assigns to an address."""
    return normal_from(scramble(mix(key, address)))


def pcn_step(z: float, size: float, noise: float) -> float:
    """A step of a size up to 1 that is reversible for the standard normal, given normal noise."""
    return math.sqrt(1 - size * size) * z + size * noise


@dataclass(slots=True)
class Rng:
    """SplitMix (Steele, Lea and Flood 2014) on 63 bits."""

    counter: int

    def key(self) -> int:
        """A number that this generator has not given before, for `normal_at`."""
        self.counter = key = (self.counter + GAMMA) & MASK
        return key

    def uniform(self) -> float:
        """A float strictly between 0 and 1."""
        return unit(scramble(self.key()))

    def normal(self) -> float:
        """A standard normal."""
        self.counter = key = (self.counter + GAMMA) & MASK  # `key`, without the call
        return normal_from(scramble(key))

    def log_gamma(self, shape: float) -> float:
        """The logarithm of a gamma variate with rate 1 (Marsaglia and Tsang 2000)."""
        log_scale = 0.0
        if shape < 1:
            log_scale, shape = math.log(self.uniform()) / shape, shape + 1
        d = shape - 1 / 3
        while True:
            z = self.normal()
            v = (1 + z / math.sqrt(9 * d)) ** 3
            if v > 0 and math.log(self.uniform()) < z * z / 2 + d * (1 - v + math.log(v)):
                return log_scale + math.log(d * v)

    def below(self, count: int) -> int:
        """An integer from 0 to `count - 1`."""
        return min(int(self.uniform() * count), count - 1)
