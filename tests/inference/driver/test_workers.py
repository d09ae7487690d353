"""One seed gives the same draws wherever the chains run."""

import linecache
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest
from checking import short_run
from scipy import special

import lazymc as lm
from lazymc.inference.driver import sampler, workers

pytestmark = short_run
SETTINGS = {"draws": 300, "warmup": 100, "seed": 1}

CELL = """
def model(y):
    x = lm.sample(lm.Normal(0, 1))
    lm.observe(lm.Normal(x * special.jn_zeros(0, 1 + (x > 0))[0], 1), y)
    return {"x": x, "side": f"side {int(x > 0)}"}
"""


@pytest.fixture(scope="module")
def model():
    """A model that calls into CPython, defined as in a notebook."""
    name, scope = "<ipython-input-7-abc>", {"lm": lm, "special": special, "__name__": "__main__"}
    linecache.cache[name] = (len(CELL), None, CELL.splitlines(keepends=True), name)
    exec(compile(CELL, name, "exec"), scope)
    return scope["model"]


@pytest.fixture(scope="module")
def alone(model):
    return lm.infer(model, 0.5, workers=1, **SETTINGS)


@pytest.fixture
def outcomes(monkeypatch):
    """The futures of all the tasks that are sent."""
    sent, submit = [], workers.Pool.submit

    def noted(*args):
        sent.append(submit(*args))
        return sent[-1]

    monkeypatch.setattr(workers.Pool, "submit", noted)
    return sent


def assert_same(post, alone):
    assert post.native
    assert np.array_equal(post["x"], alone["x"])
    assert np.array_equal(post["side"], alone["side"])


def processes(futures):
    return {future.result().process for future in futures if not future.exception()}


def test_threads(monkeypatch):
    def plain():
        return lm.sample(lm.Normal(0, 1))

    monkeypatch.setattr(sampler, "THREAD_SECONDS", 0)
    one, three = (lm.infer(plain, workers=count, **SETTINGS) for count in (1, 3))
    assert np.array_equal(one.values, three.values)


def test_processes(model, alone, outcomes, monkeypatch):
    monkeypatch.setattr(sampler, "PROCESS_SECONDS", 0)
    assert_same(lm.infer(model, 0.5, workers=2, **SETTINGS), alone)
    assert processes(outcomes) - {os.getpid()}


def test_any_executor(model, alone, outcomes):
    with ThreadPoolExecutor(2) as executor:
        assert_same(lm.infer(model, 0.5, executor=executor, **SETTINGS), alone)
    assert processes(outcomes)


def test_a_dask_cluster_that_loses_a_worker(model, alone, outcomes):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        executor, victim = client.get_executor(pure=False), min(client.run(os.getpid).values())

        class Killing:
            def submit(self, *task):
                future = executor.submit(*task)
                if len(outcomes) == 6:
                    os.kill(victim, signal.SIGKILL)
                return future

        assert_same(lm.infer(model, 0.5, executor=Killing(), **SETTINGS), alone)
        assert_same(lm.infer(model, 0.5, executor=client, **SETTINGS), alone)
    assert len(outcomes) > 6
    assert processes(outcomes) - {os.getpid(), victim}


def test_failing_workers_lose_nothing(model, alone):
    class Broken:
        def submit(self, *task):
            future = Future()
            future.set_exception(ConnectionError("gone"))
            return future

    with pytest.warns(RuntimeWarning, match="gone"):
        assert_same(lm.infer(model, 0.5, executor=Broken(), **SETTINGS), alone)


def test_what_cannot_be_sent_runs_here_and_says_why():
    def locked(lock):
        return lm.sample(lm.Normal(lock.locked(), 1))

    with ThreadPoolExecutor(1) as executor, pytest.warns(RuntimeWarning, match="lock"):
        post = lm.infer(locked, threading.Lock(), executor=executor, **SETTINGS)
    assert post.values.shape == (4, 300)


STUDY = """
import os, resource, sys
import lazymc as lm

def model():
    return lm.sample(lm.Normal(0, 1))

if sys.argv[1] == "limited":
    with open("/proc/self/statm") as file:
        limit = int(file.read().split()[0]) * resource.getpagesize() + (6 << 30)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
runs = 1 if sys.argv[1] == "limited" else 30
kept = [lm.infer(model, draws=10, transform=False, native=True) for _ in range(runs)]
os.waitpid(os.fork() or os._exit(0), 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it is about Linux's accounting of memory")
@pytest.mark.parametrize("space", ["limited", "unlimited"])
def test_address_space_neither_stops_a_run_nor_a_later_fork(space, tmp_path):
    (tmp_path / "study.py").write_text(STUDY)
    subprocess.run([sys.executable, "-W", "ignore", "study.py", space], cwd=tmp_path, check=True)
