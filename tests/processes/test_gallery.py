"""Each example of the gallery runs as machine code, and draws the picture that the docs show."""

import runpy
from pathlib import Path

import pytest
from checking import short_run

import lazymc as lm

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples" / "gallery").glob("*.py"))
each_example = pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)


@short_run
@each_example
def test_an_example_runs_natively_and_draws(path, tmp_path):
    example = runpy.run_path(str(path))
    brief = {"draws": 4, "chains": 1, "warmup": 40, "workers": 1}
    post = lm.infer(example["model"], *example["DATA"], **brief, seed=1, native=True)
    example["picture"](post, tmp_path / "picture.png")
    assert post.native and (tmp_path / "picture.png").exists()
    picture = f"figures/gallery/{path.stem}.png"
    assert picture in (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
    assert (ROOT / "docs" / picture).exists()


@pytest.mark.slow
@each_example
def test_an_example_converges_on_defaults(path):
    example = runpy.run_path(str(path))
    post = lm.infer(example["model"], *example["DATA"], seed=1, workers=1)
    assert post.converged, str(post)
