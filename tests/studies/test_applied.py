"""Everyday models in several styles converge, on defaults, to the answers that NumPyro gives."""

import pytest
from checking import TOLERANCE
from reference import standard_errors_off
from reference.applied import ANSWERS, PROBLEMS

import lazymc as lm


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_it_converges_to_its_answer(name):
    model, args = PROBLEMS[name]
    post = lm.infer(model, *args, seed=1, workers=1, max_seconds=300)
    assert post.converged, str(post)
    errors = standard_errors_off(name, post, ANSWERS)
    assert max(errors.values()) < TOLERANCE, errors
