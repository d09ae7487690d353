"""Short spellings of two common choices."""

from typing import Any

from lazymc.compiler.primitives import compiled
from lazymc.distributions.categorical import Categorical
from lazymc.distributions.finite import Bernoulli
from lazymc.distributions.shapes import SEQUENCE, as_list
from lazymc.errors import fail
from lazymc.language.addresses import sample
from lazymc.language.source_pass import SHORTHANDS

THREADED = True


def flip(p: Any = 0.5) -> Any:
    """`True` with probability `p`: short for `sample(Bernoulli(p))`."""
    return sample(coin(p))


def choose(items: Any, weights: Any = None) -> Any:
    """One of some items, with chances in proportion to `weights`, or else all alike."""
    return sample(one_of(items, weights))


def coin(p: Any = 0.5) -> Bernoulli:
    return Bernoulli(p)


def one_of(items: Any, weights: Any = None) -> Categorical:
    if isinstance(items, (dict, set, frozenset)):
        fail(
            f"`choose` needs a sequence, not a {type(items).__name__}",
            "give `sorted(items)`; or, for a dict of weights, `list(d), list(d.values())`.",
        )
    if isinstance(items, SEQUENCE):
        values: Any = items
    else:
        values = list(items) if compiled() else as_list(items)
    if len(values) == 0:
        fail("`choose` was given nothing to choose from", "rule that out first with `condition`.")
    if weights is None:
        return Categorical([1] * len(values), values)
    return Categorical(weights if isinstance(weights, SEQUENCE) else list(weights), values)


SHORTHANDS.update({id(flip): coin, id(choose): one_of})
