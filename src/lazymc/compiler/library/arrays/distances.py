"""`scipy.spatial.distance.cdist`. The registry imports this module only for a program that does."""

from typing import Any

from scipy.spatial import distance

from lazymc.compiler.library.arrays import operations
from lazymc.compiler.library.arrays.conversion import cast, on_arrays
from lazymc.compiler.library.arrays.layout import blank, contiguous, item_at, select
from lazymc.compiler.library.intrinsics import is_known, ndim_of, require
from lazymc.compiler.library.registry import per_site
from lazymc.compiler.primitives import outlined


@outlined
def distances(many: Any, few: Any, squared: bool, rooted: bool) -> Any:
    """A row for each of a few points, with its distances from many."""
    made, axes = blank(float, (len(few), len(many))), contiguous(many.T)
    for k in range(len(few)):
        row = item_at(made, k)._items
        for i in range(len(many)):
            row[i] = 0.0
        for axis in range(len(axes)):
            places, place = item_at(axes, axis)._items, few[k, axis]
            for i in range(len(many)):
                gap = operations.absolute(places[i] - place)
                row[i] += select(squared, gap * gap, gap)
        for i in range(len(many) if rooted else 0):
            row[i] = operations.square_root(row[i])
    return made


@on_arrays(distance.cdist, count=2)
@per_site
def cdist(a: Any, b: Any, metric: Any = "euclidean") -> Any:
    if ndim_of(a) != 2 or ndim_of(b) != 2 or not (isinstance(metric, str) and is_known(metric)):
        return NotImplemented
    if not (metric == "euclidean" or metric == "sqeuclidean" or metric == "cityblock"):
        return NotImplemented
    require(a.shape[1] == b.shape[1])
    first, second = cast(a, float), cast(b, float)
    squared, rooted = metric != "cityblock", metric == "euclidean"
    if len(a) <= len(b):
        return distances(second, first, squared, rooted)
    return contiguous(distances(first, second, squared, rooted).T)
