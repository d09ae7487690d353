"""Where a tape and its schedule lie in the thread's workspace. Only ever compiled.

They last from step to step, and the kernel and the model, which are compiled apart, both see them.
The workspace is empty again whenever it has grown, and at each new call from the user.
"""

from typing import Any

from lazymc.compiler.library.intrinsics import offset, require
from lazymc.compiler.primitives import note_small_workspace, workspace, workspace_words

TABLE_SIZE = 1 << 16
HEAD_WORDS = 64 + TABLE_SIZE  # the counters and the table
INSTRUCTION_WORDS = 7

# The counters. `KEY` says which runs the schedule stands for, and is 0 while there is none.
NODES, COEFFICIENTS, RECORDING, REFUSED, WEIGHT_ROOT, PRIOR_ROOT = range(6)
KEY, PATH, INSTRUCTIONS, SLOTS, SIZE = range(6, 11)  # `PATH` is a hash of the schedule's tape
SLOPE = 11  # a float: see `foreign.slope_at`
GATHERED = 12  # the number of `indices`
TERMWISE = 13  # set while products and solves are to be recorded number by number
TAPES = 14  # the number of this recording, from 1


def unit() -> Any:
    """After its head, the workspace is laid out in 32 of these."""
    return (workspace_words() >> 5) - (72 + (HEAD_WORDS >> 5))


def region(cls: type, start: int) -> Any:
    """Each starts a little out of step with the others, so that they do not clash in the cache."""
    return offset(workspace(cls), HEAD_WORDS + start * (unit() + 72))


def counters() -> Any:
    return workspace(int)


def make_room(count: int, units: int) -> None:
    if count >= units * unit():
        note_small_workspace()
        insist(False)


def insist(condition: bool) -> None:
    """Abandon the work unless a condition holds, without which the model can have no tape."""
    if not condition:
        counters()[REFUSED] = 1
    require(condition)


def table() -> Any:
    """For each hash, two entries for nodes: an older one, and the latest.

    The high half of each has a tag, made of `TAPES` and of more of the hash.
    """
    return offset(counters(), 64)


def outputs() -> Any:
    """The slot of each of the tape's outputs."""
    return region(int, 30)


def links() -> Any:
    """Three words for each node: two hold its operation, range and operands, and one its detail."""
    return region(int, 1)


def node_values() -> Any:
    return region(float, 7)


def coefficients() -> Any:
    """The rows of constants in products, end to end."""
    return region(float, 9)


def instructions() -> Any:
    return region(int, 13)


def indices() -> Any:
    """The slots that instructions gather from."""
    return region(int, 20)


def values() -> Any:
    """The slots. Those of constants have negative numbers."""
    return region(float, 26)


def adjoints() -> Any:
    """The derivative of the log density with respect to each slot."""
    return region(float, 28)
