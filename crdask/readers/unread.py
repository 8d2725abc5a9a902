"""Formats that are not read, so that none is taken for another."""

import re

from crdask.errors import InputError
from crdask.readers.files import File

_BY_NUMPY = "load it with {}, and save its arrays with numpy.savez"
# Each format's suffixes, its first bytes, and the way to one that is read.
_UNREAD = {
    "an old Excel, OpenDocument or Numbers workbook": (
        ".xls .xlsb .ods .numbers", rb"\xd0\xcf\x11\xe0", "save it as .xlsx or .csv"),
    "a pickle or a PyTorch file, which could run code": (
        ".pkl .pickle .joblib .pt .pth", None, _BY_NUMPY.format("its own library")),
    "an archive": (".tar .tgz .7z .rar .zst", rb"(?s).{257}ustar[\0 ]", "unpack it first"),
    "an R data file": (
        ".rds .rda .rdata", rb"(RD[XA][23]\n|X\n\0\0\0[\2\3])", "save it from R with write.csv"),
    "a statistics program's file": (
        ".sav .dta .sas7bdat .xpt", rb"\$FL[23]|<stata_dta>", "save it as .csv"),
    "JSON": (".json .jsonl .ndjson .geojson", None, "save it as .csv, with pandas.read_json"),
    "an Arrow file": (".feather .arrow", rb"ARROW1\0", "save it as .parquet"),
    "an SQLite database": (".sqlite .gpkg", rb"SQLite format 3\0", "save its table as .csv"),
    "a safetensors file": (
        ".safetensors", rb'(?s)....\0\0\0\0\{"', _BY_NUMPY.format("safetensors.numpy.load_file")),
    "a .ts file of time series": (
        ".tsf", rb"(?i)(\s*[#%].*\n)*\s*@problemname",
        _BY_NUMPY.format("aeon.datasets.load_from_ts_file")),
    "NetCDF-3": (".cdf", rb"CDF[\1\2\5]", "convert it with `nccopy -k nc4`"),
    "a raster other than ENVI or GeoTIFF": (
        ".jp2 .vrt .lan .gis .h4 .hdf4 .grib",
        rb"\x0e\x03\x13\x01|EHFA_HEADER|(?i:ncols)\s+\d+\s+(?i:nrows)",
        "convert it with `gdal_translate -of GTiff`"),
    "a medical image": (
        ".dcm .nii .nrrd .mha", rb"(?s).{128}DICM", _BY_NUMPY.format("pydicom or nibabel")),
    "an instrument's own file of spectra or signals": (
        ".spc .spa .sli .jdx .dx .fits .edf .wav", rb"##TITLE=",
        "export a table with a row for each sample"),
    "an image of a kind that is not decoded": (
        ".heic .heif .avif .jxl", None, "convert it to PNG or JPEG"),
}  # fmt: skip


def refuse_unread(file: File, suffix: str, head: bytes) -> None:
    for name, (suffixes, start, mend) in _UNREAD.items():
        if suffix in suffixes.split() or (start and re.match(start, head)):
            raise InputError(f"{file} is {name}, and is not read; {mend}")
