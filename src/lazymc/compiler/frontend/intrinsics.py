"""The functions that the compiler knows itself. All others are Python, in `library`."""

import dataclasses
import functools
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FunctionType, MethodType
from typing import Any

from lazymc.compiler import interception, primitives, source
from lazymc.compiler.frontend import (
    callouts,
    calls,
    helpers,
    instances,
    numbers,
    operators,
    provenance,
    scalars,
)
from lazymc.compiler.frontend.builder import UNKNOWN, Builder, Unreachable, known, literal
from lazymc.compiler.frontend.classes import class_of
from lazymc.compiler.frontend.routine import Routine, routine_of
from lazymc.compiler.ir import NOTHING, Function, Value
from lazymc.compiler.library import intrinsics as native
from lazymc.compiler.library import iteration
from lazymc.compiler.lookups import Lookup
from lazymc.compiler.signatures import PARTIAL, list_type
from lazymc.compiler.types import (
    BOOL,
    FLOAT,
    INT,
    NEVER,
    NUM,
    OPAQUE,
    POINTERS,
    SCALARS,
    Const,
    Object,
    Struct,
    Type,
    reachable,
    struct,
    widened,
)
from lazymc.errors import is_ours

Intrinsic = Callable[..., Value]
TABLE: dict[int, Intrinsic] = {}  # by the identity of the function


def define(*functions: object, split: bool = False) -> Callable[[Intrinsic], Intrinsic]:
    """Give functions a meaning. With `split`, its first argument is never a union."""

    def register(meaning: Intrinsic) -> Intrinsic:
        def each(b: Builder, first: Value, /, *args: Value, **kwargs: Value) -> Value:
            return b.split(first, lambda one: meaning(b, one, *args, **kwargs))

        TABLE.update(dict.fromkeys(map(id, functions), each if split else meaning))
        return meaning

    return register


def constant(b: Builder, value: Value, what: str) -> Any:
    found = known(value)
    if found is UNKNOWN:
        b.unsupported(f"{what} that is not known beforehand", "write it out, or look in a dict.")
    return found


def question(function: object, answer: Callable[[Type], object]) -> None:
    """Define a function whose result follows from the type of its argument."""
    define(function, split=True)(lambda b, value: calls.from_constant(b, answer(value.type)))


define(native.is_fixed)(lambda b, value: literal(operators.is_tuple(value.type)))
question(primitives.is_opaque, lambda of: of is OPAQUE)
question(native.is_known, lambda of: known(Value(of)) is not UNKNOWN)
question(native.may_be_int, lambda of: of is NUM)
question(dataclasses.is_dataclass, lambda of: dataclasses.is_dataclass(class_of(of)))
define(primitives.compiled)(lambda b: literal(True))
define(primitives.intercepted)(lambda b: literal(bool(b.program.substitutes)))
define(primitives.never_compiled)(
    lambda b, what: b.forbidden(known(what), "use `exact`, or make the call before the model runs.")
)
define(native.field_names, split=True)(lambda b, x: b.tuple([literal(n) for n in x.type.names]))
define(native.fixed_range)(lambda b, n: b.tuple([literal(i) for i in range(known(n))]))
define(native.index, split=True)(lambda b, x: x if type(known(x)) is int else numbers.as_int(b, x))
define(native.iterable)(lambda b, value: operators.iterable(b, value))
define(native.count_turns)(lambda b, turns: b.emit("count", [numbers.as_int(b, turns)]))
define(native.progress)(lambda b: b.emit("progress", []))
define(primitives.notepad)(lambda b, cls: b.emit("notepad", [], POINTERS[known(cls)]))
define(native.result_table)(lambda b, cls: b.emit("notepad", [], POINTERS[known(cls)], "results"))
define(primitives.workspace)(lambda b, cls: b.emit("workspace", [], POINTERS[known(cls)]))
define(primitives.workspace_words)(lambda b: b.emit("workspace", [], INT, "words"))
define(native.writable)(lambda b, items: b.emit("writable", [items], BOOL))
define(native.new)(lambda b, cls: b.emit("new", [], b.object_type(known(cls))))
define(MethodType)(lambda b, function, owner: calls.bind_method(b, function, owner))
define(super)(lambda b, cls, owner: b.struct(super, ("cls", "owner"), [cls, owner]))
define(object.__new__)(lambda b, cls: instances.new_instance(b, constant(b, cls, "a class")))
define(object.__init__)(lambda b, owner: NOTHING)


