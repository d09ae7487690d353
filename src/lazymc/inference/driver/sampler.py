"""Several chains on one model: their starts, their warm-up, and their kept draws."""

import copy
import itertools
import math
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

from lazymc.compiler.cores import usable_cores
from lazymc.compiler.hashing import mix
from lazymc.compiler.stack import in_parallel
from lazymc.draws.draws import Acceptance, Draws
from lazymc.draws.verdict import judge
from lazymc.inference.driver.planned_kernel import planned_kernel, profile_of
from lazymc.inference.driver.workers import Pool
from lazymc.inference.execution.chains import Chain, advance, advance_until
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.progress import Progress
from lazymc.inference.execution.single_runs import place, repeat
from lazymc.inference.exploration.initialisation import find_start
from lazymc.inference.exploration.multistart_initialisation import best_optima, first_climbs
from lazymc.inference.exploration.optimiser import MultiStart
from lazymc.inference.exploration.vague_priors import moderate_start
from lazymc.inference.particles.adoption import ParticleTuner
from lazymc.inference.planning.plan import (
    Initialiser,
    Method,
    plan_kernel,
    plan_start,
    starts_moderately,
)
from lazymc.inference.planning.tuning import IDEAL_WORTH
from lazymc.inference.results.rows import Record, Rows
from lazymc.inference.results.values import Results, check_size
from lazymc.inference.symmetries.shuffling import Shuffler
from lazymc.inference.validation.detailed_balance import lacks_balance
from lazymc.inference.validation.replay_check import (
    check_rows,
    check_tape,
    check_trace,
    nuts_within,
)
from lazymc.kernels.base import Kernel
from lazymc.kernels.relabelling import Relabel
from lazymc.language.run import Run
from lazymc.language.trace import DISCRETE, Trace
from lazymc.transforms.agreement import FailedCheck

THREAD_SECONDS = 0.05  # less work than this is not worth a thread
PROCESS_SECONDS = 4.0  # nor less than this the start of other processes
ROOMY_DRAWS = 1000
FAIR_ESS = 50  # draws that have not converged with so many need not be in detailed balance
RELABELLING_SHARE = 0.25  # of the work of a step
PAUSE_SECONDS = 1.0  # between the moments when all chains stand still


