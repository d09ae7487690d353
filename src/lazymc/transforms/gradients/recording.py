"""The hook that puts a model's operations on the tape. Only ever compiled.

Each continuous choice is given to the model as a token that names its node, and so is all that the
model works out from it. A comparison gives a plain answer, and leaves a guard on the tape.
"""

import math
from typing import Any

from lazymc.compiler.interception import direct, is_token
from lazymc.compiler.library.intrinsics import machine, require
from lazymc.transforms.gradients import algebra, rules, storage, tape
from lazymc.transforms.gradients.algebra import add, multiply, order, scale
from lazymc.transforms.gradients.storage import counters
from lazymc.transforms.gradients.tape import apply, constant, node_of, number_of, record, value


@direct
def begin(recording: bool) -> None:
    counters()[storage.RECORDING] = int(recording)
    tape.clear()


@direct
def new_input(index: int, number: float) -> Any:
    return number_of(record(rules.INPUT, 0, 0, 0, index, number))


@direct
def add_output(index: int, number: float) -> None:
    record(rules.OUTPUT, node_of(number), 0, 0, index, 0.0)


@direct
def finish(log_weight: float, log_prior: float) -> None:
    counters()[storage.WEIGHT_ROOT] = node_of(log_weight)
    counters()[storage.PRIOR_ROOT] = node_of(log_prior)


@direct
def hook(name: str, address: int, x: float, y: float, z: float) -> float:
    if name == "leave":
        storage.insist(not counters()[storage.RECORDING])
        return 0.0
    if name != "copysign" and (is_missing(x) or is_missing(y)):
        return beside_missing(name, y if is_missing(x) else x)
    a, b = node_of(x), node_of(y)
    node = arithmetic(name, a, b)
    if node >= 0:
        return float(number_of(node))
    if name in ("floor", "ceil", "trunc", "roundeven"):
        return rounded(name, a)
    if name == "reveal":
        order(a, constant(value(a)))
        return float(value(a))
    if address == 0:
        return float(compare(name, a, b))
    c = node_of(z)
    result = rules.foreign(address, value(a), value(b), value(c))
    return float(number_of(record(rules.FOREIGN, a, b, c, address, result)))


def is_missing(number: float) -> bool:
    return number != number and not is_token(number)


def beside_missing(name: str, token: float) -> float:
    """An operation on a token and a plain NaN. The model must be able to tell if that is NaN."""
    if name in ("maxnum", "minnum"):
        return token
    if name in ("fcmp une", "fcmp oeq", "fcmp olt", "fcmp oge", "fcmp ogt", "fcmp ole"):
        return float(name == "fcmp une")
    return math.nan


def arithmetic(name: str, a: int, b: int) -> Any:
    """The node of an operation, or -1 if it has no rule."""
    match name:
        case "fadd" | "fadd reassoc":
            return add(a, b)
        case "fmul":
            return multiply(a, b)
        case "fsub":
            return algebra.subtract(a, b)
        case "fdiv":
            return multiply(a, algebra.reciprocal(b))
        case "fneg":
            return scale(a, -1.0)
        case "fabs":
            return apply(rules.COPYSIGN, a, 0)
        case "copysign":
            return apply(rules.COPYSIGN, a, b)
        case "sqrt":
            return apply(rules.SQRT, a, 0)
        case "exp":
            return apply(rules.EXP, a, 0)
        case "log":
            return algebra.log(a)
        case "log1p":
            return algebra.log1p(a)
        case "special.expit":
            return apply(rules.EXPIT, a, 0)
        case "special.log_expit":
            return algebra.log_expit(a)
        case "tanh":
            return add(scale(apply(rules.EXPIT, scale(a, 2.0), 0), 2.0), constant(-1.0))
        case "maxnum" | "llvm.maximum.f64":
            return algebra.maximum(a, b)
        case "minnum" | "llvm.minimum.f64":
            return algebra.minimum(a, b)
        case "frem":
            turns = rounded("trunc", multiply(a, algebra.reciprocal(b)))
            return algebra.subtract(a, scale(b, turns))
    return -1


def compare(name: str, a: int, b: int) -> bool:
    sign = order(a, b)
    if name in ("fcmp oeq", "fcmp une"):
        return (sign == 0) == (name == "fcmp oeq")
    if name in ("fcmp olt", "fcmp oge"):
        return (sign < 0) == (name == "fcmp olt")
    require(name in ("fcmp ogt", "fcmp ole"))
    return (sign > 0) == (name == "fcmp ogt")


def rounded(name: str, node: int) -> float:
    """A whole number, with guards on the interval that rounds to it."""
    x = value(node)
    require(math.isfinite(x))
    if name == "roundeven":
        whole = machine("roundeven", float, x)
        low = whole - 0.5
    else:
        low = machine("floor", float, x)
        whole = low + float(x != low and (name == "ceil" or (name == "trunc" and x < 0)))
    order(node, constant(low))
    order(node, constant(low + 1))
    return float(whole)
