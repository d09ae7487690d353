"""Gives chains particle MCMC, at their start or in warm-up, if the model suits it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lazymc.compiler.ir import CompileError
from lazymc.deadline import deadline
from lazymc.errors import ModelError
from lazymc.inference.execution.chains import Chain, advance
from lazymc.inference.execution.engine import Engine
from lazymc.inference.planning.plan import Method, starts_with_particles
from lazymc.transforms import sequence

if TYPE_CHECKING:
    from lazymc.inference.particles.pilot_search import PilotSearch, Tuned

SEARCHES = 4  # for the parameters: chains that start apart let R-hat see a second mode
TIME_SHARE = 0.6
SLOWER = 4


class ParticleTuner:
    """What is known of particles for one model. Each thing is worked out when first needed."""

    def __init__(self, engine: Engine, key: int) -> None:
        self.engine, self.key = engine, key
        self.obstacle = ""  # a message on a step that no particle survives
        self.tuned: Tuned | None = None
        self.lost_to = 0.0  # the cost of the latest rival

    def __deepcopy__(self, memo: Any) -> "ParticleTuner":
        return self

    @cached_property
    def sequence(self) -> sequence.Sequence:
        engine = self.engine
        unfit = engine.calls_python or engine.failed_check or engine.original.reject_on
        if unfit or engine.model.has_exact_updates():
            return sequence.Sequence()
        return sequence.sequence_of(engine.tabulated or sequence.weighing_part(engine.model))

    def may_suit(self) -> bool:
        return self.engine.native and self.sequence.stepwise

    def has_memory(self) -> bool:
        """Whether it is a sequence whose steps depend on those before."""
        return bool(self.may_suit() and self.located and self.located.layout.lag != 0)

    def is_markov(self) -> bool:
        return bool(self.may_suit() and self.located and self.located.layout.lag > 0)

    def comes_first(self) -> bool:
        """Whether to try particles before any other method."""
        return starts_with_particles(self.sequence)

    @cached_property
    def located(self) -> "PilotSearch | None":
        from lazymc.inference.particles.pilot import Pilot
        from lazymc.inference.particles.pilot_search import PilotSearch

        with self.giving_up():
            pilot = Pilot(self.engine, self.key, deadline().after(TIME_SHARE))
            return PilotSearch.by(
                pilot, SEARCHES, self.sequence.counts or self.sequence.simulations
            )
        return None

    def tune(self, rival: float) -> "Tuned | None":
        """The best method, if an effective draw takes less work with it than with a rival.

        Tuning stops once it is sure to lose. It is tried again only against a much slower rival.
        """
        from lazymc.inference.particles.tuning import best_method

        if not self.tuned and rival > SLOWER * self.lost_to and self.located:
            self.lost_to = rival
            with self.giving_up():
                tuned = best_method(self.located, rival)
                self.tuned = tuned if tuned.cost < rival else None
        return self.tuned if self.tuned and self.tuned.cost < rival else None

    @contextmanager
    def giving_up(self) -> Iterator[None]:
        from lazymc.inference.particles.failures import CPythonGoesOn
        from lazymc.inference.particles.pilot import Unsuitable

        try:
            yield
        except Unsuitable as error:
            self.obstacle = "".join(error.args)
        except (CompileError, CPythonGoesOn):
            pass

    def start(self, chains: Sequence[Chain]) -> Method | None:
        """The method, if the chains have been started with one."""
        if not (self.comes_first() and self.adopt(chains, math.inf) and self.tuned):
            return None
        return Method.PARTICLE_GIBBS if self.tuned.updates else Method.PARTICLE_MARGINAL

    def adopt(self, chains: Sequence[Chain], cost: float) -> bool:
        """Take over, if an effective draw would take less than so much work; say whether it did."""
        if not (self.may_suit() and (tuned := self.tune(cost)) and self.located):
            return False
        from lazymc.inference.particles.pilot_search import start_chains

        with self.giving_up():
            start_chains(self.located, tuned, chains)
            self.engine.forget(advance)
            return True
        self.tuned, self.lost_to = None, math.inf
        return False

    def for_evidence(self, end: float) -> "Tuned | None":
        """The sizes and proposal for estimates, if particles serve and the prior is proper."""
        from lazymc.inference.particles.tuning import tuned_for_evidence

        if self.may_suit() and (located := self.located) and not located.pilot.run.old.improper:
            with self.giving_up():
                located.pilot.end, tuned = end, self.tuned
                return tuned if tuned and not tuned.updates else tuned_for_evidence(located)
        return None

    @contextmanager
    def naming_step(self) -> Iterator[None]:
        """If no other search finds a start either, the filter's account of why is the better."""
        try:
            yield
        except ModelError as error:
            if not self.obstacle:
                raise
            raise ModelError(self.obstacle) from error
