"""`compare`: how many effective draws kernels give, measured across independent runs."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from lazymc.compiler.stack import on_deep_stack
from lazymc.deferred import dataclass
from lazymc.draws.diagnostics import summarise
from lazymc.draws.draws import Draws
from lazymc.draws.levels import Floats
from lazymc.draws.scores import Estimate, Score, score, score_table
from lazymc.inference.arguments import options
from lazymc.inference.arguments.keywords import by_position
from lazymc.inference.execution.engine import Engine
from lazymc.inference.infer import infer
from lazymc.inference.repeats import is_memoryless, kernel_runs, rejection_runs, tuned
from lazymc.inference.results.rows import Rows
from lazymc.inference.results.values import Results, room_for
from lazymc.inference.validation.replay_check import check_rows
from lazymc.kernels.base import Kernel
from lazymc.language.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Method = Kernel | Literal["default", "rejection"]
VARIANCE_ESS = 4000  # the variance of a normal quantity is then known to about 2%


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`. It prints as a table, and `+` joins those of several models."""

    scores: tuple[Score, ...]

    def __getitem__(self, key: str | tuple[str, int]) -> Score:
        """The score of a kernel, by its label: at a given length, or else at the longest."""
        found: dict[Any, Score] = {s.kernel: s for s in self.scores}
        found |= {(s.kernel, s.length): s for s in self.scores}
        if key not in found:
            raise KeyError(f"there is no score for {key!r}; there are {list(found)[:20]}")
        return found[key]

    def __iter__(self) -> Iterator[Score]:
        return iter(self.scores)

    def __add__(self, other: "Comparison") -> "Comparison":
        if shared := {s.kernel for s in self} & {s.kernel for s in other}:
            raise ValueError(
                f"both comparisons have the label {min(shared)!r}: give `compare` a dict of kernels"
            )
        return Comparison(self.scores + other.scores)

    def at(self, *lengths: int) -> "Comparison":
        """Only the scores at these chain lengths."""
        kernels = dict.fromkeys(s.kernel for s in self)
        return Comparison(tuple(self[kernel, length] for kernel in kernels for length in lengths))

    def __repr__(self) -> str:
        return score_table(self.scores).text()

    def _repr_html_(self) -> str:
        return score_table(self.scores).html()

    def plot(self, measure: str = "ess", *, log: bool = False, ax: "Axes | None" = None) -> "Axes":
        """Draw "ess", "ess_per_second", "precision", "bias" or "mean" against chain length."""
        from lazymc.plots import plot_scores

        return plot_scores(self.scores, measure, log=log, ax=ax)


