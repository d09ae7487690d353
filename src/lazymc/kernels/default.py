"""The kernel that `infer` uses unless it is given one."""

from lazymc.kernels.base import Kernel
from lazymc.kernels.combinators import Cycle, Mixture
from lazymc.kernels.random_walk import RandomWalk
from lazymc.kernels.resample import Resample
from lazymc.kernels.single_site import SingleSite


def default_kernel() -> Kernel:
    """Steps of many sizes, single-site moves, and restarts that make the chain irreducible."""
    walks = Mixture(*(RandomWalk(3.0**-power) for power in range(-1, 7)))
    return Cycle(walks, SingleSite(), Resample(0.3, restart=0.2))
