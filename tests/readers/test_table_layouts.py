"""Long tables, and cells that hold lists of numbers."""

import numpy as np
import pandas as pd
import pytest

SPECTRA = np.random.RandomState(0).normal(size=(12, 24)).round(3)
LABELS = np.array(["ash", "oak", "elm"] * 4)
AXIS = 600 + 2.5 * np.arange(24)
SAMPLES = np.array([f"s{at}" for at in range(12)])


def long(name="wavenumber", axis=AXIS, samples=SAMPLES):
    columns = {"spectrum": np.repeat(samples, 24), name: np.tile(axis, 12)}
    return pd.DataFrame(columns | {"value": SPECTRA.ravel(), "label": np.repeat(LABELS, 24)})


def saved(frame, path="a.csv", **options):
    frame.to_csv(path, **{"index": False} | options)
    return path


@pytest.mark.parametrize(
    "frame",
    [
        long(),
        long().sort_values("wavenumber", ascending=False, kind="stable"),
        long().drop(columns="spectrum"),
        long("w", samples=np.arange(12) * 37),
        long("time", np.arange(24)),
        long("gene", [f"g{at}" for at in range(24)]),
        long().assign(band=np.tile(np.arange(24), 12)),
        long(samples=np.arange(12) // 3).rename(columns={"spectrum": "sample_id"}),
        long()[["wavenumber", "label", "spectrum", "value"]],
    ],
    ids=[
        "tidy",
        "melted",
        "no IDs",
        "unknown names",
        "time",
        "genes",
        "two axes",
        "restarts",
        "axis first",
    ],
)
@pytest.mark.parametrize("index", [False, True])
def test_a_long_table_has_a_sample_for_each_spectrum(read, assert_holds, frame, index):
    data = read(saved(frame, index=index), "a.csv")
    assert_holds(data.train, SPECTRA, LABELS)
    assert_holds(data.test, SPECTRA, LABELS)


def test_new_data_may_be_long_or_wide(read, unlabelled, assert_holds):
    schema = read(saved(long())).train.schema
    one = unlabelled(saved(long()[24:48].drop(columns="label")[::-1]), schema)
    assert_holds(one, SPECTRA[1:2])
    wide = pd.DataFrame(SPECTRA, columns=AXIS).assign(sample_id=SAMPLES)
    assert_holds(unlabelled(saved(wide), schema), SPECTRA)


def test_a_model_of_single_rows_goes_on_reading_rows(read, unlabelled):
    train = read(saved(long()), keep="wavenumber").train
    assert train.values.shape == (288, 2)
    np.testing.assert_array_equal(unlabelled("a.csv", train.schema).values, train.values)


def test_a_long_table_that_may_be_rows_needs_a_flag(read, refusal, assert_holds):
    path = saved(long("k", np.arange(24)))
    assert all(flag in refusal(path) for flag in ("--features value", "--keep k"))
    assert_holds(read(path, features="value").train, SPECTRA, LABELS)
    assert read(path, keep="k").train.values.shape == (288, 2)
    assert read(saved(long("trial", np.arange(24)))).train.values.shape == (288, 2)


def test_one_of_several_columns_of_values_is_chosen_by_a_flag(read, refusal, assert_holds):
    path = saved(long().assign(raw=2 * SPECTRA.ravel()))
    assert "'value', 'raw'; choose with --features" in refusal(path)
    assert_holds(read(path, features="raw").train, 2 * SPECTRA, LABELS)


def test_a_position_that_a_sample_lacks_is_an_empty_cell(read, refusal):
    path = saved(long().drop(index=25))
    assert "column '602.5' is empty" in refusal(path)
    assert np.argwhere(np.isnan(read(path, impute=True).train.values)).tolist() == [[1, 1]]


def test_spectra_on_different_axes_are_refused_with_a_conversion(read, refusal):
    t = long()
    t["wavenumber"] += np.repeat(np.arange(12) / 20, 24)
    eval(refusal(saved(t)).partition("pandas: ")[2], {"t": t})
    train = read("wide.csv").train
    order = [train.ids.tolist().index(name) for name in SAMPLES]
    np.testing.assert_allclose(train.values[order], SPECTRA)
    assert train.labels[order].tolist() == LABELS.tolist()


def test_a_grid_of_measurements_is_no_long_table(read):
    dose, heat = np.divmod(np.arange(600), 25)
    frame = pd.DataFrame({"dose": 5 * dose, "heat": 3 * heat, "growth": np.sin(np.arange(600))})
    assert read(saved(frame.assign(label=frame["growth"] > 0))).train.values.shape == (600, 3)


@pytest.mark.parametrize("packed", [" ".join, ",".join, lambda cells: f"[{', '.join(cells)}]"])
def test_a_cell_of_numbers_gives_a_feature_for_each(
    read, unlabelled, assert_holds, images, y, packed
):
    for values in images.reshape(30, -1), images.reshape(30, -1) / 8:
        frame = pd.DataFrame({"label": y, "pixels": list(map(packed, values.astype(str)))})
        train = read(saved(frame), image_shape="6x5").train
        assert_holds(train, values, y)
        assert_holds(unlabelled(frame[["pixels"]], train.schema), values)


def test_a_cell_with_a_number_too_few_is_named(refusal, images, y):
    cells = [" ".join(row) for row in images.reshape(30, -1).astype(str)]
    cells[4] = cells[4].rpartition(" ")[0]
    message = refusal(saved(pd.DataFrame({"label": y, "pixels": cells})))
    assert "row 6, column 'pixels' holds 29 numbers" in message
