"""Refuses a model that is no longer the one that made some draws."""

import math
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from lazymc.compiler.stack import call_storage, on_deep_stack
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.errors import ModelError
from lazymc.inference.identity import version1
from lazymc.inference.identity.fingerprints import Fingerprints
from lazymc.inference.results.probes import BoundedRun
from lazymc.inference.results.replay import CHANGED, Replay
from lazymc.inference.results.rows import Rows
from lazymc.inference.results.values import Results
from lazymc.inference.validation.replay_check import TOLERANCE
from lazymc.language.model import Model
from lazymc.language.run import Rejected, Run
from lazymc.language.trace import EDGE

TRIES, RUNS = 30, 3  # from the prior, to see what a model changes by itself
REPLAYED_WORK = 20_000
MOST_NAMED = 5


def changes_since(then: Fingerprints, model: Model) -> list[str]:
    """The names of what is not as it was, less any that the model changes by running."""
    now = Fingerprints.of(model)
    if not then.differences(now) and then.hashes.keys() <= now.hashes.keys():
        return []
    runs = 0
    for _ in range(TRIES):
        with suppress(Exception, Rejected), np.errstate(all="ignore"):
            Model.value(model, BoundedRun(key=secrets.randbits(62)))
            runs += 1
        if runs == RUNS:
            break
    after = Fingerprints.of(model)
    own = set(now.differences(after))
    return [name for name in then.differences(after) if name not in own]


def in_words(names: Sequence[str]) -> str:
    if "the model" in names or len(names) == 1:
        return f"{'the model' if len(names) > 1 else names[0]} is not what it was"
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return f"{', '.join(names[:MOST_NAMED])}{more} are not what they were"


def check_file(manifest: Mapping[str, Any], model: Model, path: str) -> None:
    """Refuse a model or data other than those that a file was saved with."""
    saved = manifest["fingerprints"]
    if "version 1" in saved:
        changed = version1.changes_since(saved["version 1"], model)
    else:
        changed = changes_since(Fingerprints(*(saved[x.name] for x in fields(Fingerprints))), model)
    if changed:
        raise ModelError(
            f"{path} was saved from another model or other data: {in_words(changed)}\n"
            "Fix: give the same model and arguments, or use `load(path)` for the draws alone."
        )


def check_extension(results: Results, model: Model, rows: Sequence[Rows]) -> None:
    """Refuse to add the draws of a model as it is now to those that it made before."""
    if changed := changes_since(watched(results).fingerprints, model):
        raise ModelError(
            f"these draws cannot be extended, since {in_words(changed)} when they were made\n"
            "Fix: undo the change, or call `infer` again."
        )
    check_draws(results, model, rows)


class Scored(Replay):
    """A replay that also sums the log priors of its choices."""

    log_prior = 0.0

    def choose(self, part: int, dist: Distribution) -> Any:
        value = super().choose(part, dist)
        if not self.finished:
            self.log_prior += math.nan if self.new.kinds[-1] == EDGE else dist.log_density(value)
        return value


is_close = partial(math.isclose, rel_tol=TOLERANCE, abs_tol=TOLERANCE)


def check_draws(results: Results, model: Model, chains: Sequence[Rows]) -> None:
    """Check that a model gives some draws their weights and priors, for what no hash covers."""
    work = 0
    for rows in chains[:1]:
        for state, choices in rows.to_replay():
            if work > REPLAYED_WORK:
                break
            run = Scored(choices)
            run.weighing = results.weighing
            with suppress(ModelError):
                run.play(model)
            logw, work = run.new.logw - run.new.log_reference, work + run.work
            joints = run.new.logw + run.log_prior, rows.log_joint[state]
            same_joint = is_close(*joints) or not all(map(math.isfinite, joints))
            if not (run.finished and is_close(logw, rows.logw[state]) and same_joint):
                names = ", ".join(Fingerprints.of(model).unchecked[:MOST_NAMED])
                hint = f"\nIt may be {names}, which the model also writes to." if names else ""
                raise ModelError(CHANGED + hint)


@dataclass(frozen=True, kw_only=True)
class Watched(Model):
    """The model that replays draws, which it does only while it is as it was when it made them.

    It looks once in each call from the user, since a call may replay many.
    """

    fingerprints: Fingerprints

    def value(self, run: Run) -> Any:
        if id(self.fingerprints) not in (call_storage() or ()):
            on_deep_stack(self.check)
        return super().value(run)

    def check(self) -> None:
        if changed := changes_since(self.fingerprints, self):
            raise ModelError(
                f"this takes running the model again, but {in_words(changed)} when the draws were "
                "made\nFix: undo the change, or call `infer` again."
            )
        self.trust()

    def trust(self) -> None:
        """Look no more in the present call."""
        if (storage := call_storage()) is not None:
            storage[id(self.fingerprints)] = self.fingerprints


def watched(results: Results) -> Watched:
    """The model of some results, whose fingerprints are taken now unless they have been."""
    model = results.needed_model()
    if not isinstance(model, Watched):
        given = {x.name: getattr(model, x.name) for x in fields(Model)}
        model = results.model = Watched(**given, fingerprints=Fingerprints.of(model))
        model.trust()
    return model
