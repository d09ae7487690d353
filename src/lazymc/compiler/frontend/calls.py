"""Calls: of functions, closures, classes and whatever stands in for a builtin."""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any, NoReturn

from lazymc.compiler.frontend import callouts, expressions, instances, intrinsics, operators
from lazymc.compiler.frontend.builder import UNKNOWN, Builder, known, literal
from lazymc.compiler.frontend.classes import MISSING, Restart, class_of, find_attribute
from lazymc.compiler.frontend.environment import is_baked
from lazymc.compiler.frontend.routine import Routine, routine_of
from lazymc.compiler.ir import Value
from lazymc.compiler.library import dicts
from lazymc.compiler.library.registry import ORIGINALS, PER_SITE, REPLACEMENTS
from lazymc.compiler.signatures import LINKED, LONGEST_STRUCT, is_transparent, struct_fields
from lazymc.compiler.source import is_library
from lazymc.compiler.types import (
    ADDRESS,
    FALSE,
    OPAQUE,
    TRUE,
    Const,
    Struct,
    Type,
    Union,
    struct,
    widened,
)

Keywords = Mapping[str, Value]
NO_KEYWORDS: Keywords = {}


# --- Python objects as values ------------------------------------------------------------------


def from_constant(b: Builder, value: Any) -> Value:
    """An object that never changes, as a value."""
    if type(value) is tuple and len(value) <= LONGEST_STRUCT:
        return b.tuple([from_constant(b, item) for item in value])
    return literal(value)


def from_python(b: Builder, key: Hashable, get: Callable[[], Any], ours: bool) -> Value:
    """Something that `get` finds in the surroundings, as a constant or as data."""
    environment = b.program.environment
    try:
        value = get()
    except (LookupError, AttributeError, ValueError):
        b.abandon()
    if is_baked(value, ours):
        if not ours and get() is value:
            environment.constants[key] = (get, value)
        return from_constant(b, value)
    datum = environment.datum(key, get)
    return b.emit("global", [], datum.type, datum.index)


def class_attribute(b: Builder, of: Type, name: str) -> Any:
    """What a value's class has under a name. A dict that is changed cannot stay a struct."""
    found = find_attribute(of, name)
    if isinstance(of, Struct) and of.kind is dict and name in dicts.MUTATORS:
        if of.names in b.program.mutated_keys:
            b.unsupported("changing this dict")
        b.program.mutated_keys.add(of.names)
        raise Restart
    return found


def make_dict(b: Builder, entries: Keywords) -> Value:
    """A dict whose keys are known strings: a struct, unless such a dict is changed somewhere."""
    if tuple(entries) not in b.program.mutated_keys:
        return b.struct(dict, entries, list(entries.values()))
    made = call(b, literal(dict), [])
    for key, value in entries.items():
        operators.set_item(b, made, literal(key), value)
    return made


def bind_method(b: Builder, function: Value, owner: Value) -> Value:
    return b.struct(MethodType, ("__func__", "__self__"), [function, owner])


def never_returns(of: Type) -> bool:
    """Whether a callee says that it always raises."""
    if isinstance(of, Struct) and of.kind is MethodType:
        return never_returns(of.fields[0])
    function = of.value if isinstance(of, Const) else None
    return isinstance(function, FunctionType) and function.__annotations__.get("return") is NoReturn


# --- Calls -------------------------------------------------------------------------------------


def call(b: Builder, callee: Value, args: Sequence[Value], kwargs: Keywords = NO_KEYWORDS) -> Value:
    """`callee(*args, **kwargs)`."""
    of = callee.type
    if isinstance(of, Const):
        return call_constant(b, callee, of.value, args, kwargs)
    if isinstance(of, Union):
        return b.split(callee, lambda one: call(b, one, args, kwargs))
    if of is OPAQUE:
        return callouts.call(b, callee, args, kwargs)
    if of is LINKED:
        return b.emit("linked", [callee, *args])
    if isinstance(of, Struct) and isinstance(of.kind, Routine):
        defaults = {n[1:]: i for i, n in enumerate(of.names) if n.startswith("=")}

        def default(name: str) -> Value | None:
            return b.field(callee, defaults[name]) if name in defaults else None

        return invoke(b, of.kind, callee, bind(b, of.kind, args, kwargs, default) or b.abandon())
    if isinstance(of, Struct) and of.kind is MethodType:
        function, owner = b.fields(callee)
        return call(b, function, [owner, *args], kwargs)
    if isinstance(of, Struct) and of.kind is functools.partial:
        function, first, keywords = b.fields(callee)
        return call(b, function, [*b.fields(first), *args], {**entries_of(b, keywords), **kwargs})
    found = class_attribute(b, of, "__call__")
    return b.abandon() if found is MISSING else call(b, literal(found), [callee, *args], kwargs)


def entries_of(b: Builder, value: Value) -> dict[str, Value]:
    """The entries of a dict that is spread with `**`."""
    if not (isinstance(value.type, Struct) and value.type.kind is dict):
        b.unsupported("`**` on a dict whose keys are not known beforehand")
    return dict(zip(value.type.names, b.fields(value)))


