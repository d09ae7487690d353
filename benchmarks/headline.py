"""The README's table: the wait for a verdict, and effective draws per second, for every family.

python benchmarks/headline.py --python PYTHON_THAT_HAS_THE_PEERS --memo PYTHON --stan PYTHON
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import parts
import sequences
from measures.common import Table, Unmeasured, child, figure, primed_cache
from measures.stan import run_stan
from reference import MissingData, everyday

TARGET = 1000
STAN_DRAWS = {"seeds": 20_000, "bones": 40_000}  # for each chain, where 1,000 take only a moment


@dataclass(frozen=True)
class PeerRun:
    ess: float
    seconds: float  # of warm-up and sampling
    rhat: float = 1.0
    building: float = 0.0  # the seconds of any compiling that an earlier process did


def with_parts(peer, thin):
    def run(name, options):
        options = argparse.Namespace(python=options.python, **{peer: options.seconds})
        score = parts.peer_score(peer, name, thin, options)
        return PeerRun(score.ess, score.seconds, score.rhat)

    return run


def with_filter(driver):
    def run(name, options):
        found = sequences.last_line(options.python, sequences.PEERS / driver, name, options.seconds)
        return PeerRun(found["least_ess"], found["cpu_seconds"], found["rhat"])

    return run


def with_memo(name, options):
    found = json.loads(child([options.memo, "-m", "peers.memo_driver", name]).stdout)
    return PeerRun(found["ess"], found["run"])


def with_stan(name, options):
    _, load, variables = everyday.PROBLEMS[name]
    data, draws = load()[1], STAN_DRAWS.get(name, 1000)
    run = run_stan(options.stan, name, data, variables, 1, options.builds, draws)
    return PeerRun(run.least_ess, run.seconds, run.worst_rhat, run.wait - run.seconds)


BY_HAND = "Numba, by hand"
PARTICLES = {
    "`particles`": with_filter("particles_driver.py"),
    BY_HAND: with_filter("pmmh_driver.py"),
}
CONTESTS = {
    "pulses": {"Eryn": with_parts("eryn", 1), BY_HAND: with_parts("by_hand", 25)},
    "voronoi": {"BayesBay": with_parts("bayesbay", 50), BY_HAND: with_parts("by_hand", 25)},
    "epidemic": PARTICLES,
    "ricker": PARTICLES,
    "rsa_large": {"memo": with_memo},
    "inverse_planning": {"memo": with_memo},
    **{name: {"Stan": with_stan} for name in ("radon", "seeds", "bones")},
}


def peer_cells(peer, name, options):
    """Its wait is its start-up, and the time that it takes for the target at its mean rate."""
    before = sum(os.times()[2:4])
    run = peer(name, options)
    start_up = run.building or sum(os.times()[2:4]) - before - run.seconds
    rate = run.ess / run.seconds
    return start_up + TARGET / rate, rate, run.rhat


def lines(options, folder):
    ours = "lazymc: wait", "ESS per second"
    theirs = "Peer", "Its wait", "Its ESS per second", "Its R-hat", "Sooner", "Faster"
    table = Table(
        "Every family: CPU seconds of a new process, and long runs", "Problem", *ours, *theirs
    )
    primed = primed_cache(folder / "primed")

    def rows_of(name):
        cache = shutil.copytree(primed, folder / name)
        command = [sys.executable, "-m", "measures.long_run", name, str(options.seconds)]
        our_wait, our_rate = json.loads(child(command, LAZYMC_CACHE=str(cache)).stdout)
        cells = f"`{name}`", figure(our_wait), figure(our_rate)
        for title, peer in CONTESTS[name].items():
            wait, rate, rhat = peer_cells(peer, name, options)
            ratios = figure(wait / our_wait), figure(our_rate / rate)
            yield *cells, title, figure(wait), figure(rate), f"{rhat:.2f}", *ratios
            cells = "", "", ""

    def rows():
        for name in options.names:
            try:
                yield from rows_of(name)
            except (Unmeasured, MissingData) as reason:
                table.skipped.append(f"- No figure for {name}: {reason}")

    return table.lines(rows())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CONTESTS), help=", ".join(CONTESTS))
    for flag, peers in (
        ("python", "Eryn, BayesBay, particles and Numba"),
        ("memo", "memo"),
        ("stan", "cmdstanpy"),
    ):
        parser.add_argument(
            f"--{flag}", default=sys.executable, help=f"an interpreter with {peers}"
        )
    parser.add_argument("--builds", type=Path, help="a folder that keeps Stan's executables")
    parser.add_argument("--seconds", type=float, default=30, help="of a long run")
    with tempfile.TemporaryDirectory() as folder:
        for line in lines(parser.parse_args(), Path(folder)):
            print(line, flush=True)