def compare(
    model: Callable[..., Any],
    kernels: Method | Sequence[Method] | Mapping[str, Method],
    *args: Any,
    quantity: str | None = None,
    lengths: int | Sequence[int] = (10, 100, 1000),
    runs: int = 1000,
    truth: float | None = None,
    variance: float | None = None,
    init: options.Init | None = None,
    log_bound: float = 0.0,
    seed: int | None = None,
    native: bool | None = None,
    reject_on: Any = (),
    **data: Any,
) -> Comparison:
    """Score kernels by how well one chain's mean estimates a quantity of `model(*args)`.

    Each kernel makes `runs` independent chains, with no warm-up, and is scored at each of the
    `lengths`. `kernels` is a list, or a dict by label; "default" and "rejection" (with `log_bound`)
    may be among them. `quantity` is the first that the model returns, unless named. Its posterior
    mean `truth` gives the bias. Its posterior `variance` turns precision into effective draws, and
    is found by `infer` if it is not given.
    """
    model, args = by_position(compare, model, args, data)
    bound, methods = options.model_from(model, args, reject_on), methods_from(kernels)
    sizes = sorted({options.count("lengths", n) for n in np.ravel(lengths).tolist() or [lengths]})
    count = options.count("runs", runs, 2, room_for(len(sizes)))
    (start,) = options.inits_from(init, 1)
    centre = math.nan if truth is None else options.finite("truth", truth)
    known = None if variance is None else Estimate(options.positive("variance", variance), 0.0)
    ceiling = options.finite("log_bound", log_bound)
    own_key, *keys = options.keys_from(seed, 1 + len(methods))
    results = Results(bound, own_key)

    def groups(engine: Engine, method: Method, key: int) -> Iterator[Rows]:
        if method == "rejection":
            return rejection_runs(engine, ceiling, count, sizes[-1], key)
        kernel = options.kernel_from(method if isinstance(method, Kernel) else None)
        if not is_memoryless(kernel):
            kernel = tuned(engine, args, kernel, own_key, start)
        return kernel_runs(engine, kernel, count, sizes[-1], start, key)

    def run(engine: Engine) -> Comparison:
        name, spread, scores = quantity, known, []
        for (label, method), key in zip(methods.items(), keys):
            means, source = list[Floats](), groups(engine, method, key)
            before = engine.clock.seconds["sampling"]
            while rows := timed_next(engine, source):
                if not means:
                    check_rows(engine, args, rows)
                name, values = numbers_of(results.draws([rows]), name)
                means.append(running_means(values.reshape(-1, sizes[-1]), sizes))
            assert name is not None
            per_draw = (engine.clock.seconds["sampling"] - before) / count / sizes[-1]
            spread = spread or posterior_variance(bound, name, own_key, start, native)
            scores += [
                score(label, name, size, column, per_draw * size, spread, centre)
                for size, column in zip(sizes, np.concatenate(means).T)
            ]
        return Comparison(tuple(scores))

    speed = options.switch("native", native)
    return on_deep_stack(lambda: Engine(bound, speed).until_agreed(run))


def methods_from(kernels: Any) -> dict[str, Method]:
    """The samplers to compare, by label."""
    if isinstance(kernels, Mapping):
        labelled = [(str(label), method) for label, method in kernels.items()]
    else:
        listed = kernels if isinstance(kernels, (list, tuple)) else [kernels]
        labelled = [(str(method), method) for method in listed]
    for method in [method for _, method in labelled] or [kernels]:
        named = isinstance(method, str) and method in ("default", "rejection")
        if not (named or isinstance(method, Kernel)):
            raise options.refuse("kernels", method, 'kernels, "default" or "rejection"')
    if len(dict(labelled)) < len(labelled):
        raise options.refuse("kernels", kernels, "all different, or a dict by label")
    return dict(labelled)


def timed_next(engine: Engine, source: Iterator[Rows]) -> Rows | None:
    with engine.clock.phase("sampling"):
        return next(source, None)


def numbers_of(draws: Draws, name: str | None) -> tuple[str, Floats]:
    """The name and the draws of the quantity to be scored."""
    names = list(draws.quantities)
    name = names[0] if name is None and names else name
    if name is None or name not in draws.quantities:
        raise options.refuse("quantity", name, f"one of those that the model returns, {names[:20]}")
    values = draws.quantities[name]
    if values.dtype == object or not np.isfinite(values).all():
        raise options.refuse("quantity", name, "one that is a finite number in every run")
    return name, values.astype(float)


def running_means(values: Floats, lengths: list[int]) -> Floats:
    """The mean of each row's first items, with a column for each length."""
    sums = np.add.reduceat(values, [0, *lengths[:-1]], axis=1)
    means: Floats = np.cumsum(sums, axis=1) / np.array(lengths)
    return means


def posterior_variance(
    model: Model, name: str, seed: int, init: options.Init | None, native: bool | None
) -> Estimate:
    """From the default kernel: the compared runs may be too short to have reached the posterior."""
    settings: dict[str, Any] = {"seed": seed, "init": init, "native": native}
    post = infer(
        model.function, *model.args, ess=VARIANCE_ESS, reject_on=model.reject_on, **settings
    )
    _, values = numbers_of(post.draws, name)
    squares = summarise(name, (values - values.mean()) ** 2)
    return Estimate(squares.mean, squares.mcse)
