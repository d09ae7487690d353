"""What a run has been asked for, and how far it has got."""

import math
from dataclasses import field
from typing import Any

from lazymc.deferred import dataclass
from lazymc.inference.arguments import options
from lazymc.inference.execution.costs import RunCost

USUAL_ESS, USUAL_SECONDS = 1000, 120.0
FIXED_RUN_ESS = 400  # what a run of given length needs, to pass (Vehtari et al. 2021)
FIRST_ROUND = 32
LONGEST_WARMUP = 2  # times the steps asked for, if a number was asked for
AMPLE_WARMUP = 1000  # steps, which are allowed however few were asked for


@dataclass(frozen=True)
class Goal:
    """When to stop: after `draws` more for each chain if that is given, and otherwise at `ess`."""

    ess: float
    draws: int | None
    thin: int | None
    seconds: float

    @staticmethod
    def of(ess: Any, draws: Any, thin: Any, max_seconds: Any) -> "Goal":
        """The goal that a user's options set."""
        ess, draws = options.positive("ess", ess), options.optional_count("draws", draws)
        if max_seconds is None:
            max_seconds = math.inf if draws else USUAL_SECONDS
        return Goal(
            FIXED_RUN_ESS if draws and ess == USUAL_ESS else ess,
            draws,
            options.optional_count("thin", thin),
            options.positive("max_seconds", max_seconds),
        )

    def steps(self, cost: float, chains: int) -> float:
        """The steps that each chain needs, if an effective draw takes `cost` of them."""
        return self.draws * (self.thin or 1) if self.draws else self.ess * max(cost, 1.0) / chains

    @property
    def longest_warmup(self) -> float:
        """In steps, unless the user says how many."""
        return max(LONGEST_WARMUP * self.steps(1, 1), AMPLE_WARMUP) if self.draws else math.inf


@dataclass
class Schedule:
    """How far a sampler has got, so that a copy of it can go on from any point."""

    left: float = 0.0  # steps of warm-up, those of this round included
    length: int = FIRST_ROUND  # of this round of warm-up
    begun: bool = False  # whether that round has
    extras: int = 0  # rounds granted only because the kernel had not settled
    warm: bool = False
    cost: float = 1.0  # a guess at the steps of one chain that an effective draw takes
    aim: float = 0.0  # the steps at which the next verdict is due, or 0 between calls
    leg: int = 0  # those at which thinning is next reviewed
    run: RunCost = field(default_factory=RunCost)
    work: int = 0  # of all chains, when this round began
    usual_work: int = 0  # of a warm-up with no shortcut, if this one took one
    step_work: float = 1.0  # in the last round
    recorded_thin: int = 0
