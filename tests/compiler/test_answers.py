"""What one process has kept serves another only if nothing that the code depends on has changed.

Each case is a module with a function `f`. Its `<<old|new>>` is edited between two processes. A
third, in another folder, must need no front end.
Text after `# helpers` is a second module, of that name.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from uuid import uuid4

import pytest

from lazymc.compiler import answers

HEAD = """import abc, builtins, enum, functools, math, sys, typing
from dataclasses import dataclass, field
import numpy as np
from scipy import special
"""
CASES = {
    "literal": "def f(): return <<1.5|2.5>>",
    "sign_of_zero": "def f(): return math.copysign(1, <<0.0|-0.0>>)",
    "integer": "N = <<3|4>>\ndef f(): return N",
    "boolean_for_integer": "N = <<1|True>>\ndef f(): return N is True",
    "string": "NAME = '<<left|right>>'\ndef f(): return NAME",
    "tuple": "ROW = (1, ('a', <<2|3>>))\ndef f(): return ROW[1][1]",
    "float": "X = <<1.5|2.5>>\ndef f(): return X",
    "array": "XS = np.array([1.0, <<2.0|3.0>>])\ndef f(): return XS.sum()",
    "dtype": "XS = np.array([3, <<2|2.5>>])\ndef f(): return XS[1]",
    "alias": "from math import <<sin|cos>> as link\ndef f(): return link(0.5)",
    "ufunc": "link = <<np.exp|special.expit>>\ndef f(): return float(link(0.5))",
    "hidden_builtin": "<<|sum = max>>\ndef f(): return sum(i for i in range(4))",
    "new_builtin": "builtins.LEVEL = <<1|2>>\ndef f(): return LEVEL",
    "patched_package": "math.level = <<1|2>>\ndef f(): return math.level",
    "helper": "def g(x): return x <<+|*>> 3\ndef f(): return g(2)",
    "helper_of_helper": "def h(): return <<1|2>>\ndef g(): return h()\ndef f(): return g()",
    "inner_function": "def f():\n g = lambda: <<1|2>>\n return g()",
    "default": "def g(x=<<1|2>>): return x\ndef f(): return g()",
    "assigned_default": "def g(x=1.0): return x\ng.__defaults__ = (<<1.0|2.0>>,)\nf = lambda: g()",
    "keyword_default": "def g(*, x=<<1|2>>): return x\ndef f(): return g()",
    "function_attribute": "def f(): return f.level\nf.level = <<1|2>>",
    "closure": "def make(n): return lambda: n\nf = make(<<1|2>>)",
    "closed_over_function": "def make(g): return lambda: g(2.0)\nf = make(math.<<exp|log>>)",
    "shared_cell": """
def make(x): return (lambda: x), (lambda: -x)
g, h = make(1.0)
<<|h = make(2.0)[1]>>
def f(): return g() + h()""",
    "same_function": """
def make(): return lambda: 1
g = make()
h = <<g|make()>>
def f(): return g is h""",
    "decorator": """
def scaled(g):
    @functools.wraps(g)
    def wrapper(): return <<2|3>> * g()
    return wrapper
@scaled
def f(): return 5""",
    "partial": "g = functools.partial(<<max|min>>, 2)\ndef f(): return g(3)",
    "list_of_functions": "GS = [lambda: 1, lambda: <<2|3>>]\ndef f(): return GS[1]()",
    "slice": "XS = [1, 2, 4]\ndef f(): return sum(XS[:<<1|2>>])",
    "dict_of_functions": "GS = {'a': lambda: <<2|3>>}\ndef f(): return GS['a']()",
    "method": "class A:\n def g(self): return <<1|2>>\ndef f(): return A().g()",
    "method_of_data": "class A:\n def g(self): return <<1|2>>\nX = [A()]\nf = lambda: X[0].g()",
    "override": """
class A:
    def g(self): return 1
class B(A):
    def <<h|g>>(self): return 2
def f(): return B().g()""",
    "base": "class A: n = 1\nclass B: n = 2\nclass C(<<A|B>>): pass\ndef f(): return C().n",
    "class_attribute": "class A: n = <<1|2>>\ndef f(): return A.n",
    "property": "class A:\n @property\n def n(self): return <<1|2>>\ndef f(): return A().n",
    "static_method": "class A:\n @staticmethod\n def g(): return <<1|2>>\ndef f(): return A().g()",
    "cached_property": """
