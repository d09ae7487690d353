import json
import os
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from checking import short_run

import lazymc as lm
from lazymc import Categorical, Normal, observe, sample

pytestmark = short_run
FIXTURE = Path(__file__).with_name("version1.npz")
YS = [0.5, 1.5]


def model(ys):
    kind = sample(Categorical([1, 1], ["<b>flat</b>", "größer"]))
    mu = sample(Normal(0, 1))
    observe(Normal(mu, 1), ys)
    return {"kind": kind, "mu": mu, "pair": (mu, 1), **({"extra": mu} if mu > 1 else {})}


def assert_same(one, other):
    assert one.keys() == other.keys()
    for name in one:
        assert one[name].dtype == other[name].dtype
        assert repr(one[name].tolist()) == repr(other[name].tolist())
    assert one.values.tolist() == other.values.tolist()
    assert (one.converged, one.best, one.native) == (other.converged, other.best, other.native)


@pytest.mark.parametrize(
    "make",
    [
        lambda: lm.infer(model, YS, seed=1),
        lambda: lm.infer(model, YS, seed=1, draws=50).map(lambda value: [value["kind"], 2]),
        lambda: lm.importance(model, YS, draws=100, seed=1),
    ],
    ids=["infer", "map", "importance"],
)
def test_draws_load_without_the_model(make, tmp_path):
    post = make()
    post.save(tmp_path / "exactly this.name")
    assert os.listdir(tmp_path) == ["exactly this.name"]
    loaded = lm.load(tmp_path / "exactly this.name")
    assert_same(loaded, post)
    assert str(loaded) == str(post)
    loaded.save(tmp_path / "again")
    assert_same(lm.load(tmp_path / "again"), post)


def test_numpy_alone_can_read_the_file(tmp_path):
    post = lm.infer(model, YS, draws=20, seed=2)
    post.save(tmp_path / "run.npz")
    with np.load(tmp_path / "run.npz", allow_pickle=False) as file:
        manifest = json.loads(file["manifest"].tobytes())
        kind, mu = manifest["draws"]["quantities"][:2]
        assert np.array_equal(file[mu["array"]], post["mu"])
        assert np.array_equal(np.array(kind["levels"])[file[kind["array"]]], post["kind"])


def test_a_file_of_version_1_opens_whole():
    post = lm.load(FIXTURE, model, YS)
    assert post["mu"].shape == (2, 20)
    assert [value["mu"] for value in post.values[0]] == post["mu"][0].tolist()
    assert np.allclose(post.draws.logw, Normal(post["mu"][..., None], 1).log_prob(YS).sum(axis=-1))
    assert np.array_equal(post.extend(draws=5)["mu"][:, :20], post["mu"])


@pytest.mark.parametrize(
    "kernel", [None, lm.Tempered(lm.Mixture(lm.SingleSite(), lm.RandomWalk(1)))]
)
def test_a_loaded_run_goes_on_as_if_it_had_never_stopped(kernel, tmp_path):
    post = lm.infer(model, YS, draws=50, kernel=kernel, seed=3)
    post.save(tmp_path / "run")
    assert_same(lm.load(tmp_path / "run", model, np.array(YS)).extend(30), post.extend(30))
    with pytest.raises(ValueError, match=r"load\(path, model"):
        lm.load(tmp_path / "run").extend(30)


def module_from(text, path):
    path.write_text(text)
    scope = {}
    exec(compile(text, str(path), "exec"), scope)
    return scope["model"]


SOURCE = """from lazymc import *
SD = 1.0
def noise(mu):
    return Normal(mu, SD)
def model(y):
    mu = sample(Normal(0, 1))
    observe(noise(mu), y)
    return mu
"""


@pytest.mark.parametrize(
    "old, new, named",
    [
        ("Normal(0, 1)", "Normal(0, 2)", "the model"),
        ("Normal(mu, SD)", "Normal(-mu, SD)", "`noise`"),
        ("SD = 1.0", "SD = 1.5", "`SD`"),
        ("def model(y):", '# A comment.\n\ndef model(y):\n    """And a docstring."""', None),
    ],
)
def test_changed_code_is_refused_by_name_but_a_changed_comment_is_not(old, new, named, tmp_path):
    post = lm.infer(module_from(SOURCE, tmp_path / "one.py"), 1.0, draws=20, seed=4)
    post.save(tmp_path / "run")
    changed = module_from(SOURCE.replace(old, new), tmp_path / "other.py")
    if named is None:
        assert_same(lm.load(tmp_path / "run", changed, 1.0).extend(5), post.extend(5))
    else:
        with pytest.raises(lm.ModelError, match=named):
            lm.load(tmp_path / "run", changed, 1.0)


def test_a_truncated_damaged_or_foreign_file_gets_a_clear_error(tmp_path):
    whole = FIXTURE.read_bytes()
    np.savez(tmp_path / "foreign.npz", x=[1])
    middle = len(whole) // 2
    flipped = (
        whole[:middle]
        + bytes(255 - x for x in whole[middle : middle + 400])
        + whole[middle + 400 :]
    )
    foreign = (tmp_path / "foreign.npz").read_bytes()
    lm.load(FIXTURE).save(tmp_path / "new")
    before, _, after = (tmp_path / "new").read_bytes().rpartition(b"part_")
    misnamed = before + b"qart_" + after
    for content in (b"", b"x,y\n1,2\n", whole[:middle], whole[:-30], flipped, foreign, misnamed):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(ValueError, match="not a file that lazymc saved, or it is damaged"):
            lm.load(tmp_path / "bad")


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    post = lm.infer(model, YS, draws=20, seed=5)
    post.save(tmp_path / "run")

    def full(file, **arrays):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(OSError, match=r"No space.*run"):
        post.extend(20).save(tmp_path / "run")
    assert os.listdir(tmp_path) == ["run"]
    assert_same(lm.load(tmp_path / "run"), post)


@pytest.mark.parametrize(
    "one, other",
    [
        ([date(2020, 1, 1)], [date(2020, 1, 2)]),
        (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[1, 0])),
    ],
)
def test_a_changed_date_or_mask_is_refused(one, other, tmp_path):
    def unused(data):
        return sample(Normal(0, 1))

    lm.prior(unused, one, draws=5).save(tmp_path / "run")
    lm.load(tmp_path / "run", unused, one)
    with pytest.raises(lm.ModelError, match="argument 1"):
        lm.load(tmp_path / "run", unused, other)
