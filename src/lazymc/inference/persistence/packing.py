"""A sampler in a file: exactly, for the release that wrote it, and in outline for all others."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from lazymc.compiler.primitives import TEXTS, text_code
from lazymc.density.linking import runner_for
from lazymc.draws.storage import Arrays
from lazymc.inference.driver.resuming import Standing, last_kept_choices, present_choices
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import Goal
from lazymc.inference.identity.fingerprints import release
from lazymc.inference.persistence.candidates import Candidates
from lazymc.inference.persistence.encoding import Decoder, Encoder, Unknown
from lazymc.inference.results.rows import Rows
from lazymc.kernels.particles.estimator import filter_for, is_filter


def texts_in(chains: Iterable[Rows]) -> list[str]:
    """The strings whose codes are among some rows' numbers."""
    codes = np.array(list(TEXTS), float)
    used = (codes[np.isin(codes, rows.column("numbers"))] for rows in chains)
    return sorted({TEXTS[int(code)] for found in used for code in found})


def pack_sampler(sampler: Sampler, arrays: Arrays, goal: Goal) -> dict[str, Any]:
    """All that a sampler needs to go on, given its model again."""
    engine = sampler.engine
    models = [engine.model, *(chain.walker.model for chain in sampler.chains)]
    siblings = [x for model in models for x in getattr(model, "siblings", {}).values()]
    linked = [("filter" if is_filter(x) else "chart", x) for x in siblings]
    outside = [("model", model) for model in models] + linked
    recipes, state = Encoder(arrays), None
    kernel = None if sampler.supervisor else recipes.encode(sampler.kernel)
    if not sampler.interrupted_mid_step:
        with suppress(Unknown):  # the outline will serve
            state = Encoder(arrays, outside, recipes.given, exact=True).encode(sampler.state())
    return {
        "state": state,
        "texts": texts_in(sampler.kept),
        "charted": "chart" in dict(linked),
        "filtered": sampler.chains[0].kernel.has_particles,
        "native": engine.native,
        "transformed": engine.model is not engine.untransformed,
        "swept": engine.model.sweeps,
        "choices": Encoder(arrays).encode(
            None if sampler.interrupted_mid_step else present_choices(sampler)
        ),
        "kernel": kernel,
        "thin": goal.thin,
    }


def unpack_sampler(
    manifest: Mapping[str, Any], arrays: Arrays, candidates: Candidates, sampler: Sampler
) -> bool:
    """Put a saved state into a sampler if it fits, and say whether it did."""
    entry, engine = manifest["sampler"], sampler.engine
    alike = entry["transformed"] == (engine.model is not engine.untransformed)
    alike &= entry.get("swept") in (None, engine.model.sweeps)  # as after a misread factor graph
    if not (alike and entry["state"] and manifest.get("release") == release()):
        return False
    model = engine.compiled or engine.model
    outside = {"model": model, "chart": runner_for(model) if entry["charted"] else None}
    if entry.get("filtered") and not engine.native:
        return False
    outside["filter"] = filter_for(model) if entry.get("filtered") else None
    try:
        state = Decoder(arrays, candidates, outside).decode(entry["state"])
    except Unknown:  # the user's own kernel has changed, or cannot be found
        return False
    vars(sampler).update({name: state[name] for name in sampler.state()})
    sampler.results.key = sampler.key
    for text in entry["texts"]:
        text_code(text)
    return True


def standing_in(manifest: Mapping[str, Any], arrays: Arrays, rows: list[Rows]) -> Standing:
    """How far a saved run had got, by the parts of its file that every release can read."""
    choices = Decoder(arrays).decode(manifest["sampler"].get("choices"))
    choices = choices or last_kept_choices(rows)
    if not rows or manifest["warming"]:
        return Standing(choices, [], 1, 0.0, manifest.get("errors", {}))
    draws = manifest["draws"]
    _, proposed, accepted = next(iter(draws["acceptance"]), ("", 0, 0))
    return Standing(choices, rows, draws["thin"], accepted / max(proposed, 1), manifest["errors"])
