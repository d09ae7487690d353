"""The family that is read from each spelling."""

import part_models
import pytest
from invariance import exact_draws, leaves

import lazymc as lm
from lazymc.kernels.parts.discovery import find_families
from lazymc.language.model import Model


def families_of(model):
    return find_families(Model(model, ()), Model(model, ()), exact_draws(model, 4)[0])


@pytest.mark.parametrize(
    ("model", "readings", "columns", "traits"),
    [
        (part_models.loop, 1, 2, {"count"}),
        (part_models.arrays, 1, 3, {"count"}),
        (part_models.sorted_cuts, 2, 2, {"count", "keyed"}),
        (part_models.whole_cuts, 1, 2, {"count", "keyed"}),
        (part_models.gaps, 1, 2, {"keyed", "gaps"}),
        (part_models.recursion, 1, 2, {"keyed", "gaps"}),
        (part_models.flags, 1, 4, set()),
        (part_models.thicknesses, 1, 2, {"count", "sequence"}),
        (part_models.spliced, 1, 2, {"count", "keyed", "process"}),
        (part_models.marked, 2, 2, {"count", "keyed", "process"}),
    ],
)
def test_a_spelling_is_read(model, readings, columns, traits):
    family, *others = families_of(model)
    found = {x for x in ("count", "keyed", "gaps", "sequence", "process") if getattr(family, x)}
    assert (1 + len(others), len(family.columns), found) == (readings, columns, traits)


def test_a_tree_is_no_family():
    assert not families_of(leaves)


def test_explain_says_so():
    assert "births, deaths, splits and merges" in str(lm.explain(part_models.loop))
