"""Many independent runs of one sampler, each of the same length."""

import copy
import dataclasses
from collections.abc import Iterator
from dataclasses import field
from typing import Any

from lazymc.deferred import dataclass
from lazymc.inference.arguments.options import Init, keys_from
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import USUAL_SECONDS
from lazymc.inference.driver.warmup import WARMUP_SHARE, warm_up
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.progress import Progress
from lazymc.inference.exploration.initialisation import PRIOR_TRIES, find_start
from lazymc.inference.exploration.prior_sampler import PriorSampler
from lazymc.inference.independent import fill
from lazymc.inference.results.rows import Record, Rows
from lazymc.kernels.base import Kernel
from lazymc.kernels.combinators import Combination
from lazymc.kernels.walker import Walker

DRAWS_AT_ONCE = 50_000  # few enough to stay in the processor's cache
TUNING_CHAINS, MOST_TUNING_STEPS = 4, 2**14


@dataclass
class Runs:
    """Chains end to end. The first draw of each is its start."""

    walker: Walker
    kernel: Kernel
    length: int
    wanted: int  # draws, over all runs
    record: Record = field(default_factory=Record)
    kept: int = 0
    tries: int = 0  # for the next start

    def keep(self) -> None:
        self.record.keep(self.walker)
        self.kept += 1
        self.tries = 0


def advance_runs(runs: Runs) -> bool:
    """Take a step, or try the prior for the next start. Stop at the end, or if starts are rare."""
    walker = runs.walker
    if runs.kept % runs.length:
        runs.kernel.step(walker)
    else:
        walker.hold_nothing()
        if not walker.evaluate():
            runs.tries += 1
            return runs.tries == PRIOR_TRIES
        walker.accept()
    runs.keep()
    return runs.kept == runs.wanted


def is_memoryless(kernel: Kernel) -> bool:
    """Whether a kernel carries nothing from step to step, and so nothing from run to run."""
    if isinstance(kernel, Combination):
        return all(map(is_memoryless, kernel.kernels))
    if not dataclasses.is_dataclass(kernel) or not kernel.__dataclass_params__.frozen:
        return False
    return all(isinstance(setting, (int, float, str)) for setting in dataclasses.astuple(kernel))


def tuned(
    engine: Engine, args: tuple[Any, ...], kernel: Kernel, key: int, init: Init | None
) -> Kernel:
    """A kernel as it is after warm-up, on chains that are then thrown away."""
    sampler = Sampler(engine, args, kernel, keys_from(key, 1 + TUNING_CHAINS), 1)
    sampler.start([init] * TUNING_CHAINS)
    warm_up(sampler, None, MOST_TUNING_STEPS, Progress(False), seconds=WARMUP_SHARE * USUAL_SECONDS)
    return sampler.chains[0].kernel


def group_sizes(count: int, length: int) -> list[int]:
    """Some runs, divided into groups whose draws are few enough to hold at once."""
    most = max(DRAWS_AT_ONCE // length, 1)
    return [min(most, count - done) for done in range(0, count, most)]


def kernel_runs(
    engine: Engine, kernel: Kernel, count: int, length: int, init: Init | None, key: int
) -> Iterator[Rows]:
    """The draws of `count` chains, a group of them at a time.

    Compiled code goes from one run to the next by itself, unless CPython has to prepare each.
    """
    engine.forget(advance_runs)
    rng = engine.walker(key).rng
    for size in group_sizes(count, length) if is_memoryless(kernel) and not init else [1] * count:
        walker, own, rows = engine.walker(0), copy.deepcopy(kernel), Rows()
        walker.rng = rng
        runs = Runs(walker, own, length, size * length)
        while runs.kept < runs.wanted:
            if runs.kept == 0 or runs.tries == PRIOR_TRIES:
                find_start(engine, walker, init)
                own.begin(walker)
                runs.keep()
            else:
                engine.batch(advance_runs, runs, 2**62)
            runs.record.empty_into(rows)
            engine.review()
        yield rows


def rejection_runs(
    engine: Engine, log_bound: float, count: int, length: int, key: int
) -> Iterator[Rows]:
    """The same for rejection sampling, where a run is `length` accepted draws."""
    walker = engine.walker(key)
    for size in group_sizes(count, length):
        yield fill(engine, PriorSampler(walker, wanted=size * length, log_bound=log_bound))
