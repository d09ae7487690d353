import functools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from checking import TOLERANCE, problem
from reference import ANSWERS
from studies.examples import control_flow as study

import lazymc as lm
from lazymc import Normal, Resample, SingleSite, sample
from lazymc.draws.scores import Estimate, precision_of

HARD = (study.hard, 4 / 7)
SOFT = (study.soft, 21 / 38)


def assert_agrees(estimate, value, error=0.0):
    assert abs(estimate.value - value) <= TOLERANCE * math.hypot(estimate.error, error), estimate


@functools.cache
def booleans(constraint, prior, kernel):
    model, p = constraint
    lengths = [100, 1000, 2000]
    return lm.compare(
        model, {"k": kernel}, prior, lengths=lengths, runs=2000, seed=1, **study.coin(p)
    )


@pytest.mark.parametrize(
    ("constraint", "prior", "kernel", "per_step"),
    [  # exact, from the transition matrices
        (HARD, study.prior1, Resample(0.3), 63 / 3937),
        (HARD, study.prior2, Resample(0.33), 0.04397),
        (HARD, study.per_branch, Resample(0.33), 231 / 3769),
        (HARD, study.prior1, Resample(1), 7 / 33),
        (SOFT, study.prior1, SingleSite(), 0.03634),
        (HARD, study.per_branch, SingleSite(), 7 / 73),
        (HARD, study.prior1, "rejection", 1),
    ],
)
def test_ess_is_the_exact_one(constraint, prior, kernel, per_step):
    score = booleans(constraint, prior, kernel)["k"]
    assert score.ess.error < 0.04 * score.ess.value
    assert_agrees(score.ess, per_step * score.length)
    assert_agrees(score.bias, 0)


@pytest.mark.parametrize(
    ("constraint", "prior", "kernel", "length", "ess", "error"),
    [  # measured with LazyPPL 8168aff, over 2,000 runs, always with the variance 12/49
        (HARD, study.prior1, Resample(0.3), 1000, 16.4, 0.5),
        (HARD, study.prior2, Resample(0.33), 1000, 40.9, 1.2),
        (HARD, study.prior1, Resample(1), 1000, 211, 7),
        (HARD, study.prior1, "rejection", 1000, 1016, 31),
        (SOFT, study.prior1, SingleSite(), 100, 4.32, 0.11),
    ],
)
def test_ess_is_lazyppls(constraint, prior, kernel, length, ess, error):
    precision = booleans(constraint, prior, kernel)["k", length].precision
    assert_agrees(precision.times(Estimate(12 / 49, 0)), ess, error)


def test_a_stuck_chain_is_worth_one_draw_at_any_length():
    # LazyPPL gives 1.03, since its chains may start at weight zero and then move once.
    for score in booleans(HARD, study.prior1, SingleSite()):
        assert_agrees(score.ess, 1)


def test_the_regression_has_lazyppls_precision_and_bias():
    model, data = problem("linreg")
    answer = ANSWERS["linreg"]["b"]
    measured = {  # with LazyPPL: the precision, its error, the mean, and the number of runs
        Resample(0.5): (20.9, 0.7, 5.49, 2000),
        SingleSite(): (27.0, 1.3, 5.57, 1000),
        Resample(1): (12.9, 0.5, 5.37, 2000),
    }
    result = lm.compare(
        model, list(measured), *data, quantity="b", runs=2000, truth=answer["mean"], seed=1
    )
    for kernel, (precision, error, mean, runs) in measured.items():
        score = result[repr(kernel)]
        assert_agrees(score.precision, precision, error)
        assert_agrees(score.bias, mean - answer["mean"], 1 / math.sqrt(precision * runs))
        # The variance is the posterior's, which these biased runs could not have told.
        assert score.ess.value / score.precision.value == pytest.approx(answer["sd"] ** 2, rel=0.1)


@pytest.mark.parametrize("draw", ["normal", "exponential"])
def test_the_error_of_a_precision_is_its_spread(draw):
    means = getattr(np.random.default_rng(1), draw)(size=(1000, 2000))
    values, errors = np.transpose([precision_of(row) for row in means])
    assert errors.mean() == pytest.approx(values.std(), rel=0.1)


def normal():
    x = sample(Normal(0, 1))
    return {"x": x, "sign": "+" if x > 0 else "-"}


def small(kernels, **options):
    usual = {"lengths": [1, 4], "runs": 50, "variance": 1, "seed": 1, "native": False}
    return lm.compare(normal, kernels, **usual | options)


def test_both_speeds_give_the_same_runs():
    slow, fast = small(Resample(0.5)), small(Resample(0.5), native=True)
    assert [s.mean.value for s in fast] == pytest.approx([s.mean.value for s in slow])


def test_the_first_draw_is_the_start_which_init_can_give():
    score = small({"k": Resample(1)}, init={"x": 3.0})["k", 1]
    assert (score.mean.value, score.precision.value) == (3.0, math.inf)


def rare():
    x = sample(Normal(0, 1))
    lm.condition(x > 2.5)
    return x


def test_runs_start_afresh_even_where_the_prior_seldom_has_weight():
    options = {"lengths": 2, "runs": 60, "variance": 1, "seed": 1, "native": False}
    (score,) = lm.compare(rare, Resample(0.01), **options)
    assert score.mean.value > 2.5
    assert score.precision.value < 50  # the posterior's is 11


@dataclass
class Tiring(lm.Kernel):
    """Moves only in its first three steps after warm-up."""

    steps: int = 0

    def step(self, walker):
        self.steps += 1
        return self.steps <= 3 and Resample(1).step(walker)

    def freeze(self):
        self.steps = 0


def test_each_run_has_its_own_copy_of_a_kernel_with_state():
    assert_agrees(small({"k": Tiring()}, runs=400)["k"].ess, 4)


def test_the_default_kernel_can_be_compared():
    result = small(["default", lm.RandomWalk(0.01)], lengths=30)
    assert result["default"].ess.value > 4 * result["RandomWalk(scale=0.01)"].ess.value


def test_comparisons_join_into_one_table_and_plot():
    result = small({"_$x_{": Resample(1)}, truth=0) + small({"<b>": SingleSite()}, truth=0)
    assert len(str(result.at(4)).splitlines()) == 4
    assert "bias" in str(result) and "bias" not in str(small(Resample(1)))
    assert "&lt;b&gt;" in result._repr_html_()
    ax = result.plot("bias")
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_$x_{", "<b>"]
    assert ax.lines[0].get_ydata()[1] == result["_$x_{", 4].bias.value
    with pytest.raises(ValueError, match="both comparisons"):
        result + result
    with pytest.raises(ValueError, match="`truth`"):
        small(Resample(1)).plot("bias")


@pytest.mark.parametrize(
    "options",
    [
        {"kernels": []},
        {"kernels": [Resample]},
        {"kernels": [SingleSite(), SingleSite()]},
        {"quantity": "y"},
        {"quantity": "sign"},
        {"lengths": [0, 5]},
        {"lengths": []},
        {"runs": 1},
        {"truth": math.nan},
        {"variance": 0},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}` must be"):
        small(**{"kernels": SingleSite()} | options)
