"""A function as a graph of single statements, so that runs can be stopped between any two."""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import field
from types import CodeType
from typing import Any

from lazymc.compiler.source import Definition, body_of, copy_tree
from lazymc.deferred import dataclass

# Variables and functions of the graph's own, with names that no user could write.
ARM, RESULT, CALLEE, SINGLE = "<arm>", "<result>", "<callee>", "<single>"
ITEMS, MORE, NEXT = "<items>", "<more>", "<next>"
DELAYED = (ast.FunctionDef, ast.Lambda, ast.ClassDef)
COMPREHENSIONS = (ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)
UNSUPPORTED = (ast.Nonlocal, ast.Global, ast.Yield, ast.YieldFrom, ast.Await, ast.ClassDef)


class Unmergeable(BaseException):
    """The state of a run cannot be told from its variables. No `except Exception` swallows it."""


@dataclass(eq=False)
class Node:
    """One statement. If it has several `targets`, it sets `ARM` to say which comes next."""

    code: CodeType | None
    reads: set[str] = field(default_factory=set)
    sets: set[str] = field(default_factory=set)
    targets: list["Node"] = field(default_factory=list)
    live: set[str] = field(default_factory=set)  # the variables that may be read from here on
    endless: bool = False  # whether it is the test of a `while`
    rank: int = 0  # a node comes after all that lead to it, but for the turns of loops


