"""The Python blocks of each page run, in order, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from checking import short_run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@short_run
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / "page.py").write_text("\n".join(blocks(page)), "utf-8")
    plt.switch_backend("agg")
    assert "lm" in runpy.run_path(str(script))
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#\s]+\.\w+)(?:#[^)]*)?\)", page.read_text("utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]
