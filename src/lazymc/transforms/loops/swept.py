"""A model that can sweep its loops."""

from dataclasses import field, is_dataclass
from typing import Any, ClassVar

from lazymc.compiler.primitives import attempt
from lazymc.deferred import dataclass
from lazymc.language.model import Model
from lazymc.language.run import RUN, Run
from lazymc.language.sweeping import CLUSTERS, NO_SWEEP, SHARES
from lazymc.transforms.agreement import AS_WRITTEN, is_checked, on_whole, require_equal
from lazymc.transforms.loops.eligibility import Loops
from lazymc.transforms.loops.rewriting import sweeping_function
from lazymc.transforms.slicing import Slice, Sliced


@dataclass(frozen=True)
class Swept(Sliced):
    """If the run asks, `sweep` first changes the values that it holds, keeping the posterior.

    The run that follows must be accepted. It drops the choices that are no longer read.
    """

    sweep: Any = field(kw_only=True)  # None if the proposals below are all that it has
    outer_sweep: Any = field(default=None, kw_only=True)  # of the loops around those of `sweep`
    conditional: Any = field(default=None, kw_only=True)  # then redraws the conjugate choices
    shares: Any = field(default=None, kw_only=True)  # makes the proposal of that way
    clusters: Any = field(default=None, kw_only=True)  # likewise
    redrawn: tuple[str, ...] = field(default=(), kw_only=True)  # names: drawn along with a sweep
    sweeps: ClassVar[bool] = True

    def gibbs_names(self) -> tuple[str, ...]:
        return self.redrawn

    def has_exact_updates(self) -> bool:
        """A sweep of its loops is a function, and one by its tables is a record."""
        return bool(self.clusters) or is_dataclass(self.sweep)

    def __call__(self, run: Run) -> None:
        if self.shares is not None and run.sweep.way == SHARES:
            self.shares(run)
            return
        if self.clusters is not None and run.sweep.way == CLUSTERS:
            self.clusters(run)
            return
        sweeping = run.sweep.way not in (NO_SWEEP, AS_WRITTEN)
        if self.sweep is not None and sweeping:
            outer, run.aside.logw = RUN.get(), run.old.logw
            if self.outer_sweep is not None and run.sweep.outer:
                attempt(Model(self.outer_sweep, self.args).value, run)
            else:
                attempt(Model(self.sweep, self.args).value, run)
            RUN.set(outer)
            if is_checked(run.key):
                self.check_sweep(run)
        if self.conditional is not None and sweeping and run.sweep.beta == 1:
            self.conditional(run)
            on_whole(self.as_sliced, run)
        else:
            self.as_sliced(run)

    def check_sweep(self, run: Run) -> None:
        """Check that the whole run changes as the iterations that were run apart did."""
        work = run.work
        self.as_sliced(run)
        size = abs(run.old.logw) + sum([abs(log_prior) for log_prior in run.old.log_priors])
        require_equal(run.new.logw + run.log_prior_ratio, run.aside.logw, size)
        run.work = work

    def as_sliced(self, run: Run) -> None:
        Sliced.__call__(self, run)


def swept(model: Model, cut: Slice) -> tuple[Swept | None, list[str]]:
    """The model, sliced and able to sweep, if some loop allows that; and a sentence on each."""
    loops = Loops(cut)
    if not loops.inner:
        return None, loops.notes
    nested = any(loop not in loops.inner for loop in loops.outer)
    local = Swept(
        *(model.function, model.args, model.reject_on, model.probes),
        weights=cut.function(),
        sweep=sweeping_function(cut, loops.inner),
        outer_sweep=sweeping_function(cut, loops.outer) if nested else None,
    )
    return local, loops.notes
