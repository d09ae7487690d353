"""A random-walk step, beside the same step in a Numba loop written for one model."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import reference
from peers.protocol import WALKS, Array

import lazymc as lm
from measures.common import Settings, Table, against, figure
from measures.launch import MONITORED, run_peer
from measures.steps import OUR_SECONDS, our_rate

THIN, REPEATS = 1000, 3
UNTHINNED_DRAWS, UNTHINNED_SECONDS = 100_000, 0.1


def share_moved(draws: Array) -> float:
    return float(np.mean(np.diff(draws) != 0))


def best(rate: Callable[[], float]) -> Callable[[], float]:
    """Other work on the machine can only slow a loop down."""
    return lambda: max(rate() for _ in range(REPEATS))


def limit_table(settings: Settings) -> Iterator[str]:
    header = "Workload", "lazymc, ns", "Numba, ns", "Ratio (target: at most 2)", "Accepted by each"
    table = Table("A random-walk step beside a Numba loop", *header)

    def row(workload: str) -> list[str]:
        (scale, start), quantity = WALKS[workload], MONITORED[workload][0]
        kernel, numba = lm.RandomWalk(scale), partial(run_peer, "numba", workload, settings, 1)
        ours = table.attempt(
            f"lazymc on {workload}",
            best(lambda: our_rate(*reference.problem(workload), kernel, settings, init=start)),
        )
        theirs = table.attempt(
            f"Numba on {workload}", best(lambda: numba(OUR_SECONDS, THIN).steps_per_second)
        )
        accepted = "-"
        if ours > 0 and theirs > 0:  # equal rates show that the two take the same walk
            model, args = reference.problem(workload)
            post = lm.infer(
                model, *args, kernel=kernel, draws=UNTHINNED_DRAWS, chains=1, init=start, seed=1
            )
            chains = post[quantity], numba(UNTHINNED_SECONDS, 1).quantities[quantity]
            accepted = " and ".join(f"{share_moved(draws):.0%}" for draws in chains)
        ratio = against(theirs / ours, most=2)
        return [workload, figure(1e9 / ours), figure(1e9 / theirs), ratio, accepted]

    return table.lines(map(row, settings.chosen(WALKS)))
