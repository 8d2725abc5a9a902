import numpy as np
import pytest
import xarray
from synthetic import subspace_data

import crdask
from crdask.splitting.sample_index import ROLES

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:Failed to open Zarr store with consolidated:RuntimeWarning"
)
OPENERS = {
    "unconsolidated": lambda path: xarray.open_zarr(path, consolidated=False),
    "plain": xarray.open_zarr,
    "tree": lambda path: xarray.open_datatree(path, engine="zarr").to_dataset(),
}


def scores(dataset, **attributes):
    (found,) = dataset.filter_by_attrs(**attributes).values()
    return found


@pytest.mark.parametrize("opener", OPENERS)
def test_xarray_gives_our_readers_numbers_under_named_dimensions(undisturbed, opener):
    dataset, run = OPENERS[opener](undisturbed / "residuals.zarr"), crdask.open_run(undisturbed)
    for role, n_samples in (("validation", 64), ("test", 4800)):
        found = scores(dataset, role=role, candidate="ridge")
        ours = run.residuals(role, realization=2).sel(candidate="ridge")
        assert found.dims == ("resample", "realization", f"{role}_sample_{n_samples}", "class")
        assert found["class"].values.tolist() == ours["class"].values.tolist()
        np.testing.assert_array_equal(found[0, 2], ours)


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    out = tmp_path_factory.mktemp("grown")
    data = {"train": subspace_data([20] * 3), "combiner": "crboost", "report": False, "out": out}
    crdask.sweep(**data, candidate="nsc:rank=2", dim=6, realizations=1, resamples=1)
    crdask.sweep(**data, candidate="ridge", phi=np.eye(5, 24), resamples=1, train_per_class=5)
    crdask.sweep(**data, candidate="ridge", projection="pca", dim=4, resamples=2)
    return crdask.sweep(**data, candidate="ridge", dim=[6, 9], realizations=2, resamples=3)


@pytest.mark.parametrize("opener", OPENERS)
def test_xarray_opens_a_store_that_has_grown_in_every_direction(grown, opener):
    dataset = OPENERS[opener](f"{grown.path}/residuals.zarr")
    assert (dataset.sizes["resample"], dataset.sizes["realization"]) == (3, 2)
    found = scores(dataset, role="test", candidate="ridge", dim=9)
    np.testing.assert_array_equal(found[2, 1], grown.residuals("test", 2, 1, dim=9)[:, 0])
    oldest = scores(dataset, role="test", candidate="nsc:rank=2").notnull().values
    assert oldest.mean(axis=(2, 3)).tolist() == [[1, 0], [0, 0], [0, 0]]


def test_the_tree_holds_the_samples_their_labels_and_the_splits(grown):
    tree = xarray.open_datatree(f"{grown.path}/residuals.zarr", engine="zarr")
    X, y = subspace_data([20] * 3)
    np.testing.assert_array_equal(tree["data/train"], X)
    np.testing.assert_array_equal(tree["data/labels"], y)
    key = scores(tree.to_dataset(), role="test", dim=9).attrs["split"]["key"]
    tested = np.flatnonzero(tree[f"splits/{key}/roles"][2] == ROLES.index("test"))
    np.testing.assert_array_equal(tested, grown.residuals("test", 2, dim=9)["sample"])
