"""The source pass: give every call in a function an address.

    for x in xs:                     for __index1, x in enumerate(xs):
        y = sample(f(x))      ->         y = sample_at(mix(__here ^ SITE2, __index1),
                                                       at(f, mix(__here ^ SITE1, __index1))(x))

Sites are numbered in order, not by line, so that a comment changes no address. Nested functions
are left alone: each gets its own twin when it is first called.
"""

import ast
import builtins
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

from lazymc.compiler.hashing import mix, scramble
from lazymc.compiler.primitives import compiled
from lazymc.compiler.source import Definition, body_of, copy_tree
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.errors import Arithmetic, ModelError, fail
from lazymc.language.weights import UNNAMED

HERE, INDEX = "__here", "__index"  # a twin's address, and how its loops' counters begin
UNKNOWN = object()
Assumptions = dict[tuple[str, ...], Any]  # the `essence` of each global callee, by its dotted name
OBSERVE_OPTIONS = {"weights", "skip_missing"}
MOST_TURNS = 50_000_000  # of one `while` loop
# By the identity of a function that is short for a `sample`: what makes its distribution.
SHORTHANDS: dict[int, Callable[..., Distribution]] = {}
# A call of one of these methods gets no address. If it does make choices, they are counted.
CONTAINER_METHODS = frozenset(
    name for kind in (list, dict, set, str) for name in dir(kind) if not name.startswith("_")
) - {"update"} | {"log_prob", "sum", "mean", "min", "max", "reshape", "dot", "any", "all"}


@dataclass(frozen=True)
class Helpers:
    """The functions that rewritten code calls, and those that the pass looks out for."""

    at: Callable[..., Any]
    direct: Callable[..., Any]
    labelled: Callable[..., Any]
    here: Callable[..., Any]
    sample: Callable[..., Any]
    sample_at: Callable[..., Any]
    may_choose: Callable[[Any], bool]


def thread_addresses(
    node: Definition, code: CodeType, scope: dict[str, Any], helpers: Helpers
) -> tuple[ast.FunctionDef | None, Assumptions]:
    """A definition that takes its address as its first argument, or None if it would not use it.

    It is right for as long as the assumptions hold.
    """
    stored = {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and type(x.ctx) is ast.Store}
    local = stored.union(code.co_varnames, code.co_cellvars, code.co_freevars)
    arguments = copy_tree(node.args)
    first = [*arguments.posonlyargs, *arguments.args][:1]
    threader = Threader(scope, local, helpers, first[0].arg if first else "")
    body = threader.statements(copy_tree(body_of(node)))
    if not (threader.sites or threader.changed):
        return None, threader.assumed
    arguments.posonlyargs.insert(0, ast.arg(HERE))
    twin: Any = ast.parse("def twin(): pass").body[0]
    twin.name, twin.args, twin.body = code.co_name, arguments, body
    return ast.fix_missing_locations(ast.copy_location(twin, node)), threader.assumed


def look_up(scope: dict[str, Any], path: tuple[str, ...]) -> Any:
    found = scope.get(path[0], getattr(builtins, path[0], UNKNOWN))
    for name in path[1:]:
        found = getattr(found, name, UNKNOWN) if isinstance(found, ModuleType) else UNKNOWN
    return found


def essence(callee: Any, helpers: Helpers) -> Any:
    """All that the pass goes by in a callee. It keeps no object of the user's alive."""
    ours = isinstance(callee, type | FunctionType) and str(callee.__module__).startswith("lazymc.")
    if callee is UNKNOWN or callee is super or (ours and "<" not in callee.__qualname__):
        return callee
    return helpers.may_choose(callee)


def still_hold(assumed: Assumptions, scope: dict[str, Any], helpers: Helpers) -> bool:
    return all(essence(look_up(scope, path), helpers) is was for path, was in assumed.items())


def refuse_endless_loop() -> NoReturn:
    fail(
        f"this loop has gone round {MOST_TURNS:,} times, which is the limit",
        "see that it ends for every value of the random choices.",
        Arithmetic.SIZE,
    )


def constant(value: Any) -> ast.Constant:
    """A node for any Python object, which `compile_rewritten` and the compiler both take."""
    return ast.Constant(value)


def call(function: Any, *args: ast.expr) -> ast.Call:
    """A call of a Python object that no name need lead to."""
    return ast.Call(constant(function), list(args), [])


