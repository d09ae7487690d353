"""Whether the posterior comes near a limit of floats or of size that the model does not have."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lazymc.distributions.base import FARTHEST, Distribution
from lazymc.distributions.flat import FlatReference
from lazymc.draws.draws import Draws
from lazymc.errors import Arithmetic, describe_here
from lazymc.inference.execution.engine import Engine
from lazymc.inference.results.replay import Replay
from lazymc.inference.results.rows import Rows
from lazymc.inference.validation.wall_causes import examine
from lazymc.inference.validation.wall_probes import FEWEST_PROBES, Prober, probe
from lazymc.language.constraints import MOST_CHOICES
from lazymc.language.model import Model
from lazymc.language.run import Run

PROBING_SHARE = 0.005  # of the work so far
MOST_PROBES, ENDLESS = 400, 2**62
DOUBTFUL, CLOSER_PROBES = 0.02, 2000  # past this share of a noticeable density, so many more go
# The summed density at crossings, for each probe. A wall that cuts 0.5% off a normal gives this.
NOTICEABLE, LEAST_DENSITY = 1e-3, 0.5
MOST_MISSES = 3  # crossings that turn out to be harmless, after which the rest are taken to be
NEAR_SIZE = 0.25  # of the most choices that a run may make
NEAR_FLOATS = 1e3  # from a bound


def with_walls(
    draws: Draws, engine: Engine, rows: Sequence[Rows], runs: Sequence[Run], key: int
) -> Draws:
    """Some draws, with a sentence on each wall that they come near. `runs` made them.

    Only a model in which something has been rejected that may have been at a wall is probed.
    """
    found = []
    if any(run.old.improper for run in runs):
        found.append(end_of_flat(engine.original, rows))
    if any(Arithmetic.SIZE.value in run.errors for run in runs):
        found.append(limit_of_size(rows))
    diverged = any(x.accepted for x in draws.acceptance if x not in draws.moves)
    if not any(found) and (diverged or any(map(may_have_met_wall, runs))):
        found.append(probed(engine, rows, key, int(PROBING_SHARE * sum(x.work for x in runs))))
    return replace(draws, walls=tuple(filter(None, found)))


def may_have_met_wall(run: Run) -> bool:
    return bool(run.zeros[0]) or any(kind.value in run.errors for kind in Arithmetic)


def probed(engine: Engine, rows: Sequence[Rows], key: int, work: int) -> str:
    """The wall that probes find where the density is still high, if any."""
    model = engine.original
    if engine.model.partial:  # the draws are of the model as written
        clock, engine = engine.clock, Engine(model, None if engine.native else False)
        clock.add(engine.clock.seconds)
    size = max(max(each.sizes) for each in rows) + 1
    count = min(max(work // (2 * size), FEWEST_PROBES), MOST_PROBES)
    wall, share = nearest_wall(engine, some_choices(rows, count, key), key, work)
    if DOUBTFUL < share < 1:  # few probes reach a wall in the tail, so their sum is noisy
        draws = some_choices(rows, CLOSER_PROBES, key + 1)
        wall, share = nearest_wall(engine, draws, key + 1, ENDLESS)
    return wall if share >= 1 else ""


def nearest_wall(
    engine: Engine, draws: list[list[float]], key: int, work: int
) -> tuple[str, float]:
    """A wall that probes from some draws meet, and its density as a share of a noticeable one."""
    if not draws:
        return "", 0.0
    ends = np.cumsum([len(choices) for choices in draws]).tolist()
    prober = Prober(engine.walker(key), [x for choices in draws for x in choices], ends, work)
    while not engine.batch(probe, prober, len(draws)):
        pass
    engine.excuse(probe)
    crossings = sorted(prober.crossings(), key=lambda crossing: (-crossing.density, crossing.gap))
    needed, total, misses, wall = max(NOTICEABLE * prober.count, LEAST_DENSITY), 0.0, 0, ""
    unsolved = Arithmetic.UNSOLVED.value in prober.walker.run.errors
    for crossing in crossings:
        wall, density = examine(engine.original, crossing, unsolved)
        total, misses = total + density, misses + (density < NOTICEABLE)
        if total >= needed or misses == MOST_MISSES:
            break
    return wall, total / needed


def some_choices(rows: Sequence[Rows], count: int, key: int) -> list[list[float]]:
    """The choices of about so many random draws, from each chain in turn."""
    rng, picked = np.random.default_rng(key), []
    for each in rows:
        starts, states = each.starts("choice_counts"), each.column("states")
        states = states[np.diff(starts)[states] > 0]
        picks = rng.choice(states, -(-count // len(rows))) if len(states) else states
        picked.append([each.choices_of(state, starts) or [] for state in picks])
    return [choices for turn in zip(*filter(None, picked)) for choices in turn]


def limit_of_size(rows: Sequence[Rows]) -> str:
    largest = max(max(each.sizes) for each in rows)
    if largest < NEAR_SIZE * MOST_CHOICES:
        return ""
    return (
        f"has runs of {largest:,} choices, and runs were rejected at the limit of {MOST_CHOICES:,}."
        "\nFix: give the size a prior with a lighter tail"
    )


class FlatEnds(Replay):
    """A replay that notes an unbounded `Flat` whose value is at the end of what it can reach."""

    wall = ""

    def cancel(self, dist: Distribution, value: float) -> None:
        assert isinstance(dist, FlatReference)
        gaps = [abs(value - x) / math.ulp(x) for x in dist.bounds() if math.isfinite(x)]
        if abs(dist.to_normal(value)) > FARTHEST - 1 or min(gaps, default=math.inf) < NEAR_FLOATS:
            self.wall = (
                "seems to be improper, with infinite mass: it reaches the end of what floats and "
                f"`Flat` can hold.\n{describe_here(f'this took the value {value:.3g}')}\n"
                "Fix: give it a proper prior; or, if such values are meant, change its unit"
            )


def end_of_flat(model: Model, rows: Sequence[Rows]) -> str:
    """The wall that an improper posterior meets. It shows in the most extreme draws."""
    suspects: list[tuple[Any, list[float] | None]] = []
    for each in rows:
        starts, sizes = each.starts("choice_counts"), np.abs(each.column("choices"))
        sizes[sizes == 0] = 1.0
        far = np.abs(np.log10(sizes))
        state = int(np.searchsorted(starts, far.argmax(), "right")) - 1
        highest = int(each.column("logw").argmax())
        suspects.append(((0, far.max()), each.choices_of(state, starts)))
        suspects.append(((1, each.logw[highest]), each.choices_of(highest, starts)))
    for first in (0, 1):
        choices = max(suspects[first::2], key=lambda suspect: suspect[0])[1]
        (replay := FlatEnds(choices or [])).play_part(model)
        if replay.wall:
            return replay.wall
    return ""
