"""Finds each chain a first state of positive weight."""

import math
import time
from collections.abc import Mapping
from dataclasses import field
from typing import Any

import numpy as np

from lazymc.compiler.primitives import attempt, survives, transient
from lazymc.deadline import deadline
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.distributions.shapes import common_shape, rows, size_of
from lazymc.errors import Arithmetic, Disagreement, ModelError, brief, describe_here, fail
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.vague_priors import find_moderate_start
from lazymc.inference.results.replay import Replay
from lazymc.inference.validation.wall_causes import GENERAL_FIX, UNSOLVED_FIX
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Rejected, Run, as_shape, kind_of

PRIOR_TRIES = 100  # before the search starts to climb
EARLY_TRIES = 20
LEAST_PATIENCE = 300  # tries without progress, before it starts again
MOST_TRIES, MOST_SECONDS = 3_000_000, 8.0  # without getting further than ever
INIT_TRIES, INIT_SECONDS = 20_000, 3.0
NEAR_TRIES, NEAR, FAR = 500, 6.0, 30.0  # coordinates stay near at first, where models are tested
MOST_FAULTS = 500
# After an overflow the next try is drawn nearer the medians, and then from the whole prior again.
HALVINGS, MOST_OVERFLOWS, OVERFLOW_WORK = 8, 2000, 100_000
MOST_OVERSIZED = 3  # each takes seconds
MOST_UNSOLVED = 40  # each takes CPython a tenth of a second
AFRESH, SHIFTED, ORDERED, ONE, NUDGED, LATEST, LATEST_WIDELY = range(7)
WAYS = 7


@dataclass
class Search:
    """The search for a run of positive weight, which meets the conditions one by one."""

    walker: Walker
    tries: int = 0
    begun: int = 0  # the try on which the present climb began
    risen: int = 0  # the last on which it got further
    way: int = LATEST  # the way in which it did
    faults: int = 0  # exceptions that the model raised far out in the tails
    overflows: int = 0  # in draws from the prior, as wide ones can give
    oversized: int = 0  # those of them that met a limit of size
    repeats: int = MOST_TRIES  # overflows that CPython may yet look into, which takes it long
    prefix: list[float] = field(default_factory=list)  # coordinates that the first choices keep
    unlike: list[int] = field(default_factory=lambda: [-1])  # addresses that will not do
    lows: dict[int, float] = field(default_factory=dict)  # these two are `moderate_spans`
    widths: dict[int, float] = field(default_factory=dict)

    def is_moderate(self) -> bool:
        """Whether the latest try is one of those that draw vague choices in, after a few fail."""
        return EARLY_TRIES < self.tries <= 2 * EARLY_TRIES

    def restart(self) -> None:
        self.tries = self.begun = self.risen = self.faults = self.overflows = self.oversized = 0


def try_start(search: Search) -> bool:
    """Try one run, and keep it if it gets as far as the last one kept."""
    walker, rng = search.walker, search.walker.rng
    search.tries += 1
    # A climb may have gone up a blind alley. Each is given longer than all those before it.
    stalled = search.tries - search.risen > LEAST_PATIENCE + search.begun
    afresh = search.tries <= PRIOR_TRIES or stalled
    way = AFRESH if afresh else search.way if rng.uniform() < 0.4 else rng.below(WAYS)
    held = walker.hold_coordinates()
    if way == AFRESH or len(held) == 0:
        walker.hold_nothing()
        for i in range(len(held)):
            held[i] *= 0.5 ** (search.overflows * (search.overflows < HALVINGS))
            address = walker.current.addresses[i]
            if search.is_moderate() and address in search.lows:
                held[i] = search.lows[address] + search.widths[address] * rng.uniform()
    else:
        vary(held, way, NEAR if search.tries < NEAR_TRIES else FAR, rng)
    for i in range(min(len(search.prefix), len(held))):
        held[i] = search.prefix[i]
    hasty = afresh and search.repeats <= 0
    if hasty and not transient(survives, attempt, walker.model, walker.run):
        search.overflows += 1
        walker.accept()
        return False
    try:
        found = transient(attempt, walker.model, walker.run)
    except Exception as error:
        work = walker.run.work
        wall = walker.reject_at_wall(error)
        walker.run.work = work  # there is no tuning to steer yet
        if wall and afresh:
            search.overflows += 1
            search.repeats -= wall is not Arithmetic.SIZE
            search.oversized += wall is Arithmetic.SIZE
            cheap = search.overflows < MOST_OVERFLOWS and work < OVERFLOW_WORK
            cheap &= wall is not Arithmetic.UNSOLVED or search.overflows < MOST_UNSOLVED
            futile = search.oversized > MOST_OVERSIZED or not walker.proposed.values
            if futile or not (cheap or search.overflows <= HALVINGS):
                note_wall(error, wall)
                raise
            search.tries -= 1
            walker.accept()  # so that the next try can draw these choices nearer their medians
            return False
        # Rounding breaks sound models where no prior draw would ever go.
        search.faults += 1
        if search.faults > MOST_FAULTS or not (wall or max(map(abs, held), default=0) > NEAR):
            raise
        return False
    gain = walker.proposed.passed - walker.current.passed
    if afresh:
        search.begun = search.risen = search.tries
    elif gain > 0:
        search.risen, search.way = search.tries, way
    if found or afresh or gain >= 0:
        walker.accept()
    return found and walker.current.addresses != search.unlike


