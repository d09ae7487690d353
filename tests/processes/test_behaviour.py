"""How processes answer a small change of trace, later queries and bad arguments."""

import itertools
import math

import numpy as np
import pytest
from checking import position, short_run

import lazymc as lm
from lazymc import Normal, sample
from lazymc.language import roles
from lazymc.language.model import Model
from lazymc.language.run import Run


def level():
    height = sample(Normal(0, 1))
    return lambda x: height


def replayed(function, name, change):
    """A model's values before and after a change to the first choice that has some name."""
    model, first = Model(function, ()), Run(key=1)
    before, trace = model.value(first), first.new
    held, index = list(trace.values), trace.names.index(name)
    held[index] = change(held[index])
    return before, model.value(Run(old=trace, held=held, by_value=[True] * len(held), key=2))


def values(model, draws=3):
    return lm.prior(model, draws=draws, seed=1, native=False).values.ravel()


def test_one_more_point_leaves_the_other_points_and_pieces():
    def model():
        points = lm.poisson_process(1.0)
        f = lm.splice(points, level)
        return {point: f(point) for point in itertools.takewhile(lambda x: x < 10, points)}

    before, after = replayed(model, roles.POINT_COUNT, lambda count: count + 1)
    assert len(after) == len(before) + 1 > 5
    assert before.items() <= after.items()


def test_a_changed_stick_moves_no_customer():
    def model():
        draw = lm.dirichlet_process(2.0, Normal(0, 1))
        return [draw() for _ in range(30)]

    before, after = replayed(model, roles.STICK, lambda stick: stick * 3)
    assert before == after


@pytest.mark.parametrize(
    "make", [lm.wiener, lambda: lm.gaussian_process(lambda s, t: math.exp(-abs(s - t)))]
)
def test_a_gaussian_function_stays_when_asked_in_another_order(make):
    def model():
        f, backwards = make(), sample(lm.Bernoulli(0.5))
        return {t: f(t) for t in ([3, 2, 1] if backwards else [1, 2, 3])}

    before, after = replayed(model, "backwards", lambda flag: 1 - flag)
    assert before == after and list(before) != list(after)


def test_choices_grow_with_the_points_read_and_not_with_distance():
    def size(function):
        run = Run(key=1)
        Model(function, ()).value(run)
        return len(run.new.values)

    assert size(lambda: lm.splice(lm.poisson_process(1.0), level)(1e12)) < 20
    assert 9_000 < size(lambda: lm.poisson_process(1.0)[5000]) < 11_000


def drawn_as_they_come():
    point = 0.0
    while True:
        point += sample(lm.Uniform(0.99, 1.01))
        yield point


@pytest.mark.parametrize(
    "points",
    [
        lambda: [1, 2, 3],
        lambda: (1.0, 2.0, 3),
        lambda: np.arange(1.0, 4),
        lambda: range(1, 4),
        lambda: itertools.count(1),
        lambda: lm.unfold(lambda x: x + 1, 1),
        drawn_as_they_come,
    ],
)
def test_splice_takes_any_increasing_points(points):
    for f in values(lambda: lm.splice(points(), level)):
        ys = f(np.array([2.5, -7, 0.5, 1.5, 1.7, 3.5, 2.2]))
        assert len(set(ys)) == 4
        assert (ys[1], ys[3], ys[0]) == (ys[2], ys[4], ys[6])


def test_splice_compiles_over_lists_and_streams():
    def model(knots):
        f, g = lm.splice(knots, level), lm.splice(lm.unfold(lambda x: x + 1, 0.5), level)
        h = lm.splice([], level)
        return [f(1) == f(1.5), f(0.9) != f(1), g(7) == g(7.4), g(7.4) != g(7.6), h(-9) == h(9)]

    post = lm.prior(model, [1.0, 2.0], draws=20, seed=1, native=True)
    assert all(all(value) for value in post.values.ravel())


