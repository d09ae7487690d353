"""The derivatives of the functions of C and of `scipy.special`, by the backend's names for them.

Each function has a formula for each operand, of the operands and then the value `y`. Where there is
none, as for the order of a Bessel function, or it raises or gives NaN, the tape takes differences.
"""

import math
from typing import Any

from scipy.special import cython_special as sc

from lazymc.autodiff.incomplete import (
    beta_density,
    beta_shape_slope,
    digamma_rise,
    gamma_density,
    gamma_shape_slope,
    trigamma,
)
from lazymc.distributions.real import StudentT
from lazymc.distributions.tails import LOG_2, LOG_SQRT_2PI, SQRT_HALF, TINY

LOG_10 = math.log(10.0)
DEGREE = math.pi / 180
SQRT_PI = math.sqrt(math.pi)
ASYMPTOTIC_FROM = 100.0  # where the series below beats the cancellation in the plain formula


def erf_slope(x: float) -> float:
    return 2.0 / SQRT_PI * math.exp(-x * x)


def normal_density(z: float) -> float:
    return math.exp(-0.5 * z * z - LOG_SQRT_2PI)


def mills_ratio(z: float) -> Any:
    """The probability below z, over the density there."""
    return SQRT_HALF * SQRT_PI * sc.erfcx(-SQRT_HALF * z)


def dawson_series(u: float) -> float:
    """The slope of Dawson's integral at a large x, for u = 1 / (2 x**2). At -u, nearly erfcx's."""
    return -u * (1.0 + 3.0 * u * (1.0 + 5.0 * u * (1.0 + 7.0 * u)))


def erfcx_slope(x: float, y: float) -> float:
    if x < ASYMPTOTIC_FROM:
        return 2.0 * (x * y - 1.0 / SQRT_PI)
    return -2.0 / SQRT_PI * dawson_series(-0.5 / x / x)


def exprel_slope(x: float) -> Any:
    return 0.5 * sc.hyp1f1(2.0, 3.0, x) if abs(x) < 1 else (math.exp(x) - sc.exprel(x)) / x


def base_slope(x: float, p: float, y: float) -> float:
    """Of y = x**p. As with a square root, an infinite slope at exactly 0 counts as none."""
    if x == 0:
        return float(p == 1)
    return p * (y / x if abs(y) > TINY else math.pow(x, p - 1.0))


def exponent_slope(x: float, y: float) -> float:
    return y * math.log(x) if x != 0 else 0.0


def boxcox_slope(log_x: float, power: float) -> Any:
    """By the power."""
    return log_x * log_x * exprel_slope(power * log_x)


def t_density(df: float, t: float) -> float:
    return math.exp(StudentT(df).log_density(t))


def t_shape_slope(df: float, t: float) -> float:
    """Of `stdtr`, whose smaller tail is half of `betainc(df / 2, 1 / 2, df / (df + t**2))`."""
    total = df + t * t
    by_shape = beta_shape_slope(0.5 * df, 0.5, df / total, t * t / total, True)
    return -0.25 * math.copysign(1.0, t) * by_shape - 0.5 * t / df * t_density(df, t)


def f_density(m: float, n: float, x: float) -> float:
    total = m * x + n
    a, b, smaller = (m, n, m * x) if m * x < n else (n, m, n)
    return beta_density(0.5 * a, 0.5 * b, smaller / total) * m * n / total / total


def f_shape_slope(m: float, n: float, x: float, by_m: bool) -> float:
    total = m * x + n
    by_shape = beta_shape_slope(0.5 * m, 0.5 * n, m * x / total, n / total, by_m)
    return 0.5 * by_shape + f_density(m, n, x) * (x / m if by_m else -x / n)


def negated(formulas: tuple[Any, ...]) -> tuple[Any, ...]:
    """The derivatives of the upper tail, from those of the lower."""

    def negate(formula: Any) -> Any:
        return lambda *args: -formula(*args)

    return tuple(formula and negate(formula) for formula in formulas)


def inverted(formulas: tuple[Any, ...]) -> tuple[Any, ...]:
    """The derivatives of a function's inverse in its last operand, from its own."""
    density = formulas[-1]

    def implicit(formula: Any) -> Any:
        return lambda *args: -formula(*swapped(args)) / density(*swapped(args))

    others = tuple(formula and implicit(formula) for formula in formulas[:-1])
    return *others, lambda *args: 1.0 / density(*swapped(args))


