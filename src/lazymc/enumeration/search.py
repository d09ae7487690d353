"""Runs a model once for each way in which its choices can fall."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

from lazymc.compiler.primitives import intercepted
from lazymc.enumeration.enumerated import Enumerated, Tally
from lazymc.enumeration.options import USE_INFER
from lazymc.enumeration.query import Query, too_large
from lazymc.errors import fail
from lazymc.language.model import Model

MOST_WORK = 10_000_000  # runs, choices and weights, in one enumeration
SURVEY_SHARE = 0.01  # of the most work: after so much, the whole is estimated
DIVES, MARGIN = 31, 4


def search(
    model: Model,
    query: Query,
    paths: list[list[int]],
    tolerance: float = 0.0,
    most_work: int = MOST_WORK,
) -> Enumerated:
    """The distribution of a model's values. Fills `paths` with one that leads to each value."""
    query.floor = first_floor(tolerance)
    while True:
        tally, weighed = sweep(model, query, paths, most_work)
        if query.missing <= tolerance:
            break
        query.floor = next_floor(query.floor, query.missing, tolerance)
    if not tally.values:
        refuse_impossible(model.function, query.missing)
    if intercepted() and tolerance == 0 and not weighed:  # spare a tape a total that is 1
        return tally.scaled(0.0, 0.0, 0.0)
    return tally.distribution(query.missing)


def first_floor(tolerance: float) -> float:
    """The least log prior of a listed run. It is lowered until little enough is left out."""
    return math.log(tolerance) if tolerance > 0 else -math.inf


def next_floor(floor: float, missing: float, tolerance: float) -> float:
    return floor + math.log(max(tolerance / missing / 2, 0.01))


def sweep(model: Model, query: Query, paths: list[list[int]], most_work: int) -> tuple[Tally, bool]:
    """The weight of each value, from the runs above the floor; and whether any was weighed."""
    tally, query.missing = Tally(), 0.0
    results: list[Any] = []
    weighed = surveyed = False
    paths.clear()
    while True:
        possible = query.play(model, results)
        weighed = weighed or not possible or query.new.passed > 0
        if possible and tally.add(results.pop(), query.log_prior + query.new.logw):
            paths.append(list(query.path))
        if not query.advance():
            return tally, weighed
        if query.work > SURVEY_SHARE * most_work and not surveyed:
            surveyed = True
            survey(model, query, most_work)
        if query.work > most_work:
            refuse_size(model.function)


def survey(model: Model, query: Query, most_work: int) -> None:
    """Stop early if the enumeration is bound to be too large.

    The product of a dive's numbers of options is an unbiased estimate of the number of runs (Knuth
    1975). So it is `MARGIN` times too high at most once in `MARGIN` dives, and hardly ever in most.
    """
    too_many = 0
    for number in range(DIVES):
        dive = Query(dive=number + 1, floor=query.floor, depth=query.depth)
        dive.play(model, [])
        log_runs = sum(math.log(len(options.numbers)) for options in dive.options)
        too_many += log_runs + math.log(dive.work) > math.log(MARGIN * most_work)
    if too_many > DIVES // 2:
        refuse_size(model.function)


def name_of(function: Callable[..., Any]) -> str:
    inner = getattr(function, "func", function)  # of a partial
    return str(getattr(inner, "__name__", type(inner).__name__))


def refuse_impossible(function: Callable[..., Any], missing: float) -> NoReturn:
    fail(
        f"every run of `{name_of(function)}`{' within the tolerance' * (missing > 0)} has weight "
        "zero, so `exact` has no answer to give",
        "check that its conditions and observations can all be met, for these arguments.",
    )


def refuse_size(function: Callable[..., Any]) -> NoReturn:
    too_large(
        f"`{name_of(function)}` has too many runs for `exact`, whose limit is {MOST_WORK:,} "
        "choices and weights in all",
        USE_INFER,
    )
