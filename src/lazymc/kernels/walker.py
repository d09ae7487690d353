"""What a kernel works on: a chain's current trace, and the means to propose the next.

A choice has a *value*, and a *coordinate*: the standard normal number from which the value is made.
A *wall* is where a run fails only for overflow, rounding or size (see `lazymc.language.walls`).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any

from lazymc.compiler.primitives import EXCUSED, attempt, attempt_model, compiled, refill
from lazymc.compiler.signatures import Linked
from lazymc.deferred import dataclass
from lazymc.errors import Arithmetic, Disagreement, fail
from lazymc.language.constraints import BY_ADDRESS, BY_POSITION, GUESSED
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.language.sweeping import NO_SWEEP
from lazymc.language.trace import CONTINUOUS, DISCRETE, Trace
from lazymc.language.walls import wall_behind

STEEPEST = 100.0  # in log prior: 14 standard deviations from the centre of a normal
ROUNDING = 1e-10  # a log ratio this near 0 takes no random number, so both speeds stay in step
# CPython repeats a run that meets a wall. Counting that as work steers tuning away from it.
WALL_WORK, WALL_RUNS = 1000, 20
# What NUTS notes of a trajectory, by ArviZ's names. A divergence stands until a draw is kept.
STATS = ("diverging", "energy", "n_steps", "step_size", "acceptance_rate")


@dataclass
class Walker:
    """One chain. A move takes three calls:

    held = walker.hold_coordinates()    # or hold_values(); then change some of the numbers
    log_ratio = walker.propose()        # run the model on them
    walker.decide(log_ratio)            # accept or reject
    """

    model: Callable[[Run], None]
    rng: Rng
    run: Run
    beta: float = 1.0  # the power to which the weights are raised; weight zero stays zero
    changes: int = 0  # the number of accepted moves that changed some value
    stats: list[float] = field(default_factory=list)  # the `STATS`, if NUTS is among the moves

    @property
    def current(self) -> Trace:
        """The state of the chain. Only `decide` and `accept` change it."""
        return self.run.old

    @property
    def proposed(self) -> Trace:
        """The latest proposal. It stops short where its weight became zero."""
        return self.run.new

    def hold_values(self) -> list[float]:
        """Start a move in which choices keep their values. Returns these, for it to change."""
        return self.hold(self.run.old.values, True)

    def hold_coordinates(self) -> list[float]:
        """Start a move in which choices keep their coordinates. Returns these, to change."""
        if not self.run.old.located:
            self.locate()
        return self.hold(self.run.old.coordinates, False)

    def hold_nothing(self) -> None:
        """Start a move that draws every choice afresh from its prior."""
        held = self.hold(self.run.old.values, False)
        for i in range(len(held)):
            held[i] = self.rng.normal()

    def hold(self, numbers: list[float], by_value: bool) -> list[float]:
        """Start a move from these numbers, with new draws for any new addresses."""
        run = self.run
        run.held[:] = numbers
        refill(run.by_value, by_value, len(numbers))
        run.key = self.rng.key()
        return run.held

    def constrain(self, trace: Trace, match: int = BY_ADDRESS) -> None:
        """Start a move from another trace, or by another `match`. It holds for one run."""
        asked = self.run.constraints
        asked.state, asked.replaced, asked.match = self.run.old, True, match
        asked.cursors.clear()
        self.run.follow(trace)

    def release(self) -> None:
        """Lift the constraints that hold for one run."""
        asked = self.run.constraints
        asked.focus, asked.steepest, asked.last, asked.noting = -1, math.inf, -1, False
        if asked.replaced:
            asked.replaced, asked.match = False, BY_ADDRESS
            self.run.follow(asked.state)

    def evaluate(self, sound: bool = False) -> bool:
        """Run the model on the held numbers, and say whether the weight is positive.

        A run that overflows, rounds to an invalid value or grows too large has weight zero. If it
        is known to be `sound` but for rounding, so has one with any arithmetic error.
        """
        if compiled():  # which leaves all errors to CPython
            alive, raised = attempt_model(self.model, self.run)
            if raised:
                self.run.errors[raised] = self.run.errors.get(raised, 0) + 1
                self.run.new.logw = -math.inf
            self.release()
            return alive
        try:
            return attempt(self.model, self.run)
        except Exception as error:
            if not self.reject_at_wall(error, sound):
                raise
            return False
        finally:
            self.release()

    def evaluate_values(self, values: Sequence[float]) -> bool:
        """Like `evaluate`, on the values of a kept draw in order. The current state is lost."""
        self.hold_in_order(values)
        return self.evaluate()

    def hold_in_order(self, values: Sequence[float]) -> None:
        """Start a run that takes these values, whatever their addresses."""
        trace = self.current
        trace.clear()
        trace.logw = -math.inf
        for value in values:
            whole = value % 1 == 0 and abs(value) < 2**53
            trace.add(GUESSED, value, 0.0, 0.0, DISCRETE if whole else CONTINUOUS)
        self.constrain(trace, BY_POSITION)
        self.hold_values()

    def reject_at_wall(self, error: Exception, sound: bool = False) -> Arithmetic | None:
        """Give weight zero to the run that has just raised, unless the model is at fault."""
        run = self.run
        wall = wall_behind(error, self.model, run.new, run.old) if run.weighing else None
        if sound and isinstance(error, ArithmeticError | ValueError):
            wall = wall or Arithmetic.ROUNDING
        if wall:
            if run.sweep.way != NO_SWEEP:  # which has no way to go on, or back
                raise Disagreement from error
            run.errors[wall.value] = run.errors.get(wall.value, 0) + 1
            run.work += WALL_WORK + WALL_RUNS * (len(run.new.values) + run.new.passed)
            run.new.logw = -math.inf
            EXCUSED.set(True)
        return wall

    def propose(self) -> float:
        """Run the model on the held numbers, and return the log Metropolis ratio.

        The ratio has the weights, and the priors of the choices held by value. It is complete if
        the change was reversible for the standard normal (coordinates) or symmetric (values). New
        and dropped choices come from their priors, so they cancel.
        """
        run = self.run
        if not self.evaluate() or len(run.new.addresses) > run.constraints.longest:
            return -math.inf
        if run.new.improper != run.old.improper:
            fail(
                "an unbounded `Flat` is read by some runs and not by others, so their odds are "
                "undefined",
                "sample it in every run, or give it a proper prior.",
            )
        return self.beta * (run.new.logw - run.old.logw) + run.log_prior_ratio

    def propose_near(self) -> float:
        """Like `propose`, but a held value whose prior changes absurdly rejects the move."""
        self.run.constraints.steepest = STEEPEST
        return self.propose()

    def decide(self, log_ratio: float) -> bool:
        """Accept the proposal with probability `min(1, exp(log_ratio))`."""
        sure = log_ratio > -ROUNDING
        if sure or (log_ratio > -math.inf and self.rng.uniform() < math.exp(log_ratio)):
            self.accept()
            return True
        return False

    def accept(self) -> None:
        """Make the proposal the current state."""
        run = self.run
        old, new = run.old, run.new
        if new.values != old.values or new.addresses != old.addresses:
            self.changes += 1
        run.follow(new)
        run.new = old

    def repeat(self) -> None:
        """Run the current state again, to fill in what the run's flags now ask for."""
        self.hold_values()
        if not (self.evaluate() if compiled() else self.evaluate_again()):
            fail(
                "the model gave two different weights for the same choices",
                "draw all random numbers with `sample`, and do not change the data.",
            )

    def evaluate_again(self) -> bool:
        """Like `evaluate`, for the current state, which cannot be rejected any more."""
        try:
            return attempt(self.model, self.run)
        except Exception as error:
            partial = getattr(source_of(self.model), "partial", False)
            if partial and wall_behind(error, self.model, self.run.new, Trace()):
                raise Disagreement from error  # only the model as written keeps away from it
            raise
        finally:
            self.release()

    def locate(self) -> None:
        """Bring the coordinates up to date with the values."""
        locating, self.run.locating = self.run.locating, True
        self.repeat()
        self.run.locating = locating
        self.accept()

    def locate_continuous(self) -> None:
        """Like `locate`, for a move that needs no coordinate of a discrete choice."""
        trace = self.run.old
        for i in range(0 if trace.located else len(trace.kinds)):
            if trace.kinds[i] != DISCRETE and math.isnan(trace.coordinates[i]):
                self.locate()
                return


def source_of(model: Any) -> Any:
    """The `Model` behind a walker's."""
    return model.data if isinstance(model, Linked) else model  # type: ignore[attr-defined]