@define(native.require)
def require(b: Builder, condition: Value) -> Value:
    b.require(operators.truth(b, condition))
    return NOTHING


@define(native.require_for_numpy)
def require_for_numpy(b: Builder, condition: Value, value: Value) -> Value:
    provenance.guard(b, operators.truth(b, condition), value)
    return NOTHING


@define(native.machine)
def machine(b: Builder, name: Value, result: Value, *args: Value) -> Value:
    operands = (b.convert(arg, widened(arg.type)) for arg in args)
    return b.machine(known(name), SCALARS[known(result)], *operands)


define(native.same_kind)(lambda b, number, *operands: numbers.same_kind(b, number, *operands))


@define(native.kind_of)
def kind_of(b: Builder, number: Value) -> Value:
    steps = [b.convert(test(b, number), INT) for test in (numbers.is_int, numbers.is_bool)]
    return b.machine("sub", INT, literal(2), b.machine("add", INT, *steps))


@define(primitives.add_in_any_order)
def add_in_any_order(b: Builder, total: Value, term: Value) -> Value:
    return b.machine("fadd reassoc", FLOAT, numbers.as_float(b, total), numbers.as_float(b, term))


@define(primitives.float_bits)
def float_bits(b: Builder, number: Value) -> Value:
    return b.machine("bitcast", INT, numbers.as_float(b, number))


@define(primitives.text_code, split=True)
def text_code(b: Builder, text: Value) -> Value:
    if isinstance(text.type, Const):
        b.program.texts.add(text.type.value)
        return literal(primitives.text_code(text.type.value))
    return b.machine("bitcast", INT, text)


@define(float, split=True)
def to_float(b: Builder, value: Value) -> Value:
    if isinstance(value.type, Const):
        return operators.fold(b, float, value.type.value)
    if numbers.is_number(value.type):
        return provenance.pythons(b, numbers.as_float(b, value))
    converted = operators.method(b, "__float__", value)
    if class_of(value.type) in (tuple, str) and is_ours(b.instance.filename):
        b.abandon()  # by its types, a tree of tuples may seem to give `math.sin` a tag or a node
    return converted or callouts.call(b, literal(float), [value], returns=FLOAT)


@define(bool)
def to_bool(b: Builder, value: Value = NOTHING) -> Value:
    return provenance.pythons(b, operators.truth(b, value))


@define(len, split=True)
def length(b: Builder, value: Value) -> Value:
    of = value.type
    if isinstance(of, Struct) and (of.kind is dict or operators.is_tuple(of)):
        return literal(len(of.fields))
    if isinstance(of, Const):
        return operators.fold(b, len, of.value)
    found = operators.method(b, "__len__", value)
    return found or callouts.call(b, literal(len), [value], returns=INT)


# --- Classes and attributes --------------------------------------------------------------------


@define(isinstance)
def is_instance(b: Builder, value: Value, classes: Value) -> Value:
    return b.split(classes, lambda c: instances.test_instance(b, value, constant(b, c, "a class")))


@define(type, split=True)
def type_of(b: Builder, value: Value) -> Value:
    if value.type is OPAQUE:
        return callouts.call(b, literal(type), [value])
    if value.type is NUM:
        return numbers.by_kind(b, value, lambda one: type_of(b, one))
    if not b.routine.ours:
        scalars.guard_instance(b, value, None)
    return literal(class_of(value.type))


