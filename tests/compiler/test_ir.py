"""The typed IR: how it prints, and what the verifier catches."""

import textwrap

import pytest

from lazymc.compiler.frontend.program import Program
from lazymc.compiler.ir import Value, verify
from lazymc.compiler.types import FLOAT, INT, STR


def affine(x, n):
    return x * n + 1


def halve(x, n):
    while n > 0:
        x, n = x / 2, n - 1
    return x


def maybe(x, n):
    found = (x, n) if n else None
    return 0 if found is None else found[0]


def ir_of(function):
    return Program(function, FLOAT, INT).main


GOLDEN = {
    affine: """
        def affine -> float:
          b0(<affine>: <affine>, v0: float, v1: int):
            v2: float = convert v1
            v3: float = machine fmul v0 v2
            v4: float = convert <1>
            v5: float = machine fadd v3 v4
            return v5
    """,
    halve: """
        def halve -> float:
          b0(<halve>: <halve>, v0: float, v1: int):
            jump b1 v1 v0 <0>
          b1(v2: int, v3: float, v4: int):
            v5: int = convert <1>
            v6: int = machine add nsw v4 v5
            v7: int = convert <0>
            v8: bool = machine icmp sgt v2 v7
            branch b2 b3 v8
          b2():
            tick
            v9: float = convert <2>
            v10: float = machine fdiv v3 v9
            v11: int = convert <1>
            v12: int = checked sub v2 v11
            v13: tuple(float, int) = struct v10 v12
            v14: float = field 0 v13
            v15: int = field 1 v13
            jump b1 v15 v14 v6
          b3():
            count v4
            return v3
    """,
    maybe: """
        def maybe -> number:
          b0(<maybe>: <maybe>, v0: float, v1: int):
            v2: int = convert <0>
            v3: bool = machine icmp ne v1 v2
            branch b1 b2 v3
          b1():
            v4: tuple(float, int) = struct v0 v1
            jump b3 v4
          b2():
            jump b3 <None>
          b3(v5: tuple(float, int) | <None>):
            v6: bool = is <None> v5
            branch b4 b5 v6
          b4():
            jump b6 <None> <0>
          b5():
            v7: tuple(float, int) = convert v5
            v8: float = field 0 v7
            jump b6 v7 v8
          b6(v9: <None> | tuple(float, int), v10: number):
            return v10
    """,
}


@pytest.mark.parametrize("function", GOLDEN)
def test_printout(function):
    assert str(ir_of(function)) == textwrap.dedent(GOLDEN[function]).strip()


def use_an_undefined_value(function):
    function.blocks[1].instrs[0].args = (Value(INT),)


def drop_a_terminator(function):
    function.blocks[1].instrs.pop()


def pass_the_wrong_type(function):
    function.blocks[1].params[0].type = STR


def lose_a_block(function):
    function.blocks.pop()


@pytest.mark.parametrize(
    "fault", [use_an_undefined_value, drop_a_terminator, pass_the_wrong_type, lose_a_block]
)
def test_the_verifier_catches_a_planted_fault(fault):
    function = ir_of(halve)
    verify(function)
    fault(function)
    with pytest.raises(AssertionError, match="malformed"):
        verify(function)
