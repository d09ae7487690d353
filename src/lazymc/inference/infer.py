"""`infer`: from a model and its data to a posterior."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

from lazymc.compiler.collector import hoarding
from lazymc.compiler.cores import SPARE_CORE, usable_cores
from lazymc.compiler.stack import on_deep_stack
from lazymc.deadline import deadline, time_limit
from lazymc.inference.arguments import options
from lazymc.inference.arguments.data_errors import naming_flaws
from lazymc.inference.arguments.hints import hinting
from lazymc.inference.arguments.keywords import by_position
from lazymc.inference.driver.running import run
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import Goal
from lazymc.inference.driver.supervision import Supervisor
from lazymc.inference.driver.warmup import WARMUP_SHARE
from lazymc.inference.execution.engine import Engine
from lazymc.inference.posterior import Posterior
from lazymc.inference.results.probes import with_probes
from lazymc.kernels.base import Kernel

if TYPE_CHECKING:
    from lazymc.inference.persistence.checkpoint import Checkpoint

MOST_CHAINS = 100_000  # each holds its own kernel and traces


def infer(
    model: Callable[..., Any],
    *args: Any,
    kernel: Kernel | None = None,
    ess: float = 1000,
    draws: int | None = None,
    chains: int = 4,
    warmup: int | None = None,
    thin: int | None = None,
    seed: int | None = None,
    init: options.Init | Sequence[options.Init | None] | None = None,
    native: bool | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float | None = None,
    reject_on: Any = (),
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    transform: bool = True,
    **data: Any,
) -> Posterior:
    """Draw from the posterior of `model(*args, **data)` by Markov chain Monte Carlo.

    It runs until every returned quantity has `ess` effective draws and the chains agree, giving up
    with a `ConvergenceWarning` after `max_seconds` (120 unless told); or for exactly `draws` per
    chain. `init` gives starting values by name, for all chains or for each. `native=True` demands
    machine code and `native=False` forbids it. Exceptions in `reject_on` count as weight zero.

    Chains run on `workers` cores (all, unless told), or in `executor`. With `checkpoint`, the run
    is saved to that path as it goes, and the same call goes on from there. `transform=False`
    runs the model as it is written, as giving a `kernel` does.
    """
    began = time.monotonic()
    model, args = by_position(infer, model, args, data)
    bound = options.model_from(model, args, reject_on)
    goal = Goal.of(ess, draws, thin, max_seconds)
    moves, steps = options.kernel_from(kernel), options.optional_count("warmup", warmup, 0)
    keys = options.keys_from(seed, 1 + options.count("chains", chains, 1, MOST_CHAINS))
    inits = options.inits_from(init, len(keys) - 1)
    threads, speed = options.optional_count("workers", workers), options.switch("native", native)
    wanted = bool(options.switch("transform", transform))
    path = None if checkpoint is None else options.file_path("checkpoint", checkpoint)
    shown = options.switch("progress", progress)
    executor = options.executor_from(executor)
    settings: dict[str, Any] = {"chains": chains, "warmup": warmup, "seed": seed, "init": init}
    settings |= {"ess": ess, "draws": draws, "thin": thin, "transform": transform}

    def attempt(engine: Engine, saved: "Checkpoint | None") -> Posterior:
        with engine.clock.phase("warmup"):
            sampler = Sampler(engine, args, moves, keys, threads, executor)
            sampler.supervisor = Supervisor() if kernel is None else None
            if not (saved and saved.restore(sampler, steps, shown)):
                sampler.start(inits, list_by=deadline().after(WARMUP_SHARE))
            sampler.check_room(goal.draws or 0)
        if saved:
            sampler.on_pause = saved.write
            saved.write(sampler, True)
        return run(sampler, goal, steps, shown, Posterior)

    def work() -> Posterior:
        SPARE_CORE.set(min(threads or 2, usable_cores()) > 1)
        saved = None
        if path is not None:
            from lazymc.inference.persistence.checkpoint import Checkpoint

            saved = Checkpoint(path, bound, moves, goal, settings)
        probed = saved.probed(bound) if saved else None
        with naming_flaws(bound), hinting():
            probed = probed or with_probes(bound, keys[0], any(inits), speed)
        transforms = wanted and kernel is None and not (saved and saved.as_written)
        deadline().limit_compiling()
        return Engine(probed, speed, transforms).until_agreed(lambda engine: attempt(engine, saved))

    with time_limit(goal.seconds, began), hoarding():
        post = on_deep_stack(work)
    return post.warn_unless_converged()
