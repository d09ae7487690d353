"""Instances of classes: making them, reading and setting their attributes, testing their class."""

import abc
import dataclasses
import functools
import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from types import FunctionType, MemberDescriptorType, MethodDescriptorType, ModuleType
from typing import Any

import numpy as np

from lazymc.compiler.frontend import (
    callouts,
    calls,
    changes,
    numbers,
    operators,
    scalars,
    spreading,
)
from lazymc.compiler.frontend.builder import Builder, literal
from lazymc.compiler.frontend.classes import MISSING, class_of, find_attribute
from lazymc.compiler.frontend.environment import attribute_key
from lazymc.compiler.ir import NOTHING, Value
from lazymc.compiler.library import records
from lazymc.compiler.library.registry import CLASS_METHODS, LIBRARY
from lazymc.compiler.lookups import Lookup, field_default
from lazymc.compiler.reflection import has_generated_init, struct_fields
from lazymc.compiler.signatures import annotated_fields, column_mark, first_type
from lazymc.compiler.source import definition
from lazymc.compiler.types import (
    BOOL,
    NEVER,
    NUM,
    OPAQUE,
    UNBOUND,
    Const,
    Object,
    Struct,
    Type,
    Union,
    members_of,
    widened,
)

UNSHADOWED = (property, FunctionType, MethodDescriptorType)  # instances never override these
OURS = ("lazymc", "math", "numpy", "scipy", "builtins", "operator", "itertools", "functools")


