"""A function that is being split: the model's own, or a helper at one of its calls."""

import ast
import builtins
import copy
import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from lazymc.compiler.reflection import is_constant
from lazymc.compiler.source import body_of, compile_rewritten, copy_tree, definition, is_library
from lazymc.compiler.tables import is_table
from lazymc.errors import is_ours
from lazymc.language.addresses import HELPERS
from lazymc.language.source_pass import Threader
from lazymc.transforms.analysis import MOST_REMEMBERED, parsed, stored
from lazymc.transforms.hoisting.digests import ATOMS, NotData, digest
from lazymc.transforms.hoisting.names import (
    changed_in_place,
    is_static,
    names_in,
    quoted_in,
    root_of,
    temporaries,
)
from lazymc.transforms.hoisting.splitting import Split, nested

DEEPEST = 4  # helpers within helpers
FRAME_READERS = {"locals", "vars", "globals", "eval", "exec", "super"}

# As in `analysis`, the same rewrite must give the same function, and closures share its code.
_functions: dict[tuple[FunctionType, CodeType], FunctionType] = {}
_codes: dict[tuple[int, str], tuple[CodeType, CodeType]] = {}


def can_split(function: Any) -> bool:
    """Whether something is an ordinary function of the user's, with source."""
    if not isinstance(function, FunctionType):
        return False
    code = function.__code__
    if is_ours(code.co_filename) or is_library(code, function.__globals__):
        return False
    node = None if inspect.isgeneratorfunction(function) else definition(code)
    return node is not None and not names_in(node) & FRAME_READERS


