"""The builtin functions."""

import enum
import math
from typing import Any

from lazymc.compiler.library.intrinsics import (
    in_python,
    index,
    is_fixed,
    machine,
    may_be_int,
    require,
    require_for_numpy,
    same_kind,
)
from lazymc.compiler.library.numbers import is_int
from lazymc.compiler.library.registry import per_site, replaces
from lazymc.compiler.library.sets import unordered
from lazymc.compiler.primitives import is_opaque


def to_integer(whole: float) -> Any:
    """A float that is a whole number, as an int."""
    require(-(2.0**63) <= whole < 2.0**63)
    return machine("fptosi", int, whole)


@replaces(int)
def make_int(x: Any = 0) -> Any:
    if isinstance(x, (str, enum.Enum)):
        return in_python(int, int, x)
    if not isinstance(x, (int, float)):
        return x.__int__() if hasattr(x, "__int__") and not is_opaque(x) else NotImplemented
    if is_int(x):
        return +x
    require(not may_be_int(x) or abs(x) <= 2.0**53)
    return to_integer(float(x))


@replaces(abs)
def absolute(x: Any) -> Any:
    if not isinstance(x, (int, float)):
        return x.__abs__()
    if is_int(x):
        return -x if x < 0 else +x
    return same_kind(machine("fabs", float, x), x, x)


@replaces(round)
def rounded(x: Any, ndigits: Any = None) -> Any:
    if not isinstance(x, (int, float)):
        return NotImplemented
    if ndigits is None:
        return +x if is_int(x) else to_integer(machine("roundeven", float, x))
    if is_int(x):
        return in_python(int, round, x, ndigits)
    if 0 <= ndigits <= 15:
        scale = math.pow(10, ndigits)
        nearest = machine("roundeven", float, x * scale)
        if abs(nearest) < 1e9 and abs(x * scale - nearest) < 0.499:  # ties need the exact decimal
            return same_kind(nearest / scale, x, x)
    result = in_python(float, round, float(x), ndigits)
    scale = math.pow(10, min(max(ndigits, 0), 22))  # NumPy rounds the product, not the decimal
    require_for_numpy(result == machine("roundeven", float, x * scale) / scale, x)
    return same_kind(result, x, x)


@replaces(divmod)
def quotient_and_rest(x: Any, y: Any) -> Any:
    return x // y, x % y


@replaces(pow)
def power(x: Any, y: Any) -> Any:
    return x**y


@replaces(sum)
def total(items: Any, start: Any = 0) -> Any:
    for item in unordered(items):
        start = start + item
    return start


@replaces(any)
def any_true(items: Any) -> bool:
    return any(item for item in unordered(items))


@replaces(all)
def all_true(items: Any) -> bool:
    return all(item for item in unordered(items))


def extreme(args: Any, key: Any, named: Any, greatest: bool) -> Any:
    if is_fixed(args) and len(args) == 2 and key is None:
        first, second = args
        return second if (second > first if greatest else second < first) else first
    if is_fixed(args) and len(args) == 1:
        items = args[0] if key else unordered(args[0])
    else:
        require(len(args) > 1)
        items = args
    best: Any
    best_score: Any
    found = False
    for item in items:
        score = item if key is None else key(item)
        if not found or (score > best_score if greatest else score < best_score):  # noqa: F821
            found, best, best_score = True, item, score
    return best if found else named["default"]


@replaces(min)
def least(*args: Any, key: Any = None, **named: Any) -> Any:
    return extreme(args, key, named, False)


@replaces(max)
def greatest(*args: Any, key: Any = None, **named: Any) -> Any:
    return extreme(args, key, named, True)


@replaces(sorted)
@per_site
def in_order(items: Any, *, key: Any = None, reverse: bool = False) -> Any:
    made = list(items if key else unordered(items))
    made.sort(key=key, reverse=reverse)
    return made


@replaces(ord)
def code_point(letter: Any) -> Any:
    return in_python(int, ord, letter)


@replaces(chr)
def letter_at(code: Any) -> Any:
    return in_python(str, chr, index(code))