def test_a_spliced_function_changes_at_its_points_and_nowhere_else():
    def model():
        points = lm.poisson_process(3.0, start=-1)
        return points, lm.splice(points, level)

    for points, f in values(model):
        edges = [-5.0, *points[:40]]
        assert edges[1] > -1 and edges == sorted(edges)
        for left, right in reversed(list(itertools.pairwise(edges))):
            assert f(left) == f((left + right) / 2) == f(math.nextafter(right, left)) != f(right)


def test_a_rate_of_zero_gives_one_piece():
    for f in values(lambda: lm.splice(lm.poisson_process(0), level)):
        assert f(-1) == f(1e100)


def test_returned_processes_go_on_after_sampling():
    def model():
        draw, w = lm.dirichlet_process(0.01, Normal(0, 1)), lm.wiener()
        return draw, draw(), w, w(1), lm.ibp(20.0), lm.mondrian(3, [(0, 1)], Normal(0, 1))

    for draw, first, w, at_one, next_plate, partition in values(model):
        assert first in [draw() for _ in range(5)]
        assert w(1) == at_one and w(7) == w(7.0) and abs(w(1 + 1e-8) - at_one) < 1e-3
        assert w([0, 1]).tolist() == [0, at_one] and w(np.ones((2, 3))).shape == (2, 3)
        assert next_plate() != next_plate()
        assert all(partition(box[0][0]) == value for box, value in partition.blocks())


@short_run
def test_later_queries_are_saved_with_a_draw(tmp_path):
    def model():
        return lm.wiener(), lm.gaussian_process(lambda s, t: math.exp(-abs(s - t)))

    post = lm.infer(model, draws=4, chains=1, warmup=0, seed=1, native=False)
    live = post.values[0, 0]
    asked = [f([3, 1, 2]).tolist() for f in live]
    post.save(tmp_path / "post.npz")
    for f, g, heights in zip(live, lm.load(tmp_path / "post.npz", model).values[0, 0], asked):
        assert g(1.5) == f(1.5)
        assert g([2, 1, 3]).tolist() == heights[::-1]


BAD = {
    "`rate` must be at least 0": lambda: lm.poisson_process(-1),
    "`rate` must be a finite": lambda: lm.poisson_process(math.inf),
    "`start` must be a finite": lambda: lm.poisson_process(1, math.nan),
    "too coarse": lambda: lm.splice(lm.poisson_process(1), level)(1e30),
    "must be a finite number, not nan": lambda: lm.splice([1], level)(math.nan),
    "must be increasing": lambda: lm.splice([1, 5, 3], level),
    "must be a function of x": lambda: lm.splice([1], lambda: 2.0)(0),
    "`splice` needs a function": lambda: lm.splice([1], Normal(0, 1)),
    "`alpha` must be above 0": lambda: lm.crp(0),
    "`discount` must be": lambda: lm.crp(1, 1),
    "`base` must be": lambda: lm.dirichlet_process(1, 3.0),
    "above 0, not -1": lambda: lm.ibp(-1),
    "a time must be": lambda: lm.wiener()(math.inf),
    "not positive definite": lambda: lm.gaussian_process(lambda s, t: 1 + abs(s - t))([0, 1]),
    "a covariance must be": lambda: lm.gaussian_process(lambda s, t: math.nan)(0),
    "a side of `box`": lambda: lm.mondrian(1, (0, 1), Normal(0, 1)),
    "outside the box": lambda: lm.mondrian(1, [(0, 1)], Normal(0, 1))(2),
    "has 1 axes": lambda: lm.mondrian(1, [(0, 1)], Normal(0, 1))(0, 0),
    "inside delayed code": lambda: lm.dirichlet_process(1, lambda: lm.factor(0))(),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_arguments_are_reported_at_their_line(message):
    with pytest.raises(lm.ModelError, match=f"{position(BAD[message], 'lambda')}.*{message}"):
        values(BAD[message])
