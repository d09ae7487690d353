"""A model's function after the source pass, with what is known of each statement."""

import ast
import copy
from collections.abc import Callable, Iterable
from functools import partial
from types import CodeType, FunctionType
from typing import Any, TypeVar

from lazymc.compiler.answers import Call, answer
from lazymc.compiler.frontend.routine import plain_targets
from lazymc.compiler.ir import CompileError
from lazymc.compiler.signatures import signature
from lazymc.compiler.source import copy_tree, definition, rewritten
from lazymc.deferred import dataclass
from lazymc.language.addresses import ROOT, compile_threaded, twin_code
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.language.source_pass import HERE
from lazymc.transforms.effects import Effects, Facts, Unknown, facts_of, statements_in

T = TypeVar("T")

MOST_REMEMBERED = 64
DELAYING = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp)  # their code runs later

# Compiled code is kept by the identity of a function, so the same rewrite must give the same one.
_made: dict[tuple[FunctionType, CodeType, str], FunctionType] = {}
# Rewritten code lasts as long as the process, and so does its original. Fresh closures share it.
_codes: dict[tuple[int, str], CodeType] = {}


@dataclass(frozen=True)
class Analysis:
    """The twin of a model's function: its syntax, and the effects of its statements."""

    function: FunctionType
    twin: ast.FunctionDef
    model: Model  # which runs it
    numbering: dict[ast.stmt, int]
    facts: Facts

    @property
    def filename(self) -> str:
        return self.function.__code__.co_filename

    def carries_numbers(self, loop: ast.stmt, name: str) -> bool:
        """Whether a variable that goes round a loop holds nothing that could be changed."""
        return (self.numbering[loop], name) in self.facts.flat

    def numbers(self, node: ast.stmt, without: Iterable[ast.stmt] = ()) -> set[int]:
        """The numbers of a statement and of those within it, apart from some."""
        own = {self.numbering[part] for part in statements_in([node])}
        return own.difference(*map(self.numbers, without))

    def effects(self, node: ast.stmt, without: Iterable[ast.stmt] = ()) -> Effects:
        """What a statement may do, apart from some of those within it."""
        total = Effects()
        for number in self.numbers(node, without):
            total.add(self.facts.effects.get(number, Effects()))
        return total

    def function_of(self, body: list[ast.stmt], parameters: str = "") -> FunctionType:
        """Some of the twin's statements as a function, by default of the model's arguments."""
        node = copy.copy(self.twin)
        node.args = copy_tree(node.args)
        del node.args.posonlyargs[0]
        if parameters:
            node.args = parsed(f"lambda {parameters}: 0")[0].value.args
        start = ast.Assign([ast.Name(HERE, ast.Store())], ast.Constant(ROOT))
        made = compiled_like(self.function, node, [start, *body])
        if parameters:
            made.__defaults__ = made.__kwdefaults__ = None
        return made

    def of_body(self, model: Model, body: list[ast.stmt]) -> "Analysis":
        """The analysis of a twin with other statements. It may raise `Unknown`."""
        twin = compiled_like(self.function, copy.copy(self.twin), body)
        return analyse_twin(self.function, twin.__code__, Model(partial(twin, ROOT), model.args))


def compiled_like(function: FunctionType, node: Any, body: list[ast.stmt]) -> FunctionType:
    """A definition with some body, and with the globals, closure and defaults of a function."""
    code = function.__code__
    text = ast.dump(ast.Module([node.args, *body], []), include_attributes=True)
    if (id(code), text) not in _codes:
        closure = [ast.Expr(ast.Name(name, ast.Load())) for name in code.co_freevars]
        node.body = [*copy_tree(body), ast.Return(None), *closure]  # it must name all
        for part in node.body:
            if not hasattr(part, "lineno"):
                part.lineno = part.end_lineno = node.lineno
                part.col_offset = part.end_col_offset = 0
        _codes[id(code), text] = compile_threaded(ast.fix_missing_locations(node), code)
    if (key := (function, code, text)) not in _made:
        made = rewritten(function, lambda *_: _codes[id(code), text])
        assert made
        if len(_made) >= MOST_REMEMBERED:
            del _made[next(iter(_made))]
        _made[key] = made
    return _made[key]


