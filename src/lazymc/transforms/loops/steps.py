"""A Metropolis step for each choice of a loop in turn, holding the values of the others.

A step runs its own iteration, and later ones until the carried variables are what they were. The
move back would stop at the same place, so a step may be refused for going on too long.
"""

import math
from typing import Any

from lazymc.transforms.agreement import is_checked, require_equal
from lazymc.transforms.loops.iteration import STEPPING
from lazymc.transforms.loops.loop import Loop, Path

MOST_ITERATIONS = 12  # that one step may run
TRIES = 2  # for each choice, since a sweep has fixed costs


def step_through(loop: Loop) -> bool:
    """Visit each position of each iteration, for as long as it has that many choices."""
    turn, paths, carried = loop.turn, loop.paths[:0], loop.carried[:0]
    turn.mode, checked = STEPPING, is_checked(turn.outer.key)
    for index in range(len(loop.items)):
        position = 0
        while position < loop.paths[index].end - loop.paths[index].first:
            for _ in range(TRIES):
                turn.focus = loop.paths[index].first + position
                turn.reach = min(turn.sweep.reach * math.exp(turn.rng.normal()), 1.0)
                accepted = step(loop, index, paths, carried, checked)
                if not turn.kept[turn.focus].discrete:
                    turn.sweep.proposed += 1
                    turn.sweep.accepted += int(accepted)
            position += 1
    return True


def step(loop: Loop, start: int, paths: list[Path], carried: list[Any], checked: bool) -> bool:
    """Move the choice in focus, or not. The lists are room for the proposal."""
    turn, index, change = loop.turn, start, 0.0
    paths.clear()
    carried.clear()
    turn.log_prior_ratio = 0.0
    loop.handed[0] = loop.carried[start]
    while index == start or (index < len(loop.items) and loop.handed[0] != loop.carried[index]):
        turn.first, turn.end = loop.paths[index].first, loop.paths[index].end
        if index == start + MOST_ITERATIONS or not loop.play(index, loop.handed[0]):
            return False
        change += turn.new.logw - loop.paths[index].logw
        paths.append(loop.keep())
        carried.append(loop.handed[0])
        index += 1
    log_ratio = turn.sweep.beta * change + turn.log_prior_ratio
    if checked:
        check_ratio(loop, start, paths, log_ratio)
    if math.log(turn.rng.uniform()) >= log_ratio:
        return False
    for offset in range(len(paths)):
        loop.paths[start + offset] = paths[offset]
        loop.carried[start + offset + 1] = carried[offset]
    return True


def check_ratio(loop: Loop, start: int, paths: list[Path], log_ratio: float) -> None:
    """Check a Metropolis ratio against the paths, which `Swept` checks against the whole run."""
    turn, found, size = loop.turn, 0.0, 0.0
    for offset, new in enumerate(paths):
        old = loop.paths[start + offset]
        found += turn.sweep.beta * (new.logw - old.logw)
        size += abs(new.logw) + abs(old.logw)
        turn.first, turn.end = old.first, old.end
        for i in range(new.first, new.end):
            before = turn.held_at(turn.kept[i].address)
            if before >= 0 and before != turn.focus:
                found += turn.kept[i].log_prior - turn.kept[before].log_prior
    require_equal(found, log_ratio, size)
