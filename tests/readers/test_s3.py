import pickle
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import rasterio
import scipy.io
import zarr
from PIL import Image

pytestmark = pytest.mark.slow


@pytest.fixture
def uploaded(bucket, images, y):
    """The URL of a folder that holds the same samples in several formats."""
    store = pytest.importorskip("obstore.store").S3Store("bucket")
    folder = f"{bucket}/lab #2, 50% done? %41"
    X = images.reshape(30, -1)[:, :12]
    np.savez("a.npz", X=X, y=y)
    np.savez("b #1?%2F.npz", X=X, y=y)
    np.save("columns.npy", np.ascontiguousarray(X.T))
    np.save("y.npy", y)
    scipy.io.savemat("a.mat", {"X": X, "y": y})
    with h5py.File("a.h5", "w") as file:
        file.update(X=X, y=y)
    zarr.save_group("a.zarr", X=X, y=y)
    frame = pd.DataFrame(X).add_prefix("p").assign(label=y)
    frame.to_csv("a.csv.gz")
    frame.to_parquet("a.parquet")
    frame.to_excel("a.xlsx")
    np.save("map.npy", y.reshape(6, 5))
    place = {"crs": "EPSG:32616", "transform": rasterio.Affine(20, 0, 5e5, 0, -20, 4e6)}
    for name, driver in {"scene.img": "ENVI", "scene.tif": "GTiff"}.items():
        with rasterio.open(name, "w", driver, 5, 6, 30, dtype="uint8", **place) as scene:
            scene.write(images)
    for at, label in enumerate(y):
        Path(f"faces/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(X[at].reshape(4, 3)).save(f"faces/{label}/{at} #%20?.png")
    for path in filter(Path.is_file, Path().rglob("*")):
        store.put(f"{folder.removeprefix('s3://bucket/')}/{path.as_posix()}", path)
    return folder


def test_every_format_reads_from_s3_as_from_disk(uploaded, read, refusal, assert_holds):
    formats = ("npz", "mat", "h5", "zarr", "csv.gz", "parquet", "xlsx")
    for name in (*(f"a.{suffix}" for suffix in formats), "b #1?%2F.npz", "faces"):
        local, remote = read(name).train, read(f"{uploaded}/{name}").train
        assert_holds(pickle.loads(pickle.dumps(remote)), local.values[:], local.labels)
        assert remote.streamed == local.streamed
    columns = read(f"{uploaded}/columns.npy", label_file=f"{uploaded}/y.npy").train
    np.testing.assert_array_equal(columns.values[4:9], read("a.npz").train.values[4:9])
    assert "does not exist" in refusal(f"{uploaded}/absent.csv")


def test_a_scene_reads_from_s3_as_from_disk(uploaded, read, assert_holds):
    for name in "scene.hdr", "scene.img", "scene.tif":
        local = read(name, label_file="map.npy").train
        remote = read(f"{uploaded}/{name}", label_file=f"{uploaded}/map.npy").train
        assert_holds(remote, local.values, local.labels)
        assert remote.schema == local.schema
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(remote.cube))[1:3], local.cube[1:3])
