"""Finds the choices that the weight does not depend on just now, such as `b` in `0 * b`.

Such a choice follows its prior, which may be far wider than it is otherwise. So the metric knows it
by another address and label, and tunes it apart.
"""

from dataclasses import field
from typing import Any

from lazymc.compiler.primitives import seldom
from lazymc.deferred import dataclass
from lazymc.density.log_density import POSITIVE, LogDensity

INACTIVE = 0x2545F4914F6CDD1D  # its bits are flipped in an address; in a label, the last one is
PROBE = 0.3  # any position will do, at which little cancels


def own_addresses(addresses: Any, labels: Any) -> Any:
    """Those that the trace has. Only a discrete choice has an odd label there."""
    return addresses ^ INACTIVE * (labels & 1)


@dataclass
class InactiveChoices:
    watching: bool = True  # until the first round shows that no choice is inactive only at times
    key: int = 0  # the density's, at the last look
    inactive: list[int] = field(default_factory=list)  # 1 or 0, for each moving choice

    @seldom
    def look(self, density: LogDensity) -> None:
        """The answer depends only on the choices that stay, so a trajectory cannot change it."""
        unconstrained, count = density.unconstrained, len(density.unconstrained.transformed)
        if not (self.watching and density.taped and count < len(unconstrained.staying)):
            self.key, self.inactive[:] = 0, [0] * count
            return
        density.read_plainly()
        if density.key != self.key:
            self.key, unconstrained.position[:], gradients = density.key, [PROBE] * count, []
            for beta in (0.0, 1.0):
                density.beta = beta
                density.evaluate()
                gradients.append(density.gradient[:])
            sound, density.taped = density.outcome == POSITIVE, True
            self.inactive[:] = [int(sound and x == y) for x, y in zip(gradients[0], gradients[1])]