def swapped(args: Any) -> Any:
    """The operands and value of a function, from those of its inverse."""
    return *args[:-2], args[-1], args[-2]


OF_C: dict[str, tuple[Any, ...]] = {
    "pow": (lambda x, p, y: base_slope(x, p, y), lambda x, p, y: exponent_slope(x, y)),
    "cbrt": (lambda x, y: base_slope(x, 1 / 3, y),),
    "hypot": (lambda a, b, y: a / y if y else 0.0, lambda a, b, y: b / y if y else 0.0),
    "exp2": (lambda x, y: LOG_2 * y,),
    "expm1": (lambda x, y: math.exp(x),),
    "log2": (lambda x, y: 1.0 / LOG_2 / x,),
    "log10": (lambda x, y: 1.0 / LOG_10 / x,),
    "nextafter": (lambda a, b, y: 1.0, lambda a, b, y: 0.0),
    "sin": (lambda x, y: math.cos(x),),
    "cos": (lambda x, y: -math.sin(x),),
    "tan": (lambda x, y: 1.0 + y * y,),
    "asin": (lambda x, y: 1.0 / math.sqrt((1.0 - x) * (1.0 + x)),),
    "acos": (lambda x, y: -1.0 / math.sqrt((1.0 - x) * (1.0 + x)),),
    "atan": (lambda x, y: 1.0 / (1.0 + x * x),),
    "atan2": (
        lambda a, b, y: b / math.hypot(a, b) / math.hypot(a, b),
        lambda a, b, y: -a / math.hypot(a, b) / math.hypot(a, b),
    ),
    "sinh": (lambda x, y: math.cosh(x),),
    "cosh": (lambda x, y: math.sinh(x),),
    "asinh": (lambda x, y: 1.0 / math.hypot(x, 1.0),),
    "acosh": (lambda x, y: 1.0 / math.sqrt(x - 1.0) / math.sqrt(x + 1.0),),
    "atanh": (lambda x, y: 1.0 / ((1.0 - x) * (1.0 + x)),),
    "erf": (lambda x, y: erf_slope(x),),
    "erfc": (lambda x, y: -erf_slope(x),),
    "tgamma": (lambda x, y: y * sc.psi(x),),
    "lgamma": (lambda x, y: sc.psi(x),),
}

