"""Posteriors on disk."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from lazymc.compiler.primitives import TEXTS, text_code
from lazymc.compiler.stack import on_deep_stack
from lazymc.draws import storage
from lazymc.draws.draws import Draws
from lazymc.draws.storage import Arrays, PathLike
from lazymc.inference import options
from lazymc.inference.encoding import Decoder, Encoder, Unknown
from lazymc.inference.engine import Engine
from lazymc.inference.fingerprints import check_unchanged, fingerprints
from lazymc.inference.origin import Origin
from lazymc.inference.posterior import Posterior
from lazymc.inference.record import Rows
from lazymc.inference.sampler import Sampler
from lazymc.inference.schedule import Goal
from lazymc.inference.values import Results, described
from lazymc.kernels.base import Kernel
from lazymc.language.results import OPAQUE

NO_CHAINS = "it does not come from `infer`"


def texts_in(chains: Iterable[Rows]) -> list[str]:
    """The strings whose codes are among some rows' numbers."""
    codes = np.array(list(TEXTS), float)
    used = (codes[np.isin(codes, rows.column("numbers"))] for rows in chains)
    return sorted({TEXTS[int(code)] for found in used for code in found})


def pack_sampler(sampler: Sampler, arrays: Arrays, goal: Goal) -> dict[str, Any]:
    """All that a sampler needs to go on, given its model again."""
    engine = sampler.engine
    outside = [("model", chain.walker.model) for chain in sampler.chains]
    state = Encoder(arrays, [*outside, ("model", engine.model)]).encode([sampler.state(), goal])
    speed = {"native": engine.native, "transformed": engine.model is not engine.original}
    return {"state": state, "texts": texts_in(sampler.kept), **speed}


def unpack_sampler(entry: Mapping[str, Any], decoder: Decoder, sampler: Sampler) -> Goal:
    """Put a saved state into a sampler. Returns the goal that it had."""
    decoder.known = {**decoder.known, "model": sampler.engine.compiled or sampler.engine.model}
    state, goal = decoder.decode(entry["state"])
    vars(sampler).update(state)
    sampler.results.key = sampler.key
    for text in entry["texts"]:
        text_code(text)
    return goal  # type: ignore[no-any-return]


def pack(
    draws: Draws, target: float, origin: Origin, arrays: Arrays, mapped: Any = None
) -> dict[str, Any]:
    """The manifest of a posterior. `mapped` has its values, if they are not the model's own."""
    results, rows, templates = origin.results, origin.rows, origin.results.templates
    manifest = {name: getattr(origin, name) for name in Origin.PLAIN}
    manifest |= {"draws": storage.pack_draws(draws, arrays), "target": target}
    if mapped is not None:  # a function cannot be saved, so the values must speak for themselves
        chains = [described(values) for values in mapped]
        rows = [rows for rows, _ in chains]
        templates = {shape: value for _, found in chains for shape, value in found.items()}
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
    if origin.revive and mapped is None:
        try:
            sampler, goal = origin.revive()
            manifest["sampler"] = pack_sampler(sampler, arrays, goal)
        except (Unknown, ValueError) as error:
            manifest["stuck"] = f"its chains could not be saved, because of {error}"
    return manifest


def save(post: Posterior, path: PathLike) -> None:
    arrays, mapped = Arrays(), post.values.tolist() if post.transforms else None
    storage.write(path, pack(post.draws, post.verdict.target, post.origin, arrays, mapped), arrays)


def load(path: PathLike, model: Callable[..., Any] | None = None, *args: Any) -> Posterior:
    """Read a saved posterior.

    Given the same model and data again, returned functions and `extend` work too.
    """
    manifest, arrays = storage.read(path)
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
    def decode(entry: Any) -> Any:
        return Decoder(arrays, {}, users_too=function is not None).decode(entry)

    model = None
    if function is not None and "fingerprints" in manifest:
        model = options.model_from(function, args)
        check_unchanged(manifest["fingerprints"], model, os.fspath(path))
        model = replace(model, probes=decode(manifest["probes"]))
    rows, key, weighing = decode(manifest["rows"])
    results = Results(model, key)
    results.weighing, results.queries = weighing, decode(manifest["queries"])
    for text in manifest["texts"]:
        text_code(text)
    for shape, entry in manifest["templates"]:
        try:
            results.templates[shape] = decode(entry)
        except Unknown:  # the model will supply it
            continue
    plain = {name: manifest[name] for name in Origin.PLAIN}
    origin = Origin(**plain, results=results, rows=rows)
    if model is not None:
        for chain in rows:
            results.learn_shapes(chain)
        results.check(rows[0])

        def revive() -> Any:
            if "sampler" not in manifest:
                raise ValueError(
                    f"this posterior cannot be extended: {manifest.get('stuck', NO_CHAINS)}"
                )
            try:
                errors = decode(manifest["reject_on"])
                entry = manifest["sampler"]
                speed = None if origin.native or entry["transformed"] else False
                engine = Engine(replace(model, reject_on=errors), speed, entry["transformed"])
                sampler = Sampler(engine, args, Kernel(), [key], None)
                goal = unpack_sampler(entry, Decoder(arrays, {}, True), sampler)
            except Unknown as error:
                raise ValueError(f"this posterior cannot be extended without {error}") from None
            return sampler, goal

        origin = replace(origin, revive=revive, fingerprints=manifest["fingerprints"])
    draws = storage.unpack_draws(manifest["draws"], arrays)
    return Posterior(draws, origin.judge(draws, manifest["target"]), origin)
