"""The examples run, print their results, and draw every picture that their tutorials show."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("rectangle", ["the steps are too small", "Converged after"]),
        ("control-flow", ["rejection", "soft constraint", "bias"]),
    ],
)
def test_an_example_draws_the_pictures_of_its_tutorial(
    name, printed, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / f"{name.replace('-', '_')}.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert all(text in output for text in printed)
    tutorial = (ROOT / "docs" / f"tutorial-{name}.md").read_text(encoding="utf-8")
    pictures = re.findall(r"\(figures/(.+?)\)", tutorial)
    assert pictures
    for picture in pictures:
        assert (tmp_path / picture).exists() and (ROOT / "docs" / "figures" / picture).exists()
