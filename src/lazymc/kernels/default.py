"""The kernel that `infer` uses unless it is given one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lazymc.kernels.base import Kernel
from lazymc.kernels.mixture.kernel import AdaptiveMixture
from lazymc.kernels.parts.family import Family

if TYPE_CHECKING:
    from lazymc.kernels.trees.discovery import Grammar


def default_kernel() -> Kernel:
    """A mixture of moves that tunes itself during warm-up. It can be mixed with other kernels."""
    return AdaptiveMixture()


def default_for(
    families: Sequence[Family], dear: bool = False, grammar: "Grammar | None" = None
) -> Kernel:
    """The default kernel, with moves for any families of parts, and for the trees of a grammar.

    A model is `dear` if it is compiled, but for calls into CPython.
    """
    *moves, sweeps = AdaptiveMixture().moves
    if grammar:
        from lazymc.kernels.trees.moves import MOST_CLAIM, SubtreeMoves

        moves.append(SubtreeMoves(grammar, 0.0 if families else MOST_CLAIM))
    if families:
        from lazymc.kernels.parts.delayed_acceptance import DelayedAcceptance
        from lazymc.kernels.parts.reversible_jump import ReversibleJump

        moves.append((DelayedAcceptance if dear else ReversibleJump).of(families))
    return AdaptiveMixture((*moves, sweeps))


def jump_rates(kernel: Kernel) -> tuple[int, float]:
    """If the default kernel has reversible jump: the moves in a step, and its `blind_rate`."""
    if isinstance(kernel, AdaptiveMixture) and hasattr(jump := kernel.moves[-2], "blind_rate"):
        return kernel.plan.turns, jump.blind_rate
    return 0, 1.0