class Flow:
    """The graph of one function, which is built from its end backwards."""

    def __init__(self, definition: Definition, filename: str) -> None:
        body = copy_tree(body_of(definition))
        everything = [part for statement in body for part in ast.walk(statement)]
        if any(isinstance(part, UNSUPPORTED) for part in everything):
            raise Unmergeable
        self.filename, self.names = filename, (f"<{i}>" for i in itertools.count())
        self.mentions = [part.id for part in everything if isinstance(part, ast.Name)]
        self.inner = {(x.lineno, x.name): x for x in everything if isinstance(x, ast.FunctionDef)}
        self.nodes: list[Node] = []
        self.end = self.add(Node(None, {RESULT}))
        self.start = self.block(body, self.assign(RESULT, "None", definition, self.end), ())
        delayed = (part for part in everything if isinstance(part, DELAYED))
        self.find_live(set().union(*(names_in(part) for part in delayed)))

    def add(self, node: Node) -> Node:
        node.rank = -len(self.nodes)
        self.nodes.append(node)
        return node

    def find_live(self, always: set[str]) -> None:
        size = -1
        while size < (size := sum(len(node.live) for node in self.nodes)):
            for node in self.nodes:
                after = set().union(*(target.live for target in node.targets))
                node.live = node.reads | (after - node.sets) | always

    def simple(self, statement: ast.stmt, *targets: Node) -> Node:
        """The node of a statement that runs whole."""
        whole = isinstance(statement, (ast.Try, ast.With, ast.FunctionDef))
        marked = statement if whole else CallMarker().visit(copy_tree(statement))
        code = compile(ast.fix_missing_locations(ast.Module([marked], [])), self.filename, "exec")
        assigned = statement.targets if isinstance(statement, ast.Assign) else []
        set_names = {name for target in assigned for name in plain_names(target)}
        parts = (x for x in ast.walk(statement) if isinstance(x, ast.Name))
        reads = {x.id for x in parts if x not in set_names}
        return self.add(Node(code, reads, {x.id for x in set_names}, list(targets)))

    def assign(self, name: str, value: Any, where: Any, *targets: Node) -> Node:
        return self.simple(assignment(name, value, where), *targets)

    def block(self, body: list[ast.stmt], after: Node, loop: tuple[Node, ...]) -> Node:
        """The first node of some statements. `loop` has where `break` and `continue` go."""
        for statement in reversed(self.inlined(body)):
            before = self.sums_in(statement)
            after = self.statement(statement, after, loop)
            after = self.block(before, after, ()) if before else after
        return after

    def statement(self, node: ast.stmt, after: Node, loop: tuple[Node, ...]) -> Node:
        match node:
            case ast.Return(value):
                return self.assign(RESULT, value or "None", node, self.end)
            case ast.Break() | ast.Continue():
                return loop[isinstance(node, ast.Continue)]
            case ast.If(test, yes, no):
                arms = self.block(no, after, loop), self.block(yes, after, loop)
                return self.assign(ARM, truth(test), node, *arms)
            case ast.Match(_, cases):
                targets = [self.block(case.body, after, loop) for case in cases]
                for number, case in enumerate(cases):
                    case.body = [assignment(ARM, str(number), node)]
                cases.append(ast.match_case(ast.MatchAs(), None, [assignment(ARM, "-1", node)]))
                if isinstance(cases[-2].pattern, ast.MatchAs) and not cases[-2].guard:
                    del cases[-1]
                return self.simple(node, *targets, after)
            case ast.For() | ast.While():
                return self.loop(node, after, loop)
        jumps = (ast.Return, ast.Break, ast.Continue)
        if not isinstance(node, DELAYED) and any(isinstance(x, jumps) for x in ast.walk(node)):
            raise Unmergeable
        return self.simple(node, after)

    def loop(self, node: ast.For | ast.While, after: Node, outer: tuple[Node, ...]) -> Node:
        """All runs end a turn before any begins the next, so that they can meet."""
        done, turned = self.block(node.orelse, after, outer), self.add(Node(None))
        body = self.block(node.body, turned, (after, turned))
        if isinstance(node, ast.While):
            head = self.assign(ARM, truth(node.test), node, done, body)
            turned.targets, head.endless = [head], True
            return head
        left = ast.Name(next(self.names), ast.Load())  # the items that are left
        pair = ast.Tuple([node.target, ast.Name(left.id, ast.Store())], ast.Store())
        body = self.simple(ast.copy_location(ast.Assign([pair], call(NEXT, left)), node), body)
        turned.targets = [head := self.assign(ARM, call(MORE, left), node, done, body)]
        return self.assign(left.id, call(ITEMS, node.iter), node, head)

    # --- Sums ----------------------------------------------------------------------------------

    def inlined(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """Some statements, without a list that is made only to be summed by the next."""
        for i, (statement, following) in enumerate(itertools.pairwise(body)):
            match statement:
                case ast.Assign([ast.Name(name)], value) if self.mentions.count(name) == 2:
                    for _, total in unconditional(following):
                        summed = operand_of_sum(total)
                        if getattr(summed, "id", "") == name and as_comprehension(value):
                            total.func = total.func if total.args else ast.Name("sum", ast.Load())
                            total.args = [value]
                            return self.inlined(body[:i] + body[i + 1 :])
        return body

    def sums_in(self, statement: ast.stmt) -> list[ast.stmt]:
        """Take each sum of a comprehension out of a statement, as loops to run before it."""
        before: list[ast.stmt] = []
        others: list[ast.Call] = []
        for put, total in list(unconditional(statement)):
            if not (terms := as_comprehension(operand_of_sum(total))):
                others.append(total)
            elif all(total in ast.walk(other) for other in others):  # none has run before it
                name = next(self.names)
                own = set().union(*(names_in(loop.target) for loop in terms.generators))
                outside = set(ast.walk(terms.generators[0].iter))
                for part in ast.walk(terms):
                    if isinstance(part, ast.Name) and part.id in own and part not in outside:
                        part.id += name
                    elif isinstance(part, ast.arg) and part.arg in own:  # of a lambda in a term
                        part.arg += name
                by_numpy = isinstance(total.func, ast.Attribute) and len(total.args) > 0
                term = ast.Call(total.func, [terms.elt], []) if by_numpy else terms.elt
                more = ast.BinOp(ast.Name(name, ast.Load()), ast.Add(), term)
                inner: ast.stmt = assignment(name, more, statement)
                for loop in reversed(terms.generators):
                    for test in reversed(loop.ifs):
                        inner = ast.copy_location(ast.If(test, [inner], []), statement)
                    inner = ast.For(loop.target, loop.iter, [inner], [])
                    ast.copy_location(inner, statement)
                before += [assignment(name, "0", statement), inner]
                put(ast.Name(name, ast.Load()))
        return before


class CallMarker(ast.NodeTransformer):
    """Passes each callee through `CALLEE`, but for those in code that runs later."""

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        if getattr(node.func, "id", "") not in (ITEMS, MORE, NEXT):
            node.func = ast.copy_location(call(CALLEE, node.func), node.func)
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.Lambda:
        return node


def unconditional(node: Any) -> Iterator[tuple[Any, ast.Call]]:
    """The calls that a statement is sure to make once, each with a function that replaces it."""
    names = {ast.If: ["test"], ast.IfExp: ["test"], ast.For: ["iter"]}.get(type(node), node._fields)
    simple = isinstance(node, (ast.If, ast.For)) or not hasattr(node, "body")
    if isinstance(node, (*COMPREHENSIONS, ast.BoolOp)) or not (simple or type(node) is ast.IfExp):
        return
    for name in filter(vars(node).__contains__, names):
        value = getattr(node, name)
        holder, places = (value, range(len(value))) if type(value) is list else (vars(node), [name])
        for place in places:
            if isinstance(part := holder[place], ast.AST):
                if isinstance(part, ast.Call):
                    yield (lambda new, at=place, own=holder: own.__setitem__(at, new)), part
                if not as_comprehension(operand_of_sum(part)):
                    yield from unconditional(part)


def operand_of_sum(node: ast.AST) -> ast.expr | None:
    """The `x` of `sum(x)`, `np.sum(x)` or `x.sum()`."""
    match node:
        case ast.Call(ast.Name("sum") | ast.Attribute(ast.Name("np" | "numpy"), "sum"), [x], []):
            return x
        case ast.Call(ast.Attribute(x, "sum"), [], []):
            return x
    return None


def as_comprehension(node: ast.expr | None) -> ast.GeneratorExp | ast.ListComp | None:
    """A comprehension; or one that makes the same choices as `sample(dist, size=n)`."""
    match node:
        case ast.GeneratorExp() | ast.ListComp():
            return node
        case ast.Call(
            ast.Name("sample") | ast.Attribute(attr="sample"), [dist], [ast.keyword("size", size)]
        ) if not isinstance(size, (ast.Tuple, ast.List)):
            names = ast.Name("<dist>", ast.Store()), ast.Name("<dist>", ast.Load())
            loop = ast.comprehension(names[0], call(SINGLE, dist, size), [], 0)
            return ast.GeneratorExp(ast.Call(node.func, [names[1]], []), [loop])
    return None


def assignment(name: str, value: ast.expr | str, where: Any) -> ast.stmt:
    made = ast.Constant(ast.literal_eval(value)) if isinstance(value, str) else value
    return ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], made), where)


def call(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(args), [])


def truth(test: ast.expr) -> ast.expr:
    return ast.IfExp(test, ast.Constant(1), ast.Constant(0))


def names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def plain_names(target: ast.expr) -> list[ast.Name]:
    """The variables that an assignment to a target sets."""
    if isinstance(target, (ast.Tuple, ast.List)):
        return [name for part in target.elts for name in plain_names(part)]
    return [target] if isinstance(target, ast.Name) else []
