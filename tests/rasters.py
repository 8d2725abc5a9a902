"""A small scene with its map, and ways to save one."""

from pathlib import Path

import numpy as np
import rasterio

CUBE = np.random.RandomState(0).randint(1, 250, (12, 10, 7)).astype("i2")
TRUTH = (np.arange(120).reshape(12, 10) % 7 % 4).astype("u1")
KNOWN = TRUTH > 0
GRID = (20.0, 0.0, 5e5, 0.0, -20.0, 4e6)


def save(path, values, grid=GRID, crs="EPSG:32616", change=lambda raster: None, **options):
    bands = np.moveaxis(np.atleast_3d(values), -1, 0)
    driver = "GTiff" if path.endswith(".tif") else "ENVI"
    place = crs, grid and rasterio.Affine(*grid), bands.dtype
    with rasterio.open(path, "w", driver, *bands.shape[::-1], *place, **options) as raster:
        raster.write(bands)
        change(raster)
    return path


def save_envi(stem, values, *fields, encoding="utf-8"):
    """Write the header as text, with these further lines."""
    values = np.atleast_3d(values)
    values.tofile(f"{stem}.img")
    (lines, samples, bands), kind = values.shape, {"u1": 1, "i2": 2, "f4": 4}[values.dtype.str[1:]]
    start = f"ENVI\nsamples = {samples}\nlines = {lines}\nbands = {bands}\ndata type = {kind}\n"
    text = start + "interleave = bip\nbyte order = 0\n" + "\n".join(fields) + "\n"
    Path(f"{stem}.hdr").write_text(text, encoding)
    return f"{stem}.hdr"


def listed(field, entries):
    """A list in an ENVI header, over several lines as ENVI writes it."""
    return f"{field} = {{\n" + ",\n ".join(map(str, entries)) + "}"
