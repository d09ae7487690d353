"""What the tests of integrating out share."""

import copy

from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.execution.engine import Engine
from lazymc.language.model import Model
from lazymc.transforms.conjugacy.selection import Selection


def propose(walker):
    walker.hold_nothing()
    walker.evaluate()


def marginal_traces(function, *args):
    """A run with all integrated out that can be: in CPython, and as machine code."""

    def work():
        selection = Selection(Model(function, args), None)
        marginal = selection.marginal(always=True)
        assert marginal, selection.obstacles
        traces = []
        for native in (False, True):
            engine = Engine(marginal, native)
            walker = engine.walker(1)
            engine.run(propose, walker, 1)
            assert not any(stepper.abandoned for stepper in engine.steppers.values())
            traces.append(copy.deepcopy(walker.proposed))
        return traces

    return on_deep_stack(work)


def notes_on(function, *args):
    def work():
        selection = Selection(Model(function, args), None)
        selection.marginal(always=True)
        return "\n".join(selection.notes("Integrated out"))

    return on_deep_stack(work)
