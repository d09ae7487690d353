"""A few runs from the prior in CPython, which find the candidates and count what they would cost.

They can only rule choices out. It takes `proof` to rule any in.
"""

import traceback
from collections import Counter
from dataclasses import field
from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.distributions import (
    Bernoulli,
    Beta,
    Binomial,
    Flat,
    Gamma,
    InverseGamma,
    Normal,
    Poisson,
    Uniform,
)
from lazymc.distributions.base import Distribution
from lazymc.distributions.observations import Weighted
from lazymc.errors import is_ours, quote
from lazymc.language.addresses import ROOT
from lazymc.language.model import Model
from lazymc.language.run import Rejected, Run
from lazymc.language.trace import DISCRETE
from lazymc.transforms.conjugacy.forms import Vector
from lazymc.transforms.conjugacy.lifting import at_lifted
from lazymc.transforms.conjugacy.marginalising import (
    REFERENCE,
    Label,
    Labels,
    Marginalising,
    chooser,
)
from lazymc.transforms.conjugacy.proof import NEEDED
from lazymc.transforms.conjugacy.sites import OPERATIONS_PER_ROW, NeedsVector, Searching
from lazymc.transforms.conjugacy.system import TooLarge
from lazymc.transforms.profile import GRADIENT_CHOICES

# The families that can be integrated out of each family of observations.
PRIORS: dict[type, tuple[type, ...]] = {
    Normal: (Normal, Flat),
    Poisson: (Gamma,),
    Bernoulli: (Beta,),
    Binomial: (Beta,),
}
# Of normals too, if a run makes several with one label. One alone is easy to move.
PRIORS_OF_PARTS = (Uniform, Gamma, InverseGamma)

MOST_TRIES, MOST_RUNS, MOST_WORK = 40, 12, 2_000
# In one run; trials of more would take CPython too long. Labels need only one run.
MOST_CONTINUOUS, MOST_DISCRETE = 20_000, 100_000
FEW_RUNS = 3  # enough if they have no candidate, or are alike

# CPython repeats some runs of any model, so they must not take it much longer than plain ones.
MOST_OPERATIONS, OPERATIONS_PER_CHOICE = 2_000_000, 300
OPERATIONS_PER_ELEMENT = 4  # of an array that is observed
TOO_LARGE = "The linear algebra would take too long."

# Costs, in units of a plain choice or weight.
SOLVER_COST = 10
# How many times as many runs an effective draw takes for each choice that is left in.
GAIN_PER_UNKNOWN, GAIN_IF_FUNNEL, GAIN_IF_SHIFTING = 0.4, 3.0, 30.0
GAIN_IF_EXACT = 8.0  # with no choices left, there is no warm-up and no proposal
MOST_GAIN, MOST_GAIN_IF_FUNNEL = 15.0, 60.0  # where moves that follow the gradient would serve
FEW = 10
WIDE = 3  # unknowns in an observation
SWEEP_COST = 15  # in plain runs
LEAST_SHARE = 0.2  # of all choices


@dataclass
class CountingRun(Run):
    """A run that counts the choices by label, and the observations that could bear on them."""

    counts: Counter[Label] = field(default_factory=Counter)
    sds: dict[Label, float] = field(default_factory=dict)  # of the last normal with each label
    observed: Counter[type] = field(default_factory=Counter)  # elements, by their family
    discrete: int = 0  # choices

    def choose(self, part: int, dist: Distribution) -> Any:
        self.discrete += dist.discrete
        if self.discrete > MOST_DISCRETE or len(self.new.kinds) - self.discrete >= MOST_CONTINUOUS:
            raise TooLarge
        unbounded = type(dist) is type(REFERENCE) and dist == REFERENCE
        self.counts[self.name, Flat if unbounded else type(dist)] += 1
        if isinstance(dist, Normal):
            self.sds[self.name, Normal] = dist.sd
        return super().choose(part, dist)

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        super().observe(dist, value, name)
        weighted_normal = isinstance(dist, Weighted) and type(dist.dist) is Normal
        if (family := Normal if weighted_normal else type(dist)) in PRIORS:
            self.observed[family] += np.size(value)


