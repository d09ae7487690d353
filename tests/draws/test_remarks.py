"""Long tails, rare values and angles: chains that have mixed, but whose plain summary misleads."""

import math

import numpy as np
import pytest
from arviz_stats.base import array_stats
from checking import TOLERANCE
from draws.synthetic import SHAPE, autoregression, draws_of, normals
from scipy import stats
from scipy.special import ndtr

import lazymc as lm
from lazymc import Normal, observe, sample
from lazymc.draws.diagnostics import summarise
from lazymc.draws.table import as_html, as_text
from lazymc.draws.tails import pareto_k
from lazymc.draws.verdict import judge

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SHORT = (4, 1000)


def chains_of(dist, seed, rho=0.4):
    """Autocorrelated chains whose draws have a SciPy distribution."""
    return dist.isf(ndtr(autoregression(seed, rho, SHORT)))


def verdict_on(array, **fields):
    return judge(draws_of({"x": array}, **fields), 1000)


def assert_covers(summaries, truth):
    """Two MCSE miss no more often than 5% of the time, to within binomial error."""
    misses = sum(abs(s.mean - truth) > 2 * s.mcse for s in summaries)
    assert stats.binom.sf(misses - 1, len(summaries), 0.05) > 1e-4, misses


# --- Tails ---------------------------------------------------------------------------------------


def test_pareto_k_is_that_of_arviz():
    excesses = np.sort(stats.genpareto(0.6).rvs(200, random_state=0))
    assert pareto_k(excesses) == pytest.approx(array_stats._gpdfit(excesses)[0], abs=1e-6)


NO_MEAN = {
    "ratio": lambda seed: (
        (3 + normals(seed, SHORT)) / (1.5 + autoregression(seed + 999, 0.5, SHORT))
    ),
    "lower tail": lambda seed: 1e9 - chains_of(stats.halfcauchy(), seed),
    "tiny": lambda seed: 1e-200 * chains_of(stats.cauchy(), seed),
    "doubling": lambda seed: 2 ** np.random.default_rng(seed).geometric(0.5, SHORT),
    "mostly zero": lambda seed: (normals(seed + 999, SHORT) > 1) * chains_of(stats.levy(), seed),
    "mostly absent": lambda seed: np.where(
        normals(seed + 999, SHORT) > 0.5, chains_of(stats.cauchy(), seed), np.nan
    ),
}


@pytest.mark.parametrize("make", NO_MEAN.values(), ids=NO_MEAN)
def test_a_mean_that_does_not_exist_has_no_error(make):
    summaries = [summarise("x", make(seed)) for seed in range(30)]
    assert sum(math.isnan(s.mcse) for s in summaries) >= 26
    assert sum(s.tail is not None for s in summaries) >= 29


def test_the_table_hides_the_moments_of_a_heavy_tail_and_keeps_its_quantiles():
    many = {f"v[{i}]": normals(i, SHORT) for i in range(40)}
    verdict = judge(draws_of(many | {"odds": chains_of(stats.cauchy(), 0, rho=0)}), 1000)
    row = next(line for line in as_text(verdict).splitlines() if line.startswith("odds")).split()
    assert verdict.converged
    assert row[1] == row[2] == row[6] == "?"
    assert float(row[5]) == pytest.approx(verdict.summaries["odds"].quantiles[0.95], abs=0.1)
    assert "Heavy tail: odds" in as_html(verdict) and "quantiles" in str(verdict)


@pytest.mark.parametrize("dist", [stats.lognorm(2), stats.lognorm(3), stats.lomax(2)])
def test_the_error_of_a_long_tailed_mean_covers_or_is_withheld(dist):
    assert_covers([summarise("x", chains_of(dist, seed)) for seed in range(150)], dist.mean())


ORDINARY = {
    "scale": lambda seed: chains_of(stats.lognorm(0.8), seed),
    "variance": lambda seed: np.random.default_rng(seed).gamma(6, size=SHORT) ** -1,
    "student": lambda seed: np.random.default_rng(seed).standard_t(5, SHORT),
    "waits": lambda seed: chains_of(stats.expon(scale=0.8), seed),
    "counts": lambda seed: np.random.default_rng(seed).geometric(0.3, SHORT) - 1,
    "weights": lambda seed: np.random.default_rng(seed).beta(0.05, 1, SHORT),
    "far mode": lambda seed: normals(seed, SHORT) + 1e3 * (normals(seed + 999, SHORT) > 2.3),
    "slab": lambda seed: normals(seed, SHORT) * np.where(normals(seed + 999, SHORT) > 1.3, 100, 1),
    "flat hours": lambda seed: chains_of(stats.uniform(0, 24), seed),
    "sloping hours": lambda seed: 24 * np.sqrt(chains_of(stats.uniform(0.01, 0.99), seed)),
    "flat radians": lambda seed: chains_of(stats.uniform(-math.pi, math.tau), seed),
    "centred angle": lambda seed: np.random.default_rng(seed).vonmises(0, 1, SHORT),
}


