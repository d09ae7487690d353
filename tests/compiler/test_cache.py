"""Machine code on disk."""

import os
import stat
import subprocess
import sys

import pytest
from both_speeds import check

import lazymc as lm
from lazymc.compiler.backend import cache, images
from lazymc.compiler.backend.module import Module
from lazymc.compiler.backend.tiers import ENTRY, Listing
from lazymc.compiler.frontend.program import program_of
from lazymc.compiler.runtime import unit
from lazymc.language.model import Model
from lazymc.transforms.analysis import call_of

posix = pytest.mark.skipif(os.name != "posix", reason="it reads owners and modes")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LAZYMC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def cached(key, make):
    if (content := cache.load(key)) is None:
        cache.store(key, content := make())
    return content


def test_entries_are_reused(folder):
    assert cached("key", lambda: b"first") == b"first"
    assert cached("key", lambda: b"second") == b"first"
    assert cached("other", lambda: b"second") == b"second"


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-1], lambda x: x[:-1] + b"?"])
def test_a_damaged_entry_is_replaced(folder, damage):
    cached("key", lambda: b"first")
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert cached("key", lambda: b"second") == b"second"
    assert cached("key", lambda: b"third") == b"second"


def test_a_folder_that_cannot_be_written_costs_only_time(folder):
    folder.write_text("a file is in the way")
    assert cached("key", lambda: b"first") == b"first"
    assert cached("key", lambda: b"second") == b"second"


@posix
@pytest.mark.parametrize("existing", [False, True])
def test_the_folder_is_private(folder, existing):
    if existing:
        cached("key", lambda: b"first")
        folder.chmod(0o775)
    assert cached("key", lambda: b"first") == b"first"
    assert [stat.S_IMODE(x.stat().st_mode) for x in (folder, *folder.iterdir())] == [0o700, 0o600]


@posix
def test_a_folder_of_another_user_is_neither_read_nor_written(folder, monkeypatch):
    cached("key", lambda: b"theirs")
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert cached("key", lambda: b"ours") == b"ours"
    assert cached("other", lambda: b"ours") == b"ours"
    assert len(list(folder.iterdir())) == 1


@posix
def test_an_entry_that_others_could_have_changed_is_not_read(folder):
    cached("key", lambda: b"first")
    next(folder.iterdir()).chmod(0o666)
    assert cached("key", lambda: b"second") == b"second"
    assert cached("key", lambda: b"third") == b"second"


def test_a_folder_with_another_use_keeps_its_mode_and_files(folder, monkeypatch):
    folder.mkdir()
    (folder / "solver.o").touch()
    mode = folder.stat().st_mode
    monkeypatch.setattr(cache, "MOST_FILES", 2)
    for key in "abcde":
        cached(key, lambda: b"content")
    assert folder.stat().st_mode == mode
    assert (folder / "solver.o").exists()


def test_a_full_cache_is_trimmed(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_FILES", 4)
    for key in "abcdefgh":
        cached(key, lambda: b"content")
    assert len(list(folder.iterdir())) <= 4


def test_the_default_kernels_can_be_kept_on_disk_as_they_never_call_cpython():
    def model():
        scales = lm.sample(lm.Exponential(1), size=20)
        lm.observe(lm.Normal(0, 1 + scales), [1.0] * 20)

    unit._units.clear()
    post = lm.infer(model, seed=1, native=True, workers=1)
    assert any(move.move == "NUTS" for move in post.draws.acceptance)
    assert not any(each.blueprint.sites for each in unit._units.values())


def test_programs_share_what_they_have_in_common(folder, monkeypatch):
    optimised, generate = [], images.generated

    def generated(text, well):
        optimised.extend([text] * well)
        return generate(text, well)

    monkeypatch.setattr(images, "generated", generated)

    def parts_compiled(function, *args):
        images._kept.clear()  # as in a new process
        unit._units.clear()
        optimised.clear()
        check(function, *args)
        return len(optimised)

    assert parts_compiled(lambda xs: sorted(xs), [2.0, 1.0]) > 2
    parts_compiled(lambda xs: sorted(xs), [2.0, 1.0])  # now that its result's type has been seen
    assert parts_compiled(lambda ys: sorted(ys), [3.0, 5.0, 4.0]) == 0
    assert parts_compiled(lambda xs: sorted(xs)[0], [2.0, 1.0]) == 1


def parts_of(model):
    return Module(program_of(*call_of(Model(model, ())))).parts


def test_models_share_the_large_routines_of_the_library():
    def first():
        return lm.sample(lm.Normal(0, 1), size=2) + lm.sample(lm.Normal(2, 3), size=2)

    def second():
        return lm.sample(lm.Normal(1, 2), size=3) + lm.sample(lm.Normal(0, 5), size=3)

    ones, others = map(parts_of, (first, second))
    main = ones.pop(ENTRY)
    assert main != others.pop(ENTRY) and ones == others
    assert "@choose." not in main and any("@choose." in part for part in ones.values())


def test_machine_code_is_the_same_however_many_threads_make_it(folder, monkeypatch):
    parts = Listing.of(parts_of(lambda: lm.sample(lm.Normal(2, 1))), {}).parts
    monkeypatch.setattr(images, "usable_cores", lambda: 8)
    alone = [images.made(part, hot=True).content for part in parts]
    together = images.side_by_side(parts, hot=True)
    assert len(alone) > 8 and [together[part].content for part in parts] == alone


def test_what_is_in_use_outlasts_newer_entries(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_FILES", 4)
    for age, key in enumerate("abcd"):
        before = set(folder.glob("*"))
        cached(key, lambda: b"first")
        os.utime(*set(folder.glob("*")) - before, (age, age))
    cached("a", lambda: b"second")
    cached("e", lambda: b"first")
    assert [cache.load(key) for key in "abc"] == [b"first", None, None]


def test_a_thread_can_compile_after_the_main_one_has_ended():
    texts = {name: f"define i64 @{name}() {{ ret i64 0 }}" for name in "abc"}
    script = f"""
import threading
from lazymc.compiler.backend import images, tiers
def work():
    threading.main_thread().join()
    print(len(images.side_by_side(tiers.Listing.of({texts!r}, {{}}).parts, hot=True)))
images.usable_cores = lambda: 2
threading.Thread(target=work).start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert done.stdout.split() == [b"3"], done.stderr
