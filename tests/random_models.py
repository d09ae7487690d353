"""A seeded generator of small models that mix the things which an analysis might get wrong.

Every variable is set at the top, so that any statement may follow any other.
"""

import linecache
import math
import random
import re

import numpy as np

import lazymc as lm

HELPERS = """
class Cell:
    def __init__(self, x):
        self.x = x

    def add(self, x):
        self.x = self.x + x

def put(vector, index, x):
    vector[index] = x

def same(x):
    return x

def apply(function, x):
    return function(x)

def weigh(mean, y):
    observe(Normal(mean, 1.5), y)

def noisy(mean):
    return sample(Normal(mean, 0.7))

def running(vector):
    total = 0.0
    for x in vector:
        total = total + x
        yield total

def chain(ys, shift):
    state = 0
    for y in ys:
        state = sample(Categorical(ROWS[state]))
        observe(Normal(state + shift, 1), y)
    return state

def depth(n):
    return 0.0 if n == 0 else sample(Normal(0, 0.5)) + depth(n - 1)
"""
# A variable is set only in the models that mention it.
STARTS = {
    **{"a": "sample(Normal(0, 1))", "b": "0.5", "c": "sample(Normal(1, 2))", "j": "0", "k": "1"},
    **{"rate": "sample(Gamma(2, rate=1))", "p": "sample(Beta(2, 3))", "y": "0.25", "t": "0"},
    **{"u": "np.zeros(3)", "v": "np.ones(3)", "w": "sample(Normal(0, 1), size=3)"},
    **{"A": "np.eye(3)", "B": "np.zeros((3, 3))", "xs": "[0.5]", "zs": "[0.0, 1.0]"},
    **{"table": "{0: 0.5}", "cell": "Cell(0.0)", "shelf": "[np.zeros(3), np.ones(3)]"},
    **{"f": "lambda x: x + b", "g": "lambda x: u[1] - x", "later": "lm.lazy(lambda: noisy(b))"},
    "level": "lm.mem(lambda n: sample(Normal(b, 1)))",
    "tag": "lm.mem(lambda n: sample(Categorical([1, 2, 1])))",
    "shares": "sample(Dirichlet([2.0, 1.0, 3.0]))",
    "seat": "lm.crp(1.0)",
}
BUMP = ["def bump(x):", "    nonlocal b", "    b = b + x"]

