"""A scene's labels as a picture with a legend, or as a GeoTIFF."""

import io
import re
import tempfile
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from crdask.arrays import Array, Ints, batches
from crdask.data.codes import typed_classes
from crdask.data.scenes import Scene
from crdask.errors import RunError

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

SUFFIXES = (".png", ".tif", ".tiff")
MAX_SIDE = 2400  # a larger scene is thinned for the picture
MIN_SIDE = 1000  # a smaller one is enlarged by a whole factor
DPI = 150
LEGEND_ROWS = 28
STRIP_PIXELS = 2**20
LARGEST_VALUE = 2**16 - 2  # a colour table has at most 16 bits, and one value means no label

# Tableau's palette without its grey. Further colours are computed.
_FIRST = bytes.fromhex("1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 bcbd22 17becf")


def is_map(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def map_pieces(
    name: str, scene: Scene, classes: Sequence[str], indices: Iterable[Ints]
) -> Iterator[bytes]:
    """The content of the file `name`.

    `indices` gives every pixel's class line by line, in runs of any length; −1 is no label.
    """
    if name.lower().endswith(".png"):
        yield _png(_north_up(scene, thinned(scene, indices)), classes, scene)
        return
    try:
        with tempfile.TemporaryDirectory() as scratch:  # GDAL seeks in the file that it writes
            _write_tiff(draft := Path(scratch, "map.tif"), scene, classes, indices)
            with draft.open("rb") as file:
                yield from iter(partial(file.read, 2**20), b"")
    except OSError as error:
        raise RunError(
            f"cannot write a draft of {name}: {error}; if the temporary folder is full, "
            "name another in TMPDIR"
        ) from error


def pixel_values(classes: Sequence[str], scene: Scene | None = None) -> Ints:
    """Return the pixel value of each class, and last the one for no label.

    A class keeps its value in the training map, or is its own value if it is a small whole
    number. Otherwise the classes are numbered 1, 2, ...
    """
    values = _trained_values(classes, dict(scene.class_values if scene else ()))
    if values.dtype.kind != "i" or values.min() < 0 or values.max() > LARGEST_VALUE:
        values = np.arange(1, len(classes) + 1)
    none = 0 if values.all() else np.iinfo(np.min_scalar_type(values.max() + 1)).max
    return np.append(values, none).astype(np.min_scalar_type(max(values.max(), none)))


def _trained_values(classes: Sequence[str], named: dict[str, int]) -> Array:
    """A class that was added by name since takes a value above all the others."""
    if not named:
        return typed_classes(classes)
    numbers = {name: int(name) for name in classes if re.fullmatch(r"0|[1-9][0-9]{0,4}", name)}
    values = {name: n for name, n in numbers.items() if n not in named.values()} | named
    unused = count(max(values.values()) + 1)
    return np.array([values[name] if name in values else next(unused) for name in classes])


def class_colours(classes: Sequence[str]) -> Array:
    """Return the `colours` of these classes. Those of a map in colours keep their own."""
    palette = colours(len(classes))
    if all(re.fullmatch(r"#[0-9a-f]{6}", name) for name in classes):
        palette[:-1] = [list(bytes.fromhex(name[1:])) for name in classes]
    return palette


def colours(n_classes: int) -> Array:
    """(n_classes + 1, 3) bytes, the last white for no label.

    Each further colour is the farthest from all before it, by weights that follow the eye.
    """
    found = [np.full(3, 255), *np.frombuffer(_FIRST, np.uint8).reshape(-1, 3)]
    levels = max(8, int(np.cbrt(n_classes)) + 2)
    offered = np.indices((levels,) * 3).reshape(3, -1).T * 255 // (levels - 1)
    distances = np.full(len(offered), np.inf)
    for place in range(n_classes):
        distances = np.minimum(distances, (offered - found[place]) ** 2 @ [3, 4, 2])
        if place + 1 == len(found):
            found.append(offered[distances.argmax()])
    return np.array([*found[1 : n_classes + 1], found[0]], dtype=np.uint8)


def thinned(scene: Scene, indices: Iterable[Ints], most: int = MAX_SIDE) -> Ints:
    """Evenly spaced lines and columns of the scene, at most `most` of either."""
    step = -(-max(scene.height, scene.width) // most)
    kept = [strip[-top % step :: step, ::step].copy() for top, strip in _strips(scene, indices)]
    return np.concatenate(kept)


def _north_up(scene: Scene, picture: Ints) -> Ints:
    """A NetCDF scene may be stored from the south, or with x as its first axis."""
    if scene.transform is None or scene.counts_pixels:
        return picture
    a, b, _, d, e, _ = scene.transform
    if a == e == 0:
        picture, a, e = picture.T, b, d
    elif b or d:
        return picture
    return picture[:: -1 if e > 0 else 1, :: -1 if a < 0 else 1]


def draw_map(axes: "Axes", picture: Ints, classes: Sequence[str]) -> None:
    axes.imshow(class_colours(classes)[picture], interpolation="nearest")
    axes.set_axis_off()


def legend_entries(
    picture: Ints, classes: Sequence[str], scene: Scene | None = None
) -> dict[str, "Artist"]:
    """A swatch for each class in the picture. Draw the texts with `text.parse_math` off.

    Names follow their pixel values, which tell apart those that are cut or cannot be drawn.
    """
    from matplotlib.patches import Patch

    from crdask.outputs.fonts import shortened

    texts = [
        name if name == str(value) else f"{value}  {shortened(name)}"
        for value, name in zip(pixel_values(classes, scene), classes, strict=False)
    ] + ["no label"]
    palette = class_colours(classes) / 255
    return {
        texts[index]: Patch(facecolor=tuple(palette[index]), edgecolor="grey", linewidth=0.5)
        for index in np.unique(np.unique(picture).astype(int) % len(texts))
    }


def _png(picture: Ints, classes: Sequence[str], scene: Scene) -> bytes:
    import matplotlib.style
    from matplotlib.figure import Figure

    zoom = -(-MIN_SIDE // max(picture.shape))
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
            ncols=int(np.ceil(len(entries) / rows)),
            frameon=False,
        )
        figure.savefig(file := io.BytesIO(), format="png", bbox_inches="tight")
    return file.getvalue()


def _write_tiff(path: Path, scene: Scene, classes: Sequence[str], indices: Iterable[Ints]) -> None:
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
            table = zip(values.tolist(), class_colours(classes).tolist(), strict=True)
            tiff.write_colormap(1, dict(table))
            tiff.update_tags(**{f"CLASS_{values[i]}": name for i, name in enumerate(classes)})
            written = 0
            for top, strip in _strips(scene, indices):
                tiff.write(
                    pixels := values[strip], 1, window=((top, top + len(strip)), (0, scene.width))
                )
                written = zlib.crc32(pixels.data, written)
        # GDAL reports no failure of the writes that it makes on closing, as on a full disk.
        with rasterio.open(path) as tiff:
            read = 0
            for _, window in tiff.block_windows(1):
                read = zlib.crc32(tiff.read(1, window=window), read)
    if read != written:
        raise OSError("it was cut short")


def _strip_lines(scene: Scene) -> int:
    return min(max(STRIP_PIXELS // scene.width, 1), scene.height)


def _strips(scene: Scene, indices: Iterable[Ints]) -> Iterator[tuple[int, Ints]]:
    """Each strip of whole lines, after the number of its first line."""
    runs = filter(len, indices)
    none: Ints = np.empty(0, dtype=int)
    run = none
    for lines in batches(scene.height, _strip_lines(scene)):
        strip, filled = np.empty((lines.stop - lines.start) * scene.width, dtype=np.int32), 0
        while filled < len(strip):
            if not len(run) and (run := next(runs, none)) is none:
                raise ValueError("the labels end before the scene does")
            taken = min(len(run), len(strip) - filled)
            strip[filled : filled + taken], run = run[:taken], run[taken:]
            filled += taken
        yield lines.start, strip.reshape(-1, scene.width)
    if len(run) or next(runs, none) is not none:
        raise ValueError("the labels go on after the scene's end")
