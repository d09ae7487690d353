"""Takes the draws of a fit through a model again, as machine code where the fit was."""

import itertools
import math
import sys
from array import array
from collections.abc import Callable, Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.hashing import mix, scramble
from lazymc.compiler.primitives import TEXTS, attempt, fields_of
from lazymc.deferred import dataclass
from lazymc.errors import fail
from lazymc.inference.driver.origin import Origin
from lazymc.inference.execution.engine import Engine, UnhoistedModel
from lazymc.inference.predictive.ledger import Ledger
from lazymc.inference.predictive.runs import InOrder, Pointwise, Simulating
from lazymc.inference.results.replay import CHANGED
from lazymc.inference.results.rows import Rows
from lazymc.inference.results.values import check_size
from lazymc.inference.validation.changes import watched
from lazymc.language.after_fit import AfterFit
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.language.walls import quiet_floats

USUAL_CELLS = 1 << 25  # 256 MiB: unless told, no more draws are replayed than give so many numbers
BATCH_CELLS = 1 << 18  # few enough to stay in the processor's cache
LEAST_CODE = 2.0**32  # nearly every string's code is greater


# --- Compiled ----------------------------------------------------------------------------------


@dataclass(frozen=True)
class Scorer(UnhoistedModel):
    """A model as a function of a ledger, which it takes one draw further."""

    def __call__(self, ledger: Any) -> None:
        close(ledger, self.play(ledger.run, ledger.next_choices(), None))

    def play(self, parts: Run, choices: list[float], lines: Any) -> InOrder:
        run = Pointwise(*fields_of(parts), choices=choices, lines=lines)  # type: ignore[misc]
        if not attempt(self.value, run) or run.expected != len(choices):
            fail(CHANGED)
        return run


@dataclass(frozen=True, kw_only=True)
class Predictor(UnhoistedModel):
    """The same for a prediction, which may take several tries. It has the new arguments."""

    fitted: Model
    weighed: bool  # whether the draws are from a posterior, and not from the prior

    def __call__(self, ledger: Any) -> None:
        key = ledger.keys[ledger.done]
        run = Simulating(*fields_of(ledger.run), choices=ledger.next_choices())  # type: ignore[misc]
        run.key, run.weighing, run.tries = key, self.weighed, ledger.tries
        run.recall(self.fitted)
        if attempt(self.write_value, run, ledger):
            for name in run.fresh:
                ledger.fresh[name] = 1
            close(ledger, run)
        else:
            ledger.keys[ledger.done], ledger.tries = mix(key, 0), ledger.tries + 1

    def write_value(self, run: Run, ledger: Ledger) -> None:
        ledger.write_value(self.value(run))

    def play(
        self, choices: list[float], key: int, lines: Any, kind: type[Simulating] = Simulating
    ) -> tuple[Any, Simulating]:
        """The value and the run, in CPython, for a key that met the conditions."""
        run = kind(key=key, weighing=self.weighed, choices=choices, lines=lines)
        run.recall(self.fitted)
        values: list[Any] = []
        if not attempt(lambda: values.append(self.value(run))):
            fail(CHANGED)
        run.finished, run.lines = True, None
        return values[0], run


def close(ledger: Ledger, run: InOrder) -> None:
    ledger.write_blocks(run.blocks)
    if run.remarkable:
        ledger.remarkable = ledger.done
    ledger.done, ledger.tries = ledger.done + 1, 0


@dataclass
class Job:
    model: Callable[[Any], None]
    ledger: Ledger


def next_run(job: Job) -> bool:
    job.model(job.ledger)
    return job.ledger.done == len(job.ledger.keys)


# --- Not compiled ------------------------------------------------------------------------------


class LedgerEngine(Engine):
    def blank_state(self) -> Any:
        return Ledger()


@dataclass(frozen=True)
class Unweighed(Model):
    """A model whose runs pass over its observations, which may be missing."""

    def value(self, run: Run) -> Any:
        return Model.value(self, AfterFit(*fields_of(run)))


