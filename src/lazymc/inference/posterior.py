"""The result of inference."""

import difflib
import html
import itertools
import os
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.collector import hoarding
from lazymc.compiler.stack import on_deep_stack
from lazymc.deadline import time_limit
from lazymc.deferred import dataclass
from lazymc.draws import exports, storage, table
from lazymc.draws.diagnostics import Summary
from lazymc.draws.draws import Draws
from lazymc.draws.verdict import Verdict
from lazymc.enumeration import Enumerated
from lazymc.errors import ConvergenceWarning, user_frame_depth
from lazymc.inference.arguments.keywords import by_position
from lazymc.inference.arguments.options import file_path
from lazymc.inference.driver.origin import Origin, Outcome
from lazymc.inference.driver.running import go_on
from lazymc.inference.results.values import columns, described, large_integers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lazymc.draws.checks import Check
    from lazymc.inference.evidence import Evidence
    from lazymc.inference.predictive.loo import Loo

NO_EVIDENCE = "this posterior has no `evidence`: use `smc`, or `evidence(model, *args)`"
NO_RATIO = (
    "only the result of `update` has a `log_evidence_ratio`. After a large change of the data it "
    "is found when first read, so read it before saving."
)
ValueOf = Callable[[int, int], Any]  # the value of a draw, given its chain and its number
CALLS_PYTHON = (
    "Runs call into CPython, which is slow and has no gradient. `explain` lists the calls."
)


