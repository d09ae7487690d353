"""Fits a `Flow` to numbers that a linear map has whitened, and to their gradients. Not compiled.

A standard normal number and its gradient cancel, so regressions on their sum have far less noise
than those on the number alone. The mean square of that sum is the *misfit*, or Fisher divergence.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from lazymc.kernels.hmc.flow import Flow, hyperbola, unskewed, unskewed_force

MOST_LEADERS, LEADING_MISFIT = 6, 0.3
LEAST_GAIN = 0.35  # the misfit that a flow must remove, as a share of the leaders'
SKEWS = np.linspace(-0.9, 0.9, 19)
CORRELATED = 2.0  # states of warm-up that are worth one independent state
MOST_ALLOWANCE = 2.0


def fit_flow(numbers: Any, forces: Any, labels: Any) -> Flow:
    """The leaders are the numbers that are least normal. The tables have a row for each state."""
    before = misfits(numbers, forces)
    leaders = np.argsort(-before)[:MOST_LEADERS]
    leaders = leaders[before[leaders] > LEADING_MISFIT]
    count, size = len(leaders), len(labels)
    if not count:
        return Flow()
    skews, leading = np.zeros(count), np.zeros((len(numbers), count))
    offsets, log_factors, matrices = np.zeros(size), np.zeros(size), np.zeros((3, count, size))
    for i, places in enumerate([*leaders[:, None], np.setdiff1d(np.arange(size), leaders)]):
        offsets[places], matrices[:, :i, places], x, g = regress(
            leading[:, :i], numbers[:, places], forces[:, places], labels[places]
        )
        if i < count:
            log_factors[places], x, g = np.log(x.std()), x / x.std(), g * x.std()
            skews[i] = best_skew(x, g)
            leading[:, i] = unskewed(x[:, 0], skews[i])
    flow = Flow(leaders, skews, np.zeros(size), np.ones(size), offsets, log_factors, *matrices)
    x = (numbers - flow.means(leading)) / np.exp(flow.exponents(leading))
    x[:, leaders] = leading
    g = flow.pullback(x, forces)[0]
    if not (before - misfits(x, g)).sum() > LEAST_GAIN * before[leaders].sum():
        return Flow()
    variances = x.std(axis=0) / g.std(axis=0)
    centres = x.mean(axis=0) + variances * g.mean(axis=0)
    return replace(flow, centres=centres, scales=np.sqrt(variances * allowance(x, g)))


def regress(leading: Any, numbers: Any, forces: Any, labels: Any) -> tuple[Any, Any, Any, Any]:
    """The offsets and the three matrices of some numbers; and their inputs and those gradients."""
    root = hyperbola(leading)
    features, ratios = np.hstack([leading, root]), leading / root
    exponents, x, g = np.zeros_like(numbers), numbers, forces
    for _ in range(2):
        variances = x.std(axis=0) / g.std(axis=0)
        means = numbers + variances * np.exp(2 * exponents) * forces
        weights = shrunk_regression(features, means, labels)
        fitted = features @ weights
        offsets = (means - fitted).mean(axis=0)
        deviations = numbers - fitted - offsets
        # Where the scale is too small, a number is larger than its gradient.
        wide, steep = (deviations * np.exp(-exponents)) ** 2 / variances, g * g * variances
        powers = shrunk_regression(ratios, exponents + (wide - steep) / (wide + steep + 2), labels)
        exponents = ratios @ powers
        x, g = deviations * np.exp(-exponents), forces * np.exp(exponents)
    return offsets, (*np.split(weights, 2), powers), x, g


def shrunk_regression(features: Any, targets: Any, labels: Any) -> Any:
    """Coefficients by feature and target, shrunk to the mean for their label, and that mean to 0.

    Otherwise the errors of many targets would add up, in the force on a leader.
    """
    features, targets = features - features.mean(axis=0), targets - targets.mean(axis=0)
    inverse = np.linalg.inv(features.T @ features + 1e-3 * np.eye(features.shape[1]))
    weights = inverse @ (features.T @ targets)
    errors = CORRELATED * np.outer(np.diag(inverse), (targets - features @ weights).var(axis=0))
    _, groups, counts = np.unique(labels, return_inverse=True, return_counts=True)

    def mean(table: Any) -> Any:
        sums = [np.bincount(groups, row) for row in table]
        return (np.reshape(sums, (len(table), len(counts))) / counts)[:, groups]

    usual = mean(weights)
    usual *= np.fmax(1 - mean(errors) / counts[groups] / usual**2, 0)
    spreads = np.fmax(mean((weights - usual) ** 2 - errors), 0)
    return usual + (weights - usual) * np.nan_to_num(spreads / (spreads + errors))


def best_skew(x: Any, g: Any) -> float:
    """That which leaves a column with the least misfit."""
    products = unskewed(x, SKEWS).var(axis=0) * unskewed_force(x, g, SKEWS)[0].var(axis=0)
    return float(SKEWS[products.argmin()])


def allowance(x: Any, g: Any) -> Any:
    """A factor for each variance: 1 for a normal, and more where the gradient is less linear.

    The many normal directions decide when a trajectory turns, and these would lag behind them.
    """
    return np.fmin(np.sqrt(1 + misfits(x, g) / 2), MOST_ALLOWANCE)


def misfits(x: Any, g: Any) -> Any:
    """What each column would have left if it had the best centre and scale."""
    x, g = x - x.mean(axis=0), g - g.mean(axis=0)
    xx, gg, xg = (np.einsum("ij,ij->j", *pair) for pair in ((x, x), (g, g), (x, g)))
    return 2 * (np.sqrt(xx * gg) / np.abs(xg) - 1)
