"""The evidence, by importance sampling of the parameters, with a filter for each.

This is the importance sampling squared of Tran, Scharth, Pitt and Kohn (2013).
"""

import copy
import math
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import logsumexp

from lazymc.compiler.hashing import scramble
from lazymc.compiler.stack import in_parallel
from lazymc.inference.estimators.importance import Estimate
from lazymc.inference.execution.engine import Engine
from lazymc.inference.particles.adaptive_importance import resampled
from lazymc.inference.particles.adoption import ParticleTuner
from lazymc.inference.particles.failures import check_failure
from lazymc.inference.particles.pilot import Passes, next_pass
from lazymc.kernels.resampling import weights_ess
from lazymc.language.rng import Rng

STREAMS = 4  # of passes, whatever the number of cores
FIRST_PASSES, LEAST_ESS = 240, 150  # with fewer, the weights may not have shown their tail
MARGIN, LEAST_GROWTH, MOST_GROWTH = 1.05, 1.15, 3.0


def filtered_evidence(
    option: ParticleTuner, precision: float, workers: int, end: float
) -> Iterator[Estimate]:
    """Ever better estimates. The proposal is fitted again after each round of passes."""
    if not ((tuned := option.for_evidence(end)) and option.located):
        return
    pilot = option.located.pilot
    pilot.run.layout, proposal = copy.deepcopy(tuned.layout), tuned.population.proposal
    points, logws, wanted = np.empty((0, len(pilot.run.position))), np.empty(0), FIRST_PASSES
    while time.monotonic() < end:
        count = math.ceil((wanted - len(logws)) / STREAMS)
        streams = [
            Passes(copy.deepcopy(pilot.estimator), Rng(scramble(pilot.rng.key())), count)
            for _ in range(STREAMS)
        ]
        for stream in streams:
            stream.proposal = copy.deepcopy(proposal)
        finish(pilot.engine, streams, min(workers, STREAMS), end)
        for stream in streams:
            check_failure(pilot.engine, stream.estimator.run)
            points = np.vstack([points, stream.points()])
            logws = np.append(logws, np.add(stream.log_weights, stream.log_estimates))
        if not np.isfinite(logws).any():
            return
        ess = weights_ess(logws)
        error = math.sqrt(max(1 / ess - 1 / len(logws), 0) + 1 / len(logws) ** 2)
        log_mean = float(logsumexp(logws)) - math.log(len(logws))
        yield Estimate(log_mean, error if ess >= LEAST_ESS else math.inf)
        if ess >= LEAST_ESS and error < precision:
            return
        if ess > tuned.population.ess:
            proposal = resampled(points, logws, 1.0, points[0]).proposal
        growth = MARGIN * max((error / precision) ** 2, LEAST_ESS / ess)
        wanted = math.ceil(len(logws) * min(max(growth, LEAST_GROWTH), MOST_GROWTH))


def finish(engine: Engine, streams: list[Passes], lanes: int, end: float) -> None:
    engine.prepare(next_pass, streams[0], lanes)

    def work(lane: int) -> None:
        for stream in streams[lane::lanes]:
            while len(stream.works) < stream.count and time.monotonic() < end:
                engine.batch(next_pass, stream, stream.count, lane)

    in_parallel([partial(work, lane) for lane in range(lanes)])
