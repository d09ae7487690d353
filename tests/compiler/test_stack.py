"""Deep stacks leave the process as they found it, and pass Ctrl-C on."""

import _thread
import math
import signal
import sys
import threading
import time

import pytest

from lazymc.compiler import stack
from lazymc.compiler.stack import if_left_behind, in_parallel, notice_interrupt, on_deep_stack

pytestmark = pytest.mark.platform


@pytest.fixture
def keyboard(monkeypatch):
    """Ctrl-C raises, whatever started the tests, and none has been pressed lately."""
    monkeypatch.setattr(stack, "_last_absorbed", -math.inf)
    monkeypatch.setattr(stack, "GRACE_SECONDS", 30)
    monkeypatch.setattr(stack, "LAST_SECONDS", 30)
    monkeypatch.setattr(stack, "REPEAT_SECONDS", 30)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, usual)


def fit():
    """Presses Ctrl-C, and answers it as `infer` does."""
    if_left_behind(lambda: "salvaged")
    try:
        _thread.interrupt_main()
        while True:
            notice_interrupt()
            time.sleep(0.001)
    except KeyboardInterrupt:
        return "draws"


def test_a_second_ctrl_c_stops_a_loop_of_calls(keyboard):
    limit, results = sys.getrecursionlimit(), []
    with pytest.raises(KeyboardInterrupt) as stop:
        for _ in range(3):
            results.append(on_deep_stack(fit))
    assert results == ["draws"]
    assert stop.value.posterior == "draws"
    assert sys.getrecursionlimit() == limit


def test_a_later_ctrl_c_is_a_first_one(keyboard, monkeypatch):
    monkeypatch.setattr(stack, "REPEAT_SECONDS", 0)
    assert [on_deep_stack(fit) for _ in range(2)] == ["draws"] * 2


def test_a_second_ctrl_c_in_one_call_stops_its_threads_and_keeps_the_draws(keyboard):
    def stubborn():
        fit()
        try:
            time.sleep(0.1)
            _thread.interrupt_main()
            while True:
                time.sleep(0.001)
        except KeyboardInterrupt:
            return "draws"

    with pytest.raises(KeyboardInterrupt) as stop:
        on_deep_stack(stubborn)
    assert stop.value.posterior == "draws"


def test_overlapping_calls_leave_the_settings_as_they_were():
    usual, limit = threading.stack_size(1 << 20), sys.getrecursionlimit()
    first_in, second_in, first_out, seen = *(threading.Event() for _ in "abc"), []

    def first():
        on_deep_stack(lambda: (first_in.set(), second_in.wait()))
        first_out.set()

    (thread := threading.Thread(target=first)).start()
    first_in.wait()
    on_deep_stack(lambda: (second_in.set(), first_out.wait(), seen.append(sys.getrecursionlimit())))
    thread.join()
    assert threading.stack_size(usual) == 1 << 20
    assert seen == [stack.MOST_FRAMES]
    assert sys.getrecursionlimit() == limit


def test_a_recursion_limit_that_is_set_meanwhile_stays():
    limit = sys.getrecursionlimit()
    try:
        on_deep_stack(lambda: sys.setrecursionlimit(limit + 7))
        assert sys.getrecursionlimit() == limit + 7
    finally:
        sys.setrecursionlimit(limit)


def test_an_error_in_one_piece_of_work_waits_for_the_others():
    ended = []
    works = [lambda: 1 / 0, lambda: (time.sleep(0.1), ended.append(True))]
    with pytest.raises(ZeroDivisionError):
        on_deep_stack(lambda: in_parallel(works))
    assert ended
    assert on_deep_stack(lambda: in_parallel([lambda: 1, lambda: 2, lambda: 3])) == [1, 2, 3]
