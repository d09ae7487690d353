"""The runs that are made after a fit, which report observations and are not weighed by them."""

from collections.abc import Callable
from typing import Any

from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.language.run import Run


@dataclass
class AfterFit(Run):
    """`observe`, `factor` and the processes hand their work over to such a run."""

    def report(
        self, dist: Distribution, value: Any, name: str, weights: Any, skip_missing: bool
    ) -> Any:
        """Take the place of `observe`."""
        return value

    def report_factor(self, logw: Any, name: str | None) -> None:
        """Take the place of `factor`."""

    def in_order(self, address: int, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """What stands for a process whose answers depend on the order of asking."""
        return function
