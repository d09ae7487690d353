"""From Python syntax to typed IR, by abstract interpretation. `program` is the way in."""

# The parts of the interpreter call each other, and `statements` is where their imports must start.
from lazymc.compiler.frontend import statements  # isort: skip
from lazymc.compiler.frontend import (
    allocation,  # they define intrinsics
    contents,  # they define intrinsics
    records,  # they define intrinsics
)

__all__ = ["allocation", "contents", "records", "statements"]
