"""Signals in files: which files hold them, their lengths, and spectra on other axes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from synthetic import waves

from crdask.data.kinds import kind_of
from crdask.errors import InputError

RANDOM = np.random.RandomState(0)
NOISE = RANDOM.normal(size=(40, 64))
WALKS = NOISE.cumsum(axis=1)
LABELS = np.arange(40) % 2
AXIS = np.arange(400.0, 528, 2)
HEADER = "# A comment\n@problemName waves\n@timeStamps false\n@classLabel true 0 1\n@data\n"


def standardised(rows):
    return (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)


def save_table(path, rows, names):
    pd.DataFrame(rows, columns=names).assign(label=LABELS[: len(rows)]).to_csv(path, index=False)
    return path


def save_ts(path, signals, labels, header=HEADER):
    lines = [
        ":".join([*(",".join(map(str, channel)) for channel in signal), str(label)])
        for signal, label in zip(signals, labels, strict=True)
    ]
    Path(path).write_text(header + "\n".join(lines))
    return path


def padded_with_nan(signals):
    rows = np.full((len(signals), len(signals[0]), max(each.shape[1] for each in signals)), np.nan)
    for row, signal in zip(rows, signals, strict=True):
        row[:, : signal.shape[1]] = signal
    return rows


def assert_signals(samples, schema, signals):
    kind, rows = kind_of(schema), samples.values[:]
    for held, length, signal in zip(kind.folded(rows), kind.lengths(rows), signals, strict=True):
        np.testing.assert_allclose(held[:, :length], signal, rtol=1e-12)


SMOOTH_IMAGES = RANDOM.normal(size=(40, 12, 12)).cumsum(axis=1).cumsum(axis=2).reshape(40, -1)
PERIODIC = np.sin(np.arange(64) * np.pi / 8 + RANDOM.uniform(0, 6, (40, 1))) + 0.2 * NOISE
ARRAYS = {
    "random walks": (WALKS, "signal"),
    "a period that divides the length": (PERIODIC, "signal"),
    "standardised noise": (standardised(NOISE), "signal"),
    "noise": (NOISE, "table"),
    "walks with shuffled columns": (WALKS[:, RANDOM.permutation(64)], "table"),
    "one factor behind all columns": (0.2 * NOISE + WALKS[:, :1], "table"),
    "standardised profiles": (standardised(NOISE + 2 * RANDOM.normal(size=64)), "table"),
    "smooth but in unlike units": (WALKS * 10.0 ** RANDOM.randint(0, 4, 64), "table"),
    "few columns": (WALKS[:, :10], "table"),
    "measurements of tumours": (load_breast_cancer().data[:40], "table"),
    "digits": (load_digits().data[:40], "table"),
    "standardised digits": (standardised(load_digits().data[:40]), "table"),
    "smooth images": (SMOOTH_IMAGES, "table"),
    "a stack": (WALKS.reshape(40, 8, 8), "image"),
}


@pytest.mark.parametrize(("rows", "kind"), ARRAYS.values(), ids=ARRAYS)
def test_the_values_decide_the_kind_and_are_not_changed(rows, kind, read, assert_holds):
    train = read((rows, LABELS)).train
    assert kind_of(train.schema).name == kind
    assert_holds(train, rows.reshape(40, -1))


def test_the_flag_overrides_the_rule(read):
    assert kind_of(read((WALKS, LABELS), kind="table").train.schema).name == "table"
    assert kind_of(read((NOISE, LABELS), kind="signal").train.schema).geometry == (1, 64)
    stack = NOISE.reshape(40, 4, 16)
    assert kind_of(read((stack, LABELS), kind="signal").train.schema).geometry == (4, 16)


@pytest.mark.slow
def test_public_signals_are_recognised_and_public_tables_are_not(real_data, read):
    for path in sorted(real_data.glob("signals/*.npz")):
        with np.load(path) as data:
            rows = np.column_stack([data["y_train"].astype(float), data["X_train"]])
        np.savetxt("Set_TRAIN.tsv", rows, "%.8g", "\t")
        for source in (path, "Set_TRAIN.tsv"):
            schema = read(source).train.schema
            assert kind_of(schema).geometry == (1, rows.shape[1] - 1), path
    for pattern in ("uci/*", "matlab/*", "libsvm/*.scale", "usps.h5", "tables/mnist*"):
        for path in sorted(real_data.glob(pattern)):
            assert read(path, group="none").train.schema.signal is None, path


@pytest.mark.parametrize(
    ("name", "unit", "is_spectrum"),
    [("{:g}", "", True), ("X{:g}", "", True), ("{:g} nm", "nm", True), ("{:g} ms", "ms", False)],
)
def test_a_header_gives_an_axis_whatever_the_values_are(name, unit, is_spectrum, read):
    layout = read(save_table("a.csv", NOISE, map(name.format, AXIS))).train.schema.signal
    assert (layout.axis, layout.unit, layout.is_spectrum) == (tuple(AXIS), unit, is_spectrum)


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        (NOISE, range(64)),
        (NOISE, [f"gene{number}" for number in range(400, 464)]),
        (NOISE, 1000 + RANDOM.randint(1, 900, 64).cumsum()),
        (WALKS, ["age", *range(63)]),
    ],
    ids=["a count", "numbered genes", "sorted IDs", "another column"],
)
def test_other_headers_are_those_of_tables(rows, names, read):
    assert read(save_table("a.csv", rows, names)).train.schema.signal is None


def test_a_ts_file_has_channels_and_unequal_lengths(read, unlabelled):
    signals, labels = waves([20, 25, 18, 22])
    others, _ = waves([12, 25], seed=1)
    data = read(save_ts("a.ts", signals, labels), save_ts("b.ts", others, [0, 1]))
    schema = data.train.schema
    assert_signals(data.train, schema, signals)
    assert_signals(data.test, schema, others)
    assert data.train.labels.tolist() == ["0", "1", "0", "1"]
    longer = unlabelled(save_ts("c.ts", *waves([50])), schema)
    assert "averaged 1 signal of up to 50 points down to 25" in longer.notes[0]


def test_a_ts_file_may_have_gaps_and_even_time_stamps(read):
    header = HEADER.replace("Stamps false", "Stamps true")
    stamped = "(2020-01-01 10:00:00,1),(2020-01-01 10:00:05,?),(2020-01-01 10:00:10,3):0\n"
    Path("a.ts").write_text(header + stamped + "(0,4),(1,5),(2,6):1\n")
    np.testing.assert_array_equal(read("a.ts").train.values, [[1, np.nan, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,2:0\n3,4:1\n5,6", "line 8 does not end in a colon"),
        (HEADER + "1,2:0\n3,4:1,5", "line 7 does not end in a colon"),
        (HEADER + "1,2:0\n3,x:1", "line 7: 'x' is not a number"),
        (HEADER + "1,2:3:0", "line 6 has channels of 2, 1 values"),
        (HEADER + "1:0\n2:1\n1:2:0", "line 8 has 2 channels but the others have 1"),
        ("@equalLength true\n" + HEADER + "1,2:0\n3,4:1\n5:1", "line 9 has 1 value but"),
        (HEADER.replace("s false", "s true") + "(0,1),(1,2),(5,3):0", "even steps"),
        (HEADER.replace("true 0 1", "false") + "1,2\n3,4", "has no class labels"),
        (HEADER, "has no signals"),
    ],
)
def test_a_faulty_ts_file_is_refused_by_line(text, message, refusal):
    Path("a.ts").write_text(text)
    assert message in refusal("a.ts")


def test_ucr_files_have_the_label_first_and_end_short_signals_with_nan(read, unlabelled):
    sets = {"A_TRAIN.tsv": waves(range(20, 26), 1)[0], "A_TEST.tsv": waves([18, 23], 1, 1)[0]}
    for name, signals in sets.items():
        rows = np.column_stack([1 + np.arange(len(signals)), padded_with_nan(signals)[:, 0]])
        rows = np.pad(rows, ((0, 0), (0, 3)), constant_values=np.nan)
        np.savetxt(name, rows, "%.17g", "\t")
    data = read(*sets)
    schema = data.train.schema
    assert data.train.labels.tolist() == list("123456")
    assert_signals(data.train, schema, sets["A_TRAIN.tsv"])
    assert_signals(data.test, schema, sets["A_TEST.tsv"])
    np.savetxt("bare.tsv", rows[:, 1:], "%.17g", "\t")
    for name in ("bare.tsv", "A_TEST.tsv"):
        assert_signals(unlabelled(name, schema), schema, sets["A_TEST.tsv"])


def test_rows_end_early_only_if_the_user_says_that_they_are_signals(read, refusal, unlabelled):
    def save(path, signals):
        rows = padded_with_nan(signals)[:, 0]
        return save_table(path, rows, [f"t{at}" for at in range(rows.shape[1])])

    signals, _ = waves(range(20, 30), 1)
    assert "--kind signal" in refusal(save("a.csv", signals))
    train = read("a.csv", kind="signal").train
    assert_signals(train, train.schema, signals)
    longer = unlabelled(save("b.csv", [np.arange(58.0)[None] + 0.5] * 2), train.schema)
    np.testing.assert_allclose(longer.values[0], np.arange(1, 58, 2))


def test_arrays_of_channels_may_end_early_too(read, unlabelled):
    signals, labels = waves(range(20, 30))
    np.savez("a.npz", X=padded_with_nan(signals), y=labels)
    np.savez("b.npz", X=padded_with_nan(signals[:3]), y=labels[:3])
    data = read("a.npz", "b.npz", kind="signal")
    schema = data.train.schema
    assert_signals(data.train, schema, signals)
    for samples in (data.test, unlabelled("b.npz", schema), unlabelled(signals[:3], schema)):
        assert_signals(samples, schema, signals[:3])


def test_channels_and_time_cannot_change_places(refusal):
    stack = NOISE.reshape(40, 4, 16)
    message = refusal((stack, LABELS), (stack.transpose(0, 2, 1), LABELS), kind="signal")
    assert "has 16 channels of 4 points" in message


def ramps(axis):
    """Spectra that linear interpolation reproduces exactly."""
    return NOISE[:, :1] + NOISE[:, 1:2] * axis / 100


def as_wide(name, axis):
    return save_table(f"{name}.csv", ramps(axis), [f"{point:g}" for point in axis])


def as_long(name, axis):
    wide = pd.read_csv(as_wide(name, axis)).copy().assign(id=[f"s{at}" for at in range(40)])
    long = wide.melt(["id", "label"], var_name="wavelength (nm)", value_name="absorbance")
    long.to_csv(f"{name}.csv", index=False)
    return f"{name}.csv"


def as_arrays(name, axis):
    np.savez(f"{name}.npz", X=ramps(axis), y=LABELS, wavelengths=axis)
    return f"{name}.npz"


def as_folder(name, axis):
    for at, row in enumerate(ramps(axis)):
        Path(name, str(LABELS[at])).mkdir(parents=True, exist_ok=True)
        path = Path(name, str(LABELS[at]), f"{at:02}.csv")
        np.savetxt(path, np.c_[axis, row], delimiter=",", header="nm,counts", comments="")
    return name


FORMS = [as_wide, as_long, as_arrays, as_folder]
OTHER_AXES = {
    "shifted": np.arange(399.3, 530, 2),
    "finer and falling": np.arange(530, 390, -1.3),
    "coarser": np.arange(398.0, 532, 5),
}


@pytest.mark.parametrize("axis", OTHER_AXES.values(), ids=OTHER_AXES)
@pytest.mark.parametrize(
    ("trained", "new"),
    [*zip(FORMS, FORMS, strict=True), (as_folder, as_wide), (as_wide, as_arrays)],
)
def test_spectra_on_another_axis_are_interpolated(trained, new, axis, read, unlabelled):
    source = new("new", axis)
    data = read(trained("old", AXIS), source)
    assert kind_of(data.train.schema).is_spectrum
    for samples in (data.test, unlabelled(source, data.train.schema)):
        expected = ramps(AXIS)[np.argsort(LABELS, kind="stable") if new is as_folder else ...]
        np.testing.assert_allclose(samples.values[:], expected, atol=1e-9)
        assert any("interpolated" in note for note in samples.notes)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("axis", "message"),
    [
        (AXIS + 7, "runs from 407 to 533, but the training spectra from 400 to 526"),
        (np.delete(np.arange(399.0, 530, 2), range(20, 25)), "no point between 437 and 449"),
        (np.arange(395.0, 700, 10), "no point between 395 and 405"),
    ],
    ids=["too short", "a hole", "far coarser"],
)
def test_spectra_that_do_not_cover_the_axis_are_refused(form, axis, message, read, unlabelled):
    schema = read(form("old", AXIS)).train.schema
    with pytest.raises(InputError, match=message):
        unlabelled(form("new", axis), schema)


@pytest.mark.parametrize("form", [as_long, as_folder])
def test_the_heading_of_the_axis_gives_its_unit(form, read):
    assert read(form("old", AXIS)).train.schema.signal.unit == "nm"


def test_points_beyond_the_training_signals_are_not_dropped_in_silence(read, unlabelled):
    names = [f"t{at}" for at in range(64)]
    schema = read(save_table("a.csv", WALKS[:, :50], names[:50])).train.schema
    notes = unlabelled(save_table("b.csv", WALKS, names), schema).notes
    assert any("left out 14 of its 64 points" in note for note in notes)
