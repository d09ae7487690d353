"""The log probability on one side of a value: what `log_cdf` and `log_sf` share."""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.distributions.inversion import quantile_by_bisection
from lazymc.distributions.shapes import common_shape, pick, size_of, spread
from lazymc.distributions.tails import (
    log_normal_cdf,
    log_normal_quantile,
    log_odds_coordinate,
    log_or_minus_inf,
)
from lazymc.errors import Arithmetic, fail, is_ours

BELOW, ABOVE = -1.0, 1.0

Tail = Callable[[Any, float], float]  # of a distribution of one element, at a finite value


def log_tails(dist: Any, x: Any, side: float, tail: Tail) -> Any:
    """A tail at one value, or at each element of the shape of `x` and the parameters."""
    if isinstance(x, NUMBER) and not dist.batched():
        return log_tail(dist, float(x), side, tail)
    shape = common_shape((x, *dist.parameters()))
    xs, flat = spread(x, shape), dist.spread_parameters(shape)
    result = np.empty(size_of(shape))
    for i in range(len(result)):
        result[i] = log_tail(dist.element(flat, i), float(pick(xs, i)), side, tail)
    return result.reshape(shape)


def log_tail(dist: Any, x: float, side: float, tail: Tail) -> float:
    """A tail at any float."""
    if not math.isfinite(x):
        return math.nan if x != x else -math.inf if x * side > 0 else 0.0
    return float(tail(dist, x - x % 1 if dist.discrete and not dist.whole_values else x))


# --- Tails that a class does not define ---------------------------------------------------------


def give_tails(cls: Any, has_quantiles: bool) -> None:
    """Give a new class its `log_below` and `log_above`, from whatever it does define.

    A user's `log_cdf` or `log_sf` is for one value, as their `log_prob` is. A class that changes
    its parent's density does not keep the parent's tails. One with tails but no quantiles gets
    those from its tails.
    """
    own = vars(cls)
    for public, single in (("log_cdf", "log_below"), ("log_sf", "log_above")):
        code = own[public].__code__ if isinstance(own.get(public), FunctionType) else None
        if code and code.co_argcount == 2 and not is_ours(code.co_filename):
            setattr(cls, single, own[public])
            delattr(cls, public)
    if "from_normal" in own or "to_normal" in own:
        defaults: tuple[Tail, Tail] = below_from_coordinate, above_from_coordinate
    elif "log_below" in own or "log_above" in own:
        defaults = below_from_above, above_from_below
    elif "log_density" in own:
        defaults = no_tail, no_tail
    else:
        return
    if defaults[0] is not no_tail and ("log_density" in own or not has_quantiles):
        give_quantiles(cls)
    for name, default in zip(("log_below", "log_above"), defaults):
        if name not in own:
            setattr(cls, name, default)


def give_quantiles(cls: Any) -> None:
    """Give a new class the `to_normal` and `from_normal` that it lacks, from its own tails."""
    own = vars(cls)
    if "from_normal" in own:
        return
    if "to_normal" not in own:
        if "log_below" in own and "log_above" in own:
            cls.to_normal = coordinate_from_tails
        else:
            cls.to_normal = coordinate_from_below if "log_below" in own else coordinate_from_above
    cls.from_normal = quantile_by_bisection


def coordinate_from_tails(dist: Any, x: float) -> float:
    return log_odds_coordinate(dist.log_cdf(x) - dist.log_sf(x))


def coordinate_from_below(dist: Any, x: float) -> float:
    return log_normal_quantile(dist.log_cdf(x))


def coordinate_from_above(dist: Any, x: float) -> float:
    return -log_normal_quantile(dist.log_sf(x))


def no_tail(dist: Any, x: float) -> NoReturn:
    fail(
        f"{dist.describe()} has no `log_cdf` or `log_sf`",
        "they need a proper distribution of one number. In a class of your own, define "
        "`from_normal`, `log_cdf` or `log_sf`.",
    )


def below_from_coordinate(dist: Any, x: float) -> float:
    return unless_lost(dist, x, BELOW, log_normal_cdf(coordinate_of(dist, x)))


def above_from_coordinate(dist: Any, x: float) -> float:
    return unless_lost(dist, x, ABOVE, log_normal_cdf(-coordinate_of(dist, x)))


def coordinate_of(dist: Any, x: float) -> float:
    """`to_normal`, which a discrete distribution may expect to be given an integer."""
    return float(dist.to_normal(int(x)) if dist.discrete and abs(x) < 4e18 else dist.to_normal(x))


def unless_lost(dist: Any, x: float, side: float, log_p: float) -> float:
    """A derived tail. It may be 0 only if the support ends there, and not by rounding."""
    if log_p == -math.inf:
        beyond = x + max(side, 0.0) if dist.discrete else math.nextafter(x, side * math.inf)
        if dist.log_density(beyond) > -math.inf:
            fail(
                f"the tail of {dist.describe()} beyond {x} has rounded to 0",
                f"in a class of your own, define `{'log_sf' if side > 0 else 'log_cdf'}`.",
                Arithmetic.ROUNDING,
            )
    return log_p


def above_from_below(dist: Any, x: float) -> float:
    """`log_above`, for a class that defines only `log_cdf`."""
    return unless_lost(dist, x, ABOVE, log_or_minus_inf(-math.expm1(dist.log_below(x))))


def below_from_above(dist: Any, x: float) -> float:
    """`log_below`, for a class that defines only `log_sf`."""
    return unless_lost(dist, x, BELOW, log_or_minus_inf(-math.expm1(dist.log_above(x))))
