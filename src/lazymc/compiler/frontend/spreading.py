"""Calls that end in `*items`, of callees that must know how many arguments they have."""

import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from lazymc.compiler.frontend import callouts, expressions, operators
from lazymc.compiler.frontend.builder import Builder, literal
from lazymc.compiler.ir import Value
from lazymc.compiler.library.registry import LIBRARY, replacement_of

Call = Callable[[Sequence[Value]], Value]


def counts_of(signature: inspect.Signature, named: Sequence[str]) -> range:
    """The numbers of positional arguments that fit; none if there is no limit."""
    params = [x for x in signature.parameters.values() if x.name not in named]
    if any(x.kind is x.VAR_POSITIONAL for x in params):
        return range(0)
    params = [x for x in params if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    return range(sum(x.default is x.empty for x in params), len(params) + 1)


def library_counts(target: Any, named: Sequence[str]) -> range:
    """The same for a callee that the library stands in for; none for any other."""
    function = replacement_of(target) or target
    if not (isinstance(function, FunctionType) and LIBRARY in function.__code__.co_filename):
        return range(0)
    if isinstance(target, np.ufunc):
        return range(target.nin, target.nin + 1)
    return counts_of(inspect.signature(function), named)


def by_count(
    b: Builder, args: Sequence[Value], counts: range, call: Call, otherwise: Call | None = None
) -> Value:
    """Make a call separately for each number of arguments; with any other, abandon the step.

    Given what to do `otherwise`, only the likeliest count is compiled until another has been met,
    since the others may need calls into CPython.
    """
    *given, items = *args[:-1], b.field(args[-1], 0)
    size, node = b.load(items, "_size"), b.node
    lengths = sorted((n - len(given) for n in counts if n >= len(given)), key=lambda n: n < 2)

    def spread(length: int) -> Value:
        b.node = (node, length)
        return call([*given, *expressions.unpack(b, items, length, None)])

    def from_option(i: int) -> Value:
        b.node = (node, "count", i)
        if i == len(lengths):
            if not (otherwise and (not lengths or callouts.has_failed(b, literal(False)))):
                b.abandon()
            b.node = node
            return otherwise(args)
        fits = operators.binary(b, "eq", size, literal(lengths[i]))
        if i and otherwise and not callouts.has_failed(b, operators.negation(b, fits)):
            return from_option(i + 1)
        return b.choose(fits, lambda: spread(lengths[i]), lambda: from_option(i + 1))

    return from_option(0)
