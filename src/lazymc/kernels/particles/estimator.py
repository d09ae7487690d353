"""The filter of one model, which is compiled with the model and called by pointer."""

import math
from dataclasses import field
from typing import Any

from lazymc.compiler.continuations import RETURNED, Call, resumable
from lazymc.compiler.primitives import compiled, transient
from lazymc.deferred import dataclass
from lazymc.density.linking import natively
from lazymc.kernels.particles.filter import make_pass
from lazymc.kernels.particles.run import SCORE, SURVEY, ParticleRun
from lazymc.kernels.particles.stepping import score, trace
from lazymc.language.addresses import ROOT, at
from lazymc.language.model import Model
from lazymc.language.run import RUN
from lazymc.transforms.agreement import FailedCheck
from lazymc.transforms.sequence import weighing_part


@resumable
def run_model(model: Model) -> None:
    at(model.function, ROOT)(*model.args)


def do_task(model: Model, run: ParticleRun) -> None:
    outer = RUN.get()
    RUN.set(run)
    call = Call(run_model, weighing_part(model))
    if run.task == SCORE:
        run.log_estimate = score(call, run)
    elif run.task == SURVEY:
        run.families.clear()
        run.log_estimate = 0.0 if trace(call, run) == RETURNED else -math.inf
    else:
        make_pass(call, run)
    run.answers_given += 1
    RUN.set(outer)


def filter_for(model: Any) -> Any:
    """`do_task` for a compiled model."""
    return model.sibling(do_task, ParticleRun())


def is_filter(linked: Any) -> bool:
    return linked.function is do_task


@dataclass
class Estimator:
    """Each chain has its own."""

    filter: Any
    run: ParticleRun = field(default_factory=ParticleRun)

    def ask(self, task: int, seed: int, needed: float = math.inf) -> float:
        """Do a task at `run.position`. CPython cannot pause a run, so it too calls machine code."""
        run = self.run
        run.task, run.seed, run.needed = task, seed, needed
        if compiled():
            transient(self.filter, run)
        else:
            given = run.answers_given
            natively(self.filter, answer, self)
            if self.run.answers_given == given:
                raise FailedCheck
        return self.run.log_estimate


def answer(estimator: Estimator) -> None:
    estimator.filter(estimator.run)
