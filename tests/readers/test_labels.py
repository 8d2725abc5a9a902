from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from crdask.readers.options import ReadOptions
from crdask.readers.true_labels import read_with_truth


def saved(X, path="a.csv", **columns):
    pd.DataFrame(X, columns=list("abcd")).assign(**columns).to_csv(path, index=False)
    return path


def listed(**columns):
    pd.DataFrame(columns).to_csv("y.csv", index=False)
    return "y.csv"


@pytest.mark.parametrize(
    ("train", "test", "classes"),
    [
        (["1.0", "2.0", "2.5"], ["1", "+2", "2.50"], ["1", "2", "2.5"]),
        (["1", "1,000", "5,000"], ["1.0", "1,000", "5,000"], ["1", "1,000", "5,000"]),
        (["a", "A", "007"], ["a", "A", "007"], ["a", "A", "007"]),
        (["1.0", "2.0", "other"], ["1", "2", "other"], ["1", "2", "other"]),
    ],
)
def test_a_label_is_spelt_one_way_in_every_part(read, X, train, test, classes):
    data = read(saved(X, label=train * 10), saved(X, "b.csv", label=test * 10))
    assert data.train.labels[:3].tolist() == data.test.labels[:3].tolist() == classes


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("oak", "Oak"),
        ("oak", "oak."),
        ("red elm", "red\xa0elm"),
        ("oak", "ｏａｋ"),
        ("1.1", "1.10"),
        ("1", "1.000"),
    ],
)
def test_labels_that_look_alike_need_a_flag(read, refusal, X, one, other):
    path = saved(X, tree=[one, other, "ash"] * 10)
    message = refusal(path)
    assert all(part in message for part in (repr(one), repr(other), "--keep 'tree'"))
    assert read(path, keep="tree").train.labels[:2].tolist() == [one, other]


def test_every_pair_of_labels_that_look_alike_is_shown(refusal, X):
    path = saved(X, label=["ash", "ash.", "oak", "Oak", "elm"] * 6)
    assert "'ash' and 'ash.', 'Oak' and 'oak' differ" in refusal(path)


def test_labels_that_look_alike_are_found_across_parts_in_any_format(read, refusal, X):
    parts = (X, ["oak", "ash"] * 15), (X, ["Oak", "ash"] * 15)
    assert "'oak' and 'Oak'" in refusal(*parts)
    assert read(*parts, keep="label").test.labels[0] == "Oak"


def test_a_pattern_picks_the_label_out_of_ids(read, refusal, assert_holds, X, y):
    ids = [f"c{label}-{at}" for at, label in enumerate(y)]
    path = saved(X, sample=ids, copy=y * 2)
    data = read(path, path, label_pattern=r"c(\d)")
    assert_holds(data.train, X, y)
    assert_holds(data.test, X, y)
    assert "does not match 'c2-2'" in refusal(path, label_pattern="c([01])")
    assert "no IDs or file names" in refusal(saved(X), label_pattern="c")
    np.savez("a.npz", X=X, ids=ids)
    assert_holds(read("a.npz", label_pattern=r"c(\d)").train, X, y)


@pytest.mark.parametrize("samples", ["a.csv", "a.npz"])
def test_a_label_file_is_joined_by_id_or_refused(read, refusal, assert_holds, X, y, samples):
    ids = np.array([f"s-{at}" for at in range(30)])
    saved(X, sample=ids)
    np.savez("a.npz", X=X, ids=ids)
    for names in ids, np.char.add(ids, ".txt"):
        assert_holds(read(samples, label_file=listed(tube=names[::-1], y=y[::-1])).train, X, y)
    for names in np.char.replace(ids, "-", "_"), np.arange(30) * 7 + 100:
        assert "no row for 's-0'" in refusal(samples, label_file=listed(tube=names, label=y))
    twice = listed(tube=[*ids, "s-0"], label=[*y, 1])
    assert "several labels" in refusal(samples, label_file=twice)
    assert_holds(read(samples, label_file=listed(label=y)).train, X, y)


