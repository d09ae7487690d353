"""Subscripts and broadcasting, on generated shapes and indices, against NumPy."""

import numpy as np
import pytest
from both_speeds import Abandoned, check, natively, same
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lazymc.compiler.primitives import unchecked

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
mostly_valid = st.sampled_from([0, 1, -1, -2, 0, 1, -1, 2, -3, 4])

# The form of a subscript is part of its type, so each is compiled once and tried on many values.
FORMS = {
    "i, j, -1": lambda i, j, s, ks, mask: (i, j, -1),
    "i, j:": lambda i, j, s, ks, mask: (i, slice(j, None)),
    ":i, None, j": lambda i, j, s, ks, mask: (slice(i), None, j),
    "s, ..., s": lambda i, j, s, ks, mask: (s, ..., s),
    "ks": lambda i, j, s, ks, mask: ks,
    "s, ks, i": lambda i, j, s, ks, mask: (s, ks, i),
    "i, s, ks": lambda i, j, s, ks, mask: (i, s, ks),
    ":, column, [i, j]": lambda i, j, s, ks, mask: (slice(None), ks[:, None], [i, j]),
    ":, ks, ..., ks": lambda i, j, s, ks, mask: (slice(None), ks, ..., ks),
    "mask": lambda i, j, s, ks, mask: mask,
    "s, mask[0]": lambda i, j, s, ks, mask: (s, mask[0]),
    "mask[..., 0], None, i": lambda i, j, s, ks, mask: (mask[..., 0], None, i),
}


def numbered(shape):
    return np.arange(float(np.prod(shape))).reshape(shape)


def agrees(function, *args):
    """Compiled code gives NumPy's result, or gives up where NumPy raises."""
    try:
        expected = function(*args)
    except (IndexError, ValueError):
        with pytest.raises(Abandoned):
            natively(function, *args)
        return
    got, called = natively(function, *args)
    assert same(got, expected, rtol=0), f"compiled code gave {got!r}, and NumPy {expected!r}"
    assert not called


def read_and_write(form, a, i, j, ends, ks, mask):
    key = form(i, j, slice(*ends), ks, mask)
    written = a.copy()
    written[key] = -a[key]
    return a[key], written


@pytest.mark.parametrize("form", FORMS)
@seeded
@given(data=st.data())
def test_subscripts(form, data):
    shape = data.draw(st.tuples(*[st.integers(1, 4)] * 3))
    i, j = data.draw(mostly_valid), data.draw(mostly_valid)
    ends = data.draw(st.tuples(st.integers(-5, 5), st.integers(-5, 5), st.integers(-2, 2)))
    ks = data.draw(arrays(np.int64, st.integers(0, 3), elements=mostly_valid))
    mask = data.draw(arrays(bool, shape))
    if len(ks) == 0:  # NumPy does not look at indices that broadcast to nothing
        i = j = 0
    agrees(read_and_write, FORMS[form], numbered(shape), i, j, ends, ks, mask)


def combine(a, b):
    return a - b, np.where(b > 1, a[..., ::-1], b)


def assign(a, b):
    written = a.copy()
    written[...] = b
    return written


@pytest.mark.parametrize("function", [combine, assign])
@pytest.mark.parametrize("ndims", [(1, 1), (3, 2), (1, 2)])
@seeded
@given(data=st.data())
def test_broadcasting(function, ndims, data):
    lengths = st.sampled_from([1, 3, 1, 3, 0, 2])
    agrees(function, *(numbered(data.draw(st.tuples(*[lengths] * ndim))) for ndim in ndims))


def write_through_reshape(a, steps, rows):
    written = a.copy()
    reshaped = written[:: steps[0], :: steps[1], :: steps[2]].reshape(rows, -1)
    reshaped += 0.5
    return reshaped, written


@seeded
@given(
    shape=st.tuples(*[st.sampled_from([1, 2, 4])] * 3),
    steps=st.tuples(*[st.sampled_from([1, 2, -1])] * 3),
    rows=st.sampled_from([1, 2, 4, 8]),
)
def test_reshaping_gives_a_view_just_where_numpy_does(shape, steps, rows):
    agrees(write_through_reshape, numbered(shape), steps, rows)


@unchecked
def by_unchecked_reads(a, rows, items, named):
    total = 0.0
    for i in range(len(items)):
        total += a[2 * i + 1] * items[i] + rows[i][i] + named[i] + a[-1] + a[i:].sum()
    return total


def test_unchecked_reads_give_what_checked_ones_do():
    a = np.arange(12.0)
    check(by_unchecked_reads, a[::-2], a.reshape(3, 4).T, [1.0, 2.0, 3.0], {0: 5, 1: 6, 2: 7})
