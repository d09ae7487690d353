"""The reference problems: models, data and independently known answers. See README.md.

Seven problems use public data that is not part of this repository. They are available when the
environment variable `LAZYMC_DATA` names a folder that holds it.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from reference import models

HERE = Path(__file__).resolve().parent
ANSWERS = json.loads((HERE / "answers.json").read_text(encoding="utf-8"))


class MissingData(LookupError):
    """A problem's data is not in the repository, nor in the folder `LAZYMC_DATA`."""


def data_file(name: str) -> Path:
    for folder in filter(None, (HERE / "data", os.environ.get("LAZYMC_DATA"))):
        if (path := Path(folder) / f"{name}.json").exists():
            return path
    raise MissingData(f"set LAZYMC_DATA to a folder that holds {name}.json")


def fields(name: str, *keys: str) -> tuple[Any, ...]:
    data = json.loads(data_file(name).read_text(encoding="utf-8"))
    return tuple(data[key] for key in keys)


def arrays(name: str, *keys: str) -> tuple[Any, ...]:
    return tuple(np.array(column, dtype=float) for column in fields(name, *keys))


PROBLEMS: dict[str, tuple[Callable[..., Any], Callable[[], tuple[Any, ...]]]] = {
    "rectangle": (models.rectangle, lambda: fields("rectangle", "x", "y")),
    "booleans_hard": (models.booleans_hard, lambda: ()),
    "booleans_soft": (models.booleans_soft, lambda: ()),
    "linreg": (models.linreg, lambda: fields("linreg", "x", "y")),
    "piecewise": (models.piecewise, lambda: fields("seven_points", "x", "y")),
    "coal": (models.coal, lambda: fields("coal", "years", "counts")),
    "dp_small": (models.dp_small, lambda: fields("dp_small", "y")),
    "dp_galaxies": (models.dp_galaxies, lambda: fields("galaxies", "y")),
    "hmm": (models.hmm, lambda: fields("hmm", "y")),
    "grammar": (models.grammar, lambda: fields("grammar", "x", "y")),
    "wiener": (models.wiener, lambda: fields("seven_points", "x", "y")),
    "gp": (models.gp, lambda: fields("seven_points", "x", "y")),
    "geometric_depth": (models.geometric_depth, lambda: (6.0,)),
    "branch_support": (models.branch_support, lambda: (0.8,)),
    "bimodal": (models.bimodal, lambda: ()),
    "funnel": (models.funnel, lambda: ()),
    "narrow": (models.narrow, lambda: (8.0,)),
    "rare_constraint": (models.rare_constraint, lambda: ()),
    "ibp_prior": (models.ibp_prior, lambda: (10,)),
    "rsa_scalar": (models.rsa_scalar, lambda: ("some",)),
    "eight_schools": (models.eight_schools, lambda: arrays("eight_schools", "y", "sigma")),
    "kidscore_momiq": (
        models.kidscore_momiq,
        lambda: arrays("kidscore_momiq", "mom_iq", "kid_score"),
    ),
    "arK": (models.ar_k, lambda: fields("arK", "K", "y")),
    "garch11": (models.garch11, lambda: fields("garch11", "y", "sigma1")),
    "low_dim_gauss_mix": (models.low_dim_gauss_mix, lambda: arrays("low_dim_gauss_mix", "y")),
}


def problem(name: str) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """A model and its arguments."""
    model, load = PROBLEMS[name]
    return model, load()


def standard_errors_off(
    name: str, post: Any, answers: dict[str, Any] = ANSWERS
) -> dict[str, float]:
    """How far each mean of a posterior is from its answer, in their joint standard errors.

    A posterior gives no error where a tail looks too heavy, as half of all exact samples of the
    funnel's `x1` do. The lesser of its own and the answer's standard deviation then gives it.
    """

    def error(quantity: str, sd: float) -> float:
        own = post.mcse(quantity)
        if np.isnan(own):
            return min(sd, np.std(post[quantity])) / np.sqrt(post.ess(quantity))
        return own

    known = {k: v for k, v in answers[name].items() if isinstance(v, dict) and "mean" in v}
    return {
        quantity: abs(post.mean(quantity) - answer["mean"])
        / np.hypot(error(quantity, answer["sd"]), answer.get("mcse", 1e-6 * answer["sd"]))
        for quantity, answer in known.items()
    }
