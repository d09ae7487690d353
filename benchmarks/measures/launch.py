"""Runs a peer's driver, and reads its draws."""

import json
import shutil
import sys
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import reference
from peers.protocol import Array, Job, Report

from measures.common import BENCHMARKS, Settings, Unmeasured, child

PEERS = ("webppl", "jags", "emcee", "nutpie", "numpyro", "numba")
# The columns of every driver's draws, by their names in the reference answers.
MONITORED = {
    "rectangle": ["x1", "x2", "y1", "y2"],
    "booleans_hard": ["x"],
    "linreg": ["a", "b"],
    "piecewise": ["f(2.5)", "f(3)", "f(4.5)", "n_changes"],
    "coal": ["rate(1870)", "rate(1900)", "rate(1950)", "n_changes"],
    "dp_galaxies": ["mean_1st", "mean_41st", "n_clusters"],
    "hmm": ["state(0)", "state(100)", "state(199)", "count_state_2"],
    "grammar": ["size", "root_is_plus", "f(5)"],
    "eight_schools": ["mu", "tau", *(f"theta[{j}]" for j in range(1, 9))],
    "kidscore_momiq": ["beta[1]", "beta[2]", "sigma"],
    "garch11": ["mu", "alpha0", "alpha1", "beta1"],
}
DATA_FILES = {"piecewise": "seven_points", "dp_galaxies": "galaxies", "booleans_hard": None}


@dataclass(frozen=True)
class PeerRun:
    quantities: dict[str, Array]  # after warm-up, chains by draws
    seconds: float  # the CPU time that these draws took, warm-up included
    steps_per_second: float


def command_of(peer: str, settings: Settings) -> list[str]:
    """The command of a peer's driver, if the peer is wanted and installed."""
    if peer not in settings.peers:
        raise Unmeasured(f"{peer} is not among `--peers`")
    if peer == "webppl":
        command = ["node", str(BENCHMARKS / "peers" / "webppl" / "driver.js")]
        probe = ["node", "-e", "require('module').createRequire(process.argv[1])('webppl')"]
        present = shutil.which("node") is not None and succeeds([*probe, command[1]])
    elif peer == "jags":
        command = [sys.executable, "-m", "peers.jags_driver"]
        present = shutil.which("jags") is not None and sys.platform == "linux"
    else:
        command = [settings.python, "-m", f"peers.{peer}_driver"]
        find = f"import importlib.util as util; assert util.find_spec({peer!r})"
        present = succeeds([settings.python, "-c", find])
    if not present:
        raise Unmeasured(f"{peer} is not installed")
    return command


def succeeds(command: list[str]) -> bool:
    try:
        child(command)
    except Unmeasured:
        return False
    return True


def data_of(workload: str) -> dict[str, Any]:
    name = DATA_FILES.get(workload, workload)
    fields = json.loads(reference.data_file(name).read_text(encoding="utf-8")) if name else {}
    return {key: value for key, value in fields.items() if not isinstance(value, str)}


def run_peer(
    peer: str, workload: str, settings: Settings, chains: int, seconds: float, thin: int
) -> PeerRun:
    """Run some chains one after another, each for about `seconds`."""
    data, command = data_of(workload), command_of(peer, settings)
    job = Job(workload, data, list(range(1, chains + 1)), seconds * settings.effort, thin, "")
    # WebPPL can be stopped only by ending its process.
    jobs = [replace(job, seeds=[seed]) for seed in job.seeds] if peer == "webppl" else [job]
    return run_driver(command, jobs, MONITORED[workload])


def run_driver(command: list[str], jobs: list[Job], names: list[str]) -> PeerRun:
    """Start a driver for each job, in a temporary folder, and pool their chains."""
    reports, draws = list[Report](), list[Array]()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "job.json"
        for job in jobs:
            path.write_text(json.dumps(asdict(replace(job, folder=folder))), encoding="utf-8")
            last_line = child([*command, str(path)]).stdout.strip().splitlines()[-1]
            reports += [Report(**fields) for fields in json.loads(last_line)]
        for report in reports:
            rows = np.fromfile(report.file).reshape(-1, report.walkers, len(names))
            draws.extend(rows[int(len(rows) * report.burn) :].swapaxes(0, 1))
    # Chains that stop on CPU time differ in length: cut them to the shortest, and charge pro rata.
    shortest, total = min(map(len, draws)), sum(report.seconds for report in reports)
    columns = np.stack([chain[:shortest] for chain in draws]).transpose(2, 0, 1)
    return PeerRun(
        dict(zip(names, columns)),
        total * shortest * len(draws) / sum(map(len, draws)),
        sum(report.steps for report in reports) / total,
    )
