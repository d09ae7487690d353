"""Data given by keyword, put into the positional arguments that the rest of the library uses."""

import difflib
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from lazymc.inference.arguments.data import copy_of

Function = Callable[..., Any]
NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def by_position(
    entry: Function, function: Function, args: tuple[Any, ...], named: dict[str, Any]
) -> tuple[Function, tuple[Any, ...]]:
    """A function and positional arguments for it that do what `function(*args, **named)` does.

    `named` has the keywords that `entry`, such as `infer`, did not take as its own options.
    """
    if not callable(function):
        return function, args  # `model_from` says so
    check_names(entry, function, args, named)
    if not named:
        return function, args
    own = signature_of(function, follow_wrapped=False)
    if not named.keys() <= own.parameters.keys():  # a decorator hands them on
        return functools.partial(function, **copy_of(named)), args
    bound = bind(function, own, args, named)
    for name, parameter in own.parameters.items():  # fill the gaps before the last keyword
        if any(own.parameters[x].kind is not parameter.KEYWORD_ONLY for x in bound.kwargs):
            bound.arguments.setdefault(name, parameter.default)
    return with_defaults(function, copy_of(bound.kwargs)), bound.args


def signature_of(function: Function, follow_wrapped: bool = True) -> inspect.Signature:
    try:
        return inspect.signature(function, follow_wrapped=follow_wrapped)
    except ValueError:  # as for some builtins
        return inspect.Signature()


def name_of(function: Function) -> str:
    inner = getattr(function, "func", function)  # of a partial
    return getattr(inner, "__name__", type(inner).__name__)


def bind(
    function: Function, signature: inspect.Signature, args: tuple[Any, ...], named: dict[str, Any]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **named)
    except TypeError as error:
        raise TypeError(f"the arguments do not fit `{name_of(function)}`: {error}") from None


def keyword_names(function: Function, follow_wrapped: bool = True) -> list[str]:
    parameters = signature_of(function, follow_wrapped).parameters
    return [name for name, parameter in parameters.items() if parameter.kind in NAMED]


@functools.cache
def options_of(entry: Function) -> list[str]:
    return [x.name for x in signature_of(entry).parameters.values() if x.kind is x.KEYWORD_ONLY]


def check_names(
    entry: Function, function: Function, args: tuple[Any, ...], named: dict[str, Any]
) -> None:
    """Refuse a keyword that nobody takes, and a needed parameter whose keyword is an option.

    A model's `**keywords` takes none, since it would swallow every misspelt option.
    """
    options, model = options_of(entry), name_of(function)
    parameters = keyword_names(function) + keyword_names(function, False) if named else []
    for name in named:
        if name not in parameters:
            close = difflib.get_close_matches(name, [*options, *parameters], 1)
            raise TypeError(
                f"{entry.__name__}() got an unexpected keyword argument {name!r}, which is neither "
                f"one of its options nor a parameter of `{model}`."
                + (f" Did you mean {close[0]!r}?" if close else "")
            )
    if isinstance(function, FunctionType):
        code = function.__code__
        needed = code.co_varnames[len(args) : code.co_argcount - len(function.__defaults__ or ())]
        if shared := [name for name in needed if name in options]:
            raise TypeError(
                f"the arguments do not fit `{model}`: its parameter {shared[0]!r} has no value. "
                f"`{shared[0]}=` is an option of `{entry.__name__}`, so give it by position."
            )


def with_defaults(function: Function, named: dict[str, Any]) -> Function:
    """A function whose keyword-only parameters have these values.

    A plain function stays one, since only those are transformed.
    """
    if not named:
        return function
    if not isinstance(function, FunctionType):
        return functools.partial(function, **named)
    made = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    made.__kwdefaults__ = (function.__kwdefaults__ or {}) | named
    return made
