"""A scene's labels as a picture with a legend, or as a GeoTIFF."""

import io
import math
import tempfile
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from crdask.arrays import Ints, batches
from crdask.data.scenes import Scene
from crdask.errors import RunError
from crdask.outputs.map_colours import class_colours, pixel_values

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

SUFFIXES = (".png", ".tif", ".tiff")
MAX_SIDE = 2400  # a larger scene is thinned for the picture
MIN_SIDE = 1000  # a smaller one is enlarged by a whole factor
DPI = 150
LEGEND_ROWS = 28  # in one column, unless the legend is very long
STRIP_PIXELS = 2**20  # about how many pixels are in memory at once


def is_map(name: str) -> bool:
    """Return whether the file `name` has the suffix of a map."""
    return name.lower().endswith(SUFFIXES)


def map_pieces(
    name: str, scene: Scene, classes: Sequence[str], indices: Iterable[Ints]
) -> Iterator[bytes]:
    """Yield the content of a map's file.

    Parameters
    ----------
    name
        The file's name, whose suffix says whether it is a PNG picture or a GeoTIFF.
    scene
        The scene's size and georeferencing.
    classes
        The names of the classes.
    indices
        Every pixel's class index, line by line, in runs of any length. −1 is no label.
    """
    if name.lower().endswith(".png"):
        yield _png(_north_up(scene, thinned(scene, indices)), classes, scene)
        return
    try:
        with tempfile.TemporaryDirectory() as scratch:  # GDAL seeks in the file that it writes
            draft = Path(scratch, "map.tif")
            _write_tiff(draft, scene, classes, indices)
            with draft.open("rb") as file:
                yield from iter(partial(file.read, 2**20), b"")
    except OSError as error:
        raise RunError(
            f"cannot write a draft of {name}: {error}; if the temporary folder is full, "
            "name another in TMPDIR"
        ) from error


def thinned(scene: Scene, indices: Iterable[Ints], max_side: int = MAX_SIDE) -> Ints:
    """Return the class indices on evenly spaced lines and columns of a scene.

    Parameters
    ----------
    scene, indices
        As for `map_pieces`.
    max_side
        The most lines, and the most columns, to keep.
    """
    step = math.ceil(max(scene.height, scene.width) / max_side)
    kept = [strip[-top % step :: step, ::step].copy() for top, strip in _strips(scene, indices)]
    return np.concatenate(kept)


def _north_up(scene: Scene, picture: Ints) -> Ints:
    """Turn a picture north up. A NetCDF scene may be stored from the south, or with x first."""
    if scene.transform is None or scene.counts_pixels:
        return picture
    east_per_column, east_per_row, _, north_per_column, north_per_row, _ = scene.transform
    if east_per_column == north_per_row == 0:
        picture = picture.T
        east_per_column = east_per_row
        north_per_row = north_per_column
    elif east_per_row or north_per_column:  # a rotated scene is drawn as it is stored
        return picture
    if north_per_row > 0:
        picture = picture[::-1]
    if east_per_column < 0:
        picture = picture[:, ::-1]
    return picture


def draw_map(axes: "Axes", picture: Ints, classes: Sequence[str]) -> None:
    """Draw a map, with no frame or legend.

    Parameters
    ----------
    axes
        Where to draw it.
    picture : (height, width)
        Each pixel's index into `classes`, or −1 for no label.
    classes
        The names of the classes.
    """
    axes.imshow(class_colours(classes)[picture], interpolation="nearest")
    axes.set_axis_off()


def legend_entries(
    picture: Ints, classes: Sequence[str], scene: Scene | None = None
) -> dict[str, "Artist"]:
    """Return a swatch for each class in a picture, by its text in the legend.

    Each name follows its pixel value, which tells apart names that are cut or cannot be drawn.
    Draw the texts with `text.parse_math` off.

    Parameters
    ----------
    picture, classes
        As for `draw_map`.
    scene
        The scene whose training map gives the pixel values, if there is one.
    """
    from matplotlib.patches import Patch

    from crdask.outputs.fonts import shortened

    texts = [
        name if name == str(value) else f"{value}  {shortened(name)}"
        for value, name in zip(pixel_values(classes, scene), classes, strict=False)
    ]
    texts.append("no label")
    palette = class_colours(classes) / 255
    present = np.unique(np.unique(picture).astype(int) % len(texts))  # no label, −1, goes last
    return {
        texts[index]: Patch(facecolor=tuple(palette[index]), edgecolor="grey", linewidth=0.5)
        for index in present
    }


