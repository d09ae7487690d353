"""Which kernel the chains get when the user names none."""

import math
from collections.abc import Sequence

from lazymc.inference.execution.chains import Chain
from lazymc.inference.execution.costs import RunCost
from lazymc.inference.execution.engine import Engine
from lazymc.kernels.base import Kernel
from lazymc.kernels.default import default_kernel
from lazymc.kernels.hmc.metropolis_scan import MetropolisScan
from lazymc.kernels.hmc.within_gibbs import NUTSWithinGibbs
from lazymc.kernels.listed import listed
from lazymc.language.trace import CONTINUOUS, DISCRETE, Trace
from lazymc.transforms.profile import GRADIENT_CHOICES


def suit_gradients(engine: Engine, traces: Sequence[Trace]) -> bool:
    """Whether some states share many continuous choices, which a chart of the model can move."""
    drawn = getattr(engine.model, "redrawn", ())  # exactly, so that gradients have nothing to add
    choices = (zip(x.addresses, x.kinds, x.names) for x in traces)
    blocks = [{a for a, k, name in x if k == CONTINUOUS and name not in drawn} for x in choices]
    return engine.model.takes_any_run and len(set.intersection(*blocks)) >= GRADIENT_CHOICES


def listed_for(engine: Engine, chains: Sequence[Chain], seconds: float) -> Kernel | None:
    """Exact draws for chains that have started, if all their model's runs can be listed in time."""
    traces = [chain.walker.current for chain in chains]
    if not engine.model.takes_any_run or any(kind != DISCRETE for x in traces for kind in x.kinds):
        return None
    cost = RunCost.of(engine, traces[0])
    work = cost.work * cost.loop_cost if cost.loop_cost < math.inf else 1.0
    return listed(engine.model, work, chains[0].walker.run.errors, seconds)


def default_for(engine: Engine, chains: Sequence[Chain], thorough: bool = False) -> Kernel:
    """For chains that have started. A `thorough` one has all the moves from the first."""
    traces = [chain.walker.current for chain in chains]
    if engine.calls_python or not suit_gradients(engine, traces):
        return default_kernel()
    alike = all(trace.addresses == traces[0].addresses for trace in traces)
    scanning = alike and not (thorough or hasattr(engine.model, "sweep"))
    return NUTSWithinGibbs(MetropolisScan() if scanning else default_kernel())


def reinforce(engine: Engine, chains: Sequence[Chain]) -> bool:
    """Bring in all the other moves if NUTS and a scan are not enough, and say whether it did.

    They replace NUTS if the model has gone back to CPython.
    """
    first = chains[0].kernel
    if not isinstance(first, NUTSWithinGibbs):
        return False
    if engine.native and not (isinstance(first.others, MetropolisScan) and first.struggling):
        return False
    for chain in chains:
        assert isinstance(chain.kernel, NUTSWithinGibbs)
        others = default_kernel()
        chain.kernel = NUTSWithinGibbs(others, chain.kernel.nuts) if engine.native else others
        chain.kernel.begin(chain.walker)
    return True
