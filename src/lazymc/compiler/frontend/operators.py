"""Operators, truth, identity and subscripts, on values of any type."""

import enum
import operator
from types import FunctionType
from typing import Any

import numpy as np

from lazymc.compiler.frontend import callouts, calls, numbers, provenance, scalars
from lazymc.compiler.frontend.builder import UNKNOWN, Builder, known, literal
from lazymc.compiler.frontend.classes import MISSING, class_of, find_attribute, find_method
from lazymc.compiler.inventory import is_users_module
from lazymc.compiler.ir import Value
from lazymc.compiler.library import iteration, tuples
from lazymc.compiler.library.numbers import SPELT_OUT
from lazymc.compiler.library.registry import ARRAYS
from lazymc.compiler.lookups import Lookup
from lazymc.compiler.signatures import LABELLED, array_type, column_mark
from lazymc.compiler.types import (
    BOOL,
    INT,
    NONE,
    NUM,
    OPAQUE,
    SCALARS,
    STR,
    Buffer,
    Const,
    Object,
    Pointer,
    Struct,
    Type,
    Union,
    const,
    is_struct,
    members_of,
    widened,
)
from lazymc.errors import is_ours

REFLECTED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
COVERED = (bool, int, float, str, tuple, list, type(None))  # the library has all their operators
DECLINED = const(NotImplemented)


def is_tuple(of: Type) -> bool:
    """Whether a type is that of a tuple whose length is known."""
    return isinstance(of, Struct) and isinstance(of.kind, type) and issubclass(of.kind, tuple)


def is_bare_tuple(of: Type, name: str) -> bool:
    """Whether a type is that of a fixed tuple whose class has no method of its own by a name."""
    return is_tuple(of) and getattr(class_of(of), name) is getattr(tuple, name)


def fold(b: Builder, function: Any, *args: Any) -> Value:
    """Apply a pure function to constants."""
    try:
        result = function(*args)
    except Exception:
        b.abandon()
    if isinstance(result, complex):
        b.abandon()
    rely_on_result(b, result, function, *args)
    return calls.from_constant(b, result)


def rely_on_result(b: Builder, result: Any, function: Any, *args: Any) -> None:
    """Have a call be checked again if it may have run the user's code, which may read anything."""
    if has_own_methods(args) and is_repeatable(result):
        b.program.environment.rely_on((id(function), *map(const, args)), Lookup(function, *args))


def has_own_methods(constant: Any) -> bool:
    if type(constant) is tuple:
        return any(map(has_own_methods, constant))
    cls = constant if isinstance(constant, type) else type(constant)
    return cls.__module__ != "builtins" and is_users_module(cls.__module__)


def is_repeatable(result: Any) -> bool:
    """Whether `is_same` knows a result again. A union of classes, say, is a new one each time."""
    if type(result) is tuple:
        return all(map(is_repeatable, result))
    return result is None or isinstance(result, (*SCALARS, enum.Enum, type, FunctionType))


def plain(value: Value) -> Value:
    """A value; or the number or string that it also is, if it is a member of such an enum."""
    member = value.type.value if isinstance(value.type, Const) else None
    is_both = isinstance(member, enum.Enum) and isinstance(member, (int, float, str))
    return literal(member.value) if member is not None and is_both else value


def method(b: Builder, name: str, owner: Value, *args: Value) -> Value | None:
    """Call a special method, unless the class has none or it returns `NotImplemented`."""
    found = calls.class_attribute(b, owner.type, name)
    if not isinstance(found, FunctionType):
        return None
    result = calls.call(b, literal(found), [owner, *args])
    if DECLINED not in members_of(result.type):
        return result
    if found.__code__.co_filename.startswith(ARRAYS) or result.type is DECLINED:
        return None
    return b.without(result, DECLINED)  # CPython sees to the runs in which it declines


def is_declined(result: Value) -> bool:
    """Whether the library has left a call to CPython. A result's type may recall earlier passes."""
    return DECLINED in members_of(result.type)


