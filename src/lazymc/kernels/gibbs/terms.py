"""Runs that can report the terms of their weight one by one."""

from typing import Any

from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.language.run import Run


@dataclass
class Termwise(Run):
    """A *probe* has no weight. It reports each element of each `observe` and `factor` as a term."""

    def is_probe(self) -> bool:
        return False

    def at_term(self, logw: float) -> None:
        """Note the next term."""

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        if not self.is_probe():
            Run.observe(self, dist, value, name)
            return
        log_densities = dist.log_prob(value)
        if isinstance(log_densities, (int, float)):
            self.weigh(float(log_densities), "`observe`")
        else:
            self.weigh_elements(log_densities, 0.0)

    def weigh_elements(self, logws: Any, total: float) -> None:
        if not self.is_probe():
            Run.weigh_elements(self, logws, total)
            return
        for logw in logws.ravel():
            self.at_term(float(logw))
        self.work += 1 + (int(logws.size) >> 2)

    def weigh(self, logw: float, what: str) -> None:
        if not self.is_probe():
            Run.weigh(self, logw, what)
            return
        self.work += 1
        self.new.passed += 1
        self.at_term(logw)
