"""The methods that `dataclasses` and `namedtuple` write, which have no source to compile."""

import dataclasses
from typing import Any

from lazymc.compiler.hashing import compared_values as compared
from lazymc.compiler.library.intrinsics import is_fixed, require
from lazymc.compiler.primitives import outlined


def as_dict(record: Any) -> Any:
    """The fields of a dataclass or named tuple, by name. `frontend.records` gives its meaning."""


@outlined
def made_by(factory: Any, field: Any) -> Any:
    """The default of a field. It is specialised for each field, whoever makes the instance."""
    return factory()


def make(cls: Any, items: Any) -> Any:
    """`_make`, of a named tuple."""
    values = items if is_fixed(items) else list(items)
    require(len(values) == len(cls._fields))
    return cls(*values)


class NamedTuple:
    def _replace(self: Any, /, **changes: Any) -> Any:
        return dataclasses.replace(self, **changes)

    def _asdict(self) -> Any:
        return as_dict(self)


class Record:
    """Records of one class compare as the tuples of the fields that they compare."""

    def __eq__(self, other: Any) -> Any:
        return (
            isinstance(other, type(self))
            and type(other) is type(self)
            and compared(self) == compared(other)
        )

    def __lt__(self, other: Any) -> Any:
        return compared(self) < compared(other) if type(other) is type(self) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return compared(self) <= compared(other) if type(other) is type(self) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return compared(self) > compared(other) if type(other) is type(self) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return compared(self) >= compared(other) if type(other) is type(self) else NotImplemented
