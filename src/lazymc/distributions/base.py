"""What every distribution shares: checks, broadcasting, and the two readings of a choice."""

import dataclasses
import math
from typing import Any, ClassVar, NoReturn, Protocol

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import add_in_any_order, compiled, fields_of, text_code
from lazymc.deferred import dataclass
from lazymc.distributions.cumulative import ABOVE, BELOW, give_tails, log_tails, no_tail
from lazymc.distributions.parameters import (
    Rule,
    blame,
    declared_rules,
    make_required,
    parameter_methods,
    predicate,
)
from lazymc.distributions.shapes import (
    as_numbers,
    common_shape,
    has_nan,
    is_sequence,
    pick,
    plain,
    rows,
    shape_of,
    size_of,
    spread,
)
from lazymc.distributions.tails import LOG_SQRT_2PI, exp_or_inf
from lazymc.errors import Arithmetic, brief, fail

FARTHEST = 38.0  # no coordinate beyond this has a tail probability that a float can hold
BY_CHANCE = "if some runs are bound to give such a value, rule them out first with `condition`."
RESCALE = (
    "keep the numbers within the range of floats: centre and scale the predictors, or narrow the "
    "priors."
)
IF_MISSING = " If the NaN comes from the data, leave out the missing values."


class Unknown:
    """Stands for a parameter while the choices that it depends on are integrated out."""

    def gather(self, items: list[Any]) -> Any:
        """What stands for an array of some numbers and unknowns, such as this one."""
        raise NotImplementedError


def stand_in(parameter: Any) -> Any:
    """A parameter; or, for an unknown one, a number that passes its checks."""
    return 0.5 if isinstance(parameter, Unknown) else parameter


class Site(Protocol):
    """The place where a distribution is being sampled."""

    def choose(self, part: int, dist: "Distribution") -> Any:
        """Make the choice numbered `part` of this site, from a distribution of one number."""

    def cancel(self, dist: "Distribution", value: float) -> None:
        """Take the latest choice's density out of the run's weight, which makes it improper."""


@dataclass(frozen=True)
class ComponentSite:
    """A site as one of `count` components sees it, with part numbers that no other uses."""

    site: Site
    index: int
    count: int

    def choose(self, part: int, dist: "Distribution") -> Any:
        return self.site.choose(1 + self.index + self.count * part, dist)

    def cancel(self, dist: "Distribution", value: float) -> None:
        self.site.cancel(dist, value)


