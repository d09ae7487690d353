"""Expressions, and the tests that narrow the types of variables."""

import ast
import builtins
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

from lazymc.compiler.frontend import calls, instances, operators, statements
from lazymc.compiler.frontend.builder import (
    UNKNOWN,
    UNSET,
    Builder,
    Meeting,
    Unreachable,
    known,
    literal,
)
from lazymc.compiler.frontend.comprehensions import FUSED
from lazymc.compiler.ir import Value
from lazymc.compiler.library import iteration, lists, strings
from lazymc.compiler.signatures import LONGEST_STRUCT
from lazymc.compiler.types import Cell, Const, Struct, Type, Union, is_object, union

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.MatMult: "matmul", ast.BitXor: "xor"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}
LOW_BITS_ONLY = (ast.Add, ast.Sub, ast.Mult, ast.BitXor, ast.BitOr)


def evaluate(b: Builder, node: ast.expr) -> Value:
    """The value of an expression."""
    handler = HANDLERS.get(type(node))
    if handler is None:
        b.at(node)
        b.unsupported(f"the expression `{ast.unparse(node)}`")
    return handler(b, node)


def variable(b: Builder, node: ast.Name) -> Value:
    name, routine = node.id, b.routine
    if name in b.variables or name in routine.locals:
        value = b.variables.get(name, UNSET)
        return b.bound(b.load(value, "value") if is_object(value.type, Cell) else value)
    return outer_variable(b, name)


def outer_variable(b: Builder, name: str) -> Value:
    """A global, a builtin, or a variable in the closure of a function that CPython made."""
    callee, scope, ours = b.instance.params[0], b.routine.scope, b.routine.ours
    if isinstance(callee, Const) and name in callee.value.__code__.co_freevars:
        function: FunctionType = callee.value
        cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
        return calls.from_python(b, id(cell), lambda: cell.cell_contents, ours)
    return calls.from_python(
        b,
        (id(scope), name),
        lambda: scope[name] if name in scope else getattr(builtins, name),
        ours,
    )


def closure(b: Builder, node: Any) -> Value:
    """The function that a `def`, lambda or comprehension makes."""
    routine = b.routine.children[node]
    b.at(node)
    if routine is None:
        b.unsupported("this function, whose source is not as it was when it was loaded")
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
    items = evaluate(b, node.generators[0].iter)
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
    return calls.call(b, literal(tuple if isinstance(node, ast.Tuple) else set), [made])


def dictionary(b: Builder, node: ast.Dict) -> Value:
    pairs = [(k and evaluate(b, k), evaluate(b, v)) for k, v in zip(node.keys, node.values)]
    b.at(node)
    entries: dict[Any, Value] = {}
    for key, value in pairs:
        if key:
            entries[known(key)] = value
        elif isinstance(value.type, Struct) and value.type.kind is dict:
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


def call(b: Builder, node: ast.Call) -> Value:
    first = b.routine.children.get(node.args[0]) if node.args else None
    if first and first.comprehension in FUSED:
        return comprehension(b, node.args[0])
    callee = evaluate(b, node.func)
    if calls.never_returns(callee.type):
        b.abandon()
    values = [evaluate(b, n.value if isinstance(n, ast.Starred) else n) for n in node.args]
    kwargs: dict[str, Value] = {}
    for keyword in node.keywords:
        value = evaluate(b, keyword.value)
        kwargs |= {keyword.arg: value} if keyword.arg else calls.entries_of(b, value)
    if known(callee) is super and not values:
        values = [outer_variable(b, "__class__"), b.variables[b.routine.positional[0]]]
        return calls.call(b, callee, values)

    def finish(values: list[Value]) -> Value:
        for i, (part, value) in enumerate(zip(node.args, values)):
            if is_starred(part) and isinstance(value.type, Union):
                return b.split(value, lambda one, i=i: finish([*values[:i], one, *values[i + 1 :]]))  # type: ignore[misc]
        b.at(node)
        args = spread(b, node.args, values)
        if args is not None:
            return calls.call(b, callee, args, kwargs)
        if kwargs or sum(map(is_starred, node.args)) > 1 or not is_starred(node.args[-1]):
            b.unsupported("`*` on a sequence of unknown length, other than as the last argument")
        return calls.call_with_rest(b, callee, values[:-1], values[-1])

    return finish(values)


def binary(b: Builder, node: ast.BinOp, wrap: bool = False) -> Value:
    """An operation. Under a constant mask, overflow loses only bits that are masked anyway."""

    def operand(part: ast.expr, low_bits_only: bool) -> Value:
        return binary(b, part, low_bits_only) if isinstance(part, ast.BinOp) else evaluate(b, part)

    if isinstance(node.op, ast.BitAnd) and isinstance(node.right, (ast.Name, ast.Constant)):
        mask = known(right := evaluate(b, node.right))
        left = operand(node.left, type(mask) is int and 0 <= mask < 2**63)
    else:
        inherited = wrap and isinstance(node.op, LOW_BITS_ONLY)
        left, right = operand(node.left, inherited), operand(node.right, inherited)
    b.at(node)
    return operators.binary(b, OPERATORS[type(node.op)], left, right, wrap)


