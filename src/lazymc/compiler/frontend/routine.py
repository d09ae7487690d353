"""What can be known of a function from its text: its variables, closures and live ranges."""

import ast
from collections import Counter
from types import CodeType
from typing import Any

from lazymc.compiler.frontend.comprehensions import COMPREHENSIONS, as_function, consumer_of
from lazymc.compiler.source import Definition, body_of, definition, nested_code
from lazymc.errors import is_ours

Names = frozenset[str]
EMPTY: Names = frozenset()

_routines: dict[tuple[int, int], "Routine"] = {}


def routine_of(code: CodeType, scope: dict[str, Any]) -> "Routine | None":
    """The routine for some code with these globals, if it has source."""
    key = (id(code), id(scope))  # a routine keeps both alive
    if key in _routines and _routines[key].is_outdated():
        del _routines[key]
    if key not in _routines and (node := definition(code)):
        _routines[key] = Routine(node, code, scope)
    return _routines.get(key)


class Routine:
    """A function, lambda or comprehension.

    An `immediate` routine is a comprehension that has finished by the time its parent goes on, so
    it can take the parent's variables by value. It has the code object of that parent.
    """

    def __init__(
        self, node: Definition, code: CodeType, scope: dict[str, Any], comprehension: str = ""
    ) -> None:
        self.code, self.scope, self.args, self.body = code, scope, node.args, body_of(node)
        self.comprehension = comprehension  # what it makes: "list", "sum", "generator", ...
        self.immediate = comprehension not in ("", "generator")
        self.__name__ = f"<{comprehension}>" if comprehension else code.co_name
        self.ours = is_ours(code.co_filename)
        args = node.args
        self.positional = [arg.arg for arg in (*args.posonlyargs, *args.args)]
        rest = [arg.arg for arg in (*args.kwonlyargs, args.vararg, args.kwarg) if arg]
        self.params = self.positional + rest
        self.generator = False
        self.children: dict[ast.AST, Routine | None] = {}
        self.stores = Counter(self.params)
        self.loads: set[str] = set()
        self.nonlocals: set[str] = set()  # outer variables that it or its children assign
        self.globals: set[str] = set()
        self.escaping: set[str] = set()  # variables used by closures that may outlive this line
        self.unsettled: set[str] = set()  # those that change after such a closure is made
        self.reads: dict[ast.AST, Names] = {}  # of each statement, leaving out those within it
        self.assigns: dict[ast.AST, Names] = {}  # of each loop
        self.live_after: dict[ast.AST, Names] = {}
        self.live_at_head: dict[ast.AST, Names] = {}
        self.builtins: set[str] = set()  # names that it or its children take to be builtins'
        self._numbers: dict[ast.AST, int] = {}
        self._written: list[str] = []
        self._declared: set[str] = set()
        for statement in self.body:
            self.scan(statement, set(), False)
        self.locals = set(self.stores) - self._declared - self.globals
        self.free = sorted((self.loads | self.nonlocals) - self.locals - self.globals)
        self.cells = sorted(self.locals & (self.nonlocals | (self.escaping & self.unsettled)))
        self.always_live = frozenset(self.cells + self.free)
        self.live(self.body, EMPTY, EMPTY, EMPTY)

    def is_outdated(self) -> bool:
        """Whether a global has since hidden a builtin such as `sum`."""
        return not self.scope.keys().isdisjoint(self.builtins)

    def number_of(self, statement: ast.AST) -> int:
        """A number above 0 that no other statement of the routine has."""
        return self._numbers.setdefault(statement, len(self._numbers) + 1)

    # --- Variables -----------------------------------------------------------------------------

    def store(self, name: str, looping: bool) -> None:
        self.stores[name] += 1
        self._written.append(name)
        if looping or name in self.escaping:
            self.unsettled.add(name)

    def scan(self, node: Any, reads: set[str], looping: bool) -> None:
        """Note the variables that a node reads and writes, in the order of evaluation."""
        kind = type(node)
        if kind is ast.Name:
            if type(node.ctx) is ast.Load:
                reads.add(node.id)
            else:
                self.store(node.id, looping)
        elif kind in COMPREHENSIONS:
            self.scan_comprehension(node, COMPREHENSIONS[kind], reads, looping)
        elif kind is ast.Call and (consumer := consumer_of(node, self.code, self.scope)):
            self.builtins.add(node.func.id)
            self.scan_comprehension(node.args[0], consumer, reads, looping)
            for part in (node.func, *node.args[1:], *node.keywords):
                self.scan(part, reads, looping)
        elif kind is ast.Lambda:
            self.scan_function(node, reads, looping)
        elif isinstance(node, ast.stmt):
            self.scan_statement(node, looping)
        elif kind is not ast.Constant:
            self.generator = self.generator or kind in (ast.Yield, ast.YieldFrom)
            self.scan_parts(node, reads, looping)
            if kind in (ast.MatchAs, ast.MatchStar) and node.name:
                self.store(node.name, looping)

    def scan_parts(self, node: Any, reads: set[str], looping: bool) -> None:
        for name in ("value", "targets") if type(node) is ast.Assign else node._fields:
            part = getattr(node, name, None)
            if type(part) is list:
                for item in part:
                    if isinstance(item, ast.AST):
                        self.scan(item, reads, looping)
            elif isinstance(part, ast.AST) and part._fields and name != "annotation":
                self.scan(part, reads, looping)

    def scan_statement(self, node: ast.stmt, looping: bool) -> None:
        reads: set[str] = set()
        if isinstance(node, ast.FunctionDef):
            for decorator in node.decorator_list:
                self.scan(decorator, reads, looping)
            self.scan_function(node, reads, looping)
            self.store(node.name, looping)
        elif isinstance(node, (ast.For, ast.While)):
            before = len(self._written)
            self.scan_parts(node, reads, True)
            self.assigns[node] = frozenset(self._written[before:])
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                self.store(alias.asname or alias.name.partition(".")[0], looping)
        elif isinstance(node, ast.Nonlocal):
            self._declared.update(node.names)
            self.nonlocals.update(node.names)
        elif isinstance(node, ast.Global):
            self.globals.update(node.names)
        elif not isinstance(node, ast.ClassDef):
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                reads.add(node.target.id)
            if isinstance(node, (ast.AugAssign, ast.AnnAssign)) and node.value:
                self.scan(node.value, reads, looping)
                self.scan(node.target, reads, looping)
            else:
                self.scan_parts(node, reads, looping)
        self.reads[node] = frozenset(reads)
        self.loads |= reads

    def scan_function(self, node: Definition, reads: set[str], looping: bool) -> None:
        for default in (*node.args.defaults, *filter(None, node.args.kw_defaults)):
            self.scan(default, reads, looping)
        place = (node.lineno, node.col_offset)
        found = ((code, definition(code)) for code in nested_code(self.code))
        code = next((c for c, d in found if d and (d.lineno, d.col_offset) == place), None)
        self.adopt(node, code and routine_of(code, self.scope), reads)

    def scan_comprehension(self, node: Any, makes: str, reads: set[str], looping: bool) -> None:
        self.scan(node.generators[0].iter, reads, looping)
        child = Routine(as_function(node, makes), self.code, self.scope, makes)
        walrus = {x.target.id for x in ast.walk(node) if isinstance(x, ast.NamedExpr)}
        self.adopt(node, None if walrus & set(self.stores) else child, reads)

    def adopt(self, node: ast.AST, child: "Routine | None", reads: set[str]) -> None:
        self.children[node] = child
        if child:
            reads.update(child.free)
            self.builtins |= child.builtins
            self.nonlocals |= child.nonlocals - child.locals
            self.escaping |= child.escaping - child.locals if child.immediate else set(child.free)

    # --- Liveness ------------------------------------------------------------------------------

    def live(
        self, body: list[ast.stmt], after: Names, on_break: Names, on_continue: Names
    ) -> Names:
        """The variables that may be read before they are set, from the start of some statements.

        Where paths meet, the others are dropped, so that their types are never joined.
        """
        for node in reversed(body):
            self.live_after[node] = after | self.always_live
            reads = self.reads.get(node, EMPTY)
            match node:
                case ast.Assign(targets):
                    after -= {name for target in targets for name in plain_targets(target)}
                case ast.Return() | ast.Raise():
                    after = EMPTY
                case ast.Break():
                    after = on_break
                case ast.Continue():
                    after = on_continue
                case ast.If(_, yes, no):
                    arms = (self.live(arm, after, on_break, on_continue) for arm in (yes, no))
                    after = EMPTY.union(*arms)
                case ast.Match(_, cases):
                    arms = (self.live(case.body, after, on_break, on_continue) for case in cases)
                    after = after.union(*arms)
                case ast.For() | ast.While():
                    target = plain_targets(node.target) if isinstance(node, ast.For) else []
                    head = reads | self.live(node.orelse, after, on_break, on_continue)
                    for _ in range(2):
                        head |= self.live(node.body, head, after, head) - set(target)
                    after = head
                    self.live_at_head[node] = head | self.always_live
                case ast.Try():
                    self.always_live |= self.live(node.finalbody, EMPTY, on_break, on_continue)
                    inner = node.body + node.orelse + node.finalbody
                    after = self.live(inner, after, on_break, on_continue)
                case ast.With():
                    after = self.live(node.body, after, on_break, on_continue)
            after |= reads
        return after


def plain_targets(target: ast.expr) -> list[str]:
    """The variables that an assignment to `target` sets."""
    if isinstance(target, (ast.Tuple, ast.List)):
        return [name for part in target.elts for name in plain_targets(part)]
    return [target.id] if isinstance(target, ast.Name) else []
