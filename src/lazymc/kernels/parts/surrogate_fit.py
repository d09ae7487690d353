"""Fits a `Surrogate` by ridge regression, with the kind of position that predicts best."""

import copy
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lazymc.kernels.adaptation.warmup_draws import Floats
from lazymc.kernels.parts.features import (
    EXPONENTIAL_SUM,
    MIDPOINT,
    OWN,
    RUNNING_SUM,
    Features,
    noise_features,
)
from lazymc.kernels.parts.surrogate import NEAR, Example, Surrogate

LEAST_EXAMPLES, TRIAL_EXAMPLES = 400, 800
BUMPS, BUMP_WIDTH, RIDGE = 24, 2.1, 1e-9
MOST_COLUMNS = 5
NEGLIGIBLE = 0.01  # the sd of a combination of residuals, over that of the noise
TOLERABLE = 1.0  # the median error of a log weight, on examples that it was not fitted to


def fit_surrogates(copies: Sequence[Surrogate]) -> None:
    """Give every chain's copy the same fit; or none, if the best would mislead."""
    examples = usual([x for each in copies for x in each.examples()])
    family = copies[0].family
    if len(examples) < LEAST_EXAMPLES or len(family.smooth) > MOST_COLUMNS:
        return
    noted = np.array([x.noted for x in examples])
    residuals, log_sds = noted[:, ::2], np.log(noted[:, 1::2])
    log_sd = log_sds.mean(axis=1)
    residuals = residuals / np.exp((log_sds - log_sd[:, None]).mean(axis=0))
    some = slice(None, None, max(len(examples) // TRIAL_EXAMPLES, 1))
    positions = (OWN, RUNNING_SUM, EXPONENTIAL_SUM) if family.sequence else (OWN, MIDPOINT)
    trials = [
        features_for(examples, column, position, family.keyed or family.sequence)
        for column in range(1 if family.keyed else len(family.smooth))
        for position in positions
    ]
    errors = [held_out_error(x, examples[some], residuals[some], log_sd[some]) for x in trials]
    if not min(errors) < TOLERABLE:
        for each in copies:
            each.others = -1
        return
    features = trials[int(np.argmin(errors))]
    mean = residuals.mean(axis=0)
    _, spreads, axes = np.linalg.svd(residuals - mean, full_matrices=False)
    axes = axes[
        spreads >= min(NEGLIGIBLE * np.exp(log_sd.mean()) * len(examples) ** 0.5, spreads[0])
    ]
    design = design_of(features, examples)
    weights = ridge(design, residuals @ axes.T)
    constant = float(
        (residuals**2).sum(axis=1).mean() - ((residuals @ axes.T) ** 2).sum(axis=1).mean()
    )
    noise_weights = np.linalg.lstsq(np.array([noise_features(x.others) for x in examples]), log_sd)[
        0
    ]
    squares = ((design @ weights) ** 2).sum(axis=1) + constant
    predicted = -squares * np.exp(-2 * log_sd) / 2 - len(mean) * log_sd
    for each in copies:
        each.features, each.weights = copy.deepcopy(features), weights.T.copy()
        each.noise_weights, each.constant = noise_weights.copy(), constant
        each.observations, each.others = len(mean), len(examples[0].others)
        each.later = min(x.later for x in examples)
        each.offset = float(np.median([x.logw for x in examples] - predicted))


def usual(examples: list[Example]) -> list[Example]:
    """Those of the commonest form whose weights are not far below the rest."""
    if not examples:
        return []
    form = Counter((len(x.others), len(x.noted)) for x in examples).most_common(1)[0][0]
    floor = np.quantile([x.logw for x in examples], 0.75) - NEAR
    return [x for x in examples if (len(x.others), len(x.noted)) == form and x.logw > floor]


def features_for(examples: list[Example], column: int, position: int, ordered: bool) -> Features:
    """With bumps that are spread as the positions are."""
    features = Features(column, position, ordered)
    places = np.concatenate([features.positions(features.in_order(x.matrix)) for x in examples])
    features.centres = np.quantile(places, np.linspace(0, 1, BUMPS))
    features.widths = BUMP_WIDTH * np.gradient(features.centres) + 1e-9 * (np.ptp(places) or 1.0)
    tables = np.concatenate([x.matrix for x in examples]), np.array([x.others for x in examples])
    features.means = np.concatenate([x.mean(axis=0) for x in tables])
    features.sds = (
        np.concatenate([x.std(axis=0) for x in tables]) + 1e-9 * abs(features.means) + 1e-300
    )
    return features


def design_of(features: Features, examples: list[Example]) -> Floats:
    return np.array([features.of(x.matrix, x.others) for x in examples])


def ridge(design: Floats, targets: Floats) -> Floats:
    gram = design.T @ design
    return np.linalg.solve(
        gram + RIDGE * gram.diagonal().mean() * np.eye(len(gram)), design.T @ targets
    )


def held_out_error(
    features: Features, examples: list[Example], residuals: Floats, log_sd: Floats
) -> float:
    """The median error of the log weight of every fourth example, by a fit to the rest."""
    design, held = design_of(features, examples), np.arange(len(examples)) % 4 == 0
    predicted = design[held] @ ridge(design[~held], residuals[~held])
    errors = (predicted**2 - residuals[held] ** 2).sum(axis=1) * np.exp(-2 * log_sd[held]) / 2
    return float(np.median(np.abs(errors)))
