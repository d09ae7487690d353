"""From kept rows to named quantities, and back to the values that the model returned."""

import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.hashing import mix
from lazymc.compiler.primitives import TEXTS
from lazymc.compiler.stack import on_deep_stack
from lazymc.draws.draws import Draws
from lazymc.errors import ModelError
from lazymc.inference.results.replay import CHANGED, Queries, Replay, as_it_stands
from lazymc.inference.results.rows import Rows
from lazymc.language.model import Model
from lazymc.language.results import OPAQUE, flatten, leaves, rebuild, unlisted

MOST_CELLS = 1 << 28  # 2 GiB, and several times that while the table is made and judged
EXACT = 2.0**53
INTEGER = (int, np.integer)
MOST_NAMED = 6

IntegersAt = Callable[[int], dict[str, int]]  # the `large_integers` of a state, given its number


class Results:
    """The values of a model's runs. Keeps one value of each shape, as the template for the rest."""

    def __init__(self, model: Model | None, key: int, quicker: Model | None = None) -> None:
        """A posterior that was loaded without its model has None. `quicker` has its tables."""
        self.model = model and replace(model, function=as_it_stands(model.function))
        own = self.model
        self.quicker = quicker and own and replace(quicker, function=own.function, args=own.args)
        self.key = key
        self.queries: dict[int, Queries] = {}  # by the key of a draw
        self.templates: dict[int, Any] = {}
        self.noted: dict[int, Any] = {}  # templates for shapes that no draw has had yet
        self.integers: dict[int, dict[str, int]] = {}  # by the hash of a run's choices
        self.weighing = True

    def __deepcopy__(self, memo: Any) -> "Results":
        return self

    @property
    def are_single(self) -> bool:
        """Whether every value is one number or string."""
        return bool(self.templates) and all(map(np.isscalar, self.templates.values()))

    @property
    def notes(self) -> list[str]:
        """Why the table lacks something that its reader may look for."""
        templates = self.templates.values()
        if templates and all(value is None for value in templates):
            return ["The model returns nothing. Return what you want to know, as in a dict."]
        opaque = (value for shape, value in self.templates.items() if shape & OPAQUE)
        kinds = {name: type(part).__name__ for value in opaque for name, part in unlisted(value)}
        shown = ", ".join([f"{name} ({kind})" for name, kind in kinds.items()][:MOST_NAMED])
        advice = "Return numbers or strings, such as `str(x)`, or use `post.map`."
        return [f"Neither in the table nor judged: {shown}. {advice}"] if shown else []

    def replay(
        self, choices: Sequence[float], key: int = 0, model: Model | None = None
    ) -> tuple[Any, Replay]:
        run = Replay(choices, key, self.queries)
        run.weighing = self.weighing
        return run.play(model or self.needed_model()), run

    def needed_model(self) -> Model:
        if self.model is None:
            raise ValueError("this takes the model: use `load(path, model, *args)`")
        return self.model

    def check(self, rows: Rows) -> None:
        """Check that the model still gives the first of some rows its weight."""
        if (choices := rows.choices_of(0, rows.starts("choice_counts"))) is not None:
            self.replay_state(rows, 0, choices, 0)

    def replay_state(self, rows: Rows, state: int, choices: Sequence[float], key: int) -> Any:
        value, run = on_deep_stack(lambda: self.replay(choices, key))
        logw = run.new.logw - run.new.log_reference
        if not math.isclose(logw, rows.logw[state], rel_tol=1e-6, abs_tol=1e-6):
            raise ModelError(CHANGED)
        return value

    def note_template(self, value: Any) -> None:
        """Keep a value that CPython has made anyway, to spare a replay, if it is only numbers."""
        if not (shape := flatten(value, [])) & OPAQUE:
            self.noted.setdefault(shape, value)

    def learn_shapes(self, rows: Rows) -> None:
        """Find a template for each shape in some rows."""
        shapes, firsts = np.unique(rows.column("shapes"), return_index=True)
        unknown = [i for shape, i in zip(shapes.tolist(), firsts) if shape not in self.templates]
        starts = rows.starts("choice_counts")
        for state in unknown:
            if (shape := rows.shapes[state]) in self.noted:
                self.templates[shape] = self.noted.pop(shape)
                continue
            value, _ = self.replay(rows.choices_of(state, starts) or [], model=self.quicker)
            if flatten(value, []) != shape:
                raise ModelError(CHANGED)
            self.templates[shape] = value

    def draws(self, chains: Sequence[Rows]) -> Draws:
        """The table of some chains, which are equally long."""
        for rows in chains:
            self.learn_shapes(rows)
        whole = Rows()
        states = []
        for rows in chains:
            states.append(rows.column("states") + len(whole.shapes))
            whole.extend(rows)
        probed = [name for probe in self.needed_model().probes for name in probe.names]
        starts = whole.starts("choice_counts")

        def integers_at(state: int) -> dict[str, int]:
            choices = whole.choices_of(state, starts)
            return {} if choices is None else self.integers_from(choices)

        return tabulate(whole, np.array(states), self.templates, probed, integers_at)

    def integers_from(self, choices: Sequence[float]) -> dict[str, int]:
        """The large integers that a run returns, by name. Each table asks for them again."""
        if (key := hash(array("d", choices).tobytes())) not in self.integers:
            self.integers[key] = large_integers(on_deep_stack(lambda: self.replay(choices))[0])
        return self.integers[key]

    def reader(self, rows: Rows, chain: int) -> Callable[[int], Any]:
        """A function from the number of a draw to its value."""
        numbers, choices = rows.starts("number_counts"), rows.starts("choice_counts")

        def value_of(draw: int) -> Any:
            state = rows.states[draw]
            shape, own = rows.shapes[state], rows.numbers[numbers[state] : numbers[state + 1]]
            inexact = is_rounded(own) and self.model is not None
            if shape in self.templates and not (shape & OPAQUE or inexact):
                return rebuild(self.templates[shape], iter(own))
            self.needed_model()
            kept = rows.choices_of(state, choices)
            if kept is None:
                return rebuild(self.templates[shape], iter(own))
            return self.replay_state(rows, state, kept, mix(mix(self.key, chain), draw))

        return value_of


