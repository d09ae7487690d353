"""The Chinese restaurant and Dirichlet processes, by stick-breaking (Sethuraman 1994)."""

import math
from collections.abc import Callable
from typing import Any

from lazymc.distributions import Beta, Categorical, Exponential, Positive, Uniform
from lazymc.language.addresses import sample
from lazymc.language.delayed import lasting, numbered
from lazymc.language.ownership import in_turn
from lazymc.language.roles import OVERFLOW, STICK, TABLE
from lazymc.language.run import current_run
from lazymc.processes.arguments import finite, refuse, sampler

THREADED = True
BLOCK = 12  # sticks are broken this many at a time
MOST_BLOCKS = 8
MOST_STICKS = MOST_BLOCKS * BLOCK


def crp(alpha: float, discount: float = 0.0) -> Callable[[], int]:
    """A function that seats one more customer of a Chinese restaurant, and gives the table.

    A table is the number of a stick, from 0, so the numbers in use may have gaps. Given the sticks
    customers are independent: each makes one categorical choice among a block of sticks, whose last
    option leads on to the next block.
    """
    if not 0 <= finite("`discount`", discount) < 1:
        margin = discount if discount < 0 else 1 - discount
        refuse(f"`discount` must be at least 0 and below 1, not {discount}", margin, Positive)
    if not finite("`alpha`", alpha) > -discount:
        refuse(f"`alpha` must be above {0 - discount:g}, not {alpha}", alpha + discount, Positive)

    declare(float(alpha), float(discount))
    blocks = numbered(lambda block: break_sticks(alpha + block * BLOCK * discount, discount))
    overflow = seating(alpha, discount)

    def next_table() -> int:
        for block in range(MOST_BLOCKS):
            table: int = sample(blocks(block), None, TABLE)
            if table < BLOCK:
                return block * BLOCK + table
        return MOST_STICKS + overflow()

    return lasting(next_table)


def declare(alpha: float, discount: float) -> None:
    declared = current_run().new.restaurants
    declared.append(alpha)
    declared.append(discount)


def break_sticks(alpha: float, discount: float) -> Categorical:
    """The choice among the first sticks of a restaurant, and all that remains after them."""
    shares, rest = [], 1.0
    for number in range(1, BLOCK + 1):
        if discount == 0:
            stick = sample(Exponential(alpha), None, STICK)  # a Beta(1, alpha), on a quicker scale
            share = -math.expm1(-stick)
        else:
            stick = sample(Beta(1 - discount, alpha + number * discount), None, STICK)
            share = stick
        shares.append(rest * share)
        rest *= 1 - share
    shares.append(rest)
    return Categorical(shares)


def seating(alpha: float, discount: float) -> Callable[[], int]:
    """A restaurant that counts its customers, for what remains after the last block.

    With a discount the sticks shrink so slowly that one customer could need billions of them. What
    remains is a restaurant again (Pitman and Yor 1997), and its customers are exchangeable, so it
    does not matter in which order delayed code asks for them.
    """
    weights: list[float] = []

    def next_table() -> int:
        in_turn()
        return seat_by_counts(weights, sample(Uniform(0, 1), None, OVERFLOW), alpha, discount)

    return next_table


def seat_by_counts(weights: list[float], seat: float, alpha: float, discount: float) -> int:
    """The table past the last block that a uniform number picks. Its weight grows by one."""
    remaining = seat * (sum(weights) + (alpha + MOST_STICKS * discount) + len(weights) * discount)
    for table in range(len(weights)):
        remaining -= weights[table]
        if remaining < 0:
            weights[table] += 1
            return table
    weights.append(1.0 - discount)
    return len(weights) - 1


def dirichlet_process(alpha: float, base: Any) -> Callable[[], Any]:
    """A function that draws from one random distribution, whose atoms come from `base`."""
    next_table, draw = crp(alpha), sampler(base)
    atom = numbered(lambda table: draw())
    return lambda: atom(next_table())
