"""`explain`: what becomes of a model."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lazymc.autodiff.listing import Listing
from lazymc.compiler.stack import on_deep_stack
from lazymc.deadline import deadline, time_limit
from lazymc.deferred import dataclass
from lazymc.density.log_density import tape_at
from lazymc.errors import Disagreement
from lazymc.inference.arguments import options
from lazymc.inference.arguments.data_errors import naming_flaws
from lazymc.inference.arguments.hints import hinting
from lazymc.inference.arguments.keywords import by_position, name_of
from lazymc.inference.driver.planned_kernel import profile_of
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import USUAL_SECONDS
from lazymc.inference.driver.supervision import Supervisor
from lazymc.inference.driver.warmup import WARMUP_SHARE
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.prior_sampler import PriorSampler, draw_from_prior
from lazymc.inference.planning.plan import Initialiser, Method, plan_kernel, suits_gradients
from lazymc.inference.validation.replay_check import check_rows
from lazymc.kernels.default import default_kernel
from lazymc.language.trace import CONTINUOUS
from lazymc.language.walls import quiet_floats

TRIAL_RUNS, TRIAL_SECONDS = 200, 2.0
CPYTHON_RUNS = 2  # of a model that is not compiled: they only look for its faults


@dataclass(frozen=True, repr=False)
class Explanation:
    """How a model runs. Printing it says so in words."""

    name: str
    native: bool
    reason: str  # why it runs in CPython, if it does
    compiled: tuple[str, ...] = ()  # the user's functions that became machine code
    calls: tuple[str, ...] = ()  # each call into CPython, with its line, reason and remedy
    ir: str = ""  # the typed intermediate form
    llvm: str = ""
    transformations: tuple[str, ...] = ()  # those of the default kernel, and what stops others
    left_out: tuple[str, ...] = ()  # each helper that CPython runs, and why
    plan: tuple[str, ...] = ()  # how the default chains start and move
    tape: Listing | None = None  # the instructions of the gradient, if they use one

    def __repr__(self) -> str:
        if not self.native:
            return f"`{self.name}` runs in CPython, not as machine code.\n{self.reason}"
        lines = [f"`{self.name}` is compiled to native machine code."]
        lines.append(f"Compiled functions: {', '.join(self.compiled)}.")
        lines.append("Calls into CPython:" + ("" if self.calls else " none that runs repeat."))
        heading = "Transformations:" + ("" if self.transformations else " none.")
        return "\n".join(
            [*lines, *self.calls, *self.left_out, heading, *self.transformations, *self.plan]
        )


def plan_of(engine: Engine, args: tuple[Any, ...]) -> tuple[list[str], Listing | None]:
    """Sentences on the start and the kernel of the usual four chains, and their tape, if any."""
    sampler = Sampler(engine, args, default_kernel(), range(5), workers=1)
    sampler.supervisor = Supervisor()
    try:
        with time_limit(USUAL_SECONDS), quiet_floats():
            sampler.start([None] * 4, list_by=deadline().after(WARMUP_SHARE))
    except Exception:  # `infer` is there to report a model's faults
        return [], None
    (start, method), walker = sampler.plan, sampler.chains[0].walker
    lines = [f"Start: {start.value}.", f"Kernel: {method.value}."]
    if method is Method.REVERSIBLE_JUMP or start is Initialiser.PARTICLES:
        return lines, None
    profile = profile_of(engine, sampler.chains)
    if not (engine.native and suits_gradients(profile)):
        return lines, None
    tape = tape_at(walker.model, walker.current)
    if isinstance(tape, str) or engine.calls_python:
        obstacle = tape if isinstance(tape, str) else "Every run calls into CPython."
        lines[1] = f"Kernel: {plan_kernel(replace(profile, taped=False))[0].value}."
        return [*lines, f"No gradients, so the other moves do all the work.\n{obstacle}"], None
    count = walker.current.kinds.count(CONTINUOUS)
    return [*lines, f"Gradients: NUTS moves the {count:,} continuous choices."], tape


def explain(model: Callable[..., Any], *args: Any, reject_on: Any = (), **data: Any) -> Explanation:
    """Say what is compiled, what calls into CPython, and which transformations and kernel apply.

    The model is run a few times from its prior, to learn what those calls return.
    """
    model, args = by_position(explain, model, args, data)
    bound, name = options.model_from(model, args, reject_on), name_of(model)

    def work() -> Explanation:
        with naming_flaws(bound), hinting():
            transformed = Engine(bound, None, transforms=True)
        engine = Engine(bound, None)
        tries = TRIAL_RUNS if engine.native else CPYTHON_RUNS
        prior_sampler = PriorSampler(engine.walker(1), wanted=tries)
        with suppress(Disagreement), naming_flaws(bound), hinting():
            check_rows(engine, args, draw_from_prior(engine, prior_sampler, tries, TRIAL_SECONDS))
        if engine.compiled is None:
            return Explanation(name, False, engine.reason)
        from lazymc.compiler.backend.module import Module

        program = engine.compiled.current().unit.program()
        routines = (function.routine for function in reversed(program.functions))
        names = (r.__name__ for r in routines if not (r.ours or r.comprehension))
        compiled, called = tuple(dict.fromkeys(names)), tuple(engine.describe_calls())
        notes, (plan, tape) = tuple(transformed.notes), plan_of(transformed, args)
        ir, llvm = str(program), Module(program).text
        left_out = tuple(
            f"`{routine.__name__}` runs in CPython because of {error}"
            for routine, error in program.left_out.items()
        )
        return Explanation(
            name, True, "", compiled, called, ir, llvm, notes, left_out, tuple(plan), tape
        )

    return on_deep_stack(work)
