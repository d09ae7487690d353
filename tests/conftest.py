import gc
import importlib
import os

import pytest

# The suite has a process on each core already, and idle threads of BLAS spin. This precedes NumPy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def few_collections():
    """After hundreds of models, each full garbage collection takes seconds.

    A deep recursion would set off several, and so would pytest as it ends. The compiler still
    collects, but less often.
    """
    gc.set_threshold(50_000, 20, 10_000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lazymc.compiler.runtime.unit.GARBAGE_SHARE", 1.5)
        yield
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def no_spare_core():
    """The suite has a process on each core, and one test's compiling should end with that test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(importlib.import_module("lazymc.inference.infer"), "usable_cores", lambda: 1)
        yield


@pytest.fixture
def collect():
    """`gc.collect`, for only the objects that this test makes."""
    gc.freeze()
    yield gc.collect
    gc.unfreeze()


@pytest.fixture
def unlisted(monkeypatch):
    """Models with few runs get chains, as larger ones do, instead of exact draws."""
    monkeypatch.setattr("lazymc.kernels.listed.listed", lambda *_: None)


@pytest.fixture
def monkeypatch(monkeypatch):
    """A test that may patch the library neither reads nor writes what is kept of its models."""
    monkeypatch.setattr("lazymc.compiler.inventory.MOST_OBJECTS", 0)
    return monkeypatch
