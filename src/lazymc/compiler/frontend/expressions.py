"""Expressions."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from lazymc.compiler.frontend import (
    callouts,
    calls,
    changes,
    conditions,
    fusion,
    indicators,
    instances,
    operators,
    provenance,
    statements,
)
from lazymc.compiler.frontend.builder import (
    UNKNOWN,
    UNSET,
    Builder,
    known,
    literal,
)
from lazymc.compiler.frontend.classes import class_of
from lazymc.compiler.frontend.comprehensions import FUSED
from lazymc.compiler.ir import Value
from lazymc.compiler.library import iteration, lists, sets, strings
from lazymc.compiler.lookups import Lookup, enclosed_named, global_named
from lazymc.compiler.primitives import UNCHECKED
from lazymc.compiler.reflection import is_transparent
from lazymc.compiler.signatures import LONGEST_STRUCT
from lazymc.compiler.sites import method_caller
from lazymc.compiler.types import (
    INT,
    OPAQUE,
    Cell,
    Const,
    Type,
    Union,
    is_object,
    is_struct,
)

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.MatMult: "matmul", ast.BitXor: "xor"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}
ITERATORS = (zip, enumerate, reversed, map)
CONSUMERS = (*ITERATORS, list, tuple, dict, set, frozenset, sum, min, max, sorted, any, all)
LOW_BITS_ONLY = (ast.Add, ast.Sub, ast.Mult, ast.BitXor, ast.BitOr)


def evaluate(b: Builder, node: ast.expr) -> Value:
    """The value of an expression."""
    handler = HANDLERS.get(type(node))
    if handler is None:
        b.at(node)
        b.unsupported(
            f"the expression `{ast.unparse(node)}`",
            "use `yield` only as a statement, and no `await`.",
        )
    return handler(b, node)


def pending(b: Builder, node: ast.expr) -> "fusion.Pending":
    """The value of an expression, or a formula for it that its user must soon work out."""
    if isinstance(node, ast.BinOp):
        return binary(b, node)
    if isinstance(node, ast.UnaryOp):
        return unary(b, node)
    return call(b, node) if isinstance(node, ast.Call) else evaluate(b, node)


def used_up(b: Builder, node: ast.expr) -> Value:
    """The value of an expression that is gone through just once, and not kept."""
    if isinstance(node, ast.Call):
        return fusion.worked_out(b, call(b, node, kept=False))
    return evaluate(b, node)


def variable(b: Builder, node: ast.Name) -> Value:
    name, routine = node.id, b.routine
    if name in b.variables or name in routine.locals:
        value = b.variables.get(name, UNSET)
        return b.bound(b.load(value, "value") if is_object(value.type, Cell) else value)
    return outer_variable(b, name)


def outer_variable(b: Builder, name: str) -> Value:
    """A global, a builtin, or a variable in the closure of a function that CPython made."""
    scope, ours = b.routine.scope, b.routine.ours
    if cell := changes.cell_of(b, name):
        function = b.program.environment.original(known(Value(b.instance.params[0])))
        return calls.from_python(b, id(cell), Lookup(enclosed_named, function, name), ours)
    return calls.from_python(b, (id(scope), name), Lookup(global_named, scope, name), ours)


def closure(b: Builder, node: Any) -> Value:
    """The function that a `def`, lambda or comprehension makes."""
    routine = b.routine.children[node]
    b.at(node)
    if routine is None:
        b.unsupported(
            "this function, whose source is not as it was when it was loaded",
            "run its definition again.",
        )
    callee = b.instance.params[0]
    inherited = callee.value.__code__.co_freevars if isinstance(callee, Const) else ()
    fields = {}
    for name in routine.free:
        if name in b.variables or name in b.routine.locals:
            fields[name] = b.variables.get(name, UNSET)
        elif name in inherited:
            fields[name] = outer_variable(b, name)
    spec = routine.args
    with_defaults = routine.positional[len(routine.positional) - len(spec.defaults) :]
    keyword_only = [arg.arg for arg in spec.kwonlyargs]
    for name, default in zip(with_defaults + keyword_only, spec.defaults + spec.kw_defaults):
        if default:
            fields["=" + name] = evaluate(b, default)
    b.at(node)
    return b.struct(routine, fields, list(fields.values()))


def comprehension(b: Builder, node: Any) -> Value:
    items = used_up(b, node.generators[0].iter)
    return calls.call(b, closure(b, node), [items])


def is_starred(node: ast.expr) -> bool:
    return isinstance(node, ast.Starred)


def spread(b: Builder, nodes: list[ast.expr], values: list[Value]) -> list[Value] | None:
    """The values of expressions, with `*` spread; None if one spreads an unknown number."""
    if any(is_starred(n) and not operators.is_tuple(v.type) for n, v in zip(nodes, values)):
        return None
    return [x for n, v in zip(nodes, values) for x in (b.fields(v) if is_starred(n) else [v])]


def display(b: Builder, node: ast.Tuple | ast.List | ast.Set) -> Value:
    """A tuple, list or set, written out."""
    values = [evaluate(b, n.value if isinstance(n, ast.Starred) else n) for n in node.elts]
    b.at(node)
    items = spread(b, node.elts, values)
    if isinstance(node, ast.Tuple) and items is not None:
        return b.tuple(items)
    made = calls.call(b, literal(lists.new_list), [literal(list), literal(len(items or ()))])
    if items is not None:
        buffer = b.load(made, "_items")
        for i, item in enumerate(items):
            operators.set_item(b, buffer, literal(i), item)
    else:
        for part, value in zip(node.elts, values):
            calls.call_method(b, made, "extend" if is_starred(part) else "append", value)
    if isinstance(node, ast.List):
        return made
    if isinstance(node, ast.Tuple):
        return calls.call(b, literal(tuple), [made])
    made = calls.call(b, literal(set), [made])
    # CPython adds these to the set from a frozenset, or some at a time.
    if items is None or (len(items) > 2 and all(known(x) is not UNKNOWN for x in items)):
        b.store(made, "_order", literal(sets.UNKNOWN))
    return made


def dictionary(b: Builder, node: ast.Dict) -> Value:
    pairs = [(k and evaluate(b, k), evaluate(b, v)) for k, v in zip(node.keys, node.values)]
    b.at(node)
    entries: dict[Any, Value] = {}
    for key, value in pairs:
        if key:
            entries[known(key)] = value
        elif is_struct(value.type, dict):
            entries |= calls.entries_of(b, value)
        else:
            entries[UNKNOWN] = value
    if 0 < len(entries) <= 2 * LONGEST_STRUCT and all(type(key) is str for key in entries):
        return calls.make_dict(b, entries)
    made = calls.call(b, literal(dict), [])
    for key, value in pairs:
        if key:
            operators.set_item(b, made, key, value)
        else:
            calls.call_method(b, made, "update", value)
    return made


def call(b: Builder, node: ast.Call, kept: bool = True) -> "fusion.Pending":
    first = b.routine.children.get(node.args[0]) if node.args else None
    if first and first.comprehension in FUSED:
        evaluate(b, node.func)  # so that the program relies on its being the builtin
        return comprehension(b, node.args[0])
    callee, *leading = callee_of(b, node.func)
    if calls.never_returns(callee.type):
        b.abandon()
    if chosen := indicators.where(b, callee, node):
        return chosen
    if fusion.takes_formulas(callee) and not any(map(is_starred, node.args)):
        parts: list[fusion.Pending] = []
        for part in node.args:
            parts = [*(fusion.before(b, x, part) for x in parts), pending(b, part)]
        b.at(node)
        if not node.keywords and (made := fusion.called(b, callee, parts)):
            return made
        ordered = id(known(callee)) not in fusion.REDUCING
        values = [fusion.worked_out(b, part, ordered) for part in parts]
    else:
        argument = used_up if known(callee) in CONSUMERS else evaluate
        values = [
            used_up(b, n.value) if isinstance(n, ast.Starred) else argument(b, n) for n in node.args
        ]
    kwargs: dict[str, Value] = {}
    for keyword in node.keywords:
        value = evaluate(b, keyword.value)
        kwargs |= {keyword.arg: value} if keyword.arg else keywords_in(b, value)
    if known(callee) is super and not values:
        values = [outer_variable(b, "__class__"), b.variables[b.routine.positional[0]]]
        return calls.call(b, callee, values)
    b.at(node)
    if not any(map(is_starred, node.args)) and (total := fusion.summed(b, callee, values, kwargs)):
        return total

    def finish(args: list[Value], i: int) -> Value:
        """Make the call, given what the arguments before number `i` have come to."""
        b.at(node)
        if i == len(values):
            return calls.call(b, callee, args, kwargs)
        if not is_starred(node.args[i]):
            return finish([*args, values[i]], i + 1)
        return b.split(values[i], lambda items: finish_spread(args, items, i))

    def finish_spread(args: list[Value], items: Value, i: int) -> Value:
        if operators.is_tuple(items.type):
            return finish([*args, *b.fields(items)], i + 1)
        rest = calls.call(b, literal(list), [items])
        for part, value in zip(node.args[i + 1 :], values[i + 1 :]):
            calls.call_method(b, rest, "extend" if is_starred(part) else "append", value)
        return finish([*args, b.struct(callouts.Rest, ("items",), [rest])], len(values))

    result = finish(leading, 0)
    if kept and not b.routine.ours and known(callee) in ITERATORS:  # it must remember its place
        b.at(node)
        return calls.call(b, literal(iter), [result]) if result.type is not OPAQUE else result
    return result


def keywords_in(b: Builder, value: Value) -> dict[str, Value]:
    """The entries of a dict that is spread with `**`. Its keys are learned by running the code."""
    if is_struct(value.type, dict):
        return calls.entries_of(b, value)
    node, keys = b.node, calls.call(b, literal(strings.keys_as_type), [value]).type
    if not is_struct(keys, dict):
        b.unsupported(
            f"`**` on a dict whose keys vary, or number over {LONGEST_STRUCT - 1}",
            "pass the dict itself.",
        )
    b.node = node
    return {name[1:]: operators.get_item(b, value, literal(name[1:])) for name in keys.names[1:]}


def owner_of(b: Builder, node: ast.Attribute) -> Value:
    return fusion.worked_out(b, pending(b, node.value), node.attr not in fusion.REDUCTIONS)


def callee_of(b: Builder, node: ast.expr) -> list[Value]:
    """What to call, and its first arguments. A method of a handle takes one call into CPython."""
    if not isinstance(node, ast.Attribute):
        return [evaluate(b, node)]
    owner = owner_of(b, node)
    b.at(node)
    if owner.type is OPAQUE:
        return [literal(method_caller(node.attr)), owner]
    if node.attr in changes.MUTATORS and not is_transparent(class_of(owner.type)):
        changes.before_change(b, node.value, owner)
    return [instances.get_attribute(b, owner, node.attr)]


def binary(b: Builder, node: ast.BinOp, wrap: bool = False) -> "fusion.Pending":
    """An operation. Under a constant mask, overflow loses only bits that are masked anyway."""

    def operand(part: ast.expr, low_bits_only: bool) -> "fusion.Pending":
        return binary(b, part, low_bits_only) if isinstance(part, ast.BinOp) else pending(b, part)

    if made := indicators.product(b, node):
        return made
    right: fusion.Pending
    if isinstance(node.op, ast.BitAnd) and isinstance(node.right, (ast.Name, ast.Constant)):
        mask = known(right := evaluate(b, node.right))
        left = operand(node.left, type(mask) is int and 0 <= mask < 2**63)
    else:
        inherited = wrap and isinstance(node.op, LOW_BITS_ONLY)
        left = fusion.before(b, operand(node.left, inherited), node.right)
        right = operand(node.right, inherited)
    b.at(node)
    if formula := fusion.operated(b, node.op, left, right):
        return formula
    left, right = fusion.worked_out(b, left), fusion.worked_out(b, right)
    wrap |= b.routine.code in UNCHECKED
    return operators.binary(b, OPERATORS[type(node.op)], left, right, wrap)


def unary(b: Builder, node: ast.UnaryOp) -> "fusion.Pending":
    operand = pending(b, node.operand)
    b.at(node)
    if formula := fusion.operated(b, node.op, operand):
        return formula
    value = fusion.worked_out(b, operand)
    if isinstance(node.op, ast.Not):
        return provenance.pythons(b, operators.negation(b, operators.truth(b, value)))
    return operators.unary(b, OPERATORS[type(node.op)], value)


def relation(b: Builder, op: ast.cmpop, left: Value, right: Value) -> Value:
    if type(op) in OPERATORS:
        return operators.binary(b, OPERATORS[type(op)], left, right)
    if isinstance(op, (ast.Is, ast.IsNot)):
        holds = operators.identical(b, left, right)
    else:
        holds = operators.contains(b, right, left)
    return holds if isinstance(op, (ast.Is, ast.In)) else operators.negation(b, holds)


def comparison(b: Builder, node: ast.Compare, left: Value | None = None, first: int = 0) -> Value:
    left = left or evaluate(b, node.left)
    right = evaluate(b, node.comparators[first])
    b.at(node)
    holds = relation(b, node.ops[first], left, right)
    if first + 1 == len(node.ops):
        return holds
    condition = operators.truth(b, holds)
    return b.choose(condition, lambda: comparison(b, node, right, first + 1), lambda: holds)


def attribute(b: Builder, node: ast.Attribute) -> Value:
    owner = owner_of(b, node)
    b.at(node)
    return instances.get_attribute(b, owner, node.attr)


def subscript(b: Builder, node: ast.Subscript) -> Value:
    owner, index = evaluate(b, node.value), evaluate(b, node.slice)
    b.at(node)
    if b.routine.code in UNCHECKED and index.type is INT and is_indexed(owner.type):
        return operators.method(b, "__at__", owner, index) or b.abandon()
    return operators.get_item(b, owner, index)


def is_indexed(of: Type) -> bool:
    return is_object(of, list) or is_struct(of, np.ndarray)


def slicing(b: Builder, node: ast.Slice) -> Value:
    parts = [evaluate(b, x) if x else literal(None) for x in (node.lower, node.upper, node.step)]
    return b.struct(slice, ("start", "stop", "step"), parts)


def formatted(b: Builder, node: ast.JoinedStr) -> Value:
    template, values = "", []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            values.append(evaluate(b, part.value))
            template += "{!" + chr(part.conversion) if part.conversion >= 0 else "{"
            if part.format_spec:
                values.append(evaluate(b, part.format_spec))
            template += ":{}}" if part.format_spec else "}"
        elif isinstance(part, ast.Constant):
            template += str(part.value).replace("{", "{{").replace("}", "}}")
    b.at(node)
    return calls.call(b, literal(strings.Text.format), [literal(template), *values])


def assignment(b: Builder, node: ast.NamedExpr) -> Value:
    value = evaluate(b, node.value)
    statements.assign(b, node.target, value)
    return value


def unpack(b: Builder, value: Value, before: int, after: int | None) -> list[Value]:
    """The items for `before` targets; or for those, a starred one and `after` more."""
    count = before + (after or 0)
    if operators.is_tuple(value.type):
        items = b.fields(value)
        if len(items) < count or (after is None and len(items) > count):
            b.abandon()
        if after is None:
            return items
        middle = calls.call(b, literal(list), [b.tuple(items[before : len(items) - after])])
        return [*items[:before], middle, *items[len(items) - after :]]
    if isinstance(value.type, Union):
        return b.fields(b.split(value, lambda one: b.tuple(unpack(b, one, before, after))))
    checked = [value, literal(count), literal(after is None)]
    whole = calls.call(b, literal(iteration.unpacked), checked)
    indices = [literal(i) for i in (*range(before), *range(-(after or 0), 0))]
    if after is not None:
        bounds = [literal(before), literal(-after or None), literal(None)]
        indices.insert(before, b.struct(slice, ("start", "stop", "step"), bounds))
    return [operators.get_item(b, whole, index) for index in indices]


HANDLERS: dict[type, Callable[[Builder, Any], Value]] = {
    ast.Constant: lambda b, node: calls.from_constant(b, node.value),
    ast.Name: variable,
    ast.Attribute: attribute,
    ast.Subscript: subscript,
    ast.Slice: slicing,
    **dict.fromkeys(
        (ast.Call, ast.BinOp, ast.UnaryOp), lambda b, node: fusion.worked_out(b, pending(b, node))
    ),
    ast.BoolOp: lambda b, node: conditions.boolean(b, node),
    ast.Compare: comparison,
    ast.IfExp: lambda b, node: conditions.conditional(b, node),
    ast.NamedExpr: assignment,
    ast.JoinedStr: formatted,
    ast.Lambda: closure,
    ast.Dict: dictionary,
    **dict.fromkeys((ast.Tuple, ast.List, ast.Set), display),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), comprehension),
}
