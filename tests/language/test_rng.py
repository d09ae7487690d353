import math

import numpy as np
from scipy import stats

from lazymc.language.cells import normal_between
from lazymc.language.rng import TAIL, Rng, normal_at

COUNT = 400_000


def test_normals_are_normal_out_to_the_tails():
    rng = Rng(1)
    zs = np.array([rng.normal() for _ in range(COUNT)])
    edges = [-math.inf, -4, -TAIL, *np.linspace(-3.5, 3.5, 71), TAIL, 4, math.inf]
    counts = np.histogram(zs, edges)[0]
    assert stats.chisquare(counts, COUNT * np.diff(stats.norm.cdf(edges))).pvalue > 1e-4
    assert abs(np.corrcoef(zs[1:], zs[:-1])[0, 1]) < 4.5 / math.sqrt(COUNT)


def test_neighbouring_keys_and_addresses_give_unrelated_normals():
    rng = Rng(2)
    keys = [rng.key() for _ in range(300)]
    zs = np.array([[normal_at(key, address) for address in range(300)] for key in keys])
    assert stats.kstest(zs.ravel(), "norm").pvalue > 1e-4
    for products in (zs[1:] * zs[:-1], zs[:, 1:] * zs[:, :-1]):
        assert abs(products.mean()) < 4.5 / math.sqrt(products.size)


def test_a_coordinate_within_a_cell_is_a_quantile_of_the_truncated_normal():
    for low, high in [
        (-math.inf, 0.3),
        (-1.0, 2.0),
        (5.0, 6.0),
        (30.0, math.inf),
        (-math.inf, math.inf),
    ]:
        for share in (1e-6, 0.3, 0.9):
            expected = stats.truncnorm.ppf(share, low, high)
            assert math.isclose(normal_between(low, high, share), expected, rel_tol=1e-8)
