"""The arguments of a memoised function, as part of an address."""

import ast
import dataclasses
import enum
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, MethodType
from typing import Any

from lazymc.compiler.hashing import MASK, NUMBER, mix, scramble, stable_hash
from lazymc.compiler.primitives import compiled, fields_of
from lazymc.compiler.source import compile_rewritten, copy_tree, definition, rewritten
from lazymc.errors import brief, fail

Keywords = Iterable[tuple[str, Any]]
# Takes a function's arguments, and returns those that fill its parameters and the other keywords.
Binder = Callable[..., tuple[tuple[Any, ...], Keywords]]

_binders: dict[int, tuple[CodeType, CodeType | None]] = {}


def is_key(value: Any) -> bool:
    """Whether a value never changes and is compared by what it holds, so has a `stable_hash`."""
    if isinstance(value, NUMBER):
        return bool(value == value)
    if isinstance(value, (tuple, frozenset)):
        return all(is_key(item) for item in value)
    if value is None or isinstance(value, (str, enum.Enum)):
        return True
    if dataclasses.is_dataclass(value) and type(value).__hash__ not in (None, object.__hash__):
        return is_key(fields_of(value))
    return not compiled() and isinstance(value, bytes)


def check_key(argument: Any) -> None:
    """Refuse an argument that cannot name the same choices in every run."""
    if not is_key(argument):
        fail(
            f"cannot memoise on the argument {brief(argument)}: it is NaN, unhashable or compared "
            "by identity, or holds such a thing",
            "use numbers, strings, tuples, frozensets or frozen dataclasses.",
        )


def call_key(bind: Binder, args: tuple[Any, ...], named: dict[str, Any]) -> int:
    """A hash that is equal for calls that give equal values to a function's parameters.

    It decides what a saved function gives for new arguments, so it may not change.
    """
    for argument in args:
        check_key(argument)
    for argument in named.values():
        check_key(argument)
    parameters, keywords = bind(*args, **named)
    key = 0
    for value in parameters:
        key = mix(key, stable_hash(value) if is_key(value) else 0)  # a default may be anything
    for name, value in keywords:
        key = (key + scramble(stable_hash((name, value)))) & MASK
    return key


def as_given(*args: Any, **named: Any) -> tuple[tuple[Any, ...], Keywords]:
    """The binder of a function whose parameters are not known."""
    return args, named.items()


def binder(function: Any) -> Binder:
    """A function with the same parameters and defaults as this one, which just returns them."""
    if isinstance(function, MethodType):
        return MethodType(binder(function.__func__), 0)
    same = rewritten(function, binder_code) if isinstance(function, FunctionType) else None
    return as_given if same is None else same


def binder_code(code: CodeType, scope: dict[str, Any]) -> CodeType | None:
    """The code of a binder, if the function has source."""
    if id(code) not in _binders:
        node, result = definition(code), None
        if node is not None:
            args = node.args
            names = [f"{arg.arg}," for arg in (*args.posonlyargs, *args.args, *args.kwonlyargs)]
            rest = f"*{args.vararg.arg}," if args.vararg else ""
            keywords = f"{args.kwarg.arg}.items()" if args.kwarg else "()"
            text = (
                "def bind():\n"
                f" if False: [{', '.join(code.co_freevars)}]\n"  # so that it has the same closure
                f" return ({''.join(names)}{rest}), {keywords}"
            )
            bind: Any = ast.parse(text).body[0]
            bind.args = copy_tree(args)
            for part in ast.walk(bind):
                ast.copy_location(part, node)
            result = compile_rewritten(bind, code)
        _binders[id(code)] = (code, result)
    return _binders[id(code)][1]
