"""Takes a sampler through its schedule to a posterior, and loses nothing if it is cut short."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from lazymc.compiler.stack import if_left_behind, on_deep_stack, stopped_cleanly
from lazymc.deadline import OutOfTime, SlowCompilation, deadline
from lazymc.draws.draws import Draws
from lazymc.draws.verdict import Verdict
from lazymc.errors import Disagreement
from lazymc.inference.arguments.data import copy_of
from lazymc.inference.driver.origin import Origin, Outcome
from lazymc.inference.driver.resuming import Paused, Standing, take_over
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import Goal
from lazymc.inference.driver.stopping import sample
from lazymc.inference.driver.supervision import Supervisor
from lazymc.inference.driver.warmup import warm_up
from lazymc.inference.execution import blas
from lazymc.inference.execution.engine import Clock, Engine
from lazymc.inference.execution.progress import Progress
from lazymc.inference.exploration.prior_sampler import stuck_quantities
from lazymc.inference.results.rows import Rows
from lazymc.inference.validation.changes import check_extension, watched
from lazymc.inference.validation.walls import with_walls
from lazymc.language.walls import quiet_floats

T = TypeVar("T")


def run(
    sampler: Sampler,
    goal: Goal,
    warmup: int | None,
    progress: bool | None,
    result: Callable[[Outcome], T],
) -> T:
    """Warm up, unless that has been done, and sample. `result` wraps the outcome.

    After Ctrl-C or the deadline the draws so far are the result.
    After an exception they are its `posterior`.
    """
    watched(sampler.results)  # now, since a run that is cut short has its origin made later
    # The first step may outlast the time.
    if sampler.engine.calls_python and sampler.schedule is None:
        sampler.earlier = [sampler.present_draw(), *(Rows() for _ in sampler.chains[1:])]
    if_left_behind(lambda: (outcome := so_far(sampler, goal, True)) and result(outcome))
    try:
        with Progress(progress) as bar, one_blas_thread(sampler.engine):
            with sampler.engine.clock.phase("warmup"):
                cost = warm_up(sampler, warmup, goal.longest_warmup, bar, goal)
            draws, verdict = sample(sampler, goal, cost, bar)
    except (Disagreement, SlowCompilation):
        if_left_behind(None)
        raise
    except (Exception, KeyboardInterrupt) as error:
        draws_so_far = so_far(sampler, goal, interrupted_mid_step=not stopped_cleanly(error))
        if draws_so_far is not None and isinstance(error, KeyboardInterrupt):
            return result(draws_so_far.judged() if isinstance(error, OutOfTime) else draws_so_far)
        if draws_so_far is not None:
            vars(error)["posterior"] = result(draws_so_far)
            error.add_note("The draws so far are in this exception's `posterior`.")
        raise
    finally:
        sampler.on_pause = None
        sampler.pool.cancel()
    return result(Outcome(draws, verdict, Origin.of_chains(sampler, goal)))


def one_blas_thread(engine: Engine) -> AbstractContextManager[None]:
    """Chains already use the cores, where BLAS's own threads would only spin.

    A model that calls into CPython may have a solver that needs them.
    """
    with engine.clock.phase("compile"):
        blas.thread_pools()
    return nullcontext() if engine.calls_python else blas.single_threaded()


class CutShort(Outcome):
    """The draws of a run that was stopped. Millions take long to copy and judge, so that waits."""

    def __init__(self, sampler: Sampler, goal: Goal) -> None:
        self.chains = sampler, goal

    @cached_property
    def origin(self) -> Origin:  # type: ignore[override]
        return Origin.of_chains(*self.chains, interrupted=True)

    @cached_property
    def draws(self) -> Draws:  # type: ignore[override]
        return on_deep_stack(self.checked_draws)

    @cached_property
    def unchecked(self) -> Outcome:
        draws = self.chains[0].draws(self.origin.rows)
        return Outcome(draws, self.origin.judge(draws, self.chains[1].ess), self.origin)

    def checked_draws(self) -> Draws:
        """The draws; if they seem to have converged, after checks that the run did not reach."""
        sampler, rows, draws = self.chains[0], self.origin.rows, self.unchecked.draws
        if not self.unchecked.verdict.converged:
            return draws
        engine = Engine(sampler.engine.original, None if sampler.engine.native else False)
        with quiet_floats():
            draws = with_walls(draws, engine, rows, sampler.runs, sampler.key)
            if sampler.supervisor:
                draws = sampler.supervisor.judged(sampler, draws)
            return replace(
                draws, suspects=stuck_quantities(engine, sampler.results, draws, sampler.key)
            )

    def judged(self) -> Outcome:
        """The same with its verdict, unless that needs checks for which there is no time."""
        deadline().finishing = True
        return self if self.unchecked.verdict.converged else self.unchecked

    @cached_property
    def verdict(self) -> Verdict:  # type: ignore[override]
        same = self.draws is self.unchecked.draws
        return self.unchecked.verdict if same else self.origin.judge(self.draws, self.chains[1].ess)

    def warning(self) -> str:
        return "The run was stopped early: print the result to see whether it can be trusted."


def so_far(sampler: Sampler, goal: Goal, interrupted_mid_step: bool) -> CutShort | None:
    """The posterior of a run that has been cut short, if it has any draws."""
    sampler.cut_short, sampler.interrupted_mid_step = True, interrupted_mid_step
    if time.monotonic() > deadline().after(1) and not any(rows.states for rows in sampler.kept):
        sampler.kept, sampler.frozen, sampler.interrupted_mid_step = sampler.earlier, False, True
    return CutShort(sampler, goal) if any(rows.states for rows in sampler.kept) else None


def go_on(
    earlier: Sampler | Paused,
    done: int,
    seconds: dict[str, float],
    goal: Goal,
    result: Callable[[Outcome], T],
) -> T:
    """A longer run than one with `done` draws for each chain, which it leaves as it is."""
    source = earlier.sampler if isinstance(earlier, Paused) else earlier
    engine, intact = source.engine, earlier is source and not source.interrupted_mid_step
    kept = earlier.standing.kept if isinstance(earlier, Paused) else source.rows()
    check_extension(source.results, replace(engine.original, args=copy_of(source.originals)), kept)
    source.pool.trouble, source.pool.failures = "", 0
    if source.interrupted_mid_step:  # a thread that was left behind may still be using its engine
        engine = Engine(engine.original, engine.native and None, engine.transforms)
    engine.clock = Clock(seconds)

    def attempt(engine: Engine) -> T:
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
        if sampler.frozen:  # chains that lagged when the run was stopped must catch up
            steps = (done + goal.draws) * sampler.thin if goal.draws else 0
            sampler.schedule.aim, sampler.schedule.leg = steps, steps
        sampler.check_room(done + (goal.draws or 0))
        return run(sampler, goal, None, None, result)

    return engine.until_agreed(attempt)


def successor(earlier: Sampler, engine: Engine) -> Sampler:
    """A sampler that has not started, with the settings and the results of another."""
    keys = [earlier.key, *(chain.walker.rng.counter for chain in earlier.chains)]
    executor = earlier.pool.executor
    sampler = Sampler(engine, earlier.originals, earlier.kernel, keys, earlier.workers, executor)
    sampler.results, sampler.supervisor = earlier.results, earlier.supervisor and Supervisor()
    return sampler