@pytest.mark.parametrize("make", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_quantities_get_no_remark(make):
    verdict = judge(draws_of({str(seed): make(seed) for seed in range(60)}), 100)
    assert not verdict.remarks
    assert all(summary.mcse > 0 for summary in verdict.summaries.values())


# --- Rare values and excursions ------------------------------------------------------------------


@pytest.mark.parametrize("expected", [0.5, 3, 8])
@pytest.mark.parametrize("rho", [0, 0.9])
def test_the_error_of_a_rare_event_covers(expected, rho):
    chance, summaries = expected / math.prod(SHORT), []
    for seed in range(100):
        z = autoregression(seed, rho, SHORT)
        summaries.append(judge(draws_of({"x": ndtr(z) < chance}, logw=z), 100).summaries["x"])
    assert_covers(summaries, chance)
    assert np.median([s.mcse for s in summaries]) < 0.02


@pytest.mark.parametrize("value", [False, True, 3, 0.0, 2.5])
def test_what_never_changed_has_an_error_that_follows_the_ess_of_the_run(value):
    array = np.full(SHAPE, value)
    quick, slow = verdict_on(array), verdict_on(array, logw=autoregression(0, 0.8))
    weighted = verdict_on(array, weights_ess=1000.0)
    errors = [verdict.summaries["x"].mcse for verdict in (quick, weighted, slow)]
    assert 0 < 5 * errors[0] < min(errors[1:]) < 0.01
    assert slow.converged and slow.constants == ("x",)


def test_a_string_that_never_changed_gets_a_bound():
    assert "chance is likely under 0.0005" in str(verdict_on(np.full(SHAPE, "healthy", object)))


def test_a_model_without_choices_is_exact():
    verdict = verdict_on(np.ones(SHAPE), size=np.zeros(SHAPE, int))
    assert verdict.summaries["x"].mcse == 0
    assert verdict.remarks == ("Constant: x.",)


def test_one_sighting_is_no_more_precise_than_none():
    never, slow = np.zeros(SHAPE, bool), autoregression(1, 0.8)
    once = never.copy()
    once[1, 7] = True
    before, after = verdict_on(never, logw=slow), verdict_on(once, logw=slow)
    assert after.summaries["x"].mcse >= 0.99 * before.summaries["x"].mcse
    assert "Rarely changed: x" in str(after)


def test_a_slow_drift_that_quick_noise_hides_widens_the_error():
    scores = []
    for seed in range(100):
        drift = 0.15 * autoregression(seed + 999, 0.99, SHORT)
        summary = summarise("x", autoregression(seed, -0.3, SHORT) + drift)
        scores.append(summary.mean / summary.mcse)
    assert np.std(scores) < 1 + TOLERANCE / math.sqrt(2 * len(scores))


# --- Angles --------------------------------------------------------------------------------------

TURNS = [(-math.pi, math.tau), (0, math.tau), (-180, 360), (0, 360), (0, 24)]


@pytest.mark.parametrize("low, turn", TURNS)
@pytest.mark.parametrize("centre, spread", [(-0.002, 0.013), (0.025, 0.01), (-0.12, 0.15)])
def test_draws_that_wrap_get_a_circular_summary(low, turn, centre, spread):
    turns = centre + spread * autoregression(2, 0.3)
    array = low + turn * (turns % 1)
    angle = summarise("x", array).angle
    assert abs(angle.mean - (low + turn * (centre % 1))) < TOLERANCE * angle.mcse
    assert angle.mean == pytest.approx(stats.circmean(array, low + turn, low))
    assert angle.sd == pytest.approx(stats.circstd(array, low + turn, low))
    assert angle.quantiles[0.05] == pytest.approx(
        low + turn * (np.quantile(turns, 0.05) % 1), abs=0.01 * turn
    )
    assert "as an angle" in as_text(verdict_on(array)).splitlines()[2]


def test_whole_hours_wrap_too():
    hours = np.round(23 + 2 * normals(3)).astype(int) % 24
    assert summarise("x", hours).angle.mean == pytest.approx(23, abs=0.1)


def test_the_error_of_a_circular_mean_is_calibrated():
    runs = 150
    wrapped = ((6 + autoregression(seed, 0.6, SHORT)) % math.tau for seed in range(runs))
    scores = [(a.mean - 6) / a.mcse for a in (summarise("x", x).angle for x in wrapped)]
    assert abs(np.std(scores) - 1) < TOLERANCE / math.sqrt(2 * runs)


# --- Every way to a posterior --------------------------------------------------------------------


def wind():
    east, north = sample(Normal(-3, 1)), sample(Normal(0, 1))
    observe(Normal(north, 1), 0.1)
    return {"bearing": math.atan2(north, east), "slope": east / north, "gale": east < -12}


@pytest.mark.parametrize("method", [lm.infer, lm.prior, lm.importance])
def test_the_remarks_hold_however_the_draws_came(method, tmp_path):
    fitted = method(wind, seed=1, native=False)
    fitted.save(tmp_path / "wind.npz")
    for post in (fitted, fitted.map(dict), lm.load(tmp_path / "wind.npz")):
        assert post.converged
        assert math.isnan(post.mcse("slope")) and 0 < post.mcse("gale") < 0.005
        for remark in ("Heavy tail: slope", "like an angle: bearing", "Constant: gale. If"):
            assert remark in str(post) and remark in post._repr_html_()
            assert remark in post.to_pandas().attrs["verdict"]
            assert remark in post.to_arviz()["posterior"].attrs["verdict"]