def binary(
    b: Builder, op: str, left: Value, right: Value, wrap: bool = False, in_place: bool = False
) -> Value:
    """`left op right`, where `op` is the name of the special method without its underscores."""
    if op in ("add", "mul"):
        left, right = of_any_length(b, left), of_any_length(b, right)
    if isinstance(left.type, Union):
        return b.split(left, lambda x: binary(b, op, x, right, wrap, in_place))
    if isinstance(right.type, Union):
        return b.split(right, lambda x: binary(b, op, left, x, wrap, in_place))
    function = getattr(operator, f"__{op}__")
    if isinstance(left.type, Const) and isinstance(right.type, Const):
        return fold(b, function, left.type.value, right.type.value)
    left, right = plain(left), plain(right)
    if numbers.is_number(left.type) and numbers.is_number(right.type):
        result = numbers.arithmetic(b, op, left, right, wrap)
        if result is None and op not in SPELT_OUT:
            b.abandon()
        result = result or calls.call(b, literal(SPELT_OUT[op]), [left, right])
        if not b.routine.ours:
            scalars.guard_arithmetic(b, op, left, right, result)
        return result
    if OPAQUE in (left.type, right.type):
        function = getattr(operator, f"__i{op}__") if in_place else function
        return callouts.call(b, literal(function), [left, right])
    if op in ("eq", "ne") and widened(left.type) is STR is widened(right.type):
        return b.machine(f"icmp {op}", BOOL, b.convert(left, STR), b.convert(right, STR))
    if op == "add" and is_bare_tuple(left.type, "__add__") and is_bare_tuple(right.type, "__add__"):
        return b.tuple(b.fields(left) + b.fields(right))
    times = known(right)
    if op == "mul" and is_bare_tuple(left.type, "__mul__") and type(times) is int and times <= 16:
        return b.tuple(b.fields(left) * times)
    result = (
        (method(b, f"__i{op}__", left, right) if in_place else None)
        or method(b, f"__{op}__", left, right)
        or method(b, f"__{REFLECTED.get(op, 'r' + op)}__", right, left)
    )
    if result:
        return result if in_place else like_column(b, result, left, right)
    if op == "ne":
        return negation(b, truth(b, binary(b, "eq", left, right)))
    if op == "eq" and not any(is_compared_in_python(x.type) for x in (left, right)):
        return identical(b, left, right)
    if class_of(left.type) in COVERED and class_of(right.type) in COVERED:
        b.abandon()
    function = getattr(operator, f"__i{op}__") if in_place else function
    return callouts.call(b, literal(function), [left, right])


def like_column(b: Builder, result: Value, *operands: Value) -> Value:
    """The result of an operator or ufunc, which is a column if it is a vector made from one."""
    mark = min(filter(None, (column_mark(x.type) for x in operands)), default="")  # gaps first
    if not (mark and any(result.type is array_type(cls, 1) for cls in (bool, int, float))):
        return result
    assert isinstance(result.type, Struct)
    return b.struct(np.ndarray, (*result.type.names, "_column"), [*b.fields(result), literal(mark)])


def of_any_length(b: Builder, value: Value) -> Value:
    """Among several types, a tuple forgets its length, which might otherwise grow for ever."""
    fixed = [of for of in members_of(value.type) if is_struct(of, tuple)]
    if not (fixed and isinstance(value.type, Union)):
        return value
    loosen = literal(tuples.loosened)
    return b.split(value, lambda x: calls.call(b, loosen, [x]) if x.type in fixed else x)


def is_compared_in_python(of: Type) -> bool:
    """Whether values may equal others that the compiler and its library take to differ."""
    cls = class_of(of)
    return hasattr(getattr(cls, "stands_for", cls), "__array__") or cls is complex


