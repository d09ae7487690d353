"""The planner: pure functions from facts about a model to decisions. `explain` prints them."""

import math
from enum import Enum

from lazymc.inference.planning import tuning
from lazymc.inference.planning.profile import RoundReport, StateProfile
from lazymc.kernels.gibbs.numbering import FEWEST_SITES
from lazymc.transforms.profile import GRADIENT_CHOICES, Profile
from lazymc.transforms.sequence import Sequence


class Transformation(Enum):
    CLUSTER_MOVES = "give an infinite mixture its Gibbs moves, if they move nearly all choices"
    SUM_OUT_IF_CHEAP = "sum out the discrete choices, if their tables take few runs"
    INTEGRATE_OUT = "integrate out the conjugate choices, if that pays"
    SUM_OUT = "sum out the discrete choices, if no loop can be swept"
    SWEEP = "add Gibbs sweeps, by the model's loops or its factor graph"
    SLICE = "leave out of a move's runs what the weight does not need"


class Initialiser(Enum):
    PRIOR = "a run from the prior, or a search for one of positive weight"
    MULTISTART = "the best of several optimisations, as many labels are summed out"
    PARTICLES = "a search for the parameters with a particle filter"


class Method(Enum):
    EXACT = "exact draws, as no choice is left to move"
    ENUMERATION = "exact draws from a list of all runs, as they are few and discrete"
    NUTS_AND_SCAN = "NUTS, and single-site Metropolis for any other choices"
    NUTS_AND_MIXTURE = "NUTS, and an adaptive mixture of moves for the rest of each run"
    MIXTURE = "an adaptive mixture of Metropolis-Hastings moves"
    REVERSIBLE_JUMP = "births, deaths, splits and merges of parts, in an adaptive mixture of moves"
    PARTICLE_MARGINAL = "particle marginal Metropolis-Hastings"
    PARTICLE_GIBBS = "particle Gibbs with ancestor sampling"


class Revision(Enum):
    ADD_MIXTURE = "put the adaptive mixture beside NUTS"
    DROP_NUTS = "put the adaptive mixture in the place of NUTS"
    TEMPER_MILDLY = "add a few temperatures near the posterior, as parts are slow to rearrange"
    JOIN_MODES = "move chains out of negligible modes, or else temper"
    FOLLOW_RIDGES = "look for ridges along which the chains are slow"
    SEARCH_MODES = "search from the prior for a mode that no chain has met"


def plan_transformations(
    profile: Profile, catches_errors: bool = False, summing: bool = True
) -> tuple[Transformation, ...]:
    """Those to try, in order. Slicing always applies, though it may leave the model as it is.

    The runs that find a mixture or a factor graph cannot honour `reject_on`.
    """
    if profile.rich:
        return (Transformation.SLICE,)
    if profile.smooth:
        return (Transformation.INTEGRATE_OUT, Transformation.SLICE)
    if profile.continuous:
        return (Transformation.INTEGRATE_OUT, Transformation.SWEEP, Transformation.SLICE)
    sums = {Transformation.SUM_OUT_IF_CHEAP, Transformation.SUM_OUT}
    left_out = sums | {Transformation.CLUSTER_MOVES} if catches_errors else () if summing else sums
    return tuple(step for step in Transformation if step not in left_out)


def starts_with_particles(sequence: Sequence) -> bool:
    """Hidden counts and simulations have no gradient, and local moves seldom get far on them."""
    return sequence.counts or sequence.simulations or sequence.uneven


def runs_to_beat(report: RoundReport) -> float:
    """The runs for an effective draw below which particles are to take over; 0 not to try them."""
    if report.apart_again:
        return math.inf
    runs = max(report.runs_per_draw, tuning.STRUGGLING_RUNS if report.struggling else 0)
    return runs if runs > tuning.SLOW_RUNS else 0.0


def plan_start(profile: StateProfile) -> Initialiser:
    """With many labels, the local optima are so deep that a poor start would last."""
    slow = profile.labels >= tuning.MANY_LABELS and 0 < profile.shared <= tuning.MOST_SHARED
    return Initialiser.MULTISTART if slow else Initialiser.PRIOR


def starts_moderately(profile: StateProfile, nuts: bool) -> bool:
    """Whether to draw in what vague priors give. The mixture's moves find their own way in."""
    return nuts or (profile.takes_any_run and profile.shared >= GRADIENT_CHOICES)


def plan_kernel(profile: StateProfile, tempering: bool = False) -> tuple[Method, ...]:
    """The methods to try, in order. Only enumeration can fail, by having too many runs."""
    if profile.transformed and not profile.choices:
        return (Method.EXACT,)
    mixture = Method.REVERSIBLE_JUMP if profile.parts else Method.MIXTURE
    if profile.takes_any_run and profile.all_discrete and not tempering:
        return (Method.ENUMERATION, mixture)
    if not suits_gradients(profile) or profile.calls_python or not profile.taped:
        return (mixture,)
    scanning = profile.fixed_structure and not (tempering or profile.sweeps)
    return (Method.NUTS_AND_SCAN if scanning else Method.NUTS_AND_MIXTURE,)


def may_have_parts(profile: StateProfile) -> bool:
    """Whether to look for families of parts. The states of a few chains may agree by chance."""
    counted = profile.shared < profile.choices and profile.shared < tuning.MANY_CHOICES
    return counted or not profile.fixed_structure


def sweeps_serve(profile: StateProfile, families: int) -> bool:
    """Whether to leave families to sweeps, which rerun one iteration where a jump reruns all."""
    return profile.sweeps and families >= FEWEST_SITES


def suits_gradients(profile: StateProfile) -> bool:
    """A tape sums out many labels in a fraction of a run's time, so fewer choices repay it."""
    summing = profile.labels >= tuning.MANY_LABELS and profile.continuous == profile.choices
    fewest = tuning.SUMMING_GRADIENT_CHOICES if summing else GRADIENT_CHOICES
    return profile.takes_any_run and profile.continuous >= fewest


def suits_newton(profile: StateProfile) -> bool:
    smooth = profile.fixed_structure and profile.continuous == profile.choices
    few = 1 < profile.choices <= tuning.MOST_NEWTON_CHOICES
    return smooth and few and not profile.sweeps


def can_judge_modes(steps: int, settled: bool) -> bool:
    return steps >= (tuning.LEAST_ROUND if settled else tuning.TELLING_ROUND)


def revise(report: RoundReport) -> Revision | None:
    """What to change after a round of warm-up, if anything."""
    if report.nuts and not report.native:
        return Revision.DROP_NUTS
    if report.struggling:
        return Revision.ADD_MIXTURE
    slow = max(tuning.SLOW_PASSES * report.blind_rate, tuning.LEAST_SLOW_PASSES)
    if report.passes > slow * max(report.ess, tuning.MIXING_ESS):
        return Revision.TEMPER_MILDLY
    if report.tempered:
        return None
    telling = can_judge_modes(report.steps, report.settled)
    if telling and report.apart_again:
        return Revision.JOIN_MODES
    if not report.settled:
        return Revision.FOLLOW_RIDGES if report.runs > tuning.SLOW_ROUND_RUNS else None
    return Revision.SEARCH_MODES if telling and report.ess > tuning.MIXING_ESS else None
