"""Random numbers from a counter, so that any step can be repeated, at either speed."""

from dataclasses import dataclass

from scipy.special.cython_special import ndtri

from lazymc.compiler.hashing import MASK, mix, scramble

GAMMA = 0x1E3779B97F4A7C15  # odd, so the counter visits every value


def unit(bits: int) -> float:
    """63 random bits as a float strictly between 0 and 1."""
    return ((bits >> 11) + 0.5) * 2.220446049250313e-16


def normal_at(key: int, address: int) -> float:
    """The standard normal that a key assigns to an address."""
    z: float = ndtri(unit(scramble(mix(key, address))))
    return z


@dataclass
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
        z: float = ndtri(unit(scramble(self.key())))
        return z

    def below(self, count: int) -> int:
        """An integer from 0 to `count - 1`."""
        return min(int(self.uniform() * count), count - 1)
