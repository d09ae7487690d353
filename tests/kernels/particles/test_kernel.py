"""Particle MCMC leaves the posterior as it is, with so few particles that any fault would show."""

import math
from dataclasses import dataclass, field

import numpy as np
import pytest
import sequence_models as models
from checking import TOLERANCE
from sequence_models import SPANS, YS, pilot_for

from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.particles.pilot_search import find_path
from lazymc.kernels.particles.filter import Pass
from lazymc.kernels.particles.kernel import ParticleMCMC
from lazymc.kernels.particles.proposal import Proposal
from lazymc.kernels.particles.run import FILTER
from lazymc.kernels.walker import Walker

STEPS, BATCHES = 60_000, 40


@dataclass
class Log:
    walker: Walker
    kernel: ParticleMCMC
    rows: list[float] = field(default_factory=list)


def log_step(log):
    log.kernel.step(log.walker)
    values = log.walker.current.values
    log.rows.extend([values[0], values[2], values[-1], float(len(values))])


def chain(model, *args, updates, cls=ParticleMCMC, share=0.5, stride=0.0, **layout):
    """The parameter, the second and last choices of the path, and the number of choices."""

    def work():
        pilot = pilot_for(model, *args, **layout)
        find_path(pilot, np.zeros(1))
        proposal = Proposal.fitted(np.linspace(-0.2, 1.2, 30)[:, None], 30)  # a poor one
        kernel = cls(pilot.estimator, proposal, [0.0], updates, share=share)
        run, log = kernel.estimator.run, Log(pilot.engine.walker(3), kernel)
        kernel.log_likelihood = sum(run.reference.terms) if updates else run.log_estimate
        kernel.begin(log.walker)
        kernel.freeze()
        kernel.mean_weight.log += stride
        pilot.engine.run(log_step, log, STEPS)
        assert log.kernel.estimator.run.layout.lag == layout["lag"]
        return np.reshape(log.rows, (-1, 4))

    return on_deep_stack(work)


def errors_off(columns, truths):
    means = np.reshape(np.transpose(columns), (BATCHES, -1, len(truths))).mean(axis=1)
    return np.max(abs(means.mean(axis=0) - truths) / means.std(axis=0, ddof=1)) * math.sqrt(BATCHES)


def gaussian_errors(second=0.0, **settings):
    rows = chain(models.loop, YS, second, **settings)[:, :3]
    _, means, covariance = models.gaussian_answer(second=second)
    means, variances = means[[0, 2, -1]], np.diag(covariance)[[0, 2, -1]]
    return errors_off([*rows.T, *((rows - means) ** 2).T], [*means, *variances])


@pytest.mark.parametrize(
    ("updates", "size", "lag", "second"),
    [(0, 8, 1, 0.0), (2, 2, 1, 0.0), (2, 3, 2, -0.3), (2, 12, -1, -0.3)],
)
def test_a_state_space_model(updates, size, lag, second):
    assert gaussian_errors(second, updates=updates, size=size, lag=lag) < TOLERANCE


@pytest.mark.parametrize(("updates", "size", "lag"), [(0, 4, 0), (2, 2, 0), (2, 6, -1)])
def test_stages_with_pauses_within_them(updates, size, lag):
    rate, _, _, size = chain(models.events, SPANS, updates=updates, size=size, lag=lag).T
    shape, scale = models.events_answer()
    mean, count = shape / scale, (size - 1 - len(SPANS)) / 2
    truths = [mean, mean / scale, 0.75 * SPANS.sum() * mean]
    assert errors_off([rate, (rate - mean) ** 2, count], truths) < TOLERANCE


@pytest.mark.parametrize("stride", [-1.5, 2.5])
def test_the_importance_chain_alone_with_steps_too_short_or_so_long_that_they_turn_back(stride):
    assert gaussian_errors(updates=0, size=3, lag=1, share=1.0, stride=stride) < TOLERANCE


class Restless(ParticleMCMC):
    """The mistake of leaving each proposal after one step, whatever its weight."""

    def importance_step(self, rng):
        self.remaining = 0.0
        return ParticleMCMC.importance_step(self, rng)


def test_leaving_heavy_proposals_early_would_be_caught():
    assert gaussian_errors(updates=0, size=3, lag=1, cls=Restless) > TOLERANCE


class Refreshing(ParticleMCMC):
    """The mistake of estimating the present state's likelihood again in each step."""

    def marginal_step(self, walker):
        self.estimator.run.position[:] = self.position
        self.log_likelihood = self.estimator.ask(FILTER, walker.rng.key())
        return ParticleMCMC.marginal_step(self, walker)


def test_a_fresh_estimate_for_the_present_state_would_be_caught():
    assert gaussian_errors(updates=0, size=3, lag=1, cls=Refreshing) > TOLERANCE


class Forgetful(Pass):
    """The mistake of drawing the reference's ancestor by its weight alone."""

    def ancestor(self):
        return self.old.pick(self.rng.uniform())


def test_ancestors_drawn_without_regard_to_the_future_would_be_caught(monkeypatch):
    monkeypatch.setattr("lazymc.kernels.particles.filter.Pass", Forgetful)
    rows = chain(lambda ys: models.loop(ys), YS, updates=2, size=2, lag=1)
    _, means, covariance = models.gaussian_answer()
    assert errors_off([(rows[:, 1] - means[2]) ** 2], [covariance[2, 2]]) > TOLERANCE
