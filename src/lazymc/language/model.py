"""A model with its data, as a function from one trace to the next."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

from lazymc.deferred import dataclass
from lazymc.errors import ModelError
from lazymc.language.addresses import ROOT, at
from lazymc.language.probes import Probe
from lazymc.language.results import flatten
from lazymc.language.run import RUN, Rejected, Run
from lazymc.language.trace import Trace


@dataclass(frozen=True)
class Model:
    """The user's function and its arguments. Exceptions in `reject_on` count as weight zero."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    reject_on: tuple[type[BaseException], ...] = ()
    probes: tuple[Probe, ...] = ()  # their answers follow the numbers of the returned value

    # A transformed model may make only some of the choices, and give only the weight. It makes
    # all of them, as the model is written, when the run is `describing` a draw.
    partial: ClassVar[bool] = False
    takes_any_run: ClassVar[bool] = True  # whether `weigh` takes any kind of run, as gradients need
    sweeps: ClassVar[bool] = False  # whether it has Gibbs updates, which a run can ask for

    def gibbs_names(self) -> tuple[str, ...]:
        """The names of the continuous choices that its Gibbs updates draw exactly."""
        return ()

    def summed_labels(self, trace: Trace) -> int:
        """How many discrete choices are summed out of a state."""
        return 0

    def has_exact_updates(self) -> bool:
        """Whether its discrete choices are summed out, or drawn from their tables."""
        return False

    def value(self, run: Run) -> Any:
        """Run the model, filling `run.new`. Raises `Rejected` if the weight is zero."""
        run.start()
        outer = RUN.get()
        RUN.set(run)
        try:
            value = at(self.function, ROOT)(*self.args)
        except self.reject_on as error:
            if isinstance(error, ModelError) and ModelError not in self.reject_on:
                raise
            name = type(error).__name__
            run.errors[name] = run.errors.get(name, 0) + 1
            run.reject()
        finally:
            RUN.set(outer)
        if run.new.logw == -math.inf:  # the model swallowed the rejection with a bare `except`
            raise Rejected
        return value

    def weigh(self, run: Run) -> None:
        """Make the choices and the weight that a move needs."""
        self.value(run)

    def __call__(self, run: Run) -> None:
        """Run the model, and describe what it returned if the run asks for that."""
        value = self.value(run)
        if run.recording or run.describing:
            trace = run.new
            trace.numbers.clear()
            trace.shape = flatten(value, trace.numbers)
            if len(self.probes) > 0:
                run.new = run.aside  # for any choices that only the probes read
                run.new.clear()
                for probe in self.probes:
                    probe.ask(value, trace.numbers)
                run.new = trace
            trace.recorded = True
