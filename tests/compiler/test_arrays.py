"""NumPy in compiled code gives what it gives in CPython, without calling CPython."""

import math

import numpy as np
import pytest
from both_speeds import Abandoned, check, natively
from scipy import special

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

RNG = np.random.default_rng(1)
DATA = {
    "a": RNG.normal(size=5),
    "b": RNG.uniform(1, 2, size=5),
    "m": RNG.normal(size=(3, 5)),
    "t": RNG.normal(size=(2, 3, 5)),
    "cov": np.cov(RNG.normal(size=(3, 9))),
    "k": np.array([3, 0, 2, 2, 4]),
    "long": RNG.normal(size=131),  # enough for vector loops, and for merging sorted runs
    "odd": np.array([0.0, -0.0, 1.0, -1.0, 2.5, -2.5, 1e-310, 800, np.inf, -np.inf, np.nan]),
    "xs": [1.0, 2.5, -3.0, 4.0, 0.0],
    "x": 0.7,
    "n": 2,
}


def arguments(function):
    return [DATA[name] for name in function.__code__.co_varnames[: function.__code__.co_argcount]]


def conversions(a, b, m, k, xs, x, n):
    counts = []
    for count in k:
        counts.append(count)
    return (
        (np.array(xs), np.asarray([[1, 2], [3, n]]), np.array((1, x)), np.array([a, k])),
        (np.asarray(x), np.array([]), np.array(counts), np.array(range(n)), np.array([x > 0])),
        (np.array(k, dtype=float), b.astype(int), k.astype("bool"), m.copy(), m.flatten()),
        (m.tolist(), k.tolist(), np.float64(n), np.int64(x), np.float64(xs), a[:1].item()),
        (a.dtype == float, k.dtype.kind, np.isscalar(x), bool(k[:1]), float(np.asarray(n))),
        (m.shape, m.ndim, m.size, len(m), np.shape(xs), np.ndim(x), np.size(m)),
    )


def constructors(a, m, k, x, n):
    return (
        (np.zeros(n), np.ones((n, 3), dtype=np.int64), np.full((2, n), x), np.full((2, 5), a)),
        (np.zeros_like(k), np.ones_like(m, dtype=bool), np.full_like(k, 2.5), np.zeros(0, k.dtype)),
        (np.arange(n), np.arange(9, 1, -n), np.arange(0, 1, 0.1), np.arange(3, dtype=float)),
        (np.linspace(0, x, 5), np.linspace(0, 1, 4, endpoint=False), np.linspace(x, 1, 1)),
        (np.logspace(0, 2, 3), np.eye(n), np.eye(2, 3, 1, int), np.identity(3), np.empty(n).shape),
        (np.diag(k, -1), np.diag(m, 3), np.trace(m), np.tril(m), np.triu(m, 1)),
    )


def as_python_sequences(a, m, k, xs, x):
    first, *others = m
    return (
        (sum(a), max(a), list(k), sorted(a), [u * v for u, v in zip(a, k)], list(reversed(k))),
        (first, others, [row.sum() for row in m.T], x in a, 2 in k, xs * a, xs - a),
    )


