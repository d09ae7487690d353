"""Checkpoints: saved posteriors that also say which call of `infer` was making them."""

import os
import time
import warnings
from dataclasses import asdict, replace
from typing import Any

from lazymc.draws import storage
from lazymc.draws.storage import Arrays, PathLike
from lazymc.inference.driver.origin import Origin
from lazymc.inference.driver.resuming import take_over
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import Goal
from lazymc.inference.identity.fingerprints import release
from lazymc.inference.persistence import manifests
from lazymc.inference.persistence.candidates import Kernels, Records
from lazymc.inference.persistence.encoding import Encoder, Unknown
from lazymc.inference.persistence.manifests import pack, reading, unpack_results, with_saved_probes
from lazymc.inference.persistence.packing import pack_sampler, standing_in, unpack_sampler
from lazymc.inference.results.rows import Rows
from lazymc.inference.validation.changes import check_draws, check_file, watched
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
            given = {**settings, "kernel": kernel, "reject_on": model.reject_on}.items()
            self.settings = {name: repr(encoder.encode(value)) for name, value in given}
        except Unknown as error:
            raise ValueError(f"`checkpoint` cannot save {error}") from None
        self.candidates = Kernels(model.function, model.args, encoder.given)
        exists = os.path.exists(path) and os.path.getsize(path)
        self.found = manifests.read(path) if exists else None
        saved = self.found[0] if self.found else {}
        self.own = saved.get("release") == release() and "sampler" in saved
        # Whether this release has already run the model untransformed, and so should again.
        self.as_written = self.own and not saved["sampler"]["transformed"]
        if self.found:
            self.check(saved, model)
        self.restored = False  # a second time, it is because the saved chains were of no use
        storage.tidy(path)

    def check(self, manifest: dict[str, Any], model: Model) -> None:
        """Refuse a file that another call left, rather than write over it."""
        if "settings" not in manifest:
            raise ValueError(f"{self.path} is a saved posterior, not a checkpoint: use `load`")
        with reading(self.path):
            check_file(manifest, model, self.path)
            saved = dict(manifest["settings"])
        if not self.own:  # its kernels have other fields, and are not used
            saved.pop("kernel", None)
        other = [
            key
            for key, value in self.settings.items()
            if saved.get(key, value).removesuffix(".0") != value.removesuffix(".0")  # 1e3 is 1000
        ]
        if other:
            raise ValueError(
                f"{self.path} is the checkpoint of a call with another `{'`, `'.join(other)}`: "
                "repeat that call, or give another path"
            )

    def probed(self, model: Model) -> Model | None:
        """The model with the probes that the saved draws answer, if there are any draws."""
        if self.found is None or "draws" not in self.found[0]:
            return None
        with reading(self.path):
            return with_saved_probes(model, *self.found)

    def restore(self, sampler: Sampler, warmup: int | None, progress: bool | None) -> bool:
        """Put a sampler where the last call stopped, and say whether there was one."""
        if self.found is None:
            return False
        (manifest, arrays), engine, rows = self.found, sampler.engine, list[Rows]()
        if "draws" in manifest:
            model = engine.original
            with reading(self.path):
                records = Records(model.function, model.args)
                sampler.results, rows = unpack_results(manifest, arrays, model, records)
            check_draws(sampler.results, model, rows)
        if self.own and engine.native and not (manifest["sampler"]["native"] or engine.demanded):
            fix = "\nFix: delete the checkpoint, to start again as machine code."
            engine.interpret(f"the run that left the checkpoint was in CPython.{fix}")
        first, self.restored = not self.restored, True
        if first:
            engine.clock.carry_over(manifest["seconds"])
        if first and unpack_sampler(manifest, arrays, self.candidates, sampler):
            sampler.check_traces()
            return True
        standing = standing_in(manifest, arrays, rows)
        take_over(sampler, standing, self.goal, warmup, progress)
        if standing.kept and self.goal.draws:
            sampler.schedule.aim = sampler.schedule.leg = self.goal.draws * sampler.thin
        return True

    def write(self, sampler: Sampler, now: bool) -> None:
        """Save the sampler now, or if it is time to."""
        start, arrays = time.monotonic(), Arrays()
        if not now and start < self.due:
            return
        manifest: dict[str, Any] = {"settings": self.settings, "release": release()}
        manifest["fingerprints"] = asdict(watched(sampler.results).fingerprints)
        if sampler.rows():
            unfinished = not (now and sampler.steps >= sampler.schedule.aim)
            origin = Origin.of_chains(sampler, self.goal, unfinished)
            manifest |= pack(sampler.draws(), self.goal.ess, replace(origin, chains=None), arrays)
        manifest["sampler"] = pack_sampler(sampler, arrays, self.goal)
        try:
            storage.write(self.path, manifest | {"seconds": sampler.engine.clock.seconds}, arrays)
        except storage.InUse as error:  # the last checkpoint is whole, and a later one may succeed
            if now and sampler.frozen:
                message = f"The checkpoint was not brought up to date: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        self.due = start + max(LEAST_SECONDS, (time.monotonic() - start) / TIME_SHARE)
