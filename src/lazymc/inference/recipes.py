"""A kernel as the public calls that make it, which outlast any change to its fields."""

import inspect
import sys
from typing import Any

from lazymc.inference.encoding import Unknown
from lazymc.kernels.base import Kernel
from lazymc.kernels.combinators import Combination
from lazymc.kernels.default import default_kernel
from lazymc.kernels.tempered import Tempered

Recipe = tuple[str, list[Any], dict[str, Any]]  # a public name, inner kernels, and other arguments


def exported(name: str) -> Any:
    return getattr(sys.modules["lazymc"], name, None)


def recipe_for(kernel: Kernel) -> Recipe | Kernel:
    """How to make an untuned kernel again. The user's own stands for itself."""
    name = type(kernel).__name__
    if exported(name) is not type(kernel):
        return ("Default", [], {}) if type(kernel) is type(default_kernel()) else kernel
    if isinstance(kernel, Tempered):
        rungs = None if kernel.resizes else len(kernel.rungs)
        return name, [recipe_for(kernel.rungs[-1].kernel)], {"rungs": rungs}
    inner = [recipe_for(one) for one in kernel.kernels] if isinstance(kernel, Combination) else []
    given = {key: getattr(kernel, key, None) for key in inspect.signature(type(kernel)).parameters}
    return name, inner, {key: x for key, x in given.items() if key == "weights" or is_setting(x)}


def is_setting(value: Any) -> bool:
    """Whether a field's value is of a kind that a user passes, and not working room."""
    return isinstance(value, (int, float, str)) or inspect.isfunction(value)


def follow(recipe: Recipe | Kernel) -> Kernel:
    """The kernel. Only the library's public kernels are called."""
    if isinstance(recipe, Kernel):
        return recipe
    name, inner, given = recipe
    make = exported(name)
    if not (make is default_kernel or (isinstance(make, type) and issubclass(make, Kernel))):
        raise Unknown(f"the kernel `{name}`")
    known = inspect.signature(make).parameters
    return make(*map(follow, inner), **{key: x for key, x in given.items() if key in known})
