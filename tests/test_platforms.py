"""One use of each thing that depends on the operating system or the processor.

These are few, and allow any time, so that they can be run under an emulator: `pytest -m platform`.
"""

import math
import os
import subprocess
import sys
from concurrent.futures import Future

import numpy as np
import pytest
from both_speeds import Abandoned, check, natively
from checking import assert_means, short_run
from scipy import integrate, special

import lazymc as lm
from lazymc import Normal, observe, sample
from lazymc.compiler.backend import jit
from lazymc.compiler.backend.machine_code import MachineCode
from lazymc.compiler.backend.tiers import Listing
from lazymc.inference.driver import sampler, workers

pytestmark = [pytest.mark.platform, short_run]
WALK = {"kernel": lm.RandomWalk(1.5), "native": True, "seed": 1, "max_seconds": 1000}


def shifted(y):
    x = sample(Normal(0, 1))
    observe(Normal(x, 1), y)
    return {"x": x}


@pytest.fixture(scope="module")
def post():
    return lm.infer(shifted, 1.0, draws=3000, workers=1, **WALK)


def test_the_c_library():
    def functions(x, y):
        return [
            *(math.exp(x), math.expm1(x), math.exp2(x), math.log(x), math.log1p(x), math.log2(x)),
            *(math.log10(x), math.cbrt(x), math.erf(x), math.erfc(x), math.gamma(x), x**y, y % x),
            *(math.sin(x), math.cos(x), math.tan(x), math.asin(x), math.acos(x), math.atan(x)),
            *(math.sinh(x), math.cosh(x), math.tanh(x), math.asinh(x), math.acosh(y)),
            *(math.atanh(x), math.lgamma(x), math.atan2(x, y), math.hypot(x, y), 2.0**x, 10.0**x),
            *(math.nextafter(x, y), float(round(y)), float(math.floor(y)), 2.0 ** int(y), y**0.5),
        ]

    check(functions, 0.3, 2.5)


def test_scipy_blas_and_lapack():
    def algebra(a, x):
        square = a @ a.T + np.eye(len(a))
        return np.linalg.cholesky(square), np.linalg.solve(square, a[0]), special.betainc(2, 3, x)

    check(algebra, np.sin(np.arange(1600.0)).reshape(40, 40), 0.4, rtol=1e-6)


def test_calls_into_cpython():
    check(lambda x: np.spacing(np.arange(3.0) + x), 0.5, calls=None)


def test_a_frame_of_several_pages():
    """On Windows it is probed by a call of `__chkstk`."""
    text = """define i64 @entry(ptr %a, ptr %b, ptr %c) nounwind {
        %room = alloca [100000 x i64]
        %index = ptrtoint ptr %a to i64
        %place = getelementptr i64, ptr %room, i64 %index
        store volatile i64 7, ptr %place
        %found = load volatile i64, ptr %place
        ret i64 %found
    }"""
    code = MachineCode(Listing.of({"entry": text}, {}))
    assert code.entry(3, 0, 0) == 7
    code.optimise(code.claim(lambda part: True))
    assert code.entry(3, 0, 0) == 7


def depth(n):
    return 0 if n == 0 else 1 + depth(n - 1) % 1000003


def test_recursion_fills_the_stack_and_no_more():
    assert natively(depth, 500_000)[0] == 500_000
    with pytest.raises(Abandoned):
        natively(depth, -1)


def test_recursion_through_c():
    def height(n):
        return 1 + sum(map(height, [n - 1])) if n else sample(lm.Uniform(0, 1))

    def endless(_=0):
        return sorted([0], key=endless)

    assert int(lm.prior(height, 10_000, draws=1, native=False, seed=1).values[0, 0]) == 10_000
    with pytest.raises(RecursionError):
        lm.prior(endless, draws=1, native=False, seed=1)


def test_memory_grows():
    check(lambda n: float(np.arange(n).sum()), 3_000_000)


def test_a_posterior(post):
    assert post.native
    assert_means(post, x=0.5)


def test_nuts():
    def counts(ys):
        levels = sample(Normal(0, 1), size=len(ys))
        observe(lm.Poisson(np.exp(levels)), ys)
        return levels[0]

    def moment(power):
        return integrate.quad(lambda x: x**power * math.exp(-x * x / 2 - math.exp(x)), -9, 9)[0]

    post = lm.infer(counts, np.zeros(20, int), **WALK | {"kernel": lm.NUTS()})
    assert_means(post, value=moment(1) / moment(0))


def test_threads_give_the_same_draws(post, monkeypatch):
    monkeypatch.setattr(sampler, "THREAD_SECONDS", 0)
    assert np.array_equal(lm.infer(shifted, 1.0, draws=3000, workers=4, **WALK)["x"], post["x"])


def test_processes_give_the_same_draws(post, monkeypatch):
    from loky import ProcessPoolExecutor

    try:
        subprocess.run([sys.executable, "-c", ""], check=True)
    except OSError:
        pytest.skip("this emulator cannot start another Python")
    sent: list[Future] = []
    submit = workers.Pool.submit
    monkeypatch.setattr(workers.Pool, "submit", lambda *x: sent.append(submit(*x)) or sent[-1])
    monkeypatch.setattr(shifted, "__module__", "__main__")  # so that it travels whole
    with ProcessPoolExecutor(2) as executor:
        elsewhere = lm.infer(shifted, 1.0, draws=3000, executor=executor, **WALK)
    assert {future.result().process for future in sent} - {os.getpid()}
    assert np.array_equal(elsewhere["x"], post["x"])


def test_saving_and_extending(post, tmp_path):
    for _ in range(2):
        post.save(path := tmp_path / "résultat.npz")
    assert np.array_equal(lm.load(path)["x"], post["x"])
    longer = lm.load(path, shifted, 1.0).extend(1000, max_seconds=1000)
    assert np.array_equal(longer["x"][:, :3000], post["x"])
    assert_means(longer, x=0.5)


def test_a_checkpoint(post, tmp_path):
    lm.infer(shifted, 1.0, draws=3000, checkpoint=tmp_path / "run", **WALK)
    assert np.array_equal(lm.load(tmp_path / "run")["x"], post["x"])


def test_the_report(post, tmp_path):
    post.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<img" in page or "<svg" in page
    assert "Converged" in page


WITH_MCJIT = """
import sys, pytest
from lazymc.compiler.backend import jit
jit.JITLINK = False
sys.exit(pytest.main([sys.argv[1], "-q", "-k", "library or blas or frame or nuts or threads"]))
"""


@pytest.mark.skipif(not jit.JITLINK, reason="the other tests have used MCJIT")
def test_the_linker_of_other_platforms():
    subprocess.run([sys.executable, "-c", WITH_MCJIT, __file__], check=True)
