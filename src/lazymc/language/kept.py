"""Refuses a model that keeps a random choice from one run to the next, which would freeze it.

Compiled code leaves to CPython any step that changes a global or fills a cache with a choice. So it
is enough to watch the runs of CPython. One that changes something is repeated, with the change and
without it. A counter, a log or a cache of fixed values makes no difference to the result.
"""

import inspect
import math
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import field
from functools import cached_property, partial
from itertools import zip_longest
from types import FrameType
from typing import Any, ClassVar

import numpy as np

from lazymc.compiler.source import is_library
from lazymc.compiler.stack import call_storage
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.errors import ModelError, is_ours, quote, user_frame
from lazymc.language.cells import cell_of, normal_outside
from lazymc.language.places import Change, Place, Places
from lazymc.language.reach import Reach
from lazymc.language.results import flatten
from lazymc.language.rng import normal_at
from lazymc.language.run import RUN, Rejected, Run, kind_of
from lazymc.language.trace import DISCRETE

NUDGE = 0.01  # of a coordinate: enough to show in a result, and seldom enough to leave a branch
# Of processor time. A cache that took longer to fill is undone only if it hides a choice.
CHEAP_SECONDS = 1.0
PATIENCE = 1.0  # seconds to wait for the runs of other threads, before a place is undone
FIRST_RUNS, FIRST_ITEMS = 4, 200_000  # in those runs, large collections are watched, up to so many
MOST_CHANGED = 4  # the last discrete choices, each given another value in a run of its own
MOST_NEW_CHOICES = 10_000
TOLERANCE = 1e-6
CHOICE = "the random choice made here"
FIX = (
    "Fix: make whatever holds it inside the model, so that each run starts with a new one. For a "
    "function that remembers its choices, write `f = lm.mem(...)` there."
)

Position = tuple[str, int]

_latest: dict[Any, "Watch"] = {}  # for a run outside any call, such as that of `post.best`
_undoing = threading.RLock()  # held while places are not as the model left them
SAMPLED: dict[int, set[int]] = {}  # for each watched run in progress, by `id`: its calls' addresses


@dataclass
class Repeat(Run):
    """A run whose choices are given by address. It draws any others from their priors."""

    given: dict[int, float] = field(default_factory=dict)
    nudge: float = 0.0  # is added to the coordinates of the given continuous choices
    changed: int = -1  # the address of a discrete choice that is to have another value
    changed_at: Position | None = None  # the line at which it changed a place
    sampled: set[int] = field(default_factory=set)  # the addresses of its calls of `sample`
    lines: list[Position | None] = field(default_factory=list)  # of each choice
    numbers: list[float] = field(default_factory=list)  # its weight and its result
    error: Exception | None = None
    watched: ClassVar[bool] = False

    def sample(self, address: int, dist: Distribution, size: Any, name: str | None) -> Any:
        self.sampled.add(address)
        return super().sample(address, dist, size, name)

    def choose(self, part: int, dist: Distribution) -> Any:
        address = self.address_of(part, dist)
        if len(self.lines) > len(self.given) + MOST_NEW_CHOICES:
            self.reject()
        value = dist.from_number(self.given[address]) if address in self.given else None
        if value is None or not dist.log_density(value) > -math.inf:
            value = dist.from_normal(normal_at(self.key, address))
        elif address == self.changed:
            value = dist.from_normal(normal_outside(*cell_of(dist, value), 0.5))
        elif self.nudge and not dist.discrete:
            value = dist.from_normal(dist.to_normal(value) + self.nudge)
        self.note(address, value, math.nan, dist.log_density(value), kind_of(dist, value))
        frame = user_frame()
        self.lines.append(frame and (frame.f_code.co_filename, frame.f_lineno))
        return value

    def play(self, call: Callable[[], Any]) -> "Repeat":
        self.start()
        token = RUN.set(self)
        try:
            with np.errstate(all="ignore"):
                self.numbers.append(flatten(call(), self.numbers))
        except Rejected:
            pass
        except Exception as error:
            self.error = error
        finally:
            RUN.reset(token)
        self.numbers += [self.new.logw, sum(self.new.log_priors)]
        return self

    def agrees_with(self, other: "Repeat") -> bool:
        if self.new.addresses != other.new.addresses or len(self.numbers) != len(other.numbers):
            return False
        return np.allclose(self.numbers, other.numbers, TOLERANCE, TOLERANCE, equal_nan=True)


