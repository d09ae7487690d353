"""Annotations that say what a distribution's parameter may be, and the checks made from them.

A parameter with one of these annotations (or `float`, or `int`) may also be given as an array, and
then stands for one distribution per element. Any other field is taken whole.
"""

import dataclasses
import functools
import inspect
import linecache
import math
import sys
import types
import typing
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled, with_fields
from lazymc.deferred import dataclass
from lazymc.distributions.shapes import plain
from lazymc.errors import GENERATED, Arithmetic

ROUNDING = 1e-12  # a parameter this near a valid value may have missed it by rounding alone


@dataclass(frozen=True)
class Rule:
    """A test of one number, as source text around `{0}`, and the same in words."""

    test: str
    words: str


# 1e999 is infinity, as a constant rather than a name to look up.
Real = Annotated[Any, Rule("-1e999 < {0} < 1e999", "a finite number")]
Extended = Annotated[Any, Rule("{0} == {0}", "a number or an infinity")]
Positive = Annotated[Any, Rule("0 < {0} < 1e999", "positive and finite")]
NonNegative = Annotated[Any, Rule("0 <= {0} < 1e999", "finite and at least 0")]
Probability = Annotated[Any, Rule("0 <= {0} <= 1", "between 0 and 1")]
PositiveProbability = Annotated[Any, Rule("0 < {0} <= 1", "above 0 and at most 1")]
OpenProbability = Annotated[Any, Rule("0 < {0} < 1", "above 0 and below 1")]
LogWeight = Annotated[Any, Rule("{0} < 1e999", "a finite number or -inf")]
Integer = Annotated[Any, Rule("-1e999 < {0} < 1e999 and {0} % 1 == 0", "a whole number")]
Count = Annotated[Any, Rule("0 <= {0} < 1e999 and {0} % 1 == 0", "a whole number, at least 0")]

# A model builds distributions in its innermost loop, so these methods are written out for each
# class, as `dataclasses` does for `__init__`. A loop over the fields takes three times as long.
TEMPLATE = """\
def __post_init__(self):
    if not ({plain}):
        if not compiled():
            self.simplify_parameters()
        if not ({scalar}):
            self.check_elements()
            return
    if {valid}:
        self.check()
    else:
        self.refuse_parameters()

def follows_rules(self):
    return {valid}

def batched(self):
    return not ({scalar})

def parameters(self):
    return ({values})

def with_parameters(self, values):
    return with_fields(self, {changes})
"""


def rule_of(annotation: Any) -> Rule | None:
    """The rule that an annotation carries, if it marks a numeric parameter."""
    if annotation is float or annotation is int:
        return rule_of(Extended)
    if typing.get_origin(annotation) is Annotated:
        return next((x for x in annotation.__metadata__ if isinstance(x, Rule)), None)
    return None


def declared_rules(cls: type) -> dict[str, tuple[Rule, bool]]:
    """Each numeric parameter that a class declares, with its rule and whether it may be None."""
    rules = {}
    for name, annotation in inspect.get_annotations(cls).items():
        if isinstance(annotation, str):
            annotation = evaluate(annotation, cls)
        origin: object = typing.get_origin(annotation)
        union = origin is typing.Union or origin is types.UnionType
        options = typing.get_args(annotation) if union else (annotation,)
        if rule := rule_of(next(option for option in options if option is not type(None))):
            rules[name] = (rule, type(None) in options or name in getattr(cls, "alternatives", ()))
    return rules


def make_required(cls: Any, name: str) -> None:
    """Drop the default of an inherited field, if a subclass adds fields that have none."""
    own, inherited = inspect.get_annotations(cls), getattr(cls, "__dataclass_fields__", {})
    if name in inherited and not inherited[name].kw_only and not own.keys() <= vars(cls).keys():
        cls.__annotations__ = {name: inherited[name].type} | own
        setattr(cls, name, dataclasses.field())


def evaluate(annotation: str, cls: type) -> Any:
    """What a postponed annotation means, or None if it names something that is out of reach."""
    module = sys.modules.get(cls.__module__)
    try:
        return eval(annotation, globals() | getattr(module, "__dict__", {}))
    except (NameError, AttributeError, TypeError, SyntaxError):
        return None


@functools.cache
def predicate(rule: Rule) -> Any:
    """The function that says whether one number passes a rule."""
    return eval(f"lambda x: {rule.test.format('x')}")


def blame(value: Any, rule: Rule) -> Arithmetic | None:
    """The limit of floats, if any, that could account for a parameter breaking its rule."""
    if not isinstance(value, float):
        return None
    if not math.isfinite(value):
        return Arithmetic.NAN if math.isnan(value) else Arithmetic.OVERFLOW
    near = any(map(predicate(rule), (value - ROUNDING, value + ROUNDING)))
    return Arithmetic.ROUNDING if near else None


def blame_any(values: Iterable[Any], annotation: Any) -> Arithmetic | None:
    """`blame` for many numbers. It is None if any of them breaks the rule by a true fault."""
    rule = annotation.__metadata__[0]
    causes = {blame(plain(value), rule) for value in values if not predicate(rule)(value)}
    ranked = (None, Arithmetic.OVERFLOW, Arithmetic.NAN, Arithmetic.ROUNDING)
    return next((cause for cause in ranked if cause in causes), None)


def blame_order(low: Any, high: Any) -> Arithmetic | None:
    """The limit of floats, if any, that could account for `low` not being below `high`."""
    if not (isinstance(low, float) or isinstance(high, float)):
        return None
    if not (math.isfinite(low) and math.isfinite(high)):
        return blame_any((float(low), float(high)), Real)
    return Arithmetic.ROUNDING if math.isclose(low, high, rel_tol=ROUNDING) else None


def parameter_methods(
    name: str, rules: dict[str, tuple[Rule, bool]], alternatives: tuple[str, ...]
) -> dict[str, Any]:
    """The methods of `TEMPLATE` for a class with these parameters.

    `with_parameters` may be given too few values, and then keeps the optional ones that follow.
    """

    def change(i: int, field: str) -> str:
        otherwise = f" if len(values) > {i} else self.{field}" if rules[field][1] else ""
        return f"{field}=values[{i}]{otherwise}"

    def for_all(test: Callable[[str, Rule], str]) -> str:
        tests = {field: test(f"self.{field}", rule) for field, (rule, _) in rules.items()}
        parts = [
            f"({f'self.{field} is None or ' if optional else ''}{tests[field]})"
            for field, (_, optional) in rules.items()
            if field not in alternatives
        ]
        if alternatives and alternatives[0] in rules:
            one, other = alternatives
            parts.append(
                f"(self.{one} is not None and {tests[one]} if self.{other} is None "
                f"else self.{one} is None and {tests[other]})"
            )
        return " and ".join(parts)

    source = TEMPLATE.format(
        plain=for_all(lambda value, rule: f"isinstance({value}, PLAIN)"),
        scalar=for_all(lambda value, rule: f"isinstance({value}, NUMBER)"),
        valid=for_all(lambda value, rule: rule.test.format(value)),
        values="".join(f"self.{field}, " for field in rules),
        changes=", ".join(change(i, field) for i, field in enumerate(rules)),
    )
    filename = f"{GENERATED} parameters of {name}({', '.join(rules)}) {hash(source):x}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    methods: dict[str, Any] = {}
    scope: dict[str, Any] = {"NUMBER": NUMBER, "PLAIN": (float, int)}
    scope |= {"compiled": compiled, "with_fields": with_fields}
    exec(compile(source, filename, "exec"), scope, methods)
    return methods
