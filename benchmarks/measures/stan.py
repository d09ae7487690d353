"""Stan's draws and CPU time for a program of `peers/stan/`, and what its tables share."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from arviz_stats.base import array_stats
from reference import MissingData

from measures.common import BENCHMARKS, Table, Unmeasured, child


@dataclass(frozen=True)
class StanRun:
    draws: dict[str, Any]  # chains by draws, under lazymc's names, such as "Omega[0, 1]"
    seconds: float  # with warm-up, and without compiling
    wait: float  # of a whole process, compiling included
    divergences: int

    @property
    def least_ess(self) -> float:
        return min(float(array_stats.ess(x, method="bulk")) for x in self.draws.values())

    @property
    def rate(self) -> float:
        return self.least_ess / self.seconds

    @property
    def worst_rhat(self) -> float:
        return max(float(array_stats.rhat(x)) for x in self.draws.values())

    def mean(self, name: str) -> float:
        return float(self.draws[name].mean())

    def mcse(self, name: str) -> float:
        return float(array_stats.mcse(self.draws[name]))

    def widest_gap(self, post: Any) -> float:
        """Between its means and those of a posterior, in their joint standard errors."""
        return max(
            abs(self.mean(name) - post.mean(name)) / np.hypot(self.mcse(name), post.mcse(name))
            for name in self.draws
        )


def parser_for(description: str | None, problems: Iterable[str]) -> argparse.ArgumentParser:
    """The options of a table that has a row for each of some problems."""
    parser, names = argparse.ArgumentParser(description=description), list(problems)
    parser.add_argument("names", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--python", default=sys.executable, help="one that has cmdstanpy")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--builds", type=Path, help="a folder that keeps Stan's executables")
    return parser


def rows_of(
    table: Table, names: Iterable[str], row: Callable[[str], Sequence[str]]
) -> Iterator[Sequence[str]]:
    """The rows that can be measured. The table is told why the others cannot."""
    for name in names:
        try:
            yield row(name)
        except (Unmeasured, MissingData) as reason:
            table.skipped.append(f"- No figure for {name}: {reason}")


def run_stan(
    python: str,
    program: str,
    data: Mapping[str, Any],
    variables: Iterable[str],
    seed: int = 1,
    builds: Path | None = None,
    draws: int = 1000,
) -> StanRun:
    """Four chains, one after another. Elements of the `variables` that never change are dropped.

    The program is built anew, unless the folder `builds` has it.
    """
    peers = BENCHMARKS / "peers"
    with tempfile.TemporaryDirectory() as folder:
        plain = {name: np.asarray(value).tolist() for name, value in data.items()}
        Path(folder, "data.json").write_text(json.dumps(plain), encoding="utf-8")
        command = [python, peers / "stan_driver.py", peers / "stan" / f"{program}.stan", folder]
        command += [seed, builds.resolve() if builds else folder, draws]
        report = json.loads(child([str(word) for word in command]).stdout.splitlines()[-1])
        with np.load(Path(folder, "draws.npz")) as saved:
            arrays = {name: saved[name] for name in variables}
    kept = {
        f"{name}{list(index) or ''}": array[:, :, *index]
        for name, array in arrays.items()
        for index in np.ndindex(array.shape[2:])
    }
    return StanRun({name: x for name, x in kept.items() if np.ptp(x) > 1e-12}, **report)
