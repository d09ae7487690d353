"""From the origins of some choices to the steps that give the address for any index."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from lazymc.compiler.hashing import mix
from lazymc.kernels.parts.family import (
    CELL,
    INDEX,
    KEY,
    MIX,
    PART,
    PIECE,
    REPEAT,
    Column,
    Family,
    Step,
    key_of,
)
from lazymc.kernels.parts.tracing import Origin
from lazymc.language.roles import POINT, POINT_COUNT, POISSON_PROCESS, RESTAURANT

Steps = tuple[Step, ...]
MOST_TEMPLATES, MOST_COLUMNS = 400, 64
LEVEL_LENGTHS = (2, 4, 6)  # steps, of one level of a recursion


def replaced(steps: Steps, i: int, operation: int) -> Steps:
    i %= len(steps)
    return (*steps[:i], (operation, 0), *steps[i + 1 :])


def templates_of(origin: Origin) -> Iterator[Steps]:
    """Those that give this choice's address for the index 1, or for the depth 2."""
    steps = origin.steps
    for i, step in enumerate(steps):
        if step in ((MIX, 1), (MIX, key_of(1))):
            yield replaced(steps, i, INDEX if step[1] == 1 else KEY)
    if origin.part == 1:
        yield replaced(steps, -1, PART)
    for length in LEVEL_LENGTHS:
        for i in range(len(steps) - 2 * length):
            level, end = steps[i : i + length], i + 2 * length
            if level == steps[i + length : end] and level[:2] != level[2:4]:
                if level != steps[end : end + length]:
                    yield (*steps[:i], (REPEAT, length), *level, *steps[end:])
                break


def indexed_columns(runs: Sequence[Sequence[Origin]]) -> list[Column]:
    """A column for each way in which one index tells choices apart, however many they are."""
    shapes: dict[Steps, set[tuple[int, ...]]] = defaultdict(set)
    discrete: dict[Steps, bool] = {}
    for origin in (x for run in runs for x in run if x.name not in RESTAURANT + POISSON_PROCESS):
        for template in templates_of(origin) if len(shapes) < MOST_TEMPLATES else ():
            shapes[template].add(origin.shape if template[-3][0] == INDEX else ())
            discrete[template] = origin.dist.discrete
    paths = {x.steps for run in runs for x in run}
    return [
        Column(list(template), discrete=discrete[template], **place)
        for template, seen in shapes.items()
        if not is_branching(template, paths)
        for place in places_in(seen)
    ]


def is_branching(template: Steps, paths: set[Steps]) -> bool:
    """Whether a recursion also reaches a choice's site by other calls, as that of a tree does."""
    for i, (operation, length) in enumerate(template):
        if operation == REPEAT:
            level, end = template[i + 1 : i + 1 + length], template[i + 1 + length :]
            ways = (
                x[i : -len(end)] for x in paths if (x[:i], x[-len(end) :]) == (template[:i], end)
            )
            return any(way != level * (len(way) // length) for way in ways)
    return False


def places_in(shapes: set[tuple[int, ...]]) -> list[dict[str, Any]]:
    """The place of each column in an array that has had these shapes. One axis is for the parts."""
    shape = max(shapes)
    if len(shape) < 2:
        return [{}]
    varying = [i for i, lengths in enumerate(zip(*shapes)) if len(set(lengths)) > 1]
    if len(varying) != 1:
        return []
    axes, stride = math.prod(shape[: varying[0]]), math.prod(shape[varying[0] + 1 :])
    if axes * stride > MOST_COLUMNS:
        return []
    return [
        {"axes": axes, "outer": outer, "stride": stride, "offset": offset}
        for outer in range(axes)
        for offset in range(stride)
    ]


def processes(runs: Sequence[Sequence[Origin]]) -> list[Family]:
    """A family for each Poisson process, with the pieces that `splice` has tied to its points."""
    counts = {x.steps[:-4]: x.steps for run in runs for x in run if x.name == POINT_COUNT}
    families = []
    for owner, count in counts.items():
        found = [[x for x in run if x.name == POINT and x.steps[:-5] == owner] for run in runs]
        if not (points := [x for run in found for x in run]):
            continue
        lows, highs = zip(*(x.dist.parameters() for x in points))
        widths = [high - low for low, high in zip(lows, highs)]
        origins = [low - x.steps[-5][1] * width for low, width, x in zip(lows, widths, points)]
        if max(origins) - min(origins) > 1e-6 * max(widths):
            continue
        key = Column(list(replaced(replaced(points[0].steps, -5, CELL), -3, INDEX)))
        pieces: dict[Steps, bool] = {}
        for run, own in zip(runs, found):
            keys = {(MIX, mix(x.steps[-5][1] + 1, x.steps[-3][1])) for x in own}
            for x in run:
                for i in (i for i, step in enumerate(x.steps) if step in keys):
                    pieces[replaced(x.steps, i, PIECE)] = x.dist.discrete
        family = Family(
            [key, *(Column(list(x), discrete=discrete) for x, discrete in pieces.items())],
            count=list(replaced(count, -4, CELL)),
            keyed=True,
            process=True,
            first_cell=first_cell(runs, owner),
            origin=origins[0],
            width=widths[0] if max(widths) - min(widths) < 1e-6 * widths[0] else math.nan,
        )
        families.append(family)
    return families


def first_cell(runs: Sequence[Sequence[Origin]], owner: Steps) -> int:
    """The first cell that every run reads."""
    cells = (
        [x.steps[-4][1] for x in run if x.name == POINT_COUNT and x.steps[:-4] == owner]
        for run in runs
    )
    return max(min(read) for read in cells if read)