def test_a_label_file_may_list_subjects(read, assert_holds, X):
    path = saved(X, patient=np.arange(30) // 5 + 100)
    labels = listed(patient=np.arange(6)[::-1] + 100, label=list("ababab"))
    assert_holds(read(path, label_file=labels).train, X, np.repeat(list("bababa"), 5))


def test_row_order_is_used_when_the_samples_have_no_ids(read, assert_holds, X, y):
    labels = listed(name=[f"s{at}" for at in range(30)], label=y)
    assert_holds(read(saved(X), label_file=labels).train, X, y)


def test_a_label_file_that_is_not_unicode_says_how_it_was_read(read, X, caplog):
    caplog.set_level("INFO", "crdask")
    Path("y.txt").write_text("café\nthé\n" * 15, encoding="cp1252")
    train = read(saved(X), label_file="y.txt").train
    assert train.labels[0] == "café"
    assert "y.txt: the text is not Unicode" in caplog.text


def test_numbered_samples_are_not_paired_in_order_with_shuffled_names(read, refusal, X, y):
    path, names = saved(X, id=np.arange(30) + 1), [f"P{at + 1}" for at in range(30)]
    assert read(path, label_file=listed(code=names, label=y)).train.labels[1] == "1"
    assert "no row for '1'" in refusal(path, label_file=listed(code=names[::-1], label=y))


def test_ids_in_a_file_of_arrays_must_be_in_the_samples_order(read, refusal, assert_holds, X, y):
    ids = np.array([f"s{at}" for at in range(30)])
    np.savez("same.npz", ids=ids, labels=y)
    np.savez("other.npz", ids=ids[::-1], labels=y[::-1])
    assert_holds(read(saved(X, sample=ids), label_file="same.npz").train, X, y)
    assert "does not list the samples' IDs" in refusal("a.csv", label_file="other.npz")


def marks(y, **columns):
    hot = dict(zip(["patient", "no", "red elm"], np.eye(3, dtype=int)[y].T, strict=True))
    return listed(**{name: values[::-1] for name, values in (columns | hot).items()})


IDS = np.array([f"s{at}" for at in range(30)])


@pytest.mark.parametrize("others", [{}, {"smoker": np.arange(30) % 2, "age": np.arange(30) % 7}])
def test_a_label_file_may_have_a_column_for_each_class(read, assert_holds, X, y, others):
    train = read(saved(X, sample=IDS), label_file=marks(y, sample=IDS, **others)).train
    assert_holds(train, X, np.array(["patient", "no", "red elm"])[y])


def test_columns_of_classes_beside_a_column_of_text_need_a_flag(read, refusal, X, y):
    path, labels = saved(X, sample=IDS), marks(y, sample=IDS, site=["n", "s"] * 15)
    assert "--label site or --label 'patient,no,red elm'" in refusal(path, label_file=labels)
    assert set(read(path, label_file=labels, label="site").train.labels) == {"n", "s"}
    assert read(path, label_file=labels, label="patient,no,red elm").train.labels[2] == "red elm"


def test_a_sample_with_no_class_marked_has_no_label(read, refusal, X, y):
    path, labels = saved(X, sample=IDS), listed(sample=IDS, ash=y == 0, oak=y == 1)
    assert "no label for sample 's2'" in refusal(path, label_file=labels)
    assert (
        read(path, label_file=labels, unlabelled="NA").train.labels.tolist() == ["ash", "oak"] * 10
    )


def test_several_labels_in_a_table_are_refused_with_a_way_on(read, refusal, assert_holds, X, y):
    path, labels = saved(X, sample=IDS), listed(sample=IDS, cat=1 * (y < 2), dog=1 * (y > 0))
    message = refusal(path, label_file=labels)
    assert all(part in message for part in ("row 3", "multi-label", "--label cat"))
    assert_holds(read(path, label_file=labels, label="cat").train, X, 1 * (y < 2))


def test_several_labels_in_an_array_are_refused_with_a_way_on(read, refusal, assert_holds, X, y):
    several = np.column_stack([y < 2, y > 0, y == 0]).astype(np.uint8)
    np.savez("a.npz", X=X, y=several)
    np.save("y.npy", several)
    assert "multi-label" in refusal((X, several))
    assert "multi-label" in refusal(saved(X), label_file="y.npy")
    assert "numpy.save('labels.npy', y[:, 0])" in refusal("a.npz")
    np.save("labels.npy", several[:, 0])
    assert_holds(read("a.npz", label_file="labels.npy").train, X, several[:, 0])


@pytest.mark.parametrize("between", [";", " ", "|", ", "])
def test_several_labels_in_a_cell_need_a_flag(read, refusal, X, between):
    cells = ["cat", "dog", "hen", f"cat{between}dog", f"dog{between}hen"] * 6
    assert "multi-label" in refusal(saved(X, label=cells))
    assert read("a.csv", keep="label").train.labels.tolist() == cells
    assert (
        len(set(read(saved(X, label=["oak", "red oak", "elm", "red elm", "ash"] * 6)).train.labels))
        == 5
    )


def test_a_label_file_that_lacks_its_labels_is_refused(refusal, X):
    files = np.char.add(IDS, ".txt")
    path = saved(X, file=files)
    assert "no labels" in refusal(path, label_file=listed(file=files))
    assert "age holds measurements" in refusal(path, label_file=listed(file=files, age=X[:, 0]))


def test_a_slip_among_the_0s_and_1s_is_named(refusal, X, y):
    oak = np.where(np.arange(30) == 4, "#REF!", (1 * (y > 0)).astype(str))
    labels = listed(sample=IDS, ash=1 * (y == 0), oak=oak)
    assert "row 6, column 'oak': '#REF!'" in refusal(saved(X, sample=IDS), label_file=labels)


def test_a_model_that_took_the_first_of_two_such_columns_goes_on_doing_so(read, X, y):
    path, labels = saved(X, sample=IDS), listed(sample=IDS, ash=1 * (y == 0), oak=1 * (y > 0))
    schema = replace(read(path, label_file=labels, label="ash").train.schema, revision=0)
    new = read_with_truth(path, ReadOptions(label_file=labels), schema, ("0", "1"))
    assert new.labels.tolist() == ["1", "0", "0"] * 10
