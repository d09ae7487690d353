"""The Indian buffet process, in a form whose customers are independent given the dishes.

The chances p of the dishes are a Poisson process of intensity alpha / p (Teh, Görür and Ghahramani
2007). There are infinitely many, so a customer cannot toss a coin for each. Instead the intensity
is split in two. In terms of the hazard h = -log(1 - p), the part alpha exp(-RARITY h) / h is a
gamma process: a customer makes a Poisson number of visits to it, and each picks a dish as in a
Chinese restaurant. What is left has finitely many dishes, all the popular ones among them, and gets
a coin for each.
"""

import math
from collections.abc import Callable

from lazymc.distributions import Bernoulli, Exponential, Gamma, Poisson, Positive
from lazymc.language.addresses import sample
from lazymc.language.delayed import lasting, lazy
from lazymc.language.roles import RARE_COUNT
from lazymc.processes.arguments import finite, refuse
from lazymc.processes.restaurant import crp

THREADED = True
RARITY = 64.0  # about one serving in this many is of a rare dish


def ibp(alpha: float) -> Callable[[], list[int]]:
    """A function that serves one more customer, `alpha` dishes on average, and lists them.

    The list is increasing. Dishes are numbered from 0, and the numbers in use may have gaps.
    """
    if not finite("`alpha`", alpha) > 0:
        refuse(f"`alpha` must be above 0, not {alpha}", alpha, Positive)
    menu = lazy(lambda: popular_dishes(alpha))
    appetite = lazy(lambda: sample(Gamma(alpha, rate=RARITY), name="appetite"))
    rare_dish = crp(alpha)

    def next_plate() -> list[int]:
        chances = menu()
        plate: list[int] = []
        for dish, chance in enumerate(chances):
            if chance > 0 and sample(Bernoulli(chance), name="takes_dish"):
                plate.append(dish)
        for _ in range(sample(Poisson(appetite()), name=RARE_COUNT)):
            dish = len(chances) + rare_dish()
            if dish not in plate:
                plate.append(dish)
        plate.sort()
        return plate

    return lasting(next_plate)


def popular_dishes(alpha: float) -> list[float]:
    """The chances of the dishes outside the gamma process, decreasing; 0 for a number not in use.

    They are thinned from candidates of intensity alpha min(1 / p, RARITY), which bounds theirs.
    """
    bend = math.log(RARITY)
    chances: list[float] = []
    depth = 0.0
    while True:
        depth += sample(Exponential(alpha), name="dish_gap")
        chance = math.exp(-depth) if depth < bend else (bend + 1 - depth) / RARITY
        if chance <= 0:
            return chances
        hazard = -math.log1p(-min(chance, 1 - 1e-16))
        log_rare_share = math.log(math.expm1(hazard) / hazard) - RARITY * hazard
        kept = -math.expm1(log_rare_share) / min(1.0, RARITY * chance)
        chances.append(chance if sample(Bernoulli(min(kept, 1.0)), name="on_menu") else 0.0)
