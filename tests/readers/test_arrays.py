import gzip
from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import zarr
from PIL import Image

from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.readers import read_matrix


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values.astype("S") if values.dtype.kind == "U" else values


def save_zarr(path, arrays, version):
    group = zarr.open_group(path, mode="w", zarr_format=version)
    for name, values in arrays.items():
        values = values.astype("T") if values.dtype.kind == "U" else values
        group.create_array(name, data=values)


def save_v73(path, arrays):
    cells = {k: v.astype(object) if v.dtype.kind == "U" else v for k, v in arrays.items()}
    hdf5storage.savemat(path, cells, store_python_metadata=False)


WRITERS = {
    "data.npz": lambda path, arrays: np.savez(path, **arrays),
    "v5.mat": scipy.io.savemat,
    "v73.mat": save_v73,
    "data.h5": save_hdf5,
    "v2.zarr": lambda path, arrays: save_zarr(path, arrays, 2),
    "v3.zarr": lambda path, arrays: save_zarr(path, arrays, 3),
}


@pytest.fixture(params=WRITERS)
def save(request):
    def save(**arrays):
        WRITERS[request.param](request.param, arrays)
        return request.param

    return save


def npz(path="data.npz", **arrays):
    np.savez(path, **arrays)
    return path


def test_the_number_of_labels_settles_the_orientation(save, read, assert_holds, X, y):
    assert_holds(read(save(a=X, b=y[:, None] * 1.0)).train, X, y)


def test_samples_may_be_columns_with_a_row_of_labels(save, read, assert_holds, X, y):
    assert_holds(read(save(a=X.T, b=y[None, :])).train, X, y)


def test_text_labels_stay_as_typed(save, read, assert_holds, X, y):
    labels = np.array(["007", "NA", "big cat"])[y]
    assert_holds(read(save(fea=X, gnd=labels)).train, X, labels)


def test_an_image_stack_gives_the_same_pixels_in_every_format(save, read, assert_holds, images, y):
    train = read(save(faces=images.transpose(1, 2, 0), who=y)).train
    assert_holds(train, images.reshape(30, -1), y)
    assert (train.schema.image_shape, train.values.dtype) == ((6, 5), np.uint8)


def test_a_file_with_its_own_parts_is_used_that_way(save, read, unlabelled, assert_holds, X, y):
    path = save(
        NewTrain_DAT=X[:20].T, trainlabels=y[None, :20], NewTest_DAT=X[20:].T, testlabels=y[20:]
    )
    data = read(path)
    assert_holds(data.train, X[:20], y[:20])
    assert_holds(data.test, X[20:], y[20:])
    samples = unlabelled(path, data.train.schema)
    assert_holds(samples, X[20:])
    assert "its test part" in samples.notes[0]


def test_a_cube_gives_its_labelled_pixels(save, read, unlabelled, assert_holds):
    cube = np.arange(4 * 5 * 3.0).reshape(4, 5, 3)
    truth = np.arange(20).reshape(4, 5) % 3
    path = save(scene=cube, scene_gt=truth)
    train = read(path).train
    assert_holds(train, cube[truth > 0], truth[truth > 0])
    assert "Skipped 7 unlabelled pixels." in train.notes
    every = unlabelled(path, train.schema)
    assert_holds(every, cube.reshape(20, 3))
    np.testing.assert_array_equal(every.values[3:12], cube.reshape(20, 3)[3:12])


@pytest.mark.parametrize("truth_file", ["gt.mat", "gt.csv", "gt.png"])
def test_a_cube_may_have_bands_first_and_its_map_elsewhere(read, assert_holds, truth_file):
    cube = np.random.RandomState(0).rand(4, 5, 3)
    truth = (np.arange(20).reshape(4, 5) * 2 % 3).astype(np.uint8)
    np.save("cube.npy", cube.transpose(2, 0, 1))
    scipy.io.savemat("gt.mat", {"pines_gt": truth})
    np.savetxt("gt.csv", truth, fmt="%d", delimiter=",")
    Image.fromarray(truth).save("gt.png")
    assert_holds(read("cube.npy", label_file=truth_file).train, cube[truth > 0], truth[truth > 0])


