"""What a new process loads, and that nothing depends on what it happens to have loaded."""

import subprocess
import sys

import pytest

import lazymc as lm

MODEL = """
import sys, warnings
import scipy.special
needed = set(sys.modules)  # from SciPy 1.18, these include `scipy.linalg`
import lazymc as lm
warnings.simplefilter("ignore", lm.ConvergenceWarning)

def model(size):
    scales = lm.sample(lm.Exponential(1), size=size)
    lm.observe(lm.Normal(0, 1 + scales), [1.0] * size)
    return scales
"""


def output_of(script, folder):
    (path := folder / "script.py").write_text(MODEL + script)
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, cwd=folder)
    assert not done.returncode, done.stderr
    return done.stdout.split()


def test_a_small_fit_loads_nothing_that_it_does_not_use(tmp_path):
    script = "str(lm.infer(model, 2, draws=50)); print(*sys.modules.keys() - needed)"
    loaded = output_of(script, tmp_path)
    own = "autodiff plots inference.estimators inference.persistence kernels.hmc kernels.particles"
    unused = {f"lazymc.{name}" for name in own.split()} | {"scipy.linalg", "scipy.stats", "loky"}
    assert "lazymc.kernels.mixture" in loaded
    assert not unused.intersection(loaded)


def test_a_new_process_goes_on_with_a_kernel_that_it_has_not_loaded(tmp_path):
    fit = "post = lm.infer(model, 2, kernel=lm.NUTS(), draws=5, warmup=8, seed=1, native=False)\n"
    more = ".extend(5).draws.logw.sum())"
    expected = output_of(f"{fit}post.save('fit'); print(post{more}", tmp_path)
    assert output_of(f"print(lm.load('fit', model, 2){more}", tmp_path) == expected


def test_every_name_is_there_and_no_other():
    assert all(hasattr(lm, name) for name in lm.__all__)
    assert set(lm.__all__) <= set(dir(lm))
    assert lm.plots.__name__ == "lazymc.plots" and lm.smc.__name__ == "smc"
    with pytest.raises(AttributeError, match="no attribute 'Nuts'"):
        lm.Nuts  # noqa: B018
