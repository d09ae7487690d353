"""Takes one particle to its next pause, or one lineage through them all. Machine code only."""

import math
from typing import Any

import numpy as np

from lazymc.compiler.continuations import (
    FAILED,
    RAISED_SIGNAL,
    RETURNED,
    START,
    SUSPENDED,
    Call,
    begin_copies,
    site_of,
    slot_words,
)
from lazymc.compiler.hashing import mix, scramble
from lazymc.compiler.layout import WORD
from lazymc.compiler.library.intrinsics import items_address, words_at
from lazymc.compiler.primitives import never_inlined, unchecked
from lazymc.kernels.particles.run import CONDITIONAL_FILTER, SCORE, ParticleRun
from lazymc.language.run import RUN

PAUSE_WORK = 1  # as so many choices
REFERENCE = -2  # as the key of a try: the particle follows the reference path


def slot_bytes() -> Any:
    """A slot has one more word, for the run's `cursor`."""
    return WORD * (slot_words() + 1)


def new_slots(count: int) -> Any:
    """The address of the first of so many."""
    items: Any = np.empty(count * (slot_words() + 1), np.int64)
    return items_address(items._items)


def begin_with_spare() -> Any:
    """Get ready to run particles, and return the address of two slots."""
    slots = new_slots(3)
    begin_copies(slots + 2 * slot_bytes())
    return slots


def copy_slot(source: int, target: int) -> int:
    for i in range(slot_words() + 1):
        words_at(target)[i] = words_at(source)[i]
    return target


def ends_stage(run: ParticleRun, slot: int) -> bool:
    """Whether the particle in a slot has paused at the end of a stage."""
    return run.layout.inner_sites == 0 or not run.layout.inner_sites >> site_of(slot) & 1


def prepare(run: ParticleRun, stage: int, following: bool, noting: bool) -> None:
    """Say how the choices of a stage are to be made."""
    run.looking, run.following, run.noting = stage < run.layout.head, following, noting
    run.careful = run.looking or following or noting


@unchecked
def extend(call: Call, run: ParticleRun, source: int, target: int, key: int) -> int:
    """Run a copy of a particle to its next pause. Its log weight is left in `run.new.logw`."""
    RUN.set(run)
    run.work += PAUSE_WORK
    run.noise.start(key)
    run.limit, run.delayed = run.work + run.layout.most_choices, 0
    run.cursor = words_at(source)[slot_words()] if source != START else 0
    run.new.logw = run.log_held = 0.0
    outcome = call.go_on(source, target)
    words_at(target)[slot_words()] = run.cursor
    return RAISED_SIGNAL if outcome < RAISED_SIGNAL and run.new.logw == -math.inf else outcome


@never_inlined
def follow(
    call: Call, run: ParticleRun, piece: int, source: int, target: int, noting: bool = False
) -> int:
    """Like `extend`, on the reference's choices. The piece must end as the reference's does."""
    reference = run.reference
    prepare(run, reference.stages[piece], True, noting)
    run.expected = reference.ends[piece - 1] if piece else 0
    outcome = extend(call, run, source, target, 0)
    run.zeros[0] += outcome == FAILED
    if outcome > RETURNED:
        return RAISED_SIGNAL
    site = site_of(target) if outcome == SUSPENDED else -1
    inner, due = run.layout.inner_sites, reference.sites[piece]
    alike = site == due or (min(site, due) >= 0 and inner >> site & 1 == inner >> due & 1)
    if alike and run.expected == reference.ends[piece]:
        return outcome
    run.strays += run.task == SCORE
    return RAISED_SIGNAL


def score(call: Call, run: ParticleRun) -> float:
    """Work out the reference's terms at the present parameters, and return their sum."""
    slots, source, total = begin_with_spare(), START, 0.0
    for piece in range(len(run.reference.ends)):
        target = slots + (piece & 1) * slot_bytes()
        if follow(call, run, piece, source, target) == RAISED_SIGNAL:
            return -math.inf
        run.reference.terms[piece] = term = run.new.logw + run.log_held
        source, total = target, total + term
    return total


@never_inlined
def trace(call: Call, run: ParticleRun) -> int:
    """Run the lineage in `run.picks` into `run.new`, and return how its last piece ended.

    Any pieces beyond those picks get keys of their own.
    """
    slots, source, logw, outcome, pieces = begin_with_spare(), START, 0.0, SUSPENDED, run.pieces
    run.new.clear()
    pieces.clear()
    budget, stage, followed = run.work + run.layout.most_work, 0, 0
    while outcome == SUSPENDED and run.work < budget:
        count = len(pieces.ends)
        key = run.picks.pop() if run.picks else scramble(mix(run.seed, count))
        target = slots + (count & 1) * slot_bytes()
        if key == REFERENCE:
            while run.reference.stages[followed] < stage:
                followed += 1
            outcome, followed = follow(call, run, followed, source, target, True), followed + 1
        else:
            prepare(run, stage, False, True)
            outcome = extend(call, run, source, target, key)
        site = site_of(target) if outcome == SUSPENDED else -1
        pieces.add(stage, len(run.new.addresses), site, run.new.logw + run.log_held)
        ended = outcome != SUSPENDED or ends_stage(run, target)
        if ended and run.task == CONDITIONAL_FILTER and stage < len(run.tallies.renewals):
            run.tallies.renewals[stage] += key != REFERENCE
        source, logw, stage = target, logw + run.new.logw, stage + ended
    run.picks.clear()
    run.new.logw = logw if outcome == RETURNED else -math.inf
    return outcome
