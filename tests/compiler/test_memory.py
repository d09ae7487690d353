"""Memory starts small, grows without changing a draw, and is given back when a call ends."""

import threading
import weakref

import numpy as np
import pytest
from both_speeds import Abandoned, check, natively
from checking import assert_means, short_run

import lazymc as lm
from lazymc import Normal, observe, sample
from lazymc.compiler.frontend.program import Program
from lazymc.compiler.primitives import ARENA, STATE, WORKSPACE, survives
from lazymc.compiler.runtime import memory
from lazymc.compiler.runtime.stepper import Stepper
from lazymc.compiler.signatures import signature
from lazymc.compiler.stack import on_deep_stack
from lazymc.language.model import Model
from lazymc.transforms.analysis import analyse
from lazymc.transforms.slicing import Slice

pytestmark = short_run
TINY = {STATE: 1 << 12, ARENA: 1 << 12, WORKSPACE: 9 << 16}


@pytest.fixture
def mappings(monkeypatch):
    """The size of each mapping that is made, and a weak reference to it."""
    made, address_space = [], memory.address_space

    def noted(size):
        pages = address_space(size)
        made.append((size, weakref.ref(pages)))
        return pages

    monkeypatch.setattr(memory, "address_space", noted)
    return made


def rates(counts):
    levels = sample(Normal(0, 1), size=len(counts))
    observe(lm.Poisson(np.exp(levels)), counts)
    return levels.sum()


def location(y):
    x = sample(Normal(0, 1))
    observe(lm.StudentT(1e6, x, 1), y)
    return x


def hoard(n):
    return len([[i] for i in range(n)])


@pytest.mark.parametrize("area", TINY, ids=["state", "arena", "workspace"])
@pytest.mark.parametrize("kernel", [None, lm.NUTS()], ids=["default", "NUTS"])
def test_growth_changes_no_draw(area, kernel, monkeypatch):
    def fit():
        settings = {"draws": 30, "warmup": 60, "chains": 2, "seed": 1, "native": True}
        return lm.infer(rates, np.arange(300) % 5, kernel=kernel, **settings)

    expected, grown, grow = fit(), [], memory.Memory.grow
    monkeypatch.setitem(memory.FIRST_BYTES, area, TINY[area])
    monkeypatch.setattr(memory.Memory, "grow", lambda self: grown.append(self.short) or grow(self))
    post = fit()
    assert area in grown
    assert np.array_equal(post.values, expected.values)


def test_a_shortage_is_not_taken_for_a_failure_of_the_model():
    def step(outcomes):
        outcomes.append(survives(hoard, 1_000_000))

    def work():
        stepper, outcomes = Stepper(step, [True]), [True]
        stepper.run(outcomes, 2)
        return outcomes, stepper.abandoned

    assert on_deep_stack(work) == ([True] * 3, 0)


def test_the_result_of_a_call_into_cpython_gets_room():
    check(lambda n: float(np.bartlett(n).sum()), 3_000_000, calls=None, rtol=1e-9)


def test_memory_that_the_system_refuses_leaves_the_step_to_cpython(monkeypatch):
    address_space = memory.address_space

    def capped(size):
        if size > 40 << 20:
            raise OSError("Cannot allocate memory")
        return address_space(size)

    monkeypatch.setattr(memory, "address_space", capped)
    check(hoard, 100_000)
    with pytest.raises(Abandoned):
        natively(hoard, 3_000_000)


def test_a_finished_posterior_keeps_no_pages_and_can_be_extended(mappings):
    post = lm.infer(location, 1.0, seed=1, native=True)
    assert mappings
    assert not any(pages() is not None for _, pages in mappings)
    assert_means(post.extend(2000), value=0.5)
    assert not any(pages() is not None for _, pages in mappings)


def test_a_failed_call_keeps_no_pages(mappings):
    def fragile():
        return 1 // int(sample(lm.Uniform(0, 1)) > 1e-3)

    with pytest.raises(ZeroDivisionError):
        lm.infer(fragile, kernel=lm.Resample(1), draws=10**5, seed=1)
    assert mappings
    assert not any(pages() is not None for _, pages in mappings)


def test_threads_may_extend_one_posterior_at_once():
    post, longer = lm.infer(location, 1.0, seed=1, draws=100, native=True), []
    threads = [threading.Thread(target=lambda: longer.append(post.extend(20_000))) for _ in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    expected = post.extend(20_000).values
    assert [np.array_equal(each.values, expected) for each in longer] == [True] * 3


def test_a_dropped_program_is_freed(collect):
    def boxed(data, state):
        pair = ([data], 2.0)
        return pair[0][0] if data else pair

    main = weakref.ref(Program(boxed, signature(1.0), signature(None)).main)
    collect()
    assert main() is None


def test_fresh_closures_share_their_rewritten_code():
    def sliced(y):
        def model():
            observe(Normal(sample(Normal(0, 1)), 1), y)

        return Slice(analyse(Model(model, ()))).function()

    first, second = sliced(1.0), sliced(2.0)
    assert first.__code__ is second.__code__
    assert [each.__closure__[0].cell_contents for each in (first, second)] == [1.0, 2.0]
