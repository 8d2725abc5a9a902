import numpy as np
import pytest


@pytest.mark.parametrize(
    ("train", "test", "shape", "n_test", "n_classes"),
    [
        (
            "mnist/train-images-idx3-ubyte.gz",
            "mnist/t10k-images-idx3-ubyte.gz",
            (60000, 784),
            10000,
            10,
        ),
        ("matlab/usps_train_test.mat", None, (7291, 256), 2007, 10),
        ("matlab/MNIST2k2k.mat", None, (2000, 784), 2000, 10),
        ("usps.h5", None, (7291, 256), 2007, 10),
        ("breastmnist.npz", None, (546, 784), 156, 2),
        ("libsvm/dna.scale", "libsvm/dna.scale.t", (2000, 180), 1186, 3),
        ("libsvm/pendigits.scale", "libsvm/pendigits.scale.t", (7494, 16), 3498, 10),
        ("tables/mnist_5k.csv.gz", None, (5000, 784), None, 10),
    ],
)
def test_public_data_needs_no_flags(read, real_data, train, test, shape, n_test, n_classes):
    data = read(real_data / train, test and real_data / test)
    assert data.train.values.shape == shape
    assert (data.test and data.test.values.shape[0]) == n_test
    assert len(set(data.train.labels)) == n_classes


def test_yale_b_is_2414_faces_without_its_ambient_images(read, real_data):
    train = read(real_data / "CroppedYale", exclude="*Ambient*").train
    assert (train.values.shape, len(set(train.labels))) == ((2414, 192 * 168), 38)


def test_the_two_yale_b_matlab_files_are_the_same(read, assert_holds, real_data):
    rows = read(real_data / "matlab/yaleb_rows.mat").train
    assert_holds(read(real_data / "matlab/yaleb_columns.mat").train, rows.values, rows.labels)


def test_the_two_mice_tables_are_the_same(read, assert_holds, real_data):
    commas, semicolons = (
        read(
            real_data / f"tables/Data_Cortex_{name}.csv", impute=True, group_pattern="^(.+)_"
        ).train
        for name in ("Nuclear", "Nuclear_semicolon")
    )
    assert_holds(semicolons, commas.values, commas.labels)
    assert (commas.values.shape, np.isnan(commas.values).sum()) == ((1080, 77), 1396)
    assert (len(set(commas.labels)), len(set(commas.subjects))) == (8, 72)


@pytest.mark.parametrize(("name", "n_features"), [("crx", 46), ("german", 61), ("vowel", 13)])
def test_every_column_of_a_public_table_is_used(read, real_data, name, n_features):
    train = read(real_data / f"uci/{name}.csv.gz").train
    assert (train.values.shape[1], train.subjects) == (n_features, None)
