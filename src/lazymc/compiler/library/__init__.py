"""Python's builtins and the light parts of NumPy, written in the subset that compiles.

This code is only ever compiled. Wherever CPython would raise an exception, it abandons the step.
"""

from lazymc.compiler.library import (
    arrays,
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

__all__ = [
    "arrays",
    "builtins",
    "dicts",
    "iteration",
    "labels",
    "lists",
    "maths",
    "sets",
    "standard",
    "strings",
    "tuples",
]
