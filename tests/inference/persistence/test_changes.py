"""A model that has changed is refused by name, and one that has not is never refused."""

import itertools
import linecache
import os
import pickle
import re
import subprocess
import sys
import types

import numpy as np
import pytest
from checking import short_run

import lazymc as lm
from lazymc.inference.identity.fingerprints import Fingerprints
from lazymc.language.model import Model

pytestmark = short_run
QUICK = {"kernel": lm.RandomWalk(1.0), "native": False, "chains": 1, "warmup": 0, "draws": 8}
HEAD = """
import argparse, collections, dataclasses, enum, functools, heapq, logging, math, types, typing
import numpy as np, pandas as pd
import lazymc as lm
from scipy import interpolate, sparse, stats
"""
# The bound is never reached, so no replay of a draw could show that it has changed.
MODEL = """
def model(y):
    x = lm.sample(lm.Normal(0, 1))
    lm.condition(x < 100 + ({0}))
    lm.observe(lm.Normal(x, 1), y)
    return {{"x": x, "f": lambda: x + ({0})}}
"""
cells = itertools.count()


class Notebook:
    def __init__(self, *texts, name="notebook"):
        self.module = types.ModuleType(name)
        for text in (HEAD, *texts):
            self.run(text)

    def run(self, text):
        name = f"<cell {next(cells)}>"
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        exec(compile(text, name, "exec", dont_inherit=True), vars(self.module))


@pytest.fixture(autouse=True)
def settings_module(monkeypatch):
    text = "SD = 1.0\ncalls = 0\ndef helper():\n    return SD"
    monkeypatch.setitem(sys.modules, "settings", Notebook(text, name="settings").module)


