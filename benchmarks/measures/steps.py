"""The cost of a step, and of a call into CPython."""

import cmath
import ctypes.util
import re
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import reference
from peers.protocol import Array

import lazymc as lm
from measures.common import Settings, Table, Unmeasured, against, child, figure
from measures.launch import run_peer

DRAWS, WARMUP = 100, 1000
OUR_SECONDS, WEBPPL_SECONDS, WEBPPL_THIN = 1.0, 3.0, 20
WALK = lm.RandomWalk(0.01)
CHANGING_SHAPE = ("piecewise", "coal", "grammar", "hmm", "dp_galaxies")
COUNTED_STEPS = 5_000_000
CALLS = 200  # in one run of a model, so that the rest of the step is as nothing


def our_rate(
    model: Callable[..., Any],
    args: tuple[Any, ...],
    kernel: lm.Kernel,
    settings: Settings,
    native: bool = True,
    init: dict[str, float] | None = None,
) -> float:
    """Steps per CPU second in `infer`, thinned until the run is long enough to time."""
    wanted, thin = OUR_SECONDS * settings.effort, 3
    run = partial(lm.infer, model, *args, kernel=kernel, chains=1, native=native, init=init, seed=1)
    while (
        seconds := run(draws=DRAWS, thin=thin, warmup=WARMUP, workers=1).seconds["sampling"]
    ) < wanted / 2:
        thin = int(thin * min(wanted / max(seconds, 1e-4), 1000))
    return DRAWS * thin / seconds


def webppl_rate(workload: str, settings: Settings) -> float:
    return run_peer("webppl", workload, settings, 1, WEBPPL_SECONDS, WEBPPL_THIN).steps_per_second


def allocations_per_step() -> float:
    """The calls to the C allocator that more steps add to a process, as glibc counts them."""
    library = ctypes.util.find_library("memusage")
    if library is None:
        raise Unmeasured("glibc's libmemusage is not installed")

    def calls(steps: int) -> int:
        command = [sys.executable, "-m", "measures.fresh", "walk", str(steps)]
        text = child(command, LD_PRELOAD=library, PYTHONMALLOC="malloc", PYTHONHASHSEED="0").stderr
        counts = re.findall(r"(?:malloc|realloc|calloc)\|\S*\s+(\d+)", text)
        if not counts:
            raise Unmeasured("libmemusage counted nothing")
        return sum(map(int, counts))

    calls(1000)  # fills the cache, since compiling allocates
    few = calls(1000)
    return (calls(1000 + COUNTED_STEPS) - few) / COUNTED_STEPS


def step_table(settings: Settings) -> Iterator[str]:
    table = Table("A random-walk step on the rectangle", "Measure", "Figure", "Target")

    def rows() -> Iterator[list[str]]:
        rate = partial(our_rate, *reference.problem("rectangle"), WALK, settings)
        native, python = table.attempt("lazymc", rate), rate(native=False)
        webppl = table.attempt("WebPPL", partial(webppl_rate, "rectangle", settings))
        for name, own in ("Native", native), ("CPython", python), ("WebPPL", webppl):
            yield [f"{name}, ns", figure(1e9 / own), ""]
        yield ["CPython / native", against(native / python, least=50), "at least 50"]
        yield ["WebPPL / native", against(native / webppl, least=50), "at least 50"]
        yield ["CPython / WebPPL", against(webppl / python, most=2), "at most 2"]
        allocations = round(table.attempt("allocations", allocations_per_step), 3) + 0.0
        yield ["Heap allocations per native step", against(allocations, most=0), "0"]

    return table.lines(rows())


def rates_table(settings: Settings) -> Iterator[str]:
    title = "Single-site steps per CPU second"
    table = Table(title, "Workload", "lazymc", "WebPPL", "Ratio (target: at least 20)")

    def row(workload: str) -> list[str]:
        ours = table.attempt(
            f"lazymc on {workload}",
            lambda: our_rate(*reference.problem(workload), lm.SingleSite(), settings),
        )
        theirs = table.attempt(f"WebPPL on {workload}", partial(webppl_rate, workload, settings))
        return [workload, figure(ours), figure(theirs), against(ours / theirs, least=20)]

    return table.lines(map(row, settings.chosen(CHANGING_SHAPE)))


def number_calls() -> None:
    x = lm.sample(lm.Normal(0, 1))
    for i in range(CALLS):
        lm.factor(1e-3 * cmath.phase(x + i))


def array_calls(grid: Array) -> None:
    x = lm.sample(lm.Normal(0, 1)) + grid
    for _ in range(CALLS):
        lm.factor(1e-3 * np.spacing(x)[0])


def calls_table(settings: Settings) -> Iterator[str]:
    header = "Call", "From CPython, ns", "From native code, ns", "Overhead (target: at most 3,000)"
    table, grid = Table("A call into CPython", *header), np.arange(10.0)

    def nanoseconds(model: Callable[..., None], *args: Array) -> float:
        if not lm.explain(model, *args).calls:
            raise Unmeasured("the call is compiled, or the model is not")
        return 1e9 / CALLS / our_rate(model, args, WALK, settings)

    def row(name: str, call: Callable[[], Any], native: Callable[[], float]) -> list[str]:
        alone = 1e9 * timeit.timeit(call, timer=time.process_time, number=100_000) / 100_000
        within = table.attempt(name, native)
        return [name, figure(alone), figure(within), against(within - alone, most=3000)]

    def rows() -> Iterator[list[str]]:
        yield row("Float to float", partial(cmath.phase, 1.5), partial(nanoseconds, number_calls))
        yield row(
            "Array to array, of 10",
            partial(np.spacing, grid),
            partial(nanoseconds, array_calls, grid),
        )

    return table.lines(rows())