OF_SCIPY: dict[str, tuple[Any, ...]] = {
    # Elementary functions
    **{name: OF_C[name] for name in ("cbrt", "exp2", "expm1", "erf", "erfc")},
    **dict.fromkeys(("round", "gammasgn"), (lambda x, y: 0.0,)),
    "exp10": (lambda x, y: LOG_10 * y,),
    "exprel": (lambda x, y: exprel_slope(x),),
    "powm1": (
        lambda x, p, y: base_slope(x, p, math.pow(x, p)),
        lambda x, p, y: exponent_slope(x, math.pow(x, p)),
    ),
    "logit": (lambda x, y: 1.0 / (x * (1.0 - x)),),
    "cosm1": OF_C["cos"],
    "sindg": (lambda x, y: DEGREE * sc.cosdg(x),),
    "cosdg": (lambda x, y: -DEGREE * sc.sindg(x),),
    "tandg": (lambda x, y: DEGREE * (1.0 + y * y),),
    "cotdg": (lambda x, y: -DEGREE / sc.sindg(x) ** 2,),
    "xlogy": (lambda a, x, y: math.log(x), lambda a, x, y: a / x if a else 0.0),
    "xlog1py": (lambda a, x, y: math.log1p(x), lambda a, x, y: a / (1.0 + x) if a else 0.0),
    "entr": (lambda x, y: -math.log(x) - 1.0,),
    "rel_entr": (lambda a, b, y: y / a + 1.0, lambda a, b, y: -a / b if a else 0.0),
    "kl_div": (lambda a, b, y: math.log(a / b), lambda a, b, y: (b - a) / b if a else 1.0),
    "huber": (lambda d, r, y: max(abs(r) - d, 0.0), lambda d, r, y: min(max(r, -d), d)),
    "pseudo_huber": (
        lambda d, r, y: (y / d) * (y / d) / math.hypot(d, r),
        lambda d, r, y: d * r / math.hypot(d, r),
    ),
    "boxcox": (
        lambda x, p, y: math.pow(x, p - 1.0),
        lambda x, p, y: boxcox_slope(math.log(x), p),
    ),
    "boxcox1p": (
        lambda x, p, y: math.exp((p - 1.0) * math.log1p(x)),
        lambda x, p, y: boxcox_slope(math.log1p(x), p),
    ),
    "inv_boxcox": (
        lambda x, p, y: y / (1.0 + p * x),
        lambda x, p, y: -y / (1.0 + p * x) * boxcox_slope(math.log(y), p),
    ),
    "inv_boxcox1p": (
        lambda x, p, y: (1.0 + y) / (1.0 + p * x),
        lambda x, p, y: -(1.0 + y) / (1.0 + p * x) * boxcox_slope(math.log1p(y), p),
    ),
    "wrightomega": (lambda x, y: y / (1.0 + y),),
    # The error function
    "erfinv": (lambda x, y: 1.0 / erf_slope(y),),
    "erfcinv": (lambda x, y: -1.0 / erf_slope(y),),
    "erfcx": (lambda x, y: erfcx_slope(x, y),),
    "erfi": (lambda x, y: 2.0 / SQRT_PI * math.exp(x * x),),
    "dawsn": (
        lambda x, y: 1.0 - 2.0 * x * y if abs(x) < ASYMPTOTIC_FROM else dawson_series(0.5 / x / x),
    ),
    "ndtr": (lambda x, y: normal_density(x),),
    "ndtri": (lambda x, y: 1.0 / normal_density(y),),
    "log_ndtr": (lambda x, y: 1.0 / mills_ratio(x),),
    "ndtri_exp": (lambda x, y: mills_ratio(y),),
    "owens_t": (
        lambda h, a, y: -0.5 * normal_density(h) * math.erf(SQRT_HALF * a * h),
        lambda h, a, y: normal_density(h) * normal_density(a * h) / (1.0 + a * a),
    ),
    # The gamma function
    **dict.fromkeys(("gammaln", "loggamma"), OF_C["lgamma"]),
    "gamma": OF_C["tgamma"],
    "rgamma": negated(OF_C["tgamma"]),
    "psi": (lambda x, y: trigamma(x),),
    "poch": (lambda x, m, y: y * digamma_rise(x, m), lambda x, m, y: y * sc.psi(x + m)),
    "betaln": (lambda a, b, y: -digamma_rise(a, b), lambda a, b, y: -digamma_rise(b, a)),
    "beta": (lambda a, b, y: -y * digamma_rise(a, b), lambda a, b, y: -y * digamma_rise(b, a)),
    "binom": (
        lambda n, k, y: y * digamma_rise(n - k + 1.0, k),
        lambda n, k, y: y * digamma_rise(k + 1.0, n - 2.0 * k),
    ),
    # Distribution functions. Their complements and inverses follow below.
    "gammainc": (lambda a, x, y: gamma_shape_slope(a, x), lambda a, x, y: gamma_density(a, x)),
    "chdtr": (
        lambda df, x, y: 0.5 * gamma_shape_slope(0.5 * df, 0.5 * x),
        lambda df, x, y: 0.5 * gamma_density(0.5 * df, 0.5 * x),
    ),
    "gdtr": (
        lambda rate, a, x, y: x * gamma_density(a, rate * x),
        lambda rate, a, x, y: gamma_shape_slope(a, rate * x),
        lambda rate, a, x, y: rate * gamma_density(a, rate * x),
    ),
    "pdtr": (lambda k, m, y: 0.0, lambda k, m, y: -gamma_density(k // 1 + 1.0, m)),
    "betainc": (
        lambda a, b, x, y: beta_shape_slope(a, b, x, 1.0 - x, True),
        lambda a, b, x, y: beta_shape_slope(a, b, x, 1.0 - x, False),
        lambda a, b, x, y: beta_density(a, b, x),
    ),
    "bdtr": (None, None, lambda k, n, p, y: -beta_density(k // 1 + 1.0, n // 1 - k // 1, p)),
    "nbdtr": (None, None, lambda k, n, p, y: beta_density(n // 1, k // 1 + 1.0, p)),
    "stdtr": (lambda df, t, y: t_shape_slope(df, t), lambda df, t, y: t_density(df, t)),
    "fdtr": (
        lambda m, n, x, y: f_shape_slope(m, n, x, True),
        lambda m, n, x, y: f_shape_slope(m, n, x, False),
        lambda m, n, x, y: f_density(m, n, x),
    ),
    # Integrals
    "exp1": (lambda x, y: -math.exp(-x) / x,),
    "expi": (lambda x, y: math.exp(x) / x,),
    "expn": (None, lambda n, x, y: -sc.expn(n - 1.0, x)),
    "spence": (lambda x, y: math.log(x) / (1.0 - x),),
    "ellipe": (lambda m, y: -sc.elliprd(0.0, 1.0 - m, 1.0) / 6.0,),
    "ellipk": (lambda m, y: sc.elliprd(0.0, 1.0, 1.0 - m) / 6.0,),
    "ellipkm1": (lambda p, y: -sc.elliprd(0.0, 1.0, p) / 6.0,),
    "ellipeinc": (lambda phi, m, y: math.sqrt(1.0 - m * math.sin(phi) ** 2), None),
    "ellipkinc": (lambda phi, m, y: 1.0 / math.sqrt(1.0 - m * math.sin(phi) ** 2), None),
    # Bessel functions (DLMF 10.6 and 10.29)
    "j0": (lambda x, y: -sc.j1(x),),
    "j1": (lambda x, y: sc.j0(x) - y / x,),
    "y0": (lambda x, y: -sc.y1(x),),
    "y1": (lambda x, y: sc.y0(x) - y / x,),
    "i0": (lambda x, y: sc.i1(x),),
    "i1": (lambda x, y: sc.i0(x) - y / x,),
    "k0": (lambda x, y: -sc.k1(x),),
    "k1": (lambda x, y: -sc.k0(x) - y / x,),
    "i0e": (lambda x, y: sc.i1e(x) - math.copysign(y, x),),
    "i1e": (lambda x, y: sc.i0e(x) - abs(y) - y / x,),
    "k0e": (lambda x, y: y - sc.k1e(x),),
    "k1e": (lambda x, y: y - sc.k0e(x) - y / x,),
    **dict.fromkeys(("jv", "jve"), (None, lambda v, x, y: v * y / x - sc.jv(v + 1.0, x))),
    **dict.fromkeys(("yv", "yve", "yn"), (None, lambda v, x, y: sc.yv(v - 1.0, x) - v * y / x)),
    **dict.fromkeys(("kv", "kn"), (None, lambda v, x, y: -sc.kv(v - 1.0, x) - v * y / x)),
    "iv": (None, lambda v, x, y: sc.iv(v + 1.0, x) + v * y / x),
    "ive": (None, lambda v, x, y: sc.ive(v + 1.0, x) + (v - abs(x)) * y / x),
    "kve": (None, lambda v, x, y: y - sc.kve(v - 1.0, x) - v * y / x),
    # Hypergeometric functions and orthogonal polynomials
    "hyp0f1": (None, lambda b, x, y: sc.hyp0f1(b + 1.0, x) / b),
    "hyp1f1": (None, None, lambda a, b, x, y: a / b * sc.hyp1f1(a + 1.0, b + 1.0, x)),
    "hyperu": (None, None, lambda a, b, x, y: -a * sc.hyperu(a + 1.0, b + 1.0, x)),
    "eval_chebyt": (None, lambda n, x, y: n * sc.eval_chebyu(n - 1.0, x) if n else 0.0),
    "eval_chebyu": (None, lambda n, x, y: 2.0 * sc.eval_gegenbauer(n - 1.0, 2.0, x) if n else 0.0),
    "eval_legendre": (None, lambda n, x, y: sc.eval_gegenbauer(n - 1.0, 1.5, x) if n else 0.0),
    "eval_laguerre": (None, lambda n, x, y: -sc.eval_genlaguerre(n - 1.0, 1.0, x) if n else 0.0),
}
for _name in ("gammainc", "chdtr", "gdtr", "pdtr", "betainc", "bdtr", "nbdtr", "fdtr"):
    OF_SCIPY[_name + "c"] = negated(OF_SCIPY[_name])
INVERSES = {
    **{name + "inv": name for name in ("gammainc", "gammaincc", "betainc", "betaincc")},
    **{"chdtri": "chdtrc", "gdtrix": "gdtr", "pdtri": "pdtr", "bdtri": "bdtr"},
    **{"nbdtri": "nbdtr", "stdtrit": "stdtr", "fdtri": "fdtr"},
}
OF_SCIPY |= {inverse: inverted(OF_SCIPY[name]) for inverse, name in INVERSES.items()}

DERIVATIVES = OF_C | {f"special.{name}": formulas for name, formulas in OF_SCIPY.items()}
