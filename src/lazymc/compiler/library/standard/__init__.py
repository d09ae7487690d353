"""The parts of Python's standard library that models use most."""

from lazymc.compiler.library.standard import (
    containers,
    contexts,
    functional,
    iterators,
    objects,
    ordering,
)

__all__ = ["containers", "contexts", "functional", "iterators", "objects", "ordering"]