def call_of(model: Model) -> Call:
    """What the compiler is given for a model's runs."""
    assert isinstance(Model.__call__, FunctionType)  # which the engine goes on to compile
    whole = Model(model.function, model.args, probes=model.probes)
    return Model.__call__, signature(whole), signature(Run())


def ask(question: Callable[..., T], model: Model, *args: Any) -> T:
    """`question(program, *args)` for the typed IR of a model's runs, or its answer from disk."""
    return answer(question, call_of(model), *args).value


def analyse(model: Model) -> Analysis:
    """What a model's statements may do. Raises `Unknown` if that cannot be known for all paths."""
    function = model.function
    if model.reject_on:
        raise Unknown(
            "Nothing is sliced or swept, as with `reject_on` any line might reject a run."
        )
    if not isinstance(function, FunctionType):
        raise Unknown("Nothing is sliced or swept, as the model is not a plain function.")
    return analyse_twin(function, twin_code(function.__code__, function.__globals__), model)


def analyse_twin(function: FunctionType, code: CodeType | None, model: Model) -> Analysis:
    """The analysis of some code that stands for a function, and that a model runs."""
    twin = definition(code) if code else None
    if not isinstance(twin, ast.FunctionDef):
        raise Unknown
    try:
        facts = ask(facts_of, model, code)
    except CompileError:
        raise Unknown from None
    if not isinstance(facts, Facts):
        raise Unknown(*facts)
    numbering = dict(zip(statements_in(twin.body), facts.numbers, strict=True))
    return Analysis(function, twin, model, numbering, facts)


def loaded(node: ast.AST) -> set[str]:
    """The variables that some code, or a function within it, may read."""
    names: set[str] = set()
    for part in ast.walk(node):
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Store):
            names.add(part.id)
        elif isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Name):
            names.add(part.target.id)
        elif isinstance(part, ast.Nonlocal):
            names.update(part.names)
    return names


def stored(node: ast.AST) -> set[str]:
    """The variables of its own function that some code may set or delete."""
    match node:
        case ast.Name(name, ast.Store() | ast.Del()):
            return {name}
        case ast.alias(name, other):
            return {other or name.partition(".")[0]}
        case ast.comprehension(_, items, tests):
            parts: Iterable[ast.AST] = [items, *tests]
        case ast.FunctionDef():
            parts = [node.args, *node.decorator_list]
        case _:
            parts = ast.iter_child_nodes(node)
    bound = (getattr(node, label, None) for label in ("name", "rest"))  # by `def`, or a pattern
    return {name for name in bound if name}.union(*map(stored, parts))


def surely_set(body: list[ast.stmt], names: set[str]) -> set[str]:
    """The variables that have a value on every path through some statements."""
    for node in body:
        match node:
            case ast.Assign(targets):
                names = names.union(*map(plain_targets, targets))
            case ast.AnnAssign(target, _, ast.expr()):
                names = names.union(plain_targets(target))
            case ast.FunctionDef() | ast.Import() | ast.ImportFrom():
                names = names | stored(node)
            case ast.If(_, yes, no):
                names = surely_set(yes, names) & surely_set(no, names)
            case _ if any(isinstance(part, ast.Delete) for part in ast.walk(node)):
                names = names - stored(node)
    return names


def spelt(names: Iterable[str]) -> str:
    """The text of a tuple."""
    return f"({''.join(f'{name}, ' for name in names)})"


def parsed(text: str) -> list[Any]:
    """Statements with no position of their own."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        for name in node._attributes:
            delattr(node, name)
    return tree.body