# A capital word in angle brackets stands for one of its rules. Those marked `~` are not affine in
# a normal choice, and those marked `!` have no gradient.
RULES = {
    "X": "a; b; c",
    "I": "j; k; 0; 1; 2; t % 3",
    "U": "u; v; w",
    "M": "A; B",
    "L": "xs; zs",
    "REAL": """<X>; <X>; <X>; y; 0.3; <X> + <REAL>; <X> - 0.5 * <X>; <U>[<I>]; <M>[<I>, <I>];
        <L>[-1]; <L>[0]; sum(<L>) / len(<L>); cell.x; table.get(<I>, 0.0); f(<X>); g(<X>);
        apply(f, <X>); level(<I>); later(); <VECTOR>.sum(); X[0] @ <VECTOR>; <I>; noisy(<X>);
        shelf[<I> % 2][<I>]; depth(<I>); sum(running(<U>)) / 3; (<X> if <I> else <X>);
        ~math.tanh(<X> * <X>); ~math.sin(<REAL>); ~np.tanh(<U> @ <U>); ~!max(<X>, <X>);
        ~np.tanh(np.linalg.det(<MATRIX>)); ~np.log1p(np.sum(<U> ** 2)); ~rate; ~p; ~shares[<I>]""",
    "VECTOR": """<U>; <U>; <U>; (X @ <U>); (<MATRIX> @ <U>); (<U> @ <M>); <M>[<I>]; <M>[:, <I>];
        <U>[::-1]; <U>.copy(); same(<U>); (<U> + <X>); shelf[<I> % 2]; np.dot(<M>, <U>);
        np.cumsum(<U>); ~np.tanh(<U>); ~np.linalg.solve(<SQUARE>, <U>); ~!np.sort(<U>);
        np.array([<X>, <X>, 1.0]); ~(<U> * np.cos(<U>)); <M>.sum(axis=0)""",
    "MATRIX": """<M>; <M>; <M>.T; (X @ <M>); same(<M>); <M>[::-1]; ~np.tanh(<M> @ <M>);
        ~np.outer(np.tanh(<U>), <U>); ~np.linalg.inv(<SQUARE>); ~np.linalg.cholesky(<SQUARE>)""",
    "SQUARE": "(np.eye(3) + np.tanh(A).T @ np.tanh(A)); (np.eye(3) + np.cos(B) @ np.cos(B).T)",
    "LABEL": """sample(Categorical(ROWS[<I>])); sample(Categorical([1, 1, 2])); tag(<I>);
        int(sample(Bernoulli(0.4))); int(sample(Bernoulli(p))); sample(Categorical(shares));
        sample(Binomial(2, 0.3)); sample(DiscreteUniform(0, 2)); min(sample(Poisson(0.7)), 2)""",
    "SD": "1; 2.5; 0.8; 1 + <I>; ~0.5 + rate; ~1 + math.cos(<X>) ** 2",
    "TEST": "<I> == 1; <I> > 0; y > 0; !sample(Bernoulli(0.5)); ~!<X> > 0.2",
    "CHANGE": """<X> = <REAL>; <X> = sample(Normal(<REAL>, <SD>)); <X> = sample(Normal(<X>, 1));
        <X> += <REAL>; <U> = <VECTOR>; <U> = <VECTOR>; <M> = <MATRIX>; <U>[<I>] = <REAL>;
        <U>[<I>] = sample(Normal(0, 1)); <M>[<I>, <I>] = sample(Normal(0, 1)); <U> += <VECTOR>;
        <M>[<I>, <I>] += <REAL>; <M>[<I>] = <VECTOR>; <U>[:] = <VECTOR>; <M> *= 0.5; bump(<REAL>);
        put(<VECTOR>, <I>, <REAL>); <L>.append(<REAL>); <L> = <L>; <L>[0] = <REAL>;
        <L>.extend([<X>, <X>]); <L>.reverse(); table[<I>] = <REAL>; cell.add(<REAL>);
        shelf[<I> % 2] = <VECTOR>; <U> = sample(Normal(<VECTOR>, 1)); <U>.fill(<X>);
        f = lambda x: x - <X>; g = lambda x, held=<U>: held[0] + x; <X>, <X> = <X>, <REAL>;
        !j = <LABEL>; !k = <LABEL>; ~!<U>.sort(); !j = chain(ys, <X>)""",
    "WEIGHT": """observe(Normal(<REAL>, <SD>), y); observe(Normal(<REAL>, <SD>), y);
        observe(Normal(<VECTOR>, <SD>), ys[:3]); weigh(<REAL>, y); observe(Bernoulli(p), y > 0);
        observe(Poisson(rate * (1 + <I>)), 2); observe(Binomial(4, p), 1 + <I>);
        observe(Normal(<MATRIX>, 2), X); ~factor(-math.cos(<REAL>)); ~!condition(<REAL> > -2);
        ~observe(StudentT(4, <REAL>, 1), y); ~observe(Normal(<U>, <SD>), X[1]);
        ~observe(MultivariateNormal(<U>, <SQUARE>), ys[:3])""",
    "LOOP": "for y in ys:; for t, y in enumerate(ys):; for t in range(3):; for t in range(j + 1):",
}
# Loops of the forms that can be swept or summed, unless a statement that is put in one prevents it.
FORMS = [
    ["<LOOP>", " j = <LABEL>", " observe(Normal(j + <REAL>, <SD>), y)"],
    ["<LOOP>", " n = <LABEL>", " observe(Normal(w[n], <SD>), y)"],
    ["<LOOP>", " n = <LABEL>", " m = <LABEL> if n else 0", " observe(Poisson(rate * (1 + m)), n)"],
    ["s = <LABEL>", "<LOOP>", " s = sample(Categorical(ROWS[s]))", " weigh(s + <REAL>, y)"],
    ["x = 0.0", "<LOOP>", " x = sample(Normal(0.5 * x, <SD>))", " factor(-abs(x - <REAL>))"],
    ["<LOOP>", " n = seat()", " observe(Normal(level(n), 1), y)"],
    ["path = [0]", "<LOOP>", " path.append(sample(Categorical(ROWS[path[-1]])))",
     " weigh(path[-1], y)"],
    ["ns = sample(Categorical(shares), size=4)", "for n, y in zip(ns, ys):", " weigh(<U>[n], y)"],
    ["ns = [<LABEL> for _ in ys]", "for t in range(4):", " weigh(ns[t] + <X>, ys[t])"],
    ["ns = sample(Categorical([1, 2, 1]), size=4)", "observe(Normal(<U>[ns] + <X>, <SD>), ys)"],
    ["for _ in range(2):", " <LOOP>", "  n = <LABEL>", "  weigh(n + <REAL>, y)"],
]  # fmt: skip
STYLES = {"any": "", "affine": "~", "smooth": "!", "loops": ""}  # with the marks that they lack
ROWS = [[0.7, 0.295, 0.005], [0.2, 0.5, 0.3], [0.5, 0.0, 0.5]]
DATA = (np.array([0.6, -0.4, 1.7, 0.2]), np.array([[1, 0.5, 0], [-0.3, 0.2, 0.8], [0.4, -1, 0.1]]))


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.style = self.rng.choice(list(STYLES))
        self.rules = {}
        for name, text in RULES.items():
            options = [x.strip() for x in text.split(";")]
            allowed = [x for x in options if not set(x[:2]) & set(STYLES[self.style])]
            if self.style == "affine":  # few arrays of unknowns are within its reach
                allowed = [x for x in allowed if "[<I>] =" not in x and "<M>" not in x] or allowed
            # Each model has only some of the rules, so that those which it has meet each other.
            some = self.rng.sample(allowed, min(len(allowed), self.rng.randint(3, 8)))
            self.rules[name] = [x.lstrip("~!") for x in some]

    def expanded(self, text, depth=0):
        def one(match):
            if depth > 3 and match[1] in ("REAL", "VECTOR", "MATRIX"):
                return self.expanded({"REAL": "<X>", "VECTOR": "<U>", "MATRIX": "<M>"}[match[1]])
            return self.expanded(self.rng.choice(self.rules[match[1]]), depth + 1)

        return re.sub(r"<([A-Z]+)>", one, text)

    def block(self, count, depth):
        """Lines, indented by one space for each level."""
        lines = []
        for _ in range(count):
            kinds = ["change", "weight", "if", "for", "while", "jump"]
            kind = self.rng.choices(kinds, [6, 2, *[0.8 * (depth < 2)] * 2, 0.1, 0.1])[0]
            if kind in ("change", "weight"):
                lines.append(f"<{kind.upper()}>")
            elif kind == "if":
                lines += ["if <TEST>:", *self.inner(depth), "else:", *self.inner(depth)]
            elif kind == "for":
                lines += ["<LOOP>", *self.inner(depth)]
            elif kind == "while":
                lines += ["count = 0", "while count < 2:", " count += 1", " <CHANGE>"]
            else:
                jump = self.rng.choice(["break", "continue"])
                lines += ["<LOOP>", " <CHANGE>", " if <TEST>:", f"  {jump}", " <WEIGHT>"]
        return lines

    def inner(self, depth):
        return [f" {line}" for line in self.block(self.rng.randint(1, 2), depth + 1)]

    def body(self):
        if self.style != "loops":
            return [*self.block(self.rng.randint(3, 7), 0), "<WEIGHT>", *self.block(1, 0)]
        lines = self.rng.choice(FORMS)[:]
        for _ in range(self.rng.randint(0, 2)):
            place = self.rng.randrange(len(lines))
            indent = re.match(" *", lines[place])[0]
            lines.insert(place, indent + self.rng.choice(["<CHANGE>", "<CHANGE>", "<WEIGHT>"]))
        before, after = (self.block(self.rng.randint(0, most), 1) for most in (2, 1))
        return [*before, *lines, *after]

    def text(self):
        lines = [self.expanded(line) for line in [*self.body(), "return <REAL>, <VECTOR>"]]
        lines = (BUMP if any("bump" in line for line in lines) else []) + lines
        for name, value in reversed(STARTS.items()):
            if any(re.search(rf"\b{name}\b", line) for line in lines):
                lines.insert(0, f"{name} = {value}")
        indented = (re.sub("^ *(?=\\S)", lambda x: "    " * (1 + len(x[0])), x) for x in lines)
        return "def model(ys, X):\n" + "".join(f"{line}\n" for line in indented)


def random_model(seed):
    """A model of `DATA`, and its text."""
    text = Writer(seed).text()
    return model_from(text, f"<random model {seed}>"), text


def model_from(text, name):
    scope = {"__name__": __name__, "lm": lm, "np": np, "math": math, "ROWS": ROWS}
    scope |= {x: getattr(lm, x) for x in lm.__all__}
    whole = f"{text}\n{HELPERS}"
    linecache.cache[name] = (len(whole), None, whole.splitlines(True), name)
    exec(compile(whole, name, "exec"), scope)
    return scope["model"]
