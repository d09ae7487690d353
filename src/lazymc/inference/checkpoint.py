"""Checkpoints: saved posteriors that also say which call of `infer` was making them."""

import os
import time
from dataclasses import replace
from typing import Any

from lazymc.draws import storage
from lazymc.draws.storage import Arrays, PathLike
from lazymc.inference.encoding import Decoder, Encoder, Unknown
from lazymc.inference.fingerprints import check_unchanged, fingerprints
from lazymc.inference.origin import Origin
from lazymc.inference.sampler import Sampler
from lazymc.inference.saving import pack, pack_sampler, unpack_sampler
from lazymc.inference.schedule import Goal
from lazymc.kernels.base import Kernel
from lazymc.language.model import Model

LEAST_SECONDS = 1.0  # between checkpoints
TIME_SHARE = 0.05  # of the time goes to writing them, at most


class Checkpoint:
    """The file in which one call of `infer` keeps its sampler, to go on from if it is stopped."""

    def __init__(
        self, path: PathLike, model: Model, kernel: Kernel, goal: Goal, settings: dict[str, Any]
    ) -> None:
        self.path, self.goal, self.due = os.fspath(path), goal, 0.0
        encoder = Encoder({})
        try:
            given = {**settings, "kernel": kernel}.items()
            self.settings = {name: repr(encoder.encode(value)) for name, value in given}
        except Unknown as error:
            raise ValueError(f"`checkpoint` cannot save {error}") from None
        self.named = encoder.named  # the user's classes and functions, wherever they are defined
        self.fingerprints = fingerprints(model)
        self.found = storage.read(path) if os.path.exists(path) else None
        if self.found:
            self.check(self.found[0], model)
        storage.tidy(path)

    def check(self, manifest: dict[str, Any], model: Model) -> None:
        """Refuse a file that another call left, rather than write over it."""
        if "settings" not in manifest:
            raise ValueError(f"{self.path} is a saved posterior, not a checkpoint: use `load`")
        check_unchanged(manifest["fingerprints"], model, self.path)
        if other := [k for k, v in self.settings.items() if manifest["settings"].get(k) != v]:
            raise ValueError(
                f"{self.path} is the checkpoint of a call with another `{'`, `'.join(other)}`: "
                "repeat that call, or give another path"
            )

    def restore(self, sampler: Sampler) -> bool:
        """Put a sampler where the last call stopped, and say whether there was one."""
        if self.found is None:
            return False
        (manifest, arrays), engine = self.found, sampler.engine
        if engine.native and not manifest["sampler"]["native"]:
            engine.interpret("the run that left the checkpoint was in CPython")
        unpack_sampler(manifest["sampler"], Decoder(arrays, self.named, True), sampler)
        engine.clock.carry_over(manifest["seconds"])
        sampler.check_traces()
        return True

    def write(self, sampler: Sampler, now: bool) -> None:
        """Save the sampler now, or if it is time to."""
        start, arrays = time.monotonic(), Arrays()
        if not now and start < self.due:
            return
        manifest = {"settings": self.settings, "fingerprints": self.fingerprints}
        if sampler.rows():
            unfinished = not (now and sampler.steps >= sampler.plan.aim)
            origin = Origin.of_chains(sampler, self.goal, unfinished)
            origin = replace(origin, fingerprints=self.fingerprints, revive=None)
            manifest |= pack(sampler.draws(search=False), self.goal.ess, origin, arrays)
        chains = {"sampler": pack_sampler(sampler, arrays, self.goal)}
        storage.write(
            self.path, {**manifest, **chains, "seconds": sampler.engine.clock.seconds}, arrays
        )
        self.due = start + max(LEAST_SECONDS, (time.monotonic() - start) / TIME_SHARE)
