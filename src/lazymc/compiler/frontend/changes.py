"""Code that changes what lives outside the model, as a helper does that counts its calls.

Compiled code takes all that to be fixed. So CPython runs the function that makes the change, and
`Program.check` refuses the program if what is still compiled reads the same thing.
"""

import ast
from collections.abc import Hashable, Iterable
from types import ModuleType
from typing import Any

import numpy as np

from lazymc.compiler.frontend import callouts
from lazymc.compiler.frontend.builder import Builder, known, literal
from lazymc.compiler.frontend.environment import attribute_key
from lazymc.compiler.ir import NOTHING, Value
from lazymc.compiler.reflection import attributes, is_transparent
from lazymc.compiler.types import BOOL, Object, Struct

MUTATORS = {
    *("append", "appendleft", "extend", "insert", "add", "update", "setdefault", "fill"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear", "sort", "reverse"),
}
CONTAINERS = (list, tuple, dict, set, np.ndarray)
FIX = "make the change in a function that makes no random choices, and read it only there."


def note(b: Builder, keys: Iterable[Hashable]) -> None:
    """Record what this function changes, by the keys that `Environment.reads` gives."""
    b.program.changing.setdefault(b.instance, set()).update(keys)


def refuse(b: Builder, what: str) -> None:
    """Leave a change to CPython. The code after it is still examined, for further changes."""
    b.choose(b.convert(literal(False), BOOL), lambda: NOTHING, lambda: b.unsupported(what, FIX))


def cell_of(b: Builder, name: str) -> Any:
    """The cell of a variable in the closure of a function that CPython made; else None."""
    function = known(Value(b.instance.params[0]))
    names = function.__code__.co_freevars if hasattr(function, "__code__") else ()
    return function.__closure__[names.index(name)] if name in names else None


def assign_variable(b: Builder, name: str) -> None:
    cell = cell_of(b, name)
    note(b, [id(cell) if cell else (id(b.routine.scope), name)])
    refuse(b, f"assigning `{name}`, which lives outside the model")


def assign_attribute(b: Builder, owner: Any, name: str) -> None:
    """Of a class, module or function. Subclasses see that of a class."""
    owners = [owner]
    for each in owners:
        owners += type.__subclasses__(each) if isinstance(each, type) else ()
    note(b, (attribute_key(each, name) for each in owners))
    refuse(b, f"assigning `{name}` of a class, module or function")


def outer_object(b: Builder, node: ast.expr) -> Any:
    """The global that an expression looks into, such as `a` in `module.a[i].b`; else None."""
    if isinstance(node, (ast.Attribute, ast.Subscript)):
        inner = outer_object(b, node.value)
        is_namespace = isinstance(inner, (ModuleType, type)) and isinstance(node, ast.Attribute)
        return getattr(inner, getattr(node, "attr", ""), None) if is_namespace else inner
    if not isinstance(node, ast.Name) or node.id in b.variables or node.id in b.routine.locals:
        return None
    cell = cell_of(b, node.id)
    return cell.cell_contents if cell else b.routine.scope.get(node.id)


def mutable_parts(value: Any) -> dict[int, Any]:
    """An object and the containers and instances within it, by identity."""
    found, waiting = {id(value): value}, [value]
    for each in waiting:
        named = attributes(each) if is_transparent(each.__class__) else each
        items = named.values() if isinstance(named, dict) else named
        for part in items if isinstance(named, (dict, list, tuple)) else ():
            if isinstance(part, CONTAINERS) or is_transparent(part.__class__):
                waiting += [part] * (id(part) not in found)
                found[id(part)] = part
    return {key: part for key, part in found.items() if not isinstance(part, tuple)}


def before_change(b: Builder, node: ast.expr, owner: Value) -> None:
    """Leave a helper to CPython from the time when it first changes a global in place.

    Until then it is compiled: a table that it would fill may be full already.
    """
    if b.routine.ours or not isinstance(owner.type, (Object, Struct)):
        return
    changed = outer_object(b, node)
    if changed is not None and b.instance.helper():
        parts = mutable_parts(changed)
        b.program.changed_objects |= parts
        note(b, parts)
        outer, b.node = b.node, (node, "change")
        if callouts.has_failed(b, b.convert(literal(False), BOOL)):
            refuse(b, f"a change to `{ast.unparse(node)}`, which is a global")
        b.node = outer