def arithmetic(a, b, m, k, x, n):
    return (
        (x + a * b, m - a, a[:, None] / b, a[:1] + b, m.T * k[:3], n - k, -a, +k, abs(k - n)),
        (a**2, b**0.5, b**-1, a**3, k**2, k**n, k**2.0, b**a, 2**k),
        (k // -2, -k % 3, a // 0.3, a % -0.3, k // 0, k % 0, k * 2**62),
        (a < b, k == n, (a > 0) & (k != 2), ~(a > 0) | (b >= 1.5), (a > 0) + (k > 2), k ^ 1),
    )


def infinities(odd, x):
    column = odd[:, None]
    return (
        (column / odd, np.logaddexp(column, odd), np.maximum(column, odd), np.fmin(column, odd)),
        (np.exp(odd), np.log(odd), np.log1p(odd), np.sqrt(odd), np.sign(odd), odd // 0, odd % 0),
        (np.isnan(odd), np.isinf(odd), np.isfinite(odd), np.isneginf(odd), np.nan_to_num(odd)),
        (np.log(x - x), np.log(-x), np.exp(2000 * x), np.divide(x, 0), np.isclose(column, odd)),
        (
            odd.max(),
            odd.argmin(),
            odd[:-1].min(),
            odd[:0].mean(),
            odd[:0].sum(),
            odd[:1].var(ddof=1),
        ),
        (special.expit(odd), special.log_expit(odd), special.logsumexp([-math.inf, -math.inf])),
    )


def ufuncs(a, b, k, xs, x, n):
    return (
        (np.exp(xs), np.log(n), np.log1p(-x), np.logaddexp(x, n), np.expm1(a), np.log10(b)),
        (np.sin(k), np.tanh(a), np.arctan2(a, x), np.hypot(x, n), np.radians(k), np.square(xs)),
        (np.floor(a), np.rint(a), np.round(a, 2), np.round(1e3 * x, -2), np.heaviside(k - 2, x)),
        (np.where(a > 0, a, 0), np.where(x > 0, 1, 2), np.logical_and(k, a > 0), np.minimum(k, b)),
        (np.clip(a, -0.5, 0.5), np.clip(x, 0, 0.5), np.clip(a, None, 0), a.clip(min=0)),
        (np.polyval([1, 2, 3], a), np.polyval(k, n), np.allclose(a, b), np.array_equal(a, a)),
    )


def methods_of_ufuncs(a, m, k):
    totals = np.zeros(5)
    np.add.at(totals, k, a)
    return totals, np.subtract.outer(a, k), np.maximum.accumulate(a), np.logaddexp.reduce(m, axis=1)


def special_functions(a, b, m, k, xs, x, n):
    return (
        (special.gammaln(b), special.gammaln(x), special.xlogy(k, b), special.betaln(b, n)),
        (special.ndtr(xs), special.logsumexp(1000 * a), special.logsumexp(a, b=k)),
        (special.logsumexp(m, axis=1), special.logsumexp(m, axis=0, keepdims=True)),
        (special.softmax(1000 * b), special.softmax(m, axis=1), special.log_softmax(m, axis=0)),
    )


def reductions(a, b, m, t, k, long, xs, n):
    return (
        (long.sum(), long.max(), long.argmin(), long.std(), np.mean(xs), k.sum(), k.prod()),
        (m.sum(0), t.sum(axis=n - 1), t.mean(axis=-1, keepdims=True), m.min(keepdims=True)),
        (m.var(1, ddof=1), m.argmax(1), m.T.argmax(), (m > 0).any(0), (m > -9).all(), np.ptp(k)),
        ((m > 0).sum(), (a > 0).mean(), np.count_nonzero(k), np.average(a, weights=b)),
        (np.cumsum(m), m.cumsum(0), np.cumprod(k + 1), np.diff(a), np.diff(m, n), np.diff(a > 0)),
    )


def shapes(a, m, t, x):
    return (
        (m.T, m.T.ravel(), m.reshape(5, -1), m.T.reshape(-1), np.reshape(t, (6, 5))),
        (t.transpose(1, 2, 0), t.swapaxes(0, -1), np.moveaxis(t, 0, -1), np.flip(m, 1), np.flip(m)),
        (np.expand_dims(a, 1), m[:1].squeeze(0), np.atleast_2d(x), np.ascontiguousarray(m.T)),
        (np.broadcast_to(a, (2, 5)), np.broadcast_shapes((), (5,), (3, 1)), np.take(m, [7, -1])),
        (np.nonzero(m > 0), np.where(a > 0), np.flatnonzero(m.T > 0)),
    )


def joining(a, b, m, t, k, x, n):
    return (
        (np.concatenate([a, k]), np.concatenate(([0], a)), np.concatenate((m, m), axis=1)),
        (np.concatenate(t), np.append(m, x), np.stack([a, b], -1), np.vstack([a, m])),
        (np.hstack((x, a)), np.hstack([m, m]), np.column_stack((m.T, k)), np.roll(m, -n, 1)),
        (np.repeat(a, k), m.repeat(n, axis=1), np.tile(a, (2, n)), np.tile(m, 2), np.roll(a, 7)),
    )


def ordering(a, b, m, k, long, x):
    in_place = m.copy()
    in_place.sort(axis=0)
    return (
        (np.sort(long), in_place, np.argsort(long), m.argsort(0), np.argsort(k, kind="stable")),
        (np.unique(k), np.unique(k, True, True, True), np.bincount(k), np.bincount(k, a, 9)),
        (np.searchsorted(np.sort(long), x), np.searchsorted([0, 2, 2, 3], k, side="right")),
        (np.digitize(a, [-1, 0, 1]), np.digitize(x, [1, 0.7, 0], True), np.isin(k, [2, 3])),
        (np.interp(long, [-1, 0, 0.5], [1, 4, 2]), np.interp(9, np.sort(a), b, right=x)),
        (np.median(long), np.median(m[1:], axis=0)),
    )


def products(a, b, m, cov, k, x):
    return (
        (a @ b, k @ k, m @ a, k[:3] @ m, m @ m.T, m.T @ m, m[:, ::2] @ cov, m[:, :0] @ m.T[:0]),
        (np.dot(x, a), m.dot(k), np.outer(a, k), np.inner(m, m), np.outer(k, k + 1) @ k),
        (np.linalg.norm(m), np.linalg.norm(m, axis=1), np.linalg.norm(k, 1)),
        np.linalg.norm(a, np.inf),
    )


def linear_algebra(a, m, cov):
    return (
        (np.linalg.cholesky(cov), np.linalg.solve(m[:, :3], a[:3]), np.linalg.solve(m[:, 2:], m)),
        (np.linalg.inv(m[:, :3]), [np.linalg.det(m[:, i : i + 3]) for i in range(3)]),
        (tuple(np.linalg.slogdet(m[::-1, :3])), np.linalg.slogdet(0 * cov).logabsdet),
    )


def views_share_their_elements(m, x):
    z = m.copy()
    z[0][1] = 1
    z.T[2, 1] = 2
    z.reshape(-1)[-1] = 3
    z.ravel()[0] = 4
    z[:, 3].reshape(3, 1)[1] = 5
    z[:, ::-1][2, 3:].fill(x)
    for row in z:
        row *= 2
    np.asarray(z)[1, 0] = 6
    np.fill_diagonal(z[:, 2:], 7)
    return z


def copies_do_not(m, k):
    z = m.copy()
    z.T.ravel()[0] = 1
    z[:, :2].reshape(-1)[1] = 2
    z.flatten()[2] = 3
    z[:, k][0] = 4
    z[z > 0][0] = 5
    np.array(z)[1] = 6
    z.astype(float)[2] = 7
    return z


def overlapping_assignments(long, cov):
    up, down, turned, sums = long.copy(), long.copy(), long.copy(), long.copy()
    square = cov * [1, 2, 3]
    up[1:] = up[:-1]
    down[:-1] = down[1:]
    turned[::-1] = turned
    turned[np.arange(1, 9)] = turned[:8]
    sums[1:] += sums[:-1]
    square -= square.T
    square[:] = square.T
    return up, down, turned, sums, square


def assignments_cast_and_broadcast(a, b, m, k):
    whole, z = k.copy(), np.zeros((3, 5))
    whole[0] = -2.9
    whole[1:3] = b[:2]
    whole[[3, 3]] += 1
    whole //= 2
    z[0] = m[:1]
    z[1:, [0, 2]] = [7, 8]
    z[z == 0] = -1
    z += a
    z /= b
    z **= 2
    return whole, z


def variables_of_several_types(a, k, n):
    total = 0
    for i in range(n):
        total = total + (a if i else k)
    part = a if n > 1 else a[::2]
    return np.exp(total), np.sum(total), part.sum(), np.array([part, a])


@pytest.mark.parametrize(
    "function",
    [
        *(conversions, constructors, as_python_sequences, arithmetic, infinities, ufuncs),
        *(methods_of_ufuncs, special_functions, reductions, shapes, joining, ordering, products),
        *(linear_algebra, views_share_their_elements, copies_do_not, overlapping_assignments),
        *(assignments_cast_and_broadcast, variables_of_several_types),
    ],
)
def test_compiled_code_agrees_with_numpy(function):
    check(function, *arguments(function))


def test_other_forms_of_a_call_are_made_in_cpython():
    def function(a, m, t):
        narrow = np.zeros(2, dtype=np.float32)
        return t.sum(axis=(0, 1)), np.squeeze(m[:1]), np.exp(a, where=True, out=None), narrow

    _, called = natively(function, *arguments(function))
    assert sorted(called) == ["exp", "squeeze", "sum", "zeros"]
    check(function, *arguments(function), calls=called)


def add_floats_to_ints(a, k):
    counts = k.copy()
    counts += a


def grow_in_place(a, m):
    z = a.copy()
    z += m


def write_to_a_broadcast(a):
    np.broadcast_to(a.copy(), (2, 5))[0, 0] = 1


@pytest.mark.parametrize(
    "function",
    [
        add_floats_to_ints,
        grow_in_place,
        write_to_a_broadcast,
        lambda a, x: a[x],
        lambda a: a[0, 0],
        lambda a, m: a[m[:, 0] > 0],
        lambda a: bool(a),
        lambda a: a[:0].max(),
        lambda m, n: m.sum(n),
        lambda m, n: m.reshape(n, -1),
        lambda xs: np.array([xs, xs[1:]]),
        lambda n: np.zeros((-n, -n)),
        lambda k, n: k**-n,
        lambda k: np.bincount(k - 1),
        lambda m: m @ m,
        lambda m: np.concatenate((m, m[:, 1:])),
        lambda cov: np.linalg.cholesky(-cov),
        lambda cov: np.linalg.inv(0 * cov),
    ],
)
def test_where_numpy_raises_the_step_is_abandoned(function):
    with pytest.raises((ValueError, TypeError, IndexError)):
        function(*arguments(function))
    with pytest.raises(Abandoned):
        natively(function, *arguments(function))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a.__setitem__(0, 1.0),
        lambda m: m.T[1].fill(1.0),
        lambda a, k: a.__setitem__(k, 1.0),
        lambda a: np.asarray(a).__iadd__(1.0),
    ],
)
def test_data_are_never_changed(function):
    args = arguments(function)
    before = args[0].copy()
    with pytest.raises(Abandoned):
        natively(function, *args)
    assert np.array_equal(args[0], before)


def test_an_order_that_only_numpy_can_give_is_left_to_it():
    with pytest.raises(Abandoned):
        natively(lambda k: np.argsort(k), DATA["k"])
    with pytest.raises(Abandoned):
        natively(lambda odd: np.sort(odd), DATA["odd"])
