"""A file holds data under fixed tags, and can make nothing that its reader has not offered."""

import json
import os
import re
import shutil
import stat
import warnings
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import pytest
from checking import short_run
from inference.persistence import released_models as old
from inference.persistence.released_models import YS

import lazymc as lm
from lazymc.inference.driver.origin import Outcome
from lazymc.inference.persistence import candidates, recipes

pytestmark = short_run
RELEASED = Path(__file__).with_name("version1")  # never made again
QUICK = {"kernel": lm.RandomWalk(1.0), "native": False, "chains": 2, "draws": 20, "seed": 1}
XS = np.linspace(0, 1, 12)


def manifest_of(path):
    with np.load(path) as file:
        return json.loads(file["manifest"].tobytes())


def rewrite(path, change):
    with np.load(path) as file:
        manifest, arrays = manifest_of(path), dict(file)
    change(manifest)
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    with open(path, "wb") as file:
        np.savez(file, **arrays)


def assert_whole(post, path):
    """A posterior has all the draws that NumPy finds in a file."""
    with np.load(path) as file:
        for entry in manifest_of(path)["draws"]["quantities"]:
            saved = file[entry["array"]]
            saved = np.array(entry["levels"])[saved] if "levels" in entry else saved
            assert np.array_equal(post[entry["name"]][:, : saved.shape[1]], saved)


def kernel_of(post):
    return post.origin.chains[0].kernel


# --- Version 1 ---------------------------------------------------------------------------------


@pytest.mark.parametrize(
    "name, model, data, kernel",
    [
        ("records", old.recorded, YS, "RandomWalk(scale=1.0)"),
        ("function", old.path, YS, "SingleSite()"),
        ("kernel", old.located, YS, repr(old.given_kernel())),
        ("nuts", old.regression, XS, "NUTS()"),
        ("finished", old.located, YS, repr(lm.Default())),
    ],
)
def test_a_file_of_version_1_opens_whole_and_extends(name, model, data, kernel, tmp_path):
    path = RELEASED / f"{name}.npz"
    lm.load(path).save(tmp_path / "again")
    assert "lazymc." not in json.dumps(manifest_of(tmp_path / "again"))
    post = lm.load(tmp_path / "again", model, data)
    assert [value["x"] for value in post.values[1]] == post["x"][1].tolist()
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        longer = post.extend(10)
    assert_whole(longer, path)
    assert longer["x"].shape == (2, 30)
    assert re.sub(r"\[\d+, \d+\]", "[0, 0]", repr(kernel_of(longer))) == kernel


def test_a_file_of_version_1_predicts():
    post = lm.load(RELEASED / "function.npz", old.path, YS)
    prediction = post.predict([*YS, None], seed=1)
    assert prediction["y"].shape == (2, 20, 4) and np.array_equal(prediction["x"], post["x"])
    assert prediction.values[1, 3]["walk"](2) == post.values[1, 3]["walk"](2)


def test_the_values_of_version_1_come_back():
    value = lm.load(RELEASED / "records.npz", old.recorded, YS).best
    x = value["x"]
    assert (value["fit"], value["by side"]) == (old.Fit(x, (x - 1, x + 1)), {old.Side.LEFT: -x})
    fit = lm.load(RELEASED / "mapped.npz", old.recorded, YS).best
    assert (fit, type(fit.pair)) == (old.as_fit(value), old.Pair)
    walks = lm.load(RELEASED / "function.npz", old.path, YS).values[0, :2]
    walks[1]["walk"](5.0)  # which would change what follows, had that not been asked before
    assert [x["walk"](7.5) for x in walks] == pytest.approx([2.153553409384459, 2.0805915075755737])
    weighted = lm.load(RELEASED / "importance.npz", old.located, YS)
    assert_whole(weighted, RELEASED / "importance.npz")
    assert weighted.draws.weights_ess < 30


def test_checkpoints_of_version_1_resume(tmp_path):
    settings = {
        "chains": 2,
        "seed": 1,
        "checkpoint": shutil.copy(RELEASED / "finished.npz", tmp_path),
    }
    assert_whole(lm.infer(old.located, YS, draws=20, **settings), RELEASED / "finished.npz")
    settings = QUICK | {"draws": 2000, "init": {"x": 0.5}}
    settings["checkpoint"] = shutil.copy(RELEASED / "warming.npz", tmp_path)
    with pytest.raises(ValueError, match="another `reject_on`"):
        lm.infer(old.fragile, YS, reject_on=ValueError, **settings)
    post = lm.infer(old.fragile, YS, reject_on=(old.TooFar, ValueError), **settings)
    assert post["x"].shape == (2, 2000)
    assert manifest_of(settings["checkpoint"])["version"] == 2
    longer = lm.load(RELEASED / "warming.npz", old.fragile, YS).extend(300)
    assert longer.rejected.keys() == {"TooFar", "ValueError"}