class Distribution:
    """The base of all distributions.

    A subclass is a frozen dataclass whose fields are its parameters. It defines `log_density` (or
    `log_prob`) for one value and, to be sampled, `from_normal`; both see one number per parameter.
    The base class checks the parameters and handles arrays.
    """

    discrete: ClassVar[bool] = False  # whether its values are integers
    whole_values: ClassVar[bool] = False  # whether one value may be a sequence, a string, ...
    has_point_masses: ClassVar[bool] = False  # whether it may, even if it is not discrete
    smooth_inverse: ClassVar[bool] = False  # whether `from_normal` is quick to differentiate
    stable_spelling: ClassVar[str] = RESCALE  # the fix for parameters that overflow or round
    alternatives: ClassVar[tuple[str, ...]] = ()  # two parameters, of which just one is given
    family: ClassVar[int] = 0  # part of the address of a choice
    rules: ClassVar[dict[str, tuple[Rule, bool]]] = {}

    def __init_subclass__(cls) -> None:
        if "family" not in vars(cls):
            cls.family = text_code(cls.__qualname__)
        if "log_prob" in vars(cls) and "log_density" not in vars(cls):
            cls.log_density = vars(cls)["log_prob"]  # type: ignore[method-assign]
            del cls.log_prob
        give_tails(cls, cls.from_normal is not Distribution.from_normal)
        if "__init__" not in vars(cls) and (rules := declared_rules(cls)):
            cls.rules = cls.rules | rules
            for name, method in parameter_methods(
                cls.__name__, cls.rules, cls.alternatives
            ).items():
                if name not in vars(cls):
                    setattr(cls, name, method)
        if cls.alternatives and "__init__" not in vars(cls):
            make_required(cls, cls.alternatives[0])

    # --- What a subclass defines ---------------------------------------------------------------

    def log_density(self, x: Any) -> float:
        """The log density or mass at one value, and -inf outside the support."""
        fail(f"{type(self).__name__} does not define `log_prob`")

    def from_normal(self, z: float) -> Any:
        """The value whose coordinate is `z`. It never decreases with `z`."""
        fail(f"{type(self).__name__} cannot be sampled, as it does not define `from_normal`")

    def to_normal(self, x: Any) -> float:
        """The greatest coordinate whose value is at most `x`. By default, found by bisection."""
        low, high = -1.0, 1.0  # widened only as needed, since `from_normal` may fail far out
        while self.from_normal(low) > x:
            if low == -FARTHEST:
                return -math.inf
            low, high = max(low - 2.0, -FARTHEST), low
        while self.from_normal(high) <= x:
            if high == FARTHEST:
                return math.inf
            low, high = high, min(high + 2.0, FARTHEST)
        for _ in range(54):
            middle = (low + high) / 2
            if self.from_normal(middle) <= x:
                low = middle
            else:
                high = middle
        if self.discrete:
            return low
        # Halving leaves no derivative on a gradient tape. A last step of Newton's method does.
        slope = exp_or_inf(self.log_density(x) + 0.5 * low * low + LOG_SQRT_2PI)
        step: float = (x - self.from_normal(low)) * slope
        return low + step if abs(step) < 1e-9 else low

    def log_below(self, x: float) -> float:
        """`log_cdf` at one finite value, whole if discrete. `give_tails` supplies the default."""
        no_tail(self, x)

    def log_above(self, x: float) -> float:
        """`log_sf`, likewise."""
        no_tail(self, x)

    def check(self) -> None:
        """Call `refuse` if the parameters, each valid alone, do not go together."""

    def bounds(self) -> tuple[float, float] | None:
        """The ends of a continuous support. Without them, gradient moves go by `from_normal`."""
        return None

    def resolves(self, x: float) -> bool:
        """Whether floats near `x` are dense enough for the density to describe their chances.

        Where much of the mass rounds to a few floats, a choice is moved by its coordinate only.
        """
        return True

    def is_pole(self, x: float) -> bool:
        """Whether `x` is an end of the support at which the density grows without bound."""
        return False

    def is_point_mass(self, x: float) -> bool:
        """Whether `log_density` gives a probability at `x`, and not a density."""
        return self.discrete

    def from_number(self, number: float) -> Any:
        """A value, from the float that a trace holds for it."""
        return int(number) if self.discrete else number

    def compose(self, site: Site) -> Any:
        """Make a value. A distribution that is built from simpler choices overrides this."""
        return site.choose(0, self)

    def decompose(self, value: Any) -> list[float]:
        """The numbers that `compose` must choose, in order, to give a value. `init` needs it."""
        return [float(value)]

    def is_many(self, x: Any) -> bool:
        """With `whole_values`, whether `x` is a sequence of values rather than one value."""
        return False

    # --- What users call -----------------------------------------------------------------------

    def log_prob(self, x: Any) -> Any:
        """The log density or mass of each element of `x`, and -inf outside the support."""
        if self.whole_values:
            if self.is_many(x):
                return np.asarray([self.log_prob(item) for item in rows(x)])
            return self.log_density_or_nan(x)
        if isinstance(x, NUMBER) and not self.batched():
            return self.log_density_or_nan(x)
        shape = common_shape((x, *self.parameters()))
        if compiled():
            return self.log_densities_in_turn(x, shape)
        return self.log_densities(x, shape)

    def log_cdf(self, x: Any) -> Any:
        """The log probability of a value up to and including each element of `x`."""
        return log_tails(self, x, BELOW, lambda dist, value: dist.log_below(value))

    def log_sf(self, x: Any) -> Any:
        """The log probability of a value above each element of `x`."""
        return log_tails(self, x, ABOVE, lambda dist, value: dist.log_above(value))

    # --- What the language calls ---------------------------------------------------------------

    def log_likelihood(self, value: Any) -> float:
        """The summed log density of an observation; NaN if the observation holds a NaN."""
        if self.whole_values:
            if self.is_many(value):
                return self.log_likelihood_of_each(value)
            return self.log_density_or_nan(value)
        if not self.batched():
            if isinstance(value, list):
                return self.log_likelihood_of_each(value)
            if isinstance(value, NUMBER):
                number = value if compiled() or isinstance(value, float) else plain(value)
                return float(self.log_density(number)) if number == number else math.nan
        shape = shape_of(value)
        if not compiled():
            return float(self.log_densities(value, shape).sum())
        return self.log_total(self.spread_parameters(shape), spread(value, shape), size_of(shape))

    def log_total(self, flat: Any, xs: Any, count: int) -> float:
        """The sum of `element_log_density`, in compiled code. A subclass may have a quicker way."""
        total = 0.0
        for i in range(count):
            total = add_in_any_order(total, self.element_log_density(flat, xs, i))
        return total

    def log_likelihood_of_each(self, values: Any) -> float:
        """The sum of `log_likelihood` over a sequence."""
        total, quick = 0.0, not (compiled() or self.whole_values)
        for value in rows(values):
            if quick and type(value) is float and value == value:
                total += self.log_density(value)  # the commonest case, in a third of the time
                continue
            if not (
                compiled() or self.whole_values or isinstance(value, NUMBER) or is_sequence(value)
            ):
                as_numbers(values)  # which says where the stranger is
            total = add_in_any_order(total, Distribution.log_likelihood(self, value))
        return total

    def log_densities(self, x: Any, shape: Any) -> Any:
        """`log_densities_in_turn` for CPython, where a subclass may have a quicker way."""
        if type(self).element is not Distribution.element:
            return self.log_densities_in_turn(x, shape)
        flat, count = (spread(x, shape), *self.spread_parameters(shape)), size_of(shape)
        xs, *columns = (each if isinstance(each, list) else [each] * count for each in flat)
        dists = map(self.with_parameters, zip(*columns)) if self.batched() else [self] * count
        pairs = zip(dists, xs, strict=True)
        logs = [dist.log_density(one) if one == one else math.nan for dist, one in pairs]
        return np.array(logs, dtype=float).reshape(shape)

    def log_densities_in_turn(self, x: Any, shape: Any) -> Any:
        """The log density of each element of `shape`, to which `x` and the parameters broadcast."""
        xs, flat = spread(x, shape), self.spread_parameters(shape)
        result = np.empty(size_of(shape))
        for i in range(len(result)):
            result[i] = self.element_log_density(flat, xs, i)
        return result.reshape(shape)

    def element_log_density(self, flat: Any, xs: Any, index: int) -> float:
        """The log density of one element of the spread values `xs`, or NaN if it is NaN."""
        x = pick(xs, index)
        log_density = self.element(flat, index).log_density(x)
        return log_density if x == x else math.nan

    def log_density_or_nan(self, x: Any) -> float:
        """The log density at one value, or NaN if the value holds a NaN."""
        return math.nan if has_nan(x) else self.log_density(plain(x))

    def remembered(self) -> bool:
        """Whether `from_normal` is worth caching by the fields, which must then all be numbers."""
        return dataclasses.is_dataclass(self) and 0 < len(self.parameters()) == len(fields_of(self))

    def spread_parameters(self, shape: Any) -> Any:
        """Each parameter as one number, or as one for each element of `shape`."""
        return tuple(spread(value, shape) for value in self.parameters())

    def element(self, flat: Any, index: int) -> "Distribution":
        """The distribution of one element, given the result of `spread_parameters`."""
        if not self.batched():
            return self
        return self.with_parameters(tuple(pick(value, index) for value in flat))

    # --- Parameters; `parameter_methods` overrides the first five ------------------------------

    def __post_init__(self) -> None:
        self.check()

    def follows_rules(self) -> bool:
        """Whether each parameter, a single number, is valid alone."""
        return True

    def batched(self) -> bool:
        """Whether some parameter holds many numbers."""
        return False

    def parameters(self) -> tuple[Any, ...]:
        """The parameters that broadcast."""
        return ()

    def with_parameters(self, values: tuple[Any, ...]) -> "Distribution":
        """A copy with other `parameters`, unchecked."""
        return self

    def simplify_parameters(self) -> None:
        """Replace NumPy's single numbers, whose arithmetic is narrow, with Python's."""
        for name in self.rules:
            object.__setattr__(self, name, plain(getattr(self, name)))

    def check_elements(self) -> None:
        """Check the parameters of each element."""
        if not compiled():  # compiled code finds out from `follows_rules`
            self.check_alternatives()
        known = self.with_parameters(tuple(stand_in(value) for value in self.parameters()))
        shape = common_shape(known.parameters())
        if not compiled() and known.clearly_valid():
            return
        flat = known.spread_parameters(shape)
        if compiled() and type(self).check is Distribution.check:
            valid = True
            for i in range(size_of(shape)):  # with no way out, so that it vectorises
                valid &= known.element(flat, i).follows_rules()
            if valid:
                return
        for i in range(size_of(shape)):
            element = known.element(flat, i)
            if not compiled() and element.batched():
                fail(f"{self.describe()} needs numbers for its parameters")
            element.__post_init__()

    def clearly_valid(self) -> bool:
        """Whether all elements are valid, if that shows without making a distribution of each."""
        return type(self).check is Distribution.check and self.all_follow_rules()

    def all_follow_rules(self) -> bool:
        """Whether each number in each parameter is valid alone. Not compiled."""
        return all(
            optional
            if value is None
            else all(map(predicate(rule), as_numbers(value).ravel().tolist()))
            for value, (rule, optional) in zip(self.parameters(), self.rules.values())
        )

    def check_alternatives(self) -> None:
        """Refuse both or neither of two ways to give a parameter."""
        if self.alternatives and sum(getattr(self, x) is None for x in self.alternatives) != 1:
            self.refuse("give exactly one of `{}=` and `{}=`".format(*self.alternatives))

    def refuse_parameters(self) -> NoReturn:
        """Report the first parameter that breaks its rule."""
        name, rule = next(
            (name, rule)
            for name, (rule, _) in self.rules.items()
            if getattr(self, name) is not None and not predicate(rule)(getattr(self, name))
        )
        self.refuse(f"`{name}` must be {rule.words}", BY_CHANCE, blame(getattr(self, name), rule))

    def refuse(self, reason: str, fix: str = "", arithmetic: Arithmetic | None = None) -> NoReturn:
        """Report invalid parameters, at the user's line."""
        if arithmetic:
            advice = self.stable_spelling + (IF_MISSING if arithmetic is Arithmetic.NAN else "")
            fix = f"{advice} Or, {fix}" if fix else advice
        fail(f"{self.describe()} is not a distribution: {reason}", fix, arithmetic)

    def describe(self) -> str:
        """The distribution as a message should show it."""
        names = [f.name for f in dataclasses.fields(self) if f.init] if is_record(self) else []  # type: ignore[arg-type]
        values = {name: getattr(self, name) for name in names}
        shown = [
            f"{name}={value.describe() if isinstance(value, Distribution) else brief(value)}"
            for name, value in values.items()
            if value is not None
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


class OnTheLine(Distribution):
    """A distribution of any real number."""

    def bounds(self) -> tuple[float, float]:
        return -math.inf, math.inf


class AboveZero(Distribution):
    """A distribution of any positive number."""

    def bounds(self) -> tuple[float, float]:
        return 0.0, math.inf


def is_record(value: object) -> bool:
    """Whether a value is an instance of a dataclass."""
    return dataclasses.is_dataclass(value)
