"""The kernel that `infer` uses unless it is given one."""

from collections.abc import Sequence

from lazymc.kernels.base import Kernel
from lazymc.kernels.mixture.kernel import AdaptiveMixture
from lazymc.kernels.parts.delayed_acceptance import DelayedAcceptance
from lazymc.kernels.parts.family import Family
from lazymc.kernels.parts.reversible_jump import ReversibleJump
from lazymc.kernels.trees.discovery import Grammar
from lazymc.kernels.trees.moves import MOST_CLAIM, SubtreeMoves


def default_kernel() -> Kernel:
    """A mixture of moves that tunes itself during warm-up. It can be mixed with other kernels."""
    return AdaptiveMixture()


def default_for(
    families: Sequence[Family], dear: bool = False, grammar: Grammar | None = None
) -> Kernel:
    """The default kernel, with moves for any families of parts, and for the trees of a grammar.

    A model is `dear` if it is compiled, but for calls into CPython.
    """
    *moves, sweeps = AdaptiveMixture().moves
    jumps = [(DelayedAcceptance if dear else ReversibleJump).of(families)] if families else []
    trees = [SubtreeMoves(grammar, 0.0 if jumps else MOST_CLAIM)] if grammar else []
    return AdaptiveMixture((*moves, *trees, *jumps, sweeps))


def jump_rates(kernel: Kernel) -> tuple[int, float]:
    """If the default kernel has reversible jump: the moves in a step, and its `blind_rate`."""
    if isinstance(kernel, AdaptiveMixture) and isinstance(kernel.moves[-2], ReversibleJump):
        return kernel.plan.turns, kernel.moves[-2].blind_rate
    return 0, 1.0
