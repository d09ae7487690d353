"""Digests of numbers and text. Equal numbers are equal in any container and of any type."""

import hashlib
import itertools
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

EXACT = 2**53
ATOMS = {float, int, bool, str, bytes, type(None)}
NUMBERS = (int, float, np.integer, np.floating, np.bool_)
ROWS = {list, tuple}
VERSIONED = b"~"  # starts a digest that another version of some library may not give


def digest_of(*parts: Any) -> bytes:
    """The digest of some other digests, and of values whose text says all there is to them."""
    versioned = any(type(part) is bytes and part[:1] == VERSIONED for part in parts)
    return (VERSIONED if versioned else b"=") + hashlib.sha256(ascii(parts).encode()).digest()[:16]


ABSENT = digest_of("absent")


def number_digest(number: Any) -> bytes:
    if isinstance(number, (int, np.integer)) and abs(int(number)) > EXACT:
        return digest_of(hex(number))
    return b"#" + struct.pack("<d", number if number == number else np.nan)


def array_digest(array: NDArray[Any]) -> bytes:
    """That of an array of numbers or times."""
    if array.ndim == 0 and array.dtype.kind in "biuf":
        return number_digest(array.item())
    kind = array.dtype.kind
    large = kind in "iu" and array.size and max(int(array.max()), -int(array.min())) > EXACT
    dtype = np.dtype(float) if kind in "biuf" and not large else array.dtype
    data = np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)
    return digest_of(array.shape, dtype.str, hashlib.sha256(data.data).hexdigest())


def plain_digest(items: Sequence[Any]) -> bytes | None:
    """That of a sequence of numbers or text, or of rows of them, at once; or else None."""
    kinds = set(map(type, items))
    rows = bool(kinds) and kinds <= ROWS
    inner = set(map(type, itertools.chain.from_iterable(items))) if rows else kinds
    if all(issubclass(kind, NUMBERS) or kind is np.ndarray or kind in ROWS for kind in inner):
        with suppress(ValueError, TypeError):  # it is ragged
            if (array := np.asarray(items)).dtype.kind in "biuf":
                return array_digest(array)
    if inner <= ATOMS:
        return digest_of(list(map(list, items)) if rows else list(items))
    if not rows and all(kind in ATOMS or issubclass(kind, (np.str_, *NUMBERS)) for kind in kinds):
        return digest_of([x.item() if isinstance(x, np.generic) else x for x in items])
    return None
