"""Which of a table's columns are features, subjects or leaks."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from crdask.readers.added_samples import read_added
from crdask.readers.options import ReadOptions

N = 120
ROWS = np.arange(N)
SORTED = ROWS // 40
MIXED = np.random.RandomState(0).permutation(N)
NOISE = np.random.RandomState(1).normal(size=(N, 6))


def saved(labels=SORTED, order=ROWS, path="a.csv", **columns):
    frame = pd.DataFrame(columns | dict(zip("abcd", NOISE.T, strict=False))).assign(label=labels)
    frame.iloc[order].to_csv(path, index=False)
    return path


@pytest.mark.parametrize("name", ["income", "NO", "Id", "ID3", "cases", "time", "refractive index"])
@pytest.mark.parametrize("scale", [1, 10, 10**6])
def test_a_measurement_is_a_feature_whatever_it_is_called(read, name, scale):
    values = NOISE[:, 4] + SORTED / 2
    values = values if scale == 1 else (values * scale).astype(int)
    train = read(saved(**{name: values})).train
    np.testing.assert_array_equal(train.values[:, 0], values)
    assert train.subjects is None


@pytest.mark.parametrize(
    ("columns", "order"),
    [
        ({"wings": SORTED == 0}, MIXED),
        ({"elapsed": np.cumsum(abs(NOISE[:, 4]))}, ROWS),
        ({"left": -np.cumsum(abs(NOISE[:, 4]))}, ROWS),
        ({"recording time": np.cumsum(abs(NOISE[:, 4]))}, MIXED),
        ({"elapsed_s": ROWS + NOISE[:, 4]}, MIXED),
        ({"day": ROWS // 20}, MIXED),
        ({"barcode": ROWS**2}, MIXED),
        ({"plant": ROWS // 4}, MIXED),
        ({"lat": NOISE[:, 4] + 9 * (SORTED == 1), "lon": NOISE[:, 5] + 9 * (SORTED == 2)}, MIXED),
        ({"grower": np.array(list("pqrstuvwxyzA"))[ROWS // 10]}, MIXED),
    ],
    ids=lambda value: str(*list(value)[:1]),
)
def test_a_column_that_may_leak_the_label_needs_a_flag(read, refusal, columns, order):
    path = saved(order=order, **columns)
    message = refusal(path)
    assert all(word in message for word in (*columns, "--keep", "--ignore"))
    assert read(path, ignore=list(columns)).train.schema.column_names == tuple("abcd")
    assert read(path, keep=list(columns)).train.schema.column_names == (*columns, *"abcd")


def test_a_column_that_gives_the_label_away_is_named_with_its_flags(refusal):
    grower = np.array(list("pqrstuvwxyzA"))[ROWS // 10]
    message = refusal(saved(order=MIXED, grower=grower))
    assert message.startswith("The column 'grower' gives the label away in a.csv")
    assert all(f"{flag} grower" in message for flag in ("--ignore", "--keep", "--group"))
    both = refusal(saved(order=MIXED, grower=grower, plant=ROWS // 4))
    assert "give the label away" in both and "'grower'" in both and "'plant'" in both


def test_times_and_places_that_do_not_tell_the_label_are_features(read):
    path = saved(SORTED[MIXED], time=ROWS**2, x=NOISE[:, 4], y=NOISE[:, 5], year=ROWS % 3)
    assert read(path).train.values.shape == (N, 8)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("shuffled", [True, False])
def test_clean_tables_raise_no_alarm(read, assert_holds, name, header, shuffled):
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    frame = frame.sample(frac=1, random_state=0) if shuffled else frame.sort_values("target")
    frame.to_csv("a.csv", index=False, header=header)
    train = read("a.csv", label=None if header else "last").train
    assert_holds(train, frame.to_numpy()[:, :-1], frame["target"])
    assert train.subjects is None


@pytest.mark.parametrize(
    "columns",
    [
        {"patient_id": ROWS // 5 * 37},
        {"id": ROWS // 5 * 37},
        {"tube": [f"T{at // 5}" for at in ROWS]},
        {"sample_id": ROWS + 7, "subject": [f"s{at // 5}" for at in ROWS]},
        {"scan": [f"p{at // 5}_visit{at % 2}_{at}" for at in ROWS]},
        {"scan": [f"P{at // 5}{'abcde'[at % 5]}" for at in ROWS]},
    ],
    ids=lambda columns: "+".join(columns),
)
def test_ids_with_one_label_each_are_subjects(read, columns):
    path = saved(order=MIXED, **columns)
    train = read(path).train
    assert len({*zip(train.subjects, MIXED // 5, strict=True)}) == len(set(train.subjects)) == 24
    assert train.values.shape == (N, 4)
    assert "--group none" in train.notes[-1]
    assert read(path, group="none").train.subjects is None


def test_ids_that_only_spell_the_class_are_not_subjects(read):
    assert read(saved(scan=[f"c{at // 40}_{at}" for at in ROWS])).train.subjects is None


def test_a_class_of_one_subject_needs_a_flag(refusal):
    path = saved(patient=np.minimum(ROWS // 5, 16))
    message = refusal(path)
    for words in ("the class '2' has only one", "use --group patient.", "use --group none"):
        assert words in message


def test_text_is_one_hot_by_the_training_files_values(read, unlabelled):
    soil = np.array(["sand", "clay", "peat", "NA", ""])[ROWS % 5]
    schema = (train := read(saved(soil=soil)).train).schema
    assert schema.feature_names == ("soil=", "soil=clay", "soil=peat", "soil=sand", *"abcd")
    assert schema.column_names == ("soil", *"abcd")
    np.testing.assert_array_equal(train.values[:5, :4], np.eye(4)[[3, 1, 2, 0, 0]])
    new = unlabelled(saved(path="b.csv", soil=["peat", "loam"] * 60), schema)
    np.testing.assert_array_equal(new.values[:2, :4], [[0, 0, 1, 0], [0, 0, 0, 0]])
    assert "'loam'" in new.notes[-1]


def test_text_that_is_typed_in_two_ways_is_not_two_features(read, refusal, unlabelled):
    assert "in 'soil', 'Clay' and 'clay' differ" in refusal(saved(soil=["clay", "Clay"] * 60))
    assert read(saved(gene=["Aa", "aa"] * 60)).train.values.shape == (N, 6)
    train = read(saved(soil=["clay", "sand"] * 60)).train
    new = unlabelled(saved(soil=["CLAY", "sand."] * 60), train.schema)
    np.testing.assert_array_equal(new.values, train.values)


def test_a_mark_or_a_blank_is_a_feature_unless_it_marks_one_class(read):
    assert read(saved(smoker=["x", ""] * 60)).train.values.shape == (N, 6)
    assert read(saved(ill=np.where(SORTED == 1, "x", ""))).train.values.shape == (N, 4)


def test_a_table_of_only_text_is_matched_by_its_header(read, unlabelled):
    frame = pd.DataFrame({"cap": ["flat", "bell"] * 60, "gill": ["free", "fixed", "free"] * 40})
    frame.assign(label=SORTED).to_csv("a.csv", index=False)
    frame[["gill", "cap"]].to_csv("b.csv", index=False)
    train = read("a.csv").train
    np.testing.assert_array_equal(unlabelled("b.csv", train.schema).values, train.values)


def test_a_gap_in_text_that_training_never_had_is_missing(read, refusal):
    train, test = saved(soil=["a", "b"] * 60), saved(path="b.csv", soil=["a", ""] * 60)
    assert "row 3, column 'soil' is empty" in refusal(train, test)
    assert np.isnan(read(train, test, impute=True).test.values[1, :2]).all()


def test_a_few_numbers_and_words_are_categories_but_a_slip_is_not(read, refusal):
    names = read(saved(doors=["2", "3", "4", "5more"] * 30)).train.schema.feature_names
    assert names[:4] == ("doors=2", "doors=3", "doors=4", "doors=5more")
    assert "'4o' is not a number" in refusal(saved(doors=["2", "3"] * 59 + ["4", "4o"]))


def towns(numbers, name="town", spelling="{}ville"):
    cells = [
        spelling.format(str(at).translate(str.maketrans("0123456789", "bcdfghjklm")))
        for at in numbers
    ]
    rows = np.arange(len(cells))
    frame = pd.DataFrame({"v": np.sin(rows), name: cells, "label": np.sin(rows**2) > 0})
    frame.to_csv("a.csv", index=False)
    return frame


def test_text_of_many_values_has_a_feature_for_each_that_recurs(read, unlabelled):
    frame = towns([*range(300)] * 4 + [*range(300, 350)])
    train = read("a.csv").train
    expected = pd.get_dummies(frame[:1200], prefix_sep="=").drop(columns="label")
    assert train.schema.feature_names == tuple(expected)
    np.testing.assert_allclose(train.values[:1200], expected.astype(float))
    assert not train.values[1200:, 1:].any()
    np.testing.assert_array_equal(unlabelled("a.csv", train.schema).values, train.values)


def test_a_long_table_keeps_only_the_commonest_of_many_values(read, monkeypatch):
    monkeypatch.setattr("crdask.readers.tables.categories.MOST_CELLS", 1500 * 250)
    towns([*range(250)] * 5 + [*range(250, 375)] * 2)
    rows = read("a.csv").train.values
    assert rows[:, 1:].sum(axis=0).tolist() == [5] * 250


@pytest.mark.parametrize(
    ("each", "name", "spelling"),
    [(2, "town", "{}"), (4, "customer_id", "{}"), (4, "remark", "it rained at {} for days on end")],
)
def test_ids_and_free_text_of_many_values_are_left_out_unless_kept(read, each, name, spelling):
    towns([*range(300)] * each, name, spelling)
    assert read("a.csv").train.values.shape[1] == 1
    assert read("a.csv", keep=name).train.values.shape[1] == 301


def test_added_samples_keep_all_of_a_models_many_values(read):
    towns([*range(300)] * 4)
    old = read("a.csv").train
    towns(range(290, 310))
    blank = np.full(1200, "")
    added = read_added("a.csv", ReadOptions(), old.schema, old.labels, blank, blank)
    assert set(old.schema.feature_names) < set(added.schema.feature_names)
    assert added.values.shape == (20, 311)


def test_the_layout_gives_each_columns_kind(read):
    path = saved(id=ROWS, soil=["a", "b"] * 60, junk=NOISE[:, 4], patient=ROWS // 5)
    kinds = [spec.kind for spec in read(path, ignore="junk").train.schema.columns]
    assert kinds == ["id", "text", "ignored", "group", *["number"] * 4, "label"]


@pytest.mark.parametrize(
    ("name", "values"), [("pipe ID", NOISE[:, 4].round(2)), ("X", 30_000 + MIXED**2)]
)
def test_values_that_no_index_has_outweigh_its_name(read, name, values):
    np.testing.assert_array_equal(read(saved(**{name: values})).train.values[:, 0], values)


def test_ranges_are_categories_but_a_detection_limit_is_not(read, refusal):
    names = read(saved(age=["<5", "5-9", ">9"] * 40)).train.schema.feature_names
    assert names[:3] == ("age=5-9", "age=<5", "age=>9")
    assert "'<1' is not a number" in refusal(saved(lead=["<1", "2", "3"] * 40))
