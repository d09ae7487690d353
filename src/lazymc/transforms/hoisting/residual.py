"""Makes a model of a residual function, with the hoisted values as its arguments."""

import ast
import builtins
import copy
import inspect
from contextlib import suppress
from dataclasses import dataclass, replace
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from lazymc.compiler.frontend.callouts import Site, assumption
from lazymc.compiler.ir import CompileError
from lazymc.compiler.primitives import attempt
from lazymc.compiler.reflection import is_constant
from lazymc.compiler.source import compile_rewritten, copy_tree, definition
from lazymc.compiler.tables import is_table
from lazymc.compiler.types import NEVER
from lazymc.errors import quote
from lazymc.language.addresses import HELPERS
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.language.source_pass import Threader
from lazymc.transforms.analysis import MOST_REMEMBERED, parsed, program_of, stored
from lazymc.transforms.hoisting.digests import NotData, Seal, digest
from lazymc.transforms.hoisting.evaluation import Evaluation, Unfit
from lazymc.transforms.hoisting.names import assigns_globals, is_static, names_in
from lazymc.transforms.hoisting.splitting import Knowledge, Split, nested

MOST_ATTEMPTS = 40  # each leaves in the model the expressions that the last one found unfit
FRAME_READERS = {"locals", "vars", "globals", "eval", "exec", "super"}
NOTE = "what depends on the data alone, from this line on, is worked out once"

# As in `analysis`, the same rewrite must give the same function, and closures share its code.
_functions: dict[tuple[FunctionType, CodeType], FunctionType] = {}
_codes: dict[tuple[int, str], tuple[CodeType, CodeType]] = {}


@dataclass(frozen=True)
class Hoisted:
    """A model that makes the same choices as another, at the same addresses."""

    model: Model
    notes: tuple[str, ...] = ()
    seals: tuple[Seal, ...] = ()  # on the hoisted values, and on those that they came from

    @property
    def intact(self) -> bool:
        return all(seal.intact for seal in self.seals)


def hoisted(model: Model) -> Hoisted:
    """A model that calls into CPython, without its work on the data alone. Others stay as is."""
    function = model.function
    node = definition(function.__code__) if isinstance(function, FunctionType) else None
    if not isinstance(node, ast.FunctionDef) or names_in(node) & FRAME_READERS:
        return Hoisted(model)
    if not is_worth_trying(model) or assigns_globals(function):  # type: ignore[arg-type]
        return Hoisted(model)
    attempts = Attempts(model, node)
    for key in range(MOST_ATTEMPTS):
        try:
            return attempts.next(key)
        except Unfit as error:
            if not attempts.known.add(error.args):
                break
    return Hoisted(model)


def is_worth_trying(model: Model) -> bool:
    """Whether a model calls into CPython. The answer is the same before and after it has run."""
    try:
        program = program_of(model)
    except CompileError:
        return True

    def counts(site: Site) -> bool:
        remembered = site.pure and site.result is not NEVER and not site.seen
        return not remembered and site.name != assumption.__name__

    sites = (site for each in program.functions for site in each.callouts.values())
    return any(map(counts, sites))


class Attempts:
    """The attempts to split one model."""

    def __init__(self, model: Model, node: ast.FunctionDef) -> None:
        function: Any = model.function
        self.model, self.node, self.known = model, node, Knowledge()
        self.code: CodeType = function.__code__
        self.cells = dict(zip(self.code.co_freevars, function.__closure__ or ()))
        bound = inspect.signature(function, follow_wrapped=False).bind(*model.args)
        bound.apply_defaults()
        self.arguments = dict(bound.arguments)
        self.namespace = vars(builtins) | function.__globals__
        for name, cell in self.cells.items():
            self.namespace.pop(name, None)
            with suppress(ValueError):  # it is empty
                self.namespace[name] = cell.cell_contents
        assigned = set().union(*map(stored, node.body))
        for name in assigned:
            self.namespace.pop(name, None)
        self.namespace |= self.arguments
        outer = {name: self.namespace[name] for name in names_in(node) & self.namespace.keys()}
        self.static = {name: value for name, value in outer.items() if is_static(value)}
        self.known.variables |= outer.keys() - self.static.keys()
        self.constants = {
            name: value
            for name, value in outer.items()
            if is_constant(value) and name not in assigned
        }
        self.local = assigned.union(self.arguments, self.cells)

    def count_sites(self, node: ast.AST) -> int:
        threader = Threader(self.model.function.__globals__, self.local, HELPERS, "")
        threader.visit(copy_tree(node))
        return threader.sites

    def split(self) -> Split:
        """Passes until nothing more is learned. A mutable object that a run uses may change."""
        while True:
            size = self.known.size()
            split = Split(self.node, set(self.static), self.constants, self.known, self.count_sites)
            for name in self.known.needed & self.static.keys() - self.constants.keys():
                try:
                    digest(self.static[name])
                except NotData:
                    self.known.variables.add(name)
            if self.known.size() == size:
                return split

    def next(self, key: int) -> Hoisted:
        split = self.split()
        work = [
            x for x, _ in split.expressions if isinstance(x, ast.expr) and not split.is_trivial(x)
        ]
        if not work:
            raise Unfit
        namespace = {x: y for x, y in self.namespace.items() if x not in self.known.variables}
        evaluation = Evaluation(split, namespace)
        given = {name: x for name, x in self.arguments.items() if name in self.known.needed}
        values = tuple(nested(evaluation.values, tuple))
        function = self.function_of(split, list(given))
        model = replace(self.model, function=function, args=(values, *given.values()))
        read = {
            name: Seal(value)
            for name, value in self.static.items()
            if not (name in self.known.variables or is_constant(value) or is_table(value))
        }
        try_once(model, evaluation, key)
        if changed := [name for name, seal in read.items() if not seal.intact]:
            raise Unfit(*changed)
        evaluation.require_same(Evaluation(split, namespace))
        note = quote(self.code.co_filename, min(x.lineno for x in work), NOTE)
        return Hoisted(model, (note,), (Seal(values), *read.values()))

    def function_of(self, split: Split, given: list[str]) -> FunctionType:
        """The residual function, of the hoisted values and then some of the model's arguments."""
        function: Any = self.model.function
        fields = nested([slot.name for slot in split.top.slots], lambda x: f"({', '.join(x)},)")
        node = copy.copy(self.node)
        node.args = parsed(f"lambda {', '.join(['__kept', *given])}: 0")[0].value.args
        node.body = copy_tree([*parsed(f"[{', '.join(fields)}] = __kept"), *split.body])
        node.body[0].lineno = node.body[0].end_lineno = node.lineno
        node.body[0].col_offset = node.body[0].end_col_offset = 0
        key = id(self.code), ast.dump(ast.fix_missing_locations(node), include_attributes=True)
        if key not in _codes:
            _codes[key] = self.code, compile_rewritten(node, self.code)
        code = _codes[key][1]
        if (function, code) not in _functions:
            if len(_functions) >= MOST_REMEMBERED:
                del _functions[next(iter(_functions))]
            closure = tuple(self.cells[name] for name in code.co_freevars)
            _functions[function, code] = FunctionType(code, function.__globals__, closure=closure)
        return _functions[function, code]


@np.errstate(all="ignore")
def try_once(model: Model, evaluation: Evaluation, key: int) -> None:
    """Refuse the values that a run from the prior changes, or all of them if it raises."""
    try:
        attempt(model.value, Run(key=key))
    except Exception:
        evaluation.require_intact()
        raise Unfit from None
    evaluation.require_intact()
