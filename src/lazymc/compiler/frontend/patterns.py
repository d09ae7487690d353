"""The patterns of a `match` statement."""

import ast
from collections import deque
from contextlib import suppress
from typing import Any

from lazymc.compiler.frontend import calls, expressions, instances, operators, statements
from lazymc.compiler.frontend.builder import UNKNOWN, Builder, Meeting, Unreachable, known, literal
from lazymc.compiler.ir import Value
from lazymc.compiler.types import members_of, union

MATCH_THEMSELVES = (bool, int, float, str, list, tuple, dict, set, frozenset)


def match(b: Builder, pattern: ast.pattern, subject: Value, failed: Meeting) -> None:
    """Go on if the subject matches, with the pattern's names bound; otherwise go to `failed`."""

    def need(condition: Value) -> None:
        onward = Meeting()
        b.fork(operators.truth(b, condition), onward, failed)
        b.resume(onward)

    def as_instance(classes: Any) -> Value:
        need(instances.test_instance(b, subject, classes))
        members = members_of(subject.type)
        possible = (of for of in members if instances.is_instance(of, classes) is not False)
        return b.convert(subject, union(tuple(possible)))

    match pattern:
        case ast.MatchValue(value):
            need(operators.binary(b, "eq", subject, expressions.evaluate(b, value)))
        case ast.MatchSingleton(value):
            need(operators.identical(b, subject, literal(value)))
        case ast.MatchAs() | ast.MatchStar():
            if inner := getattr(pattern, "pattern", None):
                match(b, inner, subject, failed)
            if pattern.name:
                statements.set_variable(b, pattern.name, subject)
        case ast.MatchOr(options):
            matched = Meeting()
            for option in options[:-1]:
                rest = Meeting()
                with suppress(Unreachable):
                    match(b, option, subject, rest)
                    b.arrive(matched)
                if not rest.paths:
                    break
                b.resume(rest)
            else:
                with suppress(Unreachable):
                    match(b, options[-1], subject, failed)
                    b.arrive(matched)
            b.resume(matched)
        case ast.MatchClass(named, positional, keywords, others):
            cls = known(expressions.evaluate(b, named))
            if cls is UNKNOWN:
                b.unsupported(
                    "a pattern whose class is not known beforehand", "name the class itself."
                )
            subject = as_instance(cls)
            if cls in MATCH_THEMSELVES and positional:
                match(b, positional[0], subject, failed)
                return
            names = getattr(cls, "__match_args__", ())[: len(positional)]
            if len(names) < len(positional):
                b.abandon()
            for name, part in zip([*names, *keywords], positional + others):
                match(b, part, instances.get_attribute(b, subject, name), failed)
        case ast.MatchSequence(parts):
            subject = as_instance((list, tuple, range, deque))
            star = next((i for i, x in enumerate(parts) if isinstance(x, ast.MatchStar)), None)
            length = calls.call(b, literal(len), [subject])
            least = literal(len(parts) - (star is not None))
            need(operators.binary(b, "eq" if star is None else "ge", length, least))
            counts = (len(parts), None) if star is None else (star, len(parts) - star - 1)
            for part, item in zip(parts, expressions.unpack(b, subject, *counts)):
                match(b, part, item, failed)
        case ast.MatchMapping(keys, parts, None):
            subject = as_instance(dict)
            for key, part in zip((expressions.evaluate(b, key) for key in keys), parts):
                need(operators.contains(b, subject, key))
                match(b, part, operators.get_item(b, subject, key), failed)
        case _:
            b.unsupported("a pattern with `**`", "name each key that is needed.")
