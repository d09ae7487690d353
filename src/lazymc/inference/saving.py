"""Posteriors on disk."""

import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from lazymc.compiler.hashing import mix
from lazymc.compiler.primitives import text_code
from lazymc.compiler.stack import on_deep_stack
from lazymc.draws import storage
from lazymc.draws.draws import Draws
from lazymc.draws.storage import Arrays, PathLike
from lazymc.draws.verdict import Verdict
from lazymc.inference import options
from lazymc.inference.encoding import Decoder, Encoder, Unknown
from lazymc.inference.engine import Engine
from lazymc.inference.fingerprints import check_unchanged, fingerprints, release
from lazymc.inference.modes import ModeWatch
from lazymc.inference.origin import Origin
from lazymc.inference.packing import pack_sampler, standing_in, texts_in, unpack_sampler
from lazymc.inference.posterior import Posterior
from lazymc.inference.recipes import follow
from lazymc.inference.record import Rows
from lazymc.inference.resuming import Paused
from lazymc.inference.sampler import Sampler
from lazymc.inference.schedule import Goal
from lazymc.inference.values import Results, described
from lazymc.kernels.base import Kernel
from lazymc.kernels.default import default_kernel
from lazymc.language.model import Model
from lazymc.language.results import OPAQUE

NO_CHAINS = "it does not come from `infer`"
OF_THE_MODEL = ("release", "fingerprints", "probes", "reject_on", "sampler", "stuck")


class Restored(Posterior):
    """A posterior from a file. Judging takes far longer than reading, so it waits until needed."""

    target: float

    def __init__(self, draws: Draws, target: float, origin: Origin) -> None:
        vars(self).update(draws=draws, target=target, origin=origin, transforms=())

    @cached_property
    def verdict(self) -> Verdict:
        return self.origin.judge(self.draws, self.target)


def pack(
    draws: Draws, target: float, origin: Origin, arrays: Arrays, mapped: Any = None
) -> dict[str, Any]:
    """The manifest of a posterior. `mapped` has its values, if they are not the model's own."""
    results, rows, templates = origin.results, origin.rows, origin.results.templates
    manifest = {name: getattr(origin, name) for name in Origin.PLAIN}
    manifest |= {"draws": storage.pack_draws(draws, arrays), "target": target, "release": release()}
    if mapped is not None:  # a function cannot be saved, so the values must speak for themselves
        chains = [described(values) for values in mapped]
        rows = [rows for rows, _ in chains]
        templates = {shape: value for _, found in chains for shape, value in found.items()}
    elif origin.file:  # what belongs to the model is handed on unread, whichever release wrote it
        saved, parts = origin.file
        manifest |= {"release": None} | {key: saved[key] for key in OF_THE_MODEL if key in saved}
        arrays |= {name: part for name, part in parts.items() if name.startswith("part_")}
    elif results.model is not None:
        manifest["fingerprints"] = origin.fingerprints or fingerprints(results.model)
        manifest["probes"] = Encoder(arrays).encode(results.model.probes)
        manifest["reject_on"] = Encoder(arrays).encode(results.model.reject_on)
    manifest["rows"] = Encoder(arrays).encode([list(rows), results.key, results.weighing])
    manifest["texts"], manifest["templates"] = texts_in(rows), []
    manifest["queries"] = Encoder(arrays).encode(results.queries)
    for shape, value in list(templates.items()):
        with suppress(Unknown):  # the model can supply it
            manifest["templates"] += (
                [] if shape & OPAQUE else [[shape, Encoder(arrays).encode(value)]]
            )
    if origin.chains and mapped is None:
        try:
            sampler, goal = origin.chains
            manifest["sampler"] = pack_sampler(sampler, arrays, goal)
        except (Unknown, ValueError) as error:
            manifest["stuck"] = f"its chains could not be saved, because of {error}"
    return manifest


def contents(post: Posterior) -> tuple[dict[str, Any], Arrays]:
    """The manifest and the arrays of a posterior's file."""
    arrays, mapped = Arrays(), post.values.tolist() if post.transforms else None
    return pack(post.draws, post.verdict.target, post.origin, arrays, mapped), arrays


