"""Draws in the containers of pandas and ArviZ."""

import importlib
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.draws.draws import Draws

ELEMENT = re.compile(r"(.+?)((?:\[\d+(?:, ?\d+)*\])+)")  # theta[0], m[0, 1] or m[0][1]
DIMENSIONS = ("chain", "draw")


def to_pandas(draws: Draws, verdict: str = "") -> Any:
    """A DataFrame with a column for each quantity, indexed by chain and draw."""
    pandas = _optional("pandas")
    index = pandas.MultiIndex.from_product(map(range, draws.logw.shape), names=DIMENSIONS)
    frame = pandas.DataFrame({name: a.ravel() for name, a in draws.quantities.items()}, index=index)
    frame.attrs["verdict"] = verdict
    return frame


def to_arviz(
    draws: Draws, log_likelihood: Mapping[str, NDArray[Any]] | None = None, verdict: str = ""
) -> Any:
    """An InferenceData (ArviZ 0.x) or a DataTree (ArviZ 1.x).

    Each array of `log_likelihood` is chains by draws by observations. A quantity named `chain` or
    `draw`, which ArviZ keeps for its dimensions, gets a trailing underscore.
    """
    arviz = _optional("arviz")
    for name, array in (log_likelihood or {}).items():
        if np.shape(array)[:2] != draws.logw.shape:
            raise ValueError(
                f"the log likelihood of {name} has shape {np.shape(array)}, "
                f"which does not begin with the chains and draws, {draws.logw.shape}"
            )
    groups = {
        "posterior": _regrouped(draws.quantities),
        "sample_stats": {"lp": draws.log_joint, "logw": draws.logw, "trace_size": draws.size},
        "log_likelihood": _regrouped(log_likelihood or {}),
    }
    groups = {group: arrays for group, arrays in groups.items() if arrays}
    old = arviz.__version__.startswith("0.")
    data = arviz.from_dict(**groups) if old else arviz.from_dict(groups)
    data["posterior" if draws.quantities else "sample_stats"].attrs["verdict"] = verdict
    return data


def _regrouped(quantities: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Put elements back into their arrays, where none is missing."""
    families: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)
    for name in quantities:
        match = ELEMENT.fullmatch(name)
        stem, index = match.groups() if match else (name, "")
        families[stem][name] = tuple(map(int, re.findall(r"\d+", index)))
    arrays = {}
    for stem, indices in families.items():
        members = [quantities[name] for name in sorted(indices, key=indices.__getitem__)]
        shape = tuple(max(axis) + 1 for axis in zip(*indices.values()))
        layouts = {
            (len(indices[n]), quantities[n].shape, quantities[n].dtype == object) for n in indices
        }
        if len(layouts) == 1 and len(members) == len(set(indices.values())) == math.prod(shape):
            first = members[0].shape
            arrays[stem] = np.stack(members, axis=2).reshape(first[:2] + shape + first[2:])
        else:
            arrays.update({name: quantities[name] for name in indices})
    return {name + "_" * (name in DIMENSIONS): array for name, array in arrays.items()}


def _optional(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"this export needs {package}: pip install {package}") from error
