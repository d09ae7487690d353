"""One file that holds a tree of plain values and arrays. `docs/long-jobs.md` has the format."""

import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.draws.draws import Acceptance, Draws

FORMAT, VERSION = "lazymc", 1
SETTINGS = ("thin", "weights_ess", "continuous")

Arrays = dict[str, NDArray[Any]]
PathLike = str | os.PathLike[str]


def write(path: PathLike, manifest: Mapping[str, Any], arrays: Arrays) -> None:
    """Write a file whole, or leave what was there."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f"{partial_prefix(target)}{secrets.token_hex(8)}.partial")
    text = json.dumps({"format": FORMAT, "version": VERSION, **manifest, "arrays": sorted(arrays)})
    contents: dict[str, Any] = {"manifest": np.frombuffer(text.encode(), np.uint8), **arrays}
    try:
        with open(partial, "xb") as file:
            np.savez(file, **contents)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        partial.unlink(missing_ok=True)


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
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                manifest = json.loads(archive["manifest"].tobytes())
                kind, version = manifest["format"], int(manifest["version"])
                names = manifest.get("arrays", archive.files)
                arrays = {name: archive[name] for name in names if name != "manifest"}
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            TypeError,
            ValueError,
            OSError,
            RuntimeError,
        ):
            kind = None
    if kind != FORMAT:
        raise ValueError(f"{os.fspath(path)} is not a file that lazymc saved, or it is damaged")
    if version > VERSION:
        raise ValueError(f"{os.fspath(path)} has format version {version}: upgrade lazymc")
    return manifest, arrays


def pack_draws(draws: Draws, arrays: Arrays) -> dict[str, Any]:
    """Add a table's arrays to a file's, and return the rest of it for the manifest."""
    quantities = []
    for number, (name, column) in enumerate(draws.quantities.items()):
        entry: dict[str, Any] = {"name": name, "array": f"quantity{number}"}
        if column.dtype == object:
            codes: dict[Any, int] = {}
            items = (codes.setdefault(x, len(codes)) if x == x else -1 for x in column.flat)
            column = np.fromiter(items, np.int64).reshape(column.shape)
            entry["levels"] = list(codes)
        arrays[entry["array"]] = column
        quantities.append(entry)
    arrays.update(logw=draws.logw, log_joint=draws.log_joint, size=draws.size, moved=draws.moved)
    return {
        "quantities": quantities,
        "acceptance": [[x.move, x.proposed, x.accepted] for x in draws.acceptance],
        "suspects": sorted(draws.suspects),
        "walls": list(draws.walls),
        **{name: getattr(draws, name) for name in SETTINGS},
    }


def unpack_draws(entry: Mapping[str, Any], arrays: Arrays) -> Draws:
    quantities = {}
    for quantity in entry["quantities"]:
        column = arrays[quantity["array"]]
        if "levels" in quantity:
            column = np.array([*quantity["levels"], np.nan], object)[column]
        quantities[quantity["name"]] = column
    return Draws(
        quantities,
        arrays["logw"],
        arrays["log_joint"],
        arrays["size"],
        arrays["moved"],
        acceptance=tuple(Acceptance(*counts) for counts in entry["acceptance"]),
        suspects=frozenset(entry["suspects"]),
        walls=tuple(entry.get("walls", ())),
        **{name: entry[name] for name in SETTINGS},
    )
