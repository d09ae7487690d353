"""The derivatives of the functions of C and SciPy on the tape, against mpmath."""

import functools
import itertools
import math

import mpmath
import numpy as np
import pytest
from both_speeds import natively
from scipy.special import cython_special
from slopes import densities

import lazymc as lm
from lazymc.autodiff import foreign
from lazymc.autodiff.derivatives import DERIVATIVES, INVERSES
from lazymc.compiler.interception import OPERATIONS
from lazymc.compiler.special import special_address
from lazymc.compiler.stack import on_deep_stack

mp = mpmath.mp.clone()
mp.dps = 60


def both(*sizes):
    return [*sizes, *(-x for x in sizes)]


NEAR, WIDE, VAST = (
    both(1e-9, 0.3, 4.7, 24.1),
    both(1e-9, 0.3, 4.7, 500.5),
    both(1e-9, 0.3, 1e6, 1e15),
)
POSITIVE, MODEST = [1e-9, 0.3, 4.7, 500.5, 1e8], [1e-6, 0.3, 4.7, 90.5]
SHARES, SHAPES, ORDERS = [1e-12, 0.01, 0.4, 1 - 1e-9], [0.01, 1.0, 2.5, 300.0], [0.0, 1.0, 2.5]
CHANCES, FEW, COUNTS = [1e-12, 0.3, 0.99], [0.7, 3.0, 40.0], [0.0, 1.0, 6.0]


def gammainc(a, x, upper=False):
    return mp.gammainc(a, *((x, mp.inf) if upper else (0, x)), regularized=True)


def betainc(a, b, x, upper=False):
    return betainc(b, a, 1 - x) if upper else mp.betainc(a, b, 0, x, regularized=True)


