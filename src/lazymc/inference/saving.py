"""Opens the posteriors that release 0.1.0 pickled, which name `restore` in this module."""

from typing import Any

from lazymc.draws.storage import Arrays
from lazymc.inference.persistence.migration import from_version_1
from lazymc.inference.posterior import Posterior, unpickled


def restore(manifest: dict[str, Any], arrays: Arrays, *unused: Any) -> Posterior:
    return unpickled(from_version_1(manifest), arrays)
