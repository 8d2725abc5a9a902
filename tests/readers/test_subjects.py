"""Subjects in columns, label files, variables and IDs, and across the parts of a data set."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from crdask.readers.added_samples import read_added
from crdask.readers.options import ReadOptions

SUBJECT = np.random.RandomState(0).permutation(np.repeat(np.arange(40), 4))
LABEL = SUBJECT % 2
SLIPPED = np.where(np.arange(160) < 3, 1 - LABEL, LABEL)
NAMES = np.array([f"im{at}" for at in np.random.RandomState(1).permutation(160)])
TOWNS = np.array([f"{first}{second}ton" for first in "bcdfghjk" for second in "aeiou"])


def visits(people=0, noise=0, subject=SUBJECT):
    """Rows near their subject's own point. The seed `people` decides who the subjects are."""
    centres = np.random.RandomState(people).normal(size=(40, 12))
    scatter = np.random.RandomState(100 + noise).normal(size=(len(subject), 12))
    return pd.DataFrame(centres[subject] + 0.5 * scatter).add_prefix("f")


def saved(frame, path="a.csv", **columns):
    frame.assign(**columns).to_csv(path, index=False)
    return path


def assert_same_partition(groups, expected):
    assert len({*zip(groups, expected, strict=True)}) == len(set(groups)) == len(set(expected))


def samples_as(kind, frame, stem="a"):
    """Save the rows in one kind of file, and return it and the order in which it is read."""
    if kind == "table":
        return saved(frame, f"{stem}.csv", image_id=NAMES), np.arange(160)
    if kind == "array":
        np.save(f"{stem}.npy", frame.to_numpy())
        return f"{stem}.npy", np.arange(160)
    Path(stem).mkdir()
    for name, row in zip(NAMES, (128 + 25 * frame.to_numpy()).astype(np.uint8), strict=True):
        Image.fromarray(row.reshape(3, 4)).save(f"{stem}/{name}.png")
    return stem, np.argsort([int(name[2:]) for name in NAMES])


def label_file(path="y.csv", **columns):
    return saved(pd.DataFrame({"image_id": NAMES, "label": LABEL}), path, **columns)


@pytest.mark.parametrize("kind", ["images", "array", "table"])
def test_subjects_in_the_label_file_are_found_or_named(read, refusal, kind):
    path, order = samples_as(kind, visits())
    found = read(path, label_file=label_file(patient_id=SUBJECT)).train
    assert found.subjects.tolist() == list(map(str, SUBJECT[order]))
    assert read(path, label_file="y.csv", group="none").train.subjects is None

    message = refusal(path, label_file=label_file(tree=1000 + 7 * SUBJECT))
    assert all(f"{flag} tree" in message for flag in ("--group", "--keep", "--ignore"))
    named = read(path, label_file="y.csv", group="tree").train
    assert_same_partition(named.subjects, SUBJECT[order])
    for flag in "keep", "ignore":
        assert read(path, label_file="y.csv", **{flag: "tree"}).train.subjects is None
    assert "trea" in refusal(path, label_file="y.csv", group="trea")


def test_a_label_files_subjects_follow_the_parts_that_a_file_lists(read):
    np.savez("a.npz", X=visits().to_numpy(), testIdx=np.flatnonzero(SUBJECT < 10))
    data = read("a.npz", label_file=label_file(patient=SUBJECT))
    assert data.train.subjects.tolist() == list(map(str, SUBJECT[SUBJECT >= 10]))
    assert data.test.subjects.tolist() == list(map(str, SUBJECT[SUBJECT < 10]))


def test_a_prefix_of_the_label_files_id_names_subjects(read):
    path, _ = samples_as("array", visits())
    scans = [f"p{subject}_{at}" for at, subject in enumerate(SUBJECT)]
    assert_same_partition(read(path, label_file=label_file(image_id=scans)).train.subjects, SUBJECT)


