"""Work on the data alone is done once, and the model that remains makes the same runs."""

import heapq
import itertools
import math
import random
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from random_models import DATA, random_model
from scipy import linalg

import lazymc as lm
from lazymc import Bernoulli, Normal, observe, sample
from lazymc.inference.arguments.options import model_from
from lazymc.language.results import flatten
from lazymc.language.run import Rejected, Run
from lazymc.transforms.hoisting import evaluation, residual
from lazymc.transforms.hoisting.residual import hoisted

COLUMNS = {
    "g": ["b", "a", "c", "a", "b", "a"],
    "x": [0.5, 2.0, 4.0, -1.0, 1.5, 0.0],
    "y": [1.0, 0.3, 2.2, -0.4, 0.9, 0.1],
}
FRAME = pd.DataFrame(COLUMNS)
LEVELS = pd.DataFrame({"u": [0.1, -0.2, 0.7]}, index=["a", "b", "c"])


def outcome(model, key):
    run, numbers = Run(key=key), []
    shape = flatten(model.value(run), numbers)
    return run.new.addresses, run.new.names, run.new.values, run.new.logw, shape, numbers


def assert_same_runs(function, data=FRAME):
    """Gives the hoisted model, which may be the original."""
    model = model_from(function, (data,))
    found = hoisted(model)
    for key in range(12):
        assert outcome(found.model, key) == outcome(model, key)
    assert found.intact
    return found


# --- Spellings that lose all their calls into CPython ------------------------------------------


def by_codes(df):
    codes, names = pd.factorize(df.g)
    effects = sample(Normal(0, 1), size=len(names))
    observe(Normal(effects[codes] + sample(Normal(0, 1)) * df.x.rank(), 1), df.y)
    return effects


def by_groups(df):
    slope = sample(Normal(0, 1))
    for name, rows in df.groupby("g"):
        if len(rows) < 2:
            continue
        level = sample(Normal(LEVELS.loc[name, "u"], 1))
        observe(Normal(level + slope * (rows.x - rows.x.iloc[0]), 1), rows["y"])
    return slope


def by_zip(df):
    effects = sample(Normal(0, 1), size=3)
    for (_, rows), effect, u in zip(df.groupby("g"), effects, LEVELS.u):
        for _, row in rows.iterrows():
            observe(Normal(effect + u * row["x"], 1), row["y"])
    return effects


def by_comprehensions(df):
    x, least = 2.0, 0  # noqa: F841
    level = {g: sample(Normal(LEVELS.u[g], 1)) for g in sorted(set(df.g)) if g != "d"}
    lm.factor(sum(-((level[x.g] - x.y) ** 2) for x in df.query("x > @least").itertuples()))
    return level["a"] * x * df.x.kurt()


def standardised(column):
    return (column - column.mean()) / column.std()


def by_changing_a_copy(df):
    d = df.copy()
    d["z"] = d.groupby("g").x.transform("mean").pipe(standardised)
    d.insert(0, "one", 1.0)
    index = {}
    for g in d.g.unique():
        index[g] = len(index)
    effects = sample(Normal(0, 1), size=len(index))
    observe(Normal(effects[d.g.map(index).to_numpy()] * d.z.apply(lambda z: z**2), 1), d.y)
    return effects


def by_branch(df):
    mean = sample(Normal(0, 1))
    if sample(Bernoulli(0.5)):
        rows = df[df.g == "a"]
        mean += rows.x.median()
    for _ in range(sample(lm.Poisson(1))):
        mean -= df.groupby("g").y.max().min()
    observe(Normal(mean, 1), df.y)
    return mean


def by_closure(df):
    scale = df.y.sem()
    level = lm.mem(lambda g: sample(Normal(0, scale)))
    for i in df.index:
        observe(Normal(level(df.at[i, "g"]), 1), df.loc[i, "y"])
    return level("a")


def by_many_columns(df):
    b = sample(Normal(0, 1))
    for _, r in df.iterrows():
        x, y = r.x, r.y
        total = b * x + b * (x + 1) + b * (x + 2) + b * (x + 3) + b * (x + 4) + b * (x + 5)
        total += b * (y + 1) + b * (y + 2) + b * (y + 3) + b * (y + 4) + b * (y + 5) + b * (x * y)
        observe(Normal(total + b * (x - y) + b * (x + y) + b * (y + 6) + b * (y + 7), 50), y)
    return b


def by_filling_a_result(df):
    means = df.x.rank().to_numpy().copy()
    means[0] = sample(Normal(0, 1))
    observe(Normal(means - means.mean(), 1), df.y)
    return means


