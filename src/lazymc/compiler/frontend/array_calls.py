"""Calls of the array library from users' code, where NumPy goes by more than the types show."""

import math
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np
import scipy.special

from lazymc.compiler.frontend import (
    allocation,
    callouts,
    calls,
    numbers,
    operators,
    provenance,
    scalars,
)
from lazymc.compiler.frontend.builder import Builder, known, literal
from lazymc.compiler.ir import Value
from lazymc.compiler.library.arrays import assignment, gaps, indexing, kinds
from lazymc.compiler.library.arrays.methods import Array
from lazymc.compiler.library.registry import REPLACEMENTS
from lazymc.compiler.mixed import KINDS
from lazymc.compiler.signatures import GAPS, READ_ONLY, column_mark
from lazymc.compiler.types import NONE, NUM, Const, Object, Struct, Type, is_struct, members_of

Keywords = Mapping[str, Value]
ITEMS = ("_items", "item", "value")  # the slots of a list, its buffer and a box


def stand_ins(names: str) -> set[Any]:
    """The library's versions of some functions of NumPy, and of the methods with their names."""
    functions = (REPLACEMENTS.get(id(getattr(np, name, None))) for name in names.split())
    methods = (vars(Array).get(name) for name in names.split())
    return {getattr(found, "fget", found) for found in (*functions, *methods) if found}


SUBSCRIPTS = stand_ins("__getitem__ __at__")
FLATTENING = stand_ins("ravel reshape ascontiguousarray")  # these copy if the order is not C's
REORDERING = stand_ins("T transpose swapaxes moveaxis broadcast_to")
MAKING_READ_ONLY = stand_ins("diag diagonal broadcast_to")
VIEWS = SUBSCRIPTS | FLATTENING | REORDERING
VIEWS |= stand_ins("asarray squeeze expand_dims atleast_1d atleast_2d flip")
WIDENING = stand_ins(  # these give `int64`, whatever the dtype of their arguments
    "sum prod cumsum cumprod trace argmax argmin argsort searchsorted digitize bincount nonzero "
    "flatnonzero count_nonzero arange astype int64 shape size"
)
# What these make of a column is a column too.
BEHIND_BUILTINS = stand_ins("__abs__")
ITEMWISE = (
    SUBSCRIPTS | BEHIND_BUILTINS | stand_ins("__neg__ __pos__ clip round copy cumsum cumprod")
)
ITEMWISE |= {
    REPLACEMENTS.get(id(x))
    for x in (*vars(np).values(), *vars(scipy.special).values())
    if isinstance(x, np.ufunc) and x.signature is None
}
# These pass over a column's gaps: by dropping them, or as if they held a number.
DROPPING = stand_ins("sum prod mean std var min max amin amax")
STAND_IN_FOR_GAPS = {"cumsum": 0.0, "cumprod": 1.0, "argmin": math.inf, "argmax": -math.inf}
FILLING = {x: number for name, number in STAND_IN_FOR_GAPS.items() for x in stand_ins(name)}


def call(
    b: Builder, function: FunctionType, args: Sequence[Value], kwargs: Keywords
) -> Value | None:
    """Like `calls.call_function`."""
    gapped = any(column_mark(arg.type) == GAPS for arg in args)
    if gapped and (not b.routine.ours or function in BEHIND_BUILTINS):
        result = with_gaps(b, function, args, kwargs)
    elif b.routine.ours:
        result = calls.call_directly(b, function, args, kwargs)
    else:
        result = with_exact_dtype(b, function, args, kwargs)
    if not result or not args or operators.is_declined(result):
        return result

    def finish(one: Value) -> Value:
        if b.routine.ours:
            return marked(b, function, args, one)
        one = guard_range(b, function, [*args, *kwargs.values()], one)
        return follow_order(b, function, args, marked(b, function, args, one))

    return b.split(result, finish) if not b.routine.ours or function in VIEWS else result


def with_gaps(
    b: Builder, function: FunctionType, args: Sequence[Value], kwargs: Keywords
) -> Value | None:
    """Make a call on a column that has missing values, as pandas would."""
    first = given = args[0]
    leading = column_mark(first.type) == GAPS
    if leading and function in DROPPING:
        given = helper(b, gaps.present, first)
    elif leading and function in FILLING:
        given = helper(b, gaps.filled_with, first, literal(FILLING[function]))
    result = with_exact_dtype(b, function, [given, *args[1:]], kwargs)
    if not result or function not in ITEMWISE or (function in SUBSCRIPTS and not leading):
        return result
    if given is not first and axes_of(b, result):
        result = helper(b, gaps.with_gaps_of, first, result)
    return operators.like_column(b, result, *args)


def helper(b: Builder, function: Any, *args: Value) -> Value:
    return calls.call_directly(b, function, args, {}) or b.abandon()


def axes_of(b: Builder, value: Value) -> int:
    """The number of axes of an array; 0 for any other value."""
    return allocation.alike(b, [value.type])[1] if is_struct(value.type, np.ndarray) else 0