def unary(b: Builder, node: ast.UnaryOp) -> Value:
    value = evaluate(b, node.operand)
    b.at(node)
    if isinstance(node.op, ast.Not):
        return operators.negation(b, operators.truth(b, value))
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


def boolean(b: Builder, node: ast.BoolOp) -> Value:
    done, conjunction = Meeting(), isinstance(node.op, ast.And)
    with suppress(Unreachable):
        for part in node.values[:-1]:
            onward, settled = Meeting(), Meeting()
            value = test(b, part, *((onward, settled) if conjunction else (settled, onward)))
            result = value or literal(not conjunction)
            b.follow(settled, lambda result=result: result, done)  # type: ignore[misc]
            b.resume(onward)
        b.arrive(done, evaluate(b, node.values[-1]))
    return b.resume(done)


def conditional(b: Builder, node: ast.IfExp) -> Value:
    yes, no, done = Meeting(), Meeting(), Meeting()
    branch(b, node.test, yes, no)
    b.follow(yes, lambda: evaluate(b, node.body), done)
    b.follow(no, lambda: evaluate(b, node.orelse), done)
    return b.resume(done)


def branch(b: Builder, node: ast.expr, yes: Meeting, no: Meeting) -> None:
    """End the current path at `yes` or `no`, by the truth of an expression."""
    with suppress(Unreachable):
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            branch(b, node.operand, no, yes)
        elif isinstance(node, ast.BoolOp):
            for part in node.values[:-1]:
                onward = Meeting()
                branch(b, part, *((onward, no) if isinstance(node.op, ast.And) else (yes, onward)))
                b.resume(onward)
            branch(b, node.values[-1], yes, no)
        else:
            test(b, node, yes, no)


def test(b: Builder, node: ast.expr, yes: Meeting, no: Meeting) -> Value | None:
    """Like `branch`, narrowing a variable that is tested. Returns the value, unless a bool."""
    match node:
        case ast.Call(ast.Name("isinstance"), [ast.Name(name), classes]) if is_union(b, name):
            asked = known(evaluate(b, classes))
            if asked is not UNKNOWN:
                condition = instances.test_instance(b, variable(b, node.args[0]), asked)  # type: ignore[arg-type]
                fork_on(b, condition, name, lambda of: instances.is_instance(of, asked), yes, no)
                return None
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
            if is_union(b, name):
                wanted, condition = isinstance(op, ast.Is), evaluate(b, node)
                fork_on(b, condition, name, lambda of: is_none(of) == wanted, yes, no)
                return None
    value = evaluate(b, node)
    b.at(node)
    condition = operators.truth(b, value)
    if isinstance(node, ast.Name) and is_union(b, node.id):
        fork_on(b, condition, node.id, lambda of: False if is_none(of) else None, yes, no)
    else:
        b.fork(condition, yes, no)
    return None if condition is value else value


def is_none(of: Type) -> bool:
    return isinstance(of, Const) and of.value is None


def is_union(b: Builder, name: str) -> bool:
    return name in b.variables and isinstance(b.variables[name].type, Union)


def fork_on(
    b: Builder,
    condition: Value,
    name: str,
    answer: Callable[[Type], bool | None],
    yes: Meeting,
    no: Meeting,
) -> None:
    """Fork, and in each arm keep only the types of a variable that can give its answer."""
    arms = {True: Meeting(), False: Meeting()}
    value = b.variables[name]
    assert isinstance(value.type, Union)
    b.fork(condition, arms[True], arms[False])
    for outcome, end in ((True, yes), (False, no)):
        possible = tuple(of for of in value.type.members if answer(of) in (outcome, None))
        with suppress(Unreachable):
            b.resume(arms[outcome])
            b.variables[name] = b.convert(value, union(possible))
            b.arrive(end)


def attribute(b: Builder, node: ast.Attribute) -> Value:
    owner = evaluate(b, node.value)
    b.at(node)
    return instances.get_attribute(b, owner, node.attr)


def subscript(b: Builder, node: ast.Subscript) -> Value:
    owner, index = evaluate(b, node.value), evaluate(b, node.slice)
    b.at(node)
    return operators.get_item(b, owner, index)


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
        else:
            template += part.value.replace("{", "{{").replace("}", "}}")  # type: ignore[attr-defined]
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
    ast.Call: call,
    ast.BinOp: binary,
    ast.UnaryOp: unary,
    ast.BoolOp: boolean,
    ast.Compare: comparison,
    ast.IfExp: conditional,
    ast.NamedExpr: assignment,
    ast.JoinedStr: formatted,
    ast.Lambda: closure,
    ast.Dict: dictionary,
    **dict.fromkeys((ast.Tuple, ast.List, ast.Set), display),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), comprehension),
}
