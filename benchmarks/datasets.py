"""The benchmarks' data: real sets, ways to draw from them, and made sets.

The real sets are read from the folder that CRDASK_DATA names.

    CroppedYale/      Extended Yale B's cropped images, as they are distributed
    mnist/            the four gzipped IDX files
    flowers/, cifar/, gtsrb/
                      `train` and `test`, each with a subfolder of images for each class
    pines/            Indian_pines_corrected.npy and Indian_pines_gt.npy
    libsvm/           dna.scale and pendigits.scale, with their test sets in `.t` files
    matlab/           yaleb_rows.mat, which has the faces at 32x32 in `fea` and the labels in `gnd`
    signals/          NAME.npz with X_train, y_train, X_test and y_test, and the peers' accuracies
                      in published.csv; sets with several channels are in `multichannel`
    tables/           UCI's mice protein table, Data_Cortex_Nuclear.csv
    uci/              NAME.csv.gz with a column `label`, or NAME.mat with X and Y
    usps.h5, breastmnist.npz
"""

import gzip
import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
import sklearn.datasets
import zarr
from PIL import Image
from sklearn.preprocessing import normalize

from crdask.arrays import Array, Floats, Ints
from crdask.data.kinds.signal import Signals
from crdask.readers import read_dataset
from crdask.readers.options import ReadOptions

# These paths are relative to the data folder. Each pair is a training file and a test file.
MNIST_FILES = ("mnist/train-images-idx3-ubyte.gz", "mnist/t10k-images-idx3-ubyte.gz")
PENDIGITS_FILES = ("libsvm/pendigits.scale", "libsvm/pendigits.scale.t")
MNIST_FLAGS = f"--train {MNIST_FILES[0]} --test {MNIST_FILES[1]}"
PENDIGITS_FLAGS = f"--train {PENDIGITS_FILES[0]} --test {PENDIGITS_FILES[1]}"
PINES_FLAGS = "--train pines/Indian_pines_corrected.npy --label-file pines/Indian_pines_gt.npy"

LINEAR_POOL = ["nsc:rank=10,20,30,40", "ridge:eps=0.001,0.03,1"]
CHUNK_ROWS = 40_000


class Labelled(NamedTuple):
    """Samples along the first axis, and their classes as numbers from 0."""

    samples: Array
    labels: Ints

    @classmethod
    def from_names(cls, samples: Array, names) -> "Labelled":
        """Number the classes in the order of their names."""
        return cls(samples, np.unique(names, return_inverse=True)[1])

    def take(self, rows) -> "Labelled":
        """Return the samples that an index array, a mask or a slice selects."""
        return Labelled(self.samples[rows], self.labels[rows])

    def as_images(self, height: int, width: int) -> "Labelled":
        """Return the same samples, with each row shaped as an image."""
        return Labelled(self.samples.reshape(-1, height, width), self.labels)


TrainAndTest = tuple[Labelled, Labelled]


# Real data


def data_folder() -> Path:
    """Return the folder of the real data sets, or stop if CRDASK_DATA is not set."""
    folder = os.environ.get("CRDASK_DATA")
    if not folder:
        raise SystemExit("Set CRDASK_DATA to the folder that holds mnist/ and CroppedYale/.")
    return Path(folder).resolve()


def data_paths(names: tuple[str, ...]) -> list[str]:
    """Return the absolute paths of these files in the data folder."""
    return [str(data_folder() / name) for name in names]


def read_files(train: str, test: str | None = None) -> TrainAndTest:
    """Read a training and a test set as crdask does; one file may hold both."""
    folder = data_folder()
    dataset = read_dataset(str(folder / train), None, test and str(folder / test), ReadOptions())
    names = np.unique(dataset.train.labels)
    return tuple(
        Labelled(part.values[:], np.searchsorted(names, part.labels))
        for part in (dataset.train, dataset.test)
    )


@cache
def mnist() -> TrainAndTest:
    """Return the 60,000 training and 10,000 test images as rows, in their files' order."""
    return read_files(*MNIST_FILES)


def pendigits() -> TrainAndTest:
    """Return the pen strokes of digits, which have 16 features."""
    return read_files(*PENDIGITS_FILES)


