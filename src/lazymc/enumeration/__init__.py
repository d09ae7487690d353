"""Exact inference by enumeration, at top level or as a query inside a model."""

from lazymc.enumeration.enumerated import Enumerated
from lazymc.enumeration.queries import exact

__all__ = ["Enumerated", "exact"]
