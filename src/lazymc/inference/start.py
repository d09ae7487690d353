"""Finds each chain a first state of positive weight."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazymc.distributions.base import Distribution
from lazymc.distributions.shapes import common_shape, size_of
from lazymc.errors import ModelError, brief, describe_here, fail
from lazymc.inference.engine import Engine
from lazymc.inference.replay import Replay
from lazymc.kernels.walker import Walker
from lazymc.language.run import Rejected, Run, as_shape, kind_of

PRIOR_TRIES = 100  # before the search starts to climb
MOST_TRIES, MOST_SECONDS = 3_000_000, 8.0
INIT_TRIES, INIT_SECONDS = 20_000, 3.0
WIDEST = 6.0


@dataclass
class Search:
    walker: Walker
    tries: int = 0


def try_start(search: Search) -> bool:
    """Try one run. Keep it if it gets as far as any has, so conditions are met one by one."""
    walker, rng = search.walker, search.walker.rng
    search.tries += 1
    held = walker.hold_coordinates()
    count, way = len(held), rng.uniform()
    # Now and then the climb starts again, in case it has gone up a blind alley.
    restart = search.tries <= PRIOR_TRIES or search.tries & (search.tries - 1) == 0
    if restart or way < 0.15 or count == 0:
        walker.hold_nothing()
    elif way < 0.35:  # conditions on sums and extremes are met far out, on one side
        centre, spread = 2 * rng.normal(), 2 * rng.uniform()
        for i in range(count):
            held[i] = min(max(centre + spread * rng.normal(), -WIDEST), WIDEST)
    elif way < 0.5:
        held[rng.below(count)] = min(max(2 * rng.normal(), -WIDEST), WIDEST)
    else:  # the latest choices are the likeliest to have failed the latest condition
        for i in range(count - int(math.pow(count + 1, rng.uniform() ** 2)), count):
            held[i] = rng.normal()
    found = walker.evaluate()
    if found or restart or walker.proposed.passed >= walker.current.passed:
        walker.accept()
    return found


def find_start(engine: Engine, walker: Walker, init: Mapping[str, Any] | None) -> None:
    """Give a walker a state of positive weight, with the values in `init` if there are any."""
    if init:
        start_from(engine, walker, init)
        return
    search = Search(walker)
    engine.prepare(try_start, search)
    deadline = time.monotonic() + MOST_SECONDS
    while not engine.batch(try_start, search, MOST_TRIES):
        engine.review()
        late = search.tries > PRIOR_TRIES and time.monotonic() > deadline
        if late or search.tries > MOST_TRIES:
            blocked = Blocked(walker.current.values)
            blocked.play_part(engine.model)
            raise ModelError(
                blocked.report(
                    f"no run has positive weight: none of {search.tries:,} got past this"
                )
                + "\nFix: check the condition and the data, or give a valid start with `init`."
            )


class Blocked(Replay):
    """A replay that notes where its weight became zero."""

    where = "\0"

    def reject(self) -> None:
        self.where = describe_here("\0")
        super().reject()

    def report(self, message: str) -> str:
        return self.where.replace("\0", message)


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
        if name in self.init and isinstance(dist, Distribution):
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
    deadline, complete = time.monotonic() + INIT_SECONDS, 0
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
        if not run.free or time.monotonic() > deadline or complete > 200:
            break
    if not complete:
        raise ModelError(blocked)
    unknown = [name for name in init if name not in seen] or list(init)
    raise ValueError(
        f"`init` names {', '.join(map(repr, unknown))}, which no run of the model samples"
        f"{'' if unknown != list(init) or unknown[0] not in seen else ' together'}; "
        f"its choices are named {', '.join(map(repr, seen)) or 'nothing'}"
    )
