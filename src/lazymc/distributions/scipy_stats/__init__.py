"""The densities and tails of `scipy.stats`, for compiled code, by our own distributions."""

from typing import Any

from lazymc.compiler.primitives import RECORD_MAKERS


def record_of(value: Any) -> Any:
    from lazymc.distributions.scipy_stats import records  # `scipy.stats` is slow to import

    return records.record_of(value)


RECORD_MAKERS["scipy.stats"] = record_of