class Column:
    """The blocks of one name in all draws, padded with NaN to one shape."""

    def __init__(self, count: int, lengths: tuple[int, ...]) -> None:
        self.numbers = np.full((count, *lengths), math.nan)
        self.discrete = True
        self.joined = self.many = False  # whether any block has several `parts`, or is `many`

    def put(self, first: int, blocks: NDArray[np.float64]) -> None:
        """Add the blocks of some draws in a row."""
        if blocks.ndim != self.numbers.ndim:
            blocks, self.numbers = (x.reshape(len(x), -1) for x in (blocks, self.numbers))
        lengths = blocks.shape[1:]
        lacking = [(0, max(new - old, 0)) for new, old in zip(lengths, self.numbers.shape[1:])]
        if any(more for _, more in lacking):
            check_size(math.prod(lengths), len(self.numbers))
            self.numbers = np.pad(self.numbers, [(0, 0), *lacking], constant_values=math.nan)
        self.numbers[first:][tuple(slice(length) for length in blocks.shape)] = blocks

    def values(self) -> NDArray[Any]:
        """The numbers as what they stand for: floats, integers or strings."""
        numbers = self.numbers
        if not (self.discrete and numbers.size):
            return numbers
        if np.fmax.reduce(numbers, axis=None) > LEAST_CODE:
            levels, codes = np.unique(numbers, return_inverse=True)
            if any(x in TEXTS for x in levels[levels > LEAST_CODE].tolist()):
                return np.array([TEXTS.get(x, x) for x in levels.tolist()], object)[codes]
        with np.errstate(invalid="ignore"):
            whole = numbers.astype(np.int64)
        return whole if np.array_equal(whole, numbers) else numbers


