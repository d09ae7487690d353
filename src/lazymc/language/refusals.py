"""What `sample` and `observe` say to arguments that they cannot take."""

from typing import Any, NoReturn

import numpy as np

from lazymc.distributions.base import Distribution
from lazymc.distributions.observations import is_missing
from lazymc.errors import brief, fail

SKIP_THEM = "leave out the missing values, or pass `skip_missing=True`."
FOREIGN = ("scipy.stats", "torch", "numpyro", "pyro", "pytensor", "tensorflow")  # by module


def refuse_distribution(usage: str, given: Any) -> NoReturn:
    """Say why something that was passed as a distribution is none."""
    fix = f"write `{usage}`."
    if isinstance(given, str):
        fix = f"write `{usage}`. Names are optional, and go in `name=`."
    elif isinstance(given, type) and issubclass(given, Distribution):
        fix = f"give it its parameters, as in `{given.__name__}(...)`."
    elif hasattr(given, "distribution"):
        fix = "use its `.distribution()`."
    elif type(given).__module__.startswith(FOREIGN):
        fix = "use one of lazymc's distributions, or subclass `lazymc.Distribution`."
    fail(f"`{usage.partition('(')[0]}` needs a distribution first, not {brief(given)}", fix)


def refuse_observation(dist: Distribution, value: Any, logw: float) -> NoReturn:
    """Say why an observation has no usable density."""
    flat = np.asarray(value, dtype=object if dist.whole_values else None).ravel()
    for position, item in enumerate(flat):
        if is_missing(item):
            where = f" at position {position}" if np.ndim(value) else ""
            fail(f"the observed value{where} is NaN", SKIP_THEM)
    fail(f"the log density of {brief(value)} under {dist.describe()} is {logw}")
