"""Runs steps of inference on one model: as machine code if it can, and otherwise in CPython."""

import importlib.util
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from lazymc.compiler.ir import FIND_SOURCE, CompileError
from lazymc.compiler.primitives import fields_of
from lazymc.compiler.source import definition
from lazymc.compiler.stack import notice_interrupt
from lazymc.deadline import SlowCompilation, deadline
from lazymc.deferred import dataclass
from lazymc.enumeration.cached import has_queries
from lazymc.errors import Disagreement, ModelError
from lazymc.inference.arguments.data import is_intact
from lazymc.inference.arguments.data_errors import naming_flaws
from lazymc.inference.arguments.hints import hinting
from lazymc.inference.execution.pace import Pace
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.language.walls import quiet_floats
from lazymc.transforms.agreement import FailedCheck, MisreadGraph

if TYPE_CHECKING:
    from lazymc.compiler.runtime.stepper import Stepper
    from lazymc.compiler.runtime.unit import Native
    from lazymc.transforms.hoisting.residual import Hoisted
    from lazymc.transforms.tabulation.tabulated import Tabulated

PHASES = ("compile", "warmup", "sampling", "diagnostics")
BATCH_SECONDS = 0.1  # between looks at the clock, and at Ctrl-C
ANALYSIS_SHARE = 0.7  # of the time for compiling
# Compiled code is given up once it has left this many steps, and this share, to CPython.
MANY_ABANDONED, ABANDONED_SHARE = 40, 0.3
NO_SOURCE = "the model's source cannot be found, or has changed since it was loaded"
TOO_SLOW = "compiling would have taken most of the time.\nFix: give a larger `max_seconds`."
NO_LLVM = "llvmlite is not installed.\nFix: `pip install llvmlite`, where it has a wheel."
WRONG_TAPE = "the gradient's tape differed from the model as written.\nFix: use another kernel."
FAILED_CHECK = (
    "A transformation, the gradient or the list of all runs differed from the model as written, so "
    "the run starts again without it. That is a fault in lazymc, or else rounding."
)

Step = Callable[[Any], Any]
T = TypeVar("T")


