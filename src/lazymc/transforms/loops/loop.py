"""A loop that is being swept: what each iteration has chosen, and the means to run it again."""

import math
from typing import Any

from lazymc.compiler.primitives import attempt
from lazymc.deferred import dataclass
from lazymc.language.run import RUN
from lazymc.language.trace import CONTINUOUS, DISCRETE
from lazymc.transforms.loops.iteration import LOADING, IterationRun, position_in


@dataclass(frozen=True)
class Path:
    """One run of an iteration. Its choices are a stretch of the turn's `kept`."""

    first: int
    end: int
    log_prior: float
    logw: float
    prior: float = 1.0  # if it was listed, since its choices then have no log priors


@dataclass
class Loop:
    """Iteration i takes `carried[i]`, follows `paths[i]`, and hands on `carried[i + 1]`."""

    iteration: Any
    items: list[Any]
    shared: Any
    turn: IterationRun
    carried: list[Any]
    handed: list[Any]  # one item: what the latest run handed on
    paths: list[Path]
    start: int = 0  # the position in the trace where the loop began

    def play(self, index: int, carried: Any) -> bool:
        """Run one iteration, and say whether its weight is positive."""
        turn = self.turn
        turn.made.clear()
        turn.new.logw, turn.log_prior, turn.prior = 0.0, 0.0, 1.0
        turn.delayed = turn.outer.delayed = 0  # a rejection may have cut some forcing short
        self.handed[0] = carried
        RUN.set(turn)
        return attempt(self.iterate, index)

    def iterate(self, index: int) -> None:
        self.handed[0] = self.iteration(self.items[index], self.handed[0], self.shared)

    def keep(self) -> Path:
        """The latest run."""
        turn, first = self.turn, len(self.turn.kept)
        for choice in turn.made:
            turn.kept.append(choice)
        return Path(first, len(turn.kept), turn.log_prior, turn.new.logw, turn.prior)

    def load(self) -> bool:
        """Follow the chain's current state, and say whether it is one that a sweep may leave."""
        self.turn.mode = LOADING
        self.start = self.turn.outer.expected
        for index in range(len(self.items)):
            if not self.play(index, self.carried[index]):
                return False
            self.paths.append(self.keep())
            self.carried.append(self.handed[0])
        return True

    def log_weight(self) -> float:
        return sum([path.logw for path in self.paths], 0.0)

    def log_prior_ratio(self) -> float:
        """What the outer run is to find for the choices on the paths, once they are stored."""
        run, total = self.turn.outer, 0.0
        expected, run.expected = run.expected, self.start
        for path in self.paths:
            total += math.log(path.prior)
            for index in range(path.first, path.end):
                choice = self.turn.kept[index]
                total += choice.log_prior - run.old.log_priors[position_in(run, choice.address)]
        run.expected = expected
        return total

    def store(self) -> None:
        """Have the outer run hold the values on the paths. New addresses join its old trace."""
        run = self.turn.outer
        run.expected = self.start
        for path in self.paths:
            for index in range(path.first, path.end):
                choice = self.turn.kept[index]
                run.sweep.note(choice.address, True)
                position = position_in(run, choice.address)
                if position >= 0:
                    run.held[position] = choice.value
                else:
                    run.positions[choice.address] = len(run.held)
                    run.held.append(choice.value)
                    run.by_value.append(True)
                    run.old.addresses.append(choice.address)
                    run.old.log_priors.append(choice.log_prior)
                    run.old.kinds.append(DISCRETE if choice.discrete else CONTINUOUS)
