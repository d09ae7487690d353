"""The highest point of a model's joint density, from several searches, and whether to trust it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.density.as_written import run_as_written
from lazymc.inference.execution.engine import Engine
from lazymc.inference.fitting.lbfgs import MOST_ITERATIONS, Ascent, ascent_from
from lazymc.inference.fitting.local_search import search_from
from lazymc.inference.fitting.structure import require_fixed, scout_around
from lazymc.inference.fitting.surface import Surface, height_at
from lazymc.language.trace import DISCRETE

AGREEMENT = 0.01  # in log density, of two searches that have reached one height
MOST_ROUNDS, LEAST_GAIN = 10, 1e-6  # of an ascent and a local search
SEARCH_WORK, LEAST_RUNS, MOST_RUNS = 200_000, 100, 2000  # without a gain, that end a local search
FAR, MOST_PROBED = 12.0, 20  # a position at which a bounded value is within 1e-5 of its bound
NUDGE, NUDGES = 1e-4, 2
LEVEL = 0.1  # a fall, as a share of the rise over as long a stretch


@dataclass(frozen=True)
class Peak:
    """Where one search has ended."""

    surface: Surface
    position: Any
    height: float
    ascent: Ascent  # the one that gained most at its end

    def values_at(self, position: Any) -> tuple[float, Any]:
        """The height, and the value or coordinate of each moving choice."""
        return height_at(self.surface.density, position), np.array(
            self.surface.density.unconstrained.held
        )

    def name(self, k: int) -> str:
        unconstrained = self.surface.density.unconstrained
        moving = np.flatnonzero(np.logical_not(unconstrained.staying))
        name = unconstrained.trace.names[moving[k]]
        return f"`{name}`" if name else "a choice"


def peaks(engine: Engine, keys: Sequence[int], init: Mapping[str, Any] | None) -> Iterator[Peak]:
    """One search for each key that has a usable start. The first is from `init`."""
    surfaces: list[Surface] = []
    for key in keys:
        surface = Surface.at_start(engine, key, None if surfaces else init, run_as_written)
        surfaces.append(surface)
        if len(surfaces) == 1 and surface.read(lambda k: True):
            scout_around(engine, surface)
        require_fixed(engine, [surfaces[0], surface], "optimize")
        if surface.read(lambda k: False):
            surface.require_compiled(engine)
            peak = search(engine, surface)
            require_fixed(engine, [surface], "optimize")
            if peak.height > -math.inf:
                yield peak


def search(engine: Engine, surface: Surface) -> Peak:
    """By gradients and by local moves in turn, until those gain nothing."""
    trace, density, position = surface.walker.current, surface.density, surface.position
    work = surface.walker.run.work
    surface.walker.repeat()
    runs = int(np.clip(SEARCH_WORK / (surface.walker.run.work - work), LEAST_RUNS, MOST_RUNS))
    runs, discrete = LEAST_RUNS if engine.calls_python else runs, DISCRETE in trace.kinds
    height, first = -math.inf, None
    for turn in range(MOST_ROUNDS):
        ascent = ascent_from(engine, surface, position)
        first = first if first and not ascent.height > first.height + AGREEMENT else ascent
        smooth = density.taped and density.path == density.key  # as its tape has no guards
        level = np.all(ascent.gradient**2 * ascent.diagonal < LEAST_GAIN)
        done = smooth and level and not discrete and ascent.height > -math.inf
        local = search_from(engine, surface, ascent.position, 0 if done else runs, turn == 0)
        position, before, height = local.position, max(height, ascent.height), local.height
        if not (height > before + LEAST_GAIN or (discrete and turn == 0)):
            break
    assert first
    return Peak(surface, position, height, first)


def agreeing(found: Sequence[Peak]) -> list[Peak]:
    """Those that are as high as the best, which is first."""
    ordered = sorted(found, key=lambda peak: -peak.height)
    return [peak for peak in ordered if peak.height > ordered[0].height - AGREEMENT]


def raise_fault_beside(peak: Peak) -> None:
    """A search takes any error for weight zero. One that has stopped it may be a fault."""
    surface, rng = peak.surface, np.random.default_rng(0)
    nudge = NUDGE * np.maximum(np.abs(peak.position), 1.0)
    for noise in rng.normal(size=(NUDGES, len(nudge))):
        for sign in (1, -1):
            if peak.values_at(peak.position + sign * nudge * noise)[0] == -math.inf:
                surface.run_model()


def doubts(found: Sequence[Peak]) -> Iterator[str]:
    """Sentences on why the best may not be the maximum."""
    best, *others = agreeing(found)
    _, values = best.values_at(best.position)
    bounded = np.flatnonzero((np.abs(best.position) > FAR) & (values != best.position))
    at_bounds = [k for k in bounded[:MOST_PROBED] if nears_bound(best, k)]
    for k in at_bounds:
        if is_pole(best, k) or (not others and rises_outwards(best, k)):
            yield (
                f"The density seems to have no maximum: it grows as {best.name(k)} goes to its "
                "bound, as that of a hierarchy does when its scale goes to 0.\n"
                "Fix: give it a prior that vanishes there, write the hierarchy as `mu + tau * z`, "
                "or use `approximate` or `infer`."
            )
            return
    if (k := runaway(best)) is not None:
        yield (
            f"The density has no single maximum: it is no lower further along {best.name(k)}.\n"
            "Fix: give it a proper prior that has a peak."
        )
    elif best.ascent.iterations == MOST_ITERATIONS:
        yield f"The best search was still rising after {MOST_ITERATIONS:,} steps."
    elif not others:
        yield (
            f"Only one of {len(found)} searches got this high, so there may be a higher point.\n"
            "Fix: give more `searches`, or a good start with `init`."
        )


def outwards(peak: Peak, k: int, steps: float) -> tuple[float, float]:
    """The height, and one value, some way further out along its position."""
    position = peak.position.copy()
    position[k] += steps * np.sign(position[k])
    height, values = peak.values_at(position)
    return height, values[k]


def nears_bound(peak: Peak, k: int) -> bool:
    """Whether a value changes less and less with its position, unlike one that is merely large."""
    near, here, far = (outwards(peak, k, steps)[1] for steps in (-2, -1, 0))
    return bool(abs(far - here) <= abs(here - near))


def rises_outwards(peak: Peak, k: int) -> bool:
    return outwards(peak, k, -1)[0] < peak.height - AGREEMENT


def is_pole(peak: Peak, k: int) -> bool:
    """Whether the density rises towards a bound, for as far as floats go."""
    return rises_outwards(peak, k) and not -math.inf < outwards(peak, k, 1)[0] < peak.height


def runaway(peak: Peak) -> int | None:
    """The choice that runs off, if the density does not fall beyond the end of an ascent."""
    ascent = peak.ascent
    stretch = ascent.position - ascent.milestones[0]
    rise = ascent.height - ascent.milestone_heights[0]
    if not rise > 0 or ascent.height < peak.height - AGREEMENT:
        return None
    (_, before), (_, here), (height, beyond) = (
        peak.values_at(ascent.position + steps * stretch) for steps in (-1, 0, 1)
    )
    k = int(np.argmax(np.abs(stretch)))
    goes_on = abs(beyond[k] - here[k]) > abs(here[k] - before[k]) / 2  # and not to a bound
    return k if goes_on and height > ascent.height - LEVEL * rise else None


def remarks(found: Sequence[Peak]) -> Iterator[str]:
    """Sentences that are worth knowing, though the maximum has been found."""
    best, *others = agreeing(found)
    values = best.values_at(best.position)[1]
    for other in others:
        apart = ~np.isclose(other.values_at(other.position)[1], values, rtol=0.1, atol=0.1)
        if apart.any():
            name = best.name(int(np.argmax(apart)))
            yield f"The maximum is not unique: searches reached it at different values of {name}."
            return