def unary(b: Builder, op: str, value: Value) -> Value:
    """`-value`, `+value` or `~value`."""
    if isinstance(value.type, Union):
        return b.split(value, lambda x: unary(b, op, x))
    if isinstance(value.type, Const):
        return fold(b, getattr(operator, op), value.type.value)
    if numbers.is_number(value.type):
        if op == "neg":
            result = numbers.negate(b, value)
            if not b.routine.ours:
                scalars.guard_arithmetic(b, "sub", literal(False), value, result)
            return result
        if op == "invert" and value.type is BOOL:
            b.unsupported("`~` on a bool, which means `not` for NumPy's bools only", "write `not`.")
        if op == "invert":
            b.require(negation(b, numbers.is_bool(b, value)))
            return binary(b, "xor", value, literal(-1))
        if value.type is NUM:
            return numbers.same_kind(b, value, value)
        return b.convert(value, INT) if value.type is BOOL else value
    return method(b, f"__{op}__", value) or callouts.call(
        b, literal(getattr(operator, op)), [value]
    )


def truth(b: Builder, value: Value) -> Value:
    """`bool(value)`."""
    if isinstance(value.type, Union):
        return b.split(value, lambda x: truth(b, x))
    if isinstance(value.type, Const):
        rely_on_result(b, holds := bool(value.type.value), bool, value.type.value)
        return literal(holds)
    if numbers.is_number(value.type):
        return numbers.is_nonzero(b, value)
    if value.type is STR:
        return binary(b, "ne", value, literal(""))
    if value.type is OPAQUE:
        return callouts.call(b, literal(bool), [value], returns=BOOL)
    if isinstance(value.type, Struct) and (value.type.kind is dict or is_tuple(value.type)):
        return literal(len(value.type.fields) > 0)
    result = method(b, "__bool__", value) or method(b, "__len__", value)
    return truth(b, result) if result else literal(True)


def negation(b: Builder, condition: Value) -> Value:
    if isinstance(condition.type, Const):
        return literal(not condition.type.value)
    return b.machine("xor", BOOL, condition, b.convert(literal(True), BOOL))


def identical(b: Builder, left: Value, right: Value) -> Value:
    """`left is right`."""
    if isinstance(left.type, Union) and right.type is NONE:
        return b.holds(left, [of for of in left.type.members if of is NONE])
    if isinstance(left.type, Union):
        return b.split(left, lambda x: identical(b, x, right))
    if isinstance(right.type, Union):
        return b.split(right, lambda x: identical(b, left, x))
    if isinstance(left.type, Const) and isinstance(right.type, Const):
        return literal(left.type is right.type)
    types = (widened(left.type), widened(right.type))
    if OPAQUE in types and NONE not in types:
        return callouts.call(b, literal(operator.is_), [left, right], returns=BOOL)
    if left.type.key != right.type.key:
        return literal(False)
    if isinstance(left.type, Object):
        return b.machine("icmp eq", BOOL, left, right)
    if types[0] is types[1] and types[0] in (BOOL, INT, STR):
        same = binary(b, "eq", left, right)
        if types[0] is not STR and not b.routine.ours:  # `np.True_ is True` is false
            provenance.guard(b, negation(b, same), left, right)
        return same
    if BOOL in types and NUM in types:
        mixed, flag = (left, right) if left.type is NUM else (right, left)
        return numbers.by_kind(b, mixed, lambda one: identical(b, one, flag))
    if BOOL in types:
        return literal(False)
    b.unsupported("`is` between values that have no fixed identity", "use `==`.")


def contains(b: Builder, container: Value, item: Value) -> Value:
    """`item in container`."""
    if isinstance(container.type, Union):
        return b.split(container, lambda x: contains(b, x, item))
    if container.type is OPAQUE:
        return callouts.call(b, literal(operator.contains), [container, item], returns=BOOL)
    found = method(b, "__contains__", container, item)
    return truth(b, found or calls.call(b, literal(iteration.contains), [container, item]))


