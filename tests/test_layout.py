"""Imports point down the table of packages in docs/architecture.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "lazymc"
TABLE = (ROOT / "docs" / "architecture.md").read_text("utf-8").partition("\n## ")[0]
ORDER = [*re.findall(r"^\| `(\w+)` \|", TABLE, re.MULTILINE), "deadline", "errors"]


def packages_used(path):
    """The packages of the library that a file imports, anywhere in it."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, *rest = (prefix + alias.name).split(".")
                if top == "lazymc":
                    yield rest[0] if rest else top


def test_the_table_lists_every_package():
    found = {path.relative_to(SOURCE).parts[0] for path in SOURCE.rglob("*.py")}
    assert {name.removesuffix(".py") for name in found} == {*ORDER, "__init__"}


def test_imports_point_down():
    upward = [
        f"{path.relative_to(SOURCE)} imports {used}"
        for rank, package in enumerate(ORDER)
        for path in (*SOURCE.glob(f"{package}/**/*.py"), *SOURCE.glob(f"{package}.py"))
        for used in packages_used(path)
        if used not in ORDER[rank:]
    ]
    assert not upward
