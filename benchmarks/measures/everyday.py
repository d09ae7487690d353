"""Ordinary models for timing the library's interfaces. None is a reference problem."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from peers.protocol import Array

import lazymc as lm
from lazymc import Bernoulli, Exponential, LogNormal, Normal, Poisson, condition, observe, sample


def counts(size: int) -> Array:
    """Made-up data for `decay`."""
    return np.random.default_rng(0).poisson(9 * np.exp(-np.arange(size) / size)).astype(float)


def decay(ys: Array) -> dict[str, float]:
    """Counts from a source that fades."""
    start, fading = sample(LogNormal(2, 0.5)), sample(Exponential(1.0))
    observe(Poisson(start * np.exp(-fading * np.arange(len(ys)) / len(ys))), ys)
    return {"start": start, "fading": fading, "half_life": math.log(2) / fading}


def records(size: int) -> Any:
    """The data of `decay` as a record array."""
    return np.rec.fromarrays([np.arange(size) / size, counts(size)], names="time,seen")


def decay_by_rows(rows: Any) -> float:
    start, fading = sample(LogNormal(2, 0.5)), sample(Exponential(1.0))
    for row in rows:
        observe(Poisson(start * math.exp(-fading * row.time)), row.seen)
    return fading


def forecast(days: int) -> Array:
    """A price on each of some days: few choices, and as many quantities as are wanted."""
    drift, swing = sample(Normal(0, 1)), sample(Normal(0, 1))
    observe(Normal(drift + swing, 1), 0.5)
    times = np.arange(1, days + 1) / days
    prices: Array = np.exp(drift * times + swing * np.sin(7 * times))
    return prices


def alarms(sensors: int) -> int:
    """How many sensors are faulty, given that one is. It has 2 ** sensors runs."""
    faulty = sum(sample(Bernoulli(0.1 + 0.01 * i)) for i in range(sensors))
    condition(faulty > 0)
    return int(faulty)


def tariff() -> Callable[[float], float]:
    """A price for each band of use, with no last band."""
    price = lm.mem(lambda band: sample(LogNormal(0, 0.3)))
    observe(Normal(price(0) + price(1), 0.3), 2.2)
    return lambda use: use * price(int(use))