def picks(b: Builder, function: FunctionType, args: Sequence[Value]) -> list[bool]:
    """Which parts of a subscript are arrays or lists, so that it makes a copy."""
    if function not in SUBSCRIPTS:
        return []
    key = args[1].type
    parts = key.fields if is_struct(key, tuple) else [key]
    return [allocation.alike(b, [part])[1] > 0 for part in parts]


def marked(b: Builder, function: FunctionType, args: Sequence[Value], result: Value) -> Value:
    """A result, marked if it is a view that NumPy refuses to write to."""
    of = result.type
    if not is_struct(of, np.ndarray) or READ_ONLY in of.names:
        return result
    if function in MAKING_READ_ONLY:
        read_only = of.fields[2] is not NONE  # `diag` of a vector is a new matrix
    else:
        viewed = function in VIEWS and READ_ONLY in getattr(args[0].type, "names", ())
        read_only = viewed and not any(picks(b, function, args))
    if not read_only:
        return result
    return b.struct(np.ndarray, (*of.names, READ_ONLY), [*b.fields(result), literal(True)])


def follow_order(b: Builder, function: FunctionType, args: Sequence[Value], result: Value) -> Value:
    """Allow for NumPy's keeping the order of an operand, where the library's results have C's.

    That shows only in whether flattening copies, and then only if either array is changed.
    """
    program = b.program
    if function in FLATTENING and axes_of(b, args[0]) > 1:
        program.relied_on_order |= not program.reordered
        for array in (args[0], result) if program.reordered else ():
            helper(b, assignment.freeze, array)
            provenance.make_guard(b, args[:1], provenance.OTHER_LAYOUT)
    if axes_of(b, result) <= 1:
        return result
    picked = picks(b, function, args)
    program.reordered |= function in REORDERING or any(picked[1:])
    if any(picked):
        return b.emit("convert", [result], result.type, provenance.OTHER_LAYOUT)
    if function in REORDERING or READ_ONLY in getattr(result.type, "names", ()):
        return b.emit("convert", [result], result.type, provenance.REORDERED)
    return result


def guard_range(b: Builder, function: FunctionType, args: Sequence[Value], result: Value) -> Value:
    """Leave to NumPy the results at which it would wrap, or raise an exception."""
    if function in VIEWS or isinstance(result.type, (Const, Object)):
        return result
    dtype = allocation.alike(b, [result.type])[0]
    if dtype is float and scalars.is_strict(b):
        helper(b, kinds.require_no_error, result, b.tuple(args))
    if dtype is not int or not b.program.narrow:
        return result
    if function in WIDENING or any(known(arg) in (int, np.int64) for arg in args):
        return b.emit("convert", [result], result.type, provenance.WIDENED)
    for span in b.program.narrow if not operators.is_tuple(result.type) else ():
        helper(b, kinds.require_within, result, literal(span.start), literal(span.stop))
        provenance.make_guard(b, args, span)
    return result


def leaves(b: Builder, of: Type) -> list[Type]:
    """The types of the numbers and arrays in a value that makes an array."""
    if isinstance(of, Object):
        inner = [b.read(slot) for name, slot in of.root.slots.items() if name in ITEMS]
    else:
        inner = list(of.fields) if isinstance(of, Struct) and operators.is_tuple(of) else []
    parts = [member for each in inner for member in members_of(each)]
    return [leaf for part in parts for leaf in leaves(b, part)] if parts else [of]


def with_exact_dtype(
    b: Builder, function: FunctionType, args: Sequence[Value], kwargs: Keywords
) -> Value | None:
    """Make a call in which the dtype may depend on whether any `NUM` is a float.

    The library takes each to be one. Where none is, it is given them as ints or bools instead.
    """
    values = [*args, *kwargs.values()]
    found = {x: leaves(b, x.type) for x in values if allocation.alike(b, [x.type])[0]}
    mixed = [x for x, types in found.items() if NUM in types]
    others = [of for types in found.values() for of in types if of is not NUM]
    settled = any(known(x) in (float, np.float64) for x in values) or any(
        allocation.alike(b, [of])[0] is float for of in others
    )
    if not mixed or settled or function in (indexing.get_item, indexing.set_item):
        return calls.call_directly(b, function, args, kwargs)
    node = b.node

    def call_as(cls: Any) -> Value:
        b.node = node
        given = {x: helper(b, kinds.recast, x, literal(cls)) for x in mixed if cls is not float}
        named = {name: given.get(x, x) for name, x in kwargs.items()}
        result = calls.call_directly(b, function, [given.get(x, x) for x in args], named)
        result = result or literal(NotImplemented)
        return result if cls is float else b.without(result, operators.DECLINED)

    kind = helper(b, kinds.widest_kind, b.tuple(mixed))

    def is_kind(cls: type) -> Value:
        return numbers.compare(b, "eq", kind, literal(KINDS.index(cls)))

    # A list such as `[0, x]` nearly always holds a float, and a second dtype is slow to compile.
    listed = any(x.type is not NUM for x in mixed)
    if listed and not callouts.has_failed(b, is_kind(float)):
        return call_as(float)

    def without_floats() -> Value:
        return b.choose(is_kind(int), lambda: call_as(int), lambda: call_as(bool))

    return b.choose(is_kind(float), lambda: call_as(float), without_floats)
