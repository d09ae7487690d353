"""One walk through all that a model can read, which gives each part a name and a digest."""

import array
import dataclasses
import enum
import functools
import inspect
import itertools
from collections import deque
from collections.abc import Mapping
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from lazymc.compiler.reflection import ANNOTATORS, attributes
from lazymc.draws.draws import Draws
from lazymc.inference.identity.code import ATTRIBUTE, ITEM, defaults, enclosed, uses_of
from lazymc.inference.identity.data import (
    ABSENT,
    ATOMS,
    NUMBERS,
    VERSIONED,
    array_digest,
    digest_of,
    number_digest,
    plain_digest,
)
from lazymc.inference.identity.objects import (
    default_items,
    field_defaults,
    function_of,
    imported,
    is_data_attribute,
    is_derived,
    is_generated,
    is_namespace,
    is_same,
    is_service,
    is_table,
    item_of,
    state_of,
)
from lazymc.inference.identity.owners import is_users, package_of, stable_name
from lazymc.inference.identity.writes import Writes, place, variable

DEEPEST = 2000
MOST_STEPS, MOST_KEYS = 3, 32  # parts that lie deeper, or among more keys, share one name
MOST_FOREIGN = 4  # objects of other libraries, one within another
UNUSED_METHODS = ("__repr__", "__str__", "__del__")
CONSTRUCTORS = ("__init__", "__new__")


class Name(NamedTuple):
    """How a message speaks of a value."""

    path: str
    before: str = ""
    after: str = ""
    steps: int = 0

    def __str__(self) -> str:
        return f"{self.before}`{self.path}`{self.after}" if self.path else "the model"

    def then(self, step: str) -> "Name":
        """That of a part: `.attribute`, `[key]`, or a function's own `variable`."""
        if step[0] in ".[":
            path = (self.path or "self") + step
            return Name(path, self.before, self.after, self.steps + 1)
        return Name(step, "", f" in {self}" if self.path else "", self.steps + bool(self.path))