def construct(b: Builder, cls: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """`cls(*args, **kwargs)`."""
    b.program.environment.rely_on_class(cls)
    names = struct_fields(cls)
    if names is None and not has_generated_init(cls):
        if cls.__new__ is not object.__new__ or inspect.isabstract(cls):
            b.unsupported(
                f"the class `{cls.__name__}`, which defines `__new__` or is abstract",
                "do that work in `__init__`, or in a function.",
            )
        made = new_instance(b, cls)
        if cls.__init__ is not object.__init__ or args or kwargs:
            calls.call(b, literal(cls.__init__), [made, *args], kwargs)
        return made
    if callouts.has_rest(args):
        counts = spreading.counts_of(constructor(cls), list(kwargs))
        return spreading.by_count(b, args, counts, lambda each: construct(b, cls, each, kwargs))
    node, given = b.node, field_values(b, cls, args, kwargs)
    if tuple in cls.__mro__ and definition(cls.__new__.__code__):
        b.unsupported(
            f"the class `{cls.__name__}`, which defines `__new__`", "do that work in a function."
        )
    b.node = node
    if names is not None:
        made = b.struct(cls, names, [b.convert(given[n], widened(given[n].type)) for n in names])
    else:
        made = new_instance(b, cls)
        for name, value in given.items():
            b.store(made, name, value)
    if tuple not in cls.__mro__ and "__post_init__" in cls.__init__.__code__.co_names:
        calls.call(b, literal(cls.__post_init__), [made])
    return made


def constructor(cls: Any) -> inspect.Signature:
    return cached_signature(cls, cls.__init__)


@functools.cache
def cached_signature(cls: Any, init: Any) -> inspect.Signature:
    return inspect.signature(cls)


def field_values(
    b: Builder, cls: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> dict[str, Value]:
    """The value of each field of a new dataclass or named tuple."""
    try:
        given = constructor(cls).bind(*args, **kwargs).arguments
    except TypeError:
        b.abandon()
    ours = cls.__module__.startswith("lazymc.")
    if tuple in cls.__mro__:
        defaults = dict(cls._field_defaults)
    else:
        fields = dataclasses.fields(cls)
        if given.keys() - {field.name for field in fields}:
            b.unsupported("a dataclass with an `InitVar`", "make it an ordinary field.")
        defaults = {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}
        node = b.node
        for field in fields:
            if field.name not in given and field.default_factory is not dataclasses.MISSING:
                b.node = (node, field.name)
                given[field.name] = default_of(b, cls, field)
    for name in defaults:
        if name not in given:
            given[name] = calls.from_python(b, (cls, name), Lookup(field_default, cls, name), ours)
    return given


def default_of(b: Builder, cls: Any, field: Any) -> Value:
    """What a field's factory makes. Where that has but one type, all sites share the code."""
    factory = literal(field.default_factory)
    record = dataclasses.is_dataclass(field.default_factory) and annotated_fields(cls)
    if record or annotated_fields(cls).get(field.name):
        return calls.call(b, literal(records.made_by), [factory, literal(field)])
    return calls.call(b, factory, [])


def new_instance(b: Builder, cls: type) -> Value:
    """`object.__new__(cls)`."""
    return b.emit("new", [], b.object_type(cls, first_type(cls)))


def get_attribute(b: Builder, owner: Value, name: str) -> Value:
    """`owner.name`."""
    of = owner.type
    if isinstance(of, Union):
        return b.split(owner, lambda one: get_attribute(b, one, name))
    if of is OPAQUE or is_left_to_column(of, name):
        return callouts.call(b, literal(getattr), [owner, literal(name)], borrowed=True)
    if isinstance(of, Const) and not of.scalar:
        return constant_attribute(b, owner, of.value, name)
    if isinstance(of, Struct) and of.kind is super:
        above, instance = b.fields(owner)
        assert isinstance(above.type, Const)
        return bound_attribute(
            b, instance, name, find_attribute(instance.type, name, above.type.value)
        )
    if isinstance(of, Struct) and of.kind is not dict and name in of.names:
        return b.field(owner, of.names.index(name))
    if name == "__class__":
        return calls.call(b, literal(type), [owner])
    found = calls.class_attribute(b, of, name)
    if column_mark(of) and name in ("std", "var"):  # a column's are those of a sample
        method = bound_attribute(b, owner, name, found)
        return calls.call(b, literal(functools.partial), [method], {"ddof": literal(1)})
    if not isinstance(of, Object) or isinstance(found, UNSHADOWED):
        return bound_attribute(b, owner, name, found)
    if found is MISSING or isinstance(found, MemberDescriptorType):
        return b.bound(b.load(owner, name))
    held = b.read(of.slot(name))
    if held in (NEVER, UNBOUND):
        return bound_attribute(b, owner, name, found)
    value = b.load(owner, name)
    unset = b.holds(value, [member for member in members_of(held) if member is UNBOUND])
    return b.choose(unset, lambda: bound_attribute(b, owner, name, found), lambda: b.bound(value))


def is_left_to_column(of: Type, name: str) -> bool:
    """Whether a value is a column, and an array would not do for this attribute."""
    mark = column_mark(of)
    if not (mark and isinstance(of, Struct)) or name in of.names:
        return False
    return find_attribute(of, name) is MISSING


def constant_attribute(b: Builder, owner: Value, target: Any, name: str) -> Value:
    """An attribute of a module, class or other constant."""
    if (replacement := CLASS_METHODS.get((id(target), name))) is not None:
        return calls.bind_method(b, literal(replacement), owner)
    if name == "_make" and isinstance(target, type) and issubclass(target, tuple):
        return calls.bind_method(b, literal(records.make), owner)
    if isinstance(target, ContextVar):
        return calls.bind_method(b, literal(getattr(ContextVar, name)), owner)
    home = target.__name__ if isinstance(target, ModuleType) else getattr(target, "__module__", "")
    ours = str(home).partition(".")[0] in OURS
    return calls.from_python(b, attribute_key(target, name), Lookup(getattr, target, name), ours)


def bound_attribute(b: Builder, owner: Value, name: str, found: Any) -> Value:
    """What an instance makes of something that its class has."""
    cls = class_of(owner.type)
    if found is MISSING:
        if not hasattr(getattr(cls, "stands_for", None), name):
            b.abandon()
    elif isinstance(found, property):
        value = calls.call(b, literal(found.fget), [owner])
        if not operators.is_declined(value):
            return value
    elif isinstance(found, functools.cached_property):
        value = calls.call(b, literal(found.func), [owner])
        if isinstance(owner.type, Object) and "data" not in owner.type.root.origins:
            b.store(owner, name, value)
        return value
    elif isinstance(found, staticmethod):
        return literal(found.__func__)
    elif isinstance(found, classmethod):
        return calls.bind_method(b, literal(found.__func__), literal(cls))
    elif isinstance(found, FunctionType) or (callable(found) and hasattr(found, "__get__")):
        return calls.bind_method(b, literal(found), owner)
    elif not hasattr(found, "__get__"):
        holder = next((base for base in cls.__mro__ if name in vars(base)), None)
        if holder is None:  # it comes from the library's stand-in for the class
            return calls.from_constant(b, found)
        ours = holder.__module__.startswith("lazymc.")
        return calls.from_python(b, (id(holder), name), Lookup(getattr, holder, name), ours)
    return callouts.call(b, literal(getattr), [owner, literal(name)])


def set_attribute(b: Builder, owner: Value, name: str, value: Value, raw: bool = False) -> Value:
    """`owner.name = value`; if `raw`, as `object.__setattr__` does it."""
    of = owner.type
    if isinstance(of, Union):
        return b.split(owner, lambda one: set_attribute(b, one, name, value, raw))
    if of is OPAQUE:
        return callouts.call(b, literal(setattr), [owner, literal(name), value])
    if isinstance(of, Const) and isinstance(of.value, (type, ModuleType, FunctionType)):
        changes.assign_attribute(b, of.value, name)
        return NOTHING
    found = find_attribute(of, name)
    if isinstance(found, property) and found.fset:
        return calls.call(b, literal(found.fset), [owner, value])
    if not isinstance(of, Object) or isinstance(found, property):
        b.abandon()
    if isinstance(found, FunctionType) or (
        not raw and isinstance(of.cls.__setattr__, FunctionType)
    ):
        b.unsupported(
            f"setting `{name}`, which its class handles or defines as a method",
            "use a property, or a plain attribute.",
        )
    b.store(owner, name, value)
    return NOTHING


def is_instance(of: Type, classes: Any) -> bool | None:
    """Whether values of a type are instances of some classes; None if that depends."""
    if isinstance(of, Const):
        return isinstance(of.value, classes)
    if of is OPAQUE:
        asked = classes if isinstance(classes, tuple) else (classes,)
        return False if all(map(is_never_opaque, asked)) else None
    if of is NUM:
        answers = {issubclass(cls, classes) for cls in (bool, int, float)}
        numpys = {issubclass(cls, classes) for cls in scalars.NUMPYS.values()}
        return answers.pop() if len(answers | numpys) == 1 else None
    cls = class_of(of)
    return issubclass(getattr(cls, "stands_for", cls), classes)


def is_never_opaque(cls: Any) -> bool:
    """Whether a class's instances are never held by a handle, or may as well not be."""
    return cls in (FunctionType, bool, float, str, np.floating, np.integer, np.bool_)


def rely_on_registrations(b: Builder, members: Sequence[Type], classes: Any) -> None:
    """An abstract class may be given subclasses at any time."""
    for asked in classes if isinstance(classes, tuple) else (classes,):
        for cls in map(class_of, members) if isinstance(asked, abc.ABCMeta) else ():
            with suppress(TypeError):  # a protocol with data can only be asked about instances
                b.program.environment.rely_on((cls, asked), Lookup(issubclass, cls, asked))


def test_instance(b: Builder, value: Value, classes: Any) -> Value:
    """`isinstance(value, classes)`."""
    members = members_of(value.type)
    builtin = b.instance.filename.startswith(LIBRARY)  # which asks how a value is held
    answers = [False if builtin and of is OPAQUE else is_instance(of, classes) for of in members]
    if None not in answers:
        if not b.routine.ours:
            scalars.guard_instance(b, value, classes)
            rely_on_registrations(b, members, classes)
        return b.holds(value, [member for member, yes in zip(members, answers) if yes])
    if isinstance(value.type, Union):
        return b.split(value, lambda one: test_instance(b, one, classes))
    if value.type is OPAQUE:
        return callouts.call(b, literal(isinstance), [value, literal(classes)], returns=BOOL)
    if b.routine.ours and issubclass(float, classes) >= issubclass(int, classes):
        return literal(issubclass(float, classes))  # the library treats equal numbers alike
    return numbers.by_kind(b, value, lambda one: test_instance(b, one, classes))


def has_attribute(b: Builder, owner: Value, name: str) -> Value:
    """`hasattr(owner, name)`, for an owner that is not a union."""
    of = owner.type
    if of is OPAQUE:
        return callouts.call(b, literal(hasattr), [owner, literal(name)], returns=BOOL)
    if isinstance(of, Const):
        get = Lookup(hasattr, of.value, name)
        return literal(b.program.environment.rely_on((of, name, hasattr), get))
    if find_attribute(of, name) is not MISSING:
        return literal(True)
    if isinstance(of, Object) and (held := b.read(of.slot(name))) is not NEVER:
        present = [member for member in members_of(held) if member is not UNBOUND]
        return b.holds(b.load(owner, name), present)
    return literal(isinstance(of, Struct) and of.kind is not dict and name in of.names)