def stdtr(df, t):
    tail = betainc(df / 2, 0.5, df / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


def boxcox(x, p):
    return mp.expm1(p * mp.log(x)) / p


# Each function in mpmath, and the values to try for each operand.
OF_C = {
    "pow": (mp.power, POSITIVE, both(1e-9, 0.5, 3.0)),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), VAST),
    "hypot": (mp.hypot, VAST, WIDE),
    "exp2": (lambda x: 2**x, WIDE),
    "log2": (lambda x: mp.log(x, 2), POSITIVE),
    "log10": (mp.log10, POSITIVE),
    "nextafter": (lambda a, b: a, NEAR, [0.5]),
    "atan2": (mp.atan2, VAST, WIDE),
    "acosh": (mp.acosh, [1 + 1e-12, 2.0, 1e200]),
    "tgamma": (mp.gamma, [*NEAR, 170.5]),
    "lgamma": (lambda x: mp.loggamma(x).real, [*WIDE, 1e15]),
    **{name: (getattr(mp, name), VAST) for name in ("sin", "cos", "tan", "atan", "asinh")},
    **{name: (getattr(mp, name), both(*SHARES)) for name in ("asin", "acos", "atanh")},
    **{name: (getattr(mp, name), WIDE) for name in ("sinh", "cosh", "expm1")},
    **{name: (getattr(mp, name), NEAR) for name in ("erf", "erfc")},
}
TAILS = {
    "gammainc": (gammainc, SHAPES, [1e-9, 0.3, 4.7, 290.0, 500.5]),
    "chdtr": (lambda df, x, **k: gammainc(df / 2, x / 2, **k), FEW, MODEST),
    "gdtr": (lambda r, a, x, **k: gammainc(a, r * x, **k), [0.5], FEW, MODEST),
    "pdtr": (lambda n, m, upper=False: gammainc(int(n + 0.5) + 1, m, not upper), COUNTS, MODEST),
    "betainc": (betainc, SHAPES, SHAPES, SHARES),
    "bdtr": (
        lambda k, n, p, upper=False: betainc(k + 1, n - k, p, not upper),
        COUNTS,
        [9.0],
        SHARES,
    ),
    "nbdtr": (lambda k, n, p, **up: betainc(n, k + 1, p, **up), COUNTS, [9.0], SHARES),
    "fdtr": (
        lambda m, n, x, **k: betainc(m / 2, n / 2, m * x / (m * x + n), **k),
        FEW,
        FEW,
        MODEST,
    ),
}
BESSEL = {"j": mp.besselj, "y": mp.bessely, "i": mp.besseli, "k": mp.besselk}
SCALED = {
    "i": lambda v, x: mp.besseli(v, x) * mp.exp(-abs(x)),
    "k": lambda v, x: mp.besselk(v, x) * mp.exp(x),
}
OF_SCIPY = {
    **{name: OF_C[name] for name in ("cbrt", "exp2", "expm1", "erf", "erfc")},
    **TAILS,
    **{name + "c": (functools.partial(f, upper=True), *xs) for name, (f, *xs) in TAILS.items()},
    "stdtr": (stdtr, [0.5, 4.0, 300.0], both(1e-6, 0.3, 4.7, 24.1)),
    "round": (mp.nint, NEAR),
    "gammasgn": (lambda x: mp.sign(mp.gamma(x)), NEAR),
    "exp10": (lambda x: 10**x, NEAR),
    "exprel": (lambda x: mp.expm1(x) / x, WIDE),
    "powm1": (mp.powm1, POSITIVE, both(1e-9, 3.0)),
    "logit": (lambda x: mp.log(x / (1 - x)), SHARES),
    "cosm1": (mp.cos, VAST),
    "sindg": (lambda x: mp.sin(mp.radians(x)), WIDE),
    "cosdg": (lambda x: mp.cos(mp.radians(x)), WIDE),
    "tandg": (lambda x: mp.tan(mp.radians(x)), WIDE),
    "cotdg": (lambda x: mp.cot(mp.radians(x)), WIDE),
    "xlogy": (lambda a, x: a * mp.log(x), NEAR, POSITIVE),
    "xlog1py": (lambda a, x: a * mp.log1p(x), NEAR, POSITIVE),
    "entr": (lambda x: -x * mp.log(x), POSITIVE),
    "rel_entr": (lambda a, b: a * mp.log(a / b), POSITIVE, FEW),
    "kl_div": (lambda a, b: a * mp.log(a / b) - a + b, POSITIVE, FEW),
    "huber": (lambda d, r: r * r / 2 if abs(r) < d else d * (abs(r) - d / 2), FEW, WIDE),
    "pseudo_huber": (lambda d, r: d * r * r / (mp.hypot(d, r) + d), FEW, WIDE),
    "boxcox": (boxcox, POSITIVE, both(1e-9, 2.0)),
    "boxcox1p": (lambda x, p: boxcox(1 + x, p), POSITIVE, both(1e-9, 2.0)),
    "inv_boxcox": (lambda x, p: (1 + p * x) ** (1 / p), FEW, [-0.01, 1e-9, 2.0]),
    "inv_boxcox1p": (lambda x, p: (1 + p * x) ** (1 / p), FEW, [-0.01, 1e-9, 2.0]),
    "wrightomega": (lambda x: mp.lambertw(mp.exp(x)), WIDE),
    "erfinv": (mp.erfinv, both(*SHARES)),
    "erfcinv": (lambda x: mp.erfinv(1 - x), SHARES),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), [*NEAR, 99.0, 101.0, 1e6]),
    "erfi": (mp.erfi, NEAR),
    "dawsn": (lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), [*WIDE, 99.0, 1e6]),
    "ndtr": (mp.ncdf, NEAR),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [*NEAR, -1e6]),
    "ndtri": (mp.ncdf, [1e-200, *SHARES]),
    "ndtri_exp": (lambda x: mp.log(mp.ncdf(x)), [-x for x in POSITIVE]),
    "owens_t": (
        lambda h, a: mp.quad(lambda t: mp.npdf(h) * mp.npdf(h * t) / (1 + t * t), [0, a]),
        [-2.0],
        [0.3],
    ),
    "gamma": OF_C["tgamma"],
    "gammaln": OF_C["lgamma"],
    "loggamma": (mp.loggamma, POSITIVE),
    "rgamma": (mp.rgamma, NEAR),
    "psi": (mp.digamma, [*WIDE, 1e15]),
    "poch": (mp.rf, POSITIVE, [0.5, 3.0]),
    "betaln": (lambda a, b: mp.log(mp.beta(a, b)), [*POSITIVE, 1e15], FEW),
    "beta": (mp.beta, MODEST, FEW),
    "binom": (mp.binomial, [7.5, 2e3, 1e8], [0.5, 6.0]),
    "exp1": (mp.e1, MODEST),
    "expi": (mp.ei, WIDE),
    "expn": (mp.expint, [1.0, 4.0], MODEST),
    "spence": (lambda x: mp.polylog(2, 1 - x), [0.3, 1.7]),
    "ellipe": (mp.ellipe, [*SHARES, -500.0]),
    "ellipk": (mp.ellipk, [*SHARES, -500.0]),
    "ellipkm1": (lambda p: mp.ellipk(1 - p), POSITIVE),
    "ellipeinc": (mp.ellipe, [0.3, 500.5], [0.4]),
    "ellipkinc": (mp.ellipf, [0.3, 500.5], [0.4]),
    **{f"{k}{n}": (functools.partial(f, n), MODEST) for k, f in BESSEL.items() for n in (0, 1)},
    **{f"{k}{n}e": (functools.partial(f, n), MODEST) for k, f in SCALED.items() for n in (0, 1)},
    **{f"i{n}e": (functools.partial(SCALED["i"], n), [*WIDE, 1e5]) for n in (0, 1)},
    **{f"{k}v": (f, ORDERS, MODEST) for k, f in BESSEL.items()},
    **{f"{k}ve": (f, ORDERS, MODEST) for k, f in (BESSEL | SCALED).items()},
    **{f"{k}n": (BESSEL[k], [3.0], MODEST) for k in "yk"},
    "hyp0f1": (mp.hyp0f1, FEW, NEAR),
    "hyp1f1": (mp.hyp1f1, [0.7], FEW, NEAR),
    "hyperu": (mp.hyperu, [0.7], [2.5], MODEST),
    "eval_chebyt": (mp.chebyt, COUNTS, both(0.3, 4.7)),
    "eval_chebyu": (mp.chebyu, COUNTS, both(0.3, 4.7)),
    "eval_legendre": (mp.legendre, COUNTS, both(0.3, 4.7)),
    "eval_laguerre": (lambda n, x: mp.laguerre(n, 0, x), COUNTS, both(0.3, 4.7)),
}
for _inverse, _name in INVERSES.items():  # an inverse is given by the function that it inverts
    _f, *_xs = OF_SCIPY[_name]
    OF_SCIPY[_inverse] = (_f, *(FEW if x is SHAPES else x for x in _xs[:-1]), CHANCES)
