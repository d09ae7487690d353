"""Draws a value in place of an observed one, which gives only its shape."""

from typing import Any

import numpy as np

from lazymc.compiler.primitives import is_opaque
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.mixture import MixtureOf
from lazymc.distributions.observations import (
    elements,
    gives_numbers,
    gives_vectors,
    holds_many,
    with_nans,
)
from lazymc.distributions.shapes import common_shape, is_sequence, rows, shape_of, size_of


@dataclass(frozen=True)
class Simulated:
    """A value of a distribution, or `many` along its first axis."""

    value: Any
    many: bool


def simulate(dist: Distribution, like: Any, site: Site) -> Simulated:
    """As many values as `like` holds. For None or NaN, as many as the parameters stand for."""
    if not (is_sequence(like) or is_opaque(like)):
        return simulate_shape(dist, shape_of_parameters(dist), site)
    if gives_numbers(dist):
        return simulate_shape(dist, shape_of(with_nans(like)), site)
    if not holds_many(dist, like):
        return Simulated(elements(dist, ())(0).compose(site), False)
    element = elements(dist, (len(like),))
    values = [simulate(element(i), item, site).value for i, item in enumerate(rows(like))]
    return Simulated(np.array(values) if gives_vectors(dist) else values, True)


def simulate_shape(dist: Distribution, shape: Any, site: Site) -> Simulated:
    if len(shape) == 0:
        return Simulated(elements(dist, shape)(0).compose(site), False)
    element = elements(dist, shape)
    values = [element(i).compose(site) for i in range(size_of(shape))]
    if not (gives_numbers(dist) or gives_vectors(dist)):
        return Simulated(values, True)
    array = np.array(values)
    return Simulated(array.reshape(shape + array.shape[1:]), True)


def shape_of_parameters(dist: Distribution) -> Any:
    """The shape to which all the parameters of a distribution broadcast."""
    if not isinstance(dist, MixtureOf):
        return common_shape(dist.parameters()) if dist.batched() else ()
    shape = shape_of_parameters(dist.components[0])
    for component in dist.components:
        shape = np.broadcast_shapes(shape, shape_of_parameters(component))
    return shape
