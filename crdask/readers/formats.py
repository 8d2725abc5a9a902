"""Detection of a file's format."""

import re
from contextlib import suppress

from crdask.errors import InputError
from crdask.readers.files import File

IMAGE_SUFFIXES = ".pgm .ppm .pbm .pnm .png .jpg .jpeg .tif .tiff .bmp .gif .webp .jfif"
# The first bytes of each image format, by GDAL's name for it.
_IMAGE_SIGNATURES = {
    "PNG": rb"\x89PNG\r\n",
    "JPEG": rb"\xff\xd8\xff",
    "GTiff": rb"II[*+]\0|MM\0[*+]",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"(?s)RIFF....WEBP",
    "BMP": rb"(?s)BM....\0\0\0\0",
    "PNM": rb"P[56](\s+(#.*\s+)*\d+){2}\s+(255|65535)\s",
}
# The image formats whose signatures no other file would start with by chance.
_UNMISTAKABLE = ("PNG", "JPEG", "GTiff", "GIF")
_ENVI_SUFFIXES = ("", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".bin", ".envi", ".cube")
# Each format's suffixes and its first bytes.
_SUPPORTED = {
    "npy": (".npy", rb"\x93NUMPY"),
    "npz": (".npz", None),
    "matlab": (".mat", rb"MATLAB \d\.\d MAT-file"),
    "hdf5": (".h5 .hdf5 .hdf .he5 .nc .nc4", rb"\x89HDF\r\n"),
    "arff": (".arff", rb"(?i)(\xef\xbb\xbf)?\s*(%.*+\s++)*+@relation\b"),
    "ts": (".ts", rb"(?i)(\xef\xbb\xbf)?\s*([#%].*+\s++)*+@problemname\b"),
    "parquet": (".parquet .pq", rb"PAR1\x15"),
    "workbook": (".xlsx .xlsm", None),
    "image": (IMAGE_SUFFIXES, b"|".join(map(_IMAGE_SIGNATURES.__getitem__, _UNMISTAKABLE))),
    "market": ("", rb"(?i)%%MatrixMarket"),
    "idx": ("", rb"\0\0[\x08-\x0e][\x01-\x04]"),
}
_LIBSVM_LINE = r"(?m)(^|\r)[ \t]*([^\s,;:#]+[ \t]+)?(qid:\d+[ \t]+)?\d+:[^\s,;:]+(\s+\d+:|\s*$)"
_BY_NUMPY = "load it with {}, and save its arrays with numpy.savez"
# The formats that are recognized only to be refused: their suffixes, their first bytes, and a hint
# on converting them.
_UNSUPPORTED = {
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
    "a .tsf file of series to forecast": (
        ".tsf", None, _BY_NUMPY.format("aeon.datasets.load_from_tsf_file")),
    "NetCDF-3": (".cdf", rb"CDF[\1\2\5]", "convert it with `nccopy -k nc4`"),
    "a raster other than ENVI or GeoTIFF": (
        ".jp2 .vrt .lan .gis .h4 .hdf4 .grib",
        rb"\x0e\x03\x13\x01|EHFA_HEADER|(?i:ncols)\s+\d+\s+(?i:nrows)",
        "convert it with `gdal_translate -of GTiff`"),
    "a medical image": (
        ".dcm .nii .nrrd .mha", rb"(?s).{128}DICM", _BY_NUMPY.format("pydicom or nibabel")),
    "an instrument's own file of spectra or signals": (
        ".spc .spa .sli .jdx .dx .fits .edf .wav", rb"##TITLE=",
        "export each as text, or a table with a row for each sample"),
    "an image of a kind that is not decoded": (
        ".heic .heif .avif .jxl", None, "convert it to PNG or JPEG"),
}  # fmt: skip
_OTHER_LOGS = {"a Hudi": r"\.hoodie/", "an Iceberg": r"metadata/.*\.metadata\.json$"}


