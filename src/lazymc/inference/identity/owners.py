"""Whose a function, class or module is: the user's, this library's, or another's."""

import builtins
import sys
from types import FunctionType, ModuleType
from typing import Any

from lazymc.compiler.source import is_installed
from lazymc.errors import is_ours

HEAP_TYPE = 1 << 9  # the flag of a class that was made while Python ran

_installed: dict[str, bool] = {}  # by the name of a file


def package_of(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    return str(name).partition(".")[0]


def is_users_file(name: str, scope: dict[str, Any]) -> bool:
    if name not in _installed:
        _installed[name] = is_ours(name) or is_installed(name, scope)
    return not _installed[name]


def is_users(thing: Any) -> bool:
    """Whether something is a function, class or module that the user wrote."""
    if isinstance(thing, FunctionType):
        code = thing.__code__
        made = code.co_qualname.startswith("__create_fn__") or thing.__globals__.get(
            "__name__", ""
        ).startswith("namedtuple_")
        return not made and is_users_file(code.co_filename, thing.__globals__)
    if isinstance(thing, ModuleType):
        if thing.__name__ == "__main__":
            return True
        file = vars(thing).get("__file__")
        if not file:
            return package_of(thing) not in sys.stdlib_module_names
        return is_users_file(file, vars(thing))
    if isinstance(thing, type) and thing.__flags__ & HEAP_TYPE:
        module = sys.modules.get(thing.__module__)
        if module is builtins:  # as for a class that `exec` made
            return not hasattr(builtins, thing.__name__)
        return module is None or is_users(module)
    return False


def exported_name(thing: Any) -> str:
    """Empty if the library does not export it. What it imports on demand goes by its own name."""
    library, own = sys.modules["lazymc"], str(getattr(thing, "__name__", "")).rpartition(".")[2]
    if own in library.__all__ and getattr(library, own) is thing:
        return own
    return next((name for name in library.__all__ if vars(library).get(name) is thing), "")


def stable_name(thing: Any) -> str:
    """The name of something that is not the user's. Of the library's, only public names last."""
    home = getattr(thing, "__module__", None) or getattr(thing, "__name__", "")
    if str(home).partition(".")[0] == "lazymc":
        return exported_name(thing)
    return str(getattr(thing, "__name__", ""))
