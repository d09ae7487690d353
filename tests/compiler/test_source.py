"""Finding the syntax of a function."""

import ast
import functools
import runpy
import subprocess
import sys

import pytest
from both_speeds import check

from lazymc.compiler.source import definition


def text_of(function):
    node = definition(function.__code__)
    return node and ast.unparse(node)


def test_lambdas_that_share_a_line():
    first, second, outer = lambda x: x + 1, lambda x: x + 2, lambda x: lambda y: x * y
    assert text_of(first) == "lambda x: x + 1"
    assert text_of(second) == "lambda x: x + 2"
    assert text_of(outer) == "lambda x: lambda y: x * y"
    assert text_of(outer(1)) == "lambda y: x * y"
    check(lambda x: (first(x), second(x), (lambda: 1)(), (lambda: 2)(), outer(x)(3)), 5)


def test_assertions_that_pytest_has_rewritten():
    def positive(xs):
        assert all(x > 0 for x in xs), "they must be positive"
        assert len(xs) > 1
        return [x + 1 for x in xs]

    check(positive, [1, 2])


def test_decorated_functions():
    def doubled(function):
        @functools.wraps(function)
        def wrapper(*args):
            return 2 * function(*args)

        return wrapper

    @doubled
    @doubled
    def successor(x):
        return x + 1

    check(lambda x: (successor(x), doubled(abs)(-x)), 1)


def test_a_file_that_was_edited(tmp_path):
    file = tmp_path / "edited.py"

    def load(body):
        file.write_text(f"def f(x, y):\n    return {body}\n")
        return runpy.run_path(str(file))["f"]

    stale = [load(body) for body in ("x + 1", "x - 2", "y + 2", "2 + x", "-x + 2")]
    fresh = load("x + 2")
    assert [text_of(function) for function in stale] == [None] * 5
    assert text_of(fresh).endswith("return x + 2")
    assert text_of(load("x + 300")).endswith("return x + 300")


def test_an_edit_that_changes_only_the_control_flow(tmp_path):
    file = tmp_path / "edited.py"

    def load(test, indent):
        lines = [f"def f(x):\n    if {test}:", "        x += 1", f"{indent}x += 2", "    return x"]
        file.write_text("\n".join(lines))
        return runpy.run_path(str(file))["f"]

    stale = [load("not x", " " * 4), load("x", " " * 8)]
    fresh = load("x", " " * 4)
    assert [text_of(function) for function in stale] == [None, None]
    assert text_of(fresh)


def test_code_without_source():
    assert text_of(eval("lambda x: x")) is None


def test_code_on_the_command_line():
    script = "from lazymc.compiler.source import definition\n"
    script += "print(definition((lambda: 7).__code__).body.value)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "7"


MODEL = """
import lazymc as lm

def scale():
    return lm.sample(lm.HalfNormal(1))

def model():
    return lm.sample(lm.Normal(0, scale()))

def is_compiled():
    return lm.prior(model, draws=10, seed=1).native
"""


def test_code_that_was_pickled_for_another_process(tmp_path):
    script = tmp_path / "job.py"
    sending = "import loky\nprint(loky.get_reusable_executor(1).submit(is_compiled).result())"
    script.write_text(MODEL + sending)
    assert subprocess.check_output([sys.executable, script], text=True).strip() == "True"


def test_code_under_a_magic_of_ipython(tmp_path):
    script = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(ipython_dir={str(tmp_path)!r})
shell.run_cell("%%time\\n" + {MODEL!r})
shell.run_cell("%time other = lambda: scale() + 1")
shell.run_cell("print(is_compiled(), lm.prior(other, draws=10).native)")
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines()[-1] == "True True"


@pytest.mark.skipif(sys.version_info < (3, 13, 3), reason="older prompts need a terminal for this")
def test_code_typed_at_the_prompt():
    typed = MODEL + "\nprint(is_compiled())\n"
    done = subprocess.run([sys.executable, "-i"], input=typed, text=True, capture_output=True)
    assert done.stdout.strip() == "True"
