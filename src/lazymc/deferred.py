"""`dataclasses.dataclass` for the library's own classes, with each method written at its first use.

The standard decorator compiles up to six methods for each class, which would be half of the time
that it takes to import the library. A fit calls one in ten of them. The fields are still found by
`dataclasses`, so `fields`, `replace` and users' subclasses work as they do with any dataclass.
"""

import dataclasses
import functools
import reprlib
from collections.abc import Callable, Iterable
from dataclasses import MISSING, Field, FrozenInstanceError, fields
from typing import TYPE_CHECKING, Any

Scope = dict[str, Any]  # the globals of a method
Writer = Callable[[Any, Scope], str]  # gives a method's text from its parameters on


class Factory:
    """The default of a parameter whose field has a `default_factory`."""

    def __repr__(self) -> str:
        return "<factory>"


class Deferred:
    """Stands in a class for a method, and puts that in its own place when it is looked up."""

    def __init__(self, cls: type, name: str, write: Writer) -> None:
        self.cls, self.name, self.write = cls, name, write

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        cls, name = self.cls, self.name
        scope: Scope = {"__name__": cls.__module__, "_cls": cls, "_factory": Factory()}
        exec(f"def {name}{self.write(cls, scope)}", scope)
        method = scope[name]
        method.__qualname__ = f"{cls.__qualname__}.{name}"
        if name == "__repr__":
            method = reprlib.recursive_repr()(method)
        setattr(cls, name, method)
        return method.__get__(instance, owner)


def write_init(cls: Any, scope: Scope) -> str:
    parameters, keywords, lines = ["self"], list[str](), list[str]()
    frozen, scope["_set"] = cls.__dataclass_params__.frozen, object.__setattr__
    for field in fields(cls):
        name = value = field.name
        scope[f"_type_{name}"], parameter = field.type, f"{name}: _type_{name}"
        if field.default_factory is not MISSING:
            scope[f"_make_{name}"], parameter = field.default_factory, f"{parameter} = _factory"
            value = f"_make_{name}()" + field.init * f" if {name} is _factory else {name}"
        elif not field.init:
            continue  # the class has its default
        elif field.default is not MISSING:
            scope[f"_usual_{name}"], parameter = field.default, f"{parameter} = _usual_{name}"
        if field.init:
            (keywords if field.kw_only else parameters).append(parameter)
        lines.append(f"_set(self, {name!r}, {value})" if frozen else f"self.{name} = {value}")
    lines.append("self.__post_init__()" if hasattr(cls, "__post_init__") else "pass")
    parameters += ["*", *keywords] if keywords else []
    return f"({', '.join(parameters)}) -> None: {'; '.join(lines)}"


def write_repr(cls: Any, scope: Scope) -> str:
    shown = ", ".join(f"{x.name}={{self.{x.name}!r}}" for x in fields(cls) if x.repr)
    return f"(self): return f'{{self.__class__.__qualname__}}({shown})'"


def write_eq(cls: Any, scope: Scope) -> str:
    equal = f"{compared('self', fields(cls))} == {compared('other', fields(cls))}"
    return f"(self, other): return {equal} if other.__class__ is self.__class__ else NotImplemented"


def write_hash(cls: Any, scope: Scope) -> str:
    return f"(self): return hash({compared('self', fields(cls))})"


def compared(owner: str, some: Iterable[Field[Any]]) -> str:
    return f"({''.join(f'{owner}.{field.name}, ' for field in some if field.compare)})"


def write_refusal(verb: str, method: str, parameters: str, cls: Any, scope: Scope) -> str:
    """That of a change to a frozen instance. A plain subclass may have attributes of its own."""
    scope |= {"_names": {field.name for field in fields(cls)}, "_Frozen": FrozenInstanceError}
    return f"""(self, {parameters}):
    if type(self) is _cls or name in _names:
        raise _Frozen(f"cannot {verb} field {{name!r}}")
    super(_cls, self).{method}({parameters})"""


REFUSALS: dict[str, Writer] = {
    "__setattr__": functools.partial(write_refusal, "assign to", "__setattr__", "name, value"),
    "__delattr__": functools.partial(write_refusal, "delete", "__delattr__", "name"),
}


def declare(
    cls: Any, frozen: bool = False, eq: bool = True, repr: bool = True, kw_only: bool = False
) -> Any:
    """Make a class a dataclass whose methods are `Deferred`."""
    own = {name for name, member in vars(cls).items() if member is not None}
    cls.__doc__ = cls.__doc__ or cls.__name__  # or else one is made from the signature, slowly
    # Told that a class is frozen, `dataclasses` compiles two methods. It insists only for an heir.
    heir = frozen and dataclasses.is_dataclass(cls)
    dataclasses.dataclass(cls, init=False, repr=False, eq=False, frozen=heir, kw_only=kw_only)
    options = cls.__dataclass_params__
    options.init, options.frozen, options.eq, options.repr = True, frozen, eq, repr
    writers: dict[str, Writer] = {"__init__": write_init}
    writers |= {"__repr__": write_repr} if repr else {}
    writers |= {"__eq__": write_eq, "__hash__": write_hash} if eq else {}
    writers |= REFUSALS if frozen else {}
    for name in [name for name in writers if name not in own]:
        unhashable = name == "__hash__" and not frozen
        setattr(cls, name, None if unhashable else Deferred(cls, name, writers[name]))
    return cls


if TYPE_CHECKING:
    from dataclasses import dataclass as dataclass
else:

    def dataclass(cls: Any = None, /, **options: bool) -> Any:
        """It takes the options of `declare`, and `slots`, for which nothing is deferred."""
        if cls is None:
            return functools.partial(dataclass, **options)
        return (dataclasses.dataclass if options.get("slots") else declare)(cls, **options)