def save(post: Posterior, path: PathLike) -> None:
    storage.write(options.file_path("path", path), *contents(post))


def load(path: PathLike, model: Callable[..., Any] | None = None, *args: Any) -> Posterior:
    """Read a saved posterior.

    Given the same model and data again, returned functions and `extend` work too.
    """
    manifest, arrays = storage.read(options.file_path("path", path))
    if "draws" not in manifest:
        raise ValueError(f"{os.fspath(path)} is a checkpoint with no draws yet: call `infer` again")
    return on_deep_stack(lambda: restore(manifest, arrays, path, model, args))


def restore(
    manifest: dict[str, Any],
    arrays: Arrays,
    path: PathLike,
    function: Callable[..., Any] | None,
    args: tuple[Any, ...],
) -> Posterior:
    model = None
    if function is not None and "fingerprints" in manifest:
        model = options.model_from(function, args)
        check_unchanged(manifest, model, os.fspath(path))
        model = with_saved_probes(model, manifest, arrays)
    results, rows = unpack_results(manifest, arrays, model, function is not None)
    plain = {name: manifest[name] for name in Origin.PLAIN}
    origin = Origin(**plain, results=results, rows=rows, file=(manifest, arrays))
    if model is not None:
        for chain in rows:
            results.learn_shapes(chain)
        results.check(rows[0])
        chains = partial(revive, manifest, arrays, model, args, results, rows)
        origin = replace(origin, revive=chains)
    draws = storage.unpack_draws(manifest["draws"], arrays)
    return Restored(draws, manifest["target"], origin)


def with_saved_probes(model: Model, manifest: Mapping[str, Any], arrays: Arrays) -> Model:
    return replace(model, probes=Decoder(arrays, {}).decode(manifest["probes"]))


def unpack_results(
    manifest: Mapping[str, Any], arrays: Arrays, model: Model | None, users_too: bool
) -> tuple[Results, list[Rows]]:
    """The kept draws of each chain, and what turns them into values."""

    def decode(entry: Any) -> Any:
        return Decoder(arrays, {}, users_too).decode(entry)

    rows, key, weighing = decode(manifest["rows"])
    results = Results(model, key)
    results.weighing, results.queries = weighing, decode(manifest["queries"])
    for text in manifest["texts"]:
        text_code(text)
    for shape, entry in manifest["templates"]:
        with suppress(Unknown):  # the model will supply it
            results.templates[shape] = decode(entry)
    return results, rows


def revive(
    manifest: Mapping[str, Any],
    arrays: Arrays,
    model: Model,
    args: tuple[Any, ...],
    results: Results,
    rows: list[Rows],
) -> tuple[Sampler | Paused, Goal]:
    """The chains of a saved posterior: as they were left if that can be, or else new ones."""
    if "sampler" not in manifest:
        raise ValueError(f"this posterior cannot be extended: {manifest.get('stuck', NO_CHAINS)}")
    entry, standing = manifest["sampler"], standing_in(manifest, arrays, rows)
    keys = [results.key, *(mix(results.key, i) for i in range(len(rows)))]
    goal = Goal.of(manifest["target"], None, entry.get("thin", manifest["draws"]["thin"]), None)
    try:
        errors = Decoder(arrays, {}, True).decode(manifest["reject_on"])
        kernel = saved_kernel(entry.get("kernel"), arrays)
        speed = None if entry["native"] or entry["transformed"] else False
        engine = Engine(replace(model, reject_on=errors), speed, entry["transformed"])
        sampler = Sampler(engine, args, kernel or default_kernel(), keys, None)
        sampler.results, sampler.watch = results, None if kernel else ModeWatch()
        fits = unpack_sampler(manifest, Decoder(arrays, {}, True), sampler)
    except Unknown as error:
        raise ValueError(f"this posterior cannot be extended without {error}") from None
    return sampler if fits else Paused(sampler, standing), goal


def saved_kernel(entry: Any, arrays: Arrays) -> Kernel | None:
    """The kernel that the user gave, if there was one and it can still be made."""
    try:
        return None if entry is None else follow(Decoder(arrays, {}, True).decode(entry))
    except Unknown as error:
        message = f"The default kernel takes over, since the saved one needs {error}."
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return None
