"""How the benchmark talks to a driver.

A driver is a command that takes the path of a `Job` in JSON. For each seed it runs a chain and
writes the draws to a file, as rows of float64 with a column for each monitored quantity. Its last
line of output is a JSON list of `Report`s.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# The random walks that lazymc and Numba both take: a scale, and a start within the posterior.
WALKS = {
    "rectangle": (0.05, {"x1": 0.35, "x2": 0.55, "y1": 0.3, "y2": 0.8}),
    "garch11": (0.1, {"mu": 5.0, "alpha0": 1.5, "alpha1": 0.55, "beta1": 0.3}),
    "kidscore_momiq": (0.02, {"intercept": 26.0, "slope": 0.61, "sigma": 18.0}),
}


@dataclass(frozen=True)
class Job:
    workload: str
    data: dict[str, Any]
    seeds: list[int]
    seconds: float  # of CPU time, for each chain
    thin: int
    folder: str  # for the draws

    def arrays(self) -> dict[str, Array]:
        return {name: np.array(values, float) for name, values in self.data.items()}


@dataclass(frozen=True)
class Report:
    file: str
    walkers: int  # the rows of an ensemble's walkers are interleaved
    steps: int
    seconds: float  # of CPU time, with warm-up but without start-up, imports and compiling
    burn: float  # the share of the rows that is warm-up


@dataclass(frozen=True)
class Chain:
    draws: Array  # draws by quantities, or draws by walkers by quantities
    steps: int
    burn: float = 0.0
    seconds: float | None = None  # if the work was done in another process


def drive(prepare: Callable[[Job], Callable[[int], Chain]]) -> None:
    """Be a driver. `prepare` compiles, and returns a function from a seed to a chain."""
    job = Job(**json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")))
    run, reports = prepare(job), []
    for seed in job.seeds:
        start = time.process_time()
        chain = run(seed)
        seconds = chain.seconds or time.process_time() - start
        file = str(Path(job.folder) / str(seed))
        np.asarray(chain.draws, float).tofile(file)
        walkers = chain.draws.shape[1] if chain.draws.ndim == 3 else 1
        reports.append(asdict(Report(file, walkers, chain.steps, seconds, chain.burn)))
    print("\n" + json.dumps(reports))


def until(seconds: float) -> Iterator[None]:
    """Yield until this much CPU time has gone."""
    end = time.process_time() + seconds
    while time.process_time() < end:
        yield
