"""Makes the draws and the chains of a saved posterior again."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from lazymc.compiler.hashing import mix
from lazymc.draws import storage
from lazymc.draws.draws import Draws
from lazymc.draws.storage import Arrays, PathLike
from lazymc.draws.verdict import Verdict
from lazymc.inference.arguments import options
from lazymc.inference.driver.origin import Origin, Outcome
from lazymc.inference.driver.resuming import Paused
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import Goal
from lazymc.inference.driver.supervision import Supervisor
from lazymc.inference.execution.engine import Engine
from lazymc.inference.persistence import manifests
from lazymc.inference.persistence.candidates import Exceptions, Kernels, Records
from lazymc.inference.persistence.encoding import Decoder, Unknown
from lazymc.inference.persistence.manifests import reading
from lazymc.inference.persistence.packing import standing_in, unpack_sampler
from lazymc.inference.results.rows import Rows
from lazymc.inference.results.values import Results
from lazymc.inference.validation.changes import check_draws, check_file, watched
from lazymc.kernels.base import Kernel
from lazymc.kernels.default import default_kernel
from lazymc.language.model import Model

NO_CHAINS = "it does not come from `infer`"


class Restored(Outcome):
    """Draws from a file. Judging takes far longer than reading, so it waits until needed."""

    def __init__(self, draws: Draws, target: float, origin: Origin) -> None:
        self.draws, self.target, self.origin = draws, target, origin

    @cached_property
    def verdict(self) -> Verdict:  # type: ignore[override]
        return self.origin.judge(self.draws, self.target)


def restore(
    manifest: dict[str, Any],
    arrays: Arrays,
    path: PathLike,
    function: Callable[..., Any] | None,
    args: tuple[Any, ...],
) -> Outcome:
    model = None
    if function is not None and "fingerprints" in manifest:
        model = options.model_from(function, args)
        with reading(path):
            model = manifests.with_saved_probes(model, manifest, arrays)
            if "reject_on" in manifest:  # a draw has raised none, but a longer run may
                errors = manifests.decoded(
                    enumerate(manifest["reject_on"]["tuple"]), arrays, Exceptions(function, args)
                )
                model = replace(model, reject_on=tuple(errors.values()))
            check_file(manifest, model, os.fspath(path))
    with reading(path):
        results, rows = manifests.unpack_results(manifest, arrays, model, Records(function, args))
        plain = {name: manifest[name] for name in Origin.PLAIN if name in manifest}
        origin = Origin(**plain, results=results, rows=rows, file=(manifest, arrays))
        post = Restored(
            storage.unpack_draws(manifest["draws"], arrays), float(manifest["target"]), origin
        )
    if model is not None:
        check_draws(results, watched(results), rows)
        for chain in rows:
            results.learn_shapes(chain)
        chains = partial(revive, manifest, arrays, model, args, results, rows)
        return Restored(post.draws, post.target, replace(origin, revive=chains))
    return post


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
    if len(model.reject_on) < len(manifest["reject_on"]["tuple"]):
        raise ValueError(
            "this posterior cannot be extended without the classes in its `reject_on`: define or "
            "import them before `load`"
        )
    entry, standing = manifest["sampler"], standing_in(manifest, arrays, rows)
    keys = [results.key, *(mix(results.key, i) for i in range(len(rows)))]
    goal = Goal.of(manifest["target"], None, entry.get("thin", manifest["draws"]["thin"]), None)
    candidates = Kernels(model.function, model.args, {})
    kernel = saved_kernel(entry.get("kernel"), Decoder(arrays, candidates))
    speed = None if entry["native"] or entry["transformed"] else False
    engine = Engine(model, speed, entry["transformed"])
    sampler = Sampler(engine, args, kernel or default_kernel(), keys, None)
    sampler.results, sampler.supervisor = results, None if kernel else Supervisor()
    fits = unpack_sampler(manifest, arrays, candidates, sampler)
    return sampler if fits else Paused(sampler, standing), goal


def saved_kernel(entry: Any, decoder: Decoder) -> Kernel | None:
    """The kernel that the user gave, if there was one and it can still be made."""
    try:
        return None if entry is None else options.kernel_from(decoder.decode(entry))
    except Unknown as error:
        message = f"The default kernel takes over, since the saved one needs {error}."
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return None
