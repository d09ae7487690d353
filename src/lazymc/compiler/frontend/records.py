"""The functions that go by the names of fields: copies of records, getters, `namedtuple`."""

import dataclasses
import operator
from collections import namedtuple
from functools import cache, partial
from typing import Any

from lazymc.compiler.frontend import callouts, calls, instances, operators
from lazymc.compiler.frontend.builder import UNKNOWN, Builder, known, literal
from lazymc.compiler.frontend.classes import class_of
from lazymc.compiler.frontend.intrinsics import define
from lazymc.compiler.hashing import compared_values
from lazymc.compiler.ir import Value
from lazymc.compiler.library import records
from lazymc.compiler.library.standard import functional
from lazymc.compiler.types import OPAQUE


def arguments_of(b: Builder, record: Value) -> dict[str, Value]:
    """The arguments from which a record's class would make one like it."""
    cls = class_of(record.type)
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls) if field.init]
    else:
        names = getattr(cls, "_fields", None) or b.abandon()
    return {name: instances.get_attribute(b, record, name) for name in names}


@define(records.as_dict, split=True)
def as_dict(b: Builder, record: Value) -> Value:
    return calls.make_dict(b, arguments_of(b, record))


@define(compared_values, split=True)
def compared(b: Builder, record: Value) -> Value:
    fields = dataclasses.fields(class_of(record.type))
    return b.tuple([instances.get_attribute(b, record, x.name) for x in fields if x.compare])


@define(dataclasses.replace, split=True)
def replace(b: Builder, record: Value, /, **changes: Value) -> Value:
    if record.type is OPAQUE:
        return callouts.call(b, literal(dataclasses.replace), [record], changes)
    return calls.call(b, literal(class_of(record.type)), [], arguments_of(b, record) | changes)


def made_once(original: Any, make: Any, b: Builder, *args: Value, **kwargs: Value) -> Value:
    """Make a getter or a class while compiling, if the arguments are known then."""
    constants = [known(arg) for arg in args]
    if kwargs or any(arg is UNKNOWN for arg in constants):
        return callouts.call(b, literal(original), args, kwargs)
    return operators.fold(b, make, *constants)


MAKERS: dict[Any, Any] = {
    operator.itemgetter: functional.item_getter,
    operator.attrgetter: functional.attribute_getter,
    namedtuple: cache(namedtuple),
}
for _original, _make in MAKERS.items():
    define(_original)(partial(made_once, _original, _make))
