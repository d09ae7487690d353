"""Student's t distribution of a vector."""

import math
from dataclasses import field
from typing import Any, ClassVar

from scipy.special.cython_special import betaln

from lazymc.compiler.primitives import with_fields
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.distributions.real import StudentT
from lazymc.distributions.tails import LOG_PI
from lazymc.distributions.vectors import Elliptical


@dataclass(frozen=True)
class MultivariateStudentT(Elliptical):
    """`loc`, plus a normal vector of covariance `scale` over the root of a chi-square over `df`.

    `chol`, a lower triangle with `scale = chol @ chol.T`, may be given in place of `scale`.
    """

    df: Any
    loc: Any
    scale: Any = None
    chol: Any = field(default=None, kw_only=True)
    names: ClassVar[tuple[str, str]] = ("loc", "scale")

    def check(self) -> None:
        self.check_above("df", self.df, 0)
        Elliptical.check(self)

    def centre(self) -> Any:
        return self.loc

    def dispersion(self) -> Any:
        return self.scale

    def moved(self, centre: Any, factor: Any) -> "MultivariateStudentT":
        return with_fields(self, loc=centre, chol=factor)

    def log_standard_density(self, squares: float, size: int) -> float:
        df, half = float(self.df), 0.5 * size
        log_peak = math.lgamma(half) - betaln(0.5 * df, half) - half * (math.log(df) + LOG_PI)
        return float(log_peak - (0.5 * df + half) * math.log1p(squares / df))

    def conditional(self, index: int, centre: float, unit: float, squares: float) -> Distribution:
        df = float(self.df)
        return StudentT(df + index, centre, unit * math.sqrt((df + squares) / (df + index)))
