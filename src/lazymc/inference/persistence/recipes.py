"""A kernel as the public call that makes it, which outlasts any change to its fields."""

import inspect
from numbers import Real
from typing import Any

from lazymc.kernels.base import Kernel
from lazymc.kernels.combinators import Combination, Cycle, Mixture
from lazymc.kernels.default import default_kernel
from lazymc.kernels.hmc.nuts import NUTS
from lazymc.kernels.involutive import Involution
from lazymc.kernels.proposal import Proposal
from lazymc.kernels.random_walk import RandomWalk
from lazymc.kernels.resample import Resample
from lazymc.kernels.single_site import SingleSite
from lazymc.kernels.tempered import Tempered

# Files hold these tags, so none may change.
MAKERS: dict[str, Any] = {
    "default": default_kernel,
    "cycle": Cycle,
    "involution": Involution,
    "mixture": Mixture,
    "nuts": NUTS,
    "proposal": Proposal,
    "random walk": RandomWalk,
    "resample": Resample,
    "single site": SingleSite,
    "tempered": Tempered,
}
TAGS = {maker: tag for tag, maker in MAKERS.items()} | {type(default_kernel()): "default"}

Recipe = tuple[str, list[Kernel], dict[str, Any]]  # a tag, inner kernels, and other arguments


def recipe_for(kernel: Any) -> Recipe:
    """How to make one of the library's kernels again, untuned."""
    tag = TAGS[type(kernel)]
    if isinstance(kernel, Tempered):
        rungs = None if kernel.resizes else len(kernel.rungs)
        return tag, [kernel.rungs[-1].kernel], {"rungs": rungs}
    settings = {}
    for name, parameter in inspect.signature(MAKERS[tag]).parameters.items():
        value = getattr(kernel, name, None)
        if name == "weights" or (is_setting(value) and value != parameter.default):
            settings[name] = value
    return tag, list(kernel.kernels) if isinstance(kernel, Combination) else [], settings


def is_setting(value: Any) -> bool:
    """Whether a field's value is of a kind that a user passes, and not working room."""
    return isinstance(value, (Real, str)) or callable(value)


def follow(tag: str, inner: list[Kernel], settings: dict[str, Any]) -> Kernel:
    known = inspect.signature(MAKERS[tag]).parameters
    kernel: Kernel = MAKERS[tag](*inner, **{k: x for k, x in settings.items() if k in known})
    return kernel
