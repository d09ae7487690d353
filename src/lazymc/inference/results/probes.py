"""Finds out, from a few runs in CPython, what a model asks of the functions that it returns."""

import inspect
import sys
from contextlib import suppress
from dataclasses import replace
from types import CodeType, FrameType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.ir import CompileError
from lazymc.compiler.types import NEVER, OPAQUE, reachable
from lazymc.deadline import SlowCompilation, deadline
from lazymc.distributions.base import Distribution
from lazymc.distributions.shapes import plain
from lazymc.enumeration.cached import has_queries
from lazymc.errors import Arithmetic, ModelError
from lazymc.inference.results.replay import Replay
from lazymc.language.addresses import twin_code
from lazymc.language.model import Model
from lazymc.language.probes import Probe, part_of
from lazymc.language.rng import Rng
from lazymc.language.run import Rejected, Run
from lazymc.language.source_pass import HERE
from lazymc.language.trace import Trace
from lazymc.language.walls import quiet_floats, wall_behind

if TYPE_CHECKING:
    from lazymc.compiler.frontend.program import Program

TRIES, MOST_WORK = 50, 20_000
MOST_CHOICES = 50_000  # in one run
RUNS = 4  # a call is probed only if it is made in this many runs, and so likely in all
MOST_FUNCTIONS, MOST_CALLS = 4, 12


class BoundedRun(Run):
    """A run that gives up on a model with very many choices, which may be endless."""

    def choose(self, part: int, dist: Distribution) -> Any:
        if len(self.new.addresses) == MOST_CHOICES:
            self.reject()
        return super().choose(part, dist)


def with_probes(model: Model, key: int, forgiving: bool, native: bool | None) -> Model:
    """The model, with a probe for each function that it returns and also calls.

    If `forgiving`, runs that raise are passed over: the user's `init` may be there to avoid them.
    """
    if native is not False and has_queries(model) and not may_return_functions(model):
        return model  # CPython may take seconds over its queries
    rng, work, asked = Rng(key), 0, list[dict[Any, list[Any]]]()
    for _ in range(TRIES):
        run = BoundedRun(key=rng.key())
        try:
            with suppress(Rejected), quiet_floats():
                functions = functions_in(model.value(run))
                if not functions:
                    break
                asked.append(calls_of(model, run.new.values, functions))
        except Exception as error:
            wall = wall_behind(error, model.value, run.new, Trace())
            if not (forgiving or wall):
                raise
            work += MOST_WORK * (wall is Arithmetic.SIZE)  # such a run takes seconds
        work += run.work
        if len(asked) == RUNS or work > MOST_WORK:
            break
    probes = []
    for part, calls in asked[0].items() if asked else ():
        others = [set(run.get(part, ())) for run in asked[1:]]
        always = [args for args in dict.fromkeys(calls) if all(args in seen for seen in others)]
        name = "value" if part is None else part if isinstance(part, str) else f"value[{part}]"
        if always:
            probes.append(Probe(name, part, always[:: (len(always) - 1) // MOST_CALLS + 1]))
    return replace(model, probes=tuple(probes))


def may_return_functions(model: Model) -> bool:
    """By the compiler's types, which a model that is to be compiled needs anyway."""
    from lazymc.transforms.analysis import ask

    deadline().limit_compiling()
    try:
        return ask(returns_callables, model)
    except (CompileError, SlowCompilation):
        return True


def returns_callables(program: "Program") -> bool:
    """What follows a call into CPython has no types until a run has made it."""
    from lazymc.compiler.frontend.classes import class_of
    from lazymc.transforms.hoisting.residual import has_calls

    (run,) = (x for x in program.main.callees if x.routine.code is Model.value.__code__)
    parts = list(reachable(run.result.type))
    unknown = has_calls(program) or run.result.type is NEVER or OPAQUE in parts
    return unknown or any("__call__" in vars(x) for of in parts for x in class_of(of).__mro__)


def functions_in(value: Any) -> dict[Any, FunctionType]:
    """The Python function behind each callable in a returned value, by its key."""
    keys: list[Any] = [None]
    if isinstance(value, (dict, tuple, list)):
        keys = list(value) if isinstance(value, dict) else list(range(len(value)))
    found = {
        key: split(part_of(value, key))[0] for key in keys if isinstance(key, str | int | None)
    }
    plain_ones = [(key, f) for key, f in found.items() if isinstance(f, FunctionType)]
    return dict(plain_ones[:MOST_FUNCTIONS])


def split(callee: Any) -> tuple[Any, list[Any]]:
    """What runs when something is called, and the `self` that it gets, if any."""
    if isinstance(callee, MethodType):
        return callee.__func__, [callee.__self__]
    if isinstance(callee, FunctionType) or not callable(callee):
        return callee, []
    return type(callee).__call__, [callee]


def calls_of(
    model: Model, choices: list[float], functions: dict[Any, FunctionType]
) -> dict[Any, list[tuple[Any, ...]]]:
    """The arguments with which a run calls each function that it returns."""
    codes = {
        id(c)
        for f in functions.values()
        for c in (f.__code__, twin_code(f.__code__, f.__globals__))
    }
    frames: list[tuple[CodeType, dict[str, Any]]] = []

    def note(frame: FrameType, event: str, result: Any) -> None:
        if event == "call" and id(frame.f_code) in codes:
            frames.append((frame.f_code, dict(frame.f_locals)))

    previous = sys.getprofile()
    sys.setprofile(note)
    try:
        value = Replay(choices).play(model)
    finally:
        sys.setprofile(previous)
    found = {key: [arguments(part_of(value, key), *frame) for frame in frames] for key in functions}
    return {
        key: [args for args in calls if args is not None and is_fixed(part_of(value, key), args)]
        for key, calls in found.items()
    }


def is_fixed(function: Any, args: tuple[Any, ...]) -> bool:
    """Whether a function gives a number outside a run. One that samples at every call does not."""
    try:
        return isinstance(function(*args), NUMBER)
    except ModelError:
        return False


def arguments(callee: Any, code: CodeType, scope: dict[str, Any]) -> tuple[Any, ...] | None:
    """The arguments of a call, if it was one of this very callee on numbers and strings."""
    function, owners = split(callee)
    own = function.__code__
    args = [scope[name] for name in code.co_varnames[: code.co_argcount] if name != HERE]
    if own.co_flags & inspect.CO_VARARGS:
        args += scope.get(own.co_varnames[own.co_argcount + own.co_kwonlyargcount], ())
    cells = zip(own.co_freevars, function.__closure__ or ())
    same = (
        (code.co_filename, code.co_firstlineno) == (own.co_filename, own.co_firstlineno)
        and all(name in scope and scope[name] is cell.cell_contents for name, cell in cells)
        and all(owner is arg for owner, arg in zip(owners, args))
    )
    args = args[len(owners) :]
    if same and all(isinstance(arg, (*NUMBER, str)) for arg in args):
        return tuple(map(plain, args))
    return None
