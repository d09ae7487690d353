"""Exact inference by enumeration, at top level or as a query inside a model."""

from lazymc.enumeration import cached  # noqa: F401
from lazymc.enumeration.enumerated import Enumerated

__all__ = ["Enumerated"]
