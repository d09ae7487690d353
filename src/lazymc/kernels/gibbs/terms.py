"""The terms that an observation adds to the log density."""

from typing import Any

from lazymc.distributions.base import Distribution


def append_log_densities(terms: list[float], dist: Distribution, value: Any) -> int:
    """Add one for each element, and give the work that it took."""
    log_densities = dist.log_prob(value)
    if isinstance(log_densities, (int, float)):
        terms.append(float(log_densities))
        return 1
    for log_density in log_densities.ravel():
        terms.append(float(log_density))
    return 1 + (int(log_densities.size) >> 2)
