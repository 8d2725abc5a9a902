"""How features are cut into named parts."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from sklearn.feature_selection import f_classif

from crdask.data.kinds import feature_groups, kind_of
from crdask.data.kinds.feature_groups import axis_of
from crdask.data.sample_set import SampleSet
from crdask.data.scenes import Scene
from crdask.data.schema import ColumnSpec, Schema
from crdask.data.sparse import as_sparse, used_columns

LABELS = np.arange(60) % 3


def noise(width, seed=0):
    return np.random.RandomState(seed).standard_normal((len(LABELS), width))


def cut(schema, samples=None, used=None):
    samples = noise(schema.n_features) if samples is None else samples
    found = kind_of(schema).feature_groups(SampleSet(samples, schema, LABELS), used)
    every = np.arange(schema.n_features) if used is None else used
    assert sorted(np.concatenate([part.features for part in found])) == list(every)
    return found


def named(names):
    return Schema.of(map(ColumnSpec, names))


def test_a_category_is_one_part_with_all_its_columns():
    columns = [
        ColumnSpec("id", "id"),
        ColumnSpec("age"),
        ColumnSpec("blood", "text", ("A", "B", "O")),
        ColumnSpec("outcome", "label", ("ill", "well")),
        ColumnSpec("pulse"),
    ]
    found = {part.name: part.features.tolist() for part in cut(Schema.of(columns))}
    assert found == {"age": [0], "blood": [1, 2, 3], "pulse": [4]}


@pytest.mark.parametrize(
    ("shape", "count"), [((32, 28), 56), ((224, 224, 3), 64), ((8, 8), 16), ((2, 50), 16)]
)
def test_regions_tile_the_image_and_hold_every_colour(shape, count):
    found = cut(Schema(int(np.prod(shape)), image_shape=shape), np.zeros((60, 1)))
    assert len(found) == count
    for part in found:
        top, bottom, left, right = part.box
        inside = np.zeros(shape, dtype=bool)
        inside[top - 1 : bottom, left - 1 : right] = True
        assert part.features.tolist() == np.flatnonzero(inside).tolist()


@pytest.mark.parametrize(
    ("n_bands", "first", "count"), [(6, "band 1", 6), (200, "band 1 to band 10", 20)]
)
def test_a_scenes_bands_are_grouped_when_they_are_many(n_bands, first, count):
    found = cut(Schema(n_bands, scene=Scene(9, 9)))
    assert (found[0].name, len(found)) == (first, count)


def test_wavelengths_are_grouped_and_the_columns_beside_them_are_not():
    found = cut(named(["age", *(f"{400 + 2.5 * at:g} nm" for at in range(60)), "mass"]))
    assert found[0].name == "400 nm to 405 nm"
    assert [part.name for part in found if part.kind == "column"] == ["age", "mass"]


@pytest.mark.parametrize(
    ("samples", "kind"),
    [
        (gaussian_filter1d(noise(60), 3, axis=1), "bands"),
        (gaussian_filter1d(noise(60), 3, axis=1) + 5 * noise(1, seed=1), "bands"),
        (noise(60), "column"),
        (noise(60) + 5 * noise(1, seed=1), "column"),
    ],
    ids=["smooth", "smooth on a baseline", "independent", "all alike"],
)
def test_numbered_columns_are_a_spectrum_only_if_neighbours_are_alike(samples, kind):
    assert {part.kind for part in cut(named(f"x{at}" for at in range(60)), samples)} == {kind}


def test_an_axis_is_read_only_from_names_that_rise_or_fall():
    assert axis_of(["cm-1 4000,5", "cm-1 3998,5", "cm-1 3996"]).tolist() == [4000.5, 3998.5, 3996]
    assert axis_of(["p53", "p21", "p38"]) is axis_of(["400", "age"]) is None


@pytest.mark.parametrize("sparse", [False, True])
def test_of_too_many_columns_those_with_the_highest_f_statistic_are_kept(sparse, monkeypatch):
    monkeypatch.setattr(feature_groups, "MAX_COLUMNS", 20)
    monkeypatch.setattr(feature_groups, "SCREENED_COLUMNS", 5)
    samples, schema = np.maximum(noise(28), 0), Schema(28, first_index=1)
    rows = as_sparse(samples) if sparse else samples
    *kept, rest = cut(schema, rows, used_columns(rows) if sparse else None)
    best = np.sort(np.argsort(-f_classif(samples, LABELS)[0])[:5])
    assert [part.name for part in kept] == [f"index {at + 1}" for at in best]
    assert (rest.name, rest.kind) == ("the other 23 columns", "rest")
