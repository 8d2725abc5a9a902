"""Made-up copies whose origins are known, and look-alikes that are not copies."""

import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter
from scipy.sparse import random_array
from sklearn.datasets import load_breast_cancer, load_digits, load_sample_image, load_wine

from crdask.data.hashing import row_hashes
from crdask.data.row_source import SlicedRows
from crdask.data.schema import Schema
from crdask.data.sparse import as_sparse
from crdask.readers import read_dataset
from crdask.readers.options import ReadOptions
from crdask.splitting.copies import search
from crdask.splitting.groups import SampleFile, find_groups


def groups_of(*files, labels, shape=None, subjects=None, ungrouped=False):
    subjects = subjects or [None] * len(files)
    files = [
        SampleFile(SlicedRows(rows), row_hashes(rows), own)
        for rows, own in zip(files, subjects, strict=True)
    ]
    schema = Schema(files[0].reader.matrix.shape[1], image_shape=shape)
    return find_groups(files, labels, schema, ungrouped)


def replicates(n_origins=60, each=4, width=20, noise=0.05, seed=0):
    random = np.random.RandomState(seed)
    origins = random.permutation(np.repeat(np.arange(n_origins), each))
    rows = random.standard_normal((n_origins, width))[origins]
    return rows + noise * random.standard_normal(rows.shape), origins


def numbered_replicates():
    rows, origins = replicates(width=8)
    return np.column_stack([rows, np.arange(len(rows)) % 4]), origins


def numbered_repeats():
    rows, origins = replicates(width=8, noise=0)
    return np.column_stack([rows, np.arange(len(rows)) % 7, origins % 3]), origins


def replicates_with_empty_cells():
    rows, origins = replicates(width=60)
    rows[np.random.RandomState(0).rand(*rows.shape) < 0.01] = np.nan
    return rows, origins


def frames():
    """The last frame of a clip is as far from its first as from another clip's."""
    steps = np.random.RandomState(0).standard_normal((12, 50, 40))
    steps[:, 0] *= 7
    return steps.cumsum(axis=1).reshape(-1, 40), np.repeat(np.arange(12), 50)


def clips_of_unequal_length():
    random, origins = (
        np.random.RandomState(0),
        np.repeat(np.arange(8), [10, 200, 30, 40] + [25] * 4),
    )
    rows = random.standard_normal((8, 10))[origins]
    return rows + 0.03 * random.standard_normal(rows.shape), origins


def rounded():
    """Two decimals leave nothing of several of these columns."""
    rows = load_breast_cancer().data
    return np.concatenate([rows, rows.round(2)]), np.tile(np.arange(len(rows)), 2)


def edited_documents():
    words = random_array((100, 50_000), density=0.002, rng=0, format="csr")
    edits = random_array((300, 50_000), density=0.0001, rng=1, format="csr")
    origins = np.arange(300) % 100
    return as_sparse(words[origins] + edits), origins


def assert_grouped_by_origin(numbers, origins):
    """No copy is missed, and few origins are joined."""
    assert len(set(zip(origins, numbers, strict=True))) == len(set(origins))
    assert len(set(numbers)) >= 0.85 * len(set(origins))


@pytest.mark.parametrize(
    "make",
    [
        replicates,
        pytest.param(lambda: replicates(each=2, width=2, noise=1e-3), id="two columns"),
        pytest.param(lambda: replicates(30, each=40), id="forty each"),
        pytest.param(lambda: replicates(2000, each=2, width=200), id="many rows"),
        numbered_replicates,
        numbered_repeats,
        replicates_with_empty_cells,
        frames,
        clips_of_unequal_length,
        rounded,
        edited_documents,
    ],
)
def test_near_copies_share_a_group(make):
    rows, origins = make()
    assert_grouped_by_origin(groups_of(rows, labels=origins % 2).numbers, origins)


def as_jpeg(image):
    image.save(content := io.BytesIO(), "JPEG", quality=75)
    return Image.open(content)


def noisy(image):
    noise = np.random.RandomState(np.sum(image)).normal(0, 3, np.shape(image))
    return (np.asarray(image) + noise).clip(0, 255)


@pytest.mark.parametrize(
    "change",
    [
        as_jpeg,
        noisy,
        pytest.param(lambda image: image.filter(ImageFilter.GaussianBlur(1)), id="blurred"),
        pytest.param(lambda image: ImageEnhance.Brightness(image).enhance(0.5), id="darkened"),
        pytest.param(lambda image: np.asarray(image)[:, ::-1], id="mirrored"),
        pytest.param(np.rot90, id="turned"),
    ],
)
def test_an_altered_picture_shares_a_group_with_its_original(change):
    photograph = Image.fromarray(load_sample_image("china.jpg"))
    corners = [(x, y) for x in range(0, 320, 32) for y in range(200, 392, 32)]
    tiles = [photograph.crop((x, y, x + 32, y + 32)) for x, y in corners]
    rows = np.array([np.ravel(image) for image in [*tiles, *map(change, tiles)]])
    origins = np.tile(np.arange(len(tiles)), 2)
    assert_grouped_by_origin(
        groups_of(rows, labels=origins % 2, shape=(32, 32, 3)).numbers, origins
    )


