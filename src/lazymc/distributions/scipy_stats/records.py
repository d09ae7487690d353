"""How compiled code holds a family of `scipy.stats`, frozen or not.

A record has SciPy's own methods. Those in `METHODS` are replaced, and the rest run in CPython.
"""

import dataclasses
import functools
from typing import Any, ClassVar

from scipy import stats

from lazymc.compiler.library.registry import replaces
from lazymc.compiler.primitives import is_opaque
from lazymc.deferred import dataclass
from lazymc.distributions.scipy_stats import multivariate, univariate

METHODS = ("logpdf", "pdf", "logpmf", "pmf", "logcdf", "cdf", "logsf", "sf")
FAMILIES = univariate.FAMILIES | multivariate.FAMILIES
FROZEN_EXAMPLES = {
    "multivariate_normal": stats.multivariate_normal([0.0]),
    "multivariate_t": stats.multivariate_t([0.0]),
    "wishart": stats.wishart(1.0, 1.0),
    "dirichlet": stats.dirichlet([1.0, 1.0]),
    "multinomial": stats.multinomial(1, [0.5, 0.5]),
}
NORMAL, GEOMETRIC = stats.norm(), stats.geom(1)  # likewise, for all families of one number


@dataclass(frozen=True, eq=False)
class Record:
    """`_family` is one of the `FAMILIES`, or an instance of one if the original is frozen."""

    stands_for: ClassVar[type]
    _family: Any
    _original: Any  # a handle; or, for what compiled code has frozen, the call that would make it

    def __python__(self) -> Any:
        original = self._original
        return original() if isinstance(original, functools.partial) else original


def evaluating(name: str, argument: str, frozen: bool) -> Any:
    """What stands in for a method, whose first argument SciPy calls "x" or "k"."""

    def by_x(self: Any, x: Any, *args: Any, **kwds: Any) -> Any:
        if is_opaque(self) or (frozen and len(args) + len(kwds) > 0):
            return NotImplemented
        family = self._family if frozen else self._family(*args, **kwds)
        return getattr(family, name)(x)

    def by_k(self: Any, k: Any, *args: Any, **kwds: Any) -> Any:
        return by_x(self, k, *args, **kwds)

    return by_k if argument == "k" else by_x


def freeze(self: Any, *args: Any, **kwds: Any) -> Any:
    if is_opaque(self):
        return NotImplemented
    call = functools.partial(self._original, *args, **kwds)
    return self._frozen(self._family(*args, **kwds), call)


@functools.cache
def record_class(example: Any, family: type, frozen: type | None) -> type:
    """The class of records for objects like an example. `frozen` is that of a call's result."""
    cls = type(example)
    # An attribute of the instance is read in CPython, as any that its class has is.
    members: dict[str, Any] = dict.fromkeys(vars(example), property(lambda self: NotImplemented))
    for name in METHODS:
        if hasattr(cls, name) and hasattr(family, name):
            members[name] = method = getattr(cls, name)
            replaces(method)(evaluating(name, method.__code__.co_varnames[1], frozen is None))
    if frozen:
        members |= {"__call__": cls.__call__, "_frozen": frozen}
        replaces(cls.__call__)(freeze)
    return type(cls.__name__, (Record,), {"__module__": __name__, "stands_for": cls, **members})


def classes_of(name: str) -> tuple[type, type]:
    """Those of the records of a family, and of its frozen forms."""
    generator = getattr(stats, name)
    if name in FROZEN_EXAMPLES:
        frozen = record_class(FROZEN_EXAMPLES[name], FAMILIES[name], None)
    elif isinstance(generator, stats.rv_discrete):
        frozen = record_class(GEOMETRIC, univariate.Discrete, None)
    else:
        frozen = record_class(NORMAL, univariate.Family, None)
    return record_class(generator, FAMILIES[name], frozen), frozen


NAMES = {type(getattr(stats, name)): name for name in FAMILIES}


def name_of(generator: Any) -> str | None:
    """It may be a copy, as in a frozen family. `vonmises_line` has the class of `vonmises`."""
    name = NAMES.get(type(generator))
    return name if getattr(generator, "name", name) == name else None


def record_of(value: Any) -> Any:
    """The record for an object of `scipy.stats`, or None if its family is not one of ours."""
    if name := name_of(value):
        return classes_of(name)[0](FAMILIES[name], value)
    if type(value) in (type(NORMAL), type(GEOMETRIC)) and (name := name_of(value.dist)):
        return classes_of(name)[1](FAMILIES[name](*value.args, **value.kwds), value)
    for name, example in FROZEN_EXAMPLES.items():
        if type(value) is type(example) and not getattr(value, "allow_singular", False):
            family = FAMILIES[name]
            parts = [getattr(value, x.name, x.default) for x in dataclasses.fields(family)]
            return classes_of(name)[1](family(*parts), value)
    return None