class A:
    @functools.cached_property
    def n(self): return <<1|2>>
def f(): return A().n""",
    "field_default": "@dataclass\nclass A:\n n: int = <<1|2>>\ndef f(): return A().n",
    "field_order": "@dataclass\nclass A:\n <<x|y>>: int\n <<y|x>>: int\nf = lambda: A(1, 2).x",
    "field_factory": """
@dataclass
class A:
    n: int = field(default_factory=lambda: <<1|2>>)
def f(): return A().n""",
    "compared_field": """
@dataclass(frozen=True)
class A:
    n: int = field(compare=<<True|False>>)
def f(): return A(1) == A(2)""",
    "named_tuple": "class A(typing.NamedTuple):\n n: float = <<1.0|2.0>>\ndef f(): return A().n",
    "enum_value": "class A(enum.IntEnum): B = <<1|2>>\ndef f(): return [0, 10, 20][A.B]",
    "enum_of_data": """
class A(enum.Enum):
    B = [<<1.0|-5.0>>]
    C = [<<5.0|1.0>>]
def f(): return A.B.value[0]""",
    "string_on_a_branch": "XS = [1]\ndef f(): return 'first' if XS[0] < 0 else '<<second|third>>'",
    "folded_operator": """
TABLE = [<<1.5|2.5>>]
class A(enum.Enum):
    B = 1
    def __neg__(self): return TABLE[0]
def f(): return -A.B""",
    **{
        f"folded_{method}": f"""
TABLE = ['<<a|>>']
class A(enum.Enum):
    B = 1
    def __str__(self): return TABLE[0]
    def __bool__(self): return TABLE[0] == 'a'
def f(): return {use}"""
        for method, use in {"str": "str(A.B)", "format": "f'{A.B}'", "truth": "not A.B"}.items()
    },
    "registered_class": """
class A(abc.ABC): pass
class B: pass
<<|A.register(B)>>
def f(): return isinstance(B(), A)""",
    "module_constant": "def f(): return helpers.N\n# helpers\nN = <<1|2>>",
    "module_function": "def f(): return helpers.g()\n# helpers\ndef g(): return <<1|2>>",
    "module_global": "def f(): return helpers.g()\n# helpers\nN = <<1|2>>\ndef g(): return N",
    "new_attribute": "def f(): return hasattr(helpers, 'x')\n# helpers\n<<y|x>> = 1",
    "scipy_family": "from scipy import stats\nf = lambda: stats.<<norm|expon>>.logpdf(1.0)",
    "own_distribution": """
import lazymc as lm
@dataclass(frozen=True)
class Own(lm.Distribution):
    loc: float
    def from_normal(self, z): return z
    def log_prob(self, x): return x <<+|->> self.loc
def f(): return Own(2.0).log_density(1.0)""",
    "call_into_cpython": "def f(): return float(np.spacing(<<1.0|4.0>>))",
    "type_of_a_call": "import json\nTEXT = ['<<1|2.5>>']\ndef f(): return json.loads(TEXT[0])",
}
NEVER_KEPT = {
    "unruly_namesake": """
class Proxy:
    def __getattribute__(self, name): raise RuntimeError
sqrt = Proxy()
def f(): return math.sqrt(<<1|4>>)""",
    "computed_name": "f = lambda: getattr(helpers, 'g' + C)()\nC = 'h'\n# helpers\n"
    "def gh(): return <<1|2>>",
    "import_within": "def f():\n import HELPERS as own\n return own.g()\n# helpers\n"
    "def g(): return <<1|2>>",
    "helper_in_cpython": "def g():\n class A: n = <<1|2>>\n return A.n\ndef f(): return g()",
}
NEW_DATA = {
    "float",
    "array",
    "assigned_default",
    "named_tuple",
    "enum_of_data",
}  # these need no new compilation
DRIVER = """
import importlib, json, os, sys
from both_speeds import natively
from lazymc.compiler.frontend import program
from lazymc.compiler.runtime import unit

made, make = [], program.Program.__init__
program.Program.__init__ = lambda *args: made.append(1) or make(*args)
results = {}
for name in sys.argv[1:]:
    f = importlib.import_module(f"case_{name}").f
    made.clear()
    result = natively(f)[0]  # before CPython has met any of its strings
    results[name] = repr(result), repr(type(result)(f())), bool(made)
