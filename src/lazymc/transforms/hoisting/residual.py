"""Makes a model of a residual function, with the hoisted values as its arguments."""

import inspect
import math
from dataclasses import replace
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from lazymc.compiler.ir import CompileError
from lazymc.compiler.primitives import attempt
from lazymc.compiler.sites import Site, assumption
from lazymc.compiler.types import NEVER
from lazymc.deferred import dataclass
from lazymc.errors import quote
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.transforms.analysis import ask
from lazymc.transforms.hoisting.digests import Seal
from lazymc.transforms.hoisting.evaluation import Evaluation, Unfit
from lazymc.transforms.hoisting.functions import Function, can_split
from lazymc.transforms.hoisting.names import assigns_globals

if TYPE_CHECKING:
    from lazymc.compiler.frontend.program import Program

MOST_ATTEMPTS = 40  # each leaves in the model the expressions that the last one found unfit
COMPARED_RUNS = 4
NOTE = "what depends on the data alone, from this line on, is worked out once"


@dataclass(frozen=True)
class Hoisted:
    """A model that makes the same choices as another, at the same addresses."""

    model: Model
    notes: tuple[str, ...] = ()
    seals: tuple[Seal, ...] = ()  # on the hoisted values, and on those that they came from

    @property
    def intact(self) -> bool:
        return all(seal.intact for seal in self.seals)


def hoisted(model: Model) -> Hoisted:
    """A model that calls into CPython, without its work on the data alone. Others stay as is."""
    function, args, named = unwrapped(model.function, model.args)
    if not (can_split(function) and calls_python(model)) or assigns_globals(function, *args):
        return Hoisted(model)
    try:
        bound = inspect.signature(function, follow_wrapped=False).bind(*args, **named)
    except TypeError:  # a run will report it
        return Hoisted(model)
    bound.apply_defaults()
    top = Function(function, dict(bound.arguments))
    for key in range(MOST_ATTEMPTS):
        try:
            if found := attempt_to_hoist(model, top, key):
                # A call that is left might change what a hoisted one returns, as a solver's does.
                return Hoisted(model) if calls_python(found.model) else found
        except Unfit as error:
            if top.unfit.issuperset(error.args):
                break
            top.unfit.update(error.args)
    return Hoisted(model)


def unwrapped(function: Any, args: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """What a call through methods and partials comes to, with its arguments and keywords."""
    named: dict[str, Any] = {}
    while type(function) in (MethodType, partial):
        if isinstance(function, MethodType):
            function, args = function.__func__, (function.__self__, *args)
        else:
            function, args, named = function.func, function.args + args, function.keywords | named
    return function, args, named


def calls_python(model: Model) -> bool:
    """Whether a model calls into CPython. The answer is the same before and after it has run."""
    try:
        return ask(has_calls, model)
    except CompileError:
        return True


def has_calls(program: "Program") -> bool:
    def counts(site: Site) -> bool:
        remembered = site.pure and site.result is not NEVER and not site.seen
        return not remembered and site.name != assumption.__name__

    sites = (site for each in program.functions for site in each.callouts.values())
    return any(map(counts, sites))


def attempt_to_hoist(model: Model, top: Function, key: int) -> Hoisted | None:
    """None if it has learned of a variable that runs change. Raises `Unfit` for an expression."""
    split = top.split()
    if not (work := split.work()):
        raise Unfit
    evaluation = Evaluation(split)
    given = {name: value for name, value in top.given.items() if name in top.needed}
    function, args = top.residual(split, list(given)), (evaluation.values, *given.values())
    residual = replace(model, function=function, args=args)
    seals = {(x, name): Seal(value) for x in top.family() for name, value in x.data().items()}
    try_once(residual, evaluation, key)
    if changed := [place for place, seal in seals.items() if not seal.intact]:
        for each, name in changed:
            each.dynamic.add(name)
        return None
    evaluation.require_same(Evaluation(split))
    if any(each.modified or each.changed for each in top.family()):
        require_same_runs(model, residual, evaluation)
    note = quote(function.__code__.co_filename, min(node.lineno for node in work), NOTE)
    return Hoisted(residual, (note,), (Seal(evaluation.values), *seals.values()))


@np.errstate(all="ignore")
def try_once(model: Model, evaluation: Evaluation, key: int) -> None:
    """Refuse the values that a run from the prior changes, or all of them if it raises."""
    try:
        attempt(model.value, Run(key=key))
    except Exception:
        evaluation.require_intact()
        raise Unfit from None
    evaluation.require_intact()


@np.errstate(all="ignore")
def require_same_runs(model: Model, residual: Model, evaluation: Evaluation) -> None:
    """Compare runs from the prior. No seal shows a change through an alias that is undone."""
    for key in range(COMPARED_RUNS):
        (choices, logw), (others, other_logw) = (outcome(x, key) for x in (model, residual))
        if choices != others or not math.isclose(logw, other_logw, abs_tol=1e-6):
            evaluation.require_intact()
            raise Unfit


def outcome(model: Model, key: int) -> tuple[list[int] | None, float]:
    """The addresses and the log weight of a run, or None and 0 if it raises."""
    run = Run(key=key)
    try:
        attempt(model.value, run)
    except Exception:
        return None, 0.0
    return run.new.addresses, run.new.logw
