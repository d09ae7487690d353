"""Classes of every everyday kind."""

import abc
import copy
import dataclasses
import enum
import functools
import operator
from collections import namedtuple
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
from both_speeds import Abandoned, check, natively


class Point(NamedTuple):
    x: float
    y: float = 0.0

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)

    @property
    def size(self):
        return abs(self.x) + abs(self.y)


Pair = namedtuple("Pair", "left right")


def test_named_tuples():
    def work(p, xs):
        x, y = moved = p._replace(y=3.0) + Point(1.0)
        return moved, x, y, moved.size, moved[0], p._asdict(), Pair(*xs), Pair._make(xs), p < moved

    check(work, Point(1.0, 2.0), [1, 2])
    check(lambda x: namedtuple("Local", "a b")(x, 2).a, 1.5)


@dataclass(frozen=True, order=True)
class Card:
    rank: int
    suit: str = "hearts"


@dataclass
class Hand:
    cards: list = field(default_factory=list)
    stake: float = 1.0

    def __post_init__(self):
        if self.stake > 1:
            self.bonus = 2 * self.stake


def test_dataclasses():
    def work(n):
        hand = Hand(stake=2.0)
        hand.cards += [Card(n - i) for i in range(n)]
        hand.cards.append(dataclasses.replace(hand.cards[0], suit="clubs"))
        other = dataclasses.replace(hand, stake=3.0)
        best = max(hand.cards, key=operator.attrgetter("rank"))
        counts = {card: card.rank for card in hand.cards}
        copies = other.bonus, other == hand, copy.copy(Card(1))
        return sorted(hand.cards), best, counts[Card(2)], copies

    check(work, 12, calls=["lt"])  # strings are ordered by CPython


def test_an_attribute_that_was_never_set_is_not_read():
    with pytest.raises(Abandoned):
        natively(lambda stakes: [Hand(stake=stake).bonus for stake in stakes], [2.0, 0.5])


def test_fields_left_out_of_comparisons():
    @dataclass
    class Tagged:
        value: int
        tag: int = field(compare=False)

    check(lambda n: Tagged(n, 1) == Tagged(n, 2), 3, calls=None)


class Shape(abc.ABC):
    made = "shape"

    def __init__(self, scale):
        self.__scale = scale

    @abc.abstractmethod
    def area(self): ...

    @property
    def scale(self):
        return self.__scale

    @scale.setter
    def scale(self, value):
        self.__scale = abs(value)

    @classmethod
    def unit(cls):
        return cls(1.0)

    @staticmethod
    def double(x):
        return 2 * x


class Square(Shape):
    def area(self):
        return self.scale**2


class Ring(Square):
    made = "ring"

    def __init__(self, scale, hole=0.5):
        super().__init__(scale)
        self.hole = hole

    def area(self):
        return super().area() - self.hole

    def __call__(self, x):
        return x * self.area()


def test_inheritance():
    def work(given):
        shapes = [Square(2.0), Ring.unit(), Ring(3.0, hole=1), given]
        shapes[0].scale = -4.0
        rings = [shape(2) for shape in shapes if isinstance(shape, Ring)]
        return [(s.area(), s.made, s.double(1), hasattr(s, "hole")) for s in shapes], rings

    check(work, Ring(5.0))


class Node:
    __slots__ = ("children", "parent", "value")

    def __init__(self, value, parent=None):
        self.value, self.parent, self.children = value, parent, []
        if parent is not None:
            parent.children.append(self)

    def __iter__(self):
        yield self.value
        for child in self.children:
            yield from child

    def __len__(self):
        return len(self.children)


def family():
    root = Node(1)
    for i in range(3):
        Node(10 * i, Node(i, root))
    return root


def test_objects_that_point_at_each_other():
    def work():
        root = family()
        return list(root), root.children[1].parent is root, bool(root.children[0].children[0])

    check(work)


def test_data_with_cycles_stay_in_cpython():
    check(lambda root: (list(root), root.children[1].parent is root), family(), calls=None)


class Tally:
    def __init__(self):
        self.count = 0

    @functools.cached_property
    def first(self):
        self.count += 1
        return self.count

    def __enter__(self):
        self.count += 10
        return self

    def __exit__(self, *raised):
        self.count += 100


def test_cached_properties_and_context_managers():
    def work():
        tally = Tally()
        for _ in range(2):
            with tally as same:
                if same.first:
                    continue
        return tally.first, tally.count

    check(work)


class Colour(enum.Enum):
    RED = 1
    BLUE = 2

    def other(self):
        return Colour.BLUE if self is Colour.RED else Colour.RED


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 1


class Word(enum.StrEnum):
    SOME = "some"


def test_enums():
    def work(i, given, text):
        colour = Colour(i)
        match colour.other():
            case Colour.RED:
                found = "red"
            case _:
                found = "blue"
        scores = {member: member.value for member in Colour}
        mixed = (i - 1 == Level.HIGH, [5, 6][Level.HIGH], text == Word.SOME, Level.HIGH + i)
        members = list(Colour), Colour["RED"]
        return found, colour.name, scores[given], members, colour == given, mixed

    check(work, 2, Colour.RED, "some")


def test_data_as_objects():
    check(lambda hands: [sum(c.rank for c in h.cards) for h in hands], [Hand([Card(2)]), Hand()])


def test_arrays_of_strings():
    def work(groups):
        sizes = {"a": 1.0, "b": 2.0}
        return [sizes[g] for g in groups], groups[-1], len(groups[1:]), groups == "a"

    check(work, np.array(["a", "b", "a"]))
    check(lambda groups: np.unique(groups).tolist(), np.array(["b", "a", "b"]), calls=["unique"])
