"""Strings. Compiled code holds only their codes; CPython does the rest, and is remembered."""

import operator
from typing import Any

from lazymc.compiler.library.intrinsics import (
    borrowed,
    in_python,
    index,
    is_known,
    may_be_int,
    require,
    require_for_numpy,
)
from lazymc.compiler.library.registry import implements, per_site, replaces
from lazymc.compiler.mixed import LARGE


def check_spelling(value: Any) -> None:
    """A large int that shares its place with floats is held as one."""
    if may_be_int(value):
        require(abs(value) < LARGE or not value.is_integer())
    elif not isinstance(value, (int, float, str)):
        require_for_numpy(False, value)  # within a container, one is spelt `np.int64(1)`


@replaces(repr)
@per_site
def represent(value: Any) -> Any:
    check_spelling(value)
    require_for_numpy(False, value)
    return in_python(str, repr, value)


@replaces(str)
@per_site
def make_text(value: Any = "") -> Any:
    if isinstance(value, str):
        return value
    check_spelling(value)
    return in_python(str, str, value)


@implements(str)
class Text:
    def __len__(self) -> Any:
        return in_python(int, len, self)

    def __has__(self, i: int) -> bool:
        return i < len(self)

    def __getitem__(self, key: Any) -> Any:
        return in_python(str, operator.getitem, self, key if isinstance(key, slice) else index(key))

    __at__ = __getitem__

    def __contains__(self, part: str) -> Any:
        return in_python(bool, operator.contains, self, part)

    def __add__(self, other: Any) -> Any:
        return (
            in_python(str, operator.add, self, other) if isinstance(other, str) else NotImplemented
        )

    def __mul__(self, times: int) -> Any:
        return in_python(str, operator.mul, self, index(times))

    __rmul__ = __mul__

    def __mod__(self, values: Any) -> Any:
        return in_python(str, operator.mod, self, values)

    def __lt__(self, other: str) -> Any:
        return in_python(bool, operator.lt, self, other)

    def __le__(self, other: str) -> Any:
        return in_python(bool, operator.le, self, other)

    @per_site
    def format(self, *values: Any) -> Any:
        for value in values:
            check_spelling(value)
            if is_known(self) and "!r" in self:
                require_for_numpy(False, value)
        return in_python(str, str.format, self, *values)

    @per_site
    def split(self, sep: Any = None, maxsplit: int = -1) -> Any:
        return list(borrowed(str, str.split, self, sep, index(maxsplit)))

    def join(self: Any, parts: Any) -> Any:
        text, gap = "", ""
        for part in parts:
            text, gap = in_python(str, joined, text, gap, part), self
        return text


def joined(text: str, gap: str, part: str) -> str:
    return text + gap + part


@per_site
def keys_as_type(entries: Any) -> Any:
    """A value whose type tells the keys of a dict: each follows a star, after a lone star."""
    text = "*"
    for key in entries:
        text = in_python(str, joined, text, "\0*", key)
    return borrowed(None, blank_entries, text)


def blank_entries(text: str) -> dict[str, None]:
    return dict.fromkeys(text.split("\0"))


def remembered(method: Any, result: type) -> Any:
    return lambda text, *args: in_python(result, method, text, *args)


# Other methods work too, but a program is compiled again once it has seen what they return.
RESULTS = {
    str: "lower upper title capitalize strip lstrip rstrip replace removeprefix removesuffix",
    bool: "startswith endswith isalpha isdigit islower isupper isspace",
    int: "count find rfind index",
}
for _result, _names in RESULTS.items():
    for _method in (getattr(str, name) for name in _names.split()):
        replaces(_method)(remembered(_method, _result))
