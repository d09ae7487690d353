"""Hashes agree with `==`, and are the same at both speeds."""

import pytest
from both_speeds import check

from lazymc.compiler.hashing import stable_hash

NUMBERS = [0, 1, -1, 2, -2, 0.5, -0.5, 2**53, 2**53 + 1, -(2**53) - 1, 2**62 + 1, 1e300, -1e300]
OTHERS = [None, "", "a", (), (1, 2), (2, 1), (-1, 2), ((1,), 2), frozenset([1, 2])]


def test_different_keys_have_different_hashes():
    keys = [*NUMBERS, *OTHERS, 2**70, 2**70 + 1, 10**400]
    assert len(set(map(stable_hash, keys))) == len(keys)


@pytest.mark.parametrize(("a", "b"), [(0, -0.0), (True, 1.0), (2**60, 2.0**60), ((1,), (1.0,))])
def test_equal_keys_have_equal_hashes(a, b):
    assert stable_hash(a) == stable_hash(b)


def test_both_speeds_agree():
    for key in NUMBERS + OTHERS:
        check(lambda key: stable_hash(key), key)
