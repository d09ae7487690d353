import pytest

from lazymc.inference.driver import planned_kernel


@pytest.fixture
def unlisted(monkeypatch):
    """Models with few runs get chains, as larger ones do, instead of exact draws."""
    monkeypatch.setattr(planned_kernel, "listed", lambda *_: None)
