"""The facts on which the planner decides. None is a matter of timing."""

from collections.abc import Sequence

from lazymc.deferred import dataclass
from lazymc.kernels.parts.family import Family
from lazymc.language.model import Model
from lazymc.language.trace import CONTINUOUS, DISCRETE, Trace


@dataclass(frozen=True)
class StateProfile:
    """Of the model that chains run, after any transformation, at their present states."""

    choices: int  # in the first state
    continuous: int = 0  # those that all states share, and that no Gibbs update draws or part has
    all_discrete: bool = False
    fixed_structure: bool = True  # whether all states have the same addresses
    labels: int = 0  # the discrete choices that are summed out
    shared: int = 0  # the choices that are not discrete
    transformed: bool = False
    sweeps: bool = False  # whether it has Gibbs updates of its own
    takes_any_run: bool = True  # as gradients and enumeration need
    calls_python: bool = False
    parts: bool = False  # whether it has a family of parts whose number varies
    taped: bool = True  # until it turns out that its gradient can have no tape

    @staticmethod
    def of(
        model: Model, traces: Sequence[Trace], calls_python: bool, families: Sequence[Family] = ()
    ) -> "StateProfile":
        first, drawn = traces[0], model.gibbs_names()
        choices = (zip(x.addresses, x.kinds, x.names) for x in traces)
        moving = [
            {a for a, kind, name in x if kind == CONTINUOUS and name not in drawn} for x in choices
        ]
        # In a sequence, such as the terms of a series, an address keeps its meaning.
        in_parts = (x.addresses_among(set(first.addresses)) for x in families if not x.sequence)
        return StateProfile(
            choices=len(first.addresses),
            continuous=len(set.intersection(*moving).difference(*in_parts)),
            all_discrete=all(kind == DISCRETE for x in traces for kind in x.kinds),
            fixed_structure=not families and all(x.addresses == first.addresses for x in traces),
            labels=model.summed_labels(first),
            shared=len(first.kinds) - first.kinds.count(DISCRETE),
            transformed=model.partial,
            sweeps=model.sweeps,
            takes_any_run=model.takes_any_run,
            calls_python=calls_python,
            parts=bool(families),
        )


@dataclass(frozen=True)
class RoundReport:
    """What a round of warm-up showed."""

    steps: int
    settled: bool = False  # whether it would be the last
    nuts: bool = False  # whether the kernel has NUTS
    native: bool = True
    struggling: bool = False  # whether NUTS and a Metropolis scan were not enough
    tempered: bool = False
    apart_again: bool = False  # whether chains shared no values of a quantity, for a second round
    ess: float = 0.0  # the least, if it has settled or has `passes`
    passes: float = 0.0  # moves for each choice, if the kernel has reversible jump and no tempering
    blind_rate: float = 1.0  # the acceptance rate of its births from the prior
    runs_per_draw: float = 0.0  # the work for an effective draw, if the round had enough to tell
    runs: float = 0.0  # of the model, or gradients, in this round