@pytest.mark.parametrize(
    "change, words",
    [
        ({"SD": 3.0}, "`SD`"),
        ({"centre": lambda: 1}, "`centre`"),
        ({"PRIOR": {"sd": 2}}, "no longer"),
    ],
)
def test_the_fingerprints_of_version_1_are_honoured(change, words, monkeypatch):
    with pytest.raises(lm.ModelError, match="argument 1"):
        lm.load(RELEASED / "finished.npz", old.located, YS[::-1])
    monkeypatch.setattr(old, *change.popitem())
    with pytest.raises(lm.ModelError, match=words):
        lm.load(RELEASED / "finished.npz", old.located, YS)


def test_a_file_of_version_2_outlasts_the_release_that_wrote_it(monkeypatch):
    path = RELEASED.with_name("version2.npz")  # never made again
    post = lm.load(path, old.with_priors, YS)
    assert type(post.best["fit"]) is old.Fit
    assert [value["level"](1) for value in post.values[0]] == pytest.approx(post["level(1)"][0])
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        longer = post.extend(10)
    assert_whole(longer, path)
    assert re.sub(r"\[\d+, \d+\]", "[0, 0]", repr(kernel_of(longer))) == repr(old.given_kernel())
    monkeypatch.setitem(old.PRIORS, "sd", lm.Truncated(lm.Normal(1, 1), 0.5, 3))
    with pytest.raises(lm.ModelError, match=r"PRIORS\['sd'\]"):
        lm.load(path, old.with_priors, YS)


# --- What a file can make ----------------------------------------------------------------------

called = []


@dataclass
class Finalised:
    def __del__(self):
        called.append(self)


class Plain:
    def __hash__(self):
        return called.append(self) or 0


def here():
    return lm.sample(lm.Normal(0, 1))


@pytest.mark.parametrize("cls", [Finalised, Plain, Path, lm.ModelError])
@pytest.mark.parametrize("version", [1, 2])
def test_a_file_makes_no_instance_of_a_class_of_its_choice(cls, version, tmp_path, collect):
    if version == 1:
        shutil.copy(RELEASED / "mapped.npz", tmp_path / "run")
        entry = {"instance": {"named": f"{cls.__module__}:{cls.__name__}"}, "fields": {}}
    else:
        lm.prior(here, draws=5, native=False).save(tmp_path / "run")
        entry = {"fields": {}, "of": candidates.key_of(cls)}
    rewrite(tmp_path / "run", lambda x: x["templates"].append([2468, {"set": [entry]}]))
    for model in ((), (here,)):
        assert 2468 not in lm.load(tmp_path / "run", *model).origin.results.templates
    collect()
    assert not called


def test_a_file_names_no_module_or_class_and_goes_on_exactly(tmp_path):
    settings = QUICK | {"kernel": old.given_kernel(), "reject_on": (old.TooFar, ValueError)}
    post = lm.infer(old.fragile, YS, checkpoint=tmp_path / "run", **settings)
    manifest = manifest_of(tmp_path / "run")
    del manifest["draws"]["acceptance"], manifest["fingerprints"]  # labels, for people to read
    text = json.dumps(manifest)
    assert not re.findall(r"lazymc\.|released_models|builtins|nudge", text)
    counted = post.rejected.keys()  # so are these
    assert set(re.findall(r"\b[A-Z][a-z]{2}\w+", text)) <= {"None", "True", "Infinity", *counted}
    loaded = lm.load(tmp_path / "run", old.fragile, YS)
    assert np.array_equal(loaded.extend(20)["x"], post.extend(20)["x"])


def test_a_checkpoint_tells_one_lambda_from_another(tmp_path):
    steps = [
        lambda now: lm.sample(lm.Normal(now["x"], 0.1), name="x"),
        lambda now: lm.sample(lm.Normal(0, 2), name="x"),
    ]
    settings = QUICK | {"kernel": lm.Cycle(*map(lm.Proposal, steps)), "checkpoint": tmp_path / "a"}
    first, again = (lm.infer(old.located, YS, **settings) for _ in range(2))
    assert np.array_equal(first.extend(20)["x"], again.extend(20)["x"])