CLASS = "class C:\n    low = 1\n    def get(self):\n        return self.low\n"
RECORD = "@dataclasses.dataclass\nclass T:\n    a: float\n"
CHANGES = [  # definitions, what the model reads, the change, and the name in the error
    ("A = 1", "A", "A = 2", "`A`"),
    ("import settings", "settings.SD", "settings.SD = 2", "`settings.SD`"),
    ("from settings import helper", "helper()", "import settings; settings.SD = 2", "`SD`"),
    ("import settings", "settings.helper()", "settings.helper = lambda: 2", "`settings.helper`"),
    (
        "def f():\n    import settings\n    return settings.SD",
        "f()",
        "import settings; settings.SD = 2",
        "`settings.SD`",
    ),
    ("import settings", "getattr(settings, 'S' + 'D')", "settings.SD = 2", "`settings.SD`"),
    ("A = 1", "globals()['A']", "A = 2", "`A`"),
    (CLASS, "C.low", "C.low = 2", "`C.low`"),
    (CLASS + "class D(C): pass\nd = D()", "d.get()", "C.low = 2", "`C.low`"),
    (CLASS + "c = C()", "c.get()", "c.low = 2", "`c`"),
    (CLASS + "c = C()", "c.get()", "C.get = lambda self: 2", "`C.get`"),
    ("class C:\n    __slots__ = 'a'\nc = C(); c.a = 1", "c.a", "c.a = 2", "`c.a`"),
    (
        "class C:\n    @property\n    def a(self):\n        return A\nc = C(); A = 1",
        "c.a",
        "A = 2",
        "`A`",
    ),
    (
        "class C:\n    def __init__(self):\n        self.set(1)\n"
        "    def set(self, a):\n        self.a = a\nc = C()",
        "c.a + C().a",
        "c.set(2)",
        "`c.a`",
    ),
    ("c = types.SimpleNamespace(a=1)", "c.a", "c.a = 2", "`c.a`"),
    ("c = argparse.Namespace(a=1)", "c.a", "c.a = 2", "`c.a`"),
    ("class E(enum.Enum):\n    A = 1", "E.A.value", "class E(enum.Enum):\n    A = 2", "`E.A`"),
    ("P = {'a': {'b': 1}}", "P['a']['b']", "P['a']['b'] = 2", "`P['a']['b']`"),
    ("P = {}", "P.get('a', 1)", "P['a'] = 2", "`P`"),
    ("P = dict.fromkeys(range(99), 0)", "sum(P.values())", "P[70] = 1", "`P`"),
    ("P = collections.defaultdict(lambda: 1)", "P['a']", "P['a'] = 2", "`P`"),
    ("L = [1, 'a', [2]]", "L[2][0]", "L[2][0] = 3", "`L`"),
    ("R = [{'a': i} for i in range(50)]", "R[9]['a']", "R[40]['a'] = 0", "`R`"),
    ("R = [{'a': i} for i in range(50)]", "R[9].get('b', 0)", "R[40]['b'] = 0", "`R`"),
    (RECORD + "R = [T(i) for i in range(50)]", "R[9].a", "R[40].a = 0", "`R`"),
    (
        "T = collections.namedtuple('T', 'a b')\nR = [T(i, 'b') for i in range(50)]",
        "R[9].a",
        "R[40] = T(40, 'c')",
        "`R`",
    ),
    ("S = {'a', 'b'}", "len(S)", "S.add('c')", "`S`"),
    ("X = np.zeros((300, 300))", "X[150, 7]", "X[150, 7] = 1", "`X`"),
    ("N = 2**60", "N % 2", "N += 1", "`N`"),
    ("N = [2**60]", "N[0] % 2", "N[0] += 1", "`N`"),
    ("T = pd.DataFrame({'a': [1, 2]})", "T.a.sum()", "T.loc[1, 'a'] = 3", "`T['a']`"),
    ("T = pd.Series([1, 2], ['a', 'b'])", "T.loc['a']", "T.index = ['b', 'a']", "`T.index`"),
    ("def f(a=1):\n    return a", "f()", "def f(a=2):\n    return a", "`a` in `f`"),
    ("def f(*, a=[1]):\n    return a[0]", "f()", "f.__kwdefaults__['a'][0] = 2", "`a` in `f`"),
    ("make = lambda a: lambda: a\nf, g = make(1), make(2)", "g()", "g = make(3)", "`a` in `g`"),
    ("make = lambda a: lambda: a\nF = [make(1), make(2)]", "F[0]()", "F.reverse()", "`F`"),
    ("f = functools.partial(max, 1)", "f(0)", "f = functools.partial(max, 2)", "in `f`"),
    ("A = 1\n@functools.cache\ndef f():\n    return A", "f()", "A = 2; f.cache_clear()", "`A`"),
    ("A = 1\nf = np.vectorize(lambda v: v + A)", "f(0)", "A = 2", "`A`"),
    (
        "A = 1\nf = functools.singledispatch(lambda v: 0)\nf.register(int, lambda v: A)",
        "f(0)",
        "A = 2",
        "`A`",
    ),
    (
        "A = 1\nclass C:\n    f = functools.singledispatchmethod(lambda self, v: A)",
        "C().f(0)",
        "A = 2",
        "`A`",
    ),
    (
        "group = lambda b: pd.DataFrame({'a': [1], 'b': [b]}).groupby('a')\nG = group(1)",
        "G.b.sum()[1]",
        "G = group(2)",
        "`G.",
    ),
    ("f = math.sin", "f(1)", "f = math.cos", "`f`"),
    ("D = lm.Normal(0, 1)", "D.log_prob(0)", "D = lm.Normal(0, 2)", "`D`"),
    ("D = stats.norm(0, 1)", "D.mean()", "D = stats.norm(1, 1)", "`D.args`"),
    (
        "f = interpolate.CubicSpline([0, 1], [0, 1])",
        "f(1)",
        "f = interpolate.CubicSpline([0, 1], [0, 2])",
        "`f.",
    ),
    ("M = sparse.csr_array(np.eye(2))", "M.sum()", "M[0, 0] = 2", "`M.data`"),
    (
        "P = {'a': 1, 'calls': 0}\ndef f():\n    P['calls'] += 1\n    return P['a']",
        "f()",
        "P['a'] = 2",
        "`P['a']`",
    ),
    (
        "class C:\n    a = 1\n    n = 0\n    def __call__(self):\n        self.n += 1\n"
        "        return self.a\nc = C(); c.a = 1",
        "c()",
        "c.a = 2",
        "`c.a`",
    ),
    (
        "L = [1]\ndef f(v):\n    v = list(v)\n    v[0] += 1\n    return v[0]",
        "f(L)",
        "L[0] = 2",
        "`L`",
    ),
]


@pytest.mark.parametrize("before, read, change, name", CHANGES, ids=[x[2] for x in CHANGES])
def test_a_change_is_refused_by_name(before, read, change, name, tmp_path):
    book = Notebook(before, MODEL.format(read))
    model, settings = book.module.model, QUICK | {"checkpoint": tmp_path / "checkpoint", "seed": 1}
    post = lm.infer(model, 1.0, **settings)
    shift = eval(read, vars(book.module))
    book.run(change)
    post.save(tmp_path / "saved later")
    for call in (
        lambda: post.extend(5),
        lambda: lm.load(tmp_path / "saved later", model, 1.0),
        lambda: lm.infer(model, 1.0, **settings),
    ):
        with pytest.raises(lm.ModelError, match=re.escape(name)):
            call()
    try:
        assert post.best["f"]() == pytest.approx(post.best["x"] + shift)
    except lm.ModelError as error:
        assert name in str(error)


