"""Hashes of a model's code and data, by name, which say whether some draws are still its own."""

import functools
import hashlib
import secrets
import sys
import time
from pathlib import Path

from lazymc.deferred import dataclass
from lazymc.errors import PACKAGE
from lazymc.inference.identity.data import VERSIONED, digest_of
from lazymc.inference.identity.traversal import Traversal
from lazymc.language.model import Model

IMPORTED = time.time()


@functools.cache
def release() -> str:
    """A hash of the library's own source. Any change to that may change what its state means.

    If an upgrade has replaced the files while a long job ran, it is like no other.
    """
    paths = sorted(Path(PACKAGE).rglob("*.py"))
    sources = b"".join(path.read_bytes() for path in paths)
    if any(IMPORTED < path.stat().st_ctime < time.time() for path in paths):
        return secrets.token_hex()
    return hashlib.sha256(sources).hexdigest()


@dataclass(frozen=True)
class Fingerprints:
    """Those of a model at one moment."""

    hashes: dict[str, str]  # by name; one that starts with "~" depends on `versions`
    versions: dict[str, str]  # of the libraries whose objects it reads, by a hash of their names
    unchecked: list[str]  # the names of what has no hash, since the model writes to it

    @staticmethod
    def of(model: Model) -> "Fingerprints":
        traversal = Traversal(model.function, model.args)
        digests = {name: digest_of(*found) for name, found in traversal.found.items()}
        hashes = {name: "~" * (x[:1] == VERSIONED) + x[1:].hex() for name, x in digests.items()}
        versions = {digest_of(name)[1:].hex(): version_of(name) for name in traversal.packages}
        return Fingerprints(hashes, versions, list(traversal.written))

    def differences(self, other: "Fingerprints") -> list[str]:
        """The names whose hashes differ. One that either lacks is part of something that does."""
        upgraded = any(other.versions.get(key, x) != x for key, x in self.versions.items())
        return [
            name
            for name, own in self.hashes.items()
            if other.hashes.get(name, own) != own and not (upgraded and own[0] == "~")
        ]


def version_of(package: str) -> str:
    if package == "lazymc":
        return release()
    return str(getattr(sys.modules.get(package), "__version__", sys.version_info[:2]))