def call_constant(
    b: Builder, callee: Value, target: Any, args: Sequence[Value], kwargs: Keywords
) -> Value:
    """Call an object that is known while compiling."""
    if (intrinsic := intrinsics.TABLE.get(id(target))) is not None:
        return intrinsic(b, *args, **kwargs)
    if getattr(math, getattr(target, "__name__", ""), None) is target and not kwargs:
        constants = [known(arg) for arg in args]
        if not any(constant is UNKNOWN for constant in constants):
            return operators.fold(b, target, *constants)
    if (replacement := REPLACEMENTS.get(id(target))) is not None:
        result = call_function(b, replacement, args, kwargs)
        if result and result.type is not operators.DECLINED:
            return result
    elif isinstance(target, FunctionType):
        if never_returns(callee.type):
            b.abandon()
        code, scope = target.__code__, target.__globals__
        if not is_library(code, scope) and routine_of(code, scope):
            result = call_function(b, target, args, kwargs)
            if target not in ORIGINALS or (result and result.type is not operators.DECLINED):
                return result or b.abandon()
            callee = literal(ORIGINALS[target])
    elif isinstance(target, type) and type(target).__call__ is type.__call__:
        if is_transparent(target):
            return instances.construct(b, target, args, kwargs)
    pure = getattr(target, "__objclass__", None) is str or target is repr or target is format
    return callouts.call(b, callee, args, kwargs, pure=pure)


def call_function(
    b: Builder, function: FunctionType, args: Sequence[Value], kwargs: Keywords
) -> Value | None:
    """Call a Python function; None if the arguments do not fit it."""
    routine = routine_of(function.__code__, function.__globals__)
    assert routine

    def default(name: str) -> Value | None:
        named = dict(zip(routine.positional[::-1], (function.__defaults__ or ())[::-1]))
        named |= function.__kwdefaults__ or {}
        if name not in named:
            return None
        return from_python(b, (function, name), lambda: named[name], routine.ours)

    bound = bind(b, routine, args, kwargs, default)
    return bound and invoke(b, routine, literal(function), bound)


def bind(
    b: Builder,
    routine: Routine,
    args: Sequence[Value],
    kwargs: Keywords,
    default: Callable[[str], Value | None],
) -> tuple[list[Value]] | None:
    """The value of each parameter, in a tuple so as to be true; None if the call does not fit."""
    spec, count = routine.args, len(routine.positional)
    given = dict(zip(routine.positional, args))
    named = routine.params[len(spec.posonlyargs) : count + len(spec.kwonlyargs)]
    extra = {name: value for name, value in kwargs.items() if name not in named}
    if (len(args) > count and not spec.vararg) or (extra and not spec.kwarg):
        return None
    for name in kwargs.keys() - extra.keys():
        if name in given:
            return None
        given[name] = kwargs[name]
    if spec.vararg:
        given[spec.vararg.arg] = b.tuple(args[count:])
    if spec.kwarg:
        given[spec.kwarg.arg] = make_dict(b, extra)
    values = [given.get(name) or default(name) for name in routine.params]
    return ([value for value in values if value],) if all(values) else None


def invoke(
    b: Builder, routine: Routine, callee: Value, bound: tuple[list[Value]], op: str = "call"
) -> Value:
    """Call the specialisation of a routine that fits these arguments."""
    values = [callee, *bound[0]]
    if routine.immediate or routine.code in PER_SITE:
        params, site = tuple(value.type for value in values), (b.instance, b.node)
    else:
        params = tuple(v.type if v.type in (TRUE, FALSE) else widened(v.type) for v in values)
        site = None
    instance = b.program.instance(routine, params, b, site)
    if routine.generator:
        return b.emit("start", values, struct(instance, ("frame",), (ADDRESS,)), instance)
    if op == "attempt":
        return b.emit(op, values, widened(TRUE), instance)
    return b.emit(op, values, b.read(instance.result), instance)


def call_method(b: Builder, owner: Value, name: str, *args: Value) -> Value:
    """`owner.name(*args)`, for a method that the class is known to have."""

    def on(one: Value) -> Value:
        found = class_attribute(b, one.type, name)
        if found is MISSING:
            b.unsupported(f"`{name}` of a {class_of(one.type).__name__}")
        return call(b, literal(found), [one, *args])

    return b.split(owner, on)


def call_with_rest(b: Builder, callee: Value, args: Sequence[Value], rest: Value) -> Value:
    """`callee(*args, *rest)`, where only the callee's parameters say how long `rest` is."""
    count = arity(callee.type)
    if count is None:
        return callouts.call(
            b, literal(operator.call), [literal(spread), callee, b.tuple(args), rest]
        )
    return call(b, callee, [*args, *expressions.unpack(b, rest, count - len(args), None)])


def spread(callee: Any, args: Any, rest: Any) -> Any:
    return callee(*args, *rest)


def arity(of: Type) -> int | None:
    """The number of positional arguments that a callee takes, if that is fixed."""
    if isinstance(of, Struct) and of.kind is MethodType:
        count = arity(of.fields[0])
        return None if count is None else count - 1
    if isinstance(of, Struct) and isinstance(of.kind, Routine):
        return None if of.kind.args.vararg else len(of.kind.positional)
    target = of.value if isinstance(of, Const) else None
    if isinstance(target, FunctionType) and not is_library(target.__code__, target.__globals__):
        variadic = target.__code__.co_flags & inspect.CO_VARARGS
        return None if variadic else target.__code__.co_argcount
    names = struct_fields(target) if isinstance(target, type) else None
    return None if names is None else len(names)
