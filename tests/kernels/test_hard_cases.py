"""Small models with exact answers, each aimed at one way in which a move could be wrong."""

import math
from dataclasses import dataclass

import numpy as np
from checking import assert_means
from scipy import stats

import lazymc as lm
from lazymc import (
    Bernoulli,
    Binomial,
    Categorical,
    DiscreteUniform,
    Exponential,
    Gamma,
    Laplace,
    Normal,
    Poisson,
    StudentT,
    Uniform,
    condition,
    factor,
    observe,
    sample,
)
from lazymc.kernels.adaptation.step_size import RobbinsMonro
from lazymc.kernels.base import Kernel
from lazymc.kernels.moves.block_sites import TITLES, BlockSiteUpdate
from lazymc.kernels.moves.site_scan import SiteScan
from lazymc.language.trace import label


def infer(model, *args, ess=4000):
    return lm.infer(model, *args, ess=ess, seed=1, workers=1, transform=False)


def pair():
    """Swapping the two values changes the second's address. The coins defeat the atlas."""
    first = sample(Normal(0, 1), name="x")
    if first > 0:
        second = sample(Normal(0, 1), name="x")
        factor(-3.0)
    else:
        second = sample(Normal(0, 1), name="x")
    observe(Laplace(max(first, second), 0.3), 2.0)
    observe(Laplace(min(first, second), 0.3), -2.0)
    sample(Bernoulli(0.5), size=12, name="coin")
    return {"falling": first > 0}


def test_a_swap_that_changes_an_address():
    assert_means(infer(pair, ess=2000), falling=1 / (1 + math.exp(3)))


def far_out():
    x = sample(Normal(0, 1))
    y = sample(Exponential(1.0))
    observe(Normal(x, 0.1), 38.38)
    observe(Normal(y, 1), 1.0)
    return {"x": x}


def test_a_posterior_on_both_sides_of_the_farthest_coordinate():
    assert_means(infer(far_out), x=38.0)


def gate():
    """The second gate decides whether there is a choice whose prior depends on the first."""
    first = sample(Bernoulli(0.5), name="gate")
    unlike = False
    if sample(Bernoulli(0.5), name="gate"):
        unlike = sample(Categorical([0.1, 0.9] if first else [0.9, 0.1])) != first
    return {"unlike": unlike}


@dataclass
class BlockAfterRestart(Kernel):
    block: BlockSiteUpdate
    sites: SiteScan

    def step(self, walker):
        walker.hold_nothing()
        walker.decide(walker.propose())
        for _ in range(30):
            self.block.move(walker, 0, self.sites)
        return True


def test_offers_that_would_drop_a_held_value():
    everyone = RobbinsMonro([0.0] * len(TITLES), [0] * len(TITLES), tuning=False)
    kernel = BlockAfterRestart(BlockSiteUpdate([label("gate", True)], everyone), SiteScan())
    post = lm.infer(gate, kernel=kernel, draws=20_000, seed=1, workers=1)
    assert_means(post, unlike=0.05)


def urn():
    n = sample(Poisson(6.0))
    k = sample(Binomial(n, 0.6))
    condition(n + sample(DiscreteUniform(0, k)) == 9)
    return {"n": n, "k": k}


def test_nested_supports_under_an_equation():
    n, k = np.mgrid[:10, :10]
    mass = stats.poisson.pmf(n, 6) * stats.binom.pmf(k, n, 0.6) * (9 - n <= k) / (k + 1)
    assert_means(infer(urn, ess=20_000), n=np.average(n, None, mass), k=np.average(k, None, mass))


def random_keys():
    f = lm.mem(lambda key: sample(Normal(0, 1)))
    i, j = sample(Poisson(1.0)), sample(Poisson(1.0))
    observe(Normal(f(i), 0.3), 1.0)
    observe(Normal(f(j), 0.3), 0.3)
    return {"same": i == j}


