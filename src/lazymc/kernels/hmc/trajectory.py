"""One trajectory of multinomial NUTS (Hoffman and Gelman 2014; Betancourt 2017).

Where the mass matrix is centred, the flow of the standard normal is followed exactly, and only the
rest of the force acts by kicks (Casas, Sanz-Serna and Shaw 2022). That allows long steps in any
dimension, as far as the posterior is normal.

A step that changes the energy too much is taken again in 2, 4, ... parts, as in the deterministic
form of WALNUTS (Bou-Rabee et al. 2025). One that passes a boundary is
reflected. Either way the step back undoes it, or else the trajectory ends there, so a trajectory is
the same whichever of its points it is built from.
"""

import math
from typing import Any

import numpy as np

from lazymc.compiler.primitives import compiled, outlined, seldom, transient
from lazymc.deferred import dataclass
from lazymc.density.log_density import BEYOND, BROKEN, POSITIVE, ZERO, LogDensity
from lazymc.distributions.tails import log_add
from lazymc.kernels.hmc.mass_matrix import MassMatrix
from lazymc.language.rng import Rng

DIVERGENCE = 1000.0  # a rise in energy
MOST_PARTS = 32  # of a step
MOST_REFLECTIONS = 16  # in a step
# A step that is reflected gets nowhere across the boundary, so tuning takes it as half refused.
BOUNCE_CHANCE = 0.5


@dataclass(slots=True)
class Point:
    free: Any
    momentum: Any
    force: Any  # without the standard normal's part, if that is followed exactly
    position: Any
    gradient: Any
    held: Any
    log_weight: float = 0.0
    log_prior: float = 0.0
    energy: float = math.inf
    tape: int = 0  # the density's `tapes`, when it was found


@dataclass(frozen=True)
class Subtree:
    """Points in the order in which they were reached, and one picked by its density."""

    first: Point
    last: Point
    pick: Point
    log_mass: float


