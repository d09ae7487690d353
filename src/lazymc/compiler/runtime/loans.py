"""Results of calls that CPython goes on holding, of which compiled code has only a copy.

Compiled code may not change the copy, and its step is abandoned if a call changes the original.
"""

import sys
from collections import OrderedDict
from itertools import islice
from typing import Any

import numpy as np

CONTAINERS = (list, tuple, dict, set)
MOST_CHECKED = 16  # after one call, so that the cost of a run is linear in its calls


def is_shared(box: list[Any]) -> bool:
    """Whether something else holds the one item of a list, or the memory of that array."""
    alone = [object()]
    if isinstance(box[0], np.ndarray):
        base = box[0].base
        while isinstance(base, np.ndarray):
            base = base.base
        if isinstance(base, (bytearray, memoryview)) or not box[0].flags.writeable:
            return True  # it is a view of an argument, or of data
    elif isinstance(box[0], tuple) or not isinstance(box[0], CONTAINERS):
        return False
    return sys.getrefcount(box[0]) > sys.getrefcount(alone[0])


def state_of(value: Any) -> Any:
    """What stays equal for as long as compiled code's copy of a value is right."""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if not isinstance(value, CONTAINERS):
        return value if isinstance(value, (int, float, str)) else id(value)
    items = [*value, *value.values()] if isinstance(value, dict) else list(value)
    return items if set(map(type, items)) <= {int, float, str} else list(map(state_of, items))


class Loans:
    """Those of one thread's current run.

    If there are many, they are checked in turn, until one is found changed. Then all always are.
    """

    def __init__(self) -> None:
        self.run = -1
        self.lent: OrderedDict[int, tuple[Any, Any]] = OrderedDict()
        self.ever_changed = False

    def add(self, run: int, value: Any) -> None:
        if isinstance(value, (*CONTAINERS, np.ndarray)):
            if run != self.run:
                self.run, self.lent = run, OrderedDict()
            if id(value) not in self.lent:
                self.lent[id(value)] = (value, state_of(value))

    def changed(self, run: int) -> bool:
        if run != self.run:
            self.lent.clear()
        for key in list(islice(reversed(self.lent), None if self.ever_changed else MOST_CHECKED)):
            value, before = self.lent[key]
            if state_of(value) != before:
                self.ever_changed = True
                return True
            self.lent.move_to_end(key, last=False)
        return False
