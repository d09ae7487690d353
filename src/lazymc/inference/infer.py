"""`infer`: from a model and its data to a posterior."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from lazymc.compiler.stack import on_deep_stack
from lazymc.inference import options
from lazymc.inference.checks import Disagreement
from lazymc.inference.engine import Engine
from lazymc.inference.pilot import with_probes
from lazymc.inference.posterior import Posterior
from lazymc.inference.progress import Progress
from lazymc.inference.sampler import Sampler
from lazymc.inference.schedule import Goal, sample, warm_up
from lazymc.kernels.base import Kernel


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
    max_seconds: float | None = None,
    reject_on: Any = (),
    progress: bool | None = None,
) -> Posterior:
    """Draw from the posterior of `model(*args)` by Markov chain Monte Carlo.

    It runs until every returned quantity has `ess` effective draws and the chains agree, giving up
    with a `ConvergenceWarning` after `max_seconds` (120 unless told); or for exactly `draws` per
    chain. `init` gives starting values by name, for all chains or for each. `native=True` demands
    machine code and `native=False` forbids it. Exceptions in `reject_on` count as weight zero.
    """
    bound = options.model_from(model, args, reject_on)
    goal = Goal.of(ess, draws, thin, max_seconds)
    moves, steps = options.kernel_from(kernel), options.optional_count("warmup", warmup, 0)
    keys = options.keys_from(seed, 1 + options.count("chains", chains))
    inits = options.inits_from(init, len(keys) - 1)
    threads, speed = options.optional_count("workers", workers), options.switch("native", native)

    def run(engine: Engine, bar: Progress) -> Posterior:
        started = time.monotonic()
        with engine.clock.phase("warmup"):
            sampler = Sampler(engine, args, moves, keys, threads)
            sampler.start(inits)
            cost = warm_up(sampler, steps, goal.longest_warmup, goal.seconds, bar, goal)
        return Posterior.of_chains(sampler, goal, *sample(sampler, goal, cost, started, bar))

    def work() -> Posterior:
        engine = Engine(with_probes(bound, keys[0], forgiving=any(inits)), speed)
        with Progress(options.switch("progress", progress)) as bar:
            try:
                return run(engine, bar)
            except Disagreement:
                return run(engine, bar)

    return on_deep_stack(work).warn_unless_converged()