def test_a_few_copies_among_ordinary_rows_are_counted():
    rows = np.random.RandomState(0).standard_normal((600, 20))
    groups = groups_of(np.concatenate([rows, rows[:30].round(1)]), labels=np.arange(630) % 2)
    assert groups.numbers.tolist() == [*range(600), *range(30)]
    assert (groups.n_near_samples, groups.n_near_sets) == (60, 30)


def look_alikes():
    random = np.random.RandomState(0)
    for width in (1, 2, 3):
        for count in (40, 1000):
            rows = random.standard_normal((count, width))
            yield f"{count} points in {width} dimensions", rows, np.arange(count) % 2
    yield "a curve", np.sin(random.rand(400, 1) * random.randn(50) * 3), np.arange(400) % 2
    yield "tight classes", *replicates(10, each=20)
    yield "tight classes of three", *replicates(40, each=3)
    rows, labels = replicates(40, each=5)
    rows[np.unique(labels, return_index=True)[1]] = random.standard_normal((40, 20))
    yield "tight classes with an outlier each", rows, labels
    rows, modes = replicates(4, each=30)
    yield "two modes in each class", rows, modes % 2
    rows, modes = replicates(16, each=60, width=2, noise=0.01)
    yield "a board of blobs", rows, modes % 2
    categories = np.eye(4)[random.randint(4, size=(500, 3))].reshape(500, -1)
    labels, towns = np.arange(500) % 2, random.randn(40, 2)[random.randint(40, size=500)]
    yield "categories and a number", np.column_stack([categories, random.randn(500)]), labels
    yield "categories and an age", np.c_[categories, random.randint(18, 80, 500)], labels
    yield "categories and a town", np.column_stack([categories, towns]), labels
    yield "numbers and a town", np.column_stack([1e4 * towns, random.randn(500, 5)]), labels
    for load in (load_digits, load_wine, load_breast_cancer):
        yield load.__name__, *load(return_X_y=True)


@pytest.mark.parametrize(
    ("rows", "labels"), [pytest.param(*case, id=name) for name, *case in look_alikes()]
)
def test_clusters_that_chance_or_the_classes_give_are_not_copies(rows, labels):
    assert groups_of(rows, labels=labels).n_near_sets == 0


def test_a_sample_of_a_large_file_decides_whether_all_of_it_is_read(monkeypatch):
    monkeypatch.setattr(search, "SAMPLE_CELLS", 32 * 1024)

    class Counting(SlicedRows):
        def map_blocks(self, function, rows):
            read.update(rows.tolist())
            return super().map_blocks(function, rows)

    for each, n_groups in ((1, 4000), (4, 1000)):
        (rows, origins), read = replicates(n_groups, each), set()
        file = SampleFile(Counting(rows), row_hashes(rows))
        assert_grouped_by_origin(find_groups([file], origins % 2, Schema(20)).numbers, origins)
        assert (len(read) == len(rows)) == (each > 1)


def test_repeats_near_copies_and_subjects_link_the_files():
    train, fresh = np.split(np.random.RandomState(0).standard_normal((70, 20)), [50])
    test = np.concatenate([train[:1], train[1:11] + 0.01, fresh])
    subjects = [np.arange(50).astype(str), np.array([""] * 30 + ["49"])]
    files = {"labels": np.arange(50) % 2, "subjects": subjects}
    assert groups_of(train, test, **files).numbers.tolist() == [
        *range(50),
        *range(11),
        *range(61, 80),
        49,
    ]
    assert groups_of(train, test, **files, ungrouped=True).numbers.tolist() == list(range(81))


def test_a_test_files_near_copies_do_not_change_the_training_groups():
    rows, origins = replicates(noise=0.2)
    alone = groups_of(rows[:150], labels=origins[:150] % 2).numbers
    together = groups_of(rows[:150], rows[150:], labels=origins[:150] % 2).numbers
    np.testing.assert_array_equal(together[:150], alone)
    assert np.isin(together[150:], alone)[np.isin(origins[150:], origins[:150])].all()


def test_likeness_between_named_subjects_does_not_chain_them():
    rows, origins = replicates(600, each=3, width=6, noise=0.02)
    subjects = origins % 20
    groups = groups_of(rows, labels=subjects % 2, subjects=[subjects.astype(str)])
    assert len(set(groups.numbers)) == 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("uci/banana.csv.gz", {}),
        ("matlab/yaleb_rows.mat", {}),
        ("CroppedYale", {"exclude": "*Ambient*"}),
    ],
)
def test_real_samples_that_are_only_alike_get_no_groups(name, flags, real_data):
    train = read_dataset(f"{real_data}/{name}", None, None, ReadOptions(**flags)).train
    labels = np.unique(train.labels, return_inverse=True)[1]
    assert (
        groups_of(train.values[:], labels=labels, shape=train.schema.image_shape).n_near_sets == 0
    )
