"""ARFF, Parquet folders, formulas, axes, samples in columns and flat images."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

KINDS = list("abc") * 10


def text(content, path="a.csv"):
    Path(path).write_text(content, encoding="utf-8")
    return path


@pytest.fixture
def frame(X):
    return pd.DataFrame(X, columns=["u", "v", "w", "z"]).assign(label=KINDS)


def test_arff_has_quoted_names_categories_gaps_and_sparse_rows(read, assert_holds):
    head = (
        "% made by hand\n@RELATION r\n@ATTRIBUTE 'leaf area' REAL\n@attribute n integer\n"
        "@attribute soil {1, 2}\n@attribute seen date 'yyyy-MM-dd'\n"
        "@attribute k {a, 'b c'}\n@DATA\n"
    )
    rows = "1.5,2,1,2024-01-05,a\n?,3.5,2,2024-01-06,'b c'\n{1 4, 2 2, 3 2024-01-07}\n0,5,1,?,'b c'"
    train = read(text(head + rows, "a.arff"), impute=True).train
    expected = [[1.5, 2, 1, 0], [np.nan, 3.5, 0, 1], [0, 4, 0, 1], [0, 5, 1, 0]]
    assert_holds(train, np.array(expected), ["a", "b c", "a", "b c"])
    assert train.schema.feature_names == ("leaf area", "n", "soil=1", "soil=2")


def test_keel_names_its_inputs_and_its_output(read, assert_holds):
    head = (
        "@relation r\n@attribute kind{p,q}\n@attribute u real[0.0,9.0]\n@attribute spare real\n"
        "@attribute class integer [1, 9]\n@inputs u, class\n@outputs kind\n@data\n"
    )
    train = read(text(head + "p, 1.5, 7, 2\nq, <null>, 8, 3\np, 2.5, 9, 4\n", "a.dat"), impute=True)
    assert_holds(train.train, np.array([[1.5, 2], [np.nan, 3], [2.5, 4]]), "pqp")


def test_a_folder_of_parquet_files_is_one_table_in_natural_order(read, assert_holds, frame, X):
    Path("d").mkdir()
    Path("d/_SUCCESS").touch()
    for at in range(15):
        frame[2 * at : 2 * at + 2].to_parquet(f"d/part.{at}.parquet")
    assert_holds(read("d").train, X, KINDS)


def test_a_parquet_folders_paths_give_columns_and_parts(read, assert_holds, frame, X):
    frame.to_parquet("d", partition_cols=["label"])
    assert_holds(read("d").train, X[np.argsort(KINDS, kind="stable")], sorted(KINDS))
    Path("e").mkdir()
    frame[:21].to_parquet("e/train-00000.parquet")
    frame[21:].to_parquet("e/test-00000.parquet")
    assert_holds(read("e").test, X[21:], KINDS[21:])


def test_nested_columns_of_numbers_are_never_dropped(read, refusal, assert_holds, frame, X):
    tags = pa.array([[("site", "x")]] * 30, pa.map_(pa.string(), pa.string()))
    ragged = pa.array([[1.5], [1.5, 2.5]] * 15)
    table = pa.table(frame).append_column("tags", tags).append_column("peaks", ragged)
    pyarrow.parquet.write_table(table, "a.parquet")
    assert "column 'peaks'" in refusal("a.parquet")
    assert_holds(read("a.parquet", ignore="peaks").train, X)


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_a_formula_that_was_never_calculated_is_not_zero(read, refusal, frame, engine):
    frame.assign(v="=A2*2").to_excel("a.xlsx", index=False, engine=engine)
    for impute in False, True:
        assert "column 'v': '#formula' is a formula" in refusal("a.xlsx", impute=impute)
    frame["v"] = [1.5, 2.5, "=A2*2", 3.5, 4.5, "=A5*2"] * 5
    frame.to_excel("a.xlsx", index=False, engine=engine)
    assert np.isnan(read("a.xlsx", impute=True).train.values[2::3, 1]).all()


def test_a_calculated_formula_gives_its_value(read, frame):
    with pd.ExcelWriter("a.xlsx", engine="xlsxwriter") as book:
        frame.to_excel(book, index=False)
        for row in range(30):
            book.sheets["Sheet1"].write_formula(row + 1, 1, "=ISODD(ROW())*1", value=row % 2)
    assert read("a.xlsx").train.values[:, 1].tolist() == [0, 1] * 15


@pytest.mark.parametrize("axis", [[400, 410, 435, 500], [4000.5, 3998.6, 3996.7, 3994.8]])
@pytest.mark.parametrize("label_first", [True, False])
def test_a_first_row_that_may_be_an_axis_needs_a_flag(
    read, refusal, assert_holds, X, y, axis, label_first
):
    rows = np.r_[[[*axis, 0]], np.c_[X, y + 1]]
    np.savetxt("a.txt", np.roll(rows, label_first, axis=1))
    assert "may be an axis" in refusal("a.txt")
    assert_holds(read("a.txt", header="yes").train, X, y + 1)
    assert read("a.txt", header="no").train.values.shape == (31, 4)


def test_an_axis_within_the_range_of_the_data_is_still_seen(refusal, y):
    spectra = np.random.RandomState(0).random_sample((30, 12))
    np.savetxt("a.txt", np.r_[[np.linspace(0.1, 0.9, 12) ** 2], spectra])
    np.savetxt("y.txt", [0, *y])
    assert "may be an axis" in refusal("a.txt", label_file="y.txt")


def test_what_r_writes_matches_the_table_that_it_read(read, assert_holds, frame, X):
    frame.columns = ["400.5", "401.0", "leaf area", "z", "label"]
    frame.to_csv("a.csv", index=False)
    frame.columns = ["X400.5", "X401", "leaf.area", "z", "label"]
    frame.index = [str(at * 7 % 31) for at in range(30)]
    frame.iloc[0, 0] = X[0, 0] = np.nan
    frame.to_csv("b.txt", sep=" ", index_label=False, quoting=2, na_rep="NA")
    assert_holds(read("a.csv", "b.txt", impute=True).test, X, KINDS)
    assert_holds(read("b.txt", impute=True).train, X, KINDS)


@pytest.mark.parametrize("path", ["a.tsv", "a.xlsx", "a.parquet"])
def test_samples_may_be_columns_with_annotations(read, unlabelled, assert_holds, frame, X, path):
    ids = [f"s{at}" for at in range(30)]
    genes = frame.assign(sex=["f", "m"] * 15).round(9).set_axis(ids)[["label", "sex", *"uvwz"]].T
    genes.insert(0, "Description", ["", "", "a kinase", "a pump", "a pore", "unknown"])
    genes.insert(1, "Length", ["", "", 100, 200, 300, 400])
    genes = genes.rename_axis("gene_id").astype(str)
    writers = {"a.xlsx": genes.to_excel, "a.parquet": genes.to_parquet}
    writers.get(path, lambda path: genes.to_csv(path, sep="\t"))(path)
    train = read(path, orientation="columns", ignore="Length").train
    assert_holds(train, np.c_[np.eye(2)[[0, 1] * 15], X.round(9)], KINDS)
    assert train.ids.tolist() == ids
    new = unlabelled(path, train.schema, orientation="columns", ignore="Length")
    assert_holds(new, train.values)


def test_samples_in_columns_are_joined_to_a_label_file(read, unlabelled, assert_holds, frame, X):
    frame.index += 1000
    text("#1.2\n4\t30\n" + frame[[*"uvwz"]].T.to_csv(sep="\t", index_label="Name"), "a.gct")
    frame["label"][::-1].to_csv("y.csv", index_label="sample")
    train = read("a.gct", orientation="columns", label_file="y.csv").train
    assert_holds(train, X, KINDS)
    frame[[*"zwvu"]].T.to_csv("b.csv")
    assert_holds(unlabelled("b.csv", train.schema), X)


@pytest.mark.parametrize("axis", [True, False])
def test_a_first_column_is_an_axis_or_a_sample_by_its_values(read, assert_holds, y, axis):
    spectra = np.random.RandomState(0).normal(size=(30, 8))
    frame = pd.DataFrame(spectra.T, np.arange(8) * 2.5 + 400).add_prefix("s")
    frame.to_csv("a.csv", index=axis, index_label="nm")
    np.save("y.npy", y)
    assert_holds(read("a.csv", orientation="columns", label_file="y.npy").train, spectra, y)


def test_the_header_of_samples_in_columns_may_be_their_labels(read, assert_holds, frame, X):
    frame.set_index("label").T.to_csv("a.csv")
    assert_holds(read("a.csv", orientation="columns").train, X, KINDS)


def test_a_file_that_is_not_unicode_says_how_it_was_read(read, frame):
    for encoding, n_notes in ("cp1252", 1), ("utf-8", 0), ("utf-16", 0):
        frame.rename(columns={"u": "Größe"}).to_csv("a.csv", encoding=encoding)
        notes = read("a.csv").train.notes
        assert sum("Windows-1252" in note and "--encoding" in note for note in notes) == n_notes


def test_flat_rows_may_be_called_images(read, refusal, images, y):
    flat = images.reshape(30, -1)
    np.savetxt("a.csv", np.c_[flat, y], delimiter=",")
    assert read("a.csv", image_shape="6x5x1").train.schema.image_shape == (6, 5)
    assert read((flat, y), (images, y), image_shape="6x5").train.schema.image_shape == (6, 5)
    assert "a row has 30 pixels" in refusal((flat, y), image_shape="6x6")
    assert "a row has 6x5 pixels" in refusal((images, y), image_shape="5x6")
    with pytest.raises(ValueError, match="is not a shape"):
        read((flat, y), image_shape="30")


@pytest.mark.parametrize("named", [True, False])
def test_new_samples_lie_in_columns_if_the_training_samples_did(
    read, unlabelled, assert_holds, frame, X, y, named
):
    genes = frame.drop(columns="label").T.add_prefix("s").rename_axis("gene")
    genes.index = [7157, 672, 1956, 348] if named else genes.index
    np.save("y.npy", y)
    saving = {"index": named, "header": named, "index_label": "entrez"}
    genes.to_csv("a.csv", **saving)
    train = read("a.csv", orientation="columns", label_file="y.npy").train
    assert_holds(train, X, y)
    genes.iloc[:, :4].to_csv("b.csv", **saving)
    assert_holds(unlabelled("b.csv", train.schema), X[:4])
    genes.T.to_csv("rows.csv", index=named, header=named)
    flags = {} if named else {"orientation": "rows"}
    assert_holds(unlabelled("rows.csv", train.schema, **flags), X)


def test_an_uneven_axis_among_the_datas_values_is_seen(refusal, y):
    bands = np.random.RandomState(0).normal(5, size=(30, 8))
    np.savetxt("a.txt", np.c_[[0, *y + 1], np.r_[[2 ** np.arange(8)], bands]])
    assert "may be an axis" in refusal("a.txt")


def test_flat_rows_are_not_resized(read, X, y):
    with pytest.raises(ValueError, match="flat rows are not resized"):
        read((X, y), image_shape="2x2", resize="4x4")