class Traversal:
    """The digests of a function, of its arguments, and of all that they lead to, by name.

    An attribute counts only if some code that is reached reads one of its name. What that code
    writes to does not count.
    """

    def __init__(self, function: Any, args: tuple[Any, ...]) -> None:
        self.writes, self.attributes, self.reflects = Writes(), set[str](), False
        self.data: dict[int, tuple[Any, bytes | None]] = {}  # of arrays and lists, between walks
        self.writes.follow(function, {i: [arg] for i, arg in enumerate(args)})
        code = getattr(function, "__code__", None)
        names = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
        while True:
            self.begin()
            self.record(Name(""), function)
            for i, arg in enumerate(args):
                path = names[i] if i < len(names) else f"args[{i}]"
                self.record(Name(path, f"the data in argument {i + 1} (", ")"), arg)
            while self.globals:
                self.record(*self.globals.popleft())
            # Code that was met late may read what was passed over, or write to what was not.
            passed_over = self.unread if self.reflects else self.unread & self.attributes
            if not passed_over and self.counted.isdisjoint(self.writes.places):
                break

    def begin(self) -> None:
        self.found: dict[str, list[bytes]] = {}
        self.written: dict[str, None] = {}  # the names of what is left out for that reason
        self.packages: set[str] = set()  # whose objects were looked into
        self.classes: list[type] = []  # the user's
        self.scopes: dict[int, dict[str, Any]] = {}  # of the user's functions
        self.unread, self.counted, self.done = set[str](), set[Any](), set[Any]()
        # These wait their turn, so that none is met while its own digest is being made.
        self.globals: deque[tuple[Name, Any]] = deque()
        self.known: dict[Any, tuple[Any, bytes]] = {}
        self.depth = self.foreign = 0

    def record(self, name: Name, value: Any) -> None:
        if self.counts(id(value), name):
            digests = self.found.setdefault(str(name), [])
            digest = self.digest(value, name)
            if (digest := digest_of(VERSIONED, digest) if self.foreign else digest) not in digests:
                digests.append(digest)

    def counts(self, where: Any, name: Name | None) -> bool:
        """Whether something is other than the model's own state."""
        if where in self.writes.places:
            self.written[str(name) if name else "its data"] = None
            return False
        self.counted.add(where)
        return True

    def is_read(self, attribute: str) -> bool:
        if attribute[:2] == "__" == attribute[-2:]:
            return False
        if not (read := self.reflects or attribute in self.attributes):
            self.unread.add(attribute)
        return read

    def whole(self, head: bytes, parts: Mapping[str, Any], name: Name | None) -> bytes:
        """The digest of a value with parts. If it has a name, they are recorded under theirs."""
        if name and name.steps < MOST_STEPS:
            for step, part in parts.items():
                self.record(name.then(step), part)
            return head
        return digest_of(head, *[self.digest(x, None) for x in parts.values()]) if parts else head

    def digest(self, value: Any, name: Name | None) -> bytes:
        if isinstance(value, NUMBERS) and not isinstance(value, (enum.Enum, np.timedelta64)):
            return number_digest(value)
        if type(value) in ATOMS or type(value) is np.str_:
            return digest_of(str(value) if isinstance(value, str) else value)
        if self.depth > DEEPEST or not self.counts(id(value), name):
            return ABSENT
        key = (id(value), name)
        if key not in self.known:
            self.known[key], self.depth = (value, ABSENT), self.depth + 1  # for a cycle to find
            try:
                found = self.compound(value, name)
            except Exception:  # an object that objects to being looked at
                found, self.written[str(name or "its data")] = ABSENT, None
            self.known[key] = (value, found)
            self.depth -= 1
        return self.known[key][1]

    def compound(self, value: Any, name: Name | None) -> bytes:
        if isinstance(value, FunctionType) and is_users(value):
            return self.function(value, name)
        if isinstance(value, type):
            return self.cls(value, constructed=True)
        if isinstance(value, ModuleType):
            if not is_users(value):
                return digest_of(stable_name(value))
            return self.whole(digest_of("module"), self.read(value, vars(value), name), name)
        if isinstance(value, (MethodType, BuiltinMethodType)):
            code = getattr(value, "__func__", value.__name__)
            owner = {} if isinstance(value.__self__, ModuleType) else {"self": value.__self__}
            return self.whole(self.digest(code, name), owner, name)
        if isinstance(value, functools.partial):
            given = {f"args[{i}]": x for i, x in enumerate(value.args)} | value.keywords
            self.writes.follow(value.func, {k: [x] for k, x in enumerate(value.args)})
            self.writes.follow(value.func, {k: [x] for k, x in value.keywords.items()})
            head = digest_of(self.digest(value.func, name), sorted(given))
            return self.whole(head, dict(sorted(given.items())), name)
        if isinstance(value, enum.Enum):
            kind = self.cls(type(value), constructed=False)
            return digest_of(kind, value.name, self.digest(value.value, None))
        if is_users(type(value)) or is_namespace(value):
            return self.instance(value, name)
        return self.contents(value, name) or self.foreign_object(value, name)

    # --- Code ----------------------------------------------------------------------------------

    def function(self, function: FunctionType, name: Name | None) -> bytes:
        uses, scope = uses_of(function.__code__), function.__globals__
        self.attributes |= uses.attributes
        self.reflects |= uses.reflects
        self.scopes[id(scope)] = scope
        self.writes.follow(function, {})
        shared = {key: scope[key] for key in uses.globals if key in scope}
        shared = {**imported(uses.imports, scope), **self.used(function, shared, None)}
        for path, value in shared.items():
            if (id(scope), path) not in self.done:
                self.done.add((id(scope), path))
                self.globals.append((Name(path), value))
        own = defaults(function) | self.used(function, enclosed(function), name)
        own |= self.read(function, vars(function), name)
        return self.whole(digest_of(b"=" + uses.digest), own, name)

    def used(
        self, function: FunctionType, variables: dict[str, Any], name: Name | None
    ) -> dict[str, Any]:
        """The values of some variables, by path. Of a dict, table or module, only what is used."""
        found, only = {}, uses_of(function.__code__).only
        for path, value in variables.items():
            if not self.counts(variable(function, path), (name or Name("")).then(path)):
                continue
            kinds, keys = zip(*only[path]) if path in only else ((), ())
            if set(kinds) == {ITEM} and (type(value) is dict or is_table(value)):
                parts = {f"{path}[{k!r}]": (k, item_of(value, k)) for k in keys}
            elif set(kinds) == {ATTRIBUTE} and isinstance(value, ModuleType) and is_users(value):
                parts = {f"{path}.{key}": (key, vars(value).get(key, ABSENT)) for key in keys}
            else:
                found[path] = value
                continue
            for part, (key, item) in parts.items():
                if all(self.counts(x, Name(part)) for x in (id(value), place(value, key))):
                    found[part] = item
        return found

    def read(
        self, owner: Any, held: Mapping[str, Any], name: Name | None, every: bool = False
    ) -> dict[str, Any]:
        """Those of some attributes that count, by step."""
        return {
            f".{key}": held[key]
            for key in sorted(held)
            if (every or self.is_read(key))
            and self.counts(place(owner, key), name and name.then(f".{key}"))
        }

    def cls(self, cls: Any, constructed: bool) -> bytes:
        """That of a class. An instance has its own attributes, however the class would make one."""
        if not is_users(cls):
            return digest_of(stable_name(cls))
        if (key := (id(cls), constructed)) not in self.known:
            self.known[key] = (cls, digest_of(cls.__name__))
            self.classes.append(cls)
            name, derived, members = Name(cls.__name__), is_derived(cls), {}
            held = {key: member for key, member in vars(cls).items() if key not in ANNOTATORS}
            held |= dict(getattr(cls, "__members__", {}))
            for attribute, member in held.items():
                if attribute in UNUSED_METHODS or (attribute in CONSTRUCTORS and not constructed):
                    continue
                if is_users(member := function_of(member)) and not isinstance(member, type):
                    if derived or attribute[:2] == "__" or self.is_read(attribute):
                        members[attribute] = member
                elif not is_generated(attribute, member) and self.is_read(attribute):
                    members[attribute] = member
            parts = self.read(cls, members, name, every=True)
            if constructed:
                parts |= field_defaults(cls)
            depths, self.foreign = self.foreign, 0
            self.whole(ABSENT, parts, name)
            self.foreign = depths
            bases = [self.cls(base, constructed) for base in cls.__bases__ if base is not object]
            self.known[key] = (cls, digest_of(cls.__name__, sorted(parts), *bases))
        return self.known[key][1]

    # --- Data ----------------------------------------------------------------------------------

    def instance(self, value: Any, name: Name | None) -> bytes:
        """That of an instance of one of the user's classes."""
        cls: Any = type(value)
        for base in cls.__mro__[:-1] if name else ():
            for attribute, member in vars(base).items():
                if isinstance(member, property) and member.fget and self.is_read(attribute):
                    self.writes.follow(member.fget, {0: [value]})
                elif attribute in ("__missing__", "__getitem__", "__getattr__"):
                    self.writes.follow(member, {0: [value]})
        parts = self.attributes_of(value, name)
        builtin = isinstance(value, (dict, list, tuple, set, frozenset, deque, np.ndarray))
        held = self.contents(value, name) if builtin else value if isinstance(value, str) else ""
        return self.whole(digest_of(self.cls(cls, False), list(parts), held), parts, name)

    def attributes_of(self, value: Any, name: Name | None) -> dict[str, Any]:
        """Those of an instance that count, by step."""
        cls: Any = type(value)
        frozen = dataclasses.is_dataclass(cls) and cls.__hash__ not in (None, object.__hash__)
        every = frozen or (is_users(cls) and is_derived(cls))  # others' code reads them too
        return self.read(value, state_of(value), name, every)

    def contents(self, value: Any, name: Name | None) -> bytes | None:
        """That of a collection, an array or a table; or None, for anything else."""
        if isinstance(value, (list, tuple, range, deque, array.array)):
            if id(value) not in self.data:
                self.data[id(value)] = (value, plain_digest(value))
            return (
                self.data[id(value)][1]
                or self.by_column(value)
                or digest_of(*[self.digest(x, None) for x in value])
            )
        if isinstance(value, (set, frozenset)):
            return digest_of("set", *sorted([self.digest(x, None) for x in value]))
        if isinstance(value, Mapping):
            kept = {
                key: item
                for key, item in value.items()
                if type(key) not in ATOMS
                or self.counts(place(value, key), name and name.then(f"[{key!r}]"))
            }
            if default := default_items(value):  # reading adds such items, which change nothing
                usual = self.digest(default[0], None)
                kept = {key: x for key, x in kept.items() if self.digest(x, None) != usual}
                return digest_of(usual, self.items(list(kept), list(kept.values()), name))
            return self.items(list(kept), list(kept.values()), name)
        if is_table(value):
            pandas = hasattr(value, "items")
            columns = [x for _, x in value.items()] if pandas else value.get_columns()
            return self.items(list(value.columns), columns, name)
        if not hasattr(type(value), "__array__"):
            return None
        if isinstance(value, np.ma.MaskedArray) and not value.dtype.names and value.mask.any():
            return digest_of(
                array_digest(np.ma.getmaskarray(value)), self.digest(value.compressed(), None)
            )
        if id(value) not in self.data:
            numbers = np.asarray(value)
            plain = numbers.dtype.kind in "biufcmM"
            self.data[id(value)] = (value, array_digest(numbers) if plain else None)
        head = self.data[id(value)][1] or self.digest(np.asarray(value).tolist(), None)
        labels = {".index": value.index} if hasattr(value, "iloc") else {}
        if hasattr(getattr(value, "dtype", None), "categories"):
            labels[".categories"] = value.dtype.categories
        return self.whole(head, labels, name)

    def by_column(self, rows: Any) -> bytes | None:
        """That of many dicts, or records of one class, at once; or else None.

        The first row stands for all in what the model reads and writes to.
        """
        if len(rows) <= MOST_KEYS or len(set(map(type, rows))) > 1:
            return None
        first = rows[0]
        if type(first) is dict:
            held = rows
        elif is_users(type(first)) and dataclasses.is_dataclass(first):
            held = list(map(attributes, rows))
        elif is_users(type(first)) and hasattr(first, "_fields"):
            return digest_of(self.digest(first, None), self.digest(list(zip(*rows)), None))
        else:
            return None
        keys = list(dict.fromkeys(itertools.chain.from_iterable(held)))
        if len(keys) > MOST_KEYS or not self.counts(id(first), None):
            return None
        if held is rows:
            keys = [key for key in keys if self.counts(place(first, key), None)]
        else:
            keys = [step[1:] for step in self.attributes_of(first, None)]
        keys = [key for key in keys if self.counts(id(held[0].get(key)), None)]
        columns = [self.digest([row.get(key, ABSENT) for row in held], None) for key in keys]
        return digest_of(self.digest(first, None), self.digest(keys, None), *columns)

    def items(self, keys: list[Any], values: list[Any], name: Name | None) -> bytes:
        if name and len(keys) <= MOST_KEYS and set(map(type, keys)) <= {str, int}:
            return self.whole(digest_of(keys), {f"[{k!r}]": x for k, x in zip(keys, values)}, name)
        return digest_of("items", self.digest(keys, None), self.digest(values, None))

    def foreign_object(self, value: Any, name: Name | None) -> bytes:
        """That of a function or an object of some library, this one included."""
        cls, held = type(value), state_of(value)
        if inspect.isroutine(value) or isinstance(value, np.ufunc) or "__wrapped__" in held:
            cells = enclosed(value).values() if isinstance(value, FunctionType) else ()
            variants = held.get("registry", {}).values()  # of `singledispatch`
            inner = [inspect.unwrap(value), *cells, *variants]
            inner = [x for x in inner if is_users(x) and callable(x)]
            if not inner:
                return digest_of(stable_name(value))
            return digest_of(self.digest(inner[0], name), self.digest(inner[1:], None))
        head, ours = digest_of(stable_name(cls)), package_of(cls) == "lazymc"
        if is_service(cls):
            return digest_of("service")
        if ours and isinstance(draws := getattr(value, "draws", None), Draws):
            return self.digest(draws.quantities, None)
        if ours and stable_name(cls) and dataclasses.is_dataclass(cls):
            given = {x.name: getattr(value, x.name) for x in dataclasses.fields(cls) if x.init}
            usual = field_defaults(cls)
            given = {k: x for k, x in given.items() if not is_same(x, usual.get(f".{k}", ABSENT))}
            return digest_of(head, self.digest(given, None))
        printable = not held or package_of(cls) in ("pathlib", "fractions", "uuid", "pandas")
        if printable and " at 0x" not in (text := repr(value)):
            return digest_of(head, text)
        if not held or self.foreign == MOST_FOREIGN:
            return head
        self.packages.add(package_of(cls))
        parts = {f".{key}": x for key, x in sorted(held.items()) if is_data_attribute(key, x)}
        self.foreign += 1
        try:
            return digest_of(VERSIONED, self.whole(head, parts, None if ours else name))
        finally:
            self.foreign -= 1
