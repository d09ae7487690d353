"""An inverse autoregressive flow (Kingma et al. 2016) with one layer and no network.

It takes up what a linear map leaves. A few *leaders*, usually the logarithms of scale parameters,
are skewed, and set the mean and the scale of every other number. A leader depends only on earlier
leaders, so the Jacobian is triangular. Each method takes one state, or a table with a row for each.
"""

from dataclasses import field
from typing import Any

import numpy as np

from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass

# Beyond so many standard deviations of a leader, means go on in a straight line and scales level
# off. So the map stays tame where warm-up has not been.
REACH = 3.0


def vector() -> Any:
    return field(default_factory=lambda: np.empty(0))


def matrix() -> Any:
    return field(default_factory=lambda: np.empty((0, 0)))


@dataclass(frozen=True)
class Flow:
    """With no leaders, it is not used."""

    leaders: Any = field(default_factory=lambda: np.empty(0, np.int64))  # their places
    skews: Any = vector()  # of the leaders, between -1 and 1
    centres: Any = vector()  # with the scales, these come first and give the inputs
    scales: Any = vector()
    offsets: Any = vector()  # with the log factors, these come last
    log_factors: Any = vector()
    # By leader and number: what is added for a leader's input, and for the `hyperbola` of that;
    # and the logarithm of a factor, for the ratio of the two.
    slopes: Any = matrix()
    curvatures: Any = matrix()
    powers: Any = matrix()

    @outlined
    def means(self, leading: Any) -> Any:
        return self.offsets + leading @ self.slopes + hyperbola(leading) @ self.curvatures

    @outlined
    def exponents(self, leading: Any) -> Any:
        return self.log_factors + (leading / hyperbola(leading)) @ self.powers

    @outlined
    def inputs(self, free: Any) -> tuple[Any, Any]:
        """Those of the leaders; and all of them, with the leaders' skewed."""
        inputs = self.centres + self.scales * free
        leading = inputs[..., self.leaders]
        inputs[..., self.leaders] = skewed(leading, self.skews)
        return leading, inputs

    def forwards(self, free: Any) -> Any:
        leading, inputs = self.inputs(free)
        return self.means(leading) + np.exp(self.exponents(leading)) * inputs

    def backwards(self, numbers: Any) -> Any:
        """Of one state. Each pass settles one more leader."""
        inputs, leading = numbers, np.zeros(len(self.leaders))
        for _ in range(len(self.leaders) + 1):
            inputs = (numbers - self.means(leading)) / np.exp(self.exponents(leading))
            leading = unskewed(inputs[self.leaders], self.skews)
        inputs[self.leaders] = leading
        return (inputs - self.centres) / self.scales

    def pullback(self, free: Any, gradient: Any) -> tuple[Any, Any]:
        """The gradient with respect to the free numbers, and the log Jacobian less a constant."""
        leading, inputs = self.inputs(free)
        exponents, root = self.exponents(leading), hyperbola(leading)
        force = gradient * np.exp(exponents)
        own, slopes = unskewed_force(
            inputs[..., self.leaders], force[..., self.leaders], self.skews
        )
        own += gradient @ self.slopes.T + leading / (REACH**2 * root) * (
            gradient @ self.curvatures.T
        )
        force[..., self.leaders] = own + (force * inputs + 1) @ self.powers.T / (root * root * root)
        return self.scales * force, exponents.sum(axis=-1) - np.log(slopes).sum(axis=-1)


@outlined
def hyperbola(leading: Any) -> Any:
    return np.sqrt(1 + leading * leading / REACH**2)


def unskewed(x: Any, skew: Any) -> Any:
    """A smooth bend at 0, from a slope of `1 - skew` to one of `1 + skew`."""
    return x + skew * (np.sqrt(1 + x * x) - 1)


def skewed(y: Any, skew: Any) -> Any:
    """The inverse of that."""
    y, rest = y + skew, 1 - skew * skew
    return (y - skew * np.sqrt(y * y + rest)) / rest


def unskewed_force(x: Any, force: Any, skew: Any) -> tuple[Any, Any]:
    """The gradient of the log density of `unskewed(x)`, given that of `x`; and the slope there."""
    root = np.sqrt(1 + x * x)
    slope = 1 + skew * x / root
    return (force - skew / (root * root * root * slope)) / slope, slope
