"""Between coordinates and probabilities, without losing either tail.

A probability near 1 has lost its digits, so everything here works from the smaller tail.
"""

import math
import sys

from scipy.special.cython_special import log_ndtr, ndtri, ndtri_exp

TINY = sys.float_info.min
HUGE = sys.float_info.max
NEAR_TINY, NEAR_HUGE = 1e-300, 1e300  # a draw beyond these may have been clamped
REMOTE = 1e-200  # SciPy's tail probabilities can underflow early below this
SQRT_HALF = math.sqrt(0.5)
LOG_2 = math.log(2.0)
LOG_PI = math.log(math.pi)
LOG_SQRT_2PI = 0.5 * math.log(2.0 * math.pi)


# --- Arithmetic that never raises --------------------------------------------------------------


def clamp(x: float, low: float, high: float) -> float:
    """The float nearest to `x` between two bounds."""
    return float(low if x < low else high if x > high else x)


def strictly_inside(x: float, low: float, high: float) -> float:
    """The float nearest to `x` between two bounds and equal to neither."""
    if x <= low:
        return math.nextafter(low, high)
    return float(x) if x < high else math.nextafter(high, low)


def log_or_minus_inf(x: float) -> float:
    """The logarithm, extended to 0."""
    return math.log(x) if x > 0 else -math.inf


def log_complement(p: float) -> float:
    """log(1 - p), extended to 1."""
    return math.log1p(-float(p)) if p < 1 else -math.inf


def exp_or_inf(x: float) -> float:
    """The exponential, extended past the largest float."""
    return math.inf if x > 709.78 else math.exp(x)


def positive_exp(x: float) -> float:
    """The exponential, kept positive and finite."""
    return clamp(exp_or_inf(x), TINY, HUGE)


def log_add(a: float, b: float) -> float:
    """log(exp(a) + exp(b))."""
    return a + LOG_2 if a == b else max(a, b) + math.log1p(math.exp(-abs(a - b)))


def log_expit(x: float) -> float:
    """The log probability whose log odds are `x`."""
    return float(min(x, 0.0) - math.log1p(math.exp(-abs(x))))


def log1p_square(x: float) -> float:
    """log(1 + x**2)."""
    return math.log1p(x * x) if abs(x) < 1e150 else 2.0 * math.log(abs(x))


def is_count(x: float) -> bool:
    """Whether `x` is one of 0, 1, 2, ..."""
    return 0 <= x < math.inf and x % 1 == 0


# --- The standard normal -----------------------------------------------------------------------


def normal_cdf(z: float) -> float:
    """The probability below a coordinate. It is never 0, so it can divide."""
    p = 0.5 * math.erfc(-SQRT_HALF * z)
    return p if p > TINY else TINY


def log_normal_cdf(z: float) -> float:
    """The log probability below a coordinate."""
    log_p: float = log_ndtr(float(z))
    return log_p


def normal_quantile(p: float) -> float:
    """The coordinate with probability `p` below it."""
    z: float = ndtri(float(p))
    return z


def log_normal_quantile(log_p: float) -> float:
    """The coordinate with log probability `log_p` below it."""
    z: float = ndtri_exp(min(log_p, 0.0))
    return z


def coordinate(below: float, above: float) -> float:
    """The coordinate that splits the probability in this ratio. A negative part counts as 0."""
    z = normal_quantile(max(min(below, above) / (below + above), 0.0))
    return math.copysign(z, below - above)


def log_coordinate(log_below: float, log_above: float) -> float:
    """The coordinate with these log probabilities below and above it."""
    z = log_normal_quantile(min(log_below, log_above))
    return z if log_below < log_above else -z


def log_normal_mass(low: float, high: float) -> float:
    """The log probability between two coordinates."""
    if not low < high:
        return -math.inf
    if low > -high:
        low, high = -high, -low
    log_high = log_normal_cdf(high)
    return log_high + log_or_minus_inf(-math.expm1(log_normal_cdf(low) - log_high))


def log_odds_coordinate(log_odds: float) -> float:
    """The coordinate that has these log odds below it."""
    return math.copysign(log_normal_quantile(log_expit(-abs(log_odds))), log_odds)


def exponential_from_normal(z: float) -> float:
    """The standard exponential value at a coordinate: minus the log probability above it."""
    return max(-log_normal_cdf(-z), TINY)


def log_exponential_to_normal(log_x: float) -> float:
    """The coordinate of the standard exponential value that has this logarithm."""
    if log_x < -40:  # the probability below the value then equals it, and may underflow
        return log_normal_quantile(log_x)
    return exponential_to_normal(exp_or_inf(log_x))


def exponential_to_normal(x: float) -> float:
    """The coordinate of a standard exponential value."""
    return -log_normal_quantile(-float(x))
