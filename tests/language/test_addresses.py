"""Which choices count as the same from one run to the next."""

import functools
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import lazymc as lm
from lazymc import Bernoulli, Normal, Uniform, sample
from lazymc.language.model import Model
from lazymc.language.run import Run


def trace_of(model, *args):
    run = Run(key=1)
    Model(model, args).value(run)
    return run.new


def addresses(model, *args):
    return trace_of(model, *args).addresses


def without_source(text):
    scope = {"sample": sample, "Normal": Normal}
    exec(compile(textwrap.dedent(text), "<nowhere>", "exec"), scope)
    return scope["model"]


def noise():
    return sample(Normal(0, 1))


def test_the_arms_of_an_if_own_separate_choices():
    def model(flag):
        first = noise() if flag else noise()  # noqa: RUF034
        return first + noise()

    one, other = addresses(model, True), addresses(model, False)
    assert one[0] != other[0]
    assert one[1] == other[1]


def test_a_shared_site_has_an_address_for_each_family():
    def model(dist):
        return sample(dist)

    assert addresses(model, Bernoulli(0.4)) == addresses(model, Bernoulli(0.7))
    assert addresses(model, Normal(0, 1)) != addresses(model, Uniform(0, 1))


def by_for(n):
    for _ in range(n):
        noise()
    return noise()


def by_while(n):
    while n > 0:
        n -= 1
        noise()
    return noise()


def by_comprehension(n):
    return [noise() for _ in range(n)], noise()


def by_generator(n):
    return sum(noise() for _ in range(n)), noise()


def by_size(n):
    return sample(Normal(0, 1), size=n), noise()


def by_recursion(n):
    def down(k):
        return 0 if k == 0 else noise() + down(k - 1)

    return down(n), noise()


class Creature:
    def __init__(self, n):
        self.legs = [noise() for _ in range(n)]

    def __call__(self):
        return noise()


def by_class(n):
    return Creature(n)()


def by_partial(n):
    return functools.partial(by_for, n)()


LOOPS = [
    *(by_for, by_while, by_comprehension, by_generator),
    *(by_size, by_recursion, by_class, by_partial),
]


@pytest.mark.parametrize("model", LOOPS)
def test_a_longer_loop_keeps_its_earlier_choices_and_those_after_it(model):
    short, long = addresses(model, 2), addresses(model, 5)
    assert len(set(long)) == 6
    assert long[:2] == short[:2]
    assert long[-1] == short[-1]


@pytest.mark.parametrize("model", LOOPS)
def test_compiled_code_finds_the_same_addresses(model):
    # `infer` compares addresses with CPython's, and `native=True` makes a difference an error.
    with pytest.warns(lm.ConvergenceWarning):
        post = lm.infer(model, 3, kernel=lm.SingleSite(), draws=5, warmup=0, native=True, seed=1)
    assert np.all(post.draws.size == 4)


def test_the_order_of_loop_indices_matters():
    def model():
        return [[noise() for _ in range(30)] for _ in range(30)]

    assert len(set(addresses(model))) == 900


def test_a_comment_changes_no_address():
    def one():
        return noise(), noise()

    def other():
        # a comment, and other lines
        return (
            noise(),
            noise(),
        )

    assert addresses(one) == addresses(other)


def test_code_without_source_counts_its_choices_within_its_call():
    hidden = without_source("def model(n): return [sample(Normal(0, 1)) for _ in range(n)]")

    def model(n):
        return hidden(n), hidden(2)

    short, long = addresses(model, 1), addresses(model, 4)
    assert len(set(long)) == 6
    assert (long[0], long[-2:]) == (short[0], short[-2:])


def test_callbacks_get_an_address_each():
    def model():
        return sorted(range(5), key=lambda _: noise()), list(map(lambda _: noise(), range(5)))  # noqa: C417

    assert len(set(addresses(model))) == 10


def test_choices_are_named_after_what_they_are_assigned_to():
    def model():
        a, b = sample(Normal(0, 1)), lm.sample(Normal(0, 1))
        c = sample(Normal(0, 1), name="other")
        d = [sample(Normal(0, 1)) for _ in range(2)]
        return {"e": sample(Normal(0, 1)), "rest": a + b + c + sum(d) + sample(Normal(0, 1))}

    assert trace_of(model).names == ["a", "b", "other", "d", "d", "e", ""]


def test_a_method_may_use_super_and_private_names():
    class Base:
        def draw(self):
            return noise()

    class Derived(Base):
        __scale = 2.0

        def draw(self):
            return self.__scale * super().draw()

    assert len(addresses(lambda: Derived().draw())) == 1


def test_a_traceback_shows_the_users_own_line():
    def model():
        for _ in range(2):
            x = noise()
        return [x][3]

    with pytest.raises(IndexError) as error:
        lm.infer(model, seed=1)
    assert str(error.traceback[-1].statement).strip() == "return [x][3]"


SCRIPT = """\
import lazymc as lm
def model():
    x = lm.sample(lm.Normal(0, 1))
    lm.observe(lm.Normal(x, 1), 2.0)
    return x

post = lm.infer(model, seed=1, init={INIT})
print("RESULT", post.native, post.converged, abs(post.mean() - 1) < 4.5 * post.mcse())
"""


@pytest.mark.parametrize("how", ["-c", "-i"])
def test_a_model_works_from_the_command_line_and_the_prompt(how):
    script = SCRIPT.format(INIT='{"x": 0.0}' if how == "-c" else None)
    command = [sys.executable, how, *([script] if how == "-c" else [])]
    done = subprocess.run(command, input=script, capture_output=True, text=True, check=True)
    native, converged, right = done.stdout.split("RESULT")[1].split()[:3]
    assert (converged, right) == ("True", "True")
    assert native == "True" or how == "-i"


def test_a_model_in_a_notebook_cell_is_compiled():
    import linecache

    text, name = SCRIPT.format(INIT=None), "<ipython-input-1-0123456789ab>"
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    scope = {"__name__": "__main__"}
    exec(compile(text, name, "exec"), scope)
    assert scope["post"].native
    assert scope["post"].converged


def test_the_parts_of_neighbouring_choices_do_not_collide():
    def model():
        for _ in range(20):
            sample(lm.Dirichlet([1.0] * 4)), sample(lm.Dirichlet([1.0] * 4), size=3)

    assert len(set(addresses(model))) == 20 * 4 * 4
