"""Random models around a loop, some of which only look as if they could be sliced or swept.

Their weights are at most 1, so rejection gives exact draws.
"""

import linecache
import random

import lazymc as lm

HEAD = """
def model(ys):
    p = sample(Categorical([1, 2], [0.3, 0.6]))
    level = lm.mem(lambda k: sample(Bernoulli(0.4)))
    x = z = total = count = 0
    seen, kept, cells = [0], [], [0, 0]
    alias = seen

    def bump():
        nonlocal count
        count += 1

    def score(value):
        factor(-0.4 * abs(value))

    for y in ys:
"""
CHOICES = [
    "x = int(sample(Bernoulli(p if x else 0.5)))",
    "x = sample(Categorical([0.6, 0.396, 0.004]))",
    "x = sample(DiscreteUniform(0, 1 + (x > 0)))",
    "x = 1 + sample(Poisson(0.3)) if sample(Bernoulli(p)) else 0",
]
EXTRAS = [
    *("kept.append(x)", "alias.append(x)", "total += x", "bump()", "cells[x % 2] += 1"),
    *("z = sample(Binomial(2, 0.3))", "z = level(x)", "kept.append(sample(Bernoulli(0.5)))"),
    "if x == 2: continue",
    "if x == 2:\n            break",
    "if x == 2 and y:\n            return {'x': x, 'z': z, 'sum': 0, 'kept': 0, 'p': p}",
]
TERMS = ["x", "x", "x + z", "x + z", "level(x)", "seen[-1]", "total", "count", "cells[0]"]
TAILS = ["pass", "pass", "pass", "score(x - 1)", "score(level(1))", "score(len(kept))"]
RESULT = "{'x': x, 'z': z, 'sum': total + count + sum(seen), 'kept': sum(kept), 'p': p}"


def program(seed):
    """A model of one list, and its text."""
    rng = random.Random(seed)
    body = [*rng.sample(EXTRAS, 3), f"score({rng.choice(TERMS)} - y)"]
    rng.shuffle(body)
    text = HEAD + "".join(f"        {line}\n" for line in [rng.choice(CHOICES), *body])
    text += f"    {rng.choice(TAILS)}\n    return {RESULT}\n"
    name, scope = f"<loop program {seed}>", {"lm": lm, **{x: getattr(lm, x) for x in lm.__all__}}
    linecache.cache[name] = (len(text), None, text.splitlines(True), name)
    exec(compile(text, name, "exec"), scope)
    return scope["model"], text
