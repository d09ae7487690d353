import gc
import os

import pytest

# The suite has a process on each core already, and idle threads of BLAS spin. This precedes NumPy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A process that has compiled hundreds of models takes many seconds over each full collection, and
# one deep recursion sets off several. The compiler still collects when it has dropped enough.
gc.set_threshold(50_000, 20, 10_000)


@pytest.fixture
def unlisted(monkeypatch):
    """Models with few runs get chains, as larger ones do, instead of exact draws."""
    monkeypatch.setattr("lazymc.kernels.listed.listed", lambda *_: None)


@pytest.fixture
def monkeypatch(monkeypatch):
    """A test that may patch the library neither reads nor writes what is kept of its models."""
    monkeypatch.setattr("lazymc.compiler.inventory.MOST_OBJECTS", 0)
    return monkeypatch