def test_a_variable_with_an_unfamiliar_name_needs_a_flag(read, refusal):
    np.savez("a.npz", X=visits().to_numpy(), y=LABEL, tree=7 * SUBJECT)
    assert "--group tree" in refusal("a.npz")
    assert_same_partition(read("a.npz", group="tree").train.subjects, SUBJECT)
    assert read("a.npz", ignore="tree").train.subjects is None


@pytest.mark.parametrize(
    ("column", "values", "labels"),
    [
        ("patient_id", SUBJECT, SLIPPED),
        ("tube", np.char.add("T", SUBJECT.astype(str)), SLIPPED),
        ("scan", [f"p{subject}_{at}" for at, subject in enumerate(SUBJECT)], SLIPPED),
        ("patient", SUBJECT // 2, LABEL),
        ("scan", [f"p{subject // 2}_{at}" for at, subject in enumerate(SUBJECT)], LABEL),
    ],
    ids=["named", "coded", "prefix", "restarting", "restarting prefix"],
)
@pytest.mark.parametrize("in_python", [False, True])
def test_an_id_groups_despite_a_few_labels_or_a_new_start(read, column, values, labels, in_python):
    frame = visits().assign(**{column: values})
    train = read((frame, labels) if in_python else saved(frame, label=labels)).train
    assert_same_partition(train.subjects, SUBJECT)
    assert train.values.shape == (160, 12)


@pytest.mark.parametrize(
    ("values", "labels"),
    [(1000 + 7 * SUBJECT, SLIPPED), (TOWNS[SUBJECT], SLIPPED), (SUBJECT // 2, LABEL)],
    ids=["numbers", "words", "restarting"],
)
def test_subjects_under_an_unfamiliar_name_need_a_flag(read, refusal, values, labels):
    path = saved(visits(), tree=values, label=labels)
    assert all(f"{flag} tree" in refusal(path) for flag in ("--group", "--keep", "--ignore"))
    assert "--group tree" in refusal((visits().assign(tree=values), labels))
    assert read(path, group="tree").train.subjects.tolist() == list(map(str, values))
    assert "tree" in read(path, keep="tree").train.schema.column_names
    assert "tree" not in read(path, ignore="tree").train.schema.column_names


def test_sorted_subject_numbers_are_refused_with_the_flag_that_groups_them(refusal):
    subject = np.sort(SUBJECT)
    assert "--group tree" in refusal(
        saved(visits(subject=subject), tree=7 * subject, y=subject < 20)
    )


def test_informative_columns_whose_rows_are_no_more_alike_stay_features(read):
    noise = visits(subject=np.zeros(160, int)) + SLIPPED[:, None]
    length = (4 * noise["f0"] + 12 * SLIPPED).round().astype(int)
    train = read(saved(noise, town=TOWNS[SUBJECT], zone=7 * SUBJECT, mm=length, y=SLIPPED)).train
    assert train.subjects is None
    assert train.schema.column_names[-3:] == ("town", "zone", "mm")


def test_what_is_constant_within_a_subject_stays_a_feature(read):
    train = read(saved(visits(), patient=SUBJECT, income=700 * SUBJECT, label=LABEL)).train
    assert_same_partition(train.subjects, SUBJECT)
    assert "income" in train.schema.column_names


def test_subjects_that_have_every_label_are_only_pointed_out(read):
    path = saved(
        visits(), speaker=SUBJECT, label=pd.Series(SUBJECT).groupby(SUBJECT).cumcount() % 2
    )
    train = read(path).train
    assert train.subjects is None
    assert "--group speaker" in train.notes[-1]


def test_a_few_samples_with_no_subject_do_not_hide_the_others(read):
    patients = np.where(np.arange(160) < 2, "", np.char.add("P", SUBJECT.astype(str)))
    train = read(saved(visits(), patient=patients, label=LABEL)).train
    assert train.subjects.tolist() == patients.tolist()


def test_an_original_is_grouped_with_the_variants_named_after_it(read):
    ends = ["", "_flipped", "_turned", "_dark"]
    files = [f"leaf{at // 4}{ends[at % 4]}.png" for at in range(160)]
    train = read(saved(visits(), file=files, label=np.arange(160) // 80)).train
    assert_same_partition(train.subjects, np.arange(160) // 4)


@pytest.mark.parametrize("flags", [{}, {"group_pattern": "^(.+)_"}])
@pytest.mark.parametrize(("people", "shared"), [(0, 160), (1, 0)])
def test_a_test_file_shares_subjects_unless_its_ids_start_again(read, flags, people, shared):
    scans = [f"p{subject}_{at}" for at, subject in enumerate(SUBJECT)]
    test = saved(visits(people, noise=1), "b.csv", scan=scans, label=LABEL)
    data = read(saved(visits(), scan=scans, label=LABEL), test, **flags)
    assert np.isin(data.test.subjects, data.train.subjects).sum() == shared
    assert_same_partition(data.test.subjects, SUBJECT)


def test_a_test_files_subjects_come_from_its_own_label_file(read):
    train, test = (samples_as("array", visits(noise=at), stem)[0] for at, stem in enumerate("ab"))
    files = {
        "label_file": label_file(who=SUBJECT),
        "test_label_file": label_file("z.csv", who=SUBJECT),
    }
    data = read(train, test, group="who", **files)
    assert data.test.subjects.tolist() == data.train.subjects.tolist()


def test_an_id_of_another_class_is_not_a_training_subjects(read):
    frame = visits().assign(tree=SUBJECT // 2, label=LABEL)
    is_test = (LABEL == 1) & (SUBJECT >= 10)
    data = read(saved(frame[~is_test]), saved(frame[is_test], "b.csv"), group="tree")
    assert not np.isin(data.test.subjects, data.train.subjects).any()


def test_subjects_with_one_sample_in_each_file_are_linked(read):
    each = np.arange(40)
    first, second = (visits(noise=at, subject=each).assign(patient=each + 100) for at in (0, 1))
    data = read(saved(first, label=each % 2), saved(second, "b.csv", label=each % 2))
    assert data.test.subjects.tolist() == data.train.subjects.tolist()
    saved(visits(people=1, subject=each), "b.csv", patient=each + 100, label=each % 2)
    assert read("a.csv", "b.csv").train.subjects is None


@pytest.mark.parametrize("restarts", [False, True])
def test_added_samples_take_their_subjects_from_their_label_file(read, restarts):
    path, _ = samples_as("table", visits())
    labels = label_file(patient=SUBJECT // 2 if restarts else SUBJECT)
    old = read(path, label_file=labels).train
    added = read_added(
        path, ReadOptions(label_file=labels), old.schema, old.labels, old.ids, old.subjects
    )
    assert added.subjects.tolist() == old.subjects.tolist()


def test_a_subject_is_known_in_the_test_file_however_its_number_is_written(read):
    train = saved(visits(), patient=np.char.zfill(SUBJECT.astype(str), 3), label=LABEL)
    data = read(train, saved(visits(noise=1), "b.csv", patient=1.0 * SUBJECT, label=LABEL))
    assert data.test.subjects.tolist() == data.train.subjects.tolist()


def test_a_stray_label_of_its_own_does_not_hide_the_subjects(read):
    train = read(saved(visits(), patient=SUBJECT, label=np.r_[2, LABEL[1:]])).train
    assert_same_partition(train.subjects, SUBJECT)


def test_a_prefix_that_only_sets_an_odd_file_apart_from_its_class_names_no_subjects(read):
    names = [f"s{label}_light{row}" for row, label in enumerate(LABEL)]
    for row in np.unique(LABEL, return_index=True)[1]:
        names[row] = f"s{LABEL[row]}_light0_ambient"
    assert read(saved(visits(), id=names, label=LABEL)).train.subjects is None
