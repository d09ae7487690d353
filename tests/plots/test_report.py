from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pytest
from draws.synthetic import awkward_quantities, draws_of

from lazymc.draws.draws import Acceptance
from lazymc.draws.verdict import judge
from lazymc.plots import write_report


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def pyplot_state():
    return plt.get_fignums(), plt.gcf(), plt.gcf().axes, dict(plt.rcParams)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    quantities = dict(list(awkward_quantities((2, 100)).items())[:4])
    del quantities["count"]
    moves = Acceptance("<i>walk</i>", 2000, 500), Acceptance("idle", 0, 0)
    draws = draws_of(quantities, acceptance=moves)
    path = tmp_path_factory.mktemp("report") / "report.html"
    plt.figure()
    before = pyplot_state()
    write_report(path, draws, judge(draws, 1000), "</title><u>θ")
    return Page(path), before, pyplot_state()


def test_the_verdict_comes_first_then_the_table_the_plots_and_acceptance(written):
    text = written[0].text
    places = [text.index(part) for part in ("Not converged", "tail ess", "Plots", "Pairs", "25.0%")]
    assert places == sorted(places)


def test_users_text_stays_text(written):
    page = written[0]
    assert not page.tags & {"script", "b", "i", "u"}
    for text in ("<script>", "$x_{", "<b>noun</b>", "<i>walk</i>", "</title><u>θ"):
        assert text in page.text


def test_the_page_is_self_contained(written):
    links = written[0].links
    assert len(links) == 4
    assert all(link.startswith("data:image/png;base64,iVBOR") for link in links)


def test_pyplot_is_left_alone(written):
    assert written[1] == written[2]


def test_a_run_of_constants_has_a_report(tmp_path):
    draws = draws_of({"one": np.ones((4, 500))})
    write_report(tmp_path / "report.html", draws, judge(draws, 1000))
    assert "Constant: one." in Page(tmp_path / "report.html").text
