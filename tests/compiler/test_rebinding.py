"""Compiled code is used again only while all that it took from its surroundings is as it was."""

import enum
import math
import sys
import types
from dataclasses import dataclass

import numpy as np
import pytest
from both_speeds import check

import lazymc as lm

HERE = sys.modules.setdefault("rebinding_settings", types.ModuleType("rebinding_settings"))
HERE.level = 1


class Base:
    rate = 2.0

    def cost(self, x):
        return x

    @property
    def size(self):
        return 1

    @staticmethod
    def fixed():
        return 1


class Shop(Base):
    def __init__(self, stock=1):
        self.stock = stock


@dataclass(frozen=True)
class Point:
    x: float

    def __post_init__(self):
        pass


class Colour(enum.Enum):
    RED = 1

    def weight(self):
        return 1


def helper(x, scale=1.0, *, shift=0):
    return x * scale + shift


def imports():
    import rebinding_settings

    return rebinding_settings.level


def overwrite(self):
    object.__setattr__(self, "x", 9.0)


SHOP = Shop()
CHANGES = {
    "method": (lambda: Shop().cost(1), Base, "cost", lambda self, x: x + 1),
    "override": (lambda: SHOP.cost(1), Shop, "cost", lambda self, x: x + 1),
    "class attribute": (lambda: SHOP.rate, Base, "rate", 3.0),
    "hidden class attribute": (lambda: SHOP.rate, Shop, "rate", 3.0),
    "property": (lambda: SHOP.size, Base, "size", property(lambda self: 2)),
    "static method": (lambda: SHOP.fixed(), Base, "fixed", staticmethod(lambda: 2)),
    "constructor": (lambda: Shop().stock, Shop.__init__, "__defaults__", (2,)),
    "post init": (lambda: Point(1.0).x, Point, "__post_init__", overwrite),
    "operator": (lambda: bool(SHOP), Shop, "__bool__", lambda self: False),
    "new attribute": (lambda: hasattr(HERE, "more"), HERE, "more", 1),
    "default": (lambda: helper(1.0), helper, "__defaults__", (2.0,)),
    "keyword default": (lambda: helper(1.0), helper, "__kwdefaults__", {"shift": 1}),
    "code": (lambda: helper(1.0), helper, "__code__", (lambda x, scale, *, shift: -x).__code__),
    "enum": (lambda: Colour.RED.weight(), Colour, "weight", lambda self: 2),
    "module": (lambda: HERE.level, HERE, "level", 2),
    "package": (lambda: math.tau, math, "tau", 7.0),
}


@pytest.mark.parametrize("name", CHANGES)
def test_an_assigned_attribute_is_seen(name, monkeypatch):
    function, owner, attribute, value = CHANGES[name]
    check(function)
    before = function()
    monkeypatch.setattr(owner, attribute, value, raising=False)
    assert function() != before
    check(function)


def test_a_global_that_hides_a_builtin_is_seen(monkeypatch):
    def total(n):
        return sum(i for i in range(n))

    check(total, 4)
    monkeypatch.setitem(globals(), "sum", max)
    check(total, 4)


def test_a_module_that_is_imported_anew_is_seen(monkeypatch):
    check(imports)
    monkeypatch.setitem(sys.modules, HERE.__name__, fresh := types.ModuleType(HERE.__name__))
    fresh.level = 5
    check(imports)


def test_a_closure_cell_is_seen():
    def apply(x):
        return link(x)

    for link in (math.exp, np.log, helper):  # noqa: B007
        check(apply, 2.0)


def through_globals():
    return DRAW(FAMILY(3, 1))


def constant(dist):
    return 3.0


DRAW, FAMILY = lm.sample, lm.Normal


@pytest.mark.parametrize("native", [None, False])
@pytest.mark.parametrize(
    ("name", "value", "sd"), [("FAMILY", lm.Laplace, 2**0.5), ("DRAW", constant, 0.0)]
)
def test_a_global_that_names_a_family_or_sample_may_be_rebound(
    monkeypatch, native, name, value, sd
):
    def spread():
        return lm.prior(through_globals, seed=1, native=native)["value"].std()

    assert spread() == pytest.approx(1, abs=0.06)
    monkeypatch.setitem(globals(), name, value)
    assert spread() == pytest.approx(sd, abs=0.12)
