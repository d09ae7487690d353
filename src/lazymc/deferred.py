"""`dataclasses.dataclass` for the library's own classes, with each method written at its first use.

The standard decorator compiles up to six methods for each class, which would be half of the time
that it takes to import the library. A fit calls one in ten of them.
"""

import copy
import dataclasses
import functools
from typing import TYPE_CHECKING, Any

OPTIONS = {  # that has `dataclasses` write each method
    "__init__": "init",
    "__repr__": "repr",
    "__eq__": "eq",
    "__hash__": "unsafe_hash",
    "__setattr__": "frozen",
    "__delattr__": "frozen",
}
NO_METHODS = dict.fromkeys(OPTIONS.values(), False)


class Deferred:
    """Stands for a method until it is looked up. That is then taken from a twin of the class."""

    def __init__(self, cls: Any, name: str) -> None:
        self.cls, self.name = cls, name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        cls, name = self.cls, self.name
        fields = [(field.name, field.type, copy.copy(field)) for field in dataclasses.fields(cls)]
        kept = ("__doc__", "__module__", "__qualname__", "__post_init__")
        members = {each: getattr(cls, each) for each in kept if hasattr(cls, each)}
        options: Any = NO_METHODS | {"frozen": name == "__init__" and is_frozen(cls)}
        options |= {OPTIONS[name]: True, "namespace": members}
        twin = dataclasses.make_dataclass(cls.__name__, fields, **options)
        method = vars(twin)[name]
        for cell in method.__closure__ or ():  # a frozen class's methods mention it
            cell.cell_contents = cls if cell.cell_contents is twin else cell.cell_contents
        setattr(cls, name, method)
        return method.__get__(instance, owner)


def is_frozen(cls: Any) -> bool:
    return dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen  # type: ignore[union-attr]


def declare(
    cls: Any, frozen: bool = False, eq: bool = True, repr: bool = True, kw_only: bool = False
) -> Any:
    """Make a class a dataclass whose methods are `Deferred`. An heir must be frozen at once."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or else one is made from the signature, slowly
    dataclasses.dataclass(cls, **NO_METHODS | {"frozen": is_frozen(cls), "kw_only": kw_only})
    params = cls.__dataclass_params__
    params.init, params.frozen, params.eq, params.repr = True, frozen, eq, repr
    for name, option in OPTIONS.items():
        if vars(cls).get(name) is None and (eq if name == "__hash__" else getattr(params, option)):
            setattr(cls, name, Deferred(cls, name) if frozen or name != "__hash__" else None)
    return cls


if TYPE_CHECKING:
    from dataclasses import dataclass as dataclass
else:

    def dataclass(cls: Any = None, /, **options: bool) -> Any:
        """It takes the options of `declare`, and `slots`, for which nothing is deferred."""
        if cls is None:
            return functools.partial(dataclass, **options)
        return (dataclasses.dataclass if options.get("slots") else declare)(cls, **options)
