"""Particle Gibbs is not trusted where the path holds a parameter fast."""

import math

import pytest
from sequence_models import YS, loop

from lazymc import Bernoulli, Normal, Uniform, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.execution.engine import Engine
from lazymc.inference.particles.gibbs_trial import GibbsTrial
from lazymc.inference.particles.pilot import Pilot
from lazymc.inference.particles.pilot_search import PilotSearch
from lazymc.language.model import Model


def two_laws(ys):
    change, x = sample(Uniform(0, len(ys))), 0.0
    for t, y in enumerate(ys):
        x = sample(Normal(0.5 * x, 1)) if t < change else sample(Normal(0.6 * x, 1))
        observe(Normal(x, 1), y)


def two_levels(ys):
    level, x = 10 * sample(Bernoulli(0.5)), 0.0
    for y in ys:
        x = sample(Normal(level + 0.5 * x, 1)) - level
        observe(Normal(x, 1), y)


@pytest.mark.parametrize(
    ("model", "telling"), [(loop, True), (two_laws, False), (two_levels, False)]
)
def test_a_coordinate_that_moves_only_within_its_cell_does_not_count(model, telling):
    def work():
        pilot = Pilot(Engine(Model(model, (YS,)), native=True), 1, math.inf)
        (trial := GibbsTrial(PilotSearch.by(pilot, 1, False))).run(1_000_000)
        return trial.telling

    assert on_deep_stack(work) == telling