def helper(*lines):
    return "def f(x=0):\n" + "".join(f"    {line}\n" for line in (*lines, "return 0"))


HARMLESS = [  # definitions, which `f(x)` uses, and what happens after the run
    ("n = 0\n" + helper("global n", "n += 1"), "n = 0"),
    ("import settings\n" + helper("settings.calls += 1"), ""),
    ("N = [0]\n" + helper("N[0] += 1"), ""),
    ("N = np.zeros(1)\n" + helper("N[0] += 1"), ""),
    ("N = collections.Counter()\n" + helper("N['calls'] += 1"), ""),
    ("class C:\n    n = 0\n" + helper("C.n += 1"), ""),
    (helper("f.n += 1") + "f.n = 0", ""),
    ("LOG = []\n" + helper("LOG.append(x)"), "LOG.clear()"),
    ("LOG = []\n" + helper("heapq.heappush(LOG, x)"), ""),
    ("B = np.zeros(2)\n" + helper("np.add(x, [1, 2], out=B)"), ""),
    ("K = {}\n" + helper("if x not in K: K[x] = math.exp(x)"), ""),
    ("K = {}\n" + helper("k = K", "k.setdefault(round(x), 1)"), "f(77)"),
    ("K = {}\ndef put(k, x):\n    k[round(x)] = 1\n" + helper("put(K, x)"), "f(77)"),
    ("K = collections.defaultdict(int)\n" + helper("K[round(x)]"), "f(77)"),
    (
        "class K(dict):\n    def __missing__(self, x):\n        self[x] = 1\n        return 1\n"
        "k = K()\n" + helper("k[round(x)]"),
        "f(77)",
    ),
    ("R = [{} for i in range(200)]\n" + helper("for row in R: row['last'] = x"), "f(77)"),
    (RECORD + "R = [T(i) for i in range(200)]\n" + helper("for row in R: row.b = row.a + x"), ""),
    ("class C:\n    a = 1\n    def get(self):\n        return C.a\n" + helper("C().get()"), ""),
    (
        "class C:\n    def g(self):\n        return c.a\nc = C(); c.a = 1\n" + helper("c.g()"),
        "",
    ),
    ("K = None\n" + helper("global K", "if K is None: K = np.ones(3)"), "K = None"),
    ("@functools.lru_cache\n" + helper(), "f.cache_clear()"),
    (
        "def memo(g):\n    seen = {}\n    def h(*a):\n        if a not in seen:\n"
        "            seen[a] = g(*a)\n        return seen[a]\n    return h\n@memo\n" + helper(),
        "f(77)",
    ),
    (
        "def make():\n    n = 0\n    def f(x):\n        nonlocal n\n        n += 1\n"
        "        return 0\n    return f\nf = make()",
        "",
    ),
    (
        "class C:\n    def __init__(self):\n        self.seen, self.post = {}, None\n"
        "    @functools.cached_property\n    def zero(self):\n        return 0\n"
        "    def f(self, x):\n        self.seen[round(x)] = 1\n        return self.zero\n"
        "c = C(); f = c.f",
        "f(77); c.post = 'done'; C.plot = lambda self: 1",
    ),
    (
        "log = logging.getLogger('study')\n" + helper("log.debug('%s', x)"),
        "log.setLevel(50); log.addHandler(logging.NullHandler())",
    ),
    ("P = {'a': 1}\n" + helper("x * P['a']"), "P['colour'] = 'red'"),
    ("T = pd.DataFrame({'a': [1]})\n" + helper("T['a'].sum()"), "T['fitted'] = 2"),
    ("import settings\n" + helper("x * settings.SD"), "settings.other = 2"),
    ("D = stats.norm(0, 1)\n" + helper("D.cdf(x)"), "D.rvs(); D.entropy()"),
    ("A = [1, 2]\n" + helper("A[0]"), "A = np.array([1.0, 2.0])"),
    (helper("y: int = 1"), helper('"""Words."""', "y: float = (1)  # more words")),
    (
        "@dataclasses.dataclass\nclass C:\n    a: list = dataclasses.field(default_factory=list)\n"
        "class N(typing.NamedTuple):\n    b: int = 1\nclass E(enum.Enum):\n    A = 1\n"
        "class S:\n    def __getattr__(self, name):\n        raise RuntimeError\n"
        "ALL = [C(), N(), E.A, S()]; ALL.append(ALL)\n" + helper("len(ALL), C().a"),
        "",
    ),
]


