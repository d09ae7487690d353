"""Makes the transformation that the planner has chosen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lazymc.compiler.ir import CompileError
from lazymc.compiler.runtime.unit import Native
from lazymc.inference.planning.plan import Transformation, plan_transformations
from lazymc.language.model import Model
from lazymc.language.roles import RESTAURANT
from lazymc.language.run import Run
from lazymc.transforms.analysis import analyse
from lazymc.transforms.conjugacy.selection import Selection
from lazymc.transforms.effects import Unknown
from lazymc.transforms.loops.exposing import with_helpers, with_local_loops
from lazymc.transforms.loops.swept import Swept, swept
from lazymc.transforms.profile import profile
from lazymc.transforms.slicing import Slice, sliced

if TYPE_CHECKING:
    from lazymc.kernels.gibbs.dependence import FactorGraph
    from lazymc.kernels.gibbs.dirichlet import Shares
    from lazymc.kernels.gibbs.discrete_marginal import DiscreteMarginal
    from lazymc.kernels.gibbs.mixture_search import Mixture
    from lazymc.kernels.gibbs.mixtures import MixtureGibbs

INTEGRATED = "Integrated out"
REDRAWN = "Drawn from their conditional distribution after each sweep"
SUMMED = "Summed out: {:,} discrete choices, whose tables take {} runs."
RESIZED = "Summed out: {:,} discrete choices, whose number of values varies, up to {}."
BLOCKED = "Blocked Gibbs updates: {:,} discrete choices, in {} blocks."
COLLAPSED_GIBBS = "Collapsed Gibbs and split-merge moves: the clusters of {:,} points."
AUXILIARY_GIBBS = "Gibbs moves with auxiliary atoms: the clusters of {:,} points."
LEFT_IN = "Not integrated out, as it would not pay"

Transformed = tuple[Model, list[str]]  # with a sentence on each transformation


def transformed(model: Model, collapsing: bool = True) -> Transformed:
    """The model that chains should run: that of the first planned transformation that applies.

    The result depends on the model's code and data alone, so that another process finds the same.
    """
    plan = plan_transformations(profile(model), bool(model.reject_on), collapsing)
    builder = Builder(model, plan)
    attempts: dict[Transformation, Callable[[], Transformed | None]] = {
        Transformation.CLUSTER_MOVES: builder.with_cluster_moves,
        Transformation.SUM_OUT_IF_CHEAP: lambda: builder.summed_out(only_if_cheap=True),
        Transformation.INTEGRATE_OUT: builder.integrated_out,
        Transformation.SUM_OUT: builder.summed_out,
        Transformation.SWEEP: builder.with_sweeps,
        Transformation.SLICE: builder.sliced,
    }
    return next(filter(None, (attempts[step]() for step in plan)))


class Builder:
    """Each transformation of one model, or None if it does not apply. No analysis is done twice."""

    def __init__(self, model: Model, plan: tuple[Transformation, ...]) -> None:
        self.model, self.plan = model, plan
        self.cut: Slice | None = None
        self.obstacles: list[str] = []  # to slicing
        try:
            self.cut = Slice(analyse(model))
        except Unknown as reasons:
            self.obstacles = list(reasons.args)
        self.weights = self.cut.function() if self.cut else model.function

    @cached_property
    def selection(self) -> Selection:
        return Selection(self.model, self.cut)

    @cached_property
    def mixture(self) -> Mixture | None:
        searching = Transformation.CLUSTER_MOVES in self.plan
        return mixture_in(Model(self.weights, self.model.args)) if searching else None

    @cached_property
    def graph(self) -> FactorGraph | None:
        if Transformation.CLUSTER_MOVES not in self.plan or self.mixture:
            return None
        from lazymc.kernels.gibbs.dependence import factor_graph

        return factor_graph(Model(self.weights, self.model.args))

    @cached_property
    def summed(self) -> DiscreteMarginal | None:
        if not self.graph:
            return None
        from lazymc.kernels.gibbs.discrete_marginal import discrete_marginal

        return discrete_marginal(self.model, self.weights, self.graph)

    @cached_property
    def inlined(self) -> Slice | None:
        """The slice, with helpers' loops in place of their calls if those might be swept."""
        sweeping = Transformation.SWEEP in self.plan
        return with_helpers(self.model, self.cut) if self.cut and sweeping else self.cut

    @cached_property
    def loops(self) -> tuple[Swept | None, list[str]]:
        if self.inlined is None or Transformation.SWEEP not in self.plan:
            return None, []
        return swept(self.model, with_local_loops(self.model, self.inlined))

    def on_slicing(self, cut: Slice | None) -> list[str]:
        return sliced(self.model, cut)[1] if cut else self.obstacles

    def with_cluster_moves(self) -> Transformed | None:
        if not (self.mixture and self.mixture.suffices):
            return None
        model = unswept(self.model, self.weights)
        return with_gibbs_moves(model, self.selection, self.mixture, self.on_slicing(self.cut))

    def summed_out(self, only_if_cheap: bool = False) -> Transformed | None:
        """Where that is dear, sweeps of the model's own loops do better."""
        summed = self.summed
        if not (summed and (summed.is_cheap() if only_if_cheap else not self.loops[0])):
            return None
        numbering = summed.block.numbering
        note = SUMMED.format(numbering.count, len(summed.block.levels))
        if numbering.is_resized():
            note = RESIZED.format(numbering.count, summed.blocks[-1].sizes.max())
        return summed, [*(self.on_slicing(self.cut) if self.cut else []), note]

    def integrated_out(self) -> Transformed | None:
        marginal = self.selection.solved() or self.selection.marginal()
        return (marginal, self.obstacles + self.selection.notes(INTEGRATED)) if marginal else None

    def with_sweeps(self) -> Transformed | None:
        (local, notes), graph, mixture = self.loops, self.graph, self.mixture
        windowed = graph and graph.numbering.with_counts and graph.complete and graph.fixed
        if graph and (windowed or not local):
            from lazymc.kernels.gibbs.blocked import blocked_gibbs

            if gibbs := blocked_gibbs(self.weights, graph):
                local = replace(unswept(self.model, self.weights), sweep=gibbs)
                notes = [BLOCKED.format(len(graph.sizes), len(gibbs.blocks))]
        if not (local or mixture):
            return None
        local = local or unswept(self.model, self.weights)
        if mixture and local.weights is not self.weights:  # it may make other choices
            mixture = mixture_in(Model(local.weights, self.model.args))
        notes = self.on_slicing(self.inlined) + notes
        return with_gibbs_moves(local, self.selection, mixture, notes)

    def sliced(self) -> Transformed:
        lean, notes = sliced(self.model, self.inlined) if self.inlined else (None, self.obstacles)
        if Transformation.INTEGRATE_OUT in self.plan:
            notes = notes + self.selection.notes(LEFT_IN)
        return lean or self.model, notes + self.loops[1]


