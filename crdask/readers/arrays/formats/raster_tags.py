"""The band names, wavelengths, bad bands and class names in a raster's header or tags."""

import re
from pathlib import PureWindowsPath
from typing import Any
from xml.etree import ElementTree

from crdask.data.scenes import Bands
from crdask.errors import InputError
from crdask.readers.arrays.axes import described_bands, tagged_class_names
from crdask.readers.arrays.maps import means_no_class
from crdask.readers.files import File

# The entries of each field of a header, by the field's name in lower case.
HeaderFields = dict[str, list[str]]


def listed_fields(file: File, raster: Any) -> HeaderFields:
    """Return the fields of an ENVI header, or a GeoTIFF's tags, each split at its commas.

    `raster` is `file` as rasterio opened it. An ENVI header is parsed here because rasterio drops
    any field that is not in UTF-8.
    """
    if raster.driver == "ENVI":
        (path,) = (path for path in raster.files if path.lower().endswith(".hdr"))
        header = _decode_header((file.parent / PureWindowsPath(path).name).read())
        header = re.sub(r"(?m)^\s*;.*", "", "\n".join(header.splitlines()))
        fields = dict(re.findall(r"(?m)^[ \t]*(\w[^=\n]*)=\s*(\{[^}]*|.*)", header))
    else:
        fields = raster.tags() | raster.tags(1)
    return {
        " ".join(key.lower().replace("_", " ").split()): _entries(text)
        for key, text in fields.items()
    }


def _decode_header(header: bytes) -> str:
    """Decode a header, which ENVI writes in UTF-8 or, on Windows, in the system's code page."""
    try:
        return header.decode()
    except UnicodeDecodeError:
        return header.decode("cp1252", errors="backslashreplace")


def _entries(text: str) -> list[str]:
    """Return the entries of a list in ENVI's braces, in JSON's brackets, or in neither."""
    text = text.strip()
    if text.startswith(("{", "[")):
        text = text[1:].removesuffix("}" if text.startswith("{") else "]")
    entries = text.rstrip().removesuffix(",").split(",")
    return [" ".join(entry.split()).strip('"') for entry in entries]


def raster_bands(file: File, raster: Any, fields: HeaderFields, count: int) -> Bands:
    """Return the description that a raster gives of its bands.

    Parameters
    ----------
    file, raster
        The file, and the dataset that rasterio opened from it.
    fields
        The result of `listed_fields`.
    count
        The number of bands that are read, which leaves out a last band of transparency.

    Returns
    -------
    Bands
        The names and wavelengths of the first `count` bands, and which of them are bad.
    """
    if raster.driver == "ENVI":
        names = fields.get("band names", [])
        wavelengths = fields.get("wavelength", [])
    else:
        # GDAL appends the wavelength to the name of a band that it converts from ENVI.
        names = [re.sub(r" \([\d.]+ \w+\)$", "", name or "") for name in raster.descriptions]
        wavelengths = [raster.tags(band).get("wavelength", "") for band in raster.indexes]
    if len(names) != raster.count:
        names = []
    bands = described_bands(names[:count], count)
    if len(wavelengths) == raster.count and all(map(_is_number, wavelengths)):
        measured = described_bands([float(value) for value in wavelengths[:count]], count)
        bands = Bands(count, bands.names, measured.wavelengths or bands.wavelengths)
    return Bands(count, bands.names, bands.wavelengths, _bad_bands(file, raster, fields, count))


def _bad_bands(file: File, raster: Any, fields: HeaderFields, count: int) -> tuple[int, ...]:
    """Return the indices of the bands that the bad band list (bbl) marks with 0."""
    if raster.driver == "ENVI":
        flags = [flag for entry in fields.get("bbl", []) for flag in entry.split()]
    else:
        flags = [raster.tags(band).get("bbl", "1") for band in raster.indexes]
    if flags and (len(flags) != raster.count or not all(map(_is_number, flags))):
        raise InputError(
            f"{file} has {raster.count:,} bands, but the list of bad bands in its header (bbl) is "
            f"not {raster.count:,} numbers; give 1 for each good band and 0 for each bad one"
        )
    return tuple(i for i, flag in enumerate(flags[:count]) if float(flag) == 0)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*", text))


def raster_class_names(file: File, raster: Any, fields: HeaderFields) -> dict[int, str]:
    """Return the class names that a map gives to its pixel values.

    Parameters
    ----------
    file, raster
        The file, and the dataset that rasterio opened from it.
    fields
        The result of `listed_fields`.

    Returns
    -------
    dict
        The name of each pixel value that has one.
    """
    listed = fields.get("class names", [])
    # Only ENVI says that its list starts at 0. Another list shows it by starting with no class.
    if raster.driver != "ENVI" and not (listed and means_no_class(listed[0])):
        listed = _category_names(file)
    return dict(enumerate(listed)) | tagged_class_names(raster.tags() | raster.tags(1))


def _category_names(file: File) -> list[str]:
    """Return the class names that GDAL keeps beside a GeoTIFF, which rasterio does not give."""
    sidecar = file.parent / f"{file.base}.aux.xml"
    try:
        root = ElementTree.fromstring(sidecar.read())
    except (InputError, ElementTree.ParseError):
        return []
    names = root.iterfind("PAMRasterBand[@band='1']/CategoryNames/Category")
    return [name.text or "" for name in names]
