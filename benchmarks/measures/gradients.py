"""The large models beside nutpie and NumPyro, and the cost of a gradient."""

import json
import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from reference import large

import lazymc as lm
from lazymc.compiler.stack import on_deep_stack
from lazymc.density.log_density import LogDensity
from lazymc.draws.diagnostics import Summary, summarise
from lazymc.inference.arguments.options import model_from
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import find_start
from lazymc.kernels.walker import Walker
from measures.common import Settings, Table, Unmeasured, against, child, figure, up_to_target
from measures.efficiency import PEER_RHAT
from measures.launch import command_of

# The spelling and options with which each peer did best.
SPELLINGS = {"logistic": "centred", "intercepts": "centred", "volatility": "non-centred"}
MOST_ERRORS, SEEDS, CALLS = 4.5, 3, 2000


@dataclass(frozen=True)
class Result:
    summaries: Mapping[str, Summary]
    score: float  # least ESS per CPU second
    wait: float  # the CPU seconds of a new process


def arguments(workload: str) -> tuple[Any, ...]:
    model, simulate = large.PROBLEMS[workload]
    return model, *simulate().values()


def peer_result(peer: str, workload: str, settings: Settings) -> Result:
    command = [command_of(peer, settings)[0], "-m", "peers.large_driver", peer, workload]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "data.npz", **large.PROBLEMS[workload][1]())
        output = child([*command, SPELLINGS[workload], folder]).stdout
        draws = dict(np.load(Path(folder) / "draws.npz"))
    seconds, wait = json.loads(output.splitlines()[-1])
    columns = {name: x for name, x in draws.items() if x.ndim == 2}
    for name, x in draws.items():
        columns |= {f"{name}[{i}]": x[..., i] for i in range(x.shape[2] if x.ndim == 3 else 0)}
    summaries = {name: summarise(name, column) for name, column in columns.items()}
    if (rhat := max(summary.rhat for summary in summaries.values())) > PEER_RHAT:
        raise Unmeasured(f"not converged: R-hat is {rhat:.3f}")
    return Result(summaries, min(x.ess for x in summaries.values()) / seconds, wait)


def our_result(workload: str) -> Result:
    effective = seconds = 0.0
    for seed in range(1, SEEDS + 1):
        post = lm.infer(*arguments(workload), seed=seed, workers=1, progress=False)
        if not post.converged:
            raise Unmeasured(f"not converged, with seed {seed}")
        counted, taken = up_to_target(post, min(x.ess for x in post.verdict.summaries.values()))
        effective, seconds = effective + counted, seconds + taken
    return Result(post.verdict.summaries, effective / seconds, our_wait(workload, "filled"))


def our_wait(workload: str, cache: str) -> float:
    """With a cache that is "empty", or "filled" with the kernels but not with the model."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "measures.fresh", "large"]
        if cache == "filled":
            child([*command, "primer"], LAZYMC_CACHE=folder)
        return float(json.loads(child([*command, workload], LAZYMC_CACHE=folder).stdout)[0])


def errors_apart(ours: Result, theirs: Result) -> float:
    pairs = ((x, theirs.summaries[name]) for name, x in ours.summaries.items())
    return max(abs(x.mean - y.mean) / math.hypot(x.mcse, y.mcse) for x, y in pairs)


def evaluate(density: LogDensity) -> None:
    density.evaluate()


def gradient_over_weight(workload: str) -> float:
    """At a state that a few trajectories have reached."""
    model, *args = arguments(workload)
    engine, kernel = Engine(model_from(model, tuple(args)), True), lm.NUTS()
    walker = engine.walker(1)
    find_start(engine, walker, None)
    kernel.begin(walker)
    for _ in range(8):
        kernel.step(walker)

    def seconds(step: Callable[[Any], None], state: Any) -> float:
        engine.run(step, state, 1)
        start = time.process_time()
        engine.run(step, state, CALLS)
        return time.process_time() - start

    return seconds(evaluate, kernel.density) / seconds(run_again, walker)


def run_again(walker: Walker) -> None:
    walker.repeat()


def large_table(settings: Settings) -> Iterator[str]:
    table = Table("Hundreds of continuous choices", "Measure", *large.PROBLEMS, "Target")
    results: dict[tuple[str, str], Result] = {}

    def measure(name: str, workload: str) -> float:
        own = name == "lazymc"
        found = our_result(workload) if own else peer_result(name, workload, settings)
        results[name, workload] = found
        return found.score

    for workload in large.PROBLEMS:
        for name in ("nutpie", "numpyro", "lazymc"):
            table.attempt(f"{name} on {workload}", partial(measure, name, workload))

    def row(name: str, field: str) -> Any:
        return np.array([getattr(results.get((name, x)), field, math.nan) for x in large.PROBLEMS])

    def rows() -> Iterator[list[str]]:
        for name in ("nutpie", "numpyro", "lazymc"):
            yield [f"Least ESS per CPU second, {name}", *map(figure, row(name, "score")), ""]
        ratios = row("lazymc", "score") / np.fmax(row("nutpie", "score"), row("numpyro", "score"))
        mean = against(math.exp(np.log(ratios).mean()), least=2)
        target = f"at least 1; geometric mean at least 2: {mean}"
        yield ["Ratio to the better peer", *(against(x, least=1) for x in ratios), target]
        pairs = ((results.get(("lazymc", x)), results.get(("nutpie", x))) for x in large.PROBLEMS)
        gaps = (errors_apart(a, b) if a and b else math.nan for a, b in pairs)
        cells = (against(gap, most=MOST_ERRORS) for gap in gaps)
        yield ["Widest gap to nutpie's means, in standard errors", *cells, f"at most {MOST_ERRORS}"]
        quicker = np.fmin(row("nutpie", "wait"), row("numpyro", "wait"))
        yield ["CPU seconds of a new process, the quicker peer", *map(figure, quicker), ""]
        cold = np.array([our_wait(x, "empty") for x in large.PROBLEMS])
        for cache, waits in ("kernels cached", row("lazymc", "wait")), ("cache empty", cold):
            cells = (against(x, least=3) for x in quicker / waits)
            yield [f"That over lazymc's, {cache}", *cells, "at least 3"]
        costs = (on_deep_stack(partial(gradient_over_weight, x)) for x in large.PROBLEMS)
        yield ["A gradient over a weight", *(against(x, most=4) for x in costs), "at most 4"]

    return table.lines(rows())
