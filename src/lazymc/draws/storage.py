"""One file that holds a tree of plain values and arrays. `docs/long-jobs.md` has the format."""

import io
import json
import os
import secrets
import shutil
import time
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.draws.draws import Acceptance, Draws

FORMAT, VERSION = "lazymc", 2
SETTINGS = (
    "thin",
    "weights_ess",
    "pareto_k",
    "continuous",
    "arbitrary",
    "unshuffled",
    "worst_step",
)
COLUMNS = ("logw", "log_joint", "size", "moved")
WAITS = (0.01, 0.05, 0.2)  # in seconds, for a reader to close a file

Arrays = dict[str, NDArray[Any]]
PathLike = str | os.PathLike[str]


class InUse(PermissionError):
    """A file cannot be replaced. On Windows that is so while any program has it open."""


def damaged(path: PathLike) -> ValueError:
    return ValueError(f"{os.fspath(path)} is not a file that lazymc saved, or it is damaged")


def write(path: PathLike, manifest: Mapping[str, Any], arrays: Arrays) -> None:
    """Write a file whole, or leave what was there."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f"{partial_prefix(target)}{secrets.token_hex(8)}.partial")
    text = json.dumps({**manifest, "format": FORMAT, "version": VERSION, "arrays": sorted(arrays)})
    contents: dict[str, Any] = {"manifest": np.frombuffer(text.encode(), np.uint8), **arrays}
    try:
        with open(partial, "xb") as file:
            copy_permissions(target, partial)
            np.savez(file, **contents)
            file.flush()
            os.fsync(file.fileno())
        move(partial, target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def copy_permissions(source: Path, target: Path) -> None:
    """As far as there is a source, and the file system has any."""
    with suppress(OSError):
        shutil.copymode(source, target)
        if hasattr(os, "chown"):
            os.chown(target, -1, source.stat().st_gid)


def move(source: Path, target: Path) -> None:
    for seconds in (*WAITS, None):
        try:
            return os.replace(source, target)
        except PermissionError as error:
            if seconds is None:
                raise InUse(error.errno, f"{error.strerror} (is it open elsewhere?)") from None
            time.sleep(seconds)


def partial_prefix(target: Path) -> str:
    return f".{zlib.crc32(os.fsencode(target.name)):08x}-"


def tidy(path: PathLike) -> None:
    """Remove what processes that died while writing to a path have left beside it."""
    target = Path(os.path.realpath(path))
    for partial in target.parent.glob(f"{partial_prefix(target)}*.partial"):
        partial.unlink(missing_ok=True)


def read(path: PathLike) -> tuple[dict[str, Any], Arrays]:
    """The manifest and the arrays of a file."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(array_in(archive, "manifest").tobytes())
                kind, version = manifest["format"], int(manifest["version"])
                listed = [name.removesuffix(".npy") for name in archive.namelist()]
                names = [name for name in manifest.get("arrays", listed) if name != "manifest"]
                arrays = {name: array_in(archive, name) for name in names}
        except MemoryError:
            raise
        except Exception as error:  # the readers of zip and of NumPy have many
            raise damaged(path) from error
    if kind != FORMAT:
        raise damaged(path)
    if version > VERSION:
        raise ValueError(f"{os.fspath(path)} has format version {version}: upgrade lazymc")
    return manifest, arrays


def array_in(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """An array, whose checksum is tested before its header is believed."""
    array: NDArray[Any] = np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
    return array


def pack_quantities(
    quantities: Mapping[str, NDArray[Any]], prefix: str, arrays: Arrays
) -> list[dict[str, Any]]:
    entries = []
    for number, (name, column) in enumerate(quantities.items()):
        entry: dict[str, Any] = {"name": name, "array": f"{prefix}{number}"}
        if column.dtype == object:
            codes: dict[Any, int] = {}
            items = (codes.setdefault(x, len(codes)) if x == x else -1 for x in column.flat)
            column = np.fromiter(items, np.int64).reshape(column.shape)
            entry["levels"] = [x.item() if isinstance(x, np.generic) else x for x in codes]
        arrays[entry["array"]] = column
        entries.append(entry)
    return entries


def unpack_quantities(entries: Iterable[Mapping[str, Any]], arrays: Arrays) -> Arrays:
    quantities = {}
    for entry in entries:
        column = arrays[entry["array"]]
        if "levels" in entry:
            column = np.array([*entry["levels"], np.nan], object)[column]
        quantities[entry["name"]] = column
    return quantities


def pack_draws(draws: Draws, arrays: Arrays) -> dict[str, Any]:
    """Add a table's arrays to a file's, and return the rest of it for the manifest."""
    arrays.update({name: getattr(draws, name) for name in COLUMNS})
    return {
        "quantities": pack_quantities(draws.quantities, "quantity", arrays),
        "aligned": pack_quantities(draws.aligned, "aligned", arrays),
        "acceptance": [[x.move, x.proposed, x.accepted] for x in draws.acceptance],
        "suspects": sorted(draws.suspects),
        **{
            name: list(getattr(draws, name))
            for name in ("walls", "unexplored", "collapses", "caveats")
        },
        **{name: getattr(draws, name) for name in SETTINGS},
    }


def unpack_draws(entry: Mapping[str, Any], arrays: Arrays) -> Draws:
    return Draws(
        unpack_quantities(entry["quantities"], arrays),
        arrays["logw"],
        arrays["log_joint"],
        arrays["size"],
        arrays["moved"],
        acceptance=tuple(Acceptance(*counts) for counts in entry["acceptance"]),
        suspects=frozenset(entry["suspects"]),
        walls=tuple(entry.get("walls", ())),
        unexplored=tuple(entry.get("unexplored", ())),
        collapses=tuple(entry.get("collapses", ())),
        caveats=tuple(entry.get("caveats", ())),
        aligned=unpack_quantities(entry.get("aligned", ()), arrays),
        **{name: entry[name] for name in SETTINGS if name in entry},
    )