@cache
def yale_b() -> Labelled:
    """Return the 2,414 faces of Extended Yale B, as rows of 192x168 pixels."""
    options = ReadOptions(exclude=("*Ambient*",))
    faces = read_dataset(str(data_folder() / "CroppedYale"), None, None, options).train
    return Labelled.from_names(faces.values[:], faces.labels)


def yale_b_by_lighting() -> TrainAndTest:
    """Return faces of 48x42: those lit from within 25° of the camera, and then from 25° to 50°."""
    paths = sorted((data_folder() / "CroppedYale").glob("*/*E[+-]??.pgm"))
    directions = [re.findall(r"[AE]([+-]\d+)", path.name) for path in paths]
    cosines = np.cos(np.radians(np.array(directions, float))).prod(axis=1)
    angles = np.degrees(np.arccos(cosines)).round()
    images = np.array([Image.open(path).resize((42, 48)) for path in paths])
    faces = Labelled.from_names(images, [path.parent.name for path in paths])
    return faces.take(angles <= 25), faces.take((angles > 25) & (angles <= 50))


def small_yale_b() -> Labelled:
    """Return the same faces as rows of 32x32 pixels."""
    arrays = scipy.io.loadmat(data_folder() / "matlab/yaleb_rows.mat")
    return Labelled.from_names(arrays["fea"], arrays["gnd"].ravel())


def flowers() -> Labelled:
    """Return all the photographs of flowers, as colour images of 64x64."""
    paths = sorted((data_folder() / "flowers").glob("*/*/*"))
    images = np.array([Image.open(path).convert("RGB").resize((64, 64)) for path in paths])
    return Labelled.from_names(images, [path.parent.name for path in paths])


@cache
def signal_set(name: str) -> TrainAndTest:
    """Return the standard split of a set in signals/, which is an .npz file or two .ts files.

    The samples are (n_signals, n_channels, length), or a list of signals if their lengths differ.
    """
    stem = data_folder() / "signals" / name
    if stem.with_suffix(".npz").exists():
        arrays = np.load(stem.with_suffix(".npz"))
        parts = [(arrays[f"X_{role}"], arrays[f"y_{role}"]) for role in ("train", "test")]
        return tuple(Labelled.from_names(x.reshape(len(x), -1, x.shape[-1]), y) for x, y in parts)
    return tuple(_ts_signals(f"{stem}_{role}.ts") for role in ("TRAIN", "TEST"))


def _ts_signals(path: str) -> Labelled:
    samples = read_dataset(path, None, None, ReadOptions()).train
    kind, rows = Signals(samples.schema), samples.values[:]
    signals = [row[:, :n] for row, n in zip(kind.folded(rows), kind.lengths(rows), strict=True)]
    return Labelled.from_names(signals, samples.labels)


def small_digits() -> Labelled:
    """Return scikit-learn's digits, as rows of 8x8 pixels."""
    return Labelled(*sklearn.datasets.load_digits(return_X_y=True))


def read_table(path: Path) -> Labelled:
    """Read a table from a CSV or MATLAB file. Text columns are one-hot encoded for every side."""
    if path.suffix == ".mat":
        arrays = scipy.io.loadmat(path)
        samples = arrays["X"]
        names = arrays["Y"].ravel()
    else:
        frame = pd.read_csv(path)
        names = frame.pop("label").to_numpy()
        samples = pd.get_dummies(frame).to_numpy()
    return Labelled.from_names(samples.astype(float), names)


def uci_table(name: str) -> Labelled:
    """Read one of the CSV tables under uci/."""
    return read_table(data_folder() / f"uci/{name}.csv.gz")


def signals(name: str) -> Labelled:
    """Read one of the sets under signals/, with its training and test parts joined."""
    with np.load(data_folder() / f"signals/{name}.npz") as file:
        samples = np.vstack([file["X_train"], file["X_test"]])
        return Labelled.from_names(samples, np.append(file["y_train"], file["y_test"]))


# Drawing samples and features


def first_per_class(labels: Ints, count: int) -> Ints:
    """Return the indices of each class's first samples, class by class."""
    return np.concatenate([np.flatnonzero(labels == label)[:count] for label in np.unique(labels)])