def test_training_and_test_maps_share_one_cube(read, assert_holds):
    cube = np.random.RandomState(0).rand(4, 5, 3)
    truth = np.arange(20).reshape(4, 5) % 2 + 1
    top = np.arange(4)[:, None] < 2
    data = read(npz(input=cube, TR=truth * top, TE=truth * ~top))
    assert_holds(data.train, cube[:2].reshape(10, 3), truth[:2].ravel())
    assert_holds(data.test, cube[2:].reshape(10, 3), truth[2:].ravel())


def test_masks_split_a_cubes_labelled_pixels(read, assert_holds):
    cube = np.random.RandomState(0).rand(4, 5, 3)
    truth = np.arange(20).reshape(4, 5) % 3
    top = np.arange(20).reshape(4, 5) < 10
    data = read(npz(cube=cube, gt=truth, train_mask=top))
    assert_holds(data.train, cube[top & (truth > 0)], truth[top & (truth > 0)])
    assert_holds(data.test, cube[~top & (truth > 0)], truth[~top & (truth > 0)])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", ["labels", "H"])
def test_labels_may_be_one_hot(read, assert_holds, X, y, transposed, name):
    hot = np.eye(3)[y]
    assert_holds(read(npz(A=X, **{name: hot.T if transposed else hot})).train, X, y)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2), (1, 2, 3, 0)])
def test_colour_goes_last_wherever_it_was_saved(read, assert_holds, y, axes):
    stack = np.random.RandomState(0).rand(30, 6, 5, 3)
    assert_holds(read(npz(images=stack.transpose(axes), labels=y)).train, stack.reshape(30, -1), y)


def test_rival_variables_are_listed_with_the_flag_that_chooses(read, refusal, assert_holds, X, y):
    path = npz(raw=X, smooth=X + 1, colour=y, shape=y % 2)
    assert refusal(path) == (
        "data.npz can be read in more than one way: it holds raw (30x4), smooth (30x4), "
        "colour (30), shape (30); choose with --features NAME and --label NAME"
    )
    assert_holds(read(path, features="smooth", label="shape").train, X + 1, y % 2)
    assert "has no variable 'rough'" in refusal(path, features="rough")


def test_a_square_matrix_needs_its_orientation(read, refusal, assert_holds, X):
    path = npz(fea=X[:4], gnd=[1, 1, 2, 2])
    assert "--orientation" in refusal(path)
    assert_holds(read(path, orientation="columns").train, X[:4].T)
    assert_holds(read(npz(X=X[:4], y=[1, 1, 2, 2])).train, X[:4])


def test_feature_names_and_scalars_are_not_labels(read, assert_holds, X, y):
    path = npz(a=X, b=y, bands=np.array(list("wxyz")), centre=X.mean(axis=0), n=3)
    assert_holds(read(path).train, X, y)


def test_labels_of_the_wrong_length_are_refused(refusal, X, y):
    assert "no labels fit the samples among X (30x4), y (29)" in refusal(npz(X=X, y=y[1:]))
    assert "no labels fit" in refusal(npz(data=X, labels=y[1:], session=y % 2))


def test_a_missing_label_is_named(refusal, X, y):
    assert "y has no label for sample 2" in refusal(npz(X=X, y=np.where(y == 1, np.nan, y)))


@pytest.mark.parametrize(
    ("path", "lists"),
    [
        ("a.mat", {"trainIdx": np.arange(1, 21), "testIdx": np.arange(21, 31)}),
        ("a.mat", {"trainIdx": np.arange(1, 21)}),
        ("a.npz", {"test_indices": np.arange(20, 30)}),
        ("a.npz", {"is_train": np.arange(30) < 20}),
        ("a.npz", {"train_mask": np.arange(30) < 20}),
    ],
)
def test_lists_of_positions_make_parts(read, assert_holds, X, y, path, lists):
    WRITERS["v5.mat" if path == "a.mat" else "data.npz"](path, {"fea": X, "gnd": y, **lists})
    data = read(path)
    assert_holds(data.train, X[:20], y[:20])
    assert_holds(data.test, X[20:], y[20:])


def test_a_position_out_of_range_is_refused(refusal, X, y):
    assert "positions, from 0 to 29" in refusal(npz(X=X, y=y, train_idx=[0, 1, 99]))
    assert "several splits" in refusal(npz(X=X, y=y, train_idx=[[0, 1], [2, 3]]))


