"""The methods that `dataclasses` writes, which have no source to compile."""

from typing import Any

from lazymc.compiler.primitives import fields_of


class Record:
    """Records of one class compare as the tuples of their fields."""

    def __eq__(self, other: Any) -> Any:
        return (
            isinstance(other, type(self))
            and type(other) is type(self)
            and fields_of(self) == fields_of(other)
        )

    def __lt__(self, other: Any) -> Any:
        return fields_of(self) < fields_of(other) if type(other) is type(self) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return fields_of(self) <= fields_of(other) if type(other) is type(self) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return fields_of(self) > fields_of(other) if type(other) is type(self) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return fields_of(self) >= fields_of(other) if type(other) is type(self) else NotImplemented
