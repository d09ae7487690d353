"""What all tables share: the settings, child processes, and Markdown."""

import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import reference

import lazymc as lm

BENCHMARKS = Path(__file__).resolve().parents[1]
ONE_THREAD = {
    **{f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")},
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
}


@dataclass(frozen=True)
class Settings:
    workloads: Sequence[str]
    peers: Sequence[str]
    python: str  # the interpreter that has the Python peers
    effort: float  # multiplies the length of every timed run

    def chosen(self, workloads: Iterable[str]) -> list[str]:
        return [name for name in workloads if name in self.workloads]


class Unmeasured(Exception):
    """Something is absent or broke. The message says what."""


def child(command: Sequence[str], **environment: str) -> subprocess.CompletedProcess[str]:
    """Run a command to its end, on one thread."""
    done = subprocess.run(
        command,
        cwd=BENCHMARKS,
        env=os.environ | ONE_THREAD | environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        last = (done.stderr.strip() or done.stdout.strip()).splitlines()[-3:]
        raise Unmeasured(f"the process failed: {' '.join(' '.join(last).split())[-300:]}")
    return done


def primed_cache(folder: Path) -> Path:
    """A cache that models which no table measures have filled with the library's kernels."""
    for task in ("compile", "large"):
        child([sys.executable, "-m", "measures.fresh", task, "primer"], LAZYMC_CACHE=str(folder))
    return folder


def up_to_target(post: lm.Posterior, ess: float) -> tuple[float, float]:
    """The effective draws and CPU seconds of a run that reached `ess`, up to its target only.

    Draws past the target would spread the cost of warm-up, all of which is charged.
    """
    counted = min(ess, post.verdict.target)
    return counted, post.seconds["warmup"] + post.seconds["sampling"] * counted / ess


class Table:
    """A Markdown table, followed by a line for each thing that could not be measured."""

    def __init__(self, title: str, *header: str) -> None:
        self.title, self.header = title, header
        self.skipped: list[str] = []

    def attempt(self, name: str, measure: Callable[[], float]) -> float:
        """A measurement; or NaN, with a line that says why."""
        try:
            return measure()
        except (Unmeasured, reference.MissingData, lm.ModelError) as reason:
            self.skipped.append(f"- No figure for {name}: {str(reason).splitlines()[0]}")
            return math.nan

    def lines(self, rows: Iterable[Sequence[str]]) -> Iterator[str]:
        """Each line as soon as its row has been measured."""
        yield from (f"## {self.title}", "", f"| {' | '.join(self.header)} |")
        yield "|---" + "|--:" * (len(self.header) - 1) + "|"
        yield from (f"| {' | '.join(row)} |" for row in rows)
        yield from ["", *self.skipped, ""] if self.skipped else [""]


def figure(value: float) -> str:
    """Three significant digits."""
    if math.isnan(value):
        return "-"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def against(value: float, least: float = -math.inf, most: float = math.inf) -> str:
    """A figure, marked if it misses its target."""
    return figure(value) + (" **miss**" if value < least or value > most else "")
