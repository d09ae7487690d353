"""The parts of the standard library that compile."""

import bisect
import contextlib
import copy
import functools
import heapq
import itertools as it
import operator
import statistics
import warnings
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
from both_speeds import check

XS = [3, 1, 4, 1, 5, 9, 2, 6]


def test_counters():
    def work(xs, given):
        counts = Counter(xs)
        counts[7] += 2
        counts.update(xs[:2])
        counts.subtract([9])
        missing = counts[100], given["z"], given["a"]
        return counts, counts.most_common(2), counts.total(), list(counts.elements()), missing

    check(work, XS, Counter("banana"))


def test_default_dicts():
    def work(xs):
        groups, totals = defaultdict(list), defaultdict(lambda: defaultdict(float))
        for x in xs:
            groups[x % 3].append(x)
            totals[x % 2][x % 3] += x
        return groups, groups.copy()[7], groups.get(8), dict(totals[1])

    check(work, XS)


def test_ordered_dicts():
    def work(xs):
        recent = OrderedDict()
        for x in xs * 3 + list(range(30)):
            recent[x] = x
            recent.move_to_end(x)
            if len(recent) > 12:
                recent.popitem(last=False)
        return recent

    check(work, XS)


def test_deques():
    def work(xs):
        window, queue = deque(maxlen=3), deque(xs)
        sums = []
        while queue:
            window.append(queue.popleft())
            sums.append(sum(window))
        window.appendleft(0)
        window.rotate(-1)
        return sums, window, window[-1], 0 in window, window.maxlen, len(queue)

    check(work, XS)


def test_endless_iterators():
    def work(n):
        squares = (i * i for i in it.count(1))
        first = list(it.islice(squares, 1, n, 2))
        small = list(it.takewhile(lambda x: x < 100, squares))
        return first, small, list(zip(it.cycle("ab"), it.repeat(0.5, n)))

    check(work, 5, calls=["len", "getitem"])


def test_finite_iterators():
    def work(xs):
        running = list(it.accumulate(xs)), list(it.accumulate(xs, operator.mul, initial=2))
        chained = list(it.chain(xs, (0,))), list(it.chain.from_iterable([xs, xs[:1]]))
        rest = list(it.dropwhile(lambda x: x < 4, xs)), list(it.compress(xs, [1, 0, 1]))
        return running, chained, rest, list(it.starmap(max, it.pairwise(xs)))

    check(work, XS)


def test_combinatorics():
    def work(xs, r):
        products = list(it.product(xs, ["a", "b"])), list(it.product([False, True], repeat=r))
        chosen = list(it.combinations(xs, r)), list(it.combinations_with_replacement(xs, r))
        return products, chosen, list(it.permutations(xs, r)), list(it.product(*[xs] * r))

    for r in range(5):
        check(work, [3, 1, 2], r)


def test_functools_and_operator():
    def work(xs):
        calls = []

        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        @functools.lru_cache(maxsize=2)
        def noted(x):
            calls.append(x)

        for x in xs:
            noted(x)
        ranked = sorted([(x, "a") for x in xs], key=operator.itemgetter(0))
        scaled = functools.partial(operator.mul, 2.0)
        return fibonacci(80), calls, ranked, functools.reduce(operator.add, map(scaled, xs))

    check(work, XS)


def test_ordering():
    def work(xs):
        heap, kept = list(xs), []
        heapq.heapify(heap)
        heapq.heappush(heap, 0)
        for x in xs:
            bisect.insort(kept, x)
        places = bisect.bisect(kept, 1), bisect.bisect_left(kept, 1), bisect.bisect(kept, 4.5, 2)
        return [heapq.heappop(heap) for _ in range(4)], heap, kept, places

    check(work, XS)


def test_statistics():
    def work(xs):
        spreads = statistics.stdev(xs), statistics.pvariance(xs)
        return statistics.mean(xs), statistics.median(xs), statistics.median(xs[1:]), spreads

    check(work, XS)


def test_copies():
    def work(grid):
        shallow, deep = copy.copy(grid), copy.deepcopy(grid)
        shallow.pop()
        deep[0][0] = 9
        return grid, shallow, deep

    check(work, [[1, 2], [3]], calls=["deepcopy"])


def test_context_managers_silence_calls_into_cpython(recwarn):
    def work(x):
        with np.errstate(divide="ignore"), warnings.catch_warnings(), contextlib.suppress(KeyError):
            warnings.simplefilter("ignore")
            warnings.warn("unheard", stacklevel=1)
            return x + 1

    check(work, 1.0, calls=["warn"])
    assert not recwarn.list
