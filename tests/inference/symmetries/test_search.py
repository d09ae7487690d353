"""The groups of a model are found however it is written, and act as groups do."""

import math

import numpy as np
import pytest
import symmetric_models as models

import lazymc as lm
from lazymc.inference.execution.engine import Engine
from lazymc.inference.results.rows import Record, Rows
from lazymc.inference.symmetries.discovery import Symmetries, keys_for, shuffled_image
from lazymc.inference.symmetries.groups import Flips
from lazymc.inference.symmetries.images import Tabled
from lazymc.language.model import Model

# The number of elements of each group, in the largest run.
ORDERS = {
    models.arrays: [6],
    models.scalars: [2],
    models.memoised: [6],
    models.objects_beside_a_background: [6],
    models.hidden_states: [6],
    models.two_states: [2],
    models.recursion: [24],
    models.nearest_site: [24],
    models.one_factor: [2],
    models.factors_in_loops: [4, 2],
    models.spins: [2],
    models.unequal_priors: [],
    models.regression: [],
}


def reviewed(model):
    """The symmetries of some runs from the prior, and those runs."""
    engine, record, symmetries = Engine(Model(model, ()), False), Record(), Symmetries()
    walker = engine.walker(1)
    for _ in range(12):
        walker.hold_nothing()
        assert walker.evaluate()
        walker.accept()
        record.keep(walker)
    symmetries.review(engine, [record.rows], 1, thorough=True)
    return symmetries, Tabled(engine, record.rows, symmetries.numbering)


@pytest.mark.parametrize("model", ORDERS, ids=lambda model: model.__name__)
def test_the_groups_are_found(model):
    symmetries, tabled = reviewed(model)
    counts = [max(group.count(x.table) for x in tabled.layouts) for group in symmetries.groups]
    orders = [
        2**count if isinstance(group, Flips) else math.factorial(count)
        for group, count in zip(symmetries.groups, counts)
    ]
    assert orders == ORDERS[model]
    if orders:
        image, failed = shuffled_image(tabled, symmetries.groups, keys_for(2, 12))
        assert image.choices != tabled.rows.choices and not failed.any()
        again = Tabled(tabled.engine, image, symmetries.numbering)
        first, second = (x.image(symmetries.align)[0].numbers for x in (tabled, again))
        assert first == pytest.approx(second), "labellings of one draw have one aligned form"


def test_clusters_of_one_size_do_not_make_their_shares_interchangeable_alone():
    def balanced():
        weights = lm.sample(lm.Dirichlet([1, 1]))
        means = lm.sample(lm.Normal(0, 5), size=2)
        z = lm.sample(lm.Categorical(weights), size=4)
        lm.observe(lm.Normal(means[z], 1), [-3.0, -3.1, 4.0, 4.1])

    engine, record, symmetries = Engine(Model(balanced, ()), False), Record(), Symmetries()
    walker = engine.walker(1)
    assert walker.evaluate_values([0.3, -0.4, -3.05, 4.05, 0, 0, 1, 1])
    walker.accept()
    record.keep(walker)
    symmetries.review(engine, [record.rows], 1, thorough=True)
    assert [len(group.actions) for group in symmetries.groups] == [3]


def test_every_element_is_equally_likely():
    symmetries, tabled = reviewed(models.factors_in_loops)
    copies = Tabled(tabled.engine, tabled.rows.of_states(np.zeros(400, int)), symmetries.numbering)
    image, _ = shuffled_image(copies, symmetries.groups, keys_for(3, 400))
    counts = np.unique(image.column("choices").reshape(400, -1), axis=0, return_counts=True)[1]
    assert len(counts) == 8 and ((counts - 50) ** 2 / 50).sum() < 35  # chi-squared, 7 degrees


def test_a_draw_whose_density_would_change_stays_as_it_was():
    symmetries, tabled = reviewed(models.arrays)
    (group,) = symmetries.groups
    wrong = type(group)(group.actions[:-1], group.usual)  # which forgets the labels
    image, failed = shuffled_image(tabled, [wrong], keys_for(2, 12))
    assert failed.sum() > 6 and image.choices == tabled.rows.choices


def test_a_result_that_ignores_the_order_needs_no_shuffle():
    symmetries, _ = reviewed(lambda: np.sort(models.arrays()["means"]))
    assert symmetries.groups and not symmetries.shown


def test_states_can_be_taken_in_any_order_and_can_lose_their_choices():
    rows = reviewed(models.recursion)[1].rows
    picked = [5, 0, 5, 11]
    some = rows.of_states(np.array(picked))

    def choices(rows: Rows, states):
        return [rows.choices_of(i, rows.starts("choice_counts")) for i in states]

    assert choices(some, range(4)) == choices(rows, picked)
    some.forget_choices(0)
    assert choices(some, range(4)) == [*choices(rows, [5]), None, None, *choices(rows, [11])]