def note_wall(error: Exception, wall: Arithmetic) -> None:
    if wall is Arithmetic.UNSOLVED:
        cause = "the solver of an ODE gave up, as where a solution blows up, or it dipped below 0"
        error.add_note(f"In every run so far, {cause}.\nFix: {UNSOLVED_FIX}.")
    elif wall is not Arithmetic.SIZE and not isinstance(error, ModelError):
        error.add_note(f"Every run so far has overflowed or rounded here.\nFix: {GENERAL_FIX}.")


def vary(held: list[float], way: int, reach: float, rng: Rng) -> None:
    """Change some coordinates, in one of the ways that suit common conditions."""
    count = len(held)
    width = math.pow(reach / 2, rng.uniform())
    some = int(math.pow(count + 1, rng.uniform() ** 2))
    if way == SHIFTED:  # conditions on sums and extremes are met far out, on one side
        centre, spread = width * rng.normal(), width * rng.uniform() ** 2
        for i in range(count):
            held[i] = centre + spread * rng.normal()
    elif way == ORDERED:
        z = math.copysign(1 + rng.uniform(), rng.normal())
        stride = -2 * z / count
        for i in range(count):
            held[i] = z + stride * (i + rng.uniform())
    elif way == ONE:
        held[rng.below(count)] = width * rng.normal()
    elif way == NUDGED:  # observations of bounded support leave an ever smaller window
        size = math.pow(1e-5, rng.uniform())
        for _ in range(some):
            held[rng.below(count)] += size * rng.normal()
    else:  # the latest choices are the likeliest to have failed the latest condition
        for i in range(count - some, count):
            held[i] = rng.normal() * (width if way == LATEST_WIDELY else 1.0)
    for i in range(count):
        if abs(held[i]) > reach:
            held[i] = math.copysign(reach * rng.uniform(), held[i])


def find_start(engine: Engine, walker: Walker, init: Mapping[str, Any] | None) -> None:
    """Give a walker a state of positive weight, with the values in `init` if there are any."""
    if init:
        start_from(engine, walker, init)
        return
    search = Search(walker)
    engine.prepare(try_start, search)
    began = time.monotonic()
    furthest, choices, tries, end = -1, list[float](), 0, math.inf
    early = EARLY_TRIES  # those left, before starts nearer to 0 are tried
    while not engine.batch(try_start, search, early or MOST_TRIES):
        was_early, early = early, early and max(EARLY_TRIES - search.tries - search.overflows, 0)
        if was_early and not early and find_moderate_start(engine, walker):
            break
        if not search.overflows:
            engine.review()
        now = time.monotonic()
        if walker.current.passed > furthest:
            furthest, choices = walker.current.passed, list(walker.current.values)
            tries, end = search.tries, min(now, began + 2 * MOST_SECONDS) + MOST_SECONDS
        if (
            search.tries > PRIOR_TRIES and now > min(end, deadline().latest())
        ) or search.tries > tries + MOST_TRIES:
            if engine.model is not engine.original:
                raise Disagreement  # only the model as written can show the line
            blocked = Blocked(choices)
            blocked.play_part(engine.model)
            raise ModelError(
                blocked.report(
                    f"no run has positive weight: none of {search.tries:,} got past this"
                )
                + f"\nFix: {blocked.fix}, or give a valid start with `init`."
            )
    if search.overflows:
        engine.excuse(try_start)