files = {file for each in unit._units.values() for file, _ in each.blueprint.positions}
assert files and all(map(os.path.exists, files))
print(json.dumps(results))
"""
MODEL = """
import json, sys
import lazymc as lm

def centre(): return <<1|5>>

def model(ys):
    mean = lm.sample(lm.Normal(centre(), 1))
    lm.observe(lm.Normal(mean, 1), ys)
    return {"mean": mean, "kind": "high" if mean > 2 else "low"}

post = lm.infer(model, [1.0], seed=1, workers=1, native=True, progress=False)
compiler = {"lazymc.compiler.frontend.program", "lazymc.compiler.library.whole"}
print(json.dumps([post.mean("mean"), post.mcse("mean"), bool(compiler & sys.modules.keys())]))
"""


def edited(text, version):
    return re.sub(r"<<(.*?)\|(.*?)>>", lambda match: match[version], text)


def run(script, *args):
    tests = Path(__file__).parents[1]
    paths = os.pathsep.join([str(tests), str(Path(answers.PACKAGE).parent)])
    done = subprocess.run(
        [sys.executable, "-B", str(script), *args],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    """Of each process and case: the compiled result, CPython's, and whether the front end ran."""
    cases, results, mark = CASES | NEVER_KEPT, [], uuid4().hex  # which no earlier run has kept
    for version in 1, 2, 2:
        folder = tmp_path_factory.mktemp("cases")
        (folder / "driver.py").write_text(DRIVER.replace("case_", f"{mark}_"))
        for name, text in cases.items():
            own, _, helpers = edited(text, version).partition("# helpers")
            head = f"{HEAD}import helpers_{name} as helpers\n"
            (folder / f"{mark}_{name}.py").write_text(
                head + own.replace("HELPERS", f"helpers_{name}")
            )
            (folder / f"helpers_{name}.py").write_text(helpers)
        results.append(run(folder / "driver.py", *cases))
        shutil.rmtree(folder)
    return results


@pytest.mark.parametrize("name", CASES | NEVER_KEPT)
def test_an_edit_is_seen(name, processes):
    first, second, third = (results[name] for results in processes)
    assert first[0] == first[1] != second[0] == second[1] == third[0]
    assert second[2] == (name not in NEW_DATA)
    assert third[2] == (name in NEVER_KEPT)


def test_a_model_that_has_been_seen_gives_the_same_draws_without_the_front_end(tmp_path):
    results, script = [], tmp_path / f"{uuid4().hex}.py"  # which no earlier run has kept
    for version in 1, 1, 2:
        script.write_text(edited(MODEL, version))
        results.append(run(script))
    first, again, (mean, error, _) = results
    assert first[2] and again == [*first[:2], False]
    assert abs(mean - 3) < 4.5 * error < 0.3


def test_the_version_goes_by_every_source_file(tmp_path):
    (tmp_path / "inner").mkdir()
    (file := tmp_path / "inner" / "module.py").write_text("x = 1")
    before = list(answers.stamps(str(tmp_path)))
    file.write_text("x = 12")
    assert before and list(answers.stamps(str(tmp_path))) != before


@pytest.mark.skipif(os.name != "posix", reason="Windows has the time of creation instead")
def test_the_version_sees_an_upgrade_that_keeps_sizes_and_times(tmp_path):
    def stamps_with(text):
        time.sleep(0.02)  # for the file system's clock
        (file := tmp_path / "module.py").write_text(text)
        os.utime(file, (0, 0))
        return list(answers.stamps(str(tmp_path)))

    assert stamps_with("x = 1") != stamps_with("x = 2")


def test_a_process_that_was_upgraded_while_it_ran_shares_nothing(tmp_path, monkeypatch):
    (file := tmp_path / "module.py").write_text("x = 1")
    monkeypatch.setattr(answers, "PACKAGE", str(tmp_path))
    version = answers.version.__wrapped__
    os.utime(file, ns=(0, answers.IMPORTED_AT - 10**9))
    assert version() == version()
    usual = answers.IMPORTED_AT
    monkeypatch.setattr(answers, "IMPORTED_AT", usual - 2 * 10**9)
    mixed = version()
    monkeypatch.setattr(answers, "IMPORTED_AT", usual)
    assert mixed != version()
