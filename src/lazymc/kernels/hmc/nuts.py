"""The NUTS kernel: from a trace to a position, along a trajectory, and back to a trace."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import ClassVar, Self

import numpy as np

from lazymc.compiler.primitives import outlined, transient
from lazymc.deferred import dataclass
from lazymc.density.linking import runner_for
from lazymc.density.log_density import BROKEN, POSITIVE, ZERO, LogDensity
from lazymc.kernels.adaptation.step_size import NUTS_ACCEPTANCE, LeapfrogStepSize
from lazymc.kernels.base import DIVERGENCES, Kernel, Tally
from lazymc.kernels.hmc.discontinuities import stepwise_labels
from lazymc.kernels.hmc.generalised import LEGS, UTurns, generalised_hmc
from lazymc.kernels.hmc.inactive import INACTIVE, InactiveChoices
from lazymc.kernels.hmc.initialisation import shrink_to_prior_median
from lazymc.kernels.hmc.mass_matrix import Metric
from lazymc.kernels.hmc.mass_matrix_adaptation import fit
from lazymc.kernels.hmc.online_scale import OnlineDiagonalScale
from lazymc.kernels.hmc.reflection import UNCONFINED, WALLED, Boundaries
from lazymc.kernels.hmc.trajectory import Point, Trajectory
from lazymc.kernels.hmc.warmup_gradients import PooledGradients, WarmupGradients
from lazymc.kernels.walker import STATS, Walker, source_of
from lazymc.language.trace import EDGE, Trace, label_of

DEEPEST, FIRST_DEEPEST = 10, 5  # doublings of a trajectory; each round allows one more
MOST_NUMBERS = 1 << 24  # choices times points, in a trajectory
LONGEST_FIRST_ROUND = 256  # trajectories
TRIALS = 32
STEADY_SIZE = 0.25  # a change of the log step size, from round to round
KNOWN_SIZE = 12  # trajectories that the last step size counts as, if the parameterisation stays
TOLERANCE = 5.0  # of the change in energy over one step; at 2, easy models were slowed
LONG_STEP = 0.8  # steps this long show that the posterior is near normal
DIVERGENT_SHARE = 0.002  # of a round's trajectories: with more, the steps are shortened
CAUTION, HIGHEST_TARGET = 0.35, 0.99  # so as to be refused that much less often, up to a point
WIDEST, COLUMN_COST = 256, 8  # see `LogDensity.widest`; the steps that repay one column
RETAKING_WORK = 5e7  # numbers of a tape, in a round: less would not repay the compiling
FIRST_RECORDINGS = 2  # of a round, which any model has
NUMBERS_PER_WORK = 16  # of a tape, which is far quicker than a run that repeats its operations
SHORT_STEP = 0.05  # as after jumps in the density, where the tape has no guard to show them
RERECORDING = 3  # runs for each step: with more, guards must be failing often


@dataclass(repr=False, kw_only=True)
class NUTS(Kernel):
    """The No-U-Turn sampler, on all the continuous choices at once. The others stay as they are."""

    has_gradient: ClassVar[bool] = True

    density: LogDensity = field(default_factory=LogDensity)
    metric: Metric = field(default_factory=Metric)
    sizes: LeapfrogStepSize = field(default_factory=LeapfrogStepSize)
    online_scale: OnlineDiagonalScale = field(default_factory=OnlineDiagonalScale)
    warmup_gradients: WarmupGradients = field(default_factory=WarmupGradients)
    inactivity: InactiveChoices = field(default_factory=InactiveChoices)
    boundaries: Boundaries = field(default_factory=Boundaries)
    tolerance: float = math.inf  # see `Trajectory`
    u_turns: UTurns = field(default_factory=UTurns)
    tuning: bool = True
    entered: bool = False  # whether it has looked at its first state
    trials_left: int = 0  # trajectories that fit the step size to the last metric
    rounds: int = 0
    calm_rounds: int = 0  # since a group was last read anew
    last_log_size: float = 0.0  # of the steps of the last round
    divergent: bool = False  # in the last round
    near_normal: bool = False  # under the metric, as far as the steps show
    steady: bool = True  # whether all its states had the same choices
    last: Trace = field(default_factory=Trace)  # whose density is at hand, if any
    places: list[int] = field(default_factory=list)  # of its moving choices
    addresses: list[int] = field(default_factory=list)  # of those, as the metric knows them
    labels: list[int] = field(default_factory=list)
    edged: bool = False  # whether it has a choice at the edge of its support
    run_work: int = 1  # of the last run of the model
    trajectories: int = 0
    divergences: int = 0
    boundary_hits: int = 0  # trajectories that met a density of zero
    num_steps: int = 0
    runs: int = 0  # the work of the density

    def __repr__(self) -> str:
        return "NUTS()"

    def step(self, walker: Walker) -> bool:
        if self.tuning and not self.entered:
            self.entered = True
            shrink_to_prior_median(walker)
        while self.trials_left:  # before the first kept draw
            transient(self.travel, walker)
            self.trials_left -= 1
            self.trajectories = self.divergences = 0
        return self.travel(walker)

    @outlined
    def travel(self, walker: Walker) -> bool:
        trace, density, addresses = walker.current, self.density, self.addresses
        noting = self.tuning and self.warmup_gradients.is_due()
        known = trace.values == self.last.values and trace.addresses == self.last.addresses
        # A value at an edge does not show whether its coordinate has moved.
        if not (known and density.beta == walker.beta and self.places and not self.edged):
            if not self.take_up(walker):
                return False
        elif noting:
            noting = density.locate(trace)
        density.unconstrained.trace = trace
        if noting:
            self.warmup_gradients.note(addresses, self.labels, density)
        # Outside `infer` no round ever ends, and adaptation must still die away.
        overdue = self.rounds == 0 and self.trajectories > LONGEST_FIRST_ROUND
        first_round = self.tuning and self.rounds == 0 and not overdue
        if first_round:
            self.online_scale.follow(self.metric.scales, addresses, density)
        mass_matrix = self.metric.mass_matrix(addresses, self.labels)
        trajectory = Trajectory(density, mass_matrix, walker.rng, self.tolerance)
        boundaries = self.boundaries
        if first_round and boundaries.call_for_reflection(self.trajectories):
            boundaries.reflecting = True
        if boundaries.reflecting and density.taped:
            density.evaluate()  # as the thread may have the tape of another chain
            density.reflecting = density.outcome == POSITIVE
            density.confined = not boundaries.branching and walker.rng.uniform() > UNCONFINED
        recordings = density.recordings
        room = int(math.log2(MOST_NUMBERS / len(addresses)))
        allowed = FIRST_DEEPEST + self.rounds if self.tuning and not overdue else DEEPEST
        sizing = self.tuning or self.trials_left > 0
        start = trajectory.begin()
        end = self.follow(trajectory, start, min(allowed, DEEPEST, room), sizing)
        density.reflecting, chance = False, trajectory.chances / trajectory.num_points
        if sizing:
            self.sizes.update(chance, first_round)
        elif walker.stats and walker.beta == 1:
            stats = walker.stats
            stats[0], stats[1] = max(stats[0], float(trajectory.diverged)), end.energy
            stats[2], stats[3] = float(trajectory.num_steps), self.sizes.size(False)
            stats[4] = chance
        self.trajectories += 1
        self.divergences += int(trajectory.diverged)
        stopped = trajectory.stopped
        self.boundary_hits += int(stopped or trajectory.bounces > 0)
        boundaries.stops += int(stopped)
        boundaries.bounces += int(not stopped and trajectory.bounces > 0)
        boundaries.crossings += int(density.recordings > recordings)
        self.num_steps += trajectory.num_steps
        replays = min(density.runs, trajectory.num_steps) if density.taped else 0
        replay_work = min(self.run_work, len(addresses) + density.size // NUMBERS_PER_WORK)
        walker.run.work += (density.runs - replays) * self.run_work + replays * replay_work
        self.runs, density.runs = self.runs + density.runs, 0
        moved = end is not start and self.move(walker, start, end)
        self.remember(walker.current, end if moved else start)
        return moved

    def follow(self, trajectory: Trajectory, start: Point, deepest: int, sizing: bool) -> Point:
        """The next point: by generalised HMC where that suits, and otherwise by NUTS."""
        size, turns = self.sizes.size(sizing), self.u_turns
        suits = trajectory.mass_matrix.gaussian and not (self.cautious or self.trials_left)
        if suits and not turns.are_due(trajectory.rng):
            steps = min(turns.leg_steps(size), (1 << deepest) / LEGS)
            return generalised_hmc(trajectory, start, size, steps)
        end = trajectory.travel(start, size, deepest)
        if sizing:
            turns.count, turns.time = turns.count + 1, turns.time + size * trajectory.num_points
        return end

    @outlined
    def take_up(self, walker: Walker) -> bool:
        """Find the position of a state that another move has left, and the gradient there."""
        trace, density, unconstrained = walker.current, self.density, self.density.unconstrained
        self.last.addresses.clear()
        located, self.edged = density.locate(trace), EDGE in trace.kinds
        self.places[:] = [i for i, stays in enumerate(unconstrained.staying) if not stays]
        if not (located and self.places):
            return False
        self.inactivity.look(density)
        pairs = list(zip(self.places, self.inactivity.inactive))
        self.addresses[:] = [trace.addresses[i] ^ INACTIVE * inactive for i, inactive in pairs]
        self.labels[:] = [label_of(trace, i) ^ inactive for i, inactive in pairs]
        self.metric.read(density, self.addresses, self.labels)
        density.beta = walker.beta
        density.evaluate()
        return density.outcome == POSITIVE and math.isfinite(
            sum(density.gradient, density.log_density)
        )

    def move(self, walker: Walker, start: Point, end: Point) -> bool:
        """Run the model at the end. A Metropolis test makes up for how the tape rounds."""
        held, run = walker.hold_values(), walker.run
        for k, i in enumerate(self.places):
            held[i] = float(end.held[k])
            run.by_value[i] = not self.density.unconstrained.by_coordinate[k]
        recording, work = run.recording, run.work
        run.recording = not self.tuning  # the end is nearly always kept, and this spares a run
        alive = walker.evaluate(sound=True)  # the tape does not round as log(1 - p) does
        run.recording = recording
        if not alive:
            self.boundary_hits, self.divergences = self.boundary_hits + 1, self.divergences + 1
            return False
        self.run_work = run.work - work
        old, new = walker.current, walker.proposed
        if new.addresses != old.addresses or new.kinds != old.kinds:
            return False
        surplus = (new.logw - end.log_weight) - (old.logw - start.log_weight)
        return walker.decide(walker.beta * surplus)

    def remember(self, trace: Trace, point: Point) -> None:
        density, unconstrained = self.density, self.density.unconstrained
        self.last.addresses[:], self.last.values[:] = trace.addresses, trace.values
        unconstrained.position[:] = point.position.tolist()
        unconstrained.held[:] = point.held.tolist()
        unconstrained.log_weight, unconstrained.log_prior = point.log_weight, point.log_prior
        density.gradient[:] = point.gradient.tolist()

    def begin(self, walker: Walker) -> None:
        walker.stats[:] = [0.0] + [math.nan] * (len(STATS) - 1)
        self.density.runner = runner_for(walker.model)
        self.density.raising = ZERO if source_of(walker.model).reject_on else BROKEN

    @classmethod
    def adapt(cls, copies: Sequence[Self]) -> None:
        first = copies[0]
        sample = PooledGradients(
            [each.warmup_gradients for each in copies], 0.8 if first.rounds else 0.4
        )
        metric, calm = first.metric, True
        log_size = float(np.median([each.sizes.log_mean for each in copies]))
        watching = first.inactivity.watching and (first.rounds > 0 or sample.needs_inactivity())
        if len(sample.rows):
            size = max(each.density.size for each in copies)
            dear = size * sum(each.num_steps for each in copies) > RETAKING_WORK
            moving = sample.regular and not any(first.density.unconstrained.staying)
            density = first.density if dear and moving and first.density.taped else None
            metric, calm = fit(sample, metric, size, first.rounds, density)
            # A new reading needs no trial if its gradients are exact, and the last changed little.
            steady = first.rounds > 1 and abs(log_size - first.last_log_size) < STEADY_SIZE
            calm |= steady and density is not None
        count = sum(each.trajectories for each in copies)
        share = (sum(each.divergences for each in copies) - 1) / max(count, 1)
        divergent = share > DIVERGENT_SHARE
        target, near_normal = first.sizes.target, False
        if first.rounds == 1 or first.near_normal:
            near_normal = log_size > math.log(LONG_STEP) and not any(x.divergences for x in copies)
        elif divergent and first.calm_rounds > 0 and first.rounds > 1:
            missed = min(sum(each.sizes.misses for each in copies) / count, 1 - target)
            target = min(1 - CAUTION * missed, HIGHEST_TARGET)
        again = sum(max(each.density.recordings - FIRST_RECORDINGS, 0) for each in copies)
        widest = min(sum(each.num_steps for each in copies) // max(COLUMN_COST * again, 1), WIDEST)
        met = Boundaries.total([each.boundaries for each in copies], first.rounds == 0)
        # No step is short enough for a jump in the density, as there may be where a guard fails.
        smooth = all(each.density.taped for each in copies) and met.crossings <= WALLED * count
        for each in copies:
            each.tolerance = TOLERANCE if smooth else math.inf
            each.boundaries = Boundaries(met.call_for_reflection(count), met.crossings > 0)
            each.metric, each.divergent, each.steady = metric.copy(), divergent, sample.steady
            each.u_turns, each.near_normal, each.last_log_size = UTurns(), near_normal, log_size
            each.density.widest, each.inactivity = widest, InactiveChoices(watching)
            each.sizes = LeapfrogStepSize(
                log_size if each.rounds else each.sizes.log_mean, log_size, target
            )
            each.sizes.count = KNOWN_SIZE * (calm and each.rounds > 0)
            each.rounds, each.calm_rounds = each.rounds + 1, (each.calm_rounds + 1) * calm
            each.forget()

    @staticmethod
    def leave_out_steps(copies: Sequence["NUTS"]) -> bool:
        """Stop moving the choices that make the weight jump, and say whether there were any."""
        found = set()
        for each in copies:
            short = each.sizes.size(False) < SHORT_STEP
            suspect = short or each.runs > RERECORDING * each.num_steps
            if suspect and each.last.addresses and each.density.taped:
                labels = [label_of(each.density.unconstrained.trace, i) for i in each.places]
                found.update(stepwise_labels(each.density, labels))
        for each in copies if found else ():
            each.density.left_out.update(dict.fromkeys(found, 1))
            each.metric = Metric()
            each.sizes = LeapfrogStepSize()
            each.rounds, each.near_normal = 0, False
            each.calm_rounds = 0
            each.forget()
        return bool(found)

    @property
    def reflects(self) -> bool:
        """Whether that deals with the boundaries: runs with other choices need other moves."""
        return self.boundaries.reflecting and self.density.unconstrained.strayed < 0

    @property
    def cautious(self) -> bool:
        """Whether divergences have shortened the steps."""
        return self.sizes.target > NUTS_ACCEPTANCE

    def settled(self) -> bool:
        return (self.calm_rounds > 1 and not self.divergent) or not self.needs_tuning()

    def needs_tuning(self) -> bool:
        """Not once the posterior has turned out to be near normal under the metric."""
        return not (self.near_normal and self.calm_rounds > 0)

    def freeze(self) -> None:
        trials = TRIALS if self.needs_tuning() else TRIALS // 4
        self.trials_left, self.tuning = trials * (self.tuning and self.rounds > 0), False
        self.forget()

    def forget(self) -> None:
        self.warmup_gradients = WarmupGradients()
        self.online_scale = OnlineDiagonalScale()
        self.last = Trace()
        self.trajectories = self.divergences = self.boundary_hits = self.runs = self.num_steps = 0
        self.density.recordings = 0

    def tallies(self, proposed: int, accepted: int) -> list[Tally]:
        return [("NUTS", proposed, accepted), (DIVERGENCES, self.trajectories, self.divergences)]
