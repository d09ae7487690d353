"""The kernel that `infer` uses unless it is given one."""

from lazymc.kernels.base import Kernel
from lazymc.kernels.mixture.kernel import AdaptiveMixture


def default_kernel() -> Kernel:
    """A mixture of moves that tunes itself during warm-up. It can be mixed with other kernels."""
    return AdaptiveMixture()