class Blocked(Replay):
    """A replay that notes where its weight became zero."""

    where = "\0"
    fix = "check the condition (two continuous values are never equal) and the data"
    asks_why = True  # so that a failed solve raises an error, which gives the cause

    def play_part(self, model: Model) -> None:
        try:
            super().play_part(model)
        except ModelError as error:
            if error.arithmetic is not Arithmetic.UNSOLVED:
                raise
            where, _, fix = str(error).rpartition("\nFix: ")
            self.where, self.fix = where.replace(": ", ": \0. In one, ", 1), fix.removesuffix(".")

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        try:
            super().observe(dist, value, name)
        except Rejected:
            self.where += f"\n{impossible_part(dist, value)}"
            self.fix = "check that the distribution can give the data"
            raise

    def reject(self) -> None:
        self.where = describe_here("\0")
        super().reject()

    def report(self, message: str) -> str:
        return self.where.replace("\0", message)


def impossible_part(dist: Distribution, value: Any) -> str:
    """A sentence on the first element of an observation that has no density."""
    log_probs, where = np.asarray(dist.log_prob(value)), ""
    if log_probs.ndim == 1 and len(log_probs) == len(value):
        position = int(np.argmin(log_probs))
        value, where = list(rows(value))[position], f", at position {position}"
    return f"In one such run, {dist.describe()} could not give {brief(value)}{where}."


class Initial(Run):
    """A run that takes some choices from `init`, and the rest from their priors."""

    def __init__(self, init: Mapping[str, Any], key: int) -> None:
        super().__init__(key=key)
        self.init, self.where = init, ""
        self.uses: dict[str, int] = {}
        self.forced: list[float] = []  # what the `sample` in progress must choose, last first
        self.free = False  # whether any choice was left to its prior

    def sample(self, address: int, dist: Distribution, size: Any, name: str | None) -> Any:
        if name:
            self.uses[name] = self.uses.get(name, 0) + 1
        if name and name in self.init and isinstance(dist, Distribution):
            self.forced = self.numbers_for(name, dist, size)[::-1]
        return super().sample(address, dist, size, name)

    def numbers_for(self, name: str, dist: Distribution, size: Any) -> list[float]:
        """What `init` gives this use of a name. A list gives successive uses their own values."""
        value, single = self.init[name], size is None and not dist.batched()
        try:
            if single and (dist.is_many(value) if dist.whole_values else np.ndim(value) > 0):
                if self.uses[name] > len(value):
                    return []
                value = value[self.uses[name] - 1]
            if single:
                return dist.decompose(value)
            shape = common_shape(dist.parameters()) if size is None else as_shape(size)
            flat, values = dist.spread_parameters(shape), np.asarray(value)
            values = np.broadcast_to(values, shape + values.shape[len(shape) :])
            items = values.reshape(size_of(shape), *values.shape[len(shape) :]).tolist()
            return [
                x for i, item in enumerate(items) for x in dist.element(flat, i).decompose(item)
            ]
        except (TypeError, ValueError):
            fail(f"`init` gives `{name}` the value {brief(value)}, which it cannot have")

    def choose(self, part: int, dist: Distribution) -> Any:
        if not self.forced:
            self.free = True
            return super().choose(part, dist)
        number = self.forced.pop()
        if not dist.log_density(number) > -math.inf:
            self.reject()
        address, value = self.address_of(part, dist), dist.from_number(number)
        z = self.coordinate(address, dist, value)
        self.note(address, value, z, dist.log_density(value), kind_of(dist, value))
        return value

    def reject(self) -> None:
        self.where = describe_here(f"the start that `init` gives, {brief(self.init)}, has weight 0")
        super().reject()


def start_from(engine: Engine, walker: Walker, init: Mapping[str, Any]) -> None:
    """Draw the choices that `init` leaves out, until a run uses all of it and has some weight."""
    seen: dict[str, int] = {}
    end, complete = min(time.monotonic() + INIT_SECONDS, deadline().latest()), 0
    for _ in range(INIT_TRIES):
        run = Initial(init, walker.rng.key())
        try:
            engine.model.value(run)
        except Rejected:
            blocked = run.where
        else:
            if init.keys() <= run.uses.keys():
                walker.run.follow(run.new)
                return
            complete += 1
        seen |= run.uses
        if not run.free or time.monotonic() > end or complete > 200:
            break
    if not complete:
        raise ModelError(blocked)
    unknown = [name for name in init if name not in seen] or list(init)
    raise ValueError(
        f"`init` names {', '.join(map(repr, unknown))}, which no run of the model samples"
        f"{'' if unknown != list(init) or unknown[0] not in seen else ' together'}; "
        f"its choices are named {', '.join(map(repr, seen)) or 'nothing'}"
    )