REFERENCES = OF_C | {f"special.{name}": entry for name, entry in OF_SCIPY.items()}
INVERTING = {f"special.{name}" for name in (*INVERSES, "ndtri", "ndtri_exp")}


def function_named(name):
    if name.startswith("special."):
        return getattr(cython_special, name.removeprefix("special."))
    return getattr(math, name.replace("tgamma", "gamma"))


def partial(function, point, which):
    """A central difference, with more digits if the first are lost in a value near 1."""
    x = mp.mpf(point[which])
    for digits in (60, 400):
        with mp.workdps(digits):
            step = abs(x or 1) * mp.mpf(10) ** -25
            low, high = (
                function(*(x + h if i == which else mp.mpf(v) for i, v in enumerate(point)))
                for h in (-step, step)
            )
            if abs(high - low) > abs(high) * mp.mpf(10) ** -45:
                break
    return (high - low) / (2 * step)


def wanted_slope(name, point, which, y):
    function = REFERENCES[name][0]
    if name not in INVERTING:
        return float(partial(function, point, which))
    last, there = len(point) - 1, (*point[:-1], y)
    rise = 1 if which == last else -partial(function, there, which)
    return float(rise / partial(function, there, last))


def cases(name):
    """Each operand that has a formula, at each point, with the value there."""
    for point in itertools.product(*REFERENCES[name][1:]):
        y = function_named(name)(*point)
        if not (name in INVERTING and y in (0, 1)):  # it has rounded to the end of its range
            yield from ((i, point, y) for i, formula in enumerate(DERIVATIVES[name]) if formula)


@pytest.mark.filterwarnings("ignore:non-integer arg", "ignore:floating point number truncated")
@pytest.mark.parametrize("name", DERIVATIVES)
def test_each_formula(name):
    for which, point, y in cases(name):
        found, wanted = DERIVATIVES[name][which](*point, y), wanted_slope(name, point, which, y)
        assert found == pytest.approx(wanted, rel=1e-9, abs=1e-300), (which, point)


def slopes_of(rows):
    return [foreign.slope_at(foreign.formulas(), *row) for row in rows]


def row_of(name, which, point):
    """Functions from C are given no address, so that differences cannot stand in for a formula."""
    address = special_address(name[8:] if name.startswith("special.") else "round")
    return OPERATIONS[name], address, which, (*point, 0.0, 0.0)[:3], function_named(name)(*point)


@pytest.mark.filterwarnings("ignore:non-integer arg", "ignore:floating point number truncated")
def test_compiled_code_finds_each_formula():
    tried = [(name, *case) for name in DERIVATIVES for case in cases(name)]
    found, calls = natively(slopes_of, [row_of(name, i, point) for name, i, point, _ in tried])
    wanted = [DERIVATIVES[name][i](*point, y) for name, i, point, y in tried]
    assert found == pytest.approx(wanted, rel=1e-9, abs=1e-300) and not calls


def test_differences_serve_where_there_is_no_formula_or_it_raises():
    tried = [
        *(("kv", 0, (v, 1.5), mp.besselk) for v in (1e-3, 2.5, 60.0)),
        *(("struve", 1, (0.5, x), mp.struveh) for x in (1e-30, 0.3, 1e5)),
        ("hyp1f1", 0, (0.0, 2.0, 3.0), mp.hyp1f1),
        ("j1", 0, (0.0,), mp.j1),
        ("rgamma", 0, (-2.0,), mp.rgamma),
    ]
    found, _ = natively(slopes_of, [row_of(f"special.{name}", i, x) for name, i, x, _ in tried])
    wanted = [float(partial(function, point, i)) for _, i, point, function in tried]
    assert found == pytest.approx(wanted, rel=1e-7, abs=0)


def test_the_slope_of_a_wave_far_from_zero():
    def model(times):
        phase = lm.sample(lm.Normal(0, 1))
        lm.factor(np.sin(times + phase).sum() + math.cos(1e9 + phase))

    def work():
        times = 1e6 + np.arange(5.0)
        taped, _ = densities(model, (times,))
        taped.unconstrained.position[:] = [0.25]
        taped.evaluate()
        slope = np.cos(times + 0.25).sum() - math.sin(1e9 + 0.25)
        assert taped.gradient == pytest.approx([taped.beta * slope - 0.25], rel=1e-13)

    on_deep_stack(work)