@define(callable, split=True)
def is_callable(b: Builder, value: Value) -> Value:
    if value.type is OPAQUE:
        return callouts.call(b, literal(callable), [value], returns=BOOL)
    return literal(any("__call__" in vars(cls) for cls in class_of(value.type).__mro__))


@define(hasattr, split=True)
def has_attribute(b: Builder, owner: Value, name: Value) -> Value:
    return instances.has_attribute(b, owner, constant(b, name, "an attribute name"))


@define(getattr, split=True)
def get_attribute(b: Builder, owner: Value, name: Value, default: Value | None = None) -> Value:
    def get() -> Value:
        return instances.get_attribute(b, owner, constant(b, name, "an attribute name"))

    return b.choose(has_attribute(b, owner, name), get, lambda: default) if default else get()


@define(setattr, object.__setattr__)
def set_attribute(b: Builder, owner: Value, name: Value, value: Value) -> Value:
    return instances.set_attribute(b, owner, constant(b, name, "an attribute name"), value, True)


@define(primitives.fields_of, split=True)
def fields_of(b: Builder, record: Value) -> Value:
    if isinstance(record.type, Struct):
        return b.tuple(b.fields(record))
    names = (field.name for field in dataclasses.fields(class_of(record.type)))
    return b.tuple([instances.get_attribute(b, record, name) for name in names])


@define(primitives.with_fields, split=True)
def with_fields(b: Builder, record: Value, /, **changes: Value) -> Value:
    of = record.type
    if isinstance(of, Struct):
        fields = dict(zip(of.names, b.fields(record))) | changes
        return b.struct(of.kind, of.names, list(fields.values()))
    made = instances.new_instance(b, class_of(of))
    for field in dataclasses.fields(class_of(of)):
        value = changes.get(field.name) or instances.get_attribute(b, record, field.name)
        b.store(made, field.name, value)
    return made


@define(slice)
def make_slice(b: Builder, *bounds: Value) -> Value:
    parts = [NOTHING, bounds[0], NOTHING] if len(bounds) == 1 else [*bounds, NOTHING][:3]
    return b.struct(slice, ("start", "stop", "step"), parts)


# --- Functions ---------------------------------------------------------------------------------


def attempt(op: str, b: Builder, function: Value, *args: Value) -> Value:
    routine = routine_of(iteration.apply.__code__, iteration.apply.__globals__)
    assert routine
    bound, b.program.catches = [function, b.tuple(args)], True
    return calls.invoke(b, routine, literal(iteration.apply), bound, op)


define(primitives.attempt)(functools.partial(attempt, "attempt"))
define(primitives.survives)(functools.partial(attempt, "survives"))


@define(native.address_of)
def address_of(b: Builder, function: Value, *args: Value) -> Value:
    routine = routine_of(known(function).__code__, known(function).__globals__)
    assert routine
    params = (function.type, *(widened(arg.type) for arg in args))
    return b.emit("address", [], INT, b.program.instance(routine, params, b))


@define(native.call_at)
def call_at(b: Builder, *args: Value) -> Value:
    return b.emit("indirect", [b.convert(arg, widened(arg.type)) for arg in args], BOOL)


@define(primitives.is_self_contained)
def is_self_contained(b: Builder, value: Value) -> Value:
    """A generator's frame is mutable too, and a context variable may lead to anything."""
    parts = list(reachable(value.type))
    frames = any(isinstance(getattr(part, "kind", None), Function) for part in parts)
    mutable = frames or any(isinstance(part, Object) or part is OPAQUE for part in parts)
    return literal(not (mutable or helpers.uses_context(value.type)))


@define(interception.intercept)
def intercept(b: Builder, hook: Value) -> Value:
    routine = routine_of(known(hook).__code__, known(hook).__globals__)
    assert routine
    b.program.substitutes = interception.SUBSTITUTES  # for the hook too, which shares instances
    b.program.hook = b.program.instance(routine, (hook.type, INT, INT, FLOAT, FLOAT, FLOAT), b)
    b.instance.consulted.append(b.program.hook)
    return NOTHING


