"""ENVI, GeoTIFF and other pictures as (line, column, band) arrays, through rasterio."""

import gzip
import io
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
from crdask.data.scenes import Scene
from crdask.errors import InputError
from crdask.readers.arrays.alpha import is_mostly_binary, is_mostly_opaque
from crdask.readers.arrays.formats.raster_tags import (
    listed_fields,
    raster_bands,
    raster_class_names,
)
from crdask.readers.arrays.orientation import Orientation, orientation_of
from crdask.readers.arrays.packing import Packing
from crdask.readers.arrays.variables import Axis, Variable, check_unchanged
from crdask.readers.files import File
from crdask.readers.formats import envi_data, image_format

NO_DATA_TOLERANCE = 4 * float(np.finfo(np.float32).eps)  # as in GDAL


def raster_variables(file: File) -> list[Variable]:
    """Return the one variable of a raster that is a scene or a map."""
    envi = envi_data(file)
    # GDAL is told the format, as left to itself it would follow a text file to any other source.
    data, driver = (envi, "ENVI") if envi else (file, image_format(file.head()) or "GTiff")
    with _opened(data, driver) as raster:
        _check_whole(data, raster)
        scene = _scene(raster)
        # A georeference speaks of the pixels as they are stored.
        is_located = envi or scene.transform or scene.control_points
        turn = Orientation() if is_located else orientation_of(data, driver)
        height, width = turn.size(*raster.shape)
        scene = replace(scene, height=height, width=width)
        fields = listed_fields(data, raster)
        names = raster_class_names(data, raster, fields)

        def described(masks: bool) -> Variable:
            variable = _variable(file, data, raster, turn, masks)
            bands = raster_bands(data, raster, fields, variable.shape[2])
            axes = Axis("y"), Axis("x"), Axis("band", bands=bands)
            variable = replace(variable, axes=axes, scene=scene, is_raster=True)
            return replace(variable, class_names=names, palette=_palette(raster))

        alpha = _some_alpha(raster)
        if alpha is None or not is_mostly_binary(alpha):
            return [described(masks=False)]
        masks = is_mostly_opaque(alpha)
        return [replace(described(masks), other_alpha=described(not masks))]


def raster_with_all_bands(file: File) -> Variable:
    """Return a TIFF as it is stored, with any band that it calls alpha."""
    with _opened(file, "GTiff") as raster:
        _check_whole(file, raster)
        return _variable(file, file, raster, Orientation(), masks=False)


def legacy_raster(file: File) -> Variable:
    """Return a TIFF image as crdask 0.2.0 read it through GDAL."""
    with _opened(file, "GTiff") as raster:
        _check_whole(file, raster)
        alpha = _some_alpha(raster)
        return _variable(
            file, file, raster, Orientation(), alpha is not None and is_mostly_binary(alpha)
        )


def stored_numbers(file: File) -> Array:
    """Return a TIFF's (line, column, band) numbers, whatever its tags say that they mean."""
    with _opened(file, "GTiff") as raster:
        _check_whole(file, raster)
        file.check_size(prod(raster.shape) * raster.count * np.dtype(raster.dtypes[0]).itemsize)
        return np.moveaxis(np.asarray(raster.read()), 0, -1)


def _variable(file: File, data: File, raster: Any, turn: Orientation, masks: bool) -> Variable:
    """`masks` says that the last band is transparency: it hides pixels, and is not itself read."""
    n_bands = raster.count - masks
    masked = masks or raster.mask_flag_enums[0] == [MaskFlags.per_dataset]
    scaling = np.array([raster.scales, raster.offsets])[:, :n_bands]
    scale, offset = scaling if np.ptp(scaling, axis=1).any() else scaling[:, 0]
    absent = () if raster.nodata is None else (raster.nodata,)
    packing = Packing(scale, offset, absent, tolerance=NO_DATA_TOLERANCE)
    shape, dtype = (*turn.size(*raster.shape), n_bands), np.dtype(raster.dtypes[0])
    read = partial(_read_lines, data, raster.driver, shape, masked, turn)
    dtype = np.result_type(dtype, np.float32) if masked else dtype
    return Variable.stored(file, "cube" if n_bands > 1 else "map", shape, dtype, read, packing)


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
        header = {key.lower(): value for key, value in raster.tags(ns="ENVI").items()}
        n_bytes = int(header.get("header_offset", 0)) + prod(raster.shape) * pixel_bytes
        if header.get("file_compression") == "1":
            _check_unpacks_to(file, n_bytes)
        else:
            file.check_holds(n_bytes)


def _check_unpacks_to(file: File, n_bytes: int) -> None:
    with file.reading("a compressed ENVI file"), file.raw() as raw, gzip.open(raw) as stream:
        if stream.seek(0, io.SEEK_END) < n_bytes:
            raise EOFError(f"it unpacks to fewer than the {n_bytes:,} bytes that its header claims")


def _some_alpha(raster: Any) -> Array | None:
    """Evenly spaced values of the last band, if the file calls it alpha."""
    if raster.colorinterp[-1] != ColorInterp.alpha:
        return None
    size = min(raster.height, 64), min(raster.width, 64)
    return np.asarray(raster.read(raster.count, out_shape=size))


def _palette(raster: Any) -> dict[int, str]:
    if raster.colorinterp[0] != ColorInterp.palette:
        return {}
    return {value: f"#{bytes(colour[:3]).hex()}" for value, colour in raster.colormap(1).items()}


def _scene(raster: Any) -> Scene:
    transform = None if raster.transform.is_identity else tuple(raster.transform)[:6]
    points, crs = raster.gcps if not transform and raster.gcps[0] else ([], raster.crs)
    is_known = crs and (crs.is_geographic or crs.is_projected)
    control_points = tuple((p.row, p.col, p.x, p.y, p.z or 0.0) for p in points)
    return Scene(
        raster.height, raster.width, crs.to_wkt() if is_known else None, transform, control_points
    )


def _read_lines(
    file: File,
    driver: str,
    shape: tuple[int, ...],
    masked: bool,
    turn: Orientation,
    axis: int,
    lines: slice,
) -> Array:
    with _opened(file, driver) as raster:
        check_unchanged(file, turn.size(*raster.shape), shape[:2])
        window, bands = turn.window(lines, *raster.shape), range(1, shape[2] + 1)
        block: Array = np.moveaxis(raster.read(list(bands), window=window), 0, -1)
        if masked:
            block = block.astype(np.result_type(block.dtype, np.float32))
            read = raster.read if len(bands) < raster.count else raster.read_masks
            block[read(raster.count, window=window) == 0] = np.nan
        return turn.upright(block)