def mixture_in(model: Model) -> Mixture | None:
    """What is found of an infinite mixture, if its move compiles."""
    from lazymc.kernels.gibbs.mixture_search import find_mixture

    found = find_mixture(model)
    return found if found and proposal(found.gibbs) else None


def proposal(maker: MixtureGibbs | Shares) -> Native | None:
    """Its machine code. Its probes call `log_prob`, which a run of the model need not."""
    try:
        return Native(type(maker).__call__, maker, Run())
    except CompileError:
        return None


def unswept(model: Model, weights: Any) -> Swept:
    parts = (model.function, model.args, model.reject_on, model.probes)
    return Swept(*parts, weights=weights, sweep=None)


def with_gibbs_moves(
    model: Swept, selection: Selection, mixture: Mixture | None, notes: list[str]
) -> tuple[Swept, list[str]]:
    """A model with the updates that go with its sweeps."""
    drawn, names = set[str](), {name for name, _ in selection.labels}
    if mixture:
        gibbs = mixture.gibbs
        model = replace(model, clusters=proposal(gibbs))
        note = COLLAPSED_GIBBS if gibbs.families else AUXILIARY_GIBBS
        notes = [*notes, note.format(gibbs.layout.customers)]
        drawn = mixture.atom_names - mixture.shared_names if gibbs.families else drawn
    if model.sweep or not (drawn and names <= drawn):  # a sweep may open a table
        model = replace(model, conditional=selection.conditional(model.weights))
        notes = notes + selection.notes(REDRAWN if model.conditional else LEFT_IN)
        drawn |= {name for name, _ in selection.labels if model.conditional}
    if counted := selection.share_names() - drawn:
        from lazymc.kernels.gibbs.dirichlet import Shares

        model = replace(model, shares=proposal(Shares(model.weights, model.args)))
    return replace(model, redrawn=tuple(sorted({*drawn, *counted, *RESTAURANT}))), notes
