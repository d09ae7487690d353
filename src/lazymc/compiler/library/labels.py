"""Arrays of strings with one axis. What is not here is left to NumPy, in CPython."""

from typing import Any

import numpy as np

from lazymc.compiler.library.registry import implements
from lazymc.compiler.signatures import Labels


@implements(Labels, fixed=True)
class LabelArray:
    texts: Any
    ndim = 1

    @property
    def size(self) -> int:
        return len(self.texts)

    @property
    def shape(self) -> tuple[int]:
        return (len(self.texts),)

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Any:
        return self.texts

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return Labels(self.texts[key])
        return self.texts[key] if isinstance(key, (int, float)) else NotImplemented

    def __eq__(self, other: Any) -> Any:
        return np.array([x == other for x in self]) if isinstance(other, str) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return np.array([x != other for x in self]) if isinstance(other, str) else NotImplemented

    def ravel(self) -> Any:
        return self

    def tolist(self) -> Any:
        return list(self.texts)