def draw_training(
    train: Labelled, test: Labelled | None, per_class: int, seed: int
) -> TrainAndTest:
    """Return a random training set, and the test set or else the samples that are left."""
    order = np.random.RandomState(seed).permutation(len(train.labels))
    rows = order[first_per_class(train.labels[order], per_class)]
    if test is None:
        test = train.take(np.setdiff1d(order, rows))
    return train.take(rows), test


def unit_features(
    pair: TrainAndTest, projection: str | None, dim: int | None, seed: int
) -> TrainAndTest:
    """Project both sets by "PCA", by a "Gaussian" Φ or not at all, and scale to unit length."""
    samples = pair[0].samples
    if projection == "PCA":
        phi = np.linalg.svd(samples.astype(float), full_matrices=False)[2][:dim].T
    elif projection == "Gaussian":
        phi = np.random.RandomState(1000 + seed).standard_normal((samples.shape[1], dim))
    else:
        phi = np.eye(samples.shape[1])
    return tuple(Labelled(normalize(part.samples @ phi), part.labels) for part in pair)


def gaussian_features(samples: Array, dim: int) -> Floats:
    """Return unit-length features under a Gaussian Φ, which depends only on the samples' width."""
    features = samples @ np.random.RandomState(0).standard_normal((samples.shape[1], dim))
    return features / np.linalg.norm(features, axis=1, keepdims=True)


# Made data


def wide_table() -> Labelled:
    """Make 400 rows of 3,000 columns, whose scales span four powers of ten."""
    samples, labels = sklearn.datasets.make_classification(
        400, 3000, n_informative=20, n_redundant=100, random_state=1
    )
    return Labelled(samples * np.logspace(-2, 2, 3000), labels)


def shifted_patterns(n_signals: int, length: int, seed: int = 0) -> Labelled:
    """Return noisy random walks, each with its class's pattern of 60 values at a random place."""
    patterns = scipy.ndimage.gaussian_filter1d(np.random.RandomState(0).randn(5, 60), 2)
    random = np.random.RandomState(seed + 1)
    labels = np.arange(n_signals) % len(patterns)
    signals = 0.05 * random.randn(n_signals, length).cumsum(axis=1)
    signals += 0.4 * random.randn(n_signals, length)
    places = random.randint(length - 60, size=(n_signals, 1)) + np.arange(60)
    signals[np.arange(n_signals)[:, None], places] += 2 * patterns[labels]
    return Labelled(signals.astype(np.float32), labels)


def overlapping_clusters(n_samples: int) -> Labelled:
    """Make four classes of four overlapping clusters, in ten columns of which two are noise."""
    samples, labels = sklearn.datasets.make_classification(
        n_samples,
        n_features=10,
        n_informative=8,
        n_redundant=0,
        n_classes=4,
        n_clusters_per_class=4,
        random_state=0,
    )
    return Labelled(samples, labels)


def near_subspaces(n_samples: int, n_classes: int, seed: int) -> Labelled:
    """Make classes near five-dimensional subspaces of 128 features, the same for every seed."""
    bases = np.random.RandomState(0).standard_normal((n_classes, 5, 128))
    random = np.random.RandomState(seed)
    labels = np.arange(n_samples) % n_classes
    samples = np.einsum("nr,nrd->nd", random.standard_normal((n_samples, 5)), bases[labels])
    return Labelled(samples + 1.5 * random.standard_normal(samples.shape), labels)


def triplicates() -> Labelled:
    """Make 10,000 rows of 20 features, each three times with a little noise."""
    random = np.random.RandomState(0)
    origins = np.arange(30_000) % 10_000
    samples = random.standard_normal((10_000, 20))[origins] + random.normal(0, 0.05, (30_000, 20))
    return Labelled(samples, origins % 2)


