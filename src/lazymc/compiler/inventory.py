"""Lists the user's code that a program may reach, and gives it a digest for use between processes.

Where two inventories have one digest, their objects match by number. The library's own objects, and
those of installed packages, are only named. The walk goes by the names that code mentions, so it
takes in more than the compiler reads. Data count by their signatures, as they do for the compiler.
"""

import ast
import dataclasses
import enum
import functools
import hashlib
import importlib
import linecache
import os
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType, ModuleType, UnionType
from typing import Any, NamedTuple

from lazymc.compiler.lookups import defaults_of, is_baked
from lazymc.compiler.reflection import is_constant
from lazymc.compiler.signatures import LINKED, Signature, annotated_fields, signature
from lazymc.compiler.source import LITERALS, as_written, definition, is_installed, is_library
from lazymc.compiler.types import Const, Scalar
from lazymc.errors import is_ours

MOST_OBJECTS = 2000  # beyond which the walk would take longer than compiling
PLAIN = {*LITERALS, bool, range, slice, type(NotImplemented)}
HOMES = ("builtins", "numpy", "scipy.special")  # of objects that do not say where they are
TYPES = {id(cls): name for name, cls in vars(types).items() if isinstance(cls, type)}
IDLE_MEMBERS = ("__doc__", "__slotnames__", "__annotations__", "__annotations_cache__")

Home = tuple[str, str]  # a module, and a dotted name within it


class Unnameable(Exception):
    """Another process could not tell whether it has the same object."""


def is_users_module(name: Any) -> bool:
    scope = getattr(sys.modules.get(name), "__dict__", {})
    if name == "__main__" or not (file := scope.get("__file__")):
        return name not in sys.builtin_module_names
    return not (is_ours(file) or is_installed(file, scope))


def found_at(home: Home) -> Any:
    module = sys.modules.get(home[0]) or importlib.import_module(home[0])
    return functools.reduce(getattr, filter(None, home[1].split(".")), module)


def home_of(value: Any) -> Home | None:
    """Where any process finds an object of the library, of Python or of an installed package."""
    if id(value) in TYPES:
        return "types", TYPES[id(value)]
    if isinstance(value, FunctionType) and is_users_function(value):
        return None
    if isinstance(value, ModuleType):
        homes = [(value.__name__, "")]
    else:
        name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
        modules = (getattr(value, "__module__", None), *HOMES) if isinstance(name, str) else ()
        homes = [(module, str(name)) for module in modules if isinstance(module, str)]
    for home in homes:
        with suppress(AttributeError):
            if home[0] in sys.modules and found_at(home) is value:
                return None if is_users_module(home[0]) else home
    return None


def is_users_function(function: FunctionType) -> bool:
    code = function.__code__
    return not (is_ours(code.co_filename) or is_library(code, function.__globals__))


class Summary(NamedTuple):
    """All that some code says, with the code within it."""

    digest: bytes
    names: tuple[str, ...]  # of the globals and attributes that it mentions
    objects: tuple[Any, ...]  # its constants that are no literals, as rewritten code has
    codes: tuple[CodeType, ...]


_summaries: dict[int, Summary] = {}  # by the identity of the code, which each keeps alive


def summary_of(code: CodeType) -> Summary:
    """The compiler reads the syntax tree, but only if that agrees with the bytecode."""
    if id(code) in _summaries:
        return _summaries[id(code)]
    parts: list[Any] = []
    names, objects, codes = dict[str, None](), list[Any](), [code]

    def add(value: Any) -> None:
        if isinstance(value, ast.AST):
            parts.append(ast.AST)
        elif type(value) in PLAIN:
            parts.append(literal(value))
        elif type(value) in (list, tuple, frozenset):
            parts.append((type(value), len(value)))
            for item in in_fixed_order(value):
                add(item)
        else:
            parts.append(type(value) is CodeType)
            (codes if type(value) is CodeType else objects).append(value)

    for each in codes:
        parts += (each.co_qualname, each.co_code, each.co_firstlineno, each.co_linetable)
        parts += (each.co_argcount, each.co_posonlyargcount, each.co_kwonlyargcount, each.co_flags)
        parts += (each.co_names, each.co_varnames, each.co_freevars, each.co_cellvars)
        names |= dict.fromkeys(each.co_names)
        add(each.co_consts)
    if tree := definition(code):
        parts += linecache.getlines(code.co_filename)[tree.lineno - 1 : tree.end_lineno]  # quoted
        for node in ast.walk(tree):
            parts.append((type(node), *(getattr(node, name, None) for name in node._attributes)))
            for name in node._fields:
                add(getattr(node, name, None))
    made = _summaries[id(code)] = Summary(digest_of(parts), (*names,), (*objects,), (*codes,))
    return made


