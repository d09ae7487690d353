"""How long a new process waits, in units of `import scipy.stats`."""

import functools
import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import reference

from measures.common import Settings, Table, Unmeasured, against, child, figure

IMPORT = "import time; t = time.process_time(); import scipy.stats; print(time.process_time() - t)"
NEW = "new small model"


@functools.cache
def import_seconds() -> float:
    return statistics.median(float(child([sys.executable, "-c", IMPORT]).stdout) for _ in range(3))


def fresh(task: str, name: str, cache: Path) -> list[float]:
    command = [sys.executable, "-m", "measures.fresh", task, name]
    figures: list[float] = json.loads(child(command, LAZYMC_CACHE=str(cache)).stdout)
    return figures


def compile_table(settings: Settings) -> Iterator[str]:
    title = f"CPU seconds to compile, where `import scipy.stats` takes {figure(import_seconds())}"
    table = Table(title, "Model", "Seconds", "Ratio to the import", "Target")

    def measure(name: str, folder: Path) -> float:
        if name != NEW:
            reference.problem(name)  # to see that its data is here
        return fresh("compile", name, shutil.copytree(folder / "primed", folder / name))[0]

    def row(name: str, folder: Path) -> list[str]:
        seconds = table.attempt(name, lambda: measure(name, folder))
        most = 0.5 if name == NEW else 1
        ratio = against(seconds / import_seconds(), most=most)
        return [name, figure(seconds), ratio, f"at most {most}"]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "primed").mkdir()
        table.attempt("the kernels", lambda: fresh("compile", "primer", folder / "primed")[0])
        models = [NEW, *settings.chosen(reference.PROBLEMS)]
        yield from table.lines(row(model, folder) for model in models)


def wait_table(settings: Settings) -> Iterator[str]:
    title = "From a new process to a verdict on piecewise"
    table = Table(title, "Cache", "CPU seconds", "Ratio to `import scipy.stats`", "Target")

    def measure(cache: Path) -> float:
        seconds, converged = fresh("wait", "piecewise", cache)
        if not converged:
            raise Unmeasured(f"it had not converged after {figure(seconds)} s")
        return seconds

    def row(state: str, most: float, cache: Path) -> list[str]:
        seconds = table.attempt(f"the {state} cache", lambda: measure(cache))
        ratio = against(seconds / import_seconds(), most=most)
        return [state, figure(seconds), ratio, f"at most {most}"]

    with tempfile.TemporaryDirectory() as name:
        cases = ("empty", 10), ("filled", 4)
        yield from table.lines(row(state, most, Path(name)) for state, most in cases)
