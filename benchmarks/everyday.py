"""Eleven posteriors of posteriordb, beside Stan: effective draws per CPU second, and the wait.

python benchmarks/everyday.py --python PYTHON_THAT_HAS_CMDSTANPY
"""

import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measures.common import Table, against, child, figure, primed_cache
from measures.fits import Fit
from measures.stan import parser_for, rows_of, run_stan
from reference import standard_errors_off
from reference.everyday import ANSWERS, PROBLEMS

MOST_SECONDS, MOST_ERROR = 60, 4.5
LEAST_RATIO, LEAST_MEAN_RATIO = 2, 10


def in_new_process(name, seeds, cache):
    command = [sys.executable, "-m", "measures.fits", name, *map(str, seeds)]
    last_line = child(command, LAZYMC_CACHE=str(cache)).stdout.splitlines()[-1]
    return [Fit(**fields) for fields in json.loads(last_line)]


def lines(options, folder):
    primed, ratios, waits = primed_cache(folder / "primed"), [], []

    def row(name):
        _, load, variables = PROBLEMS[name]
        seed = options.seeds[0]
        stan = run_stan(options.python, name, load()[1], variables, seed, options.builds)
        cache = shutil.copytree(primed, folder / name)
        (new,) = in_new_process(name, [seed], cache)
        seen, *fits = in_new_process(name, [seed, *options.seeds], cache)
        ours = sum(fit.ess for fit in fits) / sum(fit.seconds for fit in fits)
        ratios.append(ours / stan.rate)
        waits.append((name, stan.wait, new.wait, seen.wait))
        converged = sum(fit.converged for fit in fits)
        return (
            f"`{name}`",
            f"{converged} of {len(fits)}" + " **miss**" * (converged < len(fits)),
            against(max(fit.error for fit in fits), most=MOST_ERROR),
            against(max(fit.wait for fit in [new, *fits]), most=MOST_SECONDS),
            figure(ours),
            figure(stan.rate),
            against(ratios[-1], least=LEAST_RATIO),
            figure(max(standard_errors_off(name, stan, ANSWERS).values())),
            f"{stan.worst_rhat:.3f}",
            str(stan.divergences),
        )

    def rate_rows(table):
        yield from rows_of(table, options.names, row)
        if ratios:
            mean = against(statistics.geometric_mean(ratios), least=LEAST_MEAN_RATIO)
            yield f"Geometric mean of {len(ratios)}", *[""] * 5, mean, *[""] * 3

    ours = "Converged", "Worst error", "Worst CPU seconds", "lazymc"
    theirs = "Stan", "Ratio", "Stan's error", "Its R-hat", "Its divergences"
    table = Table("Everyday models: least ESS per CPU second", "Problem", *ours, *theirs)
    yield from table.lines(rate_rows(table))
    header = "Problem", "Stan", "lazymc, a new model", "Ratio", "lazymc, one seen before"
    yield from Table("Everyday models: CPU seconds of a new process", *header).lines(
        (f"`{name}`", figure(stan), figure(new), figure(stan / new), figure(seen))
        for name, stan, new, seen in waits
    )


if __name__ == "__main__":
    options = parser_for(__doc__, PROBLEMS).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for line in lines(options, Path(folder)):
            print(line, flush=True)
