"""Takes a sampler through its schedule to a posterior, and loses nothing if it is cut short."""

import time
from contextlib import suppress
from typing import Any

from lazymc.errors import Disagreement
from lazymc.inference.engine import Clock, Engine
from lazymc.inference.modes import ModeWatch
from lazymc.inference.origin import Origin
from lazymc.inference.posterior import Posterior
from lazymc.inference.progress import Progress
from lazymc.inference.resuming import Paused, Standing, take_over
from lazymc.inference.sampler import Sampler
from lazymc.inference.schedule import Goal, sample, warm_up


def run(sampler: Sampler, goal: Goal, warmup: int | None, progress: bool | None) -> Posterior:
    """Warm up, unless that has been done, and sample.

    After Ctrl-C the draws so far are the result. After an exception they are its `posterior`.
    """
    started = time.monotonic()
    try:
        with Progress(progress) as bar:
            with sampler.engine.clock.phase("warmup"):
                cost = warm_up(sampler, warmup, goal.longest_warmup, goal.seconds, bar, goal)
            draws, verdict = sample(sampler, goal, cost, started, bar)
    except Disagreement:
        raise
    except (Exception, KeyboardInterrupt) as error:
        post = so_far(sampler, goal)
        if post is not None and isinstance(error, KeyboardInterrupt):
            return post
        if post is not None:
            vars(error)["posterior"] = post
            error.add_note("The draws so far are in this exception's `posterior`.")
        raise
    finally:
        sampler.on_pause = None
    return Posterior(draws, verdict, Origin.of_chains(sampler, goal))


def so_far(sampler: Sampler, goal: Goal) -> Posterior | None:
    """The posterior of a run that has been cut short, if it has any draws."""
    sampler.cut_short = True
    with suppress(Exception):  # what stopped the run may stop a replay too
        if sampler.rows():
            origin, draws = Origin.of_chains(sampler, goal, True), sampler.draws(search=False)
            return Posterior(draws, origin.judge(draws, goal.ess), origin)
    return None


def go_on(
    earlier: Sampler | Paused,
    old: Goal,
    seconds: dict[str, float],
    ess: Any,
    draws: Any,
    max_seconds: Any,
) -> Posterior:
    """A longer run, which leaves the earlier one as it is."""
    goal = Goal.of(old.ess if ess is None else ess, draws, old.thin, max_seconds)
    source = earlier.sampler if isinstance(earlier, Paused) else earlier
    source.engine.clock = Clock(seconds)
    intact = earlier is source

    def attempt(engine: Engine) -> Posterior:
        nonlocal intact
        if intact:
            sampler, intact = source.fork(), False
            sampler.cut_short = False
            sampler.check_traces()
        else:
            sampler = successor(source, engine)
            standing = earlier.standing if isinstance(earlier, Paused) else Standing.of(source)
            with engine.clock.phase("warmup"):
                take_over(sampler, standing, goal, None, None)
        if sampler.plan:
            sampler.plan.aim = 0.0
        sampler.check_room(sampler.steps // sampler.thin + (goal.draws or 0))
        return run(sampler, goal, None, None)

    return source.engine.until_agreed(attempt)


def successor(earlier: Sampler, engine: Engine) -> Sampler:
    """A sampler that has not started, with the settings and the results of another."""
    keys = [earlier.key, *(chain.walker.rng.counter for chain in earlier.chains)]
    executor = earlier.pool.executor
    sampler = Sampler(engine, earlier.originals, earlier.kernel, keys, earlier.workers, executor)
    sampler.results, sampler.watch = earlier.results, earlier.watch and ModeWatch()
    return sampler
