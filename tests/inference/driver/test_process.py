"""A run leaves the process, and the machine, as it found them."""

import io
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest
from checking import short_run

import lazymc as lm
from lazymc.inference.driver import sampler, workers
from lazymc.inference.execution import blas
from lazymc.inference.execution.progress import Progress

pytestmark = short_run


def model():
    x = lm.sample(lm.Normal(0, 1))
    lm.observe(lm.StudentT(3, x, 1), 1.0)
    return x


SETTINGS = {"kernel": lm.RandomWalk(1.0), "native": False, "seed": 1, "chains": 2}

JOB = """
import os, time
import lazymc as lm
from lazymc.inference.driver import sampler

def model(parent):
    if os.getpid() != parent:
        print("working", flush=True)
        time.sleep(90)
    return lm.sample(lm.Normal(0, 1))

if __name__ == "__main__":
    sampler.PROCESS_SECONDS = -1
    lm.infer(model, os.getpid(), draws=10, workers=2, native=False)
"""


def test_workers_end_with_a_killed_job(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "job.py"], cwd=tmp_path, **pipes) as job:
        assert b"working" in job.stdout.readline()
        job.kill()
        job.communicate(timeout=45)  # the output ends once no worker holds it


def test_overlapping_calls_leave_blas_as_it_was():
    pools = blas.thread_pools().select(user_api="blas")

    def threads():
        return [pool["num_threads"] for pool in pools.info()]

    with pools.limit(limits=2):
        before, first, second = threads(), blas.single_threaded(), blas.single_threaded()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert set(threads()) <= {1}
        second.__exit__(None, None, None)
        assert threads() == before


class Stalling:
    """An executor that answers only its first tasks."""

    def __init__(self, answers):
        self.answers, self.futures = answers, []

    def submit(self, function, *args):
        self.futures.append(future := Future())
        if len(self.futures) <= self.answers:
            future.set_result(function(*args))
        return future


def test_an_idle_executor_is_given_up_when_time_runs_out():
    with pytest.warns(RuntimeWarning, match="answered no task"):
        post = lm.infer(model, executor=(idle := Stalling(0)), max_seconds=1, **SETTINGS)
    assert post.values.size
    assert all(future.cancelled() for future in idle.futures)


def test_an_executor_that_stalls_leaves_the_draws_so_far():
    settings = SETTINGS | {"warmup": 0, "ess": 1e6, "max_seconds": 2.5}
    post = lm.infer(model, executor=(stalled := Stalling(2)), **settings)
    assert post.values.size > 2
    assert all(future.done() for future in stalled.futures)


def test_late_answers_are_used_and_change_no_draw(monkeypatch):
    monkeypatch.setattr(sampler, "PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(workers, "LATENCY_SECONDS", 0.0)

    class Slow(ThreadPoolExecutor):
        def submit(self, function, *args):
            return super().submit(lambda: time.sleep(0.12) or function(*args))

    settings = SETTINGS | {"draws": 40, "warmup": 40}
    with Slow(1) as executor:
        post = lm.infer(model, executor=executor, **settings)
    assert np.array_equal(post.values, lm.infer(model, **settings).values)


@pytest.mark.parametrize("progress", [None, True, False])
@pytest.mark.parametrize("closed", [False, True])
def test_the_standard_streams_may_be_missing(progress, closed, monkeypatch):
    (stream := io.StringIO()).close()
    monkeypatch.setattr(sys, "stderr", stream if closed else None)
    monkeypatch.setattr(sys, "stdout", stream if closed else None)
    assert lm.infer(model, draws=10, warmup=10, progress=progress, **SETTINGS).values.size == 20


def test_text_stays_text_beside_and_in_the_progress_bar(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    with Progress(True) as bar:
        bar.stage("[/bold] {x} :smile: \x1b[2J")
        bar.show(0.5)
        print("[/red]", end="", flush=True)
    out, err = capsys.readouterr()
    assert out == "[/red]"
    assert r"[/bold] {x} :smile: \x1b[2J" in err


def test_a_call_can_be_profiled_after_a_run():
    script = (
        "import sys, lazymc as lm\n"
        "lm.prior(lambda: lm.sample(lm.Normal(0, 1)), draws=2, native=False)\n"
        "sys.setprofile(lambda *event: None)\n"
        "(lambda: None)()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
