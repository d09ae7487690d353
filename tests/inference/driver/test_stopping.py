"""Runs that are killed, interrupted or broken lose nothing."""

import itertools
import math
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from checking import assert_means, short_run

import lazymc as lm
from lazymc import Normal, Uniform, observe, sample
from lazymc.inference.driver import stopping

STUDY = """
import sys
import numpy as np
import lazymc as lm
from lazymc.inference.persistence import checkpoint
from lazymc.inference.driver import sampler

def model(ys):
    mu, sd = lm.sample(lm.Normal(0, 3)), lm.sample(lm.Exponential(1))
    lm.observe(lm.StudentT(4, mu, sd), ys)
    return {"mu": mu, "sd": sd}

write = checkpoint.Checkpoint.write
def announced(self, *args):
    write(self, *args)
    print("written", flush=True)

checkpoint.Checkpoint.write = announced
checkpoint.LEAST_SECONDS, checkpoint.TIME_SHARE, sampler.PAUSE_SECONDS = 0, 1, 0.02
ys = np.linspace(-1, 2, 3000)  # so that steps, not writes, take the time
post = lm.infer(model, ys, seed=1, checkpoint=sys.argv[1], **eval(sys.argv[2]))
print("draws", post["mu"].shape[1], post["mu"].sum(), post.origin.interrupted, flush=True)
"""


def study(tmp_path, name, settings):
    (tmp_path / "study.py").write_text(STUDY)
    command = [sys.executable, "-W", "ignore", "study.py", name, repr(settings)]
    return subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)


def last_line(process):
    return process.communicate()[0].splitlines()[-1].split()


@pytest.mark.parametrize("kills", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_a_run_that_is_killed_and_resumed_ends_with_the_same_draws(kills, tmp_path):
    settings, chance = {"ess": 3000 * kills**2}, random.Random(1)
    expected = last_line(study(tmp_path, "whole", settings))
    for _ in range(kills):
        with study(tmp_path, "killed", settings) as process:
            for _ in range(chance.randint(2, 4)):
                process.stdout.readline()
            time.sleep(chance.uniform(0, 0.03))
            process.kill()
        assert process.returncode != 0, "it had finished, so nothing was tested"
    assert last_line(study(tmp_path, "killed", settings)) == expected
    assert sorted(os.listdir(tmp_path)) == ["killed", "study.py", "whole"]
    assert np.array_equal(lm.load(tmp_path / "killed")["mu"], lm.load(tmp_path / "whole")["mu"])


@pytest.mark.skipif(os.name != "posix", reason="it sends SIGINT")
def test_ctrl_c_returns_the_draws_so_far(tmp_path):
    process = study(tmp_path, "run", {"draws": 10**6, "thin": 100, "warmup": 10})
    for _ in range(20):
        process.stdout.readline()
    process.send_signal(signal.SIGINT)
    word, count, _, interrupted = last_line(process)
    assert (word, interrupted) == ("draws", "True")
    assert 0 < int(count) < 10**6


def shifted(y):
    x = sample(Normal(0, 1))
    observe(Normal(x, 1), y)
    return {"x": x}


@short_run
def test_a_checkpoint_serves_only_the_call_that_made_it(tmp_path):
    settings = {"draws": 100, "seed": 2, "checkpoint": tmp_path / "run"}
    post = lm.infer(shifted, 1.0, **settings)
    assert np.array_equal(lm.infer(shifted, 1.0, **settings)["x"], post["x"])
    with pytest.raises(lm.ModelError, match="argument 1"):
        lm.infer(shifted, 2.0, **settings)
    with pytest.raises(ValueError, match="kernel"):
        lm.infer(shifted, 1.0, kernel=lm.SingleSite(), **settings)
    with pytest.raises(ValueError, match="reject_on"):
        lm.infer(shifted, 1.0, reject_on=ValueError, **settings)
    (tmp_path / "reserved").touch()
    again = lm.infer(shifted, 1.0, **settings | {"checkpoint": tmp_path / "reserved"})
    assert np.array_equal(again["x"], lm.infer(shifted, 1.0, **settings | {"draws": 1e2})["x"])
    (tmp_path / "notes.txt").write_text("precious")
    with pytest.raises(ValueError, match="not a file that lazymc saved"):
        lm.infer(shifted, 1.0, checkpoint=tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "precious"


def fragile(limit):
    x = sample(Uniform(0, 1))
    return {"x": x, "root": math.sqrt(limit - x)}


@pytest.mark.parametrize("native", [None, False])
def test_a_late_exception_carries_the_draws_so_far(native):
    with pytest.raises(ValueError, match=r"math domain|nonnegative") as error:
        lm.infer(
            fragile, 0.9999, kernel=lm.Resample(1), draws=10**6, warmup=0, native=native, seed=3
        )
    xs = error.value.posterior["x"]
    assert xs.size > 100
    assert xs.max() <= 0.9999


@pytest.mark.parametrize("native", [None, False])
def test_listed_exceptions_count_as_weight_zero_and_are_reported(native):
    post = lm.infer(fragile, 0.9, reject_on=ValueError, native=native, seed=4)
    assert_means(post, x=0.45)
    assert post.rejected["ValueError"] > 100
    assert f"{post.rejected['ValueError']:,} runs raised ValueError" in str(post)


@short_run
def test_a_run_that_broke_within_a_step_can_be_saved_and_extended(tmp_path):
    calls = itertools.count()

    def flaky(y):
        if next(calls) == 3001:  # while the walker is lent to a hot rung
            raise OSError("the solver's licence server is down")
        return shifted(y)

    kernel = lm.Tempered(lm.RandomWalk(1.5), rungs=3)
    with pytest.raises(OSError, match="licence") as error:
        lm.infer(flaky, 4.0, kernel=kernel, chains=1, draws=10**4, warmup=0, native=False, seed=5)
    post = pickle.loads(pickle.dumps(error.value)).posterior
    post.save(tmp_path / "run")
    for earlier in (error.value.posterior, lm.load(tmp_path / "run", flaky, 4.0)):
        longer = earlier.extend(4000)
        assert np.array_equal(longer["x"][:, :-4000], post["x"])
        assert_means(longer, x=2)


@pytest.mark.skipif(os.name != "posix", reason="it sends SIGINT")
@pytest.mark.parametrize("stuck_at", [0, 2000])
def test_ctrl_c_does_not_wait_for_a_call_that_cannot_be_interrupted(stuck_at):
    calls, released = itertools.count(), threading.Event()

    def stuck(y):
        if next(calls) == stuck_at:
            os.kill(os.getpid(), signal.SIGINT)
            released.wait()
        return shifted(y)

    settings = {"kernel": lm.Resample(1), "chains": 1, "draws": 10**4, "warmup": 0, "native": False}
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.warns(match="stopped early") if stuck_at else pytest.raises(KeyboardInterrupt):
            assert lm.infer(stuck, 1.0, **settings, seed=6)["x"].size > 10
    finally:
        released.set()
        signal.signal(signal.SIGINT, usual)


@short_run
@pytest.mark.parametrize("ess", [1e12, math.inf])
def test_an_ess_that_could_never_fit_runs_in_flat_memory(ess, monkeypatch):
    monkeypatch.setattr(stopping, "AMPLE_DRAWS", 8000)
    monkeypatch.setattr(stopping, "SPARE_GAIN", 4)  # spare draws stay fewer than ample ones
    assert lm.infer(shifted, 1.0, ess=ess, max_seconds=1, seed=7)["x"].size <= 16_000
