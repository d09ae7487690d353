"""One chain, and its step."""

from collections.abc import Callable, Sequence
from dataclasses import field

from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.inference.results.rows import Record, Rows
from lazymc.kernels.base import Kernel
from lazymc.kernels.relabelling import Relabel
from lazymc.kernels.walker import Walker


@dataclass
class Chain:
    """All that one chain is, between steps."""

    walker: Walker
    kernel: Kernel
    record: Record = field(default_factory=Record)
    thin: int = 1
    since_kept: int = 0
    steps: int = 0  # since the kept draws began
    accepted: int = 0
    relabel: Relabel | None = None  # goes with any kernel


def advance(chain: Chain) -> None:
    """One step."""
    if chain.relabel is not None:
        chain.relabel.step(chain.walker)
    if chain.kernel.step(chain.walker):
        chain.accepted += 1
    chain.steps += 1
    chain.since_kept += 1
    if chain.since_kept == chain.thin:
        chain.since_kept = 0
        chain.record.keep(chain.walker)


def advance_until(
    engine: Engine,
    own: Sequence[tuple[Chain, Rows]],
    steps: int,
    stop: Callable[[], bool],
    lane: int = 0,
) -> None:
    """Take chains to a number of steps side by side, asking after each batch whether to stop."""
    while True:
        chain, rows = min(own, key=lambda pair: pair[0].steps)
        if chain.steps >= steps:
            return
        try:
            engine.batch(advance, chain, steps - chain.steps, lane)
        finally:
            chain.record.empty_into(rows)
        if stop():
            return
