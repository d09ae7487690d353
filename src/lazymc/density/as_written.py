"""The density of a model's values as they are written, at an unconstrained position.

It has no Jacobian: neither that of the positions, nor that of the simpler choices from which a
simplex or a correlation matrix is made. Its highest point is the MAP estimate.
"""

from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.density.unconstrain import Unconstrained, UnconstrainedRun, carry_out
from lazymc.distributions.base import Distribution
from lazymc.language.model import Model
from lazymc.language.run import Run


@dataclass
class AsWrittenRun(UnconstrainedRun):
    def sample(self, address: int, dist: Distribution, size: Any, name: str | None) -> Any:
        log_prior, made = self.log_held, self.made
        value = Run.sample(self, address, dist, size, name)
        if not dist.discrete and isinstance(value, (float, np.ndarray)) and self.made > made:
            self.log_held = log_prior + dist.log_likelihood(value)
        return value

    def cancel(self, dist: Distribution, value: float) -> None:
        """The density of a `Flat` is 1 already."""


def run_as_written(model: Model, unconstrained: Unconstrained) -> None:
    """Like `run_unconstrained`."""
    carry_out(model, AsWrittenRun(old=unconstrained.trace, unconstrained=unconstrained))
