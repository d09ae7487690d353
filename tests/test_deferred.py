"""The library's own dataclasses behave as standard ones do."""

import copy
import dataclasses
import inspect
import itertools
from dataclasses import FrozenInstanceError, field
from typing import ClassVar

import pytest

from lazymc import deferred

NAMES = ("frozen", "eq", "repr")
OPTIONS = [dict(zip(NAMES, flags)) for flags in itertools.product([False, True], repeat=3)]


def family(decorator, heir_decorator, options):
    @decorator(**options)
    class Base:
        size: int
        name: str = field(default="a", compare=False)
        parts: tuple = field(default_factory=tuple, repr=False)
        cache: tuple = field(default_factory=tuple, init=False)
        level: int = field(default=3, init=False)
        kinds: ClassVar[int] = 2

    @heir_decorator(**options)
    class Heir(Base):
        weight: float = field(kw_only=True)

        def __post_init__(self):
            if self.weight < 0:
                raise ValueError

    class Plain(Base):
        pass

    return Base, Heir, Plain


def outcome(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except (TypeError, ValueError, FrozenInstanceError) as error:
        return type(error), str(error)


def behaviour(base, heir, plain):
    for cls, given in [(heir, {"weight": 1.0}), (base, {}), (plain, {})]:
        one, alike, other = cls(1, **given), cls(1, "b", **given), cls(1, parts=(2,), **given)
        yield str(inspect.signature(cls)), vars(one).copy(), vars(other), cls.__match_args__
        yield repr(one).partition(" at 0x")[0], repr(cls.__dataclass_params__)
        yield one == alike, one == other, one == base(1), one == 1
        yield outcome(lambda: hash(one) == hash(alike))  # noqa: B023
        yield vars(dataclasses.replace(one, size=2)), vars(copy.deepcopy(one))
        yield outcome(cls), outcome(cls, 1, weight=-1.0)
        for name in "size", "extra":
            yield outcome(setattr, one, name, 5), outcome(delattr, one, name), vars(one).copy()


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("of_heir", [deferred.dataclass, dataclasses.dataclass])
def test_classes_and_their_heirs_behave_as_standard_ones(options, of_heir):
    expected = behaviour(*family(dataclasses.dataclass, dataclasses.dataclass, options))
    assert list(behaviour(*family(deferred.dataclass, of_heir, options))) == list(expected)


def test_a_method_is_written_only_when_it_is_used_and_own_ones_are_kept():
    @deferred.dataclass(frozen=True)
    class Point:
        x: int

        def __repr__(self):
            return "own"

    assert repr(Point(1)) == "own"
    waiting = {name for name, x in vars(Point).items() if isinstance(x, deferred.Deferred)}
    assert waiting == {"__eq__", "__hash__", "__setattr__", "__delattr__"}
