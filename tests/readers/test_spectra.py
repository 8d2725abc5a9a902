"""Folders with a text file for each spectrum."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import crdask
from crdask.errors import InputError

AXIS = np.arange(600, 800, 10.0)
LABELS = ["ash", "ash", "oak", "oak"]
ROWS = (1 + np.random.RandomState(0).rand(4, 20)).round(4)


def save(path, values, axis=AXIS, line="{x:g},{y}\n", above="", below=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    body = "".join(
        line.format(x=x, y=y, at=at) for at, (x, y) in enumerate(zip(axis, values, strict=True))
    )
    Path(path).write_text(above + body + below, encoding="utf-8")
    return path


def save_folder(folder="data", rows=ROWS, labels=LABELS, suffix="csv", **style):
    for at, (row, label) in enumerate(zip(rows, labels, strict=True)):
        save(f"{folder}/{label}/{at}.{suffix}", row, **style)
    return folder


def change(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"above": "nm,counts\n"},
        {"above": "0,1\n"},
        {"above": "counts,nm\n-,-\n", "line": "{y},{x:g}\n"},
        {"above": ",0\n"},
        {"above": ",nm,counts\n", "line": "{at},{x},{y}\n"},
        {"above": "2024\n", "line": "{x};{y};\r\n"},
        {"above": "##NAMES=Quartz\n# 532 nm\n", "line": "{x}, {y}\n", "below": "##END=\n"},
        {
            "above": "NPOINTS\t20\n7\n" * 40 + "XYDATA\n",
            "line": "{x}\t{y}\n",
            "below": "\n[End]\n3",
        },
        {"line": "  {x:.6e}   {y}  # a remark\n", "suffix": "sed"},
    ],
    ids=range(10),
)
def test_a_spectrum_is_found_among_headings_and_comments(read, assert_holds, style):
    Path(save_folder(**style), "README.txt").write_text("Leaves")
    train = read("data").train
    assert_holds(train, ROWS, LABELS)
    assert train.schema.feature_names[:2] == ("600", "610")
    assert train.ids[0].startswith("ash/0.")


@pytest.mark.parametrize(
    "style", [{"line": "{y}\n"}, {"line": "{y}\n", "above": "0\n"}, {"line": "{y} "}]
)
def test_values_need_no_axis(read, refusal, assert_holds, style):
    assert_holds(read(save_folder(**style)).train, ROWS, LABELS)
    save("data/oak/9.csv", ROWS[0, 1:], AXIS[1:], **style)
    assert "data/oak/9.csv has 19 values but the training spectra have 20" in refusal("data")
    assert_holds(read("data", exclude="9.csv").train, ROWS)


@pytest.mark.parametrize("line", ["{x:g};{y}\n", "{x} {y}\n", "{y}\n"])
def test_decimal_commas_are_read(read, unlabelled, assert_holds, line):
    for path in Path(save_folder(line=line)).glob("*/*"):
        change(path, ".", ",")
    train = read("data").train
    assert_holds(train, ROWS)
    assert_holds(unlabelled("data", train.schema), ROWS)


def test_a_comma_that_may_part_two_numbers_needs_a_flag(read, refusal):
    Path("data/ash").mkdir(parents=True)
    Path("data/ash/0.csv").write_text("1,5\n3,25\n2,5\n1,75\n")
    assert "use --decimal comma" in refusal("data")
    assert read("data", decimal="comma").train.values.tolist() == [[1.5, 3.25, 2.5, 1.75]]


def test_points_that_may_group_thousands_need_a_flag(read, refusal, assert_holds):
    save_folder(rows=ROWS.round(3), line="{x:g};{y:.3f}\n")
    assert "data/ash/0.csv, line 1: the point in '1.549' could be" in refusal("data")
    assert_holds(read("data", decimal="comma").train, (1000 * ROWS.round(3)).round())


def test_an_axis_alone_is_no_spectrum(refusal):
    assert "has an axis but no values" in refusal(save_folder(line="{x},\n"))


def test_other_axes_are_aligned(read, assert_holds):
    save_folder()
    save("data/ash/1.csv", ROWS[1, ::-1], AXIS[::-1])
    save("data/oak/3.csv", np.r_[9, np.c_[ROWS[3], [9] * 20].ravel()], np.arange(595, 800, 5))
    assert_holds(read("data").train, ROWS)
    save("data/oak/3.csv", (AXIS + 4) / 100, AXIS + 4)
    train = read("data").train
    np.testing.assert_allclose(train.values, [*ROWS[:3, 1:], AXIS[1:] / 100])
    assert any("interpolated 1 of 4 files" in note for note in train.notes)


@pytest.mark.parametrize(
    ("axis", "message"),
    [
        (AXIS[:12], "runs from 600 to 710, but most of the spectra run from 600 to 790"),
        (1e7 / AXIS, "in one unit"),
        (np.delete(AXIS, 5), "has no point between 640 and 660"),
        (np.r_[AXIS[:5], AXIS[4:]], "line 6 repeats a point of the axis"),
    ],
)
def test_an_axis_that_cannot_be_aligned_is_refused(refusal, axis, message):
    save_folder()
    save("data/oak/9.csv", axis / 7, axis)
    said = refusal("data")
    assert said.startswith("data/oak/9.csv") and message in said


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ("650,", "line 6 has no value; use --impute"),
        ("650,overflow", "line 6 ('650 overflow') is among the points"),
        ("650,1.2.3", "line 6: '1.2.3' is not a number"),
        ("650,#DIV/0!", "line 6: '#DIV/0!' is not a number"),
        ("650", "line 6 has 1 cell but the others have 2"),
    ],
)
def test_a_bad_line_is_named(read, refusal, new, message):
    save_folder()
    change("data/ash/1.csv", f"650,{ROWS[1, 5]}", new)
    assert f"data/ash/1.csv, {message}" in refusal("data")
    if "--impute" in message:
        assert np.argwhere(np.isnan(read("data", impute=True).train.values)).tolist() == [[1, 5]]


def test_more_columns_or_as_many_pictures_are_not_guessed_at(read, refusal, assert_holds):
    assert "20 rows of 3 numbers" in refusal(save_folder("wide", line="{x},{y},{y}\n"))
    Image.new("L", (4, 4)).save(Path(save_folder(), "ash/plot.png"))
    assert "--exclude '*.png'" in refusal("data")
    assert_holds(read("data", exclude="*.png").train, ROWS)


def test_new_spectra_are_put_on_the_models_axis(read, unlabelled, assert_holds):
    pd.DataFrame(ROWS, columns=AXIS).assign(label=LABELS).to_csv("table.csv", index=False)
    for training in save_folder(), "table.csv":
        schema = read(training).train.schema
        assert_holds(unlabelled("table.csv", schema), ROWS)
        assert_holds(unlabelled("data/oak", schema), ROWS[2:])
        assert_holds(unlabelled(save("new.txt", ROWS[0, ::-1], AXIS[::-1]), schema), ROWS[:1])
    with pytest.raises(InputError, match="train with --ignore"):
        unlabelled(save("new.txt", ROWS[0, 5:], AXIS[5:]), schema)
    schema = read("data", ignore="600-640").train.schema
    assert_holds(unlabelled("new.txt", schema), ROWS[:1, 5:])


def test_labels_may_be_in_a_table_beside_the_spectra(read, assert_holds):
    save_folder(labels=["."] * 4)
    Path("data/labels.csv").write_text("file,tree\n3.csv,oak\n0.csv,ash\n1.csv,ash\n2.csv,oak\n")
    assert_holds(read("data", label_file=Path("data/labels.csv")).train, ROWS, LABELS)


def test_a_model_labels_and_takes_in_files_of_spectra():
    y = np.arange(18) % 3
    rows = np.random.RandomState(0).rand(18, 20) + 5 * np.eye(20)[y]
    names = np.array(["ash", "elm", "oak"])[y]
    save_folder("old", rows[y < 2], names[y < 2])
    save_folder("new", rows[y == 2, ::-1], names[y == 2], axis=AXIS[::-1])
    crdask.sweep(train="old", candidate="ridge", out="run", report=False, quiet=True)
    crdask.update("run", add="new", out="model")
    crdask.predict("model", save("one.csv", rows[2]), out="labels.csv", quiet=True)
    assert pd.read_csv("labels.csv")["label"].tolist() == ["oak"]
