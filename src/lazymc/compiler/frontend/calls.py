"""Calls: of functions, closures, classes and whatever stands in for a builtin."""

import enum
import functools
import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any, NoReturn

from lazymc.compiler.frontend import (
    array_calls,
    callouts,
    expressions,
    instances,
    intrinsics,
    operators,
    provenance,
    spreading,
)
from lazymc.compiler.frontend.builder import UNKNOWN, Builder, known, literal
from lazymc.compiler.frontend.classes import MISSING, Restart, class_of, find_attribute, find_method
from lazymc.compiler.frontend.routine import Routine, routine_of
from lazymc.compiler.ir import NOTHING, Value
from lazymc.compiler.library import dicts, lists
from lazymc.compiler.library.registry import ARRAYS, LIBRARY, ORIGINALS, PER_SITE, replacement_of
from lazymc.compiler.library.standard import objects
from lazymc.compiler.lookups import MISSES, Lookup, default_named, defaults_of, is_baked
from lazymc.compiler.primitives import WRAPPING, stand_in_for
from lazymc.compiler.reflection import is_transparent
from lazymc.compiler.signatures import LINKED, LONGEST_STRUCT
from lazymc.compiler.source import is_library
from lazymc.compiler.tables import missing_test
from lazymc.compiler.types import (
    ADDRESS,
    BOOL,
    FALSE,
    FLOAT,
    INT,
    NUM,
    OPAQUE,
    TRUE,
    Const,
    Struct,
    Type,
    Union,
    is_struct,
    struct,
    widened,
)

Keywords = Mapping[str, Value]
NO_KEYWORDS: Keywords = {}
MOST_WRAPPERS = 4
# These look at their caller's frame, unless they are given so many arguments.
FRAME_READERS = {id(locals): 1, id(globals): 1, id(vars): 1, id(dir): 1, id(eval): 2, id(exec): 2}


# --- Python objects as values ------------------------------------------------------------------


def from_constant(b: Builder, value: Any) -> Value:
    """An object that never changes, as a value."""
    if type(value) is tuple and len(value) <= LONGEST_STRUCT:
        return b.tuple([from_constant(b, item) for item in value])
    return literal(value)


def from_python(b: Builder, key: Hashable, get: Lookup, ours: bool) -> Value:
    """Something that `get` finds in the surroundings, as a constant or as data."""
    environment = b.program.environment
    try:
        value = get()
    except MISSES:
        b.abandon()
    if is_baked(value, ours):
        if not (ours and b.routine.ours):
            environment.rely_on(key, get)
        if not ours and isinstance(value, type):
            environment.rely_on_class(value)
        return from_constant(b, value)
    datum = environment.datum(key, get)
    return b.emit("global", [], datum.type, datum.index)


def class_attribute(b: Builder, of: Type, name: str) -> Any:
    """What a value's class has under a name. A dict that is changed cannot stay a struct."""
    found = find_attribute(of, name)
    if is_struct(of, dict) and name in dicts.MUTATORS:
        if of.names in b.program.mutated_keys:
            b.unsupported("changing this dict", "make a new one, as in `{**old, key: value}`.")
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
    if is_struct(of, MethodType):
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

        if of.kind in b.program.left_out:
            return callouts.call(b, callee, args, kwargs)
        bound = bind(b, of.kind, args, kwargs, default)
        return b.abandon() if bound is None else invoke(b, of.kind, callee, bound)
    if is_struct(of, MethodType):
        function, owner = b.fields(callee)
        return call_wrapped(b, function, [owner, *args], kwargs)
    if is_struct(of, functools.partial):
        function, first, keywords = b.fields(callee)
        named = {**entries_of(b, keywords), **kwargs}
        return call_wrapped(b, function, [*b.fields(first), *args], named)
    found = class_attribute(b, of, "__call__")
    return b.abandon() if found is MISSING else call(b, literal(found), [callee, *args], kwargs)


def call_wrapped(b: Builder, function: Value, args: Sequence[Value], kwargs: Keywords) -> Value:
    """Call what a method or partial wraps. Its type may be recursive, so the depth is limited."""
    if b.wrappers >= MOST_WRAPPERS:
        b.abandon()
    step = isinstance(function.type, Union)
    b.wrappers += step
    try:
        return call(b, function, args, kwargs)
    finally:
        b.wrappers -= step


