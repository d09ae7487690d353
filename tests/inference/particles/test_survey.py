"""The stages and the parameters that are found in a model."""

import math

import numpy as np
from sequence_models import COUNTS, YS, pilot_for

import lazymc as lm
from lazymc import Bernoulli, Binomial, Exponential, Normal, Poisson, condition, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.execution.engine import Engine
from lazymc.inference.particles.pilot import Pilot
from lazymc.inference.particles.survey import survey
from lazymc.inference.planning.plan import starts_with_particles
from lazymc.language.model import Model
from lazymc.transforms.sequence import sequence_of


def outbreak(reports):
    spread, cases = sample(Exponential(0.8)), 1
    for day, report in enumerate(reports):
        if cases == 0:
            condition(reports[day:].sum() == 0)
            break
        cases = sample(Poisson(spread * min(cases, 20)))
        observe(Binomial(cases, 0.5), report)


def test_a_model_whose_runs_often_stop_early_has_all_its_stages():
    model = Model(outbreak, (np.tile(COUNTS, 2),))
    assert sequence_of(model).counts
    layout = on_deep_stack(lambda: survey(Pilot(Engine(model, native=True), 1, math.inf), True))
    assert len(layout.parameters) == 1 and layout.head == 1 and not layout.inner_sites


def test_many_pieces_of_a_curve_are_no_hidden_counts():
    def pieces(ys):
        def level():
            height = sample(Exponential(1))
            return lambda x: height

        f = lm.splice(lm.poisson_process(1.0), level)
        for x, y in enumerate(ys):
            observe(lm.Normal(f(x), 1), y)

    assert not starts_with_particles(sequence_of(Model(pieces, ([1.0] * 30,))))


def test_sticks_that_all_points_share_are_no_simulation():
    def clusters(ys):
        stick = lm.mem(lambda k: sample(lm.Beta(1, 2)))
        for y in ys:
            k = 0
            while not lm.flip(stick(k)):
                k += 1
            observe(lm.Normal(k, 1), y)

    assert not starts_with_particles(sequence_of(Model(clusters, ([1.0] * 40,))))


def decay(readings):
    rates = [sample(Exponential(1)) for _ in range(2)]
    count = 2000
    for reading in readings:
        time = 0.0
        while count and (time := time + sample(Exponential((0.3 + rates[0] / 99) * count))) < 1:
            count -= sample(Bernoulli(0.9 + 0.1 / (1 + rates[1])))
        observe(Normal(count, 1), reading)


def test_the_events_by_which_the_first_step_is_longer_are_no_parameters():
    assert len(on_deep_stack(lambda: pilot_for(decay, YS, size=1).layout).parameters) == 2
