"""The benchmark scores what it should, and says what it leaves out. No figure is checked here."""

import math
import shutil
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import reference
import run
from measures import efficiency
from measures.common import Settings, Unmeasured, against, up_to_target
from measures.launch import MONITORED

from lazymc.draws.diagnostics import Summary


def test_every_contest_has_answers_for_what_it_monitors():
    for workload in efficiency.CONTESTS:
        assert set(MONITORED[workload]) <= set(reference.ANSWERS[workload])


def test_a_wrong_mean_scores_nothing():
    answers = reference.ANSWERS["linreg"]
    summaries = {
        name: Summary(name, mean=answers[name]["mean"], mcse=0.01, ess=ess)
        for name, ess in (("a", 900), ("b", 700))
    }
    assert efficiency.least_ess("linreg", summaries) == 700
    summaries["a"] = replace(summaries["a"], mean=answers["a"]["mean"] + 0.05)
    with pytest.raises(Unmeasured, match="the mean of a is 5"):
        efficiency.least_ess("linreg", summaries)


def test_draws_past_the_target_change_no_score():
    def counted(ess):
        seconds = {"warmup": 3.0, "sampling": ess / 500}
        post = SimpleNamespace(seconds=seconds, verdict=SimpleNamespace(target=1000))
        return up_to_target(post, ess)

    assert counted(1000) == counted(40_000) == (1000, 5.0)
    assert counted(500) == (500, 4.0)


def test_a_miss_is_marked():
    assert [against(x, least=20) for x in (19.94, 1234, math.nan)] == [
        "19.9 **miss**",
        "1,230",
        "-",
    ]


def test_absent_data_and_peers_are_named(monkeypatch, capsys):
    monkeypatch.delenv("LAZYMC_DATA", raising=False)
    run.main(["--tables", "rates", "ess", "--workloads", "coal"])
    output = capsys.readouterr().out
    assert "| coal | - | - | - |" in output
    assert "No figure for lazymc on coal: set LAZYMC_DATA" in output
    settings = Settings([], ["nutpie"], shutil.which("false") or sys.executable, 1)
    with pytest.raises(Unmeasured, match="nutpie is not installed"):
        efficiency.peer_score(efficiency.CONTESTS["rectangle"].peer, settings)
