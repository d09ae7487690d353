"""Dataclass fields for long runs of numbers, which pass to and from compiled code in one copy."""

from array import array
from dataclasses import field
from typing import Any


def integers() -> Any:
    return field(default_factory=lambda: array("q"))


def floats() -> Any:
    return field(default_factory=lambda: array("d"))
