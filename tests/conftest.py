import pytest

from lazymc.inference import defaults


@pytest.fixture
def unlisted(monkeypatch):
    """Models with few runs get chains, as larger ones do, instead of exact draws."""
    monkeypatch.setattr(defaults, "listed", lambda *_: None)
