"""The posteriordb problems of the benchmark converge to their answers on defaults."""

import pytest
from checking import TOLERANCE
from reference import MissingData, standard_errors_off
from reference.everyday import ANSWERS, PROBLEMS

import lazymc as lm


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_answers_are_of_what_stan_is_scored_on(name):
    assert {quantity.split("[")[0] for quantity in ANSWERS[name]} == set(PROBLEMS[name][2])


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_it_converges_to_its_answer(name):
    model, load, _ = PROBLEMS[name]
    try:
        args, _ = load()
    except MissingData as missing:
        pytest.skip(str(missing))
    post = lm.infer(model, *args, seed=1, workers=1, max_seconds=300)
    assert post.converged, str(post)
    assert set(post.verdict.summaries) == set(ANSWERS[name])
    errors = standard_errors_off(name, post, ANSWERS)
    assert max(errors.values()) < TOLERANCE, errors