def place_of(code: CodeType) -> tuple[str, int, str]:
    return code.co_filename, code.co_firstlineno, code.co_name


def literal(value: Any) -> Any:
    """What is put in a digest for a plain value. A huge integer has no decimal form."""
    return (hex(value),) if type(value) is int else value


def in_fixed_order(items: Any) -> Any:
    return sorted(items, key=repr) if type(items) is frozenset else items


def digest_of(parts: list[Any]) -> bytes:
    return hashlib.sha256(ascii(parts).encode()).digest()


class Inventory:
    """That of some constants and signatures. It raises `Unnameable` if it can make none."""

    def __init__(self, *roots: Any) -> None:
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}  # by identity
        self.definitions: set[tuple[str, int, str]] = set()  # see `has_read`
        self.files: dict[str, int] = {}  # the numbers of the names of the user's files
        self.parts: list[Any] = []
        self.names: dict[str, None] = {}  # that the user's code mentions
        self.modules: dict[ModuleType, int] = {}  # the user's, and how many names each was asked
        self.homes: dict[int, tuple[Any, Home | None]] = {}
        self.signatures: dict[int, tuple[Any, Signature]] = {}
        self.roots, self.described, self.digest = roots, 0, b""
        self.extend(*roots)

    def extend(self, *roots: Any) -> None:
        """Add some more constants and signatures."""
        self.constant(roots)
        while self.described < len(self.objects) or self.ask_modules():
            if len(self.objects) > MOST_OBJECTS:
                raise Unnameable
            for value in self.objects[self.described :]:
                self.described += 1
                self.describe(value)
        self.digest, self.parts = digest_of([self.digest, *self.parts]), []

    def has_read(self, code: CodeType) -> bool:
        """Whether it has the definition of some code, which a rewrite may have compiled again."""
        return place_of(as_written(code)) in self.definitions

    def home(self, value: Any) -> Home | None:
        if id(value) not in self.homes:
            self.homes[id(value)] = value, home_of(value)
        return self.homes[id(value)][1]

    def signature(self, value: Any) -> Signature:
        if id(value) not in self.signatures:
            self.signatures[id(value)] = value, signature(value)
        return self.signatures[id(value)][1]

    # --- Mentions ------------------------------------------------------------------------------

    def constant(self, value: Any) -> None:
        """Add something of which the compiler may know all."""
        if (cls := type(value)) in PLAIN:
            self.parts.append(literal(value))
        elif cls is tuple or cls is frozenset:
            self.parts.append((cls.__name__, len(value)))
            for item in in_fixed_order(value):
                self.constant(item)
        elif isinstance(value, Scalar) or value is LINKED:
            self.parts.append([repr(value)])
        elif isinstance(value, Const):
            self.parts.append(Const)
            self.constant(value.value)
        elif id(value) not in self.numbers and (home := self.home(value)):
            package = sys.modules[home[0].partition(".")[0]]
            self.parts.append([home, str(vars(package).get("__version__"))])
        else:
            self.number(value)

    def number(self, value: Any) -> None:
        """Add an object by its number. A new one is described later."""
        if id(value) not in self.numbers:
            self.numbers[id(value)] = len(self.objects)
            self.objects.append(value)
        self.parts.append([self.numbers[id(value)]])

    def variable(self, name: str, value: Any, ours: bool = False) -> None:
        """Add a global, or the like. The library's closures may be run while compiling."""
        self.parts.append(name)
        if is_baked(value, ours) or (ours and type(value) is frozenset):
            self.constant(value)
        else:
            self.parts.append(Ellipsis)
            self.constant((type(value), self.signature(value)))

    def ask_modules(self) -> bool:
        """Add what the user's modules have under the names so far. Says whether any were new."""
        names = list(self.names)
        behind = {module: count for module, count in self.modules.items() if count < len(names)}
        for module, count in behind.items():
            self.number(module)
            self.modules[module] = len(names)
            for name in filter(vars(module).__contains__, names[count:]):
                self.variable(name, vars(module)[name])
        return bool(behind)

    # --- Descriptions --------------------------------------------------------------------------

    def describe(self, value: Any) -> None:
        self.parts.append(type(value).__name__)
        if isinstance(value, FunctionType):
            self.function(value)
        elif isinstance(value, CodeType):
            self.code(value)
        elif isinstance(value, type):
            self.cls(value)
        elif isinstance(value, ModuleType):
            self.parts.append(value.__name__)
            self.number(vars(value))
            self.modules[value] = 0
        elif isinstance(value, str):  # the name of a file
            self.parts.append(os.path.basename(value))
        elif isinstance(value, UnionType):
            self.constant(value.__args__)
        elif isinstance(value, enum.Enum) or type(value).__module__.startswith("lazymc."):
            self.constant(type(value))
            for name, part in vars(value).items():
                self.variable(name, part, ours=True)
        elif is_constant(value):  # the compiler notes each attribute that it reads of such a one
            wrapped = (getattr(value, name, None) for name in ("__wrapped__", "func"))
            name = getattr(value, "__qualname__", None) or getattr(value, "name", "")
            self.constant((type(value), str(name), *filter(is_constant, wrapped)))
        elif type(value) not in (dict, CellType):  # scopes and cells count by identity alone
            raise Unnameable

    def code(self, code: CodeType) -> None:
        summary = summary_of(code)
        if any(type(value) is dict for value in summary.objects):
            raise Unnameable
        self.definitions.update(map(place_of, summary.codes))
        self.constant((summary.digest, summary.objects, as_written(code)))
        if not is_ours(code.co_filename):  # a notebook's cells have a new folder in each process
            self.number(name := sys.intern(code.co_filename))
            self.files[name] = self.numbers[id(name)]

    def function(self, function: FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        ours = is_ours(code.co_filename)
        self.constant((function.__name__, function.__qualname__, str(function.__module__)))
        if not ours and is_library(code, scope):  # only CPython runs it
            self.constant((code.co_filename, code.co_firstlineno))
            return
        self.number(code)
        self.number(scope)
        self.constant("THREADED" in scope)
        with suppress(Exception):  # from Python 3.14, asking works them out
            self.constant(str(function.__annotations__.get("return")).endswith("NoReturn"))
        for name, value in (*defaults_of(function).items(), *vars(function).items()):
            self.variable(name, value, ours)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            self.number(cell)
            with suppress(ValueError):  # it is empty
                self.variable(name, cell.cell_contents, ours)
        if not ours:
            names = dict.fromkeys(summary_of(code).names + summary_of(as_written(code)).names)
            self.names |= names
            for name in filter(scope.__contains__, names):
                self.variable(name, scope[name])

    def cls(self, cls: Any) -> None:
        self.constant((cls.__name__, cls.__qualname__, str(cls.__module__), type(cls), cls.__mro__))
        for name, member in list(vars(cls).items()):
            if isinstance(member, property):
                self.constant((name, type(member), member.fget, member.fset))
            elif type(member) in (tuple, frozenset) and set(map(type, member)) <= {str}:
                self.constant((name, member))  # such as `_fields`, however long
            elif name not in IDLE_MEMBERS:
                self.variable(name, member)
        if dataclasses.is_dataclass(cls):
            self.constant((repr(vars(cls).get("__dataclass_params__")), *self.fields(cls)))

    def fields(self, cls: Any) -> Iterator[Any]:
        for field in dataclasses.fields(cls):
            self.variable(field.name, field.default)
            self.variable(field.name, field.default_factory)
            yield field.init, field.compare, field.hash, annotated_fields(cls).get(field.name)
