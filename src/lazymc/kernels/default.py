"""The kernel that `infer` uses unless it is given one."""

from collections.abc import Sequence

from lazymc.compiler.signatures import Linked
from lazymc.kernels.adaptive.kernel import Adaptive
from lazymc.kernels.base import Kernel
from lazymc.kernels.hamiltonian.hybrid import Hybrid
from lazymc.kernels.walker import Walker
from lazymc.language.trace import CONTINUOUS
from lazymc.transforms.gradients.suiting import MANY


def default_kernel() -> Kernel:
    """A mixture of moves that tunes itself during warm-up. It can be mixed with other kernels."""
    return Adaptive()


def default_for(walkers: Sequence[Walker]) -> Kernel:
    """The same for chains that have started: with NUTS, if they share many continuous choices."""
    model, traces = walkers[0].model, [walker.current for walker in walkers]
    blocks = [{a for a, k in zip(x.addresses, x.kinds) if k == CONTINUOUS} for x in traces]
    shared = len(set.intersection(*blocks))
    if shared < MANY or not (isinstance(model, Linked) and model.data.charted):
        return default_kernel()
    return Hybrid(awake=any(len(trace.addresses) > shared for trace in traces))