def room_for(quantities: int) -> int:
    """The most draws that a table can have. Each also has a few numbers of the library's."""
    return MOST_CELLS // (quantities + 8)


def check_size(quantities: int, draws: int) -> None:
    """Refuse a table that is too large."""
    if draws > room_for(quantities):
        raise MemoryError(
            f"{draws:,} draws of {quantities:,} quantities would not fit in memory: the limit is "
            f"{MOST_CELLS:,} numbers in all. Ask for fewer `draws` with a larger `thin`, "
            "or return less."
        )


def is_rounded(numbers: Sequence[float]) -> bool:
    """Whether some number may stand for an integer that a float cannot hold."""
    if math.hypot(*numbers) < EXACT:  # as is usual, and far quicker to find
        return False
    return any(EXACT <= abs(number) < math.inf for number in numbers)


def tabulate(
    rows: Rows,
    states: NDArray[np.int64],
    templates: dict[int, Any],
    probed: Sequence[str],
    integers_at: IntegersAt,
) -> Draws:
    """The table of the draws whose states are `states`, chains by draws."""
    found = columns(rows, templates, states.size, integers_at)
    for back, name in enumerate(probed, -len(probed)):
        found[name] = rows.column("numbers")[rows.starts("number_counts")[1:] + back]
    moved = np.ones(states.shape, bool)
    moved[:, 1:] = states[:, 1:] != states[:, :-1]
    moved[:, :1] = False
    return Draws(
        {name: column[states] for name, column in found.items()},
        rows.column("logw")[states],
        rows.column("log_joint")[states],
        rows.column("sizes")[states],
        moved,
    )


