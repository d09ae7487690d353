"""Pilot runs: a first look at a model, in CPython and from its prior, with no weight worked out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lazymc.compiler.primitives import survives
from lazymc.deferred import dataclass
from lazymc.density.vagueness import moderated
from lazymc.distributions.base import Distribution
from lazymc.language.model import Model
from lazymc.language.rng import normal_at
from lazymc.language.run import Rejected, Run
from lazymc.language.trace import CONTINUOUS

CALM = 0.2  # the standard deviation of the coordinates of a `CalmPilot`
LOOK_AHEAD = 5_000  # calls, within which a model must make the choice that a search is after


@dataclass
class Pilot(Run):
    """Counts the choices and weights of a run, and goes on past a failed condition."""

    until: Callable[["Pilot"], Any] = lambda run: False  # whether enough has been seen
    # The value of a discrete choice, given its address, label and distribution; or None to draw it.
    pick: Callable[[int, str, Distribution], Any] = lambda address, label, dist: None
    calls: int = 0  # choices and weights
    discrete: int = 0  # choices
    observed: int = 0  # elements

    def play(self, model: Model) -> bool:
        """Run a model, and say whether it got to its end."""
        return survives(model.value, self)

    def choose(self, part: int, dist: Distribution) -> Any:
        self.discrete += dist.discrete
        value = self.pick(self.address_of(part, dist), self.name, dist) if dist.discrete else None
        self.weigh(0.0, "")
        return super().choose(part, dist) if value is None else value

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        self.observed += np.size(value)
        self.weigh(0.0, "")

    def weigh(self, logw: float, what: str) -> None:
        self.calls += 1
        if self.until(self):
            raise Rejected

    def reject(self) -> None:
        """Go on past a failed condition."""


class CalmPilot(Pilot):
    """Keeps its continuous choices moderate, for a model whose runs from the prior overflow."""

    def choose(self, part: int, dist: Distribution) -> Any:
        if dist.discrete:
            return super().choose(part, dist)
        self.weigh(0.0, "")
        address = self.address_of(part, dist)
        z = moderated(dist, CALM * normal_at(self.key, address))
        self.note(address, value := dist.from_normal(z), z, 0.0, CONTINUOUS)
        return value
