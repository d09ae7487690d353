"""Finds the sites at which a model needs vectors in place of arrays: see `lifting`."""

from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.transforms.conjugacy.forms import Form, Vector
from lazymc.transforms.conjugacy.marginalising import Marginalising
from lazymc.transforms.conjugacy.substitutes import fresh
from lazymc.transforms.conjugacy.system import TooLarge

OPERATIONS_PER_ROW = 100  # of the factorisation, that take CPython as long as an observation


class NeedsVector(BaseException):
    """An unknown has reached a site, or the array that was made there. No handler catches this."""


@dataclass
class Searching(Marginalising):
    """A run in CPython that raises `NeedsVector` for a site that it should have chosen."""

    def take_in_normals(self, residual: Any, deviation: Any, count: int, scatter: float) -> None:
        if self.observations * OPERATIONS_PER_ROW > self.system.limit:
            raise TooLarge
        super().take_in_normals(residual, deviation, count, scatter)

    def callee(self, site: str, function: Any) -> Any:
        if self.chooses((site, Vector)):
            return super().callee(site, function)

        def watching(*args: Any, **named: Any) -> Any:
            if function is not fresh and holds_forms((*args, *named.values())):
                raise NeedsVector(site)
            made = function(*args, **named)
            if type(made) in (np.ndarray, Watched) and function is not np.asarray:
                made = made.view(Watched)
                made.site = site
            return made

        return watching


class Watched(np.ndarray):
    """An array that knows the site at which it was made, as do its views and selections."""

    site: str | None

    def __array_finalize__(self, source: Any) -> None:
        self.site = getattr(source, "site", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from it is a plain array or number."""
        return array[()] if array.ndim == 0 else array

    def check(self, value: Any) -> Any:
        if self.site and holds_forms(value):
            raise NeedsVector(self.site)
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, self.check(value))

    def __iadd__(self, other: Any) -> Any:  # type: ignore[misc]
        return super().__iadd__(self.check(other))

    def __isub__(self, other: Any) -> Any:  # type: ignore[misc]
        return super().__isub__(self.check(other))

    def __imul__(self, other: Any) -> Any:  # type: ignore[misc]
        return super().__imul__(self.check(other))


def holds_forms(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(holds_forms, value))
    return isinstance(value, Form)