@dataclass(slots=True)
class Trajectory:
    density: LogDensity
    mass_matrix: MassMatrix
    rng: Rng
    tolerance: float = math.inf  # a step that changes the energy by more is taken in parts
    energy: float = 0.0  # at the start
    ended: bool = False
    diverged: bool = False
    stopped: bool = False  # by a density of zero
    num_steps: int = 0  # of the leapfrog
    bounces: int = 0
    num_points: int = 0
    chances: float = 0.0  # the sum over them of the chance that Metropolis would accept one step

    def blank(self) -> Point:
        size = len(self.mass_matrix.scales)
        arrays: Any = tuple(np.empty(size) for _ in (0, 1, 2, 3, 4, 5))
        return Point(*arrays)

    @outlined
    def complete(self, point: Point, kick: float) -> None:
        """Add what follows from the density that has just been found there, after a last kick."""
        density, pulled = self.density, float(self.mass_matrix.gaussian)
        force, log_jacobian = self.mass_matrix.pullback(point.free, point.position, point.gradient)
        combine(point.force, 1.0, force, pulled, point.free)
        combine(point.momentum, 1.0, point.momentum, kick, point.force)
        point.log_weight = density.unconstrained.log_weight
        point.log_prior, point.tape = density.unconstrained.log_prior, density.tapes
        kinetic = float(point.momentum @ point.momentum) / 2
        point.energy = kinetic - density.log_density - log_jacobian

    @outlined
    def leapfrog(self, point: Point, step: float, to: Point) -> None:
        """The two points may be the same one."""
        cos, sin = (math.cos(step), math.sin(step)) if self.mass_matrix.gaussian else (1.0, step)
        momentum = combine(to.force, 1.0, point.momentum, step / 2, point.force)
        combine(to.momentum, cos, momentum, -sin * self.mass_matrix.gaussian, point.free)
        combine(to.free, cos, point.free, sin, momentum)
        to.position[:], to.energy = self.mass_matrix.position(to.free), math.inf
        self.density.evaluate_into(to.position, to.gradient, to.held)
        if self.density.outcome in (POSITIVE, BEYOND):
            self.complete(to, step / 2)
        self.num_steps += 1

    @seldom
    def bounce(self, point: Point, step: float) -> None:
        """From beyond a boundary, mirror the momentum in it and step, until the point is back.

        The way back from there has the same reflections, and each of them keeps volume and energy.
        It would not have them under another tape.
        """
        tape = self.density.tapes
        for _ in range(MOST_REFLECTIONS):
            if self.density.outcome == BEYOND and math.isfinite(point.energy):
                normal = self.mass_matrix.normal(
                    point.free, point.position, np.array(self.density.normal)
                )
                square = float(normal @ normal)
                if not 0 < square < math.inf:
                    break
                share = float(normal @ point.momentum) / square
                combine(point.momentum, 1.0, point.momentum, -2 * share, normal)
                self.leapfrog(point, step, point)
        self.bounces += 1
        if self.density.outcome == BEYOND or self.density.tapes != tape:
            self.density.outcome, point.energy = ZERO, math.inf

    @outlined
    def integrate(self, point: Point, step: float, parts: int, to: Point) -> bool:
        """Take a step in equal parts, and say whether more parts would be of no use."""
        energy = point.energy
        if self.density.reflecting and point.tape != self.density.tapes:
            self.restore_tape(point, to)
        for _ in range(parts):
            transient(self.leapfrog, point, step / parts, to)
            if self.density.outcome == BEYOND:
                transient(self.bounce, to, step / parts)
            if not math.isfinite(to.energy):
                return self.density.outcome == ZERO
            point = to
        return abs(to.energy - energy) < self.tolerance

    @seldom
    def restore_tape(self, point: Point, spare: Point) -> None:
        """Bring back a point's own tape, by which a step from it may be reflected."""
        self.density.evaluate_into(point.position, spare.gradient, spare.held)

    @seldom
    def refine(self, point: Point, step: float, to: Point) -> None:
        """Take a step again in ever more parts. The step back must need just as many.

        If it does not, a step that diverged when it was taken whole counts as a divergence.
        """
        parts, diverged = 2, not to.energy - self.energy < DIVERGENCE
        while not self.integrate(point, step, parts, to) and parts < MOST_PARTS:
            parts *= 2
        back = self.blank()
        while parts > 1 and abs(to.energy - self.energy) < DIVERGENCE and not self.ended:
            parts //= 2
            self.ended = self.integrate(to, -step, parts, back)
        self.diverged |= diverged and self.ended

    @outlined
    def extend(self, point: Point, step: float, to: Point) -> None:
        """Find the next point of the trajectory, or end it."""
        bounces, enough = self.bounces, self.integrate(point, step, 1, to)
        if to.energy > -math.inf:
            chance = math.exp(min(self.energy - to.energy, 0.0))
            self.chances += chance if self.bounces == bounces else chance * BOUNCE_CHANCE
        self.num_points += 1
        if not enough and self.tolerance < math.inf:
            self.refine(point, step, to)
        if not -math.inf < to.energy - self.energy < DIVERGENCE:
            self.ended = True
            self.diverged |= self.density.outcome in (POSITIVE, BROKEN)
        self.stopped |= self.ended and self.density.outcome == ZERO

    def build_tree(self, edge: Point, step: float, depth: int) -> Subtree:
        """The `2 ** depth` points beyond an edge. They are void if the trajectory has ended."""
        if depth == 0:
            point = self.blank()
            transient(self.extend, edge, step, point)
            return Subtree(point, point, point, self.energy - point.energy)
        inner = self.build_tree(edge, step, depth - 1)
        outer = inner if self.ended else self.build_tree(inner.last, step, depth - 1)
        if self.ended:
            return outer
        log_mass = log_add(inner.log_mass, outer.log_mass)
        onward = self.rng.uniform() < math.exp(outer.log_mass - log_mass)
        self.ended = is_turning(inner, outer, step)
        return Subtree(inner.first, outer.last, outer.pick if onward else inner.pick, log_mass)

    def begin(self) -> Point:
        """The point where the density has last been evaluated, with a new momentum."""
        start, unconstrained = self.blank(), self.density.unconstrained
        start.position[:], start.held[:] = unconstrained.position, unconstrained.held
        start.gradient[:] = self.density.gradient
        start.free[:] = self.mass_matrix.free(start.position)
        for i in range(len(start.momentum)):
            start.momentum[i] = self.rng.normal()
        self.complete(start, 0.0)
        self.energy = start.energy
        return start

    def travel(self, start: Point, size: float, deepest: int) -> Point:
        """The point that NUTS picks."""
        whole, step = Subtree(start, start, start, 0.0), size
        for depth in range(deepest):
            if self.rng.uniform() < 0.5:
                whole, step = Subtree(whole.last, whole.first, whole.pick, whole.log_mass), -step
            more = self.build_tree(whole.last, step, depth)
            if self.ended:
                break
            onward = self.rng.uniform() < math.exp(min(more.log_mass - whole.log_mass, 0.0))
            turned, log_mass = is_turning(whole, more, step), log_add(whole.log_mass, more.log_mass)
            whole = Subtree(whole.first, more.last, more.pick if onward else whole.pick, log_mass)
            if turned:
                break
        return whole.pick


@outlined
def combine(out: Any, a: float, x: Any, b: float, y: Any) -> Any:
    """`a * x + b * y` in an array, which may be `x`. Compiled code does it in one pass."""
    if compiled():
        for i in range(len(out)):
            out._items[i] = a * x._items[i] + b * y._items[i]
    else:
        out[:] = a * x + b * y
    return out


def is_turning(inner: Subtree, outer: Subtree, step: float) -> bool:
    """Whether two spans make a U-turn: together, or either with the next point of the other."""
    if transient(closing, inner.first, outer.last, step):
        return True
    return inner.first is not inner.last and (
        transient(closing, inner.first, outer.first, step)
        or transient(closing, inner.last, outer.last, step)
    )


@outlined
def closing(early: Point, late: Point, step: float) -> bool:
    gap = late.free - early.free
    return bool(step * (gap @ early.momentum) < 0 or step * (gap @ late.momentum) < 0)