@define(interception.is_token)
def is_token(b: Builder, number: Value) -> Value:
    return b.machine("is token", BOOL, numbers.as_float(b, number))


@define(functools.partial)
def partial(b: Builder, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    keywords = b.struct(dict, kwargs, list(kwargs.values()))
    return b.struct(functools.partial, PARTIAL, [function, b.tuple(args), keywords])


@define(source.rewritten, split=True)
def rewritten(b: Builder, function: Value, rewrite: Value) -> Value:
    of, environment = function.type, b.program.environment
    twins = environment.twins

    def new_code(code: CodeType, scope: dict[str, Any]) -> Any:
        """A rewrite may go by what global names stand for."""
        get = functools.partial(known(rewrite), code, scope)
        if is_ours(code.co_filename):
            return get()
        return environment.rely_on((id(code), id(scope), rewrite.type), get)

    if isinstance(of, Const) and isinstance(of.value, FunctionType):
        key = (of, rewrite.type)
        if key not in twins:
            environment.rely_on_function(of.value)
            if twin := twins.setdefault(key, source.rewritten(of.value, new_code)):
                environment.originals[twin] = environment.original(of.value)
        return literal(twins[key])
    assert isinstance(of, Struct) and isinstance(of.kind, Routine)
    code = new_code(of.kind.code, of.kind.scope)
    if code is None:
        return NOTHING
    closure = struct(routine_of(code, of.kind.scope), of.names, of.fields)
    parts = [b.emit("field", [function], field, i) for i, field in enumerate(of.fields)]
    return b.emit("struct", parts, closure)


@define(native.example)
def example(b: Builder, function: Value, *args: Value) -> Value:
    block, variables, count = b.block, b.variables, len(b.blocks)
    b.block, result = b.new_block(), NEVER
    with suppress(Unreachable):
        result = widened(calls.call(b, function, args).type)
    b.instance.consulted += [i.detail for x in b.blocks[count:] for i in x.instrs if i.op == "call"]
    del b.blocks[count:]
    b.block, b.variables = block, variables
    return b.emit("zero", [], result)


@define(native.offer)
def offer(b: Builder, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    return calls.call_function(b, known(function), args, kwargs) or literal(NotImplemented)


@define(primitives.folded)
def folded(b: Builder, function: Value, argument: Value) -> Value:
    found = known(argument)
    if found is UNKNOWN:
        return NOTHING
    environment = b.program.environment
    own = isinstance(found, FunctionType) and found not in environment.originals
    if own and not is_ours(found.__code__.co_filename):  # the result may go by where it stands
        environment.rely_on((function.type, argument.type), Lookup(known(function), found))
    return operators.fold(b, known(function), found)


@define(native.resume)
def resume(b: Builder, generator: Value) -> Value:
    assert isinstance(generator.type, Struct)
    return b.emit("resume", [generator], BOOL, generator.type.kind)


@define(native.yielded)
def yielded(b: Builder, generator: Value) -> Value:
    assert isinstance(generator.type, Struct)
    function = generator.type.kind
    return b.emit("yielded", [generator], b.read(function.result), function)


@define(native.in_python)
def in_python(b: Builder, result: Value, function: Value, *args: Value) -> Value:
    constants = [known(value) for value in (function, *args)]
    returns = SCALARS.get(known(result), NEVER)
    if returns is not NEVER and not any(value is UNKNOWN for value in constants):
        return operators.fold(b, *constants)
    return callouts.call(b, function, args, returns=returns, pure=True)


@define(native.borrowed)
def borrowed(b: Builder, item: Value, function: Value, *args: Value) -> Value:
    returns = list_type(list, SCALARS[known(item)], "data") if known(item) else NEVER
    return callouts.call(b, function, args, returns=returns, pure=True, borrowed=True)
