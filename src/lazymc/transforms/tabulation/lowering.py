"""Turns the nodes of a tape into the operations of a circuit. Not compiled.

Enumeration adds and scales far more than it needs to. So a node is first worked out as a linear
form, and gets a slot only if it is used several times, or by an operation that is not linear. Equal
operations share a slot.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lazymc.autodiff import rules
from lazymc.compiler import interception as ops
from lazymc.deferred import dataclass
from lazymc.transforms.tabulation.circuit import EQUAL, LESS, MAXIMUM, SUM

MILD = 30.0  # a constant term this small is taken out of an exponential, as a factor
SHORTEST_RUN = 3  # of terms with one factor, that get a subtotal
FUNCTIONS = {
    **{ops.SQRT: np.sqrt, ops.LOG: np.log, ops.LOG1P: np.log1p, ops.EXPIT: special.expit},
    **{ops.COPYSIGN: np.copysign, rules.RECIPROCAL: np.reciprocal},
}
RENAMED = {"tgamma": "gamma", "lgamma": "gammaln", "pow": "power", "atan2": "arctan2"}
RENAMED |= {f"a{x}": f"arc{x}" for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
for _name in ops.C_FUNCTIONS:
    _home, _, _short = RENAMED.get(_name, _name).rpartition(".")
    _found = getattr(np, _short, None) if not _home else None
    FUNCTIONS[ops.OPERATIONS[_name]] = _found or getattr(special, _short, None)

Form = tuple[dict[int, float], float]  # a factor for each slot, and a constant term


class Unsupported(Exception):
    """The tape has an operation that no circuit has."""


@dataclass(frozen=True)
class Tape:
    """The nodes of a tape, as `autodiff.tape` describes them."""

    ops: list[int]
    operands: list[list[int]]
    details: list[int]
    values: list[float]
    coefficients: list[float]


class Operation(NamedTuple):
    op: Any  # the code of a step, a function, or None for an input
    operands: tuple[int, ...]
    factors: tuple[float, ...] = ()  # of a sum: its constant term, and then one for each operand


class Lowering:
    """The operations that lead to some nodes of a tape, and to its guards."""

    def __init__(self, tape: Tape, inputs: int, outputs: Iterable[int]) -> None:
        self.tape = tape
        self.operations = [Operation(None, ())] * inputs
        self.known: dict[Operation, int] = {}
        self.guards: list[int] = []
        self.forms: dict[int, Form] = {}
        self.users = users = [0] * len(tape.ops)
        for node in outputs:
            users[node] += 2
        for node in range(len(users) - 1, 0, -1):
            if users[node] or tape.ops[node] in (ops.LESS, ops.EQUAL):
                users[node] += not users[node]
                for operand in tape.operands[node]:
                    users[operand] += 1
        for node in itertools.compress(range(len(users)), users):
            form = self.form_of(node)
            shared = users[node] > 1 and len(form[0]) > 1
            self.forms[node] = ({self.slot_of(form): 1.0}, 0.0) if shared else form

    def operate(self, op: Any, *operands: int, factors: tuple[float, ...] = ()) -> int:
        operation = Operation(op, operands, factors)
        slot = self.known.setdefault(operation, len(self.operations))
        if slot == len(self.operations):
            self.operations.append(operation)
        return slot

    def slot_of(self, form: Form) -> int:
        terms, constant = form
        if constant == 0 and list(terms.values()) == [1]:
            return next(iter(terms))
        if len(terms) >= SHORTEST_RUN and (constant != 0 or set(terms.values()) != {1}):
            terms = self.with_subtotals(terms)
        slots = sorted(terms)
        return self.operate(SUM, *slots, factors=(constant, *map(terms.__getitem__, slots)))

    def with_subtotals(self, terms: dict[int, float]) -> dict[int, float]:
        """Add up the terms that have one factor first, since other sums may need the same."""
        runs, fewer = defaultdict(list), defaultdict[int, float](float)
        for slot, factor in terms.items():
            runs[factor].append(slot)
        for factor, run in runs.items():
            if len(run) >= SHORTEST_RUN:
                run = [self.slot_of((dict.fromkeys(run, 1.0), 0.0))]
            for slot in run:
                fewer[slot] += factor
        return fewer

    def exponential(self, form: Form) -> Form:
        terms, constant = form
        if len(terms) != 1 or not abs(constant) < MILD:
            return self.applied(np.exp, form)
        slot = self.slot_of((terms, 0.0))
        op, operands, factors = self.operations[slot]
        if op == SUM and factors == (0, 1, -1):  # perhaps a known weight, being normalised
            weight, log = (
                self.known.get(Operation(np.exp, operands[:1])),
                self.operations[operands[1]],
            )
            if weight and log.op is np.log:
                return {self.operate(np.divide, weight, *log.operands): math.exp(constant)}, 0.0
        return {self.operate(np.exp, slot): math.exp(constant)}, 0.0

    def applied(self, function: Any, *forms: Form) -> Form:
        if not any(terms for terms, _ in forms):
            return {}, float(function(*(constant for _, constant in forms)))
        return {self.operate(function, *map(self.slot_of, forms)): 1.0}, 0.0

    def form_of(self, node: int) -> Form:
        tape = self.tape
        op, (first, second, third) = tape.ops[node], tape.operands[node]
        if op == rules.CONSTANT:
            return {}, tape.values[node]
        if op == rules.INPUT:
            return {tape.details[node]: 1.0}, 0.0
        a, b = self.forms[first], self.forms[second]
        if op in (ops.ADD, ops.SUBTRACT):
            own = a if self.users[first] == 1 else (dict(a[0]), a[1])
            return added(own, b, 1.0 if op == ops.ADD else -1.0)
        if op in (ops.MULTIPLY, rules.SQUARE):
            return self.product(a, b if op == ops.MULTIPLY else a)
        if op == ops.EXP:
            return self.exponential(a)
        if op == ops.MAXIMUM:
            return self.greater(first, second)
        if op == rules.SOFTPLUS:
            return self.applied(np.logaddexp, a, ({}, 0.0))
        if op == rules.STEP:
            low, high = (a, b) if tape.values[node] else (b, a)
            self.guards.append(self.operate(LESS, self.slot_of(low), self.slot_of(high)))
            return {}, tape.values[node]
        if op in (ops.LESS, ops.EQUAL):
            kind = LESS if op == ops.LESS else EQUAL
            self.guards.append(self.operate(kind, self.slot_of(a), self.slot_of(b)))
        elif op == rules.DOT:
            return self.inner_product(first, tape.details[node])
        elif op != rules.LIST:
            if (function := FUNCTIONS.get(op)) is None:
                raise Unsupported
            return self.applied(function, *(a, b, self.forms[third])[: function.nin])
        return {}, 0.0

    def product(self, a: Form, b: Form) -> Form:
        if not (a[0] and b[0]):
            return scaled(a, b[1]) if a[0] else scaled(b, a[1])
        (left, one), (right, other) = self.factored(a), self.factored(b)
        return {self.operate(np.multiply, *sorted((left, right))): one * other}, 0.0

    def factored(self, form: Form) -> tuple[int, float]:
        terms, constant = form
        if len(terms) == 1 and constant == 0:
            return next(iter(terms.items()))
        return self.slot_of(form), 1.0

    def greater(self, first: int, second: int) -> Form:
        """A running maximum becomes one operation, and a common scale and shift come after."""
        a, b = self.forms[first], self.forms[second]
        if a[0] == b[0]:
            return dict(a[0]), max(a[1], b[1])
        factors = [*a[0].values(), *b[0].values()]
        alike = len(a[0]) == len(b[0]) == 1 and factors[0] == factors[1] > 0 and a[1] == b[1]
        slots = set[int]()
        for node, form in ((first, a), (second, b)):
            operation = self.operations[
                slot := next(iter(form[0])) if alike else self.slot_of(form)
            ]
            running = operation.op == MAXIMUM and self.users[node] == 1
            slots.update(operation.operands if running else (slot,))
        slot = self.operate(MAXIMUM, *sorted(slots))
        return ({slot: factors[0]}, a[1]) if alike else ({slot: 1.0}, 0.0)

    def inner_product(self, vector: int, start: int) -> Form:
        items = []
        while vector:
            vector, item, _ = self.tape.operands[vector]
            items.append(item)
        total: Form = {}, 0.0
        for at, item in enumerate(reversed(items), start):
            total = added(total, self.forms[item], self.tape.coefficients[at])
        return total


def added(own: Form, other: Form, factor: float) -> Form:
    """`own + factor * other`, which takes over the terms of the first."""
    terms = own[0]
    for slot, more in other[0].items():
        terms[slot] = terms.get(slot, 0.0) + factor * more
        if terms[slot] == 0:
            del terms[slot]
    return terms, own[1] + factor * other[1]


def scaled(form: Form, factor: float) -> Form:
    return {slot: factor * x for slot, x in form[0].items()}, factor * form[1]
