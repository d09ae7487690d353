"""Each function here is compiled, and must give CPython's result.

CPython itself is asked only about ties in rounding, strings and the order of sets.
"""

import math

import pytest
from both_speeds import check

from lazymc import Normal

CASES = []
TABLE = {"a": [1.0, 2.0], "b": [3.0]}
SCALE = 2.5


def case(*args):
    def register(function):
        CASES.append(pytest.param(function, args, id=function.__name__))
        return function

    return register


@case(-7, 2, -7.5, math.inf)
def arithmetic(i, j, x, far):
    whole = (i // j, i % j, i**j, j**i, i / j, -i, ~i, i << j, i >> j, i & 5, i | j, i ^ j, abs(i))
    real = (x // j, x % j, x // far, x % far, divmod(x, 2), x**j, round(x), round(x / 7, 2), int(x))
    return whole, real, 0 < j <= 2 < far, (i > 0) + (j > 0), min(i, x), max(i, j, 1)


@case(2**53 + 1)
def large_integers_compare_exactly(n):
    return n > 1e15, n == n - 1, (n * 12345678901234567 + 1) & 0xFFFF


@case([], (), "")
def truth(empty, nothing, text):
    def named(**kwargs):
        return bool(kwargs)

    return bool(empty), bool(nothing), not text, named(), named(a=1), empty or 3, text and 1


@case(10)
def loops(n):
    found = []
    for i in range(n):
        if i % 3 == 0:
            continue
        j = 0
        while j < i:
            j += 2
            if j == 6:
                break
        else:
            found.append((i, j))
    return found, list(range(n, 0, -3)), range(n)[2:][-1]


@case([3.0, 1.0, 2.0, 5.0])
def lists(xs):
    ys = xs[::-1] + [0.5] * 2
    ys.insert(1, 9.0)
    ys[2:4] = [7.0]
    ys.remove(0.5)
    del ys[0]
    alias = ys
    alias *= 2
    first, *middle, last = ys
    grid = [[0] * 2 for _ in range(2)]
    grid[0][1] += 1
    return ys.pop(), ys.index(3.0), ys.count(7.0), first, middle, last, grid, xs < ys, [*xs, *ys]


@case([(i * 7919) % 31 for i in range(60)])
def sorting(xs):
    by_parity = sorted(xs, key=lambda x: x % 2, reverse=True)
    return sorted(xs), by_parity, max(xs, key=lambda x: x % 5), min([], default=-1), max(*xs)


@case(40)
def dicts(n):
    squares = {i: i * i for i in range(n)}
    for i in range(0, n, 3):
        del squares[i]
    squares[0] = squares.pop(1) + squares.get(3, 5) + squares.setdefault(99, 2)
    last = squares.popitem()
    flags = dict.fromkeys("ab", False) | {"c": True}
    return last, len(squares), list(squares.items()), list(reversed(squares)), squares, flags


@case(300)
def a_dict_as_a_queue(n):
    window = {}
    for i in range(n):
        window[i] = float(i)
        if i >= 20:
            del window[i - 20]
    return window, n - 21 in window, n - 20 in window


@case(1.5)
def dicts_with_known_keys(x):
    fixed = {"a": x, "b": "text", "c": [x]}
    changed = {"p": 1, "q": 2}
    alias = changed
    alias["r"] = fixed["a"]
    return {**fixed, "d": 1}, list(fixed), fixed.get("z"), changed, dict(k=x)  # noqa: C408


@case("b")
def globals_as_data(key):
    return sum(TABLE[key]) * SCALE, [len(row) for row in TABLE.values()]


@case([1, 5, 2, 5, 30, 2])
def sets(xs):
    seen, small = set(xs), {1, 2, 3}
    both = seen & small
    seen.discard(30)
    seen ^= {1, 7}
    return both, sorted(seen | small), seen - small, both <= small, {frozenset(xs): 1}, len(seen)


@case(3)
def closures(n):
    def counter():
        count = 0

        def step(by=1):
            nonlocal count
            count += by
            return count

        return step

    step = counter()
    late = [lambda: i for i in range(n)]  # noqa: B023
    early = [lambda i=i: i for i in range(n)]
    return step(), step(by=n), [f() for f in late], [f() for f in early]


@case(12)
def closures_that_nest_without_limit(n):
    def compose(f, g):
        return lambda x: f(g(x))

    f = abs
    for i in range(n):
        f = compose(f, lambda x, i=i: x + i) if i % 2 else compose(math.sqrt, f)
    return f(2.0)


def described(a, b=2, /, c=3, *rest, d=4, **named):
    return a, b, c, rest, d, named


@case([1, 2, 3, 4, 5])
def arguments(xs):
    def three(a, b, c):
        return a + b * c

    options = {"d": 0, "e": 1}
    return described(1), described(1, c=5, **options), described(*xs), three(0, *xs[:2])


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


def pairs(n):
    return None if n == 0 else (n, pairs(n - 1))


def nested(n):
    return n if n < 2 else [nested(n - 1), nested(n - 2)]


def depth(tree):
    return 1 + max(depth(part) for part in tree) if isinstance(tree, list) else 0


@case(9)
def recursion(n):
    total, rest = 0, pairs(n)
    while rest is not None:
        head, rest = rest
        total += head
    return is_even(n), total, pairs(n), nested(5), depth(nested(n))


@case(("+", 1, ("*", "x", ("+", 2.5, "x"))))
def recursive_data(tree):
    def value(node):
        match node:
            case ("+", left, right):
                return value(left) + value(right)
            case ("*", left, right):
                return value(left) * value(right)
            case "x":
                return 3.0
            case _:
                return node

    return value(tree)


@case(20, [("a",), ("b", "c")])
def tuples_of_several_lengths(n, rules):
    path = ()
    for i in range(n):
        path += (i,)
    return path, [list(enumerate(rule)) + list(zip(rule, path)) for rule in rules]


@case([0, 7, "a", None, [1, 2, 3], (4, 5), {"k": 2.5}])
def patterns(subjects):
    def kind(subject):
        match subject:
            case 0 | None:
                return -1
            case int(n) if n > 5:
                return n
            case [_, second]:
                return second
            case [_, *rest]:
                return len(rest)
            case {"k": value}:
                return value
        return 99

    return [kind(subject) for subject in subjects]


def leaves(tree):
    if isinstance(tree, list):
        for part in tree:
            yield from leaves(part)
    else:
        yield tree


@case(7)
def generators(n):
    evens = (i for i in range(n) if i % 2 == 0)
    return next(evens), list(evens), next(evens, None), list(leaves(nested(n)))


@case([1, 2, 3, 4, 5], [0.5, 1.5])
def iterators(xs, ys):
    items = iter(xs)
    once = zip(xs, ys)
    first = next(once)
    mapped = list(map(pow, xs, ys)), list(filter(None, xs)), list(enumerate(reversed(xs), 1))
    return list(zip(items, items)), first, list(once), list(once), mapped


@case([(1, "a", 0.5), (2, "b", 1.5)], [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
def transposing(rows, matrix):
    numbers, names, weights = zip(*rows)
    return numbers, names, weights, [sum(column) for column in zip(*matrix)]


@case([{"x": 1, "group": "a"}, {"x": 2.5, "group": "b"}, {"x": 4, "group": "a", "more": None}])
def data_as_dicts(rows):
    return sum(row["x"] for row in rows if row["group"] == "a"), ["more" in row for row in rows]


@case(4)
def cleaning_up(n):
    log = []

    def work(i):
        try:
            if i % 2:
                return i
            log.append(-i)
        except ValueError:
            log.append(100)
        finally:
            log.append(i)

    assert n > 0, f"{n} is not positive"
    return [work(i) for i in range(n)], log


@case([1.0, 4.0, 9.0])
def odds_and_ends(xs):
    from math import sqrt

    roots: list[float] = [root for x in xs if (root := sqrt(x)) > 1]
    a = b = len(roots)
    a, b = b + 1, a
    return roots, a, b, tuple(xs) + (1.0,), (1, 2) < (1, 3), 4.0 in xs  # noqa: RUF005


@pytest.mark.parametrize(("function", "args"), CASES)
def test_compiles(function, args):
    check(function, *args, calls=["round", "len", "getitem", "add", "mul", "list"])


def test_strings():
    def spell(word, n):
        counts = {letter: word.count(letter) for letter in word}
        tidy = (word.upper().strip(), word[1:], word[::-1], "ll" in word, word < "z", ord(word[0]))
        texts = f"{word!r:>9}{n:03d}", "-".join(word.split("l")), str(n) * 2, "%d" % n  # noqa: UP031
        return counts, tidy, texts, int("12") + float("0.5")

    check(spell, "hello", 7, calls=None)


def test_data_that_mix_ints_and_floats_reach_distributions():
    check(lambda ys: [Normal(y, 2).log_likelihood(y) for y in ys], [1, 2, 3.0, 0.5])


def test_a_list_can_be_spread_before_other_arguments():
    def line(a, b, x, count=1):
        return [a * x + b for _ in range(count)]

    check(lambda ab, x: (line(*ab, x), line(*ab, x, 2), line(*ab[:1], *ab)), [2.0, 3.0], 0.5)


def test_dividing_floats_by_one():
    check(lambda xs: [(x // 1, x % 1, divmod(x, 1.0)) for x in xs], [0.5, -2.25, 3.0])
