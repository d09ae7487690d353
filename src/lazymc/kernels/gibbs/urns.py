"""Restaurants that a model writes out itself, as a sequence of discrete choices."""

import math
from collections.abc import Iterator
from typing import Any

from lazymc.deferred import dataclass
from lazymc.distributions import Bernoulli
from lazymc.distributions.base import Distribution
from lazymc.kernels.gibbs.partitions import PitmanYor, tally
from lazymc.kernels.gibbs.sticks import Seating, Sticks
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.roles import TABLE
from lazymc.language.trace import DISCRETE, Trace
from lazymc.transforms.pilot import LOOK_AHEAD, Pilot

FIRST_CHOICES = 64  # discrete ones, within which a model must open its first tables
FAR = 7.0  # a coordinate whose value is a distribution's last, and its opposite the first


@dataclass(frozen=True)
class Urn:
    """What the spellings share. They have the methods of `Sticks`."""

    labels: tuple[str, str]  # of a customer's choices
    unasked: int  # 1 if the first customer makes no choice, and otherwise 0
    new_first: bool  # whether the option of a new table is the first, and not the last

    def role(self, name: str, discrete: bool) -> str:
        return TABLE if discrete and name in self.labels else ""

    def positions(self, trace: Trace) -> list[int]:
        return [i for i, x in enumerate(trace.names) if self.role(x, trace.kinds[i] == DISCRETE)]

    def choices_to_join(self) -> int:
        return 1

    def process(self, trace: Trace) -> PitmanYor:
        """The one that gives the same chances to the first three customers, who sit together."""
        positions = self.positions(trace)[1 - self.unasked :]
        second = math.exp(trace.log_priors[positions[0]])
        third = math.exp(trace.log_priors[positions[self.choices_to_join()]])
        alpha = (1 - 2 * third + second) / (third - second) if third > second else math.nan
        discount = 1 - second * (1 + alpha)
        if 0 < discount < 1 and alpha > -discount:
            return PitmanYor(alpha, discount)
        return PitmanYor(1 / second - 1 if 0 < second < 1 else 1.0, 0.0)

    def log_density(self, trace: Trace, clusters: list[int], process: PitmanYor) -> float:
        return process.log_mass(clusters)

    def any_seating(self, clusters: list[int]) -> Seating:
        return self.seating(clusters, PitmanYor(1.0, 0.0), Rng(0))

    def seating(self, clusters: list[int], process: PitmanYor, rng: Rng) -> Seating:
        raise NotImplementedError


@dataclass(frozen=True)
class OneStep(Urn):
    """`sample(Categorical([*counts, alpha]))`, with the tables in the order of their opening."""

    def tables(self, trace: Trace) -> list[int]:
        clusters, count = [0] * self.unasked, self.unasked
        for i in self.positions(trace):
            option = int(trace.values[i])
            if not 0 <= option <= count:
                return clusters[:0]
            clusters.append((option - 1) % (count + 1) if self.new_first else option)
            count = max(count, clusters[-1] + 1)
        return clusters

    def seating(self, clusters: list[int], process: PitmanYor, rng: Rng) -> Seating:
        seating, count = Seating(), self.unasked
        for cluster in clusters[self.unasked :]:
            seating.tables.append(float((cluster + 1) % (count + 1) if self.new_first else cluster))
            count = max(count, cluster + 1)
        seating.numbers = list(range(count))
        return seating


@dataclass(frozen=True)
class TwoSteps(Urn):
    """A coin says whether to open a table. If not, a second choice says which to join."""

    # Whether that is of an earlier customer, as in the urn of Blackwell and MacQueen (1973).
    by_customer: bool

    def choices_to_join(self) -> int:
        return 2

    def tables(self, trace: Trace) -> list[int]:
        clusters, count, joining = [0] * self.unasked, self.unasked, False
        for i in self.positions(trace):
            option = int(trace.values[i])
            if not joining:
                joining = option == int(self.new_first)
                if not joining:
                    clusters.append(count)
                    count += 1
            elif 0 <= option < (len(clusters) if self.by_customer else count):
                clusters.append(clusters[option] if self.by_customer else option)
                joining = False
            else:
                return clusters[:0]
        return clusters[:0] if joining else clusters

    def log_density(self, trace: Trace, clusters: list[int], process: PitmanYor) -> float:
        sizes = tally(clusters, max(clusters) + 1)
        log_ways = sum([math.lgamma(size) for size in sizes]) if self.by_customer else 0.0
        return process.log_mass(clusters) - log_ways

    def seating(self, clusters: list[int], process: PitmanYor, rng: Rng) -> Seating:
        seating = Seating()
        members: list[list[int]] = []
        for customer, cluster in enumerate(clusters):
            opens = cluster == len(members)
            if customer >= self.unasked:
                seating.tables.append(float(opens != self.new_first))
            if opens:
                members.append([customer])
            else:
                earlier = members[cluster][rng.below(len(members[cluster]))]
                seating.tables.append(float(earlier if self.by_customer else cluster))
                members[cluster].append(customer)
        seating.numbers = list(range(len(members)))
        return seating


@dataclass(frozen=True)
class Seen:
    label: str
    coin: bool
    last: int  # of its possible values


def opening(model: Model, coordinate: float) -> tuple[list[Seen], bool]:
    """The first discrete choices of a run that has them at a coordinate; and if it has a `crp`."""
    seen = []

    def pick(address: int, label: str, dist: Distribution) -> Any:
        seen.append(Seen(label, isinstance(dist, Bernoulli), int(dist.from_normal(FAR))))
        return dist.from_normal(coordinate if seen[-1].last < FIRST_CHOICES else 0.0)

    def until(run: Pilot) -> Any:
        return run.calls > LOOK_AHEAD or run.discrete == FIRST_CHOICES or run.new.restaurants

    (run := Pilot(until=until, pick=pick)).play(model)
    return seen, bool(run.new.restaurants)


def restaurants_of(model: Model) -> Iterator[Any]:
    """The restaurant that a model declares, or else guesses at one that it writes out."""
    for first in (False, True):
        seen, declared = opening(model, -FAR if first else FAR)
        if declared:
            yield Sticks()
        if declared or not seen:
            return
        for label in dict.fromkeys(each.label for each in seen):
            lasts = [each.last for each in seen if each.label == label]
            if lasts[:4] in ([0, 1, 2, 3], [1, 2, 3, 4]):  # each has opened a table
                yield OneStep((label, label), lasts[0], first)
        for i, pick in enumerate(seen[1:-2]):  # each has joined the first table
            coin, _, next_coin, next_pick = seen[i : i + 4]
            labels = coin.label, pick.label
            if coin.coin and pick.last == 0 and labels == (next_coin.label, next_pick.label):
                unasked = all(each.label != coin.label for each in seen[:i])
                yield TwoSteps(labels, int(unasked), not first, next_pick.last == 1)
                break
