"""Tables that are read for a model, or after a training table."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from crdask.data.schema import Schema
from crdask.errors import InputError

GAP = [np.nan, np.nan]
PAIR = Schema(2, ("u", "v"), label_column="label")


def text(content, path="new.csv"):
    Path(path).write_bytes(content.encode())
    return path


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("header", ["u,v\n", ""])
def test_a_row_of_empty_cells_keeps_its_place(unlabelled, assert_holds, header, end):
    path = text(f"{header},\n1.5,2\n\n,\n \n3.5,4\nNA,NA\n5.5,6\n,\n\n".replace("\n", end))
    rows = [GAP, [1.5, 2], GAP, [3.5, 4], GAP, [5.5, 6]]
    assert_holds(unlabelled(path, PAIR), np.array(rows))


def test_an_empty_row_keeps_its_id(unlabelled, assert_holds):
    samples = unlabelled(text("tube,u,v\na,1,2\nb,,\n,,\nd,3,4\n"), PAIR)
    assert_holds(samples, np.array([[1, 2], GAP, GAP, [3, 4]]))
    assert samples.ids.tolist() == ["a", "b", "", "d"]


@pytest.mark.parametrize("writer", ["to_excel", "to_parquet"])
def test_an_empty_row_keeps_its_place_in_other_formats(unlabelled, assert_holds, writer):
    rows, path = np.array([[1.5, 2], GAP, [3.5, 4]]), "a.xlsx" if "excel" in writer else "a.parquet"
    getattr(pd.DataFrame(rows, columns=["u", "v"]), writer)(path, index=False)
    assert_holds(unlabelled(path, PAIR), rows)


def test_a_blank_line_in_one_column_is_an_empty_cell(unlabelled, assert_holds):
    samples = unlabelled(text("u\n1.5\n\n2.5\n\n"), Schema(1, ("u",)))
    assert_holds(samples, np.array([[1.5], [np.nan], [2.5]]))


def saved(columns, path="new.csv", header=False):
    pd.DataFrame(columns).to_csv(path, header=header, index=False)
    return path


@pytest.fixture
def columns(X, y):
    """A label, two features, a column to ignore and two more features."""
    return {"label": y, "a": X[:, 0], "b": X[:, 1], "junk": X[::-1, 0], "c": X[:, 2], "d": X[:, 3]}


def without(columns, *names):
    return {name: values for name, values in columns.items() if name not in names}


@pytest.mark.parametrize("lacking", [(), ("label",), ("label", "junk")])
@pytest.mark.parametrize("headers", [(False, False), (False, True), (True, False), (True, True)])
@pytest.mark.parametrize("flags", [{}, {"label": "first", "ignore": "4"}])
def test_new_data_gets_the_columns_that_training_took(
    read, unlabelled, assert_holds, columns, X, lacking, headers, flags
):
    schema = read(saved(columns, "a.csv", headers[0]), label="first", ignore=4).train.schema
    path = saved(without(columns, *lacking), header=headers[1])
    assert_holds(unlabelled(path, schema, **flags), X)


@pytest.mark.parametrize("lacking", [(), ("label",), ("label", "junk")])
def test_a_layout_with_no_record_is_matched_by_its_features_numbers(
    unlabelled, assert_holds, columns, X, lacking
):
    schema = Schema(4, tuple(f"column {at}" for at in (2, 3, 5, 6)), label_column="column 1")
    assert_holds(unlabelled(saved(without(columns, *lacking)), schema), X)


def test_a_last_ignored_column_is_not_taken_for_a_feature(read, unlabelled, assert_holds, X, y):
    schema = read(saved(np.c_[y, X, X[::-1, 0]], "a.csv"), label="first", ignore=6).train.schema
    path = saved(np.c_[X, X[::-1, 0]])
    assert_holds(unlabelled(path, schema), X)
    with pytest.raises(InputError, match="not clear which are the 4"):
        unlabelled(path, replace(schema, columns=(), flags=()))


@pytest.mark.parametrize("recorded", [True, False])
def test_columns_that_fit_two_ways_are_refused_until_a_flag_settles_it(
    read, unlabelled, assert_holds, columns, X, recorded
):
    schema = read(saved(columns, "a.csv"), label="first", ignore=4).train.schema
    schema = schema if recorded else replace(schema, columns=(), flags=())
    path = saved(without(columns, "junk"))
    with pytest.raises(InputError, match=r"beside column 1 \(label\), column 4 \(ignored\)"):
        unlabelled(path, schema)
    assert_holds(unlabelled(path, schema, ignore=1), X)


def test_an_id_given_by_position_follows_its_column(read, unlabelled, assert_holds, X, y):
    ids = np.arange(30) * 7919 % 10007
    schema = read(saved(np.c_[y, ids, X], "a.csv"), label="first", id=2).train.schema
    samples = unlabelled(saved({"id": ids} | dict(enumerate(X.T))), schema, id=2)
    assert_holds(samples, X)
    assert samples.ids.tolist() == list(map(str, ids))


def test_impute_is_advised_only_where_it_works(unlabelled):
    path = text("u,v\n1.5,\n2.5,3\n")
    with pytest.raises(InputError, match=r"is empty; use --impute to [^,]*$"):
        unlabelled(path, PAIR)
    assert np.isnan(unlabelled(path, PAIR, impute=True).values[0, 1])
    with pytest.raises(InputError, match=r"is empty; fill it in$"):
        unlabelled(path, Schema(2, measured=True), impute=True)


def test_a_layout_with_no_record_takes_the_columns_that_it_named(unlabelled, assert_holds, X, y):
    schema = Schema(2, ("sample_id", "v"), label_column="label")
    new = {"soil": ["a", "b"] * 15, "v": X[:, 0], "sample_id": np.arange(30), "label": y}
    assert_holds(unlabelled(saved(new, header=True), schema), np.c_[np.arange(30), X[:, 0]])