def test_returned_records_come_back_with_the_model(tmp_path):
    def more(value):
        return {old.Side.RIGHT: old.as_fit(value), "d": lm.Normal(value["x"], 1)}

    post = lm.infer(old.recorded, YS, **QUICK)
    for one in (post, post.map(more)):
        one.save(tmp_path / "run")
        lm.load(tmp_path / "run").save(tmp_path / "run")
        assert repr(lm.load(tmp_path / "run", old.recorded, YS).values) == repr(one.values)


def test_every_public_kernel_has_a_tag():
    public = [getattr(lm, name) for name in lm.__all__]
    kernels = {x for x in public if isinstance(x, type) and issubclass(x, lm.Kernel)}
    assert kernels - {lm.Kernel} <= recipes.TAGS.keys()


# --- Added fields, damage and permissions ------------------------------------------------------


@pytest.fixture(scope="module")
def post():
    with warnings.catch_warnings(action="ignore"):
        return lm.infer(old.located, YS, **QUICK)


def test_every_field_of_the_table_is_saved(post, tmp_path):
    big = {"id": np.full((2, 20), 2**70 + 1, object)}
    given = {"thin": 3, "suspects": frozenset("x"), "weights_ess": 2.5, "walls": ("is near",)}
    given |= {"aligned": {"id": np.ones((2, 20))}, "arbitrary": "sign", "unshuffled": 0.5}
    given |= {"unexplored": ("in which",), "caveats": ("No run was found.",)}
    given |= {"collapses": ("die out",), "worst_step": "In step 2.", "pareto_k": 0.4}
    draws = replace(post.draws, quantities=big, **given)
    replace(post, outcome=Outcome(draws, post.verdict, post.origin)).save(tmp_path / "run")
    rewrite(tmp_path / "run", lambda x: x["rows"][0].update(later={"a new tag": 1}))
    back = lm.load(tmp_path / "run").draws
    for field in fields(draws):
        assert repr(getattr(draws, field.name)) != repr(field.default), "give it a value above"
        np.testing.assert_equal(getattr(back, field.name), getattr(draws, field.name))


def test_a_flipped_bit_is_damage_or_changes_nothing(post, tmp_path):
    post.save(tmp_path / "run")
    whole, rng, refused = (tmp_path / "run").read_bytes(), np.random.default_rng(1), 0
    for at in [*range(200), *rng.integers(len(whole), size=300)]:
        flipped = bytes([whole[at] ^ 1 << rng.integers(8)])
        (tmp_path / "bad").write_bytes(whole[:at] + flipped + whole[at + 1 :])
        try:
            assert lm.load(tmp_path / "bad").values.tolist() == post.values.tolist()
        except ValueError as error:
            refused += 1
            assert "damaged" in str(error)
    assert refused > 250


@pytest.mark.parametrize("key", ["draws", "rows", "templates", "fingerprints", "probes", "target"])
def test_a_manifest_that_is_out_of_shape_is_damage(key, post, tmp_path):
    post.save(tmp_path / "run")
    rewrite(tmp_path / "run", lambda manifest: manifest.update({key: [None]}))
    with pytest.raises(ValueError, match="damaged"):
        lm.load(tmp_path / "run", old.located, YS)


@pytest.mark.skipif(os.name != "posix", reason="it sets POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_again_keeps_the_permissions(mode, post, tmp_path):
    post.save(tmp_path / "run")
    (tmp_path / "run").chmod(mode)
    post.save(tmp_path / "run")
    assert stat.S_IMODE((tmp_path / "run").stat().st_mode) == mode


def test_a_checkpoint_that_is_open_elsewhere_does_not_end_the_run(post, tmp_path, monkeypatch):
    usual = os.replace

    def as_on_windows(source, target):
        if os.path.exists(target):
            raise PermissionError(13, "Access is denied")
        usual(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    with pytest.warns(RuntimeWarning, match="not brought up to date"):
        again = lm.infer(old.located, YS, checkpoint=tmp_path / "run", **QUICK)
    assert np.array_equal(again["x"], post["x"])
    with pytest.raises(PermissionError, match="open elsewhere"):
        post.save(tmp_path / "run")
    assert os.listdir(tmp_path) == ["run"]