def write_noisy_bytes(path: Path, n_samples: int) -> None:
    """Write to Zarr ten noisy classes near subspaces, as rows of 200 bytes that hardly compress."""
    n_features = 200
    n_classes = 10
    rank = 8
    random = np.random.default_rng(0)
    bases = 3 * random.standard_normal((n_classes, rank + 1, n_features), np.float32)
    labels = random.integers(n_classes, size=n_samples, dtype=np.uint8)
    group = zarr.open_group(path, mode="w-")
    group.create_array("y", data=labels)
    shape = n_samples, n_features
    samples = group.create_array("X", shape=shape, chunks=(CHUNK_ROWS, n_features), dtype="uint8")
    for start in range(0, n_samples, CHUNK_ROWS):
        chunk_labels = labels[start : start + CHUNK_ROWS]
        rows = random.integers(96, 160, (len(chunk_labels), n_features), np.uint8)
        rows = rows.astype(np.float32)
        for label, (mean, *basis) in enumerate(bases):
            codes = random.standard_normal((np.sum(chunk_labels == label), rank), np.float32)
            rows[chunk_labels == label] += mean + codes @ basis
        samples[start : start + len(rows)] = rows.clip(0, 255).astype(np.uint8)


def write_checkerboard(path: Path, n_samples: int, seed: int) -> None:
    """Write to Zarr rows of 100 random bytes.

    The first two columns place a row on a 3 x 3 board, and its class is its square's colour.
    """
    samples = np.random.default_rng(seed).integers(255, size=(n_samples, 100), dtype="uint8")
    group = zarr.open_group(path, mode="w-")
    group.create_array("X", data=samples, chunks=(CHUNK_ROWS, samples.shape[1]))
    group.create_array("y", data=(samples[:, 0] // 85 + samples[:, 1] // 85) % 2)


def write_sparse_counts(path: Path, n_rows: int, n_features: int, n_values: int) -> None:
    """Write a LIBSVM file of four classes, with `n_values` counts in random columns of each row.

    A tenth of each row's counts are among 50 columns that its class prefers.
    """
    random = np.random.RandomState(0)
    labels = np.arange(n_rows) % 4
    columns = random.randint(n_features, size=(n_rows, n_values))
    n_telling = n_values // 10
    columns[:, :n_telling] = 50 * labels[:, None] + random.randint(50, size=(n_rows, n_telling))
    columns[0, -1] = n_features - 1
    indices = np.array([np.repeat(np.arange(n_rows), n_values), columns.ravel()], dtype=np.int32)
    counts = scipy.sparse.csr_array((random.randint(1, 6, columns.size), tuple(indices)))
    sklearn.datasets.dump_svmlight_file(counts, labels, str(path), zero_based=False)


def write_dense_digits(folder: Path) -> None:
    """Write a copy of mnist/ into `folder`, with a faint noise that leaves no pixel at zero."""
    random = np.random.RandomState(0)
    (folder / "mnist").mkdir()
    for path in (data_folder() / "mnist").glob("*-ubyte.gz"):
        content = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8).copy()
        if "images" in path.name:
            pixels = content[16:]
            np.maximum(pixels, random.randint(1, 9, len(pixels), np.uint8), out=pixels)
        (folder / "mnist" / path.name).write_bytes(gzip.compress(content.tobytes(), 1))


def write_shifted_digits(path: Path, n_samples: int) -> Ints:
    """Write to Zarr MNIST's test images, each moved by up to two pixels, and return the labels.

    `n_samples` is a multiple of 10,000. The labels are stored too.
    """
    images, labels = mnist()[1]
    random = np.random.RandomState(0)
    group = zarr.create_group(path)
    samples = group.create_array("X", shape=(n_samples, 784), chunks=(2000, 784), dtype="uint8")
    for start in range(0, n_samples, len(images)):
        moved = np.roll(images.reshape(-1, 28, 28), random.randint(-2, 3, 2), axis=(1, 2))
        samples[start : start + len(images)] = moved.reshape(images.shape)
    all_labels = np.resize(labels.astype(np.uint8), n_samples)
    group.create_array("y", data=all_labels)
    return all_labels


def shifted_digits_sweep(**flags: object) -> dict[str, object]:
    """Return the keywords of a sweep for shifted test digits: linear candidates on 1,000 atoms."""
    return {
        "train": data_paths(MNIST_FILES)[0],
        "train_per_class": 100,
        "validation_per_class": 100,
        "resamples": 1,
        "dim": 80,
        "candidate": LINEAR_POOL,
        # The shifted digits are near copies of each other, and are meant to count singly.
        "group": "none",
        "quiet": True,
        **flags,
    }
