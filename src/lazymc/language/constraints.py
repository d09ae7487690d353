"""What a move asks of a run, beyond the numbers that it holds."""

import math
from dataclasses import dataclass, field

from lazymc.language.trace import Trace

MOST_CHOICES = 2_000_000
# How a choice finds its place in the old trace. By label, the nth choices with a label match.
BY_ADDRESS, BY_LABEL, BY_POSITION = range(3)
GUESSED = -1  # as an address: the choice is taken for discrete only because its value is whole


@dataclass(slots=True)
class Constraints:
    """The walker lifts the first group after each run. The rest last until a move changes them."""

    match: int = BY_ADDRESS
    cursors: dict[int, int] = field(default_factory=dict)  # where each label's matching goes on
    replaced: bool = False  # whether the old trace stands in for the chain's `state`
    state: Trace = field(default_factory=Trace)
    focus: int = -1  # the position of a choice for which `held` has noise: see `Run.moved`
    reach: float = 1.0
    steepest: float = math.inf  # a bound on the change in a held value's log prior: see `is_near`
    last: int = -1  # the run stops, with the weight that it has so far, after so many choices
    noting: bool = False  # whether to add each normal observation's residual and sd to `noted`
    noted: list[float] = field(default_factory=list)

    longest: int = MOST_CHOICES  # a proposal with more choices is rejected
    # Numbered addresses, at each of which the run notes its log weight and held log prior so far.
    marks: dict[int, int] = field(default_factory=dict)
    marked: list[float] = field(default_factory=list)
