"""Print Markdown tables of lazymc's speed beside its peers'. README.md gives the method."""

import argparse
import compileall
import os
import platform
import shutil
import sys
import warnings
from collections.abc import Sequence

import reference
from measures import efficiency, gradients, interfaces, limit, steps, waiting
from measures.common import Settings
from measures.launch import PEERS

import lazymc as lm

TABLES = {
    "step": steps.step_table,
    "rates": steps.rates_table,
    "wait": waiting.wait_table,
    "calls": steps.calls_table,
    "ess": efficiency.ess_table,
    "large": gradients.large_table,
    "limit": limit.limit_table,
    "interfaces": interfaces.interfaces_table,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, known in ("tables", TABLES), ("workloads", reference.PROBLEMS), ("peers", PEERS):
        parser.add_argument(
            f"--{option}",
            nargs="*",
            choices=known,
            default=list(known),
            metavar="NAME",
            help=f"all, or some of: {', '.join(known)}",
        )
    parser.add_argument("--python", default=sys.executable, help="one that has the Python peers")
    parser.add_argument("--effort", type=float, default=1.0, help="scales the length of the runs")
    given = parser.parse_args(argv)
    if not given.effort > 0:
        parser.error("--effort must be positive")
    if (python := shutil.which(given.python)) is None:
        parser.error(f"--python: {given.python} is not a program")
    settings = Settings(given.workloads, given.peers, os.path.abspath(python), given.effort)
    compileall.compile_dir(os.path.dirname(lm.__file__), quiet=1)  # as pip has for the peers
    print(f"Python {platform.python_version()}, {platform.platform()}, {os.cpu_count()} cores\n")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lm.ConvergenceWarning)
        for name in given.tables:
            for line in TABLES[name](settings):
                print(line, flush=True)


if __name__ == "__main__":
    main()
