"""How long a new process waits for a verdict, in units of `import scipy.stats`."""

import json
import math
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import reference

from measures.common import Settings, Table, Unmeasured, against, child, figure

IMPORT = "import scipy.stats, time; print([time.time(), time.process_time(), 1])"
NEW, SEEN, EMPTY = "A new model", "Seen before", "Empty cache"
TARGETS = {NEW: 1.5, SEEN: 1.0, EMPTY: 5.0}  # of the median; for an empty cache, of the worst
NUTS = "intercepts"  # of `reference/large.py`
# An empty cache is slow to measure, so it gets the slowest problem for each sort of kernel.
FROM_EMPTY = ("low_dim_gauss_mix", "coal", "geometric_depth", "dp_galaxies", "hmm", NUTS)

Seconds = tuple[float, float]  # by the clock, and of the CPU


def timed(arguments: Sequence[str], **environment: str) -> Seconds:
    """From the start of a Python process until it printed its times."""
    began = time.time()
    ended, cpu, sound = json.loads(child([sys.executable, *arguments], **environment).stdout)
    if not sound:
        raise Unmeasured(f"it had not converged after {figure(ended - began)} s")
    return ended - began, cpu


def waits_of(name: str, folder: Path, table: Table) -> dict[str, Seconds]:
    """By the state of the cache. The kernels are in the one called "primed"."""
    own = shutil.copytree(folder / "primed", folder / name)
    caches = {} if name == NUTS else {NEW: own, SEEN: own}
    caches |= {EMPTY: folder / f"{name}, empty"} if name in FROM_EMPTY else {}
    found: dict[str, Seconds] = {}

    def measure() -> float:
        if name != NUTS:
            reference.problem(name)  # to see that its data is here
        for state, cache in caches.items():
            found[state] = timed(["-m", "measures.first_fit", name], LAZYMC_CACHE=str(cache))
        return 0.0

    table.attempt(name, measure)
    return found


def wait_table(settings: Settings) -> Iterator[str]:
    header = (f"{state}, {clock}" for state in TARGETS for clock in ("wall", "CPU"))
    table = Table("Seconds from a new process to a verdict", "Problem", *header)
    names = settings.chosen(reference.PROBLEMS)
    names += [NUTS] if len(names) == len(reference.PROBLEMS) else []
    waits, imports = list[dict[str, Seconds]](), list[Seconds]()

    def rows(folder: Path) -> Iterator[list[str]]:
        for name in names:
            imports.append(timed(["-c", IMPORT]))  # as often, since the machine's speed drifts
            waits.append(found := waits_of(name, folder, table))
            cells = (x for state in TARGETS for x in found.get(state, (math.nan, math.nan)))
            yield [f"`{name}`", *map(figure, cells)]
        units = [statistics.median(column or [math.nan]) for column in columns(imports)]
        yield ["`import scipy.stats`", *[*map(figure, units)] * len(TARGETS)]
        ratios = []
        for state, most in TARGETS.items():
            typical = max if state == EMPTY else statistics.median
            for column, unit in zip(columns([x[state] for x in waits if state in x]), units):
                ratios.append(against(typical(column or [math.nan]) / unit, most=most))
        yield ["Over that import: the median, or for an empty cache the worst", *ratios]
        yield ["Target", *(f"at most {most:g}" for most in TARGETS.values() for _ in units)]

    with tempfile.TemporaryDirectory() as folder:
        (primed := Path(folder) / "primed").mkdir()
        primer = [sys.executable, "-m", "measures.fresh", "compile", "primer"]
        table.attempt("the kernels", lambda: child(primer, LAZYMC_CACHE=str(primed)).returncode)
        yield from table.lines(rows(Path(folder)))


def columns(times: Sequence[Seconds]) -> list[list[float]]:
    return [[wall for wall, _ in times], [cpu for _, cpu in times]]
