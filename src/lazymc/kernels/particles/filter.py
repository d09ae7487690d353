"""One pass of a particle filter, over copies of a paused run. Machine code only.

The plain pass is the bootstrap filter (Gordon, Salmond and Smith 1993) with systematic resampling.
In stages where most particles die it is the alive filter (Del Moral et al. 2015), with a limit on
the tries. Either way, the product of the stages' mean weights has the likelihood as its mean.

Particles that pause within a stage are resampled among themselves, while the rest wait at its end.

The conditional pass keeps the reference path among its particles, resamples multinomially, and
draws that particle's ancestor anew in each stage (Lindsten, Jordan and Schön 2014).
"""

import math
from typing import Any

import numpy as np

from lazymc.compiler.continuations import FAILED, RAISED_SIGNAL, RETURNED, SUSPENDED, Call
from lazymc.compiler.hashing import scramble
from lazymc.compiler.primitives import never_inlined, unchecked
from lazymc.deferred import dataclass
from lazymc.distributions.tails import log_add
from lazymc.kernels.particles.generation import ENDED, NOBODY, Generation, Resampler
from lazymc.kernels.particles.noise import first_key
from lazymc.kernels.particles.run import CONDITIONAL_FILTER, ParticleRun
from lazymc.kernels.particles.stepping import (
    REFERENCE,
    begin_with_spare,
    copy_slot,
    ends_stage,
    extend,
    follow,
    prepare,
    score,
    slot_bytes,
    trace,
)
from lazymc.language.rng import Rng

TOLERANCE = 1e-8  # of a term that is worked out twice
WAITING_ROOM = 4  # for those at the end of a stage, over its size, if others may pause within it


