"""One self-contained HTML page about a run."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from lazymc.draws.checks import Check, Statistic
from lazymc.draws.draws import Draws
from lazymc.draws.table import table_html, verdict_html
from lazymc.draws.verdict import Verdict
from lazymc.plots.chains import plot_pacf
from lazymc.plots.figures import ROW_INCHES, WIDTH_INCHES, draw_row, plot_pairs, varies
from lazymc.plots.predictive import plot_check
from lazymc.plots.style import unlisted_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 1000
MOST_PLOTTED = 12
MOST_PAIRED = 5
MOST_CHECKS = 6


def write_report(
    path: str | os.PathLike[str],
    draws: Draws,
    verdict: Verdict,
    title: str = "Posterior",
    checks: Sequence[Check] | str = (),
) -> None:
    """Write the verdict, the table, the plots and the acceptance of each move to `path`.

    Quantities in trouble are plotted first. `checks` are predictive checks, or the reason why there
    are none. The page has no scripts and loads nothing.
    """
    import jinja2

    names = [name for name in verdict.gravest_first if name not in verdict.constants]
    plotted = {name: draws.quantities[name] for name in names[:MOST_PLOTTED]}
    run = {"log weight": draws.logw, "trace size": draws.size}
    rows = [*plotted.items(), *((name, array) for name, array in run.items() if varies(array))]
    paired = dict([item for item in plotted.items() if varies(item[1])][:MOST_PAIRED])
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        title=title,
        converged=verdict.converged,
        verdict=verdict_html(verdict),
        table=table_html(verdict, MOST_ROWS),
        checks=[_check(x) for x in checks[:MOST_CHECKS] if isinstance(x, Check)],
        unchecked=checks if isinstance(checks, str) else "",
        rows=[(name, _png(_row(name, array))) for name, array in rows],
        unplotted=len(names) - len(plotted),
        pairs=_png(plot_pairs(paired, figure=_figure())) if len(paired) > 1 else None,
        moves=draws.moves,
        thin=draws.thin,
    )
    Path(path).write_text(page, encoding="utf-8", errors="backslashreplace")


def _figure() -> Figure:
    return unlisted_figure((1.1 * WIDTH_INCHES, 1.1 * ROW_INCHES))


def _row(name: str, array: NDArray[Any]) -> Figure:
    figure = _figure()
    histogram, trace, acf, pacf, ranks = figure.subplots(1, 5, width_ratios=[3, 5, 2.5, 2.5, 3])
    draw_row([histogram, trace, acf, ranks], name, array)
    plot_pacf(array, ax=pacf)
    return figure


def _check(check: Check) -> tuple[str, str, list[Statistic]]:
    figure = unlisted_figure((6.0, 3.4))
    plot_check(check, ax=figure.subplots())
    return check.name, _png(figure), list(check.statistics())


def _png(figure: Figure) -> str:
    out = io.BytesIO()
    figure.savefig(out, format="png", dpi=130)
    return base64.b64encode(out.getvalue()).decode("ascii")