def entries_of(b: Builder, value: Value) -> dict[str, Value]:
    """The entries of a dict that is spread with `**`."""
    if not (is_struct(value.type, dict)):
        b.unsupported("`**` on a dict whose keys are not known beforehand", "pass the dict itself.")
    return dict(zip(value.type.names, b.fields(value)))


def call_constant(
    b: Builder, callee: Value, target: Any, args: Sequence[Value], kwargs: Keywords
) -> Value:
    """Call an object that is known while compiling."""
    if not callable(target):
        b.abandon()
    if target is float and not args:
        return literal(0.0)
    if len(args) < FRAME_READERS.get(id(target), 0):
        b.unsupported(
            f"`{target.__name__}`, which looks at the caller's variables",
            "put the variables that are needed in a dict.",
        )
    intrinsic = intrinsics.TABLE.get(id(target))
    if intrinsic and not callouts.has_rest(args):
        return intrinsic(b, *args, **kwargs)
    if callouts.has_rest(args) and (counts := spreading.library_counts(target, list(kwargs))):
        original = literal(ORIGINALS[target]) if id(target) in map(id, ORIGINALS) else callee
        return spreading.by_count(
            b,
            args,
            counts,
            lambda each: call(b, callee, each, kwargs),
            lambda whole: callouts.call(b, original, whole, kwargs),
        )
    if id(target) in WRAPPING and is_union_with_objects(args[0].type):
        return call_split(b, callee, args, kwargs, 0)
    if getattr(math, getattr(target, "__name__", ""), None) is target and not kwargs:
        constants = [known(arg) for arg in args]
        if not any(constant is UNKNOWN for constant in constants):
            return operators.fold(b, target, *constants)
    if (test := missing_test(target)) and len(args) == 1:
        if isinstance(args[0].type, Union):
            return call_split(b, callee, args, kwargs, 0)
        if args[0].type in (BOOL, INT, FLOAT, NUM):
            return call(b, literal(operator.ne if test == "isna" else operator.eq), [*args, *args])
    replacement = replacement_of(target)
    code = getattr(replacement or target, "__code__", None)
    for i, arg in enumerate(args):
        if isinstance(arg.type, Union) and code and code.co_filename.startswith(ARRAYS):
            return call_split(b, callee, args, kwargs, i)  # array code decides all by type
    if isinstance(target, enum.EnumType) and len(args) == 1:
        return call(b, literal(objects.member), [callee, *args])
    if replacement is not None:
        result = call_function(b, replacement, args, kwargs)
        if result and not operators.is_declined(result):
            return result
    elif isinstance(target, FunctionType):
        if never_returns(callee.type):
            b.abandon()
        code, scope = target.__code__, target.__globals__
        routine = None if is_library(code, scope) else routine_of(code, scope)
        if routine and routine not in b.program.left_out:
            result = call_function(b, target, args, kwargs)
            if target not in ORIGINALS or (result and not operators.is_declined(result)):
                return result or b.abandon()
            callee = literal(ORIGINALS[target])
        elif routine:  # the helper would be given Python's bools, which add up differently
            provenance.guard(b, literal(False), *(x for x in args if x.type is BOOL))
    elif isinstance(target, type) and is_constructible(target):
        return instances.construct(b, target, args, kwargs)
    if other := stand_in_for(target):
        return call(b, literal(other), args, kwargs)
    cached = hasattr(target, "cache_info")
    pure = getattr(target, "__objclass__", None) is str or target is format
    return callouts.call(b, callee, args, kwargs, pure=pure or cached, borrowed=cached)


def is_union_with_objects(of: Type) -> bool:
    """Whether a callee has several types, of which some are classes with a `__call__`."""
    return isinstance(of, Union) and any(find_method(x, "__call__") for x in of.members)


def call_split(b: Builder, callee: Value, args: Sequence[Value], kwargs: Keywords, i: int) -> Value:
    """Make a call separately for each type that one of its arguments may have."""
    return b.split(args[i], lambda one: call(b, callee, [*args[:i], one, *args[i + 1 :]], kwargs))


def is_constructible(cls: Any) -> bool:
    """Whether compiled code makes the instances of a class itself."""
    return type(cls).__call__ is type.__call__ and is_transparent(cls)


def call_function(
    b: Builder, function: FunctionType, args: Sequence[Value], kwargs: Keywords
) -> Value | None:
    """Call a Python function; None if the arguments do not fit it."""
    inside = b.instance.filename.startswith(ARRAYS)
    if function.__code__.co_filename.startswith(ARRAYS) and not inside:
        return array_calls.call(b, function, args, kwargs)
    return call_directly(b, function, args, kwargs)