def by_mapping(df):
    effects = {g: sample(Normal(0, 1)) for g in df.g.unique()}
    level, rows = lm.mem(lambda x: sample(Normal(0, 1))), df[df.x != 2]
    means = rows.g.map(effects) + rows.x.round().map(level)
    observe(Normal(means, 1), rows.y)
    return means.std()


def by_scipy(df):
    root = linalg.sqrtm(linalg.toeplitz(0.5 ** np.arange(len(df))))
    z = sample(Normal(0, 1), size=len(root))
    observe(Normal(root @ z, 1), df["y"].to_numpy())
    return z


def by_polars(df):
    slope = sample(Normal(0, 1))
    for rows in df.sort("g").partition_by("g"):
        observe(Normal(slope * rows.filter(pl.col("x") > -9)["x"], 1), rows["y"])
    return slope


def varying(df, column, mean=0.0, *, sd=1):
    codes = df[column].astype("category").cat.codes.to_numpy()
    return sample(Normal(mean, sd), size=codes.max() + 1)[codes]


def fit_group(level, rows):
    for name in ("x", "y"):
        observe(Normal(level + varying(rows.round(), name), rows[name].abs().max()), rows[name])


def by_helpers(df):
    for _, rows in df.groupby("g"):
        if sample(Bernoulli(0.8)):
            fit_group(sample(Normal(0, 1)), rows=rows)
    return varying(df, "g", sd=sample(lm.Exponential(1))) + varying(df.round(), column="x")


@dataclass
class Study:
    frame: pd.DataFrame

    def model(self, data, *, power):
        observe(Normal(sample(Normal(0, 1)) * self.frame.x.rank() ** power, 1), data.y)


def by_attribute(study):
    observe(Normal(sample(Normal(0, 1)) * study.frame.x.rank(), 1), study.frame.y)


@pytest.mark.parametrize(
    ("function", "data"),
    [
        *((f, FRAME) for f in (by_codes, by_groups, by_zip, by_comprehensions, by_changing_a_copy)),
        *((f, FRAME) for f in (by_branch, by_closure, by_many_columns, by_filling_a_result)),
        (by_scipy, FRAME),
        (by_mapping, FRAME),
        (by_helpers, FRAME),
        (lambda columns: by_groups(pd.DataFrame(columns)), COLUMNS),
        (partial(Study(FRAME).model, power=2), FRAME),
        (by_polars, pl.DataFrame(COLUMNS)),
        (by_attribute, Study(FRAME)),
    ],
)
def test_work_on_the_data_leaves_the_runs(function, data):
    assert assert_same_runs(function, data).notes
    found = lm.explain(function, data)
    assert found.native and not found.calls
    assert "worked out once" in str(found)


def test_a_grouped_frame_is_integrated_out_and_has_the_right_posterior():
    def model(df):
        mu = sample(Normal(0, 1))
        for _, rows in df.groupby("g"):
            observe(Normal(sample(Normal(mu, 1)), 1), rows.y)
        return mu

    groups = FRAME.groupby("g").y
    precisions = 1 / (1 + 1 / groups.size())
    truth = (precisions * groups.mean()).sum() / (1 + precisions.sum())
    post = lm.infer(model, FRAME, seed=1, workers=1, native=True)
    assert abs(post.mean() - truth) < 4.5 * post.mcse() < 0.1
    assert "Integrated out" in str(lm.explain(model, FRAME))


def test_other_samplers_and_kernels_get_it_too():
    for post in (
        lm.importance(by_groups, FRAME, draws=1000, seed=1),
        lm.infer(by_groups, FRAME, kernel=lm.NUTS(), seed=1, workers=1, ess=200),
    ):
        assert post.native and "CPython" not in str(post)


def test_a_call_that_is_made_for_its_effect_stays(capsys):
    def model(df):
        print("run", df.x.rank().max())
        return sample(Normal(0, 1))

    lm.prior(model, FRAME, draws=100, seed=1)
    assert capsys.readouterr().out.count("run 6.0") >= 100


@pytest.mark.parametrize(
    "look_up",
    [
        lambda df, x: df.g.map({"a": x, "b": 1.0}).sum(),  # which lacks a key
        lambda df, x: df.g.map(lambda g: x > 0 and g == "a").sum(),
        lambda df, x: df.g.map({"a": (x,), "b": (), "c": ()}).str.len().sum() + x,
        lambda df, x: df.g.map(LEVELS.u * x).iloc[2],
        lambda df, x: df.g.astype("category").map({"a": x, "b": x, "c": 0.5}).astype(float).sum(),
        lambda df, x: df[["x"]].map(lambda y: x * y).x.sum(),
    ],
)
def test_other_uses_of_map_give_what_pandas_does(look_up):
    post = lm.prior(lambda df: [x := noise(), look_up(df, x)], FRAME, draws=30, seed=1)
    for x, found in post.values.reshape(-1).tolist():
        assert found == pytest.approx(look_up(FRAME, x))


