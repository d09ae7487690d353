"""Gradients from the tape, beside differences of the same density as CPython works it out."""

import math

import numpy as np

from lazymc.compiler.stack import on_deep_stack
from lazymc.density.linking import runner_for
from lazymc.density.log_density import POSITIVE, LogDensity, listing_of
from lazymc.density.partial_centring import NO_PSEUDO_OBSERVATION
from lazymc.inference.arguments.options import model_from
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import find_start
from lazymc.language.model import Model


def densities(model, args=(), coordinates=False, pseudo=NO_PSEUDO_OBSERVATION, key=1):
    """A taped density and one in CPython, at the same state. Normal choices get the guide."""
    engine = Engine(model if isinstance(model, Model) else model_from(model, args), True)
    walker = engine.walker(key)
    find_start(engine, walker, None)
    pair = [
        LogDensity(runner_for(each), beta=0.7, widest=64)
        for each in (engine.compiled, engine.model)
    ]
    for density in pair:
        assert density.locate(walker.current)
        positions = zip(density.unconstrained.transformed, density.unconstrained.coordinates)
        density.read(
            [math.isnan(x) or (coordinates and not math.isnan(z)) for x, z in positions],
            [pseudo if sd > 0 else NO_PSEUDO_OBSERVATION for sd in density.unconstrained.sds],
        )
    return pair


def assert_right_gradient(
    model, *args, coordinates=False, pseudo=NO_PSEUDO_OBSERVATION, points=6, reach=0.4
):
    """The density and its gradient agree at some points, so that one tape must serve for others.

    Returns the size of that tape.
    """

    def work():
        taped, plain = densities(model, args, coordinates, pseudo)
        rng, start, checked = np.random.default_rng(1), np.array(plain.unconstrained.position), 0
        for _ in range(points):
            position = start + rng.normal(0, reach, len(start))
            for density in (taped, plain):
                density.unconstrained.position[:] = position.tolist()
                density.evaluate()
            assert taped.taped and not plain.taped
            assert taped.outcome == plain.outcome
            if plain.outcome == POSITIVE:
                checked += 1
                for name in ("log_weight", "log_prior", "held"):
                    found, wanted = (
                        getattr(taped.unconstrained, name),
                        getattr(plain.unconstrained, name),
                    )
                    np.testing.assert_allclose(found, wanted, rtol=1e-10, atol=1e-10, err_msg=name)
                scale = 1e-7 * (1 + abs(plain.log_density))
                np.testing.assert_allclose(taped.gradient, plain.gradient, rtol=1e-5, atol=scale)
                assert np.any(taped.gradient)
                assert listing_of(taped).words  # which verifies them
        assert checked > 1
        return taped.size

    return on_deep_stack(work)