def format_of(file: File) -> str:
    """Return the name of the format of `file`, such as "npy", "text" or "folder".

    The first bytes decide where a format has a signature, and otherwise the suffix does. A format
    that is recognized but cannot be read raises an `InputError`.
    """
    if file.is_folder():
        is_zarr = any((file / key).is_file() for key in ("zarr.json", ".zarray", ".zgroup"))
        if is_zarr:
            return "zarr"
        paths = file.contents()
        _check_has_no_log(file, paths)
        return "parquet" if _holds_parquet(file, paths) else "folder"
    if envi_data(file):  # whose bare numbers may start like anything
        return "envi"
    file.check_is_data()
    head = file.head(2**16)
    suffix = file.suffix
    for name, (suffixes, signature, hint) in _UNSUPPORTED.items():
        if suffix in suffixes.split() or (signature and re.match(signature, head)):
            raise InputError(f"{file} is {name}, and is not read; {hint}")
    for name, (_, signature) in _SUPPORTED.items():
        if signature and re.match(signature, head):
            return name
    for name, (suffixes, _) in _SUPPORTED.items():
        if suffix in suffixes.split():
            return name
    return "libsvm" if _is_libsvm(head, suffix) else "text"


def image_format(head: bytes) -> str | None:
    """Return GDAL's name for the image format that starts with the bytes `head`, or None."""
    for name, signature in _IMAGE_SIGNATURES.items():
        if re.match(signature, head):
            return name
    return None


def envi_data(file: File) -> File | None:
    """Return the data file of an ENVI scene if `file` is its header or its data, or else None."""
    stem, dot, suffix = file.base.rpartition(".") if "." in file.base else (file.base, "", "")
    if dot + suffix.lower() in _ENVI_SUFFIXES:
        headers = {name + end for name in (file.base, stem) for end in (".hdr", ".HDR")}
        is_described = any(_is_envi_header(file.parent / header) for header in headers)
        return file if is_described and not image_format(file.head()) else None
    if suffix.lower() != "hdr" or not _is_envi_header(file):
        return None
    case = str.upper if suffix.isupper() else str.lower
    siblings = [file.parent / (stem + case(end)) for end in _ENVI_SUFFIXES]
    data_files = [sibling for sibling in siblings if sibling.is_file()]
    if len(data_files) != 1:
        beside = " and ".join(data.base for data in data_files) or f"no {stem}.img"
        raise InputError(
            f"{file} is an ENVI header with {beside} beside it. Give the file that holds the "
            "data, and not the header"
        )
    return data_files[0]


def _is_envi_header(file: File) -> bool:
    with suppress(InputError):  # S3 reports an absent file as forbidden if one may not list it
        return file.head().startswith(b"ENVI")
    return False


def _check_has_no_log(folder: File, paths: list[str]) -> None:
    """Refuse a table in which only a log says which of the Parquet files' rows still exist."""
    root = folder
    while "=" in root.base:  # a partition, such as site=a, lies below its table's log
        root = root.parent
    logs = [path.partition("_delta_log/")[0] for path in paths if "_delta_log/" in path]
    if logs or (root is not folder and (root / "_delta_log").is_folder()):
        table = folder / logs[0].rstrip("/") if logs and logs[0] else root
        raise InputError(
            f"{table} is a Delta Lake table, whose Parquet files also hold deleted rows; "
            "install the package deltalake, and save the current rows in Python with "
            f"deltalake.DeltaTable({table.name!r}).to_pandas().to_parquet('table.parquet')"
        )
    for name, log in _OTHER_LOGS.items():
        if any(re.match(log, path) for path in paths):
            raise InputError(
                f"{folder} is {name} table, whose files also hold deleted rows; "
                "save its current rows as Parquet, with the program that wrote it"
            )


def _holds_parquet(folder: File, paths: list[str]) -> bool:
    paths = [path for path in paths if not re.search(r"(^|/)[._]", path)]
    return bool(paths) and all((folder / path).head(4) == b"PAR1" for path in paths)


def _is_libsvm(head: bytes, suffix: str) -> bool:
    # Its syntax is ASCII, which is all that is left of UTF-16 without the zeros and the mark.
    text = head.replace(b"\0", b"").decode("ascii", "ignore")
    return suffix not in (".csv", ".tsv") and bool(re.search(_LIBSVM_LINE, text))