def test_a_saved_posterior_extends(tmp_path):
    lm.infer(by_groups, FRAME, seed=1, workers=1, draws=500).save(path := tmp_path / "post.npz")
    assert lm.load(path, by_groups, FRAME).extend(draws=1000)["value"].size >= 4000


# --- What only looks as if it depended on the data alone ---------------------------------------


def add_to(items, x):
    items[0] += x


def changed_by_a_helper(df):
    xs = df.x.rank().to_numpy().copy()
    add_to(xs, sample(Normal(0, 1)))
    return xs.sum(), np.median(xs)


def changed_through_an_alias(df):
    xs = df.x.rank().tolist()
    holder = {"xs": xs, "noise": sample(Normal(0, 1))}
    holder["xs"][0] = holder["noise"]
    return max(xs), sum(xs)


def changed_after_it_is_shared(df):
    xs = df.x.rank().tolist()
    pair = (xs, sample(Normal(0, 1)))
    first = sum(pair[0])
    xs.append(1.0)
    return first, sum(pair[0])


def changed_in_a_branch(df):
    xs, count, last = df.x.rank().tolist(), 0, 0.0
    heap = sorted(df.y)
    for x in df.x.rank():
        if sample(Bernoulli(0.5)):
            count += 1
            last = x
            lm.factor(xs.pop() + heapq.heappop(heap))
    return count, last, len(xs), heap[:1]


def left_early(df):
    total = 0.0
    for i, x in zip(itertools.count(), df.x.rank()):  # noqa: B007
        if sample(Bernoulli(0.3)):
            break
        total += x
    return total, i


def endless(df):
    for i in itertools.count(df.x.nunique()):
        if sample(Bernoulli(0.5)):
            return i


def raising_where_no_run_goes(df):
    x = sample(Normal(0, 1))
    return df.x.rank().iloc[99] if x > 50 else x * df.x.kurt()


def with_a_seeded_generator(df):
    rng = np.random.default_rng(df.x.nunique())
    first = rng.normal()
    for _ in range(sample(lm.Poisson(2))):
        lm.factor(rng.normal())
    return first, rng.normal(sample(Normal(0, 1))), rng.normal()


def noise():
    return sample(Normal(0, 1))


class Walker:
    def __init__(self, position):
        self.position = position

    def step(self, by):
        self.position += by

    def wander(self):
        return self.position + noise()


def with_an_object(df):
    walker = Walker(df.x.kurt())
    before, step = walker.position, walker.step
    step(noise())
    return before, walker.position, Walker(df.y.kurt()).wander()


def sampling_in_a_callback(df):
    return df.x.apply(lambda x: x + noise()).sum() + df.x.kurt()


def with_a_late_closure(df):
    k = df.x.kurt()
    scaled = lambda x: k * x  # noqa: E731
    first = scaled(noise())
    k = df.y.kurt()
    return first, scaled(noise()), k + 1


def swapped(df):
    a, b = df.x.kurt(), noise()
    a, b = b, a
    c = df.y.kurt()
    read = lambda: c  # noqa: E731
    c, d = 1.0, read()
    return a, b, c, d


def with_nonlocal(df):
    k = df.x.kurt()

    def shift():
        nonlocal k
        k += noise()

    shift()
    return math.sin(k)


def spend(stock, also):
    taken = stock.pop()
    also[0] = noise()
    return taken + len(stock) + sum(stock)


def changed_in_a_split_helper(df):
    stock, other = df.x.rank().tolist(), df.y.rank().tolist()
    first = spend(stock, [0.0]) if sample(Bernoulli(0.5)) else 0.0
    return first, len(stock), spend(other, other), sum(other)


def reading_its_frame(df):
    least, limit = df.x.min(), noise()  # noqa: F841
    return len(df.query("x > @least and y < @limit"))


SCALE, SCALES = 1.0, [1.0]


def set_scale(x):
    global SCALE
    SCALE = x


def set_scales(x):
    SCALES[0] = x


def through_a_global(df):
    set_scale(noise())
    return (SCALE * df.x).kurt(), (SCALE * df.x).median()


def through_a_global_list(df):
    set_scales(noise())
    return (SCALES[0] * df.x).median()


@pytest.mark.parametrize(
    "function",
    [
        *(changed_by_a_helper, changed_through_an_alias, changed_after_it_is_shared),
        *(changed_in_a_branch, left_early, endless, raising_where_no_run_goes),
        *(with_a_seeded_generator, with_an_object, sampling_in_a_callback, with_a_late_closure),
        *(
            changed_in_a_split_helper,
            swapped,
            with_nonlocal,
            reading_its_frame,
            through_a_global,
            through_a_global_list,
        ),
    ],
)
def test_what_runs_can_change_stays_in_the_model(function, monkeypatch):
    monkeypatch.setattr(evaluation, "MOST_TURNS", 1000)
    assert_same_runs(function)