def call_directly(
    b: Builder, function: FunctionType, args: Sequence[Value], kwargs: Keywords
) -> Value | None:
    if substitute := b.program.substitutes.get(function):
        result = call_directly(b, substitute, args, kwargs)
        if result and not operators.is_declined(result):
            return result
    routine = routine_of(function.__code__, function.__globals__)
    assert routine
    b.program.environment.rely_on_function(function)

    def default(name: str) -> Value | None:
        original = b.program.environment.original(function)
        if name not in (defaults := defaults_of(original)):
            return None
        if routine.ours and is_baked(defaults[name], True):
            return from_constant(b, defaults[name])
        return from_python(b, (original, name), Lookup(default_named, original, name), routine.ours)

    bound = bind(b, routine, args, kwargs, default)
    return None if bound is None else invoke(b, routine, literal(function), bound)


def bind(
    b: Builder,
    routine: Routine,
    args: Sequence[Value],
    kwargs: Keywords,
    default: Callable[[str], Value | None],
) -> list[Value] | None:
    """The value of each parameter; None if the call does not fit."""
    spec, count = routine.args, len(routine.positional)
    builtin = routine.code.co_filename.startswith(LIBRARY)
    if spec.vararg and callouts.has_rest(args):
        *args, rest = *args[:-1], b.field(args[-1], 0)
        if len(args) < count:
            *args, rest = *args, *expressions.unpack(b, rest, count - len(args), 0)
        elif len(args) > count:
            args, rest = args[:count], call(b, literal(lists.joined), [b.tuple(args[count:]), rest])
        surplus = call(b, literal(tuple), [rest])
    elif builtin and callouts.has_rest(args):
        return None  # the builtin may take more arguments than the library's function does
    else:
        names = [name for name in routine.positional if name not in kwargs]
        if callouts.has_rest(args):
            args = [*args[:-1], *spread_over(b, args[-1], names[len(args) - 1 :], default)]
        surplus = b.tuple(args[count:]) if spec.vararg else NOTHING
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
        given[spec.vararg.arg] = surplus
    if spec.kwarg:
        entries = b.struct(dict, extra, list(extra.values())) if builtin else make_dict(b, extra)
        given[spec.kwarg.arg] = entries
    values = [given.get(name) or default(name) for name in routine.params]
    return [value for value in values if value] if all(values) else None


def spread_over(
    b: Builder, rest: Value, names: list[str], default: Callable[[str], Value | None]
) -> list[Value]:
    """The values of some parameters, from a last `*items` for as far as that goes."""
    items = b.field(rest, 0)
    size = b.load(items, "_size")
    b.require(operators.binary(b, "le", size, literal(len(names))))

    def value_of(i: int, name: str) -> Value:
        get, usual = functools.partial(operators.get_item, b, items, literal(i)), default(name)
        if usual is None:
            return get()
        return b.choose(operators.binary(b, "gt", size, literal(i)), get, lambda: usual)

    return [value_of(i, name) for i, name in enumerate(names)]


def invoke(
    b: Builder, routine: Routine, callee: Value, bound: list[Value], op: str = "call"
) -> Value:
    """Call the specialisation of a routine that fits these arguments."""
    values = [callee, *bound]
    if routine.immediate or routine.code in PER_SITE:
        params, site = tuple(value.type for value in values), (b.instance, b.node)
    else:
        params = tuple(v.type if v.type in (TRUE, FALSE) else widened(v.type) for v in values)
        site = None
    instance = b.program.instance(routine, params, b, site)
    if routine.generator:
        return b.emit("start", values, struct(instance, ("frame",), (ADDRESS,)), instance)
    if op != "call":
        return b.emit(op, values, widened(TRUE), instance)
    return b.emit(op, values, b.read(instance.result), instance)


def call_method(b: Builder, owner: Value, name: str, *args: Value) -> Value:
    """`owner.name(*args)`, for a method that the class is known to have."""

    def on(one: Value) -> Value:
        found = class_attribute(b, one.type, name)
        if found is MISSING:
            b.unsupported(
                f"`{name}` of a {class_of(one.type).__name__}",
                "convert the value to a list or dict first.",
            )
        return call(b, literal(found), [one, *args])

    return b.split(owner, on)
