"""The places where compiled code calls into CPython, and what has been learned of their results."""

from collections import defaultdict
from collections.abc import Hashable
from functools import cache
from typing import Any

from lazymc.compiler.signatures import Signature
from lazymc.compiler.types import (
    NEVER,
    NUM,
    SCALARS,
    Const,
    Object,
    Pointer,
    Struct,
    Type,
    Union,
    reachable,
)
from lazymc.deferred import dataclass

PLAIN = (*SCALARS.values(), NUM)
SHARED = NEVER  # among the signatures of a call's results: CPython went on holding one of them

# The signatures of each call's results, for as long as the process lives. The key of a call is the
# same in every process.
SEEN: dict[Hashable, list[Signature]] = defaultdict(list)


@dataclass(eq=False)
class Site:
    """One call into CPython. Its first argument is the callee, and its last are the keywords."""

    name: str
    position: tuple[str, int]
    args: tuple[Type, ...]
    keywords: tuple[str, ...]
    result: Type
    key: Hashable  # in `SEEN`
    compiled_for: int  # how many of the signatures there `result` allows for
    remembered: bool  # whether compiled code keeps its results, by their arguments
    borrowed: bool  # whether its results belong to CPython, so compiled code may not change them
    lasting: bool  # whether CPython may keep a result with the data, for compiled code to reuse
    pure: bool  # whether its result depends on nothing but the words of its arguments
    kept: bool | None = None  # whether all of its results have been kept; None before the first

    @property
    def seen(self) -> list[Signature]:
        """The signatures of its results so far."""
        return SEEN[self.key]

    @property
    def outdated(self) -> bool:
        """Whether it has since returned something of another type."""
        return len(self.seen) > self.compiled_for

    @property
    def keyed(self) -> bool:
        """Whether the words of its arguments can stand for them: a list's address cannot."""
        return not any(isinstance(of, Object) for of in self.args)

    @property
    def made_once(self) -> bool:
        """Whether its results are kept, or will be once a run gets here."""
        return self.remembered or (self.lasting and self.pure if self.kept is None else self.kept)

    @property
    def repeated(self) -> bool:
        """Whether runs go on making this call, as far as is known."""
        return self.result is not NEVER and not self.made_once

    @property
    def worth_telling(self) -> bool:
        """Whether this is a call of the user's that runs repeat, or may once they reach it."""
        return not (self.made_once or self.name == assumption.__name__)


def assumption() -> None:
    """See `frontend.callouts.has_failed`."""


def is_inert(of: Type) -> bool:
    """Whether compiled code has no way to change a value."""
    return not any(isinstance(part, (Object, Pointer)) for part in reachable(of))


def is_flat(of: Type) -> bool:
    """Whether a value's words say all there is to it."""
    return all(part in PLAIN or isinstance(part, (Const, Struct, Union)) for part in reachable(of))


class MethodCaller:
    """Calls a method of its first argument."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __reduce__(self) -> Any:
        return method_caller, (self.__name__,)

    def __call__(self, owner: Any, /, *args: Any, **keywords: Any) -> Any:
        return getattr(owner, self.__name__)(*args, **keywords)


@cache
def method_caller(name: str) -> MethodCaller:
    """One for each name, since constants differ by identity."""
    return MethodCaller(name)


def spread(callee: Any, args: Any, rest: Any, /, **keywords: Any) -> Any:
    return callee(*args, *rest, **keywords)
