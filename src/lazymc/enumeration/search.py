"""Runs a model once for each way in which its choices can fall."""

import math
from typing import Any, NoReturn

from lazymc.enumeration.enumerated import Enumerated, Tally
from lazymc.enumeration.query import USE_INFER, Query
from lazymc.errors import fail
from lazymc.language.model import Model

MOST_WORK = 10_000_000  # runs, choices and weights, in one enumeration
SURVEY_AFTER = 100_000  # this much work, the whole is estimated
DIVES, MARGIN = 31, 4


def search(model: Model, query: Query, paths: list[list[int]]) -> Enumerated:
    """The distribution of a model's values. Appends to `paths` one that leads to each value."""
    tally = Tally()
    results: list[Any] = []
    surveyed = False
    while True:
        possible = query.play(model, results)
        if possible and tally.add(results.pop(), query.log_prior + query.new.logw):
            paths.append(list(query.path))
        if not query.advance():
            break
        if query.work > SURVEY_AFTER and not surveyed:
            surveyed = True
            survey(model)
        if query.work > MOST_WORK:
            refuse_size(model)
    if not tally.values:
        fail(
            f"every run of {name_of(model)} has weight zero, so `exact` has no answer to give",
            "check that its conditions and observations can all be met, for these arguments.",
        )
    return tally.distribution()


def survey(model: Model) -> None:
    """Stop early if the enumeration is bound to be too large.

    The product of a dive's numbers of options is an unbiased estimate of the number of runs (Knuth
    1975). So it is `MARGIN` times too high at most once in `MARGIN` dives, and hardly ever in most.
    """
    too_large = 0
    for number in range(DIVES):
        dive = Query(dive=number + 1)
        dive.play(model, [])
        log_runs = sum(math.log(len(options.numbers)) for options in dive.options)
        too_large += log_runs + math.log(dive.work) > math.log(MARGIN * MOST_WORK)
    if too_large > DIVES // 2:
        refuse_size(model)


def name_of(model: Model) -> str:
    return f"`{getattr(model.function, '__name__', 'the model')}`"


def refuse_size(model: Model) -> NoReturn:
    fail(
        f"{name_of(model)} has too many runs for `exact`, whose limit is {MOST_WORK:,} choices "
        "and weights in all",
        USE_INFER,
    )
