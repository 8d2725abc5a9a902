"""The labelling loop: `suggest` writes a file, a user fills it in, and `update` takes it."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy
from PIL import Image

import crdask
from crdask import InputError
from crdask.inspection.suggestion import suggester
from crdask.pipeline.predict import streaming

CLASSES = np.array(["=oak", "007", "elm"])  # a spreadsheet changes the first two
SWEEP = {"candidate": "ridge", "combiner": "tuned", "report": False, "quiet": True, "resamples": 1}


def samples(n, seed, n_features=6):
    labels = np.arange(n) % 3
    centres = 2 * np.random.RandomState(0).normal(size=(3, n_features))
    return centres[labels] + np.random.RandomState(seed).normal(size=(n, n_features)), labels


def frame(n, seed):
    values, labels = samples(n, seed)
    table = pd.DataFrame(values, columns=list("abcdef"))
    table.insert(
        0, "id", [f"{seed}{number:03}" for number in np.random.RandomState(seed).permutation(n)]
    )
    return table, CLASSES[labels]


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def fill(path, truth, skipped=(1,)):
    """Fill in the true labels but for the `skipped` lines, and return the rows that got one."""
    table = read(path)
    rows = table["row"].astype(int).to_numpy()
    table["label"] = np.asarray(truth).astype(str)[rows]
    table.loc[list(skipped), "label"] = ""
    table.to_csv(path, index=False)
    return np.sort(np.delete(rows, skipped))


def training_of(model):
    loaded = crdask.load_model(model)
    training = loaded._classifier.model.training
    return training, np.array(loaded._metadata.classes)[training.labels]


def assert_added(model, values, labels, n_before):
    training, names = training_of(model)
    assert len(training) == n_before + len(labels)
    assert np.asarray(training.values)[n_before:] == pytest.approx(values)
    assert names[n_before:].tolist() == list(map(str, labels))
    return training


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    table, labels = frame(15, seed=1)
    folder = tmp_path_factory.mktemp("suggest") / "model"
    crdask.CollaborativeClassifier().fit(table.set_index("id"), labels).save(folder)
    return folder


class Loop:
    """A pool, and the file that `suggest` wrote for it, with all but one label filled in."""

    def __init__(self, model, folder):
        self.model, self.new = model, folder / "new"
        self.pool, self.out = folder / "pool.csv", folder / "next.csv"
        self.table, self.truth = frame(90, seed=0)
        self.table.to_csv(self.pool, index=False)
        self.result = crdask.suggest(model, self.pool, count=5, out=self.out, quiet=True)
        self.rows = fill(self.out, self.truth)

    def edit(self, change, **writing):
        change(read(self.out)).to_csv(self.out, index=False, **writing)

    def update(self, **flags):
        return crdask.update(self.model, add=self.pool, label_file=self.out, out=self.new, **flags)

    def assert_added(self, rows=None):
        rows = self.rows if rows is None else rows
        values = self.table.drop(columns="id").to_numpy()[rows]
        return assert_added(self.new, values, self.truth[rows], 15)


@pytest.fixture
def loop(model, tmp_path):
    return Loop(model, tmp_path)


def test_the_file_and_the_page_show_what_the_estimator_picks(model, tmp_path):
    table, _ = frame(90, seed=0)
    table["id"] = "<b>" + table["id"]
    table.to_csv(tmp_path / "pool.csv", index=False)
    result = crdask.suggest(model, tmp_path / "pool.csv", count=5, out=tmp_path / "next.csv")
    written, loaded = read(tmp_path / "next.csv"), crdask.load_model(model)
    rows = loaded.suggest(table.set_index("id"), 5)
    assert result["rows"] == rows.tolist() == written["row"].astype(int).tolist()
    headings = "row id label guess confidence runner_up reason fingerprint"
    assert list(written) == headings.split()
    assert written["id"].tolist() == table["id"][rows].tolist()
    assert set(written["label"]) == {""}
    picked = table.set_index("id").iloc[rows]
    assert written["guess"].str.lstrip("'").tolist() == loaded.predict(picked).tolist()
    confidence = loaded.predict_proba(picked).max(axis=1)
    assert written["confidence"].astype(float).tolist() == pytest.approx(confidence, abs=0.005)
    page = (tmp_path / "next.html").read_text("utf-8")
    shown = re.findall(r"<h3>\d+\. <b><bdi>&lt;b&gt;(\d+)<", page)
    assert shown == written["id"].str.removeprefix("<b>").tolist()
    assert page.count("<svg") == 5


def test_update_takes_exactly_the_rows_that_are_filled_in(loop):
    loop.update()
    assert loop.assert_added().ids[15:].tolist() == loop.table["id"][loop.rows].tolist()


def test_a_spreadsheet_may_sort_the_file_and_change_its_ids_and_its_dialect(loop):
    def as_a_spreadsheet(table):
        table = table.sort_values("fingerprint").assign(id=table["id"].astype(int), note="é")
        table["label"] = table["label"].replace({"007": "7", "=oak": "'=oak", "": "?"})
        return table.assign(confidence=table["confidence"].astype(float))

    loop.edit(as_a_spreadsheet, sep=";", decimal=",", encoding="cp1252", lineterminator="\r\n")
    loop.update()
    loop.assert_added()


def test_the_samples_are_found_in_a_pool_that_has_grown_and_is_in_another_order(loop):
    grown = pd.concat([frame(9, seed=5)[0], loop.table[::-1]])
    grown.to_csv(loop.pool, index=False, float_format="%.15g")
    loop.update()
    loop.assert_added(loop.rows[::-1])


def test_a_file_for_other_data_is_refused_though_the_ids_and_the_length_agree(loop):
    frame(90, seed=4)[0].assign(id=loop.table["id"]).to_csv(loop.pool, index=False)
    with pytest.raises(InputError, match=r"next.csv was made for other data"):
        loop.update()
    assert not loop.new.exists()


def test_a_changed_sample_is_refused_until_its_fingerprint_is_emptied(loop):
    row = loop.result["rows"][0]
    loop.table.loc[row, "a"] += 0.5
    loop.table.to_csv(loop.pool, index=False)
    with pytest.raises(InputError, match=r"row 2: .* has changed it.* its fingerprint"):
        loop.update()
    loop.edit(lambda table: table.assign(fingerprint=["", *table["fingerprint"][1:]]))
    loop.update()
    loop.assert_added()


def test_a_user_may_add_a_row_by_its_id(loop):
    row = min(set(range(90)) - set(loop.result["rows"]))
    line = pd.DataFrame([{"id": loop.table["id"][row], "label": loop.truth[row]}])
    loop.edit(lambda table: pd.concat([table, line]))
    loop.update()
    loop.assert_added(np.sort([row, *loop.rows]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(label=""), "has no labels; fill in its column 'label'"),
        (lambda table: table.drop(columns="label"), "has no column 'label'"),
        (lambda table: table.drop(columns=["id", "fingerprint"]), "row 2: it has no fingerprint"),
        (lambda table: table.assign(id=np.roll(table["id"], 1)), "row 2: the ID .* is not that of"),
        (lambda table: pd.concat([table, table[:1].assign(label="ash")]), "rows 2 and 7 give one"),
        (lambda table: table.assign(label="Elm"), "--keep label"),
    ],
)
def test_a_file_that_leaves_doubt_is_refused(loop, change, message):
    loop.edit(change)
    with pytest.raises(InputError, match=message):
        loop.update()


def test_a_label_file_of_the_users_own_may_have_a_column_named_fingerprint(loop):
    own = pd.DataFrame({"fingerprint": loop.table["id"], "label": np.arange(90) % 3})
    own[::-1].to_csv(loop.out, index=False)
    loop.update()
    assert training_of(loop.new)[1][15:].tolist() == own["label"].astype(str).tolist()


def test_a_mark_of_unlabelled_is_skipped_and_another_name_is_a_new_class(loop):
    loop.edit(lambda table: table.assign(label=["ash", "junk", "ash", "", "junk"]))
    loop.update(unlabelled="junk")
    assert training_of(loop.new)[1][15:].tolist() == ["ash", "ash"]


def test_a_filled_file_is_never_replaced_unasked_and_an_untouched_one_is(loop):
    filled, page = loop.out.read_bytes(), loop.out.with_suffix(".html").read_bytes()
    with pytest.raises(InputError, match="has changed since crdask wrote it"):
        crdask.suggest(loop.model, loop.pool, count=2, out=loop.out)
    assert (loop.out.read_bytes(), loop.out.with_suffix(".html").read_bytes()) == (filled, page)
    crdask.suggest(loop.model, loop.pool, count=2, out=loop.out, overwrite=True)
    crdask.suggest(loop.model, loop.pool, count=3, out=loop.out)
    assert len(read(loop.out)) == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"out": "next.xlsx"}, "must end in .csv"),
        ({"out": "pool.csv", "overwrite": True}, "is the data itself"),
        ({"label": "kind"}, "--label is never read by suggest"),
        ({"count": 0}, "count must be greater than 0"),
        ({}, "the model has all of these samples"),
    ],
)
def test_bad_requests_are_refused(model, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    frame(15, seed=1)[0].to_csv("pool.csv", index=False)
    with pytest.raises(InputError, match=message):
        crdask.suggest(model, "pool.csv", **flags)
    assert [path.name for path in tmp_path.iterdir()] == ["pool.csv"]


def test_labels_in_the_pool_change_nothing_and_the_file_overrules_them(loop, tmp_path):
    loop.table.assign(label="elm").to_csv(loop.pool, index=False)
    crdask.suggest(loop.model, loop.pool, count=5, out=tmp_path / "again.csv")
    assert read(tmp_path / "again.csv").equals(read(loop.out).assign(label=""))
    loop.update()
    loop.assert_added()


def test_empty_cells_need_impute_and_empty_rows_are_passed_over(model, tmp_path):
    values = samples(8, seed=2)[0]
    values[2], values[5, 0] = np.nan, np.nan
    with pytest.raises(InputError, match=r"sample 6, feature 1 is NaN.*--impute"):
        crdask.suggest(model, values, out=tmp_path / "next.csv")
    result = crdask.suggest(model, values, out=tmp_path / "next.csv", impute=True)
    assert sorted(result["rows"]) == [0, 1, 3, 4, 5, 6, 7]


def test_a_streamed_array_gives_one_result_on_any_workers_and_may_be_filled_in_twice(
    model, tmp_path, monkeypatch
):
    monkeypatch.setattr(suggester, "MAX_COMPARED", 50)
    monkeypatch.setattr(streaming, "BLOCK_ROWS", (40, 40))
    values, labels = samples(600, seed=2)
    pool, out = tmp_path / "pool.npy", tmp_path / "next.csv"
    np.save(pool, values)
    crdask.suggest(model, pool, count=6, out=tmp_path / "one.csv", scheduler="sync")
    crdask.suggest(model, pool, count=6, out=out, workers=3)
    assert out.read_bytes() == (tmp_path / "one.csv").read_bytes()
    assert "id" not in read(out)

    first = fill(out, CLASSES[labels], skipped=(0, 1))
    crdask.update(model, add=pool, label_file=out, out=tmp_path / "half")
    rest = np.setdiff1d(fill(out, CLASSES[labels], skipped=()), first)
    crdask.update(tmp_path / "half", add=pool, label_file=out, out=tmp_path / "all")
    rows = np.append(first, rest)
    assert_added(tmp_path / "all", values[rows], CLASSES[labels[rows]], 15)
    later = crdask.suggest(tmp_path / "all", pool, count=50, out=tmp_path / "later.csv")
    assert not set(later["rows"]) & set(rows)


def test_a_table_brings_the_subjects_and_the_new_categories_of_the_filled_rows_alone(tmp_path):
    table, labels = frame(30, seed=1)
    table = table.assign(soil=["clay", "sand"] * 15, plot=np.arange(30) // 2, label=labels)
    table.drop(columns="id").to_csv(tmp_path / "train.csv", index=False)
    crdask.sweep(train=tmp_path / "train.csv", group="plot", out=tmp_path / "run", **SWEEP)
    table, truth = frame(40, seed=2)
    table = table.drop(columns="id").assign(soil=[f"soil {n}" for n in range(40)], plot=99)
    pool, out = tmp_path / "pool.csv", tmp_path / "next.csv"
    table.to_csv(pool, index=False)
    crdask.suggest(tmp_path / "run", pool, count=3, out=out, extrapolate=True)

    fill(out, truth)
    crdask.update(tmp_path / "run", add=pool, label_file=out, out=tmp_path / "half")
    rows = fill(out, truth, skipped=())
    crdask.update(tmp_path / "half", add=pool, label_file=out, out=tmp_path / "all")
    training, _ = training_of(tmp_path / "all")
    soils = [name for name in training.schema.feature_names if name.startswith("soil=")]
    assert set(soils) == {"soil=clay", "soil=sand", *(f"soil=soil {row}" for row in rows)}
    assert training.subjects[30:].tolist() == ["99"] * 3


@pytest.mark.parametrize("numbers", [{}, {"size": 1.5}])
def test_rows_that_differ_only_in_text_are_told_apart(tmp_path, numbers):
    words = np.random.RandomState(0).choice(["red", "green", "blue", "grey"], size=(40, 4))
    table = pd.DataFrame(words, columns=list("abcd")).drop_duplicates().assign(**numbers)
    labels = (table["a"] == "red").to_numpy().astype(int)
    crdask.CollaborativeClassifier().fit(table[:20], labels[:20]).save(tmp_path / "model")
    pool, out = tmp_path / "pool.csv", tmp_path / "next.csv"
    table.to_csv(pool, index=False)
    crdask.suggest(tmp_path / "model", pool, count=4, out=out)
    rows = fill(out, labels)[::-1]
    table[::-1].to_csv(pool, index=False)
    crdask.update(tmp_path / "model", add=pool, label_file=out, out=tmp_path / "new")
    expected = pd.get_dummies(table).astype(float).iloc[rows]
    names = [
        name.replace("=", "_") for name in training_of(tmp_path / "new")[0].schema.feature_names
    ]
    assert_added(tmp_path / "new", expected[names].to_numpy(), labels[rows], 20)


def test_a_folder_of_images_goes_round_the_loop(tmp_path):
    values, labels = samples(36, seed=1, n_features=64)
    images = (128 + 20 * values).clip(0, 255).astype(np.uint8).reshape(-1, 8, 8)
    crdask.CollaborativeClassifier().fit(images[:9], labels[:9]).save(tmp_path / "model")
    pool, out = tmp_path / "photos", tmp_path / "next.csv"
    (pool / "0").mkdir(parents=True)  # a class's name, which must not pass for the label
    for number, image in enumerate(images):
        Image.fromarray(image).save(pool / f"0/{number:02}.png")
    result = crdask.suggest(tmp_path / "model", pool, count=4, out=out)
    assert min(result["rows"]) >= 9
    assert (tmp_path / "next.html").read_text("utf-8").count("<img") == 4 * 5

    rows = fill(out, labels)
    Image.fromarray(images[0].T).save(pool / "0/0.png")  # every row now shifts
    crdask.update(tmp_path / "model", add=pool, label_file=out, out=tmp_path / "new")
    training = assert_added(tmp_path / "new", images[rows].reshape(3, -1), labels[rows], 9)
    assert training.ids[9:].tolist() == [f"0/{row:02}.png" for row in rows]


def test_a_scene_goes_round_the_loop_with_its_windows(tmp_path):
    truth = np.repeat([1, 2, 3], 48).reshape(12, 12)
    cube = samples(3, 0)[0][truth - 1] + np.random.RandomState(1).normal(size=(12, 12, 6))
    is_labelled = np.arange(144).reshape(12, 12) % 5 == 0
    scene, out = tmp_path / "scene.npy", tmp_path / "next.csv"
    np.save(scene, cube)
    np.save(tmp_path / "map.npy", truth * is_labelled)
    flags = {"view": "window:size=3", "holdout": "pixels", "label_file": tmp_path / "map.npy"}
    crdask.sweep(train=scene, out=tmp_path / "run", **flags, **SWEEP)
    picked = crdask.suggest(tmp_path / "run", scene, count=4, out=out)["rows"]
    assert not is_labelled.ravel()[picked].any()
    assert read(out)["id"].tolist() == [f"r{row // 12}c{row % 12}" for row in picked]

    rows = fill(out, truth.ravel())
    crdask.update(tmp_path / "run", add=scene, label_file=out, out=tmp_path / "new")
    training = assert_added(tmp_path / "new", cube.reshape(-1, 6)[rows], truth.ravel()[rows], 29)
    lines, columns = np.divmod(rows, 12)
    windows = [
        cube[max(a - 1, 0) : a + 2, max(b - 1, 0) : b + 2]
        for a, b in zip(lines, columns, strict=True)
    ]
    (features,) = training.stored_features.values()
    assert features[29:] == pytest.approx(
        np.array([each.mean(axis=(0, 1)) for each in windows]), abs=1e-5
    )


def test_a_sparse_file_goes_round_the_loop(tmp_path):
    matrix = scipy.sparse.random_array((50, 9000), density=0.005, format="csr", rng=0)
    matrix.data = np.ceil(5 * matrix.data)
    labels = np.arange(50) % 2
    crdask.CollaborativeClassifier().fit(matrix[:10], labels[:10]).save(tmp_path / "model")
    pool, out = tmp_path / "pool.npz", tmp_path / "next.csv"
    scipy.sparse.save_npz(pool, matrix)
    assert min(crdask.suggest(tmp_path / "model", pool, count=4, out=out)["rows"]) >= 10
    rows = fill(out, labels)
    scipy.sparse.save_npz(pool, matrix[::-1])
    crdask.update(tmp_path / "model", add=pool, label_file=out, out=tmp_path / "new")
    training = assert_added(tmp_path / "new", matrix[rows[::-1]].toarray(), labels[rows[::-1]], 10)
    assert training.schema.sparse
