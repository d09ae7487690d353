"""Data frames and columns behave as they do in CPython, and are read only once."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from both_speeds import Abandoned, check, natively

COLUMNS = {"name": ["a", "b", "a"], "n": [3, 1, 3], "x": [0.5, 2.0, 4.0]}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_column_is_not_quite_an_array(frame):
    def spreads(table):
        x = table["x"]
        return x.std(), x.var(), x.to_numpy().std(), np.asarray(x).var(), x.median(), (1 - x).var()

    check(spreads, frame(COLUMNS), calls=None)


def test_a_column_passes_over_missing_values():
    check(lambda x: (x.mean(), x.values.mean()), pd.Series([1.0, None, 4.0]))


def test_so_does_what_is_made_from_it():
    def reductions(x, k):
        made = k * x
        sums = made.sum(), np.sum(-made), abs(made).prod(), np.exp(made).mean(), made[1:].sum()
        spreads = (x**k).std(), np.std(made), np.maximum(k, x).var(), made.clip(0, 3).max()
        places = made.argmin(), np.argmax(made), made.cumsum().values, made.cumprod().min()
        plain = made.to_numpy().sum(), np.where(x > 2, 0, x).sum(), np.arange(4)[x > 2].std()
        return sums, spreads, places, plain, (x > 2).sum()

    check(reductions, pd.Series([3.0, None, 4.0, 1.0]), 2.0)
    check(lambda x: ((2 * x).sum(), (x - 1).mean()), pl.Series([3.0, None, 4.0]))


def test_each_use_gets_its_own_copy():
    def centred(table):
        totals = []
        for _ in range(3):
            numbers, names = table[["x", "n"]].to_numpy(copy=True), table["name"].tolist()
            numbers -= 1
            names.append("c")
            totals.append((numbers.sum(), len(names)))
        return totals

    check(centred, pd.DataFrame(COLUMNS), calls=None)


def test_reads_are_told_apart_by_their_arguments_and_made_once(monkeypatch):
    def total(table):
        return [table[name][i] for i in (0, 1, 2, 1, 0) for name in ["n", "x"]]

    table = pd.DataFrame(COLUMNS)
    check(total, table, calls=None)
    keys, get = [], pd.DataFrame.__getitem__
    monkeypatch.setattr(pd.DataFrame, "__getitem__", lambda df, k: keys.append(k) or get(df, k))
    natively(total, table)
    assert keys == ["n", "x"]


def test_rows_can_be_gone_through_again():
    def rows(table):
        return [(row.name, row.n) for _ in range(3) for row in table.itertuples()]

    check(rows, pd.DataFrame(COLUMNS), calls=None)


def test_a_table_in_the_data_is_never_changed():
    def spoil(table):
        table["x"] = 0.0

    table = pd.DataFrame(COLUMNS)
    with pytest.raises(Abandoned):
        natively(spoil, table)
    assert table["x"].tolist() == COLUMNS["x"]


def test_split_gives_a_new_list_each_time():
    def words(text):
        found = [text.split() for _ in range(3)]
        found[0].append("d")
        return found, text.split("b", 1)

    check(words, "a b c", calls=["split"])


def test_any_dict_can_be_spread():
    def spread(names):
        return (lambda a, b=0, c=7: (a, b, c))(**{name: i for i, name in enumerate(names)})

    check(spread, ["b", "a"], calls=None)


def rows_in_turn(table):
    return [(row.name, row.n * row.x, row[1], len(row)) for row in table.itertuples(index=False)]


def records_in_turn(rows):
    return [(row["name"], row["n"] * row["x"], row[1], len(row)) for row in rows]


def records_by_number(rows):
    return [rows[i].n * rows[i].x + rows.x[i] for i in range(len(rows))]


def records_by_name(rows):
    return [row[name] for row in rows for name in sorted(["x", "n"])]


def records_unpacked(rows):
    return [(name, n * x) for name, n, x in rows]


RECORDS = np.rec.fromarrays(list(COLUMNS.values()), names=list(COLUMNS))


@pytest.mark.parametrize(
    ("function", "table"),
    [
        (rows_in_turn, pd.DataFrame(COLUMNS)),
        (records_in_turn, RECORDS),
        (records_in_turn, np.array(RECORDS.tolist(), RECORDS.dtype.descr)),
        (records_by_number, RECORDS),
        (records_by_name, RECORDS),
        (records_unpacked, RECORDS),
    ],
)
def test_a_row_is_read_without_calling_cpython(function, table):
    check(function, table, calls=None)
    looks = [name for name in natively(function, table)[1] if name in ("getattr", "getitem")]
    assert len(looks) <= 1 or function is records_by_number  # which looks into the table itself


def test_a_row_that_leaves_compiled_code_is_a_record_again():
    check(lambda rows: [(row.item(), row.dtype.names) for row in rows], RECORDS, calls=None)


def test_a_field_does_not_hide_what_every_record_has():
    rows = np.rec.fromarrays([[5, 6]], names="size")
    check(lambda rows: [(row.size, row["size"]) for row in rows], rows, calls=None)
