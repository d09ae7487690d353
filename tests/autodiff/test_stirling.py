"""The tape's own `lgamma` and `digamma` agree with SciPy's."""

import numpy as np
from both_speeds import natively
from scipy import special

from lazymc.autodiff import stirling


def test_at_every_size():
    points = np.append(np.logspace(-300, 300, 601), np.linspace(0.01, 20, 500))
    got, _ = natively(lambda xs: [(stirling.lgamma(x), stirling.digamma(x)) for x in xs], points)
    wanted = np.column_stack([special.gammaln(points), special.digamma(points)])
    np.testing.assert_allclose(got, wanted, rtol=1e-14, atol=2e-14)