class Function:
    """What is known of one function. Its sets of what is not static only grow.

    `given` are the parameters whose values are known now, and `passed` are those that a caller's
    static program gives. All the functions of one model share the `unfit` expressions.
    """

    def __init__(
        self,
        function: Any,
        given: dict[str, Any],
        passed: tuple[str, ...] = (),
        caller: "Function | None" = None,
    ) -> None:
        self.function, self.given, self.passed = function, given, passed
        node = definition(function.__code__)
        assert node
        self.node = ast.copy_location(parsed("def residual(): pass")[0], node)
        self.node.args, self.node.body = node.args, body_of(node)
        self.lineage: list[Any] = [function, *(caller.lineage if caller else ())]
        self.unfit: set[ast.AST] = caller.unfit if caller else set()
        self.helpers: dict[ast.Call, Function | None] = {}
        self.cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        self.assigned = set().union(*map(stored, self.node.body))
        self.temporaries = temporaries(self.node)
        self.outer = self.outer_values() | given
        self.static = {name for name, value in self.outer.items() if is_static(value)}
        self.names = names_in(self.node, ast.Store).union(self.static, self.assigned, passed)
        self.constants = {
            name: x
            for name, x in self.outer.items()
            if is_constant(x) and name not in self.assigned
        }
        self.dynamic = self.outer.keys() - self.static  # variables
        self.changed: set[str] = set()  # in place, by the residual body
        self.needed: set[str] = set()  # the variables that the residual body reads
        self.modified = self.modified_variables()  # in place, by any of its code

    def modified_variables(self) -> set[str]:
        """Those that a statement is there to change. `x += y` is left out, as it sets `x` anew."""
        modified = set[str]()
        for part in ast.walk(self.node):
            if isinstance(part, ast.Expr) and isinstance(part.value, ast.Call):
                modified.update(map(root_of, self.changed_arguments(part.value)))
            if isinstance(part, (ast.Expr, ast.Attribute, ast.Subscript)):
                modified |= changed_in_place(part, self.constants)
        return modified

    def changed_arguments(self, call: ast.Call) -> list[ast.expr]:
        """Of a call whose result is dropped: those that a helper modifies, or else the first."""
        if helper := self.helper_at(call):
            args = zip(helper.passed, [*call.args, *(keyword.value for keyword in call.keywords)])
            return [arg for name, arg in args if name in helper.modified]
        return call.args[:1] if root_of(call.func) in self.static & self.constants.keys() else []

    def outer_values(self) -> dict[str, Any]:
        """Those of the globals, builtins and variables of its closure that it names."""
        scope = vars(builtins) | self.function.__globals__
        for name, cell in self.cells.items():
            scope.pop(name, None)
            with suppress(ValueError):  # it is empty
                scope[name] = cell.cell_contents
        names = (names_in(self.node) | quoted_in(self.node)) - self.assigned.union(self.passed)
        return {name: scope[name] for name in sorted(names) if name in scope}

    def data(self) -> dict[str, Any]:
        """The values from outside that static code relies on, other than code and tables."""
        static = {name: x for name, x in self.outer.items() if name not in self.dynamic}
        return {name: x for name, x in static.items() if not (is_constant(x) or is_table(x))}

    def family(self) -> Iterator["Function"]:
        """This function, and the helpers within it that are split too."""
        yield self
        for helper in filter(None, self.helpers.values()):
            yield from helper.family()

    def count_sites(self, node: ast.AST) -> int:
        """The addresses that the source pass gives to some of its code."""
        local = self.assigned.union(self.given, self.passed, self.cells)
        threader = Threader(self.function.__globals__, local, HELPERS, "")
        threader.visit(copy_tree(node))
        return threader.sites

    def split(self) -> Split:
        """Passes until nothing more is learned. A mutable object that a run uses may change."""
        while True:
            size = len(self.dynamic) + len(self.changed) + len(self.needed)
            split = Split(self)
            # Even if the change is undone, a run must see each state of the value.
            self.changed |= self.modified & self.needed
            self.dynamic |= self.changed
            for name, value in self.data().items():
                try:
                    digest(value if name in self.needed else None)
                except NotData:
                    self.dynamic.add(name)
            if len(self.dynamic) + len(self.changed) + len(self.needed) == size:
                return split

    def helper_at(self, call: ast.Call) -> "Function | None":
        """The function that a call is sure to reach, if that can be split."""
        if call not in self.helpers:
            self.helpers[call] = None
            callee: Any = self.constants.get(getattr(call.func, "id", ""))
            if can_split(callee) and callee not in self.lineage and len(self.lineage) <= DEEPEST:
                with suppress(TypeError):  # the arguments do not fit
                    self.helpers[call] = Function(callee, *parameters_at(call, callee), self)
        return self.helpers[call]

    def residual(self, split: Split, parameters: list[str]) -> FunctionType:
        """The residual function, of the hoisted values and then some of the parameters."""
        original: CodeType = self.function.__code__
        fields = nested([slot.name for slot in split.top.slots], lambda x: f"({', '.join(x)},)")
        node = copy.copy(self.node)
        node.args = parsed(f"lambda {', '.join(['__kept', *parameters])}: 0")[0].value.args
        node.body = copy_tree([*parsed(f"[{', '.join(fields)}] = __kept"), *split.body])
        node.body[0].lineno = node.body[0].end_lineno = node.lineno
        node.body[0].col_offset = node.body[0].end_col_offset = 0
        key = id(original), ast.dump(ast.fix_missing_locations(node), include_attributes=True)
        if key not in _codes:
            _codes[key] = original, compile_rewritten(node, original)
        code = _codes[key][1]
        if (self.function, code) not in _functions:
            if len(_functions) >= MOST_REMEMBERED:
                del _functions[next(iter(_functions))]
            closure = tuple(self.cells[name] for name in code.co_freevars)
            made = FunctionType(code, self.function.__globals__, closure=closure)
            _functions[self.function, code] = made
        return _functions[self.function, code]


def parameters_at(call: ast.Call, callee: FunctionType) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The defaults that a call leaves as they are, and the parameter of each of its arguments.

    Raises `TypeError` unless each argument has one parameter, and those defaults are constants.
    """
    signature = inspect.signature(callee, follow_wrapped=False)
    named = {keyword.arg or "**": keyword.value for keyword in call.keywords}
    bound = signature.bind(*call.args, **named).arguments
    defaults = {name: x.default for name, x in signature.parameters.items() if name not in bound}
    gathers = callee.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    spreads = any(isinstance(argument, ast.Starred) for argument in call.args)
    if gathers or spreads or not all(type(x) in ATOMS for x in defaults.values()):
        raise TypeError
    return defaults, (*list(bound)[: len(call.args)], *named)