def read_blocks(ledger: Ledger, columns: dict[str, Column], first: int, count: int) -> None:
    """Put the blocks of a ledger, whose draws begin at `first`, into columns of `count` draws."""
    own = ledger.headers[: len(ledger.headers) // ledger.done]
    together = ledger.done if own * ledger.done == ledger.headers else 1  # draws laid out alike
    headers, start = iter(ledger.headers), 0
    numbers = np.frombuffer(ledger.blocks).reshape(together, len(ledger.blocks) // together)
    for draw in range(first, first + ledger.done, together):
        for _ in range(next(headers)):
            code, discrete, parts, many, axes = itertools.islice(headers, 5)
            lengths = tuple(itertools.islice(headers, axes))
            if (column := columns.get(TEXTS[code])) is None:
                column = columns[TEXTS[code]] = Column(count, lengths)
            end = start + math.prod(lengths)
            column.put(draw, numbers[:, start:end].reshape(together, *lengths))
            column.discrete &= bool(discrete)
            column.joined |= parts > 1
            column.many |= bool(many)
            start = end


@dataclass
class Replayed:
    """What came of some draws, chain after chain."""

    engine: Engine
    picked: NDArray[np.int64]  # the number of each in its chain
    chains: Sequence[Rows]  # those draws of the fit
    keys: list[int] = field(default_factory=list)
    values: Rows = field(default_factory=Rows)  # with only the shapes and numbers
    columns: dict[str, Column] = field(default_factory=dict)
    fresh: dict[str, int] = field(default_factory=dict)
    remarkable: int = -1

    def __post_init__(self) -> None:
        self.rows = Rows.joined(self.chains)
        self.starts = self.rows.starts("choice_counts")

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.chains), len(self.picked)

    def choices(self, draw: int) -> list[float]:
        return self.rows.choices[self.starts[draw] : self.starts[draw + 1]].tolist()

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Each column as chains by draws by its own axes."""
        found = {name: column.values() for name, column in self.columns.items()}
        return {name: x.reshape(self.shape + x.shape[1:]) for name, x in found.items()}

    def fill(self, key: int, batch: int, count: int) -> None:
        """Replay the first `count` draws, so many at a time."""
        engine, firsts = self.engine, [scramble(mix(key, i)) for i in range(len(self.chains))]
        keys = (np.array(firsts)[:, None] ^ self.picked).ravel()[:count]
        for first in range(0, count, batch):
            starts = self.starts[first : min(first + batch, count) + 1]
            ledger = Ledger(
                self.rows.choices[starts[0] : starts[-1]],
                array("q", (starts - starts[0]).tobytes()),
                array("q", keys[first : first + batch].tobytes()),
            )
            job, finished = Job(engine.compiled or engine.model, ledger), False
            while not finished:
                finished = engine.batch(next_run, job, 2**62)
                engine.review()
            ledger = job.ledger
            read_blocks(ledger, self.columns, first, count)
            self.values.extend(
                Rows(
                    shapes=ledger.shapes, number_counts=ledger.number_counts, numbers=ledger.numbers
                )
            )
            self.keys += ledger.keys
            self.fresh |= ledger.fresh
            if ledger.remarkable >= 0:
                self.remarkable = first + ledger.remarkable


def replayable(chains: Sequence[Rows]) -> int:
    """How many draws at the start of every chain still have their choices."""
    kept = [(x.column("choice_counts") == x.column("sizes"))[x.column("states")] for x in chains]
    return min(len(flags) if flags.all() else int(flags.argmin()) for flags in kept)


def chosen(engine: Engine, chains: Sequence[Rows], count: int) -> Replayed:
    """So many evenly spaced draws of each chain, or all that can be replayed; not yet replayed."""
    if not (length := replayable(chains)):
        raise ValueError("these draws had too many choices to keep, so they cannot be replayed")
    picked = np.arange(count := min(count, length)) * length // count
    return Replayed(engine, picked, [x.of_states(x.column("states")[picked]) for x in chains])


def fitted_model(origin: Origin) -> Model:
    """The model of some draws, which must still be as it was when it made them."""
    model = watched(origin.results)
    model.check()
    return Model(model.function, model.args, model.reject_on)


def replay(
    origin: Origin,
    model: Scorer | Predictor,
    key: int,
    draws: int | None = None,
    cells: int | None = None,
) -> Replayed:
    """Replay at most so many `draws` of each chain, for at most so many numbers in all.

    With neither limit, the second is `USUAL_CELLS`.
    """
    cells = cells or (sys.maxsize if draws else USUAL_CELLS)
    hoistings: list[Any] = []
    quick = without_data_work(model, hoistings) if origin.native else model
    while True:
        engine = LedgerEngine(quick, None if origin.native else False)
        with quiet_floats(), engine.clock.phase("sampling"):
            (trial := chosen(engine, origin.rows[:1], 1)).fill(key, 1, 1)
            width = len(trial.values.numbers) + sum(x.numbers.size for x in trial.columns.values())
            most = max(cells // (max(width, 1) * len(origin.rows)), 1)
            result = chosen(engine, origin.rows, min(draws or most, most))
            check_size(width, count := math.prod(result.shape))
            result.fill(key, BATCH_CELLS // (width + len(trial.rows.choices) + 8) + 1, count)
        if quick is model or all(x.intact for x in hoistings):
            return result
        quick = model


def without_data_work(model: Any, hoistings: list[Any]) -> Any:
    """A scorer or a predictor after hoisting. It is right while the `hoistings` stay intact."""
    from lazymc.transforms.hoisting.residual import hoisted

    def residual(whole: Model) -> dict[str, Any]:
        found = hoisted(Unweighed(whole.function, whole.args, whole.reject_on))
        hoistings.append(found)
        return {"function": found.model.function, "args": found.model.args}

    parts = residual(model)
    if not isinstance(model, Predictor):
        return replace(model, **parts)
    same = model.args is model.fitted.args and model.function is model.fitted.function
    fitted = replace(model.fitted, **parts if same else residual(model.fitted))
    return replace(model, **parts, fitted=fitted)
