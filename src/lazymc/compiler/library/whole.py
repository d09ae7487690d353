"""All the modules that register a replacement for something that Python or NumPy has."""

from lazymc.compiler.library import (
    builtins,
    dicts,
    iteration,
    labels,
    lists,
    maths,
    sets,
    standard,
    strings,
    tuples,
)
from lazymc.compiler.library.arrays import methods, special, ufunc_methods

__all__ = [
    "builtins",
    "dicts",
    "iteration",
    "labels",
    "lists",
    "maths",
    "methods",
    "sets",
    "special",
    "standard",
    "strings",
    "tuples",
    "ufunc_methods",
]
