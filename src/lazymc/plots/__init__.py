"""Figures and the HTML report, from arrays. Matplotlib is imported when something is drawn."""

from lazymc.plots.chains import plot_acf, plot_pacf, plot_ranks, plot_trace
from lazymc.plots.figures import overview, plot_pairs
from lazymc.plots.marginals import plot_histogram, plot_pair
from lazymc.plots.overlays import plot_bands, plot_curves, plot_overlay
from lazymc.plots.predictive import plot_predictive
from lazymc.plots.report import write_report
from lazymc.plots.scores import plot_scores
from lazymc.plots.style import panels
from lazymc.plots.walks import plot_path, plot_proposals

__all__ = [
    "overview",
    "panels",
    "plot_acf",
    "plot_bands",
    "plot_curves",
    "plot_histogram",
    "plot_overlay",
    "plot_pacf",
    "plot_pair",
    "plot_pairs",
    "plot_path",
    "plot_predictive",
    "plot_proposals",
    "plot_ranks",
    "plot_scores",
    "plot_trace",
    "write_report",
]
