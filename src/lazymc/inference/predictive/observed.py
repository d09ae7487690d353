"""The observed values of a model, and the log density of each in every draw."""

import warnings

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.primitives import fields_of
from lazymc.compiler.stack import on_deep_stack
from lazymc.deferred import dataclass
from lazymc.errors import quote, user_frame_depth
from lazymc.inference.driver.origin import Origin
from lazymc.inference.predictive.ledger import Ledger
from lazymc.inference.predictive.replaying import (
    Column,
    Predictor,
    Scorer,
    close,
    fitted_model,
    read_blocks,
    replay,
)
from lazymc.inference.predictive.runs import Reading
from lazymc.language.run import Run
from lazymc.language.walls import quiet_floats

UNNAMED_FACTOR = "this `factor` has no name, so the log likelihood and LOO leave it out"
NAME_IT = 'Fix: if it weighs data, give it the name of the other rows, as in `factor(logw, "y")`.'


def observed_columns(model: Predictor, choices: list[float], key: int) -> dict[str, Column]:
    """The values that one run is given to observe, by name."""
    ledger, columns = Ledger(), dict[str, Column]()
    with quiet_floats():
        close(ledger, model.play(choices, key, None, Reading)[1])
    read_blocks(ledger, columns, 0, 1)
    return columns


@dataclass(frozen=True)
class LogLikelihood:
    """The log density of each observation, as chains by draws by its own axes, for each name.

    One that is missing has NaN in every draw.
    """

    arrays: dict[str, NDArray[np.float64]]
    picked: NDArray[np.int64]  # the number of each draw in its chain
    left_out: str  # the lines of each `factor` that has no name, with advice

    def warn(self) -> None:
        if self.left_out:
            warnings.warn(self.left_out, UserWarning, stacklevel=user_frame_depth())


def log_likelihood(origin: Origin) -> LogLikelihood:
    return on_deep_stack(lambda: scored(origin, Scorer(*fields_of(fitted_model(origin)))))


def scored(origin: Origin, model: Scorer) -> LogLikelihood:
    found = replay(origin, model, 0)
    arrays = found.arrays()
    for terms in arrays.values():
        if (np.isnan(terms) != np.isnan(terms[0, 0])).any():
            raise ValueError(
                "pointwise log likelihoods need the same observations in every run, with the same "
                "`name=` for each row whether `observe` or `factor` weighs it"
            )
    lines: list[tuple[str, int]] = []
    if found.remarkable >= 0:
        with quiet_floats():
            model.play(Run(), found.choices(found.remarkable), lines)
    remarks = [quote(*line, UNNAMED_FACTOR) for line in sorted(set(lines))]
    return LogLikelihood(arrays, found.picked, "\n".join([*remarks, NAME_IT]) if remarks else "")