def _png(picture: Ints, classes: Sequence[str], scene: Scene) -> bytes:
    import matplotlib.style
    from matplotlib.figure import Figure

    zoom = math.ceil(MIN_SIDE / max(picture.shape))
    height, width = np.array(picture.shape) * zoom / DPI
    font_size = 10 * max(1, max(height, width) * DPI / MIN_SIDE / 1.5)
    entries = legend_entries(picture, classes, scene)
    # Columns lengthen too once there are many, so that a long legend stays about square.
    rows = max(LEGEND_ROWS, 3 * np.sqrt(len(entries)))
    with matplotlib.style.context(["default", {"text.parse_math": False, "font.size": font_size}]):
        figure = Figure(figsize=(width, height), dpi=DPI)
        draw_map(figure.add_axes((0, 0, 1, 1)), picture, classes)
        figure.legend(
            list(entries.values()),
            list(entries),
            loc="upper left",
            bbox_to_anchor=(1, 1),
            ncols=math.ceil(len(entries) / rows),
            frameon=False,
        )
        file = io.BytesIO()
        figure.savefig(file, format="png", bbox_inches="tight")
    return file.getvalue()


def _write_tiff(path: Path, scene: Scene, classes: Sequence[str], indices: Iterable[Ints]) -> None:
    """Write a GeoTIFF strip by strip, and raise OSError unless it reads back the same."""
    import rasterio

    values = pixel_values(classes, scene)
    points = [rasterio.control.GroundControlPoint(*point) for point in scene.control_points]
    profile = {
        "driver": "GTiff",
        "height": scene.height,
        "width": scene.width,
        "count": 1,
        "dtype": values.dtype,
        "nodata": values[-1],
        "crs": scene.crs or rasterio.CRS(),
        "transform": scene.transform and rasterio.Affine(*scene.transform),
        "gcps": points or None,
        "blockysize": _strip_lines(scene),
        "compress": "deflate",
        "bigtiff": "if_safer",
    }
    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=2**26):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path, "w", **profile) as tiff:
            colour_table = zip(values.tolist(), class_colours(classes).tolist(), strict=True)
            tiff.write_colormap(1, dict(colour_table))
            tiff.update_tags(**{f"CLASS_{values[i]}": name for i, name in enumerate(classes)})
            written_checksum = 0
            for top, strip in _strips(scene, indices):
                pixels = values[strip]
                tiff.write(pixels, 1, window=((top, top + len(strip)), (0, scene.width)))
                written_checksum = zlib.crc32(pixels.data, written_checksum)
        # GDAL reports no failure of the writes that it makes on closing, as on a full disk.
        with rasterio.open(path) as tiff:
            read_checksum = 0
            for _, window in tiff.block_windows(1):
                read_checksum = zlib.crc32(tiff.read(1, window=window), read_checksum)
    if read_checksum != written_checksum:
        raise OSError("it was cut short")


def _strip_lines(scene: Scene) -> int:
    return min(max(STRIP_PIXELS // scene.width, 1), scene.height)


def _strips(scene: Scene, indices: Iterable[Ints]) -> Iterator[tuple[int, Ints]]:
    """Yield the class indices in strips of whole lines, each after the number of its first line."""
    runs = filter(len, indices)
    run: Ints = np.empty(0, dtype=int)
    for lines in batches(scene.height, _strip_lines(scene)):
        strip = np.empty((lines.stop - lines.start) * scene.width, dtype=np.int32)
        n_filled = 0
        while n_filled < len(strip):
            if not len(run):
                next_run = next(runs, None)
                if next_run is None:
                    raise ValueError("the labels end before the scene does")
                run = next_run
            n_taken = min(len(run), len(strip) - n_filled)
            strip[n_filled : n_filled + n_taken] = run[:n_taken]
            run = run[n_taken:]
            n_filled += n_taken
        yield lines.start, strip.reshape(-1, scene.width)
    if len(run) or next(runs, None) is not None:
        raise ValueError("the labels go on after the scene's end")
