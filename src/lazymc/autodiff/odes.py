"""A solve of an ODE as one operation of a tape. Only ever compiled.

A replay solves the equation afresh, with steps of its own, together with the derivatives of the
state by each operand that varies. The results are the rows of that larger solution. The tape calls
this code by its address, so only a model that has an ODE compiles it.
"""

from typing import Any

import numpy as np

from lazymc.autodiff import storage, tape
from lazymc.autodiff.equations import Paths, TapedEquation
from lazymc.autodiff.replay import Instruction, instruction, vector
from lazymc.autodiff.storage import adjoints, counters, values
from lazymc.compiler.interception import direct, substitutes
from lazymc.compiler.library.intrinsics import address_of, offset, require
from lazymc.compiler.primitives import attempt, outlined, transient
from lazymc.deferred import dataclass
from lazymc.ode import stepping
from lazymc.ode.problem import SOLVED, Problem, Solution
from lazymc.ode.vectors import items

# The operands are these settings, `atol`, `y0`, the times, and what the paths read.
START, END, RTOL, LONGEST_STEP, FIRST_STEP, SETTINGS = range(6)


@dataclass(frozen=True)
class Layout:
    size: int  # of the state
    times: int
    most_steps: int

    @property
    def first_of_y0(self) -> int:
        return SETTINGS + self.size

    @property
    def first_time(self) -> int:
        return SETTINGS + 2 * self.size

    def may_have_lane(self, k: int) -> bool:
        """Whether the state depends on an operand, other than by where steps and rows fall."""
        return k == START or (k >= self.first_of_y0 and not 0 <= k - self.first_time < self.times)

    def problem(self, operands: Any, y0: Any, keeps_steps: bool) -> Problem:
        return Problem(
            operands[START],
            operands[END],
            y0,
            operands[self.first_time : self.first_time + self.times].copy(),
            operands[RTOL],
            operands[SETTINGS : self.first_of_y0].copy(),
            self.most_steps,
            operands[LONGEST_STEP],
            operands[FIRST_STEP],
            keeps_steps,
        )


# --- Recording ---------------------------------------------------------------------------------


@substitutes(stepping.solve)
def solve(slope: Any, problem: Problem, stiff: bool) -> Solution:
    """A failure abandons the recording, and so counts as a divergence."""
    if not counters()[storage.RECORDING]:
        return stepping.solve_plainly(slope, problem, stiff)
    layout, paths = (
        Layout(len(problem.y0), len(problem.times), problem.most_steps),
        paths_of(problem),
    )
    steps, equation = begin(layout, paths, problem.keeps_steps, stiff)
    while not go_on(steps, equation, paths):
        first = counters()[storage.NODES]
        tokens: Any = paths.open(equation.values, layout.size)
        made: Any = np.empty(layout.size)
        slope.evaluate(tokens[0], tokens[1:].copy(), made._items)
        paths.close(first, made)
    return finish(layout, paths, steps, stiff)


@direct
def paths_of(problem: Problem) -> Paths:
    settings = [problem.start, problem.end, problem.rtol, problem.longest_step, problem.first_step]
    numbers = np.concatenate((np.array(settings), problem.atol, problem.y0, problem.times))
    return Paths([int(tape.node_of(number)) for number in numbers])


def values_of(paths: Paths) -> Any:
    return np.array([tape.value(node) for node in paths.operands])


@direct
def begin(layout: Layout, paths: Paths, keeps_steps: bool, stiff: bool) -> Any:
    operands, equation = values_of(paths), TapedEquation(layout.size, 0, 0)
    y0 = operands[layout.first_of_y0 : layout.first_time].copy()
    return stepping.stepping(equation, layout.problem(operands, y0, keeps_steps), stiff), equation


@direct
def go_on(steps: Any, equation: TapedEquation, paths: Paths) -> bool:
    """Solve as far as the paths allow, and say whether that is to the end."""
    code, lanes = np.array(paths.code, dtype=int), np.zeros(len(paths.operands), dtype=int)
    equation.load(code, np.array(paths.starts), values_of(paths), lanes)
    return attempt(steps.finish)