def watched(function: Any, call: Callable[..., Any]) -> Callable[..., Any]:
    """`call`, which runs the model `function`, with a check that it keeps no choice.

    A query within a model is not watched, as all that it changes is changed by the outer run too.
    """
    run = RUN.get()
    if run is None or getattr(run, "nested", False) or not getattr(run, "watched", True):
        return call
    return partial(watch_run, function, call)


def watch_run(function: Any, call: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    watches = _latest if (storage := call_storage()) is None else storage
    key = function, threading.get_ident()  # so that no other thread is first to see a run's change
    if (watch := watches.get(key)) is None:
        with _undoing:
            _latest.clear()
            watch = watches[key] = Watch(function, (*args, *named.values()))
    elif watches is _latest:
        with _undoing:
            watch.places.changes()  # those since its last run are the user's own
    if not watch.places.all:
        return call(*args, **named)
    run = RUN.get()
    with _undoing:
        watch.count_run()
        SAMPLED[id(run)] = sampled = set[int]()
    start, returned = time.thread_time(), False
    try:
        value = call(*args, **named)
        returned = True
        return value
    finally:  # what a rejected or failed run has kept is there for the next one too
        SAMPLED.pop(id(run), None)
        if not isinstance(sys.exception(), KeyboardInterrupt):
            with _undoing:
                if changes := watch.places.changes():
                    again, seconds = partial(call, *args, **named), time.thread_time() - start
                    watch.review(Witness(run, again, sampled, returned, seconds, changes))


@dataclass(frozen=True)
class Witness:
    """A run that has just changed something."""

    run: Any
    call: Callable[[], Any]  # runs the model
    sampled: set[int]  # the addresses of its calls of `sample`
    returned: bool
    seconds: float
    changes: list[Change]

    def choices(self) -> dict[int, float]:
        if hasattr(self.run, "taken"):  # a query keeps no trace
            return dict(self.run.taken())
        return dict(zip(self.run.new.addresses, self.run.new.values))


class Watch:
    """The places that one model can reach, and how often its runs have changed each thing."""

    def __init__(self, function: Any, args: tuple[Any, ...]) -> None:
        self.function, self.args = function, args
        self.counts = Counter[str]()
        self.runs = 0
        self.places = self.find_places()

    def find_places(self) -> Places:
        spare = FIRST_ITEMS if self.runs <= FIRST_RUNS else 0
        return Places(Reach(self.function, self.args), spare)

    def count_run(self) -> None:
        self.runs += 1
        if self.runs == FIRST_RUNS + 1 and self.places.large:
            self.places = self.find_places()

    def review(self, witness: Witness) -> None:
        """Look into the 1st, 2nd, 4th, 8th, ... change that runs make to each thing."""
        names = list(dict.fromkeys(name for change in witness.changes for name in change.names))
        self.counts.update(names)
        if not (due := [name for name in names if self.counts[name].bit_count() == 1]):
            return
        first = self.places.complete and any(self.counts[name] == 1 for name in due)
        deadline = time.monotonic() + PATIENCE
        while first and SAMPLED and time.monotonic() < deadline:
            time.sleep(0.001)
        found = dependence(witness, self.places, first)
        self.places = self.find_places()  # the run may have made more
        if found:
            self.counts.clear()
            raise self.error(due, *found) from None

    def error(self, names: list[str], without: Repeat, with_it: Repeat) -> ModelError:
        if isinstance(with_it.error, ModelError):  # as for a delayed value of an earlier run
            return with_it.error
        pairs = zip_longest(without.new.addresses, with_it.new.addresses, without.lines)
        if hidden := next((line for one, other, line in pairs if one != other), None):
            return refusal(hidden, CHOICE, names)
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        home = (code.co_filename, code.co_firstlineno) if code else (repr(self.function), 0)
        return refusal(without.changed_at or home, "the outcome of a choice or a weight", names)


def refuse_random_properties(reach: Reach) -> None:
    """Refuse a `cached_property` that samples. Compiled code would work it out at every use."""
    for name, owner in reach.found if reach.properties else ():
        for key in reach.properties & reach.names:
            found = getattr(type(owner), key, None)
            pending = isinstance(found, cached_property) and key not in vars(owner)
            if pending and "sample" in Reach(found.func, (owner,)).names:  # type: ignore[union-attr]
                lines = Repeat().play(partial(found.func, owner)).lines  # type: ignore[union-attr]
                if lines and lines[0]:
                    raise refusal(lines[0], CHOICE, [f"{name}.{key}"])


def refusal(line: Position, what: str, names: list[str]) -> ModelError:
    shown = " or ".join(f"`{name}`" for name in names[:3])
    message = f"{what} is kept in {shown} from one run to the next, and later runs reuse it"
    return ModelError(f"{quote(*line, message)}\n{FIX}")


def dependence(witness: Witness, places: Places, thorough: bool) -> tuple[Repeat, Repeat] | None:
    """Two runs that differ, without some changes and with them, though their choices do not.

    Changes that matter are left undone, so that another call of `infer` finds the same fault.
    """
    run, call, given, sampled = witness.run, witness.call, witness.choices(), witness.sampled
    usual = partial(Repeat, given=given, key=run.key, weighing=run.weighing)

    def play(repeat: Repeat, state: list[tuple[Place, Any]]) -> Repeat:
        places.undo(state)
        return repeat.play(call)

    start = time.thread_time()
    again = usual().play(call)
    cheap = witness.seconds - (time.thread_time() - start) < CHEAP_SECONDS
    if not (witness.returned and again.sampled <= sampled):  # this one may have gone further
        sampled, again = sampled | again.sampled, usual().play(call)
    usual = partial(usual, given=dict(zip(again.new.addresses, again.new.values)))
    changes = list({x.place: x for x in (*places.changes(), *witness.changes)}.values())
    without = [(change.place, change.place.as_it_was(change.before)) for change in changes]
    with_them = [(change.place, change.place.read()) for change in changes]
    if not sampled <= again.sampled or isinstance(again.error, ModelError):
        trials = [usual]
    elif thorough and cheap and not SAMPLED and not all(x.is_cache for x, _ in without):
        # A choice may be made in every run and yet be ignored, as by `setdefault`.
        without = [(place, held) for place, held in without if not place.is_cache]
        trials = [partial(usual, **other) for other in other_choices(again)]
        if any(place.is_cache for place in places.all):
            del trials[1:]  # other values would fill it, for good
    elif witness.returned and cheap and not math.isclose(again.new.logw, run.new.logw):
        trials = [usual]  # as when a cached function observes
    else:
        return None
    for trial in trials:
        second = again if trial is usual else play(trial(), with_them)
        first = play(trial(), without)
        stopped = first.error or not isinstance(second.error, ModelError | None)
        if not (stopped or first.agrees_with(second)) and play(trial(), without).agrees_with(first):
            places.undo(without)
            first.changed_at = line_that_changes(changes, partial(trial().play, call))
            places.undo(without)
            return first, second
        if time.thread_time() - start > CHEAP_SECONDS:
            break
    places.undo(with_them)
    return None


def other_choices(run: Repeat) -> Iterator[dict[str, Any]]:
    """Settings for runs that have other values than this one, and most likely take its branches."""
    yield {"nudge": NUDGE}
    discrete = [x for x, kind in zip(run.new.addresses, run.new.kinds) if kind == DISCRETE]
    for address in discrete[::-1][:MOST_CHANGED]:
        yield {"changed": address}
    yield {"given": {}, "key": run.key ^ 1}


def line_that_changes(changes: list[Change], run: Callable[[], Any]) -> Position | None:
    """The user's line at which a run first changes one of some places."""
    places = [change.place for change in changes]
    glances, lines = [place.glance() for place in places], list[Position]()

    def trace(frame: FrameType, event: str, result: Any) -> Any:
        code = frame.f_code
        if any(place.changes(glance) for place, glance in zip(places, glances)):
            sys.settrace(None)
        elif not (is_ours(code.co_filename) or is_library(code, frame.f_globals)):
            caller = frame.f_back if event == "return" else None  # whose line goes on
            at = caller if caller and not is_ours(caller.f_code.co_filename) else frame
            lines[:] = [(at.f_code.co_filename, at.f_lineno)]
            return trace
        return None

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        run()
    finally:
        sys.settrace(previous)
    return lines[0] if lines else None