def test_a_part_given_explicitly_replaces_the_files_own(read, assert_holds, X, y):
    path = npz(x_train=X[:9], y_train=y[:9], x_val=X[9:15], y_val=y[9:15], x_test=X, y_test=y)
    data = read(path, (X[20:], y[20:]))
    assert_holds(data.validation, X[9:15], y[9:15])
    assert_holds(data.test, X[20:], y[20:])


def test_a_test_part_without_labels_is_skipped_and_said_to_be(read, X, y):
    data = read(npz(X_train=X, y_train=y, X_test=X[:9]))
    assert (data.test, data.train.notes[-1]) == (None, "Skipped X_test (9x4), which has no labels.")


def test_parts_with_any_names_can_be_chosen(read, refusal, assert_holds, X, y):
    path = npz(a=X[:15], b=y[:15], c=X[15:], d=y[15:])
    data = read(path, features="a", label="b", test_features="c", test_label="d")
    assert_holds(data.test, X[15:], y[15:])
    assert "--test-features e" in refusal(path, features="a", label="b", test_features="e")


def test_variables_may_name_ids_and_subjects(read, X, y):
    ids = np.array([f"s{at}" for at in range(30)])
    train = read(npz(data=X, labels=y, ids=ids, mouse=np.arange(30) // 5), group="mouse").train
    assert train.ids.tolist() == ids.tolist()
    assert train.subjects.tolist() == [str(at // 5) for at in range(30)]


def test_matlab_structures_and_cells_are_opened(read, assert_holds, images, y):
    cells, labels = np.empty(30, dtype=object), np.array(["a", "bb", "c c"], dtype=object)[y]
    cells[:] = list(images)
    scipy.io.savemat("a.mat", {"db": {"faces": cells, "labels": labels}})
    assert_holds(read("a.mat").train, images.reshape(30, -1), labels)


def save_matlab(version, **variables):
    hdf5storage.savemat("a.mat", variables, format=version, store_python_metadata=False)
    return "a.mat"


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_a_structure_array_has_a_sample_in_each_element(read, assert_holds, X, y, version):
    records = np.empty((1, 30), [("x", object), ("label", object), ("note", object)])
    for at in range(30):
        records[0, at] = X[at : at + 1], np.str_("abc"[y[at]]), np.zeros((1, at))
    assert_holds(read(save_matlab(version, db=records)).train, X, np.array(list("abc"))[y])


@pytest.mark.parametrize("version", ["5", "7.3"])
@pytest.mark.parametrize(("last", "cause"), [(30, "3 cells of 4x10"), (29, "unlike contents")])
def test_a_cell_for_each_class_is_refused_as_cells(refusal, X, version, last, cause):
    cells = np.empty((1, 3), object)
    cells[0, 0], cells[0, 1], cells[0, 2] = X[:10].T, X[10:20].T, X[20:last].T
    assert cause in refusal(save_matlab(version, faces=cells))


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_a_grid_of_cells_is_read_in_matlabs_order(read, assert_holds, X, y, version):
    cells = np.empty(30, object)
    cells[:] = list(X)
    path = save_matlab(version, samples=cells.reshape(6, 5, order="F"), labels=y)
    assert_holds(read(path).train, X, y)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
def test_matrix_market_is_read_as_a_matrix(read, assert_holds, X, y, form):
    X[X < 0] = 0
    scipy.io.mmwrite("a.mtx", form(X.T))
    np.save("y.npy", y)
    assert_holds(read("a.mtx", label_file="y.npy").train, X, y)


def test_sparse_matrices_stay_sparse_until_sliced(read, assert_holds, X, y):
    X[X < 0.5] = 0
    columns = scipy.sparse.csc_array(X.T)
    scipy.io.savemat("v5.mat", {"fea": columns, "gnd": y})
    save_v73("v73.mat", {"gnd": y})
    with h5py.File("v73.mat", "a") as file:
        fea = file.create_group("fea")
        fea.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(4))
        fea.update(
            data=columns.data, ir=columns.indices.astype("u8"), jc=columns.indptr.astype("u8")
        )
    scipy.sparse.save_npz("X.npz", columns)
    np.save("y.npy", y)
    for data in read("v5.mat"), read("v73.mat"), read("X.npz", label_file="y.npy"):
        assert not isinstance(data.train.values, np.ndarray)
        assert_holds(data.train, X, y)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(["big cat", "dog", "007"] * 10),
        "\r\n".join(["species"] + ["big cat", "dog", "007"] * 10),
        ",".join(["big cat", "dog", "007"] * 10),
        ",kind\n" + "".join(f"{at},{['big cat', 'dog', '007'][at % 3]}\n" for at in range(30)),
    ],
)
def test_labels_may_be_in_a_text_file(read, assert_holds, X, text):
    np.save("X.npy", X.T)
    Path("y.txt").write_text(text)
    assert_holds(read("X.npy", label_file="y.txt").train, X, ["big cat", "dog", "007"] * 10)


def test_each_part_has_its_own_label_file(read, refusal, assert_holds, X, y):
    for name, values in {"a": X[:20], "b": X[20:], "ya": y[:20]}.items():
        np.save(name, values)
    np.savetxt("yb.txt", y[20:])
    assert "--test-label-file" in refusal("a.npy", "b.npy", label_file="ya.npy")
    data = read("a.npy", "b.npy", label_file="ya.npy", test_label_file="yb.txt")
    assert_holds(data.test, X[20:], y[20:])


def test_an_idx_file_finds_its_labels(read, assert_holds, idx_bytes, images, y):
    packed = gzip.compress(idx_bytes(images))
    Path("t10k-images-idx3-ubyte.gz").write_bytes(packed)
    Path("t10k-labels-idx1-ubyte").write_bytes(idx_bytes(y.astype(np.uint8)))
    assert_holds(read("t10k-images-idx3-ubyte.gz").train, images.reshape(30, -1), y)


def test_a_test_set_of_another_width_is_refused_unless_measured(read, refusal, assert_holds, X, y):
    train, test = npz(X=X, y=y), npz("test.npz", X=X[:, :3], y=y)
    assert "test.npz has 3 features per sample but 4 are expected" in refusal(train, test)
    assert_holds(read(train, test, test_width=3).test, X[:, :3], y)


def test_the_training_width_orients_an_array_without_labels(unlabelled, assert_holds, X, images):
    for name, values in {"columns": X.T, "one": X[0], "image": images[0]}.items():
        np.save(name, values)
    assert_holds(unlabelled("columns.npy", Schema(4)), X)
    assert_holds(unlabelled("one.npy", Schema(4)), X[:1])
    assert_holds(unlabelled("image.npy", Schema(30, image_shape=(6, 5))), images[:1].reshape(1, 30))
    with pytest.raises(InputError, match="samples of 7 features"):
        unlabelled("columns.npy", Schema(7))


def test_a_matrix_is_read_from_any_array_format(save, X):
    np.testing.assert_array_equal(read_matrix(save(A=X, rank=np.array([4]))), X)


def test_a_matrix_is_read_from_text_exactly(X):
    np.savetxt("a.txt", X)
    pd.DataFrame(X).to_csv("a.csv")
    np.save("w.npy", np.arange(3))
    np.testing.assert_array_equal(read_matrix("a.txt"), X)
    np.testing.assert_array_equal(read_matrix("a.csv"), X)
    assert (read_matrix("w.npy").shape, read_matrix("w.npy").dtype) == ((3,), np.float64)


def test_a_matrix_must_be_alone_and_finite(X):
    with pytest.raises(InputError, match=r"a \(30x4\), b \(30x4\)"):
        read_matrix(npz(a=X, b=X))
    X[2, 1] = np.inf
    with pytest.raises(InputError, match=r"entry \(3, 2\)"):
        read_matrix(npz(a=X))


@pytest.mark.parametrize("name", ["groups", "patient_id"])
def test_a_variable_of_subjects_is_found_beside_the_ids(read, X, name):
    subjects = np.arange(30) // 5
    path = npz(X=X, y=subjects % 2, ids=np.arange(30), **{name: subjects})
    assert read(path).train.subjects.tolist() == list(map(str, subjects))
    assert read(path, group="none").train.subjects is None
