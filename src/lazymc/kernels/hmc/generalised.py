"""Generalised HMC (Horowitz 1991), for a posterior that the mass matrix fits throughout.

NUTS moves about half as far as it integrates. Here all steps count, but their number must be known
beforehand. It is taken from the times to a U-turn in warm-up.
"""

import math

from lazymc.compiler.primitives import outlined, transient
from lazymc.deferred import dataclass
from lazymc.kernels.hmc.trajectory import Point, Trajectory, combine
from lazymc.language.rng import Rng

LEGS, LEG_SHARE = 3, 0.3  # of the time to a U-turn
PERSISTENCE = 0.6  # of the momentum, from one leg to the next
SHORTEST, LONGEST = 0.65, 1.2  # times the step size; short steps get out of stiff places
NUTS_SHARE, FIRST_TURNS = 1 / 8, 4


@dataclass
class UTurns:
    """The trajectories of NUTS since the mass matrix was fitted, as long as tuning lasts."""

    count: int = 0
    time: float = 0.0  # in all

    def are_due(self, rng: Rng) -> bool:
        """NUTS keeps a share, as it goes further where the posterior is wide."""
        return self.count < FIRST_TURNS or rng.uniform() < NUTS_SHARE

    def leg_steps(self, size: float) -> float:
        return LEG_SHARE * max(self.time / self.count, math.pi) / size


def generalised_hmc(trajectory: Trajectory, point: Point, size: float, steps: float) -> Point:
    """The end of some legs, each of so many steps on average.

    A leg has a Metropolis test, and turns back if that fails. Between two legs the momentum is
    partly renewed. This sequence reads the same backwards, so the whole is reversible.
    """
    rng = trajectory.rng
    for leg in range(LEGS):
        if leg:
            renew_momentum(point, rng)
        end, trajectory.energy, trajectory.ended = point, point.energy, False
        step = size * (SHORTEST + (LONGEST - SHORTEST) * rng.uniform())
        for _ in range(max(int(steps + rng.uniform()), 1)):
            if not trajectory.ended:
                last, end = end, trajectory.blank()
                transient(trajectory.extend, last, step, end)
        if not trajectory.ended and math.log(rng.uniform()) < point.energy - end.energy:
            point = end
        else:
            combine(point.momentum, -1.0, point.momentum, 0.0, point.momentum)
    return point


@outlined
def renew_momentum(point: Point, rng: Rng) -> None:
    momentum, fresh = point.momentum, math.sqrt(1 - PERSISTENCE**2)
    point.energy -= float(momentum @ momentum) / 2
    for i in range(len(momentum)):
        momentum[i] = PERSISTENCE * momentum[i] + fresh * rng.normal()
    point.energy += float(momentum @ momentum) / 2
