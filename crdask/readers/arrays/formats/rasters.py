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
    """Return the one variable of a raster `file` that is a scene or a map."""
    envi = envi_data(file)
    # GDAL is told the format, as left to itself it would follow a text file to any other source.
    driver = "ENVI" if envi else image_format(file.head()) or "GTiff"
    data = envi or file
    with _opened(data, driver) as raster:
        _check_complete(data, raster)
        scene = _scene(raster)
        # A georeference applies to the pixels as they are stored.
        is_located = envi or scene.transform or scene.control_points
        orientation = Orientation() if is_located else orientation_of(data, driver)
        height, width = orientation.size(*raster.shape)
        scene = replace(scene, height=height, width=width)
        fields = listed_fields(data, raster)
        names = raster_class_names(data, raster, fields)

        def describe(alpha_masks: bool) -> Variable:
            variable = _raster_variable(file, data, raster, orientation, alpha_masks)
            bands = raster_bands(data, raster, fields, variable.shape[2])
            axes = Axis("y"), Axis("x"), Axis("band", bands=bands)
            variable = replace(variable, axes=axes, scene=scene, is_raster=True)
            return replace(variable, class_names=names, palette=_palette(raster))

        alpha = _alpha_sample(raster)
        if alpha is None or not is_mostly_binary(alpha):
            return [describe(alpha_masks=False)]
        alpha_masks = is_mostly_opaque(alpha)
        return [replace(describe(alpha_masks), other_alpha=describe(not alpha_masks))]


def raster_with_all_bands(file: File) -> Variable:
    """Return a TIFF `file` as it is stored, with any band that it calls alpha."""
    with _opened(file, "GTiff") as raster:
        _check_complete(file, raster)
        return _raster_variable(file, file, raster, Orientation(), alpha_masks=False)


def legacy_raster(file: File) -> Variable:
    """Return the image in a TIFF `file` as crdask 0.2.0 read it through GDAL."""
    with _opened(file, "GTiff") as raster:
        _check_complete(file, raster)
        alpha = _alpha_sample(raster)
        return _raster_variable(
            file, file, raster, Orientation(), alpha is not None and is_mostly_binary(alpha)
        )


def stored_numbers(file: File) -> Array:
    """Return the (line, column, band) numbers in a TIFF `file`, whatever its tags say they mean."""
    with _opened(file, "GTiff") as raster:
        _check_complete(file, raster)
        file.check_size(prod(raster.shape) * raster.count * np.dtype(raster.dtypes[0]).itemsize)
        return np.moveaxis(np.asarray(raster.read()), 0, -1)


def _raster_variable(
    file: File, data: File, raster: Any, orientation: Orientation, alpha_masks: bool
) -> Variable:
    """Return the variable for a raster that the user named as `file`, whose numbers are in `data`.

    If `alpha_masks` is true, the last band is transparency: it hides pixels, and is not itself
    read.
    """
    n_bands = raster.count - 1 if alpha_masks else raster.count
    masked = alpha_masks or raster.mask_flag_enums[0] == [MaskFlags.per_dataset]
    scaling = np.array([raster.scales, raster.offsets])[:, :n_bands]
    scale, offset = scaling if np.ptp(scaling, axis=1).any() else scaling[:, 0]
    absent = () if raster.nodata is None else (raster.nodata,)
    packing = Packing(scale, offset, absent, tolerance=NO_DATA_TOLERANCE)
    shape = (*orientation.size(*raster.shape), n_bands)
    dtype = np.dtype(raster.dtypes[0])
    read = partial(_read_lines, data, raster.driver, shape, masked, orientation)
    if masked:  # Masked pixels are read as NaN.
        dtype = np.result_type(dtype, np.float32)
    return Variable.in_file(file, "cube" if n_bands > 1 else "map", shape, dtype, read, packing)


@contextmanager
def _opened(file: File, driver: str) -> Iterator[Any]:
    """Open a raster with rasterio, in the format that GDAL calls `driver` and in no other."""

    def opener(path: str, mode: str = "rb") -> Any:
        sibling = file.parent / path.rpartition("/")[2]
        if not sibling.is_file():
            raise FileNotFoundError(path)
        return sibling.open()

    # GDAL reads a path of its own faster than a Python file.
    source: dict[str, Any] = {"fp": file.path}
    if not file.is_plain:
        source = {"fp": file.base, "opener": opener}
    with file.reading(f"in the {driver} format"):
        file.raw().close()  # whose errors say more than GDAL's
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            raster = rasterio.open(driver=driver, **source)
        with raster:
            yield raster


def _check_complete(file: File, raster: Any) -> None:
    """Refuse a raster that is truncated, holds several images or has blocks over the size limit."""
    if raster.subdatasets:
        raise InputError(
            f"{file} holds several images; save each in a file, or all as the bands of one"
        )
    pixel_bytes = raster.count * np.dtype(raster.dtypes[0]).itemsize
    file.check_size(prod(raster.block_shapes[0]) * pixel_bytes, "one tile")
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


def _alpha_sample(raster: Any) -> Array | None:
    """Return evenly spaced values of the last band if the file calls it alpha, or else None."""
    if raster.colorinterp[-1] != ColorInterp.alpha:
        return None
    size = min(raster.height, 64), min(raster.width, 64)
    return np.asarray(raster.read(raster.count, out_shape=size))


def _palette(raster: Any) -> dict[int, str]:
    if raster.colorinterp[0] != ColorInterp.palette:
        return {}
    return {value: f"#{bytes(colour[:3]).hex()}" for value, colour in raster.colormap(1).items()}


def _scene(raster: Any) -> Scene:
    """Return a raster's size and georeference, which is a transform or else control points."""
    transform = None if raster.transform.is_identity else tuple(raster.transform)[:6]
    if not transform and raster.gcps[0]:
        points, crs = raster.gcps
    else:
        points, crs = [], raster.crs
    is_known = crs and (crs.is_geographic or crs.is_projected)
    control_points = tuple(
        (point.row, point.col, point.x, point.y, point.z or 0.0) for point in points
    )
    return Scene(
        raster.height, raster.width, crs.to_wkt() if is_known else None, transform, control_points
    )


def _read_lines(
    file: File,
    driver: str,
    shape: tuple[int, ...],
    masked: bool,
    orientation: Orientation,
    axis: int,
    lines: slice,
) -> Array:
    """Read upright lines of a raster, with NaN for masked pixels. `axis` is always 0."""
    with _opened(file, driver) as raster:
        check_unchanged(file, orientation.size(*raster.shape), shape[:2])
        window = orientation.window(lines, *raster.shape)
        bands = range(1, shape[2] + 1)
        block: Array = np.moveaxis(raster.read(list(bands), window=window), 0, -1)
        if masked:
            block = block.astype(np.result_type(block.dtype, np.float32))
            read = raster.read if len(bands) < raster.count else raster.read_masks
            block[read(raster.count, window=window) == 0] = np.nan
        return orientation.upright(block)
