"""`functools` and `operator`."""

import functools
import operator
from collections import OrderedDict
from typing import Any

from lazymc.compiler.library.registry import per_site, replaces


@replaces(functools.reduce)
def reduce(function: Any, items: Any, *initial: Any) -> Any:
    remaining = iter(items)
    result = initial[0] if len(initial) > 0 else next(remaining)
    for item in remaining:
        result = function(result, item)
    return result


@per_site
def cached(size: Any, function: Any) -> Any:
    """A cache that is made in compiled code. CPython keeps those of global functions."""
    results: OrderedDict[Any, Any] = OrderedDict()

    def lookup(*args: Any, **named: Any) -> Any:
        key = (args, named.items())
        if key in results:
            if size is not None:
                results.move_to_end(key)
            return results[key]
        results[key] = result = function(*args, **named)
        if size is not None and len(results) > size:
            results.popitem(last=False)
        return result

    return lookup


@replaces(functools.cache)
@per_site
def cache(function: Any) -> Any:
    return cached(None, function)


@replaces(functools.lru_cache)
@per_site
def lru_cache(maxsize: Any = 128) -> Any:
    return cached(128, maxsize) if callable(maxsize) else functools.partial(cached, maxsize)


@replaces(functools.wraps)
def wraps(wrapped: Any) -> Any:
    return lambda wrapper: wrapper


@functools.cache
def item_getter(*keys: Any) -> Any:
    """Runs in CPython, so that the keys are constants of the function that it makes."""
    if len(keys) == 1:
        return lambda subject: subject[keys[0]]
    return lambda subject: tuple(subject[key] for key in keys)


@functools.cache
def attribute_getter(*names: str) -> Any:
    name, *others = names
    if others or "." in name:
        return operator.attrgetter(*names)
    return lambda subject: getattr(subject, name)


OPERATORS: dict[Any, Any] = {
    operator.add: lambda x, y: x + y,
    operator.sub: lambda x, y: x - y,
    operator.mul: lambda x, y: x * y,
    operator.truediv: lambda x, y: x / y,
    operator.floordiv: lambda x, y: x // y,
    operator.mod: lambda x, y: x % y,
    operator.pow: lambda x, y: x**y,
    operator.matmul: lambda x, y: x @ y,
    operator.and_: lambda x, y: x & y,
    operator.or_: lambda x, y: x | y,
    operator.xor: lambda x, y: x ^ y,
    operator.eq: lambda x, y: x == y,
    operator.ne: lambda x, y: x != y,
    operator.lt: lambda x, y: x < y,
    operator.le: lambda x, y: x <= y,
    operator.gt: lambda x, y: x > y,
    operator.ge: lambda x, y: x >= y,
    operator.getitem: lambda x, y: x[y],
    operator.contains: lambda x, y: y in x,
    operator.neg: lambda x: -x,
    operator.not_: lambda x: not x,
    operator.abs: lambda x: abs(x),
}
for _original, _function in OPERATORS.items():
    replaces(_original)(_function)