def undone_in_an_array(df):
    b, x = sample(Normal(0, 1), size=3), np.zeros(3)
    for i, (_, rows) in enumerate(df.groupby("g")):
        x[i] = 1.0
        observe(Normal(x @ b, 1), rows.y)
        x[i] = 0.0


def undone_in_a_list(df):
    b, batch = noise(), []
    for x in df.x.rank():
        batch.append(x)
        if len(batch) == 3:
            lm.factor(-sum((b - each) ** 2 for each in [b, *batch]))
            batch.clear()


def undone_by_a_library(df):
    queue = []
    for x in df.x.rank():
        heapq.heappush(queue, x + noise())
    lm.factor(-len(queue))
    while queue:
        heapq.heappop(queue)


def undone_by_a_helper(df):
    xs, shift = df.x.rank().tolist(), sample(lm.Poisson(3))
    add_to(xs, shift)
    lm.factor(-sum(xs))
    add_to(xs, -shift)


def undone_through_a_view(df):
    b, x = sample(Normal(0, 1), size=3), np.zeros(3)
    view = x[1:]
    view[0] = df.x.kurt()
    lm.factor(x @ b)
    view[0] = 0.0


@pytest.mark.parametrize(
    "function", [undone_in_an_array, undone_in_a_list, undone_by_a_library, undone_by_a_helper]
)
def test_a_change_that_is_undone_is_read_from_the_source(function, monkeypatch):
    monkeypatch.setattr(residual, "COMPARED_RUNS", 0)  # they may not take the branch that has it
    assert assert_same_runs(function).notes


def test_a_change_that_is_undone_through_an_alias_is_found_by_runs():
    assert_same_runs(undone_through_a_view)


TICKS = itertools.count()


@pytest.mark.parametrize(
    "impure",
    [
        lambda df: df.sample(3).x.sum(),
        lambda df: len(df) + (random.random() < 0.5),
        lambda df: np.random.default_rng().normal(df.x.kurt()),
        lambda df: len(df) + next(TICKS),
    ],
)
def test_an_impure_call_is_refused_rather_than_frozen(impure):
    def model(df):
        x = sample(Normal(0, 1))
        observe(Normal(x, 1), impure(df))
        return x

    with pytest.raises(lm.ModelError, match="two runs with the same choices"):
        lm.infer(model, FRAME, seed=1, workers=1)


@pytest.mark.parametrize("method", [lm.infer, partial(lm.infer, kernel=lm.RandomWalk(1.0))])
def test_a_change_in_a_rare_branch_starts_the_run_again(method):
    def model(df):
        xs, x = df.x.rank().to_numpy().copy(), sample(Normal(0, 1))
        if x > 2.5:
            add_to(xs, 1.0)
        observe(Normal(x, 1), 4.0)
        return np.median(xs) + xs.sum()

    assert hoisted(model_from(model, (FRAME,))).notes
    post = method(model, FRAME, seed=1, workers=1, ess=400)
    chance = 0.5 * math.erfc(0.5)  # of `x > 2.5`
    assert abs(post.mean() - (24.5 + 1.5 * chance)) < 4.5 * post.mcse() < 0.2


def test_a_wrong_hoisted_value_is_found_out(monkeypatch):
    def model(df):
        x = sample(Normal(0, 1))
        observe(Normal(x, 1), float(df.x.rank().max()))
        return x

    keep = evaluation.Evaluation.keep
    monkeypatch.setattr(evaluation.Evaluation, "keep", lambda self, n, x: keep(self, n, x + 1))
    post = lm.infer(model, FRAME, seed=1, workers=1, draws=500)
    assert abs(post.mean() - 3) < 4.5 * post.mcse() < 0.25


@np.errstate(all="ignore")
def compare_random_model(seed):
    """Says whether anything was hoisted. A run may differ only after a change that is noticed."""
    function, text = random_model(seed)
    found = hoisted(model := model_from(function, DATA))
    for key in range(100, 108):
        runs = []
        for each in (model, found.model):
            try:
                runs.append(repr(outcome(each, key)))
            except (Exception, Rejected) as error:
                runs.append(type(error))
        if not found.intact:
            break
        assert runs[0] == runs[1], text
    return bool(found.notes and found.intact)


def test_random_models(monkeypatch):
    monkeypatch.setattr(
        residual, "calls_python", lambda model: not isinstance(model.args[0], tuple)
    )
    assert sum(map(compare_random_model, range(60))) > 30
