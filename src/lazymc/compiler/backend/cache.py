"""Machine code on disk. A missing, damaged or read-only cache costs only time."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

CHECKSUM_BYTES = 32
MOST_FILES = 2000


def directory() -> Path:
    """Where machine code is kept: `LAZYMC_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("LAZYMC_CACHE") or platformdirs.user_cache_dir("lazymc"))


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, or what it returned for this key before."""
    digest = hashlib.sha256(key.encode()).digest()
    path = directory() / f"{digest.hex()}.o"
    with suppress(OSError):
        stored = path.read_bytes()
        content = stored[CHECKSUM_BYTES:]
        if stored[:CHECKSUM_BYTES] == hashlib.sha256(digest + content).digest():
            return content
    content = make()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".o", delete=False) as file:
            file.write(hashlib.sha256(digest + content).digest() + content)
        os.replace(file.name, path)
        trim(path.parent)
    return content


def trim(folder: Path) -> None:
    """Once the cache is full, drop its older half."""
    files = list(folder.glob("*.o"))
    if len(files) > MOST_FILES:
        for file in sorted(files, key=lambda file: file.stat().st_mtime)[: MOST_FILES // 2]:
            file.unlink(missing_ok=True)
