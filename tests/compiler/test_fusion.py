"""Arithmetic on vectors takes one loop, and gives what NumPy gives step by step."""

from dataclasses import dataclass

import numpy as np
import pytest
from both_speeds import Abandoned, check, natively

from lazymc.compiler.frontend.program import Program
from lazymc.compiler.signatures import signature
from lazymc.distributions import Gamma, MixtureOf, Normal, Poisson, Positive, Truncated

A, K = np.linspace(-1, 2, 37), np.arange(37) % 5


def formulas(a, k, x):
    return (
        (x + 2 * a, a[k] + x * a - a[::-1] / 3, (k + 1) * (k - 2) / 2, k * 3 + k, 1 / (k - k)),
        (a[:1] * 2 + a, (a > 0) * 2 + a, a * x + a[:, None], (a + x) ** 2 * a, (k * 2 + 1) & 3),
        a + k + a + k + a + k + a + k + a + k + a + k + a + k + a + k + a + k + a + k + a + x,
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_formulas_agree_with_numpy():
    check(formulas, A, K, 0.7)


def changed_midway(a):
    own = a.copy()

    def spoil():
        own[0] = 9.0
        return 1.0

    return own * 2 + spoil(), own + (a + spoil())


def test_an_operand_is_read_before_a_later_one_changes_it():
    check(changed_midway, A)


def test_lengths_must_match():
    with pytest.raises(Abandoned):
        natively(lambda a: a * 2 + a[1:], A)


def test_there_is_one_loop():
    program = Program(lambda a, x: x + x * a - a / 2, signature(A), signature(0.7))
    assert [function.name for function in program.functions].count("tabulate") == 1


@dataclass(frozen=True)
class Damped(Normal):
    power: Positive = 1.0

    def log_density(self, x):
        return -self.power * abs(x - self.mean) / self.sd


def test_a_subclass_of_normal_keeps_its_own_parameters_and_density():
    check(lambda a: Damped(0.5, 2.0, 0.3).log_likelihood(a), A)


def in_place(a, k, x):
    own = a.copy()
    own += x * own[::-1]
    own[1:] -= own[:-1] ** 2
    own *= np.maximum(-k, abs(a))
    own /= np.sqrt(k + a[:1] ** 2)
    own += x
    return own, -((k - 2) ** 2), (k * 2) ** 2.0


def test_updates_in_place_read_their_operands_first():
    check(in_place, A, K, 0.7)


def grown(a):
    own = a[:1].copy()
    own += a * 2


def changed_data(a):
    a += a * 2


@pytest.mark.parametrize("function", [grown, changed_data])
def test_an_update_changes_neither_a_shape_nor_data(function):
    with pytest.raises(Abandoned):
        natively(function, A)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_overflow_within_a_formula_is_left_to_numpy_if_that_raises():
    with pytest.raises(Abandoned):
        natively(lambda a: 1 / (a + 1e200) ** 2, A)


def likelihoods(xs, mean, counts):
    narrow = [Normal(mean, 0.01), Normal(0.5, 0.02), Normal(mean, 0.01)]
    wide = [Damped(mean, 1.0, 0.3), Truncated(narrow[0], 0, 1)]
    return (
        Normal(xs / 2, 1 + abs(xs)).log_likelihood(xs[::-1]),
        MixtureOf(narrow, [1.0, 2.0, 0.0]).log_likelihood(xs),  # most of whose densities underflow
        MixtureOf(wide).log_likelihood(xs),
        MixtureOf([Gamma(2, rate=2)]).log_likelihood(xs + 2),
        MixtureOf([Gamma(2, scale=2)]).log_likelihood(xs + 2),
        MixtureOf([Poisson(2.0), Poisson(mean)]).log_likelihood(counts),
        MixtureOf([Poisson(2.0), Normal(mean, 1.0)]).log_likelihood(counts),
    )


def test_likelihoods_of_vectors_agree_with_cpython():
    check(likelihoods, A, 0.3, K)


@pytest.mark.parametrize("last", [np.nan, np.inf])
def test_a_mixture_sees_a_value_that_is_not_finite(last):
    check(mixture_of_two, np.append(A, last), 0.3)


def mixture_of_two(xs, mean):
    return MixtureOf([Normal(mean, 1.0), Normal(0.0, 2.0)]).log_likelihood(xs)
