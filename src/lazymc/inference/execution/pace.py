"""How many steps to take between looks at the clock, and at Ctrl-C."""

import time
from collections.abc import Callable

from lazymc.deferred import dataclass

GROWTH = 64  # the first steps may be far quicker than later ones


@dataclass
class Pace:
    """Of one sort of step, as last measured."""

    seconds: float = 0.0  # for each step
    most: int = 1  # that the measurement vouches for

    def allowance(self, seconds: float) -> Callable[[int], int]:
        """A function from a running count of steps to how many more fit in some seconds.

        The time runs from its first call.
        """
        end = looked = 0.0
        counted, over = 0, False

        def allowed(count: int) -> int:
            nonlocal end, looked, counted, over
            now = time.perf_counter()
            if not end:
                end = now + seconds
            elif count > counted:
                self.seconds = (now - looked) / (count - counted)
                self.most = GROWTH * (count - counted)
                over = now > end - seconds / 2
            looked, counted = now, count
            fitting = (end - now) / max(self.seconds, 1e-10)
            return 0 if over else int(max(min(fitting, self.most), 1))

        return allowed
