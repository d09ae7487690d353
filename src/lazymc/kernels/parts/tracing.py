"""Replays a model in CPython with addresses that remember the steps which made them."""

from contextlib import suppress
from typing import Any, Self, TypeVar

from lazymc.compiler.hashing import MASK, mix
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.distributions.shapes import common_shape
from lazymc.kernels.parts.family import MIX, XOR, Step
from lazymc.kernels.walker import Walker
from lazymc.language.addresses import ROOT, at
from lazymc.language.model import Model
from lazymc.language.rng import GAMMA, Rng
from lazymc.language.run import Run, as_shape
from lazymc.language.trace import Trace

DEEPEST = 32  # steps


class Address(int):
    """An address with its steps, unless they are many. `^` and `mix` extend it."""

    steps: tuple[Step, ...]

    def then(self, step: Step, value: int) -> int:
        if len(self.steps) > DEEPEST:
            return value
        address = Address(value)
        address.steps = (*self.steps, step)
        return address

    def __xor__(self, item: int) -> int:
        return self.then((XOR, item), int(self) ^ item)

    def __mul__(self, factor: int) -> Any:
        return Mixing(self)


@dataclass
class Mixing:
    """Goes through the arithmetic of `mix`, and comes out as the next `Address`."""

    address: Address
    item: int = 0

    def __add__(self, item: int) -> Self:
        self.item = int(item)
        return self

    def __and__(self, other: int) -> Self:
        return self

    __rshift__ = __and__

    def __xor__(self, other: Self) -> int:
        return self.address.then((MIX, self.item), mix(int(self.address), self.item))


@dataclass(frozen=True)
class Origin:
    """How a choice came by its address. The last two steps are for its family and its `part`."""

    steps: tuple[Step, ...]
    part: int
    shape: tuple[int, ...]  # of the array that it is in
    name: str
    dist: Distribution


class TracingRun(Run):
    """Notes the origin of each choice, and skips the observations."""

    watched = False

    def __init__(self) -> None:
        super().__init__()
        self.origins: list[Origin] = []
        self.shape: tuple[int, ...] = ()

    def sample(self, address: int, dist: Distribution, size: Any, name: str | None) -> Any:
        if size is not None:
            self.shape = as_shape(size)
        else:
            self.shape = common_shape(dist.parameters()) if dist.batched() else ()
        return super().sample(address, dist, size, name)

    def address_of(self, part: int, dist: Distribution) -> int:
        if isinstance(self.site, Address):
            steps = (*self.site.steps, (XOR, dist.family), (XOR, (part * GAMMA) & MASK))
            self.origins.append(Origin(steps, part, self.shape, self.name, dist))
        return int(super().address_of(part, dist))

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        pass


AnyTracingRun = TypeVar("AnyTracingRun", bound=TracingRun)


def origins_of(model: Model, trace: Trace) -> list[Origin]:
    """Those of the choices of a run that holds the values of a trace, as far as it gets."""
    return traced_run(model, trace, TracingRun()).origins


def traced_run(model: Model, trace: Trace, run: AnyTracingRun, key: int = 0) -> AnyTracingRun:
    """Make a run that holds the values of a trace, as far as it gets."""
    root = Address(ROOT)
    root.steps = ((XOR, ROOT),)
    traced = Model(lambda: at(model.function, root)(*model.args), ())
    walker = Walker(traced.weigh, Rng(key), run)
    run.follow(trace)
    walker.hold_values()
    with suppress(Exception):  # a chain will report it, if it is the model's fault
        walker.evaluate()
    return run