class Sampler:
    """The chains of one call of `infer`. What they do depends on their keys, never on a clock."""

    def __init__(
        self,
        engine: Engine,
        originals: tuple[Any, ...],
        kernel: Kernel,
        keys: Sequence[int],
        workers: int | None,
        executor: Executor | None = None,
    ) -> None:
        """There is a key for each chain, and one more for all else that is random."""
        self.engine, self.originals, self.key = engine, originals, keys[0]
        self.kernel, self.workers = kernel, workers or usable_cores()
        self.chains = [
            Chain(engine.walker(key), kernel, Record(afresh=engine.model.partial))
            for key in keys[1:]
        ]
        self.kept = [Rows() for _ in self.chains]
        self.earlier = self.kept  # the latest draws that were forgotten, in case no more come
        self.shuffler = Shuffler()
        self.results = Results(engine.original, self.key, engine.tabulated)
        self.pool = Pool(executor, min(self.workers, len(keys) - 1))
        # Called between batches, and told whether a round of sampling has ended.
        self.on_pause: Callable[[Sampler, bool], None] | None = None
        self.cut_short = False
        self.interrupted_mid_step = (
            False  # whether it was stopped within a step, so that only its draws are sound
        )
        self.frozen = False  # whether warm-up is over
        self.schedule: Any = None  # until warm-up begins
        self.supervisor: Any = None  # if no kernel was given
        self.climbs: MultiStart | None = None  # from the prior, so far in warm-up
        self.plan: list[Initialiser | Method] = []  # what the planner chose at the start
        self.particles = ParticleTuner(engine, mix(self.key, -7))

    def state(self) -> dict[str, Any]:
        """The attributes that, with the model, decide all that the chains will do."""
        names = "key", "chains", "kept", "frozen", "schedule", "supervisor", "shuffler", "climbs"
        return {name: vars(self)[name] for name in names}

    def fork(self) -> "Sampler":
        """A sampler that goes on from here, leaving this one as it is."""
        shared: dict[int, Any] = {id(x): x for x in (self.originals, self.engine.model)}
        shared[id(self.on_pause)] = None
        return copy.deepcopy(self, shared)

    def start(
        self,
        inits: Sequence[Mapping[str, Any] | None],
        traces: Sequence[Trace | None] = (),
        list_by: float = math.inf,
    ) -> None:
        """Start each chain at its trace if it has one, and otherwise from its `init`.

        A list of all runs takes the place of warm-up, if it is complete by the time `list_by`.
        """
        if self.supervisor and not any(inits) and (method := self.particles.start(self.chains)):
            self.plan = [Initialiser.PARTICLES, method]
            self.check_traces()
            return
        optima: Iterator[Trace] | None = None
        for chain, init, trace in itertools.zip_longest(self.chains, inits, traces):
            if trace:
                chain.walker.run.follow(trace)
            else:
                with self.particles.naming_step():
                    find_start(self.engine, chain.walker, init)
                profile = profile_of(self.engine, [chain])
                if not init and starts_moderately(profile, any(nuts_within(self.kernel))):
                    moderate_start(self.engine, chain.walker)
                self.plan = [plan_start(profile)]
                if Initialiser.MULTISTART in self.plan and not init:
                    self.climbs = self.climbs or first_climbs(self.engine, self.key)
                    optima = optima or itertools.cycle(best_optima(self.climbs))
                    if optimum := next(optima, None):
                        place(self.engine, chain.walker, optimum)
            if (init or trace) and self.engine.model.partial:  # both are of the model as written
                repeat(self.engine, chain.walker)
                chain.walker.accept()
        kernel = self.kernel
        if self.supervisor or Method.EXACT in plan_kernel(profile_of(self.engine, self.chains)):
            seconds = max(list_by - time.monotonic(), 0.0)
            method, kernel = planned_kernel(self.engine, self.chains, seconds)
            self.plan.append(method)
        for chain in self.chains:
            chain.kernel = copy.deepcopy(kernel)
            chain.kernel.begin(chain.walker)
        self.check_traces()

    def check_room(self, draws: int) -> None:
        """Refuse a number of draws for each chain that would not fit in memory."""
        if draws * len(self.chains) > ROOMY_DRAWS:
            check_size(self.width(), draws * len(self.chains))

    def width(self) -> int:
        """How many numbers a draw has just now."""
        return len(self.present_draw().numbers)

    def present_draw(self) -> Rows:
        """The state of the first chain."""
        record, walker = Record(), self.chains[0].walker
        record.keep(copy.deepcopy(walker, {id(walker.model): walker.model}))
        return record.rows

    @property
    def exact(self) -> bool:
        """Whether the draws are independent."""
        return self.chains[0].kernel.independent

    @property
    def work(self) -> int:
        """The counted work of all chains so far."""
        return sum(chain.walker.run.work for chain in self.chains)

    @property
    def runs(self) -> list[Run]:
        return [chain.walker.run for chain in self.chains]

    @property
    def thin(self) -> int:
        return self.chains[0].thin

    @property
    def steps(self) -> int:
        """The number of steps that every chain has taken since its kept draws began."""
        return min(chain.steps for chain in self.chains)

    @property
    def effective_steps(self) -> int:
        """Those steps, weighted by how far each goes, for judging how the chains mix."""
        kernel = self.chains[0].kernel
        return self.steps * (
            IDEAL_WORTH if kernel.has_gradient and not kernel.needs_tuning() else 1
        )

    def begin(self, thin: int) -> None:
        """Forget the draws so far, and keep one step in `thin` from now on."""
        if any(rows.states for rows in self.kept):
            self.earlier = self.kept
        self.kept = [Rows() for _ in self.chains]
        self.shuffler.forget()
        for chain, rows in zip(self.chains, self.kept):
            chain.steps = chain.accepted = chain.since_kept = 0
            chain.record.restart(rows)
        self.set_thin(thin)

    def thin_out(self, factor: int) -> None:
        """Keep one in `factor` of the draws so far, and of those to come."""
        for i, chain in enumerate(self.chains):
            states, changes = self.kept[i].states, chain.record.changes
            self.kept[i] = self.kept[i].select(slice(factor - 1, None, factor))
            chain.record.restart(self.kept[i])
            if len(states) >= factor and states[len(states) // factor * factor - 1] == states[-1]:
                chain.record.changes = changes  # its last state is still written down
            chain.since_kept = chain.steps % (chain.thin * factor)
        self.shuffler.thin_out(slice(factor - 1, None, factor))
        self.set_thin(self.thin * factor)

    def set_thin(self, thin: int) -> None:
        # Describing the result of every proposal can be cheaper than one more run per draw.
        most = (
            2 if self.engine.calls_python else self.schedule.recorded_thin if self.schedule else 0
        )
        for chain in self.chains:
            chain.thin, chain.walker.run.recording = thin, thin <= most

    def adapt(self) -> None:
        self.chains[0].kernel.adapt([chain.kernel for chain in self.chains])

    def freeze(self) -> None:
        for chain in self.chains:
            chain.kernel.freeze()
        self.frozen, self.climbs = True, None

    def run_to(self, steps: int, deadline: float, progress: Progress) -> bool:
        """Bring every chain to a number of steps, unless time runs out. Says whether it did."""
        self.engine.prepare(advance, self.chains[0])
        while self.steps < steps and (time.monotonic() < deadline or self.steps < self.thin):
            seconds = min(max(deadline - time.monotonic(), 0.0), PAUSE_SECONDS)
            aim = steps if seconds else min(steps, self.thin)  # one draw, however late
            self.shuffle()
            self.batch(aim, seconds, lambda: progress.show(self.steps / steps))
            self.shuffle()
            if self.on_pause:
                ended = self.steps >= steps or time.monotonic() >= deadline
                self.on_pause(self, ended and self.frozen)
        self.engine.review()
        return self.steps >= steps

    def batch(self, steps: int, seconds: float, show: Callable[[], None]) -> None:
        """Advance the chains for a while: in this thread, in several, or in other processes."""
        engine, pool = self.engine, self.pool
        own = [pair for pair in zip(self.chains, self.kept) if pair[0].steps < steps]
        left = sum(steps - chain.steps for chain, _ in own) * engine.paces[advance].seconds
        lanes = min(self.workers, len(own))
        worth = pool.models or left > PROCESS_SECONDS
        if not pool.trouble and (pool.executor or (engine.calls_python and lanes > 1 and worth)):
            own = pool.advance(engine, own, steps, seconds)
            show()
            if pool.trouble:
                warnings.warn(f"The chains run in this process: {pool.trouble}", RuntimeWarning, 1)
        if engine.calls_python or left < THREAD_SECONDS:
            lanes = 1
        lanes = min(lanes, len(own))
        engine.prepare(advance, self.chains[0], lanes)
        end, ended = time.monotonic() + seconds, False

        def stop() -> bool:
            show()
            return ended or time.monotonic() > end

        def work(lane: int) -> None:
            nonlocal ended
            try:
                advance_until(engine, own[lane::lanes], steps, stop, lane)
            except BaseException:
                ended = True
                raise

        if lanes > 1:
            in_parallel([partial(work, lane) for lane in range(lanes)])
        elif own:
            work(0)

    def review_symmetries(self, thorough: bool) -> None:
        """Look for symmetries, unless the user chose the kernel, or no chain can be stuck."""
        if self.supervisor and not self.exact and any(run.old.passed for run in self.runs):
            run = self.schedule.run
            self.shuffler.symmetries.run_work = run.work * run.loop_cost
            self.shuffler.review(self.engine, self.kept, self.key, thorough)
            self.shuffle()

    def add_relabellings(self) -> bool:
        """Give the chains the moves that near symmetries need, and say whether any are new."""
        if new := self.shuffler.symmetries.moves(self.engine, self.kept):
            known = self.chains[0].relabel
            moves = new + (known.relabellings if known else [])
            runs = self.schedule.step_work / self.schedule.run.work
            for chain in self.chains:
                chain.relabel = Relabel(moves, min(RELABELLING_SHARE * runs, 2.0 * len(moves)))
            self.engine.forget(advance)
        return bool(new)

    def shuffle(self) -> None:
        if self.frozen:
            self.shuffler.catch_up(self.engine, self.chains, self.kept, self.key)

    def comparable(self, rows: Sequence[Rows]) -> Draws:
        """The table of some draws of warm-up or of a search, in which labellings do not differ."""
        return self.results.draws([self.shuffler.comparable(self.engine, x) for x in rows])

    def check_traces(self) -> None:
        """Replay the present states in CPython: all of them, unless they are large."""
        distinct = {tuple(x.walker.current.values): x.walker.current for x in self.chains}
        as_written, work = self.engine.model is self.engine.untransformed, 0
        note = self.results.note_template if as_written else None
        for trace in distinct.values():
            check_trace(self.engine, self.originals, trace, note=note)
            if (work := work + trace.passed + len(trace.values)) > 1_000:
                break

    def check_draws(self) -> None:
        """Check the kept draws against the model as written, however they were made."""
        check_rows(self.engine, self.originals, self.kept[0])
        check_tape(self.engine, self.chains)
        kept = [rows for rows in self.kept if rows.states and self.engine.model.partial]
        suspect = kept and lacks_balance(self.engine, kept, self.key, self.work)
        if suspect and judge(self.draws(), FAIR_ESS).converged:
            raise FailedCheck

    def rows(self, chains: Sequence[Rows] = ()) -> list[Rows]:
        """The kept draws of the chains that have any, cut to the length of the shortest."""
        kept = [rows for rows in chains or self.shuffler.shuffled if rows.states]
        kept = kept or [rows for rows in self.kept if rows.states]
        count = min((len(rows.states) for rows in kept), default=0)
        if self.cut_short and kept:  # a chain far behind the others would cost more than it adds
            lengths = [len(rows.states) for rows in kept]
            count = max(sorted(lengths), key=lambda n: n * sum(other >= n for other in lengths))
            kept = [rows for rows in kept if len(rows.states) >= count]
        return [
            x if len(x.states) == count and not self.interrupted_mid_step else x.first(count)
            for x in kept
        ]

    def errors(self) -> dict[str, int]:
        """How many runs each exception in `reject_on` has rejected."""
        return dict(sum((Counter(chain.walker.run.errors) for chain in self.chains), Counter()))

    def draws(self, rows: Sequence[Rows] = ()) -> Draws:
        """The table of the kept draws, with what is known of the moves that made them."""
        draws = self.results.draws(rows or self.rows())
        if any(rows.states for rows in self.shuffler.shuffled):
            aligned = self.results.draws(self.rows(self.shuffler.partners()))
            draws = self.shuffler.described(draws, aligned)
        elif self.frozen and self.shuffler.symmetries.shown:  # the run was stopped before that
            draws = replace(draws, unshuffled=1.0)
        totals: dict[tuple[int, str], list[int]] = {}
        for chain in self.chains:
            for i, (name, *counts) in enumerate(chain.kernel.tallies(chain.steps, chain.accepted)):
                totals[i, name] = [x + y for x, y in zip(totals.get((i, name), (0, 0)), counts)]
        kinds = (kind for chain in self.chains for kind in chain.walker.current.kinds)
        return replace(
            draws,
            acceptance=tuple(Acceptance(name, *counts) for (_, name), counts in totals.items()),
            thin=self.thin,
            continuous=any(kind != DISCRETE for kind in kinds),
        )
