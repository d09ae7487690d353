"""Each process against moments that are known in closed form, compiled and checked by CPython."""

import math

import numpy as np
import pytest
from checking import TOLERANCE, assert_means
from scipy.special import gammaln

import lazymc as lm
from lazymc import Normal, Uniform, sample
from lazymc.processes import buffet

DRAWS = 20_000


def prior(model, *args, seed=1):
    return lm.prior(model, *args, draws=DRAWS, seed=seed, native=True)


def level():
    height = sample(Normal(0, 1))
    return lambda x: height


def points_and_pieces(rate, start):
    points = lm.poisson_process(rate, start)
    f = lm.splice(points, level)
    far = start + 1e9 / rate
    within = len([point for point in points[:30] if point < start + 3.5 / rate])
    return {
        "first": (points[0] - start) * rate,
        "gap_squared": ((points[5] - points[4]) * rate) ** 2,
        "count": within,
        "count_spread": (within - 3.5) ** 2,
        "near": f(start + 0.7 / rate) * f(start + 1.9 / rate),
        "before": f(start - 5) * f(start + 0.5 / rate),
        "far": f(far) * f(far + 1 / rate),
    }


@pytest.mark.parametrize("rate, start", [(0.03, 1851.0), (1e4, -2.0)])
def test_poisson_process_and_its_pieces(rate, start):
    assert_means(
        prior(points_and_pieces, rate, start),
        **{"first": 1, "gap_squared": 2, "count": 3.5, "count_spread": 3.5},
        **{"near": math.exp(-1.2), "before": math.exp(-0.5), "far": math.exp(-1)},
    )


def restaurant(alpha, discount):
    next_table = lm.crp(alpha, discount)
    table_of = lm.mem(lambda customer: next_table())
    first = table_of(0)
    order = range(20) if first % 2 else range(19, -1, -1)
    tables = {table_of(customer) for customer in order}
    return {"tables": len(tables), "together": table_of(3) == table_of(19), "first": first == 0}


@pytest.mark.parametrize(
    "alpha, discount", [(1.0, 0.0), (8.0, 0.0), (150.0, 0.0), (1.0, 0.5), (-0.4, 0.9)]
)
def test_restaurant_in_an_order_that_depends_on_its_draws(alpha, discount):
    tables = 1.0
    for seated in range(1, 20):
        tables += (alpha + discount * tables) / (alpha + seated)
    together = (1 - discount) / (1 + alpha)
    post = lm.prior(restaurant, alpha, discount, draws=4000, seed=2, native=True)
    assert_means(post, tables=tables, together=together, first=together)


def test_dirichlet_processes_nest():
    def model():
        shared = lm.dirichlet_process(2.0, Normal(1, 1))
        group = lm.mem(lambda name: lm.dirichlet_process(3.0, shared))
        a, b, c = group("a")(), group("a")(), group("b")()
        return {"mean": a, "within": a == b, "between": a == c}

    assert_means(prior(model), mean=1, within=1 / 4 + 3 / 4 / 3, between=1 / 3)


def plates(alpha, customers):
    next_plate = lm.ibp(alpha)
    served = [next_plate() for _ in range(customers)]
    dishes = len({dish for plate in served for dish in plate})
    return {
        "last": len(served[-1]),
        "last_squared": len(served[-1]) ** 2,
        "shared": len([dish for dish in served[0] if dish in served[1]]),
        "dishes": dishes,
    }


@pytest.mark.parametrize("alpha, customers, draws", [(3.0, 10, DRAWS), (0.7, 300, 3000)])
def test_buffet(alpha, customers, draws):
    post = lm.prior(plates, alpha, customers, draws=draws, seed=3, native=True)
    dishes = alpha * sum(1 / n for n in range(1, customers + 1))
    assert_means(post, last=alpha, last_squared=alpha + alpha**2, shared=alpha / 2, dishes=dishes)


def test_a_buffet_without_its_rare_dishes_is_caught(monkeypatch):
    monkeypatch.setattr(buffet, "Poisson", lambda rate: lm.Poisson(0.0))
    post = lm.prior(plates, 0.7, 150, draws=150, seed=3, native=False)
    dishes = 0.7 * sum(1 / n for n in range(1, 151))
    assert dishes - post.mean("dishes") > TOLERANCE * post.mcse("dishes")


