"""What the statistical tests share."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import reference

# A correct sampler misses by this many standard errors about once in 150,000 tries.
TOLERANCE = 4.5
HEAVY_TAILED = {("funnel", "x1")}  # only these may have a mean without a standard error

short_run = pytest.mark.filterwarnings("ignore::lazymc.ConvergenceWarning")


def planted(names, bugs, quick=1):
    """Parametrise a test by bugs that it plants. All but the first few are marked as slow.

    Such a test shows that another has the power to fail. That other covers the library's code.
    """
    later = [pytest.param(*bug, marks=pytest.mark.slow) for bug in bugs[quick:]]
    return pytest.mark.parametrize(names, [*bugs[:quick], *later])


def assert_means(post, **expected):
    """The run converged, and its means are right to within an error that is itself small."""
    assert post.converged, str(post)
    for name, truth in expected.items():
        mean, error = post.mean(name), post.mcse(name)
        spread = np.nanstd(np.asarray(post[name], dtype=float))
        assert error < 0.07 * spread, f"{name} is too noisy to tell right from wrong"
        assert abs(mean - truth) <= TOLERANCE * error, f"{name} is {mean} +- {error}, not {truth}"


def problem(name):
    """A reference model and its arguments; the test is skipped if the data is not at hand."""
    try:
        return reference.problem(name)
    except reference.MissingData as missing:
        pytest.skip(str(missing))


def assert_matches_reference(name, post):
    assert post.converged, str(post)
    errors = reference.standard_errors_off(name, post)
    assert all(error <= TOLERANCE for error in errors.values()), errors
    assert {(name, x) for x in errors if np.isnan(post.mcse(x))} <= HEAVY_TAILED


def position(function, text):
    """A pattern for "file.py:line", at the first line of `function` that holds `text`."""
    lines, first = inspect.getsourcelines(function)
    number = next(n for n, line in enumerate(lines, start=first) if text in line)
    return rf"{re.escape(Path(function.__code__.co_filename).name)}:{number}\b"


def partitions(items):
    """Every way to part a list into blocks."""
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [items[:1], *rest]
        for i, block in enumerate(rest):
            yield [*rest[:i], items[:1] + block, *rest[i + 1 :]]
