import pytest

from lazymc.inference.driver import default_kernel


@pytest.fixture
def unlisted(monkeypatch):
    """Models with few runs get chains, as larger ones do, instead of exact draws."""
    monkeypatch.setattr(default_kernel, "listed", lambda *_: None)