def test_a_mem_with_random_keys():
    prior = (stats.poisson.pmf(np.arange(30), 1) ** 2).sum()
    same = prior * stats.multivariate_normal.pdf([1, 0.3], cov=[[1.09, 1], [1, 1.09]])
    apart = (1 - prior) * stats.multivariate_normal.pdf([1, 0.3], cov=1.09 * np.eye(2))
    assert_means(infer(random_keys, ess=20_000), same=same / (same + apart))


def tiny_gamma():
    shape = sample(Uniform(0.001, 0.01))
    rate = sample(Gamma(shape, rate=1.0))
    observe(Poisson(1000 * rate), 0)
    return {"shape": shape, "tiny": rate < 1e-100}


def test_a_gamma_that_often_rounds_to_zero():
    shapes = np.linspace(0.001, 0.01, 2001)
    mass, tiny = 1001.0**-shapes, stats.gamma.cdf(1001e-100, shapes)
    post = infer(tiny_gamma, ess=10_000)
    assert_means(post, shape=np.average(shapes, None, mass), tiny=np.average(tiny, None, mass))


def dice():
    total = 0
    for _ in range(6):
        total += sample(DiscreteUniform(1, 20))
    condition(total == 8 or total == 119)
    return {"low": total == 8}


def test_a_condition_that_leaves_two_far_corners():
    assert_means(infer(dice), low=21 / 27)  # 21 throws make 8, and 6 make 119


def jackpot():
    won = sample(Bernoulli(1e-9))
    if won:
        factor(math.log(1e9))
    observe(Laplace(sample(Normal(0, 1)), 1), 0.3)
    return {"won": won}


def test_a_rare_branch_with_a_huge_weight():
    assert_means(infer(jackpot), won=0.5)


def trend(years, ys):
    """With so many degrees of freedom the errors are normal, but cannot be integrated out."""
    sloping = sample(Bernoulli(0.5))
    if sloping:
        a, b = sample(Normal(0, 100)), sample(Normal(0, 100))
        observe(StudentT(1e6, a + b * years, 0.1), ys)
    else:
        observe(StudentT(1e6, sample(Normal(0, 100)), 0.1), ys)
    return {"sloping": sloping}


def log_evidence_of_regression(design, ys):
    axes, lengths, _ = np.linalg.svd(design)
    variances = np.full(len(ys), 0.1**2)
    variances[: len(lengths)] += (100 * lengths) ** 2
    return stats.norm.logpdf(axes.T @ ys, scale=np.sqrt(variances)).sum()


def test_a_branch_that_is_poor_until_it_is_fitted_is_not_missed():
    years = np.arange(2000.0, 2020.0)
    ys = 1 + 0.019 * (years - 2010)
    flat, sloping = (log_evidence_of_regression(np.vander(years, n), ys) for n in (1, 2))
    assert_means(infer(trend, years, ys, ess=400), sloping=1 / (1 + math.exp(flat - sloping)))


def ridges():
    """Both branches have the same evidence, but the mass of one lies in thin, slanting sheets."""
    thin = sample(Bernoulli(0.5))
    if thin:
        for _ in range(3):
            observe(Laplace(sample(Normal(0, 1), size=4).sum(), 0.001), 0.0)
    else:
        observe(Normal(0, 2), [0.0, 0.0, 0.0])
    return {"thin": thin}


def test_a_branch_on_a_ridge_is_given_its_mass():
    assert_means(infer(ridges, ess=400), thin=0.5)


def groups(counts):
    separate = sample(Bernoulli(0.5))
    if separate:
        for count in counts:
            observe(Poisson(sample(Exponential(0.001))), count)
    else:
        observe(Poisson(sample(Exponential(0.001))), counts)
    return {"separate": separate}


def test_a_settled_question_is_not_called_stuck_for_the_many_climbs_that_miss_it():
    counts = [800, 857, 914, 971, 1029, 1086, 1143, 1200]  # the odds are over 1e15
    for seed in range(1, 4):
        post = lm.infer(groups, counts, seed=seed, workers=1, max_seconds=20)
        assert post.converged and post["separate"].all()
