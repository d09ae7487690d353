"""What a posterior knows of the run that made it."""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from typing import Any, ClassVar

from lazymc.deferred import dataclass
from lazymc.draws.causes import Cause
from lazymc.draws.draws import Draws
from lazymc.draws.storage import Arrays
from lazymc.draws.verdict import APPROXIMATION, Trouble, Verdict, judge
from lazymc.errors import Arithmetic
from lazymc.inference.driver.resuming import Paused
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import Goal
from lazymc.inference.execution.engine import Engine
from lazymc.inference.results.rows import Rows
from lazymc.inference.results.values import Results
from lazymc.inference.validation.changes import watched
from lazymc.kernels.base import Kernel

EVENTS = {
    Arithmetic.OVERFLOW.value: "overflowed",
    Arithmetic.ROUNDING.value: "rounded a number to a value that it may not have",
    Arithmetic.SIZE.value: "met a limit of size",
    Arithmetic.UNSOLVED.value: "had an ODE that could not be solved",
}


@dataclass(frozen=True)
class Origin:
    """Where draws came from."""

    title: str
    native: bool
    reason: str  # why they were not made by machine code
    seconds: dict[str, float]
    results: Results
    rows: Sequence[Rows]
    independent: bool = False
    errors: dict[str, int] = field(default_factory=dict)  # runs rejected, by class of exception
    interrupted: bool = False
    warming: bool = False  # whether the draws are from warm-up
    chains: tuple[Sampler, Goal] | None = None  # as they were left
    revive: Callable[[], tuple[Sampler | Paused, Goal]] | None = None  # those in `file`
    file: tuple[dict[str, Any], Arrays] | None = None  # what it was loaded from
    estimates: dict[str, Any] = field(default_factory=dict)  # of the evidence, in plain values
    later: Callable[["Origin", str], dict[str, Any]] | None = None  # makes one that is lacking
    tuning: tuple[Kernel, ...] = ()  # the kernels that moved its particles, still adapting
    PLAIN: ClassVar = (
        "estimates",
        "title",
        "native",
        "reason",
        "seconds",
        "independent",
        "errors",
        "interrupted",
        "warming",
    )

    @property
    def notes(self) -> list[str]:
        """What a reader of the draws should know about the run."""
        notes = [
            f"{n:,} run{'s' * (n != 1)} {EVENTS.get(name, f'raised {name}')}, and had weight zero."
            for name, n in self.errors.items()
        ]
        if self.interrupted:
            notes.append("The run was stopped early.")
        if self.reason:
            notes.append(f"The model ran in CPython, not as machine code: {self.reason}")
        return notes

    def estimate(self, name: str, lacking: str) -> Any:
        """One of the `estimates`. `lacking` says why, if there is none."""
        if name not in self.estimates and self.later:
            self.estimates.update(self.later(self, name))
        if name not in self.estimates:
            raise AttributeError(lacking)
        return self.estimates[name]

    @staticmethod
    def of(engine: Engine, results: Results, rows: Sequence[Rows], **more: Any) -> "Origin":
        title = getattr(engine.model.function, "__name__", "model")
        seconds = dict(engine.clock.seconds)
        watched(results)
        return Origin(title, engine.native, engine.reason, seconds, results, rows, **more)

    @staticmethod
    def of_chains(sampler: Sampler, goal: Goal, interrupted: bool = False) -> "Origin":
        return Origin.of(
            sampler.engine,
            sampler.results,
            sampler.rows(),
            errors=sampler.errors(),
            interrupted=interrupted,
            warming=not sampler.frozen,
            chains=(sampler, goal),
        )

    def judge(self, draws: Draws, target: float) -> Verdict:
        """The verdict on some draws. Independent ones have no mixing that could be at fault."""
        verdict = judge(draws, target)
        if self.independent and (draws.weights_ess is None or draws.weights_ess >= target):
            causes = (Cause.WALL, Cause.UNEXPLORED)
            gaps = tuple(
                x for x in verdict.troubles if x.cause in causes or x.name == APPROXIMATION
            )
            return replace(verdict, troubles=gaps, target=min(target, verdict.least_ess))
        if self.warming:
            trouble = Trouble("the run", "was stopped in warm-up", Cause.TOO_SHORT)
            return replace(verdict, troubles=(trouble, *verdict.troubles))
        return verdict


class Outcome:
    """Draws with their verdict and origin. A subclass may work out each when it is first read."""

    def __init__(self, draws: Draws, verdict: Verdict, origin: Origin) -> None:
        self.draws, self.verdict, self.origin = draws, verdict, origin

    def warning(self) -> str:
        """What the caller should be told at once, if anything."""
        return "" if self.verdict.converged else str(self.verdict)