@direct
def finish(layout: Layout, paths: Paths, steps: Any, stiff: bool) -> Solution:
    """Record the solve, and give the model tokens for its rows."""
    solution, lanes, blocks = steps.solution(), [], 0
    require(solution.status == SOLVED)
    for k, node in enumerate(paths.operands):
        varies = not tape.is_constant(node)
        blocks += int(varies and layout.may_have_lane(k))
        lanes.append(0 if not varies else blocks if layout.may_have_lane(k) else -1)
    head = [layout.size, layout.times, layout.most_steps, blocks, len(paths.starts)]
    words, length = head + lanes + paths.starts + paths.code, (1 + blocks) * layout.size
    routine = address_of(replay_stiff, 0, 0, 0) if stiff else address_of(replay_plain, 0, 0, 0)
    call = tape.call_of(routine, paths.operands, layout.times * length, words)
    rows, ends = solution.rows, solution.steps
    for k in range(layout.times):
        for i in range(layout.size):
            rows[k, i] = tape.result_of(call, k * length + i, rows[k, i])
    for k in range(len(ends)):  # a replay would take other steps
        for i in range(1 + layout.size):
            ends[k, i] = tape.unknown(ends[k, i])
    if len(ends) > 0:
        ends[-1, 0], ends[-1, 1:] = tape.number_of(paths.operands[END]), rows[-1]
    return solution  # type: ignore[no-any-return]


# --- Replay ------------------------------------------------------------------------------------


@direct
def replay_plain(index: int, backwards: int, formulas: int) -> None:
    transient(replay, instruction(index), backwards, formulas, False)


@direct
def replay_stiff(index: int, backwards: int, formulas: int) -> None:
    transient(replay, instruction(index), backwards, formulas, True)


def replay(it: Instruction, backwards: int, formulas: int, stiff: bool) -> None:
    """It fails where the solve does, or needs a path that has not been recorded."""
    layout, equation, lanes = unpacked(it, formulas)
    if backwards:
        pass_back(it, layout, equation, lanes)
        return
    operands = vector(values(), it.a, it.c)
    y0 = first_state(operands, layout, equation, lanes)
    steps = stepping.stepping(equation, layout.problem(operands, y0, False), stiff)
    steps.finish()
    require(steps.status == SOLVED and steps.reached == layout.times)
    for i in range(it.length):
        values()[it.out + i] = items(steps.rows)[i]


@outlined
def unpacked(it: Instruction, formulas: int) -> tuple[Layout, TapedEquation, Any]:
    """From the words that `finish` has left. The lane of a time that varies is -1."""
    words = vector(values(), it.b + 1, int(values()[it.b])).astype(int)
    size, times, most_steps, blocks, count = words[:5]
    lanes, rest = words[5 : 5 + it.c], words[5 + it.c :]
    equation = TapedEquation(size, blocks, formulas)
    equation.load(rest[count:].copy(), rest[:count].copy(), vector(values(), it.a, it.c), lanes)
    return Layout(size, times, most_steps), equation, lanes


@outlined
def first_state(operands: Any, layout: Layout, equation: TapedEquation, lanes: Any) -> Any:
    """`y0` and its derivatives. A later start has the effect of a step back along the slope."""
    size = layout.size
    y0 = np.zeros((1 + equation.blocks) * size)
    for i in range(size):
        y0[i] = operands[layout.first_of_y0 + i]
        if (lane := lanes[layout.first_of_y0 + i]) > 0:
            y0[lane * size + i] = 1.0
    if lanes[START] > 0:
        slope: Any = np.empty(len(y0))
        equation(operands[START], y0, slope._items)
        y0[lanes[START] * size : (lanes[START] + 1) * size] = -slope[:size]
    return y0


@outlined
def pass_back(it: Instruction, layout: Layout, equation: TapedEquation, lanes: Any) -> None:
    size, length = layout.size, (1 + equation.blocks) * layout.size
    totals, slope = np.zeros(1 + equation.blocks), np.empty(length)
    for k in range(layout.times):
        given, time = offset(adjoints(), it.out + k * length), it.a + layout.first_time + k
        solved = vector(values(), it.out + k * length, length)
        for lane in range(1, len(totals)):
            for i in range(size):
                totals[lane] += given[i] * solved._items[lane * size + i]
        if lanes[layout.first_time + k] < 0:
            equation(values()[time], solved, slope._items)  # type: ignore[attr-defined]
            for i in range(size):
                adjoints()[time] += given[i] * slope[i]
    for k in range(len(lanes)):
        if lanes[k] > 0:
            adjoints()[it.a + k] += totals[lanes[k]]
