"""Finds the choices that the weight does not depend on just now, such as `b` in `0 * b`.

Such a choice follows its prior, which may be far wider than it is otherwise. So the metric knows it
by another address and label, and tunes it apart.
"""

from dataclasses import dataclass, field
from typing import Any

from lazymc.compiler.primitives import seldom
from lazymc.transforms.gradients.density import POSITIVE, Density

IDLE = 0x2545F4914F6CDD1D  # its bits are flipped in an address; in a label, the last one is
PROBE = 0.3  # any position will do, at which little cancels


def own_addresses(addresses: Any, labels: Any) -> Any:
    """Those that the trace has. Only a discrete choice has an odd label there."""
    return addresses ^ IDLE * (labels & 1)


@dataclass
class Idling:
    watching: bool = True  # until the first round shows that no choice is idle only at times
    key: int = 0  # the density's, at the last look
    idle: list[int] = field(default_factory=list)  # 1 or 0, for each moving choice

    @seldom
    def look(self, density: Density) -> None:
        """The answer depends only on the choices that stay, so a trajectory cannot change it."""
        chart, count = density.chart, len(density.chart.stretched)
        if not (self.watching and density.taped and count < len(chart.staying)):
            self.key, self.idle[:] = 0, [0] * count
            return
        density.read_plainly()
        if density.key != self.key:
            self.key, chart.position[:], gradients = density.key, [PROBE] * count, []
            for beta in (0.0, 1.0):
                density.beta = beta
                density.evaluate()
                gradients.append(density.gradient[:])
            sound, density.taped = density.outcome == POSITIVE, True
            self.idle[:] = [int(sound and x == y) for x, y in zip(gradients[0], gradients[1])]
