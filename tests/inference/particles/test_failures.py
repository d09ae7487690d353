"""What went wrong with particles."""

import numpy as np
import pytest
from sequence_models import YS, pilot_for

from lazymc import Normal, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.particles.failures import check_failure


def faulty_or_endless(ys):
    mean, scales = sample(Normal(0, 1)), [1.0]
    for y in ys:
        x = sample(Normal(mean, scales[int(mean > 5)]))
        while mean < -5:
            x = sample(Normal(x, 1))
        observe(Normal(x, 1), y)


def test_a_later_explosion_does_not_hide_an_error():
    def work():
        pilot = pilot_for(faulty_or_endless, YS, size=2)
        pilot.at(np.array([[6.0], [-6.0]]))
        assert pilot.run.overruns and pilot.run.failures
        check_failure(pilot.engine, pilot.run)

    with pytest.raises(IndexError):
        on_deep_stack(work)
