"""The posterior of a run's unknowns given its other choices, and draws from it."""

import math
from typing import Any

from lazymc.compiler.hashing import scramble
from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass
from lazymc.language.rng import Rng, normal_at
from lazymc.language.trace import CONTINUOUS, EDGE, Trace
from lazymc.transforms.agreement import is_checked
from lazymc.transforms.conjugacy.elimination import draw, log_density_of_draw
from lazymc.transforms.conjugacy.pairs import GammaTally

TALLIED = -1


@dataclass(frozen=True, slots=True)
class MarginalisedSite:
    """Where a trace lacks an unknown."""

    position: int  # the number of its choices that come before
    address: int
    variable: int  # in the system; or `TALLIED`, for the next of the tallies


@dataclass(frozen=True)
class Solution:
    """Drawing changes no part of it."""

    trace: Trace  # the other choices, with the marginal weight
    holes: list[MarginalisedSite]
    tallies: list[Any]  # one for each unknown that is not normal
    factors: Any  # of the system of those that are

    @outlined
    def complete(self, whole: Trace, run_key: int) -> None:
        """Write down all the choices of the run, with a draw of the unknowns.

        Its `logw` becomes the claim that `on_whole` checks.
        """
        trace, factors = self.trace, self.factors
        key = scramble(run_key)  # so that the noise is not that of any address
        rng, drawn, scales = Rng(scramble(key)), [], [1.0]
        for tally in self.tallies:
            drawn.append(tally.draw(rng))
            if isinstance(tally, GammaTally):
                scales.append(tally.deviation(drawn[-1]))
        normals = [0.0] * len(factors.units)
        for rank in range(len(normals)):
            normals[rank] = normal_at(key, rank) * scales[factors.units[rank]]
        draw(factors, normals)
        checked, copied, tallied = is_checked(run_key), 0, 0
        whole.clear()
        whole.logw = trace.logw + log_density_of_draw(factors, key) if checked else math.nan
        for hole in self.holes:
            copy_choices(trace, copied, hole.position, whole)
            copied, kind, z = hole.position, CONTINUOUS, math.nan
            if hole.variable == TALLIED:
                tally, value, tallied = self.tallies[tallied], drawn[tallied], tallied + 1
                if not tally.prior().resolves(value):
                    kind, z = EDGE, tally.prior().to_normal(value)
                    whole.logw = math.nan
                elif checked:
                    whole.logw += tally.log_posterior(value)
            else:
                rank = factors.ranks[hole.variable]
                value = normals[rank]
                if checked:
                    whole.logw -= math.log(scales[factors.units[rank]])
            whole.add(hole.address, value, z, 0.0, kind)
        copy_choices(trace, copied, len(trace.values), whole)


def copy_choices(trace: Trace, start: int, stop: int, into: Trace) -> None:
    for i in range(start, stop):
        value, z = trace.values[i], trace.coordinates[i]
        into.add(trace.addresses[i], value, z, trace.log_priors[i], trace.kinds[i])
