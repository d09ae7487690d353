"""Which of the user's functions CPython may run on behalf of compiled code.

Compiled code has its own values of context variables, and takes globals to be fixed. So such a
function must not lead to a context variable, or assign a global that compiled code reads. This goes
by the names that code mentions, and errs towards saying that it might.
"""

import dis
import functools
from collections.abc import Hashable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from lazymc.compiler.frontend.routine import Routine
from lazymc.compiler.source import as_written, is_installed, is_library
from lazymc.compiler.types import Const, Object, Struct, Type, reachable
from lazymc.deferred import dataclass

ASSIGNING = {dis.opmap["STORE_GLOBAL"], dis.opmap["DELETE_GLOBAL"]}


@dataclass(frozen=True)
class Assignment:
    """Of a global, which has this key in an `Environment`."""

    key: Hashable


def stands_alone(routine: Routine, params: tuple[Type, ...]) -> bool:
    """Whether CPython may run a routine on arguments of these types."""
    return not any(isinstance(item, ContextVar) for item in involved(routine, params))


def assigned_globals(routine: Routine, params: tuple[Type, ...]) -> set[Hashable]:
    """The keys of the globals that running a routine may assign."""
    return {item.key for item in involved(routine, params) if isinstance(item, Assignment)}


def uses_context(of: Type) -> bool:
    """Whether the functions that a value holds may lead to a context variable."""
    return any(isinstance(item, ContextVar) for item in involved(None, (of,)))


def involved(routine: Routine | None, params: tuple[Type, ...]) -> Iterator[Any]:
    waiting: list[Any] = [routine]
    for part in (part for of in params for part in reachable(of)):
        if isinstance(part, (Const, Struct, Object)):
            waiting += [getattr(part, name, None) for name in ("value", "kind", "cls")]
    return reached_from(waiting)


def reached_from(waiting: list[Any]) -> Iterator[Any]:
    """Some objects, and all that using them may involve."""
    seen: dict[int, Any] = {}
    while waiting:
        item = waiting.pop()
        if id(item) not in seen:
            seen[id(item)] = item
            yield item
            waiting += leads_to(item)


def leads_to(item: Any) -> Iterator[Any]:
    """The objects that using one may involve."""
    if isinstance(item, Routine):
        yield from mentioned(as_written(item.code), item.scope)
    elif isinstance(item, FunctionType):
        if not is_library(item.__code__, item.__globals__):
            yield from mentioned(as_written(item.__code__), item.__globals__)
        yield from item.__defaults__ or ()
        for cell in item.__closure__ or ():
            with suppress(ValueError):  # it is empty
                yield cell.cell_contents
    elif isinstance(item, type):
        yield from (*item.__bases__, *vars(item).values())
    elif isinstance(item, (MethodType, staticmethod, classmethod)):
        yield item.__func__
    elif isinstance(item, functools.partial):
        yield from (item.func, *item.args)
    elif isinstance(item, property):
        yield item.fget
    elif isinstance(item, (list, tuple, dict)):
        yield from filter(callable, item.values() if isinstance(item, dict) else item)
    else:
        yield type(item)


def mentioned(code: CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    """The globals and members of modules that some code names, and its assignments to globals."""
    for step in () if ASSIGNING.isdisjoint(code.co_code[::2]) else dis.get_instructions(code):
        if step.opcode in ASSIGNING:
            yield Assignment((id(scope), step.argval))
    scopes = {id(scope): scope}
    for name in code.co_names * 2:  # twice, since a member may be named before its module
        for value in [each[name] for each in scopes.values() if name in each]:
            if not isinstance(value, ModuleType):
                yield value
            elif not is_installed(getattr(value, "__file__", None) or "<frozen>", vars(value)):
                scopes[id(vars(value))] = vars(value)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from mentioned(inner, scope)
