"""Gives one type to all of the state's lists of floats, one to its lists of ints, and so on.

A function is specialised to the types of its arguments, and a kernel's state has hundreds of lists.
With a type for each, half of its program would be copies of `append` and the like.
"""

from collections.abc import Hashable
from typing import Any

from lazymc.compiler.frontend.classes import Restart
from lazymc.compiler.signatures import Signature, type_from
from lazymc.compiler.types import Object, Scalar, Slot, Type, reachable


class SharedTypes:
    """Those of one program. Sharing must change nothing else, so a type that grows is given up."""

    def __init__(self, mutated_keys: set[tuple[str, ...]]) -> None:
        self.mutated_keys = mutated_keys
        self.apart: set[Signature] = set()
        self.made: dict[Signature, tuple[Type, set[Hashable]]] = {}  # each with its first `outline`

    def state_type(self, of: Signature) -> Type:
        """The type of the state, for a new attempt at the program."""
        self.made = {}
        return self.type_of(of)

    def type_of(self, of: Signature) -> Type:
        if of in self.made:
            return self.made[of][0]
        found = type_from(of, "state", self.mutated_keys, self.type_of)
        if is_plain(of) and of not in self.apart:
            self.made[of] = found, outline(found)
        return found

    def check(self) -> None:
        """Start again if the program has put anything new in a shared type."""
        if grown := {of for of, (found, first) in self.made.items() if outline(found) != first}:
            self.apart |= grown
            raise Restart


def is_plain(of: Any) -> bool:
    """Whether a signature is of a list or dict with one kind of item, and no objects within."""
    if type(of) is not tuple or of[0] not in (list, dict):
        return False
    return all(len(x) == 1 and (isinstance(x[0], Scalar) or is_plain(x[0])) for x in of[1:3])


def outline(of: Type) -> set[Hashable]:
    """All that a program can change in a type."""
    objects = (x.root for x in reachable(of) if isinstance(x, Object))
    return {
        (x.cls, frozenset(x.origins), name, held(slot))
        for x in objects
        for name, slot in x.slots.items()
    }


def held(slot: Slot) -> Hashable:
    """Objects count by their class, as they may have been merged with others."""
    return slot.type.key if isinstance(slot.type, Object) else slot.type