class Clock:
    """CPU seconds of all threads, by phase."""

    def __init__(self, seconds: dict[str, float] | None = None) -> None:
        self.seconds = seconds or dict.fromkeys(PHASES, 0.0)
        self.current, self.elsewhere = "sampling", 0.0

    def add(self, seconds: dict[str, float]) -> None:
        """Charge the compiling and the sampling that another process has done for this phase."""
        self.seconds["compile"] += seconds["compile"]
        self.seconds[self.current] += seconds["sampling"]
        self.elsewhere += seconds["compile"] + seconds["sampling"]

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Charge a stretch of work to a phase, less what is charged to others within it."""
        start, outer, self.current = self.uncharged(), self.current, name
        try:
            yield
        finally:
            self.seconds[name] += max(self.uncharged() - start, 0.0)
            self.current = outer

    def carry_over(self, seconds: dict[str, float]) -> None:
        """Count the time of an earlier process or engine, by phase."""
        self.seconds = {name: total + seconds[name] for name, total in self.seconds.items()}
        self.elsewhere += sum(seconds.values())

    def since(self, before: dict[str, float]) -> dict[str, float]:
        return {name: total - before.get(name, 0) for name, total in self.seconds.items()}

    def uncharged(self) -> float:
        return time.process_time() + self.elsewhere - sum(self.seconds.values())


@dataclass(frozen=True)
class UnhoistedModel(Model):
    """A model that is to do its work on the data, and solve its queries, in every run."""


@dataclass(frozen=True)
class PlainModel(UnhoistedModel):
    """A model that is to have neither a gradient nor a list of its runs."""

    takes_any_run: ClassVar[bool] = False


@dataclass(frozen=True)
class UncollapsedModel(Model):
    """A model whose factor graph was misread, so that nothing is to be summed out by it."""


class Engine:
    """A model at one speed. `reason` says why, if it had to fall back on CPython."""

    def __init__(self, model: Model, native: bool | None, transforms: bool = False) -> None:
        """`untransformed` is `original` hoisted and tabulated; `transforms` make `model` of it."""
        self.original = self.untransformed = self.model = model
        self.demanded, self.transforms = bool(native), transforms
        self.notes: list[str] = []  # on the transformations
        self.hoisted: Hoisted | None = None
        self.tabulated: Model | None = None
        self.failed_check = False  # in an earlier engine, whose draws may therefore be wrong
        self.clock = Clock()
        self.compiled: Native | None = None
        self.reason = ""
        self.steppers: dict[tuple[Step, int], Stepper[Any]] = {}
        self.paces: dict[Step, Pace] = defaultdict(Pace)
        self.revisions: dict[Step, int] = defaultdict(int)  # how often each has been forgotten
        if native is not False:
            self.compile()

    def __deepcopy__(self, memo: Any) -> "Engine":
        return self

    def until_agreed(self, attempt: Callable[["Engine"], T]) -> T:
        """`attempt(engine)`, begun again after each `Disagreement`, with fewer shortcuts.

        The transformations go first, then hoisting, then the gradient and the list of runs, and
        then the machine code.
        """
        engine = self
        while True:
            try:
                with naming_flaws(engine.original), hinting(), quiet_floats():
                    result = attempt(engine)
                engine.check_hoisted()
                return result
            except Disagreement as error:
                engine = engine.plainer(error)
            except SlowCompilation:  # of a kernel, before there are any draws
                slow, engine = engine, Engine(engine.original, False)
                engine.clock, engine.demanded = slow.clock, slow.demanded
                engine.interpret(TOO_SLOW)

    def plainer(self, error: Disagreement) -> "Engine":
        """The engine with which to begin again."""
        model, speed = self.original, self.demanded or None
        failed = isinstance(error, FailedCheck)
        if failed:
            warnings.warn(FAILED_CHECK, RuntimeWarning, stacklevel=1)
        if isinstance(error, MisreadGraph) and not isinstance(model, UncollapsedModel):
            engine, failed = Engine(UncollapsedModel(*fields_of(model)), speed, True), True
        elif self.model is not self.untransformed and (not self.hoisted or self.hoisted.intact):
            engine = Engine(model, speed)
        elif self.model is not model:
            engine = Engine(UnhoistedModel(*fields_of(model)), speed)
        elif not failed:
            return self
        elif model.takes_any_run:
            engine = Engine(PlainModel(*fields_of(model)), speed if self.native else False)
        else:  # the user's own kernel has a tape, which only machine code can have
            engine = Engine(model, False)
            engine.demanded = self.demanded
            engine.interpret(WRONG_TAPE)
        engine.failed_check = self.failed_check or failed
        engine.clock.carry_over(self.clock.seconds)
        return engine

    def compile(self) -> None:
        if importlib.util.find_spec("llvmlite") is None:
            self.interpret(NO_LLVM)
            return
        code = getattr(self.model.function, "__code__", None)
        if code and definition(code) is None:
            self.interpret(
                str(CompileError(NO_SOURCE, code.co_filename, code.co_firstlineno, FIND_SOURCE))
            )
            return
        from lazymc.compiler.runtime.unit import Native
        from lazymc.transforms.hoisting.residual import hoisted

        with self.clock.phase("compile"):
            try:
                if not isinstance(self.original, UnhoistedModel):
                    self.hoisted = hoisted(self.original)
                    self.untransformed = self.model = self.hoisted.model
                    self.notes = list(self.hoisted.notes)
                    if tables := self.with_tables():
                        self.untransformed = self.model = self.tabulated = tables
                        self.notes.append(tables.note())
                if self.transforms and not self.tabulated:
                    self.transform()
                self.compiled = Native(type(self.model).__call__, self.model, self.blank_state())
                self.compiled.compiling = partial(self.clock.phase, "compile")
            except CompileError as error:
                self.interpret(str(error))
            except SlowCompilation:
                self.model, self.notes = self.untransformed, []
                self.interpret(TOO_SLOW)

    def with_tables(self) -> "Tabulated | None":
        if not has_queries(self.model):
            return None
        from lazymc.transforms.tabulation.tabulated import tabulated

        return tabulated(self.model)

    def blank_state(self) -> Any:
        """An example of what the model is called with."""
        return Run()

    def transform(self) -> None:
        """An analysis that takes too long is given up, in time to compile without it."""
        from lazymc.inference.planning.transformations import transformed

        limit = deadline()
        compile_by = limit.compile_by
        limit.compile_by = time.monotonic() + ANALYSIS_SHARE * (compile_by - time.monotonic())
        try:
            collapsing = not isinstance(self.original, UncollapsedModel)
            with quiet_floats():
                self.model, notes = transformed(self.untransformed, collapsing)
            self.notes += notes
        except SlowCompilation:
            self.transforms = False
        finally:
            limit.compile_by = compile_by

    def interpret(self, reason: str) -> None:
        """Run in CPython from now on."""
        if self.demanded:
            raise ModelError(f"{reason}\nWithout `native=True`, the model would run in CPython.")
        self.compiled, self.reason = None, reason
        self.steppers.clear()
        self.paces.clear()

    @property
    def native(self) -> bool:
        return self.compiled is not None

    @property
    def calls_python(self) -> bool:
        """Whether every run of the model needs the GIL."""
        if self.compiled is None:
            return True
        return any(site.repeated for site in self.compiled.loaded.unit.blueprint.sites)

    def describe_calls(self) -> list[str]:
        """Each call into CPython that runs repeat, with its line, the reason and a remedy."""
        sites = self.compiled.loaded.unit.blueprint.sites if self.compiled else []
        if not (sites := [site for site in sites if site.worth_telling]):
            return []
        from lazymc.compiler.frontend.advice import describe

        return list(dict.fromkeys(map(describe, sites)))

    def check_hoisted(self) -> None:
        """Have the work begin again if a run has changed a hoisted value."""
        if self.hoisted and not self.hoisted.intact:
            raise Disagreement

    def is_intact(self, originals: tuple[Any, ...]) -> bool:
        """Whether no run has changed the data, or what has been worked out from them."""
        return is_intact(self.original.args, originals) and (
            not self.hoisted or self.hoisted.intact
        )

    def walker(self, key: int) -> Walker:
        """A walker that has no state yet."""
        return Walker(self.compiled or self.model, Rng(key), Run())

    def prepare(self, step: Step, state: Any, lanes: int = 1) -> None:
        """Compile a step, for some threads to take at once."""
        for lane in range(lanes):
            if self.compiled and (step, lane) not in self.steppers:
                from lazymc.compiler.runtime.stepper import Stepper

                with self.clock.phase("compile"):
                    try:
                        self.steppers[step, lane] = Stepper(step, state)
                    except CompileError as error:
                        self.interpret(str(error))

    def prepare_brief(self, step: Step, state: Any) -> None:
        """Compile a step to run in another's memory, as new pages would cost more than it does."""
        other = next((x for (_, lane), x in self.steppers.items() if lane == 0), None)
        self.prepare(step, state)
        if other and (stepper := self.steppers.get((step, 0))):
            stepper.memory, stepper.callbacks = other.memory, other.callbacks

    def forget(self, step: Step) -> None:
        """Compile a step afresh when it is next taken: the type of its state has changed."""
        self.steppers = {key: x for key, x in self.steppers.items() if key[0] is not step}
        self.paces.pop(step, None)
        self.revisions[step] += 1

    def follow_revision(self, step: Step, revision: int) -> None:
        """Forget a step if the engine of another process has, since this one last took it."""
        if self.revisions[step] != revision:
            self.forget(step)
            self.revisions[step] = revision

    def run(self, step: Step, state: Any, steps: int, lane: int = 0, seconds: float = 0.0) -> bool:
        """Call `step(state)` some number of times, or until it returns True; say whether it did.

        It stops sooner if about so many `seconds` are given, and pass.
        """
        self.prepare(step, state)
        stepper = self.steppers.get((step, lane))
        allowed = self.paces[step].allowance(seconds) if seconds else lambda taken: steps
        if stepper is None:  # there is no copying to spare, so the next look at the clock ends it
            steps = min(steps, allowed(0))
            if any(step(state) for _ in range(steps)):
                return True
            allowed(steps)
            return False
        try:
            return stepper.run(state, steps, allowed)
        except CompileError as error:  # in code that had not been reached before
            self.interpret(str(error))
            return False
        finally:
            self.clock.seconds["compile"] += stepper.callbacks.compiling_seconds
            stepper.callbacks.compiling_seconds = 0.0

    def batch(self, step: Step, state: Any, most: int, lane: int = 0) -> bool:
        """Like `run`, for as many of the steps as take a moment. The state must count them."""
        notice_interrupt()
        stepper = self.steppers.get((step, lane))
        seconds = max(BATCH_SECONDS, min(10 * stepper.copying_seconds, 1) if stepper else 0)
        return self.run(step, state, most, lane, seconds)

    def excuse(self, step: Step) -> None:
        """Overlook what a search has left to CPython, since it goes where no chain would."""
        if stepper := self.steppers.get((step, 0)):
            stepper.abandoned = stepper.excused = stepper.taken = 0

    def review(self) -> None:
        """Give up compiled code that leaves many of its steps to CPython."""
        steppers = list(self.steppers.values())
        abandoned = sum(stepper.abandoned - stepper.excused for stepper in steppers)
        if not self.native or any(stepper.abandoned for stepper in steppers):
            self.check_hoisted()  # only CPython can have changed them
        if abandoned > max(MANY_ABANDONED, ABANDONED_SHARE * sum(s.taken for s in steppers)):
            self.interpret(max(steppers, key=lambda stepper: stepper.abandoned).complaint())
