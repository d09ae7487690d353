"""JAGS with its default samplers, through its command line. Linux only.

JAGS's own CPU time is read between its commands, so writing the draws is not charged.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from peers.protocol import Chain, Job, drive

MODELS = Path(__file__).parent / "jags"
CLOCK = "system cat /proc/$PPID/schedstat >> clock"
MOST_DRAWS, MOST_WARMUP, PILOT_SECONDS = 500_000, 5000, 0.03


def as_r(values: dict[str, Any]) -> str:
    """Numbers, strings and lists in R's dump format."""
    texts = (f'"{name}" <- {json.dumps(value)}\n' for name, value in values.items())
    return "".join(texts).replace("[", "c(").replace("]", ")")


def run(job: Job, seed: int, steps: int, thin: int) -> Chain:
    inits: dict[str, Any] = {".RNG.name": "base::Mersenne-Twister", ".RNG.seed": seed}
    if job.workload == "booleans_hard":
        inits |= {"x": seed % 2, "ytrue": 1, "yfalse": 0}
    warmup = min(steps // 10, MOST_WARMUP)
    script = f"""
        model in model.bug
        data in data.R
        compile, nchains(1)
        parameters in inits.R
        initialize
        {CLOCK}
        update {warmup}
        monitor out, thin({thin})
        update {steps - warmup}
        {CLOCK}
        coda out
        exit
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.bug").write_text((MODELS / f"{job.workload}.bug").read_text())
        (folder / "data.R").write_text(as_r(job.data | {"one": 1}))
        (folder / "inits.R").write_text(as_r(inits))
        (folder / "script").write_text(script)
        done = subprocess.run(["jags", "script"], cwd=folder, capture_output=True, text=True)
        if not (folder / "CODAchain1.txt").exists():
            sys.exit(done.stdout + done.stderr)
        start, end = np.loadtxt(folder / "clock")[:, 0] / 1e9
        quantities = len((folder / "CODAindex.txt").read_text().splitlines())
        draws = np.loadtxt(folder / "CODAchain1.txt", usecols=1).reshape(quantities, -1).T
    return Chain(draws, steps, burn=0.05, seconds=end - start)


def prepare(job: Job) -> Callable[[int], Chain]:
    steps, seconds = 10, 0.0
    while seconds < PILOT_SECONDS:  # short runs size the real ones, and are not charged
        steps *= 5
        seconds = run(job, 1, steps, max(1, steps // 100)).seconds or 0.0
    steps = min(int(steps * job.seconds / seconds), MOST_DRAWS * job.thin)
    return lambda seed: run(job, seed, steps, job.thin)


if __name__ == "__main__":
    drive(prepare)
