"""Derivatives of the gamma and beta functions, and of their regularised incomplete forms.

A derivative by a shape is that of the smaller tail's continued fraction (DLMF 8.9.2 and 8.17.22),
so it keeps its digits however small that tail is.
"""

import math
from collections.abc import Callable

from scipy.special.cython_special import psi

from lazymc.compiler.primitives import outlined
from lazymc.distributions.beta import log_odds_density
from lazymc.distributions.gamma import log_gamma_density

MOST_TERMS = 4000  # near the mean, a fraction needs about the square root of its shape
PRECISION = 1e-14
BERNOULLI = (-691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)  # numbers 12, 10, ... 2

Term = tuple[float, float, float, float]  # a numerator, its slope, a denominator and its slope


@outlined
def trigamma(x: float) -> float:
    """By reflection, recurrence and the asymptotic series (DLMF 5.15)."""
    z, total = 1.0 - x if x < 0 else x, 0.0
    while z < 12:
        total, z = total + 1.0 / z / z, z + 1.0
    series = 0.0
    for number in BERNOULLI:
        series = (series + number) / z / z
    total += (1.0 + 0.5 / z + series) / z
    return (math.pi / math.sin(math.pi * math.fmod(x, 1.0))) ** 2 - total if x < 0 else total


@outlined
def digamma_rise(x: float, step: float) -> float:
    """psi(x + step) - psi(x). Where those nearly cancel, by Gauss's rule with two points."""
    if not abs(step) < 1e-3 * x:
        return float(psi(x + step) - psi(x))
    middle, offset = x + 0.5 * step, step / math.sqrt(12.0)
    return 0.5 * step * (trigamma(middle - offset) + trigamma(middle + offset))


@outlined
def gamma_density(a: float, x: float) -> float:
    """The derivative of `gammainc` by x."""
    if x == 0:
        return 0.0 if a > 1 else 1.0 if a == 1 else math.inf
    return math.exp(log_gamma_density(a, x, math.log(x)) - math.log(x))


@outlined
def beta_density(a: float, b: float, x: float) -> float:
    """The derivative of `betainc` by x."""
    log_x, log_y = math.log(x), math.log1p(-x)
    return math.exp(log_odds_density(a, b, log_x, log_y) - log_x - log_y)


def fraction(first: float, first_slope: float, term: Callable[[int], Term]) -> tuple[float, float]:
    """first + a1 / (b1 + a2 / (b2 + ...)) and the slope of its logarithm, by Lentz's method."""
    value, slope = first, first_slope / first
    c, c_slope, d, d_slope = first, slope, 0.0, 0.0  # these slopes are of logarithms too
    settled = 0
    for n in range(1, MOST_TERMS):
        top, top_slope, bottom, bottom_slope = term(n)
        inverse = 1.0 / c
        c, rise = bottom + top * inverse, bottom_slope + (top_slope - top * c_slope) * inverse
        c_slope = rise / c
        d, rise = 1.0 / (bottom + top * d), bottom_slope + (top_slope + top * d_slope) * d
        d_slope = -rise * d
        value, slope = value * c * d, slope + (c_slope + d_slope)
        small = abs(c_slope + d_slope) <= PRECISION * (abs(slope) + abs(c_slope))
        settled = settled + 1 if small and abs(c * d - 1.0) < PRECISION else 0
        if settled == 2:
            return value, slope
    return math.nan, math.nan


@outlined
def gamma_shape_slope(a: float, x: float) -> float:
    """The derivative of `gammainc` by a."""
    if x == 0 or x == math.inf:
        return 0.0
    log_x = math.log(x)
    front = math.exp(log_gamma_density(a, x, log_x))
    if x > a + 4.0:  # the fraction for the upper tail is slow to settle below that
        value, slope = fraction(
            x + 1.0 - a, -1.0, lambda n: (n * (a - n), float(n), x + (2 * n + 1) - a, -1.0)
        )
        return float(-front / value * (log_x - psi(a) - slope))
    term, log_slope = 1.0, log_x - psi(a + 1.0)  # the series DLMF 8.7.1, term by term
    total = log_slope
    for n in range(1, MOST_TERMS):
        inverse = 1.0 / (a + n)
        term, log_slope = term * x * inverse, log_slope - inverse
        total += term * log_slope
        if term * (abs(log_slope) + inverse) < 0.01 * PRECISION * abs(total):
            return float(front / a * total)
    return math.nan


def beta_shape_slope(a: float, b: float, x: float, y: float, by_a: bool) -> float:
    """The derivative of `betainc` by a, or else by b. `y` is 1 - x, perhaps with more digits."""
    if x == 0 or y == 0:
        return 0.0
    if x * (b + 1.0) < y * (a + 1.0):
        return lower_beta_slope(a, b, x, y, float(by_a))
    return -lower_beta_slope(b, a, y, x, float(not by_a))


@outlined
def lower_beta_slope(a: float, b: float, x: float, y: float, da: float) -> float:
    """Below about the mean. `da` is 1 for the derivative by a, and 0 for that by b."""

    def term(n: int) -> Term:
        m, left, right = n >> 1, a + (n - 1), a + n
        if n & 1:
            top, top_slope = -(a + m) * (a + b + m), -(a + m) - da * (a + b + m)
        else:
            top, top_slope = m * (b - m), m * (1.0 - da)
        inverse = 1.0 / (left * right)
        top_slope -= da * top * (left + right) * inverse
        return top * x * inverse, top_slope * x * inverse, 1.0, 0.0

    log_x, log_y = (math.log(x), math.log1p(-x)) if x < y else (math.log1p(-y), math.log(y))
    value, slope = fraction(1.0, 0.0, term)
    front_slope = log_x + digamma_rise(a + 1.0, b - 1.0) if da else log_y + digamma_rise(b, a)
    return math.exp(log_odds_density(a, b, log_x, log_y)) / a / value * (front_slope - slope)