def columns(
    rows: Rows, templates: dict[int, Any], draws: int, integers_at: IntegersAt
) -> dict[str, NDArray[Any]]:
    """Each quantity, with an item for each state."""
    shapes = rows.column("shapes")
    starts = rows.starts("number_counts")
    numbers = rows.column("numbers")
    order = np.argsort(shapes, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(shapes[order])) + 1) if len(order) else []
    pieces: dict[str, list[tuple[NDArray[np.int64], NDArray[np.float64], Any]]] = {}
    for group in sorted(groups, key=lambda group: group[0]):
        for offset, (name, example) in enumerate(quantities_in(templates[int(shapes[group[0]])])):
            pieces.setdefault(name, []).append((group, numbers[starts[group] + offset], example))
    check_size(len(pieces), draws)
    found = {name: column_from(parts, len(shapes)) for name, parts in pieces.items()}
    for name, column in found.items():
        if column.dtype == float and all(isinstance(x, INTEGER) for _, _, x in pieces[name]):
            found[name] = unrounded(name, column, integers_at)
    return found


def quantities_in(value: Any) -> Iterator[tuple[str, Any]]:
    """The numbers and strings in a value, each with a name of its own."""
    taken: set[str] = set()
    for name, part in leaves(value):
        while name in taken:  # as for the keys 1 and "1"
            name += "'"
        taken.add(name)
        yield name, part


def large_integers(value: Any) -> dict[str, int]:
    """The integers in a value that a float may not hold, by name."""
    whole = ((name, int(x)) for name, x in quantities_in(value) if isinstance(x, INTEGER))
    return {name: number for name, number in whole if abs(number) >= EXACT}


def unrounded(name: str, column: NDArray[Any], integers_at: IntegersAt) -> NDArray[Any]:
    """A quantity whose values are integers, with those that floats have rounded put right.

    If some are missing or pass 64 bits, it stays as floats unless that would merge two values.
    """
    if not len(states := np.flatnonzero(np.abs(column) >= EXACT)):
        return column
    exact = [int(x) if x.is_integer() else x for x in column.tolist()]
    for state in states.tolist():
        exact[state] = integers_at(state).get(name, column[state])
    if all(type(x) is int and -(2**63) <= x < 2**63 for x in exact):
        return np.array(exact, np.int64)
    merged = len({exact[state] for state in states}) > len(set(column[states].tolist()))
    return np.array(exact, object) if merged else column


def column_from(pieces: list[Any], count: int) -> NDArray[Any]:
    """One quantity, from its states, its numbers and an example for each shape that has it."""
    examples = [example for _, _, example in pieces]
    textual = any(isinstance(example, str) for example in examples)
    column = np.full(count, np.nan, object if textual else float)
    for states, numbers, example in pieces:
        is_text = isinstance(example, str)
        column[states] = (
            [TEXTS[code] for code in numbers.astype(int).tolist()] if is_text else numbers
        )
    if textual or any(isinstance(example, (float, np.floating)) for example in examples):
        return column
    if all(isinstance(x, (bool, np.bool_)) for x in examples) and np.isin(column, (0, 1)).all():
        return column.astype(bool)
    whole = np.all((np.abs(column) < EXACT) & (column == np.round(column)))
    return column.astype(np.int64) if whole else column


def described(values: Sequence[Any]) -> tuple[Rows, dict[int, Any]]:
    """The shapes and numbers of values in CPython, with a state for each, and their templates."""
    rows, templates = Rows(), {}
    for value in values:
        before = len(rows.numbers)
        rows.states.append(len(rows.shapes))
        rows.shapes.append(flatten(value, rows.numbers))  # type: ignore[arg-type]
        rows.number_counts.append(len(rows.numbers) - before)
        templates[rows.shapes[-1]] = value
    return rows, templates
