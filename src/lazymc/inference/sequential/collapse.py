"""Says at which step and line of a model the weights of particles collapse."""

import linecache
import math
import os
from contextlib import suppress

import numpy as np

from lazymc.errors import ModelError, quote, user_frame
from lazymc.inference.estimators.pilots import WITNESSES, Pilot
from lazymc.inference.estimators.replicates import Replicates
from lazymc.inference.estimators.smc import END
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.language.trace import Trace

LEAST_ESS = 100  # of one stage's weights, over all passes
MOST_WORK = 200_000  # of the replays for one message
UNREACHED = (
    "check that the model can give these data. If it can, make the choices before this line lead "
    "there more often, or use `infer`, which searches for such runs."
)

Position = tuple[str, int]


class Noting(Run):
    """A run that notes each weight, with its line and the number of choices before it."""

    def __init__(self) -> None:
        super().__init__()
        self.logws: list[float] = []
        self.lines: list[Position] = []
        self.choices: list[int] = []

    def weigh(self, logw: float, what: str) -> None:
        frame = user_frame()
        self.lines.append((frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0))
        self.logws.append(logw)
        self.choices.append(len(self.new.addresses))
        super().weigh(logw, what)

    def reject(self) -> None:
        self.logws[-1:] = [-math.inf] * len(self.logws[-1:])
        super().reject()


def noted_run(model: Model, trace: Trace, key: int) -> Noting:
    """A run in CPython that holds the values of a trace, as far as it gets."""
    walker = Walker(model, Rng(key), run := Noting())
    run.follow(trace)
    walker.hold_values()
    with suppress(Exception):
        walker.evaluate()
    return run


def worst_weight(pilot: Pilot, index: int) -> tuple[int, Position]:
    """The step that ends most runs in a stage, or else whose weight varies most; and its line."""
    stage, witnesses, runs = pilot.stages[index], pilot.witnesses[index], list[Noting]()
    while len(runs) < WITNESSES and sum(run.work for run in runs) < MOST_WORK:
        trace = witnesses.trace(len(runs)) if witnesses.ends else Trace()
        runs.append(noted_run(pilot.runner.engine.untransformed, trace, len(runs)))
    first = 0 if stage.source.stop == END else max(int(stage.source.stop) - 1, 0)
    last = min(max(len(run.logws) for run in runs), math.ceil(stage.target.stop))

    def harm(step: int) -> tuple[float, float]:
        logws = np.array([run.logws[step] for run in runs if step < len(run.logws)])
        dead = np.isneginf(logws).mean()
        return dead, 0.0 if dead else logws.clip(-1e100).var()

    if last == 0:
        return 0, ("", 0)
    step = max(range(min(first, last - 1), last), key=harm)
    return step + 1, next(run.lines[step] for run in runs if step < len(run.logws))


def place_of(pilot: Pilot, index: int) -> str:
    """Where a stage's weights come from. A step is one `observe`, `factor` or `condition`."""
    step, (filename, line) = worst_weight(pilot, index)
    stage, text = pilot.stages[index], linecache.getline(filename, line).strip()
    power = f", at a power of {stage.target.beta:.2g}" if stage.source.stop == END else ""
    return f"step {step:,} ({os.path.basename(filename)}:{line}: {text}){power}"


def unreached(pilot: Pilot) -> ModelError:
    """The error for a pilot that has lost all its particles."""
    step, position = worst_weight(pilot, len(pilot.stages) - 1)
    message = f"none of {pilot.stages[-1].size:,} particles got past step {step:,}, which is here"
    return ModelError(f"{quote(*position, message)}\nFix: {UNREACHED}")


def worst_stage(found: Replicates) -> int:
    """The one in which most passes die, or else that in which they differ most."""
    means = found.table("log_means")
    if (deaths := np.diff(np.isneginf(means).sum(axis=0), prepend=0)).any():
        return int(deaths.argmax())
    return int((means.var(axis=0) + found.variances()).argmax())


def collapses(pilot: Pilot, found: Replicates, mixed: bool) -> list[str]:
    """What is wrong with some passes, whose last particles moves have `mixed` or not.

    Each continues a sentence that begins "the particles".
    """
    count = len(found.logs)
    if not all(passes.count() for passes in found.groups):
        return [f"had time for only {count} passes, too few to be judged by"]
    variances, troubles = found.variances(), []
    if not found.is_sound:
        lost = int(np.isneginf(found.logs).sum())
        symptom = f"die out in {lost} of {count} independent passes"
        if not lost:
            symptom = f"give log evidences that scatter by {found.scatter:.2g} in {count} passes"
        troubles.append(f"{symptom}, chiefly at {place_of(pilot, worst_stage(found))}")
    elif variances.max() > count / LEAST_ESS:
        stage = int(variances.argmax())
        size = count * found.stages[stage].size
        symptom = (
            f"have heavy-tailed weights, worth {size / (1 + variances[stage] * size / count):.0f}"
        )
        troubles.append(f"{symptom} of {size:,}, at {place_of(pilot, stage)}")
    elif not mixed:
        symptom = (
            "descend from few ancestors, and moves do not part them. They are thinned out most"
        )
        troubles.append(f"{symptom} at {place_of(pilot, worst_stage(found))}")
    return troubles
