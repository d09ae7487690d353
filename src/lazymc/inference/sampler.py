"""Several chains on one model: their starts, their warm-up, and their kept draws."""

import copy
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from lazymc.compiler.stack import in_parallel
from lazymc.draws.draws import Acceptance, Draws
from lazymc.inference.checks import check_rows, check_trace
from lazymc.inference.engine import Engine
from lazymc.inference.progress import Progress
from lazymc.inference.record import Record, Rows
from lazymc.inference.start import find_start
from lazymc.inference.survey import suspects
from lazymc.inference.values import Results
from lazymc.kernels.base import Kernel
from lazymc.kernels.walker import Walker
from lazymc.language.trace import DISCRETE

PARALLEL_SECONDS = 0.005  # less work than this is not worth a thread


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


def advance(chain: Chain) -> None:
    """One step."""
    if chain.kernel.step(chain.walker):
        chain.accepted += 1
    chain.steps += 1
    chain.since_kept += 1
    if chain.since_kept == chain.thin:
        chain.since_kept = 0
        chain.record.keep(chain.walker)


class Sampler:
    """The chains of one call of `infer`. What they do depends on their keys, never on a clock."""

    def __init__(
        self,
        engine: Engine,
        originals: tuple[Any, ...],
        kernel: Kernel,
        keys: Sequence[int],
        workers: int | None,
    ) -> None:
        """There is a key for each chain, and one more for all else that is random."""
        self.engine, self.originals, self.key = engine, originals, keys[0]
        self.workers = workers or os.cpu_count() or 1
        self.chains = [Chain(engine.walker(key), copy.deepcopy(kernel)) for key in keys[1:]]
        self.kept = [Rows() for _ in self.chains]
        self.results = Results(engine.model, self.key)

    def fork(self) -> "Sampler":
        """A sampler that goes on from here, leaving this one as it is."""
        shared = {id(x): x for x in (self.originals, self.engine.model)}
        return copy.deepcopy(self, shared)

    def start(self, inits: Sequence[Mapping[str, Any] | None]) -> None:
        for chain, init in zip(self.chains, inits):
            find_start(self.engine, chain.walker, init)
            chain.kernel.begin(chain.walker)
        self.check_traces()

    @property
    def thin(self) -> int:
        return self.chains[0].thin

    @property
    def steps(self) -> int:
        """The number of steps that every chain has taken since its kept draws began."""
        return min(chain.steps for chain in self.chains)

    def begin(self, thin: int) -> None:
        """Forget the draws so far, and keep one step in `thin` from now on."""
        self.kept = [Rows() for _ in self.chains]
        for chain, rows in zip(self.chains, self.kept):
            chain.steps = chain.accepted = chain.since_kept = 0
            chain.record.restart(rows)
        self.set_thin(thin)

    def thin_out(self, factor: int) -> None:
        """Keep one in `factor` of the draws so far, and of those to come."""
        for i, chain in enumerate(self.chains):
            self.kept[i] = self.kept[i].select(slice(factor - 1, None, factor))
            chain.record.restart(self.kept[i])
            chain.since_kept = chain.steps % (chain.thin * factor)
        self.set_thin(self.thin * factor)

    def set_thin(self, thin: int) -> None:
        for chain in self.chains:
            chain.thin = thin
            # Describing the result of every proposal can be cheaper than one more run per draw.
            # Probes may draw, so they must stay out of runs that can be accepted.
            eager = thin <= 2 and self.engine.calls_python and not self.engine.model.probes
            chain.walker.run.recording = eager

    def adapt(self) -> None:
        self.chains[0].kernel.adapt([chain.kernel for chain in self.chains])

    def freeze(self) -> None:
        for chain in self.chains:
            chain.kernel.freeze()

    def run_to(self, steps: int, deadline: float, progress: Progress) -> bool:
        """Bring every chain to a number of steps, unless time runs out. Says whether it did."""
        engine = self.engine
        engine.prepare(advance, self.chains[0])
        seconds = (steps - self.steps) / engine.paces.get(advance, 1e-9)
        parallel = (
            not engine.calls_python and seconds > PARALLEL_SECONDS and advance in engine.paces
        )
        lanes = min(self.workers, len(self.chains)) if parallel else 1
        engine.prepare(advance, self.chains[0], lanes)

        def work(lane: int) -> None:
            own = list(zip(self.chains, self.kept))[lane::lanes]
            while True:
                chain, rows = min(own, key=lambda pair: pair[0].steps)
                if chain.steps >= steps or (rows.states and time.monotonic() > deadline):
                    return
                try:
                    engine.batch(advance, chain, steps - chain.steps, lane)
                finally:
                    chain.record.empty_into(rows)
                progress.show(self.steps / steps)

        if lanes > 1:
            in_parallel([partial(work, lane) for lane in range(lanes)])
        else:
            work(0)
        engine.review()
        return self.steps >= steps

    def check_traces(self) -> None:
        """Replay the present states in CPython: all of them, unless they are large."""
        for chain in self.chains:
            check_trace(self.engine, self.originals, chain.walker.current)
            if chain.walker.current.passed + len(chain.walker.current.values) > 2_000:
                break

    def check_draws(self) -> None:
        check_rows(self.engine, self.originals, self.kept[0])

    def rows(self) -> list[Rows]:
        """The kept draws, cut to the length of the shortest chain."""
        count = min(len(rows.states) for rows in self.kept)
        return [
            rows if len(rows.states) == count else rows.select(slice(count)) for rows in self.kept
        ]

    def draws(self) -> Draws:
        """The table of the kept draws, with what is known of the moves that made them."""
        draws = self.results.draws(self.rows())
        totals: dict[tuple[int, str], list[int]] = {}
        for chain in self.chains:
            for i, (name, *counts) in enumerate(chain.kernel.tallies(chain.steps, chain.accepted)):
                totals[i, name] = [x + y for x, y in zip(totals.get((i, name), (0, 0)), counts)]
        kinds = (kind for chain in self.chains for kind in chain.walker.current.kinds)
        return replace(
            draws,
            acceptance=tuple(Acceptance(name, *counts) for (_, name), counts in totals.items()),
            thin=self.thin,
            suspects=suspects(self.engine, self.results, draws, self.key),
            continuous=any(kind != DISCRETE for kind in kinds),
        )
