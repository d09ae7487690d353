"""What a filter needs to take the weights of any model one after another."""

import math
from dataclasses import field

from lazymc.compiler.primitives import attempt
from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.step_size import RobbinsMonro
from lazymc.kernels.base import Kernel
from lazymc.kernels.gibbs.sticks import resample_sticks
from lazymc.kernels.moves.one_site import shift_coordinate
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.roles import STICK
from lazymc.language.run import RUN, Rejected, Run
from lazymc.language.trace import DISCRETE, label_of
from lazymc.transforms.loops.summed import Growing

ACCEPTANCE, FIRST_LOG_STEP = 0.4, -1.0
STICK_SHARE = 0.1  # of the sticks are moved singly: `resample_sticks` mostly redraws them all


@dataclass
class Stopping(Growing):
    """A run that ends once it has met `stop` weights, the last of them raised to a `power`."""

    power: float = 1.0

    def aim(self, done: float, stop: float) -> None:
        self.stop = math.ceil(stop)
        self.power = 1 - (self.stop - stop)

    def weigh(self, logw: float, what: str) -> None:
        last = self.new.passed + 1 >= self.stop
        Run.weigh(self, self.power * logw if last else logw, what)
        if last:
            raise Rejected


@dataclass(frozen=True)
class Stopped(Model):
    """A model whose runs keep their weight if they end by `Stopping`."""

    def __call__(self, run: Stopping) -> None:  # type: ignore[override]
        outer = RUN.get()
        whole = attempt(self.value, run)
        RUN.set(outer)
        if not whole and (run.new.logw == -math.inf or run.new.passed < run.stop):
            raise Rejected


@dataclass
class Rejuvenation(Kernel):
    """Moves single choices, so that the copies of a particle part (Gilks and Berzuini 2001).

    Given the usual `span` of a trace, a step is one move: mostly of the first choices, on which all
    others may depend, or of the latest. Without, it is a move of each continuous choice.
    """

    span: int = 0
    rows: dict[int, int] = field(default_factory=dict)  # of `steps`, by label
    steps: RobbinsMonro = field(default_factory=RobbinsMonro)

    def step(self, walker: Walker) -> bool:
        """A move keeps all choices up to its own, and no position depends on the trace."""
        rng = walker.rng
        if self.span > 0:
            distance = int(math.pow(self.span + 1, rng.uniform())) - 1
            position = distance if rng.uniform() < 0.5 else self.span - 1 - distance
            return position < len(walker.current.kinds) and self.move(walker, position)
        moved, position = walker.decide(resample_sticks(walker)), 0
        while position < len(walker.current.kinds):
            trace = walker.current
            if trace.kinds[position] != DISCRETE and (
                trace.names[position] != STICK or rng.uniform() < STICK_SHARE
            ):
                moved = self.move(walker, position) or moved
            position += 1
        return moved

    def move(self, walker: Walker, position: int) -> bool:
        label = label_of(walker.current, position)
        if label not in self.rows:
            self.rows[label] = len(self.steps.logs)
            self.steps.add(FIRST_LOG_STEP)
        row = self.rows[label]
        size = self.steps.draw(row, walker.rng)
        accepted = walker.decide(shift_coordinate(walker, position, size, True))
        self.steps.tune(row, accepted, ACCEPTANCE, 0.0)
        return accepted

    def freeze(self) -> None:
        self.steps.tuning = False
