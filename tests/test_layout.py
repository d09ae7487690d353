"""Imports point down the table of packages in docs/architecture.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "lazymc"
TEXT = (ROOT / "docs" / "architecture.md").read_text("utf-8")
LAYOUT = TEXT.partition("\n## Layout")[2].partition("\n## ")[0]
ORDER = [*re.findall(r"^\| `([\w/]+)` \|", LAYOUT, re.MULTILINE), "deadline", "errors", "deferred"]


def layer_of(parts):
    """The row of the table that holds a module, given its path within the library."""
    return next((name for name in ("/".join(parts[:2]), *parts[:1]) if name in ORDER), None)


def layers_used(path):
    """The layers of the library that a file imports, anywhere in it."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, *rest = (prefix + alias.name).split(".")
                if top == "lazymc":
                    yield layer_of(rest)


MODULES = {
    path: layer_of(path.relative_to(SOURCE).with_suffix("").parts)
    for path in SOURCE.rglob("*.py")
    if path != SOURCE / "__init__.py"
}


def test_the_table_lists_every_package():
    assert set(MODULES.values()) == set(ORDER)
    inner = {f"inference/{path.parent.name}" for path in SOURCE.glob("inference/*/__init__.py")}
    assert inner <= set(ORDER)


def test_imports_point_down():
    upward = [
        f"{path.relative_to(SOURCE)} imports {used}"
        for path, layer in MODULES.items()
        for used in layers_used(path)
        if used not in ORDER[ORDER.index(layer) :]
    ]
    assert not upward