def test_wiener_in_an_order_that_depends_on_its_values():
    def model():
        w = lm.wiener()
        times = [1.0, 0.25, 0.3, 0.1 + 0.2, 3.0] if w(2) > 0 else [0.3, 3.0, 0.25, 1.0]
        w(np.array(times))
        return {
            "bridged": w(0.25) * w(1),
            "beyond": w(3) ** 2,
            "step": (w(0.3) - w(0.25)) ** 2,
            "tiny_step": (w(1 + 1e-12) - w(1)) ** 2 * 1e12,
            "negative": w(-2) * w(-0.5),
            "across": w(-2) * w(2),
            "origin": w(0),
        }

    post = prior(model)
    assert_means(post, bridged=0.25, beyond=3, step=0.05, tiny_step=1, negative=0.5, across=0)
    assert np.all(post["origin"] == 0)


def smooth(s, t):
    return 4 * math.exp(-((s - t) ** 2) / 2)


def test_gaussian_process_after_many_near_duplicates():
    def model():
        f = lm.gaussian_process(smooth)
        f([0.5, 0.5 + 1e-13, 0.5 + 1e-7] if f(0) > 0 else [2.0, 1.0])
        f(np.linspace(0, 1, 40))
        return {"variance": f(2) ** 2, "near": f(0.51) * f(1.3), "far": f(0) * f(9)}

    assert_means(prior(model), variance=4, near=smooth(0.51, 1.3), far=0)


def test_gaussian_process_asked_after_its_run():
    def model():
        f = lm.gaussian_process(smooth)
        f([0.5, 1.0])
        return f

    def products(f):
        f([0.5 + 1e-7, 0.2, 0.8])
        return {"variance": f(2) ** 2, "near": f(0.5) * f(1.3), "later": f(2) * f(1.7)}

    post = lm.prior(model, draws=2000, seed=1).map(products)
    assert_means(post, variance=4, near=smooth(0.5, 1.3), later=smooth(2, 1.7))


def test_gaussian_process_on_tuples_with_a_singular_covariance():
    def model():
        f = lm.gaussian_process(lambda s, t: s[0] * t[0] + s[1] * t[1])
        x, y = f((1.0, 0.0)), f((0.0, 1.0))
        return {"product": f((2.0, 1.0)) * x, "rest": f((3.0, 1.0)) - 3 * x - y + f((0.0, 0.0))}

    post = prior(model)
    assert_means(post, product=2)
    assert np.abs(post["rest"]).max() < 1e-3


def test_mondrian():
    def model(budget):
        f = lm.mondrian(budget, [(0, 1), (-1, 1)], Uniform(0, 1))
        blocks = f.blocks()
        area = sum((box[0][1] - box[0][0]) * (box[1][1] - box[1][0]) for box, _ in blocks)
        together = f(0.1, 0.2) == f((0.4, -0.1))
        return {"blocks": len(blocks), "together": together, "value": f([1, 1]), "area": area}

    post = prior(model, 1.5)
    assert_means(post, blocks=2.5 * 4, together=math.exp(-1.5 * 0.6), value=0.5)
    assert np.allclose(post["area"], 2)


def test_the_concentration_of_a_restaurant_can_be_inferred():
    def model():
        alpha = sample(lm.Exponential(1))
        next_table = lm.crp(alpha)
        lm.condition(len({next_table() for _ in range(4)}) == 3)
        return {"alpha": alpha}

    grid = np.linspace(1e-6, 40, 100_000)
    density = np.exp(3 * np.log(grid) + gammaln(grid) - gammaln(grid + 4) - grid)
    assert_means(lm.infer(model, seed=4), alpha=grid @ density / density.sum())


def test_the_rate_of_a_poisson_process_can_be_inferred():
    def model():
        rate = sample(lm.Exponential(1))
        points = lm.poisson_process(rate)
        lm.condition(points[3] < 2 < points[4])
        return {"rate": rate, "first": points[0]}

    assert_means(lm.infer(model, seed=5), rate=5 / 3, first=2 / 5)


def test_a_piece_that_the_data_pin_does_not_pin_its_point():
    def model():
        points = lm.poisson_process(1.0)
        f = lm.splice(points, level)
        for x, y in [(0.0, -0.6), (0.9, 0.8)]:
            lm.observe(lm.StudentT(30, f(x), 2e-5), y)
        count = 0
        while points[count] < 0.9:
            count += 1
        return {"count": count}

    assert_means(lm.infer(model, seed=6, max_seconds=10), count=0.9 / -math.expm1(-0.9))
