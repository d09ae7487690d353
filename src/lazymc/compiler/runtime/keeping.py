"""Results of calls into CPython that are worked out once, and then kept with the data."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from lazymc.compiler.runtime.memory import Heap
from lazymc.compiler.runtime.writing import Writer, put

MOST_WORDS = 1 << 25
OVERHEAD_WORDS = 128  # roughly what CPython spends on an entry


class Keeper:
    """The kept results of one unit with its data. All threads share them."""

    def __init__(self, heap: Heap) -> None:
        self.heap = heap
        self.addresses: dict[Hashable, int] = {}
        self.words = 0
        self.lock = threading.Lock()

    def address(self, key: Hashable, make: Callable[[], Any], write: Writer, kinds: str) -> int:
        """Where the words of a result are, which is made if need be; 0 if there is no room."""
        with self.lock:
            if key not in self.addresses and self.words < MOST_WORDS:
                found = write(result := make(), self.heap)
                put(address := self.heap.allocate(len(kinds)), kinds, found)
                self.addresses[key] = address
                self.words += OVERHEAD_WORDS + size_of(result)
            return self.addresses.get(key, 0)


def size_of(result: Any) -> int:
    """About how many numbers a result holds."""
    size = len(result) if isinstance(result, (list, tuple, dict)) else getattr(result, "size", 1)
    return size if isinstance(size, int) else 1
