"""Tables that say more than their cells: Orange's headers, R's NA, ARFF's weights, and logs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

KINDS = list("abc") * 10


def text(content, path="a.tab"):
    Path(path).write_text(content, encoding="utf-8")
    return path


@pytest.fixture
def body(X, y):
    """Rows of a class, a copy of it to ignore, a coded category, a name and two measurements."""
    return [
        [KINDS[at], y[at] + X[at, 3] / 99, 1 + at % 4 // 2 * 4, f"s{at}", *X[at, :2]]
        for at in range(30)
    ]


def joined(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    "header",
    [
        "kind|copy|soil|name|u|v\nd|c|d|s|c|c\nclass|ignore||meta||\n",
        "kind|copy|soil|name|u|v\na b c|continuous|1 5|string||continuous\nclass|meta unit=g\n",
        "kind|copy|soil|name|u|v\nd|c|d|s|c|c\nc|w||||\n",
        "kind|copy|soil|name|u|v\nd|c|d|s|c|c\n\nclass|ignore||checked||\n",
        "cD#kind|mC#copy|D#soil|mS#name|u|C#v\n",
    ],
)
@pytest.mark.parametrize("separator", ["\t", ","])
def test_oranges_header_gives_types_and_roles(
    read, unlabelled, assert_holds, body, X, header, separator
):
    header = header.replace("|", separator)
    train = read(text(header + joined(body, separator))).train
    assert train.schema.feature_names == ("soil=1", "soil=5", "u", "v")
    assert_holds(train, np.c_[np.eye(2)[np.arange(30) % 4 // 2], X[:, :2]], KINDS)
    assert train.ids[3] == "s3"
    new = unlabelled(text(header + joined(body[:1], separator), "b.tab"), train.schema)
    assert_holds(new, train.values[:1])


def test_oranges_header_may_be_in_a_workbook_and_keep_overrules_it(read, body):
    header = [["kind", "copy", "soil", "name", "u", "v"], [*"dcdscc"], ["class", "meta", *[""] * 4]]
    pd.DataFrame(header + body).to_excel("a.xlsx", header=False, index=False)
    assert "copy" not in read("a.xlsx").train.schema.feature_names
    assert "copy" in read("a.xlsx", keep="copy").train.schema.feature_names


def test_oranges_roles_may_be_blank_and_its_unknown_class_is_no_class(read, assert_holds, X):
    rows = [[*X[at, :2], KINDS[at]] for at in range(30)]
    assert_holds(read(text("u\tv\tkind\nc\tc\td\n\n" + joined(rows))).train, X[:, :2], KINDS)
    rows[0][2] = "?"
    train = read(text("u\tv\tkind\nc\tc\td\n\t\tclass\n" + joined(rows))).train
    assert_holds(train, X[1:, :2], KINDS[1:])


def test_letters_and_units_are_not_taken_for_oranges_header(read, X):
    letters = "cap,stem,label\nc,d,s\nm,i,c\n" + "c,i,c\nm,d,s\nm,i,s\nc,d,c\n" * 3
    assert read(text(letters, "a.csv")).train.values.shape == (14, 4)
    rows = [[*X[at, :2], KINDS[at]] for at in range(30)]
    assert read(text("u\tv\tlabel\ns\tt\t\n\n" + joined(rows))).train.values.shape == (30, 2)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (['"a"', '"b"', "NA"], ["a", "b"]),
        (['"NA"', '"EU"', "NA"], ["NA", "EU"]),
        (["0", "1", "NA"], ["0", "1"]),
        (["a", "b", "NA"], ["a", "b", "NA"]),
        (['"a, b"', '"b, c"', "NA"], ["a, b", "b, c", "NA"]),
    ],
)
def test_an_unquoted_na_among_quoted_text_is_no_class(
    read, unlabelled, assert_holds, X, y, labels, classes
):
    rows = [[f'"{at + 1}"', *X[at, :2], labels[y[at]]] for at in range(30)]
    train = read(text('"","u","v","label"\n' + joined(rows, ","), "a.csv")).train
    assert_holds(train, X[y < len(classes), :2], classes * 10)
    said = any("left out 10 rows whose label is missing (NA)" in note for note in train.notes)
    assert said == (len(classes) == 2)
    assert_holds(unlabelled("a.csv", train.schema), X[:, :2])


def test_an_unquoted_na_in_a_label_file_is_no_class(read, refusal, X):
    np.save("X.npy", X)
    path = text('"label"\n' + '"a"\n"b"\nNA\n' * 10, "y.csv")
    assert "no label for sample 3" in refusal("X.npy", label_file=path)
    assert read("X.npy", label_file=path, unlabelled="NA").train.labels.tolist() == ["a", "b"] * 10


def test_an_arff_row_may_end_in_a_weight_or_a_comment(read, assert_holds):
    head = "@relation r % it's\n@attribute u real % mm\n@attribute k {5%,'b % {2}'} % {c}\n@data\n"
    rows = (
        "1.5,5%,{2}\n2.5,'b % {2}' % it's odd\n{0 3.5}, {0.5}% sparse\n4.5,'b % {2}',{1} % both\n"
    )
    train = read(text(head + rows, "a.arff")).train
    assert_holds(train, np.array([[1.5], [2.5], [3.5], [4.5]]), ["5%", "b % {2}"] * 2)
    assert "weights are not used" in train.notes[0]


@pytest.mark.parametrize("given", ["lake/t", "lake/t/site=a", "lake"])
def test_a_delta_table_is_refused_with_a_conversion(refusal, X, y, given):
    Path("lake/t/_delta_log").mkdir(parents=True)
    pd.DataFrame(X).add_prefix("f").assign(label=y, site="a").to_parquet(
        "lake/t", partition_cols=["site"]
    )
    text(json.dumps({"remove": {"path": "old.parquet"}}), f"lake/t/_delta_log/{1:020}.json")
    assert "deltalake.DeltaTable('lake/t').to_pandas()" in refusal(given)


@pytest.mark.parametrize(
    ("log", "name"),
    [(".hoodie/hoodie.properties", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_other_tables_with_a_log_are_refused_by_name(refusal, X, log, name):
    Path("t", log).parent.mkdir(parents=True)
    text("{}", f"t/{log}")
    pd.DataFrame(X).add_prefix("f").to_parquet("t/part-0.parquet")
    assert name in refusal("t")
