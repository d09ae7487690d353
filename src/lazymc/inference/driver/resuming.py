"""Goes on from a run whose chains are of no use as they are.

They may be another release's, or belong to a model that is now transformed in another way. What
lasts is what the model as written defines: the draws, and the choices at which each chain stood.
"""

import copy
import itertools
from collections.abc import Sequence

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.deadline import deadline
from lazymc.deferred import dataclass
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import Goal
from lazymc.inference.driver.warmup import WARMUP_SHARE, warm_up
from lazymc.inference.execution.progress import Progress
from lazymc.inference.exploration.initialisation import Initial
from lazymc.inference.results.rows import Record, Rows
from lazymc.inference.results.values import Results
from lazymc.language.model import Model
from lazymc.language.run import Rejected
from lazymc.language.trace import Trace


@dataclass(frozen=True)
class Standing:
    """How far a run had got."""

    choices: Sequence[Sequence[float]]  # of each chain, in the order in which a run makes them
    kept: Sequence[Rows]  # none, if it was still warming up
    thin: int
    acceptance: float  # the share of steps
    errors: dict[str, int]

    @staticmethod
    def of(sampler: Sampler) -> "Standing":
        """From the kept draws alone: the chains' own states may be what is at fault."""
        rows, first = sampler.rows(), sampler.chains[0]
        kept, acceptance = rows if sampler.frozen else [], first.accepted / max(first.steps, 1)
        return Standing(last_kept_choices(rows), kept, sampler.thin, acceptance, sampler.errors())


@dataclass(frozen=True)
class Paused:
    """A sampler that has not started, and the run that it is to take over."""

    sampler: Sampler
    standing: Standing


def last_kept_choices(chains: Sequence[Rows]) -> list[list[float]]:
    """For each chain, the choices of the latest draw that has them written down."""
    found = []
    for rows in chains:
        whole = np.flatnonzero(rows.column("choice_counts") == rows.column("sizes"))
        found += [rows.choices_of(int(i), rows.starts("choice_counts")) or [] for i in whole[-1:]]
    return found


def present_choices(sampler: Sampler) -> list[list[float]]:
    """The choices of each chain's state, with those that a transformation leaves out."""
    found = []
    for chain in sampler.chains:
        choices = chain.walker.current.values
        if sampler.engine.model.partial:
            walker, record = sampler.engine.walker(chain.walker.rng.counter), Record()
            walker.run.follow(copy.deepcopy(chain.walker.current))
            record.keep(walker)
            choices = record.rows.choices.tolist()
        found.append(choices)
    return found


def trace_of(model: Model, choices: Sequence[float]) -> Trace | None:
    """The run of a model as written that makes some choices, unless rounding has ruled it out."""
    run = Initial({}, 0)
    run.forced = list(choices)[::-1]
    try:
        model.value(run)
    except Rejected:
        return None
    return run.new


def take_over(
    sampler: Sampler, standing: Standing, goal: Goal, warmup: int | None, progress: bool | None
) -> None:
    """Start a new sampler where a run stood. If that had draws, tune, and then add to them."""
    model, count = sampler.engine.original, len(sampler.chains)
    for rows in standing.kept[:1]:
        Results(model, sampler.key).check(rows)
    done = sum(len(rows.states) for rows in standing.kept)
    for chain in sampler.chains:  # so that no random number serves twice
        chain.walker.rng.counter = mix(chain.walker.rng.counter, done)
    starts = itertools.islice(itertools.cycle(standing.choices), count)
    traces = [trace_of(model, choices) for choices in starts]
    sampler.start([None] * count, traces, deadline().after(WARMUP_SHARE))
    sampler.chains[0].walker.run.errors.update(standing.errors)
    if not standing.kept:
        return
    with Progress(progress) as bar:
        warm_up(sampler, warmup, goal.longest_warmup, bar, goal)
    sampler.set_thin(standing.thin)
    if sampler.engine.failed_check:  # the earlier draws may be wrong, so they are made again
        return
    for chain, rows, earlier in zip(sampler.chains, sampler.kept, standing.kept):
        rows.extend(earlier)
        chain.record.restart(rows)
        chain.steps = len(rows.states) * standing.thin
        chain.accepted = round(chain.steps * standing.acceptance)
    sampler.schedule.aim = sampler.schedule.leg = max(chain.steps for chain in sampler.chains)