class Trials:
    """Some runs of a model that have positive weight."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.runs: list[CountingRun] = []
        self.counts: Counter[Label] = Counter()
        self.outcomes: dict[Labels, list[Marginalising] | str] = {}
        work = 0
        for key in range(MOST_TRIES):
            run = CountingRun(key=key)
            try:
                model.value(run)
            except Rejected:
                pass
            except Exception:  # it is too large, or has a fault that inference will meet too
                self.runs.clear()
                return
            else:
                self.runs.append(run)
                self.counts.update(run.counts)
            work += run.work
            fruitless = len(self.runs) >= FEW_RUNS and not self.candidates()
            long = work > MOST_WORK if key else run.discrete > MOST_CONTINUOUS
            if fruitless or long or len(self.runs) == MOST_RUNS:
                return

    def candidates(self) -> list[Label]:
        """The labels that suit some observation: the commonest first, then children first."""
        families = {prior for run in self.runs for of in run.observed for prior in PRIORS[of]}
        of_parts = PRIORS_OF_PARTS if Normal in families else ()
        several = {label for run in self.runs for label, count in run.counts.items() if count > 1}
        labels = [x for x in self.counts if x[1] in families or (x[1] in of_parts and x in several)]
        return sorted(labels, key=self.counts.__getitem__)[::-1]

    def obstacle(self, labels: Labels) -> str | None:
        """What goes wrong in these runs if the choices with some labels are unknown."""
        if labels not in self.outcomes:
            self.outcomes[labels] = self.repeat(labels)
        outcome = self.outcomes[labels]
        return outcome if isinstance(outcome, str) else None

    def telling(self) -> list[CountingRun]:
        """The runs worth repeating: a few, if all make the same continuous choices."""
        first = self.runs[0].new.addresses
        alike = all(run.new.addresses == first and not run.discrete for run in self.runs)
        return self.runs[:FEW_RUNS] if alike else self.runs

    def repeat(self, labels: Labels) -> list[Marginalising] | str:
        """The runs again, with vectors at each site that turns out to need one."""
        while True:
            try:
                return self.repeat_with(labels)
            except NeedsVector as need:
                labels |= {(need.args[0], Vector)}

    def repeat_with(self, labels: Labels) -> list[Marginalising] | str:
        again: list[Marginalising] = []
        lifted = Model(at_lifted(self.model.function, ROOT), self.model.args)
        for plain in self.telling():
            choices = sum(plain.counts[label] for label in labels) + plain.discrete
            limit = MOST_OPERATIONS / len(self.runs) + OPERATIONS_PER_CHOICE * choices
            if (
                plain.new.passed * OPERATIONS_PER_ROW
                + plain.observed.total() * OPERATIONS_PER_ELEMENT
                > limit
            ):
                return TOO_LARGE
            again.append(Searching(key=plain.key, chooses=chooser(labels)))
            again[-1].system.limit = limit
            try:
                lifted.value(again[-1])
                again[-1].integrate()
            except TooLarge:
                return TOO_LARGE
            except (Exception, Rejected) as error:
                frames = traceback.extract_tb(error.__traceback__)
                last = next((x for x in reversed(frames) if not is_ours(x.filename)), frames[-1])
                return quote(last.filename, last.lineno or 0, NEEDED)
            if not again[-1].new.values:  # there is no choice by which another run could differ
                return again * len(self.telling())
        return again

    def chooser(self, labels: Labels) -> Any:
        """The test for some labels that have no `obstacle`, and for the sites that they need."""
        return self.integrating(labels)[0].chooses

    def pays(self, labels: Labels) -> bool:
        """Whether a run that integrates is dearer by less than the runs that it would spare.

        The default kernel soon learns the shape of a few normals that are always the same ones.
        It cannot do that where they come and go, or where discrete choices decide what they do.
        """
        again = self.integrating(labels)
        counts = [len(run.holes) for run in again]
        observations = sum(run.observations for run in again)
        left = [kind for run in again for kind in run.new.kinds]
        if not observations or sum(counts) < LEAST_SHARE * (sum(counts) + len(left)):
            return False  # no observation bears on them, or other choices set the pace
        usual = sum(counts) / len(again)
        gain = 1 + GAIN_PER_UNKNOWN * usual
        sds = {tuple(map(run.sds.get, labels)) for run in self.runs}
        bending = any(run.system.sums != again[0].system.sums for run in again)
        if len(sds) > 1 or bending:
            # Other choices set their scale, which makes a funnel.
            gain *= max(usual / FEW, min(usual / 2, GAIN_IF_FUNNEL), 1)
        terms = sum(len(run.system.terms) for run in again)
        if not left:
            gain *= GAIN_IF_EXACT
        elif (
            DISCRETE in left and min(counts) >= 2 * GRADIENT_CHOICES and terms > WIDE * observations
        ):
            return False  # as in variable selection: a gradient costs far less than such a system
        elif DISCRETE in left or len(set(counts)) > 1:
            gain *= GAIN_IF_SHIFTING
        elif len(left) >= GRADIENT_CHOICES * len(again):
            return False  # the others need the gradient, which a marginal weight lacks
        elif not bending:
            gain = min(gain, MOST_GAIN_IF_FUNNEL if len(sds) > 1 else MOST_GAIN)
        return self.cost(labels) < gain

    def is_cheap(self, labels: Labels) -> bool:
        """Whether some observation bears on the unknowns, and they take no longer than a sweep."""
        observed = any(run.observations for run in self.integrating(labels))
        return observed and self.cost(labels) < SWEEP_COST

    def cost(self, labels: Labels) -> float:
        """Of a run that integrates, in plain runs."""
        costs = (
            SOLVER_COST + run.work + run.observations + len(run.holes)
            for run in self.integrating(labels)
        )
        return sum(costs) / sum(run.work for run in self.telling())

    def integrating(self, labels: Labels) -> list[Marginalising]:
        """The runs with some unknowns that have no `obstacle`."""
        again = self.outcomes[labels]
        assert not isinstance(again, str)
        return again
