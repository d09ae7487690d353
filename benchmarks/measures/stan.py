"""Stan's draws and CPU time for a program of `peers/stan/`."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

from measures.common import BENCHMARKS, child


@dataclass(frozen=True)
class StanRun:
    draws: dict[str, Any]  # chains by draws, under lazymc's names, such as "Omega[0, 1]"
    seconds: float  # with warm-up, and without compiling
    divergences: int

    @property
    def least_ess(self) -> float:
        return min(float(array_stats.ess(x, method="bulk")) for x in self.draws.values())

    @property
    def worst_rhat(self) -> float:
        return max(float(array_stats.rhat(x)) for x in self.draws.values())

    def widest_gap(self, post: Any) -> float:
        """Between its means and those of a posterior, in their joint standard errors."""
        return max(
            abs(x.mean() - post.mean(name)) / np.hypot(array_stats.mcse(x), post.mcse(name))
            for name, x in self.draws.items()
        )


def run_stan(
    python: str, program: str, data: Mapping[str, Any], variables: Sequence[str], seed: int = 1
) -> StanRun:
    """Four chains, one after another. Elements of the `variables` that never change are dropped."""
    peers = BENCHMARKS / "peers"
    with tempfile.TemporaryDirectory() as folder:
        plain = {name: np.asarray(value).tolist() for name, value in data.items()}
        Path(folder, "data.json").write_text(json.dumps(plain), encoding="utf-8")
        command = [python, peers / "stan_driver.py", peers / "stan" / f"{program}.stan", folder]
        report = json.loads(child([*map(str, command), str(seed)]).stdout.splitlines()[-1])
        with np.load(Path(folder, "draws.npz")) as saved:
            arrays = {name: saved[name] for name in variables}
    draws = {
        f"{name}{list(index) or ''}": array[:, :, *index]
        for name, array in arrays.items()
        for index in np.ndindex(array.shape[2:])
    }
    return StanRun({name: x for name, x in draws.items() if np.ptp(x) > 1e-12}, **report)
