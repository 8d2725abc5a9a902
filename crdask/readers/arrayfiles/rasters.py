"""ENVI, GeoTIFF and other pictures as (line, column, band) arrays, through rasterio."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning

from crdask.arrays import Array
from crdask.errors import InputError
from crdask.readers.arrayfiles.variables import Packing, Variable, check_unchanged
from crdask.readers.files import File
from crdask.readers.formats import envi_data, image_format
from crdask.scenes import Scene


def raster_variables(file: File) -> list[Variable]:
    envi = envi_data(file)
    # GDAL is told the format, as left to itself it would follow a text file to any other source.
    data, driver = (envi, "ENVI") if envi else (file, image_format(file.head()) or "GTiff")
    with _opened(data, driver) as raster:
        _check_whole(data, raster)
        alpha = _ends_in_alpha(raster)
        n_bands = raster.count - alpha
        masked = alpha or raster.mask_flag_enums[0] == [MaskFlags.per_dataset]
        scaling = np.array([raster.scales, raster.offsets])[:, :n_bands]
        scale, offset = scaling if np.ptp(scaling, axis=1).any() else scaling[:, 0]
        packing = Packing(scale, offset, () if raster.nodata is None else (raster.nodata,))
        shape, dtype = (*raster.shape, n_bands), np.dtype(raster.dtypes[0])
        read = partial(_read_lines, data, driver, shape, masked)
        dtype = np.result_type(dtype, np.float32) if masked else dtype
        name = "cube" if n_bands > 1 else "map"
        variable = Variable.stored(file, name, shape, dtype, read, packing)
        return [replace(variable, scene=_scene(raster))]


def check_same_ground(cube: Variable, truth: Variable) -> None:
    """Refuse a map that lies elsewhere than its cube, if both say where they lie."""
    ours, theirs = cube.scene, truth.scene
    assert ours is not None and theirs is not None
    differs = ""
    if ours.transform and theirs.transform:
        corners = np.array([[0, ours.width, 0], [0, 0, ours.height], [1, 1, 1]])
        first, second = np.reshape([ours.transform, theirs.transform], (2, 2, 3))
        if (shift := abs(np.linalg.solve(first[:, :2], (second - first) @ corners)).max()) > 0.25:
            differs = f"its pixels lie up to {shift:,.1f} pixels from"
    if ours.crs and theirs.crs:
        # ENVI and GeoTIFF give one system different names.
        first, second = (rasterio.crs.CRS.from_wkt(crs) for crs in (ours.crs, theirs.crs))
        if first != second and first.to_dict() != second.to_dict():
            differs = "its coordinates are in another system than"
    if differs:
        raise InputError(
            f"{truth.file} has another georeference: {differs} those of {cube.file}; "
            "bring the map onto the scene's grid, as `rio warp --like` does"
        )


@contextmanager
def _opened(file: File, driver: str) -> Iterator[Any]:
    def opener(path: str, mode: str = "rb") -> Any:
        sibling = file.parent / path.rpartition("/")[2]
        if not sibling.is_file():
            raise FileNotFoundError(path)
        return sibling.open()

    # GDAL reads a path of its own faster than a Python file.
    way = {"fp": file.base, "opener": opener} if file.remote or file.packing else {"fp": file.path}
    with file.reading(f"in the {driver} format"):
        file.raw().close()  # whose errors say more than GDAL's
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            raster = rasterio.open(driver=driver, **way)
        with raster:
            yield raster


def _check_whole(file: File, raster: Any) -> None:
    if raster.subdatasets:
        raise InputError(
            f"{file} holds several images; save each in a file, or all as the bands of one"
        )
    pixel_bytes = raster.count * np.dtype(raster.dtypes[0]).itemsize
    file.check_size(prod(raster.block_shapes[0]) * pixel_bytes, "one block")
    if raster.driver == "ENVI":  # GDAL reads zeros past the end of one
        offset = int(raster.tags(ns="ENVI").get("header_offset", 0))
        file.check_holds(offset + prod(raster.shape) * pixel_bytes)


def _ends_in_alpha(raster: Any) -> bool:
    """GDAL calls any fourth band of bytes alpha, but true alpha is mostly clear or opaque."""
    if raster.colorinterp[-1] != ColorInterp.alpha:
        return False
    values = raster.read(raster.count, out_shape=(min(raster.height, 64), min(raster.width, 64)))
    return bool(np.isin(values, (0, 255, 65535)).mean() > 0.9)


def _scene(raster: Any) -> Scene:
    transform = None if raster.transform.is_identity else tuple(raster.transform)[:6]
    is_known = raster.crs and (raster.crs.is_geographic or raster.crs.is_projected)
    return Scene(raster.height, raster.width, raster.crs.to_wkt() if is_known else None, transform)


def _read_lines(
    file: File, driver: str, shape: tuple[int, ...], masked: bool, axis: int, lines: slice
) -> Array:
    with _opened(file, driver) as raster:
        check_unchanged(file, raster.shape, shape[:2])
        window, bands = (lines.indices(shape[0])[:2], (0, shape[1])), range(1, shape[2] + 1)
        block: Array = np.moveaxis(raster.read(list(bands), window=window), 0, -1)
        if masked:
            block = block.astype(np.result_type(block.dtype, np.float32))
            read = raster.read if len(bands) < raster.count else raster.read_masks
            block[read(raster.count, window=window) == 0] = np.nan
        return block
