"""Decides which transformations a model gets."""

from dataclasses import replace
from typing import Any

from lazymc.compiler.ir import CompileError
from lazymc.compiler.runtime.unit import Native
from lazymc.kernels.gibbs.blocked import blocked_gibbs
from lazymc.kernels.gibbs.collapsed import Collapsed, collapsed
from lazymc.kernels.gibbs.dependence import factor_graph
from lazymc.kernels.gibbs.dirichlet import Shares
from lazymc.kernels.gibbs.mixture_search import Mixture, find_mixture
from lazymc.kernels.gibbs.mixtures import MixtureGibbs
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

INTEGRATED = "Integrated out"
REDRAWN = "Drawn from their conditional distribution after each sweep"
COLLAPSED = "Summed out: {:,} discrete choices, whose tables take {} runs."
BLOCKED = "Blocked Gibbs updates: {:,} discrete choices, in {} blocks."
COLLAPSED_GIBBS = "Collapsed Gibbs and split-merge moves: the clusters of {:,} points."
AUXILIARY_GIBBS = "Gibbs moves with auxiliary atoms: the clusters of {:,} points."
LEFT_IN = "Not integrated out, as it would not pay"


def transformed(model: Model, collapsing: bool = True) -> tuple[Model, list[str]]:
    """The model that chains should run, and a sentence on each transformation.

    The result depends on the model's code and data alone, so that another process finds the same.
    """
    try:
        cut, notes = Slice(analyse(model)), []
    except Unknown as reasons:
        cut, notes = None, list(reasons.args)
    shape = profile(model)
    weights = cut.function() if cut else model.function
    searching = not (shape.smooth or model.reject_on)
    mixture = mixture_in(Model(weights, model.args)) if searching else None
    if mixture and mixture.suffices:
        notes = sliced(model, cut)[1] if cut else notes
        return with_gibbs_moves(unswept(model, weights), Selection(model, cut), mixture, notes)
    graph = factor_graph(Model(weights, model.args)) if searching and not mixture else None
    summed = collapsed(model, weights, graph) if collapsing and graph else None
    if summed and summed.is_cheap():
        return with_notes(summed, cut)
    if not shape.rich:
        selection = Selection(model, cut)
        if marginal := selection.marginal():
            return marginal, notes + selection.notes(INTEGRATED)
    if shape.smooth:
        lean, on_slicing = sliced(model, cut) if cut else (None, [])
        return lean or model, notes + on_slicing + ([] if shape.rich else selection.notes(LEFT_IN))
    lean, on_slicing, local, on_loops = None, notes, None, list[str]()
    if cut:
        cut = with_helpers(model, cut)
        lean, on_slicing = sliced(model, cut)
        cut = with_local_loops(model, cut)
        local, on_loops = swept(model, cut)
    if summed and not local:
        return with_notes(summed, cut)
    windowed = graph and graph.numbering.with_counts and graph.complete and graph.fixed
    if graph and (windowed or not local) and (gibbs := blocked_gibbs(weights, graph)):
        local = replace(unswept(model, weights), sweep=gibbs)
        on_loops = [BLOCKED.format(len(graph.sizes), len(gibbs.blocks))]
    if not local and mixture:
        local = unswept(model, weights)
    if not local:
        return lean or model, on_slicing + selection.notes(LEFT_IN) + on_loops
    if mixture and local.weights is not weights:  # it may make other choices
        mixture = mixture_in(Model(local.weights, model.args))
    return with_gibbs_moves(local, selection, mixture, on_slicing + on_loops)


def with_notes(model: Collapsed, cut: Slice | None) -> tuple[Model, list[str]]:
    note = COLLAPSED.format(model.block.numbering.count, len(model.block.levels))
    return model, [*(sliced(model, cut)[1] if cut else []), note]


def mixture_in(model: Model) -> Mixture | None:
    """What is found of an infinite mixture, if its move compiles."""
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
        model = replace(model, shares=proposal(Shares(model.weights, model.args)))
    return replace(model, redrawn=tuple(sorted({*drawn, *counted, *RESTAURANT}))), notes
