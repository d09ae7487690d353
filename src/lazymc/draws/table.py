"""A verdict with its table, as plain text and as HTML."""

import math
from collections.abc import Mapping
from html import escape

from lazymc.deferred import dataclass
from lazymc.draws.diagnostics import QUANTILES, Summary
from lazymc.draws.verdict import Verdict, format_rhat

MOST_ROWS = 30
LONGEST_TEXT = 40
UNKNOWN = "?"  # for a moment that a long tail hides
HEADER = ("", "mean", "sd", *(f"{p:.0%}" for p in QUANTILES), "mcse", "ess", "tail ess", "r-hat")


@dataclass(frozen=True)
class Table:
    """Rows of text. The first cell of each is its name."""

    header: tuple[str, ...]
    rows: list[list[str]]
    caption: str

    def text(self) -> str:
        from rich.cells import cell_len  # Rich's own tables take a millisecond for each row

        def aligned(column: tuple[str, ...]) -> list[str]:
            width = max(map(cell_len, column))
            gaps = [" " * (width - cell_len(cell)) for cell in column]
            return [gap + cell if column[0] else cell + gap for cell, gap in zip(column, gaps)]

        columns = map(aligned, zip(self.header, *self.rows))
        lines = ["  ".join(cells).rstrip() for cells in zip(*columns)]
        return "\n".join([*lines, self.caption]).rstrip()

    def html(self) -> str:
        head = "".join(f"<th>{title}</th>" for title in self.header)
        body = "".join(
            f'<tr><th style="text-align: left; white-space: pre">{_html(name)}</th>'
            + "".join(f"<td>{_html(cell)}</td>" for cell in cells)
            + "</tr>"
            for name, *cells in self.rows
        )
        caption = f"<p>{_html(self.caption)}</p>" if self.caption else ""
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{caption}"


def as_text(verdict: Verdict, most_rows: int = MOST_ROWS) -> str:
    """The table, then the verdict in words."""
    table = _table(verdict, most_rows)
    return f"{table.text()}\n\n{verdict}" if table.rows else str(verdict)


def as_html(verdict: Verdict, most_rows: int = MOST_ROWS) -> str:
    """The table and the verdict as a fragment of HTML, for notebooks."""
    return f"<div>{table_html(verdict, most_rows)}{verdict_html(verdict)}</div>"


def table_html(verdict: Verdict, most_rows: int = MOST_ROWS) -> str:
    """The table alone."""
    table = _table(verdict, most_rows)
    return table.html() if table.rows else ""


def verdict_html(verdict: Verdict) -> str:
    """The verdict alone."""
    paragraphs = (f"<p>{'<br>'.join(map(_html, lines))}</p>" for lines in verdict.paragraphs)
    return f"<p><strong>{verdict.headline}</strong></p>{''.join(paragraphs)}"


def shortened(text: str, most: int = LONGEST_TEXT) -> str:
    """A user's text on one short line, with control characters spelled out."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    half = (most - 3) // 2
    return text if len(text) <= most else f"{text[:half]}...{text[-half:]}"


def _html(text: str) -> str:
    # A notebook typesets whatever lies between two dollar signs within one element.
    return escape(text).replace("$", "<span>$</span>")


def _table(verdict: Verdict, most_rows: int) -> Table:
    """Rows in the model's order. A long table keeps the gravest quantities, then the first."""
    kept = set(verdict.gravest_first[:most_rows])
    shown = [summary for name, summary in verdict.summaries.items() if name in kept]
    partial = any(summary.share < 1 for summary in shown)
    header = (*HEADER, "exists") if partial else HEADER
    rows = []
    for summary in shown:
        rows.append(_row(summary) + [_percent(summary.share)] * partial)
        if angle := summary.angle:
            shown_as = (angle.mean, angle.sd, angle.quantiles, angle.mcse, summary.discrete)
            rows.append(["  as an angle", *_numbers(*shown_as)])
        for value, share in summary.commonest:
            rows.append([f"  {shortened(repr(value))}", _percent(share)])
    hidden = len(verdict.summaries) - len(shown)
    return Table(
        header,
        [row + [""] * (len(header) - len(row)) for row in rows],
        f"... and {hidden:,} more, judged but not shown" if hidden else "",
    )


def _row(summary: Summary) -> list[str]:
    cells = _numbers(summary.mean, summary.sd, summary.quantiles, summary.mcse, summary.discrete)
    if summary.tail:  # the error of the mean says nothing of the digits of the quantiles
        low, *_, high = summary.quantiles.values()
        error = min(high - summary.quantiles[0.5], summary.quantiles[0.5] - low) or high - low
        error = 1.0 if summary.discrete else error / math.sqrt(summary.ess)
        cells[1:-1] = [UNKNOWN, *(format_number(q, error) for q in summary.quantiles.values())]
        if summary.tail.heavy:
            cells[0] = cells[-1] = UNKNOWN
    return [
        shortened(summary.name),
        *cells,
        *("" if math.isnan(n) else f"{int(n):,}" for n in (summary.ess, summary.ess_tail)),
        "" if math.isnan(summary.rhat) else format_rhat(summary.rhat),
    ]


def _numbers(
    mean: float, sd: float, quantiles: Mapping[float, float], mcse: float, discrete: bool
) -> list[str]:
    """The cells from the mean to the MCSE."""
    error = 0.0 if sd == 0 else mcse  # a constant is shown in full
    return [
        format_number(mean, error),
        format_number(sd, min(error, sd / 10)),
        *(format_number(quantiles.get(p, math.nan), 1.0 if discrete else error) for p in QUANTILES),
        format_number(mcse, mcse / 10) if mcse else "",
    ]


def format_number(value: float, error: float) -> str:
    """A value down to the first digit of its error."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if not 0 < error < math.inf:
        return f"{value:.12g}" if error == 0 else f"{value:.4g}"
    place = math.floor(math.log10(error))
    size = math.floor(math.log10(max(abs(value), error)))
    if (place < -6 and size < -3) or (place > 3 and size > 6) or size > 15:
        return f"{value:.{min(size - place, 16)}e}"
    return f"{value:z.{max(-place, 0)}f}"


def _percent(share: float) -> str:
    return "100%" if share == 1 else f"{min(100 * share, 99.9):.3g}%"
