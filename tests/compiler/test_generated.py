"""Random programs, run on numbers near the edges: compiled code agrees with CPython or gives up."""

import itertools
import linecache
import math
import os

from both_speeds import Abandoned, natively
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

PROGRAMS = int(os.environ.get("LAZYMC_TEST_PROGRAMS", "30"))
INTS = [0, 1, -1, 2, 3, -7, 10, 2**31, 2**53 + 1, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, -2.5, 3.0, 0.1, 1e-320, 1e16, 1e308, math.inf, -math.inf, math.nan]
ORDINARY = [(3, -2, 0.5, 4.0), (0, 7, -1.5, 0.0), (12, 5, 2.25, -3.0)]

# A template has holes for an int, a float, a condition, a variable of either kind, or a block.
GRAMMAR = {
    "int": (
        ["i", "j", "i", "j", "0", "1", "2", "-3", "len(xs)", "len(d)", "pair[0]"],
        [
            *(f"({{int}} {op} {{int}})" for op in ("+", "-", "*", "&", "|", "^")),
            *(f"({{int}} {op} ({{int}} or 3))" for op in ("//", "%")),
            *("(-{int})", "(~{int})", "abs({int})", "({int} >> 2)", "({int} << 3)", "({int} ** 2)"),
            *("min({int}, {int})", "({int} if {bool} else {int})", "({bool} + {int})"),
            *("round({float})", "math.floor({float})", "steps({int} % 6)"),
            "({int}, {int})[{bool}]",
            "sum(k * {int} for k in range(3) if {bool})",
        ],
    ),
    "float": (
        ["x", "y", "x", "y", "0.5", "-2.0", "pair[1]", "xs[-1]", "add(1.0)"],
        [
            *(f"({{float}} {op} {{float}})" for op in ("+", "-", "*")),
            *(f"({{float}} {op} ({{float}} or 1.5))" for op in ("/", "//", "%")),
            *("({float} * {int})", "({int} / 4)", "(-{float})", "abs({float})", "({float} ** 2)"),
            *("max({float}, {float})", "({float} if {bool} else {float})", "math.tanh({float})"),
            *("math.sqrt(abs({float}))", "xs[{int} % len(xs)]", "d.get({int} % 12, {float})"),
            *("scaled({float})({float})", "scaled(by={float})(y)", "(lambda y: x + y)({float})"),
        ],
    ),
    "bool": (
        ["(i < j)", "(x < y)", "True"],
        [
            *(f"({{{a}}} {op} {{{b}}})" for op in ("<", "==", ">=") for a, b in
              [("int", "int"), ("float", "float"), ("int", "float")]),
            *("(not {float})", "({bool} and {bool})", "({bool} or {bool})", "({int} % 12 in d)"),
            *("({int} < {int} <= {int})", "(({int}, {int}) < ({int}, {int}))"),
        ],
    ),
    "statement": (
        ["i, j = j, i", "x, y = y, x", "xs.reverse()"],
        [
            *("i = {int}", "j += {int}", "x = {float}", "y -= {float}", "pair = ({int}, {float})"),
            *("xs.append({float})", "xs[{int} % len(xs)] = {float}"),
            "xs = [v + {float} for v in xs]",
            *("xs = xs[{int} % 3 :: 2] + [{float}]", "d[{int} % 12] = {float}"),
            *("d.pop({int} % 12, None)", "if {bool}:\n{block}"),
            "if {bool}:\n{block}\nelse:\n{block}",
            "for j in range({int} % 5):\n{block}\n    if {bool}: continue\n{block}",
            "for y in xs[:3]:\n{block}\n    if {bool}: break\nelse:\n{block}",
            "while (fuel := fuel - 1) > 0 and {bool}:\n{block}",
            "if {bool}: return x, i",
        ],
    ),
}  # fmt: skip
FRAME = """
import math

def steps(n):
    return 0 if n == 0 else n + steps(n - 1)

def scaled(by):
    return lambda x: by * x

def program(i, j, x, y):
    xs, pair, fuel, total = [x, 1.0], (j, y), 6, 0.0
    d = {k: k / 2 for k in range(10)}

    def add(amount):
        nonlocal total
        total += amount
        return total

BODY
    return i, j, x, y, xs, d, pair, total
"""
numbers = itertools.count()


def spell(random, kind, depth):
    """Random source text of one kind."""
    if kind == "block":
        lines = [spell(random, "statement", depth) for _ in range(random.randint(1, 2))]
        return "\n".join(f"    {line}" for line in "\n".join(lines).splitlines())

    class Holes(dict):
        def __missing__(self, hole):
            return spell(random, hole, depth - 1)

    leaves, branches = GRAMMAR[kind]
    template = random.choice(branches if depth > 0 and random.random() < 0.85 else leaves)
    return template.format_map(Holes())


def load(text):
    name, scope = f"<generated {next(numbers)}>", {}
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    exec(compile(text, name, "exec"), scope)
    return scope["program"]


def agree(got, expected):
    """Like `same`, except that each number must keep its class too."""
    if isinstance(expected, dict):
        return agree(list(got.items()), list(expected.items()))
    if type(got) is not type(expected):
        return False
    if isinstance(expected, (list, tuple)):
        return len(got) == len(expected) and all(map(agree, got, expected))
    if isinstance(expected, float):
        return math.isclose(got, expected, rel_tol=1e-12) or (got != got and expected != expected)
    return got == expected


def test_random_programs():
    outcomes = []

    @seed(1)
    @settings(
        max_examples=PROGRAMS,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(use_true_random=True))
    def compare(random):
        text = FRAME.replace("BODY", "\n".join(spell(random, "block", 3) for _ in range(3)))
        program = load(text)
        edges = [(*random.choices(INTS, k=2), *random.choices(FLOATS, k=2)) for _ in range(15)]
        for args in ORDINARY + edges:
            try:
                got, _ = natively(program, *args)
            except Abandoned:
                outcomes.append((args in ORDINARY, False))
                continue
            assert agree(got, program(*args)), f"on {args}, {got} from:\n{text}"
            outcomes.append((args in ORDINARY, True))

    compare()
    for ordinary, least in ((True, 0.95), (False, 0.25)):  # giving up is right, but only if rare
        finished = [done for kind, done in outcomes if kind == ordinary]
        assert sum(finished) >= least * len(finished)
