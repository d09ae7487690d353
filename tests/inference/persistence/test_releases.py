"""What one release has saved, every later one opens and goes on from."""

import math
import pickle
import shutil
from dataclasses import dataclass, field, make_dataclass
from pathlib import Path

import numpy as np
import pytest
from checking import assert_means, short_run

import lazymc as lm
from lazymc import Normal, Uniform, observe, sample
from lazymc.draws import storage
from lazymc.errors import Disagreement
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.persistence import candidates, packing
from lazymc.inference.planning import transformations

pytestmark = short_run
CHECKPOINT = Path(__file__).with_name("version1_checkpoint.npz")  # of `curve`; never made again


def from_another_release(path):
    """Make a file's exact state unreadable, as any change to the library might."""
    manifest, arrays = storage.read(path)
    manifest["release"], manifest["sampler"]["state"] = "another", {"given": "gone"}
    if "settings" in manifest:
        manifest["settings"]["kernel"] = "it had other fields"
    storage.write(path, manifest, arrays)
    assert storage.read(path)[0]["release"] == "another"


def mixed(y):
    """`x` can be integrated out. The means are 1/2 for `u`, and y/2 for `x`."""
    u, x = sample(Uniform(0, 1)), sample(Normal(0, 1))
    observe(Normal(x, 1), y)
    observe(lm.StudentT(3, u, 1), 0.5)
    return {"u": u, "x": x}


def assert_goes_on(post, longer, more):
    count = post["x"].shape[1]
    assert longer["x"].shape == (len(post["x"]), count + more)
    assert np.array_equal(longer["x"][:, :count], post["x"])
    assert_means(longer, u=0.5, x=1.5)


def redraw(current):
    sample(Uniform(0, 1), name="u")


KERNELS = [
    None,
    lm.RandomWalk(0.5),
    lm.Tempered(lm.Mixture(lm.Default(), lm.Resample(0.5, 0.1), weights=[1, 3]), rungs=3),
    lm.Cycle(lm.Proposal(redraw), lm.SingleSite()),
]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_another_release_extends_a_file_with_the_same_kernel(kernel, tmp_path):
    post = lm.infer(mixed, 3.0, draws=100, thin=2, kernel=kernel, seed=1)
    post.save(tmp_path / "run")
    from_another_release(tmp_path / "run")
    lm.load(tmp_path / "run").save(tmp_path / "copy")
    longer = lm.load(tmp_path / "copy", mixed, 3.0).extend(3000)
    assert_goes_on(post, longer, 3000)
    assert longer.draws.thin == 2
    if kernel:
        assert repr(longer.origin.chains[0].chains[0].kernel) == repr(kernel)


@pytest.mark.parametrize("transformed_first", [True, False])
def test_the_model_may_be_transformed_in_another_way(transformed_first, tmp_path, monkeypatch):
    def transforming(on):
        monkeypatch.undo()
        if not on:
            monkeypatch.setattr(transformations, "transformed", lambda model, _: (model, []))

    settings = {"draws": 2000, "seed": 2, "checkpoint": tmp_path / "run"}
    transforming(transformed_first)
    run_to = Sampler.run_to

    def stop_early(self, steps, *args):
        if self.frozen:
            run_to(self, 100, *args)
            raise KeyboardInterrupt
        return run_to(self, steps, *args)

    monkeypatch.setattr(Sampler, "run_to", stop_early)
    post = lm.infer(mixed, 3.0, **settings)
    from_another_release(tmp_path / "run")
    transforming(not transformed_first)
    assert_goes_on(post, lm.load(tmp_path / "run", mixed, 3.0).extend(1900), 1900)
    assert_goes_on(post, lm.infer(mixed, 3.0, **settings), 1900)


def test_an_extension_that_meets_a_disagreement_goes_on_untransformed(monkeypatch):
    post = lm.infer(mixed, 3.0, draws=100, seed=3)

    def disagree(self):
        if self.engine.model.partial:
            raise Disagreement

    monkeypatch.setattr(Sampler, "check_draws", disagree)
    assert_goes_on(post, post.extend(1500), 1500)


def needle():
    x = sample(Uniform(0, 1))
    lm.condition(abs(x - 0.25) < 1e-13)
    return x


def test_chains_go_on_from_where_they_stood(tmp_path):
    lm.infer(needle, init={"x": 0.25}, draws=10, seed=4).save(tmp_path / "run")
    from_another_release(tmp_path / "run")
    assert lm.load(tmp_path / "run", needle).extend(10).values.shape == (4, 20)


def test_other_data_are_still_refused(tmp_path):
    lm.infer(mixed, 3.0, draws=10, seed=5).save(tmp_path / "run")
    from_another_release(tmp_path / "run")
    with pytest.raises(lm.ModelError, match="argument 1"):
        lm.load(tmp_path / "run", mixed, 2.0)


@dataclass
class Own(lm.Kernel):
    def step(self, walker):
        walker.hold_nothing()
        return walker.decide(walker.propose())


def test_the_default_stands_in_for_an_own_kernel_that_has_changed(tmp_path, monkeypatch):
    post = lm.infer(mixed, 3.0, kernel=Own(), draws=100, seed=6)
    post.save(tmp_path / "run")
    changed = make_dataclass("Own", [("seen", list, field(default_factory=list))], bases=(Own,))
    changed.__module__ = __name__
    monkeypatch.setitem(globals(), "Own", changed)
    with pytest.warns(RuntimeWarning, match="Own.seen"):
        assert_goes_on(post, lm.load(tmp_path / "run", mixed, 3.0).extend(1500), 1500)


class Derived(lm.RandomWalk):
    pass


def test_the_default_stands_in_for_a_kernel_with_another_releases_fields(tmp_path, monkeypatch):
    post = lm.infer(mixed, 3.0, kernel=Derived(1.0), draws=100, seed=7)
    post.save(tmp_path / "run")
    same = lm.load(tmp_path / "run", mixed, 3.0).extend(10)
    assert np.array_equal(same["x"], post.extend(10)["x"])
    for module in (candidates, packing):
        monkeypatch.setattr(module, "release", lambda: "another")
    with pytest.warns(RuntimeWarning, match="another release"):
        assert_goes_on(post, lm.load(tmp_path / "run", mixed, 3.0).extend(1500), 1500)


def curve(ys):
    sd = math.exp(sample(Normal(0, 0.5)))
    level = lm.mem(lambda i: sample(Normal(0, 1)))
    for i, y in enumerate(ys):
        observe(lm.StudentT(4, level(i), sd), y)
    return {"sd": sd, "level": level}


def test_a_checkpoint_of_version_1_opens_whole_and_resumes(tmp_path):
    post = lm.load(CHECKPOINT, curve, [0.5, 1.5])
    assert [value["level"](1) for value in post.values[0]] == post["level(1)"][0].tolist()
    path = shutil.copy(CHECKPOINT, tmp_path)
    whole = lm.infer(curve, [0.5, 1.5], chains=2, draws=50, seed=1, checkpoint=path)
    assert (post["sd"].shape, whole["sd"].shape) == ((2, 20), (2, 50))
    assert np.array_equal(whole["level(1)"][:, :20], post["level(1)"])


def test_a_posterior_that_the_first_release_pickled_opens():
    post = pickle.loads(Path(__file__).with_name("version1.pickle").read_bytes())
    assert post.mean("x") == pytest.approx(-0.01895305589876789) and post["x"].shape == (1, 20)
    assert all((x["side"] == "left") == (x["x"] < 0) for x in post.values.flat)