def fixed_distribution(callee: Any, node: ast.Call) -> Distribution | None:
    """What a call makes, if that is one of our distributions with valid literal parameters."""
    ours = isinstance(callee, type) and callee.__module__.startswith("lazymc.distributions.")
    numbers = [getattr(argument, "value", None) for argument in node.args]
    if ours and not node.keywords and all(type(number) in (int, float) for number in numbers):
        with suppress(ModelError, TypeError):
            made = callee(*numbers)
            return made if isinstance(made, Distribution) else None
    return None


def as_tuple(size: ast.expr) -> ast.expr:
    """A `size` that is written as a list, as a tuple, whose length the compiler knows."""
    if isinstance(size, ast.List):
        return ast.copy_location(ast.Tuple(size.elts, ast.Load()), size)
    return size


def label_of(target: ast.expr) -> str | None:
    """The name that an assignment gives to a value, or that an observed expression goes by."""
    match getattr(target, "original", target):
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(slice=ast.Constant(str(name))):
            return name
        case ast.Subscript(value):
            return label_of(value)
    return None


class Threader(ast.NodeTransformer):
    """Rewrites the body of one function, in place."""

    def __init__(self, scope: dict[str, Any], local: set[str], helpers: Helpers, first: str):
        self.scope, self.local, self.helpers, self.first = scope, local, helpers, first
        self.sites = 0
        self.changed = False  # whether a loop has been given a limit, or an observation a name
        self.indices: list[str] = []  # of the loops around the current node
        self.labels: dict[ast.AST, str] = {}
        self.assumed: Assumptions = {}

    def statements(self, body: list[ast.stmt]) -> list[ast.stmt]:
        holder = ast.Module(body, [])
        self.generic_visit(holder)
        return holder.body

    def visit(self, node: ast.AST) -> Any:
        self.sites += getattr(node, "sites", 0)  # those of any code that it stands for
        return super().visit(node)

    def address(self, leaf: bool = False) -> ast.expr:
        """The address of a new site. Only that of a `leaf`, with none below it, may go unmixed."""
        self.sites += 1
        site = ast.Constant(scramble(self.sites))
        address: ast.expr = ast.BinOp(ast.Name(HERE, ast.Load()), ast.BitXor(), site)
        for index in self.indices:
            address = call(mix, address, ast.Name(index, ast.Load()))
        return address if leaf or self.indices else call(mix, address, ast.Constant(0))

    def resolve(self, node: ast.expr) -> Any:
        """What a global name, or a member of a module, stands for now."""
        path: tuple[str, ...] = ()
        while isinstance(node, ast.Attribute):
            path = (node.attr, *path)
            node = node.value
        if not isinstance(node, ast.Name) or node.id in self.local:
            return UNKNOWN
        known = look_up(self.scope, path := (node.id, *path))
        self.assumed[path] = essence(known, self.helpers)
        return known

    def needs_address(self, callee: ast.expr) -> bool:
        known = self.resolve(callee)
        if known is UNKNOWN:
            return not (isinstance(callee, ast.Attribute) and callee.attr in CONTAINER_METHODS)
        return self.helpers.may_choose(known)

    # --- Calls ---------------------------------------------------------------------------------

    def visit_Call(self, node: ast.Call) -> ast.expr:
        known, name, label = self.resolve(node.func), label_of(node.func), self.labels.get(node)
        if id(known) in SHORTHANDS:
            node.func = constant(SHORTHANDS[id(known)])
            self.generic_visit(node)
            args = [self.address(leaf=True), node, ast.Constant(None), ast.Constant(label)]
            return ast.copy_location(call(self.helpers.sample_at, *args), node)
        needs_address = self.needs_address(node.func)
        plain = not any(isinstance(argument, ast.Starred) for argument in node.args)
        keywords = {keyword.arg for keyword in node.keywords}
        unnamed = plain and len(node.args) < 3 and keywords <= {"size"}
        self.generic_visit(node)
        made = fixed_distribution(known, node)
        if made is not None:  # CPython need not build it in every run
            return ast.copy_location(ast.IfExp(call(compiled), node, constant(made)), node)
        if known is self.helpers.here:
            return ast.copy_location(self.address(), node)
        if known is super and not node.args:  # the first argument is about to be the address
            node.args = [ast.Name("__class__", ast.Load()), ast.Name(self.first, ast.Load())]
        elif known is self.helpers.sample:
            node.func = constant(self.helpers.sample_at)
            node.args[1:2] = map(as_tuple, node.args[1:2])
            for keyword in node.keywords:
                keyword.value = as_tuple(keyword.value) if keyword.arg == "size" else keyword.value
            node.args.insert(0, self.address(leaf=True))
            if label and unnamed and len(node.args) == 2 and not node.keywords:
                node.args += [ast.Constant(None), ast.Constant(label)]  # quicker than by keyword
            elif label and unnamed:
                node.keywords.append(ast.keyword("name", ast.Constant(label)))
        elif name == "sample" and label and unnamed:
            node.func = call(self.helpers.labelled, node.func, self.address(), ast.Constant(label))
        elif needs_address:
            node.func = call(self.helpers.at, node.func, self.address())
            if not plain or any(keyword.arg is None for keyword in node.keywords):
                node.func = call(self.helpers.direct, node.func)
        elif name == "observe" and plain and len(node.args) == 2 and keywords <= OBSERVE_OPTIONS:
            node.args.append(ast.Constant(observed := label_of(node.args[1])))
            self.changed |= observed not in (None, UNNAMED)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        self.visit(node.args)  # its defaults are evaluated here
        node.decorator_list = [
            ast.copy_location(call(self.helpers.at, self.visit(one), self.address()), one)
            for one in node.decorator_list
        ]
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        self.visit(node.args)
        return node

    def visit_ClassDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_AsyncFunctionDef = visit_arg = visit_Raise = visit_ClassDef

    # --- Labels --------------------------------------------------------------------------------

    def label(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
                for pair in zip(targets, values):
                    self.label(*pair)
            case _, ast.IfExp(_, body, orelse):
                self.label(target, body)
                self.label(target, orelse)
            case _, ast.ListComp(element):
                self.label(target, element)
            case _ if name := label_of(target):
                self.labels[value] = name

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.label(node.targets[0], node.value)
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign | ast.NamedExpr) -> ast.AST:
        if node.value:
            self.label(node.target, node.value)
            node.value = self.visit(node.value)
        return node

    visit_NamedExpr = visit_AnnAssign

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        for key, value in zip(node.keys, node.values):
            if isinstance(key, ast.Constant) and isinstance(key.value, str):
                self.labels[value] = key.value
        return self.generic_visit(node)

    # --- Loops ---------------------------------------------------------------------------------

    def enter_loop(self) -> tuple[str, int]:
        """The variable that will count a loop's iterations, and the number of sites before it."""
        self.indices.append(f"{INDEX}{len(self.indices) + 1}")
        return self.indices[-1], self.sites

    def leave_loop(self, node: ast.For | ast.comprehension, index: str, sites: int) -> None:
        self.indices.pop()
        if self.sites > sites:
            node.target = ast.Tuple([ast.Name(index, ast.Store()), node.target], ast.Store())
            node.iter = ast.copy_location(call(enumerate, node.iter), node.iter)

    def visit_For(self, node: ast.For) -> ast.stmt:
        node.iter = self.visit(node.iter)
        loop = self.enter_loop()
        node.body = self.statements(node.body)
        self.leave_loop(node, *loop)
        node.orelse = self.statements(node.orelse)
        return node

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        index, sites = self.enter_loop()
        node.test, node.body = self.visit(node.test), self.statements(node.body)
        self.indices.pop()
        counted = self.sites > sites
        node.orelse = self.statements(node.orelse)
        if "THREADED" not in self.scope:  # the library's own loops have limits of their own
            over = ast.Compare(ast.Name(index, ast.Load()), [ast.Gt()], [ast.Constant(MOST_TURNS)])
            node.body.insert(0, ast.If(over, [ast.Expr(call(refuse_endless_loop))], []))
            self.changed = True
        elif not counted:
            return [node]
        count = ast.AugAssign(ast.Name(index, ast.Store()), ast.Add(), ast.Constant(1))
        node.body.insert(0, count)
        start = ast.Assign([ast.Name(index, ast.Store())], ast.Constant(0))
        return [ast.copy_location(start, node), node]

    def visit_ListComp(self, node: Any) -> Any:
        loops = []
        for generator in node.generators:
            generator.iter = self.visit(generator.iter)
            loops.append((generator, *self.enter_loop()))
            generator.ifs = [self.visit(test) for test in generator.ifs]
        for part in ("key", "value") if isinstance(node, ast.DictComp) else ("elt",):
            setattr(node, part, self.visit(getattr(node, part)))
        for loop in reversed(loops):
            self.leave_loop(*loop)
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp
