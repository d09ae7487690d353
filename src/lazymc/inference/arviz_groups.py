"""`to_arviz`: gathers the groups that ArviZ expects, and the labels of returned values."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.stack import on_deep_stack
from lazymc.compiler.tables import has_index
from lazymc.draws import exports
from lazymc.draws.exports import Group
from lazymc.errors import user_frame_depth
from lazymc.inference.posterior import Posterior
from lazymc.inference.prediction import Prediction, predict
from lazymc.inference.predictive.observed import log_likelihood
from lazymc.inference.results.rows import Rows
from lazymc.kernels.walker import STATS
from lazymc.language.results import walk


def to_arviz(
    post: Posterior,
    pointwise: bool,
    predictive: bool,
    coords: Mapping[str, Any] | None,
    dims: Mapping[str, Sequence[str]] | None,
) -> Any:
    """See `Posterior.to_arviz`. A prediction gives its own observations, beside its fit."""
    fit, groups = post.fitted(), dict[str, Group]()
    if pointwise:
        found = log_likelihood(fit.origin)
        found.warn()
        gaps = {name: np.isnan(terms[0, 0]) for name, terms in found.arrays.items()}
        groups["log_likelihood"] = Group(found.arrays, found.picked, gaps)
    if predictive or isinstance(post, Prediction):
        seed = fit.origin.results.key
        outcome = (post if isinstance(post, Prediction) else predict(fit, (), {}, seed)).outcome
        observed = on_deep_stack(outcome.observed)
        gaps = {name: np.not_equal(x, x).astype(bool) for name, x in observed.items()}
        # A forecast is wanted just where nothing was observed.
        gaps = {name: x for name, x in gaps.items() if not (outcome.new or x.all())}
        kind = "posterior" if fit.origin.results.weighing else "prior"
        groups[f"{kind}_predictive"] = Group(outcome.arrays, outcome.replayed.picked, gaps)
        groups["observed_data"] = Group(observed, None, gaps)
    length = fit.draws.logw.shape[1]
    for name, group in groups.items():
        if group.draws is not None and len(group.draws) < length and fit is post:
            message = f"`{name}` has {len(group.draws):,} of each chain's {length:,} draws."
            warnings.warn(message, UserWarning, stacklevel=user_frame_depth())
    source = fit if isinstance(post, Prediction) else post
    quantities, own_coords = with_labels(source)
    return exports.to_arviz(
        replace(source.draws, quantities=quantities),
        groups,
        str(source.verdict),
        trajectory_stats(source.origin.rows),
        exports.Labels(coords or {}, dims or {}, own_coords),
    )


def trajectory_stats(chains: Sequence[Rows]) -> dict[str, NDArray[Any]]:
    """Those of the latest trajectory of NUTS before each draw, if it ran throughout."""
    if not all(rows.has_stats for rows in chains):
        return {}
    table = np.array([rows.column("stats").reshape(-1, len(STATS)) for rows in chains])
    stats = dict(zip(STATS, np.moveaxis(table, 2, 0)))
    if not (np.isfinite(table).all() and np.ptp(stats["energy"], axis=1).all()):
        return {}
    steps = stats["n_steps"].astype(np.int64)
    depths = np.frexp(steps)[1].astype(np.int64)
    return stats | {"diverging": stats["diverging"] > 0, "n_steps": steps, "tree_depth": depths}


def is_of_numbers(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(item, NUMBER) for item in value.values())


def with_labels(post: Posterior) -> tuple[dict[str, NDArray[Any]], dict[str, list[Any]]]:
    """The quantities, with one array for each inner dict of numbers or Series; and its labels."""
    quantities, shape = dict(post.draws.quantities), post.draws.logw.shape
    examples = [post.value_of(0, 0)] if post.transforms else post.origin.results.templates.values()
    keys: dict[str, dict[Any, None]] = defaultdict(dict)
    labels: dict[str, list[Any]] = {}
    for example in examples:
        for name, part in walk(example):
            if has_index(part) and part.ndim == 1 and part.dtype.kind in "biuf":
                labels.setdefault(name, list(part.index))
            elif is_of_numbers(part) and part is not example and "[" not in name:
                keys[name] |= dict.fromkeys(part)
    for name, index in labels.items():
        if f"{name}[0]" not in quantities:  # compiled code could not see into it
            columns = post.applied(lambda value, name=name: dict(walk(value))[name])  # type: ignore[misc]
            rows = [x if list(x.index) == index else x.reindex(index) for x in columns]
            quantities[name] = np.reshape(rows, (*shape, len(index)))
    for name, own in keys.items():
        members = [f"{name}.{key}" for key in own]
        if members and name not in quantities and len(quantities.keys() & members) == len(own):
            quantities[name] = np.stack([quantities.pop(member) for member in members], axis=2)
            labels[name] = list(own)
    return quantities, labels