def get_item(b: Builder, owner: Value, index: Value) -> Value:
    """`owner[index]`."""
    of = owner.type
    if isinstance(of, Union):
        return b.split(owner, lambda x: get_item(b, x, index))
    if numbers.is_number(of):  # as the leaves of a tree of tuples may seem to be, by their types
        b.abandon()
    if isinstance(of, Pointer):
        return b.emit("get", [owner, numbers.as_int(b, index)], of.item)
    if isinstance(of, Object) and of.cls is Buffer:
        return b.emit("get", [owner, numbers.as_int(b, index)], b.read(of.slot("item")))
    if isinstance(index.type, Union) and (is_tuple(of) or OPAQUE in index.type.members):
        return b.split(index, lambda x: get_item(b, owner, x))
    index = plain(index) if is_tuple(of) else index
    position = known(index)
    if isinstance(of, Const) and position is not UNKNOWN:
        return fold(b, operator.getitem, of.value, position)
    if is_tuple(of) and isinstance(position, slice):
        return b.tuple(b.fields(owner)[position])
    if isinstance(of, Struct) and is_tuple(of) and numbers.is_number(index.type):
        return pick(b, owner, index, 0)
    by_label = column_mark(of) == LABELLED and not is_ours(b.instance.filename)
    if by_label or (is_struct(of, np.ndarray) and index.type is OPAQUE):
        return callouts.call(b, literal(operator.getitem), [owner, index], borrowed=True)
    return method(b, "__getitem__", owner, index) or callouts.call(
        b, literal(operator.getitem), [owner, index], borrowed=True
    )


def pick(b: Builder, items: Value, index: Value, first: int) -> Value:
    """An item of a tuple of known length, given that it is none before `first`."""
    assert isinstance(items.type, Struct)
    count, position = len(items.type.fields), known(index)
    if first == count or (position is not UNKNOWN and position not in range(-count, count)):
        b.abandon()
    if position is not UNKNOWN:
        return b.field(items, int(position) % count)
    index = numbers.as_int(b, index)
    either = [numbers.compare(b, "eq", index, literal(i)) for i in (first, first - count)]
    return b.choose(
        b.machine("or", BOOL, *either),
        lambda: b.field(items, first),
        lambda: pick(b, items, index, first + 1),
    )


def set_item(b: Builder, owner: Value, index: Value, item: Value) -> Value:
    """`owner[index] = item`."""
    of = owner.type
    if isinstance(of, Union):
        return b.split(owner, lambda x: set_item(b, x, index, item))
    if isinstance(of, Pointer):
        cast = calls.call(b, literal(of.item.cls), [item])
        return b.emit("set", [owner, numbers.as_int(b, index), cast])
    if isinstance(of, Object) and of.cls is Buffer:
        of.slot("item").grow(widened(item.type))
        return b.emit("set", [owner, numbers.as_int(b, index), item])
    return method(b, "__setitem__", owner, index, item) or callouts.call(
        b, literal(operator.setitem), [owner, index, item]
    )


def delete_item(b: Builder, owner: Value, index: Value) -> Value:
    """`del owner[index]`, for an owner that is not a union."""
    deleted = method(b, "__delitem__", owner, index)
    return deleted or callouts.call(b, literal(operator.delitem), [owner, index])


def iterable(b: Builder, value: Value) -> Value:
    """Something with `__has__` and `__at__` that goes through a value's items."""
    if isinstance(value.type, Union):
        return b.split(value, lambda x: iterable(b, x))
    if is_struct(value.type, dict):
        return b.tuple([literal(key) for key in value.type.names])
    if find_method(value.type, "__has__"):
        return value
    if find_attribute(value.type, "__next__") is not MISSING:
        b.unsupported("a class with `__next__`", "write a generator.")
    if isinstance(known(value), enum.EnumType):
        rely_on_result(b, members := tuple(known(value)), tuple, known(value))
        return b.tuple(list(map(literal, members)))
    if value.type is OPAQUE or isinstance(known(value), bytes):
        return calls.call(b, literal(iteration.from_python), [value])
    return iterable(b, method(b, "__iter__", value) or b.abandon())
