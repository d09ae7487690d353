"""Arithmetic on vectors takes one loop, and gives what NumPy gives step by step."""

from dataclasses import dataclass

import numpy as np
import pytest
from both_speeds import Abandoned, check, natively

from lazymc.compiler.frontend.program import Program
from lazymc.compiler.signatures import signature
from lazymc.distributions import Normal, Positive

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
