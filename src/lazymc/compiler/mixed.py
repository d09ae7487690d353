"""How one word holds a number that may be a bool, an int or a float: the type `NUM`.

A float is itself. A bool or an int is a NaN that no arithmetic makes, with the number in its spare
bits. An int of `LARGE` or more does not fit there, and is held as a float.
"""

import struct
from typing import Any

import numpy as np

KINDS = (bool, int, float)  # each holds those before it
PAYLOAD_BITS = 50
PAYLOAD = (1 << PAYLOAD_BITS) - 1
LARGE = 1 << PAYLOAD_BITS - 1
BOOL_TAG = 0x7FFC << 48
INT_TAG = BOOL_TAG - (1 << 63)  # the same with the sign bit, as a signed word


def encode(number: Any) -> Any:
    """The float that stands for a number."""
    if isinstance(number, (bool, np.bool_)):
        bits = BOOL_TAG | bool(number)
    elif isinstance(number, (int, np.integer)) and -LARGE < number < LARGE:
        bits = INT_TAG | int(number) & PAYLOAD
    else:
        return float(number)
    return struct.unpack("d", struct.pack("q", bits))[0]


def decode(word: float) -> Any:
    """The number that a float stands for."""
    if word == word:
        return word
    (bits,) = struct.unpack("q", struct.pack("d", word))
    if bits & ~PAYLOAD == INT_TAG:
        return ((bits & PAYLOAD) ^ LARGE) - LARGE
    return bool(bits & 1) if bits & ~PAYLOAD == BOOL_TAG else word
