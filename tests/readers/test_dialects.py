"""A new file's own evidence comes first, and the training file's dialect settles any doubt."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crdask
from crdask.data.schema import Dialect
from crdask.errors import InputError
from crdask.readers.options import ReadOptions, Request
from crdask.readers.tables.formats.dialects import separator_and_quote

GERMAN = "mass;n;label\n1.234;3;big\n0,5;4;small\n2.500,5;5;big\n7,25;6;small\n"
ENGLISH = "mass,n,label\n1234,3,big\n0.5,4,small\n2500.5,5,big\n7.25,6,small\n"
ANSWERS = "v,answer,label\n" + "1.5,Так,a\n2.5,Ні,b\n3.5,Ні,a\n4.5,Так,b\n" * 2


def saved(content, path="new.csv", encoding="utf-8"):
    Path(path).write_bytes(content.encode(encoding))
    return path


@pytest.fixture
def trained(read):
    def trained(content, saved_in="utf-8", **flags):
        return read(saved(content, "train.csv", saved_in), **flags).train.schema

    return trained


def test_the_layout_records_how_the_table_was_written(trained):
    assert trained(GERMAN).dialect == Dialect(None, ";", ",", True)
    assert trained(ENGLISH.partition("\n")[2]).dialect == Dialect(None, ",", ".", False)
    assert trained(ANSWERS, "cp1251", encoding="cp1251").dialect.encoding == "cp1251"


@pytest.mark.parametrize(
    ("training", "row", "mass"),
    [
        (GERMAN, "1.234;3", 1234),
        (GERMAN, "1.234\t3", 1234),
        (GERMAN, "1,234;3", 1.234),
        (GERMAN, "1.5;3", 1.5),
        (GERMAN, "1.234,3", 1.234),
        (GERMAN, "id;mass;n\n7;1.234;3", 1234),
        (ENGLISH, '"1,234",3', 1234),
        (ENGLISH, "1.234;3", 1.234),
        (ENGLISH, "1,5;3", 1.5),
    ],
)
def test_a_row_alone_is_read_as_it_proves_or_as_training_was(
    trained, unlabelled, training, row, mass
):
    assert unlabelled(saved(row), trained(training)).values.tolist() == [[mass, 3]]


def test_a_semicolon_puts_trainings_decimal_point_in_doubt(trained, unlabelled):
    with pytest.raises(InputError, match="use --decimal"):
        unlabelled(saved("1,234;3"), trained(ENGLISH))
    assert unlabelled("new.csv", trained(ENGLISH), decimal="comma").values[0, 0] == 1.234


def test_a_model_with_no_record_reads_as_it_always_did(trained, unlabelled):
    schema = replace(trained(GERMAN), dialect=None, revision=0)
    assert unlabelled(saved("1.234;3"), schema).values[0, 0] == 1.234


def test_whole_numbers_in_training_settle_no_decimal_mark(trained, unlabelled):
    schema = trained("mass;n;label\n1234;3;big\n5;4;small\n2500;5;big\n7;6;small\n")
    with pytest.raises(InputError, match="thousands separator"):
        unlabelled(saved("1.234;3"), schema)
    assert unlabelled("new.csv", schema, decimal="comma").values.tolist() == [[1234, 3]]


def test_a_workbooks_numbers_do_not_take_the_recorded_mark(trained, unlabelled):
    pd.DataFrame({"mass": [1.234], "n": [3]}).to_excel("new.xlsx", index=False)
    assert unlabelled("new.xlsx", trained(GERMAN)).values[0, 0] == 1.234


def test_points_that_may_group_thousands_need_a_flag(read, refusal):
    path = saved("mass;label\n1.234;big\n987;small\n12.500;big\n45;small\n")
    assert "row 2, column 'mass': the point in '1.234' could be" in refusal(path)
    assert read(path, decimal="comma").train.values.ravel().tolist() == [1234, 987, 12500, 45]
    assert read(path, decimal="point").train.values.ravel().tolist() == [1.234, 987, 12.5, 45]
    assert "--decimal" in refusal(saved("mass;label\n1.234;big\n12.500;small\n"))
    assert read(saved("mass;label\n1.234;big\n0.500;small\n")).train.values[0, 0] == 1.234


def test_the_recorded_separator_settles_a_tie(trained, unlabelled):
    one_column = trained("v;label\n0,5;a\n1,5;b\n2,5;a\n3,5;b\n")
    assert unlabelled(saved("1,5\n2,5\n"), one_column).values.tolist() == [[1.5], [2.5]]
    assert unlabelled(saved("v,n\n1,5\n"), one_column).values.tolist() == [[1]]
    colons = trained(ENGLISH.replace(",", ":"), separator=":")
    for row in "1.5:3", "1.5,3":
        assert unlabelled(saved(row), colons).values.tolist() == [[1.5, 3]]


def test_spaces_within_a_cell_do_not_outvote_the_headers_commas():
    for within in " ;|":
        packed = ["label,pixels\n", *["0,12 34 56 78\n".replace(" ", within)] * 4]
        assert separator_and_quote(packed, Request(ReadOptions()))[0] == ","
    assert separator_and_quote(["0,5 1,5 2\n"] * 4, Request(ReadOptions()))[0] == " "


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8", "utf-16"])
@pytest.mark.parametrize(("word", "hot"), [("Так", [0, 1]), ("Ні", [1, 0])])
def test_text_is_unicode_or_in_the_recorded_code_page(trained, unlabelled, encoding, word, hot):
    schema = trained(ANSWERS, "cp1251", encoding="cp1251")
    assert unlabelled(saved(f"1.5,{word}\n", encoding=encoding), schema).values.tolist() == [
        [1.5, *hot]
    ]


def test_windows_1252_is_not_guessed_for_words_that_it_cannot_spell(trained, unlabelled):
    path, schema = saved("1.5,Так\n", encoding="cp1251"), trained(ANSWERS)
    with pytest.raises(InputError, match="--encoding"):
        unlabelled(path, schema)
    assert unlabelled(path, schema, encoding="cp1251").values.tolist() == [[1.5, 0, 1]]


def test_a_label_files_encoding_is_recorded(read, X):
    np.save("X.npy", X)
    labels = saved("кот\nпёс\n" * 15, "y.txt", "cp1251")
    train = read("X.npy", label_file=labels, encoding="cp1251").train
    assert (train.labels[1], train.schema.dialect.encoding) == ("пёс", "cp1251")


def test_a_first_row_is_a_sample_if_training_had_no_header(read, unlabelled, X):
    rows = np.r_[[[400, 410, 420, 430]], X]
    pd.DataFrame(rows).assign(y=["other", "target"] * 15 + ["other"]).to_csv(
        "train.csv", header=False, index=False
    )
    schema = read("train.csv", header="no").train.schema
    assert unlabelled("train.csv", schema).values.shape == (31, 4)
    assert unlabelled(saved("1.5,2.5,3.5,0.5,target\n"), schema).values.shape == (1, 4)
    assert unlabelled(saved("0,1,2,3\n1.5,2.5,3.5,0.5\n"), schema).values.shape == (1, 4)


def test_a_header_like_trainings_axis_is_not_a_sample(read, unlabelled, X, y):
    pd.DataFrame(X[:, :2], columns=[400, 410]).assign(label=y).to_csv("train.csv", index=False)
    with pytest.raises(InputError, match="lacks 2 columns"):
        unlabelled(saved("401,411\n0.5,1.5\n"), read("train.csv").train.schema)


def test_a_sweeps_flags_give_way_to_what_its_test_file_proves(read):
    train = saved(ANSWERS.replace(",", ":").replace(".", ","), "train.csv", "cp1251")
    flags = {"encoding": "cp1251", "separator": ":", "decimal": "comma", "header": "yes"}
    data = read(train, saved(ANSWERS.partition("\n")[2]), **flags)
    np.testing.assert_array_equal(data.test.values, data.train.values)


def test_a_sweeps_decimal_flag_may_be_about_its_test_file(read, refusal):
    train, test = saved(ENGLISH, "train.csv"), saved("mass;n;label\n1,234;3;small\n")
    assert "use --decimal" in refusal(train, test)
    data = read(train, test, decimal="comma")
    assert (data.train.values[1, 0], data.test.values[0, 0]) == (0.5, 1.234)


def test_every_route_reads_new_data_as_training_was_read():
    sizes = [(f"1.{at + 200}", f"{at},5") for at in range(20)]
    rows = [f"{big};да;много\n{small};нет;мало\n" for big, small in sizes]
    rows[::3] = [row.replace("да", "нет") for row in rows[::3]]
    train = saved("масса;знак;label\n" + "".join(rows), "train.csv", "cp1251")
    test = saved("1.234;да;много\n", "test.csv", "cp1251")
    quick = {"candidate": "ridge:kernel=rbf", "scale": "standard", "report": False, "quiet": True}
    run = crdask.sweep(train=train, test=test, encoding="cp1251", out="run", **quick)
    assert run.summary["chosen"]["test"] == 1
    crdask.export("run", out="model")
    crdask.update("model", add=test, out="updated")
    for model in "run", "model", "updated":
        crdask.predict(model, test, out=f"{model}.csv", quiet=True)
        assert pd.read_csv(f"{model}.csv")["label"].tolist() == ["много"]
    crdask.update("model", add=saved("1234,да,много\n"), out="twin")
    updated, twin = crdask.load_model("updated"), crdask.load_model("twin")
    np.testing.assert_array_equal(updated.predict_proba(train), twin.predict_proba(train))
    assert updated.predict(test).tolist() == ["много"]