@dataclass(frozen=True, repr=False, eq=False)
class Posterior:
    """Draws of what a model returned, with a verdict on them.

    `post["x"]` is an array, chains by draws. A model that returns one number has the one quantity
    "value", and the elements of an array are quantities like "theta[0]".
    """

    outcome: Outcome
    transforms: tuple[Callable[[Any], Any], ...] = field(default=())  # from `map`

    @property
    def draws(self) -> Draws:
        return self.outcome.draws

    @property
    def verdict(self) -> Verdict:
        return self.outcome.verdict

    @property
    def origin(self) -> Origin:
        return self.outcome.origin

    def warn_unless_converged(self) -> Self:
        if message := self.outcome.warning():
            warnings.warn(message, ConvergenceWarning, stacklevel=user_frame_depth())
        return self

    # --- Quantities ----------------------------------------------------------------------------

    def keys(self) -> list[str]:
        """The names of the quantities."""
        return list(self.draws.quantities)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, name: Any) -> NDArray[Any]:
        """The draws of a quantity; or of a whole array, with its axes after the first two."""
        quantities = self.draws.quantities
        names = self.elements(name)
        if not names.ndim:
            return quantities[names.item()]
        missing = np.full(self.draws.logw.shape, np.nan)
        stacked = np.stack([quantities.get(one, missing) for one in names.flat], axis=-1)
        return stacked.reshape(*missing.shape, *names.shape)

    def elements(self, name: Any) -> NDArray[Any]:
        """The name of a quantity, or the names of the elements of an array, in its shape."""
        if name is None and len(self.draws.quantities) == 1:
            name = self.keys()[0]
        name = "value" if name is None else str(name)
        if name in self.draws.quantities:
            return np.array(name, object)
        names = self.keys()
        pattern = re.compile(re.escape(name) + r"(\[\d+(, \d+)*\])+")
        found = {
            one: re.findall(r"\d+", one[len(name) :]) for one in names if pattern.fullmatch(one)
        }
        if len(set(map(len, found.values()))) != 1:
            hints = difflib.get_close_matches(name, names) or names[:10]
            raise KeyError(
                f"no quantity is named {name!r}; there are {', '.join(map(repr, hints))}"
            )
        indices = np.array(list(found.values()), int)
        indices -= indices.min(axis=0)
        grid = np.full(indices.max(axis=0) + 1, "", object)
        grid[tuple(indices.T)] = list(found)
        return grid

    def statistic(self, name: Any, pick: Callable[[Summary], float]) -> Any:
        names, summaries = self.elements(name), self.verdict.summaries
        found = [pick(summaries[one]) if one in summaries else np.nan for one in names.flat]
        return np.reshape(found, names.shape) if names.ndim else float(found[0])

    def mean(self, name: Any = None) -> Any:
        """The posterior mean of a quantity, over the draws that have it."""
        return self.statistic(name, lambda summary: summary.mean)

    def ess(self, name: Any = None) -> Any:
        """The bulk effective sample size of a quantity."""
        return self.statistic(name, lambda summary: summary.ess)

    def rhat(self, name: Any = None) -> Any:
        """The rank-normalised split R-hat of a quantity."""
        return self.statistic(name, lambda summary: summary.rhat)

    def mcse(self, name: Any = None) -> Any:
        """The Monte Carlo standard error of a quantity's mean."""
        return self.statistic(name, lambda summary: summary.mcse)

    @property
    def converged(self) -> bool:
        return self.verdict.converged

    @property
    def native(self) -> bool:
        """Whether the draws were made by machine code."""
        return self.origin.native

    @property
    def seconds(self) -> dict[str, float]:
        """CPU seconds of all workers, by "compile", "warmup", "sampling" and "diagnostics"."""
        return dict(self.origin.seconds)

    @property
    def rejected(self) -> dict[str, int]:
        """How many runs had weight zero: by exception in `reject_on`, and by kind of wall."""
        return dict(self.origin.errors)

    # --- Values --------------------------------------------------------------------------------

    @cached_property
    def value_of(self) -> ValueOf:
        readers = [self.origin.results.reader(rows, i) for i, rows in enumerate(self.origin.rows)]
        made: dict[tuple[int, int], Any] = {}  # a returned process must stay one live object

        def value_of(chain: int, draw: int) -> Any:
            if (chain, draw) not in made:
                made[chain, draw] = readers[chain](draw)
            return made[chain, draw]

        return value_of

    @cached_property
    def values(self) -> NDArray[Any]:
        """What the model returned, chains by draws. Functions and streams can still be used."""
        if self.origin.results.are_single and not self.transforms:
            return self["value"]

        shape = self.draws.logw.shape
        return np.fromiter(self.applied(lambda value: value), object).reshape(shape)

    def applied(self, function: Callable[[Any], Any]) -> list[Any]:
        """`function(value)` for each draw, chain after chain."""
        places = itertools.product(*map(range, self.draws.logw.shape))
        with hoarding():
            return on_deep_stack(lambda: [function(self.value_of(*at)) for at in places])

    @property
    def best(self) -> Any:
        """The returned value of the draw with the highest joint density."""
        chain, draw = np.unravel_index(np.argmax(self.draws.log_joint), self.draws.logw.shape)
        return self.value_of(int(chain), int(draw))

    def map(self, function: Callable[[Any], Any]) -> "Posterior":
        """The posterior of `function(value)`, judged afresh."""
        return self.mapped(function).warn_unless_converged()

    def mapped(self, function: Callable[[Any], Any]) -> "Posterior":
        shape = self.draws.logw.shape
        values = self.applied(function)
        found = columns(*described(values), len(values), lambda i: large_integers(values[i]))
        quantities = {name: column.reshape(shape) for name, column in found.items()}
        # What is derived from a stuck quantity may be stuck too.
        suspects = frozenset(quantities if self.draws.suspects else ())
        draws = replace(self.draws, quantities=quantities, suspects=suspects, arbitrary="")
        verdict = self.origin.judge(draws, self.verdict.target)
        result = Posterior(Outcome(draws, verdict, self.origin), (*self.transforms, function))
        vars(result)["value_of"] = lambda chain, draw: values[chain * shape[1] + draw]
        if list(quantities) == ["value"] and all(map(np.isscalar, values)):
            vars(result)["values"] = quantities["value"]
        return result

    def extend(
        self,
        draws: int | None = None,
        *,
        ess: float | None = None,
        max_seconds: float | None = None,
    ) -> "Posterior":
        """A posterior with `draws` more for each chain; or with as many as `ess` takes."""
        revive = self.origin.revive
        chains = self.origin.chains or (revive and on_deep_stack(revive))
        if chains is None:
            raise ValueError(
                "only the result of `infer` can be extended; once saved, it takes "
                "`load(path, model, *args)`"
            )

        (earlier, old), done = chains, len(self.origin.rows[0].states)
        goal = old.of(old.ess if ess is None else ess, draws, old.thin, max_seconds)
        with time_limit(goal.seconds):
            outcome = on_deep_stack(
                lambda: go_on(earlier, done, self.seconds, goal, Posterior)
            ).outcome
        if self.origin.estimates or self.origin.later:
            known = {name: getattr(self.origin, name) for name in ("estimates", "later")}
            outcome.origin = replace(outcome.origin, **known)
        longer = Posterior(outcome)
        for function in self.transforms:
            longer = longer.mapped(function)
        return longer.warn_unless_converged()

    def distribution(self) -> Enumerated:
        """The returned values as a distribution, which another model can sample or observe."""
        values = self.values.ravel().tolist()
        return Enumerated.from_weights(values, [1.0] * len(values))

    # --- Updating ------------------------------------------------------------------------------

    def update(
        self,
        *args: Any,
        seed: int | None = None,
        ess: float | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
        max_seconds: float | None = None,
        progress: bool | None = None,
        **kwargs: Any,
    ) -> "Posterior":
        """The posterior of the same model on other arguments, starting from these draws.

        The arguments are all the data, not just the new. Those left out are as in the fit. The
        options and the verdict are those of `infer`, and the result has a `log_evidence_ratio`.
        """
        from lazymc.inference.updating import update

        fit = self.fitted()
        updated = update(
            fit.outcome, args, kwargs, seed, ess, workers, executor, max_seconds, progress
        )
        for function in fit.transforms:
            updated = updated.mapped(function)
        return updated.warn_unless_converged()

    @property
    def evidence(self) -> "Evidence":
        """The marginal likelihood, of a posterior from `smc` or `update`."""
        from lazymc.inference.evidence import Evidence

        return Evidence(**self.origin.estimate("evidence", NO_EVIDENCE))

    @property
    def log_evidence_ratio(self) -> float:
        """After `update`, the new log evidence less the old: the log predictive of the new data."""
        return float(self.origin.estimate("ratio", NO_RATIO)[0])

    @property
    def log_evidence_ratio_error(self) -> float:
        """Four standard errors of that."""
        return float(self.origin.estimate("ratio", NO_RATIO)[1])

    # --- Predicting and checking ---------------------------------------------------------------

    def fitted(self) -> "Posterior":
        """The posterior whose draws a prediction replays. Any other is its own."""
        return self

    def predict(
        self, *args: Any, seed: int | None = None, draws: int | None = None, **kwargs: Any
    ) -> "Posterior":
        """Replay each draw on new arguments, or the fitted ones, simulating every `observe`.

        The quantities are what the model returns, and each observation by its name. The value given
        to `observe` supplies only its shape, and may be None or NaN. A choice that a draw lacks
        comes from its prior, given the rest. `draws` limits those of each chain that are replayed.
        """
        from lazymc.inference.prediction import predict

        return predict(self.fitted(), args, kwargs, seed, draws)

    def predictive_checks(self) -> list["Check"]:
        """For each name that is observed, some simulated data sets and the observed one."""
        from lazymc.inference.prediction import small_prediction

        return small_prediction(self).predictive_checks()

    def loo(self) -> "Loo":
        """How well the model predicts each observation from the others, by Pareto smoothing."""
        from lazymc.inference.predictive.loo import leave_one_out
        from lazymc.inference.predictive.observed import log_likelihood

        fit = self.fitted()
        if not fit.origin.results.weighing:
            raise ValueError("LOO needs draws from the posterior, and these are from the prior")
        found = log_likelihood(fit.origin)
        notes = [] if fit.converged else [fit.verdict.headline]
        if len(found.picked) < (length := fit.draws.logw.shape[1]):
            notes.append(f"{len(found.picked):,} of each chain's {length:,} draws were used.")
        found.warn()
        result = leave_one_out(found, notes)
        if message := result.warning():
            warnings.warn(message, ConvergenceWarning, stacklevel=user_frame_depth())
        return result

    # --- Showing and exporting -----------------------------------------------------------------

    def summary(self, most_rows: int = 1000) -> str:
        """The table of quantities, and then the verdict in words."""
        if isinstance(most_rows, bool) or not isinstance(most_rows, (int, np.integer)):
            raise TypeError(
                f"`summary` takes the number of rows to show, not {most_rows!r}. For one quantity, "
                "use `post.mean(name)`, `post.mcse(name)` or `post[name]`."
            )
        return "\n\n".join([table.as_text(self.verdict, most_rows).rstrip(), *self.notes()])

    def notes(self) -> list[str]:
        """What to know about the run, beside the verdict."""
        notes = self.origin.notes + ([] if self.transforms else self.origin.results.notes)
        chains = self.origin.chains
        if self.native and chains and chains[0].engine.calls_python:
            first = chains[0].engine.describe_calls()[:1]
            notes.append("\n".join([CALLS_PYTHON, *first]))
        return notes

    def __repr__(self) -> str:
        return self.summary(30)

    def _repr_html_(self) -> str:
        notes = (f"<p>{html.escape(note)}</p>" for note in self.notes())
        return table.as_html(self.verdict) + "".join(notes)

    def plot(self, names: Sequence[str] | None = None) -> "Figure":
        """The overview: a histogram, a trace and the autocorrelation of each quantity."""
        from lazymc.plots import overview

        return overview(self.draws, [names] if isinstance(names, str) else names)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page: the verdict, the table, a predictive check, the plots
        and the moves.
        """
        from lazymc.plots import write_report

        checks: list[Check] | str
        try:
            checks = self.predictive_checks()
        except Exception as error:  # the rest of the page is worth having
            checks = str(error) or type(error).__name__
        write_report(path, self.draws, self.verdict, self.origin.title, checks)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the posterior to exactly this path, whole or not at all. `load` reads it."""
        on_deep_stack(lambda: storage.write(file_path("path", path), *self.contents()))

    def contents(self) -> tuple[dict[str, Any], storage.Arrays]:
        """The manifest and the arrays of its file."""
        from lazymc.inference.persistence import manifests

        arrays, mapped = storage.Arrays(), self.values.tolist() if self.transforms else None
        return manifests.pack(self.draws, self.verdict.target, self.origin, arrays, mapped), arrays

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets what `load(path)` would give, since machine code cannot travel."""
        return unpickled, on_deep_stack(self.contents)

    def __deepcopy__(self, memo: Any = None) -> Self:
        return self

    __copy__ = __deepcopy__

    def to_pandas(self) -> Any:
        """A data frame with a column for each quantity, indexed by chain and draw."""
        return exports.to_pandas(self.draws, str(self.verdict))

    def to_arviz(
        self,
        log_likelihood: bool = False,
        predictive: bool = False,
        coords: Mapping[str, Any] | None = None,
        dims: Mapping[str, Sequence[str]] | None = None,
    ) -> Any:
        """The draws for ArviZ; on request with the log density of each observation, for LOO, and
        with the simulated and observed data.

        `dims` names the axes of arrays, and `coords` labels the positions along each.
        """
        from lazymc.inference.arviz_groups import to_arviz

        return to_arviz(self, log_likelihood, predictive, coords, dims)


def load(
    path: storage.PathLike, model: Callable[..., Any] | None = None, *args: Any, **data: Any
) -> Posterior:
    """Read a saved posterior.

    Given the same model and data again, returned functions, `predict`, `loo` and `extend` work too.
    """
    from lazymc.inference.persistence import manifests
    from lazymc.inference.persistence.files import restore

    if model is not None:
        model, args = by_position(load, model, args, data)
    name = file_path("path", path)
    manifest, arrays = manifests.read(name)
    if "draws" not in manifest and "settings" in manifest:
        raise ValueError(f"{name} is a checkpoint with no draws yet: call `infer` again")
    return Posterior(on_deep_stack(lambda: restore(manifest, arrays, name, model, args)))


def unpickled(manifest: dict[str, Any], arrays: storage.Arrays) -> Posterior:
    from lazymc.inference.persistence.files import restore

    return Posterior(restore(manifest, arrays, "", None, ()))
