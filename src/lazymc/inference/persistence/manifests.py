"""The parts of a file that hold a posterior: its table, its rows, and what makes them values."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields, replace
from typing import Any

from lazymc.compiler.primitives import text_code
from lazymc.draws import storage
from lazymc.draws.draws import Draws
from lazymc.draws.storage import Arrays, PathLike
from lazymc.inference.driver.origin import Origin
from lazymc.inference.identity.fingerprints import release
from lazymc.inference.persistence.candidates import Candidates
from lazymc.inference.persistence.encoding import Decoder, Encoder, Unknown
from lazymc.inference.persistence.migration import from_version_1
from lazymc.inference.persistence.packing import pack_sampler, texts_in
from lazymc.inference.results.rows import Rows
from lazymc.inference.results.values import Results, described
from lazymc.inference.validation.changes import watched
from lazymc.language.model import Model
from lazymc.language.probes import Probe
from lazymc.language.results import OPAQUE

OF_THE_MODEL = (
    *("release", "fingerprints", "probes", "reject_on"),
    *("templates", "sampler", "stuck"),
)


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Say that a file is damaged, if its manifest is not laid out as it should be."""
    try:
        yield
    except (
        Unknown,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        SyntaxError,
        RecursionError,
    ) as error:
        raise storage.damaged(path) from error


def read(path: PathLike) -> tuple[dict[str, Any], Arrays]:
    """The manifest of a file, in the present version, and its arrays."""
    manifest, arrays = storage.read(path)
    with reading(path):
        return from_version_1(manifest) if manifest["version"] == 1 else manifest, arrays


def pack(
    draws: Draws, target: float, origin: Origin, arrays: Arrays, mapped: Any = None
) -> dict[str, Any]:
    """The manifest of a posterior. `mapped` has its values, if they are not the model's own."""
    results, rows, templates = origin.results, origin.rows, origin.results.templates
    if mapped is not None:  # a function cannot be saved, so the values must speak for themselves
        chains = [described(values) for values in mapped]
        rows = [rows for rows, _ in chains]
        templates = {shape: value for _, found in chains for shape, value in found.items()}
    plain = [(shape, value) for shape, value in list(templates.items()) if not shape & OPAQUE]
    manifest = {name: getattr(origin, name) for name in Origin.PLAIN} | {
        "release": release(),
        "draws": storage.pack_draws(draws, arrays),
        "target": target,
        "rows": [Encoder(arrays).by_name(vars(chain)) for chain in rows],
        "key": results.key,
        "weighing": results.weighing,
        "texts": texts_in(rows),
        "templates": encoded(plain, arrays),  # the model can supply any others
        "queries": Encoder(arrays).encode(results.queries),
    }
    if mapped is not None:
        return manifest
    if origin.file:  # what belongs to the model is handed on unread, whichever release wrote it
        saved, parts = origin.file
        names = OF_THE_MODEL if results.model else (*OF_THE_MODEL, "queries")
        kept = {name: saved[name] for name in names if name in saved}
        used = set(re.findall(r"part_\w+", json.dumps(kept)))
        arrays |= {name: part for name, part in parts.items() if name in used}
        return manifest | {"release": None} | kept
    if results.model is not None:
        manifest["fingerprints"] = asdict(watched(results).fingerprints)
        manifest["probes"] = [Encoder(arrays).by_name(vars(x)) for x in results.model.probes]
        manifest["reject_on"] = Encoder(arrays).encode(results.model.reject_on)
    if origin.chains:
        try:
            sampler, goal = origin.chains
            manifest["sampler"] = pack_sampler(sampler, arrays, goal)
        except (Unknown, ValueError) as error:
            manifest["stuck"] = f"its chains could not be saved, because of {error}"
    return manifest


def encoded(pairs: Iterable[tuple[Any, Any]], arrays: Arrays) -> list[list[Any]]:
    """Pairs of a label and a value, less those whose value cannot be written down."""
    found = []
    for label, value in pairs:
        with suppress(Unknown):
            found.append([label, Encoder(arrays).encode(value)])
    return found


def decoded(
    pairs: Iterable[Any], arrays: Arrays, candidates: Candidates | None = None
) -> dict[Any, Any]:
    """The values by label, less those that cannot be made again."""
    found = {}
    for label, entry in pairs:
        with suppress(Unknown):
            found[label] = Decoder(arrays, candidates).decode(entry)
    return found


def known_fields(cls: Any, saved: Mapping[str, Any]) -> dict[str, Any]:
    """The saved fields that a dataclass has. Any that it has gained keep their defaults."""
    return {field.name: saved[field.name] for field in fields(cls) if field.name in saved}


def with_saved_probes(model: Model, manifest: Mapping[str, Any], arrays: Arrays) -> Model:
    probes = (Decoder(arrays).by_name(entry) for entry in manifest["probes"])
    return replace(model, probes=tuple(Probe(**known_fields(Probe, x)) for x in probes))


def unpack_results(
    manifest: Mapping[str, Any], arrays: Arrays, model: Model | None, candidates: Candidates
) -> tuple[Results, list[Rows]]:
    """The kept draws of each chain, and what turns them into values."""
    rows = [Rows(**Decoder(arrays).by_name(known_fields(Rows, x))) for x in manifest["rows"]]
    results = Results(model, manifest["key"])
    results.weighing = manifest["weighing"]
    if model is not None:
        results.queries = Decoder(arrays, candidates).decode(manifest["queries"])
    for text in manifest["texts"]:
        text_code(text)
    results.templates |= decoded(manifest["templates"], arrays, candidates)
    return results, rows
