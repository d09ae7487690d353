"""Machine code on disk. A missing, damaged or read-only cache costs only time.

What is read from it is run, so only what this user has written is read.
"""

import hashlib
import itertools
import os
import re
import stat
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

CHECKSUM_BYTES = 32
MOST_FILES = 5000
ENTRY = re.compile(r"([0-9a-f]{64}|tmp\w{8})\.o")  # a name; the second is of one being written
OTHERS = stat.S_IRWXG | stat.S_IRWXO

_writes = itertools.count()


def directory() -> Path:
    """Where machine code is kept: `LAZYMC_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("LAZYMC_CACHE") or platformdirs.user_cache_dir("lazymc"))


def load(key: str) -> bytes | None:
    """What was stored under a key, if anything."""
    return load_all([key])[0]


def load_all(keys: Sequence[str]) -> list[bytes | None]:
    ours = keys and claim(folder := directory())
    return [read(str(folder), key) if ours else None for key in keys]


def read(folder: str, key: str) -> bytes | None:
    digest = hashlib.sha256(key.encode()).digest()
    with suppress(OSError), open(path := f"{folder}/{digest.hex()}.o", "rb", 0) as entry:
        stored = entry.read() if is_own(os.fstat(entry.fileno()), writable=False) else b""
        content = stored[CHECKSUM_BYTES:]
        if stored[:CHECKSUM_BYTES] == hashlib.sha256(digest + content).digest():
            with suppress(OSError):
                os.utime(path)  # for `trim`
            return content
    return None


def store(key: str, content: bytes) -> None:
    digest = hashlib.sha256(key.encode()).digest()
    if claim(folder := directory()):
        with suppress(OSError):
            with tempfile.NamedTemporaryFile(dir=folder, suffix=".o", delete=False) as file:
                file.write(hashlib.sha256(digest + content).digest() + content)
            os.replace(file.name, folder / f"{digest.hex()}.o")
            if next(_writes) % (1 + MOST_FILES // 50) == 0:
                trim(folder)


def is_own(status: os.stat_result, writable: bool) -> bool:
    """Whether this user owns a file, which others may not change unless it may be `writable`.

    On Windows the status tells neither. There the user's cache folder is private as it comes.
    """
    if sys.platform == "win32":
        return True
    shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid == os.geteuid() and (writable or not shared)


def claim(folder: Path) -> bool:
    """Make the folder if need be, and say whether it is this user's.

    It is closed to others, unless it has another use too. Its entries are private in any case.
    """
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return False
    if not is_own(status, writable=True):
        return False
    if sys.platform != "win32" and status.st_mode & OTHERS and not status.st_mode & stat.S_ISVTX:
        with suppress(OSError):
            if all(map(ENTRY.fullmatch, os.listdir(folder))):
                folder.chmod(0o700)
    return True


def trim(folder: Path) -> None:
    """Once the cache is full, drop the half that has gone unused for longest."""
    names = list(filter(ENTRY.fullmatch, os.listdir(folder)))
    if len(names) > MOST_FILES:
        files = (folder / name for name in names)
        for file in sorted(files, key=lambda file: file.stat().st_mtime)[: MOST_FILES // 2]:
            file.unlink(missing_ok=True)