@pytest.mark.parametrize("before, after", HARMLESS)
def test_what_is_no_change_is_not_refused(before, after, tmp_path):
    texts = before, MODEL.format("f(x)")
    book, settings = Notebook(*texts), QUICK | {"checkpoint": tmp_path / "checkpoint", "seed": 1}
    post = lm.infer(book.module.model, 1.0, **settings)
    post.save(tmp_path / "run")
    lm.infer(book.module.model, 2.0, seed=2, **QUICK)
    book.run(after)
    longer = post.extend(5)["x"]
    assert post.best["f"]() == post.best["x"]
    for text in texts:  # the same cells, run again
        book.run(text)
    assert np.array_equal(post.extend(5)["x"], longer)
    for model in (book.module.model, Notebook(*texts).module.model):
        assert np.array_equal(lm.load(tmp_path / "run", model, 1.0).extend(5)["x"], longer)
        assert np.array_equal(lm.infer(model, 1.0, **settings)["x"], post["x"])


def test_data_that_are_changed_in_place_are_refused_but_replays_keep_their_own():
    model, ys = Notebook(MODEL.format("0")).module.model, np.array([1.0, 2.0])
    post = lm.infer(model, ys, seed=1, **QUICK)
    ys[1] = 3.0
    with pytest.raises(lm.ModelError, match=r"argument 1 \(`y`\)"):
        post.extend(5)
    assert post.best["f"]() == post.best["x"]


@pytest.mark.parametrize("run", [lambda *x: lm.infer(*x, **QUICK), lm.importance])
def test_later_replays_are_refused_until_the_change_is_undone(run):
    book = Notebook("class P:\n    a = 1", MODEL.format("P.a"))
    post = run(book.module.model, 1.0)
    assert post.best["f"]() == post.best["x"] + 1
    book.run("P.a = 2")
    for call in (lambda: post.values, lambda: post.to_arviz(True), lambda: post.map(len)):
        with pytest.raises(lm.ModelError, match=r"`P\.a`"):
            call()
    assert pickle.loads(pickle.dumps(post)).mean("x") == post.mean("x")
    book.run("P.a = 1")
    assert [value["f"]() for value in post.values[0]] == (post["x"][0] + 1).tolist()


def test_a_changed_prior_in_what_the_model_writes_to_is_found_by_replaying(tmp_path):
    text = "B = np.ones(2)\ndef model():\n    B[0] = 0\n    return lm.sample(lm.Normal(*B))"
    book = Notebook(text)
    (post := lm.infer(book.module.model, **QUICK)).save(tmp_path / "run")
    book.run("B[1] = 1.01")
    for call in (lambda: post.extend(5), lambda: lm.load(tmp_path / "run", book.module.model)):
        with pytest.raises(lm.ModelError, match="`B`, which the model also writes to"):
            call()


def test_an_object_of_another_version_of_a_library_is_left_to_the_replay(monkeypatch):
    book = Notebook("D = stats.norm(0, 1); A = 1", MODEL.format("D.mean() + A"))
    then = Fingerprints.of(Model(book.module.model, (1.0,)))
    book.run("D.dist.xtol = 0.1; A = 2")
    monkeypatch.setattr("scipy.__version__", "99")
    assert then.differences(Fingerprints.of(Model(book.module.model, (1.0,)))) == ["`A`"]


STUDY = """
import sys
import lazymc as lm
from groups import Study
study = Study({"a", "b", "c", "d"})
if sys.argv[1] == "save":
    lm.infer(study.model, draws=5, native=False).save("run")
else:
    lm.load("run", study.model).extend(5)
"""
GROUPS = """
import functools
import lazymc as lm
class Study:
    def __init__(self, names):
        self.names, self.seen = names, {}
    @functools.cached_property
    def order(self):
        return sorted(self.names)
    def model(self):
        import late
        self.seen[len(self.seen)] = "a" in {"a", "b", "c"}
        return [lm.sample(lm.Normal(0, 1)) + late.SHIFT for name in self.order][0]
"""


def test_another_process_agrees_until_a_module_is_edited(tmp_path):
    def run(verb, shift, hashing):
        (tmp_path / "late.py").write_text(f"SHIFT = {shift}")
        command = [sys.executable, "-B", "-W", "ignore", "study.py", verb]
        env = os.environ | {"PYTHONHASHSEED": hashing}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stderr

    (tmp_path / "study.py").write_text(STUDY)
    (tmp_path / "groups.py").write_text(GROUPS)
    assert run("save", 0, "1") + run("load", 0, "2") == ""
    assert "`late.SHIFT` is not what it was" in run("load", 1, "2")
