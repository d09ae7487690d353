"""Draws in the containers of pandas and ArviZ."""

import importlib
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.deferred import dataclass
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


@dataclass(frozen=True)
class Group:
    """Arrays by name, as chains by draws by their own axes; or, with no `draws`, by those alone."""

    arrays: Mapping[str, NDArray[Any]]
    draws: NDArray[np.int64] | None  # the number of each in its chain
    gaps: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)  # elements to leave out


@dataclass(frozen=True)
class Labels:
    """The names of axes, and the labels along them."""

    coords: Mapping[str, Any] = field(default_factory=dict)  # by the name of an axis
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by the name of an array
    own: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # that vectors came with

    def axes(self, name: str, shape: tuple[int, ...]) -> dict[str, Any]:
        """The labels along each axis of an array, by the name of the axis."""
        given = self.dims.get(name, ())
        names = [given] if isinstance(given, str) else list(given)
        if len(names) > len(shape):
            raise ValueError(f"`dims` names {len(names)} axes of {name!r}, whose shape is {shape}")
        axes = {}
        for i, length in enumerate(shape):
            axis = names[i] if i < len(names) else f"{name}_dim_{i}"
            own = self.own[name] if len(self.own.get(name, ())) == length else range(length)
            if len(labels := list(self.coords.get(axis, own))) != length:
                raise ValueError(
                    f"`coords` has {len(labels):,} labels for {axis!r}, but {name!r} has "
                    f"{length:,} elements along it"
                )
            axes[axis] = [str(x) if isinstance(x, tuple) else x for x in labels]
        return axes


def to_arviz(
    draws: Draws,
    groups: Mapping[str, Group] | None = None,
    verdict: str = "",
    stats: Mapping[str, NDArray[Any]] | None = None,
    labels: Labels = Labels(),  # noqa: B008 (it is frozen)
) -> Any:
    """An InferenceData (ArviZ 0.x) or a DataTree (ArviZ 1.x), with any further groups.

    A quantity named `chain` or `draw`, which ArviZ keeps for its dimensions, gets a trailing
    underscore.
    """
    arviz, xarray = _optional("arviz"), _optional("xarray")
    run = {"lp": draws.log_joint, "logw": draws.logw, "trace_size": draws.size, **(stats or {})}
    numbers = np.arange(draws.logw.shape[1])
    datasets = {
        "posterior": _dataset(Group(_regrouped(draws.quantities), numbers), labels),
        "sample_stats": _dataset(Group(run, numbers), Labels()),
    }
    for name, group in (groups or {}).items():
        datasets[name] = _dataset(group, replace(labels, own={}))
    datasets = {name: dataset for name, dataset in datasets.items() if dataset.data_vars}
    datasets["posterior" if draws.quantities else "sample_stats"].attrs["verdict"] = verdict
    old = arviz.__version__.startswith("0.")
    return arviz.InferenceData(**datasets) if old else xarray.DataTree.from_dict(datasets)


def _dataset(group: Group, labels: Labels) -> Any:
    """An array with gaps becomes a vector of the rest, along an axis of its own."""
    variables, coords = {}, dict[str, Any]()
    leading = () if group.draws is None else DIMENSIONS
    for name, array in group.arrays.items():
        axes = labels.axes(name, array.shape[len(leading) :])
        gaps = group.gaps.get(name)
        if gaps is not None and gaps.any() and gaps.shape == array.shape[len(leading) :]:
            every = next(iter(axes.values())) if gaps.ndim == 1 else range(gaps.size)
            axes = {f"{name}_observed": [every[i] for i in np.flatnonzero(~gaps)]}
            array = array[..., ~gaps]
        if group.draws is not None:
            coords |= {"chain": np.arange(len(array)), "draw": group.draws}
        for axis, own in axes.items():
            if coords.setdefault(axis, own) != own:
                raise ValueError(f"{name!r} and another array differ along their axis {axis!r}")
        variables[name + "_" * (name in DIMENSIONS)] = ((*leading, *axes), array)
    return _optional("xarray").Dataset(variables, coords, {"inference_library": "lazymc"})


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
    return arrays


def _optional(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"this export needs {package}: pip install {package}") from error
