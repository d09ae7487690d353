"""`predict`: the draws of a fit, replayed with every observation simulated."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.primitives import fields_of
from lazymc.compiler.stack import on_deep_stack
from lazymc.draws.checks import Check
from lazymc.draws.diagnostics import Summary, summarise
from lazymc.draws.draws import Draws
from lazymc.draws.verdict import Verdict, judge
from lazymc.errors import ModelError, quote, user_frame_depth
from lazymc.inference.arguments import options
from lazymc.inference.driver.origin import Outcome
from lazymc.inference.posterior import Posterior, ValueOf
from lazymc.inference.predictive.new_data import naming_differences, on_new_data
from lazymc.inference.predictive.observed import observed_columns
from lazymc.inference.predictive.replaying import Predictor, Replayed, fitted_model, replay
from lazymc.inference.results.replay import CHANGED
from lazymc.inference.results.values import Results, columns, is_rounded, large_integers
from lazymc.language.results import OPAQUE, flatten, parts, rebuild
from lazymc.language.walls import quiet_floats

MOST_LISTED = 1000  # elements of one name, in the table
MOST_NAMED = 8
CHECK_DRAWS, CHECK_CELLS = 400, 1 << 23
HELD = "this choice keeps its fitted value, though with the new data it has another distribution"
IF_OF_A_ROW = (
    "Fix: if it belongs to a row of the data, put the new rows after the fitted ones, or key it "
    "by the row's own name with `mem`. If only its prior depends on the data, nothing is wrong."
)
OF_THE_FIT = "The verdict is that of the fit."


class Predicted(Outcome):
    """Simulated observations, and what the model returned. Their table is made when it is read."""

    def __init__(self, fit: Posterior, model: Predictor, replayed: Replayed, new: bool) -> None:
        self.fit, self.model, self.replayed, self.new = fit, model, replayed, new
        self.arrays = replayed.arrays()  # each has an axis along which observations are joined
        engine, results = replayed.engine, Results(None, 0)
        shapes, firsts = np.unique(replayed.values.column("shapes"), return_index=True)
        for shape, draw in zip(shapes.tolist(), firsts.tolist()):
            known = fit.origin.results.templates
            results.templates[shape] = known[shape] if shape in known else self.play(draw)
        self.origin = replace(
            fit.origin,
            native=engine.native,
            reason=engine.reason or fit.origin.reason,
            seconds=dict(engine.clock.seconds),
            results=results,
            rows=replayed.chains,
            errors={},
            chains=None,
            revive=None,
            file=None,
        )
        self.singles = {name for name, x in replayed.columns.items() if not (x.joined or x.many)}
        if new and self.singles:  # a loop over the data may have gone round just once
            fitted = replace(model, function=model.fitted.function, args=model.fitted.args)
            before = observed_columns(fitted, replayed.choices(0), 0)
            self.singles -= {name for name, column in before.items() if column.joined}

    def play(self, draw: int, lines: Any = None) -> Any:
        """What the model returns in one draw, by CPython."""
        replayed = self.replayed
        with quiet_floats():
            value, _ = self.model.play(replayed.choices(draw), replayed.keys[draw], lines)
        if flatten(value, []) != replayed.values.shapes[draw]:
            raise ModelError(CHANGED)
        return value

    @cached_property
    def observations(self) -> dict[str, NDArray[Any]]:
        return {name: x[:, :, 0] if name in self.singles else x for name, x in self.arrays.items()}

    def apart(self, name: str) -> str:
        """The name of a returned quantity. It gains a prime if an observation has it."""
        stem, bracket, index = name.partition("[")
        return f"{stem}'{bracket}{index}" if stem in self.arrays else name

    @cached_property
    def returned(self) -> dict[str, NDArray[Any]]:
        rows, shape = self.replayed.values, self.replayed.shape
        found = columns(
            rows,
            self.origin.results.templates,
            len(rows.shapes),
            lambda draw: large_integers(on_deep_stack(lambda: self.play(draw))),
        )
        return {self.apart(name): column.reshape(shape) for name, column in found.items()}

    def table(self, most: float) -> Draws:
        """The table, with at most so many elements of each observation."""
        quantities, fit, picked = dict(self.returned), self.fit.draws, self.replayed.picked
        for name, array in self.observations.items():
            for count, index in enumerate(np.ndindex(array.shape[2:])):
                if count == most:
                    break
                quantities[f"{name}{list(index) or ''}"] = array[(..., *index)]
        logw = fit.logw[:, picked]
        moved = np.ones(logw.shape, bool)
        sizes, log_joint = fit.size[:, picked], fit.log_joint[:, picked]
        return Draws(quantities, logw, log_joint, sizes, moved, weights_ess=fit.weights_ess)

    @cached_property
    def draws(self) -> Draws:  # type: ignore[override]
        return self.table(math.inf)

    @cached_property
    def verdict(self) -> Verdict:  # type: ignore[override]
        """Simulation adds only independent noise, so a prediction is as sound as its fit."""
        fit = self.fit.verdict
        own = judge(self.table(MOST_LISTED), fit.target)
        return replace(fit, summaries=own.summaries, constants=own.constants, remarks=own.remarks)

    def observed(self) -> dict[str, NDArray[Any]]:
        """The values that `observe` was given, less any that depend on the draw, by name."""
        replayed = self.replayed
        first, last = (
            observed_columns(self.model, replayed.choices(draw), replayed.keys[draw])
            for draw in (0, len(replayed.keys) - 1)
        )
        return {
            name: column.values()[0]
            for name, column in first.items()
            if name in last and np.array_equal(column.numbers, last[name].numbers, equal_nan=True)
        }


class Prediction(Posterior):
    """A posterior whose quantities include simulated observations.

    Each of its `values` is a dict, with those and with what the model returned.
    """

    outcome: Predicted

    def __getitem__(self, name: Any) -> NDArray[Any]:
        whole = self.outcome.observations.get(name)
        return super().__getitem__(name) if whole is None else whole

    def elements(self, name: Any) -> NDArray[Any]:
        if name is None and len(self.outcome.arrays) == 1 and not self.outcome.returned:
            (name,) = self.outcome.arrays
        return super().elements(name)

    def statistic(self, name: Any, pick: Callable[[Summary], float]) -> Any:
        names, draws = self.elements(name), self.draws
        found = [
            pick(summarise(x, draws.quantities[x], draws.weights_ess)) if x else math.nan
            for x in names.flat
        ]
        return np.reshape(found, names.shape) if names.ndim else float(found[0])

    def mean(self, name: Any = None) -> Any:
        whole = self.outcome.observations.get(name)
        if whole is None or whole.dtype == object or np.isnan(means := whole.mean((0, 1))).any():
            return super().mean(name)
        return means if means.ndim else float(means)

    @property
    def converged(self) -> bool:
        return self.outcome.fit.converged

    @cached_property
    def value_of(self) -> ValueOf:
        outcome, rows = self.outcome, self.outcome.replayed.values
        starts, made = rows.starts("number_counts"), dict[int, Any]()

        def returned(draw: int) -> Any:
            shape, numbers = rows.shapes[draw], rows.numbers[starts[draw] : starts[draw + 1]]
            if shape & OPAQUE or is_rounded(numbers):
                return on_deep_stack(lambda: outcome.play(draw))
            return rebuild(self.origin.results.templates[shape], iter(numbers))

        def value_of(chain: int, draw: int) -> Any:
            if (number := chain * len(outcome.replayed.picked) + draw) not in made:
                made[number] = returned(number)  # a returned process must stay one live object
            if not outcome.arrays:
                return made[number]
            named = {
                outcome.apart(k) if isinstance(k, str) else k: x for k, x in by_key(made[number])
            }
            return named | {name: x[chain, draw] for name, x in outcome.observations.items()}

        return value_of

    def notes(self) -> list[str]:
        outcome = self.outcome
        notes, count = [OF_THE_FIT, *self.origin.notes], len(outcome.replayed.picked)
        if count < (length := outcome.fit.draws.logw.shape[1]):
            notes.append(f"{count:,} of each chain's {length:,} draws were replayed.")
        if outcome.replayed.fresh and outcome.new:
            names = ", ".join([f"`{x}`" for x in outcome.replayed.fresh if x][:MOST_NAMED])
            notes.append(f"New choices came from their priors{names and ': '}{names}.")
        if any(x[0, 0].size > MOST_LISTED for x in outcome.arrays.values()):
            notes.append(
                f"The table has only the first {MOST_LISTED:,} elements of an observation."
            )
        return notes

    def fitted(self) -> Posterior:
        return self.outcome.fit

    def predictive_checks(self) -> list[Check]:
        outcome = self.outcome
        observed = on_deep_stack(outcome.observed) if outcome.arrays else {}
        step = math.ceil(math.prod(outcome.replayed.shape) / (2 * CHECK_DRAWS))
        arrays = {name: x[:, ::step] for name, x in outcome.arrays.items() if x.size}
        return [Check.of(name, x, observed.get(name)) for name, x in arrays.items()]


def by_key(value: Any) -> list[tuple[Any, Any]]:
    """A returned value as the items of a dict whose quantities have the same names."""
    items = parts(value)
    if isinstance(value, dict) or (items and isinstance(items[0][0], str)):
        return items
    return [] if value is None else [("value", value)]


def small_prediction(fit: Posterior) -> Prediction:
    """One on the fitted data that is just large enough for a check, and is always the same."""
    draws = math.ceil(CHECK_DRAWS / len(fit.origin.rows))
    return predict(fit, (), {}, fit.origin.results.key, draws, CHECK_CELLS)


def predict(
    fit: Posterior,
    args: tuple[Any, ...],
    named: dict[str, Any],
    seed: int | None,
    draws: int | None = None,
    cells: int | None = None,
) -> Prediction:
    """See `Posterior.predict`, and `replay` for the limits."""
    (key,), count = options.keys_from(seed, 1), options.optional_count("draws", draws)
    lines: list[tuple[str, int]] = []

    def work() -> Predicted:
        fitted = fitted_model(fit.origin)
        new = on_new_data(Posterior.predict, fitted, args, named)
        model = Predictor(*fields_of(new), fitted=fitted, weighed=fit.origin.results.weighing)
        with naming_differences(fitted, new):
            replayed = replay(fit.origin, model, key, count, cells)
            outcome = Predicted(fit, model, replayed, new is not fitted)
            if outcome.new and replayed.remarkable >= 0:
                outcome.play(replayed.remarkable, lines)
        return outcome

    # Like a mapped posterior, it has values that are not just the model's own.
    prediction = Prediction(on_deep_stack(work), (lambda value: value,))
    if lines:
        message = "\n".join([*(quote(*line, HELD) for line in sorted(set(lines))), IF_OF_A_ROW])
        warnings.warn(message, UserWarning, stacklevel=user_frame_depth())
    return prediction