@dataclass
class Pass:
    """A pass in progress. All of its memory is allocated before the model's."""

    call: Call
    run: ParticleRun
    old: Generation  # at the start of the stage
    new: Generation  # at its end
    midway: Generation  # paused within it
    further: Generation
    resampler: Resampler
    scores: Any  # of the candidates for the reference's ancestor
    rng: Rng
    budget: int  # of `run.work`
    spare: int = 0  # the address of two slots
    stage: int = 0
    piece: int = 0  # the reference's next
    failed_node: int = NOBODY  # the parent of the first particle that failed or overran
    failed_key: int = NOBODY

    def filter(self) -> float:
        """The log of the estimate. `old` is then the last generation that had any survivors."""
        run, layout, total = self.run, self.run.layout, 0.0
        while self.old.running > 0:
            work, old, new, last = run.work, self.old, self.new, len(layout.sizes) - 1
            size, most = layout.sizes[min(self.stage, last)], layout.tries[min(self.stage, last)]
            new.clear()
            run.firsts.append(len(run.keys))
            # Where stages are independent, it makes no difference which particle goes on.
            only = old.pick(self.rng.uniform()) if layout.lag == 0 else NOBODY
            tries = self.fill(old, only, size, most, 0.0)
            survival, spread = (new.size + self.further.size) / tries, 0.0
            if self.further.size > 0:
                spread = 1 / survival - 1 + self.catch_up(tries)
            log_sum = new.accumulate(new.logws)
            if run.misread or run.work > self.budget:
                run.overruns += run.work > self.budget
                return -math.inf
            spread = max(spread, tries * new.concentration() - 1)
            run.tallies.add(self.stage, spread, survival, tries, run.work - work)
            if new.size == 0:
                return -math.inf
            total += log_sum - math.log(tries)
            self.old, self.new, self.stage = new, old, self.stage + 1
        return total

    @never_inlined
    def catch_up(self, tries: int) -> float:
        """Bring all to the end of the stage, with tries in proportion to the weight under way.

        Returns what their deaths add to the spread.
        """
        new, spread = self.new, 0.0
        while self.further.size > 0 and self.run.work <= self.budget and not self.run.misread:
            self.midway, self.further = self.further, self.midway
            log_mass, before = self.midway.accumulate(self.midway.logws), new.size
            share = math.exp(log_mass - log_add(log_mass, new.accumulate(new.logws)))
            count = max(min(math.ceil(share * tries) + 1, (len(new.logws) - 1 - before) // 2), 1)
            self.fill(self.midway, NOBODY, count, count, log_mass - math.log(count))
            spread += share * (count / max(new.size - before + self.further.size, 1) - 1)
        return spread

    @never_inlined
    @unchecked
    def fill(self, old: Generation, only: int, size: int, most: int, offset: float) -> int:
        """Extend some particles of a generation, and return the number of tries that count."""
        run, call, new, alive = self.run, self.call, self.new, 0
        conditional = run.task == CONDITIONAL_FILTER and old.reference != NOBODY
        evenly = size == most and run.task != CONDITIONAL_FILTER
        systematic, first = evenly and only == NOBODY, first_key(scramble(self.rng.key()), evenly)
        self.further.clear()
        if systematic:
            self.resampler.resample(old, self.rng.uniform(), size, run.layout.lag > 0)
        if conditional:
            self.keep_reference(old, only, offset)
        prepare(run, self.stage, False, False)
        for trial in range(int(conditional), most):
            if systematic:
                parent = self.resampler.parents[trial]
            else:
                parent = only if only != NOBODY else old.pick(self.rng.uniform())
            key, source, outcome, logw = first + 2 * trial, old.sources[parent], RETURNED, 0.0
            if source != ENDED:
                outcome = extend(call, run, source, new.slots + new.size * slot_bytes(), key)
                logw = run.new.logw
            if outcome >= RAISED_SIGNAL:
                if outcome == FAILED or run.work > run.limit:
                    self.note_failure(outcome, old.nodes[parent], key)
            elif alive == size:  # the alive filter's last success only says when to stop
                return trial
            else:
                self.add(old, parent, key, outcome, logw, offset)
                alive += 1
            if run.work > self.budget:
                break
        return most

    @unchecked
    def add(
        self, old: Generation, parent: int, key: int, outcome: int, logw: float, offset: float
    ) -> Generation:
        """Keep the particle that is in the next slot of `new`. Returns where it has gone."""
        run, into = self.run, self.new
        slot = into.slots + into.size * slot_bytes()
        if outcome == SUSPENDED and not ends_stage(run, slot):
            into = self.further
            slot = copy_slot(slot, into.slots + into.size * slot_bytes())
        i = into.size
        into.sources[i], into.nodes[i] = slot if outcome == SUSPENDED else ENDED, len(run.keys)
        into.logws[i], into.totals[i] = logw + offset, old.totals[parent] + logw
        into.marks[i] = run.latest
        into.size, into.running = i + 1, into.running + (outcome == SUSPENDED)
        run.ancestry.append(old.nodes[parent])
        run.keys.append(key)
        return into

    @never_inlined
    def note_failure(self, outcome: int, node: int, key: int) -> None:
        run = self.run
        run.failures += outcome == FAILED
        run.overruns += outcome != FAILED
        if outcome != FAILED and run.failed_stage >= 0 and not run.overran:
            return  # an error, perhaps of an earlier pass, has yet to be looked at
        if self.failed_key == NOBODY or (run.overran and outcome == FAILED):
            self.failed_node, self.failed_key = node, key
            run.overran, run.failed_stage = outcome != FAILED, self.stage

    @never_inlined
    def keep_reference(self, old: Generation, only: int, offset: float) -> None:
        """Add the particle that follows the reference, from a new ancestor if it may have one."""
        run, piece, lag = self.run, self.piece, self.run.layout.lag
        parent, outcome, logw = old.reference if only == NOBODY else only, RETURNED, 0.0
        if piece < len(run.reference.ends):
            parent = self.ancestor() if lag > 0 and piece > 0 else parent
            source, target = old.sources[parent], self.new.slots + self.new.size * slot_bytes()
            outcome = follow(self.call, run, piece, source, target) if source != ENDED else FAILED
            run.misread |= outcome > RETURNED or (lag == 0 and not self.is_as_before(piece))
            self.piece, logw = piece + 1, run.new.logw
        else:
            run.misread |= old.sources[parent] != ENDED
        into = self.add(old, parent, REFERENCE, outcome, logw, offset)
        into.reference = into.size - 1

    def ancestor(self) -> int:
        """Weigh each particle by the reference's next terms, were it to go on from there.

        The last of those terms must not have been changed by the ancestors drawn so far.
        """
        run, old, piece = self.run, self.old, self.piece
        end = min(piece + run.layout.lag, len(run.reference.ends))
        for i in range(old.size):
            source, total = old.sources[i], old.logws[i]
            for ahead in range(piece, end):
                target = self.spare + (ahead & 1) * slot_bytes()
                if source == ENDED or follow(self.call, run, ahead, source, target) > RETURNED:
                    total = -math.inf
                    break
                source, total = target, total + run.new.logw + run.log_held
            self.scores[i] = total
            if i == old.reference and end == piece + run.layout.lag:
                run.misread |= not self.is_as_before(end - 1)
        if self.scores[old.reference] == -math.inf:
            run.misread = True
            return old.reference
        old.accumulate(self.scores)
        parent = old.pick(self.rng.uniform())
        old.accumulate(old.logws)
        return parent

    def is_as_before(self, piece: int) -> bool:
        return is_close(self.run.new.logw + self.run.log_held, self.run.reference.terms[piece])

    def trace_from(self, node: int) -> None:
        """Run again the lineage of a place in the ancestry, followed by any picks so far."""
        run = self.run
        while node != NOBODY:
            run.picks.append(run.keys[node])
            node = run.ancestry[node]
        trace(self.call, run)


def is_close(a: float, b: float) -> bool:
    return abs(a - b) <= TOLERANCE * (1 + abs(a))


def make_pass(call: Call, run: ParticleRun) -> None:
    """Estimate the likelihood, and put a path in `run.new`; or a run that died, if all did."""
    run.misread = run.task == CONDITIONAL_FILTER and score(call, run) == -math.inf
    layout, rng = run.layout, Rng(scramble(run.seed))
    room = (max(layout.sizes) + 2) * (WAITING_ROOM if layout.inner_sites else 1)
    old, new = Generation.with_room(room), Generation.with_room(room)
    inner = room if layout.inner_sites else 1
    midway, further = Generation.with_room(inner), Generation.with_room(inner)
    resampler, scores = Resampler.with_room(room), np.empty(room)
    budget = run.work + layout.most_work
    state = Pass(call, run, old, new, midway, further, resampler, scores, rng, budget)
    state.spare = begin_with_spare()
    run.log_estimate = -math.inf if run.misread else state.filter()
    run.reached, last = state.stage, state.old
    if state.failed_key != NOBODY:
        run.picks.append(state.failed_key)
        state.trace_from(state.failed_node)
        run.new, run.aside = run.aside, run.new
    if run.log_estimate > run.needed:
        chosen = last.pick(rng.uniform())
        state.trace_from(last.nodes[chosen])
        run.misread = not is_close(last.totals[chosen], run.new.logw)
    elif run.needed == -math.inf and not run.misread:
        state.trace_from(last.nodes[0])
    if not run.keeps_ancestry:
        run.ancestry.clear()
        run.firsts.clear()
    run.keys.clear()
