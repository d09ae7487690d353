"""Remembered results of dear functions are the ones that working them out again would give."""

import numpy as np
import pytest
from both_speeds import check, natively
from scipy import stats
from scipy.special import erf, voigt_profile

from lazymc.compiler.library.arrays.remembering import MOST_MISSES, PAUSE, SLOTS
from lazymc.compiler.primitives import remembered

T = np.linspace(0.1, 3, 70)


def waves(t, frequencies):
    signals, own = [], t.copy()
    for i, f in enumerate(frequencies):
        own[5] = i % 2  # which no hash looks at
        signal = np.zeros(len(t))
        signal += 2 * np.sin(f * t + 1)
        signal -= np.sin(f * t - 1) + np.cos(f * t + 1) * erf(f * own)
        kept = np.exp(-own * f)
        kept *= signal
        signals.append((kept, np.exp(-own[: 40 + i % 3] * f)))
    return signals, np.tanh(np.array(frequencies)[:, None] * t).sum(axis=0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("distinct", [3, 100])
def test_results_agree_with_numpy(distinct):
    rng = np.random.default_rng(distinct)
    frequencies = rng.choice(rng.random(distinct), 6 * distinct).tolist()
    check(waves, T, frequencies, rtol=1e-10)


def shapes(t, pairs):
    found = []
    for a, b in pairs:
        found += [voigt_profile(t - a, b, 0.2), voigt_profile(t, b - a + 2, 0.2), (t + a) ** b]
        found += [(t * a) ** -2.5, a ** (t * b), np.power(t, a + b), np.arctan2(a * t, t[::-1] - b)]
        found += [stats.norm.pdf(t, a, b), stats.norm.cdf(t, a, b), stats.cauchy(a, b).pdf(t)]
    return found


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_result_is_found_by_every_argument():
    check(shapes, T, [(a, b) for a in (0.5, 1.5) for b in (0.5, 1.5)] * 2)


def times_worked_out(t, numbers):
    calls = [0]

    def scaled(x):
        def work():
            calls[0] += 1
            return x * t

        return remembered(work, 1, (x, t))

    for x in numbers:
        assert scaled(x)[-1] == x * t[-1]
    return calls[0]


def test_a_move_of_one_part_works_out_that_part_alone():
    parts = [float(i) for i in range(SLOTS // 2)]
    numbers = [x for move in range(200) for x in (*parts, -1.0 - move)]
    assert natively(times_worked_out, T, numbers)[0] == len(parts) + 200


def test_a_function_that_is_never_found_is_paused():
    fresh = [float(i) for i in range(MOST_MISSES + 1)]
    assert natively(times_worked_out, T, fresh + [-1.0] * 2 * PAUSE)[0] == len(fresh) + PAUSE + 1


def test_results_too_long_for_the_table_are_not_kept():
    assert natively(times_worked_out, np.ones(100_000), [1.0, 1.0])[0] == 2
