import subprocess
import sys

import numpy as np
import pytest
from draws.synthetic import SHAPE, autoregression, awkward_quantities, draws_of, normals

from lazymc.draws.table import as_html, as_text
from lazymc.draws.verdict import format_rhat, judge


def cells(array):
    text = as_text(judge(draws_of({"x": array}), 1000))
    return text.splitlines()[1].split()[1:]


def test_the_table_comes_before_the_verdict():
    verdict = judge(draws_of(awkward_quantities()), 1000)
    text = as_text(verdict)
    assert text.split()[:2] == ["mean", "sd"]
    assert text.endswith(str(verdict))
    assert f"{verdict.summaries['sometimes'].share:.1%}" in text


def test_users_text_is_never_markup():
    names = {"[bold]x[/bold]": normals(0), ":smile:": normals(1).cumsum(axis=1)}
    verdict = judge(draws_of(awkward_quantities() | names), 1000)
    for name in [*names, "<script>", "$x_{", "'[red]verb'"]:
        assert name in as_text(verdict)
    html = as_html(verdict)
    assert "&lt;script&gt;" in html
    assert "<script>" not in html and "<b>" not in html and "$x_{$" not in html


def test_names_in_the_verdict_are_escaped():
    assert "<img" not in as_html(judge(draws_of({"<img>": autoregression(2, 0.99)}), 1000))


@pytest.mark.parametrize(
    "scale, offset, mean",
    [(2, 5, "5.00"), (0.002, 5, "5.00000"), (2, 1e9, "1000000000.00"), (2e-20, 5e-20, "5.00e-20")],
)
def test_digits_follow_the_error(scale, offset, mean):
    array = normals(3)
    assert cells(scale * (array - array.mean()) + offset)[0] == mean


def test_counts_and_constants_are_shown_exactly():
    assert cells(np.random.default_rng(4).poisson(3, SHAPE))[2:5] == ["1", "3", "6"]
    assert cells(np.full(SHAPE, 123456789))[:2] == ["123456789", "0"]


def test_an_rhat_over_the_limit_never_reads_as_the_limit():
    assert format_rhat(1.01001) == "1.011"


def test_a_long_table_keeps_what_is_in_trouble():
    quantities = {f"v[{i}]": normals(i) for i in range(50)}
    quantities["v[49]"] = autoregression(5, 0.99)
    table = as_text(judge(draws_of(quantities), 1000)).split("\n\n")[0]
    assert "v[49]" in table and "v[40]" not in table and "20 more" in table


def test_importing_loads_no_heavy_library():
    script = (
        "import sys, lazymc.plots, lazymc.draws.exports\n"
        "heavy = {'arviz', 'arviz_stats', 'jinja2', 'matplotlib', 'pandas'} & set(sys.modules)\n"
        "assert not heavy, heavy"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
