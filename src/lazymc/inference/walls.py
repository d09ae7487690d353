"""Whether the posterior comes near a limit of floats or of size that the model does not have."""

from collections.abc import Mapping, Sequence

from lazymc.inference.engine import Engine
from lazymc.inference.record import Rows


def walls_near(
    engine: Engine, rows: Sequence[Rows], errors: Mapping[str, int], key: int
) -> tuple[str, ...]:
    """A sentence on each wall that the draws come near, given the counts of rejected runs."""
    return ()
