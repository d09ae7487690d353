"""The code of each page runs, its links lead somewhere, and the reference lacks no name."""

import dataclasses
import inspect
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from checking import short_run

import lazymc as lm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHERS = [ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("benchmarks/*.md"))]
SLOW_PAGES = {"own-moves.md", "tutorial-epidemic.md"}  # the tests of their kernels have like models


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@short_run
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in SLOW_PAGES))
        for page in filter(blocks, PAGES)
    ],
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / "page.py").write_text("\n".join(blocks(page)), "utf-8")
    plt.switch_backend("agg")
    assert "lm" in runpy.run_path(str(script))
    plt.close("all")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES + OTHERS, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!http)([\w./-]*)#?([\w-]*)[)"]', prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name} has no #{anchor}"


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme]


# --- The reference -------------------------------------------------------------------------------

REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")
NEVER_CALLED = "Choices Comparison Distribution Evidence Kernel Optimum Posterior Walker".split()  # noqa: SIM905
INNER_MEMBERS = {
    "origin",
    "contents",
    "applied",
    "elements",
    "fitted",
    "predictive_checks",
    "mapped",
    "notes",
    "statistic",
    "transforms",
    "value_of",
}


def usage(name, thing):
    """A name as the reference should show it: with its parameters, if users call it."""
    is_class = inspect.isclass(thing) and not issubclass(thing, Exception)
    if name in NEVER_CALLED or not (inspect.isfunction(thing) or is_class):
        return f"`{name}`"
    is_kernel = is_class and issubclass(thing, lm.Kernel) and dataclasses.is_dataclass(thing)
    state = (
        {field.name for field in dataclasses.fields(thing) if field.kw_only} if is_kernel else ()
    )
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(thing).parameters.values()
        if parameter.name != "self" and parameter.name not in state
    ]
    return f"`{name}{inspect.Signature(parameters)}`".replace("'", '"')


@pytest.mark.parametrize("module", [lm, lm.plots], ids=lambda module: module.__name__)
def test_the_reference_has_every_name_and_parameter(module):
    usages = [usage(name, getattr(module, name)) for name in module.__all__]
    assert not [text for text in usages if text not in REFERENCE]


@pytest.mark.parametrize("result", [lm.Posterior, lm.Comparison])
def test_the_reference_has_every_member_of_a_result(result):
    names = {name for name in vars(result) if not name.startswith(("_", "warn_"))} - INNER_MEMBERS
    usages = [usage(f".{name}", vars(result)[name]) for name in names]
    assert not [text for text in usages if text not in REFERENCE]
