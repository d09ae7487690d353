"""How a function comes to know its address.

The source pass makes a twin of each of the user's functions, which takes its address as an extra
first argument and calls others through `at`. Code that has no twin counts its addresses instead.
"""

import functools
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.compiler.primitives import compiled, is_opaque, never_compiled, stand_in_for, wrapping
from lazymc.compiler.source import Definition, compile_rewritten, definition, is_library, rewritten
from lazymc.compiler.tables import reads_variables
from lazymc.errors import is_ours
from lazymc.language.kept import SAMPLED, watched
from lazymc.language.run import RUN, current_run
from lazymc.language.source_pass import Assumptions, Helpers, still_hold, thread_addresses

ROOT = 0x2545F4914F6CDD1D
COUNTED = -1  # no call site, loop index or element has this number

_twins: dict[int, tuple[CodeType, CodeType | None, Assumptions]] = {}
_current: dict[int, CodeType | None] = {}  # those that have been checked since `review_twins`


def here() -> int:
    """An address that no other call in this run has. The source pass replaces calls of it."""
    run = current_run()
    run.cursor = mix(run.cursor, COUNTED)
    return mix(run.cursor, 0)


@wrapping
def at(callee: Any, address: int) -> Any:
    """What to call in place of `callee`, so that its choices lie under `address`."""
    if is_opaque(callee):
        return callee
    if isinstance(callee, FunctionType):
        twin = rewritten(callee, twin_code)
        if not compiled():
            call = without_twin(callee, address) if twin is None else MethodType(twin, address)
            return watched(callee, call) if address == ROOT else call  # which is a whole run
        if twin is not None:
            return MethodType(twin, address)
    elif isinstance(callee, MethodType):
        if not compiled() and reads_variables(callee):
            return callee  # so that no frame comes between it and the model's
        function = at(callee.__func__, address)
        if not compiled() and function is callee.__func__ and type(function) is FunctionType:
            return callee
        return direct(MethodType(function, callee.__self__))
    elif isinstance(callee, functools.partial):
        return direct(functools.partial(at(callee.func, address), *callee.args, **callee.keywords))
    elif isinstance(callee, type):
        if callee.__new__ is object.__new__ and has_twin(callee.__init__):  # type: ignore[comparison-overlap, misc]
            return direct(MethodType(MethodType(construct, address), callee))
    elif not compiled() and (other := stand_in_for(callee)):
        return other
    elif callable(callee) and has_twin(type(callee).__call__):
        return direct(MethodType(at(type(callee).__call__, address), callee))
    elif not compiled() and address == ROOT:  # such as a model that is itself cached
        return watched(callee, callee)
    return callee


def without_twin(function: FunctionType, address: int) -> Any:
    if id(function.__code__) in _opaque:
        return direct(functools.partial(counting_from, address, function))
    return function


def direct(callee: Any) -> Any:
    """A callee that CPython calls without recursing in C, which Python 3.12 and later limit.

    It does that for a function, and for one method around a function unless arguments are spread
    with `*` or `**`. So `at` flattens all deeper wrappings, and a call that spreads flattens that.
    """
    if compiled():
        return callee
    return flattened(callee) if type(callee) in (MethodType, functools.partial) else callee


def flattened(callee: Any) -> Callable[..., Any]:
    """One function for any nest of methods and partials."""
    leading: tuple[Any, ...] = ()
    fixed: dict[str, Any] = {}
    while type(callee) in (MethodType, functools.partial):
        if isinstance(callee, MethodType):
            callee, leading = callee.__func__, (callee.__self__, *leading)
        else:
            callee, leading, fixed = callee.func, callee.args + leading, callee.keywords | fixed
    return lambda *args, **named: callee(*leading, *args, **fixed | named)


def has_twin(function: Any) -> bool:
    """Whether something is a function that takes an address once it has been through `at`."""
    return isinstance(function, FunctionType) and rewritten(function, twin_code) is not None


def construct(address: int, cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Make an instance of a class whose `__init__` may make choices."""
    instance = object.__new__(cls)
    direct(at(cls.__init__, address))(instance, *args, **kwargs)
    return instance


def counting_from(address: int, callee: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call code that has no twin. Its choices are numbered in order, under the call's address."""
    run = RUN.get()
    if run is None:
        return callee(*args, **kwargs)
    outer, run.cursor = run.cursor, address
    try:
        return callee(*args, **kwargs)
    finally:
        run.cursor = outer


def sample_at(address: int, dist: Any, size: Any = None, name: str | None = None) -> Any:
    """The twin of `sample`."""
    run = current_run()
    if not compiled() and id(run) in SAMPLED:
        SAMPLED[id(run)].add(address)
    if isinstance(size, list) or (isinstance(size, np.ndarray) and size.ndim == 1):
        never_compiled("a `size` that is held in a list or an array, and not a tuple")
        return run.sample(address, dist, tuple(size), name)
    return run.sample(address, dist, size, name)


def sample(dist: Any, size: Any = None, name: str | None = None) -> Any:
    """Make a random choice from a distribution.

    Array parameters, or a `size`, give an array. The name is a label for `init` and `chain`; by
    default it is the variable that the choice is assigned to.
    """
    return sample_at(here(), dist, size, name)


def labelled(callee: Any, address: int, label: str) -> Any:
    """Like `at`, for a callee that may turn out to be `sample`."""
    if callee is sample:
        return functools.partial(sample_at, address, name=label)
    return at(callee, address)


def may_choose(callee: Any) -> bool:
    """Whether calls of a global need to go through `at`."""
    if isinstance(callee, type):
        callee = callee.__init__  # type: ignore[misc]
        if not isinstance(callee, FunctionType) or definition(callee.__code__) is None:
            return False
    if isinstance(callee, FunctionType):
        return not is_ours(callee.__code__.co_filename) or "THREADED" in callee.__globals__
    if stand_in_for(callee):
        return True
    return isinstance(callee, (MethodType, functools.partial)) or isinstance(
        type(callee).__call__, FunctionType
    )


HELPERS = Helpers(at, direct, labelled, here, sample, sample_at, may_choose)
_opaque: set[int] = set()  # code that may make choices, but has no twin


def twin_code(code: CodeType, scope: dict[str, Any]) -> CodeType | None:
    """The code of a function's twin, if it needs one and can have one.

    Of the library's own modules, only those that set `THREADED` are treated as users' code.
    """
    try:
        return _current[id(code)]
    except KeyError:
        pass
    known = _twins.get(id(code))
    if known is None or not still_hold(known[2], scope, HELPERS):
        known = _twins[id(code)] = (code, *new_twin(code, scope))
    _current[id(code)] = known[1]
    return known[1]


def new_twin(code: CodeType, scope: dict[str, Any]) -> tuple[CodeType | None, Assumptions]:
    if is_ours(code.co_filename) and "THREADED" not in scope:
        return None, {}
    node = None if is_library(code, scope) else definition(code)
    if node is None:
        _opaque.add(id(code))
        return None, {}
    threaded, assumed = thread_addresses(node, code, scope, HELPERS)
    return compile_threaded(threaded, code) if threaded else None, assumed


def review_twins() -> None:
    """Have each twin made again when it is next needed, if a global that it calls has changed."""
    _current.clear()


def compile_threaded(node: Definition, original: CodeType) -> CodeType:
    """Compile a definition whose calls have their addresses already, so that it gets no twin."""
    code = compile_rewritten(node, original)
    _twins[id(code)] = (code, None, {})
    return code
