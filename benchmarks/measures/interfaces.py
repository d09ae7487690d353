"""The cost of everything that users call at two sizes."""

import io
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import lazymc as lm
from measures.common import Settings, Table, Unmeasured, against, figure
from measures.everyday import alarms, counts, decay, decay_by_rows, forecast, records, tariff

MOST_GROWTH = 1.5
ENOUGH_SECONDS = 0.3  # quicker calls are repeated, and the least time counts
FEW = counts(5)
SENSORS = {n * 2**n: n for n in (6, 16)}  # by the number of choices in all runs
WALK = lm.RandomWalk(0.3)


@dataclass(frozen=True)
class Case:
    """`call(given(size))` is timed. The size is a number of `unit`."""

    name: str
    unit: str
    sizes: tuple[int, ...]
    call: Callable[[Any], object]
    given: Callable[[int], Any] = int

    def seconds(self, size: int) -> float:
        times: list[float] = []
        while sum(times) < ENOUGH_SECONDS and len(times) < 5:
            try:
                given, start = self.given(size), time.process_time()
                self.call(given)
            except ModuleNotFoundError as error:
                raise Unmeasured(str(error)) from None
            times.append(time.process_time() - start)
        return min(times)


@cache
def posterior(model: Callable[..., Any], args: tuple[Any, ...], draws: int) -> lm.Posterior:
    return lm.infer(model, *args, draws=draws // 4, thin=3, seed=1, workers=1)


def long(draws: int) -> lm.Posterior:
    """A posterior that has not yet made its values."""
    return replace(posterior(decay, (tuple(FEW),), draws))


def wide(quantities: int) -> lm.Posterior:
    return replace(posterior(forecast, (quantities,), 1000))


def functions(draws: int) -> lm.Posterior:
    return replace(posterior(tariff, (), draws))


@cache
def fitted(rows: int) -> lm.Posterior:
    return lm.infer(decay, counts(rows), seed=1, workers=1)


def update(post: lm.Posterior) -> None:
    """With one count changed."""
    (ys,) = post.origin.results.model.args
    post.update(np.append(ys[:-1], ys[-1] + 1), seed=1, workers=1)


def take_steps(steps: int) -> None:
    for step in islice(lm.chain(decay, FEW, kernel=WALK, seed=1), steps):
        _ = step.value


def walk(model: Callable[..., Any], data: Any, draws: int = 100, native: bool = True) -> None:
    lm.infer(model, data, kernel=WALK, draws=draws, warmup=0, chains=1, native=native, seed=1)


def compare(runs: int) -> None:
    lm.compare(decay, [WALK, lm.SingleSite()], FEW, runs=runs, lengths=100, variance=1, seed=1)


def draw(post: lm.Posterior) -> None:
    import matplotlib.pyplot as plt

    post.plot().savefig(io.BytesIO())
    plt.close()


def cases(folder: Path) -> list[Case]:
    file, page = folder / "posterior", folder / "report.html"

    def saved(make: Callable[[int], lm.Posterior], size: int) -> Path:
        make(size).save(file)
        return file

    draws, runs, rows = (4000, 400_000), (4000, 100_000), (5, 2000)
    found = [
        Case("`chain`, with each `.value`", "steps", (1000, 100_000), take_steps),
        Case("`exact`", "choices", tuple(SENSORS), lambda n: lm.exact(alarms, SENSORS[n])),
        Case("`prior`", "draws", draws, lambda n: lm.prior(decay, FEW, draws=n, seed=1)),
        Case("`rejection`", "draws", draws, lambda n: lm.rejection(alarms, 4, draws=n, seed=1)),
        Case("`importance`", "draws", draws, lambda n: lm.importance(decay, FEW, draws=n, seed=1)),
        Case("`infer`", "rows", rows, partial(lm.infer, decay, seed=1, workers=1), counts),
        Case("`evidence`", "rows", rows, partial(lm.evidence, decay, seed=1, workers=1), counts),
        Case("`smc`", "rows", rows, partial(lm.smc, decay, seed=1, workers=1), counts),
        Case("`optimize`", "rows", rows, partial(lm.optimize, decay, seed=1), counts),
        Case("`approximate`", "rows", rows, partial(lm.approximate, decay, seed=1), counts),
        Case("`.update`", "rows", rows, update, fitted),
        Case("`.predict`", "rows", rows, lambda post: post.predict(seed=1), fitted),
        Case("`.loo`", "rows", rows, lm.Posterior.loo, fitted),
        Case("`.predict`", "draws", runs, lambda post: post.predict(seed=1), long),
        Case("`.loo`", "draws", runs, lm.Posterior.loo, long),
        Case("`.extend`", "draws", runs, lambda n: long(4000).extend(n // 4)),
        Case("`compare`", "runs", (100, 10_000), compare),
        Case("`explain`", "rows", (5, 50_000), partial(lm.explain, decay), counts),
        Case(
            "100 steps over records", "rows", (200, 20_000), partial(walk, decay_by_rows), records
        ),
        Case("CPython", "steps", (200, 20_000), partial(walk, decay, FEW, native=False)),
        Case(
            "Calling returned functions",
            "draws",
            (400, 20_000),
            lambda p: p.map(lambda f: f(3.5)),
            functions,
        ),
    ]
    on_posteriors: dict[str, Callable[[lm.Posterior], object]] = {
        "Diagnostics": lambda post: post.origin.judge(post.draws, 1000),
        "`.summary()`": lm.Posterior.summary,
        "`.values`": lambda post: post.values,
        "`.map`": lambda post: post.map(len),
        "`.plot`, drawn": draw,
        "`.report`": lambda post: post.report(page),
        "`.to_pandas`": lm.Posterior.to_pandas,
        "`.to_arviz`": lm.Posterior.to_arviz,
        "`.save`": lambda post: post.save(file),
    }
    shapes = ("draws", runs, long), ("quantities", (5, 5000), wide)
    found += [
        Case(name, unit, sizes, call, make)
        for name, call in on_posteriors.items()
        for unit, sizes, make in shapes
    ]
    return found + [
        Case("`load`", unit, sizes, lm.load, partial(saved, make)) for unit, sizes, make in shapes
    ]


def interfaces_table(settings: Settings) -> Iterator[str]:
    growth = f"Cost per unit, large over small (target: at most {MOST_GROWTH})"
    header = "Call", "Sizes", "Small, ms", "Large, ms", "Large, µs per unit", growth
    table = Table("Everything that users call", *header)

    def row(case: Case) -> list[str]:
        few, many = case.sizes

        def after_a_first_call() -> float:
            case.seconds(few)  # which imports and compiles
            return case.seconds(few)

        small = table.attempt(case.name, after_a_first_call)
        large = math.nan if math.isnan(small) else case.seconds(many)
        return [
            case.name,
            f"{few:,} and {many:,} {case.unit}",
            *map(figure, (1e3 * small, 1e3 * large, 1e6 * large / many)),
            against(large / many / (small / few), most=MOST_GROWTH),
        ]

    with tempfile.TemporaryDirectory() as folder:
        yield from table.lines(map(row, cases(Path(folder))))
